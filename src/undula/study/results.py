"""A results folder, read back."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from undula.io.stored.hdf5 import read_about
from undula.io.stored.results_folder import TABLES, Entry, ResultsFolder
from undula.io.stored.series import read_series
from undula.io.stored.track_rows import TrackRows
from undula.io.tabular.profiles import read_profiles
from undula.model.display import Card, Shown, one_of
from undula.model.errors import InputError, UndulaError
from undula.model.recording import Recording
from undula.model.series import TimeSeries
from undula.model.study import Control, Study
from undula.model.track import LengthUnit
from undula.model.tracking import Tracking
from undula.model.wording import counted, nearest, some_of
from undula.study.calibration import calibration_of, stated_recording
from undula.study.edits.correcting import doubts_about, replay, track_edits
from undula.study.places import shapes_of, with_lawn
from undula.study.progress import Progress
from undula.study.stored_tracks import load_tracks, with_edits

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from plotly.graph_objects import Figure

    from undula.model.profiles import Profiles
    from undula.study.analysis_views import Analysis


class Results(Shown):
    """The results in a folder. Tracks and tables are read when they are asked for.

    Attributes
    ----------
    failures
        Inputs that were not processed, or only in part: those of the command that returned this
        object, or for `load`, all that the folder records.
    """

    def __init__(
        self, path: str | os.PathLike[str], failures: list[InputError] | None = None
    ) -> None:
        self._folder = ResultsFolder(path)
        self._settings = self._folder.read_settings()
        entries = self._folder.read_entries()
        self._entries = {entry.id: entry for entry in entries if entry.status in ("done", "cut")}
        self.failures = list(map(_failure, (each for each in entries if each.status != "done")))
        if failures is not None:
            self.failures = failures

    def _card(self) -> Card:
        counts = counted(len(self._entries), "recording"), counted(len(self.failures), "failure")
        more = ".features, .status, .tables, .analysis(), .tracking(id), .series(id), .plot()"
        doubts = [*map(str, self.failures)]
        return Card(f"in {self.path}: {', '.join(counts)}", doubts=doubts, more=more)

    def _shown_table(self) -> pd.DataFrame:
        import pandas as pd

        rows = []
        for each in self.recordings:
            calibration = {name: getattr(each.calibration, name) for name in ("fps", "um_per_px")}
            rows.append({"recording": each.id} | each.labels | calibration)
        return pd.DataFrame(rows)

    @property
    def path(self) -> Path:
        """The results folder."""
        return self._folder.path

    @property
    def report_path(self) -> Path:
        """Where the report is, once it has been written."""
        return self._folder.report

    @property
    def recordings(self) -> list[Recording]:
        """The recordings that have tracks, with their labels and calibration."""
        return [entry.recording for entry in self._entries.values()]

    @property
    def study(self) -> Study:
        """The recordings together with the control."""
        control = self._settings.control
        return Study(self.recordings, Control(**control) if control else None)

    @property
    def profiles(self) -> Profiles:
        """The features, with labels and units apart."""
        self._warn_if_behind()
        return read_profiles(self._folder.features)

    @property
    def features(self) -> pd.DataFrame:
        """The table of features: a row per recording or well. Labels are text."""
        return self.profiles.to_frame()

    @property
    def events(self) -> pd.DataFrame:
        """The table of reversals, omega turns and pirouettes."""
        return self.table("events")

    @property
    def motifs(self) -> pd.DataFrame:
        """The table of `undula.find_motifs`: a row per replicate."""
        return self.table("motifs")

    @property
    def embeddings(self) -> pd.DataFrame:
        """The table of `undula.embed_recordings`: a row per replicate."""
        return self.table("embeddings")

    @property
    def comparisons(self) -> pd.DataFrame:
        """The table of `undula.compare`: a row per group and feature."""
        return self.table("comparisons")

    @property
    def predictions(self) -> pd.DataFrame:
        """The table of `undula.classify`: a row per replicate."""
        return self.table("predictions")

    @property
    def status(self) -> pd.DataFrame:
        """A row per input, failed ones too: how it ended, and why."""
        return self.table("status")

    @property
    def tables(self) -> list[str]:
        """The names that `table` takes."""
        from undula.study.data_frames import table_names

        return table_names(self._folder)

    def table(self, name: str) -> pd.DataFrame:
        """Return any table by its file's name, such as ``features_by_track``. Labels are text."""
        from undula.study.data_frames import table_frame

        name = name.removesuffix(".csv")
        self._warn_if_behind()
        self._warn_if_outdated(name)
        return table_frame(self._folder, name, {group.column for group in self.study.groups()})

    def profiles_of(self, name: str) -> Profiles:
        """Return ``features``, ``motifs``, ``embeddings`` or ``responses`` with labels apart."""
        from undula.study.data_frames import table_path

        self._warn_if_behind()
        self._warn_if_outdated(name)
        return read_profiles(table_path(self._folder, name))

    def analysis(self, command: str = "compare") -> Analysis:
        """Return the findings and figures of a command, such as ``classify`` or ``stimulus``."""
        from undula.study.analysis_views import Analysis
        from undula.study.stored_analyses import StoredAnalyses, outdated_note

        stored = StoredAnalyses(self._folder)
        commands = [
            key
            for key, record in stored.records.items()
            if key == record.command and record.section
        ]
        if stored.is_outdated(one_of(command, commands, "stored analysis")):
            raise UndulaError(outdated_note(command))
        files = stored.records[command].files
        return Analysis(stored.section(command), lambda: self.table(files[0]))

    def to_frame(self) -> pd.DataFrame:
        """Return the `features`."""
        return self.features

    def to_xarray(self) -> xr.DataArray:
        """Return the features as `Profiles.to_xarray` does."""
        return self.profiles.to_xarray()

    def plot(self, name: str | None = None, *, by: str | None = None) -> Figure:
        """Return a plotly figure of one feature by group, as `Profiles.plot` does."""
        return self.profiles.plot(name, by=by)

    def time_series(
        self, recording: str | None = None, *, names: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Return a recording's time series, or those named, with a row per track and tick."""
        from undula.study.data_frames import series_frame

        self._warn_if_behind(self.entry(recording))
        return series_frame(self._folder, self.entry(recording).id, names)

    def entry(self, recording: str | None = None) -> Entry:
        """Return what the folder records of a recording, whose id is optional if it is alone."""
        if recording is None and len(self._entries) == 1:
            return next(iter(self._entries.values()))
        if recording not in self._entries:
            cause = f"it has no tracked recording {recording!r}" if recording else "no id was given"
            ids = nearest(recording or "", self._entries)
            remedy = f"Give an id such as {ids}" if ids else "Track one first"
            raise InputError(self._folder.given, cause, remedy)
        return self._entries[recording]

    def recording(self, recording: str | None = None) -> Recording:
        """Return one recording, with its own file's ventral side unless the sheet gives one."""
        entry = self.entry(recording)
        return stated_recording(entry, self._about(entry))

    def length_unit(self, recording: str | None = None) -> LengthUnit:
        """Return the unit of a recording's features and plate coordinates."""
        has_scale = self.recording(recording).calibration.um_per_px
        return "um" if has_scale or self._about(self.entry(recording)).get("in_um") else "px"

    def counts(self, recording: str | None = None) -> dict[str, int]:
        """Count a recording's ``frames``, ``tracks``, their ``rows`` and ``midlines``."""
        entry = self.entry(recording)
        about = self._about(entry)
        if track_edits(about["edits"]):
            tracks = load_tracks(self._folder, entry, about)[0].tracks
            about |= {
                "tracks": len(tracks),
                "rows": sum(map(len, tracks)),
                "midlines": sum(int(track.has_midline.sum()) for track in tracks),
            }
        return {name: about[name] for name in ("frames", "tracks", "rows", "midlines")}

    def tracking(self, recording: str | None = None, *, on_plate: bool = False) -> Tracking:
        """Return a recording's tracks, with a person's edits and timed by its calibration.

        Parameters
        ----------
        on_plate
            Give plate coordinates, in micrometres if the scale is known, not pixels of the image.
        """
        entry = self.entry(recording)
        about = self._about(entry)
        calibration = calibration_of(entry, about)
        tracking, unapplied = load_tracks(self._folder, entry, about)
        shapes = shapes_of(self._settings.regions, entry.id, about["edits"])
        notes = list(dict.fromkeys(entry.notes + unapplied))
        tracking = with_lawn(replace(tracking, notes=notes), shapes, calibration.um_per_px)
        return tracking.on_plate(calibration.um_per_px) if on_plate else tracking

    def series(self, recording: str | None = None) -> list[TimeSeries]:
        """Return the time series of a recording's tracks."""
        self._warn_if_behind(self.entry(recording))
        series = read_series(self._folder.series(self.entry(recording).id))
        units = _series_units(series[0]) if series else {}
        return [replace(each, units=units) for each in series]

    def edit_doubts(self, recording: str | None = None) -> list[str]:
        """Return a sentence on the edits of a recording that no longer find their worm, if any."""
        entry = self.entry(recording)
        if not (edits := track_edits(self._about(entry)["edits"])):
            return []
        return doubts_about(edits, replay(edits, TrackRows(self._folder.tracks(entry.id))))

    def behind_edits(self, recording: str | None = None) -> list[str]:
        """Return the ids, of all or of this one, whose features may lack their latest edits."""
        entries = [self.entry(recording)] if recording else self._entries.values()
        if not (edited := [each for each in entries if self._folder.edits(each.id).exists()]):
            return []
        from undula.study.stages import is_behind

        return [entry.id for entry in edited if is_behind(self._folder, entry, self._settings)]

    def _warn_if_behind(self, entry: Entry | None = None) -> None:
        if not (behind := self.behind_edits(entry.id if entry else None)):
            return
        from undula.study.stages import has_older_features

        if any(has_older_features(self._folder, id) for id in behind):
            Progress().doubt(
                "These features are from an earlier version of Undula. `undula report` measures "
                "them anew, with any edits that were made since."
            )
        else:
            Progress().doubt(
                f"The features lack the latest edits of {some_of(behind)}. Run `undula report`."
            )

    def _warn_if_outdated(self, table: str) -> None:
        if table in TABLES:
            return
        from undula.study.stored_analyses import StoredAnalyses, outdated_note

        stored = StoredAnalyses(self._folder)
        command = stored.owner_of(table)
        if command and stored.is_outdated(command):
            Progress().doubt(outdated_note(command))

    def _about(self, entry: Entry) -> dict[str, Any]:
        about = read_about(self._folder.tracks(entry.id), "tracks")
        return with_edits(about, self._folder, entry.id)


def _series_units(series: TimeSeries) -> dict[str, str]:
    from undula.features import describe

    return {name: describe(name, length_unit=series.unit).unit for name in series.columns}


def _failure(entry: Entry) -> InputError:
    if entry.status == "waiting":
        return InputError(entry.source, "work on it was interrupted", "Run the command again")
    return InputError(entry.source, entry.cause, entry.remedy)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a results folder as `Results`, or any tracks file as a `Tracking`.

    Examples
    --------
    >>> results = undula.load("results")  # doctest: +SKIP
    >>> results.features.groupby("strain")["length_50th"].median()  # doctest: +SKIP
    """
    path = Path(path).expanduser()
    if not path.is_file():
        return Results(path)
    from undula.study import importing

    return importing.read_tracks(path).tracking
