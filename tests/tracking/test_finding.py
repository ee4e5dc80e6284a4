"""Worms on hard backgrounds, the classifier, the user's examples and the audit."""

import pickle
from dataclasses import asdict, replace

import cv2
import numpy as np
import pytest
from scipy import sparse

from benchmarks.finding import coverage, losing
from tests.tracking.filming import CRAWLER, Film, compared, images_of, plate, tracked
from undula.io.stored.tracks import read_detector, write_tracks
from undula.model.track import Flag
from undula.model.tracking import FOREGROUNDS, Overrides
from undula.posture.polyline import lengths
from undula.simulate import PARALYSED, encounter
from undula.tracking import prepare, setup_from_arrays, setup_to_arrays, track_frames
from undula.tracking.detection import calibration, overlaps
from undula.tracking.detection.background import Pyramid
from undula.tracking.detection.detector import Detector
from undula.tracking.detection.network import run_network

HARD = {
    "deep tracks": {"tracks": 0.6, "track_depth": 0.8, "old_tracks": 10},
    "rippled lawn": {"ripples": 0.35, "lawn": 0.2, "tracks": 0.3},
    "clear bodies": {"transparency": 0.9, "um_per_px": 10.0},
    "pale stretch": {"pale_stretch": 0.9, "contrast": 0.2},
    "pillars": {"pillars": 0.4},
    "colour mosaic": {"mosaic": 0.3},
    "dither": {"dither": 0.4, "contrast": 0.15},
    "lit from the side": {"oblique_light": 0.7},
    "markers": {"polarity": "bright", "markers": 1, "body_glow": 0.3},
}


@pytest.mark.parametrize("name", HARD)
def test_worms_on_a_hard_background_are_tracked_whole(name):
    recording = plate(duration_s=5, **HARD[name])
    tracking = tracked(recording)
    in_view, found, false = coverage(recording, tracking)
    assert found >= 0.85 * in_view
    assert false <= 0.1 * found
    ours = np.concatenate([lengths(track.midline) for track in tracking.tracks])
    assert np.nanmedian(ours) == pytest.approx(recording.worm_length_px, rel=0.15)


def test_clean_agar_gets_the_cheap_foreground():
    tracking = tracked(plate())
    assert tracking.scene.foreground == "local contrast"
    assert tracking.audit.found_fraction == 1


def test_a_marker_alone_gives_a_path_and_no_midline():
    recording = plate(worms=1, duration_s=6, polarity="bright", markers=1, body_glow=0.0)
    (track,) = tracked(recording).tracks
    gaps = np.linalg.norm(
        recording.truth.tracks[0].midline[track.frame].T - track.centroid.T[:, None], axis=0
    )
    assert len(track) > 50
    assert not track.has_midline.any()
    assert gaps.min(axis=0).max() < 4


@pytest.mark.parametrize("blank", [0, 32])
def test_a_blank_frame_does_not_hide_a_marker(blank):
    images = images_of(plate(worms=1, duration_s=6, polarity="bright", markers=1, body_glow=0.0))
    images[blank] = np.zeros_like(images[0])
    assert sum(map(len, tracked(Film(images)).tracks)) > 50


def test_a_thumbnail_in_front_does_not_hide_large_worms():
    images = images_of(plate(worms=1, duration_s=1, um_per_px=4.0, size_px=(480, 480)))
    (track,) = tracked(Film([np.full((3, 5), 190, np.uint8), *images])).tracks
    assert track.has_midline.sum() == len(images)


@pytest.mark.parametrize("foreground", FOREGROUNDS)
def test_each_foreground_takes_sixteen_bits_and_can_be_stored_and_sent(
    foreground, monkeypatch, tmp_path
):
    penalties = dict.fromkeys(FOREGROUNDS, 0.9) | {foreground: 0.0}
    monkeypatch.setattr(calibration, "_PENALTIES", penalties)
    monkeypatch.setattr(calibration, "_MAX_PENALTY", 1.0)
    recording = plate(duration_s=2.5, size_px=(240, 200))
    simulation = Film([257 * image.astype(np.uint16) for image in images_of(recording)])
    prepared = prepare(simulation, Overrides())
    write_tracks(tmp_path / "t.h5", recording.truth, detector=setup_to_arrays(prepared.setup))
    restored = setup_from_arrays(read_detector(tmp_path / "t.h5"))
    np.testing.assert_equal(asdict(restored), asdict(replace(prepared.setup, searched={})))
    sent = pickle.loads(pickle.dumps(prepared._replace(setup=restored)))
    tracking = track_frames(simulation, prepared=sent)
    assert tracking.scene.foreground == foreground
    assert [track.has_midline.sum() for track in tracking.tracks] == [25, 25]


def test_small_still_worms_are_kept_beside_a_crawler():
    small = replace(PARALYSED, length_um=0.55 * CRAWLER.length_um, width_um=0.6 * CRAWLER.width_um)
    recording = plate([CRAWLER, small, small, small], worms=4, um_per_px=11.0, size_px=(480, 360))
    assert len(tracked(recording).tracks) == 4


def test_crossed_worms_in_a_single_image_are_separated():
    recording = encounter(3, kind="cross")
    touching = np.flatnonzero(recording.truth.tracks[0].flags & Flag.TOUCHING)
    frame = touching[len(touching) // 2]
    tracks = tracked(Film([recording.render(frame)])).tracks
    true = np.array([track.midline[frame] for track in recording.truth.tracks])
    for track in tracks:
        ours = np.array([track.midline[0], track.midline[0, ::-1]])[:, None]
        assert np.linalg.norm(ours - true, axis=3).mean(axis=2).min() < 0.06 * lengths(true[0])
    assert len(tracks) == 2


@pytest.mark.parametrize("limit", ["none", "lines", "nodes"])
def test_a_chain_of_worms_is_covered_whatever_limit_the_solver_meets(limit, monkeypatch):
    # Each line covers three of 30 points in a row, so only every third line tiles them.
    covers = sparse.csr_array(sum(np.eye(28, 30, shift) for shift in range(3)))
    sizes, milp = [], overlaps.milp

    def solver(costs, **problem):
        solution = milp(costs, **problem)
        if "integrality" in problem:
            sizes.append(problem["integrality"].sum())
            solution.x = None if limit == "nodes" else solution.x
        return solution

    monkeypatch.setattr(overlaps, "milp", solver)
    if limit == "lines":
        monkeypatch.setattr(overlaps, "_MAX_LINES", 10)
    cost = np.where(np.arange(28) % 3, 1.6, 1.5)
    assert overlaps._best_cover(covers, np.ones(30), cost).tolist() == list(range(0, 28, 3))
    assert max(sizes) == (10 if limit == "lines" else 28)


def test_objects_carry_the_probability_of_being_a_worm():
    recording = plate(debris=6, eggs=6, bubbles=2)
    setup = prepare(recording, Overrides()).setup
    detector = Detector(setup.params)
    blobs = detector.detect(Pyramid(recording.render(0))).blobs
    true = np.array([track.centroid[0] for track in recording.truth.tracks])
    is_worm = np.linalg.norm(blobs["centre"][:, None] - true, axis=2).min(axis=1) < 10
    assert 0 < is_worm.sum() < len(blobs)
    np.testing.assert_array_equal(detector.scores(blobs) > 0.5, is_worm)


def test_the_network_gives_the_same_maps_in_tiles():
    image = plate(size_px=(900, 96), um_per_px=20.0).render(0)
    whole, left = run_network(image).body, run_network(image[:, :768]).body
    assert whole.max() > 0.5
    np.testing.assert_allclose(whole[:, :640], left[:, :640], atol=0.03)


@pytest.mark.parametrize("fraction", [0.3, 0.7])
def test_the_audit_counts_and_shows_the_worms_that_have_no_track(fraction):
    recording = plate(worms=10, size_px=(480, 360), um_per_px=20.0, duration_s=2)
    tracking = losing(fraction, recording)
    in_view, found, _ = coverage(recording, tracking)
    assert found < in_view
    assert tracking.audit.found_fraction == pytest.approx(found / in_view, abs=0.1)
    assert cv2.imdecode(np.frombuffer(tracking.audit.jpeg, np.uint8), 0).std() > 20


def dropping_all(evidence):
    return np.full(len(evidence.blobs), -9.0)


def test_worms_in_a_clump_are_reported_though_none_is_tracked():
    size = {"size_px": (130, 130), "duration_s": 4, "worms": 2}
    layers = [images_of(plate(seed=seed, **size)) for seed in range(10)]
    heap = np.pad(np.min(layers, axis=0), [(0, 0), (40, 40), (40, 40)], "median")
    prepared = prepare(plate(size_px=(210, 210)), Overrides())
    (note,) = track_frames(Film(list(heap)), prepared=prepared, classifier=dropping_all).notes
    assert "worms were seen, but in groups or clumps" in note


def test_missed_worms_that_lie_apart_are_not_called_a_clump():
    tracking = track_frames(plate(), classifier=dropping_all)
    assert "about 2 possible worms a frame" in tracking.notes[0]
    assert tracking.audit.touching_fraction == tracking.audit.still_fraction == 0


def test_missed_objects_that_never_move_are_said_to_be_possible_debris():
    def dropping_the_still(evidence):
        return np.where(evidence.measures["travel"] > np.log(0.1), 9.0, -9.0)

    tracking = track_frames(plate([CRAWLER, PARALYSED]), classifier=dropping_the_still)
    assert tracking.audit.found_fraction == pytest.approx(0.5, abs=0.1)
    assert "never move" in tracking.notes[0]


def test_the_audit_sees_moving_things_that_do_not_look_like_worms():
    recording = plate(duration_s=4)
    images = images_of(recording)
    for index, image in enumerate(images):
        cv2.ellipse(image, (30 + 6 * index, 15), (14, 9), 0, 0, 360, 110, -1)
    tracking = tracked(Film(images))
    assert compared(recording, tracking).false.sum() == 0
    assert len(tracking.tracks) == 3 or tracking.audit.found_fraction < 0.8
