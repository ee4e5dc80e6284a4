"""Fit the network that tells a worm's head from its tail by looks, on simulated worms alone.

Run ``python scripts/fit_heads.py``. It takes about five minutes on one core, and rewrites
``src/undula/tracking/head_looks.json``. `benchmarks.heads` checks the result.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from undula.model.cores import ONE_CORE
from undula.model.tracking import Overrides
from undula.posture.polyline import lengths
from undula.simulate.scenarios import Sampler
from undula.simulate.variety import any_ends
from undula.tracking.chunks import detect_and_link
from undula.tracking.detection.blobs import WIDTH
from undula.tracking.heads import appearance_inputs
from undula.tracking.orientation import separation
from undula.tracking.pipeline import prepare

TARGET = Path(__file__).parents[1] / "src" / "undula" / "tracking" / "head_looks.json"
PLATES = 1500
# Real bodies are less regular than simulated ones, by these shares of their width and shade.
UNEVENNESS = np.array([0.04, 0.1])


def traces_of(seed: int) -> Iterator[np.ndarray]:
    """Yield the traces of each worm of one plate, head first."""
    length_px = Sampler(seed, 30).log_uniform(*((45, 200) if seed % 3 else (22, 400)))
    plate = any_ends(seed, length_px=length_px, fps=1, duration_s=5)
    prepared = prepare(plate, Overrides(polarity=plate.rig.polarity, wells="1x1"))
    _, linked = detect_and_link(plate, prepared.setup, ONE_CORE, prepared.pixels, lambda _: None)
    if linked is None:
        return
    traces, frames = linked.blobs["trace"], linked.blobs["frame"]
    for worm in plate.truth.tracks:
        kept, turned = (
            separation(each[..., :WIDTH], worm.midline[frames])
            for each in (traces, traces[:, ::-1])
        )
        own = (np.minimum(kept, turned) < max(0.06 * length_px, 1.5)) & (worm.flags[frames] == 0)
        if own.any():
            yield np.where((kept < turned)[own, None, None], traces[own], traces[own, ::-1])


def fit(worms: list[np.ndarray]) -> dict[str, list]:
    """Return the weights, fitted on each worm's mean trace and on single ones, either way round."""
    examples = [some for traces in worms for some in (traces, traces[:1], traces[-1:])]
    profiles = np.array([some[..., WIDTH:].mean(axis=0) for some in examples])
    noise = gaussian_filter1d(np.random.default_rng(0).normal(size=profiles.shape), 3, axis=1)
    profiles *= 1 + UNEVENNESS * noise / noise.std()
    length_px = np.array([lengths(some[:, ::4, :WIDTH]).mean() for some in examples])
    frames = np.array([len(some) for some in examples])
    inputs = np.vstack(
        [appearance_inputs(each, length_px, frames) for each in (profiles, profiles[:, ::-1])]
    )
    scaler = StandardScaler().fit(inputs)
    network = MLPClassifier(
        (16,), "tanh", alpha=0.1, learning_rate_init=0.003, tol=1e-3, random_state=0
    )
    network.fit(scaler.transform(inputs), np.repeat([1, 0], len(examples)))
    hidden = network.coefs_[0] / scaler.scale_[:, None]
    weights = {
        "hidden": hidden,
        "bias": network.intercepts_[0] - scaler.mean_ @ hidden,
        "output": network.coefs_[1][:, 0],
    }
    return {name: values.astype(float).round(4).tolist() for name, values in weights.items()}


if __name__ == "__main__":
    weights = fit([traces for seed in range(PLATES) for traces in traces_of(seed)])
    TARGET.write_text(json.dumps(weights) + "\n", encoding="utf-8")
