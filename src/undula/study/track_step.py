"""The step from a recording's source to its tracks: by tracking its frames, or by reading them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from undula import io
from undula import tracking as tracker
from undula.io.names import LIVE_SUFFIX
from undula.io.stored.metadata import TracksMetadata
from undula.io.stored.results_folder import Entry
from undula.io.stored.tracks import read_detector, write_tracks
from undula.io.trackers.formats import holds_tracks
from undula.io.trackers.tierpsy_common import with_wells
from undula.io.trackers.tracks_file import TracksFile
from undula.io.video.display import AS_STORED
from undula.io.video.frames import FileFrames
from undula.io.video.timing import true_rate
from undula.model.examples import Example
from undula.model.tracking import Overrides, Tracking
from undula.study.edits.examples import examples_in, hash_of_examples
from undula.study.execution.jobs import begin_reading, end_reading, report_progress
from undula.study.fingerprints import State, fingerprint_of, hash_of
from undula.study.regions import is_in_um
from undula.study.same_worms import worms_at_ends
from undula.study.steps import Step, job_cores
from undula.study.stored_recording import StoredRecording, counts_of

if TYPE_CHECKING:
    from undula.tracking.detection.calibration import Setup

# The tracker times gaps and heads only roughly, so a rate that was not far off keeps its tracks.
_TOLERATED_RATE_FACTOR = 3.0
_TRACKING_FRACTION = 0.9
_BYTES_PER_S = 1e6


@dataclass(frozen=True)
class TrackStep(Step):
    """Writes ``tracks.h5``. It runs only on recordings whose source is at hand."""

    name = "tracks"
    activity = "Tracking"
    code = (
        "undula.io",
        "undula.io.stored.live",
        "undula.model",
        "undula.posture",
        "undula.study.edits.examples",
        "undula.study.imported_tracks",
        "undula.study.live_runs",
        "undula.study.regions",
        "undula.study.same_worms",
        "undula.study.stored_recording",
        "undula.tracking",
    )
    loading_code = ()

    def path(self, stored: StoredRecording) -> Path:
        return stored.folder.tracks(stored.id)

    def inputs(self, stored: StoredRecording) -> object:
        if not stored.has_tracks:
            return _inputs(stored, None)
        then = stored.metadata.tracked_fps
        now = stored.entry.given_fps or stored.metadata.fps
        is_far_off = then and now and max(now / then, then / now) > _TOLERATED_RATE_FACTOR
        return _inputs(stored, now if is_far_off else then)

    def state(self, stored: StoredRecording) -> State:
        state = super().state(stored)
        # Even the first release stored the hash of the source, so its inputs are known here.
        return State.OTHER_INPUTS if state is State.OTHER_CODE and not stored.has_tracks else state

    def compute(self, stored: StoredRecording, fingerprint: str) -> None:
        tracking, metadata, detector = make_tracks(stored.entry, stored.examples)
        # Only now is the frame rate known, which belongs in the fingerprint.
        fps = (
            (stored.entry.given_fps or metadata.fps or tracker.ASSUMED_FPS)
            if tracking.scene
            else None
        )
        fingerprint = fingerprint_of(_inputs(stored, fps), self.all_code())
        metadata = replace(
            metadata, fingerprint=fingerprint, input=stored.source_hash, tracked_fps=fps
        )
        values = asdict(metadata)
        if metadata.to_display is None:
            del values["to_display"]
        write_tracks(self.path(stored), tracking, values, detector)
        stored.replace_tracks(tracking)

    def seconds(self, stored: StoredRecording) -> float:
        # Files of one study are much alike, so their sizes predict their costs well enough.
        return 2 + stored.entry.rough_bytes / _BYTES_PER_S

    def video_bytes(self, stored: StoredRecording) -> int:
        return stored.entry.rough_bytes + 1


def _inputs(stored: StoredRecording, fps: float | None) -> tuple:
    return stored.source_hash, fps, *stored.examples


def frames_of(entry: Entry) -> FileFrames:
    """Open a recording's frames."""
    return io.open_frames(entry.files, position=entry.part, **entry.planes)


def open_tracked_frames(stored: StoredRecording) -> FileFrames:
    """Open a recording's frames, turned and stretched as they were when it was tracked."""
    frames = frames_of(stored.entry)
    if stored.metadata.to_display is None:
        frames.display = AS_STORED
    return frames


def detector_setup(stored: StoredRecording) -> "Setup":
    """Return the calibration of the detector that a video was tracked with.

    Tracks of the first release do not have it, so their video is read to calibrate again.
    """
    if arrays := read_detector(stored.folder.tracks(stored.id)):
        return tracker.setup_from_arrays(arrays)
    return tracker.prepare(open_tracked_frames(stored), Overrides(**stored.entry.overrides)).setup


def example_setups(stored: StoredRecording) -> list["Setup"]:
    """Return the calibration of each further search that the examples added to the tracking."""
    # An example that was undone since is still in the tracks.
    made = examples_in(stored.history.edits)
    used = [each for each in made if hash_of(each.appearance) in stored.metadata.learnt]
    if not any(each.is_worm for each in used):
        return []
    from undula.tracking.detection.calibration import SAMPLES
    from undula.tracking.detection.size_search import Samples
    from undula.tracking.examples.kinds import kinds_of

    samples = Samples(open_tracked_frames(stored).sample(SAMPLES))
    return [kind.setup(samples) for kind in kinds_of(used)]


def make_tracks(
    entry: Entry, examples: Sequence[Example] = ()
) -> tuple[Tracking, TracksMetadata, dict[str, np.ndarray]]:
    """Return a recording's tracks, with the metadata and the detector's calibration to store."""
    begin_reading(entry.source.stat().st_size if entry.source.exists() else 0)
    metadata, detector = TracksMetadata(), dict[str, np.ndarray]()
    if entry.source.suffix == LIVE_SUFFIX:
        from undula.study.live_runs import tracks_of_run

        end_reading()  # it is Undula's own file, and its midlines take long to finish
        file = tracks_of_run(entry.source)
    elif holds_tracks(entry.source):
        from undula.study.imported_tracks import import_tracks

        file = import_tracks(entry.source, entry.part)
    else:
        file, metadata, detector = _track_video(entry, examples)
    end_reading()
    tracking = file.tracking
    if not tracking.tracks and not tracking.steps and not tracking.notes:
        tracking = replace(tracking, notes=["The file holds no tracks."])
    metadata = replace(
        metadata,
        fps=file.fps,
        um_per_px=file.um_per_px,
        ventral_side=file.ventral_side,
        bad_wells=file.bad_wells,
        ticks=file.ticks,
        notes=file.notes,
        in_um=is_in_um(tracking),
        ends=worms_at_ends(tracking),
        **counts_of(tracking),
        found_fraction=tracking.audit.found_fraction if tracking.audit else None,
    )
    return tracking, metadata, detector


def _track_video(
    entry: Entry, examples: Sequence[Example]
) -> tuple[TracksFile, TracksMetadata, dict[str, np.ndarray]]:
    """Return the tracks of a source of images, the metadata of its frames and the calibration."""
    frames = frames_of(entry)

    def on_frame(done: int) -> None:
        report_progress(_TRACKING_FRACTION * min(done / (frames.expected_count or np.inf), 1))

    overrides = Overrides(**entry.overrides)
    prepared = tracker.prepare(frames, overrides, job_cores())
    tracking = tracker.track_frames(
        frames,
        fps=entry.given_fps,
        examples=examples,
        prepared=prepared,
        on_frame=on_frame,
        on_read=end_reading,
        cores=job_cores(),
    )
    if frames.brightness is not None:
        tracking = replace(tracking, brightness=frames.brightness[: len(tracking.time_s)])
    if frames.stage_um is not None and frames.um_per_px:
        offset = frames.stage_um[: len(tracking.time_s)] / frames.um_per_px
        tracking = replace(tracking, view_offset=offset.astype(np.float32))
    if frames.wells and not overrides.wells:
        tracking = with_wells(tracking, frames.wells)
    file = TracksFile(
        tracking=tracking,
        fps=true_rate(tracking.time_s, frames.fps),
        um_per_px=frames.um_per_px,
        ventral_side=frames.ventral_side,
        bad_wells=[] if overrides.wells else frames.bad_wells,
        ticks=frames.ticks,
        notes=frames.notes,
    )
    if frames.display.stretch != 1:
        file.notes.append(
            "The file's pixels are not square, so its width is stretched by "
            f"{frames.display.stretch:.3g}, as in a player. "
            "The scale is that of the stretched picture."
        )
    to_display = None
    if frames.display != AS_STORED and tracking.frame_size:
        to_display = frames.display.matrix(tracking.frame_size)
    metadata = TracksMetadata(
        damage=frames.damage,
        to_display=to_display,
        examples=hash_of_examples(examples),
        learnt={hash_of(each.appearance): each.is_worm for each in examples},
    )
    return file, metadata, tracker.setup_to_arrays(prepared.setup)
