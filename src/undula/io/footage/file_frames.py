"""What every reader of image files offers, beyond the `Frames` protocol."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from undula.io.footage.display import AS_STORED, Display
from undula.model.frames import Frame
from undula.model.recording import VentralSide
from undula.model.tracking import Region


class FileFrames(ABC):
    """A recording on disk. No file stays open between passes over it.

    Attributes
    ----------
    fps, um_per_px
        As the file states them; None where it does not.
    damage
        After a full pass: why some frames could not be read, or None if all were.
    ticks
        After a full pass of a source without a clock that skipped frames: the place of each
        frame on the camera's count, from 0. Otherwise None.
    notes
        Sentences for the user about how the file was read.
    ventral_side, wells
        As the file states them.
    brightness
        (N,) the mean grey level of each frame before it was masked, if the file keeps that.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.fps: float | None = None
        self.um_per_px: float | None = None
        self.expected_count: int | None = None
        self.damage: str | None = None
        self.ticks: list[int] | None = None
        self.notes: list[str] = []
        self.ventral_side: VentralSide = "unknown"
        self.wells: list[Region] = []
        self.brightness: np.ndarray | None = None

    @cached_property
    def display(self) -> Display:
        """How the images are turned and stretched, as the file asks. It can be set to another."""
        return AS_STORED

    @cached_property
    def stage_um(self) -> np.ndarray | None:
        """(N, 2) `Frame.stage_um` of every frame, if there is a stage."""
        return None

    def stage_at(self, index: int) -> tuple[float, float] | None:
        """Return `Frame.stage_um` of one frame."""
        places = self.stage_um
        return None if places is None else (float(places[index, 0]), float(places[index, 1]))

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]:
        """Yield every readable frame in order, from the start each time."""

    @property
    def seekable_count(self) -> int | None:
        """How many frames the file lists, if `starting_at` can go to any without reading all."""
        return None

    def starting_at(self, index: int) -> Iterator[Frame]:
        """Yield the frames of a full pass from `index` on.

        A leap cannot see unreadable frames that lie before it. So a caller who knows of some
        must set `damage` first, and then every frame is read.
        """
        if not self.damage and index < (self.seekable_count or 0):
            return self._after_leap(index)
        return islice(self, index, None)

    def _after_leap(self, index: int) -> Iterator[Frame]:
        raise NotImplementedError

    @abstractmethod
    def sample(self, count: int) -> list[np.ndarray]:
        """Return up to `count` images spread over the recording, in order."""


def spread(total: int, count: int) -> list[int]:
    """Return up to `count` distinct positions, evenly from the first to the last of `total`."""
    return np.linspace(0, total - 1, min(count, total)).round().astype(int).tolist()
