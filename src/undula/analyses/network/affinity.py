"""Affinity propagation (Frey and Dueck 2007).

At 300 groups this is about 10 times as fast as scikit-learn's, and it runs once per bootstrap.
"""

import numpy as np

from undula.posture.kernel import kernel

_DAMPING = 0.9
_MAX_ITERATIONS = 1000
_CONVERGED_AFTER = 100
_TIE_BREAK = 1e-4


def affinity_propagation(similarity: np.ndarray) -> np.ndarray:
    """Return the exemplar of each item, given a symmetric matrix of similarities.

    The preference is the median similarity; the diagonal is not read. Two items that would serve
    each other equally well make the messages oscillate, so later items are very slightly
    preferred. Callers put the items in an order that does not depend on their names.
    """
    items = len(similarity)
    between = similarity[~np.tri(items, dtype=bool)]
    preference = np.median(between)
    # Neither an offset nor a scale matters, and 32-bit floats are most precise near zero.
    spread = np.abs(between - preference).mean() or 1
    scaled = ((similarity - preference) / spread).astype(np.float32, order="C")
    np.fill_diagonal(scaled, _TIE_BREAK * (1 + np.arange(items) / items))
    evidence = np.zeros(items, np.float32)
    _pass_messages(scaled, np.zeros_like(scaled), np.zeros_like(scaled), evidence)
    return _assign(scaled, np.flatnonzero((evidence > 0) | (evidence == evidence.max())))


@kernel
def _pass_messages(
    similarity: np.ndarray,
    responsibility: np.ndarray,
    availability: np.ndarray,
    evidence: np.ndarray,
) -> None:
    """Find each item's `evidence` for being an exemplar, iterating until the exemplars converge.

    A row holds the messages of one candidate, so that one sweep updates both kinds, and also finds
    each item's two best candidates for the next.
    """
    items, unchanged = len(similarity), 0
    zero, kept, step = np.float32(0), np.float32(_DAMPING), np.float32(1 - _DAMPING)
    offers, bests = np.empty((2, 2, items), np.float32), np.zeros((2, items), np.int32)
    for iteration in range(_MAX_ITERATIONS + 1):  # the first only finds the best candidates
        now = iteration % 2
        first, second, best = offers[now, 0], offers[now, 1], bests[now]
        next_first, next_second, next_best = offers[1 - now, 0], offers[1 - now, 1], bests[1 - now]
        for i in range(items):
            next_first[i], next_second[i] = -np.inf, -np.inf
        has_changed, has_exemplar = False, False
        for k in range(items):
            alike, wanted, available = similarity[k], responsibility[k], availability[k]
            if iteration:
                support = zero
                for i in range(items):
                    one, other = first[i], second[i]
                    rival = other if best[i] == np.int32(k) else one
                    wanted[i] = kept * wanted[i] + step * (alike[i] - rival)
                    support += max(wanted[i], zero)
                support -= max(wanted[k], zero)
                own, total = kept * available[k] + step * support, support + wanted[k]
                for i in range(items):
                    offered = min(total - max(wanted[i], zero), zero)
                    available[i] = kept * available[i] + step * offered
                available[k] = own
                has_changed |= (own + wanted[k] > 0) != (evidence[k] > 0)
                evidence[k] = own + wanted[k]
                has_exemplar |= evidence[k] > 0
            for i in range(items):
                value, before = available[i] + alike[i], next_first[i]
                next_second[i] = max(next_second[i], min(before, value))
                next_best[i] += np.int32(value > before) * (np.int32(k) - next_best[i])
                next_first[i] = max(before, value)
        unchanged = unchanged + 1 if has_exemplar and not has_changed else 0
        if unchanged >= _CONVERGED_AFTER:
            return


def _assign(similarity: np.ndarray, exemplars: np.ndarray) -> np.ndarray:
    """Give each item its most similar exemplar, after centring each exemplar in its cluster."""

    def nearest(among: np.ndarray) -> np.ndarray:
        chosen = among[similarity[:, among].argmax(axis=1)]
        chosen[among] = among
        return chosen

    clusters = nearest(exemplars)
    total = np.sum(similarity, axis=0, where=clusters[:, None] == clusters)
    return nearest(np.where(clusters == exemplars[:, None], total, -np.inf).argmax(axis=1))
