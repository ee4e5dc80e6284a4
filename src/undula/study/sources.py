"""From a recording's source to its tracks: by tracking its frames, or by reading them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from undula import tracking as tracker
from undula.io import open_frames
from undula.io.footage.display import AS_STORED
from undula.io.footage.file_frames import FileFrames
from undula.io.footage.timing import true_rate
from undula.io.foreign.formats import holds_tracks
from undula.io.foreign.imported import TracksFile
from undula.io.names import LIVE_SUFFIX
from undula.io.stored.results_folder import Entry
from undula.model.cores import ONE_CORE, Cores
from undula.model.tracking import Overrides, Tracking
from undula.study.execution.jobs import begin_reading, end_reading
from undula.study.importing import read_tracks
from undula.study.likeness import worms_at_ends

_TRACKING_SHARE = 0.9


def make_tracks(
    entry: Entry, on_share: Callable[[float], None], cores: Cores = ONE_CORE
) -> tuple[Tracking, dict[str, Any]]:
    """Return a recording's tracks, and the summary that is stored with them."""
    begin_reading(entry.source.stat().st_size if entry.source.exists() else 0)
    of_frames: dict[str, Any] = {}
    if entry.source.suffix == LIVE_SUFFIX:
        from undula.study.live_runs import tracks_of_run

        end_reading()  # it is Undula's own file, and its midlines take long to finish
        found = tracks_of_run(entry.source)
    elif holds_tracks(entry.source):
        found = read_tracks(entry.source, recording=entry.part)
    else:
        found, of_frames = _tracked(entry, on_share, cores)
    end_reading()
    tracking = found.tracking
    if not tracking.tracks and not tracking.steps and not tracking.notes:
        tracking = replace(tracking, notes=["The file holds no tracks."])
    about = {
        "fps": found.fps,
        "um_per_px": found.um_per_px,
        "ventral_side": found.ventral_side,
        "ticks": found.ticks,
        "damage": None,
        "notes": found.notes,
        "in_um": any(track.unit == "um" for track in tracking.tracks),
        "ends": worms_at_ends(tracking),
        "frames": len(tracking.time_s),
        "tracks": len(tracking.tracks),
        "rows": sum(map(len, tracking.tracks)),
        "midlines": sum(int(track.has_midline.sum()) for track in tracking.tracks),
        "found_fraction": tracking.audit and tracking.audit.found_fraction,
    }
    return tracking, about | of_frames


def frames_of(entry: Entry, about: dict[str, Any]) -> FileFrames:
    """Open a recording's frames as they were for the tracks of which `about` is the summary."""
    frames = open_frames(entry.files)
    if "to_display" not in about:
        frames.display = AS_STORED
    return frames


def _tracked(
    entry: Entry, on_share: Callable[[float], None], cores: Cores
) -> tuple[TracksFile, dict[str, Any]]:
    """Return the tracks of a source of images, and what their summary says of the frames."""
    frames = open_frames(entry.files)

    def on_frame(done: int) -> None:
        on_share(_TRACKING_SHARE * min(done / (frames.expected_count or float("inf")), 1))

    overrides = Overrides(**entry.overrides)
    tracking = tracker.track_frames(
        frames,
        fps=entry.given_fps,
        overrides=overrides,
        on_frame=on_frame,
        on_read=end_reading,
        cores=cores,
    )
    if frames.brightness is not None:
        tracking = replace(tracking, brightness=frames.brightness[: len(tracking.time_s)])
    if frames.stage_um is not None and frames.um_per_px:
        offset = frames.stage_um[: len(tracking.time_s)] / frames.um_per_px
        tracking = replace(tracking, view_offset=offset.astype(np.float32))
    if frames.wells and not overrides.wells:
        from undula.io.foreign.tierpsy_common import with_wells

        tracking = with_wells(tracking, frames.wells)
    found = TracksFile(
        tracking=tracking,
        fps=true_rate(tracking.time_s, frames.fps),
        um_per_px=frames.um_per_px,
        ventral_side=frames.ventral_side,
        ticks=frames.ticks,
        notes=frames.notes,
    )
    if (stretch := frames.display.stretch) != 1:
        found.notes.append(
            f"The file's pixels are not square, so its width is stretched by {stretch:.3g}, as in "
            "a player. The scale is that of the stretched picture."
        )
    of_frames: dict[str, Any] = {"damage": frames.damage}
    if frames.display != AS_STORED and tracking.frame_size:
        of_frames["to_display"] = frames.display.matrix(tracking.frame_size)
    return found, of_frames
