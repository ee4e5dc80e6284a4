import cv2
import numpy as np
import pytest

from undula.model.track import Flag
from undula.simulate import coiling, encounter, random_rig


def test_random_rigs_span_the_stated_ranges():
    recordings = [random_rig(seed) for seed in range(400)]
    lengths = [recording.worm_length_px for recording in recordings]
    counts = [len(recording.roles) for recording in recordings]
    assert 20 <= min(lengths) < 24
    assert 500 < max(lengths) <= 600
    assert min(counts) == 1
    assert 20 < max(counts) <= 25
    assert max(np.prod(recording.rig.size_px) for recording in recordings) <= 1e6
    assert {recording.expected_count for recording in recordings} == {60}
    assert len({role.strain.gait for each in recordings for role in each.roles}) == 3
    for name, kinds in (("polarity", 2), ("arena", 4), ("camera", 3), ("bits", 3)):
        assert len({getattr(recording.rig, name) for recording in recordings}) == kinds


@pytest.mark.parametrize("seed", range(30))
def test_worms_on_a_random_rig_can_be_seen(seed):
    recording = random_rig(seed)
    rig, image = recording.rig, recording.render(0).astype(np.float32)
    clear = [track for track in recording.truth.tracks if not track.flags[0]]
    assert clear
    for track in clear:
        trunk = track.midline[0, 12:37]
        normal = np.gradient(trunk, axis=0)[:, ::-1] * np.float32((1, -1))
        normal *= (track.width.max() + 2) / np.linalg.norm(normal, axis=1, keepdims=True)
        flanks, body = (
            np.median(cv2.remap(image, at[None], None, cv2.INTER_LINEAR))
            for at in (np.vstack([trunk + normal, trunk - normal]), trunk)
        )
        contrast = (body - flanks) / (2**rig.bits - 1) * (1 if rig.polarity == "bright" else -1)
        assert contrast > max(2 * rig.noise, 0.015)


def test_an_empty_plate_keeps_its_rig():
    empty = random_rig(7, worms=0, duration_s=1)
    assert empty.rig == random_rig(7).rig
    assert empty.truth.tracks == []
    assert len(list(empty)) == empty.rig.fps


@pytest.mark.parametrize("seed", range(9))
def test_encounters_start_and_end_apart(seed):
    first, second = encounter(seed).truth.tracks
    touching = first.flags & Flag.TOUCHING > 0
    assert touching.any()
    assert not touching[[0, -1]].any()
    assert (touching == (second.flags & Flag.TOUCHING > 0)).all()


def test_coiling_clips_are_rich_in_coils():
    flags = np.array([coiling(seed).truth.tracks[0].flags[:180] for seed in range(20)])
    coiled = flags & Flag.COILED > 0
    assert 0.25 < coiled.mean() < 0.7
    assert 0 < coiled[:, 0].mean() < 0.5
    assert np.mean(flags & Flag.AT_EDGE > 0) < 0.02
