"""The step that lists the warnings about a recording's tracks."""

from dataclasses import dataclass
from pathlib import Path

from undula import features, tracking
from undula.study.calibration import drawn_scale
from undula.study.edits.correcting import track_edits
from undula.study.fingerprints import State, state_of
from undula.study.steps import Step
from undula.study.stored_recording import StoredRecording

NO_FRAME_RATE = (
    "The frame rate is unknown, so speeds and other timed features are empty. "
    "Give it with --fps or in the sheet's fps column."
)


@dataclass(frozen=True)
class CheckStep(Step):
    """Sets the `notes` of a recording's entry, which the command then writes."""

    name = "notes"
    code = ("undula.features", "undula.tracking")

    def path(self, stored: StoredRecording) -> Path:
        return stored.folder.entry(stored.id)

    def inputs(self, stored: StoredRecording) -> object:
        calibration = stored.calibration
        return stored.tracks_hash, calibration.fps, calibration.um_per_px, _edit_notes(stored)

    def state(self, stored: StoredRecording) -> State:
        return state_of(stored.entry.notes_fingerprint, self.fingerprint(stored))

    def compute(self, stored: StoredRecording, fingerprint: str) -> None:
        notes = stored.metadata.notes + _edit_notes(stored) + stored.edit_warnings
        stored.entry.notes = notes + _tracking_notes(stored)
        stored.entry.notes_fingerprint = fingerprint


def _edit_notes(stored: StoredRecording) -> list[str]:
    notes = []
    if track_edits(stored.edits):
        notes.append("The tracks were corrected in `undula view`; edits.jsonl lists how.")
    notes += stored.example_warnings
    has_drawn_scale = any(edit.kind == "scale" for edit in stored.edits)
    if has_drawn_scale and not drawn_scale(stored.entry, stored.edits):
        notes.append("The scale from the sheet or --um-per-px replaces one that was drawn earlier.")
    return notes


def _tracking_notes(stored: StoredRecording) -> list[str]:
    result, calibration = stored.tracking, stored.calibration
    if stored.metadata.tracks and not result.tracks:
        return ["Every track was excluded in `undula view`."]
    notes = [*result.notes, *tracking.calibration_warnings(result, calibration)]
    if not result.tracks:
        emptied = next((step for step in result.steps if step.lost and not step.kept), None)
        why = f": at the step “{emptied.name}”, {emptied.why_lost}" if emptied else ""
        return notes if result.notes else [f"No worm was tracked{why.rstrip('.')}.", *notes]
    if result.scene is None and not result.position_known:
        notes.append(
            "The file's flags say that the picture followed the worm, so speed, path and reversals "
            "are left empty, and posture is measured."
        )
    if calibration.fps is None and len(result.time_s) > 1:
        notes.append(NO_FRAME_RATE)
    return notes + features.time_step_notes(result, calibration.fps)
