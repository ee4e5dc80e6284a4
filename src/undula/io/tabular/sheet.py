"""The study sheet: a `file` column, and any labels."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from undula.io.names import MICROSCOPE_SUFFIXES, TIFF_SUFFIXES, natural_key
from undula.io.tabular.cell_text import (
    NO_VALUE,
    cell_error,
    letters,
    number_in,
    tidy,
)
from undula.io.tabular.cells import (
    Cells,
    NamedRow,
    columns_of,
    named_rows,
    read_cells,
    set_columns,
)
from undula.io.tabular.csv_files import write_cells
from undula.io.tabular.labels import (
    days_of,
    doses_in_mixed_units,
    filled_down,
    one_spelling,
    wells_by_row_and_column,
)
from undula.io.tabular.sheet_files import check_files, join_folders
from undula.io.tabular.sheet_headers import COLUMNS, Conversion, Header, is_file_header, names_files
from undula.io.tabular.sheet_plates import (
    add_phases,
    check_rotations,
    grids_in,
    read_plate_map,
    take_printed_names,
    with_a_row_per_well,
    without_unrecorded_wells,
)
from undula.model.errors import InputError
from undula.model.label_names import kind_of, words_of
from undula.model.plates import plain_well
from undula.model.recording import VentralSide
from undula.model.wording import counted, some_of

_SIDES: dict[str, VentralSide] = {
    "": "unknown",
    "unknown": "unknown",
    "clockwise": "clockwise",
    "cw": "clockwise",
    "anticlockwise": "anticlockwise",
    "counterclockwise": "anticlockwise",
    "ccw": "anticlockwise",
    "acw": "anticlockwise",
}
_UNITS = {"fps": "fps|hz", "um_per_px": "[uμ]m(?:/px|/pixel)?", "stimuli": "s"}
_DASHES = frozenset("-–—")
_WHOLE_RECORDING = ("fps", "um_per_px", "stimuli", "ventral_side")
_MOMENTS = frozenset({"start", "end", "timestamp", "datetime"})
_NEVER_FILLED = ("file", "well", "stimuli")


@dataclass(frozen=True, kw_only=True)
class SheetEntry:
    """What a sheet says about one file, in one row or in a row per well."""

    file: str
    line: int
    labels: dict[str, str] = field(default_factory=dict)
    well_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    fps: float | None = None
    um_per_px: float | None = None
    stimuli: tuple[tuple[float, float], ...] = ()
    ventral_side: VentralSide = "unknown"

    def path(self, sheet: Path) -> Path:
        """Return the file that this entry names."""
        # Path.expanduser fails on a name that merely starts with a tilde.
        return (sheet.parent / os.path.expanduser(self.file)).resolve()  # noqa: PTH111

    def at_position(self, position: str) -> "SheetEntry":
        """Return the entry with only the wells that a stage position of its file shows.

        Those are the wells with that `position`, or else the one that it is named after.
        """
        if not (position and self.well_labels and _may_hold_positions(self.file)):
            return self
        stated = {well: position_in(own, self.file) for well, own in self.well_labels.items()}
        if any(stated.values()):
            shown = [well for well in stated if stated[well].casefold() == position.casefold()]
        else:
            named = plain_well(re.split(r"(?<=\d)\D", position)[0])  # as in B2-Site_0
            shown = [well for well in stated if plain_well(well) == named] or [*stated]
        wells = {well: self.well_labels[well] for well in shown}
        return replace(self, labels=_shared(wells.values()), well_labels=wells)

    def labels_for(self, id: str) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
        """Return its labels and those of its wells, less a `recording` that repeats this id."""

        def without_id(labels: dict[str, str]) -> dict[str, str]:
            return {
                name: text for name, text in labels.items() if (name, text) != ("recording", id)
            }

        wells = {well: without_id(labels) for well, labels in self.well_labels.items()}
        return without_id(self.labels), wells


@dataclass(frozen=True)
class Sheet:
    """A study sheet.

    Attributes
    ----------
    warnings, notes
        Sentences about what in it looks unintended, and about how it was read.
    split_recordings
        The entries of each recording that it joins from several files, in order.
    columns
        The names of its columns, empty ones too.
    synonyms
        For each label that another column stands for, the name of that column.
    """

    path: Path
    entries: list[SheetEntry]
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    split_recordings: list[list[SheetEntry]] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    synonyms: dict[str, str] = field(default_factory=dict)


def read_sheet(path: Path, *, fill_down: bool = True) -> Sheet:
    """Read a study sheet from CSV or .xlsx. Labels stay text, less the spaces around them.

    Parameters
    ----------
    fill_down
        Take a label that is typed only on the first row of its block for the whole block.
    """
    plate_map = read_plate_map(path)
    cells = _read(path, has_grids=bool(plate_map))
    header = Header(cells)
    rows = named_rows(path, cells, header.name_of)
    rows = [row for row in rows if not _DASHES.issuperset(row.cells.values())]
    for row in rows:
        row.cells.update(
            {n: row.cells[own] for n, own in header.synonyms.items() if own in row.cells}
        )
    warnings: list[str] = []
    if header.is_of_tierpsytools:
        rows, warnings = without_unrecorded_wells(path, rows)
    if len({row.cells.get("file") for row in rows}) < len(rows):
        set_columns(rows, wells_by_row_and_column(columns_of(rows)))
    check_files(path, rows)
    # In a table that a program wrote, a blank cell is never one that was left to save typing.
    if fill_down and not header.is_of_tierpsytools:
        warnings += _fill_down(path, rows)
    join_folders(path, rows)
    take_printed_names(rows)
    rows = with_a_row_per_well(path, rows, plate_map)
    check_rotations(path, rows)
    add_phases(rows, from_names=header.is_of_tierpsytools)
    near_duplicates = _unite_spellings(path, rows, header)
    warnings += _unite_days(path, rows) + near_duplicates
    if header.without_unit:
        warnings.append(
            f"{path.name}: `{header.without_unit[0]}` names no unit, so it is only a label. "
            "If it calibrates the videos, head it `um_per_px` or `fps`."
        )
    parser = _Parser(path, cells.separator == ";", header.conversions)
    entries = [_entry(parser, own) for own in _by_recording(rows)]
    joined, unjoined = _split_recordings(path, entries)
    notes = _taken_as(path, cells, header)
    columns = [header.name_of(cell) for cell in cells.rows[cells.header] if tidy(cell)]
    return Sheet(path, entries, warnings + unjoined, notes, joined, columns, header.synonyms)


def entries_of_frame(labels: pd.DataFrame) -> dict[str, SheetEntry]:
    """Read a data frame as a sheet whose `recording` column takes the place of `file`."""
    by_recording = defaultdict(list)
    for line, row in enumerate(labels.to_dict("records"), 1):
        name = str(row.pop("recording"))
        texts = {str(key): str(value).strip() for key, value in row.items() if pd.notna(value)}
        cells = {key: text for key, text in texts.items() if text}
        by_recording[name].append(NamedRow(line=line, cells=cells | {"file": name}))
    parser = _Parser(Path("labels"), decimal_comma=False)
    for name, rows in by_recording.items():
        by_recording[name] = with_a_row_per_well(parser.path, rows, {})
        check_rotations(parser.path, by_recording[name])
    return {name: _entry(parser, rows) for name, rows in by_recording.items()}


def write_sheet(path: Path, rows: list[dict[str, str]], *, append: bool = False) -> None:
    """Write rows under the usual columns, or add them below those of an existing CSV sheet."""
    cells = _read(path) if append else Cells([list(COLUMNS)])
    typed = cells.rows[cells.header]
    header = Header(cells)
    names = [*map(header.name_of, typed)]
    for row in (rows := [*map(dict, rows)]):
        for name, own in header.synonyms.items():
            if name in row:
                row[own] = row.pop(name)
        for name, conversion in header.conversions.items():
            if name in row:
                row[name] = repr(conversion.to_typed(float(row[name])))
    for name in dict.fromkeys(name for row in rows for name in row if name not in names):
        typed.append(name)
        names.append(name)
    added = [[row.get(name, "") for name in names] for row in rows]
    write_cells(path, cells.rows + added, separator=cells.separator)


def differences(first: SheetEntry, second: SheetEntry) -> list[str]:
    """Return the columns in which two entries contradict each other, apart from remarks."""
    shared = [name for name in first.labels if name in second.labels and not _is_remark(name)]
    names = [name for name in shared if first.labels[name] != second.labels[name]]
    for name in ("fps", "um_per_px"):
        if len({getattr(first, name), getattr(second, name)} - {None}) > 1:
            names.append(name)
    return names


def _is_remark(name: str) -> bool:
    """Return whether a column is about single files, and says nothing of the design."""
    is_of_part = name == "part" or not _MOMENTS.isdisjoint(words_of(name))
    return is_of_part or (kind_of(name) == "remark" and name not in _WHOLE_RECORDING)


def _read(path: Path, *, has_grids: bool = False) -> Cells:
    # A title above the header may be a word such as "Videos".
    cells = read_cells(path, is_file_header) or read_cells(path, names_files)
    if has_grids and cells is None:  # grids alone describe every recording in their folder
        return Cells([["file"], ["."]])
    if cells is None:
        cause = "it has no `file` column and no grid of wells"
        raise InputError(path, cause, "Name each row's video under the header `file`")
    for grid in list(grids_in(cells.rows)) if has_grids else ():
        for index in (each for each in grid.rows if each != cells.header):
            row = cells.rows[index]
            cells.rows[index] = ["" if at in grid.columns else cell for at, cell in enumerate(row)]
    return cells


def _taken_as(path: Path, cells: Cells, header: Header) -> list[str]:
    """Return a sentence on the columns whose meaning was read from other words."""
    meanings = {cell: header.name_of(cell) for cell in cells.rows[cells.header]}
    taken = {
        cell: name
        for cell, name in meanings.items()
        if name in COLUMNS and letters(cell) != letters(name)
    }
    taken |= {own: name for name, own in header.synonyms.items()}
    listed = ", ".join(f"`{tidy(cell)}` as `{name}`" for cell, name in taken.items())
    return [f"{path.name}: taken {listed}."] if taken else []


def _fill_down(path: Path, rows: list[NamedRow]) -> list[str]:
    """Give the rows of each block the labels that were typed only on its first row."""
    columns = columns_of(rows)
    names = [name for name in columns if name not in _NEVER_FILLED and not _is_remark(name)]
    filled, warnings = filled_down({name: columns[name] for name in names})
    set_columns(rows, filled)
    return [f"{path.name}: {warning}" for warning in warnings]


def position_in(labels: Mapping[str, str], file: str) -> str:
    """Return the stage position that a row names, if its file is one that can hold several."""
    cells = (text for name, text in labels.items() if letters(name) == "position")
    return next(cells, "") if _may_hold_positions(file) else ""


def _may_hold_positions(file: str) -> bool:
    return Path(file).suffix.lower() in MICROSCOPE_SUFFIXES | TIFF_SUFFIXES


def _by_recording(rows: list[NamedRow]) -> list[list[NamedRow]]:
    """Group rows by file, and by `recording` if a table, or a name that was reused, has several."""
    by_file = defaultdict(list)
    for row in rows:
        by_file[row.cells["file"]].append(row)
    groups: list[list[NamedRow]] = []
    for file, own in by_file.items():
        by_name = defaultdict(list)
        # The rows of distinct wells stay together, as only the file shows if it has positions.
        are_wells = len({row.cells.get("well") for row in own} - {None}) == len(own)
        for row in own:
            position = "" if are_wells else position_in(row.cells, file)
            by_name[row.cells.get("recording") or position].append(row)
        groups += [own] if are_wells and len(by_name) == len(own) else by_name.values()
    return groups


def _split_recordings(
    path: Path, entries: list[SheetEntry]
) -> tuple[list[list[SheetEntry]], list[str]]:
    """Return the files that share a `recording` and all labels, and a warning if some differ."""
    by_name = defaultdict(list)
    for entry in entries:
        if "recording" in entry.labels:
            by_name[entry.labels["recording"]].append(entry)
    joined, warnings = [], []
    for name, own in by_name.items():
        if len({entry.file for entry in own}) == 1:
            continue
        if differing := [column for entry in own for column in differences(own[0], entry)]:
            warnings.append(
                f"{path.name}: the files of the `recording` {name!r} differ in "
                f"`{differing[0]}`, so they are not joined as one recording."
            )
        else:
            joined.append(sorted(own, key=lambda entry: natural_key(entry.labels.get("part", ""))))
    return joined, warnings[:1]


def _unite_days(path: Path, rows: list[NamedRow]) -> list[str]:
    """Give a day one spelling if it has several, as with a time of day, since days are blocks."""
    dated = [row.cells for row in rows if "day" in row.cells]
    days = days_of(cells["day"] for cells in dated)
    if len(distinct := {*days.values()}) == len(days):
        return []
    for cells in dated:
        cells["day"] = days[cells["day"]]
    return [
        f"{path.name}: the {len(days):,} spellings of `day` mean {counted(len(distinct), 'day')}."
    ]


def _entry(parser: "_Parser", rows: list[NamedRow]) -> SheetEntry:
    path, file = parser.path, rows[0].cells["file"]
    by_well: dict[str, NamedRow] = {}
    for row in rows:
        earlier = by_well.setdefault(plain_well(row.cells.get("well", "")), row)
        if earlier is not row and earlier.cells | {"well": ""} != row.cells | {"well": ""}:
            raise InputError(
                path,
                f"rows {earlier.line} and {row.line} both describe {file}, differently",
                "Keep one row per file, or per `well` of a file",
            )

    def one_value(name: str) -> tuple[int, str]:
        cells = ((row.cells.get(name, "").casefold(), row.line) for row in rows)
        stated = {text: line for text, line in cells if text not in NO_VALUE}
        if len(stated) > 1:
            cause = f"the rows of {file} differ in `{name}` ({some_of([*map(repr, stated)])})"
            raise InputError(path, cause, "Make them the same")
        text, line = next(iter(stated.items()), ("", 0))
        return line, text

    def labels_of(row: NamedRow) -> dict[str, str]:
        return {k: v for k, v in row.cells.items() if k not in ("file", "fps", "um_per_px")}

    # A row without a well describes the whole plate, and so does what all the wells share.
    plate = labels_of(by_well.pop("")) if "" in by_well else {}
    wells = {row.cells["well"]: plate | labels_of(row) for row in by_well.values()}
    fps, scale, stimuli, side = map(one_value, _WHOLE_RECORDING)
    return SheetEntry(
        file=file,
        line=rows[0].line,
        labels=_shared(wells.values()) | plate,
        well_labels=wells,
        fps=parser.positive("fps", *fps),
        um_per_px=parser.positive("um_per_px", *scale),
        stimuli=parser.stimuli(*stimuli),
        ventral_side=parser.side(*side),
    )


def _shared(wells: Collection[dict[str, str]]) -> dict[str, str]:
    """Return the labels that all the wells have in common."""
    first = next(iter(wells), {})
    return {n: text for n, text in first.items() if all(own.get(n) == text for own in wells)}


def parse_stimuli(text: str) -> tuple[tuple[float, float], ...]:
    """Return the starts and ends in text that is written as in a sheet's `stimuli` column."""
    return _Parser(Path(), decimal_comma=False).stimuli(0, text.casefold())


def checked_cell(column: str, text: str, conversion: Conversion) -> str:
    """Return one cell as it can be stored, or raise the error that reading its sheet would."""
    parser, folded = _Parser(Path(), False, {column: conversion}), text.casefold()
    if column in _WHOLE_RECORDING and folded in NO_VALUE:
        return ""
    if column in ("fps", "um_per_px"):
        return f"{parser.positive(column, 0, folded):.15g}"
    if column == "stimuli":
        parser.stimuli(0, folded)
    elif column == "ventral_side":
        parser.side(0, folded)
    elif column == "rotation":
        check_rotations(Path(), [NamedRow(0, {"file": "", "well": "A1", column: text})])
    return text


@dataclass(frozen=True)
class _Parser:
    """Reads the few cells that are not mere labels."""

    path: Path
    decimal_comma: bool
    conversions: dict[str, Conversion] = field(default_factory=dict)

    def _number(self, column: str, line: int, text: str) -> float:
        unit = _UNITS[column]
        return number_in(self.path, column, line, text, unit=unit, decimal_comma=self.decimal_comma)

    def positive(self, column: str, line: int, text: str) -> float | None:
        if text and not 0 < self._number(column, line, text) < math.inf:
            raise cell_error(
                self.path, column, line, text, "Give a number above 0, or leave it empty"
            )
        conversion = self.conversions.get(column, Conversion())
        return conversion.from_typed(self._number(column, line, text)) if text else None

    def stimuli(self, line: int, text: str) -> tuple[tuple[float, float], ...]:
        spans = []
        tight = re.sub(r" ?[-–—−] ?", "-", " ".join(text.split())).replace(" s", "s")
        # 10,20 and 10,20,30 are lists of taps, but 10,5 is one number.
        if re.fullmatch(r"[\d.]+(,[\d.]+)+", tight):
            first, second, *others = (self._number("stimuli", line, n) for n in tight.split(","))
            if others or (first < second and not self.decimal_comma):
                tight = tight.replace(",", " ")
        for span in filter(None, re.split(r",? |;", tight)):
            ends = [self._number("stimuli", line, end) for end in span.split("-")]
            if len(ends) > 2 or not 0 <= ends[0] <= ends[-1] < math.inf:
                remedy = "Give starts and ends in seconds, as in 420-425 485-490, or taps, as 10 20"
                raise cell_error(self.path, "stimuli", line, text, remedy)
            spans.append((ends[0], ends[-1]))
        return tuple(sorted(spans))

    def side(self, line: int, text: str) -> VentralSide:
        if (side := _SIDES.get(re.sub(r"[-_ ]", "", text))) is None:
            remedy = "Give clockwise, anticlockwise or unknown"
            raise cell_error(self.path, "ventral_side", line, text, remedy)
        return side


def _unite_spellings(path: Path, rows: list[NamedRow], header: Header) -> list[str]:
    """Give each label one spelling, and say which labels are nearly the same."""
    columns, warnings = columns_of(rows), []
    doses = doses_in_mixed_units(columns)
    set_columns(rows, doses)
    for name, cells in (columns | doses).items():
        if name not in ("file", "well", *_WHOLE_RECORDING):
            labels, notes = one_spelling(name, cells)
            if any(cell != label for cell, label in labels.items()):
                set_columns(rows, {name: [labels[cell] for cell in cells]})
            if name not in header.synonyms.values():
                warnings += [f"{path.name}: {note}" for note in notes]
    return sorted(warnings)
