"""The real recordings that the benchmarks use. They are not part of the project."""

import os
from pathlib import Path

import numpy as np

from benchmarks.scoring import Rows

DATA = Path(
    os.environ.get("UNDULA_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data"
)


def clip(name: str) -> Path:
    """Return the video or the folder of images of one recording."""
    found = (path for path in (DATA / "video" / name).iterdir() if path.stem in (name, "frames"))
    return next(found)


def reference_midlines(name: str) -> Rows:
    table = np.loadtxt(DATA / "video" / name / "midlines.csv", delimiter=",", skiprows=1)
    frame, track = table[:, :2].astype(int).T
    return Rows(
        track, frame, np.zeros_like(frame), np.stack([table[:, 2:51], table[:, 51:100]], -1)
    )
