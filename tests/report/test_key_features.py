import numpy as np
import pandas as pd
import pytest

from undula.model.figures import pretty_unit
from undula.model.profiles import Profiles
from undula.report.key_features import feature_panels


def panels(labels, values, units=None, **options):
    count = len(next(iter(values.values())))
    labels = {"recording": [f"r{row}" for row in range(count)], **labels}
    profiles = Profiles(pd.DataFrame(labels), pd.DataFrame(values), units or {})
    defaults = {"names": None, "meanings": {}, "control": None, "length_units": {}}
    return feature_panels(profiles, **defaults | options)


@pytest.mark.parametrize(
    ("labels", "length_units"),
    [({"length_unit": ["um", "px", "um"]}, {}), ({}, {"r0": "um", "r1": "px", "r2": "um"})],
)
def test_pixels_and_micrometres_never_share_an_axis(labels, length_units):
    study = panels(
        labels,
        {"area": [1.0, 2, 3], "bend": [4.0, 5, 6], "share": [7.0, 8, 9]},
        {"area": "um^2", "bend": "1/(um s)", "share": "fraction"},
        length_units=length_units,
    )
    assert [(one["name"], one["unit"], one["values"]) for one in study["panels"]] == [
        ("area", "µm²", [1, 3]),
        ("area", "px²", [2]),
        ("bend", "1/(µm s)", [4, 6]),
        ("bend", "1/(px s)", [5]),
        ("share", "fraction", [7, 8, 9]),
    ]


def test_the_control_comes_first_and_doses_rise():
    labels = {
        "strain": ["N2"] * 5,
        "treatment": ["drug", "drug", "water", "drug", None],
        "dose": ["10", "2", "0", "2", None],
    }
    study = panels(labels, {"speed": np.arange(5.0)}, control="water")
    assert study["grouped_by"] == ["treatment", "dose"]
    names = [group["name"] for group in study["groups"]]
    assert names == ["water · 0", "no label", "drug · 2", "drug · 10"]
    assert study["group_of"] == [3, 2, 0, 2, 1]


def test_doses_in_different_units_rise():
    study = panels({"dose": ["2 µM", "500 nM", "10 µM"]}, {"speed": np.ones(3)})
    assert [group["name"] for group in study["groups"]] == ["500 nM", "2 µM", "10 µM"]


def test_unlabelled_recordings_are_named_while_they_are_few():
    assert len(panels({}, {"speed": np.ones(5)})["groups"]) == 5
    assert len(panels({}, {"speed": np.ones(50)})["groups"]) == 1


def test_a_large_catalogue_is_cut_and_empty_features_are_named():
    values = {f"other{number}": [1.0] for number in range(500)}
    study = panels({}, values | {"length_50th": [1.0], "speed_50th": [np.nan]})
    assert (len(study["panels"]), study["panels"][0]["name"]) == (19, "length_50th")
    assert study["empty"] == ["speed_50th"]
    chosen = panels({}, values, names=["other7", "absent", "other7"])
    assert [one["name"] for one in chosen["panels"]] == ["other7"]


def test_only_whole_units_are_respelled():
    assert pretty_unit("number/um^2") == "number/µm²"
    assert pretty_unit("rad*L/s") == "rad·body length/s"
