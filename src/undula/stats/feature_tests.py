"""Effect sizes and p-values for all features of a comparison, by the test that suits the design."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Literal

import numpy as np
from scipy.special import stdtr, stdtrit

from undula.stats import t_tests
from undula.stats.cells import Block, BlockSums, Cell, Cells, block_sums
from undula.stats.design import Arrangement
from undula.stats.mixed import AveragedFits, mixed_p_values
from undula.stats.normal_scores import NormalScores
from undula.stats.rank_distribution import p_values, van_elteren_weights

Test = Literal["auto", "permutation", "mixed"]

MEASURES = (
    *("effect", "effect_low", "effect_high", "difference", "mean", "control_mean"),
    *("difference_low", "difference_high", "observed_mean", "observed_control_mean"),
)
"""The first two means allow for blocks, as the difference does. The observed ones do not."""

_DIFFERENCE, _LOW, _HIGH = map(MEASURES.index, ("difference", "difference_low", "difference_high"))

# The names of the tests, as the tables give them.
WILCOXON, VAN_ELTEREN, JONCKHEERE = "Wilcoxon rank-sum", "van Elteren", "Jonckheere-Terpstra"
STUDENT, BLOCKED_T, SLOPE_T = "Student t", "t within blocks", "t of the slope"
WELCH, HSU = "Welch t", "Hsu t"
MIXED, BAYESIAN = "linear mixed model", "Bayesian mixed model"
APPROXIMATE, ON_LOGS, ON_SCORES = ", normal approximation", " on logarithms", " on normal scores"

_FINE_P = 1e-5  # a p-value that is significant on its own among 5,000 features
_COARSE_P = 1e-3  # six units against six cannot reach this by ranks

_Wins = dict[tuple[Cell, Cell], np.ndarray]


@dataclass(frozen=True, eq=False)
class FeatureTests:
    """The results of one comparison, with an entry per feature.

    Attributes
    ----------
    measures
        (measures, features), as in `MEASURES`.
    p, tests
        The p-value, and the name of the test that gave it.
    counts
        (2, features): the units with a value in the group, and in the control.
    """

    measures: np.ndarray
    p: np.ndarray
    tests: np.ndarray
    counts: np.ndarray


def allows_t_test(arranged: Arrangement) -> bool:
    """Return whether there are too few units for ranks to be decisive, but enough for a t-test."""
    sizes = np.bincount(arranged.group, minlength=2)
    has_enough = min(sizes[0], sizes[1:].sum()) >= t_tests.MIN_UNITS
    return has_enough and arranged.smallest_p > _FINE_P and not arranged.is_across


class FeatureTester:
    """Tests comparisons on one table (rows, features), reusing the work on shared controls.

    `comparisons` is the total number expected, which decides whether compiling is worthwhile.
    """

    def __init__(self, values: np.ndarray, *, test: Test = "auto", comparisons: int = 1) -> None:
        self._values, self._cells, self._features = values, Cells(values), values.shape[1]
        self._mixed, self._is_auto = test == "mixed", test == "auto"
        self._comparisons, self._scores = comparisons, NormalScores(comparisons)

    def __call__(self, comparisons: Sequence[Arrangement]) -> list[FeatureTests]:
        """Test group 1 against group 0 in each; with more groups, for a trend along their codes."""
        blocks = [self._cells.blocks(one) if len(one.rows) else [] for one in comparisons]
        higher_cells = defaultdict(list)
        for arranged, its_blocks in zip(comparisons, blocks, strict=True):
            for block in [] if self._mixed or arranged.is_across else its_blocks:
                for (_, lower), (_, upper) in combinations(block, 2):
                    higher_cells[lower].append(upper)
        wins: _Wins = {}
        for lower, uppers in higher_cells.items():
            counts = lower.net_wins(uppers, comparisons=self._comparisons)
            wins.update(zip(product([lower], uppers), counts, strict=True))
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            return [self._test(*pair, wins) for pair in zip(comparisons, blocks, strict=True)]

    def allowing_for_spread(self, result: FeatureTests, arranged: Arrangement) -> FeatureTests:
        """Give each feature the larger of its p-value and that of Hsu's test.

        The interval of the difference is likewise the wider of the two.
        """
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            units = arranged.means(self._values)
            difference, error, df = t_tests.welch_difference(units, arranged, hsu=True)
            hsu, margin = 2 * stdtr(df, -abs(difference) / error), _t_quantile(df) * error
        measures = result.measures.copy()
        measures[_LOW] = np.fmin(measures[_LOW], measures[_DIFFERENCE] - margin)
        measures[_HIGH] = np.fmax(measures[_HIGH], measures[_DIFFERENCE] + margin)
        is_larger = hsu > result.p
        p, tests = np.where(is_larger, hsu, result.p), _choose_name(is_larger, HSU, result.tests)
        return replace(result, measures=measures, p=p, tests=tests)

    def _test(self, arranged: Arrangement, blocks: list[Block], wins: _Wins) -> FeatureTests:
        if not blocks:
            empty = np.full((len(MEASURES) + 1, self._features), np.nan)
            tests = np.full(self._features, "", object)
            return FeatureTests(empty[1:], empty[0], tests, np.zeros((2, self._features), int))
        sums, controls, base = block_sums(blocks, is_across=arranged.is_across)
        counts = np.array([sums.units - controls, controls])
        observed = _observed_means(blocks)
        if arranged.is_across:
            measures, p = self._across_blocks(blocks, sums, arranged)
            tests = np.full(len(p), BAYESIAN if self._mixed else BAYESIAN + ON_SCORES, object)
            return FeatureTests(np.vstack([measures, observed]), p, tests, counts)
        if self._mixed:
            p, tests = mixed_p_values(sums), np.full(self._features, MIXED, object)
        else:
            p, tests = _rank_test(blocks, wins, arranged)
        if self._is_auto and allows_t_test(arranged):
            self._use_t_tests(arranged, p, tests, counts.min(axis=0) >= t_tests.MIN_UNITS)
        p = np.where(sums.yy > _rounding(sums, base), p, np.nan)
        measures = np.vstack([_measures_within_blocks(sums, base), observed])
        return FeatureTests(measures, p, tests, counts)

    def _use_t_tests(
        self, arranged: Arrangement, p: np.ndarray, tests: np.ndarray, has_enough: np.ndarray
    ) -> None:
        """Overwrite a rank test's `p` and `tests` where there are too few units for ranks."""
        # Ranks resist outliers and skew. If there are enough units for them, the t-test is only
        # used for features in which the groups do not overlap at all.
        is_for_all = arranged.smallest_p > _COARSE_P and t_tests.has_similar_sizes(arranged)
        columns = np.flatnonzero(has_enough & (is_for_all | (p < 1.001 * arranged.smallest_p)))
        if len(columns):
            t_p, names = _t_test(arranged.means(self._values, columns), arranged)
            is_used = ~np.isnan(t_p) if is_for_all else t_p < p[columns]
            p[columns[is_used]], tests[columns[is_used]] = t_p[is_used], names[is_used]

    def _across_blocks(
        self, blocks: list[Block], sums: BlockSums, arranged: Arrangement
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit a mixed model to the values; unless `mixed`, p is that of their normal scores."""
        model = AveragedFits(sums, len(arranged.group) / len(blocks))
        fits = model.fits
        difference, base, variance = map(model.mean, (fits.slope, fits.base, fits.variance))
        error = model.mean(fits.variance / fits.information + (fits.slope - difference) ** 2)
        within = sums.yy - np.where(sums.xx > 1e-9, sums.xy**2 / sums.xx, 0)
        has_spread = (sums.df > 1) & (within > _rounding(sums, base) + 1e-14 * sums.yy)
        spread = np.sqrt(np.where(has_spread, variance, np.nan))
        measures = _measures(difference, base, spread, error / variance, sums.df)
        if self._mixed:
            p = model.p_values()
        else:
            scores = self._scores.block_sums(blocks, sums)
            p = model.refitted(scores).p_values().clip(arranged.smallest_p)
        # The first variance ratio is nearly zero, so its fit has the ordinary sums of squares.
        has_groups = fits.information[0] > 1e-9
        varies = fits.variance[0] * sums.units + difference**2 > _rounding(sums, base)
        return np.where(has_groups, measures, np.nan), np.where(has_groups & varies, p, np.nan)


def _choose_name(is_chosen: np.ndarray, name: str, others: np.ndarray | str) -> np.ndarray:
    """Return `name` where it is chosen, as objects, which take less room than text would."""
    return np.where(is_chosen, np.array(name, object), np.array(others, object))


def _t_test(units: np.ndarray, arranged: Arrangement) -> tuple[np.ndarray, np.ndarray]:
    """Return the p-value and the name of the t-test that suits each of (units, features)."""
    is_trend = arranged.group.max() > 1
    name = BLOCKED_T if arranged.block.any() else STUDENT
    if is_trend:
        name = SLOPE_T
    # Values that pile up at a limit have no spread there, so the variances cannot be pooled.
    is_unpooled = t_tests.has_floor_or_ceiling(units)
    is_logged = t_tests.suits_logarithms(units, arranged) & ~is_unpooled
    scaled = np.where(is_logged, np.log(units), units)
    is_plain = name == STUDENT and t_tests.has_similar_sizes(arranged)
    if is_plain:
        is_unpooled |= t_tests.has_unequal_variances(scaled, arranged)
    welch = np.nan if is_trend else t_tests.welch_p(scaled, arranged, hsu=not is_plain)
    names = _choose_name(is_unpooled, WELCH if is_plain else HSU, name)
    p = np.where(is_unpooled, welch, t_tests.student_p(scaled, arranged))
    return p, np.where(is_logged, names + ON_LOGS, names)


def _rank_test(
    blocks: list[Block], wins: _Wins, arranged: Arrangement
) -> tuple[np.ndarray, np.ndarray]:
    """Van Elteren's test, or with several levels Jonckheere's: each level against all below it."""
    block_weights = van_elteren_weights([[cell.size for _, cell in block] for block in blocks])
    excess = np.zeros(len(blocks[0][0][1].count))
    n, m, weights = [], [], []
    for block, weight in zip(blocks, block_weights, strict=True):
        cells = [cell for _, cell in block]
        below = cells[0].count
        for index, cell in enumerate(cells[1:], 1):
            for lower in cells[:index]:
                excess += wins[lower, cell] * (weight / 2)
            n.append(cell.count)
            m.append(below)
            weights.append(weight)
            below = below + cell.count
    counts = np.sum([cell.count for block in blocks for _, cell in block], axis=0)
    is_complete = counts == len(arranged.group)
    p, is_exact = p_values(excess, np.array(n), np.array(m), np.array(weights), is_complete)
    name = VAN_ELTEREN if len(blocks) > 1 else WILCOXON
    if arranged.group.max() > 1:
        name = JONCKHEERE
    return p, _choose_name(is_exact, name, name + APPROXIMATE)


def _observed_means(blocks: list[Block]) -> np.ndarray:
    """Return (2, features): the plain means of the group's units, and of the control's."""
    means = []
    for is_control in (False, True):
        cells = [cell for block in blocks for group, cell in block if (group == 0) == is_control]
        total = sum(cell.mean * cell.count for cell in cells)
        means.append(total / sum(cell.count for cell in cells))
    return np.array(means)


def _t_quantile(df: np.ndarray) -> np.ndarray:
    """Return the multiple of a standard error that gives a 95% interval."""
    # The quantile is slow to compute, and the degrees of freedom are a few whole numbers.
    distinct, index = np.unique(df, return_inverse=True)
    return stdtrit(distinct, 0.975)[index]


def _measures_within_blocks(sums: BlockSums, base: np.ndarray) -> np.ndarray:
    difference = sums.xy / sums.xx
    residual = sums.yy - difference * sums.xy
    has_spread = (sums.df > 1) & (residual > _rounding(sums, base) + 1e-14 * sums.yy)
    spread = np.sqrt(np.where(has_spread, residual / sums.df, np.nan))
    return _measures(difference, base, spread, 1 / sums.xx, sums.df)


def _rounding(sums: BlockSums, base: np.ndarray) -> np.ndarray:
    """Return the sum of squares that rounding alone could give a constant feature."""
    return (1e-12 * base) ** 2 * sums.units


def _measures(
    difference: np.ndarray,
    base: np.ndarray,
    spread: np.ndarray,
    variance: np.ndarray,
    df: np.ndarray,
) -> np.ndarray:
    """Return the `MEASURES` of a model. `variance` is the difference's, over `spread`²."""
    effect, quantile = difference / spread * (1 - 3 / (4 * df - 1)), _t_quantile(df)
    effect_margin = quantile * np.sqrt(variance + effect**2 / (2 * df))
    margin = quantile * spread * np.sqrt(variance)
    effects = effect, effect - effect_margin, effect + effect_margin
    means = base + difference, base
    return np.array([*effects, difference, *means, difference - margin, difference + margin])
