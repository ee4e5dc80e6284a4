"""Profile tables, and the glossary beside each."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from undula.io.atomic import replacing
from undula.io.tabular.body import read_body
from undula.io.tabular.csv_files import (
    byte_order_mark,
    encode_numbers,
    encode_rows,
    unguard,
    write_cells,
)
from undula.io.tabular.grid import Grid
from undula.model.errors import InputError
from undula.model.profiles import Profiles


def glossary_of(table: Path) -> Path:
    """Return the path of a table's glossary."""
    return table.with_name(f"{table.stem}_glossary.csv")


def write_profiles(
    path: Path,
    labels: Sequence[Mapping[str, str]],
    values: Iterable[np.ndarray],
    *,
    label_meanings: Mapping[str, str],
    measurements: Mapping[str, tuple[str, str]],
) -> None:
    """Write a row per replicate, holding the values of only one at a time.

    Parameters
    ----------
    label_meanings
        The meaning of each label column, in order.
    measurements
        The unit and meaning of each measurement, in the order of `values`.
    """
    cells = ([row.get(name, "") for name in label_meanings] for row in labels)
    header, *starts = encode_rows([[*label_meanings, *measurements], *cells])
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(byte_order_mark([header, *starts]) + header + b"\n")
        for start, row in zip(starts, values, strict=True):
            file.write(b"%s,%s\n" % (start, *encode_numbers(row[None].astype(np.float32))))
    glossary = [["column", "role", "unit", "meaning"]]
    glossary += [[name, "label", "", meaning] for name, meaning in label_meanings.items()]
    glossary += [[name, "measurement", *described] for name, described in measurements.items()]
    write_cells(glossary_of(path), glossary)


def remove_profiles(path: Path) -> bool:
    """Delete a table that `write_profiles` wrote, with its glossary. Return whether it existed."""
    if not glossary_of(path).exists():
        return False
    try:
        path.unlink(missing_ok=True)
        glossary_of(path).unlink()
    except OSError as error:
        cause = f"it is out of date, and cannot be removed ({error.strerror})"
        raise InputError(path, cause, "Close it in other programs") from None
    return True


def read_glossary(table: Path) -> tuple[list[str], dict[str, str], dict[str, str]]:
    """Return a table's label columns, and the unit and the meaning of each measurement."""
    with glossary_of(table).open(encoding="utf-8-sig", newline="") as file:
        glossary = [[*map(unguard, row[:4])] for row in csv.reader(file) if row][1:]
    names = [name for name, role, _, _ in glossary if role == "label"]
    units = {name: unit for name, role, unit, _ in glossary if role != "label"}
    meanings = {name: meaning for name, role, _, meaning in glossary if role != "label"}
    return names, units, meanings


def read_profiles(path: Path) -> Profiles:
    """Read a table that `write_profiles` wrote."""
    try:
        names, units, meanings = read_glossary(path)
        with path.open(encoding="utf-8-sig", newline="") as file:
            header = [*map(unguard, next(csv.reader(file), []))]
        if header != [*names, *units]:
            raise ValueError
        text = list(range(len(names)))
        body = read_body(Grid(path, ",", []), start=1, names=header, text=text, decimal=".")
        values = body.numbers(body.values.columns)
    except (OSError, ValueError, csv.Error, InputError):
        cause = "it or its glossary is missing or was changed"
        raise InputError(path, cause, "Run `undula features` to write them") from None
    labels = pd.DataFrame(body.text[text].map(unguard).to_numpy(), columns=names, dtype=str)
    return Profiles(labels, pd.DataFrame(values, columns=list(units), copy=False), units, meanings)
