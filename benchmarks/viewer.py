"""How fast the viewer steps through a 4-megapixel video, and how it copes with much data.

Run ``python -m benchmarks.viewer [--full] [--results DIR --recording ID]``. Steps are timed in
headless Chromium from the key to the drawn frame, with the key held down after a pause of two
seconds, and compared with seeking to and decoding each frame on demand, without sending or drawing.
"""

import argparse
import shutil
import tempfile
import time
import tracemalloc
from itertools import product
from pathlib import Path

import numpy as np

import undula
from benchmarks.clips import clip
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.tracks import write_tracks
from undula.model.track import Track
from undula.model.tracking import Tracking
from undula.viewer import payloads
from undula.viewer.session import Session
from undula.viewer.updater import Updater

KEY_REPEAT_MS = 40
STEPPING = """async ([key, count, period]) => {
    const { state } = await import("./state.js");
    const times = [];
    for (let step = 0; step < count; step++) {
        const start = performance.now();
        document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
        do await new Promise(requestAnimationFrame);
        while (stage.dataset.frame !== String(state.frame));
        times.push(performance.now() - start);
        await new Promise((done) => setTimeout(done, period - times.at(-1)));
    }
    return times;
}"""


def on_demand_ms(results: undula.Results, id: str, frames: range) -> float:
    source = undula.open_frames(results.entry(id).files)
    next(source.starting_at(1))
    times = []
    for index in frames:
        start = time.perf_counter()
        next(source.starting_at(index))
        times.append(1000 * (time.perf_counter() - start))
    return float(np.median(times))


def stepping(results: undula.Results, id: str, steps: int) -> None:
    from playwright.sync_api import sync_playwright

    start = results.counts(id)["frames"] // 3
    plain_ms = on_demand_ms(results, id, range(start, start + steps, steps // 5))
    print(f"seek and decode on demand: {plain_ms:.0f} ms a frame")
    with undula.view(results, recording=id, browser=False) as viewer, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1366, "height": 768})
        tab.goto(f"{viewer.url}#recording={id}&frame={start}")
        for drawn in ("#stage[data-frame]", '#timeline[data-track]:not([data-track=""])'):
            tab.wait_for_selector(drawn, timeout=120_000)
        for look, key in (("whole image", "0"), ("zoomed in", "z")):
            tab.keyboard.press(key)
            for way, arrow in (("back", "ArrowLeft"), ("on", "ArrowRight")):
                tab.wait_for_timeout(2000)
                times = tab.evaluate(STEPPING, [arrow, steps, KEY_REPEAT_MS])
                median, high, worst = np.percentile(times, [50, 95, 100])
                print(
                    f"{look}, stepping {way}: median {median:.0f} ms, 95th percentile {high:.0f}, "
                    f"worst {worst:.0f}; {plain_ms / median:.1f} times as fast"
                )


def circling_worms(worms: int, frames: int, pieces: int = 1) -> Tracking:
    """Return worms that crawl in circles, each tracked in so many pieces."""
    time_s = np.arange(frames) / 25
    along = 0.02 * time_s[:, None] - np.linspace(0, 0.1, 49)
    radius = 900 + 8 * np.sin(100 * along)
    midline = np.stack([radius * np.cos(along), radius * np.sin(along)], -1).astype(np.float32)
    tracks = []
    for worm, rows in product(range(worms), np.array_split(np.arange(frames), pieces)):
        track = Track.blank(len(tracks) + 1, rows, time_s[rows])
        track.midline[:], track.head_confidence[:] = midline[rows] + 90 * worm, 1
        track.centroid[:] = track.midline.mean(axis=1)
        tracks.append(track)
    return Tracking(tracks=tracks, time_s=time_s)


def an_hour(home: Path, worms: int) -> None:
    frames = 90_000
    write_tracks(home / "hour.h5", circling_worms(worms, frames))
    folder = ResultsFolder(undula.track(home / "hour.h5", home / "hour", fps=25, jobs=1).path)

    def work() -> None:
        session = Session(folder)
        opened = session.open("hour")
        payloads.summary(opened, folder.read_settings())
        payloads.worms(opened, frames // 2)
        payloads.traces(opened, opened.tracks[0])
        session.review(opened)
        session.edit(
            "hour", {"kind": "flip", "tracks": [opened.track_keys[1]], "first": 0, "last": frames}
        )

    work()  # loads the kernels
    tracemalloc.start()
    work()
    peak, size = tracemalloc.get_traced_memory()[1], folder.tracks("hour").stat().st_size
    print(
        f"an hour of {worms} worms: {peak / 1e6:.0f} MB at most, for {size / 1e6:.0f} MB of tracks"
    )


def many_recordings(home: Path, count: int) -> None:
    write_tracks(home / "p0.h5", circling_worms(3, 100))
    rows = [f"p0.h5,{row}{well},strain{row}{well}" for row in "ABCDEFGH" for well in range(1, 13)]
    (home / "s.csv").write_text("\n".join(["file,well,strain", *rows]))
    folder = ResultsFolder(undula.track(output=home / "many", sheet=home / "s.csv", fps=25).path)
    for number in range(1, count):
        shutil.copytree(folder.recordings / "p0", folder.recordings / f"p{number}")
    session, updater = Session(folder), Updater(folder)
    scale = {"kind": "scale", "length_px": 10, "length_um": 100}
    ids = [f"p{number}" for number in range(count)]
    actions = {
        "list them": session.listing,
        "open one": lambda: payloads.summary(session.open("p7"), folder.read_settings()),
        "give all a scale": lambda: session.edit("p7", scale | {"also": ids}),
        "the status after that": updater.status,
        "the status again": updater.status,
        "list them, all edited": session.listing,
    }
    for name, action in actions.items():
        start = time.process_time()
        action()
        print(f"{count} plates of 96 wells, {name}: {time.process_time() - start:.2f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="more steps, and 25 worms for an hour")
    parser.add_argument("--results", type=Path, help="a folder to use in place of tracking plate25")
    parser.add_argument("--recording", default="plate25")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        out = options.results or undula.track(clip("plate25"), Path(home) / "out").path
        stepping(undula.load(out), options.recording, 150 if options.full else 50)
        an_hour(Path(home), 25 if options.full else 5)
        many_recordings(Path(home), 1000)


if __name__ == "__main__":
    main()
