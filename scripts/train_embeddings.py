"""Train the built-in embedding weights, on the simulator alone.

    python -m scripts.train_embeddings [OUTPUT.safetensors]

The pose network learns from filmed worms, and is taught by their true midlines. The behaviour
network sees no true states. Its worms are only drawn, which is much quicker than filming them.
It uses every core and any GPU.
"""

import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.simulated_crops import simulated_training_set
from undula.analyses.embed.files import BUILT_IN_WEIGHTS, write_weights
from undula.analyses.embed.networks import build, weights_of
from undula.analyses.embed.networks.base import choose_device
from undula.analyses.embed.networks.training import State, TrainingConfig, train, validate
from undula.analyses.embed.presets import COMPACT
from undula.study.execution.process import usable_cores

FILMED, DRAWN = range(4_000), range(10_000, 11_500)
POSE = TrainingConfig(pose_steps=7_000, behaviour_steps=0, batch=1024)
BEHAVIOUR = TrainingConfig(pose_steps=0, behaviour_steps=5_000)


def report(stage: str, state: State, _: object) -> None:
    if state.done[stage] % 2000 == 0:
        print(stage, state.done[stage], "of", state.total[stage], f"{state.loss[stage]:.3f}")


def main(path: Path) -> None:
    simulated = partial(simulated_training_set, preset=COMPACT, unruly=True, jobs=usable_cores())
    filmed = simulated(FILMED, duration_s=36, fps=3)
    drawn = simulated(DRAWN, duration_s=40, drawn=True)
    print(len(filmed.rows), "filmed and", len(drawn.rows), "drawn crops")
    network = build(COMPACT.name, device=choose_device())
    state = train(network, filmed, POSE, on_step=report)
    train(network, drawn, BEHAVIOUR, state=state, on_step=report)
    about = {
        "preset": COMPACT.name,
        "origin": "built in, trained on simulated worms and their true midlines",
        "state": asdict(state),
        "check": validate(network, drawn),
    }
    # Half precision halves the file. Small arrays include variances that it could not hold.
    weights = {
        name: array.astype(np.float16) if array.size > 40_000 else array
        for name, array in weights_of(network).items()
    }
    write_weights(path, weights, about)
    print(about)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else BUILT_IN_WEIGHTS)
