"""Replicates by named measurements: what features, motifs and embeddings all yield."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from undula.model.amounts import in_order, with_ordered_amounts
from undula.model.display import Card, Shown, load_xarray, one_of
from undula.model.figures import (
    CONTROL_COLOUR,
    as_figure,
    group_colours,
    in_words,
    measure_title,
    pretty_unit,
)
from undula.model.group_charts import Dots, box_chart
from undula.model.wording import counted, some_of

if TYPE_CHECKING:
    import xarray as xr
    from plotly.graph_objects import Figure

GROUPING_LABELS = ("strain", "treatment", "dose", "age")
"""The labels that make groups unless others are named."""

SAME_WORMS = "same_worms_as"
"""The label that recordings of the very same worms share, so that they count as one."""


def replicate_names(labels: Mapping[str, Any]) -> np.ndarray:
    """Return each row's recording, with its well if it has one."""
    names = np.asarray(labels["recording"], str)
    return np.strings.strip(names + " " + np.asarray(labels.get("well", ""), str))


@dataclass(frozen=True, eq=False, repr=False)
class Profiles(Shown):
    """A table of measurements with a row per replicate, which any analysis takes as its source.

    Attributes
    ----------
    labels
        Text columns, starting with ``recording``. Never measurements.
    values
        The measurements, with the same rows.
    units
        The unit of each measurement.
    meanings
        What each measurement is, in words, where that is known.

    Examples
    --------
    >>> labels = pd.DataFrame({"recording": ["a", "b"], "strain": ["N2", "dpy-5"]})
    >>> values = pd.DataFrame({"length": [1010.5, 702.3]})
    >>> undula.Profiles(labels, values, units={"length": "um"}).to_frame()
      recording strain  length
    0         a     N2  1010.5
    1         b  dpy-5   702.3
    """

    labels: pd.DataFrame
    values: pd.DataFrame
    units: dict[str, str]
    meanings: dict[str, str] = field(default_factory=dict)

    def to_frame(self) -> pd.DataFrame:
        """Return the labels and then the measurements as one table. Amounts sort as numbers."""
        return pd.concat([with_ordered_amounts(self.labels), self.values], axis=1)

    def _card(self) -> Card:
        rows = counted(len(self.labels), "replicate")
        sizes = f"of {rows} by {counted(self.values.shape[1], 'measurement')}"
        more = '.labels, .values, .units, .plot("name"), .to_frame(), .to_xarray()'
        return Card(f"{sizes}, labelled with {some_of([*self.labels], 8)}", more=more)

    def _shown_table(self) -> pd.DataFrame:
        return self.to_frame()

    def to_xarray(self) -> xr.DataArray:
        """Return replicates by measurements, with the labels and ``unit`` as coordinates."""
        names, dimensions = [*self.values], ("replicate", "measurement")
        coordinates = {
            "measurement": ("measurement", names),
            "unit": ("measurement", [self.units.get(name, "") for name in names]),
        }
        labels = {
            f"label_{name}" if name in (*coordinates, *dimensions) else name: (
                "replicate",
                [*column],
            )
            for name, column in self.labels.items()
        }
        return load_xarray().DataArray(self.values.to_numpy(), labels | coordinates, dimensions)

    def plot(self, name: str | None = None, *, by: str | None = None) -> Figure:
        """Return a plotly figure of one measurement, with a box per group and a dot per row.

        Parameters
        ----------
        name
            By default ``length_50th``, or else the first measurement.
        by
            A label. By default the first of strain, treatment, dose and age that varies.
        """
        labels = self.labels
        name = name or ("length_50th" if "length_50th" in self.values else self.values.columns[0])
        values = self.values[one_of(name, self.values, "measurement")].to_numpy()
        varying = (
            each for each in GROUPING_LABELS if each in labels and labels[each].nunique() > 1
        )
        by = one_of(by or next(varying, labels.columns[0]), labels, "label")
        # Pixels and micrometres never share an axis.
        lengths = labels["length_unit"] if "length_unit" in labels else [""] * len(values)
        units = np.array([pretty_unit(self.units.get(name, ""), own) for own in lengths])
        colours, words = group_colours(labels[by]), in_words(name)
        names, is_incomplete = labels.iloc[:, 0].to_numpy(str), np.zeros(len(values), bool)
        traces, panels = [], np.unique(units).tolist()
        layout: dict[str, Any] = {}
        for number, unit in enumerate(panels, 1):
            groups = []
            for group in in_order(labels[by]):
                rows = (units == unit) & (labels[by] == group).to_numpy()
                colour = colours.get(group, CONTROL_COLOUR)
                groups.append(Dots(group, colour, values[rows], names[rows], is_incomplete[rows]))
            chart = box_chart(groups, measure_title(words, unit))
            traces += [trace | {"xaxis": f"x{number}"} for trace in chart["traces"]]
            domain = [(number - 1) / len(panels), (number - 0.05) / len(panels)]
            measure = chart["layout"].pop("xaxis") | {"domain": domain}
            layout |= chart["layout"] | {f"xaxis{number}": measure}
        return as_figure(self.meanings.get(name) or name, traces, layout)
