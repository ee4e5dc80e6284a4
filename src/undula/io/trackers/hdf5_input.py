"""Other programs' HDF5 files, read without following them anywhere else."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from undula.model.errors import InputError
from undula.model.limits import MAX_HDF5_COMPRESSION

_SPARE_BYTES = 50_000_000


class Hdf5Input:
    """An open file. Attributes come back as stored: a pickle stays a string of bytes."""

    def __init__(self, path: Path, file: h5py.File) -> None:
        self.path, self._file = path, file

    def find(self, name: str) -> Any:
        """Return a group or dataset; None if there is none."""
        node = self._file
        for part in name.split("/"):
            link = node.get(part, getlink=True) if isinstance(node, h5py.Group) else None
            if link is None:
                return None
            if not isinstance(link, h5py.HardLink):
                raise self._link_error(name)
            node = node[part]
        if isinstance(node, h5py.Dataset):
            if node.is_virtual or node.external:
                raise self._link_error(name)
            kinds = [own[0] for own in (node.dtype.fields or {"": [node.dtype]}).values()]
            if node.shape is None or any(kind.base.kind == "c" for kind in kinds):
                raise ValueError(f"/{name} holds nothing, or complex numbers")
            # A chunk is unpacked whole, and may be larger than its dataset.
            items = max(math.prod(node.shape), math.prod(node.chunks or ()))
            size = items * node.dtype.itemsize
            if size > MAX_HDF5_COMPRESSION * self.path.stat().st_size + _SPARE_BYTES:
                cause = f"/{name} claims {size:,} bytes, far more than the file holds"
                raise InputError(self.path, cause, "Copy it again from its source")
        return node

    def _link_error(self, name: str) -> InputError:
        cause = f"/{name} is a link to data elsewhere, which is not followed"
        return InputError(self.path, cause, "Save a file that holds the data itself")

    def check_all(self) -> None:
        """Refuse a link anywhere in the file, before other code opens it."""
        names: list[str] = []
        self._file.visit_links(names.append)
        for name in names:
            self.find(name)

    def __contains__(self, name: str) -> bool:
        return self.find(name) is not None

    def dataset(self, name: str) -> h5py.Dataset:
        """Return a dataset that the format needs."""
        if not isinstance(node := self.find(name), h5py.Dataset):
            remedy = "The program that wrote it may not have finished; run that again"
            raise InputError(self.path, f"it has no /{name}", remedy)
        return node

    def column(self, name: str) -> np.ndarray:
        """Return a dataset with one number, or one record, in each row; empty if there is none."""
        values = self[name] if name in self else np.empty(0)
        if np.ndim(values) != 1:
            raise ValueError(f"/{name} has the shape {np.shape(values)}")
        return values

    def __getitem__(self, name: str) -> np.ndarray:
        return self.dataset(name)[()]

    def get(self, name: str) -> np.ndarray | None:
        """Return a dataset's values; None if there is none."""
        return self[name] if name in self else None  # noqa: SIM401

    def names(self, group: str = "") -> list[str]:
        """Return the names in a group."""
        return list(self.find(group) if group else self._file)

    def attribute(self, name: str, key: str) -> Any:
        """Return an attribute, with bytes as text; None if it is absent or empty."""
        node = self.find(name) if name else self._file
        value = None if node is None else node.attrs.get(key)
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        return None if isinstance(value, h5py.Empty) else value

    def texts(self, name: str) -> list[str]:
        """Return a dataset of strings, or of numbers that serve as names."""
        values = np.ravel(self[name])
        if values.dtype.kind in "iuf":
            return [*map(str, values.tolist())]
        return [bytes.decode(each, errors="replace") for each in values]


@contextmanager
def opened(path: Path) -> Iterator[Hdf5Input]:
    """Open a file, and turn what goes wrong with it into an error that names the cause."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield Hdf5Input(path, file)
    except (OSError, RuntimeError) as error:
        if "truncated" in str(error):
            cause = "the file is cut short"
        elif "locking flag" in str(error):
            raise InputError(path, "this program has it open already", "Close it first") from None
        elif "signature" in str(error):
            cause = "it is not an HDF5 file"
        else:
            cause = f"it is damaged or cannot be opened ({error})"
        raise InputError(path, cause, "Copy it again from its source") from None
    except (KeyError, ValueError, IndexError, TypeError, AttributeError) as error:
        cause = f"its contents are not laid out as expected ({error})"
        raise InputError(path, cause, "Export it again with the program that made it") from None
