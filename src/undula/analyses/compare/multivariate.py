"""Whether a group differs from its control in all features together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undula.stats.cleaning import fit_cleaning
from undula.stats.design import Arrangement
from undula.stats.grouping import means_by

COMPONENTS = 64
_MAX_MISSING = 0.25
_MAX_Z = 4  # so that one wild value does not become a component of its own
_SCREENING_PERMUTATIONS = 199
_MAX_DRAWN_EXACTLY = 100
_ENTRIES_AT_ONCE = 4_000_000


@dataclass(frozen=True, eq=False)
class Components:
    """The principal components of the z-scores, found without regard to groups.

    Attributes
    ----------
    scores, variance_fractions
        (rows, components), and each component's fraction of the variance.
    is_centred
        Whether each day's mean was subtracted first.
    """

    scores: np.ndarray
    variance_fractions: np.ndarray
    is_centred: bool


def principal_components(
    values: np.ndarray, days: np.ndarray | None = None, *, seed: int = 0
) -> Components:
    """Return the leading components of (rows, features), by a randomised decomposition."""
    scores = fit_cleaning(values, max_missing=_MAX_MISSING).apply(values, np.float32)
    np.clip(scores, -_MAX_Z, _MAX_Z, out=scores)
    for day in [slice(None)] if days is None else (days == each for each in np.unique(days)):
        scores[day] -= scores[day].mean(axis=0)
    count = min(COMPONENTS, *scores.shape)
    probe = np.random.default_rng(seed).standard_normal((len(scores), count), np.float32)
    basis = np.linalg.qr((probe.T @ scores).T)[0]
    basis = np.linalg.qr(((scores @ basis).T @ scores).T)[0]
    reduced = (scores @ basis).astype(float)
    variances, axes = np.linalg.eigh(reduced.T @ reduced)
    total = np.einsum("ij,ij->i", scores, scores).sum(dtype=float)
    return Components(reduced @ axes[:, ::-1], variances[::-1] / (total or 1), days is not None)


def whole_profile_tests(
    scores: np.ndarray, comparisons: Sequence[Arrangement], *, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's distance from its control, and its permutation p-value.

    The distance is between the means, as a multiple of that between shuffled groups. Groups with
    a small p-value are permuted again, often enough for it to survive the correction.
    """
    distance, p = np.full((2, len(comparisons)), np.nan)

    def test(index: int, count: int) -> None:
        random = np.random.default_rng([seed, index, count])
        observed, shuffled = _shuffled(scores, comparisons[index], count, random)
        if shuffled.any():
            distance[index] = np.sqrt(observed / shuffled.mean())
            found = (1 + (shuffled >= observed * (1 - 1e-4)).sum()) / (1 + count)
            p[index] = max(found, np.exp(-comparisons[index].log_count))

    for index, arranged in enumerate(comparisons):
        if len(arranged.rows):
            test(index, _SCREENING_PERMUTATIONS)
    extreme_count = max((p < 0.006).sum(), 1)
    count = max(999, min(9_999, 20_000 // max(len(p), 1)), 100 * len(p) // extreme_count)
    for index in np.flatnonzero(p < 0.1).tolist():
        test(index, count if p[index] < 0.02 else min(count, 999))
    return distance, p


def _shuffled(
    scores: np.ndarray, arranged: Arrangement, count: int, random: np.random.Generator
) -> tuple[float, np.ndarray]:
    """Return the squared length of the group's summed scores, and that of `count` random draws."""
    order = np.argsort(arranged.block, kind="stable")
    block, group = arranged.block[order], arranged.group[order]
    units = arranged.means(scores)[order]
    units = (units - means_by(units, block)[block]).astype(np.float32)
    # Scores sum to zero in a block, so it is enough to sum the smaller side.
    chosen = group == (2 * group.sum() <= len(group))
    observed = float((units[chosen].sum(axis=0, dtype=float) ** 2).sum())
    sizes, drawn = np.bincount(block), np.bincount(block, chosen)
    if np.minimum(drawn, sizes - drawn).sum() > _MAX_DRAWN_EXACTLY:
        # The sum of so many bounded scores is normal, with the covariance of sampling without
        # replacement.
        weighted = units * np.sqrt(drawn * (sizes - drawn) / (sizes * (sizes - 1)))[block, None]
        variances = np.linalg.eigvalsh(weighted.T @ weighted).clip(0)
        return observed, random.standard_normal((count, len(variances))) ** 2 @ variances
    ends = np.cumsum(sizes)
    slots = np.arange(len(block)) - (ends - sizes)[block]
    slots = np.flatnonzero(slots < drawn[block])
    lengths = []
    at_once = max(_ENTRIES_AT_ONCE // len(units), 1)
    for start in range(0, count, at_once):
        draws = min(at_once, count - start)
        remaining = np.repeat(np.arange(len(units), dtype=np.min_scalar_type(len(units))), draws)
        total = np.zeros((draws, units.shape[1]), np.float32)
        picks = random.random((len(slots), draws)) * (ends[block[slots]] - slots)[:, None]
        picks = (picks.astype(int) + slots[:, None]) * draws + np.arange(draws)
        # Fisher and Yates's shuffle, stopped when enough are drawn.
        for slot, picked in zip(slots.tolist(), picks, strict=True):
            total += units.take(remaining.take(picked), axis=0)
            remaining[picked] = remaining[slot * draws : (slot + 1) * draws]
        lengths.append(np.einsum("ij,ij->i", total, total))
    return observed, np.concatenate(lengths)
