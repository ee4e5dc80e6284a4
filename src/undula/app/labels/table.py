"""The labels of a study as a table with a row per recording, and the changes to it.

Tables and rows are never changed in place, so an earlier table can be kept for undoing.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Generic, Self, TypeVar

from undula.io.stored.results_folder import Entry
from undula.io.tabular.cell_text import letters, tidy
from undula.io.tabular.cells import Cells
from undula.io.tabular.sheet import checked_cell
from undula.io.tabular.sheet_headers import Conversion, Header
from undula.model.errors import InputError, UndulaError
from undula.model.label_names import is_flagged
from undula.model.plates import plain_well, position_of, well_name, wells_in_range

USUAL_COLUMNS = ("strain", "treatment", "dose", "day", "plate")
"""The columns of a new table."""

OF_WHOLE_RECORDING = ("fps", "um_per_px", "stimuli", "ventral_side", "rotation")
"""The columns that cannot differ between the wells of a recording."""

OFFERED_COLUMNS = (*USUAL_COLUMNS, "age", "worm", "well", "phase", "exclude", *OF_WHOLE_RECORDING)
MAX_COLUMNS = 200
MAX_LABEL = 2500
MAX_WELLS = 1536

Labels = Mapping[str, str]
_Result = TypeVar("_Result")

_RESERVED = ("file", "recording", "plate_map")
_BAD_WELL = "is_bad_well"


@dataclass(frozen=True, eq=False)
class Row:
    """What the sheet says about one recording.

    Attributes
    ----------
    name
        What the page calls it.
    files
        Its cells under `file`: several if the sheet joins them.
    recording
        Its cell under `recording`, which tells it from others of its file.
    labels
        The cells that hold for all of it. None is empty.
    wells
        The wells in view, each with the cells in which it differs from another.
    is_listed
        Whether it has a row in the sheet even while it has no labels.
    """

    name: str
    files: tuple[str, ...]
    recording: str = ""
    labels: Labels = field(default_factory=dict)
    wells: Mapping[str, Labels] = field(default_factory=dict)
    is_listed: bool = True

    @cached_property
    def well_values(self) -> dict[str, Counter[str]]:
        """The labels of each column that differs between the wells, with their counts."""
        values: dict[str, Counter[str]] = defaultdict(Counter)
        for own in self.wells.values():
            for column, text in own.items():
                values[column][text] += 1
        return dict(values)

    def cell(self, column: str) -> str:
        """Return what the table shows in a column; nothing if the wells differ in it."""
        return self.wells_text if column == "well" else self.labels.get(column, "")

    def all_wells(self) -> dict[str, dict[str, str]]:
        """Return all the cells of each well."""
        return {well: {**self.labels, **own} for well, own in self.wells.items()}

    def with_wells(self, wells: Mapping[str, Labels]) -> Self:
        """Return the row with these wells, each given with all its cells."""
        if not wells:
            return replace(self, wells={})
        first, *others = wells.values()
        shared = {
            column: text
            for column, text in first.items()
            if text and all(other.get(column) == text for other in others)
        }
        own = {
            well: _shared_copy(*((n, t) for n, t in cells.items() if t and n not in shared))
            for well, cells in wells.items()
        }
        return replace(self, labels=shared, wells=own)

    def rewritten(self, rewrite: Callable[[Labels], Labels]) -> Self:
        """Return the row after `rewrite` has changed its cells, or those of each well."""
        if self.wells:
            return self.with_wells({well: rewrite(own) for well, own in self.all_wells().items()})
        return replace(self, labels={k: text for k, text in rewrite(self.labels).items() if text})

    def with_cells(self, cells: Labels) -> Self:
        """Return the row with these cells for all its wells. `well` names the wells in view."""
        labels = {column: text for column, text in cells.items() if column != "well"}
        if self.well_values.keys().isdisjoint(labels):
            kept = {column: text for column, text in {**self.labels, **labels}.items() if text}
            row = replace(self, labels=kept, is_listed=True)
        else:
            row = self.rewritten(lambda own: {**own, **labels})
        if cells.get("well", self.wells_text) == self.wells_text:
            return row
        before = {plain_well(well): own for well, own in row.all_wells().items()}
        wells = wells_in(cells["well"])
        return row.with_wells({well: before.get(plain_well(well), row.labels) for well in wells})

    def painted(self, rewrite: Callable[[str, Labels], Labels]) -> Self:
        """Return the row after `rewrite` has changed each well, which it gets as ``A1``."""
        wells = self.all_wells().items()
        return self.with_wells({well: rewrite(plain_well(well), own) for well, own in wells})

    @cached_property
    def wells_text(self) -> str:
        """The wells in view: as a block such as ``A1-H12`` if they form one, or else as a list."""
        positions = {position for well in self.wells if (position := position_of(well))}
        if len(positions) == len(self.wells) > 1:
            block = f"{well_name(*min(positions))}-{well_name(*max(positions))}"
            if {*map(position_of, wells_in_range(block))} == positions:
                return block
        return ", ".join(self.wells)


@lru_cache(maxsize=65536)
def _shared_copy(*cells: tuple[str, str]) -> Labels:
    """Return one object for equal cells, since most wells are as in another row or table."""
    return dict(cells)


class RowCache(Generic[_Result]):
    """Makes a function of a row and some columns into one of many rows.

    A change makes few new rows, so the results for the others are kept from the last call.
    """

    def __init__(self, function: Callable[[Row, tuple[str, ...]], _Result]) -> None:
        self._function = function
        self._last: tuple[tuple[str, ...], dict[Row, _Result]] = (), {}

    def __call__(self, rows: Sequence[Row], columns: tuple[str, ...]) -> list[_Result]:
        """Return the result for each row."""
        last_columns, known = self._last
        known = known if columns == last_columns else {}
        results = [known[row] if row in known else self._function(row, columns) for row in rows]
        self._last = columns, dict(zip(rows, results, strict=True))
        return results


@dataclass(frozen=True)
class Table:
    """A row per recording.

    Attributes
    ----------
    entries
        The recording of each row.
    others
        The sheet's rows for folders, and for files that are not here. They are kept, not shown.
    """

    columns: tuple[str, ...]
    rows: tuple[Row, ...]
    entries: tuple[Entry, ...]
    others: tuple[Row, ...] = ()

    @cached_property
    def synonyms(self) -> dict[str, str]:
        """For each label such as `strain` that a column of another name stands for, that name."""
        used = {column for row in self.rows for column in (*row.labels, *row.well_values)}
        header = ["file", "well", *(column for column in self.columns if column in used)]
        return Header(Cells([header])).synonyms

    def column_called(self, typed: str) -> tuple[str, Conversion]:
        """Return the column that a header means, new or not, and how its numbers convert."""
        text = checked_text(typed)
        known = {letters(column): column for column in self.columns}
        if not letters(text):
            raise UndulaError("A column's name needs a letter or a digit.")
        if text in self.columns:
            return text, Conversion()
        header = Header(Cells([["file", text]]))
        name = header.name_of(text)
        if name in _RESERVED:
            raise UndulaError(f"Undula fills in `{name}` itself. Give the column another name.")
        name = known.get(letters(name), self.synonyms.get(name, name))
        return name, header.conversions.get(name, Conversion())

    def with_rows(self, rows: Mapping[int, Row]) -> Self:
        """Return the table with some rows replaced, and with any columns that they add."""
        if not rows:
            return self
        names = (
            name
            for row in rows.values()
            for name in (*row.labels, *(["well"] if row.wells else []), *row.well_values)
        )
        columns = tuple(dict.fromkeys((*self.columns, *names)))
        changed = tuple(rows.get(index, row) for index, row in enumerate(self.rows))
        return replace(self, columns=columns, rows=changed)

    def with_cells(self, cells: Iterable[tuple[int, str, str]]) -> Self:
        """Return the table with these texts, each given after its row and its column."""
        by_row: dict[int, dict[str, str]] = defaultdict(dict)
        for index, column, text in cells:
            by_row[index][column] = text
        return self.with_rows({at: self.rows[at].with_cells(own) for at, own in by_row.items()})

    def with_column(self, typed: str) -> Self:
        """Return the table with a new, empty column."""
        return replace(self, columns=(*self.columns, self._new_name(typed)))

    def with_column_renamed(self, column: str, typed: str) -> Self:
        """Return the table with another name for a column, whose cells must suit that name."""
        name = replace(self, columns=self._without(column))._new_name(typed)
        if "well" in (column, name) or (name in OF_WHOLE_RECORDING and self._varies(column)):
            raise UndulaError(f"`{column}` cannot become `{name}`. Add that column instead.")
        _, conversion = self.column_called(typed)

        def renamed(cells: Labels) -> Labels:
            text = checked_label(name, cells.get(column, ""), conversion)
            return {**cells, column: ""} | {name: text}

        columns = tuple(name if each == column else each for each in self.columns)
        return replace(self._rewritten(column, renamed), columns=columns)

    def without_column(self, column: str) -> Self:
        """Return the table without a column and its labels."""
        if column == "well":
            table = self.with_cells((index, column, "") for index in range(len(self.rows)))
        else:
            table = self._rewritten(column, lambda cells: {**cells, column: ""})
        return replace(table, columns=self._without(column))

    def with_spelling(self, column: str, spellings: Sequence[str], label: str) -> Self:
        """Return the table with one label in place of several spellings of it."""
        return self._rewritten(
            column, lambda own: {**own, column: label} if own.get(column) in spellings else own
        )

    def with_wells_painted(
        self, indices: Iterable[int], in_view: str, cells: Mapping[str, Labels]
    ) -> Self:
        """Return the table with these cells for each well. A row without wells gets `in_view`."""
        for column in {column for own in cells.values() for column in own}:
            if column in ("well", *OF_WHOLE_RECORDING):
                raise UndulaError(f"`{column}` is of a whole recording. Give it in the table.")
        return self._painted(indices, in_view, lambda well, own: {**own, **cells.get(well, {})})

    def with_bad_wells(
        self, indices: Iterable[int], in_view: str, wells: Iterable[str], *, is_bad: bool
    ) -> Self:
        """Return the table with wells marked as bad, or with every such mark taken off them."""
        chosen = set(wells)

        def marked(well: str, cells: Labels) -> Labels:
            if well not in chosen:
                return cells
            if is_bad:
                return cells if is_flagged(cells) else {**cells, _BAD_WELL: "true"}
            return {name: text for name, text in cells.items() if not is_flagged({name: text})}

        return self._painted(indices, in_view, marked)

    def with_map_copied(self, source: int, indices: Iterable[int], column: str) -> Self:
        """Give other rows the wells of one, with `column` and the labels that differ among them.

        Bad wells are not copied, since they are faults of one plate.
        """
        row = self.rows[source]
        flags = {n for n, own in row.well_values.items() if any(is_flagged({n: t}) for t in own)}
        columns = [name for name in dict.fromkeys([column, *row.well_values]) if name not in flags]
        cells = {
            plain_well(well): {name: own.get(name, "") for name in columns}
            for well, own in row.all_wells().items()
        }
        return self.with_wells_painted(indices, row.wells_text, cells)

    def _painted(
        self, indices: Iterable[int], in_view: str, rewrite: Callable[[str, Labels], Labels]
    ) -> Self:
        # All the wells in view are listed, since the list says which part of a plate is filmed.
        blank: dict[str, Labels] = {well: {} for well in wells_in(in_view)}
        rows = {index: self.rows[index] for index in indices}
        mapped = {at: row if row.wells else replace(row, wells=blank) for at, row in rows.items()}
        return self.with_rows({at: row.painted(rewrite) for at, row in mapped.items()})

    def _rewritten(self, column: str, rewrite: Callable[[Labels], Labels]) -> Self:
        def changed(row: Row) -> Row:
            has_column = column in row.labels or column in row.well_values
            return row.rewritten(rewrite) if has_column else row

        rows, others = (tuple(map(changed, own)) for own in (self.rows, self.others))
        return replace(self, rows=rows, others=others)

    def _varies(self, column: str) -> bool:
        return any(column in row.well_values for row in (*self.rows, *self.others))

    def _without(self, column: str) -> tuple[str, ...]:
        return tuple(each for each in self.columns if each != column)

    def _new_name(self, typed: str) -> str:
        name, _ = self.column_called(typed)
        if name in self.columns:
            raise UndulaError(f"The table has `{name}` already.")
        return name


def checked_text(typed: str) -> str:
    """Return what was typed as one line without spaces around it, as a sheet is read."""
    if len(typed) > MAX_LABEL:
        raise UndulaError(f"A cell may have {MAX_LABEL:,} characters, not {len(typed):,}.")
    printable = "".join(" " if character < " " else character for character in typed)
    return tidy(tidy(printable))


def checked_label(column: str, typed: str, conversion: Conversion | None = None) -> str:
    """Return a cell as it is stored. A scale or a rate must be a number, and so on."""
    try:
        return checked_cell(column, checked_text(typed), conversion or Conversion())
    except InputError as error:
        raise UndulaError(f"`{column}` cannot be {typed!r}. {error.remedy}.") from None


def wells_in(text: str) -> list[str]:
    """Return the wells in a list of wells and blocks.

    Examples
    --------
    >>> wells_in("A1-A3, B1")
    ['A1', 'A2', 'A3', 'B1']
    """
    parts = filter(None, map(str.strip, text.split(",")))
    wells = {plain_well(well): well for part in parts for well in wells_in_range(part)}
    if len(wells) > MAX_WELLS:
        raise UndulaError(f"A recording may have {MAX_WELLS:,} wells, not {len(wells):,}.")
    return [*wells.values()]
