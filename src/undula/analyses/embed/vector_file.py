"""``embeddings.h5``: the vectors of one recording, per frame, per clip and per replicate."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from undula.io.stored.hdf5 import reading, writing

Part = Literal["frames", "pose", "clips", "behaviour", "profiles"]
"""Records of type `CROP` and a vector for each; the same for `CLIP`; a row per replicate."""


def write_embeddings(path: Path, parts: Mapping[Part, np.ndarray], about: dict[str, Any]) -> None:
    """Write every part, with a summary that `undula.io.stored.hdf5.read_about` gives back."""
    with writing(path, "embeddings", about) as file:
        file.update(parts)


def read_embeddings(path: Path, *parts: Part, rows: np.ndarray | None = None) -> list[np.ndarray]:
    """Return some parts: whole, or only these `rows`, which must rise."""
    with reading(path, "embeddings") as file:
        return [file[part][() if rows is None else rows] for part in parts]
