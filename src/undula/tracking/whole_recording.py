"""Track a recording from its first frame to its last."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from undula.model.cores import ONE_CORE, Cores
from undula.model.errors import UndulaError
from undula.model.frames import Frames
from undula.model.tracking import Overrides, Region, Step, Tracking
from undula.tracking import notes
from undula.tracking.assembly import assemble
from undula.tracking.detection.calibration import SAMPLES, Setup, calibrate
from undula.tracking.detection.optics import Optics
from undula.tracking.drift import camera_movement
from undula.tracking.parts import Log, look_through, work_s
from undula.tracking.plate.lawn import find_lawn
from undula.tracking.plate.wells import find_wells, grid_wells, well_of
from undula.tracking.stream import Sightings

_MOSTLY = 0.6


class Prepared(NamedTuple):
    """What sampled frames tell of a recording. `pixels` is the size of one."""

    setup: Setup
    wells: list[Region]
    lawn: np.ndarray | None
    pixels: int


def prepare(frames: Frames, overrides: Overrides, cores: Cores = ONE_CORE) -> Prepared:
    """Infer how the worms and the plate look."""
    images = frames.sample(SAMPLES)
    if not images:
        raise UndulaError("The recording has no frames.")
    cores.pay_off(work_s(frames, images[0].size))  # so that they load during calibration
    setup = calibrate(images, overrides)
    return Prepared(setup, *_plate(images, setup.optics, overrides), images[0].size)


def track_frames(
    frames: Frames,
    *,
    fps: float | None = None,
    overrides: Overrides = Overrides(),  # noqa: B008
    prepared: Prepared | None = None,
    on_frame: Callable[[int], None] | None = None,
    on_read: Callable[[], None] = lambda: None,
    cores: Cores = ONE_CORE,
) -> Tracking:
    """Find the worms of a recording, and follow each with a midline from head to tail.

    Parameters
    ----------
    fps
        The true frame rate, by which gaps and heads are timed. Stored times stay the file's.
    overrides
        Values to use in place of those inferred from sampled frames.
    prepared
        What `prepare` made of the same recording, for tracking several stretches of it.
    on_frame
        Called with the index of the latest frame that is done.
    on_read
        Called when no more frames will be read. Much of the work may still lie ahead.
    cores
        Where to do the work of a long recording. The tracks do not depend on it.

    Returns
    -------
    Tracking
        In image coordinates. Without tracks, its notes and steps say where the worms were lost.
    """
    setup, wells, lawn, pixels = prepared or prepare(frames, overrides, cores)
    log, sightings = look_through(frames, setup, cores, pixels, on_frame or (lambda _: None))
    on_read()
    tracking = Tracking(
        tracks=[],
        time_s=np.array(log.times),
        frame_size=(max(size[1] for size in log.sizes), max(size[0] for size in log.sizes)),
        snapshots=list(log.snapshots.values()),
        brightness=np.array(log.brightness),
        wells=wells,
        lawn=lawn,
    )
    if sightings:
        return _with_worms(tracking, sightings, log, fps or frames.fps, cores)
    reason = "too faint, too stubby or too ragged"
    step = Step("Shaped like a worm, in sampled frames", 0, setup.objects, reason)
    return replace(tracking, steps=[step], notes=[notes.nothing_calibrated(setup.objects)])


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


def _with_worms(
    tracking: Tracking, sightings: Sightings, log: Log, fps: float | None, cores: Cores
) -> Tracking:
    tracks, steps = assemble(sightings, tracking.time_s, fps, cores)
    optics, cropped = sightings.optics, len(log.sizes) > 1
    offset, known = sightings.view_offset, log.has_stage
    if not (log.has_stage or cropped):
        offset, known = camera_movement(sightings, tracks, tracking.frame_size or (0, 0))
    moves = bool(offset.any())
    scene = optics.scene(camera_moves=moves or not known, position_known=known)
    said = notes.about(tracks, steps, scene, cropped=cropped)
    # Wells and lawn were outlined in the picture, so they hold for where the plate mostly lay.
    usual = np.nanmedian(offset, axis=0)
    settled = np.mean(abs(offset - usual).max(axis=1) < 0.25 * optics.length) > _MOSTLY
    if settled and scene.position_known and not log.has_stage:
        wells = [replace(well, outline=well.outline + usual) for well in tracking.wells]
        lawn = None if tracking.lawn is None else tracking.lawn + usual
        tracking = replace(tracking, wells=wells, lawn=lawn)
    else:
        said += [notes.WELLS_MOVED] if tracking.wells else []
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
        notes=said,
        view_offset=offset if moves else None,
    )
