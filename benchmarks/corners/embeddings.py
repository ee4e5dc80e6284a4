"""Embeddings: cutting crops, the networks, the maps and the search."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

import undula
from benchmarks.corners import Corner, command
from undula.analyses.embed.files import BUILT_IN_WEIGHTS, Model, read_embeddings
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.tracks import write_tracks
from undula.simulate import Rig, simulate


def filmed(folder: Path, rig: Rig, **scene) -> tuple[Path, Path]:
    """Return a simulated video and the folder of its tracks."""
    undula.save_simulation(simulate(rig=rig, seed=11, **scene), video := folder / "worms.mp4")
    return video, undula.track(video, folder / "out", jobs=1).path


def embedding(input: str, results: Path, video: Path | None = None) -> Corner:
    """Return the corner whose floor decodes any video and encodes as many crops."""
    network, counts = Model.open(BUILT_IN_WEIGHTS).load("cpu"), []

    def work() -> None:
        found = undula.embed_recordings(results, device="cpu", jobs=1)
        counts.extend(len(found.frames(each)) for each in found.recordings[:1])
        counts[-1] *= len(found.recordings)

    def floor() -> None:
        for _ in undula.open_frames(video) if video else ():
            pass
        network.poses(np.zeros((counts[-1], 48, 48), np.uint8))

    against = "decoding and the pose network" if video else "the pose network"
    return Corner("`embed_recordings`", input, work, against, floor)


def corners(folder: Path) -> Iterator[Corner]:
    torch.set_num_threads(1)
    _, small = filmed(folder / "small", Rig(size_px=(240, 200), fps=10), duration_s=6)
    undula.embed_recordings(small, jobs=1)
    ResultsFolder(small).crops("worms").unlink()
    starting = command("embed", small, "--jobs", "1")
    yield Corner("`embed`", "one worm, 60 frames", starting, "importing PyTorch", _importing)

    for input, rig, scene in (
        ("one 500 px worm, 200 frames", Rig(size_px=(1200, 900), um_per_px=2.1), {"duration_s": 8}),
        (
            "150 small worms, 100 frames",
            Rig(size_px=(1200, 900), um_per_px=28),
            {"worms": 150, "duration_s": 4},
        ),
    ):
        video, results = filmed(folder / input[:3], rig, **scene)
        yield embedding(input, results, video)

    truth = simulate(rig=Rig(fps=6), worms=5, duration_s=30).truth
    paths = [folder / f"{number}.h5" for number in range(40)]
    for path in paths:
        truth.time_s[-1] += 1e-6  # or else they would be taken for copies of one file
        write_tracks(path, truth)
    many = ResultsFolder(undula.track(paths, folder / "many", jobs=1).path)
    undula.embed_recordings(small, draw=True, jobs=1)
    yield embedding("40 imported recordings of 5 worms, 30 s", many.path)

    def reading() -> list[np.ndarray]:
        return [read_embeddings(many.embeddings(str(id)), "behaviour")[0] for id in range(40)]

    def search() -> None:
        undula.similar_clips(many.path, "0", time_s=5, track=0)

    undula.embed_recordings(many.path, jobs=1)
    yield Corner("`similar_clips`", "those 40 recordings", search, "reading the vectors", reading)


def _importing() -> None:
    subprocess.run([sys.executable, "-c", "import torch"], check=True)
