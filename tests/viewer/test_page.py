"""The viewer in Chromium, used with keys and mouse."""

import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from threading import Event
from urllib.request import urlopen

import numpy as np
import pytest
from playwright.sync_api import expect as expect_soon

import undula
from tests.io.video.test_video import encode, picture
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.tracks import write_tracks
from undula.model.errors import InputError
from undula.model.tracking import Region
from undula.viewer import updater
from undula.viewer.session import Session

expect_soon.set_options(timeout=120_000)  # kernels may have to be compiled first


class Page:
    def __init__(self, tab, out, url):
        self.tab, self.out, self.url = tab, out, url
        tab.goto(url)
        self.shows(0)

    def expect(self, selector):
        return expect_soon(self.tab.locator(selector))

    def shows(self, frame):
        self.expect("#stage").to_have_attribute("data-frame", str(frame))

    def press(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)

    def go(self, frame):
        self.tab.focus("#frame")
        self.press("ControlOrMeta+a", *str(frame), "Enter")  # `fill` appends in Firefox
        self.shows(frame)

    def spot(self, x, y):
        """Return where a place in the recording is in the window."""
        script = "async (place) => (await import('./camera.js')).toScreen(...place)"
        box = self.tab.locator("#stage").bounding_box()
        return np.add(
            self.tab.evaluate(script, [float(x), float(y)]), (box["x"], box["y"])
        ).tolist()

    def pick(self, track, frame, *, second=False):
        if second:
            self.tab.keyboard.down("Shift")
        self.tab.mouse.click(*self.spot(*track.midline[frame - track.frame[0], 24]))
        self.tab.keyboard.up("Shift")

    def drag(self, start, end):
        self.tab.mouse.move(*start)
        self.tab.mouse.down()
        self.tab.mouse.move(*end, steps=2)
        self.tab.mouse.up()

    def colour_at(self, x, y):
        script = """async (place) => {
            const at = (await import('./camera.js')).toScreen(...place);
            await new Promise(requestAnimationFrame);
            return [...stage.getContext('2d').getImageData(...at, 1, 1).data];
        }"""
        return self.tab.evaluate(script, [float(x), float(y)])[:3]

    def says(self, text):
        self.expect("#toast").to_contain_text(text)

    def update(self):
        self.tab.click("#update")
        self.expect("#tables-state").to_have_text("All edits are in the tables")
        return undula.load(self.out)


@pytest.fixture
def visit(tab):
    with ExitStack() as stack:
        yield lambda out: Page(tab, out, stack.enter_context(undula.view(out, browser=False)).url)
        tab.goto("about:blank")


def by_track(results, column):
    table = results.table("features_by_track")
    return dict(zip(table["track"].astype(int), table[column], strict=True))


def test_playing_stepping_scrubbing_and_zooming(visit, out):
    page, worm = visit(out), undula.load(out).tracking().tracks[1]
    page.press("ArrowRight", "ArrowRight", "ArrowLeft", "Shift+ArrowRight")
    page.shows(11)
    assert page.colour_at(*worm.midline[11, 0]) == [0xF0, 0xE4, 0x42]
    page.press(">", ">", "Space")
    page.shows(79)
    page.expect("#play").to_have_text("Play")
    box = page.tab.locator("#timeline").bounding_box()
    left, width = box["x"] + 84, box["width"] - 94
    page.drag((left + 5, box["y"] + 8), (left + width * 40.5 / 80, box["y"] + 8))
    page.shows(40)
    page.expect("#time").to_have_text("4.00 s")
    page.pick(worm, 40)
    page.expect("#timeline").to_have_attribute("data-track", str(worm.id))
    wide = np.ptp([page.spot(0, 0)[0], page.spot(10, 0)[0]])
    page.press("z")
    assert np.ptp([page.spot(0, 0)[0], page.spot(10, 0)[0]]) > 2 * wide
    assert page.colour_at(*worm.midline[40, 0]) == [0xF0, 0xE4, 0x42]
    page.press("?")
    page.expect("#help").to_contain_text("Flip head and tail")


def test_the_image_is_that_of_the_frame_named(visit, tmp_path):
    video = encode(tmp_path / "empty.mp4", "libx264", "yuv420p", bf="3", g="12")
    undula.track(video, tmp_path / "out", jobs=1)
    page, levels = visit(tmp_path / "out"), [f.image.mean() for f in undula.open_frames(video)]
    for frame in (37, 13, 59, 12):
        page.go(frame)
        grey = np.mean([page.colour_at(x, 20)[0] for x in range(15, 55, 4)])
        assert grey == pytest.approx(levels[frame], abs=1.2)
    assert levels[13] - levels[12] == pytest.approx(picture(1).mean() - picture(0).mean(), abs=1)


def test_flip_and_exclude_reach_the_tables_and_can_be_undone(visit, out):
    before = undula.load(out)
    (a, b, c), speeds = before.tracking().tracks, by_track(before, "speed_50th")
    page = visit(out)
    page.pick(a, 0)
    page.press("f")
    page.says("flip in frames 0–79")
    page.pick(b, 0)
    page.go(20)
    page.press("i")
    page.go(49)
    page.press("o", "x")
    page.says("exclude in frames 20–49")
    page.pick(c, 49)
    page.press("x")
    page.expect("#facts").to_contain_text("2 tracks")
    after = page.update()
    assert by_track(after, "speed_50th")[a.id] == pytest.approx(-speeds[a.id], rel=0.05)
    assert {k: int(v) for k, v in by_track(after, "midlines").items()} == {a.id: 80, b.id: 50}
    assert "corrected in" in after.report_path.read_text("utf-8")
    page.press("Control+z", "Control+z", "Control+z", "Control+Shift+z", "Control+z")
    page.expect("#edits-count").to_be_empty()
    page.tab.evaluate("async () => (await import('./edits.js')).undo()")  # waits for the others
    assert by_track(page.update(), "speed_50th") == speeds


def test_split_join_and_swap_reach_the_tables(visit, out):
    a, b, _ = undula.load(out).tracking().tracks
    page = visit(out)
    page.go(30)
    page.pick(a, 30)
    page.tab.click("[data-command=split]")
    page.says("split at frame 30")
    page.expect("#target").to_contain_text("all of track 4")
    assert [int(n) for n in by_track(page.update(), "midlines").values()] == [30, 80, 80, 50]
    page.tab.click("[data-panel=tracks]")
    page.tab.get_by_text(f"Track {a.id}", exact=True).click(modifiers=["Shift"])
    page.press("j")
    page.says("join at frame 30")
    page.press("0")
    page.go(40)
    page.pick(a, 40)
    page.pick(b, 40, second=True)
    page.press("j")
    page.says("they are two worms")
    page.press("w")
    page.says("swap at frame 40")
    results = page.update()
    assert len(by_track(results, "midlines")) == 3
    path = results.series()[0].columns["coord_x_centroid"]
    np.testing.assert_allclose(path[[10, 70]], [a.centroid[10, 0], b.centroid[70, 0]], atol=1)


def test_a_drawn_scale_region_and_lawn_reach_the_tables(visit, out):
    before = undula.load(out)
    length_px, tracks = before.features["length_50th"][0], before.tracking().tracks
    page = visit(out)
    page.press("k")
    page.drag(page.spot(100, 200), page.spot(300, 200))
    page.tab.fill("#length", "3,200")
    page.press("Enter")
    page.expect("#ask-error").to_contain_text("Give a number")
    page.tab.fill("#length", "3,2")
    page.expect("#ask-error").to_be_empty()
    page.press("Enter")
    page.expect("#facts").to_contain_text("µm per pixel, drawn")
    page.expect("#hint").to_be_hidden()
    page.press("r")
    page.drag(page.spot(1, 1), page.spot(240, 358))
    page.tab.fill("#region-name", "Left half")
    page.press("Enter")
    page.expect("#hint").to_be_hidden()
    page.press("l")
    for corner in [(240, 1), (478, 1), (478, 358), (240, 358), (240, 1)]:
        page.tab.mouse.click(*page.spot(*corner))
    page.tab.click("#ask-save")
    page.says("polygon “lawn”")
    row = page.update().features.iloc[0]
    assert row["length_unit"] == "um"
    assert row["length_50th"] == pytest.approx(16 * length_px, rel=0.01)
    left = np.mean([track.centroid[:, 0] < 240 for track in tracks])
    assert row["region_left_half_fraction"] == pytest.approx(left, abs=0.03)
    assert np.isfinite(row["dist_from_food_edge_50th"])
    again = undula.run(out.parent / "clip.mp4", out, threshold=0.4)
    assert again.features["region_left_half_fraction"][0] == pytest.approx(left, abs=0.03)
    assert again.length_unit() == "um"


def test_an_edit_made_during_an_update_is_included_in_it(visit, out, monkeypatch):
    a, b, _ = undula.load(out).tracking().tracks
    page, write_report = visit(out), updater.write_report
    is_written, is_edited = Event(), Event()

    def held_until_edited(*arguments, **options):
        results = write_report(*arguments, **options)
        is_written.set()
        is_edited.wait(120)
        return results

    monkeypatch.setattr(updater, "write_report", held_until_edited)
    page.pick(a, 0)
    page.press("x")
    page.tab.click("#update")
    assert is_written.wait(120)
    page.pick(b, 0)
    page.press("x")
    page.expect("#edits-count").to_have_text("2")
    is_edited.set()
    page.says("are up to date")
    assert not {a.id, b.id} & by_track(undula.load(out), "midlines").keys()


def test_closing_the_viewer_sets_aside_the_tables_that_lack_an_edit(out):
    current, outdated = out / "tables" / "features.csv", out / "tables/outdated/features.csv"
    undula.write_report(out, jobs=1)
    with undula.view(out, browser=False) as viewer:
        session = Session(ResultsFolder(out))
        key = session.open("clip").track_keys[1]
        session.edit("clip", {"kind": "exclude", "tracks": [key], "first": 0, "last": 79})
    assert outdated.exists() and not current.exists()
    assert "The study has changed since this report" in (out / "report.html").read_text("utf-8")
    viewer.update_tables()
    assert current.exists() and not outdated.exists()
    assert "The study has changed" not in (out / "report.html").read_text("utf-8")


def test_an_edit_that_changes_no_number_still_gets_its_tables_back(out):
    scale = {"kind": "scale", "length_px": 10, "length_um": 140}
    for _ in range(2):
        with undula.view(out, browser=False) as viewer:
            Session(ResultsFolder(out)).edit("clip", scale)
        assert viewer.tables_are_behind
        viewer.update_tables()
        assert (out / "tables" / "features.csv").exists() and not viewer.tables_are_behind


def test_an_analysis_that_an_edit_has_outdated_is_named(visit, three_worms, tmp_path):
    rows = ["file,strain"]
    for number in range(6):
        truth = replace(three_worms.truth, tracks=deepcopy(three_worms.truth.tracks))
        for track in truth.tracks:
            track.midline[:] *= 1 + number / 20
            track.centroid[:] *= 1 + number / 20
        write_tracks(tmp_path / f"p{number}.h5", truth)
        rows.append(f"p{number}.h5,{'N2' if number % 2 else 'unc'}")
    (tmp_path / "s.csv").write_text("\n".join(rows))
    options = {"sheet": tmp_path / "s.csv", "feature_set": "tierpsy_16", "fps": 10, "jobs": 1}
    out = undula.run(output=tmp_path / "out", **options).path
    undula.compare(out, control="N2", jobs=1)
    page = visit(out)
    page.expect("#outdated").to_be_hidden()
    page.press("x")
    page.update()
    page.says("Out of date: compare")
    page.expect("#outdated").to_contain_text("Out of date: compare")
    page.tab.reload()
    page.expect("#outdated").to_be_visible()
    undula.compare(out, control="N2", jobs=1)
    page.expect("#outdated").to_be_hidden()


def test_two_tabs_keep_each_other_s_edits(visit, out):
    a, b, _ = undula.load(out).tracking().tracks
    one = visit(out)
    other = Page(one.tab.context.new_page(), out, one.url)
    for page, track in ((one, a), (other, b)):
        page.pick(track, 0)
        page.press("x")
        page.says("Saved")
    one.expect("#edits-count").to_have_text("2")
    assert len(undula.load(out).tracking().tracks) == 1


def test_tracks_are_shown_alone_when_the_video_is_away(visit, out):
    entry = undula.load(out).entry()
    entry.recording = replace(entry.recording, source=str(out.parent / "unplugged" / "clip.mp4"))
    ResultsFolder(out).write_entry(entry)
    page = visit(out)
    page.expect("#no-video").to_contain_text("moved or changed")
    page.go(60)
    head = undula.load(out).tracking().tracks[1].midline[60, 0]
    assert page.colour_at(*head) == [0xF0, 0xE4, 0x42]


def test_many_imported_plates_with_wells_and_labels(visit, three_worms, tmp_path):
    truth, square = three_worms.truth, np.array([[0, 0], [160, 0], [160, 360], [0, 360.0]])
    wells = [Region(f"A{n + 1}", square + np.array([160 * n, 0])) for n in range(3)]
    tracks = [
        replace(track, well=well.name) for track, well in zip(truth.tracks, wells, strict=True)
    ]
    write_tracks(tmp_path / "p0.h5", replace(truth, tracks=tracks, wells=wells))
    (tmp_path / "s.csv").write_text("file,well,strain\np0.h5,A1,N2\np0.h5,A3,<img src=x>\n")
    out = undula.track(output=tmp_path / "out", sheet=tmp_path / "s.csv", jobs=1).path
    for number in range(1, 150):
        shutil.copytree(out / "recordings/p0", out / f"recordings/p{number}")
    page = visit(out)
    page.expect("#no-video").to_contain_text("imported")
    page.expect("#listed").to_have_text("150 recordings")
    assert page.tab.locator("#recording-list .row").count() < 30
    page.press("/")
    page.tab.keyboard.type("P14")
    page.press("Enter", "PageDown")
    page.expect("#name").to_have_text("p140")
    page.tab.click("[data-panel=plate]")
    page.tab.get_by_label("A3").click()
    page.expect("#well-facts").to_contain_text("strain: <img src=x>")
    page.expect("#target").to_contain_text(f"track {tracks[2].id}")
    page.press("0", "k")
    page.drag(page.spot(100, 200), page.spot(200, 200))
    page.tab.fill("#length", "1")
    page.tab.check("#also")
    page.tab.click("#ask-save")
    page.says("Saved in 11 recordings")
    page.expect("#recording-list .end:text('edited')").to_have_count(11)
    page.expect("#ask").to_be_hidden()
    results = undula.load(out)
    assert results.recording("p149").calibration.um_per_px == pytest.approx(10, rel=0.01)
    assert results.recording("p15").calibration.um_per_px is None
    page.press("Control+z")
    page.says("Undone in all its recordings")
    page.expect("#recording-list .end:text('edited')").to_have_count(0)
    assert results.recording("p149").calibration.um_per_px is None


def test_wrong_folders_and_ids_are_named(out):
    with pytest.raises(InputError, match="not a results folder"):
        undula.view(out.parent)
    with pytest.raises(InputError, match="such as 'clip'"):
        undula.view(out, recording="../clip")


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")
def test_the_command_prints_its_address_and_updates_the_tables_when_stopped(out):
    session = Session(ResultsFolder(out))
    key = session.open("clip").track_keys[1]
    session.edit("clip", {"kind": "exclude", "tracks": [key], "first": 0, "last": 79})
    with subprocess.Popen(
        [sys.executable, "-m", "undula", "view", out, "--no-browser"],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        url = process.stdout.readline().strip()
        try:
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[\w-]{32}/", url)
            with urlopen(url) as response:
                assert b"<canvas" in response.read()
        finally:
            process.send_signal(signal.SIGINT)
        assert "Updated" in process.stdout.read()
    assert process.returncode == 0
    assert list(by_track(undula.load(out), "midlines")) == [2, 3]
