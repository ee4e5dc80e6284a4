"""Write a file so that a reader sees the old one or the new one, never a part."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from undula.model.errors import InputError

_PAUSES_S = (0.02, 0.05, 0.1, 0.3, 0.5, 1.0)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary path to write, and rename it to `path` if no error occurs."""
    temporary = path.with_name(f".{secrets.token_hex(6)}{_ending(path)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            move(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(path, error) from error


def move(origin: Path, target: Path) -> None:
    """Rename a file, replacing any other of that name.

    Windows refuses while either file is open, as it is for a moment in a viewer, a virus scanner
    or a backup program. So a refusal is final only after two seconds.
    """
    for pause_s in _PAUSES_S:
        with suppress(PermissionError):
            origin.replace(target)
            return
        time.sleep(pause_s)
    origin.replace(target)


def _ending(path: Path) -> str:
    return f".part.{path.stem[:20]}{path.suffix}"


def leftovers_of(path: Path) -> list[Path]:
    """Return the temporary files that killed writers of `path` have left."""
    return list(path.parent.glob(f".*{_ending(path)}"))


def stamp_of(path: Path) -> tuple[int, ...]:
    """Return what changes when a file is replaced; nothing if there is none."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return ()
    return status.st_mtime_ns, status.st_size, status.st_ino


def unwritable(path: Path, error: OSError) -> InputError:
    """Return the error for a file or folder that cannot be written."""
    return InputError(
        path,
        f"it cannot be written ({os.strerror(error.errno) if error.errno else error})",
        "Close it in other programs, and check the folder's permissions and free space",
    )


def write_bytes(path: Path, content: bytes) -> None:
    """Replace the file's content, unless it is that already."""
    if not (
        path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content
    ):
        with replacing(path) as temporary:
            temporary.write_bytes(content)
