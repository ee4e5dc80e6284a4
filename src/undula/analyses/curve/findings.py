"""The curves in words: findings, warnings and Methods."""

import math

import numpy as np

from undula.analyses.curve.fitted import CHANGE, MIDPOINTS, RATIOS, Contrast, Parameter
from undula.analyses.curve.plan import Plan
from undula.analyses.curve.result import GroupCurve
from undula.analyses.groups import ALL
from undula.features.plain_names import plain_name
from undula.model.wording import counted_units, plural, some_of, unit_noun
from undula.report.quantities import number, q_value
from undula.stats.contrasts import spoken

REFERENCES = (
    "Bell RM, McCaffrey DF (2002). Bias reduction in standard errors for linear regression with "
    "multi-stage samples. Survey Methodology 28: 169–181.",
)
PARAMETER_NAMES = {
    "ec50": "EC50",
    "hill": "Hill coefficient",
    "top": "upper plateau",
    "bottom": "lower plateau",
    "half_time": "half-time",
    "initial": "initial level",
    "final": "final level",
    "rate": "rate of decay",
    CHANGE: "change",
}

_MAX_FINDINGS = 6
_MAX_FURTHER_DIFFERENCES = 2


def feature_name(feature: str) -> str:
    """Return a feature in words."""
    return plain_name(feature).replace("_", " ")


def with_interval(value: float, low: float, high: float, unit: str = "") -> str:
    """Return an estimate and its interval, or a bound, for a table."""
    if math.isfinite(value):
        return _amount(value, unit) + (
            f" ({_range(low, high)})" if math.isfinite(low + high) else ""
        )
    return _bounds(low, high, unit) or "not determined"


def _amount(value: float, unit: str = "") -> str:
    rounded = float(f"{value:.3g}") if abs(value) > 1e-12 else 0
    return f"{number(rounded)} {unit.replace('1/', 'per ')}".strip()


def _range(low: float, high: float) -> str:
    return f"{_amount(low)} to {_amount(high)}"


def _bounds(low: float, high: float, unit: str) -> str:
    if math.isfinite(low + high):
        return f"between {_amount(low)} and {_amount(high, unit)}"
    if math.isfinite(low):
        return f"above {_amount(low, unit)}"
    return f"below {_amount(high, unit)}" if math.isfinite(high) else ""


def _details(found: Parameter | Contrast, *more: str) -> str:
    """Return a bracket with the confidence interval, if there is an estimate, and `more`."""
    value = found.estimate if isinstance(found, Parameter) else found.value
    is_known = math.isfinite(value + found.low + found.high)
    parts = [f"95% CI {_range(found.low, found.high)}" if is_known else "", *more]
    return f"({'; '.join(filter(None, parts))})"


def _times(found: Contrast, factor: float) -> Contrast:
    low, high = sorted([factor * found.low, factor * found.high])
    return Contrast(factor * found.value, low, high)


def _q(value: float) -> str:
    return q_value(value) if math.isfinite(value) else ""


class Summary:
    """Describes the curves of a study."""

    def __init__(self, plan: Plan, curves: list[GroupCurve], alpha: float) -> None:
        self.plan, self.curves, self.alpha = plan, curves, alpha
        self.midpoint = MIDPOINTS[plan.axis.kind]
        self.midpoint_unit = "per stimulus" if self.midpoint == "rate" else plan.axis.unit
        self.control = spoken(plan.by, plan.control)
        responding = {curve.feature for curve in curves if curve.fitted.responds}
        features = dict.fromkeys(curve.feature for curve in curves)
        self.features = sorted(features, key=lambda name: name not in responding)

    def ranked(self, feature: str) -> list[GroupCurve]:
        """Return a feature's curves: controls, then those that differ, then those that respond."""

        def rank(curve: GroupCurve) -> tuple[bool, float, bool, bool]:
            has_midpoint = math.isfinite(curve.fitted.parameters[self.midpoint].estimate)
            is_control = curve.key[0] == self.plan.control
            return not is_control, curve.smallest_q, not has_midpoint, not curve.fitted.responds

        return sorted((curve for curve in self.curves if curve.feature == feature), key=rank)

    def findings(self) -> list[str]:
        """Return sentences on the first feature, and on differences in the others."""
        first, *others = map(self.ranked, self.features)
        shown = first[:_MAX_FINDINGS]
        if self.plan.within:
            conditions = list(dict.fromkeys(curve.key[1:] for curve in first))
            shown = sorted(first, key=lambda curve: conditions.index(curve.key[1:]))[:_MAX_FINDINGS]
        further = [curve for own in others for curve in own if curve.smallest_q < self.alpha]
        shown += further[: max(_MAX_FINDINGS - len(shown), 0)]
        sentences = [" ".join([self._course(each), *self._differences(each)]) for each in shown]
        if len(shown) < len(self.curves):
            sentences.append(f"All {len(self.curves):,} curves are in tables/curves.csv.")
        return sentences

    def _size(self, curve: GroupCurve) -> str:
        points, design = curve.fitted.points, self.plan.design
        size = f"n = {counted_units(points.count, self.plan.unit)}"
        plates, days = len(np.unique(points.plate)), len(np.unique(points.day))
        if plates < points.count:
            size += f" in {counted_units(plates, design.names['plate'])}"
        return f"{size} on {counted_units(days, design.names['day'])}" if days > 1 else size

    def _course(self, curve: GroupCurve) -> str:
        """Return a sentence on one curve by itself."""
        axis, fitted, size = self.plan.axis, curve.fitted, self._size(curve)
        name, (factor, unit) = self.plan.name(curve.key), curve.display
        preposition = "With" if self.plan.by in ("treatment", "dose") else "In"
        subject = "The" if name == ALL else f"{preposition} {name}, the"
        subject += f" {feature_name(curve.feature)}"
        levels, midpoint = fitted.points.levels, fitted.parameters[self.midpoint]
        if axis.kind == "stimulus":
            span = f"over {len(levels)} stimuli"
        elif not axis.unit:
            span = f"over {plural(axis.noun)} from {_range(levels[0], levels[-1])}"
        else:
            span = f"between {_amount(levels[0])} and {_amount(levels[-1], axis.unit)}"
        bounds = _bounds(midpoint.low, midpoint.high, self.midpoint_unit)
        noun = PARAMETER_NAMES[self.midpoint]
        if fitted.scale.half is not None:
            noun = "time to 50%"
        if not fitted.responds:
            change = curve.shown(CHANGE)
            course = f"did not change detectably {span}"
            if fitted.is_irregular:
                course = f"varied {span}, but did not follow a rising or falling curve"
            sentence = (
                f"{subject} {course}: the change from start to end was "
                f"{_amount(change.estimate, unit)} {_details(change, size)}."
            )
            return f"{sentence} The {noun} was {bounds}." if bounds else sentence
        first, last = factor * fitted.predict(levels[[0, -1]])
        if axis.kind == "time":
            first, last = (curve.shown(each).estimate for each in ("initial", "final"))
        verb = "rose" if last > first else "fell"
        # Both levels get the decimals that suit the larger one.
        decimals = 3 - math.ceil(math.log10(abs(first) + abs(last) or 1))
        first, last = round(first, decimals), round(last, decimals)
        course = f"{subject} {verb} from {_amount(first)} to {_amount(last, unit)} {span}"
        if math.isfinite(midpoint.estimate):
            value = _amount(midpoint.estimate, self.midpoint_unit)
            return f"{course}, and the {noun} was {value} {_details(midpoint, size)}."
        return f"{course}, and the {noun} was {bounds or 'not determined'} ({size})."

    def _differences(self, curve: GroupCurve) -> list[str]:
        """Return sentences on the midpoint against the control's, and on other differences."""
        if self.plan.vehicle:
            is_told = curve.contrasts and curve.fitted.responds
            return [self._difference(curve, CHANGE)] if is_told else []
        sentences = []
        ratio = curve.contrasts.get(self.midpoint, Contrast())
        q = curve.q.get(self.midpoint, math.nan)
        times = (
            _amount(ratio.value)
            if math.isfinite(ratio.value)
            else _bounds(ratio.low, ratio.high, "")
        )
        if times:
            details = _details(ratio, _q(q)).removesuffix("()")
            sentences.append(
                f"That is {times} times that of {self.control} {details}".strip() + "."
            )
        differing = [name for name in curve.q if curve.q[name] < self.alpha]
        differing = [name for name in differing if name not in (self.midpoint, CHANGE)]
        # Where a curve is flat, the change is the comparison that a reader looks for.
        if CHANGE in curve.q and not times:
            differing.insert(0, CHANGE)
        for name in differing[:_MAX_FURTHER_DIFFERENCES]:
            if math.isfinite(curve.contrasts[name].value):
                sentences.append(self._difference(curve, name))
        return sentences

    def _difference(self, curve: GroupCurve, name: str) -> str:
        found, (factor, unit) = curve.contrasts[name], curve.display
        subject, q = f"The {PARAMETER_NAMES[name]}", _q(curve.q[name])
        if name in RATIOS:
            details = _details(found, q)
            return f"{subject} was {_amount(found.value)} times that of {self.control} {details}."
        direction = "higher" if found.value > 0 else "lower"
        if name == CHANGE and not self.plan.vehicle:
            size = f"{_amount(factor * found.value, unit)} {_details(_times(found, factor), q)}"
            return f"The difference between its change and that of {self.control} was {size}."
        if name == CHANGE:
            subject = "At the highest dose, it"
        found = _times(found, math.copysign(factor, found.value))
        size = f"{_amount(found.value, unit)} {direction}"
        return f"{subject} was {size} than that of {self.control} {_details(found, q)}."

    def warnings(self) -> list[str]:
        """Return what limits the intervals."""
        plan, design = self.plan, self.plan.design
        single: list[str] = []
        two_days: list[str] = []
        confounded: list[str] = []
        for curve in self.curves:
            points, name = curve.fitted.points, plan.name(curve.key)
            days = len(np.unique(points.day))
            if points.count == 1 or len(points.x) == len(points.levels):
                single.append(name)
            elif days > 1 and curve.fitted.clustered_by != "day":
                confounded.append(name)
            elif days == 2:
                two_days.append(name)
        day, noun = unit_noun(design.names["day"]), plan.axis.noun
        texts = {
            "lacks replicates, so the intervals show only the scatter about the curve": single,
            f"has two {plural(day)}, so the intervals are wide": two_days,
            f"has only part of the series in each {day}, so a difference between {plural(day)} "
            f"could look like an effect of the {noun}": confounded,
        }
        return [
            f"The design of {some_of(list(dict.fromkeys(names)))} {text}."
            for text, names in texts.items()
            if names
        ]

    def methods(self) -> str:
        """Return a paragraph for a paper."""
        plan, design = self.plan, self.plan.design
        unit, noun = unit_noun(plan.unit), plan.axis.noun
        models = {curve.feature: curve.fitted.fit.model.name for curve in self.curves}
        fitted = ", ".join(f"{feature} ({model})" for feature, model in models.items())
        sentences = [
            f"Values were averaged for each {unit} and {noun}, and a curve over {noun} was fitted "
            f"to each group by least squares (SciPy): {fitted}.",
            "Plateaus were kept within the values that a measurement can take.",
            self._definitions(),
            "A curve was taken as flat unless it fitted better than a constant (F-test, p < 0.01). "
            "A midpoint that the data did not determine is given as a bound.",
        ]
        nouns = {name: unit_noun(design.names[name]) for name in ("day", "plate")} | {"unit": unit}
        kinds = {curve.fitted.clustered_by for curve in self.curves}
        clusters = list(dict.fromkeys(nouns[name] for name in nouns if name in kinds))
        if clusters:
            sentences.append(
                "Confidence intervals are by the delta method, with cluster-robust (CR2) standard "
                "errors and Satterthwaite degrees of freedom (Bell and McCaffrey 2002), clustered "
                f"by {' or, where there was only one, by '.join(clusters)}."
            )
        if "point" in kinds:
            sentences.append("Without replicates, intervals are from the scatter about the curve.")
        if any(curve.contrasts for curve in self.curves):
            test = f"Parameters were compared with those of {self.control}"
            if plan.vehicle:
                test = f"The response at the highest dose was compared with {self.control}"
            sentences.append(
                f"{test} by t-tests, within the plates or days that the groups shared. The "
                "q-values are by the Benjamini–Hochberg procedure, over all groups, features and "
                "parameters."
            )
        return " ".join(sentences)

    def _definitions(self) -> str:
        if self.plan.axis.kind == "dose":
            return "The EC50 is the dose at which the curve is halfway between its plateaus."
        if self.plan.axis.kind == "stimulus":
            return (
                "The response to stimulus n is c + a·exp(−rate·(n − 1)). The initial and final "
                "levels are the fitted responses to the first and the last stimulus."
            )
        scales = {curve.feature: curve.fitted.scale for curve in self.curves}
        exceptions = {
            "reaches 50%": [name for name, scale in scales.items() if scale.half],
            "has fallen by half": [name for name, scale in scales.items() if scale.halves],
        }
        exception = "".join(
            f"; for {', '.join(names)}, when it {event}"
            for event, names in exceptions.items()
            if names
        )
        return (
            "The model is whichever of the Weibull, log-logistic and logistic curves left the "
            "smallest sum of squares. The half-time is when the curve is halfway between its "
            f"plateaus{exception}. The initial and final levels are the observed means at the "
            f"first and the last {self.plan.axis.noun}."
        )
