"""The files of crops, of vectors and of weights."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from undula.analyses.embed.crops import CROP, rotate_180
from undula.io.atomic import write_bytes
from undula.io.stored.hdf5 import reading, writing
from undula.io.stored.versions import check_format, format_of
from undula.model.errors import InputError

_CHUNK_ROWS = 16
_BLOCK_BYTES = 16 << 20

Part = Literal["frames", "pose", "clips", "behaviour", "profiles"]
"""Records of type `CROP` and a vector for each; the same for `CLIP`; a row per replicate."""


def write_crops(
    path: Path,
    blocks: Iterable[tuple[np.ndarray, np.ndarray]],
    about: dict[str, Any],
    *,
    size_px: int,
    upside_down: Callable[[np.ndarray], np.ndarray],
) -> None:
    """Write records of type `CROP` and their images, holding one block of those at a time.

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
        for rows, images in blocks:
            records.append(rows)
            stored.resize(len(stored) + len(rows), axis=0)
            stored[len(stored) - len(rows) :] = images
        rows = np.concatenate(records)
        file["upside_down"] = below = upside_down(rows)
        rows["angle"][below] -= np.copysign(np.pi, rows["angle"][below])
        file["rows"] = rows


def read_crop_rows(path: Path) -> np.ndarray:
    """Return the records of all crops."""
    with reading(path, "crops") as file:
        return file["rows"][()]


def stream_images(path: Path, chosen: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the images of the `chosen` crops, whose places must rise, a block at a time."""
    with reading(path, "crops") as file:
        stored, below = file["pictures"], file["upside_down"][()]
        block = chosen // (_BLOCK_BYTES // stored.shape[1] ** 2)
        apart = (np.diff(block) > 0) | (np.diff(chosen) > 2 * _CHUNK_ROWS)
        for part in np.split(chosen, np.flatnonzero(apart) + 1) if len(chosen) else ():
            yield rotate_180(stored[part[0] : part[-1] + 1][part - part[0]], below[part])


def read_images(path: Path, chosen: np.ndarray) -> np.ndarray:
    """Return the images of one or more crops, chosen in any order and shape."""
    places, back = np.unique(chosen, return_inverse=True)
    return np.concatenate(list(stream_images(path, places)))[back]


def write_embeddings(path: Path, parts: Mapping[Part, np.ndarray], about: dict[str, Any]) -> None:
    """Write every part, with a summary that `undula.io.stored.hdf5.read_about` gives back."""
    with writing(path, "embeddings", about) as file:
        file.update(parts)


def read_embeddings(path: Path, *parts: Part, rows: np.ndarray | None = None) -> list[np.ndarray]:
    """Return some parts: whole, or only these `rows`, which must rise."""
    with reading(path, "embeddings") as file:
        return [file[part][() if rows is None else rows] for part in parts]


def write_weights(path: Path, arrays: dict[str, np.ndarray], about: dict[str, Any]) -> None:
    """Write named arrays and their description."""
    from safetensors.numpy import save

    plain = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    write_bytes(path, save(plain, {"undula": json.dumps(format_of("weights") | about)}))


def read_weights(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the arrays and their description."""
    from safetensors import SafetensorError, safe_open

    remedy = "Give a .safetensors file from the models folder of `undula embed --train`"
    if not path.is_file():
        raise InputError(path, "there is no such file", remedy)
    try:
        with safe_open(path, "numpy") as file:
            about = dict(json.loads((file.metadata() or {}).get("undula", "{}")))
            check_format(path, "weights", about)
            return {name: file.get_tensor(name) for name in file.keys()}, about  # noqa: SIM118
    except (SafetensorError, ValueError, TypeError, KeyError):
        cause = "it is damaged or not safetensors, and weights are loaded from nothing else"
        raise InputError(path, cause, remedy) from None
