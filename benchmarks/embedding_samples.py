"""Crops with known postures and states, none of which any network was trained on."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import undula
from benchmarks.clips import clip
from benchmarks.simulated_crops import Runner, simulated_crops
from undula.analyses.embed.cropping import video_crops
from undula.analyses.embed.crops import plan_crops, rotate_180
from undula.analyses.embed.orientation import outlines_of, upside_down
from undula.analyses.embed.presets import Preset
from undula.io.video.writer import write_video
from undula.model.track import Flag, Track
from undula.simulate.variety import any_worm
from undula.study.track_step import detector_setup, open_tracked_frames

STATES = ("forward", "backward", "paused", "turning")
REAL = ("crawl", "darkfield", "omega", "masked", "colour", "debris")
TWINNED = REAL[:3]
FIRST_TEST_SEED = 1_000_000
"""Training uses seeds from 0, and far fewer than this."""

_SIMULATED_STATES = {"forward": 0, "backward": 1, "pause": 2, "paralysed": 2}
_SIMULATED_STATES |= {"omega": 3, "delta": 3, "coil": 3, "swim": -1}


@dataclass(frozen=True)
class Sample:
    """One recording's crops, with a midline and one of `STATES` (or -1) for each."""

    name: str
    rows: np.ndarray
    images: np.ndarray
    midline: np.ndarray
    state: np.ndarray


def simulated_sample(seed: int, preset: Preset) -> Sample | None:
    """An animal filmed at the fifth frames of 30 a second, which both presets step through."""
    simulation = any_worm(seed, fps=6, duration_s=30)
    try:
        rows, images = simulated_crops(simulation, preset)
    except undula.UndulaError:
        return None
    frames = rows["frame"].copy()
    rows["frame"] *= 5
    states = np.array([_SIMULATED_STATES[name] for name in simulation.behaviour[0].state])
    midline = simulation.truth.tracks[0].midline
    return Sample(str(seed), rows, images, midline[frames], states[frames])


def simulated_samples(preset: Preset, count: int, runner: Runner) -> list[Sample]:
    seeds = range(FIRST_TEST_SEED, FIRST_TEST_SEED + count)
    return [*filter(None, runner.map(partial(simulated_sample, preset=preset), seeds))]


def real_samples(work: Path, preset: Preset, *, midlines: bool = True) -> list[Sample]:
    """Track and crop the real clips, unless their crops are already in `work`."""
    paths = {
        name: work / f"{name}_{preset.name}{'' if midlines else '_blind'}.npz" for name in REAL
    }
    if not all(path.exists() for path in paths.values()):
        results = undula.run([clip(name) for name in REAL], work / "real", jobs=1)
        for name, path in paths.items():
            np.savez_compressed(path, **vars(real_sample(results, name, preset, midlines=midlines)))
    return [Sample(**{**np.load(path), "name": name}) for name, path in paths.items()]


def twin_samples(work: Path, preset: Preset) -> list[Sample]:
    """Crop `TWINNED` clips after turning by 37°, dimming to 40 % and compression by H.264."""
    paths = {name: work / f"{name}_{preset.name}_twin.npz" for name in TWINNED}
    if not all(path.exists() for path in paths.values()):
        (work / "twins").mkdir(exist_ok=True)
        for name in TWINNED:
            frames = undula.open_frames(clip(name))
            images = (cv2.convertScaleAbs(_turned(each.image), alpha=0.4) for each in frames)
            write_video(work / "twins" / f"{name}.mp4", images, fps=frames.fps)
        results = undula.run(work / "twins", work / "tracked_twins", jobs=1)
        for name, path in paths.items():
            np.savez_compressed(path, **vars(real_sample(results, name, preset, midlines=True)))
    return [Sample(**{**np.load(path), "name": name}) for name, path in paths.items()]


def _turned(image: np.ndarray) -> np.ndarray:
    """Return a square that holds the whole turned image, with the agar's grey around it."""
    side = 2 * round(np.hypot(*image.shape) / 2)
    centre = np.array(image.shape[::-1]) / 2
    matrix = cv2.getRotationMatrix2D(centre.tolist(), 37, 1)
    matrix[:, 2] += side / 2 - centre
    agar = float(np.median(image[::8, ::8]))
    return cv2.warpAffine(image, matrix, (side, side), borderValue=agar)


def real_sample(results: undula.Results, name: str, preset: Preset, *, midlines: bool) -> Sample:
    """Crop a real clip. Without `midlines`, only centroids and outlines are used for that."""
    tracking = results.tracking(name)
    blind = replace(tracking, tracks=list(map(_without_midlines, tracking.tracks)))
    plan = plan_crops(tracking if midlines else blind, head_up=preset.head_up)
    stored = results.stored(name)
    frames, setup = open_tracked_frames(stored), detector_setup(stored)
    blocks = video_crops(frames, plan, size_px=preset.size_px, setup=setup)
    rows, images = map(np.concatenate, zip(*blocks, strict=True))
    if preset.head_up:
        guessed = ~rows["head_up"]
        below = upside_down(rows, outlines_of(rows[guessed], images[guessed]), preset.size_px)
        rotate_180(images, below)
        rows["angle"][below] += np.pi
    midline, state = np.empty((len(rows), 49, 2), np.float32), np.full(len(rows), -1)
    series = {each.track: each for each in results.series(name)}
    for track in tracking.tracks:
        own = rows["track"] == track.id
        midline[own] = track.midline[rows["frame"][own] - track.frame[0]]
        # As among the simulated animals, swimmers have none of the four states.
        if (measured := series.get(track.id)) is None or _swims(measured.columns["gait"]):
            continue
        at = np.minimum(
            np.searchsorted(measured.time_s, rows["time_s"][own]), len(measured.tick) - 1
        )
        mode = measured.columns["motion_mode"][at]
        turning = rows["coiled"][own] | (measured.columns["turn"][at] == 1)
        state[own] = np.select([turning, mode == 1, mode == -1, mode == 0], [3, 0, 1, 2], -1)
    return Sample(name, rows, images, midline, state)


def _swims(gait: np.ndarray) -> bool:
    return bool((gait == 1).sum() > (gait == 0).sum())


def _without_midlines(track: Track) -> Track:
    flags = track.flags | np.uint16(Flag.POOR_FIT)
    return replace(track, midline=track.midline * np.nan, width=track.width * np.nan, flags=flags)
