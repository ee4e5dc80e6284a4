"""Which rows are independent of each other, and which may be exchanged if groups do not differ.

Rows nest in wells or recordings, those in plates, and plates in days. A level that holds several
groups is a *block*, within which they are compared. The largest level that holds only one group
is the *unit*, which counts once however many rows it has.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from undula.stats.grouping import codes, linked, means_by, varies_within

NONE = "none"
"""As `block`: ignore days and plates."""

ENOUGH = math.log(40)
"""With a lower `Arrangement.log_count`, no two-sided p is below 0.05."""

_USUAL_DAY_VARIANCE = 0.1  # of a replicate's; it only decides which test is used
_ENOUGH_WITHIN = 0.8


@dataclass(frozen=True, eq=False)
class Arrangement:
    """The independent units of one comparison, and the blocks within which they are exchanged.

    Attributes
    ----------
    rows, unit_of_row
        The rows of the table that are used, and the unit of each, from 0.
    group, block
        A code for each unit. Every block holds several groups, unless `is_across`.
    unit_name, block_name
        What those are, as ``plate`` and ``day``. The second is empty if any two units are compared.
    sitting
        Where a unit spans several days or plates: which of those each row belongs to.
    is_across
        Whether blocks are also compared with each other, which needs a model and not a shuffle.
    """

    rows: np.ndarray
    unit_of_row: np.ndarray
    group: np.ndarray
    block: np.ndarray
    unit_name: str
    block_name: str
    sitting: np.ndarray | None = None
    is_across: bool = False

    @cached_property
    def log_count(self) -> float:
        """The natural logarithm of the number of distinct ways to deal the groups."""
        block = self.block * (not self.is_across)
        cells, blocks = np.bincount(codes(block, self.group)), np.bincount(block)
        return sum(map(math.lgamma, blocks + 1)) - sum(map(math.lgamma, cells + 1))

    @property
    def smallest_p(self) -> float:
        """The two-sided p-value of the most extreme arrangement."""
        return min(2 * math.exp(-self.log_count), 1)

    def means(self, values: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """Return a row per unit, given the values of the whole table; of all or some `columns`."""
        own = values[self.rows] if columns is None else values[np.ix_(self.rows, columns)]
        if self.sitting is not None:  # so that it does not matter which days an animal missed
            overall = means_by(own, np.zeros(len(own), int))
            own = own - (means_by(own, self.sitting) - overall)[self.sitting]
        return means_by(own, self.unit_of_row)

    def permutations(self, count: int, *, seed: int | np.random.Generator = 0) -> np.ndarray:
        """Return (count, units) group codes, shuffled within blocks.

        Index the second axis by `unit_of_row` for the group of each of `rows`.
        """
        random = np.random.default_rng(seed)
        dealt = np.tile(self.group, (count, 1))
        for block in np.unique(self.block):
            members = np.flatnonzero(self.block == block)
            dealt[:, members] = random.permuted(dealt[:, members], axis=1)
        return dealt


@dataclass(frozen=True, eq=False)
class Design:
    """How the rows of a table were gathered. Every array has an entry per row.

    Attributes
    ----------
    groups
        The label of each row's group.
    days, plates, animals
        Codes from 0, or None where the labels do not say or `block` set them aside. The days are
        the largest blocks, whatever they are called. The animals are any rows that count once even
        on different days or plates, such as those of one worm or of a batch with a single group.
    replicates
        Codes that are equal for the tracks and time windows of one well or recording.
    names
        What the ``day``, ``plate``, ``replicate`` and ``animal`` are called in messages.
    conditions
        The columns, such as a time point, whose labels must be kept apart and never averaged.
    notes, doubts
        How the labels were read, and what the user should check, as sentences.
    """

    groups: np.ndarray
    days: np.ndarray | None
    plates: np.ndarray | None
    replicates: np.ndarray
    animals: np.ndarray | None
    names: dict[str, str] = field(default_factory=dict)
    conditions: Sequence[str] = ()
    notes: Sequence[str] = ()
    doubts: Sequence[str] = ()

    @property
    def units(self) -> np.ndarray:
        """Codes of the rows that must stay together, as in one fold of a cross-validation.

        Those are the rows of one animal, well or recording, or of a plate with only one group.
        """
        units = self.replicates
        if self.plates is not None:
            is_shared = varies_within(self.plates, codes(self.groups))
            units = codes(is_shared, np.where(is_shared, units, self.plates))
        return units if self.animals is None else linked(units, self.animals)

    @property
    def unit_name(self) -> str:
        """What the `units` are called."""
        count = self.units.max(initial=0)
        if count == self.replicates.max(initial=0):
            return self.names["replicate"]
        is_by_animal = self.animals is not None and count == self.animals.max()
        return self.names["animal" if is_by_animal or self.plates is None else "plate"]

    def arrange(
        self, rows: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> Arrangement:
        """Find the units and blocks for comparing the groups of some rows.

        Parameters
        ----------
        rows
            A mask or indices, such as those of one strain and its control. By default, all.
        groups
            A label for each of those rows, in place of their own. Codes follow sorted order.
        """
        rows = np.arange(len(self.groups))[slice(None) if rows is None else rows]
        group = codes(self.groups[rows] if groups is None else groups)
        if self.days is None:
            return self._within_days(rows, group, np.zeros(len(rows), int))
        day = self.days[rows]
        shared = varies_within(day, group)
        within = self._within_days(rows[shared], group[shared], day[shared])
        if shared.all() or within.log_count >= ENOUGH:
            return within
        # Days with one group are exchanged whole; the few with several stay blocks of their own.
        whole = self._finish(rows, group, day, shared * (day + 1), self.names["day"], "")
        return whole if whole.log_count > within.log_count + 1e-9 else within

    def across_days(self, rows: np.ndarray, groups: np.ndarray) -> Arrangement | None:
        """Return units with every day as a block, if the shared days alone would waste much.

        That needs a shared day, and plates and animals that each have one group and one day.
        """
        if self.days is None:
            return None
        group, day = codes(groups), codes(self.days[rows])
        name, unit = ("replicate", self.replicates)
        if self.plates is not None:
            name, unit = "plate", self.plates
        unit, unit_name = codes(unit[rows]), self.names[name]
        if self.animals is not None and len(rows):
            joined = linked(unit, self.animals[rows])
            if joined.max() < unit.max():
                unit, unit_name = joined, self.names["animal"]
        if not varies_within(day, group).any() or varies_within(unit, codes(day, group)).any():
            return None
        first = np.unique(unit, return_index=True)[1]
        group, day = group[first], day[first]
        sizes = np.bincount(day)
        means, weights = np.bincount(day, group) / sizes, 1 / (1 / sizes + _USUAL_DAY_VARIANCE)
        within = ((group - means[day]) ** 2).sum()
        between = weights @ (means - np.average(means, weights=weights)) ** 2
        if varies_within(day, group).all() or within >= _ENOUGH_WITHIN * (within + between):
            return None
        return Arrangement(rows, unit, group, day, unit_name, "", is_across=True)

    def _within_days(self, rows: np.ndarray, group: np.ndarray, day: np.ndarray) -> Arrangement:
        unit, block = self.replicates[rows], day
        unit_name = self.names["replicate"]
        block_name = "" if self.days is None else self.names["day"]
        if self.plates is not None and len(rows):
            plate = self.plates[rows]
            shared = varies_within(plate, group)
            whole = self._finish(rows, group, plate, day, self.names["plate"], block_name)
            if not shared.any():
                return whole
            unit = codes(shared, np.where(shared, unit, plate))
            block = codes(shared, np.where(shared, plate, day))
            block_name = self.names["plate"]
        return self._finish(rows, group, unit, block, unit_name, block_name)

    def _finish(
        self,
        rows: np.ndarray,
        group: np.ndarray,
        unit: np.ndarray,
        block: np.ndarray,
        unit_name: str,
        block_name: str,
    ) -> Arrangement:
        """Join the units of one animal, and leave out the blocks that hold only one group."""
        unit, sitting = codes(unit, group), None
        if self.animals is not None and len(rows):
            animal = self.animals[rows]
            joined = linked(unit, codes(animal, group))
            if joined.max() < unit.max() and unit_name != self.names["day"]:
                unit_name = self.names["animal"]
            unit, own = joined, linked(joined, animal)
            paired = varies_within(own, group)
            wider = codes(paired, np.where(paired, own, linked(block, unit)))
            if varies_within(wider, block).any():
                sitting = block
            block, block_name = wider, self.names["animal"] if paired.any() else block_name
        kept = varies_within(block, group)
        unit = codes(unit[kept])
        first = np.unique(unit, return_index=True)[1]
        found = Arrangement(
            rows[kept], unit, group[kept][first], codes(block[kept][first]), unit_name, block_name
        )
        return found if sitting is None else replace(found, sitting=codes(sitting[kept]))


def find_design(
    labels: Any,
    by: str,
    *,
    block: Sequence[str] = (),
    unit: str | None = None,
    clusters: Mapping[str, np.ndarray] | None = None,
) -> Design:
    """Take the columns ``day``, ``plate``, ``recording``, ``well`` and ``worm`` at their word.

    Analyses call `undula.stats.design_reading.read_design`, which first settles what labels mean.

    Parameters
    ----------
    labels
        Text columns by name: a data frame, or a dict.
    by
        The column of the groups.
    block
        Columns that take the place of the day, or `NONE` to ignore days and plates.
    unit
        A column whose labels are the independent units, in place of plates, wells and animals.
    clusters
        Codes of further sets of rows that count once, by what they are called.

    Examples
    --------
    >>> labels = {"strain": list("aabb"), "day": list("1212")}
    >>> find_design(labels, "strain").arrange().block.tolist()
    [0, 0, 1, 1]
    """
    groups = np.asarray(labels[by], str)
    own, nothing = np.arange(len(groups)), np.full(len(groups), "")

    def column(name: str) -> np.ndarray:
        return np.asarray(labels[name], str) if name in labels else nothing

    def known(label: np.ndarray, code: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        is_blank = label == ""
        return codes(is_blank, np.where(is_blank, otherwise, code))

    is_flat = list(block) == [NONE]
    day_columns = [] if is_flat else [name for name in block or ["day"] if name != by]
    day = codes(nothing, *map(column, day_columns))
    names = {name: name for name in ("plate", "replicate", "animal")}
    names["day"] = " and ".join(day_columns)
    days = day if day.any() else None
    if unit is not None:
        units = known(column(unit), codes(column(unit)), own)
        spans_days = varies_within(units, day).any()
        return Design(groups, days, None, codes(units, day), units if spans_days else None,
                      names | {"replicate": unit, "animal": unit})  # fmt: skip

    recording = known(column("recording"), codes(column("recording")), own)
    plate, well, worm = column("plate"), column("well"), column("worm")
    has_wells, has_plates = (well != "").any(), (plate != "").any()
    plates = codes(day, known(plate, codes(plate), recording))
    if has_wells and (plate == "").all() and not varies_within(recording, codes(well)).any():
        has_wells = recording.max(initial=0) + 1 < len(own)  # a video per well, or no names at all
    replicates = known(well, codes(plates, well), codes(day, recording))
    # A table without recordings has its rows' numbers in their place.
    if "recording" in labels and not np.strings.startswith(column("recording"), "row ").all():
        names["replicate"] = "well" if has_wells else "recording"
    if not has_plates:
        names["plate"] = "recording"
    animals = None
    if (worm != "").any() and by != "worm":
        animal = codes(column("strain"), worm)
        # One animal cannot be in two places at once, so then the numbers start anew in each.
        occasion = codes(animal, day, column("age"), groups)
        if varies_within(occasion, codes(plate, well)).any():
            animal = codes(animal, plate, well)
        animals = known(worm, animal, own)
    elif has_plates and varies_within(codes(plate, well, groups), codes(column("age"))).any():
        animals = known(plate, codes(column("strain"), plate, well), own)  # followed as they age
        names["animal"] = "well" if has_wells else "plate"
    for name, cluster in (clusters or {}).items():
        joined = cluster if animals is None else linked(animals, cluster)
        if animals is None or joined.max() < animals.max():
            animals, names["animal"] = joined, name
    uses_plates = (has_plates or has_wells) and not is_flat and by != "plate"
    return Design(groups, days, plates if uses_plates else None, replicates, animals, names)
