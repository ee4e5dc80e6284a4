"""Normal scores of ranks, for groups that are compared both within days and between them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from undula.stats.cells import Block, BlockSums, Cell

_VALUES_WORTH_COMPILING = 2e7


class Ranking(NamedTuple):
    """(features, units) in order of value, NaN last; twice their ranks from 0; and their cells."""

    values: np.ndarray
    twice_rank: np.ndarray
    cell: np.ndarray


def ranking_of(cells: Sequence[Cell], first_cell: int = 0) -> Ranking:
    """Rank the units of some cells together. Equal values share the mean of their ranks."""
    values = np.ascontiguousarray(np.concatenate([cell.ranked for cell in cells]).T)
    gaps = np.isnan(values)
    if gaps.any():  # NaN would make the sort many times slower
        values = np.minimum(values, np.finfo(np.float32).max)
        order = np.argsort(np.where(gaps, np.inf, values))
    else:
        order = np.argsort(values)
    values.sort()
    places = np.arange(values.shape[1], dtype=np.uint32)
    twice_rank = np.tile(2 * places, (len(values), 1))
    is_new = np.ones((len(values), len(places) + 1), bool)
    is_new[:, 1:-1] = values[:, 1:] != values[:, :-1]
    if (tied := ~is_new.all(axis=1)).any():
        first = np.maximum.accumulate(places * is_new[tied, :-1], axis=1)
        ends = np.where(is_new[tied, 1:], places, len(places))
        twice_rank[tied] = first + np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
    numbers = np.arange(first_cell, first_cell + len(cells), dtype=np.uint32)
    return Ranking(values, twice_rank, numbers.repeat([cell.size for cell in cells])[order])


class NormalScores:
    """Replaces values by the normal quantiles of their ranks (Blom's scores) in comparisons.

    About as many `comparisons` are to be made in all, which decides the quickest way.
    """

    def __init__(self, comparisons: int = 1) -> None:
        self._comparisons = comparisons
        self._controls = lru_cache(maxsize=4)(ranking_of)

    def block_sums(self, blocks: Sequence[Block], of_values: BlockSums) -> BlockSums:
        """Return the sums of the scores, given those of the values.

        Ties and small samples lack some of the squares of a true normal sample. That is counted
        as noise, or else the test would be too sure.
        """
        places = [(group, at, cell) for at, block in enumerate(blocks) for group, cell in block]
        groups, block_of, cells = zip(*sorted(places, key=lambda each: each[:2]), strict=True)
        sums, squares = self.cell_sums(cells[: groups.count(0)], cells[groups.count(0) :])
        totals = np.zeros(of_values.size.shape)
        for at, own in zip(block_of, sums, strict=True):
            totals[at] += own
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
            from undula.stats.rank_search import merged_score_sums

            sums, squares = np.zeros((features, len(cells))), np.empty(features)
            known, added = self._controls(controls), ranking_of(others, len(controls))
            merged_score_sums(known[:], added[:], tables, table_of, sums, squares)
            return np.ascontiguousarray(sums.T), squares
        _, twice_rank, cell = ranking_of(cells)
        scores = tables.take(twice_rank + 2 * units * table_of[:, None])
        places = cell * np.intp(features) + np.arange(features)[:, None]
        totals = np.bincount(places.ravel(), scores.ravel(), len(cells) * features)
        return totals.reshape(len(cells), features), np.einsum("fu,fu->f", scores, scores)


@lru_cache(maxsize=512)
def _scores(count: int) -> np.ndarray:
    """Return the score of each whole and half rank."""
    return scipy.special.ndtri((np.arange(2 * count - 1) / 2 + 0.625) / (count + 0.25))
