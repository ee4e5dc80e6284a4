from dataclasses import replace

import h5py
import numpy as np
import pytest

from undula.model.errors import UndulaError
from undula.model.track import Track
from undula.posture.eigenworms import Eigenworms, built_in_eigenworms, fit_eigenworms


def track_of(angles):
    steps = np.stack([np.sin(angles), np.cos(angles)], axis=-1)
    midline = np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
    return replace(Track.blank(0, np.arange(len(angles)), np.zeros(len(angles))), midline=midline)


def test_a_fit_recovers_the_modes_and_their_amplitudes():
    modes = np.cos(np.pi * np.outer(np.arange(48) + 0.5, [3, 1, 2]) / 48) / np.sqrt(24)
    amplitudes = np.random.default_rng(0).normal(0, [4, 2, 1], (3000, 3))
    tracks = [track_of(part @ modes.T) for part in np.split(amplitudes, 3)]
    tracks[0].midline[5] = np.nan
    basis = fit_eigenworms(iter(tracks), count=3, origin="controls")
    assert basis.origin == "controls"
    assert basis.vectors == pytest.approx(modes, abs=0.01)
    assert basis.variance == pytest.approx(np.array([16, 4, 1]) / 21, abs=0.02)
    assert basis.project(tracks[1].midline) == pytest.approx(amplitudes[1000:2000], abs=0.4)


@pytest.mark.parametrize("angles", [np.zeros((0, 48)), np.zeros((99, 48)), np.eye(5, 48)])
def test_too_little_to_fit_is_refused(angles):
    with pytest.raises(UndulaError, match="cannot be fitted"):
        fit_eigenworms([track_of(angles)])


def test_a_users_basis_may_lie_either_way():
    vectors = built_in_eigenworms().vectors
    assert vectors.shape == (48, 7)
    for array in (vectors, vectors.T, vectors.round(3)):
        assert Eigenworms.from_array(array).vectors == pytest.approx(vectors, abs=1e-3)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.eye(49, 7), "shape"),
        (np.ones((48, 7)), "orthonormal"),
        (np.full((48, 7), np.nan), "empty"),
    ],
)
def test_a_wrong_basis_is_refused(array, message):
    with pytest.raises(UndulaError, match=message):
        Eigenworms.from_array(array)


def test_the_built_in_basis_describes_strains_that_it_was_not_fitted_on(data):
    with h5py.File(data / "tracks" / "five_strains" / "amplitudes.h5") as file:
        amplitudes = np.concatenate([each[::200] for each in file["amplitudes"].values()])
        angles = amplitudes @ file["eigenworms"][:]
    assert ((angles @ built_in_eigenworms().vectors[:, :4]) ** 2).sum() > 0.9 * (angles**2).sum()
