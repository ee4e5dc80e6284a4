"""Mended midlines, dropped postures and excluded areas, from the page to the tables."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import undula
from benchmarks.mending import curve_through, not_right
from tests.viewer.test_edits import END, Study, jittered, part, turned
from tests.viewer.test_page import Page
from undula.io.stored.edits import read_history
from undula.io.stored.hdf5 import read_metadata
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.tracks import read_tracks, write_tracks
from undula.model.errors import InputError, UndulaError
from undula.model.track import Flag
from undula.posture.body import outline_of
from undula.study.progress import Silent
from undula.viewer.mending import save_mend
from undula.viewer.session import Session
from undula.viewer.updater import update_tables

LOST = np.arange(30, 46)


def draw(session, recording, id, frame, midline):
    key = session.open(recording).track_keys[id]
    points = np.ravel(midline).tolist()
    request = {"id": recording, "kind": "mend", "track": key, "frame": frame, "points": points}
    return save_mend(session, request)["text"]


def flagged(track, flag):
    return track.frame[track.flags & flag > 0].tolist()


@pytest.fixture
def study(tmp_path, three_worms):
    return Study(tmp_path, three_worms.truth)


@pytest.fixture
def worms(three_worms):
    return three_worms.truth.tracks


@pytest.fixture
def spoilt(out):
    """Make the first track lose its midline for a while, and go on tail first. Return it whole."""
    path = ResultsFolder(out).tracks("clip")
    tracking = read_tracks(path)
    whole, *others = tracking.tracks
    track = turned(whole, LOST[-1] + 1)
    track.midline[LOST] = track.width[LOST] = np.nan
    track.centroid[LOST[4:8]], track.flags[LOST] = np.nan, Flag.POOR_FIT
    write_tracks(path, replace(tracking, tracks=[track, *others]), read_metadata(path, "tracks"))
    return whole


def test_a_mend_fills_the_episode_sets_the_head_and_loads_without_the_video(out, spoilt):
    with closing(Session(ResultsFolder(out))) as session:
        text = draw(session, "clip", spoilt.id, 35, spoilt.midline[35, ::6])
        assert text == "mended midline in frames 30–45, with the head set in frames 30–79"
        assert not session.open("clip").excluded
        first = undula.load(out).tracking().tracks[0].midline[35]
        draw(session, "clip", spoilt.id, 40, spoilt.midline[40])
    (out.parent / "clip.mp4").unlink()
    assert undula.load(out).behind_edits() == ["clip"]
    track = undula.load(out).tracking().tracks[0]
    assert not not_right(track.midline, spoilt).any()
    np.testing.assert_array_equal(track.midline[35], first)
    np.testing.assert_allclose(track.midline[40], spoilt.midline[40], atol=0.05)
    np.testing.assert_allclose(track.centroid, spoilt.centroid, atol=1.5)
    np.testing.assert_allclose(track.width[LOST, 24], spoilt.width[LOST, 24], rtol=0.15)
    assert flagged(track, Flag.MENDED) == LOST.tolist() and not flagged(track, Flag.POOR_FIT)
    assert (track.quality[LOST] > 0.9).all() and (track.head_confidence[30:] == 1).all()
    update_tables(ResultsFolder(out), Silent())
    assert "A midline was drawn by hand in 2 frames" in (out / "report.html").read_text("utf-8")


def test_a_mend_does_not_bring_back_excluded_frames(out, spoilt):
    with closing(Session(ResultsFolder(out))) as session:
        key = session.open("clip").track_keys[spoilt.id]
        session.edit("clip", {"kind": "exclude", "tracks": [key], "first": 42, "last": 50})
        with pytest.raises(UndulaError, match="excluded in this frame"):
            draw(session, "clip", spoilt.id, 44, spoilt.midline[44])
        text = draw(session, "clip", spoilt.id, 39, spoilt.midline[39])
        assert text == "mended midline in frames 30–41"
        exclusion, mend = session.open("clip").history.edits
        for edit in (exclusion, mend):
            session.set_undone("clip", edit.id, True)
        assert "frames 30–45" in draw(session, "clip", spoilt.id, 39, spoilt.midline[39])
        session.set_undone("clip", exclusion.id, False)
    track = undula.load(out).tracking().tracks[0]
    assert flagged(track, Flag.MENDED) == [*range(30, 42)]
    assert flagged(track, Flag.NOT_SEEN) == [*range(42, 51)]


def test_a_mend_finds_its_worm_again_and_takes_later_edits(study, worms):
    a, b, c = worms
    drawn = a.midline[20] + 2
    study.track(*(replace(each, outline=outline_of(each)) for each in worms))
    assert draw(study.session, "plate", a.id, 20, drawn) == "mended midline at frame 20"
    study.edit("flip", a.id, first=10, last=30)
    study.edit("split", a.id, first=20)
    study.edit("join", a.id, max(study.session.open("plate").track_keys))
    track = study.tracks()[0]
    np.testing.assert_allclose(track.midline[20], drawn[::-1], atol=0.05)
    np.testing.assert_allclose(track.outline, outline_of(replace(track, outline=None)), atol=1e-3)

    study.track(*(jittered(replace(each, id=9 - each.id)) for each in (c, b, a)))
    assert study.outcomes() == ["applied"] * 4
    assert [flagged(each, Flag.MENDED) for each in study.tracks()] == [[], [], [20]]
    np.testing.assert_allclose(study.tracks()[2].midline[20], drawn[::-1], atol=0.05)
    study.track(b, c)
    assert study.outcomes() == ["lost"] * 4 and study.has(b, c)


def test_a_line_that_cannot_be_the_worm_is_refused_and_a_damaged_one_is_named(study, worms):
    a = worms[0]
    study.track(part(a, 0, 50))
    for frame, line, cause in [
        (60, a.midline[60], "frames 0–50 only"),
        (20, a.midline[20, :2], "not the length of a worm"),
        (20, a.midline[20] + 900, "far from track"),
        (20, [1, 2, np.nan, 4], "out of range"),
    ]:
        with pytest.raises(UndulaError, match=cause):
            draw(study.session, "plate", a.id, frame, line)
    draw(study.session, "plate", a.id, 20, a.midline[20])
    study.edits.write_text(study.edits.read_text().replace('"midlines":[[20,', '"midlines":[['))
    with pytest.raises(InputError, match="line 2 is damaged"):
        study.tracks()


def test_a_dropped_posture_keeps_its_position(study, worms):
    a = worms[0]
    study.track(*worms)
    study.edit("drop", a.id, first=10, last=29)
    with pytest.raises(UndulaError, match="no midline in those frames"):
        study.edit("drop", a.id, first=10, last=29)
    track = study.tracks()[0]
    np.testing.assert_array_equal(track.centroid, a.centroid)
    assert flagged(track, Flag.DROPPED) == track.frame[~track.has_midline].tolist()
    assert flagged(track, Flag.DROPPED) == [*range(10, 30)]
    items = study.session.review(study.session.open("plate"))["items"]
    assert "untraced" not in {item.kind for item in items}
    study.session.set_undone("plate", read_history(study.edits).edits[0].id, True)
    assert study.has(*worms)


def test_worms_count_only_outside_an_excluded_area_which_stays_on_the_plate(study, worms):
    a, b, _ = worms
    offset = np.arange(END + 1)[:, None] * np.float32([1, 0]) + np.float32([50, 20])
    study.track(a, b, view_offset=offset)
    centre = (a.centroid + offset)[40]
    study.edit("area", shape="circle", numbers=[*centre.tolist(), 12])
    track, other = study.tracks()
    is_inside = np.hypot(*(a.centroid + offset - centre).T) < 12
    assert 5 < is_inside.sum() < 60 and other.has_midline.all()
    assert flagged(track, Flag.NOT_SEEN) == a.frame[is_inside].tolist()
    assert np.isnan(track.centroid[is_inside]).all() and not track.has_midline[is_inside].any()
    study.edit("area", shape="rectangle", numbers=[0, 0, 2000, 2000])
    assert study.tracks() == []


def test_mending_with_mouse_and_keys(any_tab, out, spoilt):
    with undula.view(out, browser=False) as viewer:
        page, mouse = Page(any_tab, out, viewer.url), any_tab.mouse
        page.pick(spoilt, 0)
        page.go(40)
        page.press("d")
        page.expect("#hint").to_contain_text("from its head to its tail")
        clicked = spoilt.midline[40, ::8]
        for point in [*clicked, clicked[0] + 9]:
            mouse.click(*page.spot(*point))
        page.press("Backspace", "Enter")
        page.says("mended midline in frames 30–45")
        page.expect("#worm").to_contain_text("mended")
        track = undula.load(out).tracking().tracks[0]
        np.testing.assert_allclose(track.midline[40], curve_through(clicked), atol=0.4)

        page.go(10)
        page.press("d", "Space", "Shift+ArrowDown", "Space", "Enter")
        page.says("mended midline at frame 10")
        moved = undula.load(out).tracking().tracks[0].midline[10] - spoilt.midline[10]
        assert moved[0, 1] > 1 and abs(moved[-1]).max() < 0.1
        page.press("e")
        page.says("dropped posture at frame 10")

        page.press("0", "a", "Space", "Shift+ArrowRight", "Space", "Shift+ArrowDown", "Space")
        page.press("Enter")
        page.expect("#ask-title").to_have_text("Exclude this area")
        page.press("Enter")
        page.says("excluded polygon")
        any_tab.goto("about:blank")
