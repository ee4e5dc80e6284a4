"""A results folder, read back."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from undula.io.atomic import stamp_of
from undula.io.stored.results_folder import TABLES, Entry, ResultsFolder
from undula.io.stored.track_rows import TrackRows
from undula.io.tabular.profiles import read_profiles
from undula.model.amounts import with_ordered_amounts
from undula.model.display import Card, Shown, one_of
from undula.model.errors import InputError, UndulaError
from undula.model.options import Names, PathLike
from undula.model.profiles import Profiles
from undula.model.recording import Recording
from undula.model.series import TimeSeries
from undula.model.study import Control, Study
from undula.model.track import LengthUnit
from undula.model.tracking import Tracking
from undula.model.wording import counted, nearest, some_of
from undula.study.analysis_views import Analysis
from undula.study.data_frames import table_frame, table_names, table_path
from undula.study.edits.correcting import lost_edit_warnings, replay, track_edits
from undula.study.feature_steps import feature_states, outdated_recordings, series_of
from undula.study.fingerprints import State
from undula.study.labelling import labels_in_table, labels_of
from undula.study.progress import Progress
from undula.study.stored_analyses import StoredAnalyses, other_code_note, outdated_note
from undula.study.stored_recording import StoredRecording, counts_of

if TYPE_CHECKING:
    import xarray as xr
    from plotly.graph_objects import Figure

_SERIES_KEYS = ("track", "well", "tick", "time_s", "length_unit")


class Results(Shown):
    """The results in a folder. Tracks and tables are read when they are asked for.

    Reading a table that is older than the study's latest change logs a warning. Methods that take
    a `recording` take its id, which may be left out if the folder has only one.

    Attributes
    ----------
    failures
        Inputs that were not processed, or only in part: those of the command that returned this
        object, or for `undula.load`, all that the folder records.

    Examples
    --------
    >>> results = undula.load("results")
    >>> lengths = results.features.groupby("strain")["length_50th"].median()
    >>> "events" in results.tables
    True
    """

    def __init__(self, path: PathLike, failures: list[InputError] | None = None) -> None:
        self._folder = ResultsFolder(path)
        self._read()
        if failures is None:
            failures = [_failure(entry) for entry in self._all_entries if entry.status != "done"]
        self.failures = failures

    def _read(self) -> None:
        self._log_stamp = stamp_of(self._folder.log)
        self._settings = self._folder.read_settings()
        self._all_entries = self._folder.read_entries()
        self._finished = {e.id: e for e in self._all_entries if e.status in ("done", "cut")}

    @property
    def _entries(self) -> dict[str, Entry]:
        """The recordings with tracks. After any later command, the folder is read again."""
        if stamp_of(self._folder.log) not in (self._log_stamp, ()):
            self._read()
        return self._finished

    def _card(self) -> Card:
        counts = counted(len(self._entries), "recording"), counted(len(self.failures), "failure")
        more = ".features, .status, .tables, .analysis(), .tracking(id), .series(id), .plot()"
        warnings = [str(error) for error in self.failures]
        return Card(f"in {self.path}: {', '.join(counts)}", warnings=warnings, more=more)

    def _shown_table(self) -> pd.DataFrame:
        rows = []
        for each in self.recordings:
            calibration = {"fps": each.calibration.fps, "um_per_px": each.calibration.um_per_px}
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
        recordings = self.recordings
        control = self._settings.control
        return Study(recordings, Control(**control) if control else None)

    @property
    def profiles(self) -> Profiles:
        """The features, with their labels and units kept separately."""
        return self.profiles_of("features")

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
        return table_names(self._folder)

    def table(self, name: str) -> pd.DataFrame:
        """Read any table by its file's name, such as ``features_by_track``.

        Returns
        -------
        pandas.DataFrame
            Labels are text, even where they look like numbers.
        """
        name = name.removesuffix(".csv")
        self._warn_if_outdated(name)
        return table_frame(self._folder, name, {group.column for group in self.study.groups()})

    def profiles_of(self, name: str) -> Profiles:
        """Read ``features``, ``motifs``, ``embeddings`` or ``responses``.

        Returns
        -------
        Profiles
            The table's labels, values, units and meanings.
        """
        self._warn_if_outdated(name)
        return read_profiles(table_path(self._folder, name))

    def analysis(self, command: str = "compare") -> Analysis:
        """Read an analysis that was made earlier, such as ``classify``, without repeating it.

        Returns
        -------
        Analysis
            Its findings, figures and main table.
        """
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

    def to_xarray(self) -> "xr.DataArray":
        """Return the features as `Profiles.to_xarray` does."""
        return self.profiles.to_xarray()

    def plot(self, name: str | None = None, *, by: str | None = None) -> "Figure":
        """Return a plotly figure of one feature by group, as `Profiles.plot` does."""
        return self.profiles.plot(name, by=by)

    def tracking(self, recording: str | None = None, *, on_plate: bool = False) -> Tracking:
        """Read a recording's tracks, with its edits and its calibration applied.

        Parameters
        ----------
        on_plate
            Give plate coordinates, in micrometres if the scale is known, not pixels of the image.

        Returns
        -------
        Tracking

        Examples
        --------
        >>> results = undula.load("results")
        >>> tracking = results.tracking(results.recordings[0].id, on_plate=True)
        >>> tracking.tracks[0].midline.shape[1:], tracking.tracks[0].unit
        ((49, 2), 'um')
        """
        stored = self.stored(recording)
        notes = stored.entry.notes + stored.example_warnings + stored.edit_warnings
        tracking = replace(stored.tracking, notes=list(dict.fromkeys(notes)))
        return tracking.on_plate(stored.calibration.um_per_px) if on_plate else tracking

    def series(self, recording: str | None = None) -> list[TimeSeries]:
        """Read the time series of a recording, with its latest edits and calibration.

        Returns
        -------
        list of TimeSeries
            One for each track.
        """
        stored = self.stored(recording)
        self._warn_of_other_code([stored.id])
        return series_of(stored)

    def time_series(
        self, recording: Names | None = None, *, names: Names | None = None
    ) -> pd.DataFrame:
        """Read the time series of one recording, of several, or by default of all.

        Parameters
        ----------
        names
            Any that ``undula names --series`` lists. Those that were not stored are measured from
            the tracks. By default, all that are stored.

        Returns
        -------
        pandas.DataFrame
            A row per track and tick, with ``recording``, its labels, ``track``, ``well``, ``tick``,
            ``time_s``, ``length_unit`` and the series.

        Examples
        --------
        >>> table = undula.load("results").time_series(names=["speed", "bend_angle"])
        >>> list(table.columns[-3:])
        ['length_unit', 'speed', 'bend_angle']
        >>> speeds = table.groupby(["strain", "recording"])["speed"].median()
        """
        ids = [recording] if isinstance(recording, str) else recording or list(self._entries)
        names = [names] if isinstance(names, str) else names
        self._warn_of_other_code([self.entry(id).id for id in ids])
        frames, labels = [], {"recording": None}
        for stored in map(self.stored, ids):
            for series in series_of(stored, names):
                own = labels_of(stored.recording, series.well or "")
                own = {name: text for name, text in own.items() if name != "well"}
                own = labels_in_table(stored.id, own, reserved={*_SERIES_KEYS, *series.columns})
                labels |= dict.fromkeys(own)
                frames.append(pd.DataFrame(own | _series_columns(series, names)))
        if not frames:
            return pd.DataFrame(columns=[*labels, *_SERIES_KEYS, *(names or ())])
        table = pd.concat(frames, ignore_index=True).fillna(dict.fromkeys(labels, ""))
        ordered = with_ordered_amounts(table[list(labels)])
        return pd.concat([ordered, table.drop(columns=list(labels))], axis=1)

    def entry(self, recording: str | None = None) -> Entry:
        """Return what the folder records of a recording."""
        if recording is None and len(self._entries) == 1:
            return next(iter(self._entries.values()))
        if recording not in self._entries:
            cause = f"it has no tracked recording {recording!r}" if recording else "no id was given"
            ids = nearest(recording or "", self._entries)
            remedy = f"Give an id such as {ids}" if ids else "Track one first"
            raise InputError(self._folder.given, cause, remedy)
        return self._entries[recording]

    def stored(self, recording: str | None = None) -> StoredRecording:
        """Return a recording's stored results, with its edits as they are now."""
        entry = self.entry(recording)
        return StoredRecording(self._folder, entry, self._settings)

    def recording(self, recording: str | None = None) -> Recording:
        """Return one recording, with its own file's ventral side unless the sheet gives one."""
        return self.stored(recording).recording

    def length_unit(self, recording: str | None = None) -> LengthUnit:
        """Return the unit of a recording's features and plate coordinates."""
        return self.stored(recording).length_unit

    def counts(self, recording: str | None = None) -> dict[str, int]:
        """Return the numbers of ``frames``, ``tracks``, their ``rows`` and ``midlines``."""
        stored = self.stored(recording)
        if track_edits(stored.edits):
            return counts_of(stored.tracking)
        return {
            name: getattr(stored.metadata, name)
            for name in ("frames", "tracks", "rows", "midlines")
        }

    def edit_warnings(self, recording: str | None = None) -> list[str]:
        """Return warnings about a recording's edits that its tracks lack, if there are any."""
        stored = self.stored(recording)
        edits = track_edits(stored.edits)
        if not edits:
            return stored.example_warnings
        result = replay(edits, TrackRows(self._folder.tracks(stored.id)))
        return stored.example_warnings + lost_edit_warnings(edits, result)

    def behind_edits(self, recording: str | None = None) -> list[str]:
        """Return the ids, of all or of this one, whose features may lack their latest edits."""
        ids = [self.entry(recording).id] if recording else self._entries
        return outdated_recordings(self._folder, self._edited(ids))

    def _edited(self, ids: Iterable[str]) -> list[str]:
        return [id for id in ids if self._folder.edits(id).exists()]

    def _warn_of_other_code(self, ids: Sequence[str]) -> bool:
        # One command measures all recordings, so the first shows which code that was.
        states = feature_states(self._folder, {*ids[:1], *self._edited(ids)})
        if State.OTHER_CODE not in states.values():
            return False
        Progress().warn(
            "These features are from an earlier version of Undula. `undula report` measures "
            "them anew, with any edits that were made since."
        )
        return True

    def _warn_of_edits(self) -> bool:
        if edited := self.behind_edits():
            Progress().warn(
                f"The features lack the latest edits of {some_of(edited)}. Run `undula report`."
            )
        return bool(edited)

    def _warn_if_outdated(self, table: str) -> None:
        if table == "status":
            return
        has_warned = self._warn_of_other_code(list(self._entries)) or self._warn_of_edits()
        stored = StoredAnalyses(self._folder)
        owner = stored.owner_of(table)
        if owner and stored.is_outdated(owner) and not (has_warned and table in TABLES):
            Progress().warn(outdated_note(owner))
        elif owner and stored.has_other_code(owner):
            Progress().warn(other_code_note(owner))


def _series_columns(series: TimeSeries, names: Sequence[str] | None) -> dict[str, object]:
    for name in set(names or ()) - series.columns.keys():
        raise UndulaError(f"{name!r} is not a time series. `undula names --series` lists them.")
    keys = series.track, series.well or "", series.tick, series.time_s, series.unit
    values = {name: np.asarray(series.columns[name]) for name in names or series.columns}
    return {**dict(zip(_SERIES_KEYS, keys, strict=True)), **values}


def _failure(entry: Entry) -> InputError:
    if entry.status == "waiting":
        return InputError(entry.source, "work on it was interrupted", "Run the command again")
    return InputError(entry.source, entry.cause, entry.remedy)
