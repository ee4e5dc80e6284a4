"""Track a recording from its first frame to its last."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace

import numpy as np

from undula.model.errors import UndulaError
from undula.model.frames import Frame, Frames
from undula.model.tracking import Overrides, Region, Scene, Snapshot, Step, Tracking
from undula.tracking import notes
from undula.tracking.assembly import assemble
from undula.tracking.background import exposure_of
from undula.tracking.calibration import SAMPLES, calibrate
from undula.tracking.drift import follows_a_worm
from undula.tracking.lawn import find_lawn
from undula.tracking.optics import Optics
from undula.tracking.snapshots import snapshot_indices, take_snapshot
from undula.tracking.stream import Sightings, Tracker
from undula.tracking.wells import find_wells, grid_wells, well_of


def track_frames(
    frames: Frames,
    *,
    overrides: Overrides = Overrides(),  # noqa: B008
    on_frame: Callable[[int], None] | None = None,
) -> Tracking:
    """Find the worms of a recording, and follow each with a midline from head to tail.

    Parameters
    ----------
    overrides
        Values to use in place of those inferred from sampled frames.
    on_frame
        Called with the index of each frame when it is done.

    Returns
    -------
    Tracking
        In image coordinates. Without tracks, its notes and steps say where the worms were lost.
    """
    images = frames.sample(SAMPLES)
    if not images:
        raise UndulaError("The recording has no frames.")
    setup = calibrate(images, overrides)
    wells, lawn = _plate(images, setup.optics, overrides)
    del images
    log = _Log(snapshot_indices(frames.expected_count))
    with ExitStack() as stack:
        tracker = setup.optics and stack.enter_context(
            closing(Tracker(setup.optics, setup.clutter))
        )
        for frame in frames:
            log.add(frame)
            if tracker:
                tracker.step(frame)
            if on_frame:
                on_frame(frame.index)
        tracking = Tracking(
            tracks=[],
            time_s=np.array(log.times),
            frame_size=(max(size[1] for size in log.sizes), max(size[0] for size in log.sizes)),
            snapshots=log.snapshots,
            brightness=np.array(log.brightness),
            wells=wells,
            lawn=lawn,
        )
        if tracker:
            return _with_worms(tracking, tracker.finish(), log, frames.fps)
    reason = "too faint, too stubby or too ragged"
    step = Step("Shaped like a worm, in sampled frames", 0, setup.objects, reason)
    return replace(tracking, steps=[step], notes=[notes.nothing_calibrated(setup.objects)])


@dataclass
class _Log:
    """What is kept of every frame, whatever it shows."""

    wanted: set[int]
    snapshots: list[Snapshot] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    brightness: list[float] = field(default_factory=list)
    sizes: set[tuple[int, ...]] = field(default_factory=set)
    has_stage: bool = False

    def add(self, frame: Frame) -> None:
        if frame.index in self.wanted:
            self.snapshots.append(take_snapshot(frame))
        self.times.append(frame.time_s)
        self.brightness.append(exposure_of(frame.image))
        self.sizes.add(frame.image.shape)
        self.has_stage |= frame.stage_um is not None


def _plate(
    images: list[np.ndarray], optics: Optics | None, overrides: Overrides
) -> tuple[list[Region], np.ndarray | None]:
    """Return the wells, or else the lawn."""
    if len({image.shape for image in images}) > 1:
        return [], None
    length, polarity = (optics.length, optics.polarity) if optics else (None, None)
    grid = overrides.well_grid
    if grid is None:
        wells = find_wells(images, worm_length_px=length)
    else:
        wells = [] if grid == (1, 1) else grid_wells(*grid, images)
    return wells, None if wells else find_lawn(images, worm_length_px=length, polarity=polarity)


def _with_worms(tracking: Tracking, sightings: Sightings, log: _Log, fps: float | None) -> Tracking:
    tracks, steps = assemble(sightings, tracking.time_s, fps)
    optics, offset = sightings.optics, sightings.view_offset
    moves, cropped = bool(offset.any()), len(log.sizes) > 1
    unmeasured = sightings.view_lost > 0.1 and not log.has_stage
    held = unmeasured and follows_a_worm(tracks, offset, tracking.frame_size or (0, 0))
    scene = Scene(
        polarity=optics.polarity,
        worm_length_px=optics.length,
        worm_width_px=optics.width,
        contrast=optics.contrast,
        noise=optics.noise,
        threshold=optics.floor / optics.contrast,
        camera_moves=moves or held,
        position_known=log.has_stage or not (held or cropped),
    )
    # Wells and lawn were outlined in the picture, and mean nothing if the plate slid under it.
    steady = (
        scene.position_known
        and np.ptp(offset, axis=0).max() < 0.5 * optics.length
        and not log.has_stage
    )
    if not steady:
        tracking = replace(tracking, wells=[], lawn=None)
    if tracking.wells:
        tracks = [
            replace(track, well=well_of(track.centroid + offset[track.frame], tracking.wells))
            for track in tracks
        ]
    return replace(
        tracking,
        tracks=tracks,
        scene=scene,
        steps=steps,
        notes=notes.about(tracks, steps, scene, cropped=cropped),
        view_offset=offset if moves else None,
    )
