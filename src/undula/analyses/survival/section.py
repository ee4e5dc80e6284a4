"""The report's section on survival: findings, Kaplan–Meier curves, tables and Methods."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from undula.analyses.survival.animals import Animals
from undula.analyses.survival.calls import CALLS, CORRECTIONS
from undula.analyses.survival.estimates import Curve, kaplan_meier
from undula.analyses.survival.groups import Comparisons, Group
from undula.analyses.survival.movement import MIN_SECONDS, STILL_BODY_LENGTHS
from undula.model.figures import LEGEND_ABOVE, axis, group_colours, literal
from undula.model.wording import counted, counted_units, plural, some_of, unit_noun
from undula.report import sections
from undula.report.quantities import number, q_value
from undula.report.sections import Block

REFERENCES = (
    "Kaplan EL, Meier P (1958). Nonparametric estimation from incomplete observations. Journal of "
    "the American Statistical Association 53:457–481.",
    "Brookmeyer R, Crowley J (1982). A confidence interval for the median survival time. "
    "Biometrics 38:29–41.",
)

_MAX_FINDINGS, _MAX_CURVES, _MAX_FIGURES, _MAX_ROWS, _MAX_DETAILED = 6, 8, 12, 100, 4
_MAX_THIN_LINES = 50
_UNLISTED = {"showlegend": False, "hoverinfo": "skip"}
_RISK_ROW = 9  # the height of a row of numbers at risk, on the axis of percentages


def findings_of(animals: Animals, found: Comparisons, alpha: float) -> list[str]:
    """Return a sentence on each control, and on the groups that differ from it the most clearly."""
    noun = "lifespan" if animals.outcome == "death" else "time to paralysis"
    tested = [group for group in found.groups if np.isfinite(group.q)]
    tested.sort(key=lambda group: group.test.p)
    shown = tested[:_MAX_FINDINGS]
    others = [group for group in found.groups if not np.isfinite(group.q)][:_MAX_FINDINGS]
    findings = [
        f"The median {noun} of {group.name} was {_median(animals, found, group)}."
        for group in others
    ]
    is_death = animals.outcome == "death"
    for group in shown:
        control = group.control.name if group.control else found.control
        if group.q >= alpha:
            verdict = "did not differ detectably from"
        elif group.test.observed < group.test.expected:
            verdict = "lived longer than" if is_death else "was paralysed later than"
        else:
            verdict = "died sooner than" if is_death else "was paralysed sooner than"
        test = "log-rank test"
        if group.arranged and np.isfinite(group.test.t):
            test = f"log-rank scores compared between {plural(unit_noun(group.arranged.unit_name))}"
        sentence = f"{group.name} {verdict} {control} ({test}, {q_value(group.q)}). "
        sentence += f"Its median {noun} was {_median(animals, found, group)}"
        reference = group.control.curve.median if group.control else math.nan
        if reference > 0 and np.isfinite(group.curve.median):
            sentence += f", against {number(reference, animals.time_unit)}"
            sentence += f" ({group.curve.median / reference - 1:+z.0%})".replace("-", "−")
        findings.append(sentence + ".")
    if rest := tested[_MAX_FINDINGS:]:
        hits = sum(group.q < alpha for group in rest)
        findings.append(f"Of {counted(len(rest), 'more group')}, {hits} differed (q < {alpha:g}).")
    return findings


def _median(animals: Animals, found: Comparisons, group: Group) -> str:
    """Return the median with its interval and its numbers of animals, plates and days."""
    curve, design = group.curve, found.design
    value = f"not reached by {number(float(curve.time[-1]), animals.time_unit)}"
    details = []
    if np.isfinite(curve.median):
        value = number(curve.median, animals.time_unit)
        details.append(f"95% CI {_interval(group)}")
    fate = "died" if animals.outcome == "death" else "paralysed"
    sizes = [f"{curve.events.sum():,} of {counted(curve.at_risk[0], 'animal')} {fate}"]
    for level, code in (("plate", design.plates), ("day", design.days)):
        if code is not None:
            sizes.append(counted_units(len(np.unique(code[group.rows])), design.names[level]))
    return f"{value} ({'; '.join([*details, ', '.join(sizes)])})"


def _interval(group: Group) -> str:
    if math.isnan(group.low):
        return ""
    high = "not reached" if math.isnan(group.high) else number(group.high)
    return f"{number(group.low)} to {high}"


def methods_of(animals: Animals, found: Comparisons) -> str:
    """Return the sentences for a paper's methods."""
    sentences = _methods_of_calls(animals) if animals.calls else []
    sentences.append(
        "Survival was estimated by the Kaplan–Meier method, with censored animals at risk up to "
        "the time at which they were censored. The 95% confidence intervals of medians follow "
        "Brookmeyer and Crowley."
    )
    if levels := dict.fromkeys(group.cluster_name for group in found.groups if group.clusters):
        nouns = " or ".join(plural(unit_noun(name)) for name in levels)
        sentences.append(
            f"They used a jackknife over {nouns} with Student's t, or Greenwood's variance where "
            "that gave a wider band, and the lower limit was interpolated between checks."
        )
    if not all(group.clusters for group in found.groups):
        start = "For groups without such replicates they" if levels else "They"
        sentences.append(f"{start} used Greenwood's variance on the log-log scale.")
    tests: dict[str, None] = {}
    for group in found.groups:
        if group.arranged and np.isfinite(group.q):
            block, unit = group.arranged.block_name, unit_noun(group.arranged.unit_name)
            test = "the log-rank test" + (f", stratified by {unit_noun(block)}" if block else "")
            if np.isfinite(group.test.t):
                model = f", with the {unit_noun(block)} as a fixed block" if block else ""
                test = (
                    f"a t-test of the mean log-rank score of each {unit}{model}, whose p-value was "
                    f"not allowed to fall below that of {test}"
                )
            tests[test] = None
    if tests:
        sentences.append(
            f"Groups were compared with {found.control} by {'; or by '.join(tests)}. Tests were "
            "two-sided, and were corrected together by the Benjamini–Hochberg procedure."
        )
    return " ".join(sentences)


def _methods_of_calls(animals: Animals) -> list[str]:
    calls = animals.calls[CALLS]
    sentences = [
        f"An animal was still in a recording if it was seen for at least {MIN_SECONDS} s and no "
        f"part of it shifted by more than {STILL_BODY_LENGTHS:.0%} of its length, or if it had no "
        "track but a body of its size lay in one place in the recording's snapshots. "
        f"{animals.outcome.capitalize()} was called at the first recording in which it was still "
        "and after which it never moved. Animals that were lost, or that moved at the end, were "
        "censored when they last moved. This rule has been tested on simulated recordings only."
    ]
    corrected = calls[calls["corrected"]]
    if missing := (calls["time"].isna() & ~calls["corrected"]).sum():
        sentences.append(f"Left out for never being found: {counted(missing, 'animal')}.")
    if len(corrected):
        changes = [
            f"{row.animal}: {_fate(row.called_time, row.called_event, animals)} to "
            f"{_fate(row.time, row.event, animals)}"
            for row in corrected.itertuples()
        ]
        sentences.append(
            f"Of {counted(len(calls), 'call')}, {len(corrected)} "
            f"{'was' if len(corrected) == 1 else 'were'} overruled by hand in {CORRECTIONS}.csv "
            f"({some_of([f'[{change}]' for change in changes], 10)})."
        )
    return sentences


def _fate(time: float, event: float, animals: Animals) -> str:
    if math.isnan(time):
        return "left out"
    return f"{animals.outcome if event else 'censored'} at {number(time, animals.time_unit)}"


def blocks_of(animals: Animals, found: Comparisons, tables: dict[str, pd.DataFrame]) -> list[Block]:
    """Return the figures, and the tables of medians and of calls to check."""
    unit = f" ({animals.time_unit})" if animals.time_unit else ""
    columns = ["Group", "Animals", "Events", "Censored", f"Median{unit}", "95% CI", "p", "q"]
    rows = [_table_row(group) for group in found.groups[:_MAX_ROWS]]
    blocks = [*_figures(animals, found), sections.table(columns, rows)]
    replicates = tables.get("survival_replicates")
    if replicates is not None and len(replicates) <= _MAX_ROWS:
        titles = {name: name.capitalize() for name in replicates}
        titles |= {"n": "Animals", "median": f"Median{unit}"}
        blocks += [sections.heading("Each replicate"), sections.frame_table(replicates, titles)]
    if animals.calls:
        calls = animals.calls[CALLS].query("check or corrected").head(_MAX_ROWS)
        shown = ("animal", "time", "event", "reason", "recording", "states")
        key = "The states are of each recording in turn: M moving, S still, ? not found."
        if len(calls):
            blocks += [
                sections.heading("Calls to check, and corrected calls"),
                sections.paragraph(key, quiet=True),
                sections.frame_table(calls, {name: name.capitalize() for name in shown}),
            ]
    return [*blocks, *sections.reading_blocks(animals.notes)]


def _table_row(group: Group) -> list[Any]:
    curve = group.curve
    counts = [int(own) for own in (curve.at_risk[0], curve.events.sum(), curve.censored.sum())]
    median = "not reached" if math.isnan(curve.median) else curve.median
    return [group.name, *counts, median, _interval(group), group.test.p, group.q]


def _figures(animals: Animals, found: Comparisons) -> list[Block]:
    """Return a figure for each condition, or several if it has many groups."""
    by_condition = defaultdict(list)
    controls = {group.control for group in found.groups}
    for group in sorted(found.groups, key=lambda group: np.nan_to_num(group.test.p, nan=2)):
        if group not in controls:
            by_condition[group.within].append(group)
    figures: list[Block] = []
    for within, groups in by_condition.items():
        for start in range(0, len(groups), _MAX_CURVES - 1)[:_MAX_FIGURES]:
            part = groups[start : start + _MAX_CURVES - 1]
            shown = {*part, *(group.control for group in part)}
            title = "Survival" if animals.outcome == "death" else "Paralysis"
            title += f", {within}" if within else ""
            title += f", part {start // (_MAX_CURVES - 1) + 1}" if len(part) < len(groups) else ""
            drawn = [group for group in found.groups if group in shown]
            figure, legend = _figure(animals, found, drawn, title), _legend(drawn)
            is_lead = len(figures) < 2
            figures.append(sections.lead(figure, legend) if is_lead else figure | {"note": legend})
    return figures[:_MAX_FIGURES]


def _legend(groups: list[Group]) -> str:
    levels = dict.fromkeys(unit_noun(group.cluster_name) for group in groups if group.clusters)
    detail = ""
    if len(groups) <= _MAX_DETAILED:
        detail = "Shading is the 95% confidence interval. "
        if levels:
            detail = f"Each thin line is one {' or '.join(levels)}. "
    return f"Kaplan–Meier curves. {detail}Ticks mark censored animals."


def _figure(animals: Animals, found: Comparisons, groups: list[Group], title: str) -> Block:
    colours = group_colours(animals.groups(found.by), shown=[group.label for group in groups])
    end = max(float(group.curve.time[-1]) for group in groups) or 1.0
    ticks = _round_times(end)
    heights = -_RISK_ROW * (np.arange(len(groups)) + 2.2)
    is_detailed = len(groups) <= _MAX_DETAILED
    details, curves, counts = [], [], []
    for group, height in zip(groups, heights, strict=True):
        curve, colour = group.curve, colours[group.label]
        if is_detailed:
            for rows in group.clusters[:_MAX_THIN_LINES]:
                own = kaplan_meier(animals.time[rows], animals.event[rows])
                details.append(_steps(own, colour, width=1) | {"opacity": 0.4} | _UNLISTED)
        if is_detailed and not any(other.clusters for other in groups):
            details.append(_band(curve, colour))
        is_censored = curve.censored > 0
        marks = {"x": curve.time[is_censored], "y": 100 * curve.survival[is_censored]}
        marker = {"symbol": "line-ns-open", "size": 10, "color": colour}
        curves.append(_steps(curve, colour, width=2.5) | {"name": literal(group.label)})
        curves.append(marks | {"mode": "markers", "marker": marker} | _UNLISTED)
        style = {"showarrow": False, "font": {"size": 11, "color": colour}}
        for time, count in zip(ticks, curve.at_risk_at(ticks), strict=True):
            counts.append({"x": time, "y": height, "text": str(count)} | style)
    percentages = [0, 25, 50, 75, 100]
    y_axis = axis(
        "Alive (%)" if animals.outcome == "death" else "Not paralysed (%)",
        range=[heights[-1] - _RISK_ROW, 104],
        tickvals=[*percentages, -1.2 * _RISK_ROW, *heights],
        ticktext=[*map(str, percentages), "At risk:", *(literal(group.label) for group in groups)],
        showgrid=False,
    )
    x_axis = axis(
        f"Time ({animals.time_unit or 'unit not given'})",
        range=[-0.05 * end, 1.05 * end],
        tickvals=ticks,
        ticktext=[*map(number, ticks.tolist())],
        showgrid=False,
        zeroline=False,
    )
    half = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 50, "y1": 50}
    layout = {
        "xaxis": x_axis,
        "yaxis": y_axis,
        "shapes": [half | {"line": {"color": "#c6ced6", "width": 1, "dash": "dot"}}],
        "annotations": counts,
        "height": 350 + 20 * len(groups),
    }
    return sections.figure(title, [*details, *curves], layout | LEGEND_ABOVE)


def _steps(curve: Curve, colour: str, *, width: float) -> dict[str, Any]:
    points = {"x": np.append(0, curve.time), "y": 100 * np.append(1, curve.survival)}
    return points | {"mode": "lines", "line": {"color": colour, "width": width, "shape": "hv"}}


def _band(curve: Curve, colour: str) -> dict[str, Any]:
    x = np.append(0, curve.time).repeat(2)[1:]
    low, high = (np.append(1, own).repeat(2)[:-1] for own in (curve.low, curve.high))
    outline = {"x": np.append(x, x[::-1]), "y": 100 * np.append(low, high[::-1])}
    fill = {"mode": "lines", "fill": "toself", "fillcolor": f"{colour}22", "line": {"width": 0}}
    return outline | fill | _UNLISTED


def _round_times(end: float) -> np.ndarray:
    """Return at most eight round times from 0 to `end`."""
    power = 10.0 ** math.floor(math.log10(end / 7))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 7 >= end)
    return step * np.arange(math.floor(end / step + 1e-9) + 1)
