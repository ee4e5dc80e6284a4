"""What the results of all analyses share: a display, their report's figures, and conversions."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from undula.model.display import Card, Shown, load_xarray, one_of
from undula.model.errors import UndulaError
from undula.report.charts import charts_of, figure_of
from undula.report.sections import Section

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from plotly.graph_objects import Figure

_DIMENSIONS = ("group", "pulse", "feature")


class Analysed(Shown):
    """The result of an analysis, which has a `section` of the report."""

    section: Section

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Return the main table."""

    def _card(self) -> Card:
        more = ".figures, .plot(), .to_frame(), .to_xarray()"
        return Card(f"“{self.section.title}”", self.section.findings, self.section.warnings, more)

    @property
    def figures(self) -> list[str]:
        """The titles that `plot` takes."""
        return list(charts_of(self.section))

    def plot(self, title: str | None = None) -> Figure:
        """Return one of the report's `figures` for plotly; by default the first."""
        if not (charts := charts_of(self.section)):
            raise UndulaError("This analysis has no figure.")
        return figure_of(charts[one_of(title or next(iter(charts)), charts, "figure")])

    def to_xarray(self) -> xr.Dataset:
        """Return the main table along its groups, pulses and features; or else along ``row``."""
        frame = self.to_frame()
        keys = [name for name in _DIMENSIONS if name in frame]
        is_grid = keys and not frame.duplicated(keys).any()
        indexed = frame.set_index(keys) if is_grid else frame.rename_axis("row")
        return load_xarray().Dataset.from_dataframe(indexed)


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Analysed):
    """An analysis as a results folder holds it."""

    section: Section
    _read_main_table: Callable[[], pd.DataFrame]

    def to_frame(self) -> pd.DataFrame:
        """Return the main table, such as ``comparisons`` or ``predictions``."""
        return self._read_main_table()
