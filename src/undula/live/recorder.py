"""Write a run to the disk, on threads of its own, so that a slow disk never stalls the loop."""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Semaphore
from typing import Any

import numpy as np

from undula.io.names import LIVE_VIDEO_SUFFIX
from undula.io.stored.live import ROW, LiveWriter
from undula.io.video.writer import GrowingVideo
from undula.live.devices import RigError
from undula.live.loop import FrameResult
from undula.live.table import LiveTable
from undula.model.frames import Frame
from undula.tracking.detection.background import exposure_of
from undula.tracking.detection.blobs import BLOB
from undula.tracking.follower.live_track import RECORD_MEANING
from undula.tracking.snapshots import snapshot_indices, take_snapshot

BATCH_S = 0.5
VIDEO_BACKLOG_BYTES = 256 << 20
"""If more than this is waiting for the disk, further images are left out of the video."""

# The disk has failed if five minutes of measurements are waiting for it.
_MAX_BATCHES = 600
_NO_POSITION = (math.nan, math.nan)


class Recorder:
    """Writes a run's ``.live`` file, its rows of ``live.csv`` and perhaps its video.

    Parameters
    ----------
    metadata
        The header of the file, with ``um_per_px``, ``fps`` and ``duration_s``.
    may_wait
        Whether to wait for the disk, which costs nothing on a simulated clock.
    """

    def __init__(
        self, path: Path, table: LiveTable, metadata: dict[str, Any], *, may_wait: bool
    ) -> None:
        self._path, self._metadata, self._may_wait = path, metadata, may_wait
        self._table = table
        self._file = LiveWriter(path, metadata | {"record_meaning": RECORD_MEANING}, BLOB)
        self._writer, self._encoder = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._batches, self._video_slots = Semaphore(8 if may_wait else _MAX_BATCHES), Semaphore(0)
        self._video: GrowingVideo | None = None
        self._error: BaseException | None = None
        self._video_error: BaseException | None = None
        self._rows: list[tuple] = []
        self._records, self._patches = bytearray(), bytearray()
        self._snapshot_frames = snapshot_indices(round(metadata["fps"] * metadata["duration_s"]))
        self._count = self._skipped = 0
        self._written_s = 0.0

    def start_video(self, like: np.ndarray, *, lossless: bool) -> None:
        """Also record a video, of images with this size and type."""
        path = self._path.with_suffix(LIVE_VIDEO_SUFFIX)
        self._video = GrowingVideo(path, like, fps=self._metadata["fps"], lossless=lossless)
        self._video_slots = Semaphore(
            8 if self._may_wait else VIDEO_BACKLOG_BYTES // like.nbytes + 1
        )

    def add(self, result: FrameResult) -> None:
        """Add a frame's results. If the disk has failed, this raises the error."""
        if self._error is not None:
            raise self._failure()
        in_video, observation = False, result.observation
        if self._video is not None:
            in_video = self._video_error is None and self._video_slots.acquire(self._may_wait)
            self._skipped += not in_video
        if in_video:
            self._encoder.submit(self._encode, result.image, result.time_s)
        if self._count in self._snapshot_frames:
            frame = Frame(self._count, result.time_s, result.image)
            self._write(lambda: self._file.add_snapshot(take_snapshot(frame)))
        centre = _NO_POSITION if observation.centre is None else observation.centre
        self._rows.append(
            (
                *(result.time_s, result.origin_um, result.stage_um, centre, *result.measures),
                *(exposure_of(result.image), *result.timings_ms, result.dropped),
                *(int(observation.flags), result.light, in_video),
            )
        )
        self._records += observation.blob.tobytes()
        self._patches += observation.patch.tobytes()
        self._count += 1
        if result.time_s >= self._written_s + BATCH_S:
            self._written_s = result.time_s
            self._flush()

    def _flush(self) -> None:
        rows, records, patches = self._rows, self._records, self._patches
        first = self._count - len(rows)

        def write() -> None:
            block = np.array(rows, ROW)
            self._file.add_frames(block, bytes(records), bytes(patches))
            self._table.add(self._path.stem, first, block, self._metadata["um_per_px"])

        if rows:
            self._write(write)
            self._rows, self._records, self._patches = [], bytearray(), bytearray()

    def _write(self, job: Callable[[], object]) -> None:
        if not self._batches.acquire(self._may_wait):
            raise RigError(f"The disk of {self._path} has not responded for minutes.")

        def done(future: Future) -> None:
            self._error = self._error or future.exception()
            self._batches.release()

        # After a failure nothing more is written, so that the file has no gap.
        self._writer.submit(lambda: self._error or job()).add_done_callback(done)

    def _encode(self, image: np.ndarray, time_s: float) -> None:
        try:
            if self._video is not None and self._video_error is None:
                self._video.add(image, time_s)
        except Exception as error:
            self._video_error = error
        finally:
            self._video_slots.release()

    def _failure(self) -> RigError:
        cause = getattr(self._error, "strerror", None) or repr(self._error)
        return RigError(f"{self._path} cannot be written ({cause}). Check the disk's free space.")

    def close(self, notes: list[str]) -> None:
        """Finish writing, and close the files. Problems with the video are added to `notes`."""
        with ExitStack() as stack:
            stack.enter_context(closing(self._file))
            stack.enter_context(self._writer)
            self._may_wait = True
            self._flush()
            self._encoder.shutdown()
            if self._video is not None:
                try:
                    self._video.close()
                except Exception as error:
                    self._video_error = self._video_error or error
            if self._video_error is not None:
                notes.append(
                    f"The video ends early: it could not be written ({self._video_error})."
                )
            elif self._skipped:
                notes.append(
                    f"The video lacks {self._skipped:,} frames that the disk or the processor "
                    "could not handle in time. They were measured."
                )
            self._write(lambda: self._file.add_ending(notes))
        if self._error is not None:
            raise self._failure()
