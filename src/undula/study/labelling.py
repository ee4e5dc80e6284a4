"""Which sheet is in force, the labels that it gives, and the upkeep of ``study.csv``."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath

from undula.io.discovery import Found, find_sources
from undula.io.names import IMAGE_SUFFIXES, store_chunks
from undula.io.stored.results_folder import Entry, ResultsFolder, Settings
from undula.io.tabular.cell_text import letters
from undula.io.tabular.sheet import Sheet, SheetEntry, read_sheet, write_sheet
from undula.model.plates import plain_well
from undula.model.profiles import SAME_WORMS
from undula.model.recording import Recording
from undula.model.wording import some_of
from undula.study.fingerprints import file_hash
from undula.study.matching import Matches, is_from_elsewhere, normalised, row_hash, typed_names

_TIERPSY_FOLDERS = ("RawVideos", "MaskedVideos", "Results")


def sheet_in_force(folder: ResultsFolder, settings: Settings, given: Path | None) -> Sheet | None:
    """Read the sheet that was given, or else the one that the user last gave or edited."""
    if given is not None:
        path = given.expanduser().resolve()
    elif settings.sheet and file_hash(folder.study) in ("", settings.study_seen):
        path = (folder.path / settings.sheet).resolve()
    else:
        path = folder.study
    if given is None and not path.is_file():
        return None
    # The rows that Undula adds to study.csv are blank, and belong to no block.
    sheet = read_sheet(path, fill_down=path != folder.study)
    settings.sheet = "" if path == folder.study else folder.relative(path)
    return sheet


def sources_of(sheet: Sheet, *, stills: bool) -> Found:
    """Find the recordings that a sheet names, for a run that was given no other input."""
    listing = cache(_listing)
    paths = [_as_store(_on_disk(row, sheet.path, listing)) for row in sheet.entries]
    if stills:
        return find_sources(paths, stills=True)
    # One image stands for the sequence that it starts; several of a sequence are each meant alone.
    images = {path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file()}
    found = find_sources([path for path in paths if path not in images])
    beside = (
        file
        for parent in sorted({image.parent for image in images})
        for file in parent.iterdir()
        if file.suffix.lower() in IMAGE_SUFFIXES
    )
    known = {source.files[0] for source in found.sources}
    for source in find_sources(beside).sources:
        named = [file for file in source.files if file in images]
        whole = [source] if named == [source.files[0]] else find_sources(named, stills=True).sources
        found.sources += [each for each in whole if each.files[0] not in known]
    return found


def _as_store(path: Path) -> Path:
    """Return a Loopbio store's file for its folder, so that a screen gets no note per folder."""
    store = path / "metadata.yaml"
    return store if os.path.isfile(store) and store_chunks(store) else path  # noqa: PTH113


def _listing(folder: Path) -> dict[str, list[Path]]:
    """Return a folder's files under each of their `typed_names`."""
    files = defaultdict(list)
    with suppress(OSError):
        for file in folder.iterdir():
            for name in typed_names(file):
                files[name].append(file)
    return files


def _on_disk(
    row: SheetEntry, sheet: Path, listing: Callable[[Path], dict[str, list[Path]]]
) -> Path:
    """Return the file that a row means, if it has another computer's path or is typed loosely."""

    def spelled(path: Path) -> Path | None:
        if os.path.exists(path):  # noqa: PTH110
            return path
        folder = spelled(path.parent) if path.parent != path else None
        alike = listing(folder).get(normalised(path.name), []) if folder else []
        return next((file for file in alike if file.name == path.name or len(alike) == 1), None)

    paths = [row.path(sheet)]
    if is_from_elsewhere(row, sheet):
        names = PurePosixPath(row.file).parts[1:]
        paths += [sheet.parent.joinpath(*names[start:]) for start in range(len(names))]
    else:
        # tierpsytools keeps its tables in AuxiliaryFiles, or in a day's folder within that.
        projects = sheet.parents[:3]
        paths += [
            project / folder / row.file for folder in _TIERPSY_FOLDERS for project in projects
        ]
    return next(filter(None, map(spelled, paths)), paths[0])


def labels_of(recording: Recording, well: str) -> dict[str, str]:
    """Return the labels of one well, or of the whole recording if `well` is empty."""
    if not well:
        return recording.labels
    plain = plain_well(well)
    mapped = (own for name, own in recording.well_labels.items() if plain_well(name) == plain)
    # What the mapped wells share, such as a strain, need not hold for a well outside the map.
    labels = next(mapped, {} if recording.well_labels else recording.labels) | {"well": well}
    if recording.bad_wells:
        labels["is_bad_well_in_tierpsy"] = str(well in recording.bad_wells)
    return labels


def planes_in_labels(labels: Mapping[str, str]) -> dict[str, str | int]:
    """Return the `channel` and `z_plane` that a recording's labels choose."""
    cells = {letters(name): text for name, text in labels.items()}
    planes: dict[str, str | int] = {}
    # A spreadsheet may save the number 2 as 2.0.
    channel, z_plane = (cells.get(name, "").removesuffix(".0") for name in ("channel", "zplane"))
    if channel:
        planes["channel"] = channel
    if z_plane.isdecimal():
        planes["z_plane"] = int(z_plane)
    return planes


def replicate_labels(entry: Entry, well: str) -> dict[str, str]:
    """Return the labels of a table's row: the sheet's, and any other recording of its worms."""
    same_worms = {SAME_WORMS: entry.same_worms_as} if entry.same_worms_as else {}
    return labels_of(entry.recording, well) | same_worms


def labels_in_table(
    recording: str, labels: Mapping[str, str], *, reserved: Collection[str] = ()
) -> dict[str, str]:
    """Return a row's id and labels, renaming any label that a column of Undula's would hide."""
    row = {"recording": recording}
    for name, text in labels.items():
        is_hidden = name in ("recording", "length_unit") or name in reserved
        row[f"sheet_{name}" if is_hidden else name] = text
    return row


def apply_sheet(
    folder: ResultsFolder,
    sheet: Sheet,
    matches: Matches,
    entries: Sequence[Entry],
    *,
    given_with: Collection[str],
) -> list[str]:
    """Label the recordings. Return the ids of those that lose their labels with their rows.

    Parameters
    ----------
    given_with
        The ids of the inputs, if this command was given the sheet too: it then applies to them all.
    """
    name = folder.relative(sheet.path)
    labelled = [entry for entry in entries if entry.labelled_by and entry.recording.labels]
    before = Counter(entry.labelled_by for entry in labelled)
    again = Counter(entry.labelled_by for entry in labelled if entry.id in matches.rows)
    # A sheet that lists most of another's recordings is a new version of it, not another day's.
    versions = {name, *(other for other, count in again.items() if 2 * count > before[other])}
    deleted = []
    for entry in entries:
        if rows := matches.rows.get(entry.id):
            apply_row(entry, rows[0])
            # A blank row changes nothing, so that runs which share a folder need not take turns.
            if entry.labelled_by is not None or not _is_blank(entry):
                entry.labelled_by, entry.rows = name, [row_hash(sheet, row) for row in rows]
        elif entry.labelled_by in versions or (entry.id in given_with and entry.labelled_by != ""):
            entry.labelled_by, entry.rows = "", []
            if entry.id not in matches.taken_over:
                if entry.recording.labels or entry.recording.well_labels:
                    deleted.append(entry.id)
                # Its scale stays, or the study would have lengths in two units.
                entry.recording = replace(entry.recording, labels={}, well_labels={}, stimuli=())
    return deleted


def sheet_warnings(
    sheet: Sheet,
    matches: Matches,
    deleted: list[str],
    unlisted: Sequence[Entry],
    failed_files: Collection[str],
) -> Iterator[str]:
    """Yield warnings about a sheet, and about where it does not fit the recordings."""
    name = sheet.path.name
    yield from sheet.warnings
    unused = [row.file for row in matches.unused if str(row.path(sheet.path)) not in failed_files]
    if unused:
        yield f"{name} names files that are not in this study: {some_of(unused)}."
    if deleted:
        yield f"{name} no longer lists {some_of(deleted)}, which no test will include."
    if matches.withheld:
        id, earlier = next(iter(matches.withheld.items()))
        yield (
            f"Row {earlier.row.line} of {name} was written for {earlier.entry.id}, an earlier "
            f"video of that name, so it does not label {some_of(list(matches.withheld))}. Change "
            f"the row, or add one that has {id} as its `recording`."
        )
    if matches.renamed:
        yield (
            f"The files of {some_of(matches.renamed)} now have names that {name} gave to other "
            "videos. Each video keeps its own labels. To relabel one, put its id under "
            "`recording` in the row that should describe it."
        )
    reported = {*deleted, *matches.withheld}
    unlabelled = [e.id for e in unlisted if not e.recording.labels and e.id not in reported]
    if unlabelled:
        yield f"{name} gives no labels for {some_of(unlabelled)}."
    id_of_line = {row.line: id for id, rows in matches.rows.items() for row in rows}
    for part_rows in sheet.split_recordings:
        ids = sorted({id_of_line[row.line] for row in part_rows if row.line in id_of_line})
        if len(ids) > 1:
            yield (
                f"{name} joins {some_of(ids)}, but they are still separate recordings. "
                "`undula run` joins videos, stacks and sequences."
            )


def _is_blank(entry: Entry) -> bool:
    own = entry.recording
    has_values = own.labels or own.well_labels or own.stimuli or entry.sheet
    return not has_values and own.ventral_side == "unknown"


def apply_row(entry: Entry, row: SheetEntry) -> None:
    """Give a recording the labels, calibration and stimuli of a sheet's row."""
    values = {name: value for name in ("fps", "um_per_px") if (value := getattr(row, name))}
    # An option from an earlier command yields to a value entered in the sheet since then.
    for name, _ in values.items() - entry.sheet.items():
        entry.options.pop(name, None)
    entry.sheet = values
    labels, well_labels = row.at_position(entry.part).labels_for(entry.id)
    entry.recording = replace(
        entry.recording,
        labels=labels,
        well_labels=well_labels,
        stimuli=row.stimuli,
        ventral_side=row.ventral_side,
    )


def keep_study_file(
    folder: ResultsFolder,
    settings: Settings,
    entries: Sequence[Entry],
    unlisted: Sequence[Entry],
    *,
    hash_as_read: str,
) -> None:
    """Bring ``study.csv`` up to date. Once a person has written in it, rows are only added.

    A change that a person made since the command read the file is left for the next command.
    """
    present = file_hash(folder.study)
    if present not in ("", hash_as_read, folder.read_settings().study_seen):
        settings.study_seen = hash_as_read
        return
    if present in ("", settings.study_written):
        write_sheet(folder.study, _rows(folder, entries))
        settings.study_written = file_hash(folder.study)
    elif unlisted and not settings.sheet:
        write_sheet(folder.study, _rows(folder, unlisted), append=True)
    settings.study_seen = file_hash(folder.study)


def _rows(folder: ResultsFolder, entries: Sequence[Entry]) -> list[dict[str, str]]:
    return [
        labels
        | {name: repr(value) for name, value in entry.sheet.items()}
        | {"file": folder.relative(file), "recording": entry.id}
        for entry in entries
        for file in entry.parts
        for labels in entry.recording.well_labels.values() or [entry.recording.labels]
    ]
