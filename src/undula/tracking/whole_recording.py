"""Track a recording from its first frame to its last."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from undula.model.cores import ONE_CORE, Cores
from undula.model.errors import UndulaError
from undula.model.frames import Frames
from undula.model.tracking import Example, Overrides, Region, StepCount, Tracking
from undula.tracking import notes
from undula.tracking.assembly import assemble
from undula.tracking.audit import audit
from undula.tracking.detection.calibration import SAMPLES, Pointed, Setup, calibrate
from undula.tracking.detection.optics import Optics
from undula.tracking.drift import camera_movement
from undula.tracking.evidence import Judge, learned_judge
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


def prepare(
    frames: Frames, overrides: Overrides, cores: Cores = ONE_CORE, examples: Sequence[Example] = ()
) -> Prepared:
    """Infer how the worms and the plate look."""
    images = frames.sample(SAMPLES)
    if not images:
        raise UndulaError("The recording has no frames.")
    cores.pay_off(work_s(frames, images[0].size))  # so that they load during calibration
    setup = calibrate(images, overrides, pointed=_pointed(frames, examples))
    return Prepared(setup, *_plate(images, setup.optics, overrides), images[0].size)


def _pointed(frames: Frames, examples: Sequence[Example]) -> list[Pointed]:
    """Read the frames in which a user has pointed at something, and return those with worms."""
    wanted, images = {each.frame for each in examples}, {}
    for frame in islice(frames, max(wanted, default=-1) + 1):
        if frame.index in wanted:
            images[frame.index] = frame.image.copy()
    if missing := wanted - images.keys():
        raise UndulaError(f"An example is in frame {min(missing)}, which the recording lacks.")
    return [
        Pointed(images[each.frame], (each.x_px, each.y_px)) for each in examples if each.is_worm
    ]


def track_frames(
    frames: Frames,
    *,
    fps: float | None = None,
    overrides: Overrides = Overrides(),  # noqa: B008
    examples: Sequence[Example] = (),
    prepared: Prepared | None = None,
    on_frame: Callable[[int], None] | None = None,
    on_read: Callable[[], None] = lambda: None,
    cores: Cores = ONE_CORE,
    judge: Judge = learned_judge,
) -> Tracking:
    """Find the worms of a recording, and follow each with a midline from head to tail.

    Parameters
    ----------
    fps
        The true frame rate, by which gaps and heads are timed. Stored times stay the file's.
    overrides
        Values to use in place of those inferred from sampled frames.
    examples
        Worms that were missed, and things that are no worms. The tracker follows each, and
        treats objects that look alike the same way.
    prepared
        What `prepare` made of the same recording, for tracking several stretches of it.
    on_frame
        Called with the index of the latest frame that is done.
    on_read
        Called when no more frames will be read. Much of the work may still lie ahead.
    cores
        Where to do the work of a long recording. The tracks do not depend on it.
    judge
        What tells worms from debris; another is needed only to train one.

    Returns
    -------
    Tracking
        In image coordinates. Without tracks, its notes and steps say where the worms were lost.
    """
    setup, wells, lawn, pixels = prepared or prepare(frames, overrides, cores, examples)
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
        marked = {frame: each.worms for frame, each in log.searches.items()}
        tracks, steps = assemble(
            sightings,
            tracking.time_s,
            fps or frames.fps,
            cores,
            marked=marked,
            examples=examples,
            judge=judge,
        )
        tracking = replace(tracking, tracks=tracks, steps=steps)
        return _on_its_plate(tracking, sightings, log, setup.scenery.reduction)
    reason = "too faint, too stubby or too ragged"
    step = StepCount("Shaped like a worm, in sampled frames", 0, setup.objects, reason)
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


def _on_its_plate(tracking: Tracking, sightings: Sightings, log: Log, reduction: int) -> Tracking:
    """Add the camera's movement, the wells, the audit and the notes to the tracks."""
    tracks, optics, cropped = tracking.tracks, sightings.optics, len(log.sizes) > 1
    offset, known = sightings.view_offset, log.has_stage
    if not (log.has_stage or cropped):
        offset, known = camera_movement(sightings, tracks, tracking.frame_size or (0, 0))
    moves = bool(offset.any())
    scene = optics.scene(camera_moves=moves or not known, position_known=known)
    audited = audit(log.searches, tracks, optics, reduction, camera_moves=scene.camera_moves)
    said = notes.about(tracks, tracking.steps, scene, audited, optics, cropped=cropped)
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
        audit=audited,
        notes=said,
        view_offset=offset if moves else None,
    )
