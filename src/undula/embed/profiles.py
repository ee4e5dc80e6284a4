"""From the vectors of a replicate's frames and clips to one row of numbers."""

import numpy as np

from undula.embed.presets import POSE_SIZE

BEHAVIOUR_SIZE = 128
BREADTH = "repertoire_breadth"

MEANINGS = {
    BREADTH: "The mean distance between the behaviour vectors of two clips that do not overlap.",
    **{
        f"behaviour_{axis:03}_{name}": f"The {words}, over clips, of axis {axis} of the behaviour "
        "vector."
        for name, words in (("mean", "mean"), ("sd", "standard deviation"))
        for axis in range(BEHAVIOUR_SIZE)
    },
    **{
        f"pose_{axis:02}_rms": f"The root mean square, over frames, of axis {axis} of the pose "
        "vector."
        for axis in range(POSE_SIZE)
    },
}
"""The columns of a profile, in order."""

_MOST_PAIRED = 1000


def profile(pose: np.ndarray, clips: np.ndarray, behaviour: np.ndarray) -> np.ndarray:
    """Return the columns of `MEANINGS`; NaN where there are too few frames or clips."""
    nothing = np.full(BEHAVIOUR_SIZE, np.nan)
    mean = behaviour.mean(axis=0, dtype=float) if len(clips) else nothing
    deviation = behaviour.std(axis=0, ddof=1, dtype=float) if len(clips) > 1 else nothing
    # The sign of a bend says only on which side the worm lay, and the squares drop it.
    size = np.sqrt((pose**2).mean(axis=0, dtype=float)) if len(pose) else nothing[:POSE_SIZE]
    return np.concatenate([[breadth(clips, behaviour)], mean, deviation, size]).astype(np.float32)


def overlapping(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return whether clips of one recording share frames of one track. They are broadcast."""
    shared = np.minimum(first["end_frame"], second["end_frame"])
    return (first["track"] == second["track"]) & (
        np.maximum(first["start_frame"], second["start_frame"]) <= shared
    )


def squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return (n, m) for vectors (n, d) and (m, d)."""
    centre = second.mean(axis=0)
    first, second = first - centre, second - centre
    squares = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1)
    return np.maximum(squares - 2 * first @ second.T, 0)


def breadth(clips: np.ndarray, behaviour: np.ndarray) -> float:
    """Return the mean distance between two clips, which a longer recording does not inflate."""
    some = slice(None, None, len(clips) // _MOST_PAIRED + 1)
    apart = ~overlapping(clips[some, None], clips[some])
    if not apart.any():
        return np.nan
    return float(np.sqrt(squared_distances(behaviour[some], behaviour[some])[apart]).mean())


def nearest_clips(
    wanted: np.ndarray, clips: np.ndarray, behaviour: np.ndarray, *, count: int
) -> list[tuple[float, int]]:
    """Return the distance and place of the clips nearest to a vector, none overlapping another."""
    distance, found = np.linalg.norm(behaviour - wanted, axis=1), []
    while len(found) < count and distance.min(initial=np.inf) < np.inf:
        best = int(distance.argmin())
        found.append((float(distance[best]), best))
        distance[overlapping(clips[best], clips)] = np.inf
    return found
