"""Whether a scale and a frame rate make the tracked animals possible worms."""

from dataclasses import replace

import numpy as np

from undula.model.recording import Calibration
from undula.model.tracking import Tracking
from undula.posture.polyline import lengths

# From a newly hatched larva to the longest mutants and related species, with a margin.
_LENGTHS_UM = (150, 2200)
# Body lengths a second, kept up over a track. A fleeing or swimming worm reaches about 0.6.
_FASTEST = 1.5


def doubts(tracking: Tracking, calibration: Calibration) -> list[str]:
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
