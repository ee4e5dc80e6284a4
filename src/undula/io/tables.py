"""Profile tables, and the glossary beside each."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from undula.io.atomic import replacing
from undula.io.cells import byte_order_mark, encode_numbers, encode_rows, unguard, write_cells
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
    cells = ([own.get(name, "") for name in label_meanings] for own in labels)
    header, *starts = encode_rows([[*label_meanings, *measurements], *cells])
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(byte_order_mark([header, *starts]) + header + b"\n")
        for start, row in zip(starts, values, strict=True):
            file.write(b"%s,%s\n" % (start, *encode_numbers(row[None].astype(np.float32))))
    write_cells(
        glossary_of(path),
        [
            ["column", "role", "unit", "meaning"],
            *([name, "label", "", meaning] for name, meaning in label_meanings.items()),
            *([name, "measurement", *about] for name, about in measurements.items()),
        ],
    )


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


def read_profiles(path: Path) -> Profiles:
    """Read a table that `write_profiles` wrote. Labels come back as the very same text."""
    import pandas as pd

    try:
        with glossary_of(path).open(encoding="utf-8-sig", newline="") as file:
            about = list(csv.DictReader(file))
        units = {row["column"]: unguard(row["unit"]) for row in about if row["role"] != "label"}
        names = [row["column"] for row in about if row["role"] == "label"]
        labels = pd.read_csv(path, usecols=names, dtype=str, keep_default_na=False)
        values = pd.read_csv(path, usecols=list(units), dtype=float)
    except (OSError, KeyError, ValueError):
        cause = "it or its glossary is missing or was changed"
        raise InputError(path, cause, "Run `undula features` to write them") from None
    # A copy joins thousands of separate columns into one block, which pandas works on quickly.
    return Profiles(labels.rename(columns=unguard).map(unguard), values.copy(), units)
