"""Loopbio's image stores: a folder of chunks, each with the camera's times."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from undula.io.archives import ZIP_DAMAGE
from undula.io.names import IMAGE_SUFFIXES, natural_key, store_chunks
from undula.io.trackers.file_format import FileFormat
from undula.io.video.frames import FileFrames, spread
from undula.io.video.timing import true_rate
from undula.model.errors import InputError
from undula.model.frames import Frame
from undula.model.limits import check_length

_MAX_INDEX_BYTES = 50_000_000
_MAX_YAML_BYTES = 5_000_000


class LoopbioStore(FileFrames):
    """A store of videos or of images, named by its ``metadata.yaml``."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        store = _read_yaml(path).get("__store")
        if not isinstance(store, dict):
            raise InputError(path, "it describes no Loopbio store", "Name a store's folder")
        if store.get("encoding"):
            cause = "its frames are encoded colour, which cannot be read"
            raise InputError(path, cause, "Export the store as an ordinary video")
        self._chunks = store_chunks(path)
        if not self._chunks:
            raise InputError(path, "the store has no chunks", "Copy the whole folder again")
        self._faults: list[str] = []
        if int(self._chunks[-1].stem) + 1 > len(self._chunks):
            self._faults.append("some of its chunks are missing")
        # A recording that was interrupted has no index for its last chunk.
        if len(self._chunks) > 1 and _index_of(self._chunks[-1]) is None:
            self._faults.append(f"{self._chunks.pop().name} has no index")
        self._times, count = [], 0
        for chunk in self._chunks:
            self._times.append(_read_times(chunk))
            count += len(self._times[-1])
            check_length(path, count)
        time_s = np.concatenate(self._times)
        if not len(time_s) or not (abs(time_s) < 1e15).all() or (np.diff(time_s) < 0).any():
            raise InputError(path, "its frames' times do not rise", "Copy the whole folder again")
        self._start_s, self.expected_count = time_s[0], len(time_s)
        self.fps = true_rate(time_s - time_s[0], None)

    def __iter__(self) -> Iterator[Frame]:
        return self._after_seek(0)

    @property
    def seekable_count(self) -> int | None:
        """How many frames the indexes list, if no chunk is missing."""
        return None if self._faults else self.expected_count

    def _after_seek(self, first: int) -> Iterator[Frame]:
        index, faults = 0, list(self._faults)
        for chunk, times in zip(self._chunks, self._times, strict=True):
            start, index = index, min(max(index, first), index + len(times))
            if index - start == len(times):
                continue
            try:
                whole = _open_chunk(chunk)
                reader = whole.starting_at(index - start) if index > start else whole
                later = times[index - start :] - self._start_s
                for frame, time_s in zip(reader, later, strict=False):
                    yield Frame(index, float(time_s), frame.image)
                    index += 1
            except InputError:
                if chunk == self._chunks[0]:
                    raise
            if index - start < len(times):
                faults.append(f"{chunk.name} has {index - start} of its {len(times)} frames")
        self.damage = f"the store is damaged or cut short ({faults[0]})" if faults else None

    def sample(self, count: int) -> list[np.ndarray]:
        """Return up to `count` images, from chunks spread over the recording."""
        chosen, images = spread(len(self._chunks), count), []
        parts = np.array_split(range(count), len(chosen) or 1)
        for index, part in zip(chosen, parts, strict=False):
            try:
                images += _open_chunk(self._chunks[index]).sample(len(part))
            except InputError:
                if index == 0:
                    raise
        return images


def _open_chunk(chunk: Path) -> FileFrames:
    from undula.io.video.images import ImageSequence
    from undula.io.video.video_file import Video

    if not chunk.is_dir():
        return Video(chunk)
    images = [file for file in chunk.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES]
    images = [file for file in images if file.stem.isdigit()]
    if not images:
        raise InputError(chunk, "it holds no ordinary images", "Export the store as a video")
    return ImageSequence(sorted(images, key=lambda file: natural_key(file.name)))


def _index_of(chunk: Path) -> Path | None:
    named = chunk / "index" if chunk.is_dir() else chunk
    return next(filter(Path.is_file, map(named.with_suffix, (".npz", ".yaml"))), None)


def _read_times(chunk: Path) -> np.ndarray:
    if (index := _index_of(chunk)) is None:
        raise InputError(chunk, "its index is missing", "Copy the whole folder again")
    try:
        if index.suffix == ".yaml":
            times = _read_yaml(index)["frame_time"]
            return np.fromiter(times, float)
        with zipfile.ZipFile(index) as archive:
            if archive.getinfo("frame_time.npy").file_size > _MAX_INDEX_BYTES:
                raise ValueError("it is far too large")
            # np.load would set aside whatever size the array's own header states.
            with archive.open("frame_time.npy") as file:
                np.lib.format.read_magic(file)
                kind = np.lib.format.read_array_header_1_0(file)[2]
                return np.frombuffer(file.read(), kind).astype(float, casting="same_kind")
    except (*ZIP_DAMAGE, SyntaxError, TokenError) as error:
        cause = f"it is no index of frame times ({error})"
        raise InputError(index, cause, "Copy the whole folder again") from None


def _read_yaml(path: Path) -> dict[str, Any]:
    import yaml

    try:
        if path.stat().st_size > _MAX_YAML_BYTES:
            raise InputError(path, "it is far too large for a store", "Check the file")
        text = path.read_bytes()
        # No store has merge keys, and a few nested ones expand without bound.
        if any(getattr(event, "value", "") == "<<" for event in yaml.parse(text, yaml.SafeLoader)):
            raise yaml.YAMLError
        content = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError, ValueError):
        raise InputError(path, "it is not plain YAML", "Copy it again from its source") from None
    return content if isinstance(content, dict) else {}


def _matches(path: Path) -> bool:
    with path.open("rb") as file:
        return b"__store" in file.read(1_000_000)


STORE = FileFormat("Loopbio store", {".yaml"}, _matches, open_frames=LoopbioStore)
