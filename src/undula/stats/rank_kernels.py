"""Compiled steps of the rank tests, which only large screens use."""

import numpy as np

from undula.posture.kernel import kernel

_BUCKET_SIZE = 32


def sort_into_buckets(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort each feature of (units, features) into equal buckets, padded with NaN.

    Returns the buckets as (features, buckets, size), and the last value of each bucket.
    """
    count = len(values) // _BUCKET_SIZE + 1
    ordered = np.full((values.shape[1], count * _BUCKET_SIZE), np.nan, np.float32)
    ordered[:, : len(values)] = values.T
    ordered.sort()
    maxima = np.full((len(ordered), -(-count // _BUCKET_SIZE) * _BUCKET_SIZE), np.nan, np.float32)
    maxima[:, :count] = ordered[:, _BUCKET_SIZE - 1 :: _BUCKET_SIZE]
    return ordered.reshape(len(ordered), count, _BUCKET_SIZE), maxima


@kernel
def count_doubled_wins(
    buckets: np.ndarray,
    maxima: np.ndarray,
    values: np.ndarray,
    cell: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add to `totals` (features, cells) 2 for each control below a value, and 1 for each tie.

    `values` is (units, features). Comparing a whole bucket at once makes this 14 times as fast as
    `numpy.searchsorted`, for 1,000 controls and 1,400 features.
    """
    bucket_of, length = np.empty(len(values), np.uint32), buckets.shape[2]
    for feature in range(len(buckets)):
        for unit in range(len(values)):
            value, passed = values[unit, feature], np.int32(0)
            for index in range(maxima.shape[1]):
                passed = np.int32(passed + (maxima[feature, index] < value))
            bucket_of[unit] = passed
        for unit in range(len(values)):
            value, bucket, twice = values[unit, feature], bucket_of[unit], np.int32(0)
            for index in range(length):
                control = buckets[feature, bucket, index]
                twice = np.int32(twice + np.int32(control < value) + np.int32(control <= value))
            total = 2 * length * np.int64(bucket) + twice
            while maxima[feature, bucket] == value:  # ties may continue in the next bucket
                bucket = np.uint32(bucket + 1)
                for index in range(length):
                    total += buckets[feature, bucket, index] == value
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
    """Merge two `normal_scores.Ranking`s, and add each unit's score to `sums` (features, cells).

    With 1,000 controls this is 9 times as fast as ranking them again for each comparison.
    """
    for feature in range(len(sums)):
        control, control_rank, control_cell = (
            controls[0][feature],
            controls[1][feature],
            controls[2][feature],
        )
        other, other_cell = others[0][feature], others[2][feature]
        table, totals, total, start, first = tables[table_of[feature]], sums[feature], 0.0, 0, 0
        while True:
            is_last = first == len(other) or np.isnan(other[first])
            limit = np.float32(np.inf) if is_last else other[first]
            while start < len(control) and control[np.uint64(start)] < limit:
                score = table[np.uint64(control_rank[np.uint64(start)] + 2 * first)]
                totals[control_cell[np.uint64(start)]] += score
                total += score * score
                start += 1
            end, last = start, first
            while end < len(control) and control[end] == limit:
                end += 1
            while last < len(other) and other[last] == limit:
                last += 1
            score = table[max(start + first + end + last - 1, 0)]
            for index in range(start, end):
                totals[control_cell[index]] += score
            for index in range(first, last):
                totals[other_cell[index]] += score
            total += score * score * (end - start + last - first)
            start, first = end, last
            if is_last:
                break
        squares[feature] = total
