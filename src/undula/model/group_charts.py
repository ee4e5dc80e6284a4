"""One measurement by group, with a dot for each replicate."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from undula.model.figures import LEGEND_ABOVE, Chart, axis, dose_axis, literal, shortened

BOX_NOTE = "Boxes show the median and quartiles, and whiskers the range."
INCOMPLETE_NOTE = "A cross marks a replicate with an incomplete recording."

_MAX_NAMED_DOTS = 400
_MAX_SHORT_NAME = 14
_NARROW_COLUMNS = 26
"""Box plots stand four abreast in the report, so their axis titles are wrapped early."""


@dataclass(frozen=True, eq=False)
class Dots:
    """The replicates of one group.

    Attributes
    ----------
    values, names, is_incomplete
        For each replicate: its value, which may be NaN; its name; and whether it has a recording
        that could be read only in part.
    suffix
        Follows the group's name on the axis, such as a star.
    """

    name: str
    colour: str
    values: np.ndarray
    names: np.ndarray
    is_incomplete: np.ndarray
    suffix: str = ""

    @property
    def known(self) -> np.ndarray:
        """The values that are not missing."""
        return self.values[np.isfinite(self.values)]

    def merged(self, units: np.ndarray) -> "Dots":
        """Return one dot, the mean, for all rows that have the same code in `units`."""
        rows = {"value": self.values, "name": self.names, "is_incomplete": self.is_incomplete}
        ways = {"value": "mean", "name": "first", "is_incomplete": "any"}
        values, names, is_incomplete = pd.DataFrame(rows).groupby(units).agg(ways).to_numpy().T
        return replace(
            self, values=values.astype(float), names=names, is_incomplete=is_incomplete.astype(bool)
        )


def incomplete_note(groups: Sequence[Dots]) -> str:
    """Return the sentence that explains crosses, if any is drawn."""
    is_drawn = any(np.isfinite(group.values[group.is_incomplete]).any() for group in groups)
    return INCOMPLETE_NOTE if is_drawn else ""


def has_long_names(names: Iterable[str]) -> bool:
    """Return whether a small figure that names these groups needs twice the usual width."""
    return any(len(name) > _MAX_SHORT_NAME for name in names)


def box_chart(groups: Sequence[Dots], title: str) -> Chart:
    """Return a row for each group, with its dots on a box. `title` is that of the values' axis."""
    count = sum(len(group.values) for group in groups)
    boxes, dots = [], []
    for row, group in enumerate(groups):
        dots += _dot_traces(group, "x", row + 0.5 * _jitter(len(group.values)), count)
        if len(group.known) > 1:
            boxes.append(_box(group, row))
    values = np.concatenate([np.empty(0), *(group.known for group in groups)])
    measure = axis(title, _NARROW_COLUMNS, nticks=5, autotickangles=[0, 45])
    if len(values) and np.ptp(values) == 0 and values[0]:
        # Around one repeated value plotly would show a range of 1 either way, whatever its size.
        measure["range"] = sorted([0.0, 2 * float(values[0])])
    names = axis(
        "",
        tickvals=[*range(len(groups))],
        ticktext=[literal(shortened(group.name) + group.suffix) for group in groups],
        range=[len(groups) - 0.5, -0.5],
        ticklabelstandoff=6,
        zeroline=False,
        showgrid=False,
    )
    row_px = 34 if len(groups) <= 12 else 18
    title_px = 15 * measure["title"]["text"].count("<br>")
    layout = {
        "height": 70 + title_px + row_px * max(len(groups), 2),
        "margin": {"l": 8, "r": 16, "t": 8, "b": 40},
        "dragmode": False,
        "xaxis": measure,
        "yaxis": names,
    }
    return {"traces": boxes + dots, "layout": layout}


def dose_chart(
    lines: Sequence[Mapping[float, Dots]], labels: Mapping[float, str], dose_title: str, title: str
) -> Chart:
    """Return each group's dots at each dose on a logarithmic axis, with a line through the means.

    `labels` has each dose as it was typed. The line is broken between a dose of 0, which has no
    logarithm, and the others.
    """
    levels = np.unique([dose for line in lines for dose in line])
    x_axis, zero = dose_axis(dose_title, levels)
    x_axis["ticktext"] = [literal(labels[0 if at == zero else at]) for at in x_axis["tickvals"]]
    spread = (levels[-1] / zero) ** 0.03
    count = sum(len(group.values) for line in lines for group in line.values())
    traces = []
    for line in lines:
        means = []
        for dose, group in sorted(line.items()):
            x = (dose or zero) * spread ** _jitter(len(group.values))
            traces += _dot_traces(group, "y", x, count)
            means.append((dose or zero, group.known.mean()))
            if not dose:
                means.append((np.nan, np.nan))
        x, y = np.array(means).T
        traces.append(
            {"x": x, "y": y, "name": literal(group.name), "mode": "lines+markers"}
            | {"line": {"color": group.colour, "width": 1.5}}
            | {"marker": {"symbol": "line-ew-open", "size": 12, "line": {"width": 2}}}
        )
    layout = {"height": 300, "xaxis": x_axis, "yaxis": axis(title)}
    return {"traces": traces, "layout": layout | (LEGEND_ABOVE if len(lines) > 1 else {})}


def _jitter(count: int) -> np.ndarray:
    """Return offsets from -0.5 to 0.5. Steps of the golden ratio spread them evenly."""
    return (0.5 + 0.618 * np.arange(count)) % 1 - 0.5


def _rounded(values: np.ndarray) -> np.ndarray:
    return np.array([float(f"{value:.6g}") for value in values.tolist()])


def _box(group: Dots, row: int) -> dict[str, Any]:
    statistics = _rounded(np.percentile(group.known, [0, 25, 50, 75, 100])).tolist()
    keys = ("lowerfence", "q1", "median", "q3", "upperfence")
    return {key: [value] for key, value in zip(keys, statistics, strict=True)} | {
        "type": "box",
        "orientation": "h",
        "y": [row],
        "width": 0.66,
        "hoverinfo": "skip",
        "fillcolor": group.colour + "22",
        "line": {"color": group.colour, "width": 1.2},
    }


def _dot_traces(group: Dots, along: str, across: np.ndarray, count: int) -> list[dict[str, Any]]:
    """Return a group's dots, and its crosses if it has any. `along` is the axis of the values."""
    traces = []
    for symbol, rows in ("circle", ~group.is_incomplete), ("x", group.is_incomplete):
        rows = rows & np.isfinite(group.values)
        if not rows.any():
            continue
        size = 9 if symbol == "x" else 6 if len(group.values) < 40 else 3
        trace = {
            along: _rounded(group.values[rows]),
            "y" if along == "x" else "x": _rounded(across[rows]),
            "mode": "markers",
            "showlegend": False,
            "marker": {"color": group.colour, "size": size, "opacity": 0.75, "symbol": symbol},
            "hoverinfo": along,
        }
        if count <= _MAX_NAMED_DOTS:
            trace["text"] = [*map(literal, group.names[rows].tolist())]
            trace["hoverinfo"] = f"{along}+text"
        traces.append(trace)
    return traces
