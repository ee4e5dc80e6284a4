"""``crops.h5``: the pictures of one recording's worms, in order of frame."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from undula.analyses.embed.crops import CROP, turn_over
from undula.io.stored.hdf5 import reading, writing

_CHUNK_ROWS = 16
_BLOCK_BYTES = 16 << 20


def write_crops(
    path: Path,
    blocks: Iterable[tuple[np.ndarray, np.ndarray]],
    about: dict[str, Any],
    *,
    size_px: int,
    upside_down: Callable[[np.ndarray], np.ndarray],
) -> None:
    """Write records of type `CROP` and their pictures, holding one block of those at a time.

    `upside_down` sees all the records at the end. The crops that it marks are turned when read.
    """
    with writing(path, "crops", about) as file:
        side, records = (size_px, size_px), [np.empty(0, CROP)]
        stored = file.create_dataset(
            "pictures",
            (0, *side),
            np.uint8,
            maxshape=(None, *side),
            chunks=(_CHUNK_ROWS, *side),
            compression="gzip",
            compression_opts=1,
        )
        for rows, pictures in blocks:
            records.append(rows)
            stored.resize(len(stored) + len(rows), axis=0)
            stored[len(stored) - len(rows) :] = pictures
        rows = np.concatenate(records)
        file["upside_down"] = below = upside_down(rows)
        rows["angle"][below] -= np.copysign(np.pi, rows["angle"][below])
        file["rows"] = rows


def read_crop_rows(path: Path) -> np.ndarray:
    """Return the records of all crops."""
    with reading(path, "crops") as file:
        return file["rows"][()]


def stream_pictures(path: Path, chosen: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the pictures of the `chosen` crops, whose places must rise, a block at a time."""
    with reading(path, "crops") as file:
        stored, below = file["pictures"], file["upside_down"][()]
        block = chosen // (_BLOCK_BYTES // stored.shape[1] ** 2)
        apart = (np.diff(block) > 0) | (np.diff(chosen) > 2 * _CHUNK_ROWS)
        for part in np.split(chosen, np.flatnonzero(apart) + 1) if len(chosen) else ():
            yield turn_over(stored[part[0] : part[-1] + 1][part - part[0]], below[part])


def read_pictures(path: Path, chosen: np.ndarray) -> np.ndarray:
    """Return the pictures of one or more crops, chosen in any order and shape."""
    places, back = np.unique(chosen, return_inverse=True)
    return np.concatenate(list(stream_pictures(path, places)))[back]
