"""Training in two stages, pose and then behaviour, which can resume at any step; and validation."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from undula.analyses.embed.clips import TURN, Steps, steps_of
from undula.analyses.embed.crops import wrapped
from undula.analyses.embed.networks.base import (
    Network,
    Objective,
    TrainingSet,
    explain_out_of_memory,
)
from undula.analyses.embed.presets import CLIP_LENGTHS_S, SEEN, STEPS, Preset, Schedule
from undula.model.errors import UndulaError

STAGES = ("pose", "behaviour")

_MIN_CROPS, _MIN_CLIPS = 200, 8
# Reading the loss makes the CPU wait for a GPU, so there it is done only this often.
_GPU_REPORT_INTERVAL = 50

Moments = dict[str, np.ndarray]
"""The optimiser's state, by name."""

# CUDA's libraries set themselves up in the first steps, which cannot be recorded.
_STEPS_BEFORE_CAPTURE = 3

_MAX_VALIDATION_CROPS = 6000
# Vectors that vary by less than this fraction of their length are all alike.
_MIN_SPREAD = 0.01


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """How to train.

    Attributes
    ----------
    pose_steps, behaviour_steps
        In place of the preset's own. With 0, that part stays as it is.
    batch
        In place of the preset's own, in both stages.
    rate_factor
        The fraction of the preset's learning rates to use: less when fine-tuning.
    """

    seed: int = 0
    pose_steps: int | None = None
    behaviour_steps: int | None = None
    batch: int | None = None
    rate_factor: float = 1.0


@dataclass(kw_only=True)
class State:
    """The progress of training: for each stage, the steps done, their total and the last loss."""

    done: dict[str, int] = field(default_factory=lambda: dict.fromkeys(STAGES, 0))
    total: dict[str, int] = field(default_factory=dict)
    loss: dict[str, float] = field(default_factory=dict)


@explain_out_of_memory()
def train(
    network: Network,
    data: TrainingSet,
    config: TrainingConfig,
    *,
    start: Network | None = None,
    state: State | None = None,
    moments: Moments | None = None,
    on_step: Callable[[str, State, Callable[[], Moments]], None] = lambda *_: None,
    optimiser_type: "type[Optimiser] | None" = None,
) -> State:
    """Train a network in place on the animals that are not held out.

    When fine-tuning, `start` is an unchanging copy of the starting network. `on_step` gets the
    stage, the state and a function that returns the optimiser's moments. `optimiser_type` takes the
    place of AdamW.

    Each step's examples and random numbers follow from the seed and the step's number alone, so a
    run that resumes from the weights, `state` and `moments` of any step ends with the same weights.
    """
    state, preset, included = state or State(), network.preset, np.flatnonzero(~data.held_out)
    _require_enough(data.rows[included], preset, config)
    network.eval()
    interval = 1 if network.device.type == "cpu" else _GPU_REPORT_INTERVAL
    for number, stage in enumerate(STAGES):
        steps = getattr(config, f"{stage}_steps")
        if steps == 0 or state.done[stage] == state.total.get(stage):
            continue
        if stage == "pose":
            sample = included[data.rows["frame"][included] % preset.pose_stride == 0]
            objective = network.pose_objective(data, sample, start)
        else:
            with torch.random.fork_rng(devices=[]):
                _seed(config.seed)
                objective = network.behaviour_objective(data, included)
        schedule: Schedule = getattr(preset, stage)
        schedule = replace(schedule, batch=min(config.batch or schedule.batch, objective.examples))
        total = state.total[stage] = steps or schedule.steps_for(objective.examples)
        schedule = replace(schedule, steps=total, rate=schedule.rate * config.rate_factor)
        part, first = getattr(network, stage).train(), state.done[stage]
        optimiser = (optimiser_type or Optimiser)(part, objective, moments if first else None)
        batches = _batches(network, objective.examples, schedule.batch, first, config.seed)
        with torch.random.fork_rng(devices=[]):
            for step, batch in zip(range(first, total), batches, strict=False):
                _seed(config.seed, number, step)
                loss = optimiser.step(batch, _rate(schedule, step))
                if (step + 1) % interval and step + 1 < total:
                    continue
                state.done[stage], state.loss[stage] = step + 1, loss.item()
                if not math.isfinite(state.loss[stage]):
                    raise UndulaError("Training diverged to a loss of NaN. Try another --seed.")
                if step + 1 == total:
                    part.eval().zero_grad()
                    # When fine-tuning, the axes stay those of the starting network.
                    if start is None:
                        network.fit_axes(stage, data, included)
                on_step(stage, state, optimiser.moments)
    return state


def _require_enough(rows: np.ndarray, preset: Preset, config: TrainingConfig) -> None:
    if len(rows) < _MIN_CROPS:
        raise UndulaError(
            f"There are only {len(rows)} crops to train on, and {_MIN_CROPS} are needed. "
            "Add recordings, or use the built-in weights."
        )
    clips = steps_of(rows, np.empty((len(rows), 0)), preset).clips(preset, CLIP_LENGTHS_S[0])
    if config.behaviour_steps != 0 and len(clips) < _MIN_CLIPS:
        raise UndulaError(
            "Too few tracks are long enough for a clip, so behaviour cannot be learned. "
            "Check the frame rate, add recordings, or use the built-in weights."
        )


def _seed(*numbers: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


def _rate(schedule: Schedule, step: int) -> float:
    warm_up = min((step + 1) / max(min(schedule.warm_up, schedule.steps / 4), 1), 1)
    return schedule.rate * warm_up * (1 + math.cos(math.pi * step / schedule.steps)) / 2


def _batches(network: Network, examples: int, size: int, first: int, seed: int) -> Iterator[Tensor]:
    """Yield the batch of each step from the `first` on. An epoch's incomplete batch is dropped."""
    epoch, index = divmod(first, examples // size)
    while True:
        shuffled = np.random.default_rng([seed, epoch]).permutation(examples)
        yield from network.to_device(shuffled[: examples // size * size].reshape(-1, size)[index:])
        epoch, index = epoch + 1, 0


class Optimiser:
    """AdamW for one `part` of a network, which can resume from the `moments` of an earlier step.

    A step of a small network is hundreds of kernels that each take less time to run than Python
    takes to launch it. As one CUDA graph, they are launched at once.
    """

    def __init__(
        self, part: nn.Module, objective: Objective, moments: Moments | None = None
    ) -> None:
        self._objective, self._parameters, self._taken = objective, list(part.parameters()), 0
        device = self._parameters[0].device
        self._stream = torch.cuda.Stream() if device.type == "cuda" else None
        self._optimiser = torch.optim.AdamW(
            self._parameters,
            # A recorded step reads its rate from the device.
            lr=torch.zeros((), device=device) if self._stream is not None else 0.0,
            fused=device.type != "mps",
            capturable=self._stream is not None,
        )
        if moments:
            self._restore(moments)

    def step(self, batch: Tensor, rate: float) -> Tensor:
        """Take one step on a batch, and return its loss without waiting for the device."""
        settings = self._optimiser.param_groups[0]
        if self._stream is None:
            settings["lr"] = rate
            return self._learn(batch)
        settings["lr"].fill_(rate)
        self._taken += 1
        if self._taken <= _STEPS_BEFORE_CAPTURE:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                loss = self._learn(batch)
            torch.cuda.synchronize()
            return loss
        if self._taken == _STEPS_BEFORE_CAPTURE + 1:
            self._batch, self._graph = batch.clone(), torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._loss = self._learn(self._batch)
        self._batch.copy_(batch)
        self._graph.replay()
        return self._loss

    def _learn(self, batch: Tensor) -> Tensor:
        self._optimiser.zero_grad()
        loss = self._objective.loss(batch)
        loss.backward()
        self._optimiser.step()
        return loss.detach()

    def moments(self) -> Moments:
        """Return the optimiser's state."""
        return {
            f"{index}.{name}": value.cpu().numpy()
            for index, own in self._optimiser.state_dict()["state"].items()
            for name, value in own.items()
        }

    def _restore(self, moments: Moments) -> None:
        state: dict[int, dict[str, Any]] = {}
        for key, array in moments.items():
            index, name = key.split(".")
            value = torch.tensor(array)
            # The fused optimiser needs each moment laid out in memory as its parameter is.
            like = value if name == "step" else self._parameters[int(index)]
            state.setdefault(int(index), {})[name] = torch.empty_like(like).copy_(value)
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})


@dataclass(frozen=True)
class Imputation:
    """Errors over the last 5 of 12 steps, each beside that of repeating the last step seen."""

    pose_mse: float
    pose_mse_repeating: float
    rotation_rms_deg: float
    rotation_rms_deg_repeating: float


def imputation_errors(network: Network, recordings: Sequence[Steps]) -> Imputation | None:
    """Impute a clip that starts at every third step, if there is any."""
    errors = []
    for steps in recordings:
        windows = steps.windows(STEPS, 3)
        truth, last = steps.tokens[windows[:, SEEN:]], steps.tokens[windows[:, SEEN - 1 : SEEN]]
        guess = network.imputed(steps.tokens, windows)
        poses = [each[..., :TURN] - truth[..., :TURN] for each in (guess, last)]
        if network.preset.name == "paper":  # the angle of an axis, in half circles
            turns = [
                wrapped(np.pi * (x[..., TURN] - truth[..., TURN]), np.pi) for x in (guess, last)
            ]
        else:
            turns = [np.cumsum(x - truth[..., TURN], axis=1) for x in (guess[..., TURN], 0)]
        squares = [(each**2).mean(axis=2) for each in poses] + [np.degrees(x) ** 2 for x in turns]
        errors.append(np.stack(squares, axis=-1).reshape(-1, 4))
    if not sum(map(len, errors)):
        return None
    means = np.concatenate(errors).mean(axis=0, dtype=float)
    return Imputation(*means[:2].tolist(), *np.sqrt(means[2:]).tolist())


def effective_dimensions(vectors: np.ndarray) -> float:
    """Return the effective number of dimensions of the vectors; 0 if they are all alike."""
    if not np.isfinite(vectors).all():
        return 0.0
    variances = np.linalg.svd(vectors - vectors.mean(axis=0), compute_uv=False).astype(float) ** 2
    if not variances.sum() > _MIN_SPREAD**2 * (vectors.astype(float) ** 2).sum():
        return 0.0
    fractions = variances[variances > 0] / variances.sum()
    return float(np.exp(-fractions @ np.log(fractions)))


def validate(network: Network, data: TrainingSet) -> dict[str, float]:
    """Refuse a network that has collapsed. Return its effective dimensions and its errors."""
    every = np.arange(len(data.rows))
    pose = network.poses(data.images, every[:: len(every) // 1000 + 1])
    dimensions = effective_dimensions(pose)
    if not dimensions:
        raise UndulaError(
            "Training collapsed: every crop gets the same vector. "
            "Train for more steps or with another --seed, or use the built-in weights."
        )
    held = every[data.held_out][:_MAX_VALIDATION_CROPS]
    steps = steps_of(data.rows[held], network.poses(data.images, held), network.preset)
    errors = imputation_errors(network, [steps])
    return {"pose_dimensions": dimensions} | (vars(errors) if errors else {})
