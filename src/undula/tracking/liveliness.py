"""Signs of life in a run of blobs, which need no midline."""

import numpy as np

from undula.tracking.likeness import silhouette_measure
from undula.tracking.stream import Sightings

LEAST_FRAMES = 4
"""Fewer frames than this cannot show that something moves."""

# In typical worm lengths: a change of place, and of a tangle's extent.
_TRAVEL, _WRITHING = 0.4, 0.07


def travel(sightings: Sightings, blobs: np.ndarray) -> float:
    """Return the extent of the path of `blobs` over the plate, in typical worm lengths."""
    records = sightings.blobs
    path = records["centre"][blobs] + sightings.view_offset[records["frame"][blobs]]
    return float(np.hypot(*np.ptp(path, axis=0))) / sightings.optics.length


def travels(sightings: Sightings, blobs: np.ndarray) -> bool:
    """Say whether the object left its place. Crossing the picture's edge does not count."""
    blobs = blobs[~sightings.blobs["at_edge"][blobs]]
    return len(blobs) >= LEAST_FRAMES and travel(sightings, blobs) > _TRAVEL


def writhes(sightings: Sightings, blobs: np.ndarray) -> bool:
    """Say whether the object changed its shape while keeping its area, as flicker does not."""
    records = sightings.blobs[blobs[:: len(blobs) // 100 + 1]]
    records = records[~records["at_edge"]]
    if len(records) < LEAST_FRAMES:
        return False
    sizes = np.stack([silhouette_measure(records, side) for side in ("box_length", "box_width")])
    low, high = np.percentile(np.vstack([sizes, np.sqrt(records["area"])]), [5, 95], axis=1)
    change = high - low
    return bool(change[:2].max() - 2 * change[2] > _WRITHING * sightings.optics.length)
