"""``features.h5``: the time series of one recording's tracks."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from undula.io.hdf5 import read_split, reading, write_joined, writing
from undula.model.series import TimeSeries


def write_series(
    path: Path,
    series: Sequence[TimeSeries],
    about: dict[str, Any],
    *,
    names: Sequence[str],
    summaries: np.ndarray,
) -> None:
    """Write time series, with `summaries` of them: a row per replicate and a column per name."""
    with writing(path, "features", about) as file:
        file["summaries"], file["summary_names"] = summaries, np.array(names, "S")
        file["description"] = json.dumps(
            [[int(each.track), each.unit, each.well] for each in series]
        )
        file["length"] = np.array([len(each.tick) for each in series], np.int64)
        columns = file.create_group("columns", track_order=True)
        if not series:
            return
        write_joined(file, "tick", [each.tick for each in series])
        write_joined(file, "time_s", [each.time_s for each in series])
        for name in dict.fromkeys(name for each in series for name in each.columns):
            write_joined(columns, name, [_column(each, name) for each in series])


def _column(series: TimeSeries, name: str) -> np.ndarray:
    if name in series.columns:
        return series.columns[name]
    return np.full(len(series.tick), np.nan, np.float32)


def read_summaries(path: Path) -> np.ndarray:
    """Read the summaries alone."""
    with reading(path, "features") as file:
        return file["summaries"][()]


def read_series(path: Path, *, names: Collection[str] | None = None) -> list[TimeSeries]:
    """Read time series, with all their columns or only those named."""
    with reading(path, "features") as file:
        if not len(lengths := file["length"][()]):
            return []
        ticks, times = read_split(file["tick"], lengths), read_split(file["time_s"], lengths)
        columns = {
            name: read_split(dataset, lengths)
            for name, dataset in file["columns"].items()
            if names is None or name in names
        }
        return [
            TimeSeries(
                track=track,
                tick=ticks[place],
                time_s=times[place],
                columns={name: parts[place] for name, parts in columns.items()},
                unit=unit,
                well=well,
            )
            for place, (track, unit, well) in enumerate(json.loads(file["description"][()]))
        ]
