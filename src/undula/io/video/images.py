"""Single images and numbered sequences of them."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np

from undula.io.names import TIFF_SUFFIXES, counters
from undula.io.timestamps import frame_times
from undula.io.video.display import AS_STORED, Display, display_of_photo
from undula.io.video.frames import IndexedImages
from undula.io.video.timing import unrounded
from undula.model.limits import check_frame_size


class ImageSequence(IndexedImages):
    """Image files in order, which may differ in size. Their only clock is in their names."""

    def __init__(self, files: list[Path]) -> None:
        super().__init__(files[0], len(files))
        self.files = files
        if (times_s := frame_times(files)) is not None:
            self.fps, self._times_s = unrounded(times_s)
            return
        numbers = np.array(counters(files), float)
        steps = np.diff(numbers)
        # A counter that mostly rises by one and sometimes by more marks dropped frames.
        if len(steps) and steps.min() == 1 and steps.max() > 1 and np.mean(steps == 1) >= 0.75:
            self._ticks = (numbers - numbers[0]).astype(int)
            self.notes.append(
                f"{int(steps.sum()) - len(steps)} numbers are missing from the sequence, the first "
                f"after {files[int(np.argmax(steps > 1))].name}; they count as dropped frames."
            )

    @cached_property
    def display(self) -> Display:
        """What the first image's tag asks for. A phone that points down tags images at random."""
        with suppress(OSError, cv2.error):
            if self.path.suffix.lower() in (".jpg", ".jpeg"):
                return display_of_photo(_encoded(self.path))
        return AS_STORED

    def _name(self, position: int) -> str:
        return self.files[position].name

    def _read(self, positions: list[int]) -> Iterator[np.ndarray | None]:
        images = (_read_image(self.files[position]) for position in positions)
        return (None if image is None else self.display.show(image) for image in images)


def _encoded(path: Path) -> np.ndarray:
    import imagesize

    # cv2.imread cannot open accented names on Windows.
    content = path.read_bytes()
    check_frame_size(path, *imagesize.get(BytesIO(content), exif_rotation=False))
    return np.frombuffer(content, np.uint8)


def _read_image(path: Path) -> np.ndarray | None:
    if path.suffix.lower() in TIFF_SUFFIXES:
        from undula.io.video.tiff import read_first_page

        return read_first_page(path)
    try:
        return cv2.imdecode(_encoded(path), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION)
    except (OSError, cv2.error):
        return None
