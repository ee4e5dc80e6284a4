"""Summarise the vectors of a replicate's frames and clips as one row of numbers."""

import numpy as np

from undula.analyses.embed.clips import steps_of
from undula.analyses.embed.presets import BEHAVIOUR_SIZE, COMPACT, POSE_SIZE, STEP_S

PERCENTILES = (10, 50, 90)
BREADTH_CLIPS = 20
# The change of pose is measured along the widest axes, between spans of these many steps.
_CHANGE_AXES, _CHANGE_STEPS = 16, (2, 6, 18)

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
    **{
        f"change_{axis:02}_in_{1000 * span * STEP_S:.0f}ms_{rank}th": f"The {rank}th percentile of "
        f"the absolute change in the mean of axis {axis} of the pose vector, from one span of "
        f"{span * STEP_S:.2g} s to the next."
        for span in _CHANGE_STEPS
        for rank in PERCENTILES
        for axis in range(_CHANGE_AXES)
    },
}
"""The columns of a profile, in order."""

_MAX_PAIRED_CLIPS = 1000


def profile(
    rows: np.ndarray, pose: np.ndarray, clips: np.ndarray, behaviour: np.ndarray
) -> np.ndarray:
    """Return the columns of `MEANINGS`; NaN where there are too few frames or clips."""
    missing = np.full((len(PERCENTILES), BEHAVIOUR_SIZE), np.nan)
    # Unlike a mean, a percentile shows how a worm crawls even if it rests for much of the time.
    percentiles = np.percentile(behaviour, PERCENTILES, axis=0) if len(clips) else missing
    # Squaring drops the sign of a bend, which only shows on which side the worm lay.
    size = np.sqrt((pose**2).mean(axis=0, dtype=float)) if len(pose) else missing[0, :POSE_SIZE]
    repertoire = breadth(clips, behaviour), spread(clips, behaviour)
    return np.concatenate([repertoire, *percentiles, size, changes(rows, pose)]).astype(np.float32)


def changes(rows: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Return percentiles of how much the mean pose differs between successive spans of time.

    Means average out the noise of single frames, so slow and small movements show as well.
    """
    steps = steps_of(rows, pose[:, :_CHANGE_AXES], COMPACT)
    sums = np.pad(steps.tokens[:, :_CHANGE_AXES].cumsum(axis=0, dtype=float), ((1, 0), (0, 0)))
    result = np.full((len(_CHANGE_STEPS), len(PERCENTILES), _CHANGE_AXES), np.nan)
    for own, span in zip(result, _CHANGE_STEPS, strict=True):
        first = np.flatnonzero(steps.run[: 1 - 2 * span] == steps.run[2 * span - 1 :])
        if len(first):
            change = (sums[first + 2 * span] - 2 * sums[first + span] + sums[first]) / span
            own[:] = np.percentile(abs(change), PERCENTILES, axis=0)
    return result.ravel()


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
