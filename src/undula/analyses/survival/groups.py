"""The curve of each group and its test against the control, given the design."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from undula.analyses.compare.plan import separate_factors
from undula.analyses.groups import ALL, MAX_GROUPS
from undula.analyses.survival.animals import Animals, trial_columns
from undula.analyses.survival.estimates import Curve, LogRank, kaplan_meier, log_rank
from undula.analyses.survival.options import SurvivalSettings
from undula.io.tabular.cell_text import letters
from undula.model.amounts import in_order
from undula.model.errors import InputError
from undula.model.label_names import describes_groups, kind_of, words_of
from undula.model.wording import counted, plural, some_of, unit_noun
from undula.stats import contrasts
from undula.stats.design import NONE, Arrangement, Design
from undula.stats.design_draft import quoted
from undula.stats.grouping import codes, is_nested, rows_by
from undula.stats.multiple import benjamini_hochberg

_GROUP_COLUMNS = ("strain", "treatment", "group", "condition", "rnai", "dose")
_DESIGN_COLUMNS = ("recording", "day", "plate", "well", *contrasts.FACTORS)
_FATE_WORDS = {"cause", "reason", "fate", "death", "censor", "censored", "censoring"}


@dataclass(eq=False, kw_only=True)
class Group:
    """The animals of one group under one condition.

    Attributes
    ----------
    within
        The labels of any second factors, as ``treatment=DMSO``.
    low, high
        The 95% confidence interval of the median; NaN where the curve does not reach a limit.
    clusters, cluster_name
        The rows of each day or plate that the intervals rest on; none if they rest on animals.
    control, arranged, test, q
        Its comparison, if it has one.
    """

    label: str
    within: str
    name: str
    rows: np.ndarray
    curve: Curve
    low: float
    high: float
    clusters: list[np.ndarray]
    cluster_name: str
    control: "Group | None" = None
    arranged: Arrangement | None = None
    test: LogRank = LogRank()
    q: float = np.nan


@dataclass(frozen=True, eq=False)
class Comparisons:
    """All groups, with the column `by` that they are labels of and the design of the animals."""

    by: str
    control: str
    design: Design
    groups: list[Group]


def compare_groups(animals: Animals, options: SurvivalSettings) -> Comparisons:
    """Estimate each group's curve, and test it against the control's."""
    control = animals.find_control(options.by, options.control)
    by = _group_column(animals, control.column if control else options.by)
    labels = _design_labels(animals, by, options)
    reading = replace(animals, labels=labels)
    # Ranks keep a few very long lives from deciding which labels have an effect.
    ranks = pd.Series(animals.time).rank().to_numpy()[:, None]
    blocks = reading.columns(options.block) or _trial_blocks(labels, by, options.unit)
    design = reading.design(by, ranks, within=options.within, block=blocks, unit=options.unit)
    factors = separate_factors(reading, by, reading.columns(options.within), blocks, design)
    for name in contrasts.confounded(labels, by):
        animals.warn(f"`{name}` changes together with `{by}`, so either could cause a difference.")
    if unlabelled := int((labels[by] == "").sum()):
        animals.warn(f"Skipped {counted(unlabelled, 'animal')} whose `{by}` is empty.")

    cells = contrasts.rows_by_labels(labels, [by, *factors])
    if len(cells) > MAX_GROUPS:
        cause = f"`{by}` gives more than {MAX_GROUPS:,} curves"
        raise InputError(animals.name, cause, "Check --by and --within")
    checks, levels = np.unique(animals.time), _levels(design, has_days=options.unit is None)
    groups = {}
    for (label, *key), rows in cells.items():
        if label:
            within = contrasts.describe(factors, key)
            groups[label, within] = _estimate(animals, by, label, within, rows, checks, levels)
    reference = control.label if control else ""
    for pair in (
        contrasts.against_control(labels, design, by, reference, factors) if control else ()
    ):
        group = groups[pair.group, pair.within]
        own_controls = (g for g in groups.values() if g.label == reference)
        group.control = next(
            (g for g in own_controls if np.array_equal(g.rows, pair.control_rows)), None
        )
        group.arranged = pair.shuffled
        group.test = log_rank(animals.time, animals.event, pair.shuffled)
    order = {
        label: index for index, label in enumerate(in_order([reference, *labels[by].tolist()]))
    }
    order[reference] = -1
    found = sorted(groups.values(), key=lambda group: order[group.label])
    q_values = benjamini_hochberg(np.array([group.test.p for group in found]))
    for group, q in zip(found, q_values, strict=True):
        group.q = q
    comparisons = Comparisons(by, reference, design, found)
    _warn(animals, comparisons, ignores_plates=blocks == [NONE])
    return comparisons


def _group_column(animals: Animals, given: str | None) -> str:
    """Return the column of the groups, under its usual name if it has one."""
    labels = animals.labels
    if given is None:
        usual = (name for word in _GROUP_COLUMNS for name in labels if letters(name) == word)
        given = next((name for name in usual if len(animals.groups(name)) > 1), None)
    if given is None:
        given = "strain" if "strain" in labels and all(labels["strain"]) else "group"
        if given == "group":
            animals.labels = labels = {**labels, given: np.full(len(animals.time), ALL)}
    column = animals.column(given)
    if not animals.groups(column):
        raise InputError(animals.name, f"`{column}` is empty", "Fill it in, or give another --by")
    same = (
        name for name in contrasts.FACTORS if np.array_equal(labels.get(name, ()), labels[column])
    )
    return next(same, column)


def _design_labels(animals: Animals, by: str, options: SurvivalSettings) -> dict[str, np.ndarray]:
    """Return the labels that describe the design, given that each row is another animal."""
    stated = [by, *animals.columns(options.within), *animals.columns(options.block)]
    stated += [animals.column(options.unit)] if options.unit else []
    labels = {
        name: own
        for name, own in animals.labels.items()
        if name in stated or (name not in animals.ignored and name not in ("worm", "track"))
    }
    count, unused = len(animals.time), []
    if "recording" in labels and np.strings.startswith(labels["recording"], "row ").all():
        del labels["recording"]
    plates = codes(
        *(labels[n] for n in labels if n in (by, "plate", "day") or kind_of(n) == "batch")
    )
    for name in [name for name in labels if name not in (*stated, *_DESIGN_COLUMNS)]:
        is_number = 2 * (codes(labels[name], labels[by]).max() + 1) > count
        is_unknown = kind_of(name) == "unknown" and not describes_groups(name)
        is_of_animal = (
            is_unknown and "plate" in labels and not is_nested(plates, codes(labels[name]))
        )
        if is_number or is_of_animal or _FATE_WORDS & {*words_of(name)}:
            unused.append(name)
            del labels[name]
    if unused:
        animals.note(f"Not part of the design, for describing single animals: {quoted(unused)}.")
    if "well" in labels:
        labels.setdefault("plate", np.full(count, "1"))
    if "plate" in labels and by != "plate":
        # Animals cannot be in two trials, and only wells keep groups apart on one plate.
        apart = [n for n in labels if kind_of(n) == "batch" and n != "recording"]
        if "well" not in labels:
            apart = [n for n in labels if kind_of(n) not in ("remark", "part") and n != "recording"]
        code = codes(labels["plate"], *(labels[name] for name in apart))
        labels["plate"] = np.where(labels["plate"] == "", "", code.astype(str))
    return labels


def _trial_blocks(labels: dict[str, np.ndarray], by: str, unit: str | None) -> list[str]:
    """Return the trials of plates as blocks. One measurement is too few to infer their role."""
    trials = [name for name in trial_columns(labels) if name not in (by, unit)]
    shared = [name for name in trials if not is_nested(codes(labels[name]), codes(labels[by]))]
    if "plate" not in labels or not shared:
        return []
    return [*shared, "day"] if "day" in labels and by != "day" else shared


def _levels(design: Design, *, has_days: bool) -> list[tuple[str, np.ndarray]]:
    """Return the names and codes of the sets of animals that may be alike."""
    levels = [
        (design.names["day"], design.days if has_days else None),
        (design.names["plate"], design.plates),
        (design.unit_name, design.units),
    ]
    return [(name, code) for name, code in levels if code is not None]


def _estimate(
    animals: Animals,
    by: str,
    label: str,
    within: str,
    rows: np.ndarray,
    checks: np.ndarray,
    levels: list[tuple[str, np.ndarray]],
) -> Group:
    """Estimate a curve, with intervals from the largest sets of animals that it has several of."""
    sizes = [(len(np.unique(code[rows])), name, code[rows]) for name, code in levels]
    usable = [level for level in sizes if 1 < level[0] < len(rows)]
    _, cluster_name, cluster = min(usable, key=lambda level: level[0], default=(0, "", None))
    clusters = [] if cluster is None else [rows[part] for part in rows_by(codes(cluster))]
    curve = kaplan_meier(animals.time[rows], animals.event[rows], cluster)
    low, high = curve.median_interval(checks if clusters else None)
    name = contrasts.spoken(by, label)
    return Group(
        label=label,
        within=within,
        name=f"{name} ({within})" if within else name,
        rows=rows,
        curve=curve,
        low=low,
        high=high,
        clusters=clusters,
        cluster_name=cluster_name,
    )


def _warn(animals: Animals, found: Comparisons, *, ignores_plates: bool) -> None:
    design, groups, units = found.design, found.groups, found.design.units

    def names(chosen: list[Group]) -> str:
        return some_of([group.name for group in chosen])

    if design.plates is None and units.max() + 1 == len(units):
        cause = "Plates are ignored" if ignores_plates else "There is no `plate` column"
        animals.warn(
            f"{cause}, so the ordinary log-rank test takes every animal as independent. If animals "
            "shared plates, the p-values are too small and the intervals too narrow."
        )
    elif single := [g for g in groups if not g.clusters and not np.ptp(units[g.rows])]:
        animals.warn(
            f"{names(single)}: all animals of a group share one {unit_noun(design.unit_name)}, so "
            "its interval leaves out how much those vary."
        )
    if untested := [g for g in groups if g.arranged is not None and np.isnan(g.test.p)]:
        animals.warn(
            f"{names(untested)} cannot be tested against {found.control}. That needs events, three "
            f"{plural(unit_noun(design.unit_name))} in all, and a day in common or several days of "
            "each. --block none gives the ordinary log-rank test, which ignores plates and days."
        )
    if not found.control and len({group.label for group in groups}) > 1:
        animals.note("Nothing is tested. To test the groups, name the control with --control.")
    if few := [g for g in groups if len(g.clusters) == 2 and g.cluster_name == design.names["day"]]:
        animals.note(
            f"The intervals of {names(few)} rest on two {plural(unit_noun(few[0].cluster_name))}, "
            "and so are wide. --unit plate gives intervals that hold for those two alone."
        )
    if 2 * animals.event.sum() < len(animals.event):
        animals.warn(
            f"{(~animals.event).mean():.0%} of the animals are censored. If that is unexpected, "
            "check that events and censoring were not read the wrong way round."
        )


def tables_of(animals: Animals, found: Comparisons) -> dict[str, pd.DataFrame]:
    """Return the medians, the tests, the curves, the replicates' medians and the animals."""
    design, has_within = found.design, any(group.within for group in found.groups)
    units = design.units
    days = np.zeros(len(animals.time), int) if design.days is None else design.days
    medians, tests, curves, replicates, listed = [], [], [], [], []
    for group in found.groups:
        key = {"group": group.label} | ({"within": group.within} if has_within else {})
        rows, curve = group.rows, group.curve
        limits = {"low": group.low, "high": group.high, "p": group.test.p, "q": group.q}
        medians.append(key | _summary(curve) | limits)
        curves.append(pd.DataFrame(key | vars(curve)))
        if arranged := group.arranged:
            design_of = {"unit": arranged.unit_name, "block": arranged.block_name}
            tests.append(key | {"control": found.control} | design_of | vars(group.test))
            tests[-1]["q"] = group.q
        fates = {"time": animals.time[rows], "event": animals.event[rows].astype(int)}
        listed.append(
            pd.DataFrame(key | {"block": days[rows] + 1, "unit": units[rows] + 1} | fates)
        )
        cell = days if design.plates is None else design.plates
        for own in sorted((rows[part] for part in rows_by(codes(cell[rows]))), key=min):
            names = [*design.names["day"].split(" and "), "plate"]
            where = {n: str(animals.labels[n][own[0]]) for n in names if n in animals.labels}
            own_curve = kaplan_meier(animals.time[own], animals.event[own])
            replicates.append(key | where | _summary(own_curve))
    tables = {"survival": pd.DataFrame(medians)}
    if tests:
        tables["survival_tests"] = pd.DataFrame(tests)
    tables["survival_curves"] = pd.concat(curves, ignore_index=True)
    if len(replicates) > len(medians):
        tables["survival_replicates"] = pd.DataFrame(replicates)
    return tables | {"survival_animals": pd.concat(listed, ignore_index=True)} | animals.calls


def _summary(curve: Curve) -> dict[str, object]:
    return {"n": int(curve.at_risk[0]), "events": int(curve.events.sum()), "median": curve.median}
