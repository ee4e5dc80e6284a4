"""Measurements of one track over time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from undula.model.recording import VentralSide
from undula.model.track import LengthUnit


class Columns(Mapping[str, np.ndarray]):
    """Named rows of one (C, T) array, so that a short track does not cost C arrays."""

    __slots__ = ("block", "positions")

    def __init__(self, positions: dict[str, int], block: np.ndarray) -> None:
        self.positions, self.block = positions, block

    def __getitem__(self, name: str) -> np.ndarray:
        return self.block[self.positions[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self.positions)

    def __len__(self) -> int:
        return len(self.positions)


@dataclass(frozen=True, eq=False, kw_only=True)
class TimeSeries:
    """Named measurements of one track, on T evenly spaced ticks of the recording's clock.

    Attributes
    ----------
    tick
        (T,) consecutive integers: time multiplied by the frame rate. Equal to the frame index
        unless the video dropped frames or its rate varied.
    time_s
        (T,) seconds; NaN without a frame rate.
    columns
        (T,) float32 values under their catalogue names, such as ``speed``.
    ventral_side
        While it is unknown, the sign of a bend or a turn refers to the image, not to the animal.
    eigenworms
        Where the basis behind ``eigen_projection_*`` came from.
    """

    track: int
    tick: np.ndarray
    time_s: np.ndarray
    columns: Mapping[str, np.ndarray]
    unit: LengthUnit
    well: str | None = None
    ventral_side: VentralSide = "unknown"
    eigenworms: str = "built-in"
