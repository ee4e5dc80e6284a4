"""Examples of missed worms and of other objects, against simulated truth."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from benchmarks.examples import case_of, click_on_agar, clicks, counts, learnt, summary
from tests.tracking.filming import CRAWLER, Film, images_of, plate
from undula.model.errors import UndulaError
from undula.model.track import Track
from undula.model.tracking import Overrides
from undula.posture.polyline import lengths
from undula.simulate import PARALYSED
from undula.tracking import Example, prepare, track_frames
from undula.tracking.examples.merging import merged
from undula.tracking.examples.rejecting import are_rejected, describe_track

LARVA = replace(CRAWLER, length_um=0.5 * CRAWLER.length_um, width_um=0.5 * CRAWLER.width_um)


@cache
def missed(kind, seed):
    case = case_of(kind, seed)
    return case, case.track()


# The other polarity, and a recording without any worm, are in the viewer's tests.
@pytest.mark.parametrize(("kind", "seed"), [("rejected", 0), ("faint", 1), ("small", 3)])
def test_three_clicks_recover_a_kind_of_worm_and_lose_none(kind, seed):
    case, before = missed(kind, seed)
    after = case.track(clicks(case.plate, before, seed))
    scores = summary(counts(case.plate, before, after))
    assert scores["before"] < 0.2
    assert scores["midline after"] > 0.9
    assert scores["false tracks after"] == 0
    assert after.scene is not None
    for old in before.tracks:
        assert any(np.array_equal(old.midline, new.midline, equal_nan=True) for new in after.tracks)


def test_an_appearance_finds_such_worms_on_another_plate_under_a_dimmer_lamp():
    case, before = missed("faint", 1)
    examples = learnt(case.plate, clicks(case.plate, before, 1)[:1])[0]
    other = case_of("faint", 1, plate_number=1).plate
    film = Film([(0.8 * image).astype(image.dtype) for image in images_of(other)], other.fps)
    given = [replace(each, frame=None) for each in examples]
    after = track_frames(film, examples=given, prepared=case.arguments["prepared"])
    assert summary(counts(other, after, after))["after"] > 0.85


def test_examples_on_bare_agar_are_noted_and_change_nothing():
    case, before = missed("faint", 1)
    example = click_on_agar(case.plate, 1)
    after = case.track([example, replace(example, is_worm=False), Example(0, -50, 1e6)])
    assert [len(track) for track in after.tracks] == [len(track) for track in before.tracks]
    assert sum("nothing like a worm" in note for note in after.notes) == 2
    assert sum("nothing is tracked there" in note for note in after.notes) == 1


def test_an_example_outside_the_recording_is_refused():
    case, _ = missed("faint", 1)
    with pytest.raises(UndulaError, match="frame 500"):
        case.track([Example(500, 1, 1)])


def pointing_at(track, *, is_worm=False):
    return Example(5, *track.midline[5, 24].tolist(), is_worm)


def test_no_worm_removes_its_like_and_spares_other_kinds():
    recording = plate([CRAWLER, LARVA], worms=4, um_per_px=11.0, size_px=(400, 300), duration_s=2)
    adult, larva, *_ = recording.truth.tracks
    film = Film(images_of(recording))
    prepared = prepare(film, Overrides())
    tracks = track_frames(film, examples=[pointing_at(larva)], prepared=prepared).tracks
    assert [np.nanmedian(lengths(track.midline)) > 80 for track in tracks] == [True, True]
    examples = [pointing_at(larva), pointing_at(adult)]
    emptied = track_frames(film, examples=examples, prepared=prepared)
    assert not emptied.tracks
    assert "like an example of no worm" in emptied.notes[0]


def test_still_fibres_go_and_a_still_worm_stays():
    fibre = replace(PARALYSED, width_um=35, head_taper=0.1, tail_taper=0.1)
    longer = replace(fibre, length_um=1300, width_um=40)
    tracks = plate([CRAWLER, PARALYSED, fibre, longer], worms=4, size_px=(500, 400)).truth.tracks
    marked = replace(pointing_at(tracks[2]), appearance=describe_track(tracks[2]))
    assert are_rejected(tracks, [marked]).tolist() == [False, False, True, True]
    elsewhere = replace(marked, frame=None)
    assert are_rejected(tracks, [elsewhere]).tolist() == [False, False, True, True]
    assert not are_rejected(tracks, [marked, pointing_at(tracks[2], is_worm=True)]).any()


def test_a_track_without_midlines_or_silhouettes_can_be_marked():
    worm, other = plate().truth.tracks
    spot = Track.blank(5, other.frame, other.time_s)
    spot.centroid[:] = other.centroid
    marked = Example(5, *spot.centroid[5].tolist(), False, describe_track(spot))
    assert are_rejected([worm, spot], [marked]).tolist() == [False, True]


def rows_of(track, rows):
    names = "frame time_s centroid midline width flags quality head_confidence silhouette"
    return replace(track, **{name: getattr(track, name)[rows] for name in names.split()})


def test_a_further_search_adds_only_what_has_no_track():
    one, other = plate().truth.tracks
    assert merged([one], [one]) == [one]
    first, added = merged([one], [one, other])
    assert (first, added.id, len(added)) == (one, one.id + 1, len(other))
    # A brief track yields to a whole one, and a nearly whole one is only continued.
    assert [len(each) for each in merged([rows_of(one, np.s_[:8])], [one])] == [30]
    assert [len(each) for each in merged([rows_of(one, np.s_[:24])], [one])] == [24, 6]
