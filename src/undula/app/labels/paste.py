"""Blocks of cells that are pasted from a spreadsheet, into the table or onto a plate map."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from pathlib import PurePosixPath

from undula.app.labels.sheet import common_folder
from undula.app.labels.table import (
    MAX_COLUMNS,
    MAX_LABEL,
    OF_WHOLE_RECORDING,
    OFFERED_COLUMNS,
    Row,
    Table,
    checked_label,
    checked_text,
    wells_in,
)
from undula.io.names import recording_stem
from undula.io.tabular.cell_text import letters, tidy
from undula.io.tabular.column_roles import columns_meaning
from undula.io.tabular.csv_files import unguard
from undula.io.tabular.sheet import Sheet, SheetEntry
from undula.io.tabular.sheet_headers import LABELS, Conversion, calibrations_in, names_files
from undula.io.tabular.sheet_plates import UNNAMED_GRID, grids_in
from undula.model.errors import InputError, UndulaError
from undula.model.plates import plain_well, position_of, well_name
from undula.model.wording import counted, some_of
from undula.study.matching import RecordingIndex

Block = list[list[str]]
_Column = tuple[str, Conversion]

_FILE = "file"
_MAX_CELLS = 1_000_000
_MAX_NAMED = 20


def block_of(text: str) -> Block:
    """Return the cells in the clipboard's text, in rows of one length.

    Examples
    --------
    >>> block_of('N2\\t"5"" dish"\\r\\nunc-13\\r\\n')
    [['N2', '5" dish'], ['unc-13', '']]
    """
    # The text of a CSV file shows itself by its header. Otherwise a comma is part of a label.
    header = "" if "\t" in text else text.partition("\n")[0][:MAX_LABEL]
    of_csv = (each for each in ",;" if each in header and any(map(names_files, header.split(each))))
    separator = next(of_csv, "\t")
    try:
        rows = list(csv.reader(io.StringIO(text, newline=None), delimiter=separator, strict=True))
    except csv.Error:  # Google Sheets does not quote a cell that merely starts with a quote
        rows = [line.split(separator) for line in text.splitlines()]
    width = max(map(len, rows), default=0)
    if width > MAX_COLUMNS or width * len(rows) > _MAX_CELLS:
        raise UndulaError(f"The pasted block has {len(rows):,} rows of {width:,} cells: too many.")
    padded = (row + [""] * (max(width, 1) - len(row)) for row in rows)
    return [[tidy(unguard(cell)) for cell in row] for row in padded] or [[""]]


def pasted_in_table(
    table: Table, text: str, rows: Sequence[int], column: str, selected: tuple[int, int]
) -> tuple[Table, list[str]]:
    """Return the table with a block pasted in, and sentences on where its cells went.

    Parameters
    ----------
    rows, column
        The rows that the page shows from the first selected one down, and the first selected
        column, which may be ``file``.
    selected
        How many rows and columns are selected.
    """
    block, notes = block_of(text), []
    if top := _header_end(table, block):
        columns, block = _columns_in_header(table, block[top - 1]), block[top:]
        names = [own[0] for own in columns if own and own[0] not in (_FILE, "recording")]
        notes.append(f"The header chose the columns: {some_of(names, _MAX_NAMED)}.")
    else:
        key = 0 if column == _FILE else _column_of_files(table, block)
        block = block if key is not None else _repeated(block, selected)
        columns = _columns_from(table, column, key, len(block[0]))
    unplaced = (at for at, own in enumerate(columns) if own is None)
    if lost := sum(any(line[at] for line in block) for at in unplaced):
        notes.append(f"Left out {counted(lost, 'column')} with no place in the table.")

    lines = [{own[0]: line[at] for at, own in enumerate(columns) if own} for line in block]
    conversions = dict(filter(None, columns))
    if is_by_name := _FILE in conversions:
        targets = _rows_by_name(table, lines, notes)
    else:
        targets = {index: [line] for index, line in zip(rows, lines, strict=False)}
        if beyond := sum(any(line.values()) for line in lines[len(rows) :]):
            notes.append(f"Left out {counted(beyond, 'row')} below the end of the table.")
    changed = {at: _with_lines(table.rows[at], own, conversions) for at, own in targets.items()}
    how = "by file name" if is_by_name else "in order"
    summary = f"Pasted into {counted(len(changed), 'recording')}, {how}."
    return table.with_rows(changed), [summary, *notes]


def _header_end(table: Table, block: Block) -> int:
    """Return how many rows lie above the first row of labels: a header, and any title."""
    known = {letters(name) for name in (*table.columns, *OFFERED_COLUMNS)}

    def is_name(cell: str) -> bool:
        is_synonym = any(columns_meaning(name, [cell]) for name in LABELS)
        is_other_name = is_synonym or any(calibrations_in(cell))
        return letters(cell) in known or (is_other_name and len(block[0]) > 1)

    for at, row in enumerate(block[:-1][:5]):
        # A word such as "treatment" is a label if it comes again below.
        cells = [cell for i, cell in enumerate(row) if cell and cell != block[at + 1][i]]
        names = [cell for cell in cells if is_name(cell)]
        if len(cells) > 1 and any(map(names_files, cells)):
            return at + 1
        is_repeated = any(line[row.index(name)] == name for name in names for line in block[1:])
        if at == 0 and 2 * len(names) > sum(map(bool, row)) and not is_repeated:
            return 1
    return 0


def _columns_in_header(table: Table, header: list[str]) -> list[_Column | None]:
    files = [cell for cell in header if names_files(cell)]
    key = min(files, key=lambda cell: letters(cell) == "recording", default=None)
    typed = {*map(letters, header)}
    columns: list[_Column | None] = []
    for cell in header:
        own: _Column | None = None
        if cell == key or letters(cell) == "recording":
            own = (_FILE if cell == key else "recording", Conversion())
        elif letters(cell):
            own = table.column_called(cell)
            meanings = (name for name in LABELS if columns_meaning(name, [cell]))
            meant = table.column_called(next(meanings, cell))[0]
            is_free = meant in (*table.columns, "well") and letters(meant) not in typed
            own = (meant, own[1]) if is_free and own[0] not in table.columns else own
        if own and any(other and other[0] == own[0] for other in columns):
            raise UndulaError(f"Two pasted columns are both `{own[0]}`. Rename one of them.")
        columns.append(own)
    return columns


def _column_of_files(table: Table, block: Block) -> int | None:
    """Return the column in which most cells end as the recordings' files do."""
    suffixes = {entry.source.suffix.lower() for entry in table.entries} - {""}
    for at, cells in enumerate(zip(*block, strict=True)):
        count = sum(PurePosixPath(cell).suffix.lower() in suffixes for cell in cells)
        if len(block[0]) > 1 and 2 * count > sum(map(bool, cells)):
            return at
    return None


def _repeated(block: Block, selected: tuple[int, int]) -> Block:
    """Return a block repeated over a selection that is a multiple of its size."""
    (down, rows_left), (across, columns_left) = map(divmod, selected, (len(block), len(block[0])))
    down, across = (1 if rows_left else down), (1 if columns_left else across)
    return [row * across for row in block * down]


def _columns_from(table: Table, first: str, key: int | None, width: int) -> list[_Column | None]:
    start = 0 if first == _FILE else table.columns.index(first)
    names = iter(table.columns[start:])
    chosen = [_FILE if at == key else next(names, None) for at in range(width)]
    return [(name, Conversion()) if name else None for name in chosen]


def _rows_by_name(
    table: Table, lines: list[dict[str, str]], notes: list[str]
) -> dict[int, list[dict[str, str]]]:
    """Return the pasted lines of each row, and add notes on the names that found none."""
    find = _finder(table)
    by_distance: dict[int, dict[int, list[dict[str, str]]]] = defaultdict(lambda: defaultdict(list))
    unknown: dict[str, None] = {}
    ambiguous: dict[str, None] = {}
    name = ""
    for line in (each for each in lines if any(each.values())):
        # The wells of a plate may share a name that is typed once.
        name = line[_FILE] or (name if line.get("well") else "")
        found = find(name, line.get("recording", ""), line.get("position", ""))
        if not found:
            (ambiguous if found is None else unknown)[name or "(no name)"] = None
        for number, distance in found or []:
            by_distance[number][distance].append(line)
    if unknown:
        notes.append(f"No recording is called {some_of([*unknown], _MAX_NAMED)}.")
    if ambiguous:
        notes.append(f"Several are called {some_of([*ambiguous], _MAX_NAMED)}; add their folders.")
    if left := [row.name for number, row in enumerate(table.rows) if number not in by_distance]:
        notes.append(f"The block does not name {some_of(left)}.")
    # A line for a file goes before one for its folder.
    return {number: own[min(own)] for number, own in by_distance.items()}


def _finder(table: Table) -> Callable[[str, str, str], list[tuple[int, int]] | None]:
    """Return a function that gives the rows of a name, as a sheet's `file` is matched.

    Each row comes with its distance from what was named. An ambiguous name gives None.
    """
    sheet = Sheet(common_folder(table.entries) / "pasted", [])
    index = RecordingIndex(table.entries, sheet, trusts_ids=False)
    number_of = {entry.id: number for number, entry in enumerate(table.entries)}
    # What this page and the tables of results call a recording will do too.
    aliases: dict[str, set[int]] = defaultdict(set)
    for number, (row, entry) in enumerate(zip(table.rows, table.entries, strict=True)):
        for alias in (row.name, entry.id, recording_stem(entry.source.name)):
            aliases[alias].add(number)

    @cache
    def find(name: str, recording: str, position: str) -> list[tuple[int, int]] | None:
        if len(numbers := aliases.get(name, ())) == 1:
            return [(number, 0) for number in numbers]
        file = checked_text(name).strip('"').replace("\\", "/")
        row = SheetEntry(file=file, line=0, labels={"recording": recording, "position": position})
        try:
            matches = index.matches_of(row) if file else []
        except InputError:
            return None
        except OSError:  # a name that is too long for a file
            return []
        return [(number_of[match.entry.id], match.distance) for match in matches]

    return find


def _with_lines(row: Row, lines: list[dict[str, str]], conversions: dict[str, Conversion]) -> Row:
    """Return a row with its pasted line, or with a line for each of its wells."""
    by_well: dict[str, dict[str, str]] = {}
    for line in lines:
        cells = {
            column: checked_label(column, text, conversions[column])
            for column, text in line.items()
            if column not in (_FILE, "recording")
        }
        well = cells.pop("well", "") if len(lines) > 1 else ""
        if by_well.setdefault(well, cells) != cells:
            raise UndulaError(f"Two pasted rows describe {row.name}, differently. Keep one.")
    if plate := by_well.pop("", None):
        # A column in which wells differ is copied as a blank, which must not erase the map.
        row = row.with_cells({n: t for n, t in plate.items() if t or n not in row.well_values})
    if not by_well:
        return row
    wells = {plain_well(well): (well, own) for well, own in row.all_wells().items()}
    for typed, cells in by_well.items():
        own = {column: text for column, text in cells.items() if text or not plate}
        for well in wells_in(typed):
            name, before = wells.get(plain_well(well), (well, row.labels))
            wells[plain_well(well)] = name, {**before, **own}
    row = row.with_wells(dict(wells.values()))
    for column in row.well_values.keys() & OF_WHOLE_RECORDING:
        if len(values := row.well_values[column]) > 1:
            raise UndulaError(f"The pasted rows of {row.name} differ in `{column}`.")
        row = row.with_cells({column: next(iter(values))})
    return row


def pasted_on_plate(
    table: Table, text: str, column: str, shape: tuple[int, int], selected: Sequence[str]
) -> dict[str, dict[str, str]]:
    """Return the cells of each well in a pasted block.

    A grid with row letters and column numbers goes by those. Another block starts at the first
    `selected` well, or at A1 if it is as large as the plate.
    """
    block = block_of(text)
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for grid in grids_in(block):
        name = table.column_called(column if grid.label == UNNAMED_GRID else grid.label)[0]
        for well, label in grid.cells.items():
            cells[well][name] = checked_text(label)
    if cells:
        return cells
    positions = [position for well in selected if (position := position_of(well))] or [(0, 0)]
    (top, left), (bottom, right) = min(positions), max(positions)
    if (len(block), len(block[0])) == shape:
        top = left = 0
    else:
        block = _repeated(block, (bottom + 1 - top, max(right + 1 - left, 1)))
    if top + len(block) > shape[0] or left + len(block[0]) > shape[1]:
        raise UndulaError(
            f"The block of {len(block)} by {len(block[0])} cells does not fit on the plate from "
            f"{well_name(top, left)}. Choose another well or a larger plate."
        )
    for down, across in product(range(len(block)), range(len(block[0]))):
        cells[well_name(top + down, left + across)][column] = checked_text(block[down][across])
    return cells
