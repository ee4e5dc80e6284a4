"""Speed and memory from raw midlines to all summaries: ``python -m benchmarks.features [VIDEO]``.

VIDEO is ``plate25.mp4``. Decoding it is the yardstick against Tierpsy, for which a track of
22,500 frames costs about 17 decodings.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.speed import decoding_s
from undula.features import feature_names, measure, summarise
from undula.model.track import Flag, Track
from undula.model.tracking import Tracking
from undula.posture.body import outline_of
from undula.simulate import Rig, simulate

FPS = 25
FRAMES = 22_500
TIERPSY_DECODINGS = 17


def source_track() -> Track:
    """Return a simulated worm as Tierpsy would give it: with outlines, and gaps at the coils."""
    rig = Rig(fps=FPS, size_px=(4000, 4000))
    (track,) = simulate(rig=rig, duration_s=FRAMES / FPS).truth.on_plate(rig.um_per_px).tracks
    random = np.random.default_rng(0)
    track.midline[:] += random.normal(0, 3, track.midline.shape)
    track.midline[(track.flags & Flag.COILED > 0) | (random.random(FRAMES) < 0.02)] = np.nan
    track.silhouette[:] = random.uniform(1, 2, track.silhouette.shape)
    return replace(track, outline=outline_of(track))


def cut(source: Track, tracks: int, frames: int) -> Tracking:
    """Return `tracks` tracks of `frames` rows each, repeating the source as often as needed."""
    frame = np.arange(frames)
    arrays = {name: value for name, value in vars(source).items() if isinstance(value, np.ndarray)}
    clock = {"frame": frame, "time_s": frame / FPS}
    parts = []
    for id in range(tracks):
        rows = (id * frames + frame) % len(source)
        parts.append(replace(source, id=id, **{k: v[rows] for k, v in arrays.items()} | clock))
    return Tracking(tracks=parts, time_s=clock["time_s"])


def analyse(tracking: Tracking, names: list[str] | None = None) -> None:
    series = measure(tracking, fps=FPS, ventral_side="clockwise", names=names)
    summarise(series, fps=FPS, names=names)


def cpu_s(work: Callable[[], None]) -> float:
    """Return the least CPU time of three runs; the first may load or compile kernels."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", nargs="?")
    video = parser.parse_args().video
    source = source_track()
    one = cut(source, 1, FRAMES)
    base = cpu_s(partial(analyse, one))
    print(f"one track of {FRAMES:,} frames: {base:.2f} s of CPU")
    if video:
        decodings = base / min(decoding_s(video) for _ in range(3))
        ratio = TIERPSY_DECODINGS / decodings
        print(f"  {decodings:.2f} decodings; Tierpsy takes {ratio:.0f} times that")
    subset = cpu_s(partial(analyse, one, feature_names("tierpsy_8")))
    print(f"tierpsy_8 alone, over everything: {subset / base:.2f}")
    print("CPU time per frame, over that of the one track; peak memory, over that of the tracks:")
    for tracks, frames in [(1, FRAMES), (1, 4 * FRAMES), (25, 500), (250, 500), (5000, 10)]:
        tracking = cut(source, tracks, frames)
        per_frame = cpu_s(partial(analyse, tracking)) / (tracks * frames) / (base / FRAMES)
        size = tracks * sum(getattr(v, "nbytes", 0) for v in vars(tracking.tracks[0]).values())
        tracemalloc.start()
        analyse(tracking)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"  {tracks:>5} x {frames:>6}: time {per_frame:.2f}, memory {peak / size:.1f}")


if __name__ == "__main__":
    main()
