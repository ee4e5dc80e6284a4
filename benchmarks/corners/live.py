"""The simulator, the demo, live runs, the viewer and edits."""

import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import orjson

import undula
from benchmarks.corners import Corner, command
from benchmarks.viewer import circling_worms
from undula import live, simulate
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.tracks import read_tracks, write_tracks
from undula.io.video.writer import write_video
from undula.live.simulated import Simulation
from undula.viewer.session import Session

EDITS = 200


def simulating(folder: Path) -> Iterator[Corner]:
    def encoding(recording: simulate.Simulation):
        images = [frame.image for frame in recording]
        return lambda: write_video(folder / "floor.mp4", images, fps=recording.fps, quick=True)

    def crowd() -> simulate.Simulation:
        rig = simulate.Rig(size_px=(2048, 2048), um_per_px=25, debris=100, tracks=0.1)
        return simulate.simulate(rig=rig, worms=500, duration_s=0.8)

    undula.simulate_video(folder / "warm.mp4", duration_s=0.2)
    work = command("simulate", "-o", folder / "small.mp4", "--duration", 4)
    floor = encoding(simulate.simulate(worms=3, duration_s=4))
    yield Corner("`undula simulate`", "3 worms, 100 frames", work, "encoding them", floor)
    work = partial(undula.save_simulation, crowd(), folder / "crowd.mp4")
    yield Corner(
        "`save_simulation`", "500 worms, 2048² × 20", work, "encoding them", encoding(crowd())
    )

    def decoding() -> int:
        videos = (folder / "demo" / "videos").glob("*.mp4")
        return sum(1 for video in videos for _ in undula.open_frames(video))

    work = command("demo", "-o", folder / "demo", "--jobs", 1)
    yield Corner("`undula demo`", "18 plates of 150 frames", work, "decoding them", decoding)


def deep(rig: live.Rig) -> live.Rig:
    """Return the rig with a camera that gives 12 bits in 16."""
    picture = rig.camera.render
    rig.camera.render = lambda time_s: np.left_shift(picture(time_s), 4, dtype=np.uint16)
    return rig


def following(folder: Path) -> Iterator[Corner]:
    def drawing(rig: live.Rig, frames: int):
        return lambda: sum(rig.camera.read(1).image.size for _ in range(frames))

    large = Simulation(fast=True, size_px=(4000, 3000), um_per_px=1.5, fps=20)
    undula.follow(Simulation(fast=True).rig(1), folder / "warm", duration_s=1, later=True)
    words = "live", "--rig", "simulated", "--fast", "--duration", 15, "-o"
    work, peer = (command(*words, folder / way, "--method", way) for way in ("default", "paper"))
    yield Corner("`undula live`, with report", "640 × 480 × 450", work, "the paper's steps", peer)
    rig = deep(large.rig(5))
    work = partial(
        undula.follow,
        replace(rig, control=live.Control(region=0.05)),
        folder / "large",
        duration_s=5,
        later=True,
    )
    floor = drawing(deep(large.rig(5)), 113)
    yield Corner("`follow`", "12 megapixels, 16 bits × 100", work, "drawing them", floor)


def open_page(results: Path) -> None:
    """Ask for all that the page does when it opens."""
    with undula.view(results, browser=False) as viewer:

        def get(path: str) -> bytes:
            with urlopen(viewer.url + path) as answer:
                return answer.read()

        id = orjson.loads(get("study"))["recordings"][0]["id"]
        known = orjson.loads(get(f"recording?id={id}"))
        query = f"id={id}&revision={known['revision']}&first=0&track={known['tracks'][0]['key']}"
        for part in ("worms", "review", "traces"):
            get(f"{part}?{query}")


def start_viewer(results: Path) -> None:
    line = [sys.executable, "-m", "undula", "view", results, "--no-browser"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        process.communicate()


def edit_often(folder: ResultsFolder, id: str) -> None:
    session, random = Session(folder), np.random.default_rng(0)
    for number, track in enumerate(
        random.choice(session.open(id).stored.ids, EDITS, replace=False)
    ):
        opened = session.open(id)
        strand = opened.corrected.tracks[track]
        asked = {"kind": ("flip", "exclude", "split")[number % 3], "first": strand.first + 10}
        session.edit(
            id, asked | {"tracks": [opened.track_keys[strand.id]], "last": strand.first + 20}
        )


def viewing(folder: Path) -> Iterator[Corner]:
    def results(name: str, **sizes: int) -> ResultsFolder:
        write_tracks(folder / f"{name}.h5", circling_worms(**sizes))
        return ResultsFolder(undula.track(folder / f"{name}.h5", folder / name, fps=25).path)

    small, long = results("small", worms=2, frames=100), results("long", worms=2, frames=90_000)
    many = results("many", worms=200, frames=1000, pieces=20)
    open_page(small.path)
    work = partial(start_viewer, small.path)
    imports = partial(subprocess.run, [sys.executable, "-c", "import h5py, cv2"], check=True)
    yield Corner("`undula view`", "start and stop", work, "importing h5py and OpenCV", imports)
    for each, id, what in ((long, "long", "2 worms for an hour"), (many, "many", "4,000 tracks")):
        reading = partial(read_tracks, each.tracks(id))
        work = partial(open_page, each.path)
        yield Corner("opening a page of `view`", what, work, "reading the tracks", reading)
    work = partial(edit_often, many, "many")
    yield Corner(f"making {EDITS} edits", "4,000 tracks", work, "reading the tracks once", reading)

    def load() -> None:
        undula.load(many.path).tracking()

    yield Corner(f"loading after {EDITS} edits", "4,000 tracks", load, "reading them", reading)


def corners(folder: Path) -> Iterator[Corner]:
    for part in (simulating, following, viewing):
        yield from part(folder)
