"""The JSON documents of one WCON recording: a file, an archive, or a chain of either."""

import codecs
import graphlib
import mmap
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import orjson

from undula.io.archives import ZIP_DAMAGE
from undula.io.names import is_hidden
from undula.model.errors import InputError

MAX_BYTES = 2_000_000_000
MAX_CHUNKS = 10_000
# Midlines pack about 4 to 1, and long runs of null far better, but never in files this large.
_MAX_COMPRESSION = 100
_SPARE_BYTES = 50_000_000

Document = dict[str, Any]


@dataclass(frozen=True)
class Chunk:
    """A file, and the member in it if it is an archive."""

    path: Path
    member: str = ""

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name or self.path.name


class _Reader(ExitStack):
    """Reads chunks, each archive's directory only once."""

    def __init__(self) -> None:
        super().__init__()
        self.archives: dict[Path, zipfile.ZipFile] = {}
        self.members: dict[Path, dict[str, zipfile.ZipInfo]] = {}
        self._spare = _SPARE_BYTES

    def enter(self, path: Path) -> Chunk:
        """Return the chunk to start from in a file."""
        if path.suffix.lower() != ".zip":
            return Chunk(path)
        if path not in self.archives:
            try:
                archive = self.archives[path] = self.enter_context(zipfile.ZipFile(path))
            except ZIP_DAMAGE:
                cause = "it is not a zip archive, or it is cut short"
                raise InputError(path, cause, "Copy it again from its source") from None
            self.members[path] = members = _wcon_members(archive)
            if not members:
                raise InputError(path, "the archive holds no .wcon file", "Check the file")
            size = sum(member.file_size for member in members.values())
            self._spare -= max(size - _MAX_COMPRESSION * path.stat().st_size, 0)
            if self._spare < 0:
                cause = f"it unpacks to {size:,} bytes, over {_MAX_COMPRESSION} times its size"
                raise InputError(path, cause, "If you trust it, unpack it and give its files")
        return Chunk(path, next(iter(self.members[path])))

    def read(self, chunk: Chunk, max_bytes: int = MAX_BYTES) -> bytes:
        member = self.members[chunk.path][chunk.member] if chunk.member else None
        size = member.file_size if member else chunk.path.stat().st_size
        if size > MAX_BYTES:
            cause = f"{chunk.name} is larger than {MAX_BYTES // 10**9} GB"
            raise InputError(chunk.path, cause, "Export it in chunks")
        if member is None:
            with chunk.path.open("rb") as plain:
                return plain.read(min(size, max_bytes))
        try:
            # The other methods unpack without a bound, whatever size the archive states.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise NotImplementedError("its compression is unusual")
            with self.archives[chunk.path].open(member) as file:
                return file.read(min(size + 1, max_bytes))
        except ZIP_DAMAGE as error:
            cause = f"{chunk.name} cannot be unpacked ({error})"
            raise InputError(chunk.path, cause, "Copy it again, or unpack it yourself") from None

    def neighbour(self, chunk: Chunk, name: str) -> Chunk:
        """Return the chunk that another names: in its archive, or else in its folder."""
        if not name.strip(". ") or any(character in name for character in "/\\:\0"):
            cause = f"it names the chunk {name[:80]!r}, which is not a file in its own folder"
            raise InputError(chunk.path, cause, "Keep chunks together, and name only their files")
        if chunk.member:
            member = str(PurePosixPath(chunk.member).with_name(name))
            if member in self.members[chunk.path]:
                return Chunk(chunk.path, member)
        for path in map(
            chunk.path.with_name, (name, f"{name}.zip", f"{name.removesuffix('.wcon')}.zip")
        ):
            if len(name) < 250 and path.is_file():
                return self.enter(path)
        cause = f"its chunk {name[:80]!r} is missing"
        raise InputError(chunk.path, cause, "Put all the chunks in one folder or archive")


def _wcon_members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """Return an archive's WCON files by name."""
    return {
        member.filename: member
        for member in archive.infolist()
        if member.filename.lower().endswith(".wcon")
        if not any(map(is_hidden, PurePosixPath(member.filename).parts))
    }


def documents(path: Path) -> Iterator[tuple[Chunk, Document]]:
    """Yield every chunk that is linked to the one in `path`, and then check the chain."""
    with _Reader() as reader:
        waiting = [reader.enter(path)]
        seen, order = set(waiting), graphlib.TopologicalSorter[Chunk]()
        while waiting:
            chunk = waiting.pop()
            document = _parse(chunk, reader.read(chunk))
            for side in ("prev", "next"):
                for name in _links(chunk, document, side):
                    other = reader.neighbour(chunk, name)
                    order.add(*((chunk, other) if side == "prev" else (other, chunk)))
                    if other not in seen:
                        seen.add(other)
                        waiting.append(other)
            if len(seen) > MAX_CHUNKS:
                raise InputError(path, f"it has over {MAX_CHUNKS:,} chunks", "Export larger ones")
            yield chunk, document
        try:
            order.prepare()
        except graphlib.CycleError as error:
            loop = " to ".join(chunk.name for chunk in error.args[1][:5])
            cause = f"its chunks form a loop, from {loop}"
            raise InputError(path, cause, "Correct their prev and next entries") from None
        for archive, members in reader.members.items():
            if unread := [name for name in members if Chunk(archive, name) not in seen]:
                cause = f"{unread[0]} is not linked to the other chunks in the archive"
                raise InputError(archive, cause, "Unpack it, and give the recordings as files")


def is_wcon(path: Path) -> bool:
    """Return False for a zip archive that neither is named as WCON nor contains any."""
    if path.suffix.lower() != ".zip" or path.name.lower().endswith(".wcon.zip"):
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return bool(_wcon_members(archive))
    except ZIP_DAMAGE:
        return False


def first_bytes(path: Path) -> bytes:
    """Return the start of a file's text, or of an archive's first member."""
    with _Reader() as reader:
        return reader.read(reader.enter(path), 4096)


def chunk_files(path: Path) -> list[Path]:
    """Return the files of the recording that `path` is part of. Most are not parsed for this."""
    if path.suffix.lower() == ".zip":
        with _Reader() as reader:
            is_linked = b'"files"' in reader.read(reader.enter(path))
    else:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            is_linked = text.find(b'"files"') >= 0
    return list({chunk.path: None for chunk, _ in documents(path)}) if is_linked else [path]


def _parse(chunk: Chunk, content: bytes) -> Document:
    subject = chunk.name if chunk.member else "it"
    content = content.removeprefix(codecs.BOM_UTF8)
    try:
        document = orjson.loads(content)
    except orjson.JSONDecodeError as error:
        if not content.lstrip().startswith(b"{"):
            cause = f"{subject} is not JSON" if content.strip() else f"{subject} is empty"
        elif "end of data" in error.msg:
            cause = f"{subject} is cut short"
        else:
            cause = f"{subject} is not strict JSON ({error}); a missing number must be null"
        raise InputError(chunk.path, cause, "Copy or export it again") from None
    if not (isinstance(document, dict) and isinstance(document.get("units"), dict)):
        raise InputError(chunk.path, f"{subject} has no units, so it is not WCON", "Check the file")
    return document


def _links(chunk: Chunk, document: Document, side: str) -> list[str]:
    files = document.get("files") or {}
    names = (files.get(side) or []) if isinstance(files, dict) else None
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(chunk.path, f"its files.{side} is not a list of names", "Correct it")
    # Early files give only the part of the name that differs between chunks.
    own = files.get("this")
    if isinstance(own, str) and own and own in chunk.name:
        before, _, after = chunk.name.rpartition(own)
        return [before + name + after for name in names]
    return names
