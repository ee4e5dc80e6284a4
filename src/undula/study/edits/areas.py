"""Areas of the plate in which no worm counts."""

import numpy as np

from undula.io.stored.edits import Edit
from undula.io.stored.track_rows import TrackRows
from undula.io.tabular.regions import outline_of
from undula.model.tracking import Tracking
from undula.study.edits.edited_tracks import EditedTrack, EditedTracks
from undula.study.regions import first_view


def area_outline(edit: Edit, tracking: Tracking) -> np.ndarray:
    """Return the corners of an excluded area, with the camera's movement removed."""
    return outline_of(edit.shape, edit.numbers) + first_view(tracking)


def without_area(
    edit: Edit, tracks: EditedTracks, stored: TrackRows
) -> dict[int, EditedTrack | None]:
    """Return what is left of each track whose centroid is ever inside the area."""
    from matplotlib.path import Path

    area = Path(area_outline(edit, stored.without_tracks))
    changed = {}
    for id, track in tracks.items():
        is_inside = area.contains_points(track.on_plate(stored))
        if is_inside.any():
            changed[id] = track.without(is_inside, stored)
    return changed
