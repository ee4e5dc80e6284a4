"""Speed of motif discovery and fingerprints: ``python -m benchmarks.motifs [FOLDER] [--full]``.

The yardstick is STUMPY's ``aamp`` on one channel at length 40, on one core in the same run.
FOLDER has the ``amplitudes.h5`` of five strains; without it the recordings are made up.
``--full`` also runs the command on a tenth of the paper's study, and ``--full 1`` on all of it.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import h5py
import numba
import numpy as np
import stumpy
from threadpoolctl import threadpool_limits

import undula
from benchmarks.corners import cpu_s
from benchmarks.midline_files import write_midlines
from undula.io.stored.results_folder import ResultsFolder
from undula.motifs import LENGTHS, Matcher, closest_pairs, random_clips
from undula.posture.eigenworms import built_in_eigenworms

RECORDINGS, STRAINS, SEARCHED, PER_LENGTH = 7708, 307, 1542, 247


def made_up(seed: int, frames: int) -> np.ndarray:
    """Return (frames, 4) amplitudes of a worm that crawls, pauses and reverses."""
    random = np.random.default_rng(seed)
    noise = random.normal(size=(3, frames + 199))
    pace, bend, head = (np.convolve(each, np.hanning(200) / 8.6, "valid") for each in noise)
    phase = np.cumsum(random.uniform(0.03, 0.1) * (pace + 1) * (np.abs(pace + 1) > 0.5))
    size = random.uniform(3, 5)
    series = np.column_stack([size * np.cos(phase), size * np.sin(phase), 2 * bend, head])
    return series + random.normal(0, 0.05, series.shape)


def kernels(folder: Path | None) -> None:
    recordings = [made_up(seed, 27_000)[::4] for seed in range(20)]
    if folder:
        with h5py.File(folder / "amplitudes.h5") as file:
            recordings = [each[::4, :4] for each in file["amplitudes"].values()]
    series = max(recordings, key=len)
    others = [each for each in recordings if each is not series]
    clips = [
        clip
        for seed in range(PER_LENGTH)
        for _, clip in random_clips(others[seed % len(others)], seed=seed)
    ]
    matcher = Matcher(clips, spans=dict.fromkeys(LENGTHS, 375), mirror=True)
    for compiled in closest_pairs, matcher, lambda own: stumpy.aamp(own[:, 0].astype(float), 40):
        compiled(series)
    yardstick_s = cpu_s(lambda: stumpy.aamp(series[:, 0].astype(float), 40))
    print(f"aamp on {len(series):,} samples: {yardstick_s:.3f} s")
    for name, work, target in (
        ("discovery, nine lengths", lambda: closest_pairs(series), 0.12),
        (f"fingerprint, {len(clips):,} motifs", lambda: matcher(series), 0.5),
    ):
        own_s = cpu_s(work)
        print(f"{name}: {own_s:.3f} s, {own_s / yardstick_s:.3f} of aamp (target {target})")


def large_study(folder: Path, recordings: int, strains: int) -> Path:
    """Track a recording of each strain, and give it replicates that differ in frame rate.

    They share one file of tracks, to spare the disk, but each is sampled and matched by itself.
    """
    basis = built_in_eigenworms().vectors[:, :4]
    paths = [folder / f"strain{strain}.csv" for strain in range(strains)]
    for strain, path in enumerate(paths):
        write_midlines(path, made_up(strain, 22_500) @ basis.T)
    results = ResultsFolder(undula.track(paths, folder / "results", fps=25).path)
    firsts, random = results.read_entries(), np.random.default_rng(0)
    for number in range(recordings):
        first = firsts[number % strains]
        id = f"{first.id}_{number}" if number >= strains else first.id
        # Without plates of their own, the copies would count as one replicate.
        labels = {"strain": first.id, "plate": id, "day": f"day{random.integers(recordings // 30)}"}
        recording = replace(first.recording, id=id, labels=labels)
        options = {"fps": random.uniform(24, 26)}
        results.write_entry(replace(first, recording=recording, options=options, checksum=id))
        if id != first.id:
            os.link(results.tracks(first.id), results.tracks(id))
    results.study.unlink()
    return results.path


def whole_study(share: float, keep: Path | None) -> None:
    recordings, strains = round(share * RECORDINGS), round(share * STRAINS)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := keep or Path(scratch)).mkdir(exist_ok=True)
        results = large_study(folder, recordings, strains)
        # The dictionary has the paper's size whatever the share, so that time grows in proportion.
        options = ["--by", "strain", "--stretches", str(max(1, round(SEARCHED / recordings)))]
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        subprocess.run([sys.executable, "-m", "undula", "motifs", results, *options], check=True)
        after, wall_s = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - start
    used_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    peak_gb = after.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    print(
        f"{recordings:,} recordings of {strains} strains: {wall_s:.0f} s, {used_s:.0f} s of CPU, "
        f"{peak_gb:.2f} GB in the largest process (target for {RECORDINGS:,}: an hour on two "
        "cores, and 4 GB)."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--full", type=float, nargs="?", const=0.1, metavar="SHARE")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the study")
    arguments = parser.parse_args()
    if arguments.full:  # first, because a child's peak memory counts what its parent then held
        whole_study(arguments.full, arguments.keep)
    numba.set_num_threads(1)
    with threadpool_limits(1):
        kernels(arguments.folder)


if __name__ == "__main__":
    main()
