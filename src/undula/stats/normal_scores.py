"""Normal scores of ranks, for groups that are compared both within days and between them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from undula.stats.cells import Block, BlockSums, Cell
from undula.stats.grouping import doubled_ranks
from undula.stats.rank_kernels import merged_score_sums

_VALUES_WORTH_COMPILING = 2e7


class Ranking(NamedTuple):
    """(features, units): sorted values with NaN last, their `doubled_ranks`, and their cells."""

    values: np.ndarray
    doubled_rank: np.ndarray
    cell: np.ndarray


def ranking_of(cells: Sequence[Cell], first_cell: int = 0) -> Ranking:
    """Rank the units of some cells together. Equal values share the mean of their ranks."""
    values = np.ascontiguousarray(np.concatenate([cell.values for cell in cells]).T)
    missing = np.isnan(values)
    if missing.any():  # NaN would make the sort many times slower
        values = np.minimum(values, np.finfo(np.float32).max)
        order = np.argsort(np.where(missing, np.inf, values))
    else:
        order = np.argsort(values)
    values.sort()
    numbers = np.arange(first_cell, first_cell + len(cells), dtype=np.uint32)
    cell_of_unit = numbers.repeat([cell.size for cell in cells])
    return Ranking(values, doubled_ranks(values), cell_of_unit[order])


class NormalScores:
    """Replaces values by the normal quantiles of their ranks (Blom's scores) in comparisons.

    `comparisons` is the total number expected, which decides whether compiling is worthwhile.
    """

    def __init__(self, comparisons: int = 1) -> None:
        self._comparisons = comparisons
        self._controls = lru_cache(maxsize=4)(ranking_of)

    def block_sums(self, blocks: Sequence[Block], of_values: BlockSums) -> BlockSums:
        """Return the sums of the scores, given those of the values.

        With ties or few units, the scores vary less than a normal sample. The shortfall is added
        to the residual, or else the p-values would be too small.
        """
        entries = [
            (group, index, cell) for index, block in enumerate(blocks) for group, cell in block
        ]
        groups, block_of, cells = zip(*sorted(entries, key=lambda entry: entry[:2]), strict=True)
        sums, squares = self.cell_sums(cells[: groups.count(0)], cells[groups.count(0) :])
        totals = np.zeros(of_values.size.shape)
        for index, cell_sum in zip(block_of, sums, strict=True):
            totals[index] += cell_sum
        y = totals / np.maximum(of_values.size, 1)
        xy = np.array(groups, float) @ sums - np.einsum("bf,bf->f", of_values.x, totals)
        centring = totals.sum(axis=0) ** 2 / of_values.units
        squares = np.maximum(squares, of_values.units - 1 + centring)
        return replace(of_values, y=y, xy=xy, yy=squares - np.einsum("bf,bf->f", y, totals))

    def cell_sums(
        self, controls: tuple[Cell, ...], others: tuple[Cell, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's sum of scores as (cells, features), and the sum of all squares."""
        cells = (*controls, *others)
        counts, table_of = np.unique(sum(cell.count for cell in cells), return_inverse=True)
        units, features = sum(cell.size for cell in cells), len(table_of)
        tables = np.zeros((len(counts), 2 * units))
        for table, count in zip(tables, counts.tolist(), strict=True):
            table[: max(2 * count - 1, 0)] = _scores(count)
        if controls and self._comparisons * units * features > _VALUES_WORTH_COMPILING:
            sums, squares = np.zeros((features, len(cells))), np.empty(features)
            known, added = self._controls(controls), ranking_of(others, len(controls))
            merged_score_sums(known[:], added[:], tables, table_of, sums, squares)
            return np.ascontiguousarray(sums.T), squares
        _, doubled_rank, cell = ranking_of(cells)
        scores = tables.take(doubled_rank + 2 * units * table_of[:, None])
        bins = cell * np.intp(features) + np.arange(features)[:, None]
        totals = np.bincount(bins.ravel(), scores.ravel(), len(cells) * features)
        return totals.reshape(len(cells), features), np.einsum("fu,fu->f", scores, scores)


@lru_cache(maxsize=512)
def _scores(count: int) -> np.ndarray:
    """Return the score of each whole and half rank."""
    return scipy.special.ndtri((np.arange(2 * count - 1) / 2 + 0.625) / (count + 0.25))
