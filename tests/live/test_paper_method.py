"""The paper's own image steps."""

import cv2
import numpy as np
import pytest

import undula
from benchmarks.live_truth import true_means, true_midlines
from undula.live.simulated import Simulation
from undula.model.track import Flag
from undula.tracking.follower import paper
from undula.tracking.orientation import separation, unoriented_separation

WAVE = np.column_stack([np.linspace(10, 60, 49), 25 + 6 * np.sin(np.linspace(0, 9, 49))])


def drawn(*lines, width=5):
    mask = np.zeros((50, 70), np.uint8)
    return cv2.polylines(mask, [np.rint(line).astype(np.int32) for line in lines], False, 1, width)


def thinned_pixel_by_pixel(mask):
    steps = [(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)]
    body, before = set(map(tuple, np.argwhere(mask).tolist())), None
    while body != before:
        before = body
        for triples in (("NES", "ESW"), ("NEW", "NSW")):
            doomed = set()
            for y, x in body:
                ring = [(y + dy, x + dx) in body for dy, dx in steps]
                side = dict(zip("NESW", ring[::2], strict=True))
                rises = sum(ring[k] and not ring[k - 1] for k in range(8))
                is_held = any(all(side[way] for way in triple) for triple in triples)
                if 2 <= sum(ring) <= 6 and rises == 1 and not is_held:
                    doomed.add((y, x))
            body = body - doomed
    return body


def test_thinning_is_that_of_zhang_and_suen():
    blobs = cv2.blur(np.random.default_rng(0).random((30, 30)), (5, 5)) > 0.5
    for mask in (drawn(WAVE), blobs.astype(np.uint8)):
        assert set(map(tuple, np.argwhere(paper.thin(mask)))) == thinned_pixel_by_pixel(mask)


def test_a_branch_is_pruned_and_the_ends_grow_back():
    branched = paper.thin(drawn(WAVE, np.array([WAVE[24], WAVE[24] - (2, 11)])))
    pruned = paper.prune(branched)
    assert branched[:14].any() and not pruned[:14].any()
    assert unoriented_separation(paper.fit_spline(pruned), WAVE) < 1.5


def test_a_loop_and_an_omega_give_no_midline():
    def arc(turn):
        angle = np.linspace(0, turn, 49)
        return paper.thin(
            drawn(np.column_stack([35 + 12 * np.cos(angle), 25 + 12 * np.sin(angle)]))
        )

    assert paper.prune(arc(7)) is None
    assert paper.fit_spline(paper.prune(arc(5))) is None


@pytest.mark.parametrize("sign", [-1, 1])
def test_only_small_and_narrow_holes_are_filled(sign):
    mask = np.zeros((40, 60), np.uint8)
    mask[5:14, 5:50] = mask[30:33, 30:33] = 1
    mask[9, 10:20] = mask[8:11, 30:33] = 0
    body, corner = paper.largest_body((3000 + sign * 900 * mask.astype(int)), sign * 20.0)
    assert corner.tolist() == [4, 4] and body[5, 6:16].all() and not body[4:7, 26:29].any()


def test_a_run_by_the_papers_steps(tmp_path):
    rig = Simulation(seed=3, size_px=(320, 240), um_per_px=8, fast=True).rig(6)
    run = undula.follow(rig, tmp_path, duration_s=6, method="paper")
    (track,) = run.results.tracking(on_plate=True).tracks
    measured = run.means["moving_speed_mean"], run.means["sinusoidal_amplitude_mean"]
    assert measured == pytest.approx(true_means(rig, track.time_s), rel=0.08) and run.moves
    off = separation(track.midline, true_midlines(rig, track.time_s)[0])
    assert np.nanmax(off) < 60 and track.has_midline[track.flags != Flag.STAGE_MOVING].all()
    steps = run.table[["x_um", "y_um"]].diff().pow(2).sum(axis=1, skipna=False) ** 0.5
    np.testing.assert_allclose(run.table["speed_um_s"], 30 * steps, atol=0.1)
    assert run.results.features["speed_50th"][0] > 100
    assert "the paper's own steps" in " ".join(run.results.entry().notes)
