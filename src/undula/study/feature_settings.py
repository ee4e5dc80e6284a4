"""From feature options to a study's settings, which then no longer need the files named."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from undula import features
from undula.io.stored.results_folder import Entry, ResultsFolder, Settings
from undula.io.tabular.eigenworms import read_eigenworms, write_eigenworms
from undula.io.tabular.regions import LAWN, Shape, read_regions
from undula.model.errors import InputError, UndulaError
from undula.model.label_names import is_flagged
from undula.model.recording import Recording
from undula.model.study import Control
from undula.model.track import Track
from undula.model.wording import some_of
from undula.study.feature_config import eigenworms_record
from undula.study.feature_options import FeatureOptions, no_longer_given
from undula.study.fingerprints import fingerprint_of
from undula.study.labelling import labels_of
from undula.study.matching import recordings_called
from undula.study.naming import DOWNLOADED_SET, feature_names, named_set
from undula.study.regions import with_drawn_names
from undula.study.stored_recording import LOADING_CODE, StoredRecording, TrackedRecording

NO_CONTROL = "--eigenworms controls needs a control group. Name it with --control."


def apply_options(
    options: FeatureOptions,
    settings: Settings,
    entries: Sequence[Entry],
    warn: Callable[[str], None],
    folder: ResultsFolder | None = None,
) -> features.Eigenworms | None:
    """Put `options` in `settings`. Return the user's own eigenworms, to be saved with them."""
    given, before, basis = options.given(), settings.features, None

    def file_of(option: str) -> Path:
        path = Path(given[option]).expanduser()
        if folder:
            given[option] = folder.relative(path.resolve())
        return path

    name = named_set(options.feature_set)
    is_built_in = name and DOWNLOADED_SET not in name
    settings.feature_names = [] if is_built_in else feature_names(options.feature_set)
    if name is None:
        file_of("feature_set")
    elif "feature_set" in given:
        given["feature_set"] = name

    word = options.eigenworms.strip().lower() if isinstance(options.eigenworms, str) else ""
    if word in ("built-in", "builtin"):
        given.pop("eigenworms", None)
        settings.eigenworms = {"origin": "built-in"}
    elif word in ("controls", "control"):
        given["eigenworms"] = "controls"
    else:
        basis = _own_basis(file_of("eigenworms"), folder)
        settings.eigenworms = eigenworms_record(basis)

    regions = _regions(file_of("regions"), entries, warn) if options.regions else []
    settings.regions = with_drawn_names(regions, folder) if folder else regions
    settings.features = given
    if dropped := [option for option in before if option not in given]:
        warn(no_longer_given(dropped))
    return basis


def fit_on_controls(
    recordings: Sequence[TrackedRecording], control: Control | None
) -> features.Eigenworms:
    """Return the eigenworms of the control group's tracks."""
    if control is None:
        raise UndulaError(NO_CONTROL)
    column, label = control.column, control.label

    def smoothed_tracks() -> Iterator[Track]:
        for each in recordings:
            if not _control_wells(each.recording, control):
                continue
            tracking = each.load_tracking()
            tracks = [
                track
                for track in tracking.tracks
                if _is_control(labels_of(each.recording, track.well or ""), control)
            ]
            on_plate = replace(tracking, tracks=tracks).on_plate(None)
            yield from features.smooth_tracks(on_plate, fps=each.calibration.fps)

    origin = f"fitted on the controls, {column}={label}"
    return features.fit_eigenworms(smoothed_tracks(), origin=origin)


def save_control_eigenworms(
    folder: ResultsFolder, settings: Settings, recordings: Sequence[StoredRecording]
) -> None:
    """Save the controls' eigenworms and record them in `settings`, unless that is done already."""
    control = Control(**settings.control)
    inputs = [
        (each.tracks_hash, each.calibration.fps, wells)
        for each in recordings
        if (wells := _control_wells(each.recording, control))
    ]
    fingerprint = fingerprint_of((inputs, control), (__name__, "undula.features", *LOADING_CODE))
    if settings.eigenworms.get("fitted_on") != fingerprint or not folder.eigenworms.exists():
        basis = fit_on_controls(recordings, control)
        write_eigenworms(folder.eigenworms, basis)
        settings.eigenworms = eigenworms_record(basis) | {"fitted_on": fingerprint}


def _control_wells(recording: Recording, control: Control) -> list[str]:
    """Return the wells that hold controls. An empty name stands for the whole recording."""
    labelled = {"": recording.labels} | recording.well_labels
    return [well for well, own in labelled.items() if _is_control(own, control)]


def _is_control(labels: dict[str, str], control: Control) -> bool:
    return labels.get(control.column) == control.label and not is_flagged(labels)


def _own_basis(path: Path, folder: ResultsFolder | None) -> features.Eigenworms:
    if not path.is_file():
        remedy = "Give --eigenworms built-in, controls, or a file"
        raise InputError(path, "there is no such file", remedy)
    if folder and path.resolve() == folder.eigenworms:
        remedy = "Copy it out of the results folder, and name the copy"
        raise InputError(path, "Undula replaces this file when the eigenworms change", remedy)
    return read_eigenworms(path, origin=f"the file {path.name}")


def _regions(
    path: Path, entries: Sequence[Entry], warn: Callable[[str], None]
) -> list[dict[str, Any]]:
    """Return the shapes by recording. For each name, the most specific rows apply."""
    shapes = read_regions(path)
    matches = recordings_called(
        path, {each.file: each.line for each in shapes if each.file}, entries
    )
    if unmatched := [file for file, found in matches.items() if not found]:
        warn(f"{path.name} names files that are not in this study: {some_of(unmatched)}.")
    found: dict[tuple[str, str], dict[int, list[Shape]]] = defaultdict(lambda: defaultdict(list))
    for shape in shapes:
        for distance, id in matches[shape.file] if shape.file else [(0, "")]:
            found[id, shape.name][distance].append(shape)
    regions = []
    for (id, name), by_distance in found.items():
        own = by_distance[min(by_distance)]
        if len(own) > 1 and (name == LAWN or any(each.kind == "none" for each in own)):
            cause = f"rows {own[0].line} and {own[1].line} both describe `{name}`"
            raise InputError(path, cause, "Keep one of them, or give each its `file`")
        regions += [
            {"recording": id, "name": name, "shape": each.kind, "numbers": each.numbers}
            for each in own
        ]
    return regions
