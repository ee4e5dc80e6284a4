"""The report's section on responses to stimuli."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from undula.analyses.stimulus.alignment import Measure, bin_edges_s
from undula.analyses.stimulus.findings import (
    Lead,
    course_of,
    findings_of,
    methods_of,
    pulses_called,
)
from undula.analyses.stimulus.heat_maps import cluster_maps, evidence_maps, rounded
from undula.analyses.stimulus.pulses import PulseKind
from undula.analyses.stimulus.responses import Analysis, Group, ratio_of
from undula.model.figures import pretty_unit
from undula.model.profiles import replicate_names
from undula.model.wording import counted
from undula.report import sections
from undula.report.methods import FEATURES_PAPER
from undula.report.sections import Block, Section
from undula.stats.multiple import ALPHA

_MOST_PLOTS, _MOST_ROWS, _MOST_LINES = 4, 30, 12
_MOST_PANELS = 600
"""Groups times kinds of pulse times series that the page holds, at about 1 to 3 kB each."""


def response_section(
    analysis: Analysis, doubts: Sequence[str], *, recordings: int, found_in: int
) -> Section:
    """Describe an analysis of `recordings`, in `found_in` of which the frames gave the times."""
    leads = [Lead(each.group, each) for each in analysis.contrasts]
    leads = leads or [Lead(group, None) for group in analysis.groups]
    leads.sort(key=lambda lead: np.nan_to_num(lead.q, nan=2).min())
    # Each group's clearest result comes before any group's second.
    ranked = sorted(
        (
            (not lead.q[cell] <= ALPHA, rank, place, cell)
            for place, lead in enumerate(leads[:_MOST_ROWS])
            for rank, cell in enumerate(lead.cells())
        ),
    )
    best = [(leads[place], cell) for _, _, place, cell in ranked[:_MOST_ROWS]]
    blocks = []
    if best:  # the explorer opens on the clearest result
        blocks += [_explorer(analysis, leads, best[0][1])]
        blocks += [_plot(analysis, lead, cell) for lead, cell in best[1 : _MOST_PLOTS + 1]]
        blocks += [_table(analysis, best)]
        blocks += evidence_maps(analysis, leads) + cluster_maps(analysis, leads)
        blocks += _replicates(analysis)
    lengths = " and ".join(f"{kind.duration_s:.3g} s" for kind in analysis.responses.kinds)
    origin = f", with times found from the brightness in {found_in:,}" if found_in else ""
    overview = f"Pulses of {lengths} in {counted(recordings, 'recording')}{origin}."
    return Section(
        name="stimulus",
        title="Responses to stimuli",
        findings=[overview, *findings_of(analysis, leads)],
        doubts=doubts,
        blocks=blocks,
        methods=methods_of(analysis),
        references=[FEATURES_PAPER],
    )


def _kind(kind: PulseKind) -> dict[str, Any]:
    edges_s = bin_edges_s(kind).round(4).tolist()
    name = f"{kind.name} ({kind.duration_s:.3g} s)"
    return {"name": name, "edges_s": edges_s, "duration_s": kind.duration_s}


def _content(
    analysis: Analysis, leads: list[Lead], kinds: slice, measures: slice, *, is_full: bool
) -> dict[str, Any]:
    responses, at = analysis.responses, (kinds, measures)
    controls = {lead.group: lead.contrast.control for lead in leads if lead.contrast}
    names = replicate_names(responses.labels)
    shown = list(dict.fromkeys([*(lead.group for lead in leads), *controls.values()]))

    def described(group: Group) -> dict[str, Any]:
        rows = group.rows if len(group.rows) <= _MOST_LINES and len(leads) <= 4 else group.rows[:0]
        about = {
            "name": group.name,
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
            packed = np.rint(200 * np.nan_to_num(group.shares)).astype(np.uint8)
            about["shares"] = [
                [base64.b64encode(one.tobytes()).decode() for one in own] for own in packed
            ]
        return about

    return {
        "kinds": [_kind(kind) for kind in responses.kinds[kinds]],
        "measures": [
            {"name": measure.name, "axis": _axis_title(measure), "range": span.tolist()}
            for measure, span in zip(
                responses.measures[measures], responses.ranges[measures], strict=True
            )
        ],
        "groups": [described(group) for group in shown],
        "offered": len(leads),
        "start": [0, 0, 0],
    }


def _axis_title(measure: Measure) -> str:
    unit = "no unit" if measure.unit == "1" else pretty_unit(measure.unit)
    return f"{measure.name} ({'× before' if measure.is_relative else unit})"


def _plot(analysis: Analysis, lead: Lead, cell: tuple[int, int]) -> Block:
    measure, (k, m) = analysis.responses.measures[cell[1]], cell
    content = _content(analysis, [lead], slice(k, k + 1), slice(m, m + 1), is_full=False)
    tested = f" q = {lead.q[cell]:.2g}." if np.isfinite(lead.q[cell]) else ""
    caption = f"{measure.meaning}.{tested}"
    title = f"{measure.name} around {pulses_called(analysis, k)}"
    return sections.widget("responses", title, content, caption=caption, width="half")


def _explorer(analysis: Analysis, leads: list[Lead], cell: tuple[int, int]) -> Block:
    shown = leads[: max(_MOST_PANELS // (2 * leads[0].q.size), 1)]
    content = _content(analysis, shown, slice(None), slice(None), is_full=True)
    caption = (
        "Thick lines are means of the independent replicates, bands one standard error, and thin "
        "lines single replicates. The maps are histograms of all frames at each time."
    )
    if len(shown) < len(leads):
        caption += f" These are the {len(shown)} clearest groups; stimulus_series.csv has all."
    return sections.widget(
        "responses", "Every series", content | {"start": [0, *cell]}, caption=caption
    )


def _table(analysis: Analysis, best: list[tuple[Lead, tuple[int, int]]]) -> Block:
    responses, rows = analysis.responses, []
    hits = sum(bool(lead.q[cell] <= ALPHA) for lead, cell in best)
    for lead, cell in best[: max(hits, 10)]:
        measure, contrast = responses.measures[cell[1]], lead.contrast
        row = [lead.group.name, responses.kinds[cell[0]].name, measure.name]
        row.append(course_of(lead.group, measure, cell))
        numbers = [lead.group.p[cell]]
        if contrast:
            row.append(course_of(contrast.control, measure, cell))
            numbers = [contrast.divergence[cell], contrast.p[cell]]
        rows.append([*row, *rounded(np.array([*numbers, lead.q[cell]]))])
    compared = ["In its control", "Divergence (bits)"] if analysis.contrasts else []
    return sections.table(
        ["Group", "Pulse", "Series", "Before to during", *compared, "p", "q"], rows
    )


def _replicates(analysis: Analysis) -> list[Block]:
    responses = analysis.responses
    ratios = ratio_of(responses.phases)
    known = np.flatnonzero(~np.isnan(ratios).all(axis=(0, 1)))[:4]
    if len(ratios) > _MOST_LINES or not len(known):
        return []
    measures, shown = [responses.measures[place] for place in known], rounded(ratios[..., known])
    names = replicate_names(responses.labels)
    rows = [
        [str(names[row]), group.name, kind.name, *own]
        for group in analysis.groups
        for row in group.rows
        for kind, own in zip(responses.kinds, shown[row], strict=True)
    ]
    columns = ["Replicate", "Group", "Pulse", *(measure.name for measure in measures)]
    return [
        sections.heading("During over before, in each replicate"),
        sections.table(columns, rows),
    ]
