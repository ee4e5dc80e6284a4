"""A random-access cache of video frames. Two threads prefetch ahead of and behind the playhead."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from threading import Condition, Thread

import cv2
import numpy as np

from undula.io.video.frames import FileFrames
from undula.model.errors import UndulaError
from undula.model.frames import Frame
from undula.report.overlay import grey_range, stretch_contrast

CACHE_BYTES = 400_000_000

_MIN_FRAMES, _MAX_FRAMES = 6, 600
# Decoding this many unwanted frames is still cheaper than seeking to a keyframe.
_MAX_SKIPPED = 32


@dataclass(frozen=True)
class Crop:
    """The part of a frame that a page shows, in pixels, with its reduction and contrast boost."""

    left: int = 0
    top: int = 0
    width: int = 1 << 20
    height: int = 1 << 20
    shrink: int = 1
    boost: bool = False


class FrameCache:
    """Random access to frames, numbered as they were for the tracker.

    Parameters
    ----------
    count, damage
        How many frames the tracker read, and any damage that it found. If the file is damaged or
        lists another count, it is decoded from the start, since a seek could give a wrong frame.
    """

    def __init__(
        self, frames: FileFrames, count: int, damage: str | None, *, cache_bytes: int = CACHE_BYTES
    ) -> None:
        self._frames, self._count, self._cache_bytes = frames, count, cache_bytes
        self._is_undamaged = not damage
        self._cache: dict[int, np.ndarray] = {}
        self._waiting: Counter[int] = Counter()
        self._changed = Condition()
        self._focus, self._is_forward, self._capacity = 0, True, _MIN_FRAMES
        self._filling = range(0)
        self._levels: tuple[float, float] | None = None
        self._error, self._end, self._is_closed = "", count, False
        self._threads: list[Thread] = []

    @property
    def has_failed(self) -> bool:
        """Whether some frames could not be read, as when a drive was unplugged."""
        return bool(self._error)

    def close(self) -> None:
        """Stop decoding, and free the frames."""
        with self._changed:
            self._is_closed = True
            self._cache.clear()
            self._changed.notify_all()

    def image(self, index: int, *, focus: int | None = None) -> np.ndarray:
        """Return a frame. When prefetching, `focus` is the frame that is being shown."""
        if not 0 <= index < self._count:
            raise UndulaError(f"There is no frame {index}.")
        with self._changed:
            focus = index if focus is None else min(max(focus, 0), self._count - 1)
            if focus != self._focus:
                self._focus, self._is_forward = focus, focus > self._focus
            if not self._threads:
                for choose in (self._next_ahead, self._next_behind):
                    self._threads.append(Thread(target=self._decode, args=(choose,), daemon=True))
                    self._threads[-1].start()
            self._waiting[index] += 1
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: index in self._cache or index >= self._end or self._is_closed
            )
            self._waiting -= Counter([index])
            self._changed.notify_all()
            if index not in self._cache:
                raise UndulaError(self._error or f"Frame {index} cannot be read.")
            return self._cache[index]

    def jpeg(self, index: int, crop: Crop, *, focus: int | None = None) -> bytes:
        """Return part of a frame as a JPEG."""
        image = self.image(index, focus=focus)
        image = image[crop.top : crop.top + crop.height, crop.left : crop.left + crop.width]
        if min(image.shape) < crop.shrink:
            image = np.zeros((crop.shrink, crop.shrink), np.uint8)
        for _ in range(crop.shrink.bit_length() - 1):  # halving is much faster than any other ratio
            height, width = (side // 2 for side in image.shape)
            even = image[: 2 * height, : 2 * width]
            image = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
        if image.dtype != np.uint8 and self._levels is None:
            self._levels = grey_range(self._frames.sample(5)) or (0, 65535)
        levels = grey_range([image]) if crop.boost else self._levels
        if levels or image.dtype != np.uint8:
            image = stretch_contrast(image, levels)
        return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()

    def _window(self) -> range:
        # Decoding forwards is cheap and seeking back is not, so earlier frames get at least half.
        behind = self._capacity * (4 if self._is_forward else 7) // 8
        start = max(self._focus - behind, 0)
        return range(start, min(start + self._capacity, self._end))

    def _next_ahead(self, position: int) -> int | None:
        """Choose a requested frame, or else the next one after the playhead."""

        def cost(index: int) -> tuple[bool, int]:
            return index != self._focus, (index - position) % self._count

        requested = [i for i in self._waiting if i not in self._filling and i < self._end]
        missing = [index for index in requested if index not in self._cache]
        if missing:
            return min(missing, key=cost)
        ahead = range(self._focus + 1, self._window().stop) if self._is_forward else range(0)
        return next((index for index in ahead if index not in self._cache), None)

    def _next_behind(self, _: int) -> int | None:
        """Choose earlier frames in blocks, since each block is decoded from a keyframe."""
        window, before = self._window(), self._filling
        missing = [index for index in before if index in window and index not in self._cache]
        if not missing and self._focus in self._cache:
            behind = range(window.start, min(self._focus, window.stop))
            missing = [index for index in behind if index not in self._cache]
            if missing and window.start and missing[-1] < behind[len(behind) // 2]:
                missing = []
        self._filling = range(missing[0], missing[-1] + 1) if missing else range(0)
        if self._filling != before:
            self._changed.notify_all()  # the other thread leaves these frames to this one
        return missing[0] if missing else None

    def _decode(self, choose: Callable[[int], int | None]) -> None:
        frames: Iterator[Frame] = iter(())
        position = self._count
        while True:
            with self._changed:
                while not self._is_closed and (target := choose(position)) is None:
                    self._changed.wait()
                if self._is_closed:
                    return
            assert target is not None
            try:
                is_near = 0 <= target - position <= _MAX_SKIPPED
                if not is_near and (target < position or self._can_seek()):
                    position = target
                    frames = self._starting_at(position)
                image = next(frames).image
            except Exception as error:
                with self._changed:
                    self._end, self._filling = min(self._end, position), range(0)
                    self._error = f"Frame {position} and later ones cannot be read. {error}"
                    self._changed.notify_all()
                position = self._count
                continue
            self._store(position, image)
            position += 1

    def _can_seek(self) -> bool:
        return self._is_undamaged and self._frames.seekable_count == self._count

    def _starting_at(self, index: int) -> Iterator[Frame]:
        if index and self._can_seek():
            return self._frames.starting_at(index)
        return islice(self._frames, index, None)

    def _store(self, index: int, image: np.ndarray) -> None:
        image = image.copy()  # a view would hold the decoder's colour planes too
        with self._changed:
            if not self._is_closed:
                self._cache[index] = image
                largest = max(frame.nbytes for frame in self._cache.values())
                self._capacity = min(max(self._cache_bytes // largest, _MIN_FRAMES), _MAX_FRAMES)
                window = self._window()
                evictable = [i for i in self._cache if i not in window and i not in self._waiting]
                evictable.sort(key=lambda i: -abs(i - self._focus))
                for old in evictable[: max(len(self._cache) - self._capacity, 0)]:
                    del self._cache[old]
            self._changed.notify_all()
