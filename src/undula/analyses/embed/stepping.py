"""One step of AdamW after another. On CUDA, a step is recorded once and then replayed."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from undula.analyses.embed.network import Lesson

Moments = dict[str, np.ndarray]
"""The optimiser's memory, by name."""

# CUDA's libraries set themselves up in the first steps, which cannot be recorded.
_UNRECORDED_STEPS = 3


class Stepper:
    """Trains a `part` of a network on a lesson, going on from the `moments` of an earlier step.

    A step of a small network is hundreds of kernels that each take less time to run than Python
    takes to launch it. As one CUDA graph, they are launched at once.
    """

    def __init__(self, part: nn.Module, lesson: Lesson, moments: Moments | None = None) -> None:
        self._lesson, self._parameters, self._taken = lesson, list(part.parameters()), 0
        device = self._parameters[0].device
        self._stream = torch.cuda.Stream() if device.type == "cuda" else None
        self._optimiser = torch.optim.AdamW(
            self._parameters,
            # A recorded step reads its rate from the device.
            lr=torch.zeros((), device=device) if self._stream is not None else 0.0,
            fused=device.type != "mps",
            capturable=self._stream is not None,
        )
        if moments:
            self._restore(moments)

    def step(self, batch: Tensor, rate: float) -> Tensor:
        """Learn from these examples, and return their loss without waiting for it."""
        settings = self._optimiser.param_groups[0]
        if self._stream is None:
            settings["lr"] = rate
            return self._learn(batch)
        settings["lr"].fill_(rate)
        self._taken += 1
        if self._taken <= _UNRECORDED_STEPS:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                loss = self._learn(batch)
            torch.cuda.synchronize()
            return loss
        if self._taken == _UNRECORDED_STEPS + 1:
            self._batch, self._graph = batch.clone(), torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._loss = self._learn(self._batch)
        self._batch.copy_(batch)
        self._graph.replay()
        return self._loss

    def _learn(self, batch: Tensor) -> Tensor:
        self._optimiser.zero_grad()
        loss = self._lesson.loss(batch)
        loss.backward()
        self._optimiser.step()
        return loss.detach()

    def moments(self) -> Moments:
        """Return the optimiser's memory."""
        return {
            f"{index}.{name}": value.cpu().numpy()
            for index, own in self._optimiser.state_dict()["state"].items()
            for name, value in own.items()
        }

    def _restore(self, moments: Moments) -> None:
        memory: dict[int, dict[str, Any]] = {}
        for key, array in moments.items():
            index, name = key.split(".")
            value = torch.tensor(array)
            # The fused optimiser needs each moment laid out in memory as its parameter is.
            like = value if name == "step" else self._parameters[int(index)]
            memory.setdefault(int(index), {})[name] = torch.empty_like(like).copy_(value)
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": memory})
