"""``summaries.h5``: one recording's rows of each table under ``tables/``."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from undula.io.stored.hdf5 import read_text, reading, writing


class TableRows(NamedTuple):
    """Rows of a table: the text that tells each apart, and a value for each of `names`."""

    keys: list[dict[str, str]]
    names: list[str]
    values: np.ndarray


def write_summaries(path: Path, tables: Mapping[str, TableRows], metadata: dict[str, Any]) -> None:
    """Write the rows of each named table."""
    with writing(path, "summaries", metadata) as file:
        for table, rows in tables.items():
            file[f"{table}/keys"] = json.dumps(rows.keys)
            file[f"{table}/names"] = json.dumps(rows.names)
            file[f"{table}/values"] = rows.values.astype(np.float32)


def read_keys(path: Path, table: str) -> list[dict[str, str]]:
    """Read what tells the rows of one table apart."""
    if table == "features":  # these are few, and much asked for
        return json.loads(read_text(path, "summaries", "features/keys"))
    return _read(path, f"{table}/keys", json.loads)


def read_values(path: Path, table: str) -> np.ndarray:
    """Read the numbers of one table."""
    return _read(path, f"{table}/values", np.asarray)


def _read(path: Path, name: str, parse: Callable[[Any], Any]) -> Any:
    # Checking only this dataset saves time, which a study spends on every recording.
    with reading(path, "summaries", arrays=False) as file:
        if (dataset := file[name]).size > file.id.get_filesize():
            raise ValueError
        return parse(dataset[()])
