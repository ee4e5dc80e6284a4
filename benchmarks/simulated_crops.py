"""Crops of simulated worms, made by the same code as those of real ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Memory
from loky import get_reusable_executor

from undula.analyses.embed.cropping import Block, drawn_crops, video_crops
from undula.analyses.embed.crops import heading_of, in_crop, plan_crops, rotate_180, wrapped
from undula.analyses.embed.networks.base import TrainingSet
from undula.analyses.embed.presets import PAPER_STRIDE, STEP_S, Preset
from undula.model.errors import UndulaError
from undula.model.tracking import Overrides
from undula.simulate.hard_scenes import hard_close_up
from undula.simulate.simulation import Simulation
from undula.simulate.variety import any_worm, unruly_worm
from undula.study.execution.process import tune_process
from undula.tracking.detection.calibration import SAMPLES, calibrate

_HELD_OUT_EVERY = 20


@dataclass(frozen=True)
class Runner:
    """Runs simulations in `jobs` processes, and keeps their results in the folder `cache`.

    The cache does not notice changes to the simulator or to cropping. Delete it after those.
    """

    jobs: int = 1
    cache: Path | None = None

    def map(self, work: Callable[[Any], Any], tasks: Iterable) -> Iterator:
        """Yield the result of each task in order."""
        call = partial(Memory(self.cache, verbose=0).cache(_call), work)
        if self.jobs == 1:
            return map(call, tasks)
        executor = get_reusable_executor(self.jobs, timeout=300, initializer=tune_process)
        return executor.map(call, tasks)


def _call(work: Callable[[Any], Any], task: Any) -> Any:
    return work(task)


def simulated_crops(
    simulation: Simulation, preset: Preset, *, unsure: float = 0.0, drawn: bool = False
) -> Block:
    """Return the crops of a simulated recording, filmed or `drawn`, at its true tracks.

    In the share `unsure` of two-second stretches the midline is withheld, so that the crops are
    upright only by their principal axis, with the end up that is nearer the head.
    """
    truth = simulation.truth
    plan = plan_crops(truth, head_up=preset.head_up)
    draws = np.random.default_rng(simulation.seed).random(int(simulation.duration_s) + 1)
    withheld = draws[(plan.rows["time_s"] / 2).astype(int)] < unsure
    plan.rows["angle"][withheld], plan.rows["head_up"][withheld] = np.nan, False
    if drawn:
        blocks = list(drawn_crops(plan, size_px=preset.size_px))
    else:
        plan.body[withheld] = np.nan
        told = Overrides(polarity=simulation.rig.polarity, worm_length_px=simulation.worm_length_px)
        setup = calibrate(simulation.sample(SAMPLES), told)
        blocks = list(video_crops(simulation, plan, size_px=preset.size_px, setup=setup))
    if not blocks:
        raise UndulaError("The simulated worm is never wholly in view.")
    rows, images = map(np.concatenate, zip(*blocks, strict=True))
    if preset.head_up:
        heading = heading_of(np.stack([track.midline for track in truth.tracks]))
        below = abs(wrapped(rows["angle"] - heading[rows["track"], rows["frame"]])) > np.pi / 2
        rotate_180(images, below)
        rows["angle"][below] += np.pi
    return rows, images


def simulated_animals(
    seeds: Iterable[int],
    preset: Preset,
    *,
    duration_s: float,
    varied: bool = False,
    drawn: bool = False,
    runner: Runner = Runner(),
) -> list[tuple[np.ndarray, ...]]:
    """Return the rows, images and midlines of an animal of `any_worm` for each seed.

    If `varied`, two in three are of `unruly_worm`, and half have the body and the rig of
    `hard_close_up`.
    """
    one = partial(_animal, preset=preset, duration_s=duration_s, varied=varied, drawn=drawn)
    return [part for part in runner.map(one, seeds) if part]


def training_set(animals: Sequence[tuple[np.ndarray, ...]]) -> TrainingSet:
    """Join `simulated_animals`, and hold some of them out."""
    for number, (rows, *_) in enumerate(animals):
        rows["track"] = number
    rows, images, midline = map(np.concatenate, zip(*animals, strict=True))
    return TrainingSet(
        rows, images, rows["track"] % _HELD_OUT_EVERY == _HELD_OUT_EVERY - 1, midline
    )


def _animal(
    seed: int, *, preset: Preset, duration_s: float, varied: bool, drawn: bool
) -> tuple[np.ndarray, ...]:
    kind = unruly_worm if varied and seed % 3 else any_worm
    simulation = kind(seed, fps=1 / STEP_S, duration_s=duration_s)
    if varied and seed % 2:
        simulation = hard_close_up(simulation)
    try:
        rows, images = simulated_crops(simulation, preset, unsure=0.15, drawn=drawn)
    except UndulaError:  # a rig on which the tracker sees nothing
        return ()
    midline = simulation.truth.tracks[0].midline[rows["frame"], ::2]
    upright = in_crop(midline, midline.mean(axis=1), heading_of(midline))
    # At one frame a step, these are every fifth frame of a video at 30 frames a second.
    rows["frame"] *= PAPER_STRIDE
    return rows, images, (upright / rows["length"][:, None, None]).astype(np.float32)
