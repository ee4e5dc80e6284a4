"""The points of one curve, and how their plates and days enter an interval or a comparison."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from undula.analyses.curve.variance import Estimate, Linear, difference, weighted_mean
from undula.stats.design import Design
from undula.stats.grouping import codes, linked

_MIN_PAIRS = 3


@dataclass(frozen=True, eq=False)
class Points:
    """The mean of each independent replicate at each x. Every attribute has an entry per point.

    Attributes
    ----------
    row
        One of the rows of the table that the point stands for.
    unit, plate, day
        Codes of its replicate, and of the larger sets that hold whole replicates. Where the design
        has no plates, `plate` is the unit; where it has no days, all have the same `day`.
    """

    x: np.ndarray
    y: np.ndarray
    row: np.ndarray
    unit: np.ndarray
    plate: np.ndarray
    day: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Points":
        return Points(*(getattr(self, each.name)[chosen] for each in fields(self)))

    @classmethod
    def of_rows(cls, x: np.ndarray, design: Design) -> "Points":
        """Return a point for each row of a table, as yet without a response."""
        unit = design.units
        plate = unit if design.plates is None else linked(design.plates, unit)
        day = np.zeros_like(unit) if design.days is None else linked(design.days, plate)
        return cls(x, np.full(len(x), np.nan), np.arange(len(x)), unit, plate, day)

    def averaged(self, y: np.ndarray, replicates: np.ndarray) -> "Points":
        """Average `y` for each unit and x. Within a lone unit, `replicates` are kept apart."""
        point = codes(self.x, self.unit if self.count > 1 else replicates)
        first = np.unique(point, return_index=True)[1]
        return replace(self[first], y=np.bincount(point, y) / np.bincount(point))

    @cached_property
    def levels(self) -> np.ndarray:
        """The distinct values of x, in rising order."""
        return np.unique(self.x)

    @cached_property
    def count(self) -> int:
        """How many independent replicates there are."""
        return len(np.unique(self.unit))

    def clusterings(self, *, with_days: bool = True) -> dict[str, np.ndarray]:
        """Return the ways to cluster the points that can give a standard error, largest first."""
        found: dict[str, np.ndarray] = {}
        if with_days and self.has_series(self.day):
            found["day"] = self.day
        if len(self.x) > len(self.levels):
            found |= {"plate": self.plate, "unit": self.unit, "point": np.arange(len(self.x))}
        return {name: code for name, code in found.items() if np.ptp(code)}

    def has_series(self, cluster: np.ndarray) -> bool:
        """Return whether the average cluster has half of the values of x, or more."""
        cells, clusters = codes(cluster, self.x).max() + 1, len(np.unique(cluster))
        return bool(2 * cells >= clusters * len(self.levels))

    def mean_contrast(self, *terms: tuple[float, np.ndarray]) -> Linear:
        """Return a sum of observed means, each given as its weight and the values of x it takes."""
        weights = np.zeros(len(self.levels))
        for weight, levels in terms:
            weights += weight * np.isin(self.levels, levels) / len(levels)
        used = np.flatnonzero(weights)
        return Linear((self.x[:, None] == self.levels[used]).astype(float), self.y, weights[used])


class Pairing:
    """How two groups are compared: within the plates or else the days that they share.

    Parameters
    ----------
    are_unnamed
        Whether the units are only rows of a table, which may have shared more than their labels
        say. Their blocks are then the replicates, if there are enough.

    Attributes
    ----------
    is_possible
        False if a group has one replicate, or if its only day is not one of the other's.
    """

    def __init__(self, group: Points, control: Points, *, are_unnamed: bool) -> None:
        self._sides = sides = (group, control)
        # Drugs may share their vehicles, which does not put the drugs on one plate.
        own = [side[~np.isin(side.row, other.row)] for side, other in (sides, sides[::-1])]
        self._shared = np.intersect1d(own[0].plate, own[1].plate)
        self._blocks, self._units = [side.plate for side in sides], [side.unit for side in sides]
        if not len(self._shared):
            self._shared = np.intersect1d(own[0].day, own[1].day)
            self._blocks, self._units = [side.day for side in sides], self._blocks
        self._prefers_pairs = are_unnamed and len(self._shared) >= _MIN_PAIRS
        has_days = all(len(np.unique(side.day)) > 1 for side in sides)
        self.is_possible = min(group.count, control.count) > 1 and (
            len(self._shared) > 0 or has_days
        )

    def difference(self, group: Linear, control: Linear) -> Estimate:
        """Return a quantity of the group minus that of the control."""
        if not self.is_possible:
            return Estimate()
        if not len(self._shared):
            first, second = group.clustered(self._blocks[0]), control.clustered(self._blocks[1])
            return difference(first, second) if first and second else Estimate()
        within = None if self._prefers_pairs else self._within_blocks(group, control)
        return within or self._paired(group, control) or Estimate()

    def _within_blocks(self, *quantities: Linear) -> Estimate | None:
        """Average the blocks' differences, with errors from the replicates within each block."""
        estimates, weights = [], []
        for block in self._shared:
            pair, sizes = [], []
            for index, quantity in enumerate(quantities):
                inside = self._blocks[index] == block
                x, units = self._sides[index].x[inside], self._units[index][inside]
                is_replicated = len(self._shared) == 1 or len(x) > len(np.unique(x))
                pair.append(quantity[inside].clustered(units) if is_replicated else None)
                sizes.append(len(x))
            if pair[0] is None or pair[1] is None:
                return None
            estimates.append((pair[0], pair[1]))
            weights.append(sizes[0] * sizes[1] / sum(sizes))
        sides = zip(*estimates, strict=True)
        return difference(*(weighted_mean(side, np.array(weights)) for side in sides))

    def _paired(self, group: Linear, control: Linear) -> Estimate | None:
        """Take the blocks as the replicates, as a paired t-test does."""
        blocks = np.concatenate(self._blocks)
        used = np.isin(blocks, self._shared)
        return group.minus(control)[used].clustered(blocks[used])
