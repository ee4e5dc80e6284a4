"""Compiled steps of the rank tests. Only large studies load this."""

import numpy as np

from undula.posture.kernel import kernel

_SHELF = 32


def shelved(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort each feature of (units, features) onto shelves; return those and each one's last value.

    They are (features, shelves, shelf) and (features, a multiple of the shelf), and end in NaN.
    """
    count = len(values) // _SHELF + 1
    ordered = np.full((values.shape[1], count * _SHELF), np.nan, np.float32)
    ordered[:, : len(values)] = values.T
    ordered.sort()
    lasts = np.full((len(ordered), -(-count // _SHELF) * _SHELF), np.nan, np.float32)
    lasts[:, :count] = ordered[:, _SHELF - 1 :: _SHELF]
    return ordered.reshape(len(ordered), count, _SHELF), lasts


@kernel
def twice_won(
    shelves: np.ndarray, lasts: np.ndarray, values: np.ndarray, cell: np.ndarray, totals: np.ndarray
) -> None:
    """Count two for each control below a value and one for an equal one, into (features, cells).

    `values` is (units, features). Whole shelves are compared at once, which beats a binary search.
    """
    firsts, length = np.empty(len(values), np.uint32), shelves.shape[2]
    for feature in range(len(shelves)):
        for unit in range(len(values)):
            value, passed = values[unit, feature], np.int32(0)
            for place in range(lasts.shape[1]):
                passed = np.int32(passed + (lasts[feature, place] < value))
            firsts[unit] = passed
        for unit in range(len(values)):
            value, shelf, twice = values[unit, feature], firsts[unit], np.int32(0)
            for place in range(length):
                control = shelves[feature, shelf, place]
                twice = np.int32(twice + np.int32(control < value) + np.int32(control <= value))
            total = 2 * length * np.int64(shelf) + twice
            while lasts[feature, shelf] == value:  # a tie may go on
                shelf = np.uint32(shelf + 1)
                for place in range(length):
                    total += shelves[feature, shelf, place] == value
            totals[feature, cell[unit]] += total


@kernel
def merged_score_sums(
    controls: tuple[np.ndarray, np.ndarray, np.ndarray],
    others: tuple[np.ndarray, np.ndarray, np.ndarray],
    tables: np.ndarray,
    table_of: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Merge two `across_days.Ranking`s, and add each unit's score to (features, cells) `sums`."""
    for feature in range(len(sums)):
        own, own_rank, own_cell = controls[0][feature], controls[1][feature], controls[2][feature]
        theirs, their_cell = others[0][feature], others[2][feature]
        table, totals, total, at, first = tables[table_of[feature]], sums[feature], 0.0, 0, 0
        while True:
            is_over = first == len(theirs) or np.isnan(theirs[first])
            limit = np.float32(np.inf) if is_over else theirs[first]
            while at < len(own) and own[np.uint64(at)] < limit:
                score = table[np.uint64(own_rank[np.uint64(at)] + 2 * first)]
                totals[own_cell[np.uint64(at)]] += score
                total += score * score
                at += 1
            end, last = at, first
            while end < len(own) and own[end] == limit:
                end += 1
            while last < len(theirs) and theirs[last] == limit:
                last += 1
            score = table[max(at + first + end + last - 1, 0)]
            for place in range(at, end):
                totals[own_cell[place]] += score
            for place in range(first, last):
                totals[their_cell[place]] += score
            total += score * score * (end - at + last - first)
            at, first = end, last
            if is_over:
                break
        squares[feature] = total


@kernel
def apply_factor(chances: np.ndarray, stride: int, shift: int, scale: float) -> None:
    """Do what `rank_null._apply_factor` does, several times as fast."""
    for start in range(stride, len(chances), stride):
        above, row = chances[start - stride : start], chances[start : start + stride]
        for place in range(len(row)):
            row[place] += above[place]
    # From the end, so that each value is still there when it is needed.
    for end in range(len(chances), shift, -shift):
        start = max(end - shift, shift)
        above, row = chances[start - shift : end - shift], chances[start:end]
        for place in range(len(row)):
            row[place] -= above[place]
    for place in range(len(chances)):
        chances[place] *= scale
