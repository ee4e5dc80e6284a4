"""Training in two stages, pose and then behaviour, that can stop and resume at any step."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from undula.analyses.embed.clips import steps_of
from undula.analyses.embed.devices import within_memory
from undula.analyses.embed.footage import Footage
from undula.analyses.embed.network import Network
from undula.analyses.embed.presets import CLIP_LENGTHS_S, Preset, Schedule
from undula.analyses.embed.stepping import Moments, Stepper
from undula.model.errors import UndulaError

STAGES = ("pose", "behaviour")

_LEAST_CROPS, _LEAST_CLIPS = 200, 8
# Reading the loss makes the processor wait for a GPU, so there it is done only this often.
_GPU_STEPS_UNSEEN = 50


@dataclass(frozen=True, kw_only=True)
class Course:
    """How to train.

    Attributes
    ----------
    pose_steps, behaviour_steps
        In place of the preset's own. With 0, that part stays as it is.
    batch
        In place of the preset's own, in both stages.
    rate_share
        The share of the preset's learning rates to use: less when fine-tuning.
    """

    seed: int = 0
    pose_steps: int | None = None
    behaviour_steps: int | None = None
    batch: int | None = None
    rate_share: float = 1.0


@dataclass(kw_only=True)
class State:
    """How far training has come: per stage, the steps done and due, and the last loss."""

    done: dict[str, int] = field(default_factory=lambda: dict.fromkeys(STAGES, 0))
    due: dict[str, int] = field(default_factory=dict)
    loss: dict[str, float] = field(default_factory=dict)


Hook = Callable[[str, State, Callable[[], Moments]], None]
"""Is given the stage, the state, and a way to get the optimiser's memory. On a processor it is
called after every step."""


@within_memory()
def train(
    network: Network,
    footage: Footage,
    course: Course,
    *,
    start: Network | None = None,
    state: State | None = None,
    moments: Moments | None = None,
    on_step: Hook = lambda *_: None,
) -> State:
    """Train a network in place on the animals that are not held out.

    When fine-tuning, `start` is a copy of the network as it was before, and stays so.
    Each step's examples and random numbers follow from the seed and the step's number alone, so a
    run that resumes from the weights, `state` and `moments` of any step ends with the same weights.
    """
    state, preset, taught = state or State(), network.preset, np.flatnonzero(~footage.held_out)
    _require_enough(footage.rows[taught], preset, course)
    network.eval()
    unseen = 1 if network.device.type == "cpu" else _GPU_STEPS_UNSEEN
    for number, stage in enumerate(STAGES):
        steps = getattr(course, f"{stage}_steps")
        if steps == 0 or state.done[stage] == state.due.get(stage):
            continue
        if stage == "pose":
            sample = taught[footage.rows["frame"][taught] % preset.pose_stride == 0]
            lesson = network.pose_lesson(footage, sample, start)
        else:
            lesson = network.behaviour_lesson(footage, taught)
        schedule: Schedule = getattr(preset, stage)
        schedule = replace(schedule, batch=min(course.batch or schedule.batch, lesson.examples))
        due = state.due[stage] = steps or schedule.steps_for(lesson.examples)
        schedule = replace(schedule, steps=due, rate=schedule.rate * course.rate_share)
        part, first = getattr(network, stage).train(), state.done[stage]
        stepper = Stepper(part, lesson, moments if first else None)
        batches = _batches(network, lesson.examples, schedule.batch, first, course.seed)
        with torch.random.fork_rng(devices=[]):
            for step, batch in zip(range(first, due), batches, strict=False):
                _seed(course.seed, number, step)
                loss = stepper.step(batch, _rate(schedule, step))
                if (step + 1) % unseen and step + 1 < due:
                    continue
                state.done[stage], state.loss[stage] = step + 1, loss.item()
                if not math.isfinite(state.loss[stage]):
                    raise UndulaError("Training diverged to a loss of NaN. Try another --seed.")
                if step + 1 == due:
                    part.eval().zero_grad()
                    # When fine-tuning, the axes stay those that the earlier footage gave.
                    if start is None:
                        network.settle(stage, footage, taught)
                on_step(stage, state, stepper.moments)
    return state


def _require_enough(rows: np.ndarray, preset: Preset, course: Course) -> None:
    if len(rows) < _LEAST_CROPS:
        raise UndulaError(
            f"There are only {len(rows)} crops to train on, and {_LEAST_CROPS} are the least. "
            "Add recordings, or use the built-in weights."
        )
    clips = steps_of(rows, np.empty((len(rows), 0)), preset).clips(preset, CLIP_LENGTHS_S[0])
    if course.behaviour_steps != 0 and len(clips) < _LEAST_CLIPS:
        raise UndulaError(
            "Too few tracks are long enough for a clip, so behaviour cannot be learned. "
            "Check the frame rate, add recordings, or use the built-in weights."
        )


def _seed(*numbers: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


def _rate(schedule: Schedule, step: int) -> float:
    warmth = min((step + 1) / max(min(schedule.warm_up, schedule.steps / 4), 1), 1)
    return schedule.rate * warmth * (1 + math.cos(math.pi * step / schedule.steps)) / 2


def _batches(network: Network, examples: int, size: int, first: int, seed: int) -> Iterator[Tensor]:
    """Yield each step's part of its epoch's shuffle, from the `first`. A short last one is lost."""
    epoch, place = divmod(first, examples // size)
    while True:
        shuffled = np.random.default_rng([seed, epoch]).permutation(examples)
        yield from network.held(shuffled[: examples // size * size].reshape(-1, size)[place:])
        epoch, place = epoch + 1, 0
