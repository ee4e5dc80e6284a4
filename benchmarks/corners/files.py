"""Reading frames, finding recordings, and the tables and tracks that come in and go out."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import av
import cv2
import h5py
import numpy as np
import openpyxl
import orjson
import pandas as pd
import tifffile

import undula
from benchmarks.corners import Corner, command
from undula.io.discovery import find_sources
from undula.io.tabular.column_roles import is_bookkeeping
from undula.io.tabular.csv_files import encode_numbers
from undula.io.tabular.user_table import read_user_table
from undula.io.video.writer import write_video
from undula.model.frames import Frame
from undula.model.track import POINTS, Track
from undula.model.tracking import Tracking
from undula.report.overlay import draw_overlay

WORMS, FRAMES = 20, 1500
COORDINATES = [
    f"coordinates/{name}" for name in ("skeletons", "ventral_contours", "dorsal_contours", "widths")
]


def drain(items: object) -> None:
    deque(items, maxlen=0)


def streamed(path: Path) -> None:
    """Read a recording as the tracker does: some samples, and then every frame."""
    frames = undula.open_frames(path)
    frames.sample(12)
    drain(frames)


def pictures(count: int, width: int, height: int, dtype: type = np.uint8) -> Iterator[np.ndarray]:
    """Yield a mottled plate with a dark bar that moves."""
    grain = np.random.default_rng(0).integers(150, 200, (height // 8, width // 8)).astype(dtype)
    plate = cv2.resize(grain, (width, height))
    for index in range(count):
        image = plate.copy()
        image[40:50, index % (width - 90) :][:, :90] = 40
        yield image


def frames(folder: Path) -> Iterator[Corner]:
    def decode() -> None:
        with av.open(video) as file:
            file.streams.video[0].codec_context.thread_count = 1
            drain(file.decode(video=0))

    with av.open(video := folder / "large.mp4", "w") as file:
        stream = file.add_stream("libx264", 25, {"preset": "ultrafast", "g": "25"})
        coder = stream.codec_context
        coder.width, coder.height = 4000, 3000
        for image in pictures(100, 4000, 3000):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        file.mux(stream.encode())
    yield Corner("open_frames", "100 × 12 Mpx, H.264", partial(streamed, video), "PyAV", decode)

    stack = folder / "stack.tif"
    tifffile.imwrite(stack, np.array([*pictures(1500, 320, 240, np.uint16)]), imagej=True)
    floor = partial(tifffile.imread, stack)
    yield Corner("open_frames", "1,500 pages, 16 bits", partial(streamed, stack), "tifffile", floor)

    (images := folder / "images").mkdir()
    for index, image in enumerate(pictures(3000, 160, 128)):
        cv2.imwrite(images / f"frame{index}.png", image)
    floor = partial(drain, (cv2.imread(each, cv2.IMREAD_GRAYSCALE) for each in images.iterdir()))
    yield Corner("open_frames", "3,000 PNG files", partial(streamed, images), "OpenCV", floor)

    with h5py.File(masked := folder / "masked.hdf5", "w") as file:
        packing = {"compression": "gzip", "shuffle": True, "fletcher32": True}
        mask = file.create_dataset(
            "mask", (200, 1024, 1024), "u1", chunks=(1, 1024, 1024), **packing
        )
        for index, image in enumerate(pictures(200, 1024, 1024)):
            image[100:] = 0
            mask[index] = image

    def unpack() -> None:
        with h5py.File(masked) as file:
            drain(file["mask"])

    yield Corner(
        "open_frames", "200 masked frames of Tierpsy", partial(streamed, masked), "h5py", unpack
    )


def recordings(folder: Path) -> Iterator[Corner]:
    def peek() -> None:
        for place, _, names in os.walk(study):
            for name in names:
                Path(place, name).read_bytes()

    write_video(folder / "one.mp4", pictures(3, 160, 128), fps=10)
    study, content = folder / "study", (folder / "one.mp4").read_bytes()
    for day in range(100):
        (study / f"day{day}").mkdir(parents=True)
        for plate in range(100):
            (study / f"day{day}" / f"plate{plate}.mp4").write_bytes(content)
    work = partial(find_sources, [study])
    yield Corner("finding inputs", "10,000 videos", work, "opening each", peek)


def as_array(read: Callable[..., pd.DataFrame], path: Path, **options: str) -> np.ndarray:
    return read(path, index_col=0, **options).to_numpy()


def tables(folder: Path) -> Iterator[Corner]:
    values = np.random.default_rng(0).normal(size=(2000, 4000)).astype(np.float32)
    header = ["strain", *(f"speed_{place}" for place in range(4000))]
    lines = [",".join(header).encode(), *(b"N2," + row for row in encode_numbers(values))]
    (table := folder / "wide.csv").write_bytes(b"\n".join(lines) + b"\n")
    book = openpyxl.Workbook(write_only=True)
    drain(
        map(book.create_sheet().append, [header, *(["N2", *row] for row in values[:60].tolist())])
    )
    book.save(workbook := folder / "wide.xlsx")
    read = partial(partial, read_user_table, is_label=is_bookkeeping)
    floor = partial(as_array, pd.read_csv, table)
    yield Corner("reading a table", "2,000 × 4,000, CSV", read(table), "pandas", floor)
    floor = partial(as_array, pd.read_excel, workbook, engine="calamine")
    yield Corner("reading a table", "60 × 4,000, xlsx", read(workbook), "pandas, calamine", floor)


def write_midlines(path: Path, worms: int, frames: int) -> None:
    """Write worms of 1 mm that crawl at 25 frames a second."""
    frame, worm = np.tile(np.arange(frames), worms), np.repeat(np.arange(worms), frames)
    x = 8.0 * frame[:, None] - np.linspace(0, 900, POINTS)
    y = 1000 * worm[:, None] + 80 * np.sin(x / 110)
    rows = encode_numbers(np.column_stack([frame, worm, frame / 25, x, y]).round(3))
    points = (f"{axis}{point}_um" for axis in "xy" for point in range(POINTS))
    path.write_bytes(b"\n".join([",".join(["frame,track,time_s", *points]).encode(), *rows, b""]))


def write_keypoints(path: Path) -> None:
    """Write many short tracks of nine points, as SLEAP does."""
    x = np.arange(100) - np.linspace(0, 90, 9)[:, None]
    poses = np.full((WORMS * FRAMES // 100, 2, 9, FRAMES), np.nan)
    for track, own in enumerate(poses):
        own[..., 4 * track :][..., :100] = x, 8 * np.sin(x / 11)
    with h5py.File(path, "w") as file:
        file.create_dataset("tracks", data=poses, compression="gzip")
        file["node_names"] = ["head", *"abcdefg", "tail"]


def read_hdf5(path: Path, *names: str) -> None:
    with h5py.File(path) as file:
        drain(file[name][()] for name in names)


def tracks(folder: Path) -> Iterator[Corner]:
    size, results = f"{WORMS * FRAMES:,} midlines", folder / "results"
    write_midlines(folder / "worms.csv", WORMS, FRAMES)
    write_midlines(folder / "worm.csv", 1, 200)
    undula.track(folder / "worms.csv", results, jobs=1)
    undula.track(folder / "worm.csv", folder / "small", jobs=1)
    undula.export(folder / "small", folder / "warm", to="tierpsy")
    frame = undula.read_tracks(folder / "worms.csv").to_frame()
    formats = {"csv": "a.csv", "wcon": "a.wcon", "tierpsy": "a_featuresN.hdf5"}

    def export() -> None:
        for to, name in formats.items():
            undula.export(results, folder / name, to=to, jobs=1)

    def read() -> None:
        for name in (*formats.values(), "keypoints.h5"):
            undula.read_tracks(folder / name)

    def parse() -> None:
        pd.read_csv(folder / "a.csv")
        orjson.loads((folder / "a.wcon").read_bytes())
        read_hdf5(folder / "a_featuresN.hdf5", "trajectories_data", *COORDINATES)
        read_hdf5(folder / "keypoints.h5", "tracks")

    floor = partial(frame.to_csv, os.devnull)
    yield Corner("export as CSV, WCON and Tierpsy's", size, export, "pandas' `to_csv` once", floor)
    if not (folder / "a.csv").exists():
        export()
    write_keypoints(folder / "keypoints.h5")
    undula.read_tracks(folder / "keypoints.h5")
    yield Corner("read_tracks of those, and SLEAP's", size, read, "pandas, orjson, h5py", parse)
    work = command("export", folder / "small", "--to", "csv", "-o", folder / "small.csv")
    yield Corner("`undula export`", "200 midlines", work, "`undula --help`", command("--help"))


def overlay(folder: Path) -> Iterator[Corner]:
    count, tracks = 50, []
    time_s = np.arange(count) / 25
    for id in range(200):
        track = Track.blank(id, np.arange(count), time_s)
        x = 100 + id % 15 * 110 + track.frame[:, None] + np.linspace(0, 80, POINTS)
        track.midline[:] = np.stack([x, 50 + id // 15 * 70 + 8 * np.sin(x / 11)], axis=-1)
        track.centroid[:] = track.midline[:, POINTS // 2]
        tracks.append(track)
    frames = [Frame(index, 0, image) for index, image in enumerate(pictures(count, 1920, 1080))]
    drawn = partial(draw_overlay, Tracking(tracks=tracks, time_s=time_s), frames)
    work, floor = (
        partial(write_video, folder / "a.mp4", each, fps=25) for each in (drawn(), list(drawn()))
    )
    yield Corner("overlay", "50 × 2 Mpx, 200 worms", work, "only encoding", floor)


def corners(folder: Path) -> Iterator[Corner]:
    for part in (frames, recordings, tables, tracks, overlay):
        yield from part(folder)
