"""The design of a study: which rows are independent, and which are exchangeable under the null.

Rows are nested in wells or recordings, those in plates, and plates in days. A level that contains
several groups is a *block*, and the groups are compared within it. The largest level that contains
only one group is the *unit*: the independent replicate, which counts once however many rows it has.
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

MIN_LOG_COUNT = math.log(40)
"""With a lower `Arrangement.log_count`, no two-sided p is below 0.05."""

_TYPICAL_DAY_VARIANCE = 0.1  # relative to a replicate's; only used to choose the test
_MIN_WITHIN_FRACTION = 0.8  # of the information; with less within days, compare across days too


@dataclass(frozen=True, eq=False)
class Arrangement:
    """The independent units of one comparison, and the blocks within which they may be shuffled.

    Attributes
    ----------
    rows, unit_of_row
        The rows of the table that are used, and the unit of each, from 0.
    group, block
        A code for each unit. Every block contains several groups, unless `is_across`.
    unit_name, block_name
        Names for messages, such as ``plate`` and ``day``. Without blocks, the second is empty.
    session
        The day or plate of each row, if some unit spans several.
    is_across
        Whether groups are also compared between blocks, which needs a mixed model.
    """

    rows: np.ndarray
    unit_of_row: np.ndarray
    group: np.ndarray
    block: np.ndarray
    unit_name: str
    block_name: str
    session: np.ndarray | None = None
    is_across: bool = False

    @cached_property
    def log_count(self) -> float:
        """The natural logarithm of the number of distinct ways to assign the groups."""
        block = np.zeros_like(self.block) if self.is_across else self.block
        cells, blocks = np.bincount(codes(block, self.group)), np.bincount(block)
        return sum(map(math.lgamma, blocks + 1)) - sum(map(math.lgamma, cells + 1))

    @property
    def smallest_p(self) -> float:
        """The two-sided p-value of the most extreme arrangement."""
        return min(2 * math.exp(-self.log_count), 1)

    def means(self, values: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """Return the mean of each unit, for all or some `columns` of the whole table."""
        used = values[self.rows] if columns is None else values[np.ix_(self.rows, columns)]
        if self.session is not None:  # remove the day effect, as animals may miss different days
            overall = means_by(used, np.zeros(len(used), int))
            used = used - (means_by(used, self.session) - overall)[self.session]
        return means_by(used, self.unit_of_row)

    def permutations(self, count: int, *, seed: int | np.random.Generator = 0) -> np.ndarray:
        """Return (count, units) group codes, shuffled within blocks.

        Index the second axis by `unit_of_row` for the group of each of `rows`.
        """
        random = np.random.default_rng(seed)
        shuffled = np.tile(self.group, (count, 1))
        for block in np.unique(self.block):
            members = np.flatnonzero(self.block == block)
            shuffled[:, members] = random.permuted(shuffled[:, members], axis=1)
        return shuffled


@dataclass(frozen=True, eq=False)
class Design:
    """The structure of a table's rows. Every array has one entry per row.

    Attributes
    ----------
    groups
        The label of each row's group.
    days, plates, animals
        Codes from 0, or None if the labels lack them or `block` turned them off. `days` are the
        largest blocks, whatever their column is called. `animals` are any rows that count once
        even on different days or plates, such as those of one worm or of a batch with one group.
    replicates
        Codes that are equal for the tracks and time windows of one well or recording.
    names
        What the ``day``, ``plate``, ``replicate`` and ``animal`` are called in messages.
    conditions
        The columns, such as a time point, whose levels are analysed separately, never averaged.
    notes, warnings
        Sentences that say how the labels were interpreted, and what the user should check.
    """

    groups: np.ndarray
    days: np.ndarray | None
    plates: np.ndarray | None
    replicates: np.ndarray
    animals: np.ndarray | None
    names: dict[str, str] = field(default_factory=dict)
    conditions: Sequence[str] = ()
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()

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
        if shared.all() or within.log_count >= MIN_LOG_COUNT:
            return within
        # Days with one group become the units. The few days with several groups remain blocks.
        block = np.where(shared, day + 1, 0)
        by_day = self._arrangement(rows, group, day, block, self.names["day"], "")
        return by_day if by_day.log_count > within.log_count + 1e-9 else within

    def across_days(self, rows: np.ndarray, groups: np.ndarray) -> Arrangement | None:
        """Return an arrangement across all days, if the shared days alone would lose much power.

        Return None otherwise, or if no day is shared, or if a plate or animal spans groups or days.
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
        means, weights = np.bincount(day, group) / sizes, 1 / (1 / sizes + _TYPICAL_DAY_VARIANCE)
        within = ((group - means[day]) ** 2).sum()
        between = weights @ (means - np.average(means, weights=weights)) ** 2
        if varies_within(day, group).all() or within >= _MIN_WITHIN_FRACTION * (within + between):
            return None
        return Arrangement(rows, unit, group, day, unit_name, "", is_across=True)

    def _within_days(self, rows: np.ndarray, group: np.ndarray, day: np.ndarray) -> Arrangement:
        unit, block = self.replicates[rows], day
        unit_name = self.names["replicate"]
        block_name = "" if self.days is None else self.names["day"]
        if self.plates is not None and len(rows):
            plate = self.plates[rows]
            shared = varies_within(plate, group)
            if not shared.any():
                return self._arrangement(rows, group, plate, day, self.names["plate"], block_name)
            unit = codes(shared, np.where(shared, unit, plate))
            block = codes(shared, np.where(shared, plate, day))
            block_name = self.names["plate"]
        return self._arrangement(rows, group, unit, block, unit_name, block_name)

    def _arrangement(
        self,
        rows: np.ndarray,
        group: np.ndarray,
        unit: np.ndarray,
        block: np.ndarray,
        unit_name: str,
        block_name: str,
    ) -> Arrangement:
        """Merge the units of each animal, and drop the blocks that contain only one group."""
        unit, session = codes(unit, group), None
        if self.animals is not None and len(rows):
            animal = self.animals[rows]
            joined = linked(unit, codes(animal, group))
            if joined.max() < unit.max() and unit_name != self.names["day"]:
                unit_name = self.names["animal"]
            unit, subject = joined, linked(joined, animal)
            paired = varies_within(subject, group)
            merged_block = codes(paired, np.where(paired, subject, linked(block, unit)))
            if varies_within(merged_block, block).any():
                session = block
            block = merged_block
            if paired.any():
                block_name = self.names["animal"]
        used = varies_within(block, group)
        unit = codes(unit[used])
        first = np.unique(unit, return_index=True)[1]
        arranged = Arrangement(
            rows[used], unit, group[used][first], codes(block[used][first]), unit_name, block_name
        )
        return arranged if session is None else replace(arranged, session=codes(session[used]))


def find_design(
    labels: Any,
    by: str,
    *,
    block: Sequence[str] = (),
    unit: str | None = None,
    clusters: Mapping[str, np.ndarray] | None = None,
) -> Design:
    """Build a design from the columns ``day``, ``plate``, ``recording``, ``well`` and ``worm``.

    Analyses call `undula.stats.design_reading.read_design`, which interprets the columns first.

    Parameters
    ----------
    labels
        Text columns by name: a data frame, or a dict.
    by
        The column of the groups.
    block
        Columns to block by instead of the day, or `NONE` to ignore days and plates.
    unit
        A column whose labels are the independent units, instead of plates, wells and animals.
    clusters
        Codes of other sets of rows that count once, by their name in messages.

    Examples
    --------
    >>> labels = {"strain": list("aabb"), "day": list("1212")}
    >>> find_design(labels, "strain").arrange().block.tolist()
    [0, 0, 1, 1]
    """
    groups = np.asarray(labels[by], str)
    row_number, blank = np.arange(len(groups)), np.full(len(groups), "")

    def column(name: str) -> np.ndarray:
        return np.asarray(labels[name], str) if name in labels else blank

    def where_labelled(label: np.ndarray, code: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        is_blank = label == ""
        return codes(is_blank, np.where(is_blank, otherwise, code))

    ignores_blocks = list(block) == [NONE]
    day_columns = [] if ignores_blocks else [name for name in block or ["day"] if name != by]
    day = codes(blank, *map(column, day_columns))
    names = {name: name for name in ("plate", "replicate", "animal")}
    names["day"] = " and ".join(day_columns)
    days = day if day.any() else None
    if unit is not None:
        units = where_labelled(column(unit), codes(column(unit)), row_number)
        spanning = units if varies_within(units, day).any() else None
        names |= {"replicate": unit, "animal": unit}
        return Design(groups, days, None, codes(units, day), spanning, names)

    recording = where_labelled(column("recording"), codes(column("recording")), row_number)
    plate, well, worm = column("plate"), column("well"), column("worm")
    has_wells, has_plates = (well != "").any(), (plate != "").any()
    plates = codes(day, where_labelled(plate, codes(plate), recording))
    if has_wells and (plate == "").all() and not varies_within(recording, codes(well)).any():
        # Either each well has its own video, or the recordings have no names.
        has_wells = recording.max(initial=0) + 1 < len(row_number)
    replicates = where_labelled(well, codes(plates, well), codes(day, recording))
    # A table without recordings has row numbers in that column.
    if "recording" in labels and not np.strings.startswith(column("recording"), "row ").all():
        names["replicate"] = "well" if has_wells else "recording"
    if not has_plates:
        names["plate"] = "recording"
    animals = None
    if (worm != "").any() and by != "worm":
        animal = codes(column("strain"), worm)
        # If one label is in two places at once, the numbering restarts in each plate or well.
        occasion = codes(animal, day, column("age"), groups)
        if varies_within(occasion, codes(plate, well)).any():
            animal = codes(animal, plate, well)
        animals = where_labelled(worm, animal, row_number)
    elif has_plates and varies_within(codes(plate, well, groups), codes(column("age"))).any():
        # The same plates or wells were recorded at several ages.
        animals = where_labelled(plate, codes(column("strain"), plate, well), row_number)
        names["animal"] = "well" if has_wells else "plate"
    for name, cluster in (clusters or {}).items():
        joined = cluster if animals is None else linked(animals, cluster)
        if animals is None or joined.max() < animals.max():
            animals, names["animal"] = joined, name
    uses_plates = (has_plates or has_wells) and not ignores_blocks and by != "plate"
    return Design(groups, days, plates if uses_plates else None, replicates, animals, names)
