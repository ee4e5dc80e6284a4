"""Tracking on rigs unlike the real clips: large worms, hundreds of small ones, and large frames."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

import undula
from benchmarks.corners import Corner
from benchmarks.speed import repeated
from undula.io.video.writer import write_video
from undula.simulate import STEADY, Rig, simulate
from undula.tracking import track_frames

_FILMED = 26
_SEED = 4000

# The rig, its worms, and how often its 50 frames are played.
RIGS = {
    "3 worms of 800 px": (Rig(size_px=(1920, 1440), um_per_px=1.3), 3, 6),
    "400 worms of 35 px": (Rig(size_px=(2048, 1536), um_per_px=30.0), 400, 3),
    "20 worms in 12 megapixels": (Rig(size_px=(4000, 3000), um_per_px=8.0), 20, 2),
    "5 worms under a drifting camera": (Rig(camera="drift", agar_texture=0.1, debris=10), 5, 20),
    "1 worm in noise": (Rig(size_px=(320, 240), noise=0.02), 1, 200),
    "8 worms in a 16-bit stack": (Rig(size_px=(1280, 1024), bits=12), 8, 6),
}


def record(rig: Rig, worms: int, rounds: int, stem: Path) -> Path:
    """Film a second, and play it forth and back, which is much quicker than filming it all."""
    film = simulate(STEADY, rig, worms=worms, duration_s=_FILMED / rig.fps, seed=_SEED)
    images = [frame.image for frame in film]
    images += images[-2:0:-1]
    if rig.bits > 8:
        tifffile.imwrite(path := stem.with_suffix(".tif"), np.stack(images * rounds))
    else:
        write_video(once := stem.with_suffix(".once.mp4"), images, fps=rig.fps, quick=True)
        repeated(once, rounds, path := stem.with_suffix(".mp4"))
    return path


def _read(path: Path) -> None:
    deque(undula.open_frames(path), maxlen=0)


def corners(folder: Path) -> Iterator[Corner]:
    for bits in (8, 12):
        track_frames(simulate(rig=Rig(bits=bits), worms=2, duration_s=1))
    for number, (name, (rig, worms, rounds)) in enumerate(RIGS.items()):
        path = record(rig, worms, rounds, folder / str(number))
        work = partial(undula.track, path, folder / f"results{number}", jobs=1)
        yield Corner(
            "`track`",
            f"{name}, {50 * rounds:,} frames",
            work,
            "reading the frames",
            partial(_read, path),
        )
