# DELETE when unused: the whole module. Use StoredRecording and load_metadata.
"""Untyped access to stored tracks."""

from typing import Any

from undula.io.stored.hdf5 import read_metadata
from undula.io.stored.metadata import TracksMetadata, metadata_from
from undula.io.stored.results_folder import Entry, ResultsFolder
from undula.io.stored.versions import NewerFormatError
from undula.model.errors import InputError
from undula.study.calibration import apply_calibration, calibration_in_force
from undula.study.stored_recording import StoredRecording
from undula.study.track_step import open_tracked_frames


def about_if_whole(path: Any, kind: str) -> dict[str, Any]:
    try:
        return read_metadata(path, kind)
    except NewerFormatError:
        raise
    except InputError:
        return {}


def about_tracks(folder: ResultsFolder, entry: Entry) -> dict[str, Any]:
    stored = StoredRecording(folder, entry)
    return vars(stored.metadata) | {"stored": stored} if stored.has_tracks else {}


def corrected_fingerprint(about: Any) -> str:
    return about["stored"].tracks_hash


def load_tracks(folder: Any, entry: Any, about: Any) -> Any:
    return about["stored"].load_tracking(), []


def stated_recording(entry: Any, about: Any) -> Any:
    return about["stored"].recording


def frames_of(entry: Any, about: Any) -> Any:
    return open_tracked_frames(about["stored"])


def calibration_of(entry: Any, about: Any) -> Any:
    if "stored" in about:
        return about["stored"].calibration
    return calibration_in_force(entry, metadata_from(about, TracksMetadata))


def calibrated(tracking: Any, about: Any, calibration: Any) -> Any:
    return apply_calibration(tracking, metadata_from(about, TracksMetadata), calibration)
