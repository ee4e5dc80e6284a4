"""The base classes of the readers of frames, and a recording in several files."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from undula.io.video.display import AS_STORED, Display
from undula.model.errors import InputError
from undula.model.frames import Frame
from undula.model.limits import check_length
from undula.model.recording import VentralSide
from undula.model.tracking import Region

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
"""The weights of red, green and blue in grey."""


class FileFrames(ABC):
    """A recording on disk. No file stays open between passes over it.

    Attributes
    ----------
    fps, um_per_px
        As the file states them; None where it does not.
    damage
        After a full pass: why some frames could not be read, or None if all were.
    ticks
        After a full pass of a source without a clock that skipped frames: the camera's number
        of each frame, from 0. Otherwise None.
    notes
        Sentences for the user about how the file was read.
    ventral_side, wells, bad_wells
        As the file states them.
    brightness
        (N,) the mean grey level of each frame before it was masked, if the file keeps that.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.fps: float | None = None
        self.um_per_px: float | None = None
        self.expected_count: int | None = None
        self.damage: str | None = None
        self.ticks: list[int] | None = None
        self.notes: list[str] = []
        self.ventral_side: VentralSide = "unknown"
        self.wells: list[Region] = []
        self.bad_wells: list[str] = []
        self.brightness: np.ndarray | None = None

    @cached_property
    def display(self) -> Display:
        """How the images are turned and stretched, as the file asks. It can be set to another."""
        return AS_STORED

    @cached_property
    def stage_um(self) -> np.ndarray | None:
        """(N, 2) `Frame.stage_um` of every frame, if there is a stage."""
        return None

    def stage_at(self, index: int) -> tuple[float, float] | None:
        """Return `Frame.stage_um` of one frame."""
        stage = self.stage_um
        return None if stage is None else (float(stage[index, 0]), float(stage[index, 1]))

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]:
        """Yield every readable frame in order, from the start each time."""

    def known_cut(self) -> str | None:
        """Return why the file is cut short, if that can be seen without reading its frames."""
        return None

    @property
    def seekable_count(self) -> int | None:
        """How many frames the file lists, if `starting_at` can go to any without reading all."""
        return None

    def starting_at(self, index: int) -> Iterator[Frame]:
        """Yield the frames of a full pass from `index` on.

        Seeking cannot detect unreadable frames that lie before it. So a caller who knows of some
        must set `damage` first, and then every frame is read.
        """
        if not self.damage and index < (self.seekable_count or 0):
            return self._after_seek(index)
        return islice(self, index, None)

    def _after_seek(self, index: int) -> Iterator[Frame]:
        raise NotImplementedError

    @abstractmethod
    def sample(self, count: int) -> list[np.ndarray]:
        """Return up to `count` images spread over the recording, in order."""


def spread(total: int, count: int) -> list[int]:
    """Return up to `count` distinct positions, evenly from the first to the last of `total`."""
    return np.linspace(0, total - 1, min(count, total)).round().astype(int).tolist()


def grey_of_samples(samples: np.ndarray) -> np.ndarray:
    """Return the grey of an image whose last axis has RGB, or grey and perhaps transparency."""
    if samples.shape[-1] < 3:
        return np.ascontiguousarray(samples[..., 0])
    if samples.dtype in (np.uint8, np.uint16):
        return cv2.cvtColor(samples[..., :3], cv2.COLOR_RGB2GRAY)
    luma = samples[..., :3] @ LUMA
    return (luma if samples.dtype.kind == "f" else luma.round()).astype(samples.dtype)


class IndexedImages(FileFrames):
    """A known number of separately stored images."""

    def __init__(self, path: Path, count: int) -> None:
        super().__init__(path)
        check_length(path, count)
        self.expected_count = self._count = count
        self._times_s = np.full(count, math.nan)
        self._ticks = np.arange(count)
        self._cut: str | None = None

    @abstractmethod
    def _read(self, positions: list[int]) -> Iterator[np.ndarray | None]:
        """Yield these images, grey but in their stored type; None for an unreadable one."""

    @abstractmethod
    def _name(self, position: int) -> str:
        """Return what the user would call this image."""

    def known_cut(self) -> str | None:
        return self._cut

    def __iter__(self) -> Iterator[Frame]:
        read: list[int] = []
        for position, image in self._readable(list(range(self._count))):
            read.append(position)
            yield Frame(len(read) - 1, self._times_s[position] - self._times_s[read[0]], image)
        ticks = self._ticks[read] - self._ticks[read[0]]
        self.ticks = None if ticks[-1] == len(read) - 1 else ticks.tolist()
        self.damage = self._cut
        if lost := sorted(set(range(self._count)).difference(read)):
            self.damage = (
                f"{len(lost)} of {self._count} images are damaged or cut short, "
                f"the first being {self._name(lost[0])}"
            )

    @property
    def seekable_count(self) -> int | None:
        """How many images there are, unless some are known to be missing."""
        return None if self._cut or self._ticks[-1] != self._count - 1 else self._count

    def _after_seek(self, index: int) -> Iterator[Frame]:
        images = self._readable(list(range(index, self._count)))
        for expected, (position, image) in enumerate(images, start=index):
            if position != expected:
                self.damage = f"{self._name(expected)} is damaged or cut short"
            yield Frame(expected, self._times_s[position] - self._times_s[0], image)

    def sample(self, count: int) -> list[np.ndarray]:
        """Return up to `count` evenly spread images."""
        return [image for _, image in self._readable(spread(self._count, count))]

    def _readable(self, positions: list[int]) -> Iterator[tuple[int, np.ndarray]]:
        stored_type = None
        for position, image in zip(positions, self._read(positions), strict=True):
            if image is None:
                continue
            if stored_type not in (None, image.dtype.name):
                raise InputError(
                    self.path,
                    f"{self._name(position)} is {image.dtype.name}, unlike the {stored_type} "
                    "images before it",
                    "Save them all with one bit depth, or take each alone with --stills",
                )
            stored_type = image.dtype.name
            yield position, self._as_grey_levels(image)
        if stored_type is None:
            raise InputError(
                self.path,
                "no image can be read: it is damaged, or not what its name says",
                "Copy it again from its source",
            )

    def _as_grey_levels(self, image: np.ndarray) -> np.ndarray:
        if image.dtype in (np.uint8, np.uint16):
            return image
        if image.dtype == bool:
            return image * np.uint8(255)
        low, span = self._range
        with np.errstate(over="ignore"):
            levels = np.subtract(image, low, dtype=np.result_type(image, np.float32))
            levels *= 65535 / span
        np.fmin(np.fmax(levels, 0, out=levels), 65535, out=levels)  # which also makes NaN black
        return levels.round(out=levels).astype(np.uint16)

    @cached_property
    def _range(self) -> tuple[float, float]:
        """The start and span of one mapping to 16 bits for the whole recording."""
        images = (image for image in self._read(spread(self._count, 9)) if image is not None)
        finite = (image[np.isfinite(image)] for image in images)
        ends = [float(end) for each in finite if each.size for end in (each.min(), each.max())]
        low, high = min(ends, default=0.0), max(ends, default=0.0)
        # Leave room for frames outside the sample, but keep zero as black where values allow.
        room = (high - low) / 2 or 1.0
        start = 0.0 if 0 <= low < 16 * room else low - room
        return start, high + room - start


_REMEDY = "Give it a `recording` of its own in the sheet"


class JoinedFrames(FileFrames):
    """Parts in order. Each begins one frame after the last of the one before."""

    def __init__(self, parts: Sequence[FileFrames]) -> None:
        first = parts[0]
        super().__init__(first.path)
        self._parts = parts
        self.fps, self.um_per_px = first.fps, first.um_per_px
        self.notes = list(dict.fromkeys(note for part in parts for note in part.notes))
        self.expected_count = sum(part.expected_count or 0 for part in parts) or None
        for part in parts:
            if part.fps and first.fps and not math.isclose(part.fps, first.fps, rel_tol=0.05):
                cause = f"it has {part.fps:g} frames a second, and {first.path.name} {first.fps:g}"
                raise InputError(part.path, f"{cause}, so they are not one recording", _REMEDY)
        self.fps = first.fps if all(part.fps for part in parts) else None

    @cached_property
    def display(self) -> Display:
        """That of the first part."""
        return self._parts[0].display

    def known_cut(self) -> str | None:
        cuts = ((part.path.name, part.known_cut()) for part in self._parts)
        return next((f"in {name}, {cut}" for name, cut in cuts if cut), None)

    def __iter__(self) -> Iterator[Frame]:
        yield from self._from(0, 0, 0, 0.0)
        damaged = (f"in {part.path.name}, {part.damage}" for part in self._parts if part.damage)
        self.damage = next(damaged, None)

    def _from(self, first: int, skipped: int, index: int, start_s: float) -> Iterator[Frame]:
        """Yield the frames from part `first` on, which starts at this index and time."""
        index, shape = index + skipped, None
        for part in self._parts[first:]:
            for frame in part.starting_at(skipped) if skipped else part:
                shape = shape or frame.image.shape
                if shape != frame.image.shape:
                    cause = f"its frames differ in size from those of {self.path.name}"
                    raise InputError(part.path, cause, _REMEDY)
                yield Frame(index, start_s + frame.time_s if self.fps else math.nan, frame.image)
                index += 1
            skipped, start_s = 0, start_s + self._duration_s(frame)

    def _duration_s(self, last: Frame) -> float:
        return last.time_s + 1 / self.fps if self.fps else math.nan

    @cached_property
    def _starts(self) -> list[tuple[int, float]]:
        """The index and time at which each part starts, and the last ends; none, if unknown."""
        starts = [(0, 0.0)]
        for part in self._parts:
            count = part.seekable_count
            last = next(part.starting_at(count - 1), None) if count else None
            if not count or last is None:
                return []
            starts.append((starts[-1][0] + count, starts[-1][1] + self._duration_s(last)))
        return starts

    @property
    def seekable_count(self) -> int | None:
        """How many frames the parts list, if each lists its own."""
        return self._starts[-1][0] if self._starts else None

    def _after_seek(self, index: int) -> Iterator[Frame]:
        part = sum(start <= index for start, _ in self._starts) - 1
        start, start_s = self._starts[part]
        for frame in self._from(part, index - start, start, start_s):
            self.damage = self.damage or next((p.damage for p in self._parts if p.damage), None)
            yield frame

    def sample(self, count: int) -> list[np.ndarray]:
        """Return up to `count` images, from each part in proportion to its length."""
        ends = np.cumsum([part.expected_count or 1 for part in self._parts])
        owners = np.searchsorted(ends, spread(ends[-1], count), side="right")
        counts = np.bincount(owners, minlength=len(self._parts)).tolist()
        return [
            image
            for part, part_count in zip(self._parts, counts, strict=True)
            for image in (part.sample(part_count) if part_count else ())
        ]
