"""Folders, in ways that also work on Windows."""

import secrets
from contextlib import suppress
from pathlib import Path, PurePath
from typing import TypeVar

AnyPath = TypeVar("AnyPath", bound=PurePath)


def can_write_in(folder: Path) -> bool:
    """Return whether a file can be made in a folder, by making one.

    On Windows, `os.access` says yes to every folder. `tempfile` trusts it, and so tries two billion
    names where access is denied. Ask this first before giving `tempfile` a folder.
    """
    trial = folder / f".{secrets.token_hex(8)}"
    try:
        trial.touch(exist_ok=False)
    except OSError:
        return False
    with suppress(OSError):
        trial.unlink()
    return True


def without_length_limit(folder: AnyPath) -> AnyPath:
    """Return an absolute path in the form that Windows does not limit to 260 characters."""
    has_drive_letter = len(folder.drive) == len("C:")
    return type(folder)(f"\\\\?\\{folder}") if has_drive_letter else folder
