"""Draw the manual's pictures from simulated studies: ``python -m scripts.draw_pictures FOLDER``.

The studies are kept in FOLDER, so a second call is quick. It needs Chromium on the path.
"""

import shutil
import sys
from io import StringIO
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from playwright.sync_api import Page, sync_playwright
from plotly.graph_objects import Figure

import undula
from benchmarks.screens import plate_map
from benchmarks.survival import lifespan_study
from undula.report import Overlay
from undula.simulate import Rig, simulate

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
JPEG_QUALITY = 70


def run_study(folder: Path, name: str, control: str | None = None) -> undula.Results:
    """Return the results of one of the simulator's studies."""
    sheet = folder / name / f"simulated_{name}.csv"
    if not sheet.exists():
        undula.simulate_study(name, sheet.parent)
    return undula.run([], folder / f"{name}-results", sheet=sheet, control=control)


def overlay(results: undula.Results, recording_id: str, index: int) -> np.ndarray:
    """Return one frame with its midlines."""
    (recording,) = (each for each in results.recordings if each.id == recording_id)
    (frame,) = islice(undula.open_frames(recording.source), index, index + 1)
    return Overlay(results.tracking(recording_id)).draw(frame.image, index)


def strain_panel(results: undula.Results, strain: str) -> np.ndarray:
    """Return a frame of one strain, above its name and its median length and speed."""
    plates = results.features[results.features["strain"] == strain]
    length, speed = plates[["length_50th", "speed_50th"]].median()
    image = overlay(results, plates["recording"].iloc[0], 90)
    image = cv2.copyMakeBorder(image, 0, 44, 3, 3, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    # The fonts of OpenCV 4 have no µ, so this needs version 5.
    caption = f"{strain}: {length:,.0f} µm, {speed:.0f} µm/s"
    cv2.putText(image, caption, (8, len(image) - 13), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (32,) * 3, 1)
    return image


def save_image(name: str, image: np.ndarray) -> None:
    cv2.imwrite(str(IMAGES / f"{name}.jpg"), image, [cv2.IMWRITE_JPEG_QUALITY, 88])


def save_page(page: Page, name: str, url: str) -> None:
    page.set_viewport_size({"width": 1100, "height": 680})
    page.goto(url)
    page.wait_for_timeout(5000)  # for the page's scripts to draw
    page.screenshot(path=IMAGES / f"{name}.jpg", quality=JPEG_QUALITY)


def save_figure(page: Page, name: str, figure: Figure) -> None:
    figure.update_layout(width=720, height=380)
    page.set_content(figure.to_html(config={"displayModeBar": False}))
    page.locator(".main-svg").first.screenshot(path=IMAGES / f"{name}.png")


def save_viewer(page: Page, folder: Path) -> None:
    """Save the viewer at a contact on a crowded plate."""
    rig = Rig(size_px=(640, 400), um_per_px=12, fps=10, tracks=0.3, debris=5)
    plate = simulate(rig=rig, worms=9, duration_s=25, seed=3, keep_apart=False)
    video = undula.save_simulation(plate, folder / "plate.avi")[0]
    results = undula.track(video, folder / "results", um_per_px=rig.um_per_px)
    page.set_viewport_size({"width": 1100, "height": 680})
    with undula.view(results, browser=False) as viewer:
        page.goto(viewer.url)
        page.locator("#review-list .row").first.click()
        page.keyboard.press("-")
        page.locator("#timeline:not([data-track=''])").wait_for(timeout=300_000)
        page.wait_for_timeout(3000)
        page.screenshot(path=IMAGES / "viewer.jpg", quality=JPEG_QUALITY)
        page.goto("about:blank")


def save_app(page: Page, results: Path) -> None:
    """Save the app's screen of figures, without the line that names a folder of this computer."""
    page.set_viewport_size({"width": 1100, "height": 680})
    with undula.open_app(results, browser=False) as app:
        page.goto(f"{app.url}#figures")
        page.get_by_label("Measurement").first.select_option("length_50th")
        page.get_by_role("button", name="Draw").click()
        page.get_by_alt_text("The figure").wait_for(timeout=300_000)
        page.wait_for_timeout(2000)
        page.locator(".command .folder").evaluate("line => line.remove()")
        page.screenshot(path=IMAGES / "app.jpg", quality=JPEG_QUALITY)
        page.goto("about:blank")


def guide_table(name: str) -> pd.DataFrame:
    """Return the first table that a guide shows as a file."""
    guide = (IMAGES.parent / "guides" / f"{name}.md").read_text("utf-8")
    return pd.read_csv(StringIO(guide.split('.csv"\n')[1].split("```")[0]))


def draw_all(folder: Path, page: Page) -> None:
    mutants = run_study(folder, "mutants", control="wild type")
    panels = [strain_panel(mutants, strain) for strain in ("wild type", "dumpy", "loopy")]
    save_image("demo", np.hstack(panels))
    save_figure(page, "mutant", mutants.plot("length_90th", by="strain"))
    save_figure(page, "kymograph", mutants.tracking("loopy_1a").plot("kymograph"))
    save_figure(page, "paths", mutants.tracking("loopy_1a", on_plate=True).plot())
    save_page(page, "report", (folder / "mutants-results" / "report.html").as_uri())
    save_viewer(page, folder)
    save_app(page, folder / "mutants-results")

    save_image("wells", overlay(run_study(folder, "wells"), "plate_1", 40))
    counts = guide_table("curves")
    save_figure(page, "curves", undula.curve(counts, over="time", control="N2").plot())
    speeds = guide_table("interaction")
    undula.plot(speeds, folder / "speeds.png", feature="speed", by="strain", split="treatment")
    printed = cv2.imread(str(folder / "speeds.png"))
    reduced = cv2.resize(printed, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    cv2.imwrite(str(IMAGES / "interaction.png"), reduced)
    responses = undula.stimulus(run_study(folder, "light"), control="no ATR")
    save_figure(page, "optogenetics", responses.plot())
    swimming = run_study(folder, "swimming")
    save_figure(page, "swimming", swimming.plot("body_bend_rate", by="strain"))
    guide = (IMAGES.parent / "guides" / "chemotaxis.md").read_text("utf-8")
    counts = guide.split('title="counts.csv"')[1].split("```")[0]
    save_figure(page, "chemotaxis", undula.chemotaxis(pd.read_csv(StringIO(counts))).plot())
    save_figure(page, "ageing", run_study(folder, "ageing").plot("speed_90th", by="age"))

    wells = plate_map(1).assign(is_bad_well=lambda table: table["well"] == "C5")
    save_figure(
        page, "screen", undula.screen(wells, feature="speed", measured_in="speed=um/s").plot()
    )

    lifespans = lifespan_study(np.random.default_rng(0), {"N2": 17, "daf-2": 30}, block="trial")
    survival = undula.survival(lifespans.rename(columns={"time": "day"}), control="N2")
    save_figure(page, "survival", survival.plot())


if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        draw_all(Path(sys.argv[1]).resolve(), browser.new_page())
