import numpy as np
import pytest
from scipy import stats

from undula.stats.cells import Cell, Cells, block_sums
from undula.stats.design import Arrangement, find_design
from undula.stats.feature_tests import FeatureTester
from undula.stats.mixed import AveragedFits
from undula.stats.normal_scores import NormalScores

DAYS = [(8, 0), (6, 0), (2, 3), (0, 8), (0, 5)]
GROUP = np.concatenate([np.repeat([0, 1], sizes) for sizes in DAYS])
DAY = np.repeat(np.arange(5), np.sum(DAYS, axis=1))


def outcome(values, **options):
    design = find_design({"strain": GROUP, "day": DAY}, "strain")
    return FeatureTester(values, **options)([design.across_days(np.arange(len(DAY)), GROUP)])[0]


def noise(day_sd, features):
    random = np.random.default_rng(0)
    return random.normal(size=(32, features)) + day_sd * random.normal(size=(5, features))[DAY]


@pytest.mark.parametrize("comparisons", [1, 10**9])
def test_scores_are_the_quantiles_of_scipys_ranks(comparisons):
    values = noise(1, 6)
    values[:, :4] = values[:, :4].round()
    values[::5, ::2] = np.nan
    ranks = stats.rankdata(values, axis=0, nan_policy="omit")
    naive = stats.norm.ppf((ranks - 0.375) / ((~np.isnan(values)).sum(axis=0) + 0.25))
    cells = tuple(Cell(row[None].copy()) for row in values)
    scores, squares = NormalScores(comparisons).cell_sums(cells[:20], cells[20:])
    np.testing.assert_allclose(scores, np.nan_to_num(naive), atol=1e-12)
    np.testing.assert_allclose(squares, np.nansum(naive**2, axis=0))


def test_equal_days_that_vary_much_give_the_t_test_of_their_means():
    random, day = np.random.default_rng(0), np.repeat(np.arange(8), 5)
    values = random.normal(size=(40, 20)) + 8 * random.normal(size=(8, 20))[day]
    values += 12 * (day >= 4)[:, None]
    rows = np.arange(40)
    arranged = Arrangement(rows, rows, day // 4, day, "", "", is_across=True)
    means = values.reshape(8, 5, 20).mean(axis=1)
    with np.errstate(invalid="ignore"):
        sums = block_sums(Cells(values).blocks(arranged), is_across=True).sums
    np.testing.assert_allclose(
        AveragedFits(sums, 5).p_values(),
        stats.ttest_ind(means[4:], means[:4]).pvalue,
        rtol=0.02,
    )


def test_the_p_value_is_the_posterior_of_box_and_tiao_by_statsmodels_least_squares():
    from statsmodels.regression.linear_model import GLS

    values = noise(1, 3) + 1.5 * GROUP[:, None]
    x, same_day = np.column_stack([np.ones(32), GROUP]), DAY[:, None] == DAY
    # The prior is flat in the logarithm of one plus the ratio of variances times a day's size.
    ratios = np.expm1(np.arange(0.05, 14, 0.1)) / (32 / 5)
    for column, p in zip(values.T, outcome(values, test="mixed").p, strict=True):
        weights, tails = [], []
        for covariance in (np.eye(32) + ratio * same_day for ratio in ratios):
            fit = GLS(column, x, covariance).fit()
            volume = np.linalg.det(fit.normalized_cov_params) / np.linalg.det(covariance)
            weights.append(np.sqrt(volume) * fit.ssr**-15)
            tails.append(stats.t.sf(fit.tvalues[1], 30))
        assert p == pytest.approx(2 * np.average(tails, weights=weights), rel=0.05)


@pytest.mark.parametrize("day_sd", [0, 0.5, 2, 20])
@pytest.mark.parametrize("shape", [np.positive, np.exp, lambda values: values.clip(0)])
def test_small_p_values_are_rare_however_much_days_vary(day_sd, shape):
    p = outcome(shape(noise(day_sd, 6000))).p
    assert np.mean(p < 0.05) < 0.06
    assert np.mean(p < 0.002) < 0.0035


@pytest.mark.parametrize("day_sd", [0, 1, 10])
def test_the_effect_is_signed_and_its_interval_covers_the_truth(day_sd):
    found = outcome(3 * (noise(day_sd, 2000) - GROUP[:, None]) + 50)
    effect, low, high, difference, mean, *_ = found.measures
    assert (effect.mean(), difference.mean(), mean.mean()) == pytest.approx((-1, -3, 47), rel=0.06)
    assert np.mean((low < -1) & (high > -1)) > 0.94


@pytest.mark.parametrize("test", ["auto", "mixed"])
def test_constant_and_empty_features_are_not_tests(test):
    one_sided = np.where(GROUP, np.nan, noise(1, 1)[:, 0])
    found = outcome(np.column_stack([np.full(32, 0.1), np.full(32, np.nan), one_sided]), test=test)
    assert np.isnan(found.p).all()
    assert np.isnan(found.measures[0]).all()
    assert found.counts.T.tolist() == [[16, 16], [0, 0], [0, 16]]
