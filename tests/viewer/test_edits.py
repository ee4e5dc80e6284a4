"""Edits on imported tracks, which can be "tracked again" into any shape."""

import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import undula
from undula.io.stored.edits import read_history
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.tracks import write_tracks
from undula.model.errors import InputError, UndulaError
from undula.model.track import Flag, Track
from undula.posture.body import outline_of
from undula.viewer import payloads
from undula.viewer.mending import save_mend
from undula.viewer.session import Session

END = 79
BOW_TIE = [0, 0, 9, 9, 9, 0, 0, 9]


def arrays(track):
    return {f.name: v for f in fields(Track) if isinstance(v := getattr(track, f.name), np.ndarray)}


def part(track, first, last, id=None):
    own = {name: values[first : last + 1].copy() for name, values in arrays(track).items()}
    return replace(track, **own, id=id or track.id)


def glued(one, other):
    return replace(
        one, **{k: np.concatenate([v, arrays(other)[k]]) for k, v in arrays(one).items()}
    )


def turned(track, first=0, last=END):
    track = part(track, 0, END)
    for values in (track.midline, track.width):
        values[first : last + 1] = values[first : last + 1, ::-1]
    return track


def jittered(track):
    """Return the track as another tracker would see it: about a pixel away."""
    noise = np.random.default_rng(track.id).normal(0, 0.7, (len(track), 2)).astype(np.float32)
    return replace(track, centroid=track.centroid + noise, midline=track.midline + noise[:, None])


class Study:
    def __init__(self, home, truth):
        self.source, self.out, self.truth = home / "plate.h5", home / "out", truth

    def track(self, *tracks, run=undula.track, **changes):
        write_tracks(self.source, replace(self.truth, tracks=list(tracks), **changes))
        results = run(self.source, self.out, fps=10, jobs=1)
        self.session = Session(ResultsFolder(self.out))
        self.edits = self.session.folder.edits("plate")
        return results

    def edit(self, kind, *ids, first=0, last=END, **more):
        keys = [self.session.open("plate").track_keys[id] for id in ids]
        return self.session.edit(
            "plate", {"kind": kind, "tracks": keys, "first": first, "last": last} | more
        )

    def items(self):
        return self.session.review(self.session.open("plate"))["items"]

    def tracks(self):
        return undula.load(self.out).tracking().tracks

    def outcomes(self):
        return list(self.session.open("plate").corrected.outcomes.values())

    def has(self, *expected):
        def key(track):
            return track.frame[0], *track.centroid[0]

        for got, wanted in zip(
            sorted(self.tracks(), key=key), sorted(expected, key=key), strict=True
        ):
            for name in ("frame", "centroid", "midline", "width"):
                np.testing.assert_array_equal(getattr(got, name), getattr(wanted, name))
        return True


@pytest.fixture
def study(tmp_path, three_worms):
    return Study(tmp_path, three_worms.truth)


@pytest.fixture
def worms(three_worms):
    return three_worms.truth.tracks


def test_a_flip_says_where_the_head_is(study, worms):
    a, b, c = worms
    study.track(turned(a, 20, 60), b, c)
    study.edit("flip", a.id, first=20, last=60)
    assert study.has(a, b, c)
    a, b, c = (jittered(replace(each, id=9 - each.id)) for each in worms)
    study.track(a, b, c)
    assert study.has(a, b, c)
    assert study.outcomes() == ["needless"]
    study.track(part(turned(a, 30, 50), 0, 40), part(turned(a, 30, 50), 41, END, id=20), b, c)
    assert study.has(part(a, 0, 40), part(a, 41, END), b, c)


def test_a_flip_keeps_the_outline_wound_as_it_was(study, worms):
    study.track(replace(worms[0], outline=outline_of(worms[0])))
    study.edit("flip", worms[0].id)
    (track,) = study.tracks()
    np.testing.assert_allclose(track.outline, outline_of(turned(worms[0])), atol=1e-3)


def test_an_exclusion_follows_the_worm_and_not_its_number(study, worms):
    a, b, c = worms
    study.track(a, b, c)
    study.edit("exclude", a.id, first=50)
    study.edit("exclude", c.id)
    a, b, c = map(jittered, (replace(a, id=b.id), replace(b, id=c.id), replace(c, id=a.id)))
    study.track(a, b, c)
    assert study.has(part(a, 0, 49), b)
    assert undula.load(study.out).counts()["rows"] == 130


def test_excluded_frames_inside_a_track_are_flagged_gaps(study, worms):
    study.track(worms[0])
    study.edit("exclude", worms[0].id, first=10, last=19)
    (track,) = study.tracks()
    assert np.flatnonzero(~track.has_midline).tolist() == list(range(10, 20))
    assert (track.flags[10:20] == Flag.NOT_SEEN).all()


def test_a_lost_edit_is_kept_and_reported_and_spares_a_passing_worm(study, worms, caplog):
    a, b, _ = worms
    still = {name: values[[40] * len(a)] for name, values in arrays(a).items()}
    debris = replace(a, **still | {"frame": a.frame, "time_s": a.time_s}, id=7)
    study.track(a, b, debris)
    assert "still" in {item.kind for item in study.items()}
    study.edit("exclude", 7)
    assert study.has(a, b)
    assert "kept but not applied: exclude in frames 0–79" in str(study.track(a, b).entry().notes)
    assert study.has(a, b)
    caplog.clear()
    with caplog.at_level(logging.WARNING):
        undula.export(study.out, study.out.parent / "tracks.csv")
    assert "kept but not applied" in caplog.text
    study.track(a, b, replace(debris, id=3))
    assert study.has(a, b)


def test_splits_and_joins_hold_whichever_way_new_tracks_fall(study, worms):
    a, b, c = worms
    study.track(a, part(b, 0, 29), part(b, 35, END, id=8), c)
    study.edit("split", a.id, first=40)
    study.edit("join", 8, b.id)
    assert {t.id: len(t) for t in study.tracks()} == {a.id: 40, 9: 40, b.id: 80, c.id: 80}
    study.track(part(a, 0, 39), part(a, 40, END, id=5), b, c)
    assert study.outcomes() == ["needless", "needless"]
    study.track(a, part(b, 0, 32, id=4), part(b, 33, END), c)
    assert study.has(part(a, 0, 39), part(a, 40, END), b, c)


@pytest.mark.parametrize("last", [END, 59])
def test_a_swap_is_not_undone_by_tracks_that_are_right(study, worms, last):
    a, b, c = worms

    def mixed(own, other):
        start = glued(part(own, 0, 29), part(other, 30, last))
        return start if last == END else glued(start, part(own, last + 1, END))

    study.track(mixed(a, b), mixed(b, a), c)
    study.edit("swap", a.id, b.id, first=30, last=last)
    assert study.has(a, b, c)
    assert [track.id for track in study.tracks()] == [a.id, b.id, c.id]
    study.track(a, b, c)
    assert study.has(a, b, c)


def test_of_two_worms_at_one_place_the_chosen_one_is_edited(study, worms):
    twin = replace(turned(worms[0]), id=5)
    study.track(worms[0], twin)
    study.edit("exclude", 5, first=70)
    assert [len(track) for track in study.tracks()] == [80, 70]


@pytest.fixture(scope="module")
def shared_study(tmp_path_factory, three_worms):
    study = Study(tmp_path_factory.mktemp("random"), three_worms.truth)
    study.track(*three_worms.truth.tracks)
    return study


STEP = st.tuples(
    st.sampled_from(["flip", "exclude", "split", "join", "swap"]),
    *[st.integers(0, 7)] * 2,
    *[st.integers(0, END)] * 2,
)


@settings(max_examples=15)
@given(st.lists(STEP, min_size=3, max_size=8))
def test_any_edits_show_as_they_load_lose_no_row_and_can_be_undone(shared_study, steps):
    study, rows = shared_study, 240
    study.edits.unlink(missing_ok=True)
    for kind, one, other, *span in steps:
        tracks = study.tracks()
        chosen = [tracks[at % len(tracks)] for at in (one, other)][: 1 + (kind in ("join", "swap"))]
        try:
            study.edit(kind, *(each.id for each in chosen), first=min(span), last=max(span))
        except UndulaError:
            continue
        inside = (chosen[0].frame >= min(span)) & (chosen[0].frame <= max(span))
        rows -= (kind == "exclude") * chosen[0].has_midline[inside].sum()
    tracks, opened = study.tracks(), study.session.open("plate")
    assert sum(track.has_midline.sum() for track in tracks) == rows
    for track, strand in zip(tracks, opened.tracks, strict=True):
        np.testing.assert_array_equal(opened.load_track(strand).midline, track.midline)
    for edit in opened.history.active:
        study.session.set_undone("plate", edit.id, True)
    assert study.has(*study.truth.tracks)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"kind": "join", "ids": (1, 2)}, "seen at the same time"),
        ({"kind": "swap", "ids": (1, 2)}, "only exchange their numbers"),
        ({"kind": "swap", "ids": (1, 3), "first": 5}, "different wells"),
        ({"kind": "swap", "ids": (1, 1)}, "two tracks"),
        ({"kind": "split", "ids": (1,)}, "frame inside it"),
        ({"kind": "flip", "ids": (1,), "first": 500, "last": 600}, "not seen"),
        ({"kind": "flip", "ids": (1,), "first": "one"}, "number is missing"),
        ({"kind": "scale", "length_px": 50, "length_um": 0}, "above 0"),
        ({"kind": "region", "name": "+", "shape": "circle", "numbers": [1, 1, 5]}, "Name"),
        ({"kind": "region", "name": "a", "shape": "circle", "numbers": [1, 1, 0]}, "nothing"),
        ({"kind": "region", "name": "a", "shape": "polygon", "numbers": BOW_TIE}, "cross"),
        ({"kind": "melt"}, "no such edit"),
    ],
)
def test_impossible_edits_are_explained_and_not_saved(study, worms, fields, message):
    study.track(*(replace(w, id=n, well=f"A{n // 3 + 1}") for n, w in enumerate(worms, 1)))
    fields = dict(fields)
    with pytest.raises(UndulaError, match=message):
        study.edit(fields.pop("kind"), *fields.pop("ids", ()), **fields)
    assert not study.edits.exists()


def test_edits_keep_their_times_when_a_damaged_recording_is_copied_again(three_worms, tmp_path):
    images = [frame.image.copy() for frame in three_worms]
    (plate := tmp_path / "plate").mkdir()
    for index, image in enumerate(images):
        cv2.imwrite(str(plate / f"{index}.png"), image)
    for index in range(10, 16):
        (plate / f"{index}.png").write_bytes(b"not a picture")
    assert undula.track(plate, tmp_path / "out", fps=10, jobs=1).failures
    session = Session(ResultsFolder(tmp_path / "out"))
    for kind, id, first, last in [("exclude", 1, 30, 39), ("split", 2, 50, 50)]:
        fields = {"kind": kind, "first": first, "last": last}
        session.edit("plate", fields | {"tracks": [session.open("plate").track_keys[id]]})
    for index in range(10, 16):
        cv2.imwrite(str(plate / f"{index}.png"), images[index])
    tracks = undula.track(plate, tmp_path / "out", fps=10, jobs=1).tracking().tracks
    gaps = [frame for each in tracks for frame in each.frame[each.flags & Flag.NOT_SEEN > 0]]
    assert gaps == [*range(36, 46)] and sorted(each.frame[0] for each in tracks) == [0, 0, 0, 56]


def test_only_edits_in_force_make_stages_run_again(study, worms, caplog):
    results = study.track(*worms, run=undula.run)
    series = study.session.folder.series("plate")
    written = series.stat().st_mtime_ns
    study.edit("flip", worms[0].id)
    assert results.behind_edits() == ["plate"]
    assert len(results.features) == 1
    assert "lack the latest edits of plate" in caplog.text
    study.session.set_undone("plate", read_history(study.edits).edits[0].id, True)
    assert undula.measure(study.out).behind_edits() == []
    assert series.stat().st_mtime_ns == written


def test_excluding_every_track_is_not_blamed_on_the_tracker(study, worms):
    study.track(worms[0])
    study.edit("exclude", worms[0].id)
    results = undula.write_report(study.out)
    assert "Every track was excluded in `undula view`." in results.entry().notes
    assert not results.failures


def test_of_a_drawn_scale_and_a_given_one_the_later_holds(study, worms):
    study.track(*worms)

    def scale(**given):
        return undula.measure(study.out, **given).recording().calibration.um_per_px

    assert scale(um_per_px=10) == 10
    study.edit("scale", length_px=50, length_um=1000)
    assert scale(um_per_px=10) == 20
    assert scale(um_per_px=12) == 12
    assert "replaces one that was drawn" in str(undula.load(study.out).entry().notes)


@pytest.mark.parametrize("in_um", [False, True])
def test_a_region_is_measured_and_shown_where_it_was_drawn(study, worms, in_um):
    worm, offset = worms[0], np.linspace([300, 40], [380, 10], END + 1, dtype=np.float32)
    if in_um:
        study.track(study.truth.on_plate(16).tracks[0])
    else:
        study.track(worm, view_offset=offset)
    path = study.session.open("plate").on_plate(study.session.open("plate").tracks[0])
    radius = float(np.linalg.norm(path[20] - path[0]))
    study.edit("region", name="Start", shape="circle", numbers=[*path[0].tolist(), radius])
    share = undula.measure(study.out).features["region_start_fraction"][0]
    assert share == pytest.approx(
        (np.linalg.norm(path - path[0], axis=1) < radius).mean(), abs=0.04
    )
    shown = payloads.summary(study.session.open("plate"), study.session.folder.read_settings())
    centre = shown["outlines"][0]["points"].reshape(-1, 2).mean(axis=0)
    np.testing.assert_allclose(centre, path[0], atol=0.1)


def test_a_region_of_the_regions_file_can_be_changed_and_deleted(study, worms):
    study.track(worms[0])
    file = study.out.parent / "regions.csv"
    file.write_text("name,shape,x,y,radius\nspot,circle,9,9,5")

    def share():
        return undula.measure(study.out, regions=file).features["region_spot_fraction"][0]

    assert share() == 0
    study.edit("reshape", name="spot", parts=[{"shape": "circle", "numbers": [9, 9, 900]}])
    assert share() == 1
    study.edit("reshape", name="spot", parts=[])
    assert np.isnan(share())


def test_writers_at_once_lose_nothing_and_a_stale_track_is_refused(study, worms):
    study.track(*worms)
    stale = study.session.open("plate").track_keys[worms[0].id]

    def draw(number):
        fields = {"kind": "region", "name": f"r{number}", "shape": "circle", "numbers": [9, 9, 5]}
        Session(study.session.folder).edit("plate", fields)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(draw, range(8)))
    assert len({edit.name for edit in read_history(study.edits).active}) == 8
    study.edit("split", worms[0].id, first=40)
    with pytest.raises(UndulaError, match="changed elsewhere"):
        study.session.edit("plate", {"kind": "exclude", "tracks": [stale], "first": 0, "last": END})


def test_a_kill_in_mid_write_leaves_the_edits_whole_and_unlocked(study, worms):
    study.track(*worms)
    study.edit("flip", worms[0].id)
    script = """if True:
        import os, pathlib, sys
        from undula.io.stored.edits import Edit, add_edit, holding

        def half(path, content):
            path.open("wb", buffering=0).write(content[: len(content) // 2])
            os._exit(9)

        pathlib.Path.write_bytes = half
        with holding(path := pathlib.Path(sys.argv[1])):
            add_edit(path, Edit(kind="scale", um_per_px=3))
    """
    assert subprocess.run([sys.executable, "-c", script, study.edits]).returncode == 9
    study.edit("flip", worms[1].id)
    assert study.has(turned(worms[0]), turned(worms[1]), worms[2])


@pytest.mark.parametrize("line", ['{"kind": "flip"', '{"kind": "flip", "size": 9}', "[]"])
def test_a_damaged_line_is_named_and_nothing_is_measured_without_it(study, worms, line):
    study.track(*worms)
    study.edit("flip", worms[0].id)
    study.edits.write_text(study.edits.read_text() + line)
    with pytest.raises(InputError, match="line 3 is damaged"):
        study.tracks()
    assert "line 3" in str(undula.measure(study.out).failures[0])


def test_review_items_point_at_what_is_wrong(study, worms):
    a, b, c = worms
    study.track(turned(a, 20, 34), part(b, 0, 29), part(b, 33, END, id=8), c)
    found = study.items()
    assert [(m.kind, m.track, m.first, m.last, m.other) for m in found[:2]] == [
        ("turn", a.id, 20, 34, None),
        ("broken", b.id, 29, 33, 8),
    ]
    study.edit("flip", a.id, first=20, last=34)
    study.edit("join", b.id, 8)
    assert not {"turn", "broken"} & {m.kind for m in study.items()}


@pytest.mark.parametrize(
    ("to", "name"), [("csv", "x.csv"), ("wcon", "x.wcon"), ("tierpsy", "x_featuresN.hdf5")]
)
def test_mends_dropped_postures_and_areas_are_exported(tmp_path, three_worms, to, name):
    study, (mended, dropped, excluded) = (
        Study(tmp_path, three_worms.truth),
        three_worms.truth.tracks,
    )
    study.track(mended, dropped, excluded)
    request = {"id": "plate", "frame": 30, "points": mended.midline[30, ::-1].ravel().tolist()}
    key = study.session.open("plate").track_keys[mended.id]
    save_mend(study.session, request | {"track": key})
    study.edit("drop", dropped.id, first=20, last=40)
    study.edit("area", shape="circle", numbers=[*excluded.centroid[40].tolist(), 10])
    undula.export(study.out, tmp_path / name, to=to, jobs=1)
    tracks = undula.read_tracks(tmp_path / name).tracking.tracks
    assert tracks[0].midline[30, 0] == pytest.approx(mended.midline[30, -1], abs=1.5)
    assert not tracks[1].has_midline[20:41].any() and np.isfinite(tracks[1].centroid).all()
    to_centre = np.hypot(*(tracks[2].centroid - excluded.centroid[40]).T)
    assert np.nanmin(to_centre) > 9.9
