"""Train the built-in embedding weights, on the simulator alone.

    python -m scripts.train_embeddings [OUTPUT.safetensors] [--cache FOLDER] [--jobs N]

The pose network is taught by the worms' true midlines, and the behaviour network by the poses that
follow from those. It sees no true states. Some worms are filmed, half of them on hard rigs, and
cropped by the tracker's detector. More are only drawn, which is much quicker. It uses any GPU.
"""

import argparse
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from joblib import Memory
from torch import Tensor, nn

from benchmarks.simulated_crops import Runner, simulated_animals, training_set
from undula.analyses.embed.files import BUILT_IN_WEIGHTS, write_weights
from undula.analyses.embed.networks import Weights, build, weights_of
from undula.analyses.embed.networks.base import Objective, choose_device, threads
from undula.analyses.embed.networks.training import (
    Moments,
    Optimiser,
    State,
    TrainingConfig,
    train,
    validate,
)
from undula.analyses.embed.presets import COMPACT
from undula.study.execution.process import tune_process, usable_cores

FILMED = range(400)
DRAWN_FOR_POSE, DRAWN_FOR_BEHAVIOUR = range(10_000, 10_200), range(10_000, 10_700)
POSE = TrainingConfig(pose_steps=4_500, behaviour_steps=0, batch=256, rate_factor=2)
BEHAVIOUR = TrainingConfig(pose_steps=0, behaviour_steps=1_000, batch=96, rate_factor=2)


class Muon(Optimiser):
    """Muon for the hidden layers' matrices, which needs far fewer steps, and AdamW for the rest."""

    def __init__(
        self, part: nn.Module, objective: Objective, moments: Moments | None = None
    ) -> None:
        self._part, self._objective = part, objective
        outputs = ("neck", "decoder", "summary", "gist")
        is_hidden = {
            each: each.ndim > 1 and not name.startswith(outputs)
            for name, each in part.named_parameters()
        }
        self._matrices = {each: _as_matrix(each.detach()) for each in is_hidden if is_hidden[each]}
        self._optimisers = (
            torch.optim.Muon(self._matrices.values(), adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW([each for each in is_hidden if not is_hidden[each]], fused=True),
        )

    def step(self, batch: Tensor, rate: float) -> Tensor:
        self._part.zero_grad()
        loss = self._objective.loss(batch)
        loss.backward()
        for parameter, matrix in self._matrices.items():
            assert parameter.grad is not None
            matrix.grad = _as_matrix(parameter.grad)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()
        return loss.detach()


def _as_matrix(weights: Tensor) -> Tensor:
    """Return a view with a row for each output. Convolutions store their channels last."""
    return weights.movedim(1, -1).view(len(weights), -1)


def report(stage: str, state: State, _: object) -> None:
    if state.done[stage] % 200 == 0:
        progress = f"{stage} {state.done[stage]} of {state.total[stage]}: {state.loss[stage]:.3f}"
        print(f"{progress} after {time.process_time():.0f} s of CPU", flush=True)


def stage(
    config: TrainingConfig, drawn: range, weights: Weights | None, state: State, runner: Runner
) -> tuple[Weights, State, dict[str, float]]:
    """Train one part. Return the weights, the state, and the errors on held-out animals."""
    simulated = partial(simulated_animals, preset=COMPACT, varied=True, runner=runner)
    data = training_set(
        simulated(FILMED, duration_s=20) + simulated(drawn, duration_s=40, drawn=True)
    )
    print(len(data.rows), "crops", flush=True)
    network = build(COMPACT.name, device=choose_device(), weights=weights)
    with threads(runner.jobs):
        train(network, data, config, state=state, on_step=report, optimiser_type=Muon)
    return weights_of(network), state, validate(network, data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=BUILT_IN_WEIGHTS)
    parser.add_argument("--cache", type=Path, help="a folder for the crops and the first stage")
    parser.add_argument("--jobs", type=int, default=usable_cores())
    given = parser.parse_args()
    tune_process()
    runner = Runner(given.jobs, given.cache)
    # An interrupted run resumes after the pose network, which takes the most time.
    pose_stage = Memory(given.cache, verbose=0).cache(stage, ignore=["runner"])
    weights, state, _ = pose_stage(POSE, DRAWN_FOR_POSE, None, State(), runner)
    weights, state, check = stage(BEHAVIOUR, DRAWN_FOR_BEHAVIOUR, weights, state, runner)
    about = {
        "preset": COMPACT.name,
        "origin": "built in, trained on simulated worms and their true midlines",
        "state": asdict(state),
        "check": check,
    }
    # Half precision halves the file. Small arrays include variances that it could not hold.
    weights = {
        name: array.astype(np.float16) if array.size > 40_000 else array
        for name, array in weights.items()
    }
    write_weights(given.output, weights, about)
    print(about)


if __name__ == "__main__":
    main()
