"""The comparisons to make: groups against their controls, and trends over doses or ages."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from undula.model.amounts import amounts
from undula.stats.design import MIN_LOG_COUNT, Arrangement, Design
from undula.stats.grouping import codes, rows_by

FACTORS = ("strain", "treatment", "dose", "age", "window")
ORDERED = ("dose", "age")

Labels = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Contrast:
    """One comparison.

    Attributes
    ----------
    by, group, control
        The column, and its labels that are compared. For a trend, `control` is empty.
    within
        The labels of the second factors, as ``dose=10``.
    rows, control_rows
        All the rows of either side, whether or not `arranged` could use them.
    arranged, shuffled
        The units of the tests of features, and those that may be shuffled. They are the same
        unless days are only partly shared.
    ignores_days
        Whether animals that were followed as they aged are compared although no day is shared.
    over, levels
        For a trend, its column and its labels in order.
    """

    by: str
    group: str
    control: str
    within: str
    rows: np.ndarray
    control_rows: np.ndarray
    arranged: Arrangement
    shuffled: Arrangement
    ignores_days: bool
    over: str = ""
    levels: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The group as it is called in sentences; empty for a trend over the whole table."""
        group = self.group and spoken(self.by, self.group)
        return f"{group} ({self.within})" if group and self.within else group or self.within


def spoken(column: str, label: str) -> str:
    """Return a label for use in a sentence. A bare number gets its column: ``dose 10``."""
    return f"{column} {label}" if re.fullmatch(r"[-\d.,]+", label) else label


def second_factors(labels: Labels, by: str) -> tuple[list[str], list[str]]:
    """Return the standard factors that split the groups, and those that split them too finely."""
    used: list[str] = []
    too_fine: list[str] = []
    for name in (name for name in FACTORS if name in labels and name != by):
        cells = len(rows_by_labels(labels, [by, *used]))
        finer = len(rows_by_labels(labels, [by, *used, name]))
        if finer > cells and (2 * finer <= len(labels[by]) or name == "window"):
            used.append(name)
        elif finer > cells:
            too_fine.append(name)
    return used, too_fine


def confounded(labels: Labels, by: str) -> list[str]:
    """Return the factors that change from group to group, but never within one."""
    others = {"strain": ["treatment", "age"], "treatment": ["strain", "age"]}.get(by, ["age"])
    return [
        name
        for name in others
        if name in labels and name != by and len(rows_by_labels(labels, [name])) > 1
        if len(rows_by_labels(labels, [by, name])) == len(rows_by_labels(labels, [by]))
    ]


def rows_by_labels(labels: Labels, names: Sequence[str]) -> dict[tuple[str, ...], np.ndarray]:
    """Return the rows of each combination of labels, in the order in which those first appear."""
    columns = [labels[name] for name in names]
    cells = sorted(rows_by(codes(*columns)), key=lambda rows: rows[0])
    return {tuple(str(column[rows[0]]) for column in columns): rows for rows in cells}


def describe(names: Sequence[str], key: Sequence[str]) -> str:
    """Return the labels of some columns as ``strain=N2, dose=10``."""
    return ", ".join(f"{name}={label}" for name, label in zip(names, key, strict=True) if label)


def matching(labels: Labels, by: str, rows: np.ndarray, levels: Mapping[str, str]) -> np.ndarray:
    """Narrow the `rows` of the control of `by` to those with the same second factors."""
    for name, level in sorted(levels.items(), key=lambda item: item[0] != "strain"):
        same = rows[labels[name][rows] == level]
        # A vehicle has no dose, and a dose of zero no drug; another strain or age is no control.
        is_vehicle = name == "dose" or (name == "treatment" and len({*labels[name][rows]}) == 1)
        if len(same) or not is_vehicle or by in ("strain", "age"):
            rows = same
    return rows


def _arrangements(
    design: Design, rows: np.ndarray, groups: np.ndarray, column: str
) -> tuple[Arrangement, Arrangement, bool]:
    """Return a contrast's `arranged`, `shuffled` and `ignores_days`."""
    shuffled = design.arrange(rows, groups)
    if column == "age" and design.days is not None and shuffled.log_count < MIN_LOG_COUNT:
        # A cohort cannot have two ages on one day, so no better design could be asked for.
        followed = replace(design, days=None).arrange(rows, groups)
        is_paired = followed.block_name == design.names["animal"]
        if is_paired and followed.log_count > shuffled.log_count + 1e-9:
            return followed, followed, True
    return design.across_days(rows, groups) or shuffled, shuffled, False


def matched_rows(
    labels: Labels, by: str, control: str, within: Sequence[str]
) -> Iterator[tuple[tuple[str, ...], np.ndarray, np.ndarray]]:
    """Yield each group at each level of the second factors: its labels, rows and controls' rows."""
    controls = np.flatnonzero(labels[by] == control)
    for key, rows in rows_by_labels(labels, [by, *within]).items():
        if key[0] not in (control, ""):
            yield key, rows, matching(labels, by, controls, dict(zip(within, key[1:], strict=True)))


def against_control(
    labels: Labels, design: Design, by: str, control: str, within: Sequence[str]
) -> list[Contrast]:
    """Pair each group, at each level of the second factors, with the controls of that level."""
    contrasts = []
    for (group, *key), rows, control_rows in matched_rows(labels, by, control, within):
        sides = np.repeat([0, 1], [len(control_rows), len(rows)])
        arranged = _arrangements(design, np.concatenate([control_rows, rows]), sides, by)
        description = describe(within, key)
        contrasts.append(Contrast(by, group, control, description, rows, control_rows, *arranged))
    return contrasts


def trends(
    labels: Labels, design: Design, by: str, control: str, within: Sequence[str], over: str
) -> list[Contrast]:
    """Return each series of at least three amounts in `over`. A vehicle counts as dose zero."""
    columns = {**labels, "": np.full(len(labels[by]), "")}
    grouping = "" if by == over else by
    amount = _amounts_by_group(labels[over], columns[grouping])
    is_vehicle = _vehicle_rows(labels[by] == control, amount, by, over)
    amount[is_vehicle] = 0
    level_names = np.where(is_vehicle, control, labels[over])
    others = [name for name in within if name != over]
    contrasts = []
    for (group, *key), rows in rows_by_labels(columns, [grouping, *others]).items():
        levels = dict(zip(others, key, strict=True))
        series = rows[~np.isnan(amount[rows])]
        if (amount[series] > 0).any():
            series = np.union1d(series, matching(labels, by, np.flatnonzero(is_vehicle), levels))
        first = np.unique(amount[series], return_index=True)[1]
        if len(first) >= 3 and (group or by == over):
            names = tuple(map(str, level_names[series[first]]))
            arranged = _arrangements(design, series, amount[series], over)
            description = describe(others, key)
            contrasts.append(
                Contrast(by, group, "", description, series, series[:0], *arranged, over, names)
            )
    return contrasts


def _amounts_by_group(cells: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return each cell's amount, or NaN. Groups are read apart, as drugs may differ in unit."""
    amount = np.empty(len(cells))
    for rows in rows_by(codes(groups)):
        own = cells[rows].tolist()
        amount_of = amounts(own)
        amount[rows] = [amount_of.get(cell, np.nan) for cell in own]
    return amount


def _vehicle_rows(is_control: np.ndarray, amount: np.ndarray, by: str, over: str) -> np.ndarray:
    """Return which rows count as dose zero: the control's, unless that was dosed itself."""
    if over == "age" or by == "strain" or over not in (by, "dose"):
        return np.zeros_like(is_control)
    doses = set(amount[is_control & (amount > 0)])
    # A solvent may have one dose of its own, such as 0.1 %.
    allowed = 1 if by == "treatment" else 0
    return is_control & (len(doses) <= allowed)
