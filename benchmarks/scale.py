"""Two cores against one, time against size, the memory for a long plate, and whole studies' costs.

Run ``python -m benchmarks.scale [cores|linear|memory|costs ...] [--full]`` on Linux or macOS.
``memory`` needs the real recordings, and with ``--full`` about 30 GB of disk.
``cores`` compares wall times, so it needs a quiet machine; the others use CPU time.
"""

import argparse
import math
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import undula
from benchmarks import real_plate
from benchmarks.speed import Cost, cost_of
from benchmarks.studies import distinct_copy, looped, megabytes, tables_of, tiny_study, undula_line
from undula.simulate import Rig

# One animal as in the Open Worm Movement Database; a plate; one camera of a 96-well rig.
SINGLE = Rig(size_px=(640, 480), um_per_px=4.5, fps=30)
PLATE = Rig(size_px=(1600, 1600), um_per_px=22, fps=25)
WELLS = Rig(size_px=(3036, 3036), um_per_px=12.4, fps=25, wells=(4, 4), arena="square")

DATABASE_RECORDINGS, DATABASE_FRAMES = 11_406, 15 * 60 * 30
SCREEN_CAMERAS, SCREEN_FRAMES = 6, 15 * 60 * 25
HOUR_PERIODS = math.ceil(3600 * real_plate.FPS / real_plate.PERIOD)


def run(videos: Path, jobs: int = 1, um_per_px: float = 20) -> tuple[Cost, Path]:
    """Run the command line on some videos, into a new folder."""
    shutil.rmtree(results := videos.with_name("results"), ignore_errors=True)
    options = "-o", results, "--jobs", jobs, "--um-per-px", um_per_px
    return cost_of(undula_line("run", videos, *options)), results


def start_up(folder: Path) -> Cost:
    """Return the cost of a run with next to no work."""
    return run(tiny_study(folder, 1)[0])[0]


def cores(folder: Path, full: bool) -> None:
    (many := folder / "many").mkdir(exist_ok=True)
    first = looped(many / "0.mp4", SINGLE, worms=1, frames=1500)
    for place in range(1, 40 if full else 8):
        distinct_copy(first, many / f"{place}.mp4")
    cases = {
        "many videos": many,
        "one long video": looped(
            folder / "long.mp4", SINGLE, worms=1, frames=108_000 if full else 15_000
        ),
    }
    if full:
        cases["one plate"] = looped(folder / "plate.mp4", PLATE, worms=100, frames=7500)
    for name, videos in cases.items():
        trials = []
        for jobs in (1, 2):
            begun_s = time.monotonic()
            cost, results = run(videos, jobs)
            trials.append((time.monotonic() - begun_s, cost.cpu_s, tables_of(results)))
        wall_s, cpu_s, tables = zip(*trials, strict=True)
        print(
            f"{name}: two cores are {wall_s[0] / wall_s[1]:.2f} times as fast as one "
            f"({wall_s[0]:.0f} s), for {cpu_s[1] / cpu_s[0]:.2f} times the CPU; "
            f"{'the same' if tables[0] == tables[1] else 'OTHER'} tables"
        )


def linear(folder: Path, full: bool) -> None:
    def study(count: int) -> Path:
        tiny_study(folder / f"study{count}", count)
        return folder / f"study{count}"

    def film(rig: Rig, worms: int, frames: int) -> Path:
        return looped(folder / "film.mp4", rig, worms=worms, frames=frames)

    cases = {
        "frames": (27_000 if full else 2500, lambda size: film(SINGLE, 1, size)),
        "worms": (10, lambda size: film(PLATE, size, 5000 if full else 500)),
        "recordings": (100 if full else 10, study),
    }
    fixed_s = start_up(folder).cpu_s
    for name, (size, make) in cases.items():
        usual_s, large_s = (run(make(each))[0].cpu_s - fixed_s for each in (size, 10 * size))
        print(
            f"{10 * size:,} {name} take {large_s / usual_s:.1f} times the CPU of {size:,} "
            f"({usual_s:.1f} s), start-up apart"
        )


def memory(folder: Path, full: bool) -> None:
    for periods in 6, HOUR_PERIODS if full else 12:
        # A child's peak starts at its parent's, so making the video must not swell this process.
        with ProcessPoolExecutor(1) as apart:
            film = apart.submit(real_plate.write, folder / "plate.mp4", worms=100, periods=periods)
        cost, results = run(film.result(), um_per_px=real_plate.UM_PER_PX)
        frames, counts = periods * real_plate.PERIOD, undula.load(results).counts()
        print(
            f"100 worms for {frames:,} frames, {counts['rows']:,} worm-frames: peak "
            f"{cost.peak_mb:,.0f} MB with mapped files, {cost.cpu_s:,.0f} s of CPU "
            f"({1000 * cost.cpu_s / frames:.1f} ms a frame), {megabytes(results):,.0f} MB stored"
        )


def costs(folder: Path, full: bool) -> None:
    fixed_s = start_up(folder).cpu_s
    fixed_mb = megabytes(folder / "results")
    one = looped(folder / "one.mp4", SINGLE, worms=1, frames=DATABASE_FRAMES)
    frames = 7500 if full else 500
    wells = looped(folder / "wells.mp4", WELLS, worms=48, frames=frames, period=100)
    cases = [
        ("the database", one, 1, DATABASE_RECORDINGS),
        ("a 96-well plate", wells, SCREEN_FRAMES / frames, SCREEN_CAMERAS),
    ]
    for name, video, longer, recordings in cases:
        cost, results = run(video)
        each_s = (cost.cpu_s - fixed_s) * longer
        each_mb = (megabytes(results / "recordings") - fixed_mb * (longer > 1)) * longer
        print(
            f"{name}: {each_s:,.0f} s and {each_mb:,.0f} MB a recording, so "
            f"{each_s * recordings / 3600:,.1f} core-hours and {each_mb * recordings / 1e3:,.1f} GB"
        )


def main() -> None:
    parts = {part.__name__: part for part in (cores, linear, memory, costs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["cores"])
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the simulations")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch)).mkdir(exist_ok=True)
        start_up(folder)  # compiles the kernels, if this is the first run
        for name in options.parts:
            parts[name](folder, options.full)


if __name__ == "__main__":
    main()
