"""Summarise the vectors of a replicate's frames and clips as one row of numbers."""

import numpy as np

from undula.analyses.embed.presets import BEHAVIOUR_SIZE, POSE_SIZE

PERCENTILES = (10, 50, 90)
BREADTH_CLIPS = 20

MEANINGS = {
    "repertoire_breadth": "The mean distance from a clip's behaviour vector to the nearest other "
    f"among {BREADTH_CLIPS} successive clips. It is small if a worm keeps doing the same.",
    "repertoire_spread": "The mean distance between the behaviour vectors of any two clips.",
    **{
        f"behaviour_{axis:03}_{rank}th": f"The {rank}th percentile, over clips, of axis {axis} of "
        "the behaviour vector."
        for rank in PERCENTILES
        for axis in range(BEHAVIOUR_SIZE)
    },
    **{
        f"pose_{axis:02}_rms": f"The root mean square, over frames, of axis {axis} of the pose "
        "vector."
        for axis in range(POSE_SIZE)
    },
}
"""The columns of a profile, in order."""

_MAX_PAIRED_CLIPS = 1000


def profile(pose: np.ndarray, clips: np.ndarray, behaviour: np.ndarray) -> np.ndarray:
    """Return the columns of `MEANINGS`; NaN where there are too few frames or clips."""
    missing = np.full((len(PERCENTILES), BEHAVIOUR_SIZE), np.nan)
    # Unlike a mean, a percentile shows how a worm crawls even if it rests for much of the time.
    percentiles = np.percentile(behaviour, PERCENTILES, axis=0) if len(clips) else missing
    # Squaring drops the sign of a bend, which only shows on which side the worm lay.
    size = np.sqrt((pose**2).mean(axis=0, dtype=float)) if len(pose) else missing[0, :POSE_SIZE]
    repertoire = breadth(clips, behaviour), spread(clips, behaviour)
    return np.concatenate([repertoire, *percentiles, size]).astype(np.float32)


def overlapping(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return whether clips of one recording share frames of one track. They are broadcast."""
    shared = np.minimum(first["end_frame"], second["end_frame"])
    return (first["track"] == second["track"]) & (
        np.maximum(first["start_frame"], second["start_frame"]) <= shared
    )


def squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the squared distances (..., n, m) between vectors (..., n, d) and (..., m, d)."""
    centre = second.mean(axis=-2, keepdims=True)
    first, second = first - centre, second - centre
    squares = (first**2).sum(axis=-1)[..., None] + (second**2).sum(axis=-1)[..., None, :]
    return np.maximum(squares - 2 * first @ second.mT, 0)


def breadth(clips: np.ndarray, behaviour: np.ndarray) -> float:
    """Return the mean distance to the nearest non-overlapping clip, in groups of fixed size.

    It grows with the volume that the clips fill. `spread`, in contrast, is also high for a worm
    that only rests in a few different postures.
    """
    count = len(clips) // BREADTH_CLIPS * BREADTH_CLIPS
    if not count:
        return np.nan
    clips = clips[:count].reshape(-1, BREADTH_CLIPS)
    behaviour = behaviour[:count].reshape(*clips.shape, -1)
    squared = squared_distances(behaviour, behaviour)
    squared[overlapping(clips[:, :, None], clips[:, None])] = np.inf
    return float(np.sqrt(squared.min(axis=2)).mean())


def spread(clips: np.ndarray, behaviour: np.ndarray) -> float:
    """Return the mean distance between two clips that do not overlap."""
    some = slice(None, None, len(clips) // _MAX_PAIRED_CLIPS + 1)
    apart = ~overlapping(clips[some, None], clips[some])
    if not apart.any():
        return np.nan
    return float(np.sqrt(squared_distances(behaviour[some], behaviour[some])[apart]).mean())


def nearest_clips(
    wanted: np.ndarray, clips: np.ndarray, behaviour: np.ndarray, *, count: int
) -> list[tuple[float, int]]:
    """Return the distance and index of the clips nearest to a vector, none overlapping another."""
    distance = np.linalg.norm(behaviour - wanted, axis=1)
    found: list[tuple[float, int]] = []
    while len(found) < count and distance.min(initial=np.inf) < np.inf:
        best = int(distance.argmin())
        found.append((float(distance[best]), best))
        distance[overlapping(clips[best], clips)] = np.inf
    return found
