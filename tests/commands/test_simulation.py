import numpy as np
import pytest

import undula
from undula.commands import simulation as simulating
from undula.simulate.studies import STUDIES, Plate


def test_a_lossless_simulation_is_saved_with_its_truth(clip, simulation):
    images = [frame.image for frame in undula.open_frames(clip)]
    np.testing.assert_array_equal(images, [frame.image for frame in simulation])
    (truth,) = undula.load(clip.with_name("clip_truth.h5")).tracks
    np.testing.assert_array_equal(truth.midline, simulation.truth.tracks[0].midline)


def test_the_demo_runs_its_study_with_labels_scale_and_control(tmp_path, monkeypatch, simulation):
    study = [Plate("first", [{"strain": "wild type"}], simulation)]
    monkeypatch.setitem(STUDIES, "mutants", lambda: study)
    results = undula.demo(tmp_path / "demo", jobs=1)
    assert (results.failures, results.study.control.label) == ([], "wild type")
    assert results.features[["recording", "length_unit"]].values.tolist() == [["first", "um"]]
    assert results.report_path.is_file()


def test_a_study_made_again_keeps_its_edited_sheet_and_regains_a_lost_video(
    tmp_path, monkeypatch, simulation
):
    monkeypatch.setitem(STUDIES, "light", lambda: [Plate("first", [{}], simulation)])
    sheet = simulating.simulate_study("light", tmp_path, jobs=1)
    sheet.write_text("file,strain\nfirst.mp4,mine\n")
    (tmp_path / "first.mp4").unlink()
    assert simulating.simulate_study("light", tmp_path, jobs=1).read_text().endswith("mine\n")
    assert (tmp_path / "first.mp4").is_file()


def test_a_study_is_never_written_among_other_files(tmp_path):
    real = tmp_path / "real.mp4"
    real.touch()
    for output in (tmp_path, real):
        with pytest.raises(undula.InputError, match="not an empty folder"):
            simulating.simulate_study("wells", output)
        with pytest.raises(undula.InputError, match="not an empty folder"):
            undula.demo(output)
    with pytest.raises(undula.UndulaError, match="give one of mutants, wells"):
        simulating.simulate_study("drugs", tmp_path / "new")
    assert list(tmp_path.iterdir()) == [real]
