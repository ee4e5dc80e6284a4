"""The working state of `undula.stats.design_reading`, and the test that it applies to labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from undula.model.label_names import kind_of, may_be_timing, words_of
from undula.model.profiles import SAME_WORMS
from undula.model.wording import counted, counted_units, some_of, typed
from undula.stats.cleaning import clean
from undula.stats.contrasts import FACTORS
from undula.stats.design import NONE, Design, find_design
from undula.stats.grouping import codes, is_nested, means_by, spaced_columns, varies_within
from undula.stats.t_tests import MIN_UNITS

_UNIT_COLUMNS = ("recording", "plate", "well", "worm", "track")
_STANDARD_COLUMNS = ("day", *_UNIT_COLUMNS, *FACTORS)
_MAX_FEATURES = 200
_MAX_ROWS = 1500


def quoted(names: Sequence[str]) -> str:
    """Return column names in backticks, as a list for a sentence."""
    return some_of([f"`{name}`" for name in names], 8)


class DesignDraft:
    """The labels of a table, and the roles that its columns have been given so far.

    Attributes
    ----------
    has_group
        Which rows take part in comparisons. Unlabelled recordings must not affect the design.
    undecided
        The columns that have no role yet, those with the fewest labels first.
    conditions, blocks
        The columns whose levels are analysed separately, and those that form blocks.
    clusters
        Codes of other sets of rows that count once, by their name in messages.
    finds_blocks, finds_units
        Whether blocks and units are inferred, because the user has not chosen them.
    """

    def __init__(
        self,
        labels: Any,
        by: str,
        values: np.ndarray,
        within: list[str],
        block: list[str],
        unit: str | None,
    ) -> None:
        self.labels = {name: np.asarray(column, str) for name, column in labels.items()}
        self.by, self.values, self.unit = by, values, unit
        self._codes: dict[str, np.ndarray] = {}
        if SAME_WORMS in self.labels and "recording" in self.labels:
            first = self.labels.pop(SAME_WORMS)
            self.labels["recording"] = np.where(first == "", self.labels["recording"], first)
        self.labels[by] = self.text(by)
        self.has_group = (self.labels[by] != "") | (self.labels[by] == "").all()
        self.finds_blocks, self.finds_units = not block, unit is None and block != [NONE]
        is_by_day = {"day", "date"} & {*words_of(by)} and is_nested(self.code("day"), self.code(by))
        if is_by_day and by != "day":
            self.labels.pop("day", None)  # the groups are the days, under another name
        self.blocks = block
        if not block and self.code("day").any() and by != "day":
            self.blocks = ["day"]
        self.conditions = [name for name in within if name in self.labels and name != by]
        self.clusters: dict[str, np.ndarray] = {}
        self.notes: list[str] = []
        self.warnings: list[str] = []
        others = [
            name
            for name in self.labels
            if name not in (*_STANDARD_COLUMNS, by, unit, *within, *block)
            and not self.is_remark(name)
        ]
        sizes = {name: self.code(name).max(initial=0) + 1 for name in others}
        self.undecided = sorted(
            (name for name in others if 1 < sizes[name] < len(values)), key=sizes.__getitem__
        )

    def is_remark(self, name: str) -> bool:
        """Return whether a column is irrelevant to the design."""
        if kind_of(name) == "remark" and may_be_timing(name):
            # Planned durations of a treatment have similar numbers of rows; incidental ones do not.
            sizes = np.bincount(self.code(name))
            return bool(sizes.min() < max(MIN_UNITS, sizes.max() / 2))
        return kind_of(name) == "remark"

    def text(self, name: str) -> np.ndarray:
        """Return a column's labels, which are empty if there is no such column."""
        return self.labels[name] if name in self.labels else np.full(len(self.values), "")

    def code(self, *names: str) -> np.ndarray:
        """Return codes of the combinations of labels in these columns."""
        present = [name for name in names if name in self.labels]
        for name in set(present) - set(self._codes):
            self._codes[name] = codes(self.labels[name])
        return codes(np.zeros(len(self.values), int), *(self._codes[name] for name in present))

    def relabel(self, name: str, labels: np.ndarray) -> None:
        """Replace the labels of a column."""
        self.labels[name] = labels
        self._codes.pop(name, None)

    def has(self, name: str) -> bool:
        """Return whether this column has labels and is not the column of the groups."""
        return name != self.by and bool((self.text(name) != "").any())

    def split_labels(self, name: str, code: np.ndarray) -> None:
        """Make equal labels of a column distinct where `code` differs."""
        self.relabel(name, codes(self.code(name), code).astype(str))

    @property
    def recordings(self) -> np.ndarray:
        """Codes of the recordings. Without that column, each row is a recording."""
        return self.code("recording") if self.has("recording") else np.arange(len(self.values))

    @property
    def group(self) -> np.ndarray:
        """Codes of the rows that were treated alike, whenever they were measured."""
        return self.code(self.by, "strain", "treatment", "dose")

    @property
    def cell(self) -> np.ndarray:
        """Codes of the rows of one group under one condition."""
        return self.code(self.by, *FACTORS, *self.conditions)

    def current_design(self) -> Design:
        """Return the design that follows from the roles assigned so far."""
        return find_design(
            self.labels, self.by, block=self.blocks, unit=self.unit, clusters=self.clusters
        )

    def are_alike(self, cluster: np.ndarray, *given: np.ndarray, units: np.ndarray) -> bool | None:
        """Return whether a cluster's rows are alike beyond their group, condition and block."""
        standard = [self.cell, self.code(*self.blocks)]
        return are_alike(self.values, cluster, given=[*standard, *given], units=units)

    def enclosing_clusters(self, name: str) -> list[np.ndarray]:
        """Return the `clusters` in which a column's numbering may restart."""
        return [code for code in self.clusters.values() if not is_nested(code, self.code(name))]

    def count_shared_rows(self, *names: str) -> int:
        """Return how many rows have labels in these columns that another group has too."""
        rows = self.has_group
        return int(varies_within(self.code(*names)[rows], self.code(self.by)[rows]).sum())

    def is_shared(self, name: str) -> bool:
        """Return whether most rows have a label in this column that another group has too."""
        return (
            not self.code(self.by).any() or 2 * self.count_shared_rows(name) > self.has_group.sum()
        )

    def varying_within(self, units: np.ndarray) -> list[str]:
        """Return the conditions and standard factors that vary within these units."""
        names = [*FACTORS, *self.conditions]
        if kind_of(self.by) == "condition":
            names.insert(0, self.by)
        return [name for name in names if not is_nested(units, self.code(name))]

    def finished(self) -> Design:
        """Return the design, with the notes and warnings that describe it."""
        design = self.current_design()
        subjects = codes(design.units, self.code(self.by, "strain"))
        varying_within = [name for name in self.varying_within(subjects) if name != self.by]
        conditions = list(dict.fromkeys([*self.conditions, *varying_within]))
        count, notes = design.units.max(initial=-1) + 1, self.notes
        if count < len(subjects):
            unit = design.unit_name
            notes.append(
                f"The {len(subjects):,} rows are of {counted_units(count, unit)}, which are the "
                "independent replicates."
            )
            if unit in self.labels and unit not in (*_STANDARD_COLUMNS, self.unit):
                remedy = f"give --ignore {typed(unit)}"
                if self.is_shared(unit):
                    remedy += f", or --within {typed(unit)} if it is a condition"
                notes.append(f"If `{unit}` does not group the replicates, {remedy}.")
        if design.days is not None:
            notes.append(
                f"Rows with the same {quoted(self.blocks)} form a block, whose own effect is "
                "allowed for."
            )
        cells = codes(subjects, self.code(*conditions))
        averaged = [
            name
            for name in self.labels
            if name not in (*_UNIT_COLUMNS, *conditions) and kind_of(name) not in ("remark", "part")
            if not is_nested(cells, self.code(name))
        ]
        if averaged:
            notes.append(
                f"Rows of one replicate that differ only in {quoted(averaged)} are taken as "
                f"repeats. To compare them separately, give --within {typed(averaged[0])}."
            )
        for name in self.blocks:
            blank = (self.text(name)[self.has_group] == "").sum()
            if self.has(name) and blank:
                self.warnings.append(
                    f"`{name}` is blank in {counted(blank, 'row')}, which count as one more block."
                )
        return replace(design, conditions=conditions, notes=notes, warnings=self.warnings)


def are_alike(
    values: np.ndarray,
    cluster: np.ndarray,
    *,
    given: list[np.ndarray],
    units: np.ndarray,
    strict: bool = False,
) -> bool | None:
    """Test whether the rows of a `cluster` are alike, by an F-test on many features.

    Parameters
    ----------
    values
        (rows, features).
    given
        Codes of the factors whose effects are removed first.
    units
        Codes of the rows that are already known to belong together, which are averaged.
    strict
        Require strong evidence. By default weak evidence is enough, because it is safer to merge
        rows wrongly than to treat them as independent.

    Returns
    -------
    bool or None
        None if the data cannot decide.
    """
    units = codes(units, cluster, *given)
    first = np.unique(units, return_index=True)[1]
    used = np.argsort(cluster[first], kind="stable")[:_MAX_ROWS]
    means = means_by(spaced_columns(values, _MAX_FEATURES), units)[used]
    scores = clean(means, max_missing=0.25)[0].clip(-4, 4)
    factors = [codes(factor[first][used]) for factor in (*given, cluster)]
    before, df_before = _residual_squares(scores, factors[:-1])
    after, df = _residual_squares(scores, factors)
    if df < 1 or df == df_before or not scores.size:
        return None
    ratio = (before - after).clip(0) / (df_before - df) / np.maximum(after / df, 1e-12)
    # Under the null the mean p-value is 0.5, and it varies less when there are more features.
    limit = np.clip(0.5 - 0.6 / np.sqrt(scores.shape[1]), 0.25, 0.4)
    p = scipy.special.fdtrc(df_before - df, df, ratio).mean()
    return bool(p < (limit**2 if strict else limit))


def _residual_squares(scores: np.ndarray, factors: list[np.ndarray]) -> tuple[np.ndarray, int]:
    """Return the residual sums of squares of an additive model, and their degrees of freedom."""
    # Taking out the means of the factor with the most levels leaves only a small system.
    *others, finest = sorted(factors, key=np.max)
    both = np.hstack([scores, *(np.eye(code.max() + 1)[code] for code in others)])
    residuals, dummies = np.split(both - means_by(both, finest)[finest], [scores.shape[1]], axis=1)
    sizes, axes = np.linalg.eigh(dummies.T @ dummies)
    basis = dummies @ (axes[:, sizes > 1e-8] / np.sqrt(sizes[sizes > 1e-8]))
    residuals -= basis @ (basis.T @ residuals)
    return (residuals**2).sum(axis=0), len(scores) - int(finest.max()) - 1 - basis.shape[1]
