"""The tables and time series of a results folder, as pandas data frames."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from undula.io.results_folder import TABLES, ResultsFolder
from undula.io.series_file import read_series
from undula.io.tables import read_profiles
from undula.model.errors import InputError

_NUMERIC_KEYS = {
    "track": int, "tracks": int, "midlines": int, "window_start_s": float, "window_end_s": float
}  # fmt: skip


def table_frame(folder: ResultsFolder, table: str) -> pd.DataFrame:
    """Return a table whose labels are text, and whose counts and times are numbers."""
    present = [name for name in TABLES if folder.table(name).exists()]
    if table not in present:
        remedy = f"Name one of {', '.join(present)}" if present else "Run `undula features`"
        raise InputError(folder.given, f"it has no table {table!r}", remedy)
    frame = read_profiles(folder.table(table)).to_frame()
    for key in TABLES[table]:
        if key == "complete":
            frame[key] = frame[key] == "True"
        elif key in _NUMERIC_KEYS:
            frame[key] = frame[key].astype(_NUMERIC_KEYS[key])
    return frame


def series_frame(folder: ResultsFolder, id: str, names: Sequence[str] | None) -> pd.DataFrame:
    """Return a row per track and tick."""
    path = folder.series(id)
    series = read_series(path, names=names)
    keys = ["track", "well", "tick", "time_s", "length_unit"]
    if not series:
        return pd.DataFrame(columns=[*keys, *(names or ())])
    if absent := [name for name in names or () if name not in series[0].columns]:
        remedy = "Check the name with `undula names --series`, and measure a set that needs it"
        raise InputError(path, f"it has no time series {absent[0]!r}", remedy)
    sizes = [len(each.tick) for each in series]
    about = (
        np.repeat([each.track for each in series], sizes),
        np.repeat([each.well or "" for each in series], sizes),
        np.concatenate([each.tick for each in series]),
        np.concatenate([each.time_s for each in series]),
        series[0].unit,
    )
    values = {
        name: np.concatenate([each.columns[name] for each in series])
        for name in names or series[0].columns
    }
    return pd.DataFrame(dict(zip(keys, about, strict=True)) | values)
