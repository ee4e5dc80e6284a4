"""The one rule for what is out of date.

A stored result has a fingerprint: the hash of its inputs and settings, and the hash of the code
that made it. It is current if both equal those that computing it now would give. The code is hashed
from its files, so there is no version number to raise.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict
from enum import Enum
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from undula.io.stored.metadata import ResultMetadata, load_metadata

NOT_HASHED = (
    "undula.io.atomic",
    "undula.io.database",
    "undula.io.local_server",
    "undula.io.stored",
    "undula.model.checks",
    "undula.model.display",
    "undula.model.errors",
    "undula.model.figures",
    "undula.model.options",
    "undula.model.wording",
    "undula.study.execution",
    "undula.study.fingerprints",
    "undula.study.progress",
    "undula.study.steps",
)
"""Code that stores, schedules or displays results, and so is hashed only where it is named."""

_DIGITS = 20
_SOURCE_FOLDER = Path(__file__).parents[2]


class State(Enum):
    """How a stored result compares with the one that would be computed now."""

    MISSING = "missing"
    OTHER_INPUTS = "made from other inputs"
    OTHER_CODE = "made by other code"
    CURRENT = "current"


def fingerprint_of(inputs: object, code: tuple[str, ...]) -> str:
    """Return the fingerprint to store with a result.

    Parameters
    ----------
    inputs
        All that the result depends on, as JSON values and dataclasses.
    code
        The modules and packages that compute it, such as ``"undula.motifs"``.
    """
    return f"{hash_of(inputs)}:{code_hash(code)}"


def state_of(stored: str | None, wanted: str) -> State:
    """Compare a stored fingerprint with the one that `fingerprint_of` gives now.

    The first release stored a single hash, from which its inputs cannot be told. That counts as
    `State.OTHER_CODE`.

    Examples
    --------
    >>> stored = fingerprint_of({"fps": 25}, ("undula.posture",))
    >>> state_of(stored, fingerprint_of({"fps": 30}, ("undula.posture",))).name
    'OTHER_INPUTS'
    """
    if not stored:
        return State.MISSING
    if stored == wanted:
        return State.CURRENT
    inputs, _, code = stored.partition(":")
    if code and inputs != wanted.partition(":")[0]:
        return State.OTHER_INPUTS
    return State.OTHER_CODE


def stored_fingerprint(path: Path, kind: str) -> str:
    """Return the fingerprint in one of Undula's HDF5 files; empty if it is missing or damaged."""
    metadata = load_metadata(path, kind, ResultMetadata)
    return (metadata.fingerprint or metadata.made_from) if metadata else ""


def hash_of(*values: object) -> str:
    """Return a short SHA-256 hash of JSON values and dataclasses."""
    text = json.dumps(values, sort_keys=True, default=asdict)
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGITS]


def file_hash(path: Path) -> str:
    """Return a short SHA-256 hash of a file's content; empty if there is no such file."""
    if not path.is_file():
        return ""
    status = path.stat()
    return _file_hash(path, (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino))


@lru_cache(maxsize=1024)
def _file_hash(path: Path, status: Any) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGITS]


@cache
def code_hash(code: tuple[str, ...]) -> str:
    """Return a hash of the source and weight files of these modules and packages."""
    return hash_of(sorted(file_hash(path) for path in code_files(code)))


def code_files(code: tuple[str, ...]) -> set[Path]:
    """Return the files of these modules and packages. A folder of assets must be named itself."""
    return {path for name in code for path in _files_of(name)}


def _files_of(name: str) -> Iterator[Path]:
    folder = _SOURCE_FOLDER.joinpath(*name.split("."))
    if folder.with_suffix(".py").is_file():
        yield folder.with_suffix(".py")
        return
    is_package = (folder / "__init__.py").exists()
    for path in folder.iterdir():
        child = f"{name}.{path.stem}"
        if child in NOT_HASHED or path.name.startswith("."):
            continue
        if path.is_file():
            yield path
        elif not is_package or (path / "__init__.py").exists():
            yield from _files_of(child)
