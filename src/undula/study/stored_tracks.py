"""A recording's stored tracks, as its edits and its calibration make them."""

from dataclasses import replace
from typing import Any

from undula.io.stored.edits import read_history
from undula.io.stored.results_folder import Entry, ResultsFolder
from undula.io.stored.tracks import read_tracks
from undula.model.array_store import ArrayStore
from undula.model.tracking import Tracking
from undula.study.calibration import calibrated, calibration_of
from undula.study.edits.correcting import EDITS_VERSION, corrected, track_edits
from undula.study.recipe import fingerprint


def with_edits(about: dict[str, Any], folder: ResultsFolder, id: str) -> dict[str, Any]:
    """Return the summary of a recording's tracks, with the edits in force under ``edits``.

    They are read once, so that a result and its fingerprint come from the same ones.
    """
    return about | {"edits": read_history(folder.edits(id), about.get("to_display")).active}


def corrected_fingerprint(about: dict[str, Any]) -> str:
    """Return a mark of the tracks after their edits. Undoing an edit brings back the old one."""
    edits = [vars(edit) for edit in track_edits(about["edits"])]
    return (
        fingerprint(about["fingerprint"], edits, EDITS_VERSION) if edits else about["fingerprint"]
    )


def load_tracks(
    folder: ResultsFolder, entry: Entry, about: dict[str, Any], stored: Tracking | None = None
) -> tuple[Tracking, list[str]]:
    """Return the corrected and calibrated tracks, and a doubt if an edit could not be applied.

    Parameters
    ----------
    about
        From `with_edits`.
    stored
        The file's content, if it is at hand.
    """
    path = folder.tracks(entry.id)
    tracking, doubts = corrected(stored or read_tracks(path), path, about["edits"])
    return calibrated(tracking, about, calibration_of(entry, about)), doubts


def on_plate(tracking: Tracking, um_per_px: float | None) -> Tracking:
    """Return ``tracking.on_plate``, with the tracks of a very long recording on disk."""
    store = ArrayStore(sum(map(len, tracking.tracks)))
    if not store.on_disk:
        return tracking.on_plate(um_per_px)
    tracking = tracking if tracking.position_known else tracking.with_position_flag()
    tracks = []
    for track in tracking.tracks:
        alone = replace(tracking, tracks=[track]).on_plate(um_per_px)
        tracks.append(store.put_fields(alone.tracks[0]))
    return replace(alone, tracks=tracks)
