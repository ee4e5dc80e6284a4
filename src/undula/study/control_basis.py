"""Eigenworms fitted on a study's controls."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from undula import features
from undula.io.stored.results_folder import Entry, ResultsFolder, Settings
from undula.io.tabular.eigenworms import write_eigenworms
from undula.model.track import Track
from undula.study.calibration import calibration_of
from undula.study.choosing import record_of
from undula.study.labelling import labels_of
from undula.study.recipe import fingerprint
from undula.study.stages import about_tracks
from undula.study.stored_tracks import corrected_fingerprint, load_tracks


def fit_on_controls(folder: ResultsFolder, settings: Settings, entries: Sequence[Entry]) -> None:
    """Save the controls' basis and record it in `settings`, unless the saved one is theirs."""
    column, label = settings.control["column"], settings.control["label"]
    controls, marks = [], []
    for entry in entries:
        recording = entry.recording
        wells = [well for well, own in recording.well_labels.items() if own.get(column) == label]
        if wells or recording.labels.get(column) == label:
            about = about_tracks(folder, entry)
            fps = calibration_of(entry, about).fps
            controls.append((entry, about, fps))
            marks.append([corrected_fingerprint(about), fps, wells])
    fitted_on = fingerprint(marks, settings.control, features.ALGORITHM_VERSION)
    if settings.eigenworms.get("fitted_on") == fitted_on and folder.eigenworms.exists():
        return

    def tracks() -> Iterator[Track]:
        for entry, about, fps in controls:
            tracking = load_tracks(folder, entry, about)[0]
            own = [
                track
                for track in tracking.tracks
                if labels_of(entry.recording, track.well or "").get(column) == label
            ]
            yield from features.smooth_tracks(replace(tracking, tracks=own).on_plate(None), fps=fps)

    basis = features.fit_eigenworms(tracks(), origin=f"fitted on the controls, {column}={label}")
    write_eigenworms(folder.eigenworms, basis)
    settings.eigenworms = record_of(basis) | {"fitted_on": fitted_on}
