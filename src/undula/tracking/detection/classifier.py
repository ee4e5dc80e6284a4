"""The classifier that tells worms from trails, rims, fibres, eggs and bubbles.

It is an ensemble of small neural networks over named measures, any of which may be missing.
``scripts/train_classifier.py`` trains it on simulated recordings.
"""

from functools import cache
from pathlib import Path

import numpy as np

from undula.tracking.detection.blobs import (
    BLOB,
    SHADE,
    TRUNK,
    WIDTH,
    shapes_of,
    silhouette_measure,
    thickness,
)
from undula.tracking.detection.params import DetectionParams

WEIGHTS = Path(__file__).with_name("classifier.npz")

Measures = dict[str, np.ndarray]
"""(n,) values under each name. NaN, or a missing name, means unknown."""

# Standardised measures are clipped at this value, to limit extrapolation.
_LIMIT = 4.0


def appearance(blobs: np.ndarray, params: DetectionParams) -> Measures:
    """Return measures of each blob's appearance, with sizes and contrast relative to a worm's."""
    shapes, trace = shapes_of(blobs), blobs["trace"]
    area, perimeter, longer, shorter, solidity = (
        silhouette_measure(blobs, name)
        for name in ("area", "perimeter", "box_length", "box_width", "solidity")
    )
    steps = np.diff(trace[:, 4:-4:4, 0] + 1j * trace[:, 4:-4:4, 1])
    widths, shades = trace[..., WIDTH], trace[..., SHADE]
    with np.errstate(invalid="ignore", divide="ignore"):
        bends = np.angle(steps[:, 1:] / steps[:, :-1])
        return {
            "length": np.log(shapes.length / params.length),
            "width": np.log(shapes.width / params.width),
            "area": np.log(blobs["area"] / params.area),
            "thickness": np.log(thickness(blobs) / params.width),
            "contrast": np.log(blobs["contrast"] / params.contrast),
            "slenderness": np.log(shapes.length / shapes.width),
            "covered": shapes.covered,
            "bulge": shapes.bulge,
            "waist": shapes.waist,
            "light_end": shapes.light_end,
            "heavy_end": shapes.heavy_end,
            "asymmetry": np.log(abs(widths - widths[:, ::-1]).mean(axis=1) / shapes.width + 0.01),
            "mottling": np.log(shades[:, TRUNK].std(axis=1) / blobs["contrast"] + 0.003),
            "end_shade": shades[:, [4, 5, 6, -7, -6, -5]].mean(axis=1) / blobs["contrast"],
            "bend": abs(bends).mean(axis=1),
            "wave": bends.std(axis=1),
            "roughness": np.log(blobs["roughness"] + 0.02),
            "beyond": blobs["beyond"],
            "at_edge": blobs["at_edge"].astype(float),
            "solidity": solidity,
            "holes": np.sqrt(blobs["hole_area"] / blobs["area"]),
            "roundness": np.sqrt(4 * np.pi * area) / perimeter,
            "elongation": np.log(longer / shorter),
        }


@cache
def appearance_names() -> tuple[str, ...]:
    """Return the names of the measures of `appearance`, in their order."""
    return tuple(appearance(np.zeros(0, BLOB), DetectionParams(polarity="dark", light=1)))


def in_context(features: Measures, params: DetectionParams) -> Measures:
    """Add the differences from the typical worm's `appearance`, and measures of the recording."""
    differences = {
        f"relative_{name}": features[name] - sure
        for name, sure in zip(features, params.features, strict=False)
    }
    recording = {
        "worm_length": np.log(params.length),
        "worm_width": np.log(params.width),
        "noise": np.log(params.noise / params.contrast + 0.01),
        "sureness": params.confidence,
        "shapeless": params.shapeless,
        "drawn": params.redraws_worms,
    }
    same = {name: np.full(len(features["area"]), value, float) for name, value in recording.items()}
    return features | differences | same


def model_input(
    measures: Measures, names: list[str], centre: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    """Return (n, 2 × names) float32: each measure standardised, and whether it is unknown."""
    unknown = np.full(len(measures["area"]), np.nan)
    values = (np.column_stack([measures.get(name, unknown) for name in names]) - centre) / spread
    missing = np.isnan(values)
    return np.hstack(
        [np.where(missing, 0, values.clip(-_LIMIT, _LIMIT)), missing], dtype=np.float32
    )


@cache
def _weights() -> dict[str, np.ndarray]:
    with np.load(WEIGHTS) as file:
        return dict(file)


def standardised(measures: Measures) -> np.ndarray:
    """Return (n, measures) values standardised as in the classifier's training."""
    weights, names = _weights(), list(measures)
    columns = [weights["names"].tolist().index(name) for name in names]
    both = model_input(measures, names, weights["centre"][columns], weights["spread"][columns])
    return both[:, : len(names)]


def log_odds(measures: Measures) -> np.ndarray:
    """Return the calibrated log odds that each object is a worm, or holds one."""
    weights = _weights()
    values = model_input(measures, weights["names"].tolist(), weights["centre"], weights["spread"])
    # Each layer holds the whole ensemble, whose outputs are averaged.
    for layer in range(2):
        values = np.maximum(values @ weights[f"matrix{layer}"] + weights[f"bias{layer}"], 0)
    return (values @ weights["matrix2"] + weights["bias2"]).mean(axis=0)[:, 0]


def probability(odds: np.ndarray) -> np.ndarray:
    """Turn log odds into probabilities."""
    return 0.5 + 0.5 * np.tanh(odds / 2)
