"""What the analysis of stimuli reads from ``tracks.h5``, and keeps in ``stimulus.h5``."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from undula.io.stored.hdf5 import read_about, reading, writing
from undula.io.stored.versions import NewerFormatError
from undula.model.errors import InputError
from undula.model.tracking import Snapshot, Tracking

_KIND = "stimulus"


def read_lighting(path: Path) -> Tracking:
    """Read the times, the brightness and one snapshot of a recording, without its tracks."""
    with reading(path, "tracks") as file:
        pictures = [file["snapshots/0"][()].tobytes()] if "snapshots/0" in file else []
        return Tracking(
            tracks=[],
            time_s=file["time_s"][()],
            brightness=file["brightness"][()] if "brightness" in file else None,
            snapshots=[Snapshot(0, 1.0, jpeg) for jpeg in pictures],
        )


def write_aligned(path: Path, arrays: Mapping[str, np.ndarray], fingerprint: str) -> None:
    """Write named arrays, with the fingerprint of what they were made from."""
    with writing(path, _KIND, {"fingerprint": fingerprint}) as file:
        file.update(arrays)


def read_aligned(path: Path, *names: str) -> list[np.ndarray]:
    """Read some of those arrays."""
    with reading(path, _KIND) as file:
        return [file[name][()] for name in names]


def aligned_fingerprint(path: Path) -> str | None:
    """Return the stored fingerprint; None if the file must be made again."""
    try:
        return read_about(path, _KIND)["fingerprint"]
    except NewerFormatError:
        raise
    except InputError:
        return None
