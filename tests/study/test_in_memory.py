from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import undula
from undula.model.tracking import Region
from undula.simulate import Rig, simulate
from undula.study.feature_steps import series_of
from undula.study.in_memory import InMemoryStudy, holds_trackings

RIG = Rig(size_px=(240, 200), fps=10, um_per_px=20)


@pytest.fixture(scope="module")
def plates():
    return [simulate(rig=RIG, worms=2, duration_s=4, seed=seed).truth for seed in range(2)]


def test_frames_to_features_without_a_folder_equal_those_of_a_run(place):
    place("v/a.avi")
    expected = undula.run("v", "out", jobs=1, um_per_px=20, per_track=True)
    frames = undula.open_frames("v/a.avi")
    tracking = undula.track_frames(frames)
    for options, table in (({}, "features"), ({"per_track": True}, "features_by_track")):
        profiles = undula.measure({"a": tracking}, um_per_px=20, **options)
        stored = expected.profiles_of(table)
        pd.testing.assert_frame_equal(profiles.labels, stored.labels)
        pd.testing.assert_frame_equal(profiles.values, stored.values, rtol=1e-5)
        assert (profiles.units, profiles.meanings) == (stored.units, stored.meanings)


def test_labels_are_matched_by_name_or_taken_in_order(plates):
    labels = pd.DataFrame({"recording": ["b", "a"], "dose": [10, 2], "stimuli": ["1-2", None]})
    a, b = InMemoryStudy({"a": plates[0], "b": plates[1]}, labels).study.recordings
    assert (a.id, a.labels["dose"], a.stimuli) == ("a", "2", ())
    assert (b.id, b.labels["dose"], b.stimuli) == ("b", "10", ((1.0, 2.0),))
    assert [each.id for each in InMemoryStudy(plates, labels).recordings] == ["b", "a"]
    unnamed = undula.measure(plates, labels=labels[["dose"]], feature_set="tierpsy_8")
    assert unnamed.labels[["recording", "dose"]].to_numpy().tolist() == [["1", "10"], ["2", "2"]]


def test_wells_get_their_own_rows_and_labels(plates):
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1.0]])
    tracks = [
        replace(own, well=well) for own, well in zip(plates[0].tracks, ["A1", "A2"], strict=True)
    ]
    plate = replace(plates[0], tracks=tracks, wells=[Region("A1", square), Region("A2", square)])
    labels = pd.DataFrame({"recording": "p", "well": ["A2", "A1"], "strain": ["unc-9", "N2"]})
    found = undula.measure(plate, labels=labels, feature_set="tierpsy_8").labels
    assert found[["well", "strain"]].to_numpy().tolist() == [["A1", "N2"], ["A2", "unc-9"]]


def test_a_frame_rate_replaces_that_of_the_times(plates):
    own, faster = (InMemoryStudy(plates[0], fps=fps).recordings[0] for fps in (None, 20))
    assert own.calibration.fps == pytest.approx(10)
    np.testing.assert_allclose(faster.tracking.time_s, own.tracking.time_s / 2)
    assert "bend_angle" in series_of(faster, ["bend_angle"])[0].columns


def test_eigenworms_are_fitted_on_the_controls(plates):
    labels = pd.DataFrame({"strain": ["N2", "unc-9"]})
    options = {"labels": labels, "eigenworms": "controls", "feature_set": "eigen_projection_1_IQR"}
    meanings = undula.measure(plates, control="N2", **options).meanings
    assert "fitted on the controls, strain=N2" in meanings["eigen_projection_1_IQR"]
    with pytest.raises(undula.UndulaError, match="needs a control group"):
        undula.measure(plates, **options)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (pd.DataFrame({"strain": ["N2"]}), "for 1, but 2 trackings"),
        (pd.DataFrame({"recording": ["a", "c"]}), "differ in b"),
        ({"strain": ["N2", "N2"]}, "data frame"),
    ],
)
def test_labels_that_do_not_fit_are_refused(plates, labels, message):
    with pytest.raises(undula.UndulaError, match=message):
        undula.measure(dict(zip("ab", plates, strict=True)), labels=labels)


def test_only_trackings_count_as_trackings(plates):
    assert all(map(holds_trackings, [plates, plates[0], {"a": plates[0]}, InMemoryStudy(plates)]))
    assert not any(map(holds_trackings, ["results", [], [np.zeros(3)], pd.DataFrame()]))


@pytest.mark.parametrize(
    "labels",
    [
        pd.DataFrame({"strain": ["unc", "N2"]}, index=["b", "a"]),
        pd.DataFrame({"strain": ["unc", "N2"], "recording": ["b", "a"]}).set_index("recording"),
        pd.DataFrame({"strain": ["unc", "N2"], "Recording": ["b", "a"]}),
        pd.DataFrame({"strain": ["unc", "N2"], "file": ["b", "a"]}),
    ],
)
def test_labels_that_name_the_trackings_are_never_taken_in_order(plates, labels):
    study = InMemoryStudy({"a": plates[0], "b": plates[1]}, labels).study
    assert {each.id: each.labels["strain"] for each in study.recordings} == {"a": "N2", "b": "unc"}
