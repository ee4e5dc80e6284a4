import numpy as np
import pytest
from scipy.optimize import brentq, curve_fit
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness

from undula.analyses.embed.umap import CURVE, MIN_DIST, fuzzy_graph, umap


def test_the_curve_fits_the_minimum_distance():
    x = np.linspace(0, 3, 300)
    wanted = np.exp(-np.maximum(x - MIN_DIST, 0))
    fitted = curve_fit(lambda x, a, b: 1 / (1 + a * x ** (2 * b)), x, wanted)[0]
    assert fitted == pytest.approx(CURVE, abs=1e-3)


def test_the_graph_agrees_with_its_definition():
    vectors, one_way = np.random.default_rng(0).normal(size=(80, 5)), np.zeros((80, 80))
    for row, vector in zip(one_way, vectors, strict=True):
        distance = np.linalg.norm(vectors - vector, axis=1)
        near = np.argsort(distance)[1:30]
        beyond = distance[near] - distance[near[0]]
        reach = brentq(lambda x, d=beyond: np.exp(-d / x).sum() - np.log2(30), 1e-6, 100)
        row[near] = np.exp(-beyond / reach)
    assert fuzzy_graph(vectors) == pytest.approx(1 - (1 - one_way) * (1 - one_way.T), abs=2e-3)


def test_neighbours_stay_neighbours_and_the_layout_repeats():
    digits = load_digits().data[:500]
    places = umap(digits)
    assert trustworthiness(digits, places, n_neighbors=10) > 0.98
    assert np.array_equal(places, umap(digits))


def test_identical_vectors_are_laid_out():
    assert np.isfinite(umap(np.ones((12, 8), np.float32))).all()
