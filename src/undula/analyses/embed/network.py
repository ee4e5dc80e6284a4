"""What training and inference ask of a model, whichever preset it follows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from undula.analyses.embed.devices import full_precision, within_memory
from undula.analyses.embed.footage import Footage
from undula.analyses.embed.presets import Preset


@dataclass(frozen=True)
class Lesson:
    """One stage of training: how many examples it has, and the loss on those of given indices.

    The loss works wholly on the network's device, on tensors whose shapes never change, so that
    a GPU can record a step and replay it.
    """

    examples: int
    loss: Callable[[Tensor], Tensor]


def robust_length(error: Tensor, floor: float) -> Tensor:
    """Return the length of errors, so that a few ambiguous examples cannot rule the rest."""
    return (error.square().sum(dim=-1) + floor**2).sqrt()


class Network(nn.Module, ABC):
    """A `pose` part for crops, and a `behaviour` part for sequences of pose and movement."""

    preset: Preset
    pose: nn.Module
    behaviour: nn.Module

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return next(self.parameters()).device

    def tensor(self, array: np.ndarray) -> Tensor:
        """Return an array as float32 on the network's device."""
        return self.held(array).float()

    def held(self, array: np.ndarray) -> Tensor:
        """Return an array on the network's device. On a processor, it is not copied."""
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(self.device)

    @abstractmethod
    def encode(self, pictures: Tensor) -> Tensor:
        """Return the pose vectors of crops (n, size, size) in grey levels."""

    @abstractmethod
    def embed(self, tokens: Tensor) -> Tensor:
        """Return the behaviour vectors of clips (n, steps, columns)."""

    @abstractmethod
    def impute(self, tokens: Tensor) -> Tensor:
        """Return the pose and the rotation column of the last 5 of 12 steps, from the first 7."""

    @abstractmethod
    def pose_lesson(self, footage: Footage, chosen: np.ndarray, start: "Network | None") -> Lesson:
        """Prepare to train the pose part on the `chosen` crops; when fine-tuning, from `start`."""

    @abstractmethod
    def behaviour_lesson(self, footage: Footage, chosen: np.ndarray) -> Lesson:
        """Prepare to train the behaviour part on the `chosen` crops, with the pose part frozen."""

    def settle(self, stage: str, footage: Footage, chosen: np.ndarray) -> None:
        """Finish a part that has been trained from nothing on the `chosen` crops."""

    def poses(self, pictures: np.ndarray, chosen: np.ndarray | None = None) -> np.ndarray:
        """Return the pose vectors of any number of crops, or of those `chosen`."""
        chosen = np.arange(len(pictures)) if chosen is None else chosen
        # A batch of this size stays in a processor's cache.
        size = (2**18 if self.device.type == "cpu" else 2**23) // self.preset.size_px**2
        return self.batched(self.encode, pictures, chosen, size)

    def behaviours(self, tokens: np.ndarray, windows: np.ndarray) -> np.ndarray:
        """Return the behaviour vectors of the clips whose steps `windows` lists."""
        return self.batched(self.embed, tokens, windows)

    def imputed(self, tokens: np.ndarray, windows: np.ndarray) -> np.ndarray:
        """Return `impute` of the clips whose steps `windows` lists."""
        return self.batched(self.impute, tokens, windows)

    @torch.inference_mode()
    def batched(
        self,
        call: Callable[[Tensor], Tensor],
        source: np.ndarray,
        chosen: np.ndarray,
        size: int = 256,
    ) -> np.ndarray:
        """Return what `call` makes of the `chosen` rows of `source`, taking `size` at a time."""
        if not len(chosen):
            blank = np.zeros((1, *source[chosen].shape[1:]), source.dtype)
            return call(self.tensor(blank))[:0].cpu().numpy()
        batches = (source[chosen[start : start + size]] for start in range(0, len(chosen), size))
        with full_precision(), within_memory():
            return torch.cat([call(self.tensor(batch)) for batch in batches]).cpu().numpy()
