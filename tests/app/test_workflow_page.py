"""The whole workflow in a browser, against the real command."""

import subprocess
import sys
from contextlib import contextmanager

import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

LONG_MS = 300_000
MARKUP = "<img src=x onerror=alert(1)>"
CONTROL = "-N2"


@contextmanager
def served(folder):
    command = [sys.executable, "-m", "undula", "app", "--no-browser"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def go(tab, step):
    tab.locator("#steps").get_by_text(step, exact=True).press("Enter")
    expect(tab.locator("#title")).to_have_text(step)


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).press("Enter")


def preview_an_empty_folder_and_then_videos(tab, place, videos):
    expect(tab.get_by_role("button", name="Try the demo")).to_be_visible()
    tab.get_by_role("button", name="videos").press("Enter")
    expect(tab.locator("#path")).to_have_value(str(videos))
    press(tab, "Use this folder")
    expect(tab.locator("#screen")).to_contain_text("the folder holds no videos")
    assert not any(videos.iterdir())

    place(*(f"videos/{name}.avi" for name in ("a", "b", "c", "d")))
    (videos / "e broken.avi").write_bytes(b"not a video")
    press(tab, "Look for recordings again")
    expect(tab.locator("#facts")).to_have_text("5 recordings")
    tab.get_by_text("More options").click()
    tab.get_by_label("Count").fill("1")
    tab.get_by_label("Cores").fill("1")
    press(tab, "Show the preview")
    preview = tab.frame_locator("iframe")
    expect(preview.locator("main")).to_contain_text("1 worm", timeout=LONG_MS)
    expect(preview.locator(".alarm")).to_contain_text("e broken.avi")


def draw_the_scale(tab):
    go(tab, "Scale")
    expect(tab.get_by_label("Start of the line")).to_be_visible()
    box = tab.locator(".ruler").bounding_box()
    zoom = min(box["width"] / 256, box["height"] / 200)
    x, y = box["x"] + box["width"] / 2, box["y"] + 150
    tab.mouse.move(round(x - 45 * zoom), y)
    tab.mouse.down()
    tab.mouse.move(round(x + 45 * zoom), y)
    tab.mouse.up()
    tab.get_by_label("End of the line").press("Shift+ArrowRight")  # 100 pixels in all
    tab.get_by_label("Its true length").fill("1.4")
    press(tab, "Save")
    expect(tab.locator("#screen")).to_contain_text("for 5 of 5 recordings")


def label_and_choose_the_control(tab):
    go(tab, "Labels")
    tab.get_by_role("gridcell").first.click()
    for label in (CONTROL, CONTROL, MARKUP, MARKUP):
        tab.keyboard.type(label)
        tab.keyboard.press("Enter")
    go(tab, "Control")
    expect(tab.locator(".choice").filter(has_text=MARKUP)).to_be_visible()
    tab.get_by_role("radio", name=CONTROL).press("Space")
    expect(tab.locator(".command")).to_contain_text(f"--control strain={CONTROL} --jobs 1")
    tab.reload()
    expect(tab.get_by_role("radio", name=CONTROL)).to_be_checked()


def kill_the_server_during_a_run(tab, server):
    go(tab, "Run")
    tab.get_by_text("More options").click()
    tab.get_by_label("Feature set").fill("tierpsy_8")
    press(tab, "Start the run")
    expect(tab.get_by_role("button", name="Stop")).to_be_visible()
    commands = psutil.Process(server.pid).children(recursive=True)
    server.kill()
    expect(tab.locator("#activity")).to_contain_text("Not connected")
    assert commands
    for process in psutil.wait_procs(commands, timeout=20)[1]:
        assert process.status() == psutil.STATUS_ZOMBIE


def continue_the_run(tab):
    tab.locator("#recent").get_by_role("button", name="videos").press("Enter")
    expect(tab.locator("#screen")).to_contain_text("Undula was closed while it was at work")
    press(tab, "Continue the run")
    expect(tab.get_by_role("progressbar")).to_be_visible()
    tab.reload()
    expect(tab.locator("#screen")).to_contain_text(
        "Finished: 4 recordings tracked, and 1 failed", timeout=LONG_MS
    )
    expect(tab.locator(".notice.error")).to_contain_text("e broken.avi")


def read_the_report(tab):
    go(tab, "Report")
    report = tab.frame_locator("iframe")
    expect(report.locator("#found")).to_contain_text(MARKUP)
    report.locator("[data-widget=chart]").first.scroll_into_view_if_needed()
    save = report.get_by_role("button", name="SVG").first  # it moves while charts are drawn
    with tab.expect_download() as download:
        save.dispatch_event("click")
    assert "<svg" in download.value.path().read_text("utf-8")
    assert report.locator("body").evaluate("() => origin") == "null"  # so the app refuses it


def visit_the_viewer(tab):
    go(tab, "Review")
    # After a download, Playwright's Enter no longer presses a button in Firefox.
    tab.get_by_role("button", name="Open the viewer").click()
    tab.get_by_role("link", name="← Study").click()


def save_a_figure(tab):
    go(tab, "Figures")
    tab.get_by_label("Measurement").first.select_option("length_90th")
    tab.get_by_role("button", name="SVG").click()
    expect(tab.get_by_role("link", name="length_90th.svg")).to_be_visible(timeout=LONG_MS)
    expect(tab.locator(".command")).to_contain_text("undula plot results --feature length_90th")
    with tab.expect_download() as download:
        tab.get_by_role("link", name="length_90th.svg").click()
    return download.value.path().read_text("utf-8")


def test_from_an_empty_folder_to_a_saved_figure(any_tab, place, tmp_path):
    tab, videos = any_tab, tmp_path / "videos"
    videos.mkdir()
    tab.set_viewport_size({"width": 1024, "height": 640})
    with served(tmp_path) as (server, url):
        tab.goto(url)
        preview_an_empty_folder_and_then_videos(tab, place, videos)
        draw_the_scale(tab)
        label_and_choose_the_control(tab)
        kill_the_server_during_a_run(tab, server)
    with served(tmp_path) as (_, url):
        tab.goto(url)
        continue_the_run(tab)
        read_the_report(tab)
        visit_the_viewer(tab)
        figure = save_a_figure(tab)

    assert "length of the midline" in figure and CONTROL in figure
    assert figure == (videos / "results" / "figures" / "length_90th.svg").read_text("utf-8")
    features = pd.read_csv(videos / "results" / "tables" / "features.csv")
    assert list(features["recording"]) == ["a", "b", "c", "d"]
    assert set(features["length_unit"]) == {"um"}
    sheet = pd.read_csv(videos / "results" / "study.csv")
    assert list(sheet["um_per_px"]) == pytest.approx([14] * 5, rel=0.01)
