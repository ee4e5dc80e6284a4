import re
from pathlib import Path

import numpy as np
import pytest

from tests.features.worms import crawler, recording, seconds
from undula.features import (
    check_names,
    describe,
    feature_names,
    glossary,
    measure,
    series_names,
    shape,
    summarise,
)
from undula.features.declaration import LENGTH, Form, Quantity, quantity_table
from undula.features.quantities import ADDED, QUANTITIES, TIERPSY
from undula.features.yemini.catalogue import YEMINI
from undula.model.errors import UndulaError
from undula.model.series import Resolved


@pytest.mark.parametrize("size", ["all", "2k", "16", "8"])
def test_named_sets_are_tierpsys(data, size):
    published = (data / "tierpsy" / "names" / f"tierpsy_{size}.csv").read_text().split()[1:]
    assert sorted(feature_names(f"tierpsy_{size}")) == sorted(published)


def test_the_published_256_are_accepted(data):
    published = (data / "tierpsy" / "names" / "tierpsy_256.csv").read_text().split()[1:]
    assert check_names(published) == published


def test_sizes():
    assert len(TIERPSY) == 150
    assert [len(feature_names(f"tierpsy_{s}")) for s in ("all", "2k", 16, 8)] == [4548, 1475, 16, 8]
    assert feature_names()[:4548] == feature_names("tierpsy_all")


def test_every_name_has_a_meaning_of_its_own():
    entries = glossary([*feature_names(), *series_names()])
    assert len({entry.meaning for entry in entries}) == len(entries)
    assert not [entry for entry in entries if "_" in entry.meaning.partition(":")[0]]


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("length_50th", "um"),
        ("d_area_norm_IQR", "L^2/s"),
        ("d_speed_w_forward_10th", "um/s^2"),
        ("curvature_head_norm_abs_90th", "1/L"),
        ("d_angular_velocity", "rad/s^2"),
        ("path_coverage_body", "um^2"),
        ("motion_mode_paused_frequency", "1/s"),
        ("region_odour_fraction", "1"),
    ],
)
def test_units(name, unit):
    assert describe(name).unit == unit
    assert describe(name, length_unit="px").unit == unit.replace("um", "px")


def test_the_papers_example_in_words():
    assert describe("curvature_tail_w_forward_abs_90th").meaning == (
        "90th percentile of the absolute curvature of the tail, while the worm is moving forwards."
    )


def test_units_say_how_values_scale():
    """A worm twice as large and as fast has each value times 2 to its unit's power of length."""
    small, large = (
        summarise(measure(recording(worm), fps=25, ventral_side="clockwise"), fps=25)
        for worm in (crawler(seconds(12), length=500 * n, speed=100.0 * n) for n in (1, 2))
    )
    for entry in glossary():
        # Stations and cells have a fixed size in micrometres.
        if not re.match("(d_)?path_", entry.name):
            found = re.search(r"(/?)um(?:\^(\d))?", entry.unit)
            power = int(found[2] or 1) * (-1 if found[1] else 1) if found else 0
            expected = small[entry.name] * 2.0**power
            assert large[entry.name] == pytest.approx(expected, nan_ok=True), entry.name


def test_features_can_be_added_to_a_set():
    joined = feature_names("tierpsy_8 + Speed_iqr + length_90th")
    assert joined == [*feature_names("tierpsy_8"), "speed_IQR"]


def test_a_users_list_is_tidied():
    typed = [" Speed_50th ", "", "length_iqr", "speed_50th", "region_odour_fraction"]
    assert check_names(typed) == ["speed_50th", "length_IQR", "region_odour_fraction"]


@pytest.mark.parametrize(
    "use",
    [
        lambda name: check_names([name]),
        describe,
        lambda name: measure(recording(), fps=25, names=[name]),
        lambda name: summarise([], fps=25, names=[name]),
    ],
)
def test_an_unknown_name_gets_the_nearest(use):
    with pytest.raises(UndulaError, match=r"'lenght_50th' \(nearest: length_50th"):
        use("lenght_50th")


def test_other_mistakes_in_names():
    with pytest.raises(UndulaError, match="and 995 more"):
        check_names(f"column {n}" for n in range(1000))
    with pytest.raises(UndulaError, match="empty"):
        check_names([" "])
    with pytest.raises(UndulaError, match="tierpsy_16"):
        feature_names("tierpsy_17")


def test_each_subset_gives_the_values_of_the_whole():
    travel = 1500 * np.sin(seconds(24) / 4)
    lawn = np.array([[-500, -900], [500, -900], [500, 900], [-500, 900]])
    tracking = recording(crawler(seconds(24), speed=travel), lawn=lawn)
    whole = summarise(measure(tracking, fps=25), fps=25)
    names = feature_names()
    for name in [*names[:4484:97], *names[4484::4]]:
        alone = summarise(measure(tracking, fps=25, names=[name]), fps=25, names=[name])
        assert alone == pytest.approx({name: whole[name]}, nan_ok=True)


def test_a_subset_computes_only_what_it_needs(monkeypatch):
    monkeypatch.delattr(shape, "_fit_rectangles")
    series = measure(recording(crawler(seconds(2))), fps=25, names=["d_speed_w_paused_50th"])
    assert list(series[0].columns) == ["length", "d_speed", "motion_mode"]
    with pytest.raises(UndulaError, match="'area' was not measured"):
        summarise(series, fps=25, names=["area_50th"])


def test_any_time_series_can_be_measured_by_name():
    tracking = recording(crawler(seconds(4)))
    names = [*QUANTITIES, *YEMINI]
    columns = measure(tracking, fps=25, names=names)[0].columns
    assert list(columns) == names
    for name in ("bend_angle", "d_blob_area", "yemini_head_speed"):
        alone = measure(tracking, fps=25, names=[name])[0].columns
        np.testing.assert_array_equal(alone[name], columns[name])


def test_a_quantity_behaves_as_declared_whatever_its_name():
    family = ("posture", [Quantity("speed_of_wave", LENGTH, "test", shape.length, Form.USUAL)])
    quantity, derivative = quantity_table(family).values()
    assert (quantity.needs_position, quantity.required_level) == (False, Resolved.POSTURE)
    assert (derivative.family, derivative.required_level) == ("posture", Resolved.RATES)


def test_the_docs_name_every_added_quantity():
    page = (Path(__file__).parents[2] / "docs" / "features.md").read_text(encoding="utf-8")
    assert [name for name in ADDED if f"`{name}" not in page] == []
