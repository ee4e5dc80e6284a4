"""How often the head is right on simulated plates, and whether `head_confidence` says so.

Run ``python -m benchmarks.heads [FIRST_SEED [COUNT]]``. Seeds below 3000 were used to fit and
develop the method, so they prove nothing.
"""

import sys
from itertools import pairwise

import numpy as np

from benchmarks.scoring import Rows, match
from undula.model.track import Track
from undula.simulate import Simulation
from undula.simulate.scenarios import Sampler
from undula.simulate.variety import any_ends
from undula.tracking import track_frames

# The frame rate, the duration in seconds, and what is special about the worms.
KINDS: dict[str, tuple[float, float, dict]] = {
    "backing": (8, 5, {"backward": True}),
    "still": (8, 3, {"gait": "paralysed"}),
    "10 fps": (10, 5, {}),
    "3 fps": (3, 12, {}),
    "1 fps": (1, 30, {}),
    "0.3 fps": (0.3, 60, {}),
}
_CONFIDENCES = (0.5, 0.7, 0.9, 0.97, 0.99, 1.0)


def plate_of(kind: str, seed: int) -> Simulation:
    """Draw three worms of 60 to 250 px."""
    fps, duration_s, behaviour = KINDS[kind]
    length_px = Sampler(seed, 31).log_uniform(60, 250)
    return any_ends(seed, length_px=length_px, fps=fps, duration_s=duration_s, behaviour=behaviour)


def verdicts(tracks: list[Track], truth: Rows) -> np.ndarray:
    """Return for each midline on a worm whether its head is right, and its confidence."""
    matches = match(Rows.of(tracks), truth)
    confidence = np.concatenate([[], *(each.head_confidence[each.has_midline] for each in tracks)])
    return np.column_stack([matches.same_head, confidence])[matches.error < 0.1]


def main(first: int = 3000, count: int = 30) -> None:
    pooled = []
    for kind in KINDS:
        plates = (plate_of(kind, seed) for seed in range(first, first + count))
        rows = [verdicts(track_frames(each).tracks, Rows.of(each.truth.tracks)) for each in plates]
        pooled.append(np.vstack(rows))
        print(f"{kind:8} right {pooled[-1][:, 0].mean():.1%} of {len(pooled[-1]):,}", flush=True)
    right, confidence = np.vstack(pooled).T
    for low, high in pairwise(_CONFIDENCES):
        if (own := (confidence >= low) & (confidence <= high)).any():
            said, true = confidence[own].mean(), right[own].mean()
            print(f"confidence {low} to {high}: said {said:.3f}, right {true:.3f} of {own.sum():,}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
