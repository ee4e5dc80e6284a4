"""What is compared with what, given the labels and the user's options."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from undula.analyses.compare.options import CompareOptions
from undula.io.tabular.cell_text import letters
from undula.model.amounts import amounts, in_order
from undula.model.errors import InputError, UndulaError
from undula.model.study import Control
from undula.model.wording import counted, some_of, typed
from undula.stats import contrasts
from undula.stats.design import NONE, Design
from undula.stats.filming import unequal_filming
from undula.study.filming import affected, warning_of
from undula.study.labelled_rows import Labelled
from undula.study.profiles.chosen_features import in_set
from undula.study.profiles.source import PathLike, Source


@dataclass(frozen=True, eq=False)
class Plan:
    """What to test.

    Attributes
    ----------
    features, values
        The features to test, and their (rows, features) values.
    by
        The column of the groups under its standard name, if it has one.
    within, contrasts
        The columns whose levels are kept apart, and the comparisons, with the trends last.
    withheld
        (contrasts, features): what a difference in how they were recorded could affect.
    """

    features: list[str]
    values: np.ndarray
    control: Control
    by: str
    design: Design
    within: list[str]
    contrasts: list[contrasts.Contrast]
    withheld: np.ndarray


def plan_comparisons(source: Source, options: CompareOptions) -> Plan:
    """Decide on the comparisons, and warn of what may mislead."""
    labels = source.labels
    features, values = _chosen_features(source, options.feature_set)
    reference = source.find_control(options.by, options.control) or _lowest_level(
        source, options.by
    )
    column = reference.column
    # Under another name, the groups may be what a usual factor stands for.
    same = (
        name for name in contrasts.FACTORS if np.array_equal(labels.get(name, ()), labels[column])
    )
    by = next(same, column)
    design = source.design(
        by, source.values, within=options.within, block=options.block, unit=options.unit
    )
    factors = separate_factors(
        source, by, source.columns(options.within), source.columns(options.block), design
    )
    for name in contrasts.confounded(labels, by):
        source.warn(
            f"`{name}` changes together with `{column}`, so either could cause a difference."
        )
    found = contrasts.against_control(labels, design, by, reference.label, factors)
    if not found:
        cause = f"{reference.label!r} is the only `{column}`, so there is nothing to compare"
        raise InputError(source.name, cause, "Label the other groups, or give another --by")
    found = _in_order(found)
    asked = source.columns(options.trend)
    usual = [name for name in contrasts.ORDERED if name in (by, *factors)]
    trend_columns = [] if asked == [NONE] else asked or usual
    for over in trend_columns:
        series = contrasts.trends(labels, design, by, reference.label, factors, over)
        if asked and not series:
            cause = f"no group has three amounts of one kind in `{over}`"
            raise InputError(source.name, cause, "Write them as numbers, or leave out --trend")
        found += series
    unlabelled = int((labels[by] == "").sum())
    if unlabelled:
        source.warn(f"Skipped {counted(unlabelled, 'row')} in which `{column}` is empty.")
    withheld = _withheld(source, features, found)
    return Plan(features, values, reference, by, design, factors, found, withheld)


def _in_order(found: list[contrasts.Contrast]) -> list[contrasts.Contrast]:
    """Put groups that are amounts in rising order. Others keep the order of the table."""
    groups = [contrast.group for contrast in found]
    order = {group: index for index, group in enumerate(in_order(groups))}
    if list(order) == list(dict.fromkeys(groups)):
        return found
    return sorted(found, key=lambda contrast: order[contrast.group])


def _chosen_features(source: Source, feature_set: PathLike | None) -> tuple[list[str], np.ndarray]:
    if feature_set is None:
        return source.features, source.values
    names = in_set(source.features, feature_set, source.warn)
    if not names:
        cause = f"it has none of the features of {feature_set}"
        raise InputError(source.name, cause, "Leave out --feature-set")
    indices = {name: index for index, name in enumerate(source.features)}
    return names, source.values.take([indices[name] for name in names], axis=1)


def _withheld(source: Source, features: list[str], found: list[contrasts.Contrast]) -> np.ndarray:
    """Return (contrasts, features) that are not to be tested, and say why."""
    by_aspects = defaultdict(list)
    for index, contrast in enumerate(found):
        if aspects := unequal_filming(source.filming, contrast.arranged):
            by_aspects[tuple(aspects)].append(index)
    withheld = np.zeros((len(found), len(features)), bool)
    for differing, indices in by_aspects.items():
        withheld[indices] = is_affected = affected(features, differing)
        names = some_of([found[index].name or "the trend" for index in indices])
        source.warn(
            warning_of(f"The recordings of {names} and the control", differing, is_affected)
        )
    return withheld


def _lowest_level(source: Source, by: str | None) -> Control:
    """Return the lowest dose or age, which is the control unless another is named."""
    if by is None:
        raise UndulaError("Name the groups and their control, as in --by strain --control N2.")
    groups = source.groups(column := source.column(by))
    numbers = amounts(groups)
    if letters(column) in contrasts.ORDERED and len(numbers) == len(groups) > 0:
        lowest = min(groups, key=numbers.__getitem__)
        source.note(f"No control was named, so it is the lowest `{column}`, {lowest}.")
        return Control(column, lowest)
    remedy = f"Name it with --control; the groups are {some_of(groups, 8)}"
    raise InputError(source.name, "which group is the control is not known", remedy)


def separate_factors(
    source: Labelled, by: str, within: list[str], blocks: list[str], design: Design
) -> list[str]:
    """Return the columns at each level of which the groups are compared."""
    if within == [NONE]:
        return []
    if not within:
        used = {*source.labels} - {*blocks, *source.ignored}
        free = {name: source.labels[name] for name in (by, *used)}
        within, too_fine = contrasts.second_factors(free, by)
        for name in (name for name in too_fine if name not in design.conditions):
            source.warn(
                f"`{name}` varies, but has too few rows at each level to compare within, so it is "
                f"ignored. To use it, give --within {typed(name)}."
            )
    if factors := [name for name in dict.fromkeys([*within, *design.conditions]) if name != by]:
        source.note(f"Groups are compared separately for each {', '.join(factors)}.")
    return factors
