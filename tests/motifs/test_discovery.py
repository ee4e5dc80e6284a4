import csv

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.motifs import twins
from undula import UndulaError
from undula.motifs import closest_pairs


def assert_as_twin(series, lengths):
    found = {pair.length: pair for pair in closest_pairs(series, lengths)}
    for length in lengths:
        distance, *starts = twins.closest_pair(np.where(np.isinf(series), np.nan, series), length)
        assert (length in found) == np.isfinite(distance)
        if length in found:
            assert [found[length].first, found[length].second] == starts
            assert found[length].distance == pytest.approx(distance, rel=1e-12, abs=0)


@pytest.mark.parametrize("kind", twins.KINDS)
@pytest.mark.parametrize("seed", [0, 1])
def test_the_pairs_are_those_of_brute_force(kind, seed):
    assert_as_twin(twins.hard_series(kind, seed), [3, 10, 25, 70, 200])


@given(st.integers(0, 150), st.integers(1, 6), st.integers(1, 80), st.floats(0, 0.1))
def test_any_size_and_number_of_channels(samples, channels, length, missing):
    random = np.random.default_rng(samples)
    series = random.normal(size=(samples, channels)).cumsum(axis=0)
    series[random.random(samples) < missing] = np.nan
    assert_as_twin(series, [length, 2 * length])


def test_windows_may_touch_but_not_overlap():
    assert closest_pairs(np.zeros((20, 4)), [10, 11]) == [(10, 0, 10, 0)]


def test_what_is_no_series_is_refused():
    with pytest.raises(UndulaError, match="a row per sample"):
        closest_pairs(np.zeros(50))
    with pytest.raises(UndulaError, match="1 sample or more"):
        closest_pairs(np.zeros((50, 4)), [0])


def test_the_pairs_of_the_authors_program_are_reproduced(data):
    folder = data / "tracks" / "five_strains"
    rows = list(csv.DictReader((folder / "motif_pairs.csv").read_text().splitlines()))
    with h5py.File(folder / "amplitudes.h5") as file:
        names = dict.fromkeys(row["recording"] for row in rows)
        pairs = [
            pair for name in names for pair in closest_pairs(file["amplitudes"][name][::4, :4])
        ]
    theirs = [[float(row[key]) for key in list(row)[1:]] for row in rows]
    assert len(pairs) == 27
    np.testing.assert_allclose(pairs, theirs, rtol=0, atol=2e-5)
