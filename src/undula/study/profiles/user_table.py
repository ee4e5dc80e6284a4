"""Any table as profiles: which of its columns are labels, and what those labels mean."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from undula import features
from undula.features.catalogue import find_summary
from undula.io.names import recording_stem
from undula.io.tabular.cell_text import letters
from undula.io.tabular.column_roles import MEANINGS, columns_meaning, is_bookkeeping, without_window
from undula.io.tabular.labels import (
    date_in,
    days_of,
    doses_in_mixed_units,
    filled_down,
    one_spelling,
    wells_by_row_and_column,
)
from undula.io.tabular.user_table import as_text, as_user_table, read_user_table
from undula.io.trackers.tierpsy_summary import is_summary_pair
from undula.model.errors import InputError, UndulaError
from undula.model.label_names import kind_of
from undula.model.plates import plain_well
from undula.model.profiles import Profiles
from undula.model.wording import counted, nearest, some_of
from undula.stats.exclusions import excluded_rows
from undula.stats.grouping import spaced_columns
from undula.study.filming import aspect_of
from undula.study.loading import read_tierpsy_summary
from undula.study.profiles.units import glossary_beside, unit_in_header

_MIN_ROWS_FOR_DESIGN = 8
_LENGTH_UNIT = re.compile(r"\b(um|px|length)\b")

Keys = list[tuple[str, str]]
"""Pairs of a column of the table and a column of the sheet, by which rows are matched."""


@dataclass
class TableRemarks:
    """How a table was read.

    Attributes
    ----------
    renamed
        The label columns that were copied to a standard name, as ``genotype`` is to ``strain``.
    excluded
        The labels of the rows that were left out, such as those of bad wells.
    """

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    renamed: list[str] = field(default_factory=list)
    excluded: pd.DataFrame = field(default_factory=pd.DataFrame)


def read_profile_table(
    source: Path | pd.DataFrame | Profiles,
    remarks: TableRemarks,
    *,
    name: str = "the table",
    labels: Sequence[str] = (),
    measurements: Sequence[str] = (),
    sheet: Path | None = None,
    fill_down: bool = True,
) -> Profiles:
    """Divide a table into labels and measurements, and give the labels their standard names.

    Parameters
    ----------
    source
        A table's file, either file of a Tierpsy summary, a data frame or `Profiles`.
    remarks
        Receives the notes and warnings.
    name
        What errors call the source.
    labels, measurements
        Columns to take as such, whatever their names and cells suggest.
    sheet
        A table with more labels.
    fill_down
        Repeat a label that is typed only on the first row of its block.

    Returns
    -------
    Profiles
        Without the rows that are marked as excluded. The labels start with ``recording``, and
        every measurement has a unit, which is empty if it is unknown.
    """
    if isinstance(source, Path) and is_summary_pair(source):
        source = read_tierpsy_summary(source)
    units, meanings = (source.units, source.meanings) if isinstance(source, Profiles) else ({}, {})
    if isinstance(source, Path):
        units, meanings = glossary_beside(source)
    # A column in a glossary is a measurement, such as the time in a region that is called "dose".
    explained = {column for column in meanings if not column.startswith("worm_count")}
    stated = dict.fromkeys(map(letters, labels), True)
    stated |= dict.fromkeys(map(letters, measurements), False)

    def is_stated_label(column: str) -> bool | None:
        return stated.get(letters(column), False if column in explained else None)

    def is_label(column: str) -> bool:
        answer = is_stated_label(column)
        return (is_bookkeeping(column) or bool(aspect_of(column))) if answer is None else answer

    text, values = _split_columns(_load(source, is_label), is_stated_label, remarks)
    if values.empty:
        cause = "it has no column of measurements" if len(values) else "it has no rows"
        raise InputError(name, cause, "Give a table of numbers, or name some with --measurement")
    _check_measurements(name, measurements, values.columns.tolist())
    hint = "" if meanings else " To change that, give --label or --measurement."
    remarks.notes.insert(
        0,
        f"{counted(len(values), 'row')}, {counted(values.shape[1], 'measurement')}. Labels and "
        f"bookkeeping, not analysed: {some_of(list(text), 30) or 'none'}.{hint}",
    )
    text = _clean_labels(text, remarks, fill_down=fill_down)
    if sheet is not None:
        text = _join_sheet(text, sheet, remarks)
    text = _add_standard_labels(text, remarks)
    columns = {column: np.array(cells.tolist()) for column, cells in text.items()}
    is_excluded, reasons = excluded_rows(columns, values.to_numpy())
    remarks.warnings += reasons
    remarks.excluded = text[is_excluded]
    text, values = (each[~is_excluded].reset_index(drop=True) for each in (text, values))
    profiles = _with_descriptions(Profiles(text, values, units, meanings))
    return _without_mixed_units(name, profiles, remarks)


def _load(source: object, is_label: Callable[[str], bool]) -> pd.DataFrame:
    if isinstance(source, Path):
        return read_user_table(source, is_label)
    if isinstance(source, pd.DataFrame):
        return as_user_table(source, is_label)
    if isinstance(source, Profiles):
        labels = as_user_table(source.labels, lambda name: True)
        values = as_user_table(source.values, is_label)
        return pd.concat([labels, values.drop(columns=labels.columns, errors="ignore")], axis=1)
    raise UndulaError(f"A {type(source).__name__} is not a source. Give a folder or a table.")


def _check_measurements(name: str, requested: Sequence[str], present: list[str]) -> None:
    known = {*map(letters, present)} if requested else set()
    for column in requested:
        if letters(column) not in known:
            remedy = f"The nearest are {nearest(column, present)}"
            raise InputError(name, f"it has no column of numbers {column!r}", remedy)


def _split_columns(
    table: pd.DataFrame, is_stated_label: Callable[[str], bool | None], remarks: TableRemarks
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the labels, with the numbers that are only codes or counters, and the measurements."""
    values = table.select_dtypes(float)
    text = table.columns.difference(values.columns, sort=False).tolist()
    # Labels come first in most tables, so a column of whole numbers among them is a label too.
    positions = table.columns.get_indexer(text)
    leading = table.columns[: positions[positions < table.shape[1] / 2].max(initial=0)]
    numbers = values.to_numpy()
    is_round = ((numbers[:50] == numbers[:50].round(2)) | np.isnan(numbers[:50])).all(axis=0)
    # In a table of repeated rows every column looks like a design, so distinct rows are counted.
    rows = 0
    if is_round.any() and len(table) >= _MIN_ROWS_FOR_DESIGN:
        rows = len(np.unique(np.nan_to_num(spaced_columns(numbers, 20)), axis=0))
    codes, whole = [], []
    for name, column in zip(values.columns[is_round], numbers.T[is_round], strict=True):
        known = column[~np.isnan(column)]
        if is_stated_label(name) is False or not len(known):
            continue
        if _is_design_factor(column, rows) and not find_summary(without_window(name)):
            codes.append(name)
        elif (known == np.rint(known)).all():
            is_counter = len(known) > 5 and (np.diff(known) == 1).all()
            is_date = known.min() > 19e6 and all(date_in(f"{day:.0f}") for day in np.unique(known))
            if is_counter or is_date or name in leading:
                codes.append(name)
            elif np.ptp(known):
                whole.append(name)
    if 0 < len(whole) < values.shape[1] / 2:
        remarks.notes.append(
            f"Taken as measurements, though they hold only whole numbers: {some_of(whole, 8)}. "
            "If one is a label, give --label NAME."
        )
    names = table.columns[table.columns.isin([*text, *codes])]
    labels = pd.DataFrame({name: as_text(table[name]) for name in names}, table.index)
    return labels, values.drop(columns=codes)


def _is_design_factor(column: np.ndarray, rows: int) -> bool:
    """Return whether a few numbers come in runs or equally often, as batches or time points do."""
    numbers = column[~np.isnan(column)]
    distinct, sizes = np.unique(numbers, return_counts=True)
    if len(distinct) < 2 or sizes.min() < 2 or (len(distinct) == 2 and distinct[0] == 0):
        return False  # the last is an outcome, such as paralysed or not
    is_balanced = sizes.min() == sizes.max()
    if (distinct != np.rint(distinct)).any():
        return bool(is_balanced and len(numbers) == len(column) and 4 * len(distinct) <= rows)
    is_in_runs = np.count_nonzero(np.diff(numbers)) == len(distinct) - 1
    return bool((is_balanced or is_in_runs) and 2 * len(distinct) <= rows)


def _clean_labels(labels: pd.DataFrame, remarks: TableRemarks, *, fill_down: bool) -> pd.DataFrame:
    """Give each label one spelling, and repeat those that were typed once per block."""
    columns, near_duplicates = {}, []
    for name, cells in labels.to_dict("list").items():
        spelling, warnings = one_spelling(name, cells)
        columns[name] = [spelling[cell] for cell in cells]
        near_duplicates += warnings
    remarks.warnings += [warning[0].upper() + warning[1:] for warning in near_duplicates[:10]]
    if fill_down:
        design = {name: cells for name, cells in columns.items() if kind_of(name) != "remark"}
        filled, warnings = filled_down(design)
        columns |= filled
        remarks.warnings += warnings
    columns |= doses_in_mixed_units(columns) | wells_by_row_and_column(columns)
    return pd.DataFrame(columns, labels.index, dtype=str)


def _add_standard_labels(labels: pd.DataFrame, remarks: TableRemarks) -> pd.DataFrame:
    """Copy columns such as ``genotype`` to their standard names, and note which were copied."""
    labels, taken = labels.copy(), []
    filled = [name for name, cells in labels.items() if any(cells)]
    for meaning in MEANINGS:
        found = columns_meaning(meaning, filled)
        if meaning == "day" and not found:
            found = [name for name in filled if _holds_dates(labels[name])]
        if found and found[0] != meaning:
            labels[meaning] = labels[found[0]]
            remarks.renamed.append(found[0])
            taken.append(f"`{found[0]}` as the {meaning.replace('_', ' ')}")
    if taken:
        remarks.notes.append(f"Taken: {', '.join(taken)}.")
    if any(labels.get("day", ())):
        days = days_of(labels["day"])
        labels["day"] = labels["day"].map(days)
        count = labels["day"].nunique()
        if count < len(days):
            note = f"The {len(days):,} spellings of the day mean {counted(count, 'day')}."
            remarks.notes.append(note)
    else:
        _add_day_from_names(labels, remarks)
    if not any(labels.get("recording", ())):
        # Tracks are never replicates, so without other names the plate stands for the recording.
        is_by_plate = any(labels.get("track", ())) and any(labels.get("plate", ()))
        labels["recording"] = labels["plate"] if is_by_plate else "row " + labels.index.astype(str)
    return labels[["recording", *labels.columns.drop("recording")]]


def _holds_dates(cells: pd.Series) -> bool:
    if re.search(r"(?i)birth|bleach|hatch|pour|seed|thaw|prep|refeed|analys|export", cells.name):
        return False
    return all(len(cell) <= 26 and cell[0].isdigit() and date_in(cell) for cell in {*cells} - {""})


def _add_day_from_names(labels: pd.DataFrame, remarks: TableRemarks) -> None:
    for column in columns_meaning("recording", labels):
        names = labels[column]
        dates = names.map({name: date_in(name) or "" for name in names.unique()})
        dated = dates[dates != ""]
        if 2 * len(dated) > len(dates):
            labels["day"] = dates.map(days_of(dates))
            remarks.notes.append(
                "There is no column of days, so they are taken from the names: "
                f"{names[dated.index[0]]!r} is from {dated.iloc[0]}. "
                f"That gives {counted(dated.nunique(), 'day')}."
            )
            return


def _join_sheet(labels: pd.DataFrame, path: Path, remarks: TableRemarks) -> pd.DataFrame:
    """Add the columns of a sheet, matching rows by recording and well, or by shared columns."""
    sheet = _clean_labels(read_user_table(path, lambda name: True), remarks, fill_down=True)
    keys: Keys = []
    matches: list[list[int]] = []
    for candidate, file_key in _candidate_keys(labels, sheet):
        found = _matching_rows(labels, sheet, candidate, file_key)
        if sum(map(bool, found)) > sum(map(bool, matches)):
            keys, matches = candidate, found
    if not keys:
        cause = "none of its rows names a recording of the table"
        remedy = f"Give it one of the table's columns, such as {some_of(list(labels), 3)}"
        raise InputError(path, cause, remedy)
    added = sheet.drop(columns=[column for _, column in keys])
    cells, names = added.to_numpy(), labels[keys[0][0]]
    for name, rows in zip(names, matches, strict=True):
        if rows and (cells[rows] != cells[rows[0]]).any():
            cause = f"several rows describe {name!r}, differently"
            raise InputError(path, cause, "Keep one row per recording, or per well")
    is_matched = np.array([bool(rows) for rows in matches])
    if not is_matched.all():
        unmatched = some_of(names[~is_matched].unique().tolist())
        remarks.warnings.append(f"{path.name} gives no labels for {unmatched}.")
    by = " and ".join(f"`{column}`" for _, column in keys)
    remarks.notes.append(f"Labels are from {path.name}, matched by {by}.")
    labels = labels.reindex(columns=labels.columns.union(added.columns, sort=False), fill_value="")
    labels.loc[is_matched, added.columns] = cells[[rows[0] for rows in matches if rows]]
    return labels


def _candidate_keys(
    labels: pd.DataFrame, sheet: pd.DataFrame
) -> list[tuple[Keys, Callable[[str], str]]]:
    """Return the ways to match rows, strictest first: columns, and how to spell the first one."""

    def pairs(meaning: str) -> Keys:
        in_sheet = columns_meaning(meaning, sheet)
        return [(left, right) for left in columns_meaning(meaning, labels) for right in in_sheet]

    candidates = [[pair, *pairs("well")[:1]] for pair in (*pairs("recording"), *pairs("plate"))]
    shared = [
        (left, right) for left in labels for right in sheet if letters(left) == letters(right)
    ]
    return [
        (keys, spelling)
        for keys in filter(None, [*candidates, shared])
        for spelling in (str, _file_stem)
        if spelling is str or columns_meaning("recording", keys[0][:1])
    ]


def _matching_rows(
    labels: pd.DataFrame, sheet: pd.DataFrame, keys: Keys, first_spelling: Callable[[str], str]
) -> list[list[int]]:
    """Return the indices of the sheet's rows that match each row of the table."""
    spellings = [first_spelling]
    spellings += [plain_well if columns_meaning("well", pair) else str for pair in keys[1:]]

    def row_keys(table: pd.DataFrame, side: int) -> list[tuple[str, ...]]:
        columns = (map(spell, table[key[side]]) for spell, key in zip(spellings, keys, strict=True))
        return list(zip(*columns, strict=True))

    rows = defaultdict(list)
    for row, key in enumerate(row_keys(sheet, 1)):
        rows[key].append(row)
    return [rows[key] for key in row_keys(labels, 0)]


def _file_stem(name: str) -> str:
    path = PureWindowsPath(name)  # which understands both kinds of slash
    has_suffix = re.fullmatch(r"\.[A-Za-z]\w{1,4}", path.suffix)
    stem = recording_stem(path.name) if has_suffix else path.name
    return (path.parent.name if stem == "metadata" else stem).casefold()


def _with_descriptions(profiles: Profiles) -> Profiles:
    """Add the catalogue's unit and meaning for each measurement that has none."""
    stated = {*profiles.labels.get("length_unit", ())}
    length_unit = stated.pop() if stated in ({"um"}, {"px"}) else "length"
    units, meanings = {}, dict(profiles.meanings)
    for name in profiles.values.columns.tolist():
        units[name] = profiles.units.get(name) or unit_in_header(name)
        if name not in meanings and find_summary(without_window(name)):
            description = features.describe(without_window(name), length_unit=length_unit)
            units[name], meanings[name] = units[name] or description.unit, description.meaning
    return Profiles(profiles.labels, profiles.values, units, meanings)


def _without_mixed_units(name: str, profiles: Profiles, remarks: TableRemarks) -> Profiles:
    """Drop the measurements that may be lengths, if some rows are in pixels and some are not."""
    cells = profiles.labels.get("length_unit", ())
    stated = {unit.casefold().replace("μ", "u") for unit in cells} - {""}
    if len(stated) <= 1:
        return profiles
    units = {
        column: unit
        for column, unit in profiles.units.items()
        if unit and not _LENGTH_UNIT.search(unit)
    }
    cause = f"some lengths are in {' and others in '.join(sorted(stated))}"
    remedy = "Give the scale of every recording (um_per_px)"
    if not units:
        raise InputError(name, cause, remedy)
    dropped = counted(len(profiles.units) - len(units), "measurement")
    remarks.warnings.append(
        f"{cause.capitalize()}, so {dropped} that may depend on the unit are left out. {remedy}."
    )
    return Profiles(profiles.labels, profiles.values[list(units)], units, profiles.meanings)
