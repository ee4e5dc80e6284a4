"""Track a recording from its first frame to its last."""

from collections.abc import Callable
from contextlib import closing

import numpy as np

from undula.model.frames import Frames
from undula.model.tracking import Overrides, Scene, Step, Tracking
from undula.tracking.assembly import assemble
from undula.tracking.calibration import SAMPLES, calibrate
from undula.tracking.snapshots import snapshot_indices, take_snapshot
from undula.tracking.stream import Tracker


def track_frames(
    frames: Frames,
    *,
    overrides: Overrides = Overrides(),  # noqa: B008
    on_frame: Callable[[int], None] | None = None,
) -> Tracking:
    """Find and follow the worms of a recording."""
    setup = calibrate(frames.sample(SAMPLES), overrides)
    tracker = setup.optics and Tracker(setup.optics, setup.clutter)
    wanted, snapshots, times, brightness, size = (
        snapshot_indices(frames.expected_count),
        [],
        [],
        [],
        (0, 0),
    )
    for frame in frames:
        if tracker:
            tracker.step(frame)
        if frame.index in wanted:
            snapshots.append(take_snapshot(frame))
        times.append(frame.time_s)
        brightness.append(frame.image[::16, ::16].mean())
        size = (max(size[0], frame.image.shape[1]), max(size[1], frame.image.shape[0]))
        if on_frame:
            on_frame(frame.index)
    time_s = np.array(times)
    if not tracker:
        return Tracking(
            tracks=[],
            time_s=time_s,
            frame_size=size,
            snapshots=snapshots,
            steps=[Step("Shaped like a worm", 0, setup.objects, "no worm")],
            notes=["No worm was found."],
        )
    sightings, optics = tracker.finish(), tracker.optics
    with closing(sightings.patches):
        tracks, steps = assemble(sightings, time_s, frames.fps)
    moves = bool(sightings.view_offset.any())
    return Tracking(
        tracks=tracks,
        time_s=time_s,
        frame_size=size,
        scene=Scene(
            polarity=optics.polarity,
            worm_length_px=optics.length,
            worm_width_px=optics.width,
            contrast=optics.contrast,
            noise=optics.noise,
            threshold=optics.floor / optics.contrast,
            camera_moves=moves,
        ),
        steps=steps,
        snapshots=snapshots,
        view_offset=sightings.view_offset if moves else None,
        brightness=np.array(brightness),
    )
