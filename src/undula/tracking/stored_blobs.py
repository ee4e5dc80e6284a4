"""The blobs of a very long recording, which stay on disk."""

from typing import Any

import numpy as np

from undula.model.array_store import ArrayStore, TemporaryBuffer, record_use
from undula.tracking.detection.blobs import BLOB

_ROWS_PER_READ = 20_000


class StoredBlobs:
    """Acts as an array of type `BLOB`: it gives a field by name, or copies of records by row.

    In a mapped file of records, a pass over one field or one worm would load the whole file. So
    each small field is an array of its own, and traces are read only for the rows asked for.
    """

    def __init__(self, records: TemporaryBuffer, count: int) -> None:
        self.records, self._count, store = records, count, ArrayStore(count)
        self._fields = {
            name: store.empty((count, *BLOB[name].shape), BLOB[name].base)
            for name in BLOB.names or ()
            if name != "trace"
        }
        for start in range(0, count, _ROWS_PER_READ):
            block = self[start : start + _ROWS_PER_READ]
            for name, values in self._fields.items():
                values[start : start + _ROWS_PER_READ] = block[name]

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return _Traces(self) if key == "trace" else self._fields[key]
        if isinstance(key, slice):
            start, stop, _ = key.indices(self._count)
            rows, counts = np.array([start]), np.array([stop - start])
        else:
            rows = np.atleast_1d(key) % self._count
            counts = np.ones_like(rows)
        found = self.records.read(rows * BLOB.itemsize, counts * BLOB.itemsize).view(BLOB)
        record_use(found)
        return found[0] if np.isscalar(key) else found


class _Traces:
    def __init__(self, blobs: StoredBlobs) -> None:
        self._blobs = blobs

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self._blobs[rows]["trace"].copy()

    def __setitem__(self, rows: np.ndarray, traces: np.ndarray) -> None:
        assert BLOB.fields is not None
        self._blobs.records.overwrite(rows * BLOB.itemsize + BLOB.fields["trace"][1], traces)
