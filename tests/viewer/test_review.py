"""The items to check, the advice that goes with them, and the memory of what was checked."""

from dataclasses import asdict, replace

import numpy as np
import pytest

import undula
from benchmarks.review import Reviewer
from benchmarks.viewer import circling_worms
from tests.viewer.test_edits import END, Study, glued, jittered, part, turned
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.tracks import write_tracks
from undula.model.errors import InputError, UndulaError
from undula.model.track import Flag
from undula.viewer import review, track_items
from undula.viewer.session import Session


@pytest.fixture
def study(tmp_path, three_worms):
    return Study(tmp_path, three_worms.truth)


def moved(track, shift):
    shift = np.float32(shift)
    return replace(
        track, centroid=track.centroid + shift, midline=track.midline + shift[..., None, :]
    )


def crossing(worms):
    """Return the worms with the first two brought together, closest in frame 40."""
    a, b, c = (part(track, 0, END) for track in worms)
    b = moved(b, a.centroid[40] - b.centroid[40] + np.outer(b.frame - 40, [4, 0]))
    a.flags[33:48] = b.flags[30:52] = Flag.TOUCHING
    return a, b, moved(c, [900, 0])


def exchanged(a, b, frame):
    return [glued(part(x, 0, frame - 1), part(y, frame, END)) for x, y in ((a, b), (b, a))]


def check(study, *items, is_checked=True):
    study.session.set_checked("plate", [asdict(item) for item in items], is_checked)


def open_items(study):
    return [(item.kind, item.first, item.last) for item in study.items() if not item.is_checked]


def test_tracks_that_are_reviewed_together_give_what_each_does_alone(tmp_path, monkeypatch):
    tracking, random = circling_worms(4, 180, pieces=3), np.random.default_rng(0)
    for track in tracking.tracks:
        jumping, unsure, turned, touching, untraced = random.random((5, len(track))) < 0.04
        track.quality[:] = random.random(len(track)) ** 0.3
        track.centroid[jumping] += 200
        track.head_confidence[unsure] = 0.6
        track.midline[turned] = track.midline[turned, ::-1]
        track.flags[touching] = Flag.TOUCHING
        untraced[20:30] = True
        track.midline[untraced], track.flags[untraced] = np.nan, Flag.POOR_FIT
    write_tracks(tmp_path / "worms.h5", tracking)
    folder = ResultsFolder(undula.track(tmp_path / "worms.h5", tmp_path / "out", fps=25).path)
    together = review.review(Session(folder).open("worms"), [])
    monkeypatch.setattr(track_items, "_BATCH_ROWS", 1)
    assert review.review(Session(folder).open("worms"), []) == together
    assert together["counts"].keys() >= {"head", "turn", "contact", "untraced", "fit", "jump"}


def test_following_the_advice_restores_the_truth(study, three_worms):
    a, b, c = crossing(three_worms.truth.tracks)
    study.track(*exchanged(a, b, 40), part(turned(c, 0, 24), 0, 59), part(c, 62, END, id=7))
    (contact,) = (item for item in study.items() if item.kind == "contact")
    assert ({contact.track, contact.other}, contact.cut) == ({a.id, b.id}, 40)
    truth = replace(study.truth, tracks=[a, b, c])
    outcomes = Reviewer(study.session, "plate", truth).follow()
    assert [outcomes[kind]["right"] for kind in ("contact", "turn", "broken")] == [1, 1, 1]
    c.midline[60:62] = c.centroid[60:62] = c.width[60:62] = np.nan
    assert study.has(a, b, c)
    assert not open_items(study) and study.session.listing()[0]["is_checked"]


def test_a_track_that_passes_to_an_untracked_worm_is_split_there(study, three_worms):
    a, b, _ = crossing(three_worms.truth.tracks)
    study.track(exchanged(a, b, 42)[0])
    outcomes = Reviewer(study.session, "plate", replace(study.truth, tracks=[a, b])).follow()
    assert outcomes["touch"]["right"] == 1
    assert study.has(part(a, 0, 41), part(b, 42, END))


def test_a_worm_that_turns_round_between_frames_has_not_switched_ends(study, three_worms):
    """In time-lapse, a whole omega turn lies between two frames."""
    worm = part(three_worms.truth.tracks[0], 0, END)
    heading = np.angle((worm.midline[39, 0] - worm.midline[39, -1]) @ [1, 1j])
    hook = np.cumsum(np.exp(1j * (heading + np.linspace(0, 2.6, 49) ** 2 / 2.6)))
    hook = (hook - hook.mean()) * np.linalg.norm(np.diff(worm.midline[39], axis=0), axis=1).mean()
    worm.midline[40:] = worm.centroid[40:, None] + np.column_stack([hook.real, hook.imag])
    study.track(worm)
    before, after = worm.midline[39:41, 0] - worm.midline[39:41, -1]
    assert before @ after < 0
    assert not open_items(study)


def test_a_worm_that_travels_tail_first_is_an_item_until_it_is_flipped(tmp_path):
    truth = circling_worms(1, 400)
    study, (worm,) = Study(tmp_path, truth), truth.tracks
    worm.midline[:] = worm.midline[:, ::-1]
    study.track(worm)
    assert open_items(study) == [("backward", 0, 399)]
    study.edit("flip", worm.id, last=399)
    assert not study.items()


def test_the_other_side_of_a_switch_is_offered_once_the_first_is_found_right(study, three_worms):
    study.track(turned(three_worms.truth.tracks[0], 50, END))
    (first,) = study.items()
    check(study, first)
    assert {(first.kind, first.first, first.last), *open_items(study)} == {
        ("turn", 0, 49),
        ("turn", 50, END),
    }


def test_checks_outlast_edits_and_new_numbers_but_not_a_different_result(study, three_worms):
    a, b, c = crossing(three_worms.truth.tracks)
    c.head_confidence[:] = 0.6
    results = study.track(a, b, c, run=undula.run)
    check(study, *study.items())
    assert results.behind_edits() == [] and not study.edits.exists()
    study.edit("split", a.id, first=10)
    assert not open_items(study) and not study.session.listing()[0]["is_checked"]
    study.edits.unlink()
    study.track(*(jittered(replace(track, id=9 - track.id)) for track in (a, b, c)))
    assert len(study.items()) == 2 and not open_items(study)
    check(study, study.items()[0], is_checked=False)
    assert len(open_items(study)) == 1
    check(study, *study.items())
    study.track(*exchanged(a, b, 40), turned(c))
    assert {kind for kind, *_ in open_items(study)} >= {"contact", "head"}
    study.session.folder.checks("plate").write_text("[]")
    with pytest.raises(InputError, match=r"checked\.json.*damaged"):
        study.items()


def test_only_likely_joins_are_suggested_and_others_are_refused_or_questioned(tmp_path):
    truth = circling_worms(1, 400)
    study, (worm,) = Study(tmp_path, truth), truth.tracks
    overlapping, far, late = part(worm, 18, 60, 2), part(worm, 22, 60, 3), part(worm, 130, 399, 4)
    study.track(part(worm, 0, 19), overlapping, moved(far, [900, 0]), late)
    assert not [item for item in study.items() if item.kind == "broken" and item.track == 1]
    with pytest.raises(UndulaError, match="same time, in frames 18–19"):
        study.edit("join", 1, 2)
    with pytest.raises(UndulaError, match="No worm is that fast"):
        study.edit("join", 3, 1)
    assert "111 frames apart" in study.edit("join", 1, 4)["question"]
    assert not study.edits.exists()
    study.edit("join", 1, 4, confirmed=True)
    assert len(study.tracks()) == 3
