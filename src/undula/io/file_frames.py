"""What every reader of image files offers, beyond the `Frames` protocol."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from undula.model.frames import Frame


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
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.fps: float | None = None
        self.um_per_px: float | None = None
        self.expected_count: int | None = None
        self.damage: str | None = None
        self.ticks: list[int] | None = None
        self.notes: list[str] = []

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]:
        """Yield every readable frame in order, from the start each time."""

    @abstractmethod
    def sample(self, count: int) -> list[np.ndarray]:
        """Return up to `count` images spread over the recording, in order."""


def spread(total: int, count: int) -> list[int]:
    """Return up to `count` distinct positions, evenly from the first to the last of `total`."""
    return np.linspace(0, total - 1, min(count, total)).round().astype(int).tolist()
