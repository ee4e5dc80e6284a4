"""Train the built-in embedding weights, on the simulator alone.

    python scripts/train_embeddings.py [OUTPUT.safetensors]

The pose network learns from filmed worms, and is taught by their true midlines. The behaviour
network sees no true states. Its worms are only drawn, which is much quicker than filming them.
It uses every core and any GPU.
"""

import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from undula.analyses.embed import BUILT_IN_WEIGHTS
from undula.analyses.embed.checks import check
from undula.analyses.embed.devices import choose_device
from undula.analyses.embed.models import build, weights_of
from undula.analyses.embed.presets import COMPACT
from undula.analyses.embed.simulated_footage import simulated_footage
from undula.analyses.embed.training import Course, State, train
from undula.analyses.embed.weight_file import write_weights
from undula.study.execution.process import usable_cores

FILMED, DRAWN = range(4_000), range(10_000, 11_500)
POSE = Course(pose_steps=7_000, behaviour_steps=0, batch=1024)
BEHAVIOUR = Course(pose_steps=0, behaviour_steps=5_000)


def report(stage: str, state: State, _: object) -> None:
    if state.done[stage] % 2000 == 0:
        print(stage, state.done[stage], "of", state.due[stage], f"{state.loss[stage]:.3f}")


def main(path: Path) -> None:
    footage = partial(simulated_footage, preset=COMPACT, unruly=True, jobs=usable_cores())
    filmed = footage(FILMED, duration_s=36, fps=3)
    drawn = footage(DRAWN, duration_s=40, drawn=True)
    print(len(filmed.rows), "filmed and", len(drawn.rows), "drawn crops")
    network = build(COMPACT.name, device=choose_device())
    state = train(network, filmed, POSE, on_step=report)
    train(network, drawn, BEHAVIOUR, state=state, on_step=report)
    about = {
        "preset": COMPACT.name,
        "origin": "built in, trained on simulated worms and their true midlines",
        "state": asdict(state),
        "check": check(network, drawn),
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
