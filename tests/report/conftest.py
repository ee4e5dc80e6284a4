"""Recordings whose shapes and speeds are known exactly."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from undula.model.recording import Calibration, Recording
from undula.model.series import TimeSeries
from undula.model.track import POINTS, Flag, Track
from undula.model.tracking import Scene, Snapshot, StepCount, Tracking
from undula.report import build_page


class Plates:
    """Worms of 60 px that undulate in rows; worm `n` has a speed of 10 + n px/s."""

    length_px = 60

    def track(self, id, frames, *, fps=25.0, start=0, origin=(50, 40)):
        frame = np.arange(start, start + frames)
        track = Track.blank(id, frame, frame / (fps or np.nan))
        phase = 2 * np.pi * (np.linspace(0, 1.5, POINTS - 1) - frame[:, None] / 50)
        steps = -np.exp(0.7j * np.sin(phase)) * self.length_px / (POINTS - 1)
        line = np.concatenate([np.zeros((frames, 1)), steps.cumsum(axis=1)], axis=1)
        line += complex(*origin) + 20 * np.sin(frame[:, None] / 100) - line.mean(axis=1)[:, None]
        track.midline[:] = np.stack([line.real, line.imag], axis=-1)
        track.centroid[:] = track.midline.mean(axis=1)
        return track

    def lose(self, track, rows, flag):
        track.midline[rows] = np.nan
        track.flags[rows] |= np.uint16(flag)
        if flag & Flag.NOT_SEEN:
            track.centroid[rows] = np.nan

    def image(self, tracks, frame, size):
        image = np.full(size[::-1], 200, np.uint8)
        for track in tracks:
            row = frame - track.frame[0]
            if 0 <= row < len(track) and track.has_midline[row]:
                line = np.rint(track.midline[row] * 16).astype(np.int32)
                cv2.polylines(image, [line], False, 60, 5, cv2.LINE_AA, 4)
        return image

    def snapshot(self, image, frame, scale=1.0):
        reduced = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        return Snapshot(frame, scale, cv2.imencode(".jpg", reduced)[1].tobytes())

    def tracking(self, worms=3, frames=100, *, fps=25.0, size=(480, 400), scale=1.0):
        tracks = [
            self.track(id, frames, fps=fps, origin=(70 + 110 * (id % 4), 40 + 50 * (id // 4)))
            for id in range(worms)
        ]
        return Tracking(
            tracks=tracks,
            time_s=np.arange(frames) / (fps or np.nan),
            frame_size=size,
            scene=Scene(
                polarity="dark",
                worm_length_px=np.float32(self.length_px),
                worm_width_px=5.0,
                contrast=140.0,
                noise=1.5,
                threshold=0.5,
                camera_moves=np.False_,
            ),
            steps=[StepCount("noticed", np.int64(worms * frames), 7, "they were too faint")],
            snapshots=[
                self.snapshot(self.image(tracks, frame, size), frame, scale)
                for frame in sorted({0, frames // 2, frames - 1})
            ],
        )

    def series(self, tracking, um_per_px=None):
        scale = um_per_px or 1
        return [
            TimeSeries(
                track=track.id,
                tick=track.frame,
                time_s=track.time_s,
                columns={
                    "length": np.where(track.has_midline, self.length_px * scale, np.nan),
                    "speed": np.where(track.has_midline, (10 + track.id) * scale, np.nan)
                    + 0 * track.time_s,
                },
                unit="um" if um_per_px else "px",
            )
            for track in tracking.tracks
        ]

    def page(self, tracking=None, *, id="plate", um_per_px=None, series=None, **fields):
        tracking = tracking or self.tracking()
        calibration = Calibration()
        if um_per_px:
            calibration = replace(calibration, um_per_px=um_per_px, um_per_px_origin="sheet")
        recording = Recording(id=id, source=f"{id}.mp4", calibration=calibration, **fields)
        if series is None:
            series = self.series(tracking, um_per_px)
        return build_page(recording, tracking, series)


@pytest.fixture(scope="session")
def plates():
    return Plates()
