"""Whether a trained network has learned anything, judged without labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undula.analyses.embed.clips import TURN, Steps, steps_of
from undula.analyses.embed.footage import Footage
from undula.analyses.embed.framing import wrapped
from undula.analyses.embed.network import Network
from undula.analyses.embed.presets import SEEN, STEPS
from undula.model.errors import UndulaError

_MOST_CHECKED = 6000
# Vectors that vary by less than this share of their length are all alike.
_LEAST_SPREAD = 0.01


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
    return Imputation(*(np.concatenate(errors).mean(axis=0) ** np.array([1, 1, 0.5, 0.5])).tolist())


def dimensions_in_use(vectors: np.ndarray) -> float:
    """Return how many axes the vectors spread along, in effect; 0 if they are all alike."""
    if not np.isfinite(vectors).all():
        return 0.0
    variances = np.linalg.svd(vectors - vectors.mean(axis=0), compute_uv=False).astype(float) ** 2
    if not variances.sum() > _LEAST_SPREAD**2 * (vectors.astype(float) ** 2).sum():
        return 0.0
    shares = variances[variances > 0] / variances.sum()
    return float(np.exp(-shares @ np.log(shares)))


def check(network: Network, footage: Footage) -> dict[str, float]:
    """Refuse a network that has collapsed. Return its dimensions in use and held-out errors."""
    every = np.arange(len(footage.rows))
    pose = network.poses(footage.pictures, every[:: len(every) // 1000 + 1])
    if not (dimensions := dimensions_in_use(pose)):
        raise UndulaError(
            "Training collapsed: every crop gets the same vector. "
            "Train for more steps or with another --seed, or use the built-in weights."
        )
    held = every[footage.held_out][:_MOST_CHECKED]
    steps = steps_of(footage.rows[held], network.poses(footage.pictures, held), network.preset)
    errors = imputation_errors(network, [steps])
    return {"pose_dimensions": dimensions} | (vars(errors) if errors else {})
