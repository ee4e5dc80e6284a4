"""Numbered films that take no time to track, for tests of which film a result belongs to."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile

from undula import tracking


def write_film(path, number, frames=3):
    """Write an uncompressed stack that differs from every other in one pixel of each frame."""
    stack = np.full((frames, 32, 32), 200, np.uint8)
    stack[:, 16, 16] = number
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, stack, photometric="minisblack")


@pytest.fixture
def film(simulation, tmp_path, monkeypatch):
    """Gives `write_film` in a new current folder. A film's one track gets its number as its id."""

    def track_frames(frames, **_):
        number = int(next(iter(frames)).image[16, 16])
        film.tracked.append(number)
        worm = simulation.truth.tracks[0]
        size = np.float32(1 + number / 10)
        worm = replace(worm, id=number, centroid=worm.centroid * size, midline=worm.midline * size)
        return replace(simulation.truth, tracks=[worm])

    def film(*arguments):
        write_film(*arguments)

    film.tracked = []
    monkeypatch.setattr(tracking, "track_frames", track_frames)
    monkeypatch.chdir(tmp_path)
    return film
