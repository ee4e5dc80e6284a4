"""The curves and tables in the report's section on responses to stimuli."""

from typing import Any

import numpy as np

from undula.analyses.stimulus.alignment import Measure, bin_edges_s
from undula.analyses.stimulus.findings import (
    Cell,
    Evidence,
    change_of,
    pulses_called,
    ranked_groups,
)
from undula.analyses.stimulus.heat_maps import cluster_maps, evidence_maps, rounded
from undula.analyses.stimulus.pulses import PulseKind
from undula.analyses.stimulus.responses import Group, ResponseAnalysis, ratio_of
from undula.model.figures import INK, group_colours, in_words, pretty_unit
from undula.model.profiles import replicate_names
from undula.report import sections
from undula.report.sections import Block, packed
from undula.stats.multiple import ALPHA

_MAX_PLOTS = 4
_MAX_ROWS = 30
_MAX_LINES = 12
_MAX_PANELS = 600
"""Groups times kinds of pulse times series that the page holds, at about 1 to 3 kB each."""


def response_blocks(analysis: ResponseAnalysis) -> list[Block]:
    """Return the curves of the clearest responses, their table, and heat maps of all groups."""
    ranked = ranked_groups(analysis)
    # Significant results come first, and each group's clearest before any group's second.
    results = sorted(
        (not tested.q[cell] <= ALPHA, rank, index, cell)
        for index, tested in enumerate(ranked[:_MAX_ROWS])
        for rank, cell in enumerate(tested.cells())
    )
    best = [(ranked[index], cell) for _, _, index, cell in results[:_MAX_ROWS]]
    if not best:
        return []
    return [
        _explorer(analysis, ranked, best[0][1]),
        *(_plot(analysis, tested, cell) for tested, cell in best[1 : _MAX_PLOTS + 1]),
        _table(analysis, best),
        *evidence_maps(analysis, ranked),
        *cluster_maps(analysis, ranked),
        *_replicates(analysis),
    ]


def _kind(kind: PulseKind) -> dict[str, Any]:
    edges_s = bin_edges_s(kind).round(4).tolist()
    name = f"{kind.name} ({kind.duration_s:.3g} s)"
    return {"name": name, "edges_s": edges_s, "duration_s": kind.duration_s}


def _content(
    analysis: ResponseAnalysis,
    ranked: list[Evidence],
    kinds: slice,
    measures: slice,
    *,
    is_full: bool,
) -> dict[str, Any]:
    """Return what the charts are made from: curves, and if `is_full` histograms too."""
    responses, at = analysis.responses, (kinds, measures)
    controls = {tested.group: tested.contrast.control for tested in ranked if tested.contrast}
    names = replicate_names(responses.labels)
    shown = list(dict.fromkeys([*(tested.group for tested in ranked), *controls.values()]))

    labels = dict(zip(analysis.groups, analysis.grouping.labels, strict=True))
    colours = group_colours(labels.values())

    def described(group: Group) -> dict[str, Any]:
        rows = group.rows if len(group.rows) <= _MAX_LINES and len(ranked) <= 4 else group.rows[:0]
        content = {
            "name": group.name,
            "colour": colours.get(labels[group], INK),
            "control": shown.index(controls[group]) if group in controls else None,
            "units": group.units[at].tolist(),
            "curve": rounded(group.curve[at]),
            "error": rounded(group.error[at]),
            "replicates": [
                {"name": str(names[row]), "curve": rounded(responses.curves[row][at])}
                for row in rows
            ],
        }
        if is_full:  # in halves of a per cent, a byte each
            levels = np.rint(200 * np.nan_to_num(group.fractions))
            content["shares"] = [[packed(series, "u1") for series in kind] for kind in levels]
        return content

    return {
        "kinds": [_kind(kind) for kind in responses.kinds[kinds]],
        "measures": [
            {"name": measure.name, "axis": _axis_title(measure), "range": limits.tolist()}
            for measure, limits in zip(responses.measures, responses.ranges, strict=True)
        ][measures],
        "groups": [described(group) for group in shown],
        "offered": len(ranked),
        "start": [0, 0, 0],
    }


def _axis_title(measure: Measure) -> str:
    unit = "no unit" if measure.unit == "1" else pretty_unit(measure.unit)
    return f"{in_words(measure.name)} ({'× before' if measure.is_relative else unit})"


def _plot(analysis: ResponseAnalysis, tested: Evidence, cell: Cell) -> Block:
    kind, series = cell
    measure, q = analysis.responses.measures[series], tested.q[cell]
    content = _content(analysis, [tested], *(slice(at, at + 1) for at in cell), is_full=False)
    caption = f"{measure.meaning}. q = {q:.2g}." if np.isfinite(q) else f"{measure.meaning}."
    title = f"{in_words(measure.name)} around {pulses_called(analysis, kind)}"
    return sections.widget("responses", title, content, caption=caption, width="half")


def _explorer(analysis: ResponseAnalysis, ranked: list[Evidence], cell: Cell) -> Block:
    shown = ranked[: max(_MAX_PANELS // (2 * ranked[0].q.size), 1)]
    content = _content(analysis, shown, slice(None), slice(None), is_full=True)
    caption = (
        "Thick lines are means of the independent replicates, bands one standard error, and thin "
        "lines single replicates. The maps are histograms of all frames at each time."
    )
    if len(shown) < len(ranked):
        caption += f" These are the {len(shown)} clearest groups; stimulus_series.csv has all."
    content["start"] = [0, *cell]
    return sections.widget("responses", "Every series", content, caption=caption)


def _table(analysis: ResponseAnalysis, best: list[tuple[Evidence, Cell]]) -> Block:
    responses, rows = analysis.responses, []
    hits = sum(bool(tested.q[cell] <= ALPHA) for tested, cell in best)
    for tested, cell in best[: max(hits, 10)]:
        measure, contrast = responses.measures[cell[1]], tested.contrast
        row = [tested.group.name, responses.kinds[cell[0]].name, measure.name]
        row.append(change_of(tested.group, measure, cell))
        numbers = [tested.group.p[cell]]
        if contrast:
            row.append(change_of(contrast.control, measure, cell))
            numbers = [contrast.divergence[cell], contrast.p[cell]]
        rows.append([*row, *rounded(np.array([*numbers, tested.q[cell]]))])
    compared = ["In its control", "Divergence (bits)"] if analysis.contrasts else []
    columns = ["Group", "Pulse", "Series", "Before to during", *compared, "p", "q"]
    return sections.table(columns, rows)


def _replicates(analysis: ResponseAnalysis) -> list[Block]:
    responses = analysis.responses
    ratios = ratio_of(responses.phases)
    known = np.flatnonzero(~np.isnan(ratios).all(axis=(0, 1)))[:4]
    if len(ratios) > _MAX_LINES or not len(known):
        return []
    measures, shown = [responses.measures[index] for index in known], rounded(ratios[..., known])
    names = replicate_names(responses.labels)
    rows = [
        [str(names[row]), group.name, kind.name, *values]
        for group in analysis.groups
        for row in group.rows
        for kind, values in zip(responses.kinds, shown[row], strict=True)
    ]
    columns = ["Replicate", "Group", "Pulse", *(measure.name for measure in measures)]
    title = "Ratio of during to before, in each replicate"
    return [sections.heading(title), sections.table(columns, rows)]
