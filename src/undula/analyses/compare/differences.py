"""Every group against its control on every feature, corrected as one family."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from undula.analyses.compare.multivariate import (
    Components,
    principal_components,
    whole_profile_tests,
)
from undula.stats import t_tests
from undula.stats.contrasts import Contrast
from undula.stats.design import Design
from undula.stats.feature_tests import MEASURES, FeatureTester, Test, allows_t_test
from undula.stats.multiple import ALPHA, benjamini_hochberg

_CONTRASTS_PER_BATCH = 16
_MIN_FEATURES_FOR_SPREAD = 10


@dataclass(frozen=True, eq=False)
class Differences:
    """The outcome of `find_differences`. Arrays have a row per contrast.

    Attributes
    ----------
    measures
        (contrasts, measures, features), as in `MEASURES`.
    p, q
        (contrasts, features); NaN where a feature is missing or constant.
    tests
        (contrasts, features): the name of the test that gave each `p`.
    counts
        (contrasts, 2, features): the units with a value in the group, and in the control.
    smallest_p
        The smallest p-value that each contrast's design allows; 0 with a t-test.
    has_unequal_spread, is_confounded
        Whether each contrast's tests allowed for unequal spread, and whether any were withheld.
    """

    contrasts: Sequence[Contrast]
    measures: np.ndarray
    p: np.ndarray
    q: np.ndarray
    tests: np.ndarray
    counts: np.ndarray
    smallest_p: np.ndarray
    has_unequal_spread: np.ndarray
    is_confounded: np.ndarray
    alpha: float
    discarded: int = 0

    def measure(self, name: str) -> np.ndarray:
        """Return one of `MEASURES` as (contrasts, features)."""
        return self.measures[:, MEASURES.index(name)]

    @cached_property
    def hits(self) -> np.ndarray:
        """Which features of which contrasts are significant."""
        return self.q < self.alpha

    @cached_property
    def group_q(self) -> np.ndarray:
        """Simes's p-value of each contrast's features together, corrected over the contrasts."""
        tests = (~np.isnan(self.p)).sum(axis=1) + self.discarded
        least = np.fmin.reduce(np.sort(self.p) / np.arange(1, self.p.shape[1] + 1), axis=1)
        return benjamini_hochberg(np.minimum(least * tests, 1))

    @cached_property
    def differs(self) -> np.ndarray:
        """Which contrasts differ. When others have strong effects, a few hits arise by chance."""
        return self.hits.any(axis=1) & (self.group_q < self.alpha)


@dataclass(frozen=True, eq=False)
class Overall:
    """The test of each contrast's whole profile; NaN for trends."""

    components: Components
    distance: np.ndarray
    p: np.ndarray
    q: np.ndarray


def find_differences(
    values: np.ndarray,
    contrasts: Sequence[Contrast],
    *,
    whole_table: np.ndarray | None = None,
    withheld: np.ndarray | None = None,
    test: Test = "auto",
    alpha: float = ALPHA,
    discarded: int = 0,
    jobs: int = 1,
) -> Differences:
    """Test (rows, features) under each contrast, and control the false discovery rate over all.

    Parameters
    ----------
    whole_table
        All the features, if `values` has only some, so that no p-value depends on that choice.
    withheld
        (contrasts, features): which get an effect size, but no test.
    discarded
        If the features were selected on these rows, how many others to correct for too.
    """
    whole_table = values if whole_table is None else whole_table
    tester = FeatureTester(np.ascontiguousarray(values), test=test, comparisons=len(contrasts))
    shape = (len(contrasts), values.shape[1])
    # Each measure is contiguous, so that the table of millions of tests needs no copy of it.
    measures, p = np.empty((len(MEASURES), *shape)).swapaxes(0, 1), np.empty(shape)
    tests, counts = np.empty(shape, object), np.empty((shape[0], 2, shape[1]), np.int32)
    is_unequal = np.zeros(len(contrasts), bool)

    def test_batch(indices: np.ndarray) -> None:
        batch = tester([contrasts[index].arranged for index in indices])
        for index, found in zip(indices, batch, strict=True):
            if test == "auto" and _may_differ_in_spread(whole_table, contrasts[index]):
                is_unequal[index] = True
                found = tester.allowing_for_spread(found, contrasts[index].shuffled)
            measures[index], counts[index] = found.measures, found.counts
            p[index], tests[index] = found.p, found.tests

    batches = np.array_split(
        np.arange(len(contrasts)), max(len(contrasts) // _CONTRASTS_PER_BATCH, jobs)
    )
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(test_batch, batches))
    withheld = np.zeros(shape, bool) if withheld is None else withheld
    p[withheld], is_confounded = np.nan, np.logical_or.reduce(withheld, axis=1)
    tests[np.isnan(p)] = ""
    is_tested = ~np.isnan(p).all(axis=1)
    smallest = np.array([each.arranged.smallest_p for each in contrasts])
    if test == "auto":
        smallest[[allows_t_test(each.arranged) for each in contrasts]] = 0
    elif test == "mixed":
        smallest[is_tested] = 0
    q = benjamini_hochberg(p, untested=discarded * int(is_tested.sum()))
    return Differences(
        contrasts=contrasts,
        measures=measures,
        p=p,
        q=q,
        tests=tests,
        counts=counts,
        smallest_p=smallest,
        has_unequal_spread=is_unequal,
        is_confounded=is_confounded,
        alpha=alpha,
        discarded=discarded,
    )


def _may_differ_in_spread(values: np.ndarray, contrast: Contrast) -> bool:
    """Return whether the variances differ, or may do so unnoticed in groups of unequal size."""
    arranged = contrast.shuffled
    if contrast.over or np.bincount(arranged.group, minlength=2).min() < 2:
        return False
    if values.shape[1] < _MIN_FEATURES_FOR_SPREAD and not t_tests.has_similar_sizes(arranged):
        return True
    return t_tests.has_unequal_spread(values, arranged)


def compare_profiles(
    values: np.ndarray,
    design: Design,
    found: Differences,
    *,
    seed: int = 0,
) -> Overall:
    """Test all features together, once for each group.

    There is no test of features that were selected to differ, of a contrast that is confounded,
    or where a smaller group's greater spread would pass for a distance.
    """
    contrasts = found.contrasts
    pairs = [index for index, each in enumerate(contrasts) if not each.over]
    arranged = [contrasts[index].shuffled for index in pairs]
    is_blocked = all(each.block_name or not len(each.rows) for each in arranged)
    components = principal_components(values, design.days if is_blocked else None, seed=seed)
    distance, p = np.full((2, len(contrasts)), np.nan)
    if not found.discarded:
        distance[pairs], p[pairs] = whole_profile_tests(components.scores, arranged, seed=seed)
    is_unbalanced = np.array([not t_tests.has_similar_sizes(each.shuffled) for each in contrasts])
    p[found.is_confounded | (found.has_unequal_spread & is_unbalanced)] = np.nan
    return Overall(components, distance, p, benjamini_hochberg(p))


def ranking(found: Differences, overall: Overall) -> list[int]:
    """Return the contrasts other than trends, those that differ the most first."""
    order = np.lexsort((-np.nan_to_num(overall.distance), -found.hits.sum(axis=1), ~found.differs))
    return [index for index in order.tolist() if not found.contrasts[index].over]
