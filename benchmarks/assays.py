"""The accuracy of chemotaxis counts and of thrashing rates on simulated video.

Run as ``python -m benchmarks.assays chemotaxis`` or ``python -m benchmarks.assays thrashing``.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

import undula
from undula.analyses.chemotaxis.counting import take_census
from undula.posture.angles import as_complex
from undula.simulate import STEADY, SWIMMER, Rig, simulate
from undula.simulate.motion import Role
from undula.simulate.simulation import Simulation

# The plate, in body lengths.
SIZE, SPOTS, REGION_RADIUS = (18, 12), np.array([4 + 6j, 14 + 6j]), 3.0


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


if __name__ == "__main__":
    if sys.argv[1] == "chemotaxis":
        first, count = map(int, sys.argv[2:] or (100, 12))
        chemotaxis(range(first, first + count))
    else:
        thrashing(from_video="--midlines" not in sys.argv)
