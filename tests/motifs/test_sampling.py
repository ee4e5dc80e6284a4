import numpy as np
import pytest

from undula.motifs import amplitudes_of, pool_tracks, summarise
from undula.posture.angles import midline_from, tangent_angles
from undula.posture.eigenworms import built_in_eigenworms, reconstruction


def wave(fps, duration_s=20):
    time_s = np.arange(round(duration_s * fps) + 1) / fps
    angles = 0.7 * np.sin(np.linspace(0, 9, 48) - 2.5 * time_s[:, None]) + np.linspace(0, 0.3, 48)
    return time_s, angles - angles.mean(axis=1, keepdims=True)


def test_at_25_frames_per_second_every_fourth_is_taken():
    time_s, angles = wave(25)
    postures = pool_tracks({3: (time_s, midline_from(angles))}, ventral_side="anticlockwise")
    np.testing.assert_allclose(postures.angles[:-1], angles[::4], atol=1e-6)
    np.testing.assert_allclose(postures.time_s[:-1], time_s[::4])
    np.testing.assert_allclose(tangent_angles(midline_from(angles)), angles, atol=1e-12)
    assert set(postures.track) == {3}


@pytest.mark.parametrize("fps", [10, 19.6, 30, 200])
def test_frame_rate_hardly_matters(fps):
    one, other = (pool_tracks({0: wave(rate)}).angles for rate in (25, fps))
    np.testing.assert_allclose(other, one, atol=0.008)  # a chord cuts this wave by up to 1 %


def test_short_gaps_are_bridged_and_long_ones_and_other_tracks_are_not():
    time_s, angles = wave(25)
    angles[100:110] = angles[301:320] = np.nan
    time_s[400:] += 1e6
    pooled = pool_tracks({0: (time_s, angles), 1: wave(25, 4), 2: (time_s, np.nan * angles)})
    assert summarise(pooled).runs.tolist() == [76, 20, 26, 26]
    assert len(pooled.angles) == 148 + 4
    assert summarise(pooled).windows(25) == 52 + 2 + 2


def test_tracks_are_sampled_and_turned_as_if_each_were_alone():
    time_s, angles = wave(30, 80)
    time_s[20:24] = time_s[15]
    cuts = [slice(0, 90), slice(50, 51), slice(0, 0), slice(40, 70), slice(None), slice(9, 200)]
    tracks = {9 - at: (time_s[cut], (-1) ** at * angles[cut]) for at, cut in enumerate(cuts)}
    tracks[0] = time_s[:40], midline_from(angles[:40])
    pooled, alone = pool_tracks(tracks), [pool_tracks({id: tracks[id]}) for id in tracks]
    for name in "angles", "track", "time_s":
        expected = np.concatenate([getattr(each, name) for each in alone])
        np.testing.assert_array_equal(getattr(pooled, name), expected)


def test_gaps_that_were_filled_with_straight_lines_are_found_and_pauses_are_kept():
    time_s, angles = wave(25)
    angles[100:141] = np.linspace(angles[100], angles[140], 41)
    angles[300:400] = angles[300]
    postures = pool_tracks({0: (time_s, angles.round(3))})
    assert summarise(postures).runs.tolist() == [25, 90]
    assert postures.filled_s == pytest.approx(11 * 0.16)


def test_mirror_images_give_the_same_postures():
    time_s, angles = wave(30)
    for sides in (["unknown"] * 2, ["clockwise", "anticlockwise"]):
        one, other = (
            pool_tracks({0: (time_s, sign * angles)}, ventral_side=side).angles
            for sign, side in zip((1, -1), sides, strict=True)
        )
        np.testing.assert_array_equal(one, other)


def test_the_moments_tell_how_well_eigenworms_rebuild_the_angles():
    postures, basis = pool_tracks({0: wave(25)}), built_in_eigenworms().vectors[:, :3]
    lost = (postures.angles - amplitudes_of(postures, basis) @ basis.T)[:-1]
    captured, error = reconstruction(summarise(postures).moments, len(lost), basis)
    assert error[-1] == pytest.approx(np.sqrt(np.mean(lost**2)), rel=1e-3)
    assert captured[-1] == pytest.approx(1 - lost.var() / postures.angles[:-1].var(), rel=1e-3)
