"""The rows that one summary describes, pooled over tracks."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from undula.features.clock import Clock
from undula.features.quantities import BLOBS, REGION_PREFIX
from undula.features.rows import Rows
from undula.model.errors import UndulaError
from undula.model.series import Columns, TimeSeries
from undula.model.shelf import Shelf

_CHUNK_VALUES = 1 << 17


def chunks(columns: int, rows: int) -> list[slice]:
    """Split columns for work in the cache: all of a short selection, or a few of a long one."""
    step = max(1, _CHUNK_VALUES // rows)
    return [slice(start, start + step) for start in range(0, columns, step)]


def stored_as(name: str) -> str:
    """Return the time series that `name` is read or, for a blob's derivative, computed from."""
    return (BLOBS[name].derived_from or name) if name in BLOBS else name


class Pool:
    """Some columns of one or more time series, end to end.

    Parameters
    ----------
    chosen
        For each of `series`, the rows to take; None for all. Each must take at least one.
    intervals
        The separate ranges of ticks, start <= tick < end, in which those rows lie.
    """

    def __init__(
        self,
        series: Sequence[TimeSeries],
        clock: Clock | None,
        names: Sequence[str],
        chosen: Sequence[np.ndarray | slice] | None = None,
        intervals: Sequence[tuple[float, float]] = ((-np.inf, np.inf),),
    ) -> None:
        if len({one.unit for one in series}) > 1:
            raise UndulaError("Tracks in pixels and in micrometres cannot be summarised together.")
        self.series, self.clock, self.intervals = series, clock, intervals
        self.in_um = series[0].unit == "um"
        self.sides_known = all(one.ventral_side != "unknown" for one in series)
        self.positions = {name: position for position, name in enumerate(names)}
        taken = chosen or [slice(None)] * len(series)
        ticks = [one.tick[rows] for one, rows in zip(series, taken, strict=True)]
        self.tick = np.concatenate(ticks)
        self.rows = Rows(np.array([len(tick) for tick in ticks]))
        self.block = Shelf(len(self.rows)).empty((len(names), len(self.rows)), np.float32)
        stored = [stored_as(name) for name in names]
        layout, source, target, absent = None, *np.empty((3, 0), int)
        for one, rows, start, tick in zip(series, taken, self.rows.starts, ticks, strict=True):
            columns = one.columns
            if not isinstance(columns, Columns):
                present = [name for name in dict.fromkeys(stored) if name in columns]
                block = np.array([columns[name] for name in present]).reshape(-1, len(one.tick))
                columns = Columns({name: i for i, name in enumerate(present)}, block)
            if columns.positions is not layout:
                layout = columns.positions
                source, target, absent = _matched(stored, layout)
            values, place = columns.block[:, rows], slice(start, start + len(tick))
            if len(absent):
                self.block[absent, place] = np.nan
            for part in chunks(len(source), len(tick)):
                self.block[target[part], place] = values[source[part]]
        rates = [i for i, name in enumerate(names) if name != stored[i]]
        for own in (rates[part] for part in chunks(len(rates), len(self.rows))):
            self.block[own] = clock.rate(self.block[own], self.rows) if clock else np.nan

    def __getitem__(self, name: str) -> np.ndarray:
        return self.block[self.positions[name]]

    @property
    def fps(self) -> float:
        """The frame rate, or NaN, which leaves every timed value empty."""
        return self.clock.fps if self.clock else np.nan

    def position(self, part: str) -> np.ndarray:
        """Return where a part is, as complex numbers."""
        return self[f"coord_x_{part}"] + 1j * self[f"coord_y_{part}"].astype(np.float64)

    @cached_property
    def median_length(self) -> np.ndarray:
        """(T,) the median length of each row's track, over the chosen rows."""
        return self.rows.median(self["length"])[self.rows.track]

    @cached_property
    def spans(self) -> list[tuple[int, int]]:
        """The first and last tick that occur in each interval."""
        inside = (
            self.tick[(self.tick >= low) & (self.tick < high)] for low, high in self.intervals
        )
        return [(ticks.min(), ticks.max()) for ticks in inside if len(ticks)]

    @cached_property
    def rows_per_tick(self) -> np.ndarray:
        """How many rows share a tick, for each tick that occurs."""
        return np.unique(self.tick, return_counts=True)[1]

    @cached_property
    def after_break(self) -> np.ndarray:
        """(T,) whether a row opens its track, or one of the separate intervals of a window."""
        return self.rows.opens_track | (np.diff(self.tick, prepend=0) != 1)

    @cached_property
    def is_broken(self) -> bool:
        """Whether any track skips from one interval to another."""
        return bool(np.count_nonzero(self.after_break) > len(self.series))


def _matched(wanted: Sequence[str], layout: dict[str, int]) -> tuple[np.ndarray, ...]:
    """Return where the wanted columns are in a series and in the pool, and which it lacks."""
    for name in wanted:
        if name not in layout and not name.startswith(REGION_PREFIX):
            raise UndulaError(
                f"The time series '{name}' was not measured. Measure the tracks again, with the "
                "names of everything that is to be summarised or filtered on."
            )
    target = [i for i, name in enumerate(wanted) if name in layout]
    absent = [i for i, name in enumerate(wanted) if name not in layout]
    return tuple(
        np.array(each, int) for each in ([layout[wanted[i]] for i in target], target, absent)
    )
