"""Simulated studies of any size that cost little to make, and the command line run on them."""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.speed import repeated
from undula.io.video.writer import write_video
from undula.simulate import Rig, simulate

TINY = Rig(size_px=(160, 128), um_per_px=20, fps=10)


def looped(path: Path, rig: Rig, *, worms: int, frames: int, period: int = 500) -> Path:
    """Write a video that plays a simulation forwards and backwards, so that no worm jumps.

    `frames` is a multiple of `period`. One period is kept beside the video, for other lengths.
    """
    once = path.with_name(f".{rig.size_px[0]}-{worms}-{period}.mp4")
    if not once.exists():
        simulation = simulate(rig=rig, worms=worms, duration_s=period / 2 / rig.fps, seed=1)
        images = [simulation.render(index) for index in range(period // 2)]
        write_video(once, images + images[::-1], fps=rig.fps)
    repeated(once, frames // period, path)
    return path


def distinct_copy(video: Path, target: Path) -> Path:
    """Copy an AVI or MP4, with padding that makes it count as another film."""
    size = 8 + len(text := target.name.encode().ljust(32)[:32])
    header = b"JUNK" + len(text).to_bytes(4, "little")
    with Path(shutil.copy(video, target)).open("ab") as file:
        file.write((header if video.suffix == ".avi" else size.to_bytes(4) + b"free") + text)
    return target


def tiny_study(folder: Path, count: int) -> list[Path]:
    """Write `count` videos of one worm for three seconds, of which ten differ."""
    paths = [folder / f"worm{place}.avi" for place in range(count)]
    for place, path in enumerate(paths):
        if place < 10:
            simulation = simulate(rig=TINY, duration_s=3, seed=place)
            write_video(path, map(simulation.render, range(30)), fps=TINY.fps)
        else:
            distinct_copy(paths[place % 10], path)
    return paths


def undula_line(*arguments: object) -> list[str]:
    """Return the words that start a command."""
    return [sys.executable, "-m", "undula", *map(str, arguments)]


def start(*arguments: object, **options: object) -> subprocess.Popen:
    """Start a command, in a process group of its own."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(undula_line(*arguments), start_new_session=True, **quiet | options)


def tables_of(results: Path) -> dict[str, bytes]:
    """Return the content of every table."""
    return {path.name: path.read_bytes() for path in sorted(results.glob("tables/[!.]*.csv"))}


def megabytes(folder: Path) -> float:
    """Return the size of all the files in a folder."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
