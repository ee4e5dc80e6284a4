from itertools import combinations

import numpy as np
import pytest

from undula.analyses.network.distances import (
    PairwiseDistances,
    PooledDistances,
    as_metric,
    group_means,
    shrinkage,
)
from undula.analyses.network.graph import draw_counts


def correlated(random, rows, width):
    mixing = np.random.default_rng(99).normal(size=(3, width))
    return random.normal(size=(rows, 3)) @ mixing + random.normal(size=(rows, width))


def naive_intensity(values):
    rows, width = values.shape
    scores = (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)
    products = scores[:, :, None] * scores[:, None]
    variances = rows / (rows - 1) ** 3 * ((products - products.mean(axis=0)) ** 2).sum(axis=0)
    apart = ~np.eye(width, dtype=bool)
    return min(1, variances[apart].sum() / (np.corrcoef(values.T)[apart] ** 2).sum())


def shrunk(covariance, intensity):
    return (1 - intensity) * covariance + intensity * np.diag(np.diag(covariance))


@pytest.mark.parametrize("rows, width", [(8, 30), (40, 6)])
def test_shrinkage_agrees_with_its_definition(rows, width):
    values = correlated(np.random.default_rng(0), rows, width)
    scores = (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)
    assert shrinkage(scores, rows - 1) == pytest.approx(naive_intensity(values))


@pytest.mark.parametrize("width", [5, 40])
def test_pairwise_distances_agree_with_dense_covariances(width):
    groups = np.repeat(np.arange(4), [9, 12, 9, 7])
    values = correlated(np.random.default_rng(1), len(groups), width) + groups[:, None]
    measure = PairwiseDistances(group_means(values, groups))
    for counts in np.ones(len(groups), int), draw_counts(groups, 1, 0)[0]:
        squared = measure.resampled(counts)
        for pair in combinations(range(4), 2):
            drawn = [np.repeat(values, counts * (groups == group), axis=0) for group in pair]
            scatter = sum(
                (len(rows) - 1) * shrunk(np.cov(rows.T), naive_intensity(values[groups == group]))
                for rows, group in zip(drawn, pair, strict=True)
            )
            difference = drawn[0].mean(axis=0) - drawn[1].mean(axis=0)
            form = difference @ np.linalg.solve(scatter, difference)
            assert squared[pair] == pytest.approx(form * (sum(map(len, drawn)) - 2))


@pytest.mark.parametrize("width", [6, 60])
def test_pooled_distances_agree_with_a_dense_covariance(width):
    groups = np.repeat(np.arange(3), [5, 9, 12])
    values = correlated(np.random.default_rng(2), 26, width) + groups[:, None]
    fit = group_means(values, groups)
    measure = PooledDistances(fit)
    covariance = fit.residuals.T @ fit.residuals / 23
    inverse = np.linalg.inv(shrunk(covariance, measure.intensity))
    optimism = 23 / 21 / (1 - (1 - measure.intensity) * np.trace(inverse @ covariance) / 23)
    noise = [np.trace(inverse @ np.cov(values[groups == g].T)) / sum(groups == g) for g in (0, 2)]
    difference = fit.means[0] - fit.means[2]
    expected = difference @ inverse @ difference - optimism * sum(noise)
    assert measure.squared[0, 2] == pytest.approx(expected)


@pytest.mark.parametrize("width", [4, 150])
@pytest.mark.parametrize("euclidean", [False, True])
def test_small_groups_are_no_farther_than_large_ones(width, euclidean):
    random = np.random.default_rng(3)
    groups = np.repeat(np.arange(4), [3, 3, 20, 20])
    measures = [
        PooledDistances(group_means(correlated(random, 46, width), groups), euclidean=euclidean)
        for _ in range(200)
    ]
    mean = np.mean([each.squared for each in measures], axis=0)
    assert abs(mean[0, 1]) < 0.2 * np.mean([each.floor for each in measures]) * 1.74


@pytest.mark.parametrize("width", [4, 150])
def test_bootstraps_vary_as_repeated_studies_do(width):
    random = np.random.default_rng(4)
    groups = np.arange(48) % 4
    effects = random.normal(size=(4, width))[groups]
    studies, resamples = [], []
    for seed in range(40):
        measure = PooledDistances(group_means(effects + correlated(random, 48, width), groups))
        studies.append(measure.squared[0, 1])
        resamples.append(
            np.std([measure.resampled(c)[0, 1] for c in draw_counts(groups, 30, seed)])
        )
    assert 0.5 < np.mean(resamples) / np.std(studies) < 1.5


def test_a_strong_day_is_removed_from_groups_that_share_only_the_control():
    groups, days = np.repeat([0, 1, 0, 2], 4), np.repeat([0, 0, 1, 1], 4)
    noise = 0.1 * np.random.default_rng(6).normal(size=(16, 50))
    fit = group_means((10.0 * days + groups)[:, None] + noise, groups, days)
    assert (fit.means - fit.means[0]).mean(axis=1) == pytest.approx([0, 1, 2], abs=0.05)
    assert group_means(noise, groups, groups).block_variance == 0


def test_means_agree_with_dense_least_squares_and_days_add_no_distance():
    random = np.random.default_rng(7)
    groups = np.arange(60) % 6
    days = np.where(groups < 3, random.integers(5, size=60), groups + 2)
    values = random.normal(size=(60, 2000)) + 0.7 * random.normal(size=(8, 2000))[days]
    fit = group_means(values, groups, days)
    assert fit.block_variance == pytest.approx(0.49, abs=0.04)
    design = np.eye(6)[groups]
    weighted = np.linalg.solve(np.eye(60) + fit.block_variance * (days[:, None] == days), design)
    assert fit.means == pytest.approx(np.linalg.solve(weighted.T @ design, weighted.T @ values))
    assert fit.freedom.sum() == pytest.approx(fit.total_freedom)
    aware = PooledDistances(fit, euclidean=True).squared
    blind = PooledDistances(group_means(values, groups), euclidean=True).squared
    assert abs(aware[3, 4]) < 0.15 * blind[3, 4]


def test_the_least_offset_gives_the_triangle_inequality():
    squared = np.triu(np.random.default_rng(5).uniform(-1, 9, (12, 12)), 1)
    distances, offset = as_metric(squared + squared.T)
    slack = distances[:, :, None] + distances[None] - distances[:, None, :]
    proper = [slack[a, b, c] for a, b, c in np.ndindex(slack.shape) if len({a, b, c}) == 3]
    assert offset > 0 and min(proper) == pytest.approx(0, abs=1e-9)
    plane = np.array([[0.0, 9, 16], [9, 0, 25], [16, 25, 0]])
    assert as_metric(plane)[0] == pytest.approx(np.sqrt(plane))
