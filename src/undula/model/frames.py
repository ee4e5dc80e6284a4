"""What the tracker needs from a source of images."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True, slots=True)
class Frame:
    """One grey image.

    Attributes
    ----------
    index
        Position among the frames that the source yields, from 0.
    time_s
        Seconds since the first frame; NaN when the source has no clock.
    image
        ``[row, column]``, uint8 or uint16. It may be a read-only view of a decoder's buffer
        with padded rows; it stays valid for as long as it is referenced.
    stage_um
        Where the image's origin lies on the plate, if a stage says so; NaN while it moves.
    """

    index: int
    time_s: float
    image: np.ndarray
    stage_um: tuple[float, float] | None = None


class Frames(Protocol):
    """A recording's images. Files, the simulator and cameras implement it."""

    @property
    def fps(self) -> float | None:
        """The rate that the source states, if any."""

    @property
    def expected_count(self) -> int | None:
        """How many frames to expect. Good for a progress bar only: containers lie."""

    def __iter__(self) -> Iterator[Frame]:
        """Yield every frame in order, from the start each time."""

    def sample(self, count: int) -> list[np.ndarray]:
        """Return up to `count` images spread over the recording, in order."""
