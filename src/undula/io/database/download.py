"""Download one file, resuming where the download broke off."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import requests

from undula.io.atomic import move
from undula.io.database.connection import Connection, Stopped, TemporaryError, refusal
from undula.io.database.records import RemoteFile
from undula.model.errors import InputError

_CHUNK_BYTES = 2**18


def partial_of(target: Path, file: RemoteFile) -> Path:
    """Return the path of an unfinished download. Its checksum keeps two versions apart."""
    return target.with_name(f".{target.name}.{file.md5[:12]}.part")


def size_of(path: Path) -> int:
    """Return a file's size, or 0 if it is absent."""
    return path.stat().st_size if path.is_file() else 0


def has_checksum(path: Path, file: RemoteFile) -> bool:
    """Return whether a file on the disk is the one that the server lists."""
    with path.open("rb") as content:
        digest = hashlib.file_digest(content, lambda: hashlib.md5(usedforsecurity=False))
    return digest.hexdigest() == file.md5


def download(
    connection: Connection, id: int, file: RemoteFile, target: Path, on_size: Callable[[int], None]
) -> None:
    """Fetch a file of record `id`. `target` appears only once its checksum is right."""
    partial, source = partial_of(target, file), f"Record {id} ({target.name})"
    # The address is made here, as the links in a record could lead anywhere.
    path = f"/api/records/{id}/files/{quote(file.name, safe='')}/content"
    best_size = size_of(partial)

    def request_rest() -> None:
        nonlocal best_size
        start = size_of(partial)
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
        with connection.get(path, headers) as reply:
            continues = reply.headers.get("Content-Range", "").startswith(f"bytes {start}-")
            if reply.status_code == 416 or (reply.status_code == 206 and not continues):
                partial.unlink(missing_ok=True)
                raise TemporaryError("the server sent another part than was asked for")
            if reply.status_code not in (200, 206):
                raise refusal(source, reply)
            save(reply)
        size = size_of(partial)
        # A reply that breaks off after real progress does not count as a failed attempt.
        if size < min(file.size, best_size + _CHUNK_BYTES):
            raise TemporaryError("the download broke off")
        best_size = size

    def save(reply: requests.Response) -> None:
        with partial.open("ab" if reply.status_code == 206 else "wb") as output:
            with suppress(requests.RequestException):  # what has arrived is kept
                for chunk in reply.iter_content(_CHUNK_BYTES):
                    if connection.stop.is_set():
                        raise Stopped
                    output.write(chunk)
                    on_size(output.tell())
                    if output.tell() > file.size:  # an endless reply must not fill the disk
                        break
            output.flush()
            os.fsync(output.fileno())

    # The first wrong checksum may be due to bytes from an earlier run.
    for _ in range(2):
        while size_of(partial) < file.size:
            connection.with_retries(request_rest, source)
        if has_checksum(partial, file):
            move(partial, target)
            return
        partial.unlink()
        best_size = 0
    cause = "what arrived does not have the published checksum, and was discarded"
    raise InputError(source, cause, "Try again later, with --refresh")
