"""Crops of simulated worms, made by the same code as those of real ones."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from undula.analyses.embed.cropping import Block, drawn_crops, video_crops
from undula.analyses.embed.crops import heading_of, in_crop, plan_crops, rotate_180, wrapped
from undula.analyses.embed.networks.base import TrainingSet
from undula.analyses.embed.presets import PAPER_STRIDE, STEP_S, Preset
from undula.model.errors import UndulaError
from undula.model.tracking import Overrides
from undula.simulate.simulation import Simulation
from undula.simulate.variety import any_worm, unruly_worm
from undula.study.execution.process import tune_process
from undula.tracking import prepare

_HELD_OUT_EVERY = 20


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
        setup = prepare(simulation, told).setup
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


def simulated_training_set(
    seeds: Iterable[int],
    preset: Preset,
    *,
    duration_s: float,
    fps: float = 1 / STEP_S,
    unruly: bool = False,
    drawn: bool = False,
    jobs: int = 1,
) -> TrainingSet:
    """Record an animal of `any_worm` for each seed; if `unruly`, two in three of `unruly_worm`."""
    one = partial(
        _animal, preset=preset, duration_s=duration_s, fps=fps, unruly=unruly, drawn=drawn
    )
    parts = [part for part in parallel_map(one, seeds, jobs=jobs) if part]
    for number, (rows, *_) in enumerate(parts):
        rows["track"] = number
    rows, images, midline = map(np.concatenate, zip(*parts, strict=True))
    return TrainingSet(
        rows, images, rows["track"] % _HELD_OUT_EVERY == _HELD_OUT_EVERY - 1, midline
    )


def parallel_map(work: Callable[[Any], Any], tasks: Iterable, *, jobs: int) -> Iterator:
    """Yield the result of each task in order, from this many processes."""
    if jobs == 1:
        return map(work, tasks)
    from loky import get_reusable_executor

    return get_reusable_executor(jobs, timeout=300, initializer=tune_process).map(work, tasks)


def _animal(
    seed: int, *, preset: Preset, duration_s: float, fps: float, unruly: bool, drawn: bool
) -> tuple[np.ndarray, ...]:
    kind = unruly_worm if unruly and seed % 3 else any_worm
    simulation = kind(seed, fps=fps, duration_s=duration_s)
    try:
        rows, images = simulated_crops(simulation, preset, unsure=0.15, drawn=drawn)
    except UndulaError:  # a rig on which the tracker sees nothing
        return ()
    midline = simulation.truth.tracks[0].midline[rows["frame"], ::2]
    upright = in_crop(midline, midline.mean(axis=1), heading_of(midline))
    # At one frame a step, these are every fifth frame of a video at 30 frames a second.
    rows["frame"] *= PAPER_STRIDE
    return rows, images, (upright / rows["length"][:, None, None]).astype(np.float32)
