"""Responses to stimuli: accuracy on real clips, pulse finding, false hits and power.

Run ``python -m benchmarks.stimulus [PART...] [--full]``.
"""

import argparse
import csv
from dataclasses import replace
from tempfile import TemporaryDirectory

import cv2
import h5py
import numpy as np

import undula
from benchmarks.clips import DATA, clip
from undula import features
from undula.analyses.stimulus.alignment import Measure, align, measures_called
from undula.analyses.stimulus.divergence import (
    histograms,
    value_ranges,
    value_spans,
)
from undula.analyses.stimulus.options import DEFAULT_SERIES
from undula.analyses.stimulus.pulses import find_pulses, pulse_kinds
from undula.analyses.stimulus.responses import Responses, analyse, ratio_of
from undula.analyses.stimulus.times import pulses_seen
from undula.model.series import TimeSeries
from undula.model.study import Control
from undula.model.tracking import Snapshot, Tracking
from undula.posture.polyline import lengths
from undula.simulate import WILD_TYPE, LightResponse, Rig, simulate
from undula.tracking import track_frames
from undula.tracking.detection.background import exposure_of

REFERENCE_RATIOS = {"contraction": 0.945, "elongation": 1.097, "no_reaction": 0.993}
PULSES = [(10.0 + 25 * place, 15.0 + 25 * place) for place in range(5)]
KINDS = pulse_kinds(np.array([5.0]))
CONTROL = Control("treatment", "control")


def real(full):
    """Length during over before, from the videos."""
    with TemporaryDirectory() as folder:
        undula.track(DATA / "video" / "light_pulse", folder, fps=15, jobs=1)
        table = undula.stimulus(folder, stimuli="5-15").responses.set_index("recording")
    for name, reference in REFERENCE_RATIOS.items():
        print(f"{name}: {table.length_ratio[name]:.3f}, reference {reference}")


def lamp(random, pulses=(), step=0.0):
    """Return the times and brightness of two minutes under a bad lamp."""
    time_s = np.arange(0, 130, 1 / random.choice([5, 15, 25, 60]))
    count, share = len(time_s), lambda low, high: np.exp(random.uniform(*np.log([low, high])))
    light = 1 + share(1e-3, 0.4) * random.choice([-1, 1]) * (1 - np.exp(-time_s / share(10, 500)))
    light += share(1e-4, 0.05) * np.cumsum(random.normal(size=count)) / np.sqrt(count)
    light += share(1e-4, 0.03) * np.sin(2 * np.pi * share(0.02, 7) * time_s)
    light += share(1e-4, 0.02) * random.normal(size=count)
    light -= share(1e-3, 0.2) * np.exp(-(((time_s - random.uniform(0, 130)) / share(0.5, 5)) ** 2))
    light[random.integers(0, count, 3)] *= random.uniform(0, 2, 3)
    for start_s, end_s in pulses:
        light[(time_s >= start_s) & (time_s < end_s)] *= 1 + step
    return time_s, 120 * light


def finding(full):
    """Pulses that are found, and invented, under drift, flicker, shadows and odd frames."""
    count = 2000 if full else 400
    traces = (lamp(np.random.default_rng([0, seed])) for seed in range(count))
    print(f"no pulse: invented in {sum(bool(find_pulses(*t).pulses) for t in traces)} of {count}")
    for step in (0.02, 0.05, -0.05, 0.2, -0.2, 1):
        whole = wrong = 0
        for seed in range(count // 4):
            found = find_pulses(*lamp(np.random.default_rng([1, seed]), PULSES, step)).pulses
            errors = np.abs(np.reshape(found, (-1, 1, 2)) - PULSES).max(axis=2)
            is_true = errors.min(axis=1) <= 0.41
            whole, wrong = whole + (is_true.sum() == len(PULSES)), wrong + (not is_true.all())
        print(f"{step:+.0%}: all five found in {whole}, a wrong one in {wrong}, of {count // 4}")
    if DATA.is_dir():
        names = ["crawl", "darkfield", "omega", "colour", "masked", "swim", "lawn"]
        for name in names + ["chemotaxis", "debris", "whole_plate", "plate25"] * full:
            frames = undula.open_frames(clip(name))
            brightness = np.array([exposure_of(each.image) for each in frames])
            lighting = Tracking(
                tracks=[],
                time_s=np.arange(len(brightness)) / (frames.fps or 25),
                brightness=brightness,
                snapshots=[Snapshot(0, 1, cv2.imencode(".jpg", frames.sample(1)[0])[1].tobytes())],
            )
            print(f"{name}, which has no pulse: {len(pulses_seen(lighting).pulses)} found")


def flashes(full):
    """Tracking through a flash: midlines within 3% of a length, and bias in length."""
    gains = {"dark": (1, 0.15, 0.5, 1.1, 1.3, 1.6, 2.2), "bright": (0.5, 1.5, 3, 6)}
    for polarity, gain in ((name, each) for name, own in gains.items() for each in own):
        rig = Rig(size_px=(400, 320), fps=10, um_per_px=14, polarity=polarity, pulse_gain=gain)
        good, bias, tracks, timed = [], [], [], 0
        for seed in range(4 if full else 1):
            strain = WILD_TYPE.without_events()
            recording = simulate(strain, rig, worms=2, duration_s=12, pulses=[(4, 8)], seed=seed)
            tracking = track_frames(recording)
            truth = np.stack([each.midline for each in recording.truth.tracks])
            errors, ratios = np.full((2, *truth.shape[:2]), np.nan)
            for track in tracking.tracks:
                apart = [
                    np.linalg.norm(truth[:, track.frame] - midline, axis=-1).mean(axis=-1)
                    for midline in (track.midline, track.midline[:, ::-1])
                ]
                is_near = np.minimum(*apart) < 0.03 * recording.worm_length_px
                worm, row = np.nonzero(is_near)
                errors[worm, track.frame[row]] = 0
                true_lengths = lengths(truth[worm, track.frame[row]])
                ratios[worm, track.frame[row]] = lengths(track.midline[row]) / true_lengths
            good.append(np.mean(errors[:, 40:80] == 0))
            lit, before = (np.ma.masked_invalid(ratios[:, at]) for at in (slice(40, 80), slice(40)))
            bias.append(
                lit.mean() / before.mean() - 1 if lit.count() and before.count() else np.nan
            )
            tracks.append(len(tracking.tracks))
            found = find_pulses(tracking.time_s, tracking.brightness).pulses
            timed += found == [(4, 8)] * (gain != 1)
        print(
            f"{polarity} worms, light × {gain}: midlines {np.mean(good):.0%}, length "
            f"{np.mean(bias):+.1%}, tracks of 2 worms {tracks}, times right in {timed}"
        )


def contractions(full):
    """Planted changes in length, as they come out of video, by the frames that a pulse lasts."""
    rig = Rig(size_px=(256, 200), um_per_px=12, fps=25)
    for factor in (0.97, 0.92, 1.08):
        light, ratios = LightResponse(length=factor, lag_s=0.01), {}
        for frames in (25, 50, 125):
            pulses = [(3.0, 3 + frames / 25)]
            strain = replace(WILD_TYPE.without_events(), light=light)
            video = simulate(strain, rig, duration_s=6 + frames / 25, pulses=pulses, seed=frames)
            series = features.measure(track_frames(video).on_plate(None), fps=25, names=["length"])
            phases = align(
                series, {None: 0}, pulses, KINDS, measures_called(["length"], "px")
            ).phases
            ratios[frames] = ratio_of(phases).item()
        print(f"{factor}:", ", ".join(f"{ratio:.3f} in {n} frames" for n, ratio in ratios.items()))


def worms(count, light, speed_um_s, seed):
    """Return the time series of simulated worms, measured on their true midlines."""
    strain = replace(WILD_TYPE, light=light).with_speed(speed_um_s)
    rig, measures = Rig(arena="open", fps=10), measures_called(DEFAULT_SERIES, "um")
    recording = simulate(strain, rig, worms=count, duration_s=125, pulses=PULSES, seed=seed)
    tracking = recording.truth.on_plate(rig.um_per_px)
    series = features.measure(tracking, fps=rig.fps, names=[each.series for each in measures])
    random = np.random.default_rng(seed)
    for each in series:
        # True sizes never vary, as measured ones do; and tracks have gaps.
        for name in ("length", "width_midbody"):
            wobble = np.convolve(random.normal(size=len(each.tick)), np.ones(16) / 4, "same")
            each.columns[name][:] *= 1 + 0.01 * wobble
        each.columns.block[:, np.repeat(random.random(125) < 0.1, 10)] = np.nan
    return series


def plates(series, measures=None):
    """Align each worm as a replicate of its own."""
    wells = {str(place): place for place in range(len(series))}
    apart = [replace(each, well=well) for each, well in zip(series, wells, strict=True)]
    return align(apart, wells, PULSES, KINDS, measures or measures_called(DEFAULT_SERIES, "um"))


def study(parts, labels, measures=None):
    """Return `Responses` of some rows of each of several `Aligned`."""
    phases, curves, quantiles = (
        np.concatenate([part[field][rows] for part, rows in parts]) for field in range(3)
    )
    ranges = value_ranges(value_spans(quantiles))
    return Responses(
        labels={name: np.array(column, str) for name, column in labels.items()},
        kinds=KINDS,
        measures=measures or measures_called(DEFAULT_SERIES, "um"),
        phases=phases,
        curves=curves,
        counts=histograms(quantiles, ranges),
        ranges=ranges,
    )


def calibration(full):
    """Studies with any hit when nothing differs, and the power for planted responses."""
    count, random = 480 if full else 120, np.random.default_rng(0)
    series = [worms(40, None, speed, seed) for seed, speed in enumerate((140, 220, 300))]
    days = [plates(each) for each in series]

    def draw(number, among=40):
        return random.choice(among, number, replace=False)

    def hits(responses):
        return analyse(responses, control=CONTROL, shuffles=1999).contrasts[0].q[0] <= 0.05

    def treated(*counts):
        return np.repeat(np.resize(["control", "drug"], len(counts)), counts)

    nulls = {
        "8 and 8": lambda: study([(days[1], draw(16))], {"treatment": treated(8, 8)}),
        "4 and 20": lambda: study([(days[1], draw(24))], {"treatment": treated(4, 20)}),
        "days that differ, unevenly shared": lambda: study(
            [(day, draw(8)) for day in days],
            {"treatment": treated(6, 2, 4, 4, 2, 6), "day": np.repeat([1, 2, 3], 8)},
        ),
        "plates that differ, of 4 wells": lambda: study(
            [(days[random.integers(3)], draw(4)) for _ in range(12)],
            {"treatment": treated(24, 24), "plate": np.arange(48) // 4, "well": np.arange(48) % 4},
        ),
    }
    for name, null in nulls.items():
        print(
            f"{name}: a hit in {np.mean([hits(null()).any() for _ in range(count)]):.1%} of {count}"
        )
    unstimulated = {"simulated": ([each for day in series for each in day], None, 25)}
    unstimulated |= {"real": (*_real_worms(), 750)} if DATA.is_dir() else {}
    for name, (pool, measures, latest_s) in unstimulated.items():
        found = 0
        for _ in range(count):
            drawn = (pool[at] for at in draw(8, len(pool)))
            moved = [replace(one, time_s=one.time_s - random.uniform(0, latest_s)) for one in drawn]
            responses = study([(plates(moved, measures), slice(None))], {}, measures)
            found += (analyse(responses).groups[0].q <= 0.05).any()
        print(f"8 {name} worms without a control: a hit in {found / count:.1%} of {count}")
    planted = {
        "1% shorter": (LightResponse(length=0.99), "length"),
        "3% shorter": (LightResponse(length=0.97), "length"),
        "half as fast": (LightResponse(pace=0.5), "speed"),
        "reverses half the time": (LightResponse(reverses=0.5), "reversal"),
    }
    for name, (light, measure) in planted.items():
        pool, powers = plates(worms(24, light, 220, 7)), {}
        for size in (6, 10):
            studies = (
                study(
                    [(days[1], draw(size)), (pool, draw(size, 24))],
                    {"treatment": treated(size, size)},
                )
                for _ in range(count // 8)
            )
            powers[size] = np.mean([hits(each)[DEFAULT_SERIES.index(measure)] for each in studies])
        print(
            f"{name}: found in", ", ".join(f"{p:.0%} with {n} a group" for n, p in powers.items())
        )


def _real_worms():
    """Return the eigenworm amplitudes of real worms that had no stimulus, and their measures."""
    folder, names = DATA / "tracks" / "five_strains", [f"mode_{mode}" for mode in range(6)]
    series = []
    with h5py.File(folder / "amplitudes.h5") as file, (folder / "study.csv").open() as sheet:
        for row in csv.DictReader(sheet):
            values = file["amplitudes"][row["recording"]][::3].T
            tick, columns = np.arange(values.shape[1]), dict(zip(names, values, strict=True))
            time_s = 3 * tick / float(row["fps"])
            series.append(TimeSeries(track=0, tick=tick, time_s=time_s, columns=columns, unit="px"))
    return series, [Measure(name=name, series=name, is_absolute=True) for name in names]


PARTS = {part.__name__: part for part in (real, finding, flashes, contractions, calibration)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--full", action="store_true", help="more seeds, studies and clips")
    arguments = parser.parse_args()
    for name in arguments.parts or [each for each in PARTS if each != "real" or DATA.is_dir()]:
        print(f"\n{PARTS[name].__doc__}")
        PARTS[name](arguments.full)
