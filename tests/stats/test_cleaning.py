import numpy as np

from undula.stats.classifiers.model import fit_robust_scaling
from undula.stats.cleaning import clean, fit_cleaning


def test_features_missing_in_over_one_row_of_forty_and_constant_ones_are_dropped():
    values = np.random.default_rng(0).normal(size=(40, 6))
    values[0, 1] = np.nan
    values[:2, 2] = np.nan, np.inf
    values[:, 3], values[:, 4] = 0.1, np.nan
    values[:, 5] *= 1e-30
    scores, columns = clean(values)
    assert columns.tolist() == [0, 1, 5]
    assert scores[0, 1] == 0
    np.testing.assert_allclose(scores.mean(axis=0), 0, atol=1e-12)
    np.testing.assert_allclose(scores[1:, 1].std(), 1)


def test_new_rows_are_scaled_by_the_old_and_left_unchanged():
    new = np.array([[5.0], [np.nan]])
    assert fit_cleaning([[1], [3]]).apply(new).tolist() == [[3], [0]]
    assert new[0, 0] == 5


def test_robust_scaling_follows_the_deciles_and_bounds_an_outlier():
    values = np.random.default_rng(0).normal(size=(30, 4))
    values[:7, 1], values[0, 2] = np.nan, 1e12
    scaling = fit_robust_scaling(values, 0.5)
    low, median, high = np.nanquantile(values, [0.1, 0.5, 0.9], axis=0)
    np.testing.assert_allclose(scaling.median, median)
    np.testing.assert_allclose(scaling.scale, 2 * (high - low) / 2.563)
    scores = scaling.apply(values)
    assert scores[0, 1:3].tolist() == [0, 1]
    assert scores[1:, 2].std() > 0.2
