import numpy as np

import undula
from undula.pipeline import simulating


def test_a_lossless_simulation_is_saved_with_its_truth(clip, simulation):
    images = [frame.image for frame in undula.open_frames(clip)]
    np.testing.assert_array_equal(images, [frame.image for frame in simulation])
    (truth,) = undula.load(clip.with_name("clip_truth.h5")).tracks
    np.testing.assert_array_equal(truth.midline, simulation.truth.tracks[0].midline)


def test_the_demo_runs_its_study_with_labels_scale_and_control(tmp_path, monkeypatch, simulation):
    study = [("first", {"strain": "wild type"}, simulation)]
    monkeypatch.setattr(simulating, "demo_plates", lambda: study)
    simulating.rehearse(on_share=print)
    results = undula.demo(tmp_path / "demo", jobs=1)
    assert (results.failures, results.study.control.label) == ([], "wild type")
    assert results.features[["recording", "length_unit"]].values.tolist() == [["first", "um"]]
    assert results.report_path.is_file()
