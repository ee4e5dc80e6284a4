"""The tables and time series of a results folder, as pandas data frames."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from undula.io.stored.results_folder import TABLES, ResultsFolder
from undula.io.tabular.csv_files import guard, unguard
from undula.io.tabular.profiles import glossary_of, read_profiles
from undula.model.amounts import with_ordered_amounts
from undula.model.errors import InputError
from undula.study.stored_analyses import OUTDATED, StoredAnalyses

_NUMERIC_KEYS = {
    "track": int, "tracks": int, "midlines": int, "n_worms": int, "worm_seconds": float,
    "window_start_s": float, "window_end_s": float,
}  # fmt: skip
# The commands behind the tables that `Results` has as attributes.
_COMMANDS = {
    "features": "features",
    "comparisons": "compare",
    "predictions": "classify",
    "motifs": "motifs",
    "embeddings": "embed",
}
# The columns that hold labels, in tables whose record does not list them: status.csv, and those of
# format version 1.
_TEXT_COLUMNS = frozenset({
    "recording", "well", "group", "group_a", "group_b", "control", "within", "levels", "truth",
    "predicted", "predicted_random_split", "predicted_day_held_out", "exemplar", "nearest", "set",
    "source", "strain", "column", "feature", "pulse", "file", "cause", "remedy",
})  # fmt: skip


def table_names(folder: ResultsFolder) -> list[str]:
    """Return the names of a folder's tables, outdated ones too, without the glossaries."""
    tables = folder.features.parent
    paths = {*tables.glob("[!.]*.csv"), *tables.glob(f"{OUTDATED}/[!.]*.csv")}
    return sorted({path.stem for path in paths - set(map(glossary_of, paths))})


def table_path(folder: ResultsFolder, table: str) -> Path:
    """Return the path of a table that exists."""
    present = table_names(folder)
    if table in present:
        return StoredAnalyses(folder).path_of(table)
    remedy = f"Run `undula {_COMMANDS[table]}`" if table in _COMMANDS else "Run its command"
    if present:
        remedy += f", or name one of {', '.join(present)}"
    raise InputError(folder.given, f"it has no table {table!r}", remedy)


def table_frame(folder: ResultsFolder, table: str, labels: Collection[str]) -> pd.DataFrame:
    """Return a table whose labels are text, and whose counts and times are numbers."""
    path = table_path(folder, table)
    if table not in TABLES and not glossary_of(path).exists():
        text_columns = StoredAnalyses(folder).text_columns_of(table)
        return with_ordered_amounts(_read_plain_table(path, text_columns, labels))
    frame = read_profiles(path).to_frame()
    for key in TABLES.get(table, ()):
        if key == "complete":
            frame[key] = frame[key] == "True"
        elif key in _NUMERIC_KEYS:
            frame[key] = frame[key].astype(str).replace("", "nan").astype(_NUMERIC_KEYS[key])
    return frame


def _read_plain_table(
    path: Path, text_columns: Collection[str] | None, labels: Collection[str]
) -> pd.DataFrame:
    """Read a table without a glossary. Only an empty cell is missing: NA may be a strain."""
    try:
        header = list(map(unguard, pd.read_csv(path, nrows=0).columns))
        if text_columns is None:
            text_columns = _infer_text_columns(path.stem, header, labels)
        types = {guard(name): str for name in text_columns}
        frame = pd.read_csv(path, dtype=types, keep_default_na=False, na_values=[""])
    except ValueError:
        raise InputError(path, "it was changed, or is damaged", "Run its command again") from None
    for name in frame.select_dtypes("str"):
        cells = frame[name].fillna("")
        frame[name] = cells.map({text: unguard(text) for text in cells.unique()}).astype(str)
    return frame.rename(columns=unguard)


def _infer_text_columns(table: str, header: list[str], labels: Collection[str]) -> set[str]:
    if table == "predictions":  # which has a copy of every label of the source
        return set(header) - {"confidence", "fold", "testable"}
    if table == "confusion" or table.startswith(("group_", "stimulus_distances")):
        return set(header[:1])  # the other columns are named after groups, such as "control"
    return {*_TEXT_COLUMNS, *labels}
