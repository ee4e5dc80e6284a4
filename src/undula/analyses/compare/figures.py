"""The figures of `compare`: box plots, principal components and a clustered heat map."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from undula.analyses.compare.findings import Summary
from undula.model.figures import DIVERGING, pretty_unit
from undula.model.wording import counted
from undula.report.sections import (
    CONTROL_COLOUR,
    PALETTE,
    Block,
    axis,
    figure,
    literal,
)
from undula.stats.cleaning import clean
from undula.stats.grouping import codes, means_by

MAX_BOXED = 8
_MAX_NAMED = 400
_MAX_MAPPED_FEATURES = 50
_MAX_MAPPED_REPLICATES = 60


@dataclass(frozen=True, eq=False)
class Replicates:
    """The table behind a comparison.

    Attributes
    ----------
    values, names
        (rows, features), and what each row is called.
    independent
        Codes that are equal for the rows of one animal or plate, which are drawn as one.
    units
        The unit of each feature.
    """

    values: np.ndarray
    names: np.ndarray
    independent: np.ndarray
    units: Mapping[str, str]


def clearest_features(summary: Summary, count: int) -> list[int]:
    """Return the features with the most hits, and among those the largest certain effects."""
    low, high = (summary.differences.measure(end) for end in ("effect_low", "effect_high"))
    lower_bound = np.nan_to_num(np.maximum(low, -high), nan=-np.inf).max(axis=0)
    order = np.lexsort((-lower_bound, -summary.differences.hits.sum(axis=0)))
    chosen = [each for i in summary.ranked[:MAX_BOXED] for each in summary.top_features(i, 6)]
    tested = order[~np.isnan(summary.differences.p).all(axis=0)[order]]
    return list(dict.fromkeys([*chosen, *tested[:count].tolist()]))[:count]


def _rounded(values: np.ndarray) -> np.ndarray:
    return np.array([float(f"{value:.5g}") for value in values.tolist()])


def _clustered(rows: np.ndarray) -> np.ndarray:
    """Return an order in which similar rows are neighbours."""
    if len(rows) < 2:
        return np.arange(len(rows))
    return leaves_list(linkage(rows, "average", optimal_ordering=True))


def _short(name: str, most: int = 26) -> str:
    return literal(name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}")


@dataclass(frozen=True)
class _DrawnGroup:
    """One group or control as it is drawn: its rows, and the dot that each belongs to."""

    name: str
    colour: str
    index: int | None
    rows: np.ndarray
    dots: np.ndarray
    dot_names: list[str]

    def means(self, values: np.ndarray) -> np.ndarray:
        return means_by(values[self.rows], self.dots)


@dataclass(frozen=True, eq=False)
class Drawing:
    """Draws the leading groups of a comparison."""

    summary: Summary
    replicates: Replicates

    def _side(self, name: str, colour: str, index: int | None, rows: np.ndarray) -> _DrawnGroup:
        dots = codes(self.replicates.independent[rows])
        names = self.replicates.names[rows[np.unique(dots, return_index=True)[1]]]
        return _DrawnGroup(name, colour, index, rows, dots, [*map(literal, names.tolist())])

    @cached_property
    def sides(self) -> list[_DrawnGroup]:
        """The leading groups in the order of the table, each after its control."""
        contrasts, sides = self.summary.differences.contrasts, []
        by_control: dict[bytes, list[int]] = {}
        for index in sorted(self.summary.ranked[:MAX_BOXED]):
            by_control.setdefault(contrasts[index].control_rows.tobytes(), []).append(index)
        colours = iter(PALETTE)
        for indices in by_control.values():
            first = contrasts[indices[0]]
            if len(first.control_rows):
                shared = set.intersection(*({*contrasts[i].within.split(", ")} for i in indices))
                within = ", ".join(sorted(shared)) if len(by_control) > 1 else ""
                name = f"{self.summary.control} ({within})" if within else self.summary.control
                sides.append(self._side(name, CONTROL_COLOUR, None, first.control_rows))
            sides += [
                self._side(contrasts[i].name, next(colours), i, contrasts[i].rows) for i in indices
            ]
        return sides

    @cached_property
    def _dot_count(self) -> int:
        return sum(len(side.dot_names) for side in self.sides)

    def _hover(self, side: _DrawnGroup, kept: Any = slice(None)) -> dict[str, Any]:
        if self._dot_count > _MAX_NAMED:
            return {"hoverinfo": "skip"}
        return {"text": np.array(side.dot_names)[kept], "hovertemplate": "%{text}<extra></extra>"}

    def boxes(self, feature: int) -> Block:
        """Return the box plots of one feature."""
        name, traces, ticks = self.summary.features[feature], [], []
        for position, side in enumerate(self.sides):
            values = side.means(self.replicates.values[:, feature])
            known = np.isfinite(values)
            q = np.nan if side.index is None else self.summary.differences.q[side.index, feature]
            star = " *" if q < self.summary.differences.alpha else ""
            ticks.append(_short(side.name, 30) + star)
            traces.append(
                {
                    "type": "box",
                    "orientation": "h",
                    "x": _rounded(values[known]),
                    "y0": position,
                    "boxpoints": "all",
                    "pointpos": 0,
                    "jitter": 0.6,
                    "hoveron": "points",
                    "fillcolor": side.colour + "22",
                    "line": {"color": side.colour, "width": 1.2},
                    "marker": {"size": 6 if len(values) < 40 else 3, "opacity": 0.75},
                }
                | self._hover(side, known)
            )
        unit = pretty_unit(self.replicates.units.get(name, "")) or "unit not given"
        layout = {
            "height": 70 + 34 * max(len(ticks), 2),
            "margin": {"l": 8, "r": 8, "t": 8, "b": 40},
            "dragmode": False,
            "xaxis": axis("no unit" if unit == "1" else unit, nticks=5, tickangle=0),
            "yaxis": axis("", tickvals=[*range(len(ticks))], ticktext=ticks, zeroline=False)
            | {"range": [len(ticks) - 0.5, -0.5], "ticklabelstandoff": 6, "showgrid": False},
        }
        is_wide = any(len(side.name) > 14 for side in self.sides)
        caption = self.summary.meanings.get(name, "")
        return figure(name, traces, layout, caption=caption, width="half" if is_wide else "quarter")

    def components(self) -> list[Block]:
        """Return the first two principal components, if there are two."""
        components = self.summary.overall.components
        if len(components.variance_fractions) < 2 or components.variance_fractions[1] < 1e-6:
            return []
        contrasts, sides = self.summary.differences.contrasts, self.sides
        if rest := [contrasts[index].rows for index in self.summary.ranked[MAX_BOXED:]]:
            sides = [self._side("the other groups", "#d5dae0", None, np.concatenate(rest)), *sides]
        traces = []
        for index, side in enumerate(sides):
            x, y = side.means(components.scores[:, :2]).round(2).T
            marker = {"color": side.colour, "size": 8 if len(x) < 100 else 4, "symbol": index % 6}
            hover = self._hover(side) if len(x) <= _MAX_NAMED else {"hoverinfo": "skip"}
            traces.append(
                {"x": x, "y": y, "mode": "markers", "name": _short(side.name, 40), "marker": marker}
                | hover
            )
        layout = {"height": 420, "showlegend": True} | {
            name: axis(
                f"Component {i + 1} ({components.variance_fractions[i]:.1%} of the variance)"
            )
            for i, name in enumerate(("xaxis", "yaxis"))
        }
        caption = "Of all features as z-scores, found without regard to the groups"
        caption += ", after subtracting each day's mean." if components.is_centred else "."
        return [figure("Principal components", traces, layout, caption=caption, width="full")]

    def heat_map(self) -> list[Block]:
        """Return the features that differ the most, by replicate or by group, if any do."""
        summary = self.summary
        features = np.array(clearest_features(summary, _MAX_MAPPED_FEATURES), int)
        if not len(features) or not summary.ranked:
            return []
        if self._dot_count <= _MAX_MAPPED_REPLICATES and len(summary.ranked) <= MAX_BOXED:
            values = self.replicates.values[:, features]
            cells, kept = clean(np.vstack([s.means(values) for s in self.sides]), max_missing=0.5)
            names = [_short(side.name) for side in self.sides for _ in side.dot_names]
            features, scale, limit, what = features[kept], "z-score", 2.5, "Replicates"
        else:
            mapped = summary.ranked[:_MAX_NAMED]
            cells = summary.differences.measure("effect")[mapped][:, features]
            names = [_short(summary.differences.contrasts[index].name) for index in mapped]
            scale, limit, what = "effect (Hedges' g)", 3.0, "Groups"
        if not cells.size:
            return []
        filled = np.nan_to_num(cells).clip(-2 * limit, 2 * limit)
        across, down = _clustered(filled), _clustered(filled.T)
        columns = [names[i] for i in across]
        lines = [_short(summary.features[i], 60) for i in features[down]]
        trace = {
            "type": "heatmap",
            "z": cells[np.ix_(across, down)].T.round(1),
            "zmin": -limit,
            "zmax": limit,
            "colorscale": DIVERGING,
            "colorbar": {"title": {"text": scale, "side": "right"}, "thickness": 10, "len": 0.4},
            "hovertemplate": "%{x}<br>%{y}<br>%{z}<extra></extra>",
            # Plotly would merge equal names, so each gets its own number of invisible spaces.
            "x": [name + "\u200b" * columns[:i].count(name) for i, name in enumerate(columns)],
            "y": [name + "\u200b" * lines[:i].count(name) for i, name in enumerate(lines)],
        }
        plain = {"type": "category", "showgrid": False, "tickfont": {"size": 10}}
        layout = {
            "height": 140 + 14 * max(len(lines), 6),
            "xaxis": axis("", **plain),
            "yaxis": axis("", **plain, dtick=1),
        }
        caption = (
            f"{what} by the {counted(len(lines), 'feature')} that differ the most, both in the "
            "order of average-linkage clustering. Features chosen like this separate the groups "
            "even by chance, so this shows a pattern and is no evidence for it."
        )
        return [figure("Clustered heat map", [trace], layout, caption=caption, width="full")]
