"""The folder browser. It gives the names of folders and counts of files, and nothing else."""

import os
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from undula.io.local_server import page_text
from undula.io.names import (
    IMAGE_SUFFIXES,
    MICROSCOPE_SUFFIXES,
    VIDEO_SUFFIXES,
    is_hidden,
    natural_key,
)
from undula.io.stored.results_folder import is_results_folder
from undula.model.errors import InputError
from undula.model.wording import counted

# Counting ends after this time, so that a slow disk with many folders is still listed quickly.
_COUNTING_S = 1.0
_NOUNS = {
    **dict.fromkeys(VIDEO_SUFFIXES, "video"),
    **dict.fromkeys(IMAGE_SUFFIXES, "image file"),
    **dict.fromkeys(MICROSCOPE_SUFFIXES, "microscope file"),
}


def existing_folder(given: object) -> Path:
    """Return the absolute path of a folder that the user typed or chose."""
    # Windows adds quotes to a path that is copied from its file manager.
    path = os.path.expanduser(str(given).strip('"'))  # noqa: PTH111
    if not os.path.isdir(path):  # noqa: PTH112
        raise InputError(path, "there is no such folder", "Check the path")
    return Path(path).resolve()


def listing_of(folder: Path) -> dict[str, Any]:
    """Describe a folder and its subfolders to the page."""
    with os.scandir(folder) as entries:
        names = [each.name for each in entries if _is_folder(each) and not is_hidden(each.name)]
    deadline = time.monotonic() + _COUNTING_S
    subfolders = [folder / name for name in sorted(names, key=natural_key)]
    return described(folder, count=True) | {
        "parent": None if folder.parent == folder else page_text(folder.parent),
        "folders": [described(each, count=time.monotonic() < deadline) for each in subfolders],
    }


def described(folder: Path, *, count: bool = False) -> dict[str, str]:
    """Return a folder's name, its path and, with `count`, what lies directly in it."""
    name, holds = folder.name or folder, _contents(folder) if count else ""
    return {"name": page_text(name), "path": page_text(folder), "holds": holds}


def places() -> list[dict[str, str]]:
    """Return the folders from which to start: the home folder, and the disks."""
    # Windows lists its network drives only among all; elsewhere, all includes the system's own.
    disks = [Path(each.mountpoint) for each in psutil.disk_partitions(all=os.name == "nt")]
    roots = dict.fromkeys([Path(Path.home().anchor), *filter(os.path.isdir, disks)])
    return [described(Path.home()) | {"name": "Home"}, *map(described, roots)]


def _is_folder(entry: os.DirEntry) -> bool:
    with suppress(OSError):
        return entry.is_dir()
    return False


def _contents(folder: Path) -> str:
    if is_results_folder(folder):
        return "results"
    counts: Counter[str] = Counter()
    with suppress(OSError), os.scandir(folder) as entries:
        suffixes = (Path(each.name).suffix.lower() for each in entries if not is_hidden(each.name))
        counts.update(_NOUNS[suffix] for suffix in suffixes if suffix in _NOUNS)
    return ", ".join(counted(count, noun) for noun, count in counts.most_common())
