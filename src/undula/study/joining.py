"""Videos in several files: those that the rows of a sheet join, and those that they keep apart."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from undula.io.discovery import Found
from undula.io.sources import JOINABLE, Source, joined_source
from undula.io.stored.results_folder import Entry
from undula.io.tabular.sheet import Sheet, SheetEntry, differences
from undula.model.errors import InputError
from undula.model.recording import Recording
from undula.model.wording import some_of
from undula.study.labelling import sources_of
from undula.study.matching import RecordingIndex


def joined_by_sheet(found: Found, sheet: Sheet) -> Found:
    """Join the files whose rows share a `recording`, and separate those whose rows differ."""
    if not sheet.split_recordings and not any(source.joined for source in found.sources):
        return found
    pieces = {source: source.parts() for source in found.sources if source.kind in JOINABLE}
    rows = _rows_of([piece for own in pieces.values() for piece in own], sheet)
    piece_of = {row.line: piece for piece, own in rows.items() for row in own}
    result = Found([], [*found.errors], [*found.notes])
    taken: set[Source] = set()
    # A video that is joined by its files' names may have gained a part since its rows were written.
    growing = {
        tuple(own[:count])
        for own in pieces.values()
        if (count := sum(piece in rows for piece in own)) < len(own)
    }
    for part_rows in sheet.split_recordings:
        given = tuple(piece_of.get(row.line) for row in part_rows)
        if any(given) and given not in growing:
            parts = [piece_of.get(row.line) or _on_disk(row, sheet) for row in part_rows]
            taken.update(filter(None, parts))
            try:
                result.sources.append(_joined(part_rows, parts, sheet.path))
            except InputError as error:
                result.errors.append(error)
    for source in found.sources:
        own = [piece for piece in pieces.get(source, [source]) if piece not in taken]
        described = [rows[piece][-1] for piece in own if piece in rows]
        is_whole = len(own) == len(source.joined) + 1
        is_one = is_whole and not any(differences(described[0], row) for row in described[1:])
        result.sources += [source] if is_one else own
    return result


def _rows_of(sources: Sequence[Source], sheet: Sheet) -> dict[Source, list[SheetEntry]]:
    """Return the rows that name each source itself, and not a folder of several."""
    entries = [
        Entry(recording=Recording(id=str(number), source=str(source.files[0])))
        for number, source in enumerate(sources)
    ]
    index, rows = RecordingIndex(entries, sheet, trusts_ids=False), defaultdict(list)
    for row in sheet.entries:
        if len(matches := index.matches_of(replace(row, labels={}))) == 1:
            rows[sources[int(matches[0].entry.id)]].append(row)
    return dict(rows)


def _on_disk(row: SheetEntry, sheet: Sheet) -> Source | None:
    """Return the file of a row that was not among the inputs."""
    alone = replace(sheet, entries=[row])
    pieces = [
        piece for source in sources_of(alone, stills=False).sources for piece in source.parts()
    ]
    return next(iter(_rows_of(pieces, alone)), None)


def _joined(part_rows: Sequence[SheetEntry], parts: Sequence[Source | None], sheet: Path) -> Source:
    name, kinds = part_rows[0].labels["recording"], {part.kind for part in parts if part}
    for row, part in zip(part_rows, parts, strict=True):
        if part is None:
            cause = f"it is a part of {name}, but there is no such video, stack or sequence"
            raise InputError(row.path(sheet), cause, f"Put it back, or delete row {row.line}")
    if len(kinds) > 1:
        cause = f"the parts of {name} are of different kinds ({', '.join(sorted(kinds))})"
        raise InputError(sheet, cause, "Give each kind a `recording` of its own")
    return joined_source([*dict.fromkeys(filter(None, parts))], name)


def joining_notes(entries: Sequence[Entry]) -> list[str]:
    """Return a sentence on the recordings that are made of several files, if any."""
    if not (joined := [entry for entry in entries if entry.joined]):
        return []
    names = some_of([part.name for part in joined[0].parts])
    others = f", and likewise for {len(joined) - 1:,} more" if joined[1:] else ""
    return [f"{names} are the parts of one recording, {joined[0].id}{others}."]
