"""One film that is stored as several files, read end to end."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from undula.io.footage.display import Display
from undula.io.footage.file_frames import FileFrames, spread
from undula.io.footage.timing import unrounded
from undula.model.errors import InputError
from undula.model.frames import Frame

_REMEDY = "Give it a `recording` of its own in the sheet"


class JoinedFrames(FileFrames):
    """Parts in order. Each begins one frame after the last of the one before.

    Parameters
    ----------
    times_s
        The time of every frame of all the parts, where the files state that.
    """

    def __init__(self, parts: Sequence[FileFrames], times_s: np.ndarray | None = None) -> None:
        first = parts[0]
        super().__init__(first.path)
        self._parts, self._times_s = parts, times_s
        self.fps, self.um_per_px = first.fps, first.um_per_px
        self.notes = list(dict.fromkeys(note for part in parts for note in part.notes))
        self.expected_count = sum(part.expected_count or 0 for part in parts) or None
        if times_s is not None:
            self.fps = unrounded(times_s)[0]
            return
        for part in parts:
            if part.fps and first.fps and not math.isclose(part.fps, first.fps, rel_tol=0.05):
                cause = f"it has {part.fps:g} frames a second, and {first.path.name} {first.fps:g}"
                raise InputError(part.path, f"{cause}, so they are not one film", _REMEDY)
        self.fps = first.fps if all(part.fps for part in parts) else None

    @cached_property
    def display(self) -> Display:
        """That of the first part."""
        return self._parts[0].display

    def __iter__(self) -> Iterator[Frame]:
        yield from self._from(0, 0, 0, 0.0)
        damaged = (f"in {part.path.name}, {part.damage}" for part in self._parts if part.damage)
        self.damage = next(damaged, None)

    def _from(self, first: int, skipped: int, index: int, start_s: float) -> Iterator[Frame]:
        """Yield the frames from part `first` on, which starts at this index and time."""
        index, shape = index + skipped, None
        for part in self._parts[first:]:
            for frame in part.starting_at(skipped) if skipped else part:
                if (shape := shape or frame.image.shape) != frame.image.shape:
                    cause = f"its frames differ in size from those of {self.path.name}"
                    raise InputError(part.path, cause, _REMEDY)
                yield Frame(index, self._time_s(index, start_s + frame.time_s), frame.image)
                index += 1
            skipped, start_s = 0, start_s + self._duration_s(frame)

    def _time_s(self, index: int, counted_s: float) -> float:
        if self._times_s is not None:
            return float(self._times_s[index] - self._times_s[0])
        return counted_s if self.fps else math.nan

    def _duration_s(self, last: Frame) -> float:
        return last.time_s + 1 / self.fps if self.fps else math.nan

    @cached_property
    def _starts(self) -> list[tuple[int, float]]:
        """The index and time at which each part starts, and the film ends; none, if unknown."""
        starts = [(0, 0.0)]
        for part in self._parts:
            count = part.seekable_count
            if not count or (last := next(part.starting_at(count - 1), None)) is None:
                return []
            starts.append((starts[-1][0] + count, starts[-1][1] + self._duration_s(last)))
        return starts

    @property
    def seekable_count(self) -> int | None:
        """How many frames the parts list, if each lists its own."""
        return self._starts[-1][0] if self._starts else None

    def _after_leap(self, index: int) -> Iterator[Frame]:
        place = sum(start <= index for start, _ in self._starts) - 1
        start, start_s = self._starts[place]
        for frame in self._from(place, index - start, start, start_s):
            self.damage = self.damage or next((p.damage for p in self._parts if p.damage), None)
            yield frame

    def sample(self, count: int) -> list[np.ndarray]:
        """Return up to `count` images, from each part in proportion to its length."""
        ends = np.cumsum([part.expected_count or 1 for part in self._parts])
        places = np.searchsorted(ends, spread(ends[-1], count), side="right")
        shares = np.bincount(places, minlength=len(self._parts)).tolist()
        return [
            image
            for part, share in zip(self._parts, shares, strict=True)
            for image in (part.sample(share) if share else ())
        ]
