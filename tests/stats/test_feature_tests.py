import itertools
import math
import warnings

import numpy as np
import pytest
from scipy import stats

from undula.analyses.compare import multivariate as whole_profile
from undula.analyses.compare.multivariate import principal_components, whole_profile_tests
from undula.stats import cells
from undula.stats.design import find_design
from undula.stats.feature_tests import FeatureTester
from undula.stats.rank_distribution import p_values


def arranged(group, day=None):
    labels = {"strain": group} | ({} if day is None else {"day": day})
    return find_design(labels, "strain").arrange()


def outcome(values, comparison, test="permutation"):
    return FeatureTester(values, test=test)([comparison])[0]


def by_enumeration(values, group, day):
    """The fraction of all arrangements within days whose rank statistic is as extreme."""

    def excess(own, levels):
        return np.sum(np.sign(own[:, None] - own) * (levels[:, None] > levels))

    totals, seen = np.zeros(1), 0
    for each in np.unique(day):
        own, levels = values[day == each], group[day == each]
        ways = [excess(own, np.array(way)) for way in set(itertools.permutations(levels))]
        weight = 1 / (len(own) + 1)
        totals = np.add.outer(totals, np.multiply(ways, weight)).ravel()
        seen += weight * excess(own, levels)
    return np.mean(np.abs(totals) >= abs(seen) - 1e-9)


@pytest.mark.parametrize(("n", "m"), [(3, 4), (8, 8), (4, 150)])
def test_p_values_are_scipys_exact_ones_with_or_without_gaps(n, m):
    random = np.random.default_rng(n)
    group = np.repeat([0, 1], [m, n])
    values = np.exp(random.normal(size=(n + m, 30)) + np.outer(group, np.linspace(-4, 4, 30)))
    values[[0, -1], ::2] = np.nan
    found = outcome(values, arranged(group))
    exact = stats.mannwhitneyu(values[m:], values[:m], method="exact", nan_policy="omit")
    np.testing.assert_allclose(found.p, exact.pvalue, rtol=1e-9)
    assert found.counts[:, :2].T.tolist() == [[n - 1, m - 1], [n, m]]


@pytest.mark.parametrize("levels", [[0, 0, 0, 1, 1], [0, 0, 1, 2, 2]])
def test_blocks_and_trends_agree_with_trying_every_arrangement(levels):
    group, day = np.tile(levels, 3), np.repeat([0, 1, 2], 5)
    values = np.random.default_rng(0).normal(size=(15, 6)) + (group + 10 * day)[:, None]
    naive = [by_enumeration(column, group, day) for column in values.T]
    np.testing.assert_allclose(outcome(values, arranged(group, day)).p, naive)


def test_unequal_blocks_have_van_elterens_weights():
    group = np.array([0, 1, 0, 0, 1, 0, 0, 0, 1, 1, 0, 0, 0, 1, 1, 1, 1])
    day = np.repeat([0, 1, 2, 3], [2, 3, 5, 7])
    values = np.random.default_rng(0).normal(size=(17, 6)) + (group + 10 * day)[:, None]
    naive = [by_enumeration(column, group, day) for column in values.T]
    np.testing.assert_allclose(outcome(values, arranged(group, day)).p, naive)


@pytest.mark.parametrize(("size", "tolerance"), [(12, 0.1), (70, 1e-3)])
def test_many_blocks_agree_with_van_elterens_formula_on_scipys_statistics(size, tolerance):
    random = np.random.default_rng(1)
    day = np.repeat(np.arange(5), size + np.arange(0, 15, 3))
    group = random.integers(2, size=len(day))
    values = random.normal(size=(len(day), 20))
    total = variance = 0
    for own in (day == each for each in range(5)):
        sides = [values[own & (group == side)] for side in (0, 1)]
        pairs, weight = len(sides[0]) * len(sides[1]), 1 / (own.sum() + 1)
        total += weight * (stats.mannwhitneyu(*sides).statistic - pairs / 2)
        variance += weight * pairs / 12
    theirs = 2 * stats.norm.sf(abs(total) / np.sqrt(variance))
    found = outcome(values, arranged(group, day))
    np.testing.assert_allclose(found.p, theirs, rtol=tolerance)
    assert set(found.tests) == {"van Elteren" + ", normal approximation" * (size == 70)}


def counted_in_whole_numbers(n, m):
    counts = np.zeros(n * m + 1, object)
    counts[0] = 1
    for i in range(1, n + 1):
        counts[m + i :] = counts[m + i :] - counts[: len(counts) - m - i]
        for start in range(i):
            counts[start::i] = np.cumsum(counts[start::i])
    return (2 * np.cumsum(counts) / math.comb(n + m, n)).astype(float)[: n * m // 2]


@pytest.mark.parametrize(("n", "m"), [(30, 700), (100, 110), (120, 125)])
def test_the_far_tail_is_exact_or_errs_on_the_safe_side(n, m):
    exact = counted_in_whole_numbers(n, m)
    sizes = [np.full((1, len(exact)), each) for each in (n, m)]
    whole = np.ones(len(exact), bool)
    found, is_exact = p_values(n * m / 2 - np.arange(len(exact)), *sizes, np.array([1]), whole)
    assert set(is_exact) == {n <= 100}
    if n <= 100:
        np.testing.assert_allclose(found, exact, rtol=1e-6)
    else:
        assert (found >= exact)[exact < 0.04].all()
        np.testing.assert_allclose(found[exact > 1e-4], exact[exact > 1e-4], rtol=0.15)


def test_large_groups_with_gaps_have_scipys_normal_approximation():
    group = np.repeat([0, 1], [60, 40])
    values = np.random.default_rng(0).normal(size=(100, 8)) + 0.5 * group[:, None]
    values[np.arange(8) * 11, np.arange(8)] = np.nan
    found = outcome(values, arranged(group))
    theirs = stats.mannwhitneyu(values[60:], values[:60], method="asymptotic", nan_policy="omit")
    np.testing.assert_allclose(found.p, theirs.pvalue)
    assert set(found.tests) == {"Wilcoxon rank-sum, normal approximation"}


@pytest.mark.parametrize("comparisons", [1, 10**9])
def test_every_way_of_counting_wins_agrees_with_ties_and_gaps(comparisons):
    random = np.random.default_rng(0)
    values = random.normal(size=(1179, 20))
    values[:, :10] = values[:, :10].round()
    values[random.random(values.shape) < 0.1] = np.nan
    control, *groups = np.split(values, [1100, 1109])
    found = cells.Cell(control.copy()).net_wins(
        [cells.Cell(group.copy()) for group in groups], comparisons=comparisons
    )
    naive = [np.nansum(np.sign(group[:, None] - control), axis=(0, 1)) for group in groups]
    np.testing.assert_array_equal(found, naive)


def test_rare_events_give_no_false_certainty():
    random, group = np.random.default_rng(0), np.repeat([0, 1], [200, 3])
    p = outcome((random.random((203, 20_000)) < 0.05) * 1.0, arranged(group)).p
    assert all(np.mean(p < level) <= level for level in (0.05, 0.01, 0.001))


def test_the_effect_ignores_days_and_its_interval_covers_the_truth():
    group, day = np.array([0] * 8 + [1] * 3 + [0] * 3 + [1] * 8), np.repeat([0, 1], 11)
    values = 3 * np.random.default_rng(0).normal(size=(22, 4000)) + (3 * group + 50 * day)[:, None]
    effect, low, high, difference, *_ = outcome(values, arranged(group, day)).measures
    assert (effect.mean(), difference.mean()) == pytest.approx((1, 3), rel=0.03)
    assert 0.94 < np.mean((low < 1) & (high > 1)) < 0.98


@pytest.mark.parametrize("test", ["auto", "permutation", "mixed"])
def test_constant_and_empty_features_are_not_tests(test):
    group = np.repeat([0, 1], 7)
    values = np.column_stack([np.full(14, 0.1), np.full(14, np.nan), np.where(group, np.nan, 1)])
    found = outcome(values, arranged(group), test)
    assert np.isnan(found.p).all()
    assert np.isnan(found.measures[0]).all()


def test_the_mixed_model_is_that_of_statsmodels():
    from statsmodels.regression.mixed_linear_model import MixedLM

    random = np.random.default_rng(3)
    day = np.repeat(np.arange(6), 8)
    group = (np.tile(np.arange(8), 6) <= day).astype(int)
    values = random.normal(size=(48, 4)) + random.normal(size=(6, 4))[day] + 0.7 * group[:, None]
    found = outcome(values, arranged(group, day), "mixed").p
    for column, p in zip(values.T, found, strict=True):
        with warnings.catch_warnings(action="ignore"):
            fit = MixedLM(column, np.column_stack([np.ones(48), group]), day).fit()
        assert stats.t.isf(p / 2, 41) == pytest.approx(abs(fit.tvalues[1]), rel=0.02)
    plain = stats.ttest_ind(values[group == 1], values[group == 0]).pvalue
    np.testing.assert_allclose(outcome(values, arranged(group), "mixed").p, plain)


def test_whole_profiles_give_the_p_value_of_trying_every_arrangement():
    group, day = np.array([0, 0, 0, 1, 1] * 2), np.repeat([0, 1], 5)
    values = np.random.default_rng(1).normal(size=(10, 30)) + 0.5 * group[:, None]
    scores = principal_components(values, day).scores
    ways = np.unique(arranged(group, day).permutations(3000), axis=0)
    lengths = ((ways @ scores) ** 2).sum(axis=1)
    exact = np.mean(lengths >= ((group @ scores) ** 2).sum() * (1 - 1e-9))
    _, (p,) = whole_profile_tests(scores, [arranged(group, day)])
    assert (len(ways), p) == (100, pytest.approx(exact, abs=0.01 + exact / 4))


def test_whole_profiles_of_large_groups_have_the_p_values_of_shuffling(monkeypatch):
    random, day = np.random.default_rng(0), np.arange(420) % 3
    group = (np.arange(420) < 110).astype(int)
    scores = principal_components(np.exp(random.normal(size=(420, 6))), day).scores
    found = []
    for most in (100, 1000):
        monkeypatch.setattr(whole_profile, "_MAX_DRAWN_EXACTLY", most)
        _, drawn = whole_profile._shuffled(scores, arranged(group, day), 20_000, random)
        found.append(np.quantile(drawn, [0.5, 0.95, 0.995]))
    np.testing.assert_allclose(*found, rtol=0.05)


def test_one_group_of_a_screen_can_survive_the_correction_of_whole_profiles():
    group = np.repeat(np.arange(101), 12)
    values = np.random.default_rng(0).normal(size=(len(group), 20)) + (group == 7)[:, None]
    design = find_design({"strain": group}, "strain")
    pairs = [design.arrange(np.isin(group, [0, each])) for each in range(1, 101)]
    distance, p = whole_profile_tests(principal_components(values).scores, pairs)
    assert distance.argmax() == 6
    assert p[6] * 100 < 0.05
