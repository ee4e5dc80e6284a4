"""The video of a live run, with the times and stage positions that its ``.live`` file has."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from undula.io.file_frames import FileFrames
from undula.io.live_file import read_live
from undula.io.video import Video
from undula.model.frames import Frame


class LiveVideo(FileFrames):
    """The frames that were filmed.

    Parameters
    ----------
    every_frame
        Yield one for each frame of the run, so that they match its track. Those that a slow disk
        could not take then repeat the picture before.
    """

    def __init__(self, video: Path, run: Path, *, every_frame: bool = False) -> None:
        super().__init__(video)
        self._video, content = Video(video), read_live(run, rows_only=True)
        self._rows = content.rows if every_frame else content.rows[content.rows["filmed"]]
        self._picture = np.cumsum(self._rows["filmed"]) - 1
        self._every_frame, self._was_killed = every_frame, content.notes is None
        self.fps, self.um_per_px = content.about["fps"], content.about["um_per_px"]
        self.expected_count = len(self._rows)

    @cached_property
    def stage_um(self) -> np.ndarray | None:
        """(N, 2) where each image's origin lies on the plate."""
        return self._rows["origin_um"].copy()

    def __iter__(self) -> Iterator[Frame]:
        return self._after_leap(0)

    @property
    def seekable_count(self) -> int | None:
        """How many frames there are, if the video can be entered at any of them."""
        return self._video.seekable_count and len(self._rows)

    def _after_leap(self, index: int) -> Iterator[Frame]:
        if index >= len(self._rows):
            return
        video = self._video
        pictures = video.starting_at(int(self._picture[index])) if index else iter(video)
        shown = None
        for place in range(index, len(self._rows)):
            if shown is None or self._rows["filmed"][place]:
                following = next(pictures, None)
                if following is None and not (self._every_frame and shown):
                    break
                shown = following or shown
            assert shown is not None
            time_s = float(self._rows["time_s"][place])
            yield Frame(place, time_s, shown.image, self.stage_at(place))
        # A kill ends the video in the middle of a frame, which is no fault of the file's.
        self.damage = None if self._was_killed else video.damage

    def sample(self, count: int) -> list[np.ndarray]:
        """Return up to `count` images spread over the recording."""
        return self._video.sample(count)
