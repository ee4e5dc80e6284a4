"""Live tracking: latency, dropped frames, the paper's experiment, accuracy and memory.

    python -m benchmarks.live [--full] [PART ...]

The parts are latency, drops, experiment, meetings, reduction and memory. Only drops needs a quiet
machine. By default the experiment has 4 × 3 worms for a minute and the memory test five minutes;
with --full, 4 × 32 worms for three minutes and an hour.
"""

import argparse
import logging
import sys
import tempfile
import time
from dataclasses import replace
from itertools import islice, product
from pathlib import Path

import cv2
import numpy as np

import undula
from benchmarks.clips import DATA, clip
from benchmarks.live_truth import meetings_from, true_centroids, true_means, true_midlines
from undula import live
from undula.live.simulated import Simulation
from undula.model.track import Flag, Track
from undula.model.tracking import Overrides
from undula.posture.polyline import lengths
from undula.simulate import WILD_TYPE, Role
from undula.tracking.detection.blobs import BLOB
from undula.tracking.detection.calibration import calibrate
from undula.tracking.follower.following import Follower, reduced, unseen
from undula.tracking.follower.live_track import assemble_followed
from undula.tracking.orientation import separation, unoriented_separation

# The planted trend: the wave's amplitude in radians, by the paper's numbers of muscle arms.
STRAINS = {"1.8 arms": 0.64, "2.4 arms": 0.70, "3.4 arms": 0.76, "5.3 arms": 0.82}


def latency(folder: Path, sizes: argparse.Namespace) -> None:
    """Time the loop with either method, in the processor time of its thread."""
    times: dict[str, list[float]] = {"default": [], "paper": []}
    # By turns, so that both meet the same load on the machine.
    for seed, method in product(range(8), times):
        rig = Simulation(seed=seed, fast=True).rig(8)
        run = undula.follow(rig, folder, duration_s=8, method=method, later=True)
        times[method] += run.table["cpu_ms"].tolist()
    (median, worst), paper = np.percentile(times["default"], [50, 99]), np.median(times["paper"])
    print(f"  median {median:.2f} ms = 1/{1000 / 30 / median:.0f} of the period (target 1/30)")
    print(f"  99th percentile {worst:.2f} ms = 1/{1000 / 30 / worst:.0f} of it (target 1/4)")
    print(f"  the paper's steps {paper:.2f} ms: {paper / median:.1f} × (target 5)")


def drops(folder: Path, sizes: argparse.Namespace) -> None:
    """Run in real time, with the simulated camera's drawing on the loop's own thread."""
    for fps, video in ((30, True), (200, False)):
        seconds = 60 if sizes.full else 12
        rig = Simulation(fps=fps).rig(seconds)
        run = undula.follow(rig, folder, duration_s=seconds, video=video, later=True)
        table = run.table
        median, worst = np.percentile(table["latency_ms"], [50, 99])
        filmed = undula.open_frames(folder / "live" / f"{run.name}.mkv") if video else None
        print(
            f"  {fps} Hz: {run.dropped} of {run.frames:,} frames dropped"
            + (f", {sum(1 for _ in filmed):,} filmed" if filmed else "")
            + f"; by the wall clock median {median:.2f} ms, 99th percentile {worst:.2f} ms"
        )


def experiment(folder: Path, sizes: argparse.Namespace) -> None:
    """Calibrate once, follow sets of four worms, and compare with the truth in every frame."""
    worms = sizes.worms or (32 if sizes.full else 3)
    seconds = sizes.seconds or (180 if sizes.full else 60)
    began, began_cpu = time.perf_counter(), time.process_time()
    geometry = live.calibrate(Simulation(fast=True).rig(30))
    names, lost = ["moving_speed_mean", "sinusoidal_amplitude_mean"], 0
    truth, online, true_lines = [], [], {}
    for number in range(sizes.first_seed, sizes.first_seed + 4 * worms):
        strain = list(STRAINS)[(number + number // 4) % 4]
        role = Role(strain=replace(WILD_TYPE, amplitude_rad=STRAINS[strain]))
        rig = Simulation(seed=number, fast=True).rig(seconds, roles=[role])
        rig = replace(rig, calibration=geometry)
        labels = {"strain": strain, "plate": number // 4}
        run = undula.follow(
            rig, folder, duration_s=seconds, labels=labels, method=sizes.method, later=True
        )
        lost += bool(run.failures)
        truth.append(true_means(rig, np.arange(run.frames) / 30))
        true_lines[run.name] = true_midlines(rig, np.arange(run.frames) / 30)[0, ::10]
        online.append([run.means[name] for name in names])
    results = live.finish(folder, jobs=1)
    took, took_cpu = time.perf_counter() - began, time.process_time() - began_cpu
    total = 4 * worms * seconds
    print(f"  4 × {worms} worms × {seconds} s, analysis included: {lost} lost")
    print(f"  {total / took:.0f} × real time ({total / took_cpu:.0f} × in processor time)")
    for where, found in (("online", online), ("features.csv", results.features[names])):
        for name, error in zip(names, (np.array(found) / truth - 1).T, strict=True):
            print(
                f"  {where}, {name}: bias {error.mean():+.1%}, worst worm "
                f"{abs(error).max():.1%}, {np.sum(abs(error) > 0.03)} beyond 3 %"
            )
    tracks = [results.tracking(name, on_plate=True).tracks[0] for name in true_lines]
    at_rest = np.concatenate([each.flags[::10] & Flag.STAGE_MOVING == 0 for each in tracks])
    found = np.concatenate([each.midline[::10] for each in tracks])[at_rest]
    true = np.concatenate(list(true_lines.values()))[at_rest]
    off, kept = unoriented_separation(found, true), ~np.isnan(found[:, 0, 0])
    print(
        f"  midlines in {kept.mean():.1%} of frames at rest: a median of "
        f"{np.nanmedian(off / lengths(true)):.1%} of the length off, length "
        f"{np.nanmedian(lengths(found) / lengths(true)) - 1:+.1%}, head right in "
        f"{np.mean((separation(found, true) == off)[kept]):.1%}"
    )
    means = run.strain_means.query("feature == 'sinusoidal_amplitude_per_area'")
    means = means.sort_values("strain")
    for row in means.itertuples():
        print(f"  {row.strain}: amplitude {row.normalised_mean:.3f} ± {row.normalised_sem:.3f}")
    print(f"  the planted trend is {'' if means['mean'].is_monotonic_increasing else 'NOT '}found")


def meetings(folder: Path, sizes: argparse.Namespace) -> None:
    """Send a second worm across the first, and see which is followed afterwards."""
    outcomes, count = [], sizes.worms or (100 if sizes.full else 8)
    for seed, rig, parted_s in islice(meetings_from(1000 + sizes.first_seed, 25), count):
        run = undula.follow(rig, folder, duration_s=parted_s, later=True)
        table = run.table
        last = table["x_um"].last_valid_index()
        truth = true_centroids(rig, table["time_s"].to_numpy())[:, last]
        away = np.hypot(*(truth - table.loc[last, ["x_um", "y_um"]].to_numpy(float)).T)
        outcomes.append("lost" if run.failures else "kept" if away[0] < away[1] else "swapped")
        if outcomes[-1] != "kept":
            print(f"  seed {seed}: {outcomes[-1]}", *run.failures)
    counts = ", ".join(f"{outcomes.count(each)} {each}" for each in ("kept", "swapped", "lost"))
    print(f"  of {len(outcomes)} worms that were touched: {counts}")


def _hu_error(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the terms of the paper's equation 10, (n, 7), for two sets of invariants."""
    first, second = np.log(abs(first) + 1e-30), np.log(abs(second) + 1e-30)
    return abs(first - second) / abs(first)


def _hu_of_curves(lines: np.ndarray) -> np.ndarray:
    """Return the invariants of curves, each taken as a thread of unit length and mass."""
    lines = (lines - lines.mean(axis=1, keepdims=True)) / lengths(lines)[:, None, None]
    orders = [(p, q) for p in range(4) for q in range(4) if 2 <= p + q <= 3]
    empty = cv2.moments(np.zeros((1, 1)))
    return np.array(
        [
            cv2.HuMoments(empty | {f"nu{p}{q}": np.mean(x**p * y**q) for p, q in orders})[:, 0]
            for x, y in lines.transpose(0, 2, 1)
        ]
    )


def followed_in(frames, params) -> tuple[np.ndarray, Track]:
    """Follow the middle worm of a video. Return its online midlines, and its stored track."""
    follower, seen, origin = None, [], np.zeros(2)
    for frame in islice(frames, 600):
        time_s = frame.index / frames.fps
        follower = follower or Follower.nearest_to_centre(params, frame.image, origin, time_s)
        seen.append(
            follower.step(frame.image, origin, time_s) if follower else unseen(Flag.NOT_SEEN)
        )
    tracking = assemble_followed(
        np.concatenate([each.blob for each in seen]).astype(BLOB),
        np.concatenate([each.patch for each in seen]),
        np.array([each.flags for each in seen], np.uint16),
        origin=np.zeros((len(seen), 2)),
        time_s=np.arange(len(seen)) / frames.fps,
        fps=frames.fps,
        params=params,
    )
    nothing = np.full((49, 2), np.nan)
    online = [nothing if each.midline is None else each.midline for each in seen]
    return np.array(online), tracking.tracks[0]


def reduction(folder: Path, sizes: argparse.Namespace) -> None:
    """Follow real worms on the level that a run would choose, and at full resolution."""
    if not DATA.is_dir():
        print(f"  skipped: the real recordings are not at {DATA}")
        return
    for name in ("omega", "darkfield", "crawl"):
        frames = undula.open_frames(clip(name))
        params = calibrate(frames.sample(12), Overrides()).params
        full_online, full = followed_in(frames, reduced(params, 1))
        online, small = followed_in(frames, reduced(params))
        level = reduced(params).fine.bit_length() - 1
        print(f"  {name}: {params.length:.0f} × {params.width:.1f} px, level {level}")
        for kind, lines in (
            ("online", (full_online, online)),
            ("stored, coils too", (full.midline, small.midline)),
        ):
            error = unoriented_separation(*lines) / lengths(lines[0])
            error = error[~np.isnan(error)]
            print(
                f"    {kind}: {len(error)} midlines, median {np.median(error):.2%} of the length, "
                f"mean {error.mean():.2%}, 95th percentile {np.percentile(error, 95):.2%}"
            )
        both = ~np.isnan(full_online + online)[:, 0, 0]
        for kind, terms in (
            ("body", _hu_error(full.silhouette[both, 5:], small.silhouette[both, 5:])),
            ("skeleton", _hu_error(_hu_of_curves(full_online[both]), _hu_of_curves(online[both]))),
        ):
            print(f"    Hu error of the {kind}: median {np.median(terms.sum(axis=1)):.3f}")


def memory(folder: Path, sizes: argparse.Namespace) -> None:
    """Count the objects that Python holds, and weigh the process if the system tells."""
    seconds = sizes.seconds or (3600 if sizes.full else 300)
    rig, held = Simulation(fast=True).rig(seconds), []
    read, status = rig.camera.read, Path("/proc/self/statm")

    def read_and_weigh(timeout_s: float) -> live.Exposure:
        exposure = read(timeout_s)
        if round(exposure.time_s * 30) % 300 == 299:
            pages = int(status.read_text().split()[1]) if status.exists() else 0
            held.append((sys.getallocatedblocks(), pages * 4096 / 1e6))
        return exposure

    rig.camera.read = read_and_weigh
    run = undula.follow(rig, folder, duration_s=seconds, later=True)
    fifths = [np.median(part, axis=0) for part in np.array_split(np.array(held), 5)]
    print(f"  {run!r} in {seconds} s, by fifths:")
    print("  Python's objects:", *(f"{each[0]:,.0f}" for each in fifths))
    print("  resident MB:", *(f"{each[1]:.1f}" for each in fifths))


PARTS = {each.__name__: each for each in (latency, drops, experiment, meetings, reduction, memory)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--method", default="default", help="of the experiment: default or paper")
    parser.add_argument("--worms", type=int, help="per strain, or the number of meetings")
    parser.add_argument("--seconds", type=int, help="per worm, or of the memory test")
    parser.add_argument("--first-seed", type=int, default=0, help="of the worms or the meetings")
    sizes = parser.parse_args()
    logging.getLogger("undula").setLevel(logging.CRITICAL)
    cv2.setNumThreads(1)
    for name in sizes.parts or PARTS:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](Path(folder), sizes)


if __name__ == "__main__":
    main()
