"""Track a stretch at the start, the middle and the end of a recording, for its preview."""

import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from undula import features, report
from undula import tracking as tracker
from undula.io import open_frames
from undula.io.footage.excerpts import frames_near
from undula.io.footage.file_frames import FileFrames
from undula.io.footage.timing import true_rate
from undula.io.stored.metadata import TracksMetadata
from undula.io.stored.results_folder import Entry
from undula.model.frames import Frame
from undula.model.recording import Recording
from undula.model.tracking import Overrides, Tracking
from undula.report.preview import RecordingPreview, join_pages
from undula.study.calibration import calibration_in_force
from undula.study.execution.jobs import begin_reading

# A stretch must be long enough to tell worms from debris, and heads from tails.
_STRETCH_FRAMES = (30, 100)
_STRETCH_PIXELS = 80_000_000
_FIXED_BYTES = 600_000  # pictures, summaries and rows of tables


class _Stretch:
    """Some consecutive frames, as a recording of their own.

    Attributes
    ----------
    indices
        The place of each frame in the whole.
    cpu_s
        The processor's clock at the first frame, so after seeking.
    """

    def __init__(self, whole: FileFrames, first: int, count: int) -> None:
        self.fps, self.expected_count, self.sample = whole.fps, count, whole.sample
        self._whole, self._first = whole, first
        self.indices: list[int] = []
        self.cpu_s = 0.0

    def __iter__(self) -> Iterator[Frame]:
        self.indices = []
        for frame in islice(frames_near(self._whole, self._first), self.expected_count):
            self.cpu_s = self.cpu_s or time.process_time()
            self.indices.append(frame.index)
            yield replace(frame, index=len(self.indices) - 1)


def glimpse(
    *,
    files: list[str],
    id: str,
    overrides: dict[str, Any],
    options: dict[str, float],
    sheet: dict[str, float],
    on_share: Callable[[float], None],
) -> dict[str, Any]:
    """Return the fields of a `RecordingPreview`."""
    recording = Recording(id=id, source=files[0])
    entry = Entry(recording=recording, options=options, sheet=sheet)
    begin_reading(entry.rough_bytes)
    frames, given = open_frames([*map(Path, files)]), Overrides(**overrides)
    prepared = tracker.prepare(frames, given)
    total = frames.expected_count
    count = int(np.clip(_STRETCH_PIXELS // prepared.pixels, *_STRETCH_FRAMES))
    starts = [0, (total - count) // 2, total - count] if total and total > 3 * count else [0]
    if total and len(starts) == 1:
        count = total

    found: dict[int, tuple[Tracking, list[int]]] = {}
    costs_s = []
    for place, first in enumerate(starts):
        # A container may state more frames than it has, and the first ones were read already.
        if place and next(frames_near(frames, first), None) is None:
            continue
        stretch = _Stretch(frames, first, count)
        tracking = tracker.track_frames(stretch, fps=entry.given_fps, prepared=prepared)
        costs_s.append((time.process_time() - stretch.cpu_s) / len(stretch.indices))
        if frames.wells and not given.wells:
            tracking = replace(tracking, wells=frames.wells)
        found[stretch.indices[0]] = tracking, stretch.indices
        on_share((place + 1) / len(starts))

    trackings = [tracking for tracking, _ in found.values()]
    stated = TracksMetadata(
        fps=true_rate(trackings[0].time_s, frames.fps), um_per_px=frames.um_per_px
    )
    calibration = calibration_in_force(entry, stated)
    recording = replace(recording, calibration=calibration)
    fps, pages = calibration.fps, []
    for tracking, indices in found.values():
        if fps:
            tracking = tracking.with_times(np.array(indices) / fps)
        notes = frames.notes + tracker.calibration_warnings(tracking, calibration)
        pages.append(report.build_page(recording, tracking, notes=notes))
    indices_seen = [indices for _, indices in found.values()]
    page = join_pages(pages, indices_seen)

    doubts = []
    if frames.damage:
        doubts.append(f"It cannot be read in full: {frames.damage}.")
    if not total or indices_seen[-1][-1] < 0.9 * total - count:
        doubts.append(
            f"No frame after {indices_seen[-1][-1]:,} could be reached quickly, so the end was "
            "not looked at. The run reads every frame."
        )
    # The first stretch also pays for loading or compiling the kernels.
    frame_s = float(np.mean(costs_s[1:] or costs_s))
    frame_bytes = sum(map(_stored_bytes, trackings)) / page.frames
    return asdict(
        RecordingPreview(
            page=page,
            expected_frames=total,
            in_view=[each.worms for each in pages],
            given=list(overrides),
            has_lawn=any(tracking.lawn is not None for tracking in trackings),
            warnings=doubts,
            cpu_s=total and total * frame_s,
            disk_bytes=total and round(_FIXED_BYTES + total * frame_bytes),
        )
    )


def _stored_bytes(tracking: Tracking) -> int:
    """Return the size of these tracks and of all their time series, which are not compressed."""
    row_bytes = 4 * len(features.series_behind(features.feature_names("all"))) + 16
    return sum(
        row_bytes * len(track)
        + sum(each.nbytes for each in vars(track).values() if isinstance(each, np.ndarray))
        for track in tracking.tracks
    )
