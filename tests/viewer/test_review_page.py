"""A review from start to end, the plate and the regions, in a small window."""

import shutil
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

import undula
from tests.viewer.test_edits import Study, part
from tests.viewer.test_page import Page
from tests.viewer.test_review import crossing, exchanged, moved
from undula.io.stored.edits import read_history
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.tracks import write_tracks
from undula.model.tracking import Region
from undula.study.regions import shapes_of
from undula.viewer.session import Session


@pytest.fixture
def study(tmp_path, three_worms):
    return Study(tmp_path, three_worms.truth)


@pytest.fixture
def visit():
    with ExitStack() as stack:

        def visit(tab, out):
            tab.set_viewport_size({"width": 1024, "height": 640})
            return Page(tab, out, stack.enter_context(undula.view(out, browser=False)).url)

        yield visit


def settle(page):
    """Wait for the edits and checks that the page has queued."""
    page.tab.evaluate("async () => (await import('./edits.js')).enqueue(() => null)")


def test_a_review_is_finished_by_keyboard_and_is_remembered(any_tab, visit, study, three_worms):
    a, b, c = crossing(three_worms.truth.tracks)
    for first in (0, 30, 60):  # three items of equal priority
        c.head_confidence[first : first + 20] = 0.6
    study.track(*exchanged(a, b, 40), c)
    page = visit(any_tab, study.out)
    page.expect("#progress-text").to_have_text("0 checked, 4 left")
    page.press("n", "n", "n", "n")
    page.expect("#target").to_contain_text("from their contact at frame 40")
    page.press("End", "w", "w")
    page.says("already done")
    assert study.has(a, b, c)
    page.press("n", "n")
    page.expect("#target").to_contain_text("in frames 30–49")
    page.press("x", "x", "n")
    page.expect("#target").to_contain_text("in frames 60–79")
    page.press("ArrowDown")
    page.expect("#target").to_contain_text("all of track")
    assert [track.has_midline.sum() for track in study.tracks()] == [80, 80, 60]

    page = visit(any_tab, study.out)  # another server, as after a restart
    page.expect("#progress-text").to_have_text("1 checked, 2 left")
    for left in (2, 1):
        page.press("y")
        settle(page)
        page.expect("#check-count").to_have_text(str(left))
    page.press("y")
    page.expect("#advice").to_contain_text("The review is finished")

    page.tab.focus("[data-panel=check]")
    page.press("ArrowRight", "Tab", "End", "Enter", "Home", "Shift+Enter")
    page.expect("#target").to_contain_text(f"Tracks {c.id} and {a.id}")
    page.press("Shift+Tab", "ArrowRight", "Tab", "Space")
    page.says("Undone: exclude in frames 30–49")
    page.press("r", "Space", *["Shift+ArrowRight", "Shift+ArrowDown"] * 2, "Space")
    page.tab.keyboard.type("spot\n")
    page.says("rectangle “spot”")


def test_regions_are_moved_resized_replaced_and_deleted(tab, visit, study, three_worms):
    study.track(*three_worms.truth.tracks)
    page = visit(tab, study.out)

    def shapes():
        settle(page)
        drawn = shapes_of([], "plate", read_history(study.edits).active)
        return pytest.approx(np.ravel([shape["numbers"] for shape in drawn]), abs=2)

    def draw(corner, opposite, choice=None):
        page.press("r")
        page.drag(page.spot(*corner), page.spot(*opposite))
        page.tab.fill("#region-name", "Left half")
        if choice:
            page.tab.check(choice)
        page.tab.click("#ask-save")
        page.expect("#hint").to_be_hidden()

    draw((10, 10), (200, 200))
    draw((10, 10), (100, 100), "#replace")
    assert shapes() == [10, 10, 90, 90]
    draw((300, 10), (340, 50), "#add")
    page.press("v")
    page.drag(page.spot(50, 50), page.spot(70, 80))
    assert shapes() == [30, 40, 90, 90, 300, 10, 40, 40]
    page.drag(page.spot(120, 130), page.spot(230, 240))
    page.press(">")
    assert shapes() == [25, 35, 210, 210, 300, 10, 40, 40]
    page.press("n", "Delete", "Delete")
    assert shapes() == [25, 35, 210, 210]
    page.press("n", "Space", "Shift+ArrowDown", "Space")
    pixel = 1 / (page.spot(1, 0)[0] - page.spot(0, 0)[0])
    assert shapes() == [25, 35 + 20 * pixel, 210, 210]


def test_wells_are_searched_selected_and_named_and_taps_are_marked(tab, visit, study, three_worms):
    truth, square = three_worms.truth, np.array([[0, 0], [160, 0], [160, 360], [0, 360.0]])
    wells = [Region(f"A{n + 1}", square + np.array([160 * n, 0])) for n in range(3)]
    tracks = [replace(truth.tracks[n], well=f"A{n + 1}") for n in range(2)]
    home = study.out.parent
    write_tracks(home / "p.h5", replace(truth, tracks=tracks, wells=wells))
    write_tracks(home / "q.h5", replace(truth, tracks=[part(tracks[0], 0, 9)], frame_size=(99, 99)))
    rows = ["file,well,strain,stimuli", "p.h5,A1,N2,2", "p.h5,A2,unc-9,2", "q.h5,A1,N2,2"]
    (home / "s.csv").write_text("\n".join(rows))
    page = visit(tab, undula.track(output=study.out, sheet=home / "s.csv", fps=10, jobs=1).path)
    page.press("/")
    page.tab.fill("#search", "strain=unc-9")
    page.expect("#listed").to_have_text("1 of 2 recordings")
    page.tab.fill("#search", "")
    page.tab.click("[data-panel=plate]")
    page.tab.get_by_label("A1").focus()
    page.press("Enter", "ArrowRight", "ArrowRight", "Enter", "x")
    page.says("select a track")
    for well, count in (("A1", "1"), ("A2", "2")):
        page.tab.get_by_label(well).click()
        page.press("x")
        page.expect("#edits-count").to_have_text(count)
    page.tab.click("[data-panel=edits]")
    page.expect("#edit-list small").to_contain_text(["Track 1, well A2", "Track 0, well A1"])
    page.press("0")
    page.tab.wait_for_function("async () => (await import('./state.js')).state.shown.excluded[1]")
    red, green, _ = page.colour_at(*tracks[0].centroid[0])
    assert red > 200 > 120 > green
    tap = "(timeline.width - 94) * 20 / 80 + 85"
    pixel = f"[...timeline.getContext('2d').getImageData({tap}, 16, 1, 1).data]"
    assert page.tab.evaluate(pixel) == [0xF0, 0xE4, 0x42, 255]
    page.press("k")
    page.drag(page.spot(100, 200), page.spot(200, 200))
    page.tab.fill("#length", "1")
    page.tab.check("#also")
    page.tab.click("#ask-save")
    page.says("size or unit: q.")


def two_plates(study, *tracks):
    """Track two recordings of the same frame size, `p` and `q`."""
    for name, own in {"p": tracks, "q": tracks[:1]}.items():
        write_tracks(study.out.parent / f"{name}.h5", replace(study.truth, tracks=list(own)))
    return undula.track(sorted(study.out.parent.glob("?.h5")), study.out, fps=10, jobs=1).path


def test_mark_all_ends_a_review_which_a_shared_region_does_not_reopen(tab, visit, study):
    worm = study.truth.tracks[0]
    rivals = [part(moved(worm, [shift, 0]), 42, 79, id=7 + shift) for shift in (0, 12, 24)]
    out = two_plates(study, part(worm, 0, 39), *rivals)
    page = visit(tab, out)
    page.expect("#progress-text").to_have_text("0 checked, 1 left")
    page.tab.click("#mark-all")
    page.tab.get_by_role("button", name="Mark them").click()
    page.expect("#advice").to_contain_text("The review is finished")
    page.expect("#mark-all").to_have_text("Unmark all")

    def draw(corner, opposite, *, also):
        page.press("r")
        page.drag(page.spot(*corner), page.spot(*opposite))
        page.tab.fill("#region-name", "spot")
        page.tab.set_checked("#also", also)
        page.tab.click("#ask-save")
        page.expect("#hint").to_be_hidden()

    page.press("y")
    page.expect("#name").to_have_text("q")
    draw((10, 10), (100, 100), also=False)
    page.press("PageUp")
    page.expect("#name").to_have_text("p")
    draw((200, 200), (250, 250), also=True)
    (shape,) = undula.load(out).stored("q").shapes
    assert shape["numbers"] == pytest.approx([200, 200, 50, 50], abs=2)
    copy = ResultsFolder(shutil.copytree(out, out.with_name("copy"), copy_function=shutil.copy))
    assert [row["is_checked"] for row in Session(copy).listing()] == [True, False]


def test_a_frame_is_typed_and_a_doubtful_join_is_asked_about(any_tab, visit, study):
    worm, other, _ = study.truth.tracks
    study.track(part(worm, 0, 9), part(moved(worm, [130, 0]), 60, 79, id=7), other)
    page = visit(any_tab, study.out)
    for keys, frame in (("25", 25), ("7", 7), (["Backspace"], 7)):
        page.tab.click("#frame")
        page.press(*keys, "Enter")
        page.shows(frame)
        page.expect("#frame").to_have_value(str(frame))
    page.tab.click("[data-panel=tracks]")
    page.tab.get_by_text(f"Track {worm.id}", exact=True).click()
    page.tab.get_by_text("Track 7", exact=True).click(modifiers=["Shift"])
    page.press("j")
    page.expect("dialog.question").to_contain_text("could be another worm")
    page.press("Escape")
    settle(page)
    assert len(study.tracks()) == 3
    page.press("j")
    page.tab.get_by_role("button", name="Join them").dblclick()
    page.says("Saved: join")
    assert len(study.tracks()) == 2
