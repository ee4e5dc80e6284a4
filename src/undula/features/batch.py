"""Tracks that are measured together. Every quantity is computed when first asked for, once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np

from undula.features.clock import Clock
from undula.features.rows import Rows
from undula.features.smoothing import complete, fill_widths, smooth
from undula.model.series import Resolved
from undula.model.track import Flag, Track
from undula.model.tracking import Region
from undula.posture.eigenworms import Eigenworms

PARTS = {
    "head": slice(0, 8),
    "neck": slice(8, 16),
    "midbody": slice(16, 33),
    "hips": slice(33, 41),
    "tail": slice(41, 49),
    "head_tip": slice(0, 3),
    "head_base": slice(5, 8),
    "tail_base": slice(41, 44),
    "tail_tip": slice(46, 49),
    "body": slice(8, 41),
}
"""The midline points of each body part."""

# Few enough rows for the temporary arrays of a formula to stay in the processor's cache.
_BLOCK_ROWS = 512

Function = TypeVar("Function", bound=Callable)


@dataclass(frozen=True, eq=False, kw_only=True)
class Setting:
    """What the tracks of one recording have in common.

    Attributes
    ----------
    food
        The smoothed outline of the lawn, as complex numbers.
    coils_flagged
        Whether the tracker that made the tracks marks coiled frames.
    """

    clock: Clock | None
    eigenworms: Eigenworms
    food: np.ndarray | None
    regions: Sequence[Region]
    single_frame: bool
    coils_flagged: bool
    position_known: bool


class Batch:
    """Tracks on an even clock, end to end. They agree in unit, smoothing and having an outline.

    They also agree in how much of their movement is `resolved`.
    """

    def __init__(
        self,
        tracks: Sequence[Track],
        setting: Setting,
        compute: Callable[["Batch", str], np.ndarray],
        resolved: Resolved = Resolved.WAVE,
    ) -> None:
        self.tracks, self.setting, self._compute = tracks, setting, compute
        self.resolved = resolved
        self.rows = Rows(np.array([len(track) for track in tracks]))
        self.memory: dict[Any, Any] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        """Return a time series of the catalogue, before the ventral sign is applied."""
        if name not in self.memory:
            self.memory[name] = self._compute(self, name)
        return self.memory[name]

    def take(self, name: str) -> np.ndarray:
        """Return a time series, and free the batch's copy of it."""
        return self.memory.pop(name) if name in self.memory else self._compute(self, name)

    def raw(self, attribute: str) -> np.ndarray:
        """Return one array of the tracks, end to end."""
        arrays = [getattr(track, attribute) for track in self.tracks]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    def flagged(self, flags: Flag) -> np.ndarray:
        """Return whether each row has any of `flags`."""
        return self.raw("flags") & np.uint16(flags) != 0

    @property
    def clock(self) -> Clock:
        """The frame rate. Only quantities that are declared as timed may ask for it."""
        assert self.setting.clock is not None
        return self.setting.clock

    @cached_property
    def _body(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        midline, clock, rows = self.raw("midline"), self.setting.clock, self.rows
        found = complete(midline)
        if self.tracks[0].smoothed:
            width = fill_widths(self.raw("width"), rows, clock)
            if not found.all():
                midline = np.where(found[:, None, None], midline, np.nan)
                width = np.where(found[:, None], width, np.nan)
            return midline, width, found
        # Among frames that are close in time, a track's only midline is most likely an accident.
        if clock and clock.gap and not self.setting.single_frame:
            found &= rows.total(found)[rows.track] > 1
        width = fill_widths(np.where(found[:, None], self.raw("width"), np.nan), rows, clock)
        midline, width = smooth(midline, found, width[..., None], rows, clock)
        return midline, width[..., 0], found

    @property
    def midline(self) -> np.ndarray:
        """(T, 49, 2) smoothed midlines."""
        return self._body[0]

    @property
    def width(self) -> np.ndarray:
        """(T, 49) smoothed widths."""
        return self._body[1]

    @cached_property
    def has_midline(self) -> np.ndarray:
        """(T,) whether each row has a smoothed midline."""
        return ~np.isnan(self.midline[:, 0, 0])

    def sides(self) -> list[np.ndarray] | None:
        """Return the two smoothed sides, each (T, 49, 2), if the tracks have measured ones."""
        if self.tracks[0].outline is None:
            return None
        outline = self.raw("outline")
        if self.tracks[0].smoothed:
            return [outline[:, 0], outline[:, 1]]
        known, nothing = self._body[2] & complete(outline), self.width[..., None][..., :0]
        clock = self.setting.clock
        return [smooth(outline[:, side], known, nothing, self.rows, clock)[0] for side in (0, 1)]

    @cached_property
    def median_length(self) -> np.ndarray:
        """(T,) the median length of each row's track."""
        return self.rows.median(self["length"])[self.rows.track]

    @cached_property
    def body_size(self) -> np.ndarray:
        """(T,) the median length or, in a track without midlines, that of the silhouette's box."""
        if not np.isnan(self.median_length).any():
            return self.median_length
        box = self.rows.median(self["blob_box_length"])[self.rows.track]
        return np.where(np.isnan(self.median_length), box, self.median_length)

    @cached_property
    def rate(self) -> Callable[[np.ndarray], np.ndarray]:
        """The function that gives the change of a column per second."""
        return self.clock.rate_along(self.rows)


def shared(function: Function) -> Function:
    """Remember, in the batch, a step that several quantities have in common."""

    @wraps(function)
    def remembering(batch: Batch, *arguments: object) -> object:
        key = (function, *arguments)
        if key not in batch.memory:
            batch.memory[key] = function(batch, *arguments)
        return batch.memory[key]

    return cast("Function", remembering)


def in_blocks(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """Apply a row-wise `function` to a few rows of `arrays` at a time."""
    return np.concatenate(
        [
            function(*(array[start : start + _BLOCK_ROWS] for array in arrays))
            for start in range(0, len(arrays[0]), _BLOCK_ROWS)
        ]
    )
