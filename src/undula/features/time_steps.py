"""How much of the worms' movement can be measured at a recording's frame rate."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from undula.model.series import Resolved
from undula.model.track import SILHOUETTE_MEASURES, Track
from undula.model.tracking import Tracking
from undula.posture.polyline import lengths
from undula.posture.sampling import WaveSampling, wave_sampling

# Rates are taken over a third of a second. Speeds do not depend on the frame rate above the first
# of these, and the other rates do not above the second.
_FULL_SPEED_FPS, _FULL_RATES_FPS = 2.7, 10.0
# At lower rates, steps approximate the path if two of them are nearly straight, allowing for noise
# in body lengths. A long step can hide a whole reversal, so it must be straighter.
_MIN_STRAIGHTNESS, _STEP_NOISE = 0.88, 0.02
_LONG_STEP_S, _MIN_LONG_STRAIGHTNESS = 2.2, 0.97
# Fast worms are the first to be lost between frames, so nearly all worms must be linked.
_MIN_LINKED = 0.9

_LEFT_EMPTY = {
    Resolved.RATES: (
        "to follow the body wave",
        "Bend frequency, reversals and omega turns are left empty",
    ),
    Resolved.PATH: (
        "to follow the body wave",
        "Bend frequency, reversals, turns and rates of change are left empty",
    ),
    Resolved.IDENTITY: (
        "to follow the worms' paths",
        "Speeds, paths, bend frequency, reversals, turns and rates of change are left empty",
    ),
    Resolved.POSTURE: (
        "to tell which worm is which",
        "Counts, positions, size and posture are measured, and movement is left empty",
    ),
}


@np.errstate(invalid="ignore", over="ignore")
def resolved_in(tracking: Tracking, fps: float | None) -> list[Resolved]:
    """Return how much of the movement of each track its frames resolve.

    The tracks of a well or a plate are judged together. Leaving only the fast worms' values empty
    would bias the summaries towards the slow worms.
    """
    tracks = tracking.tracks
    if fps is None:
        return [Resolved.WAVE] * len(tracks)
    centroids = [_on_plate(track, tracking.view_offset) for track in tracks]
    waves = [
        wave_sampling(track.midline, track.has_midline, centroid, fps)
        for track, centroid in zip(tracks, centroids, strict=True)
    ]
    wells = defaultdict(list)
    for index, track in enumerate(tracks):
        wells[track.well].append(index)
    by_well = {
        well: _resolved_together(
            [tracks[index] for index in members],
            [centroids[index] for index in members],
            WaveSampling(*np.sum([waves[index] for index in members], axis=0)),
            fps,
        )
        for well, members in wells.items()
    }
    return [
        min(by_well[track.well], _resolved_alone(wave, fps))
        for track, wave in zip(tracks, waves, strict=True)
    ]


def time_step_notes(tracking: Tracking, fps: float | None) -> list[str]:
    """Explain what cannot be measured because the frames are too far apart.

    Returns
    -------
    list of str
        A note for each limitation; none if the frame rate is high enough.

    Examples
    --------
    >>> from undula.simulate import simulate
    >>> tracking = simulate(worms=2, duration_s=4).truth.on_plate(um_per_px=11)
    >>> time_step_notes(tracking, fps=25)
    []
    """
    levels, sizes = np.array(resolved_in(tracking, fps)), np.array([*map(len, tracking.tracks)])
    notes = []
    for level, (purpose, effect) in _LEFT_EMPTY.items():
        fraction = sizes[levels == level].sum() / max(sizes.sum(), 1)
        if fraction > 1 - _MIN_LINKED:
            part = f" in {fraction:.0%} of the worm-frames" if fraction < 1 else ""
            notes.append(
                f"At {fps:.3g} a second, the frames are too far apart {purpose}{part}. {effect}. "
                "Record at five or more frames per cycle of bending."
            )
    return notes


def _on_plate(track: Track, view_offset: np.ndarray | None) -> np.ndarray:
    return track.centroid if view_offset is None else track.centroid + view_offset[track.frame]


def _resolved_alone(wave: WaveSampling, fps: float) -> Resolved:
    if not wave.is_undersampled:
        return Resolved.WAVE
    return Resolved.RATES if fps >= _FULL_RATES_FPS else Resolved.PATH


def _resolved_together(
    tracks: Sequence[Track], centroids: Sequence[np.ndarray], wave: WaveSampling, fps: float
) -> Resolved:
    if fps < _FULL_SPEED_FPS:
        if _linked_fraction(tracks) < _MIN_LINKED:
            return Resolved.POSTURE
        minimum = _MIN_STRAIGHTNESS if fps * _LONG_STEP_S > 1 else _MIN_LONG_STRAIGHTNESS
        # A swimmer's speed is mostly sideways motion, which long steps miss.
        if (wave.swims and wave.is_undersampled) or _straightness(tracks, centroids) < minimum:
            return Resolved.IDENTITY
    return _resolved_alone(wave, fps)


def _linked_fraction(tracks: Sequence[Track]) -> float:
    """Return the fraction of the rows before the last frame whose track continues."""
    ends = np.array([track.time_s[-1] for track in tracks if len(track)])
    broken = np.sum(ends < ends.max(initial=-np.inf))
    linked = sum(map(len, tracks)) - len(ends)
    return linked / (linked + broken) if broken else 1.0


def _straightness(tracks: Sequence[Track], centroids: Sequence[np.ndarray]) -> float:
    """Return the straight distance across two steps, as a fraction of the distance along them."""
    direct = stepwise = 0.0
    for track, centroid in zip(tracks, centroids, strict=True):
        steps = np.linalg.norm(np.diff(centroid, axis=0), axis=1)
        both = steps[:-1] + steps[1:]
        box = track.silhouette[:, SILHOUETTE_MEASURES.index("box_length")]
        size = np.nan_to_num(np.fmax(lengths(track.midline), box))[1:-1]
        across = np.linalg.norm(centroid[2:] - centroid[:-2], axis=1)
        direct += np.nansum(np.minimum(across + _STEP_NOISE * size, both))
        stepwise += np.nansum(both)
    return direct / stepwise if stepwise else 1.0
