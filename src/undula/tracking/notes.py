"""Warnings for the user about a tracking that is empty, incomplete or implausible."""

from dataclasses import replace

import numpy as np

from undula.model.recording import Calibration
from undula.model.track import Track
from undula.model.tracking import LOW_FOUND_FRACTION, Audit, Scene, StepCount, Tracking
from undula.model.wording import counted
from undula.posture.polyline import lengths
from undula.tracking.detection.params import DetectionParams

_ADVICE = (
    "If you can see worms in the recording, give their true length with --worm-length-px and "
    "whether they are dark or bright with --polarity, or check the values that you gave. "
    "Or point at one in `undula view`. Otherwise check the focus "
    "and the light, and that the worms do not all lie in one clump."
)
_CROPPED = "The images differ in size, so they are taken to be cut out around the worm"
_UNMEASURED = (
    "The camera seems to follow the worm, and the plate shows too little to measure that to a "
    "tenth of the worm's speed, as happens with bare agar, strong compression or dust on the lens"
)
WELLS_MOVED = (
    "The plate kept moving under the camera, so its wells could not be outlined, and all the "
    "worms are pooled as one replicate. Fix the plate in place, or film one well at a time."
)

# From a newly hatched larva to the longest mutants and related species, with a margin.
_LENGTHS_UM = (150, 2200)
# Body lengths a second, kept up over a track. A fleeing or swimming worm reaches about 0.6.
_FASTEST = 1.5


def arenas_pooled(count: int) -> str:
    """Warn that worms in separate arenas are taken for one replicate."""
    return (
        f"The worms seem to be in {count} separate arenas, but no regular grid of wells was found, "
        "so they are pooled as one replicate. If the arenas lie in rows and columns, give --wells, "
        "as in --wells 2x3; otherwise crop the video to each. If they are one, give --wells 1x1."
    )


def no_worm_in_samples(objects: int) -> str:
    """Explain that no sampled frame showed a worm."""
    found = "nothing stood out from the background"
    if objects:
        found = (
            f"{objects:,} candidates stood out from the background, but none was shaped like a "
            "worm or moved like one"
        )
    return f"No worm was found: in the sampled frames, {found}. {_ADVICE}"


def _missed(fraction: float, audit: Audit) -> str:
    missed = f"About {fraction:.0%} of the worms in view have no track"
    if audit.touching_fraction > 0.5:
        missed += ", most of them in groups or clumps that could not be separated"
    elif audit.still_fraction > 0.5:
        return (
            f"{missed}, unless they are debris: most of them never move, and a fibre can look like "
            "a still worm. Check their pictures in the report."
        )
    return f"{missed}. The report has pictures of some. They may not behave like the others."


def _no_tracks(steps: list[StepCount], audit: Audit) -> str:
    # A few weak detections are usual on an empty plate.
    seen = round(audit.counts.sum() / max(len(audit.frames), 1))
    if seen > 1 and audit.touching_fraction > 0.5:
        return (
            "No worm was tracked: worms were seen, but in groups or clumps that could not be "
            "separated. The report has pictures of some. Film fewer worms, or let them disperse."
        )
    emptied = next(step for step in steps if not step.kept)
    reason = "there were none"
    if emptied.lost:
        reason = f"the last {emptied.lost:,} objects were {emptied.why_lost}"
    note = f"No worm was found: at the step “{emptied.name}”, {reason}."
    if seen:
        possible = counted(seen, "possible worm")
        note += f" A second search saw about {possible} a frame, and the report has pictures."
    return f"{note} {_ADVICE}"


def warnings_about(
    tracks: list[Track],
    steps: list[StepCount],
    scene: Scene,
    audit: Audit,
    params: DetectionParams,
    *,
    cropped: bool,
) -> list[str]:
    """Return a sentence for each thing that limits what the tracks can be used for."""
    if not tracks:
        return [_no_tracks(steps, audit)]
    notes, traced = [], steps[-1]
    if not scene.position_known:
        cause = _CROPPED if cropped else _UNMEASURED
        notes.append(
            f"{cause}. Its position on the plate is unknown: posture is measured, and speed, path "
            "and reversals are left empty."
        )
    if (found := audit.found_fraction) is not None and found < LOW_FOUND_FRACTION:
        notes.append(_missed(1 - found, audit))
    if not params.has_midlines:
        notes.append(
            f"The worms show only as spots about {params.length:.0f} px long, so only their paths "
            "and speeds are measured. Posture needs a visible body of 20 px or more."
        )
    elif traced.lost > traced.kept:
        notes.append(
            f"Only {traced.kept / (traced.kept + traced.lost):.0%} of the worms in all frames "
            "have a midline. The flags in the report give the causes."
        )
    if traced.kept and all(np.isnan(track.width).all() for track in tracks):
        notes.append(
            "The worms are too thin or too blurred to tell their width from the blur, so width "
            "and area are left empty. They need a body at least 2 px wide, in focus."
        )
    return notes


def calibration_warnings(tracking: Tracking, calibration: Calibration) -> list[str]:
    """Return a sentence for each way in which `calibration` implies an impossible worm."""
    sizes, paths, unit = [], [], "px"
    for stored in tracking.tracks[:200]:  # one at a time, so that no second copy of all is held
        (track,) = replace(tracking, tracks=[stored]).on_plate(calibration.um_per_px).tracks
        sizes.append(lengths(track.midline[np.flatnonzero(track.has_midline)[::10]]))
        paths.append(track.centroid)
        unit = track.unit
    if not sum(map(len, sizes)):
        return []
    length, found = float(np.median(np.concatenate(sizes))), []
    if unit == "um" and not _LENGTHS_UM[0] < length < _LENGTHS_UM[1]:
        found.append(
            f"At this scale the worms are {length:,.4g} µm long, but C. elegans measures about "
            "250 µm at hatching and 1,100 µm as an adult. Check --um-per-px."
        )
    if calibration.fps:
        lag = max(min(round(calibration.fps / 2), max(map(len, paths)) // 4, 30), 1)
        steps = np.concatenate([path[lag:] - path[:-lag] for path in paths])
        travelled = np.hypot(*steps[~np.isnan(steps[:, 0])].T)
        speed = (
            np.percentile(travelled, 75) / length * calibration.fps / lag if len(travelled) else 0
        )
        if speed > _FASTEST:
            found.append(
                f"At {calibration.fps:g} frames a second the worms cover {speed:.1f} body lengths "
                "a second, which no worm does. If the video is time-lapse, give its true rate "
                "with --fps."
            )
    return found
