"""Other people's tables as profiles: which columns are labels, and what those mean."""

# DELETE when unused: user_table.py replaces it.

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING

import numpy as np

from undula.features.catalogue import find_summary
from undula.io.names import recording_stem
from undula.io.tabular.any_table import AnyTable, read_any_table
from undula.io.tabular.cell_text import letters
from undula.io.tabular.column_roles import MEANINGS, columns_meaning, is_bookkeeping, without_window
from undula.io.tabular.labels import date_in, days_of, filled_down, one_spelling
from undula.model.errors import InputError
from undula.model.label_names import kind_of
from undula.model.wording import counted, some_of
from undula.stats.grouping import spaced_columns
from undula.study.labelling import plain_well
from undula.study.profiles.filming import aspect_of

if TYPE_CHECKING:
    import pandas as pd

Labels = dict[str, list[str]]

_LEAST_FOR_LAYOUT = 8  # rows


@dataclass
class Roles:
    """What the user and any glossary say of the columns, and the sentences about the rest.

    The `renamed` columns are also among the labels under their usual names.
    """

    labels: Sequence[str] = ()
    measurements: Sequence[str] = ()
    units: dict[str, str] = field(default_factory=dict)
    meanings: dict[str, str] = field(default_factory=dict)
    renamed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._stated = dict.fromkeys(map(letters, self.labels), True)
        self._stated |= dict.fromkeys(map(letters, self.measurements), False)

    def describe(self, units: Mapping[str, str], meanings: Mapping[str, str]) -> None:
        """Take the units and meanings that came with the measurements."""
        self.units |= units
        self.meanings |= meanings

    def stated(self, name: str) -> bool | None:
        """Return whether a column is known to be a label; None if it remains to be seen."""
        # What a glossary explains is a measurement, such as the time in a region called "dose".
        usual = False if name in self.meanings and not name.startswith("worm_count") else None
        return self._stated.get(letters(name), usual) if self._stated else usual

    def is_label(self, name: str) -> bool:
        """Return whether a column is a label whatever it holds."""
        stated = self.stated(name)
        return (is_bookkeeping(name) or bool(aspect_of(name))) if stated is None else stated


def table_of_frame(frame: pd.DataFrame, is_label: Callable[[str], bool]) -> AnyTable:
    """Split a data frame as a file would be. A named index is taken as columns."""
    import pandas as pd

    if any(frame.index.names):
        frame = frame.reset_index()
    names = [*map(str, frame.columns.tolist())]
    if len(set(names)) < len(names):
        raise InputError("the table", "two columns have one name", "Rename one of them")
    frame = frame.set_axis(names, axis=1).infer_objects()
    kinds = zip(names, frame.dtypes.tolist(), strict=True)
    is_text = [kind.kind not in "iuf" or is_label(name) for name, kind in kinds]
    text = {}
    for name in compress(names, is_text):
        column = frame[name]
        # A column of objects may hold what cannot be hashed, or 1 beside True.
        if column.dtype == object:
            column = column.map(_as_text, na_action="ignore")
        places, cells = pd.factorize(column)
        text[name] = np.array([*map(_as_text, cells.tolist()), ""], object)[places].tolist()
    measured = frame.drop(columns=list(text))
    values = measured.to_numpy(float, na_value=np.nan)
    if np.isinf(values).any():
        values = np.where(np.isinf(values), np.nan, values)
    return AnyTable(names, text, measured.columns.tolist(), values, np.arange(len(frame)) + 1)


def _as_text(cell: object) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def _texts(numbers: np.ndarray) -> list[str]:
    return ["" if np.isnan(number) else _as_text(number) for number in numbers]


def with_labels_apart(table: AnyTable, roles: Roles) -> AnyTable:
    """Turn those of a table's numbers that are labels by their name into text."""
    is_label = np.array([*map(roles.is_label, table.measured)], bool)
    text = {table.measured[at]: _texts(table.values[:, at]) for at in np.flatnonzero(is_label)}
    measured, values = [*compress(table.measured, ~is_label)], table.values.compress(~is_label, 1)
    return replace(table, text=table.text | text, measured=measured, values=values)


def split_columns(table: AnyTable, roles: Roles) -> tuple[Labels, list[str], np.ndarray]:
    """Return the labels, with the numbers that only count or code things, and the measurements."""
    values, text = table.values, dict(table.text)
    start = values[:50]
    maybe = np.flatnonzero(((start == np.rint(start)) | np.isnan(start)).all(axis=0))
    layout = _layout_columns(table, roles)
    text |= {table.measured[place]: _texts(values[:, place]) for place in layout}
    places = {name: place for place, name in enumerate(table.names)}
    # Labels come first in most tables, so a column of whole numbers among them is one too.
    leading = max(
        (places[name] for name in table.text if places[name] < len(places) / 2), default=0
    )
    whole = []
    for place in maybe:
        if roles.stated(name := table.measured[place]) is False or name in text:
            continue
        known = (column := values[:, place])[~np.isnan(column)]
        if not len(known) or (known != np.rint(known)).any():
            continue
        is_counter = len(known) > 5 and (np.diff(known) == 1).all()
        is_date = known.min() > 19e6 and all(date_in(f"{each:.0f}") for each in np.unique(known))
        if is_counter or is_date or places[name] < leading:
            text[name] = ["" if np.isnan(each) else f"{each:.0f}" for each in column]
        elif np.ptp(known):
            whole.append(name)
    if 0 < len(whole) < len(table.measured) / 2:
        roles.notes.append(
            f"Taken as measurements, though they hold only whole numbers: {some_of(whole, 8)}. "
            "If one is a label, give --label NAME."
        )
    kept = [place for place, name in enumerate(table.measured) if name not in text]
    if len(kept) < len(table.measured):
        values = values.take(kept, axis=1)
    labels = {name: text[name] for name in table.names if name in text}
    return tidied(labels, roles), [table.measured[place] for place in kept], values


def _layout_columns(table: AnyTable, roles: Roles) -> list[int]:
    """Return the columns of round numbers that are laid out as batches or time points are."""
    start = table.values[:50]
    is_round = (start == start.round(2)) | np.isnan(start)
    places = [
        place
        for place in np.flatnonzero(is_round.all(axis=0)).tolist()
        if roles.stated(name := table.measured[place]) is None
        and not find_summary(without_window(name))
    ]
    if not places or len(start) < _LEAST_FOR_LAYOUT:
        return []
    # In a table of repeated rows every column has such a layout, so this counts distinct rows.
    rows = len(np.unique(np.nan_to_num(spaced_columns(table.values, 20)), axis=0))
    return [place for place in places if _is_laid_out(table.values[:, place], rows)]


def _is_laid_out(column: np.ndarray, rows: int) -> bool:
    """Return whether a few numbers come in runs or equally often, as measurements seldom do."""
    numbers = column[~np.isnan(column)]
    distinct, sizes = np.unique(numbers, return_counts=True)
    if len(distinct) < 2 or sizes.min() < 2 or (len(distinct) == 2 and distinct[0] == 0):
        return False  # the last is an outcome, such as paralysed or not
    is_even, is_whole = sizes.min() == sizes.max(), (distinct == np.rint(distinct)).all()
    if not is_whole:
        return bool(is_even and len(numbers) == len(column) and 4 * len(distinct) <= rows)
    is_in_runs = np.count_nonzero(np.diff(numbers)) == len(distinct) - 1
    return bool((is_even or is_in_runs) and 2 * len(distinct) <= rows)


def tidied(labels: Labels, roles: Roles) -> Labels:
    """Give each label one spelling, and say which labels are nearly the same."""
    united, twins = {}, []
    for name, cells in labels.items():
        spelling, notes = one_spelling(name, cells)
        united[name] = [spelling[cell] for cell in cells]
        twins += notes
    roles.doubts += [note[0].upper() + note[1:] for note in twins[:10]]
    return united


def with_blocks_filled(labels: Labels, roles: Roles) -> Labels:
    """Repeat each label that was typed only on the first row of its block, or in merged cells."""
    filled, doubts = filled_down({n: own for n, own in labels.items() if kind_of(n) != "remark"})
    roles.doubts += doubts
    return labels | filled


def with_meanings(labels: Labels, lines: Sequence[int], roles: Roles) -> Labels:
    """Add the columns that have a meaning under their usual names, and say where each is from."""
    labels, taken = dict(labels), []
    filled = [name for name, cells in labels.items() if any(cells)]
    for meaning in MEANINGS:
        found = columns_meaning(meaning, filled)
        if meaning == "day" and not found:
            found = [name for name in filled if _holds_dates(name, labels[name])]
        if found and found[0] != meaning:
            labels[meaning] = labels[found[0]]
            roles.renamed.append(found[0])
            taken.append(f"`{found[0]}` as the {meaning.replace('_', ' ')}")
    if taken:
        roles.notes.append(f"Taken: {', '.join(taken)}.")
    if any(labels.get("day", ())):
        days = days_of(labels["day"])
        if len({*days.values()}) < len(days):
            roles.notes.append(
                f"The {len(days):,} spellings of the day mean "
                f"{counted(len({*days.values()}), 'day')}."
            )
        labels["day"] = [days[cell] for cell in labels["day"]]
    else:
        _day_from_names(labels, roles)
    if not any(labels.get("recording", ())):
        # Tracks are never replicates, so without other names the plate stands for the recording.
        is_by_plate = any(labels.get("track", ())) and any(labels.get("plate", ()))
        labels["recording"] = labels["plate"] if is_by_plate else [f"row {n}" for n in lines]
    return {"recording": labels["recording"]} | labels


def _holds_dates(name: str, cells: list[str]) -> bool:
    distinct = {cell for cell in cells if cell}
    if re.search(r"(?i)birth|bleach|hatch|pour|seed|thaw|prep|refeed|analys|export", name):
        return False
    return all(len(cell) <= 26 and cell[0].isdigit() and date_in(cell) for cell in distinct)


def _day_from_names(labels: Labels, roles: Roles) -> None:
    for column in columns_meaning("recording", labels):
        dates = {name: date_in(name) for name in set(labels[column])}
        found = [dates[name] or "" for name in labels[column]]
        if 2 * sum(map(bool, found)) > len(found):
            days = days_of(found)
            labels["day"] = [days[each] for each in found]
            example = next(name for name in labels[column] if dates[name])
            roles.notes.append(
                f"There is no column of days, so they are taken from the names: {example!r} is "
                f"from {dates[example]}. That gives {counted(len({*found} - {''}), 'day')}."
            )
            return


def with_sheet(labels: Labels, path: Path, roles: Roles) -> Labels:
    """Add the columns of a sheet, matching rows by recording and well, or by shared columns."""
    sheet = with_blocks_filled(tidied(read_any_table(path, lambda name: True).text, roles), roles)
    pairs: list[tuple[str, str]] = []
    matches: list[list[int]] = []
    for keys in _possible_keys(labels, sheet):
        found = _match(labels, sheet, keys)
        if sum(map(bool, found)) > sum(map(bool, matches)):
            pairs, matches = keys, found
    if not pairs:
        cause = "none of its rows names a recording of the table"
        remedy = f"Give it one of the table's columns, such as {some_of(list(labels), 3)}"
        raise InputError(path, cause, remedy)
    added = [name for name in sheet if name not in {theirs for _, theirs in pairs}]
    for row, rows in enumerate(matches):
        if len({tuple(sheet[name][each] for name in added) for each in rows}) > 1:
            cause = f"several rows describe {labels[pairs[0][0]][row]!r}, differently"
            raise InputError(path, cause, "Keep one row per recording, or per well")
    if bare := [labels[pairs[0][0]][row] for row, rows in enumerate(matches) if not rows]:
        roles.doubts.append(f"{path.name} gives no labels for {some_of([*dict.fromkeys(bare)])}.")
    by = " and ".join(f"`{theirs}`" for _, theirs in pairs)
    roles.notes.append(f"Labels are from {path.name}, matched by {by}.")
    blank = [""] * len(matches)
    return labels | {
        name: [
            sheet[name][rows[0]] if rows else before
            for rows, before in zip(matches, labels.get(name, blank), strict=True)
        ]
        for name in added
    }


def _possible_keys(labels: Labels, sheet: Labels) -> list[list[tuple[str, str]]]:
    def alike(meaning: str) -> list[tuple[str, str]]:
        theirs = columns_meaning(meaning, sheet)
        return [(ours, each) for ours in columns_meaning(meaning, labels) for each in theirs]

    shared = [(ours, each) for ours in labels for each in sheet if letters(ours) == letters(each)]
    keys = [[pair, *alike("well")[:1]] for pair in (*alike("recording"), *alike("plate"))]
    return [*keys, *([shared] if shared else [])]


def _match(labels: Labels, sheet: Labels, keys: list[tuple[str, str]]) -> list[list[int]]:
    """Return the sheet's rows for each row, under the strictest spelling that finds the most."""
    best: list[list[int]] = []
    is_file = bool(columns_meaning("recording", [keys[0][0]]))
    for spell in (str, _file_key)[: 1 + is_file]:
        ways = [spell, *(plain_well if columns_meaning("well", key) else str for key in keys[1:])]
        ours, theirs = (
            zip(*(map(way, table[key[side]]) for way, key in zip(ways, keys, strict=True)),
                strict=True)
            for side, table in enumerate((labels, sheet))
        )  # fmt: skip
        index: dict[tuple[str, ...], list[int]] = {}
        for row, key in enumerate(theirs):
            index.setdefault(key, []).append(row)
        found = [index.get(key, []) for key in ours]
        best = max(best, found, key=lambda rows: sum(map(bool, rows)))
    return best


def _file_key(name: str) -> str:
    path = PureWindowsPath(name)  # which understands both kinds of slash
    has_suffix = re.fullmatch(r"\.[A-Za-z]\w{1,4}", path.suffix)
    stem = recording_stem(path.name) if has_suffix else path.name
    return (path.parent.name if stem == "metadata" else stem).casefold()
