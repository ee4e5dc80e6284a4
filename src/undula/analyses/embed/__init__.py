"""Learned vectors for poses and for behaviour, from the pixels of tracked worms.

`framing` and `cutting` make crops, and `clips` strings their vectors into steps. The networks
(`compact`, `paper`) and what runs them (`training`, `inference`) need PyTorch; the rest does not.
"""

from importlib.util import find_spec
from pathlib import Path

from undula.model.errors import UndulaError

BUILT_IN_WEIGHTS = Path(__file__).with_name("built_in.safetensors")
"""What ``scripts/train_embeddings.py`` trained on the simulator."""

CROP_VERSION = 1
"""Raised whenever the same frames and tracks would give other crops."""

ALGORITHM_VERSION = 2
"""Raised whenever the same crops and weights would give other vectors."""


def require_extra() -> None:
    """Say how to install PyTorch and safetensors, if either is missing."""
    if missing := [name for name in ("torch", "safetensors") if find_spec(name) is None]:
        raise UndulaError(
            f"Embeddings need {' and '.join(missing)}. In Undula's folder, run "
            '`pip install ".[embed]"`.'
        )
