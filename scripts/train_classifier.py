"""Train the classifier of worms and debris, on simulated recordings alone.

Run ``python scripts/train_classifier.py [RECORDINGS]`` after a change to the network, the detector
or the classifier's measures. It needs PyTorch. Each recording is tracked, and every input of the
classifier is recorded with its true label. The weights are calibrated on held-out recordings.
"""

import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch.nn import functional

from undula.model.tracking import Overrides
from undula.posture.angles import as_complex
from undula.posture.polyline import lengths
from undula.simulate import COILER, Simulation, coiling, encounter, hard_rig, random_rig, simulate
from undula.simulate.scenarios import Sampler
from undula.tracking.classification import Evidence
from undula.tracking.detection.classifier import WEIGHTS, Measures, model_input
from undula.tracking.orientation import unoriented_separation
from undula.tracking.pipeline import prepare, track_frames

RECORDINGS = 1600
# Far from the seeds of the tests and the benchmarks.
FIRST_SEED = 1_000_000
NETWORKS, HIDDEN, STEPS, BATCH = 4, (48, 24), 5000, 256
# More of one answer from one recording adds little.
MAX_ALIKE = 60
# How the names of measures begin that a single blob lacks.
OF_RUNS = ("travel", "step", "flexing", "leaving", "writhing", "seconds", "frames", "time", "net")

Examples = tuple[Measures, np.ndarray]


def recording(seed: int) -> Simulation:
    """Draw any kind of recording, from an empty plate to worms that show only a marker."""
    draw = Sampler(seed, 40)
    kind = draw.uniform(0, 1)
    frames = round(draw.log_uniform(8, 60)) if draw.chance(0.88) else 1
    worms = 0 if draw.chance(0.12) else None
    if seed % 12 == 0:
        return with_resting_coils(seed, draw, max(frames, 8))
    if kind < 0.04:
        return coiling(seed, duration_s=3) if draw.chance(0.5) else encounter(seed)
    drawn = random_rig(seed, worms=worms) if kind < 0.35 else hard_rig(seed, worms=worms)
    rig = drawn.rig
    if 0.35 < kind < 0.41:
        marker = {"polarity": "bright", "background": None, "markers": 1, "body_glow": 0.0}
        rig = replace(rig, **marker, tracks=0.0, ripples=0.0, oblique_light=0.0)
    elif 0.41 < kind < 0.46:
        specks = rig.um_per_px * drawn.worm_length_px / draw.uniform(5, 12)
        strains = [role.strain for role in drawn.roles] or None
        rig = replace(rig, um_per_px=specks, size_px=(160, 120), blur_px=0.5, jpeg_quality=None)
        if strains:
            return simulate(strains, rig, worms=len(strains), duration_s=60 / rig.fps, seed=seed)
    elif draw.chance(0.15):
        rig = replace(rig, lint=int(draw.random.integers(1, 4)))
    if draw.chance(0.06):
        rig, frames = replace(rig, fps=draw.log_uniform(0.08, 0.5)), min(frames, 16)
    if worms == 0 and draw.chance(0.3):
        rig = replace(rig, camera="drift", drift_px=draw.log_uniform(5, 200))
    return Simulation(drawn.roles, rig, duration_s=frames / rig.fps, seed=drawn.seed)


def with_resting_coils(seed: int, draw: Sampler, frames: int) -> Simulation:
    """Draw worms that stay coiled throughout, alone or beside a crawler, among bubbles."""
    drawn = coiling(seed, duration_s=1)
    strain = drawn.roles[0].strain
    coiler = replace(COILER, length_um=strain.length_um, width_um=strain.width_um, coil_s=500)
    fraction = draw.uniform(0.55, 1)
    smaller = replace(
        coiler, length_um=fraction * strain.length_um, width_um=fraction * strain.width_um
    )
    strains = [coiler] if draw.chance(0.5) else [strain, coiler, smaller]
    side = 2 * round(drawn.worm_length_px * (1 + 0.3 * len(strains)))
    rig = replace(
        drawn.rig, size_px=(side, side), camera="fixed", bubbles=round(draw.uniform(0, 2))
    )
    return simulate(strains, rig, worms=len(strains), duration_s=frames / rig.fps, seed=seed)


def truth_of(evidence: Evidence, simulation: Simulation) -> np.ndarray:
    """Return for each run the share of its measured frames in which it is right to keep."""
    if not simulation.roles:
        return np.zeros(len(evidence.blobs))
    records = evidence.linked.blobs[evidence.blobs.ravel()]
    is_spot = evidence.linked.params.shapeless
    true = simulation._midline.swapaxes(0, 1)[records["frame"]]
    lines = evidence.midlines.reshape(-1, *evidence.midlines.shape[2:])
    lines = np.where(np.isnan(lines), records["centre"][:, None], lines)
    gaps = abs(as_complex(lines)[:, None, ::4, None] - as_complex(true)[:, :, None, ::2])
    near = gaps < (2 * simulation._radius.max(axis=1) + 1.5)[:, None, None]
    on_worms, covered = near.any(axis=(1, 3)).mean(axis=1), near.any(axis=2).mean(axis=2)
    width, height = simulation.rig.size_px
    in_view = ((true >= 0) & (true < (width, height))).all(axis=3).mean(axis=2)
    most = (covered / np.maximum(in_view, 0.25)).max(axis=1)
    right = (on_worms > 0.5) & ((most > 0.3) | is_spot)
    if evidence.posed is not None:
        error = (unoriented_separation(lines[:, None], true) / lengths(true)).min(axis=1)
        areas = 0.8 * lengths(true) * (2 * simulation._radius.max(axis=1) + 2)
        is_one = records["area"] < 2 * areas[np.arange(len(true)), covered.argmax(axis=1)]
        placed = right & (((most > 0.5) & is_one & (np.sum(covered > 0.5, axis=1) < 2)) | is_spot)
        right = np.where(evidence.posed.ravel(), error < 0.15, placed)
    return right.reshape(evidence.blobs.shape).mean(axis=1)


def examples_from(seed: int) -> list[Examples]:
    """Track one recording, and return the questions that came up with their true answers."""
    cv2.setNumThreads(1)
    simulation, random, asked = recording(seed), np.random.default_rng(seed), []

    def classifier(evidence: Evidence) -> np.ndarray:
        fractions = truth_of(evidence, simulation)
        for answer, rows in enumerate((fractions < 0.3, fractions >= 0.5)):
            rows = random.permutation(np.flatnonzero(rows))[:MAX_ALIKE]
            measures = {name: values[rows] for name, values in evidence.measures.items()}
            asked.append((measures, np.full(len(rows), answer)))
        # Some debris is let through, so that the classifier also sees what fitting makes of it.
        bold = np.nan_to_num(evidence.measures["contrast"] + evidence.measures["area"].clip(max=0))
        doubtful = np.argsort(-bold - random.normal(0, 0.4, len(bold)))[:12]
        return np.where((fractions > 0.2) | np.isin(np.arange(len(bold)), doubtful), 5.0, -5.0)

    track_frames(simulation, prepared=prepare(simulation, Overrides()), classifier=classifier)
    return asked


def as_single_blobs(examples: Examples) -> Examples:
    """Return examples by their looks alone, as `Detector.scores` asks for them."""
    measures, answers = examples
    kept = [name for name in measures if not name.startswith(OF_RUNS)]
    kept = [name for name in kept if not name.endswith(("_change", "_frames"))]
    return {name: measures[name] for name in kept}, answers


def tables(recordings: list[list[Examples]], names: list[str]) -> Iterator[np.ndarray]:
    """Yield each recording's rows of measures, with the answer and a weight as last columns."""
    for examples in filter(None, recordings):
        alone = [as_single_blobs(each) for each in examples if "posed" not in each[0]]
        rows = []
        for place, (measures, answers) in enumerate(examples + alone):
            unknown = np.full(len(answers), np.nan)
            # A long track matters more than a short one, and no one recording may dominate.
            weight = np.exp(0.4 * measures.get("frames", 0 * answers)) / (len(answers) + 8) ** 0.3
            columns = [measures.get(name, unknown) for name in names]
            rows.append(
                np.column_stack([*columns, answers, weight / (1 if place < len(examples) else 3)])
            )
        yield np.vstack(rows)


def forward(values: torch.Tensor, weights: dict[str, torch.Tensor]) -> torch.Tensor:
    for layer in range(3):
        values = values @ weights[f"matrix{layer}"] + weights[f"bias{layer}"]
        values = values.relu() if layer < 2 else values
    return values[..., 0]


def fit(recordings: list[list[Examples]]) -> dict[str, np.ndarray]:
    names = sorted(
        {name for examples in recordings for measures, _ in examples for name in measures}
    )
    parts = list(tables(recordings, names))
    # Every sixth recording is held out.
    known, held = np.vstack([*parts[1::2], *parts[2::6], *parts[4::6]]), np.vstack(parts[::6])
    low, centre, high = np.nanpercentile(known[:, :-2], [5, 50, 95], axis=0)
    spread = np.where(high > low, (high - low) / 3, 0.5)

    def tensors(rows: np.ndarray) -> list[torch.Tensor]:
        values = model_input(dict(zip(names, rows.T, strict=False)), names, centre, spread)
        return [
            torch.tensor(each, dtype=torch.float32) for each in (values, rows[:, -2], rows[:, -1])
        ]

    torch.manual_seed(0)
    sizes, weights = (2 * len(names), *HIDDEN, 1), {}
    for layer in range(3):
        weights[f"matrix{layer}"] = (
            torch.randn(NETWORKS, *sizes[layer : layer + 2]) / sizes[layer] ** 0.5
        )
        weights[f"bias{layer}"] = torch.zeros(NETWORKS, 1, sizes[layer + 1])
    optimiser = torch.optim.AdamW(
        [each.requires_grad_() for each in weights.values()], weight_decay=0.1
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=STEPS)
    values, answers, importance = tensors(known)
    for _ in range(STEPS):
        rows = torch.multinomial(importance, NETWORKS * BATCH, True).view(NETWORKS, BATCH)
        batch = values[rows]
        # Real worms differ from simulated ones, so no single measure may be relied on too exactly.
        batch[..., : len(names)] += (
            0.3 * torch.randn(NETWORKS, BATCH, len(names)) * (1 - batch[..., len(names) :])
        )
        loss = functional.binary_cross_entropy_with_logits(forward(batch, weights), answers[rows])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        calibrate(weights, *tensors(held))
    arrays = {name: each.detach().numpy() for name, each in weights.items()}
    return arrays | {"names": np.array(names), "centre": centre, "spread": spread}


def calibrate(
    weights: dict[str, torch.Tensor],
    values: torch.Tensor,
    answers: torch.Tensor,
    importance: torch.Tensor,
) -> None:
    """Scale the log odds to suit held-out recordings, and print how reliable they then are."""
    odds, scales = forward(values, weights).mean(dim=0), torch.linspace(0.5, 2, 31)
    losses = [
        functional.binary_cross_entropy_with_logits(odds * each, answers, importance)
        for each in scales
    ]
    scale = scales[torch.stack(losses).argmin()]
    weights["matrix2"] *= scale
    weights["bias2"] *= scale
    chance = torch.sigmoid(odds * scale)
    for low, high in ((0, 0.1), (0.1, 0.3), (0.3, 0.5), (0.5, 0.7), (0.7, 0.9), (0.9, 1.01)):
        own = importance * ((chance >= low) & (chance < high))
        said, true = (float(own @ each / own.sum()) for each in (chance, answers))
        print(f"{own.sum() / importance.sum():.1%} of cases: said {said:.3f}, true {true:.3f}")


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else RECORDINGS
    with ProcessPoolExecutor() as pool:
        found = list(pool.map(examples_from, range(FIRST_SEED, FIRST_SEED + count), chunksize=10))
    np.savez_compressed(WEIGHTS, **fit(found))
