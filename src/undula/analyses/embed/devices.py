"""Where the networks run, and in what precision they train."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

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


def quick_precision(device: torch.device) -> torch.autocast:
    """Compute in bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, torch.cuda.is_bf16_supported(False))
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast("cpu", torch.bfloat16, native)


def full_precision() -> AbstractContextManager:
    """Keep cuDNN from rounding float32 to 10 bits, which it does by default."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)


@contextmanager
def within_memory() -> Iterator[None]:
    """Say what to do if a GPU runs out of memory."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise UndulaError(
            "The GPU has too little free memory. Close what else uses it, or give --device cpu."
        ) from None


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Let PyTorch use this many cores for a while."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
