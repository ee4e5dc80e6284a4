"""A study whose recordings were stored in format version 1, before they had checksums.

``format_1_study.zip`` holds two simulated videos and an image sequence, and their results with
labels in ``study.csv``, a drawn scale for ``a`` and four frames excluded from ``b``.
"""

import shutil
from functools import partial
from pathlib import Path

import pytest

import undula

STRAINS = {"a": "N2", "b": "unc-1", "c": "lon-2"}

run = partial(undula.run, output="out", jobs=1, feature_set="tierpsy_16")


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("format_1_study.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)


def assert_whole(results, **others):
    assert results.failures == []
    assert dict(results.features[["recording", "strain"]].values) == STRAINS | others
    assert results.study.control.label == "N2"
    assert results.recording("a").calibration.um_per_px == 20
    assert results.recording("c").calibration.fps == 10
    assert [len(results.tracking(id).tracks[0]) for id in STRAINS] == [12, 8, 12]


def test_it_opens_and_is_measured_again_without_its_videos(caplog):
    shutil.rmtree("videos")
    assert_whole(undula.load("out"))
    assert "from an earlier version" in caplog.text
    assert "lack the latest edits" not in caplog.text
    caplog.clear()
    assert_whole(undula.measure("out", jobs=1, feature_set="tierpsy_16"))
    assert "from an earlier version" not in caplog.text


@pytest.mark.parametrize("place", [shutil.move, shutil.copytree])
def test_its_videos_are_known_in_another_place(place):
    place("videos", "elsewhere")
    assert_whole(run("elsewhere"))


def test_a_film_that_takes_one_of_its_names_replaces_nothing(clip):
    shutil.copy(clip, "videos/b.mp4")
    for _ in range(2):
        assert_whole(run("videos"), videos_b="")
