import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import undula
from benchmarks.stimulus import REFERENCE_RATIOS
from undula.analyses.stimulus.times import pulses_seen
from undula.cli import main
from undula.io.stored.tracks import write_tracks
from undula.io.tabular.sheet import write_sheet
from undula.model.frames import Frame
from undula.model.tracking import Tracking
from undula.simulate import WILD_TYPE, LightResponse, Rig, simulate
from undula.tracking.snapshots import take_snapshot

PULSES = [(4, 6), (14, 22)]
CRAMP = replace(WILD_TYPE.without_events(), light=LightResponse(length=0.92, pace=0.3, lag_s=0.05))
STRAIN = "=<b>NA</b>"


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    """Two plates of true tracks, with treated worms and controls in six wells each."""
    folder, rows = tmp_path_factory.mktemp("stimulus"), []
    rig = Rig(size_px=(1200, 800), um_per_px=20, fps=5, arena="square", wells=(2, 3))
    for plate in range(2):
        strains = [CRAMP, WILD_TYPE.without_events()]
        truth = simulate(strains, rig, worms=6, duration_s=26, pulses=PULSES, seed=plate).truth
        write_tracks(folder / f"plate{plate}.h5", truth)
        about = {"file": f"plate{plate}.h5", "strain": STRAIN, "stimuli": "4-6 14-22", "fps": "5"}
        rows += [
            about | {"well": track.well, "treatment": "none" if at % 2 else "retinal"}
            for at, track in enumerate(truth.tracks)
        ]
    write_sheet(folder / "sheet.csv", rows)
    undula.run(
        [],
        folder / "results",
        sheet=folder / "sheet.csv",
        um_per_px=20,
        jobs=1,
        feature_set="tierpsy_8",
    )
    return folder


@pytest.fixture
def results(tracked, tmp_path):
    return shutil.copytree(tracked, tmp_path / "study") / "results"


def test_a_planted_response_is_measured_tested_and_can_be_compared(results):
    found = undula.stimulus(results, control="none", series="length,speed,curvature_neck_abs")
    ratios = found.responses.groupby("treatment").length_long_ratio.mean()
    np.testing.assert_allclose(ratios[["none", "retinal"]], [1, 0.92], atol=0.006)
    hits = found.tests.query("q <= 0.05")
    assert {*hits.feature} >= {"length", "speed"}
    assert hits.iloc[0][["unit", "block", "n"]].tolist() == ["well", "recording", 6]
    assert found.table("stimulus_pulses").pulse.tolist() == ["short", "long"] * 2
    assert found.table("stimulus_distances_long").group.tolist() == ["none", "retinal"]
    series = found.table("stimulus_series").dropna()
    np.testing.assert_allclose(series.filter(like="share_").sum(axis=1), 1, atol=0.002)
    assert "retinal differs from none" in repr(found)
    undula.compare(
        found.paths["responses"], results.parent / "compared", by="treatment", control="none"
    )
    assert "length_long_ratio" in (results.parent / "compared/tables/comparisons.csv").read_text()


def test_trackings_in_memory_give_the_results_of_their_folder(results, monkeypatch, tmp_path):
    options = {"control": "none", "series": "length,speed", "shuffles": 999}
    stored = undula.stimulus(results, **options)
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    trackings = {id: undula.load(results).tracking(id) for id in ("plate0", "plate1")}
    sheet = stored.responses[["recording", "well", "strain", "treatment", "stimuli"]]
    found = undula.stimulus(trackings, sheet=sheet, um_per_px=20, **options)
    pd.testing.assert_frame_equal(found.responses, stored.responses, rtol=1e-4, atol=1e-3)
    pd.testing.assert_frame_equal(found.tests, stored.tests, atol=0.01)
    assert sum(trace.showlegend for trace in found.plot().data) == 2
    assert (found.paths, list((tmp_path / "empty").iterdir())) == ({}, [])


def test_only_what_changed_is_redone_and_old_tables_go(results):
    first = undula.stimulus(results, control="none", series="length")
    stored = results / "recordings" / "plate0" / "stimulus.h5"
    stamp = stored.stat().st_mtime_ns
    assert "Without a control" in undula.stimulus(results, series="length").findings[-1]
    assert stored.stat().st_mtime_ns == stamp
    assert not first.paths["stimulus_tests"].exists()
    other = undula.stimulus(results, stimuli=[(14, 22), (90, 95)], series="length")
    assert other.responses.length_ratio.min() == pytest.approx(0.92, abs=0.006)
    assert "after the recording ends" in other.doubts[0]
    assert not first.paths["stimulus_distances_long"].exists()


def test_the_report_draws_responses_and_labels_stay_text(results, tab):
    found = undula.stimulus(
        results, control="none", by=["Strain", "recording"], series="length,speed"
    )
    assert "\n'=<b>NA" in found.paths["stimulus_tests"].read_text()
    assert found.tests.group[0] == f"{STRAIN} / recording plate0 / retinal"
    tab.goto(found.report_path.as_uri())
    explorer = tab.locator("figure", has_text="Every series")
    explorer.scroll_into_view_if_needed()
    explorer.get_by_label("Series").select_option("speed")
    assert explorer.locator(".ytitle").all_text_contents() == ["Speed (µm/s)"] * 3
    assert STRAIN in explorer.locator(".legendtext").first.text_content()
    assert tab.locator("#stimulus figure", has_text="Distances").count() == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stimuli": "15-5"}, "starts and ends"),
        ({"stimuli": [(5, 10, 15)]}, "starts and ends"),
        ({"stimuli": "100-105"}, "no recording has a stimulus"),
        ({"series": "lenght"}, "nearest: length"),
        ({"control": "None"}, "nearest are 'none'"),
        ({"by": "treatmnt", "series": "length"}, "nearest are 'treatment'"),
        ({"around_s": 0}, "more than 0"),
        ({"shuffles": 5}, "99 to"),
    ],
)
def test_bad_options_are_explained(results, options, message):
    with pytest.raises(undula.UndulaError, match=message):
        undula.stimulus(results, **options)


def test_missing_times_are_named_though_another_file_has_failed(place, tmp_path):
    place("plain.avi")
    (tmp_path / "broken.avi").write_text("no video")
    undula.track(["plain.avi", "broken.avi"], "results", jobs=1)
    with pytest.raises(undula.InputError, match="Give the times in seconds"):
        undula.stimulus("results", jobs=1)


def test_times_are_found_in_videos_without_labels(tmp_path, capsys):
    rig = Rig(size_px=(200, 160), um_per_px=16, fps=8)
    strain = replace(CRAMP, light=LightResponse(length=0.96, lag_s=0.05))
    for name, gain in {"brighter": 1.2, "darker": 0.6, "unseen": 1, "white": 1.6}.items():
        video = simulate(strain, replace(rig, pulse_gain=gain), duration_s=9, pulses=[(3, 6)])
        undula.save_simulation(video, tmp_path / f"{name}.avi")
    undula.track(list(tmp_path.glob("*.avi")), tmp_path / "results", jobs=1)
    with pytest.raises(SystemExit, match="0"):
        main(["stimulus", str(tmp_path / "results"), "--jobs", "1"])
    told = capsys.readouterr().err
    assert "unseen: left out" in told
    assert "Note: white: the pulse overexposes" in told
    found = undula.stimulus(tmp_path / "results", jobs=1)
    assert found.table("stimulus_pulses").values.tolist()[:2] == [
        [name, "all", name, 3, 6] for name in ("brighter", "darker")
    ]
    np.testing.assert_allclose(found.responses.length_ratio[:2], 0.96, atol=0.01)
    late = undula.stimulus(tmp_path / "results", stimuli="5-7", jobs=1)
    assert any("other times than those given" in text for text in late.doubts)


def test_a_worm_that_leaves_a_mask_is_no_pulse_but_a_flash_in_a_dark_field_is():
    time_s = np.arange(400) / 10
    for background, step, expected in [(0, -0.5, []), (0, 0.5, []), (20, 0.3, [(10, 15)])]:
        image = np.full((99, 99), background, np.uint8)
        image[40:44, 30:60] = 150
        lighting = Tracking(
            tracks=[],
            time_s=time_s,
            brightness=image.mean() * (1 + step * ((time_s >= 10) & (time_s < 15))),
            snapshots=[take_snapshot(Frame(0, 0, image))],
        )
        assert pulses_seen(lighting).pulses == expected


def test_real_worms_change_length_as_the_reference_says(data, tmp_path):
    undula.track(data / "video" / "light_pulse", tmp_path, fps=15, jobs=1)
    with pytest.raises(undula.InputError, match="`stimuli`"):  # binary clips show no light
        undula.stimulus(tmp_path, jobs=1)
    table = undula.stimulus(tmp_path, stimuli="5-15", jobs=1).responses
    ratios = dict(zip(table.recording, table.length_ratio, strict=True))
    assert ratios == pytest.approx(REFERENCE_RATIOS, abs=0.02)
