"""Pointing at a worm: from the page to the stored tracks, the tables and the Methods."""

import shutil
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

import undula
from benchmarks.examples import case_of, click_on_agar
from tests.analyses.embed.test_cropping import joined, likeness
from undula.analyses.embed import files
from undula.analyses.embed.cropping import CropStep, drawn_crops
from undula.analyses.embed.crops import plan_crops
from undula.analyses.embed.presets import COMPACT
from undula.io.stored.results_folder import ResultsFolder
from undula.model.errors import UndulaError
from undula.study.retracking import lacking_examples
from undula.viewer.server import ViewerRoutes

USUAL, ALL = 3, 8  # The other five worms of a plate are bright, and these three are dark.
OPTIONS = {"feature_set": "tierpsy_8", "polarity": "dark", "jobs": 1}


@pytest.fixture(scope="module")
def plates():
    return {name: case_of("polarity", 1, plate_number=name == "b").plate for name in "ab"}


@pytest.fixture(scope="module")
def rig_once(plates, tmp_path_factory):
    home = tmp_path_factory.mktemp("rig")
    videos = [undula.save_simulation(plates[name], home / f"{name}.avi")[0] for name in plates]
    undula.run(videos, home / "out", **OPTIONS)
    return home.rename(home.with_suffix(".moved"))  # or its copies would find these videos too


@pytest.fixture
def home(rig_once, tmp_path):
    return shutil.copytree(rig_once, tmp_path / "rig")


@contextmanager
def asking(out):
    routes = ViewerRoutes(ResultsFolder(out))

    def ask(route, **values):
        values = {"id": "a"} | values
        return routes.routes[route](SimpleNamespace(query=values, body=values))

    yield ask
    routes.close()


@pytest.fixture
def viewer(home):
    with asking(home / "out") as ask:
        yield ask


def point(viewer, plates, worm, *, is_worm=True):
    x, y = plates["a"].truth.tracks[worm].midline[5, 20].tolist()
    return viewer("POST /edit", kind="example", frame=5, x=x + 1, y=y, reach=4, is_worm=is_worm)


def track_again(viewer, id="a"):
    status = viewer("POST /examples/track", id=id)
    while status["running"]:
        time.sleep(0.02)
        status = viewer("GET /examples/status", id=id)
    return status


def worms_in(home, id):
    tracks = undula.load(home / "out").tracking(id).tracks
    return round(sum(track.has_midline.sum() for track in tracks) / 30)


def test_an_example_is_tracked_with_named_and_undone(viewer, plates, home):
    (track, *_) = viewer("GET /recording")["tracks"]
    viewer("POST /edit", kind="exclude", tracks=[track["key"]], first=0, last=29)
    assert point(viewer, plates, 7)["text"] == "a worm in frame 5"
    assert len(viewer("GET /examples/found", frame="5")["added"]) == ALL - USUAL
    assert viewer("GET /examples/status")["is_due"]
    assert "tracks do not have that yet" in undula.load(home / "out").edit_warnings("a")[0]
    undula.measure(home / "out", feature_set="tierpsy_8")
    assert "tracks do not have that yet" in " ".join(viewer("GET /recording")["notes"])
    assert viewer("GET /status")["behind"]

    assert not track_again(viewer)["is_due"]
    assert "tracks do not have" not in " ".join(viewer("GET /recording")["notes"])
    assert (worms_in(home, "a"), worms_in(home, "b")) == (ALL - 1, USUAL)
    bright = undula.load(home / "out").tracking("a").tracks[-1]
    key = viewer("GET /recording")["tracks"][-1]["key"]
    viewer("POST /edit", kind="drop", tracks=[key], first=13, last=17)
    key, points = viewer("GET /recording")["tracks"][-1]["key"], bright.midline[15].ravel().tolist()
    answer = viewer("POST /edit", kind="mend", track=key, frame=15, points=points)
    assert answer["text"] == "mended midline in frames 13–17"
    mended = undula.load(home / "out").tracking("a").tracks[-1]
    assert abs(mended.midline - bright.midline)[13:18].mean() < 1
    stored = (home / "out/recordings/a/tracks.h5").read_bytes()
    results = undula.run([home / "a.avi", home / "b.avi"], home / "out", **OPTIONS)
    assert (home / "out/recordings/a/tracks.h5").read_bytes() == stored
    assert "given 1 example of missed worms" in results.report_path.read_text("utf-8")

    viewer("POST /undo", edit=viewer("GET /recording")["edits"][1]["id"], undone=True)
    undula.track([home / "a.avi"], home / "out", polarity="dark")
    assert worms_in(home, "a") == USUAL - 1


def test_the_rig_gets_the_examples_though_their_video_is_away(viewer, plates, home):
    point(viewer, plates, 7)
    assert viewer("POST /edit", kind="shared examples", also=["a", "b"])["recordings"] == 2
    (home / "a.avi").rename(home / "away.avi")
    (error,) = track_again(viewer)["errors"]
    assert "moved or changed" in error
    assert (worms_in(home, "a"), worms_in(home, "b")) == (USUAL, ALL)
    assert [each.id for each in lacking_examples(ResultsFolder(home / "out"))] == ["a"]


def test_clicks_on_nothing_and_repeated_clicks_are_refused(viewer, plates):
    agar = click_on_agar(plates["a"], 1)
    for is_worm, message in ((True, "Nothing like a worm"), (False, "Nothing is tracked")):
        place = {"frame": 0, "x": agar.x_px, "y": agar.y_px, "reach": 4}
        with pytest.raises(UndulaError, match=message):
            viewer("POST /edit", kind="example", is_worm=is_worm, **place)
    with pytest.raises(UndulaError, match="number"):
        viewer("POST /edit", kind="example", frame="x")
    point(viewer, plates, 0, is_worm=False)
    with pytest.raises(UndulaError, match="already"):
        point(viewer, plates, 0, is_worm=False)
    for track in viewer("GET /recording")["tracks"]:
        viewer("POST /edit", kind="split", tracks=[track["key"]], first=15, last=15)
    with pytest.raises(UndulaError, match="its other parts too"):
        point(viewer, plates, 1, is_worm=False)
    assert len(viewer("GET /recording")["edits"]) == 1 + USUAL
    assert viewer("GET /examples/found", frame="5")["removed"]


def test_a_worm_is_pointed_at_by_keyboard_where_none_was_found(tab, plates, home):
    results = undula.track(home / "a.avi", home / "empty", worm_length_px=3000)
    assert not results.tracking().tracks
    x, y = plates["a"].truth.tracks[7].midline[1, 24].tolist()
    with undula.view(results, browser=False) as viewer:
        tab.goto(viewer.url)
        tab.wait_for_selector("#stage[data-frame='0']")
        tab.keyboard.press("ArrowRight")
        tab.wait_for_selector("#stage[data-frame='1']")
        tab.keyboard.press("q")
        tab.evaluate("async (at) => (await import('./tools.js')).placeCursor(at)", [x, y])
        tab.keyboard.press("ArrowDown")
        tab.keyboard.press("Space")
        tab.get_by_text(f"Tracked again: {ALL - USUAL} tracks").wait_for(timeout=120_000)
        assert tab.input_value("#frame") == "1"
        assert "Click a worm to select it" in tab.text_content("#target")
        tab.keyboard.press("Control+z")
        tab.get_by_text("Tracked again: 0 tracks").wait_for(timeout=120_000)


@pytest.mark.parametrize("usual", [USUAL, 0])
def test_worms_that_only_an_example_shows_get_crops_like_the_others(plates, home, usual):
    out, options = home / "own", {"polarity": "dark"} if usual else {"worm_length_px": 3000}
    undula.track(home / "a.avi", out, jobs=1, **options)
    with asking(out) as viewer:
        point(viewer, plates, 7)
        track_again(viewer)
        viewer("POST /undo", edit=viewer("GET /recording")["edits"][0]["id"], undone=True)
    stored = undula.load(out).stored("a")  # its tracks still have that example
    CropStep(COMPACT, drawn=False).compute(stored, "")
    tracking, path = stored.tracking, stored.folder.crops("a")
    rows = files.read_crop_rows(path)
    shades = joined([(rows, files.read_images(path, np.arange(len(rows))))])[1]
    plan = plan_crops(tracking, head_up=True, need_midline=True)
    drawn_rows, drawn = joined(drawn_crops(plan, size_px=COMPACT.size_px))
    assert len(tracking.tracks) >= usual + ALL - USUAL
    for id in np.unique(drawn_rows["track"]):
        own, wanted = rows["track"] == id, drawn_rows["track"] == id
        own &= np.isin(rows["frame"], drawn_rows["frame"][wanted])
        assert own.sum() == wanted.sum()
        assert np.median(likeness(shades[own], drawn[wanted])) > 0.85
