"""Tracking where the second look has most to do: contacts, coils and thousands of short tracks."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import undula
from benchmarks.corners import Corner
from undula.io.video.writer import write_video
from undula.simulate import COILER, SWIMMER, WILD_TYPE, Rig, Strain, coiling, encounter, simulate
from undula.tracking import track_frames

_SEED = 4100


def _film(strain: Strain, rig: Rig, worms: int, frames: int) -> list[np.ndarray]:
    duration_s = frames / rig.fps
    film = simulate(strain, rig, worms=worms, duration_s=duration_s, seed=_SEED, keep_apart=False)
    return [frame.image for frame in film]


def _recordings() -> Iterator[tuple[str, list[np.ndarray], float]]:
    yield "two worms that meet", [frame.image for frame in encounter(_SEED)], 15
    rig = Rig(size_px=(800, 600), um_per_px=14.0, fps=15)
    yield "40 crawlers that keep meeting", _film(WILD_TYPE, rig, 40, 150), rig.fps
    yield "20 coilers", _film(replace(COILER, coil_s=4), rig, 20, 150), rig.fps
    rig = Rig(size_px=(800, 600), um_per_px=30.0, fps=30)
    yield "150 small swimmers", _film(SWIMMER, rig, 150, 60), rig.fps
    # Pauses of over a second end every track.
    rig = Rig(size_px=(1600, 1200), um_per_px=30.0, fps=4)
    burst = _film(WILD_TYPE, rig, 250, 8) + _film(WILD_TYPE, rig, 0, 6)
    yield "250 worms in 12 bursts, as 3,000 tracks", burst * 12, rig.fps


def _read(path: Path) -> None:
    deque(undula.open_frames(path), maxlen=0)


def corners(folder: Path) -> Iterator[Corner]:
    track_frames(coiling(_SEED, duration_s=3))
    track_frames(simulate(rig=Rig(size_px=(200, 150)), worms=5, duration_s=1, keep_apart=False))
    for number, (name, images, fps) in enumerate(_recordings()):
        write_video(path := folder / f"{number}.mp4", images, fps=fps, quick=True)
        work = partial(undula.track, path, folder / f"results{number}", jobs=1)
        what = f"{name}, {len(images)} frames"
        yield Corner("`track`", what, work, "reading the frames", partial(_read, path))
