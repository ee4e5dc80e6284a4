"""Sentences, figures and tables that show the means of `Groups` in the report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from undula.analyses.groups import Groups, mean_and_error
from undula.model.figures import INK, axis, group_colours, literal, made_distinct
from undula.model.wording import counted_units, unit_noun
from undula.report import sections
from undula.report.quantities import q_value
from undula.report.sections import Block

MAX_GROUPS_SHOWN = 8
_MAX_LINES, _MAX_MARKERS, _MAX_ROWS, _MAX_FINDINGS = 60, 30, 60, 6


def mean_in_words(row: Any, groups: Groups, digits: int, unit: str = "") -> str:
    """Return a row of `Groups.table` as ``0.52 (95% CI 0.41 to 0.63; n = 5 plates)``."""
    details = [f"n = {counted_units(row.n, groups.design.unit_name)}"]
    if np.isfinite(row.low):
        details.insert(0, f"95% CI {row.low:z.{digits}f} to {row.high:z.{digits}f}")
    if np.isfinite(row.q):
        details.append(f"{q_value(row.q)} against {row.control}")
    return f"{row.mean:z.{digits}f} {unit}".strip() + f" ({'; '.join(details)})"


def mean_findings(
    subject: str, table: pd.DataFrame, groups: Groups, *, digits: int, unit: str = ""
) -> list[str]:
    """Return a sentence on each group's mean of one feature. Of many, the clearest are chosen."""
    known = table[table["n"] > 0]
    shown = known if len(known) <= _MAX_FINDINGS else known.sort_values("q").head(_MAX_FINDINGS)
    findings = []
    for row in shown.itertuples():
        start = f"In {row.group}, {subject}" if len(groups.names) > 1 else subject.capitalize()
        findings.append(f"{start} is {mean_in_words(row, groups, digits, unit)}.")
    if len(shown) < len(known):
        findings.append(f"The table has all {len(known):,} groups.")
    return findings


def statistics_in_words(table: pd.DataFrame, groups: Groups) -> str:
    """Return the sentences of a paper's methods for a table from `Groups.table`."""
    unit = unit_noun(groups.design.unit_name)
    text = f"Each {unit} counted once in its group's mean and 95% t interval."
    if tests := "; ".join(dict.fromkeys(filter(None, table["test"]))):
        text += (
            f" Groups were tested against their controls ({tests}), and p-values were corrected by "
            "Benjamini–Hochberg."
        )
    return text


def means_table(table: pd.DataFrame, titles: Mapping[str, str]) -> Block:
    """Show a table from `Groups.table`, given the title of each feature."""
    columns = {"group": "Group", "feature": "Measure", "n": "n", "mean": "Mean"}
    columns |= {"low": "95% CI from", "high": "to"}
    if table["q"].notna().any():
        columns |= {"control": "Control", "difference": "Difference", "q": "q"}
    shown = table[table["n"] > 0].head(_MAX_ROWS)
    return sections.frame_table(shown.assign(feature=shown["feature"].map(titles)), columns)


def _colours(groups: Groups) -> list[str]:
    colours = group_colours(groups.labels)
    shown = zip(groups.names, groups.labels[:MAX_GROUPS_SHOWN], strict=False)
    return [*made_distinct({name: colours.get(label, INK) for name, label in shown}).values()]


def _caption(groups: Groups, text: str) -> str:
    if len(groups.names) > MAX_GROUPS_SHOWN:
        text += f" Only the first {MAX_GROUPS_SHOWN} groups are shown."
    return text.format(unit=unit_noun(groups.design.unit_name))


def lines_figure(
    title: str, groups: Groups, x: np.ndarray, values: np.ndarray, axes: Mapping[str, Any]
) -> Block:
    """Show (rows, len(x)) `values` as a thin line for each unit, and each group's mean."""
    thin, thick = [], []
    mode = "lines+markers" if len(x) <= _MAX_MARKERS else "lines"
    for index, colour in enumerate(_colours(groups)):
        units, name = groups.unit_means(index, values), literal(groups.names[index])
        style = {"x": x, "mode": "lines", "name": name, "showlegend": False, "opacity": 0.35}
        thin += [style | {"y": each, "line": {"color": colour, "width": 1}} for each in units]
        mean = {"x": x, "y": mean_and_error(units)[0], "mode": mode, "name": name}
        marker = {"color": colour, "size": 5}
        thick.append(mean | {"line": {"color": colour, "width": 2.5}, "marker": marker})
    caption = "Thick lines are the groups' means."
    if len(thin) <= _MAX_LINES:
        caption += " Each thin line is one {unit}."
    else:
        thin = []
    layout = {**axes, "showlegend": len(groups.names) > 1}
    return sections.figure(title, [*thin, *thick], layout, caption=_caption(groups, caption))


def dots_figure(title: str, groups: Groups, values: np.ndarray, y_axis: dict[str, Any]) -> Block:
    """Show (rows,) `values` as a dot for each unit, beside each group's mean and interval."""
    traces: list[dict[str, Any]] = []
    for index, colour in enumerate(_colours(groups)):
        units = groups.unit_means(index, values[:, None])
        mean, error, count = mean_and_error(units)
        style = {"mode": "markers", "name": literal(groups.names[index])}
        x = index + np.linspace(-0.25, 0.05, len(units) + 2)[1:-1]
        dots = {"color": colour, "size": 7, "opacity": 0.6}
        traces.append(style | {"x": x, "y": units[:, 0], "marker": dots})
        interval = {"array": np.nan_to_num(error * stdtrit(count - 1, 0.975)), "color": colour}
        marker = {"color": colour, "size": 9, "symbol": "diamond"}
        traces.append(
            style | {"x": [index + 0.2], "y": mean, "marker": marker, "error_y": interval}
        )
    names = [*map(literal, groups.names[:MAX_GROUPS_SHOWN])]
    ticks = {"tickvals": [*range(len(names))], "ticktext": names, "range": [-0.6, len(names) - 0.4]}
    layout = {"xaxis": axis("Group", zeroline=False, showgrid=False, **ticks), "yaxis": y_axis}
    caption = "Each dot is one {unit}. Diamonds are means, with 95% confidence intervals."
    return sections.figure(title, traces, layout, caption=_caption(groups, caption))
