"""From a recording's source to its tracks."""

from collections.abc import Callable
from typing import Any

from undula import tracking as tracker
from undula.io import open_frames
from undula.io.results_folder import Entry
from undula.model.tracking import Overrides, Tracking
from undula.pipeline.calibration import true_rate

_TRACKING_SHARE = 0.9


def make_tracks(entry: Entry, on_share: Callable[[float], None]) -> tuple[Tracking, dict[str, Any]]:
    """Return a recording's tracks, and the summary that is stored with them."""
    frames = open_frames(entry.files)

    def on_frame(done: int) -> None:
        on_share(_TRACKING_SHARE * min(done / (frames.expected_count or float("inf")), 1))

    overrides = Overrides(**entry.overrides)
    tracking = tracker.track_frames(frames, overrides=overrides, on_frame=on_frame)
    about = {
        "fps": true_rate(tracking.time_s, frames.fps),
        "um_per_px": frames.um_per_px,
        "ticks": frames.ticks,
        "damage": frames.damage,
        "notes": frames.notes,
        "frames": len(tracking.time_s),
        "tracks": len(tracking.tracks),
        "rows": sum(map(len, tracking.tracks)),
        "midlines": sum(int(track.has_midline.sum()) for track in tracking.tracks),
    }
    return tracking, about
