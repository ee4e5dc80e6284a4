"""Run the steps that are due for a command's recordings, and record how each recording ended."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from undula.io.stored.results_folder import Entry, ResultsFolder, Settings
from undula.io.tabular.csv_files import write_cells
from undula.model.errors import InputError
from undula.model.wording import counted
from undula.study.compiling import compiling_jobs
from undula.study.execution.cluster import remote_in_use
from undula.study.execution.executor import run_jobs
from undula.study.execution.jobs import Job
from undula.study.execution.process import is_tuned, usable_cores
from undula.study.journal import log
from undula.study.locks import FolderLock
from undula.study.progress import Progress
from undula.study.steps import Step, job_for, run_step_jobs
from undula.study.stored_recording import StoredRecording
from undula.study.track_step import TrackStep


@dataclass(frozen=True, kw_only=True)
class Workload:
    """One pass over some recordings.

    Attributes
    ----------
    to_track
        The ids of those that may be tracked. One of them that has failed is not tried again.
    on_failure
        Called with each recording that failed or is cut short, and its error.
    """

    folder: ResultsFolder
    settings: Settings
    steps: Sequence[Step]
    to_track: Collection[str]
    jobs: int | None
    progress: Progress
    on_failure: Callable[[Entry, InputError], None]

    def run_alone(self, entries: Sequence[Entry], on_planned: Callable[[], None]) -> None:
        """Do all that is due, while no other command is in the folder."""
        batch, by_id = [], {entry.id: entry for entry in entries}
        for entry in entries:
            try:
                job = self._job(entry)
            except InputError as error:
                self._record_status(entry, error)
                continue
            if job:
                self._set_waiting(entry)
                batch.append(job)
            else:
                self._record_status(entry, None)
        if batch:
            on_planned()
        self._run(batch, on_result=lambda job, result: self._record_result(by_id[job.name], result))

    def run_beside_others(self, entries: Sequence[Entry], folder_lock: FolderLock) -> None:
        """Do what is due for those recordings that no other run has claimed first."""
        claims = {}

        def job_if_due(entry: Entry) -> Job | None:
            with suppress(InputError):  # it is reported once the tracking is over
                return self._job(entry)
            return None

        def claim(job: Job) -> bool:
            lock = folder_lock.claim(job.name)
            if lock is None:
                return False
            if self.folder.entry(job.name).exists():
                entry = self.folder.read_entry(job.name)
                if job_if_due(entry):
                    claims[job.name] = lock, entry
                    self._set_waiting(entry)
                    return True
            lock.release()
            return False

        def on_result(job: Job, result: Any) -> None:
            lock, entry = claims[job.name]
            self._record_result(entry, result)
            del claims[job.name]
            lock.release()

        try:
            batch = [job for job in map(job_if_due, entries) if job]
            self._run(batch, on_result=on_result, claim=claim)
        finally:
            for lock, _ in claims.values():
                lock.release()

    def _job(self, entry: Entry) -> Job | None:
        may_track = entry.id in self.to_track
        if may_track and entry.status == "failed":
            raise InputError(entry.source, entry.cause, entry.remedy)
        stored = StoredRecording(self.folder, entry, self.settings)
        steps = [step for step in self.steps if may_track or step != TrackStep()]
        if TrackStep() not in steps:
            stored.require_tracks()
        return job_for(stored, steps)

    def _run(self, batch: list[Job], **callbacks: Any) -> None:
        activity = "Tracking" if any(job.video_bytes for job in batch) else "Measuring"
        if activity == "Tracking" and is_tuned() and remote_in_use() is None:
            parts = compiling_jobs(self.jobs or usable_cores())
            run_jobs(parts, activity="Compiling", jobs=self.jobs, progress=self.progress)
        run_step_jobs(batch, activity=activity, jobs=self.jobs, progress=self.progress, **callbacks)

    def _set_waiting(self, entry: Entry) -> None:
        entry.status, entry.cause, entry.remedy = "waiting", "", ""
        self.folder.write_entry(entry)

    def _record_result(self, entry: Entry, result: tuple[list[str], Entry] | InputError) -> None:
        computed: list[str] = []
        if isinstance(result, InputError):
            self._record_status(entry, result)
        else:
            computed, checked = result
            entry.notes, entry.notes_fingerprint = checked.notes, checked.notes_fingerprint
            self._record_status(entry, None)
        log(entry.status, f"{entry.id}: {entry.cause or ', '.join(computed)}")

    def _record_status(self, entry: Entry, error: InputError | None) -> None:
        entry.status, entry.found_fraction = "failed", None
        if error is None:
            stored = StoredRecording(self.folder, entry, self.settings)
            metadata = stored.metadata
            entry.recording = replace(
                entry.recording, calibration=stored.calibration, bad_wells=metadata.bad_wells
            )
            entry.status, entry.found_fraction = "done", metadata.found_fraction
            if metadata.damage:
                entry.status = "cut"
                cause = f"{metadata.damage}; the results cover {counted(metadata.frames, 'frame')}"
                error = InputError(entry.source, cause, "Copy it again from its source")
        entry.cause, entry.remedy = (error.cause, error.remedy) if error else ("", "")
        if error:
            self.on_failure(entry, error)
        self.folder.write_entry(entry)


def write_status(
    folder: ResultsFolder, entries: Sequence[Entry], unusable: Sequence[InputError]
) -> None:
    """Write ``status.csv``: every recording, and then the inputs that gave none."""
    rows = [["recording", "file", "status", "cause", "remedy", "found_fraction"]]
    for entry in entries:
        found = "" if entry.found_fraction is None else f"{entry.found_fraction:.2f}"
        source = folder.relative(entry.source)
        rows.append([entry.id, source, entry.status, entry.cause, entry.remedy, found])
    rows += [["", error.source, "failed", error.cause, error.remedy, ""] for error in unusable]
    write_cells(folder.table("status"), rows)
