"""How quickly the app's labelling screen answers, with many recordings and a plate map for each.

Run ``python -m benchmarks.labels [--recordings N]``. Each action is timed in headless Chromium
until it is saved. The page can be used meanwhile, so a user waits only for its own time.
"""

import argparse
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

import undula


def time_actions(tab: Page, folder: Path) -> None:
    session = tab.context.new_cdp_session(tab)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def times_ms() -> tuple[float, float, float]:
        metrics = session.send("Performance.getMetrics")["metrics"]
        page_s = next(each["value"] for each in metrics if each["name"] == "TaskDuration")
        return 1000 * time.perf_counter(), 1000 * page_s, 1000 * time.process_time()

    @contextmanager
    def timed(action: str) -> Iterator[None]:
        before = times_ms()
        yield
        status = tab.locator("#labels-status")
        expect(status).to_contain_text("Saved in", timeout=600_000)
        total, page, server = (now - then for now, then in zip(times_ms(), before, strict=True))
        print(f"{action}: {total:.0f} ms; CPU of the page {page:.0f}, of the server {server:.0f}")

    with undula.open_app(folder, browser=False) as app:
        tab.goto(f"{app.url}#labels")
        tab.locator("#label-cell").focus()
        with timed("type a label"):
            tab.keyboard.type("N2\n")
        with timed("fill a column down"):
            tab.keyboard.press("Control+Space")
            tab.keyboard.press("Control+d")
        with timed("open the plate map"):
            tab.get_by_role("button", name="Plate map").click()
        tab.locator("#map-label").fill("unc-13")
        with timed("paint a row of every plate"):
            tab.get_by_role("rowheader", name="B", exact=True).click()
        tab.locator("#map-scope").select_option("one")
        with timed("paint a well of one plate"):
            tab.locator("#well-C3").click()
        tab.get_by_role("button", name="Table", exact=True).click()
        with timed("type a label, with all plates mapped"):
            tab.keyboard.type("dpy-5\n")
    with undula.open_app(folder, browser=False) as app:
        cpu_s = time.process_time()
        tab.goto(f"{app.url}#labels")
        tab.wait_for_selector("[role=gridcell]", timeout=600_000)
        print(f"open the study again: CPU of the server {1000 * (time.process_time() - cpu_s):.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=int, default=1000)
    count = parser.parse_args().recordings
    with tempfile.TemporaryDirectory() as home, sync_playwright() as driver:
        os.environ["XDG_STATE_HOME"] = home  # keeps this out of the user's recent studies
        (folder := Path(home) / "screen").mkdir()
        for number in range(count):  # labelling opens no video
            (folder / f"plate_{number}.avi").write_text(str(number))
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        time_actions(browser.new_page(viewport={"width": 1024, "height": 640}), folder)


if __name__ == "__main__":
    main()
