"""Track a recording from its first frame to its last."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from undula.model.cores import ONE_CORE, Cores
from undula.model.errors import UndulaError
from undula.model.examples import Example
from undula.model.frames import Frames
from undula.model.track import Track
from undula.model.tracking import Overrides, Region, StepCount, Tracking
from undula.tracking import notes
from undula.tracking.assembly import assemble
from undula.tracking.audit import audit
from undula.tracking.chunks import FrameLog, detect_and_link, work_s
from undula.tracking.classification import Classifier, default_classifier
from undula.tracking.detection.calibration import SAMPLES, Setup, calibrate
from undula.tracking.detection.params import DetectionParams
from undula.tracking.drift import camera_movement
from undula.tracking.linking import LinkedBlobs
from undula.tracking.plate.arenas import count_arenas, find_enclosures
from undula.tracking.plate.lawn import find_lawn
from undula.tracking.plate.wells import find_wells, grid_wells, well_of

_MOSTLY = 0.6


class Prepared(NamedTuple):
    """What was inferred from sampled frames.

    Attributes
    ----------
    enclosures
        What may be separate arenas, if no wells were found or stated.
    pixels
        The size of one frame.
    """

    setup: Setup
    wells: list[Region]
    lawn: np.ndarray | None
    enclosures: list[Region]
    pixels: int


class _Search(NamedTuple):
    """What one pass over the frames found with one setting of the detector."""

    setup: Setup
    log: FrameLog
    linked: LinkedBlobs | None
    tracks: list[Track]
    steps: list[StepCount]


def prepare(frames: Frames, overrides: Overrides, cores: Cores = ONE_CORE) -> Prepared:
    """Calibrate the detector, and find the wells or the lawn, from sampled frames."""
    images = frames.sample(SAMPLES)
    if not images:
        raise UndulaError("The recording has no frames.")
    cores.pay_off(work_s(frames, images[0].size))  # starts the workers during calibration
    setup = calibrate(images, overrides)
    return Prepared(setup, *_plate(images, setup.params, overrides), images[0].size)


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
    classifier: Classifier = default_classifier,
) -> Tracking:
    """Find the worms of a recording, and follow each with a midline from head to tail.

    Parameters
    ----------
    frames
        The recording, such as `undula.open_frames` or `undula.simulate.simulate` returns.
    fps
        The true frame rate, for closing gaps and finding heads. By default, that of `frames`. The
        returned times are always those of `frames`.
    overrides
        Polarity, worm length, threshold or wells, in place of the inferred values.
    examples
        Positions labelled as worms or as not worms. The frames are searched again for each kind
        of worm among them, and tracks like those that are not worms are removed.
    prepared
        The result of `prepare`, to track several stretches of a recording with one calibration.
    on_frame
        Called with the index of the latest frame that is done. With several searches, it rises
        that much more slowly.
    on_read
        Called when no more frames will be read. Much of the work may still lie ahead.
    cores
        The worker processes for a long recording. The tracks do not depend on their number.
    classifier
        A replacement for the built-in classifier of worms and debris, as used in training.

    Returns
    -------
    Tracking
        In image coordinates. Without tracks, its notes and steps say where the worms were lost.

    Examples
    --------
    >>> from undula.simulate import simulate
    >>> frames = simulate(duration_s=2)  # or undula.open_frames("plate.mp4")
    >>> tracking = undula.track_frames(frames)
    >>> len(tracking.tracks), tracking.scene.polarity
    (1, 'dark')
    >>> tracking.tracks[0].midline.shape[1:]
    (49, 2)
    """
    setup, wells, lawn, enclosures, pixels = prepared or prepare(frames, overrides, cores)
    plans, lessons = [(setup, classifier)], None
    if examples:
        # SciPy takes longer to load than a short video takes to track.
        from undula.tracking.examples.lessons import Lessons

        lessons = Lessons(frames, examples)
        plans = lessons.searches(setup, classifier)

    def search(number: int, setup: Setup, classifier: Classifier) -> _Search:
        def report(index: int) -> None:
            if on_frame:
                on_frame((number * (frames.expected_count or 0) + index) // len(plans))

        log, linked = detect_and_link(frames, setup, cores, pixels, report)
        if number + 1 == len(plans):
            on_read()
        if not linked:
            return _Search(setup, log, None, [], [])
        tracks, steps = assemble(
            linked,
            np.array(log.times),
            fps or frames.fps,
            cores,
            network_worms={frame: each.worms for frame, each in log.searches.items()},
            classifier=classifier,
        )
        return _Search(setup, log, linked, tracks, steps)

    searches = [search(number, *plan) for number, plan in enumerate(plans)]
    # The scene and the audit are those of the first search that found a worm.
    setup, log, linked, tracks, steps = next((one for one in searches if one.tracks), searches[0])
    if lessons and tracks:
        tracks, steps = lessons.combined([each.tracks for each in searches], steps)
    remarks = lessons.notes if lessons else []
    tracking = Tracking(
        tracks=[],
        time_s=np.array(log.times),
        frame_size=(max(size[1] for size in log.sizes), max(size[0] for size in log.sizes)),
        snapshots=list(log.snapshots.values()),
        brightness=np.array(log.brightness),
        wells=wells,
        lawn=lawn,
    )
    if linked:
        tracking = replace(tracking, tracks=tracks, steps=steps)
        tracking = _add_scene(tracking, linked, log, setup.static.reduction)
        is_still = tracking.position_known and not log.has_stage
        count = count_arenas([track.centroid for track in tracks], enclosures)
        if is_still and count > 1:
            remarks.append(notes.arenas_pooled(count))
        return replace(tracking, notes=[*tracking.notes, *remarks])
    reason = "too faint, too short or too irregular"
    step = StepCount("Shaped like a worm, in sampled frames", 0, setup.objects, reason)
    return replace(
        tracking, steps=[step], notes=[notes.no_worm_in_samples(setup.objects), *remarks]
    )


def _plate(
    images: list[np.ndarray], params: DetectionParams | None, overrides: Overrides
) -> tuple[list[Region], np.ndarray | None, list[Region]]:
    """Return the wells, or else the lawn and any enclosures."""
    if len({image.shape for image in images}) > 1:
        return [], None, []
    length, polarity = (params.length, params.polarity) if params else (None, None)
    grid = overrides.well_grid
    if grid is None:
        wells = find_wells(images, worm_length_px=length)
    else:
        wells = [] if grid == (1, 1) else grid_wells(*grid, images)
    if wells:
        return wells, None, []
    enclosures = find_enclosures(images, worm_length_px=length) if length and not grid else []
    return [], find_lawn(images, worm_length_px=length, polarity=polarity), enclosures


def _add_scene(tracking: Tracking, linked: LinkedBlobs, log: FrameLog, reduction: int) -> Tracking:
    """Add the camera's movement, the wells, the audit and the notes to the tracks."""
    tracks, params, cropped = tracking.tracks, linked.params, len(log.sizes) > 1
    offset, known = linked.view_offset, log.has_stage
    if not (log.has_stage or cropped):
        offset, known = camera_movement(linked, tracks, tracking.frame_size or (0, 0))
    moves = bool(offset.any())
    scene = params.scene(camera_moves=moves or not known, position_known=known)
    audited = audit(log.searches, tracks, params, reduction, camera_moves=scene.camera_moves)
    messages = notes.warnings_about(tracks, tracking.steps, scene, audited, params, cropped=cropped)
    # Wells and lawn were outlined in the image, so they are valid only if the plate mostly lay
    # still.
    usual = np.nanmedian(offset, axis=0)
    settled = np.mean(abs(offset - usual).max(axis=1) < 0.25 * params.length) > _MOSTLY
    if settled and scene.position_known and not log.has_stage:
        wells = [replace(well, outline=well.outline + usual) for well in tracking.wells]
        lawn = None if tracking.lawn is None else tracking.lawn + usual
        tracking = replace(tracking, wells=wells, lawn=lawn)
    else:
        messages += [notes.WELLS_MOVED] if tracking.wells else []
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
        notes=messages,
        view_offset=offset if moves else None,
    )
