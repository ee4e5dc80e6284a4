"""Undula beside an installed Tierpsy Tracker 1.5.2: CPU time, memory and accuracy in one table.

Run ``python -m benchmarks.peer COMMAND [RECORDING ...]``, on Linux or macOS and on a quiet machine.
``COMMAND VIDEO OUTPUT_FOLDER PARAMETERS.json`` must run all of Tierpsy's steps, from compression to
features, and wait for its children. Given those three again, it goes on in the same process.

Both programs are asked for one core. Tierpsy's settings are chosen for each recording; its neural
filter and its slow reading of timestamps are off, which saves it time. Undula has no settings.

The large recordings are timed as whole processes, with Undula's report. For the small ones, a
process first handles the opening frames, which pays for imports and for loading or compiling
kernels, and then the whole recording into a new folder. The time of a process that stops after the
opening frames is subtracted. Undula tracks and measures there, and draws no report. Every cost that
comes with each recording therefore stays in, on both sides. Undula's runs are so short that they
are repeated. Peak memory always includes start-up.

Accuracy is that of the midlines before smoothing; of Tierpsy's, those that pass its own filter.
"""

import argparse
import json
import shlex
import sys
import tempfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import av
import numpy as np

from benchmarks.clips import clip, reference_midlines
from benchmarks.scoring import Rows, match
from benchmarks.speed import REPEATS, Cost, cost_of
from undula.model.track import Track
from undula.posture.polyline import lengths

SMALL, OPENING_FRAMES = ("crawl", "darkfield"), 60

COMMON = {"nn_filter_to_use": "none", "is_extract_timestamp": False}
# Masking several frames at once is faster. No batch divides its recording's length, since Tierpsy
# would then analyse the last batch twice.
SETTINGS = {
    "plate25": {"analysis_type": "TIERPSY", "expected_fps": 25, "compression_buff": 24},
    "debris": {
        "analysis_type": "TIERPSY",
        "expected_fps": 25,
        "compression_buff": 4,
        "thresh_C": 10,
        "worm_bw_thresh_factor": 1.02,
        # These sizes leave out most of the bubbles and most of the rim.
        "mask_min_area": 450,
        "mask_max_area": 3000,
        "traj_min_area": 300,
        "traj_max_allowed_dist": 40,
        "traj_max_frames_gap": 5,
    },
    "crawl": {"analysis_type": "TIERPSY_SINGLE", "expected_fps": 15, "compression_buff": 15},
    "darkfield": {
        "analysis_type": "TIERPSY_SINGLE",
        "expected_fps": 66,
        "compression_buff": 16,
        "is_light_background": False,
        "keep_border_data": True,
    },
}

WITHOUT_REPORT = """
import os, sys, undula
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
for video, results in zip(sys.argv[1::2], sys.argv[2::2]):
    if undula.track(video, results, jobs=1).failures or undula.measure(results, jobs=1).failures:
        sys.exit(f"{video} was not processed")
"""

Command = Callable[[list[tuple[Path, Path]]], list]
"""Makes the command line that handles these videos, each into its folder."""


def write_opening(video: Path, target: Path) -> None:
    with av.open(str(video)) as source, av.open(str(target), "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in islice(source.demux(video=0), OPENING_FRAMES):
            packet.stream = stream
            output.mux(packet)


def without_start_up(command: Command, video: Path, folder: Path, times: int) -> Cost:
    """Return the mean cost of a video in a process that has already handled its opening frames."""
    write_opening(video, opening := folder / f"opening{video.suffix}")
    start_up = cost_of(command([(opening, folder / "alone")]))
    repeats = [(video, folder / str(index)) for index in range(times)]
    whole = cost_of(command([(opening, folder / "first"), *repeats]))
    return Cost((whole.cpu_s - start_up.cpu_s) / times, whole.peak_mb)


def run_tierpsy(peer: list[str], name: str, folder: Path) -> Cost:
    folder.mkdir(parents=True)
    (settings := folder / "parameters.json").write_text(json.dumps(COMMON | SETTINGS[name]))

    def command(jobs: list[tuple[Path, Path]]) -> list:
        return [*peer, *(word for job in jobs for word in (*job, settings))]

    if name in SMALL:
        return without_start_up(command, clip(name), folder, 1)
    return cost_of(command([(clip(name), folder / "0")]))


def run_undula(name: str, folder: Path, repeats: int) -> Cost:
    def whole(results: str) -> Cost:
        options = [clip(name), "-o", folder / results, "--jobs", "1"]
        return cost_of([sys.executable, "-m", "undula", "run", *options])

    def command(jobs: list[tuple[Path, Path]]) -> list:
        return [sys.executable, "-c", WITHOUT_REPORT, *(word for job in jobs for word in job)]

    folder.mkdir(parents=True)
    if name in SMALL:
        whole("warm")  # Compiles the kernels, if this is the first run.
        return without_start_up(command, clip(name), folder, 2 * repeats)
    return Cost(*np.median([whole(str(index)) for index in range(repeats)], axis=0))


def accuracy(name: str, tracks: list[Track], frames: int) -> dict[str, str]:
    """Score tracks. A midline is plausible within 10 % of the median length of its track."""
    plausible = with_midline = 0
    for track in tracks:
        # Tierpsy may repeat the last frame.
        length = lengths(track.midline[track.has_midline & (track.frame < frames)])
        if len(length):
            with_midline += 1
            plausible += np.sum(abs(length / np.median(length) - 1) < 0.1)
    scores = {
        "tracks (with a midline)": f"{len(tracks)} ({with_midline})",
        "plausible midlines per frame": f"{plausible / frames:.3f}",
        "tracked rows with one": f"{plausible / max(sum(map(len, tracks)), 1):.1%}",
    }
    if (clip(name).parent / "midlines.csv").exists():
        matches = match(reference_midlines(name), Rows.of(tracks))
        matched = matches.error < 0.03
        scores["reference matched within 3 %"] = f"{matched.mean():.1%}"
        scores["head right, among those"] = f"{matches.same_head[matched].mean():.1%}"
    return scores


def print_table(costs: dict[str, tuple[Cost, Cost]], folder: Path) -> None:
    # Imported late, since a child's peak memory is never reported below its parent's.
    from undula import load
    from undula.io.trackers.tierpsy_tracks import read_skeletons

    print("| recording | measure | Tierpsy | Undula | ratio |\n|---|---|---|---|---|")
    for name, (theirs, ours) in costs.items():
        timed = "no start-up or report" if name in SMALL else "whole process"
        print(
            f"| `{name}` | CPU, {timed} | {theirs.cpu_s:.1f} s | {ours.cpu_s:.2f} s "
            f"| **{theirs.cpu_s / ours.cpu_s:.1f}** |\n"
            f"| | peak memory | {theirs.peak_mb:.0f} MB | {ours.peak_mb:.0f} MB "
            f"| {theirs.peak_mb / ours.peak_mb:.1f} |"
        )
        (skeletons,) = (folder / name / "tierpsy" / "0").rglob("*_skeletons.hdf5")
        own = load(folder / name / "undula" / "0").tracking()
        first, second = (
            accuracy(name, tracking.tracks, len(own.time_s))
            for tracking in (read_skeletons(skeletons).tracking, own)
        )
        for measure in first:
            print(f"| | {measure} | {first[measure]} | {second[measure]} | |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", type=shlex.split)
    parser.add_argument("recordings", nargs="*", default=list(SETTINGS))
    parser.add_argument("--repeats", type=int, default=REPEATS, help="of Undula's runs")
    parser.add_argument("--keep", type=Path, help="a new folder for both programs' results")
    options = parser.parse_args()
    if not set(options.recordings) <= set(SETTINGS):
        parser.error(f"the recordings are {', '.join(SETTINGS)}")
    if options.repeats < 1 or (options.keep and options.keep.exists()):
        parser.error("--repeats must be at least 1, and --keep a folder that does not exist yet")
    with tempfile.TemporaryDirectory() as temporary:
        folder, costs = options.keep or Path(temporary), {}
        # The small recordings go first, so that a fault shows early.
        for name in sorted(set(options.recordings), key=lambda name: (name not in SMALL, name)):
            ours = run_undula(name, folder / name / "undula", options.repeats)
            theirs = run_tierpsy(options.command, name, folder / name / "tierpsy")
            costs[name] = theirs, ours
            print(f"{name}: {theirs.cpu_s:.1f} s and {ours.cpu_s:.2f} s", file=sys.stderr)
        print_table(costs, folder)


if __name__ == "__main__":
    main()
