"""Distances between midlines, and a consistent orientation from frame to frame."""

import numpy as np


def separation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the mean distance between corresponding points of midlines (..., n, 2)."""
    steps = first - second
    return np.sqrt(steps[..., 0] ** 2 + steps[..., 1] ** 2).mean(axis=-1)


def unoriented_separation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the `separation` of midlines whose heads are not known."""
    return np.minimum(separation(first, second), separation(first, second[..., ::-1, :]))


def sliding_separation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the minimum `separation` of midlines (T, n, 2) over slides along each other.

    At least a quarter of their points must overlap, and short overlaps are penalised.
    """
    count = first.shape[1]
    least = separation(first, second)
    for overlap in range(count // 4, count):
        for ahead, behind in ((first, second), (second, first)):
            apart = separation(ahead[:, -overlap:], behind[:, :overlap])
            least = np.minimum(least, apart * (count / overlap) ** 0.5)
    return least


def consistent_orientation(midlines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which of `midlines` (T, 49, 2) to reverse so that each resembles the one before.

    Also returns how clear each of the T - 1 choices was, from 0 to 1.
    """
    sparse = midlines[:, ::4]
    sparse = sparse - sparse.mean(axis=1, keepdims=True)
    kept, reversed_ = separation(sparse[1:], sparse[:-1]), separation(sparse[1:], sparse[:-1, ::-1])
    turned = np.r_[0, np.cumsum(reversed_ < kept)] % 2 == 1
    return turned, abs(kept - reversed_) / (kept + reversed_ + 1e-9)
