"""Measurements of one track over time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from undula.model.array_store import record_use
from undula.model.display import Card, Shown, load_xarray, one_of
from undula.model.figures import as_figure, axis, literal, measure_axis, pretty_unit
from undula.model.recording import VentralSide
from undula.model.track import LengthUnit
from undula.model.wording import counted, some_of

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from plotly.graph_objects import Figure


class Resolved(IntEnum):
    """How much of a worm's movement its frames are close enough in time to show.

    Each level includes those before it: single postures, which worm is which, the path from one
    frame to the next, rates of change over a third of a second, and the body wave.
    """

    POSTURE = 0
    IDENTITY = 1
    PATH = 2
    RATES = 3
    WAVE = 4


class Columns(Mapping[str, np.ndarray]):
    """Named rows of one (C, T) array, so that a short track does not cost C arrays."""

    __slots__ = ("block", "positions")

    def __init__(self, positions: dict[str, int], block: np.ndarray) -> None:
        self.positions, self.block = positions, block

    @classmethod
    def of(cls, columns: Mapping[str, np.ndarray]) -> Columns:
        """Return any named arrays of one length in this form."""
        if isinstance(columns, cls):
            return columns
        positions = {name: position for position, name in enumerate(columns)}
        return cls(positions, np.array([*columns.values()], np.float32, ndmin=2))

    def __getitem__(self, name: str) -> np.ndarray:
        record_use(self.block)  # The system loads far more than the one row.
        return self.block[self.positions[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self.positions)

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        return f"<Columns {some_of(list(self))}>"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class TimeSeries(Shown):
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
    resolved
        The columns that need more than this are NaN.
    units
        The unit of each column; `Results.series` fills it in.
    """

    track: int
    tick: np.ndarray
    time_s: np.ndarray
    columns: Mapping[str, np.ndarray]
    unit: LengthUnit
    well: str | None = None
    ventral_side: VentralSide = "unknown"
    eigenworms: str = "built-in"
    resolved: int = Resolved.WAVE
    units: Mapping[str, str] = field(default_factory=dict)

    def _card(self) -> Card:
        sizes = f"{counted(len(self.columns), 'column')} over {counted(len(self.tick), 'tick')}"
        more = '.columns, .plot("speed"), .to_frame(), .to_xarray()'
        return Card(f"of track {self.track}: {sizes}, in {pretty_unit(self.unit)}", more=more)

    def _shown_table(self) -> pd.DataFrame:
        return self.to_frame()

    def to_frame(self) -> pd.DataFrame:
        """Return a row per tick."""
        import pandas as pd

        return pd.DataFrame({"tick": self.tick, "time_s": self.time_s, **self.columns})

    def to_xarray(self) -> xr.Dataset:
        """Return each column along ``tick``, with its unit where that is known."""
        values = {
            name: ("tick", own, {"units": self.units[name]} if name in self.units else {})
            for name, own in self.columns.items()
        }
        clock = {"tick": self.tick, "time_s": ("tick", self.time_s), "track": self.track}
        return load_xarray().Dataset(values, clock, {"length_unit": self.unit})

    def plot(self, *names: str) -> Figure:
        """Return a plotly figure of these columns, one below the other; by default of speed."""
        names = names or ("speed" if "speed" in self.columns else next(iter(self.columns), ""),)
        is_timed = bool(np.isfinite(self.time_s).any())
        x, title = (self.time_s, "Time (s)") if is_timed else (self.tick, "Frame")
        layout: dict[str, Any] = {"height": 100 + 180 * len(names)}
        layout["xaxis"] = axis(title, anchor=f"y{len(names)}", zeroline=False)
        traces = []
        for row, name in enumerate(names, 1):
            y = self.columns[one_of(name, self.columns, "time series")]
            traces.append({"x": x, "y": y, "mode": "lines", "name": literal(name)})
            traces[-1]["yaxis"] = f"y{row}"
            bottom = 1 - row / len(names)
            domain = [bottom, bottom + 0.9 / len(names)]
            unit = pretty_unit(self.units.get(name, ""))
            layout[f"yaxis{row}"] = measure_axis(name, unit, domain=domain)
        return as_figure(f"Track {self.track}", traces, layout)
