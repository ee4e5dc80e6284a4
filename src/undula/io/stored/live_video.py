"""The video of a live run, with the times and stage positions that its ``.live`` file has."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from undula.io.stored.live import read_live
from undula.io.video.frames import FileFrames
from undula.io.video.video_file import Video
from undula.model.frames import Frame

# Matroska rounds times to milliseconds.
_ROUNDING_S = 0.002


class LiveVideo(FileFrames):
    """The frames that were saved as video.

    Parameters
    ----------
    every_frame
        Yield one for each frame of the run, so that they match its track. Those that the video
        lacks are blank, since an older picture would not show where the worm was.
    """

    def __init__(self, video: Path, run: Path, *, every_frame: bool = False) -> None:
        super().__init__(video)
        self._video, content = Video(video), read_live(run, rows_only=True)
        self._rows = content.rows if every_frame else content.rows[content.rows["filmed"]]
        self._picture = np.cumsum(self._rows["filmed"]) - 1
        self._every_frame, self._was_killed = every_frame, content.notes is None
        self.fps, self.um_per_px = content.metadata["fps"], content.metadata["um_per_px"]
        self.expected_count = len(self._rows)

    @cached_property
    def stage_um(self) -> np.ndarray | None:
        """(N, 2) where each image's origin lies on the plate."""
        return self._rows["origin_um"].copy()

    def __iter__(self) -> Iterator[Frame]:
        return self._after_seek(0)

    @property
    def seekable_count(self) -> int | None:
        """How many frames there are, if the video can be entered at any of them."""
        is_whole = self._video.seekable_count == self._rows["filmed"].sum()
        return len(self._rows) if is_whole else None

    def _after_seek(self, index: int) -> Iterator[Frame]:
        video, rows = self._video, self._rows
        if index >= len(rows):
            return
        pictures = video.starting_at(int(self._picture[index])) if index else iter(video)
        last = next(pictures)
        waiting = last if rows["filmed"][index] else next(pictures, None)
        # `Video` separates equal timestamps by half a period, which is no gap.
        min_gap_s = 0.75 / video.fps if video.fps else math.inf
        for row in range(index, len(rows)):
            if waiting is None and not self._every_frame:
                break
            time_s = float(rows["time_s"][row])
            # After unreadable pictures, the next one belongs to a later row.
            is_later = waiting is not None and (
                waiting.time_s > max(time_s + _ROUNDING_S, last.time_s + min_gap_s)
            )
            if waiting is None or is_later or not rows["filmed"][row]:
                blank = np.full_like(last.image, np.median(last.image[::8, ::8]))
                yield Frame(row, time_s, blank, self.stage_at(row))
            else:
                yield Frame(row, time_s, waiting.image, self.stage_at(row))
                last, waiting = waiting, next(pictures, None)
        # A kill ends the video in the middle of a frame, which is no fault of the file's.
        self.damage = None if self._was_killed else video.damage

    def sample(self, count: int) -> list[np.ndarray]:
        """Return up to `count` images spread over the recording."""
        return self._video.sample(count)
