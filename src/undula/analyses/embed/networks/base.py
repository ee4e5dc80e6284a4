"""What training and inference need of a network, and the device on which it runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from undula.analyses.embed.clips import CLIP, steps_of
from undula.analyses.embed.presets import POSE_SIZE, Preset
from undula.model.errors import UndulaError


def choose_device(name: str = "auto") -> torch.device:
    """Return the named device; for ``auto``, CUDA or Apple's GPU if there is one."""
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    usable = [kind for kind, is_present in present.items() if is_present]
    if name != "auto" and name not in usable:
        raise UndulaError(f"--device is {name!r}; here PyTorch can use {' or '.join(usable)}.")
    return torch.device(usable[0] if name == "auto" else name)


def mixed_precision(device: torch.device) -> torch.autocast:
    """Compute in bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, torch.cuda.is_bf16_supported(False))
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast("cpu", torch.bfloat16, native)


def full_precision() -> AbstractContextManager:
    """Keep cuDNN from rounding float32 to 10 bits, which it does by default."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)


@contextmanager
def explain_out_of_memory() -> Iterator[None]:
    """Raise an error with a remedy if the GPU runs out of memory."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise UndulaError(
            "The GPU has too little free memory. Close what else uses it, or give --device cpu."
        ) from None


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Let PyTorch use this many cores within the block."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The crops that a network is trained on, from any number of recordings.

    Attributes
    ----------
    rows
        (n,) records of type `CROP`, whose `track` numbers are unique across recordings.
    images
        (n, size, size) uint8. It may be mapped from a file.
    held_out
        (n,) whether a crop's animal is left out of training, for validation.
    midline
        (n, m, 2) the true midlines of simulated worms, head up and in body lengths.
    """

    rows: np.ndarray
    images: np.ndarray
    held_out: np.ndarray
    midline: np.ndarray | None = None


@dataclass(frozen=True)
class Objective:
    """One stage of training: the number of examples, and the loss of a batch of their indices.

    The loss is computed on the network's device, on tensors whose shapes never change, so that a
    GPU can record a step and replay it.
    """

    examples: int
    loss: Callable[[Tensor], Tensor]


def charbonnier(error: Tensor, floor: float) -> Tensor:
    """Return the Charbonnier loss, which a few large errors cannot dominate."""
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
        return self.to_device(array).float()

    def to_device(self, array: np.ndarray) -> Tensor:
        """Return an array on the network's device. On a CPU, it is not copied."""
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(self.device)

    @abstractmethod
    def encode(self, images: Tensor) -> Tensor:
        """Return the pose vectors of crops (n, size, size) in grey levels."""

    @abstractmethod
    def embed(self, tokens: Tensor) -> Tensor:
        """Return the behaviour vectors of clips (n, steps, columns)."""

    @abstractmethod
    def impute(self, tokens: Tensor) -> Tensor:
        """Return the pose and the rotation column of the last 5 of 12 steps, from the first 7."""

    @abstractmethod
    def pose_objective(
        self, data: TrainingSet, chosen: np.ndarray, start: "Network | None"
    ) -> Objective:
        """Prepare to train the pose part on the `chosen` crops; when fine-tuning, from `start`."""

    @abstractmethod
    def behaviour_objective(self, data: TrainingSet, chosen: np.ndarray) -> Objective:
        """Prepare to train the behaviour part on the `chosen` crops, with the pose part frozen."""

    def fit_axes(self, stage: str, data: TrainingSet, chosen: np.ndarray) -> None:
        """Fix the output axes of a part that was trained from scratch on the `chosen` crops."""

    def poses(self, images: np.ndarray, chosen: np.ndarray | None = None) -> np.ndarray:
        """Return the pose vectors of any number of crops, or of those `chosen`."""
        chosen = np.arange(len(images)) if chosen is None else chosen
        # A batch of this size stays in a CPU's cache.
        size = (2**18 if self.device.type == "cpu" else 2**23) // self.preset.size_px**2
        return self.batched(self.encode, images, chosen, size)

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
        """Apply `call` to the `chosen` rows of `source`, in batches of `size`."""
        if not len(chosen):
            blank = np.zeros((1, *source[chosen].shape[1:]), source.dtype)
            return call(self.tensor(blank))[:0].cpu().numpy()
        batches = (source[chosen[start : start + size]] for start in range(0, len(chosen), size))
        with full_precision(), explain_out_of_memory():
            return torch.cat([call(self.tensor(batch)) for batch in batches]).cpu().numpy()


def embed_crops(
    network: Network, rows: np.ndarray, images: Iterable[np.ndarray], *, clip_s: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the crops' pose vectors, the clips (of type `CLIP`) and their behaviour vectors.

    `images` yields the crops in blocks. Nothing is augmented, and everything is in float32, so
    that the same crops give the same vectors on any machine.
    """
    pose, done = np.empty((len(rows), POSE_SIZE), np.float32), 0
    for block in images:
        pose[done : done + len(block)] = network.poses(block)
        done += len(block)
    steps = steps_of(rows, pose, network.preset)
    windows = steps.clips(network.preset, clip_s)
    crops, clips = steps.row[windows], np.zeros(len(windows), CLIP)
    first, last = rows[crops[:, 0]], rows[crops[:, -1]]
    clips["track"], clips["coiled"] = first["track"], rows["coiled"][crops].any(axis=1)
    clips["start_frame"], clips["end_frame"] = first["frame"], last["frame"]
    clips["start_s"], clips["end_s"] = first["time_s"], last["time_s"]
    clips["crops"] = crops[:, [0, crops.shape[1] // 2, -1]]
    if network.preset.name == "paper":
        pose /= np.linalg.norm(pose, axis=1, keepdims=True) + 1e-12
    return pose, clips, network.behaviours(steps.tokens, windows)
