"""A design while it is being read from the labels; see `undula.stats.design_reading`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from undula.model.label_names import kind_of, may_be_timing, words_of
from undula.model.profiles import SAME_WORMS
from undula.model.wording import counted, counted_units, some_of, typed
from undula.stats.cluster_test import are_alike
from undula.stats.contrasts import FACTORS
from undula.stats.design import NONE, Design, find_design
from undula.stats.grouping import codes, is_nested, varies_within
from undula.stats.t_tests import LEAST_UNITS

_PARTS_OF_A_UNIT = ("recording", "plate", "well", "worm", "track")
_AGREED = ("day", *_PARTS_OF_A_UNIT, *FACTORS)


def quoted(names: Sequence[str]) -> str:
    """Return the names of columns as they stand in a sentence."""
    return some_of([f"`{name}`" for name in names], 8)


class Draft:
    """The labels of a table, and the roles that its columns have been given so far.

    Attributes
    ----------
    has_group
        Which rows take part in comparisons. Unlabelled recordings must not sway the reading.
    undecided
        The columns that have no role yet, those with the fewest labels first.
    conditions, blocks
        The columns whose labels are kept apart, and those within which groups are compared.
    clusters
        Codes of further sets of rows that count once, by what they are called.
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
        self.blocks = block or (["day"] if self.code("day").any() and by != "day" else [])
        self.conditions = [name for name in within if name in self.labels and name != by]
        self.clusters: dict[str, np.ndarray] = {}
        self.notes: list[str] = []
        self.doubts: list[str] = []
        others = [
            name
            for name in self.labels
            if name not in (*_AGREED, by, unit, *within, *block) and not self.is_remark(name)
        ]
        sizes = {name: self.code(name).max(initial=0) + 1 for name in others}
        self.undecided = sorted(
            (name for name in others if 1 < sizes[name] < len(values)), key=sizes.__getitem__
        )

    def is_remark(self, name: str) -> bool:
        """Return whether a column says nothing of the design."""
        if kind_of(name) == "remark" and may_be_timing(name):
            # The durations of a treatment are planned, so each has about as many rows.
            sizes = np.bincount(self.code(name))
            return bool(sizes.min() < max(LEAST_UNITS, sizes.max() / 2))
        return kind_of(name) == "remark"

    def text(self, name: str) -> np.ndarray:
        """Return a column's labels, which are empty if there is no such column."""
        return self.labels[name] if name in self.labels else np.full(len(self.values), "")

    def code(self, *names: str) -> np.ndarray:
        """Return codes of the combinations of labels in these columns."""
        present = [name for name in names if name in self.labels]
        for name in (each for each in present if each not in self._codes):
            self._codes[name] = codes(self.labels[name])
        return codes(np.zeros(len(self.values), int), *(self._codes[name] for name in present))

    def relabel(self, name: str, labels: np.ndarray) -> None:
        """Replace the labels of a column."""
        self.labels[name] = labels
        self._codes.pop(name, None)

    def has(self, name: str) -> bool:
        """Return whether there are labels in this column, and it does not make the groups."""
        return name != self.by and bool((self.text(name) != "").any())

    def refine(self, name: str, code: np.ndarray) -> None:
        """Tell apart the equal labels of a column that have different codes."""
        self.relabel(name, codes(self.code(name), code).astype(str))

    @property
    def recordings(self) -> np.ndarray:
        """Codes of the rows of one recording, which is one row unless the labels say more."""
        return self.code("recording") if self.has("recording") else np.arange(len(self.values))

    @property
    def group(self) -> np.ndarray:
        """Codes of the rows that were treated alike, whenever they were measured."""
        return self.code(self.by, "strain", "treatment", "dose")

    @property
    def cell(self) -> np.ndarray:
        """Codes of the rows of one group under one condition."""
        return self.code(self.by, *FACTORS, *self.conditions)

    def so_far(self) -> Design:
        """Return the design that the roles given so far make."""
        return find_design(
            self.labels, self.by, block=self.blocks, unit=self.unit, clusters=self.clusters
        )

    def are_alike(self, cluster: np.ndarray, *given: np.ndarray, units: np.ndarray) -> bool | None:
        """Return whether a cluster's rows are alike beyond their group, condition and block."""
        usual = [self.cell, self.code(*self.blocks)]
        return are_alike(self.values, cluster, given=[*usual, *given], units=units)

    def holders(self, name: str) -> list[np.ndarray]:
        """Return the `clusters` that hold several labels of a column, which may restart in each."""
        return [each for each in self.clusters.values() if not is_nested(each, self.code(name))]

    def shared_rows(self, *names: str) -> int:
        """Return how many rows have labels in these columns that another group has too."""
        rows = self.has_group
        return int(varies_within(self.code(*names)[rows], self.code(self.by)[rows]).sum())

    def is_shared(self, name: str) -> bool:
        """Return whether most rows have a label in this column that another group has too."""
        return not self.code(self.by).any() or 2 * self.shared_rows(name) > self.has_group.sum()

    def repeats(self, units: np.ndarray) -> list[str]:
        """Return the conditions and usual factors that vary within these units."""
        names = [self.by] * (kind_of(self.by) == "condition") + [*FACTORS, *self.conditions]
        return [name for name in names if not is_nested(units, self.code(name))]

    def finished(self) -> Design:
        """Return the design, with the sentences that sum it up."""
        design = self.so_far()
        subjects = codes(design.units, self.code(self.by, "strain"))
        repeats = [name for name in self.repeats(subjects) if name != self.by]
        conditions = list(dict.fromkeys([*self.conditions, *repeats]))
        count, notes = design.units.max(initial=-1) + 1, self.notes
        if count < len(subjects):
            unit = design.unit_name
            notes.append(
                f"The {len(subjects):,} rows are of {counted_units(count, unit)}, which are the "
                "independent replicates."
            )
            if unit in self.labels and unit not in (*_AGREED, self.unit):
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
            if name not in (*_PARTS_OF_A_UNIT, *conditions)
            and kind_of(name) not in ("remark", "part")
            if not is_nested(cells, self.code(name))
        ]
        if averaged:
            notes.append(
                f"Rows of one replicate that differ only in {quoted(averaged)} are taken as "
                f"repeats. To compare them separately, give --within {typed(averaged[0])}."
            )
        for name in self.blocks:
            if self.has(name) and (blank := (self.text(name)[self.has_group] == "").sum()):
                self.doubts.append(
                    f"`{name}` is blank in {counted(blank, 'row')}, which count as one more block."
                )
        return replace(design, conditions=conditions, notes=notes, doubts=self.doubts)
