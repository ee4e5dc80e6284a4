"""Groups that share only some days, compared both within those and between all days."""

import numpy as np
from scipy.special import ndtri

from undula.stats.design import Arrangement
from undula.stats.mixed import BlockSums


def normal_scores(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Replace each column's values by the normal quantiles of their ranks (Blom's scores).

    Also return the sum of squares that they lack against a true normal sample. Ties and small
    samples lose some, and a test that did not count it as noise would be too sure.
    """
    across = np.ascontiguousarray(values.T)
    order, places = np.argsort(across, axis=1), np.arange(len(values))
    ordered = np.take_along_axis(across, order, axis=1)
    known = ~np.isnan(ordered)
    counts = known.sum(axis=1, keepdims=True)
    sizes, size_of = np.unique(counts[:, 0], return_inverse=True)
    own = ndtri((places + 0.625) / (sizes[:, None] + 0.25))[size_of]
    is_new = np.ones((len(across), len(values) + 1), bool)
    is_new[:, 1:-1] = ordered[:, 1:] != ordered[:, :-1]
    if (tied := ~is_new.all(axis=1)).any():
        first = np.maximum.accumulate(places * is_new[tied, :-1], axis=1)
        ends = np.where(is_new[tied, 1:], places, len(places))
        last = np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
        shared = np.where(
            known[tied], ndtri(((first + last) / 2 + 0.625) / (counts[tied] + 0.25)), 0
        )
        own[tied] = shared - shared.sum(axis=1, keepdims=True) / counts[tied]
    own[~known] = 0
    scores = np.empty(across.shape)
    np.put_along_axis(scores, order, np.where(known, own, np.nan), axis=1)
    return scores.T, (counts[:, 0] - 1 - np.einsum("ij,ij->i", own, own)).clip(0)


def block_sums(values: np.ndarray, arranged: Arrangement, noise: np.ndarray | int = 0) -> BlockSums:
    """Return the sums of (units, features), with `noise` added to the squares within blocks."""
    missing, block, group = np.isnan(values), arranged.block, arranged.group
    summing = (block == np.arange(block.max() + 1)[:, None]).astype(float)
    known, y = 1.0 - missing, np.where(missing, 0, values)
    size, total_x = summing @ known, (summing * group) @ known
    mean_x, mean_y = total_x / size.clip(1), summing @ y / size.clip(1)
    y -= mean_y[block]
    y *= known
    xx = group**2 @ known - np.einsum("bf,bf->f", total_x, mean_x)
    return BlockSums(size, mean_x, mean_y, xx, group @ y, np.einsum("ij,ij->j", y, y) + noise)
