"""How much of the worms' movement the time between frames lets one see."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from undula.model.series import Resolved
from undula.model.track import SILHOUETTE_MEASURES, Track
from undula.model.tracking import Tracking
from undula.posture.polyline import lengths
from undula.posture.sampling import WaveSampling, wave_sampling

# Changes are taken over a third of a second. From the first frame rate on, speeds are what any
# faster one gives, and from the second on all other changes are.
_FULL_SPEED_FPS, _FULL_RATES_FPS = 2.7, 10.0
# Below those, steps stand in for the path if two of them nearly make a straight line, give or take
# some noise in body lengths. A long step, which can hide a whole reversal, must be straighter.
_LEAST_STRAIGHTNESS, _STEP_NOISE = 0.88, 0.02
_LONG_STEP_S, _LEAST_LONG_STRAIGHTNESS = 2.2, 0.97
# It is the fast worms that are lost between frames, so the rest must be nearly all.
_LEAST_LINKED = 0.9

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
    """Say of each track how much its frames resolve.

    The tracks of a well or a plate are judged together. Were only the fast worms' values left
    empty, the slow ones would speak for all.
    """
    tracks = tracking.tracks
    if fps is None:
        return [Resolved.WAVE] * len(tracks)
    places = [_on_plate(track, tracking.view_offset) for track in tracks]
    waves = [
        wave_sampling(track.midline, track.has_midline, place, fps)
        for track, place in zip(tracks, places, strict=True)
    ]
    wells = defaultdict(list)
    for index, track in enumerate(tracks):
        wells[track.well].append(index)
    shared = {
        well: _resolved_together(
            [tracks[index] for index in members],
            [places[index] for index in members],
            WaveSampling(*np.sum([waves[index] for index in members], axis=0)),
            fps,
        )
        for well, members in wells.items()
    }
    return [
        min(shared[track.well], _resolved_alone(wave, fps))
        for track, wave in zip(tracks, waves, strict=True)
    ]


def time_step_notes(tracking: Tracking, fps: float | None) -> list[str]:
    """Return a sentence for each way in which the frames are too far apart."""
    levels, sizes = np.array(resolved_in(tracking, fps)), np.array([*map(len, tracking.tracks)])
    notes = []
    for level, (purpose, effect) in _LEFT_EMPTY.items():
        share = sizes[levels == level].sum() / max(sizes.sum(), 1)
        if share > 1 - _LEAST_LINKED:
            part = f" in {share:.0%} of the worm-frames" if share < 1 else ""
            notes.append(
                f"At {fps:.3g} a second, the frames are too far apart {purpose}{part}. {effect}. "
                "Film at five or more frames per cycle of bending."
            )
    return notes


def _on_plate(track: Track, view_offset: np.ndarray | None) -> np.ndarray:
    return track.centroid if view_offset is None else track.centroid + view_offset[track.frame]


def _resolved_alone(wave: WaveSampling, fps: float) -> Resolved:
    if not wave.is_undersampled:
        return Resolved.WAVE
    return Resolved.RATES if fps >= _FULL_RATES_FPS else Resolved.PATH


def _resolved_together(
    tracks: Sequence[Track], places: Sequence[np.ndarray], wave: WaveSampling, fps: float
) -> Resolved:
    if fps < _FULL_SPEED_FPS:
        if _linked_share(tracks) < _LEAST_LINKED:
            return Resolved.POSTURE
        least = _LEAST_STRAIGHTNESS if fps * _LONG_STEP_S > 1 else _LEAST_LONG_STRAIGHTNESS
        # A swimmer's speed is mostly sway, which steps do not show.
        if (wave.swims and wave.is_undersampled) or _straightness(tracks, places) < least:
            return Resolved.IDENTITY
    return _resolved_alone(wave, fps)


def _linked_share(tracks: Sequence[Track]) -> float:
    """Return the share of the rows whose track goes on, of those before the last frame."""
    ends = np.array([track.time_s[-1] for track in tracks if len(track)])
    broken = np.sum(ends < ends.max(initial=-np.inf))
    linked = sum(map(len, tracks)) - len(ends)
    return linked / (linked + broken) if broken else 1.0


def _straightness(tracks: Sequence[Track], places: Sequence[np.ndarray]) -> float:
    """Return the distance across two steps, as a share of the distance along them."""
    direct = stepwise = 0.0
    for track, place in zip(tracks, places, strict=True):
        steps = np.linalg.norm(np.diff(place, axis=0), axis=1)
        both = steps[:-1] + steps[1:]
        box = track.silhouette[:, SILHOUETTE_MEASURES.index("box_length")]
        size = np.nan_to_num(np.fmax(lengths(track.midline), box))[1:-1]
        across = np.linalg.norm(place[2:] - place[:-2], axis=1)
        direct += np.nansum(np.minimum(across + _STEP_NOISE * size, both))
        stepwise += np.nansum(both)
    return direct / stepwise if stepwise else 1.0
