from dataclasses import replace

import numpy as np
import pytest

import undula
from benchmarks.assays import thrashing_ratio
from undula.io.stored.tracks import write_tracks
from undula.simulate import PARALYSED, SWIMMER, WILD_TYPE, Rig, simulate

EVEN = replace(SWIMMER, variation=0, unsteadiness=0)


@pytest.mark.parametrize(("frequency_hz", "fps"), [(0.5, 5), (1, 7.5), (2, 12), (2, 60), (3, 30)])
def test_bends_are_right_at_any_frame_rate_that_shows_them(frequency_hz, fps):
    assert thrashing_ratio(frequency_hz, fps, from_video=False) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(("frequency_hz", "fps"), [(2, 1), (2, 2), (2, 3), (2, 5), (3, 7.5)])
def test_bends_are_empty_where_frames_are_too_far_apart(frequency_hz, fps):
    assert np.isnan(thrashing_ratio(frequency_hz, fps, from_video=False))


def test_a_run_of_swimmers_gives_each_worms_rate_and_their_mean(tmp_path):
    strains = [EVEN, replace(EVEN, frequency_hz=1), PARALYSED]
    write_tracks(tmp_path / "drop.h5", simulate(strains, Rig(fps=20), worms=3).truth)
    names = "gait_swimming_fraction+body_bend_rate"
    results = undula.run(tmp_path / "drop.h5", tmp_path / "out", feature_set=names, jobs=1)
    rates = results.table("thrashing_by_worm")["bends_per_min"]
    assert rates.tolist() == pytest.approx([240, 120, 0], abs=7)
    (mean,) = results.table("thrashing")["bends_per_min"]
    assert mean == pytest.approx(rates.mean(), rel=0.01)
    assert mean == pytest.approx(60 * results.features["body_bend_rate"][0], rel=0.01)
    assert "bends/min" in results.report_path.read_text("utf-8")


def test_a_run_of_crawlers_has_no_thrashing(tmp_path):
    write_tracks(tmp_path / "plate.h5", simulate(WILD_TYPE, Rig(fps=10)).truth)
    undula.run(tmp_path / "plate.h5", tmp_path / "out", feature_set="gait_swimming_fraction")
    assert not (tmp_path / "out/tables/thrashing.csv").exists()
