"""Worm Tracker 2's videos: one worm, kept in view by a stage whose moves are logged."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from undula.io.names import stage_files
from undula.io.trackers.csv_input import open_csv
from undula.io.trackers.tracks_file import positive
from undula.io.video.display import AS_STORED
from undula.io.video.frames import FileFrames
from undula.model.errors import InputError
from undula.model.frames import Frame
from undula.model.wording import counted

# How far the log's clock may be from the video's, and one move from where that puts it.
_MAX_LAG_S = 1.0
_MAX_DEVIATION_S = 0.5
# A move must change the image this many times as much as the worm and the noise do.
_MIN_PEAK = 2.0
_MAX_SETTINGS_BYTES = 5_000_000
# A spreadsheet leaves out the hours when it saves the log.
_MEDIA_TIME = re.compile(r"(?P<whole>\d+(:\d+){0,2})([.,:](?P<fraction>\d+))?")


def image_origin(stage_um: np.ndarray, scales: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """Return where the image's origin lies on the plate, on axes parallel to the image's."""
    return -(stage_um * np.sign(scales)) @ rotation


def parse_stage_settings(path: Path, text: str | bytes) -> np.ndarray:
    """Return the signed micrometres per pixel in x and y that an ``.info.xml`` gives."""
    try:
        steps = ElementTree.fromstring(text).find("info/stage/steps/equivalent")
        if steps is None:
            raise ValueError("it has no info/stage/steps/equivalent")
        # Both entries are motor steps: per pixel and per micrometre.
        scales = [
            float(steps.findtext(f"pixels/{axis}", ""))
            / float(steps.findtext(f"microns/{axis}", ""))
            for axis in "xy"
        ]
        if not all(positive(abs(scale)) for scale in scales):
            raise ValueError(f"its scale is {scales}")
    except (ElementTree.ParseError, ValueError, ZeroDivisionError) as error:
        cause = f"the stage's settings cannot be read ({error})"
        raise InputError(path, cause, "Copy the .info.xml file again from the tracker") from None
    return np.array(scales)


@dataclass(frozen=True)
class StageLog:
    """Where the stage went, about when, and how its axes relate to the camera's."""

    time_s: np.ndarray
    positions_um: np.ndarray
    scales: np.ndarray

    @property
    def um_per_px(self) -> float:
        """The scale of the video."""
        return math.sqrt(np.mean(self.scales**2))

    def _origins(self) -> np.ndarray:
        # Unequal steps along the two axes are how the tracker's calibration shows a rotation.
        slope = math.atan(self.scales[1] / self.scales[0])
        angle = math.pi / 4 - abs(slope)
        cosine, sine = math.cos(angle), math.sin(angle)
        rotation = np.array([[cosine, -sine], [sine, cosine]])
        return image_origin(self.positions_um, self.scales, rotation)

    def align(
        self, path: Path, frames: Iterable[tuple[float, np.ndarray]], notes: list[str]
    ) -> np.ndarray:
        """Return each frame's origin on the plate, NaN during moves, given times and images.

        Logged times are approximate, so each move is looked for as a burst of change in the video.
        """
        time_s, change = _changes(frames)
        if not np.isfinite(time_s).all():
            cause = "it has no frame rate, so the stage's log cannot be matched to it"
            raise InputError(path, cause, "Give the original video")
        order = np.argsort(self.time_s, kind="stable")
        logged, origins = self.time_s[order], self._origins()[order]
        # Of several rows at the start the last counts, and a repeated position is no move.
        start = max(np.searchsorted(logged, 0, "right") - 1, 0)
        logged, origins = logged[start:], origins[start:]
        moved = np.append(True, (np.diff(origins, axis=0) != 0).any(axis=1))
        logged, origins = logged[moved][1:], origins[moved]
        logged = logged[logged <= time_s[-1]]
        spans, unseen = _moves(logged, time_s, change)
        moves = np.zeros(len(time_s) + 1, int)
        np.add.at(moves, spans[:, 0], 1)
        result = origins[np.cumsum(moves[:-1])]
        for first, end in spans:
            result[first:end] = np.nan
        if unseen:
            notes.append(
                f"{counted(unseen, 'move')} of the {len(logged):,} in the stage's log could not be "
                "seen in the video; the frames around them have no position."
            )
        return result


def _changes(frames: Iterable[tuple[float, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the frames' times, and how much each differs from the one before."""
    times, changes, before = [], [], None
    for time_s, image in frames:
        small = image[::3, ::3].astype(np.float32)
        change = 0.0
        if before is not None and before.shape == small.shape:
            # The edge of a mask moves with the worm, and would hide everything else.
            both = (small > 0) & (before > 0)
            change = float((small - before)[both].var()) if both.any() else 0.0
        times.append(time_s)
        changes.append(change)
        before = small
    return np.array(times), np.array(changes)


def _moves(logged: np.ndarray, time_s: np.ndarray, change: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the first frame of each move and the first after it, and how many were not seen."""
    if not len(logged):
        return np.empty((0, 2), int), 0
    baseline = float(np.median(change))
    lags = np.linspace(-_MAX_LAG_S, _MAX_LAG_S, 101)
    fits = np.array([np.interp(logged + lag, time_s, np.sqrt(change)).sum() for lag in lags])
    # Regular moves fit almost as well one move later, so a smaller lag is preferred.
    expected = logged + lags[np.argmax(fits * (1 - 0.2 * np.abs(lags) / _MAX_LAG_S))]
    between = np.r_[-np.inf, (expected[1:] + expected[:-1]) / 2, np.inf]
    lows = np.searchsorted(time_s, np.maximum(between[:-1], expected - _MAX_DEVIATION_S))
    highs = np.searchsorted(time_s, np.minimum(between[1:], expected + _MAX_DEVIATION_S))
    spans, unseen = [], 0
    for low, high in zip(lows, highs, strict=True):
        peak = change[low:high].max(initial=0)
        if peak <= _MIN_PEAK * baseline:
            spans.append((low, high))
            unseen += 1
            continue
        level = max(baseline + 0.1 * (peak - baseline), 1.5 * baseline)
        busy = low + np.flatnonzero(change[low:high] > level)
        first, end = busy[0], busy[-1] + 1
        while end < len(change) and change[end] > level:
            end += 1
        # A stage starts and stops too gently to be seen, so a frame on each side goes too.
        spans.append((max(first - 1, 0), end + 1))
    return np.array(spans), unseen


def _read_log(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the times and positions in a ``.log.csv``."""
    table = open_csv(path, lambda names: "media_time" in names)
    wanted = ("media_time", "location_type", "centroid/stage/speed_x", "centroid/stage/speed_y")
    names = table.names if table else []
    columns = [
        next((index for index, name in enumerate(names) if name.startswith(start)), -1)
        for start in wanted
    ]
    if table is None or -1 in columns:
        cause = "it lacks the columns of a stage log, such as Media Time"
        raise InputError(path, cause, "Copy it again from the tracker")
    clock, kind, *axes = columns
    # The tracker may log a position above the header, and leaves rows unfinished.
    body = replace(table, header=0).body(header_rows=0, text=columns, may_be_cut=True)
    rows = zip(*(body.text[column] for column in (kind, clock, *axes)), strict=True)
    body = body[np.array([all(row) and row[0].strip().upper() == "STAGE" for row in rows], bool)]
    times = []
    for row, text in zip(body.text.index, body.text[clock], strict=True):
        if not (found := _MEDIA_TIME.fullmatch(text.strip())):
            cause = f"{text[:40]!r} in row {row} is not a time"
            raise InputError(path, cause, "Write it as hours:minutes:seconds")
        fields = reversed(found["whole"].split(":"))
        seconds = sum(float(field) * 60**power for power, field in enumerate(fields))
        times.append(seconds + float(f"0.{found['fraction'] or 0}"))
    return np.array(times), body.numbers(axes)


class StageVideo(FileFrames):
    """A video with the ``.info.xml`` and ``.log.csv`` that the tracker wrote for it."""

    def __init__(self, video: FileFrames) -> None:
        super().__init__(video.path)
        self.video, self._log = video, None
        video.display = AS_STORED  # the stage's steps are measured in stored pixels
        self.fps, self.expected_count, self.notes = video.fps, video.expected_count, video.notes
        settings, log = (
            path if path and path.stat().st_size else None for path in stage_files(video.path)
        )
        times, positions = _read_log(log) if log else (np.empty(0), np.empty((0, 2)))
        if settings:
            with settings.open("rb") as file:
                scales = parse_stage_settings(settings, file.read(_MAX_SETTINGS_BYTES))
            stage = StageLog(times, positions, scales)
            self.um_per_px = stage.um_per_px
            self._log = stage if len(times) else None
        if self._log is None:
            self.notes.append(
                f"Worm Tracker 2's {'.log.csv' if settings else '.info.xml'} is missing or empty, "
                "so the stage's moves are unknown, and speeds and paths may be wrong."
            )

    @cached_property
    def stage_um(self) -> np.ndarray | None:
        """(N, 2) where each image's origin lies on the plate. It costs a pass over the video."""
        frames = ((frame.time_s, frame.image) for frame in self.video)
        return self._log.align(self.path, frames, self.notes) if self._log else None

    def known_cut(self) -> str | None:
        return self.video.known_cut()

    def __iter__(self) -> Iterator[Frame]:
        return self._staged(self.video)

    @property
    def seekable_count(self) -> int | None:
        """That of the video."""
        _ = self.stage_um  # found once here, and not by each process that reads a part
        return self.video.seekable_count

    def _after_seek(self, index: int) -> Iterator[Frame]:
        return self._staged(self.video.starting_at(index))

    def _staged(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        for frame in frames:
            self.damage = self.video.damage
            yield replace(frame, stage_um=self.stage_at(frame.index))
        self.damage = self.video.damage

    def sample(self, count: int) -> list[np.ndarray]:
        """Return up to `count` images spread over the recording."""
        return self.video.sample(count)
