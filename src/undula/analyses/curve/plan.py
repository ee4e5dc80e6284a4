"""Which curves a table holds, given its labels and the user's options."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from undula.analyses.curve.axis import (
    WINDOW,
    Axis,
    candidate_columns,
    kind_named,
    unit_in_name,
)
from undula.analyses.curve.fitted import MIN_LEVELS, Kind, Scale
from undula.analyses.curve.options import CurveOptions
from undula.analyses.curve.points import Points
from undula.analyses.groups import ALL
from undula.features.plain_names import by_prominence, main_features
from undula.io.tabular.cell_text import letters
from undula.io.tabular.column_roles import columns_meaning, unit_column
from undula.io.tabular.labels import with_units
from undula.model.amounts import read_amounts
from undula.model.display import one_of
from undula.model.errors import InputError
from undula.model.label_names import words_of
from undula.model.wording import counted, some_of
from undula.stats.contrasts import FACTORS, confounded, spoken
from undula.stats.design import NONE, Design
from undula.stats.grouping import codes, is_nested, rows_by
from undula.study.labelled_rows import listed
from undula.study.profiles.source import Source

UNNAMED = "replicate"

_SPEED = "centroid_speed_50th"
_USUAL_FEATURES = {
    "dose": (_SPEED, "paralysed_fraction", "body_bend_rate", "length_50th"),
    "age": (_SPEED, "paralysed_fraction", "body_bend_rate", "length_50th"),
    "time": ("paralysed_fraction", _SPEED, "body_bend_rate"),
    "stimulus": ("reversal_probability", "reversal_distance", "reversal_duration"),
}
_MAX_UNNAMED_FEATURES = 12
_MAX_CURVES = 50_000
_VEHICLES = {"dmso", "water", "h2o", "ethanol", "etoh", "m9", "buffer", "pbs", "solvent"}
_VEHICLES |= {"vehicle", "control", "ctrl", "none", "untreated", "mock"}
_FRACTION_WORDS = {"fraction", "proportion", "probability", "chance", "paraly", "moving", "alive"}
_FRACTION_WORDS |= {"dead", "mortality", "surviv", "respond", "reversed"}
_TOTALS = {"total", "ntotal", "totalworms", "wormstotal", "totalanimals"}
_TOLERANCE = 0.15  # of the range; noise or a baseline can take values this far past a limit

Key = tuple[str, ...]
"""The label of a curve's group, and then those of the columns within which groups are compared."""


@dataclass(frozen=True, eq=False)
class Plan:
    """What to fit.

    Attributes
    ----------
    by, control, within
        The column of the groups, the control's label and the other columns of a `Key`. The first
        two may be empty.
    groups
        All labels of `by`.
    features, comparable
        The measurements to fit, and those of them in which groups may be compared.
    values, names
        (rows, features), and what each row's replicate is called.
    points
        A point for each row, without a response.
    rows
        The rows of each curve. Those of a vehicle belong to the curves of all drugs.
    vehicle
        The control's name if it is only a vehicle, and so has no curve. Otherwise empty.
    unit
        What one replicate is called; `UNNAMED` if it is only a row of a table.
    """

    axis: Axis
    by: str
    control: str
    within: list[str]
    groups: list[str]
    features: list[str]
    comparable: set[str]
    values: np.ndarray
    names: np.ndarray
    design: Design
    points: Points
    rows: dict[Key, np.ndarray]
    vehicle: str
    unit: str

    def condition(self, key: Key) -> str:
        """Return a curve's other labels, as ``treatment=levamisole``."""
        pairs = zip(self.within, key[1:], strict=True)
        return ", ".join(f"{name}={label}" for name, label in pairs if label)

    def name(self, key: Key) -> str:
        """Return what a curve is called in sentences."""
        group, condition = spoken(self.by, key[0]), self.condition(key)
        return f"{group} ({condition})" if condition else group

    def points_of(self, key: Key, feature: str) -> Points:
        """Return the mean of each replicate at each x, where the feature has a value."""
        values = self.values[:, self.features.index(feature)]
        rows = self.rows[key][np.isfinite(values[self.rows[key]])]
        return self.points[rows].averaged(values[rows], self.design.replicates[rows])


def plan_curves(source: Source, options: CurveOptions) -> Plan:
    """Decide on the axis, the groups and the features, and say what was chosen."""
    column = _axis_column(source, options)
    by, control = _groups(source, options, column)
    axis, x = _read_axis(source, column, options.kind, _is_vehicle(source, column, by, control))
    groups = source.labels[by] if by else np.full(len(x), ALL)
    is_used = np.isfinite(x) & (groups != "")
    if not is_used.all():
        lacking = " or ".join(f"`{name}`" for name in (axis.column, by) if name)
        source.warn(f"Skipped {counted(int((~is_used).sum()), 'row')} without a usable {lacking}.")
    if len(np.unique(x[is_used])) < MIN_LEVELS:
        cause = f"`{axis.column}` has under {MIN_LEVELS} amounts, which is too few for a curve"
        remedy = "Write them as numbers in units of one kind, or test them with `undula compare`"
        raise InputError(source.name, cause, remedy)

    features = _features(source, options, axis)
    asked = [name for name in source.columns(options.within) if name != NONE]
    design = source.design(
        by,
        source.values[is_used],
        within=[axis.column, *asked],
        block=options.block,
        unit=options.unit,
        rows=is_used,
    )
    labels = {name: cells[is_used] for name, cells in source.labels.items()}
    x, groups = x[is_used], groups[is_used]
    within = asked
    if not options.within:
        usual = [name for name in FACTORS if name in labels and name not in source.ignored]
        within = _splitting([*usual, *design.conditions], labels, groups, x, axis)
    if within:
        source.note(f"Curves are fitted separately for each {', '.join(within)}.")
    for name in confounded(labels, by) if by and axis.kind != "dose" else ():
        source.warn(f"`{name}` changes together with `{by}`, so either could cause a difference.")

    points = Points.of_rows(x, design)
    columns = [groups, *(labels[name] for name in within)]
    rows = {
        tuple(str(column[own[0]]) for column in columns): own
        for own in sorted(rows_by(codes(*columns)), key=lambda own: own[0])
    }
    if axis.kind == "dose":
        rows = _sharing_vehicles(source, rows, points, control, [by, *within])
    if len(rows) * len(features) > _MAX_CURVES:
        cause = f"it gives more than {_MAX_CURVES:,} curves"
        raise InputError(source.name, cause, "Check --by, or name fewer features with --feature")
    is_comparable = np.ones(len(features), bool)
    if control:
        is_comparable = source.comparable(features, design, is_used, needs_some=False)
    is_vehicle = axis.kind == "dose" and all(key[0] != control for key in rows)
    return Plan(
        axis,
        by,
        control,
        within,
        source.groups(by) if by else [ALL],
        features,
        {*np.array(features)[is_comparable].tolist()},
        _responses(source, features)[is_used],
        labels.get("plate", labels["recording"]),
        design,
        points,
        rows,
        vehicle=control if is_vehicle else "",
        unit=_unit_name(design, points, has_wells="well" in labels),
    )


def _unit_name(design: Design, points: Points, *, has_wells: bool) -> str:
    if design.unit_name != UNNAMED:
        return design.unit_name
    if design.plates is not None and is_nested(points.plate, points.unit):
        return "plate"
    return "well" if has_wells else UNNAMED


def _read_axis(
    source: Source, column: str, kind: Kind | None, is_vehicle: np.ndarray
) -> tuple[Axis, np.ndarray]:
    """Return the axis, and each row's value on it."""
    if column.startswith(WINDOW) and "window_start_s" in source.labels:
        edges = ["window_start_s", "window_end_s"]
        source.ignore(edges)
        source.note("The time of a window is its middle.")
        start, end = (source.labels[name].astype(float) for name in edges)
        # Recordings differ a little in length, so the last windows of one name do too.
        window = codes(source.labels[WINDOW])
        middles = np.bincount(window, (start + end) / 2) / np.bincount(window)
        return Axis(WINDOW, "time", "s"), middles[window]

    cells = source.labels[column]
    if units := unit_column(column, source.labels):
        cells = np.array(with_units(cells.tolist(), source.labels[units].tolist()))
        source.ignore(units)
    kind = kind or kind_named(column) or kind_named(" ".join(np.unique(cells)[-3:]))
    if kind == "dose":
        cells = np.where(is_vehicle, "0", cells)
    numbers, unit = read_amounts(cells.tolist())
    if not numbers:
        cause = f"`{column}` does not hold amounts of one kind: {some_of(source.groups(column))}"
        raise InputError(source.name, cause, "Write numbers, as in 30, 30 min or 10 uM")
    if kind is None:
        remedy = "Give --kind dose, --kind time or --kind stimulus"
        raise InputError(source.name, f"it is not clear what `{column}` holds", remedy)
    x = np.array([numbers.get(cell, np.nan) for cell in cells.tolist()])
    if kind != "time" and (x < 0).any():
        cause = f"`{column}` has negative numbers"
        raise InputError(source.name, cause, "Give the amounts themselves, not their logarithms")
    if kind == "stimulus" and (x == 0).any():
        source.note(f"`{column}` counts from 0, so 1 is added.")
        x += 1
    same = [name for name, own in source.labels.items() if (own == source.labels[column]).all()]
    unit = unit or next(filter(None, (unit_in_name(name, kind) for name in same)), "")
    if "day" in same:  # the days are the ages, and cannot be blocks as well
        source.labels = {name: own for name, own in source.labels.items() if name != "day"}
        column = "age"
        source.labels[column] = cells
    return Axis(column, kind, unit), x


def _axis_column(source: Source, options: CurveOptions) -> str:
    """Return the column `over`; or the one of that kind, as ``time_min`` is for ``time``."""
    over, found = options.over, candidate_columns(source.labels, source.ignored)
    if over and letters(over) not in map(letters, source.labels):
        kind = kind_named(over)
        found = [name for name in found if kind_named(name) == kind]
        if kind == "time" and WINDOW in source.labels:
            return WINDOW
        return found[0] if found else source.column(over)
    if over:
        return source.column(over)
    if not found:
        cause = f"it has no column with {MIN_LEVELS} or more doses, times, ages or stimuli"
        raise InputError(source.name, cause, "Name one with --over")
    source.note(f"Curves run over `{found[0]}`. To change that, give --over.")
    return found[0]


def _groups(source: Source, options: CurveOptions, over: str) -> tuple[str, str]:
    """Return the column of the groups and the control's label, either of which may be empty."""
    control = source.find_control(options.by, options.control)
    if control and control.column != over:
        return control.column, control.label
    if options.by:
        if source.column(options.by) == over:
            raise InputError(source.name, "--by and --over are one column", "Leave out --by")
        return source.column(options.by), ""
    named = [name for name in ("strain", "treatment") if any(source.labels.get(name, ()))]
    return max(named, key=lambda name: len(source.groups(name)) > 1, default=""), ""


def _features(source: Source, options: CurveOptions, axis: Axis) -> list[str]:
    if options.feature:
        named = dict.fromkeys(listed(options.feature))
        return [one_of(name, source.features, "feature") for name in named]
    found = [name for name in _USUAL_FEATURES[axis.noun] if name in source.features]
    if source.home is None and len(source.features) <= _MAX_UNNAMED_FEATURES:
        found += by_prominence(name for name in source.features if name not in found)
    found = found or main_features(source.features)
    values = source.profiles.values
    found = [name for name in found if values[name].nunique() > 1] or found[:1]
    if not found:
        cause = "it has none of the usual measurements"
        remedy = f"Name those to fit with --feature; it has {some_of(source.features)}"
        raise InputError(source.name, cause, remedy)
    return found


def _responses(source: Source, features: list[str]) -> np.ndarray:
    """Return the values to fit. Counts of animals are divided by any column of their total."""
    values = source.profiles.values[features].astype(float)
    columns = {**source.labels, **dict(source.profiles.values.items())}
    column = next((name for name in columns if letters(name) in _TOTALS), None)
    if column is None:
        return values.to_numpy()
    total = pd.Series(pd.to_numeric(columns[column], errors="coerce"), values.index)
    for name in features:
        own = values[name]
        is_count = own.max() > 1 and not (own % 1).any() and not (own > total).any()
        if is_count and total.any() and _is_of_animals(name) and not _is_percentage(name):
            source.note(f"`{name}` is fitted as a fraction of `{column}`.")
            values[name] = own / total
    return values.to_numpy()


def _is_of_animals(feature: str) -> bool:
    """Return whether a name is that of how many animals are in some state."""
    name = feature.casefold()
    return any(word in name for word in _FRACTION_WORDS) and "speed" not in name


def _is_percentage(feature: str) -> bool:
    return any(word in feature.casefold() for word in ("%", "percent", "pct"))


def _splitting(
    names: list[str], labels: dict[str, np.ndarray], groups: np.ndarray, x: np.ndarray, axis: Axis
) -> list[str]:
    """Return the columns that divide a group's rows beyond what x and the earlier columns do."""
    found: list[str] = []
    is_dosed = (x > 0) | (axis.kind != "dose")
    for name in (name for name in dict.fromkeys(names) if name != axis.column):
        cells = codes(groups, x, *(labels[each] for each in found))
        # Two drugs may have no dose in common.
        if name in ("strain", "treatment"):
            cells = codes(groups, *(labels[each] for each in found))
        if not is_nested(cells[is_dosed], codes(labels[name])[is_dosed]):
            found.append(name)
    return found


def _is_vehicle(source: Source, over: str, by: str, control: str) -> np.ndarray:
    """Return which rows are of a vehicle, whose dose may be blank, a word or the solvent's."""
    doses = source.labels[over]
    is_vehicle = np.zeros(len(doses), bool)
    for column in {over, by, "treatment"} & source.labels.keys():
        if not columns_meaning("strain", [column]):
            for label in source.groups(column):
                if _VEHICLES & {*words_of(label)} or (column, label) == (by, control):
                    rows = source.labels[column] == label
                    is_vehicle |= rows & (len({*doses[rows]} - {"", "0"}) <= 1)
    return is_vehicle


def _sharing_vehicles(
    source: Source, rows: dict[Key, np.ndarray], points: Points, control: str, columns: list[str]
) -> dict[Key, np.ndarray]:
    """Add the rows of each vehicle to the curves of the drugs, from the same plates or days.

    `columns` are those of a `Key`.
    """
    dosed = {key: own for key, own in rows.items() if points.x[own].any()}
    dosed_labels = [{*column} for column in zip(*dosed, strict=True)]
    # A vehicle is matched on the labels that it shares with dosed rows, such as its strain.
    vehicles: dict[tuple[tuple[int, str], ...], list[Key]] = defaultdict(list)
    never_dosed = {}
    for key in (key for key in rows if key not in dosed):
        shared = tuple((i, label) for i, label in enumerate(key) if label in dosed_labels[i])
        unmatched = [
            column
            for column, label, known in zip(columns, key, dosed_labels, strict=True)
            if label and label not in known and not _VEHICLES & {*words_of(label)}
        ]
        # Untreated animals of one strain or age say nothing about those of another.
        if any(columns_meaning(meaning, unmatched) for meaning in ("strain", "age")):
            never_dosed[key] = rows[key]
        else:
            vehicles[shared].append(key)
    names = {key[0] for keys in vehicles.values() for key in keys} - dosed_labels[0]
    if len(names) > 1 and control not in names:
        source.warn(f"{some_of(sorted(names))} are pooled as dose 0. To use one, give --control.")
    for shared, keys in vehicles.items():
        chosen = [key for key in keys if key[0] == control] or keys
        lent = np.concatenate([rows[key] for key in chosen])
        for key, own in dosed.items():
            if all(key[index] == label for index, label in shared):
                near = [lent[np.isin(code[lent], code[own])] for code in (points.plate, points.day)]
                dosed[key] = np.concatenate([own, next(filter(len, near), lent)])
    if vehicles:
        source.note("Each drug's dose 0 is the vehicle, from the same plates or days if possible.")
    return dosed | never_dosed


def scale_of(feature: str, axis: Axis, curves: list[Points]) -> Scale:
    """Return the limits of a feature, from its name and its values."""
    y = np.concatenate([points.y for points in curves])
    low, high = y.min(), y.max()
    if low < -_TOLERANCE * high:
        return Scale()
    is_named = _is_of_animals(feature)
    is_percent = _is_percentage(feature) or (is_named and high == 100)
    ceiling = 100.0 if is_percent and high > 1 + _TOLERANCE else 1.0
    is_fraction = is_named or is_percent or (low == 0 and high == 1)
    if not is_fraction or high > ceiling * (1 + _TOLERANCE):
        return Scale(floor=0)
    # The half-time of paralysis is when half of the animals are paralysed, whatever follows.
    ends = np.array([[each.y[each.x == x].mean() for x in each.levels[[0, -1]]] for each in curves])
    start, end = (ends / ceiling - 0.5).T
    is_count = abs(start.mean()) > 0.3 and start.mean() * (end - start).mean() <= 0
    return Scale(0, ceiling, ceiling / 2 if axis.kind == "time" and is_count else None)
