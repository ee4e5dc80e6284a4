"""Tierpsy's masked videos: the frames, with everything far from a worm set to zero."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import h5py
import numpy as np
from h5py.h5z import FILTER_DEFLATE, FILTER_FLETCHER32, FILTER_SHUFFLE

from undula.io.trackers.file_format import HDF5_SUFFIXES, FileFormat
from undula.io.trackers.hdf5_input import opened
from undula.io.trackers.tierpsy_common import (
    camera_ticks,
    key_dataset_test,
    read_wells,
    stated_rate,
    stated_scale,
    stated_side,
)
from undula.io.trackers.tracks_file import MAX_MAGNITUDE
from undula.io.trackers.worm_tracker import StageLog, parse_stage_settings
from undula.io.video.frames import FileFrames, spread
from undula.io.video.timing import true_rate
from undula.model.errors import InputError
from undula.model.frames import Frame
from undula.model.limits import check_frame_size, check_length


def _rises(time_s: np.ndarray) -> bool:
    return bool(
        (abs(time_s.astype(float)) < MAX_MAGNITUDE).all() and (np.diff(time_s) > 1e-6).all()
    )


def _is_deflated(mask: h5py.Dataset) -> bool:
    """Return whether each frame is one zlib stream. Shuffling single bytes changes nothing."""
    layout = mask.id.get_create_plist()
    filters = [layout.get_filter(index)[0] for index in range(layout.get_nfilters())]
    others = [each for each in filters if each not in (FILTER_SHUFFLE, FILTER_FLETCHER32)]
    return mask.chunks == (1, *mask.shape[1:]) and others == [FILTER_DEFLATE]


def _inflated(mask: h5py.Dataset, position: int) -> np.ndarray:
    """Unpack a frame with libdeflate, several times as fast as HDF5's zlib and its checksum."""
    from imagecodecs import deflate_decode

    size = mask.shape[1] * mask.shape[2]
    with suppress(RuntimeError):  # HDF5 knows what to do with a chunk that is absent or unusual
        skipped, packed = mask.id.read_direct_chunk((position, 0, 0))
        # The stream has a checksum of its own; HDF5's may be inside it, after the pixels.
        if not skipped and len(pixels := deflate_decode(packed, out=size + 4)) >= size:
            return np.frombuffer(pixels, np.uint8, size).reshape(mask.shape[1:])
    return mask[position]


class MaskedVideo(FileFrames):
    """A masked video, with its stage if Worm Tracker 2 recorded it."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with opened(path) as file:
            mask = file.dataset("mask")
            if mask.ndim != 3 or mask.dtype != np.uint8:
                cause = f"/mask is {mask.dtype} of the shape {mask.shape}, which is no masked video"
                raise InputError(path, cause, "Compress the video again in Tierpsy")
            if not mask.size:
                raise InputError(path, "it holds no frames", "Compress the video again in Tierpsy")
            check_frame_size(path, mask.shape[2], mask.shape[1])
            check_length(path, len(mask))
            # The last batch of frames may have been written twice; the means never are.
            means = file.column("mean_intensity").astype(float)
            self.expected_count = count = min(len(mask), len(means) or len(mask))
            self.brightness = means[:count] if len(means) else None
            ticks = camera_ticks(file, count)
            self.fps, self.um_per_px = stated_rate(file, "mask"), stated_scale(file, "mask")
            self._time_s = ticks / (self.fps or np.nan)
            stamps = file.column("timestamp/time")[:count]
            if self.fps and len(stamps) == count > 1 and _rises(stamps):
                # Times are kept to six decimals, which turns 15 frames a second into 14.999925.
                mean_rate = float(f"{true_rate(stamps, None):.6g}")
                if abs(mean_rate / self.fps - 1) < 0.1:
                    self.fps, self._time_s = mean_rate, stamps - stamps[0]
            if not self.fps and ticks[-1] != count - 1:
                self.ticks = ticks.tolist()
            self.ventral_side = stated_side(file, "mask")
            self.wells, self.bad_wells = read_wells(file)
            self._shifts_px = np.array(file.get("stage_position_pix"), float)
            self._log = None
            if "xml_info" in file and len(log := file.column("stage_log")):
                scales = parse_stage_settings(path, file.texts("xml_info")[0])
                stage = np.stack([log["stage_x"], log["stage_y"]], axis=1).astype(float)
                self._log = StageLog(log["stage_time"].astype(float), stage, scales)
                self.um_per_px = self._log.um_per_px

    @cached_property
    def stage_um(self) -> np.ndarray | None:
        """(N, 2) where each image's origin lies on the plate, if there is a stage."""
        shifts, count = self._shifts_px, len(self._time_s)
        if shifts.shape[1:] == (2,) and len(shifts) and self.um_per_px:
            return shifts[np.minimum(np.arange(count), len(shifts) - 1)] * self.um_per_px
        if self._log is None:
            return None
        frames = zip(self._time_s, self._images(range(count)), strict=True)
        return self._log.align(self.path, frames, self.notes)

    def _images(self, positions: range | list[int]) -> Iterator[np.ndarray]:
        with opened(self.path) as file:
            mask = file.dataset("mask")
            unpack = partial(_inflated, mask) if _is_deflated(mask) else mask.__getitem__
            for position in positions:
                yield unpack(position)

    def __iter__(self) -> Iterator[Frame]:
        return self._after_seek(0)

    @property
    def seekable_count(self) -> int | None:
        """How many frames there are."""
        return len(self._time_s)

    def _after_seek(self, start: int) -> Iterator[Frame]:
        for index, image in enumerate(self._images(range(start, len(self._time_s))), start):
            yield Frame(index, float(self._time_s[index]), image, self.stage_at(index))

    def sample(self, count: int) -> list[np.ndarray]:
        """Return up to `count` evenly spread images."""
        return list(self._images(spread(len(self._time_s), count)))


MASKED_VIDEO = FileFormat(
    "Tierpsy masked video", HDF5_SUFFIXES, key_dataset_test("mask"), open_frames=MaskedVideo
)
