"""What training and inference ask of a model, whichever preset it follows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from undula.embed.footage import Footage
from undula.embed.presets import Preset


@dataclass(frozen=True)
class Lesson:
    """One stage of training: how many examples it has, and the loss on those of given indices."""

    examples: int
    loss: Callable[[np.ndarray], Tensor]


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
        return torch.from_numpy(np.array(array, order="C")).to(self.device, torch.float32)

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

    def settle_pose(self, pictures: np.ndarray) -> None:
        """Finish the pose part, given some of the crops that it was trained on."""

    @abstractmethod
    def behaviour_lesson(self, footage: Footage, chosen: np.ndarray) -> Lesson:
        """Prepare to train the behaviour part on the `chosen` crops, with the pose part frozen."""

    @torch.inference_mode()
    def poses(self, pictures: np.ndarray, chosen: np.ndarray | None = None) -> np.ndarray:
        """Return the pose vectors of any number of crops, or of those `chosen`."""
        chosen = np.arange(len(pictures)) if chosen is None else chosen
        # A batch of this size stays in a processor's cache.
        size = (2**18 if self.device.type == "cpu" else 2**23) // self.preset.size_px**2
        return self._batched(self.encode, pictures, chosen, size)

    @torch.inference_mode()
    def behaviours(self, tokens: np.ndarray, windows: np.ndarray) -> np.ndarray:
        """Return the behaviour vectors of the clips whose steps `windows` lists."""
        return self._batched(self.embed, tokens, windows, 256)

    @torch.inference_mode()
    def imputed(self, tokens: np.ndarray, windows: np.ndarray) -> np.ndarray:
        """Return `impute` of the clips whose steps `windows` lists."""
        return self._batched(self.impute, tokens, windows, 256)

    def _batched(
        self, call: Callable[[Tensor], Tensor], source: np.ndarray, chosen: np.ndarray, size: int
    ) -> np.ndarray:
        if not len(chosen):
            blank = np.zeros((1, *source[chosen].shape[1:]), source.dtype)
            return call(self.tensor(blank))[:0].cpu().numpy()
        batches = (source[chosen[start : start + size]] for start in range(0, len(chosen), size))
        return torch.cat([call(self.tensor(batch)).float() for batch in batches]).cpu().numpy()
