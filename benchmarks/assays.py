"""Chemotaxis, thrashing and reversals: the accuracy on simulated video, and the false hits.

Run as ``python -m benchmarks.assays chemotaxis``, or with ``thrashing`` or ``false-hits``.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

import undula
from undula.analyses.chemotaxis.counting import take_census
from undula.analyses.groups import GroupOptions
from undula.analyses.stimulus.reversal_results import Reversals
from undula.analyses.stimulus.reversals import COLUMNS, MEANS
from undula.posture.angles import as_complex
from undula.simulate import STEADY, SWIMMER, Rig, simulate
from undula.simulate.motion import Role
from undula.simulate.simulation import Simulation
from undula.study.profiles.source import open_source
from undula.study.progress import Silent

# The plate, in body lengths.
SIZE, SPOTS, REGION_RADIUS = (18, 12), np.array([4 + 6j, 14 + 6j]), 3.0

ASSAYS = ("chemotaxis", "thrashing", "reversals")
LAYOUTS = {"shared days": (3, 2, 1), "wells": (3, 2, 4), "separate days": (3, 2, 1)}
"""The days of each strain, its plates on a day, and the wells of a plate."""


class TrappingPlate(Simulation):
    """Worms that stop for good where they come nearest to a spot, as in azide, and form heaps."""

    def __init__(self, roles: list[Role], rig: Rig, *, duration_s: float, seed: int) -> None:
        super().__init__(roles, rig, duration_s=duration_s, seed=seed)
        for midline in self._midline:
            middle = as_complex(midline[:, 24]) / self.worm_length_px
            distance = np.abs(middle[:, None] - SPOTS).min(axis=1)
            arrivals = np.flatnonzero((distance[:-1] < 0.8) & (np.diff(distance) > 0))
            if len(arrivals):
                midline[arrivals[0] :] = midline[arrivals[0]]


def chemotaxis_plate(seed: int, worms: int, length_px: float, fps: float) -> TrappingPlate:
    """Simulate worms that start in the middle strip, and of which most head for a spot."""
    random = np.random.default_rng(seed)
    preference, roles = random.uniform(0.1, 0.9), []
    for _ in range(worms):
        start = complex(random.uniform(7.5, 10.5), random.uniform(1.5, 10.5))
        heading = np.angle(SPOTS[int(random.random() > preference)] - start)
        if random.random() < 0.25:
            heading = random.uniform(0, 2 * np.pi)
        strain = replace(STEADY, frequency_hz=random.uniform(0.25, 0.5), variation=0.08)
        start_px = start.real * length_px, start.imag * length_px
        roles.append(Role(strain=strain, start_px=start_px, heading_rad=heading, room=None))
    rig = Rig(
        size_px=(2 * round(SIZE[0] * length_px / 2), 2 * round(SIZE[1] * length_px / 2)),
        um_per_px=STEADY.length_um / length_px,
        fps=fps,
        polarity="dark" if random.random() < 0.7 else "bright",
        arena="frame" if random.random() < 0.5 else "open",
        noise=random.uniform(0.005, 0.03),
        debris=int(random.integers(0, 15)),
    )
    return TrappingPlate(roles, rig, duration_s=60, seed=seed)


def final_indices(plate: TrappingPlate) -> dict[str, float]:
    """Return the index at the end: the true one, as counted, and from the tracked worms alone."""
    tracking, length = undula.track_frames(plate), plate.worm_length_px
    last = np.array([plate.expected_count - 1])
    position, is_tracked = take_census(tracking, tracking.tracks, last)
    true = np.array([track.centroid[-1] for track in plate.truth.tracks])
    in_view = ((true >= 0) & (true < plate.rig.size_px)).all(axis=1)
    found = {
        "true": as_complex(true[in_view]),
        "counted": position[~np.isnan(position)],
        "tracked": position[is_tracked],
    }
    indices = {}
    for name, points in found.items():
        test, control = (np.abs(points[:, None] / length - SPOTS) < REGION_RADIUS).sum(axis=0)
        indices |= {name: (test - control) / max(len(points), 1), f"{name}_worms": len(points)}
    return indices


def chemotaxis(seeds: range) -> None:
    """Print each plate's indices, and their mean errors."""
    rows = []
    for seed in seeds:
        random = np.random.default_rng([seed, 1])
        scene = {
            "worms": int(random.integers(10, 50)),
            "length_px": int(random.integers(20, 50)),
            "fps": int(random.choice([1, 2, 3, 5])),
        }
        rows.append(scene | final_indices(chemotaxis_plate(seed, **scene)))
    table = pd.DataFrame(rows)
    print(table.round(2).to_string())
    for name in ("counted", "tracked"):
        error = (table[name] - table["true"]).abs()
        worms = table[f"{name}_worms"] / table["true_worms"]
        print(
            f"{name}: index off by {error.mean():.3f} on average and {error.max():.2f} at most; "
            f"{worms.mean():.0%} of the worms ({worms.min():.0%} to {worms.max():.0%})"
        )


def thrashing_ratio(frequency_hz: float, fps: float, *, from_video: bool, seed: int = 0) -> float:
    """Return the counted bends per minute over the true ones; NaN if none were counted."""
    rig = Rig(size_px=(320, 240), um_per_px=18, fps=fps)
    drop = simulate(replace(SWIMMER, frequency_hz=frequency_hz), rig, duration_s=15, seed=seed)
    tracking = undula.track_frames(drop) if from_video else drop.truth
    counted = undula.thrashing(tracking).to_frame()["bends_per_min"][0]
    return counted / (120 * drop.behaviour[0].frequency_hz.mean())


def thrashing(from_video: bool) -> None:
    """Print the ratio at each frequency of swimming and each frame rate."""
    rates = (1, 2, 3, 4, 5, 7.5, 10, 15, 30)
    table = {
        f"{hz:g} Hz": [thrashing_ratio(hz, fps, from_video=from_video) for fps in rates]
        for hz in (0.5, 1, 2, 3)
    }
    print(pd.DataFrame(table, pd.Index(rates, name="fps")).round(2))


def null_design(layout: str, random: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the labels of two equal strains, and the effect of each row's day and plate."""
    days, plates, wells = LAYOUTS[layout]
    levels = {"strain": ["N2", "mutant"], "day": range(days), "plate": range(plates)}
    levels["well"] = [f"A{well + 1}" for well in range(wells)]
    table = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    if layout == "separate days":
        table["day"] += days * (table["strain"] != "N2")
    table["plate"] = table.groupby(["strain", "day", "plate"]).ngroup()
    day_effect, plate_effect = random.normal(0, [[0.6], [0.4]], (2, len(table)))
    effect = day_effect[table["day"]] + plate_effect[table["plate"]]
    table["day"] = [f"2025-03-{day + 1:02}" for day in table["day"]]
    return table if wells > 1 else table.drop(columns="well"), effect


def null_values(assay: str, effect: np.ndarray, random: np.random.Generator) -> pd.DataFrame:
    """Return what an assay tests, for rows of 10 to 60 worms."""
    worms = random.integers(10, 60, len(effect))
    if assay == "chemotaxis":
        at_spots = random.binomial(worms, 0.8)
        test = random.binomial(at_spots, expit(1.5 + effect))
        return pd.DataFrame({"index_at_end": (2 * test - at_spots) / worms})
    if assay == "thrashing":
        return pd.DataFrame({"bends": random.normal(180 * np.exp(effect / 5), 40 / worms**0.5)})
    chance = expit(effect[:, None] - 1 + 3 * np.exp(-np.arange(10) / 3))
    scores = np.ones((*chance.shape, len(COLUMNS)))
    scores[..., 0] = random.binomial(worms[:, None], chance) / worms[:, None]
    for name in MEANS:
        scores[..., COLUMNS.index(name)] = random.lognormal(effect[:, None] / 3, 0.3, chance.shape)
    return Reversals(scores, "um", [1.0]).by_replicate()


def false_hit_rate(assay: str, layout: str, studies: int) -> float:
    """Return the fraction of studies of equal strains in which any test is significant."""
    hits = 0
    for seed in range(studies):
        random = np.random.default_rng(seed)
        labels, effect = null_design(layout, random)
        values = null_values(assay, effect, random)
        source = open_source(labels.join(values), writes=False, progress=Silent())
        _, groups, _ = GroupOptions(control="N2").groups(source, values.to_numpy(), [*values])
        q = groups.table(values)["q"]
        assert q.notna().any()
        hits += (q <= 0.05).any()
    return hits / studies


def false_hits(studies: int) -> None:
    """Print the rate of each assay in each layout."""
    for layout in LAYOUTS:
        rates = (f"{assay} {false_hit_rate(assay, layout, studies):.1%}" for assay in ASSAYS)
        print(f"{layout}: {', '.join(rates)}", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "chemotaxis":
        first, count = map(int, sys.argv[2:] or (100, 12))
        chemotaxis(range(first, first + count))
    elif sys.argv[1] == "false-hits":
        false_hits(400)
    else:
        thrashing(from_video="--midlines" not in sys.argv)
