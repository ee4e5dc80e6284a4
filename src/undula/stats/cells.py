"""Summaries of cells, where a cell is the units of one group in one block."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from undula.stats.design import Arrangement
from undula.stats.grouping import codes, means_by
from undula.stats.rank_kernels import count_doubled_wins, sort_into_buckets

_MAX_COMPARED = 64  # units; with more, a binary search is faster than comparing every pair
_PAIRS_WORTH_COMPILING = 4e9
_CHUNK_PAIRS = 500_000


class Cell:
    """The count, mean and sum of squares of each feature. The input array is overwritten."""

    def __init__(self, values: np.ndarray) -> None:
        self.size = len(values)
        with np.errstate(over="ignore"):
            self.values = values.astype(np.float32)
        missing = np.flatnonzero(np.isnan(values))
        self.count = self.size - np.bincount(missing % values.shape[1], minlength=values.shape[1])
        values.put(missing, 0)
        self.mean = values.sum(axis=0) / np.maximum(self.count, 1)
        values -= self.mean
        values.put(missing, 0)
        self.squares = np.einsum("ij,ij->j", values, values)

    @cached_property
    def _ordered(self) -> np.ndarray:
        ordered = self.values.T.copy()
        ordered.sort()
        return ordered

    @cached_property
    def _buckets(self) -> tuple[np.ndarray, np.ndarray]:
        return sort_into_buckets(self.values)

    def net_wins(self, others: Sequence["Cell"], *, comparisons: int) -> list[np.ndarray]:
        """Return for each other cell the pairs of units in which it is higher, minus those lower.

        `comparisons` is the total number expected, which decides whether compiling is worthwhile.
        """
        sizes = [other.size for other in others]
        pairs = comparisons * self.values.size * min(max(sizes), _MAX_COMPARED)
        if self.size <= _MAX_COMPARED or pairs < _PAIRS_WORTH_COMPILING:
            return [
                self._wins_by_search(other)
                if min(self.size, other.size) > _MAX_COMPARED
                else self._wins_by_comparison(other)
                for other in others
            ]

        # A feature's controls are read from memory once for all the others.
        values = np.concatenate([other.values for other in others])
        totals = np.zeros((len(self.count), len(others)), np.int64)
        count_doubled_wins(
            *self._buckets, values, np.arange(len(others), dtype="u4").repeat(sizes), totals
        )
        return [
            wins - self.count * other.count for wins, other in zip(totals.T, others, strict=True)
        ]

    def _wins_by_search(self, other: "Cell") -> np.ndarray:
        total = -self.count * other.count
        for feature, (ordered, others) in enumerate(
            zip(self._ordered, other._ordered, strict=True)
        ):
            known = others[: other.count[feature]]
            total[feature] += (
                ordered.searchsorted(known) + ordered.searchsorted(known, "right")
            ).sum()
        return total

    def _wins_by_comparison(self, other: "Cell") -> np.ndarray:
        total = np.zeros(len(self.count), np.int64)
        step = max(_CHUNK_PAIRS // self.values[:127].size, 1)
        for start in range(0, self.size, 127):  # as many as one byte can count
            chunk = self.values[start : start + 127, None]
            for first in range(0, other.size, step):
                rows = other.values[first : first + step]
                signs = (rows > chunk).view(np.int8)
                signs -= (rows < chunk).view(np.int8)
                total += signs.sum(axis=0, dtype=np.int8).sum(axis=0, dtype=np.int32)
        return total


Block = list[tuple[int, Cell]]
"""The (group, cell) pairs of one block, in the order of the groups."""


class Cells:
    """Splits comparisons on one table (rows, features) into cells, and caches the controls'."""

    def __init__(self, values: np.ndarray) -> None:
        self._values = values
        self._control = lru_cache(maxsize=2048)(self._cell)

    def _cell(self, rows: bytes, units: bytes) -> Cell:
        values = self._values.take(np.frombuffer(rows, np.intp), axis=0)
        return Cell(means_by(values, codes(np.frombuffer(units, np.intp))) if units else values)

    def blocks(self, arranged: Arrangement) -> list[Block]:
        """Return the cells of each block."""
        levels = int(arranged.group.max()) + 1
        cell_of_unit = arranged.block * levels + arranged.group
        cell_of_row = cell_of_unit[arranged.unit_of_row]
        order = np.argsort(cell_of_row, kind="stable")
        ends = np.flatnonzero(np.diff(cell_of_row[order], append=-1)) + 1
        adjusted = None if arranged.session is None else arranged.means(self._values)
        is_pooled = len(arranged.rows) > len(arranged.group)
        cells = []
        for start, end in zip([0, *ends[:-1].tolist()], ends.tolist(), strict=True):
            members = order[start:end]
            block, group = divmod(int(cell_of_row[members[0]]), levels)
            if adjusted is not None:
                cell = Cell(adjusted[np.unique(arranged.unit_of_row[members])])
            else:
                units = codes(arranged.unit_of_row[members]).tobytes() if is_pooled else b""
                make_cell = self._cell if group else self._control
                cell = make_cell(arranged.rows[members].tobytes(), units)
            cells.append((block, group, cell))
        return [
            [(group, cell) for _, group, cell in members]
            for _, members in groupby(cells, key=lambda item: item[0])
        ]


@dataclass(frozen=True, eq=False)
class BlockSums:
    """The sufficient statistics for a regression of the values ``y`` on the group ``x``.

    Attributes
    ----------
    size, x, y
        (blocks, features): the number of units, and their means.
    xx, xy, yy
        (features,): sums of products about the means of the blocks.
    """

    size: np.ndarray
    x: np.ndarray
    y: np.ndarray
    xx: np.ndarray
    xy: np.ndarray
    yy: np.ndarray

    @cached_property
    def units(self) -> np.ndarray:
        """The number of units with a value."""
        return self.size.sum(axis=0).astype(int)

    @cached_property
    def df(self) -> np.ndarray:
        """The residual degrees of freedom within blocks."""
        return self.units - np.count_nonzero(self.size, axis=0) - 1


class Totals(NamedTuple):
    """The sums, the number of controls in them, and the controls' mean with blocks weighted."""

    sums: BlockSums
    controls: np.ndarray
    base: np.ndarray


def block_sums(blocks: Sequence[Block], *, is_across: bool = False) -> Totals:
    """Add up the cells. Unless `is_across`, a block counts only where it has several groups."""
    features = len(blocks[0][0][1].count)
    size, x, y = np.empty((3, len(blocks), features))
    xx, xy, yy, base, base_weight = np.zeros((5, features))
    controls = np.zeros(features, int)
    for index, ((first_group, first), *others) in enumerate(blocks):
        count, level, mean, squares = first.count, float(first_group), first.mean, first.squares
        block_xx = np.zeros(features)
        for group, cell in others:  # Chan's update, which does not lose small differences
            fraction = cell.count / np.maximum(count + cell.count, 1)
            weight, dx, dy = count * fraction, group - level, cell.mean - mean
            block_xx += weight * dx**2
            xy += weight * dx * dy
            squares = squares + cell.squares + weight * dy**2
            count, level, mean = count + cell.count, level + fraction * dx, mean + fraction * dy
        is_used = is_across or block_xx > 0
        size[index], x[index], y[index] = count * is_used, level, mean
        yy += squares * is_used
        if first_group == 0:
            controls += first.count * is_used
        if others:
            xx += block_xx
            block_xx *= first.count > 0
            base += first.mean * block_xx
            base_weight += block_xx
    return Totals(BlockSums(size, x, y, xx, xy, yy), controls, base / base_weight)
