"""Measuring and summarising. Their floor is one sort of each column that has percentiles."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import undula
from benchmarks.corners import Corner, command
from undula import features
from undula.io.stored.series import read_series, write_series
from undula.io.stored.tracks import write_tracks
from undula.io.tabular.csv_files import encode_numbers
from undula.model.track import Flag, Track
from undula.model.tracking import Tracking
from undula.simulate import Rig, simulate

FPS = 25
DISTRIBUTIONS = 1150


def source_track() -> Track:
    """Return four minutes of a simulated worm, with jitter and with gaps at the coils."""
    rig = Rig(fps=FPS, size_px=(4000, 4000))
    (track,) = simulate(rig=rig, duration_s=240).truth.on_plate(rig.um_per_px).tracks
    random = np.random.default_rng(0)
    track.midline[:] += random.normal(0, 3, track.midline.shape)
    track.midline[(track.flags & Flag.COILED > 0) | (random.random(len(track)) < 0.02)] = np.nan
    track.silhouette[:] = random.uniform(1, 2, track.silhouette.shape)
    return track


def cut(source: Track, tracks: int, frames: int, *, wells: int = 1) -> Tracking:
    """Return `tracks` tracks of `frames` rows each, repeating the source as often as needed."""
    frame = np.arange(frames)
    arrays = {name: value for name, value in vars(source).items() if isinstance(value, np.ndarray)}
    parts = []
    for id in range(tracks):
        rows = (id * frames + frame) % len(source)
        own = {name: value[rows] for name, value in arrays.items()}
        own |= {"frame": frame, "time_s": frame / FPS}
        parts.append(replace(source, id=id, well=f"A{id % wells}" if wells > 1 else None, **own))
    return Tracking(tracks=parts, time_s=frame / FPS)


def measured(tracking: Tracking, names: list[str] | None = None) -> list:
    return features.measure(tracking, fps=FPS, ventral_side="clockwise", names=names)


def analyse(tracking: Tracking, names: list[str] | None = None) -> None:
    features.summarise(measured(tracking, names), fps=FPS, names=names)


def sorting(frames: int, table_rows: int = 0) -> Callable[[], None]:
    """Return the work of sorting every column, and of writing the rows of a table as text."""
    random = np.random.default_rng(0)
    column, row = random.random(frames, np.float32), random.random((1, 4701), np.float32)

    def work() -> None:
        for _ in range(DISTRIBUTIONS):
            np.sort(column)
        for _ in range(table_rows):
            encode_numbers(row)

    return work


def corners(folder: Path) -> Iterator[Corner]:
    source, yemini = source_track(), features.feature_names("yemini")
    analyse(cut(source, 2, 500), features.feature_names("all+yemini"))
    analyse(cut(source, 2, 500))
    for tracks, frames in [(1, 1000), (1, 90_000), (5000, 10)]:
        work, size = (
            partial(analyse, cut(source, tracks, frames)),
            f"{tracks:,} × {frames:,} frames",
        )
        yield Corner("measure, summarise", size, work, "sorting", sorting(tracks * frames))

    long = cut(source, 1, 22_500)
    work, default = partial(analyse, long, yemini), partial(analyse, long)
    yield Corner("the set `yemini`", "1 × 22,500 frames", work, "the default set", default)

    many = measured(cut(source, 2000, 25, wells=96))
    seconds = [[(start, start + 1)] for start in range(900)]
    for size, series, rows, options in [
        ("96 wells of 2,000 tracks", many, 96, {"by": "well"}),
        ("2,000 tracks of 25 frames", many, 2000, {"by": "track"}),
        ("900 windows of a second", measured(long), 900, {"windows": seconds}),
    ]:
        work = partial(features.summarise_by, series, fps=FPS, **options)
        floor = sorting(sum(len(each.tick) for each in series), rows)
        yield Corner("summarise_by", size, work, "sorting, and writing the rows", floor)

    def store() -> None:
        write_series(folder / "series.h5", many, {})
        read_series(folder / "series.h5")

    def dump() -> None:
        np.hstack([each.columns.block for each in many]).tofile(folder / "series.bin")
        np.fromfile(folder / "series.bin", np.float32)

    yield Corner("write and read time series", "2,000 tracks", store, "their raw bytes", dump)

    clip = cut(source, 2, 500)
    for index in range(100):
        write_tracks(folder / f"{index}.h5", clip, {"fps": FPS})
    undula.track(
        [folder / f"{index}.h5" for index in range(100)], folder / "study", fps=FPS, jobs=1
    )
    work = command("features", folder / "study", "--jobs", "1")
    in_memory = lambda: [analyse(clip) for _ in range(100)]  # noqa: E731
    yield Corner(
        "`undula features`", "100 recordings", work, "the same arrays in memory", in_memory
    )

    importing = partial(subprocess.run, [sys.executable, "-c", "import numpy"], check=True)
    work = command("explain", "speed_50th")
    yield Corner("`undula explain`", "one name", work, "importing NumPy", importing)
