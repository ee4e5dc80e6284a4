"""The tables and time series of a results folder, as pandas data frames."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from undula.io.stored.results_folder import TABLES, ResultsFolder
from undula.io.stored.series import read_series
from undula.io.tabular.cells import unguard
from undula.io.tabular.profiles import glossary_of, read_profiles
from undula.model.errors import InputError
from undula.study.analysis_views import command_of

_NUMERIC_KEYS = {
    "track": int, "tracks": int, "midlines": int, "n_worms": int, "worm_seconds": float,
    "window_start_s": float, "window_end_s": float,
}  # fmt: skip
# Columns of the analyses' tables that hold labels, which may look like numbers.
_TEXT_KEYS = frozenset({
    "recording", "well", "group", "group_a", "group_b", "control", "within", "levels", "truth",
    "predicted", "predicted_random_split", "predicted_day_held_out", "exemplar", "nearest", "set",
    "source", "strain", "column", "feature", "pulse", "file", "cause", "remedy",
})  # fmt: skip


def table_names(folder: ResultsFolder) -> list[str]:
    """Return the names of a folder's tables, without the glossaries."""
    paths = {*folder.features.parent.glob("[!.]*.csv")}
    return sorted(path.stem for path in paths - {*map(glossary_of, paths)})


def table_path(folder: ResultsFolder, table: str) -> Path:
    """Return the path of a table that exists."""
    if table in (present := table_names(folder)):
        return folder.table(table)
    command = command_of(table) or "features" * (not present)
    remedies = [f"run `undula {command}`"] * bool(command)
    remedies += [f"name one of {', '.join(present)}"] * bool(present)
    remedy = ", or ".join(remedies)
    raise InputError(folder.given, f"it has no table {table!r}", remedy[0].upper() + remedy[1:])


def table_frame(folder: ResultsFolder, table: str, labels: Collection[str]) -> pd.DataFrame:
    """Return a table whose labels are text, and whose counts and times are numbers."""
    path = table_path(folder, table)
    if table not in TABLES and not glossary_of(path).exists():
        return _plain_frame(path, labels)
    frame = read_profiles(path).to_frame()
    for key in TABLES.get(table, ()):
        if key == "complete":
            frame[key] = frame[key] == "True"
        elif key in _NUMERIC_KEYS:
            frame[key] = frame[key].replace("", "nan").astype(_NUMERIC_KEYS[key])
    return frame


def _plain_frame(path: Path, labels: Collection[str]) -> pd.DataFrame:
    """Read a table without a glossary. Only an empty cell is missing: NA may be a strain."""
    try:
        header = pd.read_csv(path, nrows=0).columns
        texts = {*_TEXT_KEYS, *labels}
        if "group" in header[:1] and path.stem.startswith(("group_", "stimulus_distances")):
            texts = {"group"}  # the other columns are named after groups, such as "control"
        kinds = {name: str for name in header if unguard(name) in texts}
        if "truth" in header[1:2]:  # every label of the source is copied beside the predictions
            kinds = dict.fromkeys(header.difference(["confidence", "fold", "testable"]), str)
        elif "truth" in header[:1]:
            kinds = {"truth": str}
        frame = pd.read_csv(path, dtype=kinds, keep_default_na=False, na_values=[""])
    except ValueError:
        raise InputError(path, "it was changed, or is damaged", "Run its command again") from None
    for name in frame.select_dtypes("str"):
        cells = frame[name].fillna("")
        frame[name] = cells.map({text: unguard(text) for text in cells.unique()}).astype(str)
    return frame.rename(columns=unguard)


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
