"""The labelling screen's routes, and the labels as the app's other screens use them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from undula.app.labels.paste import pasted_in_table, pasted_on_plate
from undula.app.labels.store import LabelStore
from undula.app.labels.summary import MAX_SHOWN, label_counts, shown_labels, summary_of
from undula.app.labels.table import (
    OF_WHOLE_RECORDING,
    OFFERED_COLUMNS,
    Row,
    Table,
    checked_label,
    checked_text,
    wells_in,
)
from undula.app.study import Study
from undula.io.atomic import stamp_of
from undula.io.local_server import Request, Route, page_text
from undula.io.sources import Source
from undula.io.tabular.sheet import read_sheet
from undula.model.amounts import in_order
from undula.model.errors import UndulaError
from undula.model.label_names import is_flagged, kind_of
from undula.model.plates import PLATE_SHAPES, plain_well, plate_shape
from undula.model.wording import counted, some_of

_STALE = (
    "The labels were changed in another tab or program, so your last change was not saved. "
    "The table now shows what is saved."
)

_stores: WeakKeyDictionary[Study, LabelStore] = WeakKeyDictionary()


@contextmanager
def _opened(study: Study) -> Iterator[LabelStore]:
    store = _stores.setdefault(study, LabelStore())
    with store.lock:
        store.refresh(study)
        yield store


def _readable(store: LabelStore) -> Table:
    if store.error:
        raise store.error
    return store.table


def label_routes(study: Study) -> dict[str, Route]:
    """Return the routes of the labelling screen."""

    def show(_: Request) -> dict[str, Any]:
        with _opened(study) as store:
            return _payload(study, store)

    def show_wells(request: Request) -> dict[str, Any]:
        with _opened(study) as store, _well_formed():
            return _plate_payload(store.table.rows[int(request.query["row"])])

    def change(request: Request) -> dict[str, Any]:
        with _opened(study) as store:
            # Rows are sent as numbers, which mean nothing in another version of the table.
            if request.body.get("version") != store.version:
                return _payload(study, store) | {"refusal": _STALE}
            with _well_formed():
                messages = _change(study, store, request.body)
            return _payload(study, store) | {"messages": [*map(page_text, messages)]}

    return {"GET /labels": show, "GET /labels/wells": show_wells, "POST /labels": change}


@contextmanager
def _well_formed() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise UndulaError(f"The request is not understood ({error!r}). Reload the page.") from error


def _change(study: Study, store: LabelStore, body: dict[str, Any]) -> list[str]:
    """Make the change that the page asks for, and return what to tell the user."""
    match body["kind"]:
        case "undo":
            store.undo(study)
        case "redo":
            store.redo(study)
        case "start_empty":
            store.start_from(study, None)
        case "use_sheet":
            sheets = {_shown_path(study, path): path for path in store.other_sheets}
            store.start_from(study, read_sheet(sheets[body["name"]]))
        case _:
            table, messages = _changed(_readable(store), body)
            if table is not store.table:
                store.change(study, table)
            return messages
    return []


def _changed(table: Table, body: dict[str, Any]) -> tuple[Table, list[str]]:
    column = body.get("column", "")
    rows = [_checked_row(table, index) for index in body.get("rows", [])]
    if column not in ("", "file"):
        _checked_column(table, column)
    match body["kind"]:
        case "set":
            cells = []
            for indices, name, typed in body["cells"]:
                label = checked_label(_checked_column(table, name), typed)
                cells += [(_checked_row(table, index), name, label) for index in indices]
            return table.with_cells(cells), []
        case "paste":
            height, width = min(body["height"], len(rows)), min(body["width"], len(table.columns))
            return pasted_in_table(table, body["text"], rows, column, (height or 1, width or 1))
        case "add_column":
            return table.with_column(body["name"]), []
        case "rename_column":
            return table.with_column_renamed(column, body["name"]), []
        case "remove_column":
            return table.without_column(column), [f"Removed `{column}`. Undo brings it back."]
        case "respell":
            label = checked_label(column, body["label"])
            return table.with_spelling(column, body["spellings"], label), []
    return _changed_wells(table, body, rows, column)


def _changed_wells(
    table: Table, body: dict[str, Any], rows: list[int], column: str
) -> tuple[Table, list[str]]:
    in_view, wells = checked_text(body["in_view"]), [*map(plain_well, body.get("wells", []))]
    match body["kind"]:
        case "paint":
            cells = dict.fromkeys(wells, {column: checked_text(body["label"])})  # noqa: RUF024
            table = table.with_wells_painted(rows, in_view, cells)
        case "paste_wells":
            shape = plate_shape([body["last_well"]])
            cells = pasted_on_plate(table, body["text"], column, shape, wells)
            table, wells = table.with_wells_painted(rows, in_view, cells), list(cells)
        case "mark_bad":
            table = table.with_bad_wells(rows, in_view, wells, is_bad=bool(body["is_bad"]))
        case "set_format":
            alike = (index for index in rows if table.rows[index].wells_text == body["before"])
            resized = table.with_cells((index, "well", in_view) for index in alike)
            return resized, [f"The wells in view are now {in_view}."]
        case "copy_map":
            source = _checked_row(table, body["source"])
            copied = table.with_map_copied(source, rows, column)
            return copied, [f"Copied the map to {counted(len({*rows} - {source}), 'recording')}."]
        case kind:
            raise KeyError(kind)
    listed = {table.rows[index].wells_text for index in rows}
    unseen = dict.fromkeys(wells)
    for text in listed:
        for well in wells_in(text):
            unseen.pop(plain_well(well), None)
    return table, [f"Left out {some_of([*unseen])}, as not in view."] if unseen else []


def _checked_row(table: Table, index: int) -> int:
    return range(len(table.rows)).index(index)


def _checked_column(table: Table, name: str) -> str:
    if name not in table.columns:
        raise UndulaError(f"There is no column `{name}`.")
    return name


def _shown_path(study: Study, path: Path) -> str:
    is_inside = path.is_relative_to(study.folder)
    return page_text((path.relative_to(study.folder) if is_inside else path).as_posix())


def _payload(study: Study, store: LabelStore) -> dict[str, Any]:
    """Return the table without its wells, which the page asks for one recording at a time."""
    table, values = store.table, label_counts(store.table)
    meanings = {own: name for name, own in table.synonyms.items()}
    shown = {name: shown_labels(tuple(values[name])) for name in table.columns}
    saved = stamp_of(study.sheet)[:1]
    return {
        "version": store.version,
        "source": store.source and _shown_path(study, store.source),
        "target": _shown_path(study, study.sheet),
        "error": store.error and page_text(store.error),
        "notes": [*map(page_text, store.notes)],
        "sheets": [
            {"name": _shown_path(study, path), "is_newer": stamp_of(path)[:1] > saved}
            for path in store.other_sheets
            if path != store.source
        ],
        "columns": [
            {
                "name": name,
                "meaning": meanings.get(name),
                "can_paint": name not in ("well", *OF_WHOLE_RECORDING),
                "labels": shown[name][0],
            }
            for name in table.columns
        ],
        "offered": [n for n in OFFERED_COLUMNS if n not in (*table.columns, *table.synonyms)],
        "rows": [
            {
                "name": page_text(row.name),
                "cells": [*map(row.cell, table.columns)],
                "by_well": [*row.well_values],
            }
            for row in table.rows
        ],
        "similar": [
            {"column": name, "spellings": [(label, values[name][label]) for label in group]}
            for name in table.columns
            if name not in OF_WHOLE_RECORDING
            for group in shown[name][1]
        ][:MAX_SHOWN],
        "summary": summary_of(table),
        "shapes": PLATE_SHAPES[:-1],
        "can_undo": bool(store.earlier),
        "can_redo": bool(store.later),
    }


def _plate_payload(row: Row) -> dict[str, Any]:
    wells = {plain_well(well): labels for well, labels in row.all_wells().items()}
    return {
        "wells": wells,
        "bad": [well for well, labels in wells.items() if is_flagged(labels)],
        "shape": plate_shape(wells) if wells else None,
        "in_view": row.wells_text,
    }


def _rows_of(table: Table, sources: Iterable[Source]) -> dict[Source, list[int]]:
    """Return the row of each source: several if the sheet keeps its parts apart."""
    rows = {(file, e.part): index for index, e in enumerate(table.entries) for file in e.parts}
    keys = {each: [(file, each.part) for file in (each.files[0], *each.joined)] for each in sources}
    return {source: [rows[key] for key in own if key in rows] for source, own in keys.items()}


def write_calibration(
    study: Study,
    sources: Iterable[Source],
    *,
    um_per_px: float | None = None,
    fps: float | None = None,
) -> None:
    """Write a scale, a frame rate or both into the sheet, for these recordings."""
    numbers = {"um_per_px": um_per_px, "fps": fps}
    cells = {n: checked_label(n, repr(float(v))) for n, v in numbers.items() if v is not None}
    with _opened(study) as store:
        table = _readable(store)
        rows = [index for own in _rows_of(table, sources).values() for index in own]
        changes = ((index, name, text) for index in rows for name, text in cells.items())
        store.change(study, table.with_cells(changes))


def read_labels(study: Study) -> dict[Source, dict[str, str]]:
    """Return the cells that hold for the whole of each recording, with `um_per_px` and `fps`."""
    with _opened(study) as store:
        table = _readable(store)
    rows = _rows_of(table, study.recordings).items()
    return {source: dict(table.rows[own[0]].labels) if own else {} for source, own in rows}


def label_values(study: Study) -> dict[str, dict[str, int]]:
    """Return the labels of each column but remarks, with their counts of recordings or wells."""
    with _opened(study) as store:
        table = _readable(store)
    values, meanings = label_counts(table), {own: name for name, own in table.synonyms.items()}
    return {
        meanings.get(name, name): {label: values[name][label] for label in in_order(values[name])}
        for name in table.columns
        if values[name] and kind_of(name) != "remark" and name not in OF_WHOLE_RECORDING
    }
