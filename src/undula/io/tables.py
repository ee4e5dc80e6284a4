"""Profile tables, and the glossary beside each."""

from __future__ import annotations

import csv
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from undula.io.cells import unguard, write_cells
from undula.model.errors import InputError

if TYPE_CHECKING:
    from undula.model.profiles import Profiles


def glossary_of(table: Path) -> Path:
    """Return the path of a table's glossary."""
    return table.with_name(f"{table.stem}_glossary.csv")


def write_profiles(
    path: Path,
    rows: Sequence[tuple[Mapping[str, str], Mapping[str, float]]],
    *,
    labels: Mapping[str, str],
    measurements: Mapping[str, tuple[str, str]],
) -> None:
    """Write a row of labels and values per replicate.

    Parameters
    ----------
    labels
        The meaning of each label column, in order.
    measurements
        The unit and meaning of each measurement, in order.
    """
    body = (
        [own.get(name, "") for name in labels]
        + [_number(values.get(name, math.nan)) for name in measurements]
        for own, values in rows
    )
    write_cells(path, [[*labels, *measurements], *body])
    write_cells(
        glossary_of(path),
        [
            ["column", "role", "unit", "meaning"],
            *([name, "label", "", meaning] for name, meaning in labels.items()),
            *([name, "measurement", *about] for name, about in measurements.items()),
        ],
    )


def _number(value: float) -> float | None:
    return float(f"{value:.7g}") if math.isfinite(value) else None


def read_profiles(path: Path) -> Profiles:
    """Read a table that `write_profiles` wrote. Labels come back as the very same text."""
    import pandas as pd

    from undula.model.profiles import Profiles

    try:
        with glossary_of(path).open(encoding="utf-8-sig", newline="") as file:
            about = [row for row in csv.DictReader(file) if row["role"] == "measurement"]
        units = {row["column"]: unguard(row["unit"]) for row in about}
        table = pd.read_csv(path, dtype=str, keep_default_na=False).rename(columns=unguard)
        values = table[list(units)].replace("", "nan").astype(float)
    except (OSError, KeyError, ValueError):
        cause = "it or its glossary is missing or was changed"
        raise InputError(path, cause, "Run `undula features` to write them") from None
    return Profiles(table.drop(columns=list(units)).map(unguard), values, units)
