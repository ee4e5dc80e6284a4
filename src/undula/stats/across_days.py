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
    is_new = np.ones((len(across), len(values) + 1), bool)
    is_new[:, 1:-1] = ordered[:, 1:] != ordered[:, :-1]
    first = np.maximum.accumulate(places * is_new[:, :-1], axis=1)
    last = np.minimum.accumulate(np.where(is_new[:, 1:], places, len(places))[:, ::-1], axis=1)
    known = ~np.isnan(ordered)
    counts = known.sum(axis=1, keepdims=True)
    own = np.where(known, ndtri(((first + last[:, ::-1]) / 2 + 0.625) / (counts + 0.25)), 0)
    own = (own - own.sum(axis=1, keepdims=True) / counts.clip(1)) * known
    scores = np.empty(across.shape)
    np.put_along_axis(scores, order, np.where(known, own, np.nan), axis=1)
    return scores.T, (counts[:, 0] - 1 - np.einsum("ij,ij->i", own, own)).clip(0)


def block_sums(values: np.ndarray, arranged: Arrangement, noise: np.ndarray | int = 0) -> BlockSums:
    """Return the sums of (units, features), with `noise` added to the squares within blocks."""
    known, block = ~np.isnan(values), arranged.block
    summing = (block == np.arange(block.max() + 1)[:, None]).astype(float)
    size = summing @ known
    x, y = arranged.group[:, None] * known * 1.0, np.where(known, values, 0)
    mean_x, mean_y = (summing @ each / size.clip(1) for each in (x, y))
    x, y = (x - mean_x[block]) * known, (y - mean_y[block]) * known
    xx, xy, yy = (np.einsum("ij,ij->j", a, b) for a, b in ((x, x), (x, y), (y, y)))
    return BlockSums(size, mean_x, mean_y, xx, xy, yy + noise)
