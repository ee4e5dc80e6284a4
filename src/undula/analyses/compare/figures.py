"""The figures of `compare`: box plots, principal components and a clustered heat map."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from undula.analyses.compare.findings import Summary
from undula.features.catalogue import display_unit
from undula.features.plain_names import plain_name
from undula.model.figures import (
    DIVERGING,
    axis,
    feature_caption,
    feature_title,
    in_words,
    literal,
    measure_title,
    pretty_unit,
    shortened,
)
from undula.model.group_charts import BOX_NOTE, Dots, box_chart, has_long_names, incomplete_note
from undula.model.wording import counted
from undula.report.sections import Block, Width, figure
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
    colours
        The colour of each group's label.
    is_incomplete
        Whether each row is from a recording that could be read only in part.
    """

    values: np.ndarray
    names: np.ndarray
    independent: np.ndarray
    units: Mapping[str, str]
    colours: Mapping[str, str]
    is_incomplete: np.ndarray


def clearest_features(summary: Summary, count: int) -> list[int]:
    """Return the features with the most hits, and among those the largest certain effects."""
    low, high = (summary.differences.measure(end) for end in ("effect_low", "effect_high"))
    lower_bound = np.nan_to_num(np.maximum(low, -high), nan=-np.inf).max(axis=0)
    order = np.lexsort((-lower_bound, -summary.differences.hits.sum(axis=0)))
    chosen = [each for i in summary.ranked[:MAX_BOXED] for each in summary.top_features(i, 6)]
    tested = order[~np.isnan(summary.differences.p).all(axis=0)[order]]
    return list(dict.fromkeys([*chosen, *tested[:count].tolist()]))[:count]


def _clustered(rows: np.ndarray) -> np.ndarray:
    """Return an order in which similar rows are neighbours."""
    if len(rows) < 2:
        return np.arange(len(rows))
    return leaves_list(linkage(rows, "average", optimal_ordering=True))


def _short(name: str, most: int = 26) -> str:
    return literal(shortened(name, most))


@dataclass(frozen=True)
class _DrawnGroup:
    """One group or control as it is drawn: its rows, and the dot that each belongs to."""

    name: str
    colour: str
    index: int | None
    rows: np.ndarray
    dots: np.ndarray
    dot_names: np.ndarray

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
        return _DrawnGroup(name, colour, index, rows, dots, names)

    @cached_property
    def sides(self) -> list[_DrawnGroup]:
        """The leading groups in the order of the table, each after its control."""
        contrasts, sides = self.summary.differences.contrasts, []
        by_control: dict[bytes, list[int]] = {}
        for index in sorted(self.summary.ranked[:MAX_BOXED]):
            by_control.setdefault(contrasts[index].control_rows.tobytes(), []).append(index)
        colours = self.replicates.colours
        for indices in by_control.values():
            first = contrasts[indices[0]]
            if len(first.control_rows):
                shared = set.intersection(*({*contrasts[i].within.split(", ")} for i in indices))
                within = ", ".join(sorted(shared)) if len(by_control) > 1 else ""
                name = f"{self.summary.control} ({within})" if within else self.summary.control
                sides.append(self._side(name, colours[first.control], None, first.control_rows))
            sides += [
                self._side(contrasts[i].name, colours[contrasts[i].group], i, contrasts[i].rows)
                for i in indices
            ]
        return sides

    @cached_property
    def _dot_count(self) -> int:
        return sum(len(side.dot_names) for side in self.sides)

    def _hover(self, side: _DrawnGroup) -> dict[str, Any]:
        if self._dot_count > _MAX_NAMED:
            return {"hoverinfo": "skip"}
        return {
            "text": [*map(literal, side.dot_names.tolist())],
            "hovertemplate": "%{text}<extra></extra>",
        }

    def boxes(self, feature: int) -> Block:
        """Return the box plots of one feature."""
        name, replicates, groups = self.summary.features[feature], self.replicates, []
        factor, unit = display_unit(name, replicates.units.get(name, ""))
        for side in self.sides:
            q = np.nan if side.index is None else self.summary.differences.q[side.index, feature]
            values = factor * side.means(replicates.values[:, feature])
            is_incomplete = np.bincount(side.dots, replicates.is_incomplete[side.rows]) > 0
            star = " *" if q < self.summary.differences.alpha else ""
            groups.append(Dots(side.name, side.colour, values, side.dot_names, is_incomplete, star))
        words = plain_name(name)
        meaning = feature_caption(name, words, self.summary.meanings.get(name, ""))
        chart = box_chart(groups, measure_title(in_words(words), pretty_unit(unit)))
        caption = f"{meaning} {incomplete_note(groups)}".strip()
        width: Width = "half" if has_long_names(side.name for side in self.sides) else "quarter"
        return figure(
            feature_title(name, words), **chart, caption=caption, note=self.legend, width=width
        )

    @property
    def legend(self) -> str:
        """What the dots, boxes and stars of the box plots mean."""
        text = (
            f"Each dot is an independent replicate. {BOX_NOTE} A star marks a significant "
            f"difference from the control (q < {self.summary.differences.alpha:g}). Dots are not "
            "corrected for the day."
        )
        if len(self.summary.ranked) > MAX_BOXED:
            text += f" Only the first {MAX_BOXED} groups are drawn."
        return text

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
