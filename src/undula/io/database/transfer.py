"""One file from the server to the disk: resumed where it broke off, and whole or absent."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import requests

from undula.io.database.connection import Connection, Setback, Stopped, refusal
from undula.io.database.records import RemoteFile
from undula.model.errors import InputError

_CHUNK_BYTES = 2**18


def partial_of(target: Path, file: RemoteFile) -> Path:
    """Return where the bytes gather. The checksum in its name keeps two versions apart."""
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
    transfer = _Transfer(connection, id, file, target, on_size)
    # The first failure may be due to bytes from an earlier run.
    for _ in range(2):
        connection.persist(transfer.carry_on, transfer.source)
        if has_checksum(transfer.partial, file):
            transfer.partial.replace(target)
            return
        transfer.partial.unlink()
    cause = "what arrived does not have the published checksum, and was discarded"
    raise InputError(transfer.source, cause, "Try again later, with --refresh")


class _Transfer:
    def __init__(
        self,
        connection: Connection,
        id: int,
        file: RemoteFile,
        target: Path,
        on_size: Callable[[int], None],
    ) -> None:
        self.partial, self.source = partial_of(target, file), f"Record {id} ({target.name})"
        self._connection, self._size, self._on_size = connection, file.size, on_size
        # The address is made here, as the links in a record could lead anywhere.
        self._path = f"/api/records/{id}/files/{quote(file.name, safe='')}/content"
        self._most = size_of(self.partial)

    def carry_on(self) -> None:
        if (start := size_of(self.partial)) >= self._size:
            return
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
        with self._connection.get(self._path, headers=headers) as reply:
            follows_on = reply.headers.get("Content-Range", "").startswith(f"bytes {start}-")
            if reply.status_code == 416 or (reply.status_code == 206 and not follows_on):
                self.partial.unlink(missing_ok=True)
                raise Setback("the server sent another part than was asked for")
            if reply.status_code not in (200, 206):
                raise refusal(self.source, reply)
            size = self._write(reply, start if reply.status_code == 206 else 0)
        gained, self._most = size >= self._most + _CHUNK_BYTES, max(size, self._most)
        if size < self._size:
            raise Setback("the download broke off", gained=gained)

    def _write(self, reply: requests.Response, size: int) -> int:
        with self.partial.open("ab" if size else "wb") as output:
            try:
                for chunk in reply.iter_content(_CHUNK_BYTES):
                    if self._connection.stop.is_set():
                        raise Stopped
                    size += output.write(chunk)
                    self._on_size(size)
                    if size > self._size:  # its checksum will fail; the disk must not fill up
                        break
            except requests.RequestException:
                pass  # what has come is kept
            output.flush()
            os.fsync(output.fileno())
        return size
