"""Tracks and tables that other programs made, for the pipeline and for Python."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from undula.io.foreign.formats import read_tracks_file
from undula.io.foreign.imported import UNKNOWN_HEAD, TracksFile
from undula.io.stored.results_folder import is_results_folder
from undula.model.errors import UndulaError
from undula.model.profiles import Profiles
from undula.model.track import LengthUnit, Track
from undula.model.wording import counted

# With fewer midlines, or less travel in body lengths, movement says nothing about the head.
_FEWEST_MIDLINES = 20
_LEAST_TRAVEL = 0.5
# Worms mostly crawl forwards, but one that was just touched may not.
_CONFIDENCE_FROM_TRAVEL = 0.9


def read_tracks(path: str | os.PathLike[str], *, recording: str = "") -> TracksFile:
    """Read a tracks file of Undula, Tierpsy, Worm Tracker 2, DeepLabCut or SLEAP, WCON or CSV.

    Parameters
    ----------
    recording
        Which one to read, from a table that holds several.

    Examples
    --------
    >>> file = undula.read_tracks("crawl_featuresN.hdf5")  # doctest: +SKIP
    >>> file.tracks[0].midline.shape, file.tracks[0].unit, file.fps  # doctest: +SKIP
    """
    path = Path(path).expanduser()
    folder = path.resolve().parent.parent.parent
    if path.name == "tracks.h5" and is_results_folder(folder):
        from undula.study.results import Results

        results, id = Results(folder), path.resolve().parent.name
        known, tracking = results.recording(id), results.tracking(id)
        return TracksFile(
            tracking=tracking,
            fps=known.calibration.fps,
            um_per_px=known.calibration.um_per_px,
            ventral_side=known.ventral_side,
        )
    return _with_heads(read_tracks_file(path, recording))


def read_tierpsy_summary(
    path: str | os.PathLike[str], *, length_unit: LengthUnit | None = None
) -> Profiles:
    """Read a pair of Tierpsy's summary tables, given either file.

    Parameters
    ----------
    length_unit
        ``um`` or ``px``. Tierpsy's tables do not say, so without it the ``length_unit`` column
        is ``unknown``, and the units have the word ``length`` in its place.
    """
    from undula import features
    from undula.io.foreign.tierpsy_summary import read_summary_pair

    if length_unit not in (None, "um", "px"):
        raise UndulaError(f"length_unit is {length_unit!r}; give um or px.")
    profiles = read_summary_pair(Path(path).expanduser())
    if length_unit:
        profiles.labels["length_unit"] = length_unit
    stated = {*profiles.labels["length_unit"]} & {"um", "px"}
    unit, known = stated.pop() if stated else "length", set(features.feature_names())
    for name in profiles.values:
        profiles.units[name] = (
            features.describe(name, length_unit=unit).unit if name in known else ""
        )
    return profiles


def _with_heads(file: TracksFile) -> TracksFile:
    """Where a file does not say which end is the head, take the end that leads, and say so."""
    found, doubtful, turned = 0, 0, False
    for track in file.tracks:
        confidence = track.head_confidence[track.has_midline]
        if file.tracking.scene or not len(confidence) or (confidence > UNKNOWN_HEAD).any():
            continue
        if (backwards := _tail_first(track)) is None:
            doubtful += 1
            continue
        found, turned = found + 1, turned or bool(backwards.any())
        track.midline[backwards] = track.midline[backwards, ::-1]
        track.width[backwards] = track.width[backwards, ::-1]
        if track.outline is not None:
            track.outline[backwards] = track.outline[backwards, :, ::-1]
        track.head_confidence[track.has_midline] = _CONFIDENCE_FROM_TRAVEL
    notes = list(file.notes)
    if found:
        notes.append(
            f"The file does not say which end is the head. In {counted(found, 'track')} the end "
            "that mostly leads was taken, which is wrong for a worm that mostly crawls backwards."
        )
    if doubtful:
        notes.append(
            f"The file does not say which end is the head, and movement does not tell in "
            f"{counted(doubtful, 'track')}. The first point was taken, so head and tail may be "
            "exchanged there."
        )
    return replace(file, notes=notes, ventral_side="unknown" if turned else file.ventral_side)


def _tail_first(track: Track) -> np.ndarray | None:
    """Return the rows whose first point is the tail; None if the worm travels too little."""
    rows = np.flatnonzero(track.has_midline)
    if len(rows) < _FEWEST_MIDLINES:
        return None
    from undula.posture.polyline import lengths
    from undula.tracking.orientation import consistent_orientation

    midline = track.midline[rows]
    turned, _ = consistent_orientation(midline)
    midline[turned] = midline[turned, ::-1]
    axis, steps = (midline[:, 0] - midline[:, -1])[1:], np.diff(midline.mean(axis=1), axis=0)
    length = np.median(lengths(midline))
    # A jump of half a body is a change of identity or a long gap, not travel.
    crawled = np.hypot(*steps.T) < length / 2
    travel = (axis * steps)[crawled].sum()
    if not abs(travel) > _LEAST_TRAVEL * length**2:
        return None
    return rows[turned ^ (travel < 0)]
