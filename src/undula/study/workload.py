"""The stages that are due for a command's recordings, and how each recording ended."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from undula.io.stored.results_folder import Entry, ResultsFolder
from undula.io.tabular.cells import write_cells
from undula.model.errors import InputError
from undula.model.wording import counted
from undula.study.calibration import calibration_of
from undula.study.execution.cluster import remote_in_use
from undula.study.execution.executor import execute
from undula.study.execution.jobs import Job, Outcome
from undula.study.execution.process import usable_cores
from undula.study.journal import log
from undula.study.locks import Turn
from undula.study.progress import Progress
from undula.study.recipe import Recipe
from undula.study.stages import Stage, about_tracks, stages_due


class Workload:
    """One pass over some recordings.

    Parameters
    ----------
    tracked
        The ids of those that may be tracked. One of them that has failed is not tried again.
    fail
        Takes a recording that failed or is cut, with the error.
    """

    def __init__(
        self,
        folder: ResultsFolder,
        recipe: Recipe,
        stages: Sequence[Stage],
        *,
        tracked: Collection[str],
        jobs: int | None,
        progress: Progress,
        fail: Callable[[Entry, InputError], None],
    ) -> None:
        self._folder, self._recipe, self._stages, self._tracked = folder, recipe, stages, tracked
        self._jobs, self._progress, self._fail = jobs, progress, fail

    def _due(self, entry: Entry) -> list[Stage]:
        is_tracked = entry.id in self._tracked
        if is_tracked and entry.status == "failed":
            raise InputError(entry.source, entry.cause, entry.remedy)
        own = [stage for stage in self._stages if stage != "track" or is_tracked]
        return stages_due(self._folder, entry, own, self._recipe)

    def do_alone(self, entries: Sequence[Entry], on_planned: Callable[[], None]) -> None:
        """Do all that is due, while no other command is in the folder."""
        batch, by_id = [], {entry.id: entry for entry in entries}
        for entry in entries:
            try:
                due = self._due(entry)
            except InputError as error:
                self._settle(entry, error)
                continue
            if due:
                self._mark_waiting(entry)
                batch.append(self._job(entry, due))
            else:
                self._settle(entry, None)
        if batch:
            on_planned()
        self._execute(batch, lambda job, outcome: self._take(by_id[job.name], job, outcome))

    def do_beside_others(self, entries: Sequence[Entry], turn: Turn) -> None:
        """Do what is due for those recordings that no other run has got to first."""
        claims = {}

        def due(entry: Entry) -> list[Stage]:
            try:
                return self._due(entry)
            except InputError:  # told of once the tracking is over
                return []

        def claim(job: Job) -> Job | None:
            if (lock := turn.claim(job.name)) is None:
                return None
            is_listed = self._folder.entry(job.name).exists()
            if is_listed and (stages := due(entry := self._folder.read_entry(job.name))):
                claims[job.name] = lock, entry
                self._mark_waiting(entry)
                return replace(job, arguments=job.arguments | {"stages": stages})
            lock.release()
            return None

        def on_outcome(job: Job, outcome: Outcome) -> None:
            self._take(claims[job.name][1], job, outcome)
            claims.pop(job.name)[0].release()

        try:
            batch = [self._job(entry, stages) for entry in entries if (stages := due(entry))]
            self._execute(batch, on_outcome, claim)
        finally:
            for lock, _ in claims.values():
                lock.release()

    def _job(self, entry: Entry, due: list[Stage]) -> Job:
        arguments = {"results": str(self._folder.path), "id": entry.id, "stages": due}
        # Files of one study are much alike, so their sizes predict their costs well enough.
        weight = 1.0 + ("track" in due) * entry.rough_bytes
        return Job(entry.id, str(entry.source), "undula.study.stages:process", arguments, weight)

    def _execute(
        self,
        batch: list[Job],
        on_outcome: Callable[[Job, Outcome], None],
        claim: Callable[[Job], Job | None] = lambda job: job,
    ) -> None:
        tracking = any("track" in job.arguments["stages"] for job in batch)
        if remote_in_use() is None:
            shares = share_cores([job.weight for job in batch], self._jobs or usable_cores())
            for job, cores in zip(batch, shares, strict=True):
                job.arguments["cores"] = cores
        execute(
            batch,
            on_outcome,
            activity="Tracking" if tracking else "Measuring",
            jobs=self._jobs,
            progress=self._progress,
            guarded=tracking,
            claim=claim,
        )

    def _mark_waiting(self, entry: Entry) -> None:
        entry.status, entry.cause, entry.remedy = "waiting", "", ""
        self._folder.write_entry(entry)

    def _take(self, entry: Entry, job: Job, outcome: Outcome) -> None:
        if outcome.error is None:
            entry.notes = outcome.value["notes"]
            entry.notes_fingerprint = outcome.value["fingerprint"]
        self._settle(entry, InputError(*outcome.error) if outcome.error else None)
        log(entry.status, f"{entry.id}: {entry.cause or ', '.join(job.arguments['stages'])}")

    def _settle(self, entry: Entry, error: InputError | None) -> None:
        """Record how a recording ended."""
        entry.status, entry.found_fraction = "failed" if error else "done", None
        if error is None:
            about = about_tracks(self._folder, entry)
            entry.recording = replace(entry.recording, calibration=calibration_of(entry, about))
            entry.found_fraction = about.get("found_fraction")
            if about["damage"]:
                entry.status = "cut"
                error = InputError(
                    entry.source,
                    f"{about['damage']}; the results cover {counted(about['frames'], 'frame')}",
                    "Copy it again from its source",
                )
        entry.cause, entry.remedy = (error.cause, error.remedy) if error else ("", "")
        if error:
            self._fail(entry, error)
        self._folder.write_entry(entry)


def share_cores(weights: Sequence[float], cores: int) -> list[int]:
    """Give each job a core, and each spare core to the job that would otherwise end last."""
    shares = [1] * len(weights)
    for _ in range(cores - len(weights) if weights else 0):
        shares[max(range(len(shares)), key=lambda at: weights[at] / shares[at])] += 1
    return shares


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
