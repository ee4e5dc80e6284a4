"""One recording of a results folder, with its edits and its calibration applied."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from undula.io.stored.edits import Edit, History, read_history
from undula.io.stored.metadata import TracksMetadata, load_metadata
from undula.io.stored.results_folder import Entry, ResultsFolder, Settings
from undula.io.stored.series import read_series
from undula.io.stored.track_rows import TrackRows, read_wells
from undula.io.stored.tracks import read_tracks
from undula.model.errors import InputError
from undula.model.examples import Example
from undula.model.plates import Placement, place_wells, rotation_of, with_well_names
from undula.model.recording import Calibration, Recording
from undula.model.series import TimeSeries
from undula.model.track import LengthUnit
from undula.model.tracking import Tracking
from undula.study.calibration import apply_calibration, calibration_in_force
from undula.study.edits.areas import area_outline
from undula.study.edits.correcting import corrected, replay, track_edits
from undula.study.edits.edited_tracks import left_out
from undula.study.edits.examples import examples_in, hash_of_examples
from undula.study.fingerprints import hash_of
from undula.study.regions import Shapes, shapes_of, with_lawn

LOADING_CODE = (
    "undula.io.tabular.regions",
    "undula.model",
    "undula.posture",
    "undula.study.calibration",
    "undula.study.edits",
    "undula.study.regions",
    "undula.study.stored_recording",
)
"""The code behind `StoredRecording.tracking`."""


class TrackedRecording(Protocol):
    """What is needed to measure a recording, be it stored or in memory."""

    @property
    def recording(self) -> Recording: ...
    @property
    def calibration(self) -> Calibration: ...
    @property
    def length_unit(self) -> LengthUnit: ...
    @property
    def shapes(self) -> Shapes: ...
    @property
    def tracking(self) -> Tracking: ...
    def load_tracking(self) -> Tracking: ...


class StoredRecording:
    """A recording's stored results.

    Each file is read once, when it is first needed, so that a result and its fingerprint come from
    the same edits. Make a new object to see later changes.
    """

    def __init__(
        self, folder: ResultsFolder, entry: Entry, settings: Settings | None = None
    ) -> None:
        self.folder, self.entry, self.id = folder, entry, entry.id
        self._settings = settings
        self._unedited: Tracking | None = None

    def replace_tracks(self, tracking: Tracking) -> None:
        """Forget what was read, and use these tracks, which have just been stored."""
        for name, attribute in vars(StoredRecording).items():
            if isinstance(attribute, cached_property):
                vars(self).pop(name, None)
        self._unedited = tracking

    @cached_property
    def settings(self) -> Settings:
        """The folder's settings."""
        return self._settings or self.folder.read_settings()

    @property
    def source_hash(self) -> str:
        """A hash of the source's files, the images chosen from them and the tracker's options."""
        entry = self.entry
        return hash_of(entry.stamp, entry.content, entry.overrides | entry.planes)

    @cached_property
    def _metadata(self) -> TracksMetadata | None:
        return load_metadata(self.folder.tracks(self.id), "tracks", TracksMetadata)

    @property
    def has_tracks(self) -> bool:
        """Whether there are tracks of the source as it is now, whatever code made them."""
        return self._metadata is not None and self._metadata.input == self.source_hash

    def require_tracks(self) -> None:
        """Raise an error unless it `has_tracks`."""
        entry = self.entry
        if not self.has_tracks:
            cause = entry.cause if entry.status == "failed" else "it has no finished tracks"
            raise InputError(entry.source, cause, entry.remedy or "Give it to `undula run` again")

    @property
    def metadata(self) -> TracksMetadata:
        """What is stored with the tracks."""
        if self._metadata is None:
            path = self.folder.tracks(self.id)
            cause = "it is damaged, or not HDF5" if path.exists() else "there is no such file"
            raise InputError(path, cause, "Run `undula run` again to make it")
        return self._metadata

    @cached_property
    def history(self) -> History:
        """All its edits, and which of them were undone."""
        return read_history(self.folder.edits(self.id), self.metadata.to_display)

    @property
    def edits(self) -> list[Edit]:
        """The edits in force."""
        return self.history.active

    @cached_property
    def examples(self) -> list[Example]:
        """The user's examples in force. The tracker needs them before there are any tracks."""
        if self._metadata is None:
            return examples_in(read_history(self.folder.edits(self.id)).active)
        return examples_in(self.edits)

    @property
    def lacks_examples(self) -> bool:
        """Whether its tracks were made with other examples than those in force."""
        return self.metadata.examples != hash_of_examples(self.examples)

    @property
    def example_warnings(self) -> list[str]:
        """A warning if it `lacks_examples`."""
        warning = (
            "The examples of worms were changed in `undula view`, and the tracks do not have that "
            "yet. Give the video to `undula run` again."
        )
        return [warning] if self.lacks_examples else []

    @cached_property
    def placement(self) -> Placement:
        """Which wells of the plate its picture shows."""
        recording = self.entry.recording
        if not (recording.well_labels or rotation_of(recording)):
            return Placement({})
        return place_wells(recording, read_wells(self.folder.tracks(self.id)))

    @property
    def well_names(self) -> dict[str, str]:
        """The printed name of each well that is stored under another."""
        return self.placement.names

    @cached_property
    def tracks_hash(self) -> str:
        """A hash of the tracks after their edits. Undoing an edit brings back the old one."""
        edits, unedited = track_edits(self.edits), self.metadata.fingerprint
        # Crops and embeddings of the first release store this hash, with the 1 in it.
        edited = hash_of(unedited, edits, 1) if edits else unedited
        return hash_of(edited, self.well_names) if self.well_names else edited

    @cached_property
    def calibration(self) -> Calibration:
        """The frame rate and the scale in force."""
        return calibration_in_force(self.entry, self.metadata, self.edits)

    @property
    def recording(self) -> Recording:
        """The recording with what its own file states, where nothing overrules that."""
        side = self.entry.recording.ventral_side
        if side == "unknown":
            side = self.metadata.ventral_side or side
        return replace(
            self.entry.recording,
            calibration=self.calibration,
            ventral_side=side,
            bad_wells=self.metadata.bad_wells,
        )

    @property
    def length_unit(self) -> LengthUnit:
        """The unit of its features and plate coordinates."""
        return "um" if self.calibration.um_per_px or self.metadata.in_um else "px"

    @cached_property
    def shapes(self) -> Shapes:
        """Its regions and lawn, drawn or from a file."""
        return shapes_of(self.settings.regions, self.id, self.edits)

    def excluded_areas(self, tracking: Tracking) -> list[np.ndarray]:
        """Return the corners of each excluded area, with the camera's movement removed."""
        return [area_outline(edit, tracking) for edit in self.edits if edit.kind == "area"]

    def excluded_places(self) -> np.ndarray:
        """Return (n, 2) where in the image a person excluded a worm, or said that there is none."""
        pointed = [each for each in self.examples if each.frame is not None and not each.is_worm]
        stored = TrackRows(self.folder.tracks(self.id))
        excluded = stored.centroid[left_out(replay(self.edits, stored).tracks, stored)]
        return np.vstack([excluded, *([each.x_px, each.y_px] for each in pointed)])

    def calibrated(self, tracking: Tracking) -> Tracking:
        """Return stored tracks, or a part of them, at the frame rate and the scale in force."""
        return apply_calibration(tracking, self.metadata, self.calibration)

    def _load(self) -> tuple[Tracking, list[str]]:
        path = self.folder.tracks(self.id)
        tracking, warnings = corrected(self._unedited or read_tracks(path), path, self.edits)
        tracking = with_lawn(self.calibrated(tracking), self.shapes, self.calibration.um_per_px)
        return with_well_names(tracking, self.well_names), warnings

    @cached_property
    def _loaded(self) -> tuple[Tracking, list[str]]:
        return self._load()

    def load_tracking(self) -> Tracking:
        """Return the `tracking` without keeping it in memory."""
        return self._load()[0]

    @property
    def tracking(self) -> Tracking:
        """The tracks in the image's coordinates, with edits, calibration, lawn and well names."""
        return self._loaded[0]

    @property
    def edit_warnings(self) -> list[str]:
        """A warning about the edits that could not be applied, if there are any."""
        return self._loaded[1]

    @cached_property
    def series(self) -> list[TimeSeries]:
        """The stored time series."""
        return read_series(self.folder.series(self.id))


def counts_of(tracking: Tracking) -> dict[str, Any]:
    """Return the counts of ``frames``, ``tracks``, their ``rows`` and their ``midlines``."""
    return {
        "frames": len(tracking.time_s),
        "tracks": len(tracking.tracks),
        "rows": sum(map(len, tracking.tracks)),
        "midlines": sum(int(track.has_midline.sum()) for track in tracking.tracks),
    }
