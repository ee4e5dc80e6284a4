"""All curves of a study, their comparisons with the control, and the tables of both."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from undula.analyses.base import Result
from undula.analyses.curve.fitted import (
    CHANGE,
    MIDPOINTS,
    MIN_LEVELS,
    RATIOS,
    Contrast,
    FittedCurve,
    Parameter,
    contrast,
    fit_curves,
)
from undula.analyses.curve.plan import UNNAMED, Key, Plan, scale_of
from undula.analyses.curve.points import Pairing
from undula.features.catalogue import display_unit
from undula.model.errors import InputError
from undula.model.figures import pretty_unit
from undula.model.wording import some_of
from undula.stats.multiple import benjamini_hochberg
from undula.study.profiles.source import Source


class Curves(Result):
    """The curve of each group, and how it differs from the control's."""

    @property
    def parameters(self) -> pd.DataFrame:
        """A row per group, feature and parameter, as in ``curves.csv``."""
        return self.table("curves")

    @property
    def changes(self) -> pd.DataFrame:
        """A row per group and feature: the change from the start of the series to its end."""
        return self.table("curve_changes")

    @property
    def points(self) -> pd.DataFrame:
        """The means of the replicates to which the curves were fitted, with the fitted values."""
        return self.table("curve_points")


@dataclass(eq=False)
class GroupCurve:
    """One feature of one group.

    Attributes
    ----------
    unit
        That of the feature in the source, which the tables keep.
    contrasts, q
        Against the control, by parameter.
    """

    key: Key
    feature: str
    unit: str
    fitted: FittedCurve
    control: FittedCurve | None
    contrasts: dict[str, Contrast] = field(default_factory=dict)
    q: dict[str, float] = field(default_factory=dict)

    @property
    def display(self) -> tuple[float, str]:
        """The factor and the unit with which sentences and figures show the feature."""
        return display_unit(self.feature, self.unit)

    def shown(self, name: str) -> Parameter:
        """Return a parameter in the unit that is shown."""
        found, factor = self.fitted.parameters[name], self.display[0]
        if name in RATIOS:
            return found
        return Parameter(factor * found.estimate, factor * found.low, factor * found.high)

    @property
    def smallest_q(self) -> float:
        """The strongest evidence of a difference from the control; 1 if there was no test."""
        return float(np.nanmin([1, *self.q.values()]))


def fit_study(source: Source, plan: Plan, advance: Callable[[float], None]) -> list[GroupCurve]:
    """Fit every feature of every group, compare each with its control, and correct the tests."""
    curves: list[GroupCurve] = []
    too_short: list[str] = []
    untestable: list[str] = []
    lengths = next(iter(source.labels.get("length_unit", ())), "")
    for index, feature in enumerate(plan.features):
        points = {key: plan.points_of(key, feature) for key in plan.rows}
        short = [key for key, own in points.items() if _is_too_short(own.levels)]
        too_short += [f"{feature} of {plan.name(key)}" for key in short]
        points = {key: own for key, own in points.items() if key not in short}
        if not points:
            continue
        groups, unit = list(points.values()), pretty_unit(source.units[feature], lengths)
        fitted = fit_curves(groups, plan.axis.kind, scale_of(feature, plan.axis, groups))
        by_key = dict(zip(points, fitted, strict=True))
        for done, (key, own) in enumerate(by_key.items()):
            control = by_key.get((plan.control, *key[1:]))
            curve = GroupCurve(key, feature, "" if unit == "1" else unit, own, control)
            if plan.control not in ("", key[0]) and feature in plan.comparable:
                curve.contrasts = _contrasts(plan, own, control)
                if not curve.contrasts:
                    untestable.append(plan.name(key))
            curves.append(curve)
            advance((index + done / len(points)) / len(plan.features))
    if not curves:
        cause = f"no group has values at {MIN_LEVELS} or more levels of `{plan.axis.column}`"
        raise InputError(source.name, cause, "Check --by and --within, or use `undula compare`")
    if too_short:
        names = some_of(too_short)
        source.warn(f"No curve is fitted to {names}: that needs values at {MIN_LEVELS} levels.")
    if untestable:
        names = some_of(list(dict.fromkeys(untestable)))
        source.warn(
            f"{names} cannot be tested against {plan.control}. That needs a curve "
            "of the control, two replicates of each, and a day in common or two days of each."
        )

    tests = [(curve, name) for curve in curves for name in curve.contrasts]
    q = benjamini_hochberg(np.array([curve.contrasts[name].p for curve, name in tests]))
    for (curve, name), value in zip(tests, q, strict=True):
        curve.q[name] = value
    for curve in curves:
        if untested := _stands_for_change(plan, curve):
            curve.contrasts[untested] = Contrast(p=curve.contrasts[CHANGE].p)
            curve.q[untested] = curve.q[CHANGE]
    return curves


def _is_too_short(levels: np.ndarray) -> bool:
    """Times before the treatment are all the start of a curve, and so count as one."""
    return len(np.unique(levels.clip(0))) < MIN_LEVELS


def _stands_for_change(plan: Plan, curve: GroupCurve) -> str | None:
    """Return the parameter that has no test of its own, and takes that of the overall change."""
    if CHANGE not in curve.contrasts:
        return None
    if plan.vehicle:  # the plateau at high doses is what differs from a vehicle
        return "top" if curve.contrasts[CHANGE].value > 0 else "bottom"
    midpoint = MIDPOINTS[plan.axis.kind]
    is_one_flat = curve.control is not None and curve.control.responds != curve.fitted.responds
    return midpoint if is_one_flat and math.isnan(curve.q[midpoint]) else None


def _contrasts(plan: Plan, curve: FittedCurve, control: FittedCurve | None) -> dict[str, Contrast]:
    """Return the comparison of each parameter, or nothing if the design allows none."""
    points, are_unnamed = curve.points, plan.unit == UNNAMED
    if plan.vehicle:
        sides = [points[points.x == x] for x in (points.levels[-1], 0)]
        pairing = Pairing(*sides, are_unnamed=are_unnamed)
        if not pairing.is_possible:
            return {}
        found = pairing.difference(*(side.mean_contrast((1, side.levels)) for side in sides))
        return {CHANGE: Contrast(found.value, *found.interval, found.p)}
    if control is None:
        return {}
    pairing = Pairing(points, control.points, are_unnamed=are_unnamed)
    if not pairing.is_possible:
        return {}
    return {name: contrast(name, curve, control, pairing) for name in curve.parameters}


def tables_of(plan: Plan, curves: list[GroupCurve]) -> dict[str, pd.DataFrame]:
    """Return the parameters, the overall changes and the points."""
    table = pd.DataFrame(
        [_row(plan, curve, name) for curve in curves for name in curve.fitted.parameters]
    )
    is_change = table["parameter"] == CHANGE
    changes = table[is_change].drop(columns=["model", "ratio", "ratio_low", "ratio_high"])
    return {
        "curves": table[~is_change].reset_index(drop=True),
        "curve_changes": changes.reset_index(drop=True),
        "curve_points": _points(plan, curves),
    }


def _row(plan: Plan, curve: GroupCurve, name: str) -> dict[str, object]:
    parameter, against = curve.fitted.parameters[name], curve.contrasts.get(name, Contrast())
    is_midpoint = name == MIDPOINTS[plan.axis.kind]
    ratio, difference = against, Contrast()
    if name not in RATIOS:
        ratio, difference = difference, ratio
    unit = plan.axis.unit if is_midpoint else curve.unit
    return {
        "group": curve.key[0],
        "feature": curve.feature,
        "parameter": name,
        "model": curve.fitted.model,
        "estimate": parameter.estimate,
        "low": parameter.low,
        "high": parameter.high,
        "p": against.p,
        "q": curve.q.get(name, math.nan),
        "unit": {"hill": "", "rate": "1/stimulus"}.get(name, unit),
        "ratio": ratio.value,
        "ratio_low": ratio.low,
        "ratio_high": ratio.high,
        "difference": difference.value,
        "difference_low": difference.low,
        "difference_high": difference.high,
        "n": curve.fitted.points.count,
        "control": plan.control,
        "within": plan.condition(curve.key),
    }


def _points(plan: Plan, curves: list[GroupCurve]) -> pd.DataFrame:
    points = [curve.fitted.points for curve in curves]
    sizes = [len(own.x) for own in points]

    def joined(attribute: str) -> np.ndarray:
        return np.concatenate([getattr(own, attribute) for own in points])

    columns = {
        "group": np.repeat([curve.key[0] for curve in curves], sizes),
        "feature": np.repeat([curve.feature for curve in curves], sizes),
        "within": np.repeat([plan.condition(curve.key) for curve in curves], sizes),
        "day": joined("day") + 1,
        "plate": joined("plate") + 1,
        "replicate": joined("unit") + 1,
        plan.axis.noun: joined("x"),
        "value": joined("y"),
        "fitted": np.concatenate([curve.fitted.predict(curve.fitted.points.x) for curve in curves]),
    }
    return pd.DataFrame(columns)
