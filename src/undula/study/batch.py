"""One command's pass over a results folder: take in inputs and labels, then do what is due."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import undula
from undula.io.discovery import Found, find_sources
from undula.io.names import MICROSCOPE_SUFFIXES, TIFF_SUFFIXES, natural_key
from undula.io.stored.results_folder import Entry, ResultsFolder
from undula.io.tabular.eigenworms import write_eigenworms
from undula.io.tabular.sheet import Sheet
from undula.model.errors import InputError, UndulaError
from undula.model.options import PathLike
from undula.model.study import Control, Study
from undula.model.tracking import Overrides
from undula.model.wording import counted, flag, some_of
from undula.posture.eigenworms import Eigenworms
from undula.study.calibration import calibration_options
from undula.study.check_step import CheckStep
from undula.study.draw_step import DrawStep
from undula.study.execution.cluster import is_array_task, remote_in_use
from undula.study.execution.executor import check_jobs
from undula.study.feature_config import FeatureConfig
from undula.study.feature_options import FeatureOptions, no_longer_given
from undula.study.feature_settings import NO_CONTROL, apply_options, save_control_eigenworms
from undula.study.feature_steps import MeasureStep, SummariseStep
from undula.study.fingerprints import file_hash
from undula.study.identity import Intake, admit, note_reused_paths, offline
from undula.study.joining import joined_by_sheet, joining_notes
from undula.study.labelling import (
    apply_sheet,
    keep_study_file,
    planes_in_labels,
    sheet_in_force,
    sheet_warnings,
    sources_of,
)
from undula.study.locks import FolderLock, lock_on
from undula.study.matching import match_rows
from undula.study.progress import Progress
from undula.study.same_worms import find_same_worms
from undula.study.stored_recording import StoredRecording
from undula.study.track_step import TrackStep
from undula.study.workload import Workload, write_status

Stage = Literal["track", "check", "measure", "summarise", "draw"]


class Batch:
    """The recordings of a results folder, as one command works on them.

    Nothing is written until `work`, so a mistake in the sheet or the options changes nothing.

    Attributes
    ----------
    entries
        Every recording in the folder, from this command or an earlier one.
    named
        The ids of those that this command was given.
    failures
        The inputs of this command that were not processed, or only in part.
    notes
        Sentences about the whole study.
    """

    def __init__(
        self,
        results: PathLike,
        sheet: PathLike | None,
        *,
        jobs: int | None,
        progress: Progress | None,
        may_be_new: bool = False,
    ) -> None:
        check_jobs(jobs)
        self.folder, self.jobs = ResultsFolder(results), jobs
        self.progress = progress or Progress()
        self.settings = self.folder.read_settings(may_be_new=may_be_new)
        self.config = FeatureConfig(self.folder, self.settings)
        self.entries = self.folder.read_entries()
        self.named = {entry.id for entry in self.entries}
        self.failures: list[InputError] = []
        self.notes: list[str] = []
        self._sheet_is_new = sheet is not None
        self._study_hash = file_hash(self.folder.study)
        self._sheet = sheet_in_force(self.folder, self.settings, Path(sheet) if sheet else None)
        self._to_track: set[str] = set()
        self._given_before: set[str] = set()
        self._reported_errors: set[str] = set()
        self._reported_ids: set[str] = set()
        self._unlisted: list[Entry] = []
        self._dropped: list[str] = []
        self._own_eigenworms: Eigenworms | None = None
        self._unusable: list[InputError] = []
        self._copies: dict[Path, str] = {}
        self._lock = lock_on(self.folder)
        self._has_other_runs = bool(
            self._lock and not self._lock.is_alone and self._lock.other_runs()
        )
        self._as_read = {entry.id: repr(entry) for entry in self.entries if self._has_other_runs}

    @property
    def finished(self) -> list[Entry]:
        """The recordings that have results."""
        return [entry for entry in self.entries if entry.status in ("done", "cut")]

    def stored(self, entries: Sequence[Entry] | None = None) -> list[StoredRecording]:
        """Return the stored results of these recordings, or else of all finished ones."""
        entries = self.finished if entries is None else entries
        return [StoredRecording(self.folder, entry, self.settings) for entry in entries]

    def note(self, text: str) -> None:
        """Tell the user, now and in the report."""
        self.notes.append(text)
        self.progress.note(text)

    def warn(self, text: str) -> None:
        """Warn the user, now and in the report."""
        self.notes.append(text)
        self.progress.warn(text)

    def _fail(self, error: InputError) -> None:
        if error.message not in self._reported_errors:
            self._reported_errors.add(error.message)
            self.failures.append(error)
            self.progress.failure(error)

    def _fail_recording(self, entry: Entry, error: InputError) -> None:
        if entry.id in self.named and entry.id not in self._reported_ids:
            self._reported_ids.add(entry.id)
            self._fail(error)

    def take_in(
        self, inputs: PathLike | Iterable[PathLike], *, stills: bool, overrides: Overrides | None
    ) -> None:
        """Add the recordings in `inputs`, or those of the sheet, to be tracked."""
        found = self._find_sources(inputs, stills=stills)
        intake = admit(self.folder, self.entries, found.sources)
        for text in found.notes + joining_notes(intake.entries):
            self.note(text)
        self._describe_intake(intake)
        self._copies = intake.copies
        self._to_track = {entry.id for entry in intake.entries}
        self.entries = [entry for entry in self.entries if entry.id not in intake.regrouped]
        options = asdict(overrides or Overrides())
        options = {name: value for name, value in options.items() if value is not None}
        away = self._recordings_away(found.errors + intake.errors, options)
        given = intake.entries + away
        for error in self._unusable if given else self._unusable[:-1]:
            self._fail(error)
        if not given and self._unusable:
            raise self._unusable[-1]
        if not given:
            raise UndulaError("None of the inputs is a recording.")
        if away:
            names = some_of([entry.id for entry in away])
            self.warn(f"The files of {names} are not there now, so the stored tracks are used.")
        self._set_tracker_options(given, options)
        self._add_to_earlier_recordings(given, intake.regrouped)

    def _find_sources(self, inputs: PathLike | Iterable[PathLike], *, stills: bool) -> Found:
        paths = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
        if paths:
            found = find_sources(paths, stills=stills)
        elif self._sheet is not None and self._sheet.entries:
            found = sources_of(self._sheet, stills=stills)
        else:
            raise UndulaError("There is nothing to track. Name videos or folders, or a --sheet.")
        return found if self._sheet is None else joined_by_sheet(found, self._sheet)

    def _recordings_away(self, errors: list[InputError], options: dict[str, Any]) -> list[Entry]:
        """Return the recordings whose stored tracks stand in for inputs that are missing."""
        usable = [e for e in self.entries if e.id in self._to_track or e.overrides == options]
        away, self._unusable = offline(usable, errors)
        return [entry for entry in away if entry.id not in self._to_track]

    def _set_tracker_options(self, given: list[Entry], options: dict[str, Any]) -> None:
        before = {name for entry in given for name in entry.options | entry.overrides}
        self._given_before = before - options.keys()
        for entry in given:
            # Of runs that share the work, only the first tries a failed recording again.
            is_retried = entry.status == "failed" and not self._has_other_runs
            if is_retried or entry.overrides != options:
                entry.status, entry.cause, entry.remedy = "waiting", "", ""
            if entry.overrides != options:  # 25 equals 25.0, but their hashes differ
                entry.overrides = dict(options)
            entry.options = {}

    def _add_to_earlier_recordings(self, given: list[Entry], regrouped: set[str]) -> None:
        self.named = {entry.id for entry in given}
        earlier = [entry for entry in self.entries if entry.id not in self.named]
        # Nothing is left to report of a bad file that has since been deleted or replaced.
        gone = {
            entry.id
            for entry in earlier
            if (entry.is_displaced or not entry.source.exists())
            and not self.folder.tracks(entry.id).exists()
        }
        self._dropped = sorted(gone | regrouped)
        earlier = [entry for entry in earlier if entry.id not in gone]
        self.entries = sorted(earlier + given, key=lambda entry: natural_key(entry.id))
        if earlier and not is_array_task():
            self.warn(
                f"The results also hold {counted(len(earlier), 'recording')} from earlier runs "
                f"({some_of([entry.id for entry in earlier])}). To leave one out, delete its "
                "folder under recordings/."
            )

    def _describe_intake(self, intake: Intake) -> None:
        if intake.copies:
            names = [f"{path} of {id}" for path, id in intake.copies.items()]
            self.warn(f"These files are copies, and each video counts once: {some_of(names)}.")
        if intake.displaced:
            names = [f"{new} in place of {old}" for old, new in intake.displaced.items()]
            self.warn(
                f"Other videos now have the names of earlier ones: {some_of(names)}. Each is a new "
                "recording, and the earlier ones keep their results, edits and labels."
            )

    def label(
        self,
        *,
        fps: float | None = None,
        um_per_px: float | None = None,
        control: str | None = None,
    ) -> None:
        """Apply the sheet, then the options to the named recordings, and check the control."""
        options = calibration_options(fps, um_per_px)
        if omitted := sorted(self._given_before - options.keys()):
            self.warn(no_longer_given(omitted))
        if self._sheet is not None:
            self._apply_sheet(self._sheet)
        named = [entry for entry in self.entries if entry.id in self.named]
        for entry in named:
            entry.options |= options
        for name in ("fps", "um_per_px"):
            overruled = [
                entry.id
                for entry in named
                if name in entry.options
                and entry.sheet.get(name) not in (None, entry.options[name])
            ]
            if overruled:
                self.warn(f"{flag(name)} replaces the sheet's {name} for {some_of(overruled)}.")
        study = Study([entry.recording for entry in self.entries])
        if control is not None:
            self.settings.control = asdict(study.find_control(control))
        elif self.settings.control and Control(**self.settings.control) not in study.groups():
            self.warn(f"No recording has the control label {self.settings.control['label']!r} now.")
            self.settings.control = {}

    def choose_planes(self, channel: str | int | None, z_plane: int | None) -> None:
        """Choose the images of microscope files: by the options, the labels, or else as before."""
        options = {"channel": None if channel is None else str(channel), "z_plane": z_plane}
        given = {name: value for name, value in options.items() if value}
        suffixes = TIFF_SUFFIXES | MICROSCOPE_SUFFIXES
        for entry in self.entries:
            if entry.id in self._to_track and entry.source.suffix.lower() in suffixes:
                planes = entry.planes | planes_in_labels(entry.recording.labels) | given
                if planes != entry.planes:
                    entry.planes, entry.status = planes, "waiting"

    def choose(self, options: FeatureOptions) -> None:
        """Replace the folder's feature options, after reading the files that they name."""
        self._own_eigenworms = apply_options(
            options, self.settings, self.entries, self.warn, self.folder
        )
        self.config = FeatureConfig(self.folder, self.settings)

    def _apply_sheet(self, sheet: Sheet) -> None:
        for entry in self.entries:
            note_reused_paths(entry)
        matches = match_rows(sheet, self.entries, is_own=sheet.path == self.folder.study)
        given_with = self._to_track if self._sheet_is_new else ()
        deleted = apply_sheet(self.folder, sheet, matches, self.entries, given_with=given_with)
        self._unlisted = [entry for entry in self.entries if entry.id not in matches.rows]
        is_blank = not any(entry.recording.labels or entry.sheet for entry in self.entries)
        if deleted or self._sheet_is_new or not is_blank:
            for text in (f"Labels are from {sheet.path}.", *sheet.notes):
                self.progress.note(text)
            failed = {error.source for error in self.failures}
            for text in sheet_warnings(sheet, matches, deleted, self._unlisted, failed):
                self.warn(text)

    def _save(self) -> None:
        """Write the settings, the recordings' descriptions and ``study.csv``."""
        self.settings.undula_version = undula.__version__
        if not self.folder.settings.exists():
            self.folder.write_settings(self.settings)
        if self._own_eigenworms is not None:
            write_eigenworms(self.folder.eigenworms, self._own_eigenworms)
        elif self.config.options.eigenworms == "built-in":
            self.folder.eigenworms.unlink(missing_ok=True)
        for id in self._dropped:
            with self._claimed(id):
                if kept := self.folder.drop(id):
                    self.warn(f"{id} is no longer a recording. Its edits are kept as {kept}.")
        for entry in self.entries:
            if not self._has_other_runs or repr(entry) != self._as_read.get(entry.id):
                with self._claimed(entry.id):
                    self.folder.write_entry(entry)
        is_new = not self.folder.study.exists()
        try:
            keep_study_file(
                self.folder,
                self.settings,
                self.entries,
                self._unlisted,
                hash_as_read=self._study_hash,
            )
        except InputError as error:  # Excel locks a file that it has open
            self.warn(error.message)
        if is_new and self._sheet is None:
            study = self.folder.given / "study.csv"
            self.progress.note(f"To add labels or a scale, fill in {study} and run again.")
        self.folder.write_settings(self.settings)

    @contextmanager
    def _claimed(self, id: str) -> Iterator[None]:
        """Wait until no other run is at work on a recording."""
        lock = self._lock and self._has_other_runs and self._lock.claim(id, wait=True)
        try:
            yield
        finally:
            if lock:
                lock.release()

    def work(self, stages: Sequence[Stage]) -> bool:
        """Do whichever of `stages` are due. Only recordings that were taken in are tracked.

        Returns False if this is a task of a job array, and it leaves the tables to another.
        """
        if self._fits_eigenworms(stages) and not self.settings.control:
            raise UndulaError(NO_CONTROL)
        self._save()
        own = [entry for entry in self.entries if entry.id in self._to_track]
        kept = sum(map(self._has_current_tracks, own))
        if kept:
            self.progress.note(f"The tracks of {counted(kept, 'recording')} are up to date.")
        # All the controls must be tracked before any recording is measured on their basis.
        early = [stage for stage in stages if stage in ("track", "check")]
        if self._lock and not self._lock.is_alone:
            due = own if kept < len(own) else []
            if not self._track_beside_others(
                self._lock, early if self._fits_eigenworms(stages) else stages, due
            ):
                return False
        if self._lock:
            self._lock.watch_edits()
        entries = self.entries
        if self._fits_eigenworms(stages):
            self._workload(early).run_alone(entries, self._write_status)
            entries, stages = self.finished, [stage for stage in stages if stage != "track"]
            save_control_eigenworms(self.folder, self.settings, self.stored())
            self.folder.write_settings(self.settings)
            self.config = FeatureConfig(self.folder, self.settings)
        self._workload(stages).run_alone(entries, self._write_status)
        if self._lock and remote_in_use():
            self.folder.clear_leftovers()  # of workers that the queue killed
        self._fail_copies()
        self._write_status()
        self._link_same_worms()
        self._report_warnings()
        return True

    def _has_current_tracks(self, entry: Entry) -> bool:
        with suppress(InputError):  # it is reported when its turn comes
            return entry.status != "failed" and not TrackStep().is_due(*self.stored([entry]))
        return False

    def _fits_eigenworms(self, stages: Sequence[Stage]) -> bool:
        return "measure" in stages and self.config.options.eigenworms == "controls"

    def _track_beside_others(
        self, lock: FolderLock, stages: Sequence[Stage], entries: Sequence[Entry]
    ) -> bool:
        """Track beside any other runs. Then have the folder alone, or else return False."""
        if is_shared := bool(entries) and remote_in_use() is None:
            self._write_status()
            with lock.shared():
                self._workload(stages).run_beside_others(entries, lock)
        if is_array_task() and lock.other_runs():
            self._read_again()
            for entry in self.entries:
                if entry.cause:
                    self._fail_recording(entry, InputError(entry.source, entry.cause, entry.remedy))
            self.progress.note("Other tasks are still at work. The last one writes the tables.")
            return False
        if lock.wait_until_alone() or is_shared or self._has_other_runs:
            self._read_again()
        return True

    def _read_again(self) -> None:
        """Read what other commands have changed in the folder meanwhile."""
        settings, self.entries = self.folder.read_settings(), self.folder.read_entries()
        if (settings.features, settings.control) != (self.settings.features, self.settings.control):
            self.warn("Another command has changed the options since this one began; those apply.")
        self.settings, self.config = settings, FeatureConfig(self.folder, settings)

    def _workload(self, stages: Sequence[Stage]) -> Workload:
        steps = {
            "track": TrackStep(),
            "check": CheckStep(),
            "measure": MeasureStep(self.config),
            "summarise": SummariseStep(self.config),
            "draw": DrawStep(),
        }
        return Workload(
            folder=self.folder,
            settings=self.settings,
            steps=[steps[stage] for stage in stages],
            to_track=self._to_track,
            jobs=self.jobs,
            progress=self.progress,
            on_failure=self._fail_recording,
        )

    def _write_status(self) -> None:
        try:
            write_status(self.folder, self.entries, self._unusable)
        except InputError as error:  # it may be open in Excel, to watch the run
            self.progress.warn(error.message)

    def _fail_copies(self) -> None:
        """Report each copy of a bad file too, as a camera may fail in the same way each time."""
        failed = {entry.id: entry for entry in self.entries if entry.status == "failed"}
        for path, id in self._copies.items():
            if entry := failed.get(id):
                self._unusable.append(InputError(path, entry.cause, entry.remedy))
                self._fail(self._unusable[-1])

    def _link_same_worms(self) -> None:
        metadata = {stored.id: stored.metadata for stored in self.stored()}
        firsts, warnings = find_same_worms(self.finished, metadata)
        for entry in self.finished:
            if entry.same_worms_as != (first := firsts.get(entry.id, "")):
                entry.same_worms_as = first
                self.folder.write_entry(entry)
        for text in warnings:
            self.warn(text)

    def _report_warnings(self) -> None:
        """Give each warning once, with all the recordings that it applies to."""
        ids_by_warning, copies = defaultdict(list), defaultdict(list)
        for entry in self.entries:
            if entry.id in self.named and entry.status != "failed":
                for text in entry.notes:
                    ids_by_warning[text].append(entry.id)
                copies[entry.checksum or entry.content].append(entry.id)
        # Only folders of format version 1 have a video twice, each with its own edits and labels.
        if duplicates := [" and ".join(ids) for ids in copies.values() if len(ids) > 1]:
            self.warn(
                f"These seem to be copies, not replicates: {some_of(duplicates)}. "
                "Delete the folder of each copy under recordings/."
            )
        for text, ids in ids_by_warning.items():
            self.progress.warn(f"{some_of(ids)}: {text}")
