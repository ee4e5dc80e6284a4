"""Training in two stages, pose and then behaviour, that can stop and resume at any step."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from undula.embed.footage import Footage
from undula.embed.network import Lesson, Network
from undula.embed.presets import Schedule
from undula.model.errors import UndulaError

STAGES = ("pose", "behaviour")

_LEAST_CROPS, _LEAST_CLIPS = 200, 8
_SETTLING_CROPS = 4096
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


@dataclass(frozen=True, kw_only=True)
class Course:
    """How to train.

    Attributes
    ----------
    pose_steps, behaviour_steps
        In place of the preset's own. With 0, that part stays as it is.
    rate_share
        The share of the preset's learning rates to use: less when fine-tuning.
    """

    seed: int = 0
    pose_steps: int | None = None
    behaviour_steps: int | None = None
    rate_share: float = 1.0


@dataclass(kw_only=True)
class State:
    """How far training has come: per stage, the steps done and due, CPU seconds and last loss."""

    done: dict[str, int] = field(default_factory=lambda: dict.fromkeys(STAGES, 0))
    due: dict[str, int] = field(default_factory=dict)
    cpu_s: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))
    loss: dict[str, float] = field(default_factory=dict)


Moments = dict[str, np.ndarray]
"""The optimiser's memory, by name."""

Hook = Callable[[str, State, Callable[[], Moments]], None]
"""Called after every step with the stage, the state, and a way to get the optimiser's memory."""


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
    if len(taught) < _LEAST_CROPS:
        raise UndulaError(
            f"There are only {len(taught)} crops to train on, and {_LEAST_CROPS} are the least. "
            "Add recordings, or use the built-in weights."
        )
    network.eval()
    for number, stage in enumerate(STAGES):
        steps = getattr(course, f"{stage}_steps")
        if steps == 0 or state.done[stage] == state.due.get(stage):
            continue
        started_s = time.process_time() - state.cpu_s[stage]
        with torch.random.fork_rng(devices=[]):
            _seed(course.seed, number)
            sample = taught[footage.rows["frame"][taught] % preset.pose_stride == 0]
            if stage == "pose":
                lesson = network.pose_lesson(footage, sample, start)
            else:
                lesson = network.behaviour_lesson(footage, taught)
            if lesson.examples < _LEAST_CLIPS:
                raise UndulaError(
                    "Too few tracks are long enough for a clip, so behaviour cannot be learned. "
                    "Check the frame rate, add recordings, or use the built-in weights."
                )
            schedule: Schedule = getattr(preset, stage)
            due = state.due[stage] = steps or schedule.steps_for(lesson.examples)
            schedule = replace(schedule, steps=due, rate=schedule.rate * course.rate_share)
            part = getattr(network, stage).train()
            optimiser = torch.optim.AdamW(part.parameters(), fused=network.device.type != "mps")
            if state.done[stage] and moments:
                _restore(optimiser, moments)
            while (step := state.done[stage]) < due:
                _seed(course.seed, number, step)
                batch = _batch(lesson.examples, schedule.batch, step, course.seed)
                state.loss[stage] = _step(optimiser, lesson, batch, _rate(schedule, step))
                if step + 1 == due:
                    part.eval()
                    # When fine-tuning, the behaviour part already relies on the pose's axes.
                    if stage == "pose" and start is None:
                        some = sample[:: math.ceil(len(sample) / _SETTLING_CROPS)]
                        network.settle_pose(footage.pictures[some])
                state.done[stage], state.cpu_s[stage] = step + 1, time.process_time() - started_s
                on_step(stage, state, lambda optimiser=optimiser: _moments(optimiser))  # type: ignore[misc]
    return state


def _seed(*numbers: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


def _rate(schedule: Schedule, step: int) -> float:
    warmth = min((step + 1) / max(min(schedule.warm_up, schedule.steps / 4), 1), 1)
    return schedule.rate * warmth * (1 + math.cos(math.pi * step / schedule.steps)) / 2


def _batch(examples: int, size: int, step: int, seed: int) -> np.ndarray:
    """Return a step's part of its epoch's shuffle. A short last batch is dropped."""
    size = min(size, examples)
    epoch, place = divmod(step, examples // size)
    return np.sort(_shuffle(examples, seed, epoch)[place * size : (place + 1) * size])


@lru_cache(maxsize=1)
def _shuffle(examples: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(examples)


def _step(optimiser: torch.optim.AdamW, lesson: Lesson, batch: np.ndarray, rate: float) -> float:
    optimiser.param_groups[0]["lr"] = rate
    optimiser.zero_grad()
    loss = lesson.loss(batch)
    if not math.isfinite(value := loss.item()):
        raise UndulaError("Training diverged: its loss is not a number. Try another --seed.")
    loss.backward()
    optimiser.step()
    return value


def _moments(optimiser: torch.optim.AdamW) -> Moments:
    return {
        f"{index}.{name}": own[name].cpu().numpy()
        for index, own in optimiser.state_dict()["state"].items()
        for name in _MOMENTS
    }


def _restore(optimiser: torch.optim.AdamW, moments: Moments) -> None:
    memory: dict[int, dict[str, Any]] = {}
    parameters = optimiser.param_groups[0]["params"]
    for key, array in moments.items():
        index, name = key.split(".")
        value = torch.tensor(array)
        # The fused optimiser needs each moment laid out in memory as its parameter is.
        like = value if name == "step" else parameters[int(index)]
        memory.setdefault(int(index), {})[name] = torch.empty_like(like).copy_(value)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": memory})
