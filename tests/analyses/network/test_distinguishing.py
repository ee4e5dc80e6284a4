import numpy as np
import pytest

from undula.analyses.network.pairs import distinguish

IS_SECOND = np.arange(20) >= 8


def shuffles(random, count=99):
    return random.permuted(np.tile(IS_SECOND, (count, 1)), axis=1)


def naive(values, is_second):
    a, b = values[~is_second], values[is_second]
    pooled = ((len(a) - 1) * np.cov(a.T) + (len(b) - 1) * np.cov(b.T)) / (len(values) - 2)
    relevance = -0.5 * np.log(np.diag(pooled) / values.var(axis=0))
    first = np.argmax(relevance)
    correlation = pooled[first] / np.sqrt(pooled[first, first] * np.diag(pooled))
    rest = np.delete(np.arange(values.shape[1]), first)
    pair = [first, rest[np.argmax(relevance[rest] + 0.5 * np.log(1 - correlation[rest] ** 2))]]
    difference = (a.mean(axis=0) - b.mean(axis=0))[pair]
    form = difference @ np.linalg.solve(pooled[np.ix_(pair, pair)], difference)
    return tuple(pair), form * len(a) * len(b) / len(values)


def test_the_choice_and_p_agree_with_a_naive_twin():
    random = np.random.default_rng(0)
    values = random.normal(size=(20, 30)) + random.normal(size=(20, 1)) + 0.4 * IS_SECOND[:, None]
    labels = shuffles(random)
    found, (pair, t2) = distinguish(values, IS_SECOND, labels), naive(values, IS_SECOND)
    assert found.columns == pair and found.t2 == pytest.approx(t2)
    assert found.p == (1 + sum(naive(values, each)[1] >= t2 for each in labels)) / 100


def test_noise_is_significant_in_one_trial_of_twenty():
    random = np.random.default_rng(1)
    p = [
        distinguish(random.normal(size=(20, 60)), IS_SECOND, shuffles(random)).p for _ in range(800)
    ]
    assert 0.03 < np.mean(np.array(p) <= 0.05) < 0.07


def test_a_second_real_difference_beats_a_copy_of_the_first():
    random = np.random.default_rng(2)
    values = random.normal(size=(20, 200))
    values[:, [5, 9]] += np.outer(IS_SECOND, [8, 4])
    values[:, 6] = values[:, 5] + 0.01 * values[:, 6]
    found = distinguish(values, IS_SECOND, shuffles(random))
    assert found.columns in ((5, 9), (6, 9)) and found.p == 0.01


def test_one_measurement_or_one_without_spread_in_the_groups_is_tested():
    random = np.random.default_rng(3)
    assert distinguish(IS_SECOND[:, None] * 1.0, IS_SECOND, shuffles(random)).p == 0.01
    values = np.c_[random.normal(size=20), IS_SECOND]
    assert distinguish(values, IS_SECOND, shuffles(random)).columns == (1, 0)
