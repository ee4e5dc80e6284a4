"""The table of labels as it is read from any study sheet, and as it is written to ``study.csv``."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from undula.app.labels.table import USUAL_COLUMNS, Labels, Row, RowCache, Table
from undula.app.study import Study
from undula.io.names import WORKBOOK_SUFFIXES, is_hidden
from undula.io.sources import Source
from undula.io.stored.results_folder import Entry
from undula.io.tabular.cells import MAX_BYTES, MAX_CELLS, MAX_ROWS
from undula.io.tabular.csv_files import byte_order_mark, encode_rows
from undula.io.tabular.grid import grids
from undula.io.tabular.sheet import Sheet, SheetEntry, parse_stimuli, position_in
from undula.io.tabular.sheet_headers import names_files
from undula.io.tabular.sheet_plates import grids_in
from undula.model.errors import InputError, UndulaError
from undula.model.recording import Recording
from undula.model.wording import some_of
from undula.study.joining import joined_by_sheet
from undula.study.matching import match_rows

_SHEET_SUFFIXES = WORKBOOK_SUFFIXES | {".csv", ".tsv"}
_NOT_LABELS = ("file", "recording", "well")
_MAX_OFFERED = 20


def table_of(study: Study, sheet: Sheet | None) -> tuple[Table, list[str]]:
    """Return the labels that a run would give each recording, and remarks on the sheet."""
    columns = sheet.columns if sheet else USUAL_COLUMNS
    sheet = sheet or Sheet(study.sheet, [])
    stored = study.entries
    entries = _entries_of(joined_by_sheet(study.found, sheet).sources, stored)
    ids = {entry.id for entry in entries}
    away = [entry for entry in stored if entry.id not in ids]
    matches = match_rows(sheet, entries + away, is_own=sheet.path == study.sheet)

    rows = []
    used: set[int] = set()
    root = common_folder(entries)
    for entry in entries:
        own = matches.rows.get(entry.id, [])
        used.update(each.line for each in own)
        row = _blank_row(study, entry, root)
        described = own[0] if own else _as_stored(entry, study.store.relative(sheet.path))
        rows.append(_filled(row, described, sheet) if described else row)

    others, absent = [], []
    for each in sheet.entries:
        path = each.path(sheet.path)
        is_folder = os.path.isdir(path)  # noqa: PTH112
        if each.line not in used or is_folder:
            # A name that leads nowhere may be matched by its ending later, so it stays as typed.
            file = study.store.relative(path) if os.path.exists(path) else each.file  # noqa: PTH110
            others.append(_filled(Row(each.file, (file,)), each, sheet))
            absent += [] if each.line in used else [each.file]

    hidden = ("file", "recording", "plate_map", sheet.synonyms.get("well"))
    shown = tuple(name for name in columns if name not in hidden and not name.endswith(" (empty)"))
    everything = Table(shown, (*rows, *others), ()).with_rows(dict(enumerate((*rows, *others))))
    notes = [*sheet.notes, *(text for text in sheet.warnings if " are taken as " not in text)]
    if absent:
        notes.append(f"{sheet.path.name} also has rows for {some_of(absent)}, which are not here.")
    return Table(everything.columns, tuple(rows), tuple(entries), tuple(others)), notes


def common_folder(entries: Sequence[Entry]) -> Path:
    """Return the innermost folder that holds all these recordings, or the first if none does."""
    folders = {entry.source.parent for entry in entries}
    with suppress(ValueError):
        return Path(os.path.commonpath([*folders]))
    return min(folders, default=Path())


def _entries_of(sources: Sequence[Source], stored: Sequence[Entry]) -> list[Entry]:
    """Return the entry that each source has in the results, or a stand-in before its first run."""
    known = {(*entry.parts, entry.part): entry for entry in stored if not entry.is_displaced}
    entries = []
    for number, source in enumerate(sources):
        first = source.files[0]
        joined = [os.path.relpath(part, first.parent) for part in source.joined]
        recording = Recording(id=f"/{number}", source=str(first))
        new = Entry(recording=recording, joined=joined, part=source.part)
        entries.append(known.get((first, *source.joined, source.part), new))
    return entries


def _blank_row(study: Study, entry: Entry, root: Path) -> Row:
    source = entry.source
    name = (source.relative_to(root) if source.is_relative_to(root) else source).as_posix()
    if entry.part or entry.joined:
        name += f" ({entry.part or f'{len(entry.parts)} parts'})"
    files = tuple(map(study.store.relative, entry.parts))
    return Row(name, files, is_listed=False)


def _as_stored(entry: Entry, sheet_name: str) -> SheetEntry | None:
    """Return the labels that another sheet gave a recording, as they stay in force."""
    if entry.labelled_by in (None, "", sheet_name):
        return None
    return SheetEntry(
        file="",
        line=0,
        labels=entry.recording.labels,
        well_labels=entry.recording.well_labels,
        fps=entry.sheet.get("fps"),
        um_per_px=entry.sheet.get("um_per_px"),
        stimuli=entry.recording.stimuli,
    )


def _filled(row: Row, described: SheetEntry, sheet: Sheet) -> Row:
    """Return a row with what an entry of the sheet says."""
    numbers = {"fps": described.fps, "um_per_px": described.um_per_px}
    whole = {name: f"{number:.15g}" for name, number in numbers.items() if number}

    def cells_of(labels: Labels) -> dict[str, str]:
        # A column such as `Genotype` keeps its name, and is read as `strain` again.
        cells = {name: text for name, text in labels.items() if name not in _NOT_LABELS}
        for name, own in sheet.synonyms.items():
            if name in cells:
                cells[own] = cells.pop(name)
        if cells.get("stimuli") and described.stimuli:
            cells["stimuli"] = _stimuli_text(cells["stimuli"], described.stimuli)
        return cells | whole

    recording = described.labels.get("recording", "")
    row = replace(row, recording=recording, labels=cells_of(described.labels), is_listed=True)
    return row.with_wells({well: cells_of(own) for well, own in described.well_labels.items()})


def _stimuli_text(typed: str, stimuli: tuple[tuple[float, float], ...]) -> str:
    """Return the cell as it was typed, unless it means something else between commas."""
    with suppress(InputError):
        if parse_stimuli(typed) == stimuli:
            return typed
    return " ".join("-".join(f"{end:.15g}" for end in dict.fromkeys(span)) for span in stimuli)


def content_of(table: Table) -> bytes:
    """Return the table as CSV: a row per recording, or per well of one that has a plate map."""
    # A blank row would overrule an old row that still follows its video from another path.
    rows = [
        _identified(row, entry)
        for row, entry in zip(table.rows, table.entries, strict=True)
        if row.is_listed or row.wells or not table.others
    ]
    rows += table.others
    used = (name for row in rows for name in (*row.labels, *(["well"] if row.wells else [])))
    identity = ["recording"] if any(row.recording for row in rows) else []
    header = tuple(dict.fromkeys(("file", *identity, *table.columns, *used)))
    count = sum(len(row.files) * max(len(row.wells), 1) for row in rows)
    if count >= MAX_ROWS or (count + 1) * len(header) > MAX_CELLS:
        raise _too_large()
    lines = [*encode_rows([header]), *_lines(rows, header)]
    if sum(map(len, lines)) + len(lines) + 3 > MAX_BYTES:
        raise _too_large()
    return byte_order_mark(lines) + b"\n".join(lines) + b"\n"


def _too_large() -> UndulaError:
    return UndulaError(
        f"The sheet would have over {MAX_CELLS:,} cells or {MAX_BYTES // 10**6} MB. "
        "Remove columns, or split the study."
    )


def _identified(row: Row, entry: Entry) -> Row:
    """Return a row that names its recording among those of its file."""
    if not entry.part or row.recording:
        return row
    # Files that share a `recording` are joined, which those that share a position must not be.
    if not row.wells and position_in({"position": entry.part}, row.files[0]):
        is_named = position_in(row.labels, row.files[0])
        return row if is_named else replace(row, labels={**row.labels, "position": entry.part})
    return replace(row, recording=entry.part)


@RowCache
def _lines(row: Row, header: tuple[str, ...]) -> bytes:
    cells = ([own.get(name, "") for name in header] for own in _sheet_rows(row))
    return b"\n".join(encode_rows(cells))


def _sheet_rows(row: Row) -> Iterator[dict[str, str]]:
    for file in row.files if row.recording else row.files[:1]:
        shared = {**row.labels, "file": file, "recording": row.recording}
        for well, own in (row.wells or {"": {}}).items():
            yield {**shared, **own, "well": well}


def sheets_in(study: Study) -> list[Path]:
    """Return the files with the recordings that look like a study sheet or a plate map."""
    files = chain(study.folder.glob("*"), study.folder.glob("AuxiliaryFiles/**/*"))
    recordings = {source.files[0] for source in study.recordings}
    candidates = [
        file
        for file in sorted(files)
        if file.suffix.lower() in _SHEET_SUFFIXES
        and not is_hidden(file.name)
        and file not in (study.sheet, *recordings)
    ]
    return list(filter(_is_sheet, candidates[:_MAX_OFFERED]))


def _is_sheet(path: Path) -> bool:
    try:
        heads = [grid.head for grid in grids(path)]
    except InputError:  # it is offered, and choosing it gives the reason
        return path.is_file()
    cells = (cell for head in heads for row in head[:20] for cell in row[:200])
    return any(map(names_files, cells)) or any(any(grids_in(head)) for head in heads)
