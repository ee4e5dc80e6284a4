"""What is compared with what, given the labels and the user's options."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from undula.io.tabular.named_rows import letters
from undula.model.errors import InputError, UndulaError
from undula.model.study import Control
from undula.model.wording import counted, some_of, typed
from undula.stats import contrasts
from undula.stats.design import NONE, Design
from undula.stats.filming import unequal_filming
from undula.study.profiles.chosen_features import in_set
from undula.study.profiles.filming import affected, warning_of
from undula.study.profiles.labelled import Names
from undula.study.profiles.source import PathLike, Source


@dataclass(frozen=True, eq=False)
class Plan:
    """What to test.

    Attributes
    ----------
    features, values
        The features to test, and their (rows, features) values.
    within, contrasts
        The columns whose levels are kept apart, and the comparisons, with the trends last.
    withheld
        (contrasts, features): what a difference in the filming could affect.
    """

    features: list[str]
    values: np.ndarray
    control: Control
    design: Design
    within: list[str]
    contrasts: list[contrasts.Contrast]
    withheld: np.ndarray


def plan_of(
    opened: Source,
    *,
    by: str | None = None,
    control: str | None = None,
    within: Names = (),
    block: Names = (),
    unit: str | None = None,
    trend: Names = (),
    feature_set: PathLike | None = None,
) -> Plan:
    """Decide on the comparisons, and say what may mislead. The options are those of `compare`."""
    labels, (features, values) = opened.labels, _chosen(opened, feature_set)
    reference = opened.find_control(by, control) or _lowest(opened, by)
    column = reference.column
    # Under another name, the groups may be what a usual factor stands for.
    by = next(
        (n for n in contrasts.FACTORS if np.array_equal(labels.get(n, ()), labels[column])), column
    )
    design = opened.design(by, opened.values, within=within, block=block, unit=unit)
    factors = _factors(opened, by, opened.columns(within), opened.columns(block), design)
    for name in contrasts.confounded(labels, by):
        opened.doubt(
            f"`{name}` changes together with `{column}`, so either could cause a difference."
        )
    found = contrasts.against_control(labels, design, by, reference.label, factors)
    if not found:
        cause = f"{reference.label!r} is the only `{column}`, so there is nothing to compare"
        raise InputError(opened.name, cause, "Label the other groups, or give another --by")
    asked = opened.columns(trend)
    usual = [name for name in contrasts.ORDERED if name in (by, *factors)]
    for over in [] if asked == [NONE] else asked or usual:
        series = contrasts.trends(labels, design, by, reference.label, factors, over)
        if asked and not series:
            cause = f"no group has three amounts of one kind in `{over}`"
            raise InputError(opened.name, cause, "Write them as numbers, or leave out --trend")
        found += series
    if unlabelled := int((labels[by] == "").sum()):
        opened.doubt(f"Left out for want of a `{column}`: {counted(unlabelled, 'row')}.")
    withheld = _withheld(opened, features, found)
    return Plan(features, values, reference, design, factors, found, withheld)


def _chosen(opened: Source, feature_set: PathLike | None) -> tuple[list[str], np.ndarray]:
    if feature_set is None:
        return opened.features, opened.values
    if not (names := in_set(opened.features, feature_set, opened.doubt)):
        cause = f"it has none of the features of {feature_set}"
        raise InputError(opened.name, cause, "Leave out --feature-set")
    places = {name: place for place, name in enumerate(opened.features)}
    return names, opened.values.take([places[name] for name in names], axis=1)


def _withheld(opened: Source, features: list[str], found: list[contrasts.Contrast]) -> np.ndarray:
    """Return (contrasts, features) that are not to be tested, and say why."""
    by_aspects = defaultdict(list)
    for place, contrast in enumerate(found):
        if aspects := unequal_filming(opened.filming, contrast.arranged):
            by_aspects[tuple(aspects)].append(place)
    withheld = np.zeros((len(found), len(features)), bool)
    for differing, places in by_aspects.items():
        withheld[places] = is_affected = affected(features, differing)
        names = some_of([found[place].name or "the trend" for place in places])
        opened.doubt(
            warning_of(f"The recordings of {names} and the control", differing, is_affected)
        )
    return withheld


def _lowest(opened: Source, by: str | None) -> Control:
    """Return the lowest dose or age, which is the control unless another is named."""
    if by is None:
        raise UndulaError("Name the groups and their control, as in --by strain --control N2.")
    groups = opened.groups(column := opened.column(by))
    amounts = contrasts.amounts(groups)
    if letters(column) in contrasts.ORDERED and len(amounts) == len(groups) > 0:
        return Control(column, min(groups, key=amounts.__getitem__))
    remedy = f"Name it with --control; the groups are {some_of(groups, 8)}"
    raise InputError(opened.name, "which group is the control is not known", remedy)


def _factors(
    opened: Source, by: str, within: list[str], blocks: list[str], design: Design
) -> list[str]:
    """Return the columns at each level of which the groups are compared."""
    if within == [NONE]:
        return []
    if not within:
        used = {*opened.labels} - {*blocks, *opened.ignored}
        free = {name: opened.labels[name] for name in (by, *used)}
        within, too_fine = contrasts.second_factors(free, by)
        for name in (each for each in too_fine if each not in design.conditions):
            opened.doubt(
                f"`{name}` varies, but has too few rows at each level to compare within, so it is "
                f"ignored. To use it, give --within {typed(name)}."
            )
    if factors := [name for name in dict.fromkeys([*within, *design.conditions]) if name != by]:
        opened.note(f"Groups are compared separately for each {', '.join(factors)}.")
    return factors
