"""The files of a recording's crops and vectors, and of a model's weights."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from undula.analyses.embed.crops import CROP, rotate_180
from undula.analyses.embed.orientation import outlines_of, upside_down
from undula.analyses.embed.presets import PRESETS, Preset
from undula.io.atomic import write_bytes
from undula.io.stored.hdf5 import reading, writing
from undula.io.stored.metadata import load_metadata
from undula.io.stored.versions import check_format, format_of
from undula.model.errors import InputError
from undula.study.fingerprints import file_hash

if TYPE_CHECKING:
    from undula.analyses.embed.networks.base import Network

BUILT_IN_WEIGHTS = Path(__file__).resolve().with_name("built_in.safetensors")
"""What ``scripts/train_embeddings.py`` trained on the simulator."""

_CHUNK_ROWS = 16
_BLOCK_BYTES = 16 << 20


@dataclass(frozen=True, kw_only=True)
class CropsMetadata:
    """What ``crops.h5`` records of its images.

    Attributes
    ----------
    tracks, imported
        The hash of the tracks, and whether they came without a video.
    replicates
        The ids of each well's tracks. A recording without wells has one, with an empty name.
    """

    fingerprint: str = ""
    tracks: str = ""
    drawn: bool = False
    imported: bool = False
    replicates: dict[str, list[int]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class EmbeddingsMetadata(CropsMetadata):
    """What ``embeddings.h5`` records of its vectors.

    Attributes
    ----------
    space
        A hash that is equal wherever vectors are comparable.
    frames, head_up, placed
        The number of crops: in all, with a known head, and with a known position on the plate.
    """

    space: str = ""
    frames: int = 0
    head_up: int = 0
    placed: int = 0
    clips: int = 0


def crops_metadata(path: Path) -> CropsMetadata:
    """Return the metadata of crops; empty if the file is missing or damaged."""
    return load_metadata(path, "crops", CropsMetadata) or CropsMetadata()


def embeddings_metadata(path: Path) -> EmbeddingsMetadata:
    """Return the metadata of vectors; empty if the file is missing or damaged."""
    return load_metadata(path, "embeddings", EmbeddingsMetadata) or EmbeddingsMetadata()


def write_crops(
    path: Path, blocks: Iterable[tuple], metadata: CropsMetadata, preset: Preset
) -> None:
    """Write records of type `CROP` and their images, holding one block of images at a time.

    Which crops are upside down is known only at the end, so those are rotated when they are read.
    """
    with writing(path, "crops", asdict(metadata)) as file:
        side, records = (preset.size_px, preset.size_px), [np.empty(0, CROP)]
        outlines = []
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
            if preset.head_up:
                outlines.append(outlines_of(rows[~rows["head_up"]], images[~rows["head_up"]]))
            stored.resize(len(stored) + len(rows), axis=0)
            stored[len(stored) - len(rows) :] = images
        rows = np.concatenate(records)
        rotated = np.zeros(len(rows), bool)
        if outlines:
            rotated = upside_down(rows, np.concatenate(outlines), preset.size_px)
        rows["angle"][rotated] -= np.copysign(np.pi, rows["angle"][rotated])
        file.update(upside_down=rotated, rows=rows)


def read_crop_rows(path: Path) -> np.ndarray:
    """Return the records of all crops."""
    with reading(path, "crops") as file:
        return file["rows"][()]


def stream_images(path: Path, chosen: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the images of the `chosen` crops, whose indices must increase, a block at a time."""
    if not len(chosen):
        return
    with reading(path, "crops") as file:
        stored, rotated = file["pictures"], file["upside_down"][()]
        block = chosen // (_BLOCK_BYTES // stored.shape[1] ** 2)
        apart = (np.diff(block) > 0) | (np.diff(chosen) > 2 * _CHUNK_ROWS)
        for part in np.split(chosen, np.flatnonzero(apart) + 1):
            yield rotate_180(stored[part[0] : part[-1] + 1][part - part[0]], rotated[part])


def read_images(path: Path, chosen: np.ndarray) -> np.ndarray:
    """Return the images of one or more crops, chosen in any order and shape."""
    indices, inverse = np.unique(chosen, return_inverse=True)
    return np.concatenate(list(stream_images(path, indices)))[inverse]


def write_embeddings(path: Path, parts: Mapping[str, Any], metadata: EmbeddingsMetadata) -> None:
    """Write ``frames`` and ``pose``, ``clips`` and ``behaviour``, and the wells' ``profiles``."""
    with writing(path, "embeddings", asdict(metadata)) as file:
        file.update(parts)


def read_embeddings(path: Path, *parts: str, rows: np.ndarray | None = None) -> list[np.ndarray]:
    """Return some parts: whole, or only these `rows`, which must increase."""
    with reading(path, "embeddings") as file:
        return [file[part][() if rows is None else rows] for part in parts]


def write_weights(path: Path, arrays: dict[str, np.ndarray], metadata: dict[str, Any]) -> None:
    """Write named arrays and their metadata."""
    from safetensors.numpy import save

    plain = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    write_bytes(path, save(plain, {"undula": json.dumps(format_of("weights") | metadata)}))


def read_weights(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the arrays and their metadata. Only safetensors is read, since it cannot hold code."""
    from safetensors import SafetensorError, safe_open

    remedy = "Give a .safetensors file from the models folder of `undula embed --train`"
    if not path.is_file():
        raise InputError(path, "there is no such file", remedy)
    try:
        with safe_open(path, "numpy") as file:
            metadata = dict(json.loads((file.metadata() or {}).get("undula", "{}")))
            check_format(path, "weights", metadata)
            return {name: file.get_tensor(name) for name in file.keys()}, metadata  # noqa: SIM118
    except (SafetensorError, ValueError, TypeError, KeyError):
        raise InputError(path, "it is damaged, or not safetensors", remedy) from None


@dataclass(frozen=True)
class Model:
    """A file of weights, with the hash of its content."""

    path: Path
    hash: str
    preset: Preset
    metadata: dict[str, Any] = field(compare=False)

    @classmethod
    def open(cls, path: Path) -> "Model":
        """Read a file's metadata, without PyTorch."""
        metadata = read_weights(path)[1]
        if metadata.get("preset") not in PRESETS:
            raise InputError(path, "it names no model that Undula has", "Upgrade Undula")
        return cls(path.resolve(), file_hash(path), PRESETS[metadata["preset"]], metadata)

    def load(self, device: str) -> "Network":
        """Return a new network with these weights."""
        from undula.analyses.embed.networks import build
        from undula.analyses.embed.networks.base import choose_device

        weights = read_weights(self.path)[0]
        try:
            return build(self.preset.name, device=choose_device(device), weights=weights)
        except ValueError as error:
            raise InputError(self.path, str(error), "Train the model again") from None
