"""``features.h5``: the time series of one recording's tracks."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from undula.io.stored.hdf5 import read_split, reading, write_joined, writing
from undula.model.array_store import ArrayStore, record_use
from undula.model.series import Columns, TimeSeries

_PER_TRACK = ("track", "unit", "well", "ventral_side", "eigenworms", "resolved")
_SLAB_ROWS = 20_000


def write_series(path: Path, series: Sequence[TimeSeries], metadata: dict[str, Any]) -> None:
    """Write time series with the same columns, and metadata that `read_metadata` gives back."""
    description = [{name: getattr(each, name) for name in _PER_TRACK} for each in series]
    names = list(series[0].columns) if series else []
    with writing(path, "features", metadata) as file:
        file["description"], file["names"] = json.dumps(description, default=int), json.dumps(names)
        file["length"] = lengths = np.array([len(each.tick) for each in series], np.int64)
        if not series:
            return
        write_joined(file, "tick", [each.tick for each in series])
        write_joined(file, "time_s", [each.time_s for each in series])
        values = file.create_dataset("values", (len(names), lengths.sum()), np.float32)
        end = 0
        for slab in _slabs(Columns.of(each.columns).block for each in series):
            values[:, end : (end := end + slab.shape[1])] = slab
            record_use(slab)


def _slabs(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield the (C, T) `blocks` end to end, in pieces that are worth a write and cheap to copy."""
    waiting, rows = [], 0
    for block in blocks:
        for start in range(0, block.shape[1], _SLAB_ROWS):
            waiting.append(block[:, start : start + _SLAB_ROWS])
            if (rows := rows + waiting[-1].shape[1]) >= _SLAB_ROWS:
                yield np.hstack(waiting)
                waiting, rows = [], 0
    if waiting:
        yield np.hstack(waiting)


def read_series(path: Path, *, names: Collection[str] | None = None) -> list[TimeSeries]:
    """Read time series, with all their columns or only those named."""
    with reading(path, "features") as file:
        if not len(lengths := file["length"][()]):
            return []
        ticks, times = read_split(file["tick"], lengths), read_split(file["time_s"], lengths)
        stored, values = json.loads(file["names"][()]), file["values"]
        if values.shape != (len(stored), lengths.sum()):
            raise ValueError
        chosen = [row for row, name in enumerate(stored) if names is None or name in names]
        block = ArrayStore(lengths.sum()).empty((len(chosen), lengths.sum()), np.float32)
        if chosen:
            values.read_direct(block, None if names is None else np.s_[chosen])
        positions = {stored[row]: position for position, row in enumerate(chosen)}
        blocks = np.split(block, np.cumsum(lengths[:-1]), axis=1)
        return [
            TimeSeries(tick=tick, time_s=time_s, columns=Columns(positions, own), **fields)
            for tick, time_s, own, fields in zip(
                ticks, times, blocks, json.loads(file["description"][()]), strict=True
            )
        ]
