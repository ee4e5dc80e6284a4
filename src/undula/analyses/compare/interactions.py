"""Whether a treatment acts differently on a mutant: which groups to test, and the table."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from undula.analyses.compare.options import CompareOptions
from undula.analyses.compare.plan import Plan
from undula.model.amounts import amounts
from undula.model.errors import InputError
from undula.model.label_names import usual_control
from undula.model.study import Control
from undula.model.wording import counted, some_of, typed
from undula.stats import contrasts
from undula.stats.design import NONE, Arrangement
from undula.stats.filming import unequal_filming
from undula.stats.interaction import CELLS, Interaction, arrange_cells, fit_interaction
from undula.stats.multiple import benjamini_hochberg
from undula.study.filming import affected
from undula.study.profiles.source import Source

_TREATMENTS = {"treatment", "dose"}
_CELL_NAMES = ("control_untreated", "control_treated", "untreated", "treated")


class Cross(NamedTuple):
    """One group and one treatment, each beside its control. `within` has any further labels."""

    group: str
    treatment: str
    within: str
    arranged: Arrangement


@dataclass(frozen=True, eq=False)
class Interactions:
    """The test of every cross. Arrays are (crosses, features).

    Attributes
    ----------
    background, exposure
        The two columns with their controls, such as the strain and the treatment.
    q, ratio_q
        For the difference of differences, and for the ratio of ratios. Each is a family.
    """

    background: Control
    exposure: Control
    crosses: list[Cross]
    fits: list[Interaction]
    features: list[str]
    q: np.ndarray
    ratio_q: np.ndarray
    alpha: float

    @cached_property
    def scales(self) -> np.ndarray:
        """Where each is significant: ``both``, ``difference``, ``ratio``, ``opposite`` or ""."""
        in_units, in_proportion = self.q < self.alpha, self.ratio_q < self.alpha
        agrees = [(fit.difference.value > 0) == (fit.ratio.value > 1) for fit in self.fits]
        in_both = in_units & in_proportion
        cases = [in_both & agrees, in_both, in_units, in_proportion]
        return np.array(["", "both", "opposite", "difference", "ratio"], object)[
            np.select(cases, [1, 2, 3, 4])
        ]

    def table(self) -> pd.DataFrame:
        """Return a row per cross and feature."""
        tables = []
        for index, (cross, fit) in enumerate(zip(self.crosses, self.fits, strict=True)):
            names = ("ratio", "ratio_low", "ratio_high", "ratio_p")
            columns = {
                "group": cross.group,
                "treatment": cross.treatment,
                "feature": self.features,
                **dict(zip(("estimate", "low", "high", "p"), fit.difference, strict=True)),
                "q": self.q[index],
                **dict(zip(names, fit.ratio, strict=True)),
                "ratio_q": self.ratio_q[index],
                "scale": self.scales[index],
                **{f"mean_{name}": fit.means[cell] for cell, name in enumerate(_CELL_NAMES)},
                **{f"n_{name}": fit.counts[cell] for cell, name in enumerate(_CELL_NAMES)},
                "control": self.background.label,
                "treatment_control": self.exposure.label,
                "within": cross.within,
                "unit": cross.arranged.unit_name,
                "block": cross.arranged.block_name,
            }
            tables.append(pd.DataFrame(columns))
        return pd.concat(tables, ignore_index=True)


def find_interactions(
    source: Source, plan: Plan, options: CompareOptions, *, discarded: int = 0
) -> Interactions | None:
    """Test the interaction of the groups with a second factor, if the study crosses them.

    `discarded` is the number of further features to correct for, as in `find_differences`.
    """
    second = _second_control(source, plan, options.interaction)
    if second is None:
        return None
    background, exposure = Control(plan.by, plan.control.label), second
    if second.column == "strain" or (plan.by in _TREATMENTS):
        background, exposure = exposure, background
    others = [name for name in plan.within if name != second.column]
    crosses = list(_crosses(source, plan, background, exposure, others))
    if not crosses:
        if options.interaction:
            cause = f"no `{background.column}` and its control share two `{exposure.column}` labels"
            raise InputError(source.name, cause, "Check the labels, or leave out --interaction")
        return None
    crosses = _testable(source, crosses, f"`{background.column}` and `{exposure.column}`")
    if not crosses:
        return None
    fits = [fit_interaction(plan.values, cross.arranged) for cross in crosses]
    for cross, fit in zip(crosses, fits, strict=True):
        if aspects := unequal_filming(source.filming, cross.arranged):
            is_affected = affected(plan.features, aspects)
            fit.difference.p[is_affected] = fit.ratio.p[is_affected] = np.nan
    q, ratio_q = (
        benjamini_hochberg(np.array(p), untested=discarded * len(fits))
        for p in ([fit.difference.p for fit in fits], [fit.ratio.p for fit in fits])
    )
    return Interactions(
        background, exposure, crosses, fits, plan.features, q, ratio_q, options.alpha
    )


def _second_control(source: Source, plan: Plan, asked: str | None) -> Control | None:
    """Return the second factor with its control level, as the user gave it or as is usual."""
    if asked is not None and asked.casefold() == NONE:
        return None
    # A dose belongs to its treatment, so those two are not crossed.
    columns = [name for name in plan.within if {name, plan.by} != _TREATMENTS]
    if asked is not None:
        column = asked.partition("=")[0] if "=" in asked else None
        control = source.find_control(column, asked)
        if control is None or control.column not in columns:
            cause = f"{asked!r} is no label of a second factor of `{plan.by}`"
            raise InputError(source.name, cause, "Name the factor's column with --within too")
        return control
    for column in columns:
        if (label := _control_level(source, column)) is not None:
            return Control(column, label)
    if column := next((name for name in columns if name in ("strain", "treatment")), None):
        example = typed(f"{column}={source.groups(column)[0]}")
        source.note(
            f"To test the interaction of `{plan.by}` and `{column}`, name the control of "
            f"`{column}`, as in --interaction {example}."
        )
    return None


def _control_level(source: Source, column: str) -> str | None:
    """Return the evident control of a second factor, and say why it was taken."""
    levels = source.groups(column)
    numbers = amounts(levels)
    if source.control and source.control.column == column and source.control.label in levels:
        label, reason = source.control.label, "it is the study's control"
    elif usual := usual_control(levels):
        label, reason = usual, "that is a usual name for a control"
    elif column in _TREATMENTS and (source.labels[column] == "").any():
        label, reason = "", "it is taken as untreated"
    elif column in contrasts.ORDERED and len(numbers) == len(levels) > 1:
        label, reason = min(levels, key=numbers.__getitem__), "it is the lowest"
    elif column in ("strain", "treatment") and len(levels) == 2:
        label, reason = min(levels), "it sorts first; the other would only reverse the sign"
    else:
        return None
    source.note(
        f"For interactions, the control of `{column}` is {label or 'an empty label'}, because "
        f"{reason}. --interaction names another."
    )
    return label


def _crosses(
    source: Source, plan: Plan, background: Control, exposure: Control, others: list[str]
) -> Iterator[Cross]:
    """Pair the response of each background with that of the control's to the same treatment."""
    labels = source.labels
    responses = {}
    for key, treated, untreated in contrasts.matched_rows(
        labels, exposure.column, exposure.label, [background.column, *others]
    ):
        if len(untreated):
            responses[key] = untreated, treated
    for (treatment, group, *levels), own in responses.items():
        reference = responses.get((treatment, background.label, *levels))
        if reference and group not in (background.label, ""):
            rows = [*reference, *own]
            cells = np.repeat(np.arange(CELLS), [*map(len, rows)])
            arranged = arrange_cells(plan.design, np.concatenate(rows), cells, labels.get("plate"))
            yield Cross(group, treatment, contrasts.describe(others, levels), arranged)


def _testable(source: Source, crosses: list[Cross], factors: str) -> list[Cross]:
    """Return the crosses whose four groups can be compared, and warn of the others."""
    kept, apart = [], []
    for cross in crosses:
        if len(np.unique(cross.arranged.group)) == CELLS:
            kept.append(cross)
        else:
            apart.append(f"{cross.group} with {cross.treatment}")
    if apart:
        source.warn(
            f"The interaction of {factors} was not estimated for {counted(len(apart), 'pair')} "
            f"({some_of(apart)}), whose four groups were not recorded side by side."
        )
    return kept
