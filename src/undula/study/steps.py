"""A step computes one stored result for one recording, and only when that is out of date."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing
from contextvars import ContextVar
from pathlib import Path
from typing import Any, ClassVar

from undula.io.stored.results_folder import Entry, ResultsFolder
from undula.model.cores import ONE_CORE, Cores
from undula.model.errors import InputError
from undula.study.execution.cluster import remote_in_use
from undula.study.execution.cores import Processes
from undula.study.execution.executor import run_jobs
from undula.study.execution.jobs import Job
from undula.study.execution.process import usable_cores
from undula.study.fingerprints import State, fingerprint_of, state_of, stored_fingerprint
from undula.study.stored_recording import LOADING_CODE, StoredRecording

_cores: ContextVar[Cores] = ContextVar("cores", default=ONE_CORE)


class Step(ABC):
    """One kind of result. A subclass is a frozen dataclass, whose fields are its settings.

    Attributes
    ----------
    name
        The kind of its HDF5 file.
    activity
        The title of the progress bar.
    code
        The modules and packages that it computes with, beyond its own module and `loading_code`.
        A test checks that they cover its imports.
    """

    name: ClassVar[str]
    activity: ClassVar[str] = "Measuring"
    code: ClassVar[tuple[str, ...]] = ()
    loading_code: ClassVar[tuple[str, ...]] = LOADING_CODE

    @abstractmethod
    def path(self, stored: StoredRecording) -> Path:
        """Return the file that holds the result."""

    @abstractmethod
    def inputs(self, stored: StoredRecording) -> object:
        """Return all that the result depends on, as JSON values and dataclasses."""

    @abstractmethod
    def compute(self, stored: StoredRecording, fingerprint: str) -> None:
        """Write the result, with `fingerprint` in its metadata."""

    def seconds(self, stored: StoredRecording) -> float:
        """Return roughly how long `compute` takes."""
        return 0.05 + 1e-5 * stored.metadata.rows

    def video_bytes(self, stored: StoredRecording) -> int:
        """Return how much video `compute` decodes."""
        return 0

    @classmethod
    def all_code(cls) -> tuple[str, ...]:
        """Return every module and package that goes into the fingerprint."""
        return (cls.__module__, *cls.code, *cls.loading_code)

    def fingerprint(self, stored: StoredRecording) -> str:
        """Return the fingerprint that the result would get now."""
        return fingerprint_of(self.inputs(stored), self.all_code())

    def state(self, stored: StoredRecording) -> State:
        """Return how the stored result compares with the one that would be computed now."""
        return state_of(stored_fingerprint(self.path(stored), self.name), self.fingerprint(stored))

    def is_due(self, stored: StoredRecording) -> bool:
        """Return whether the result is to be computed."""
        return self.state(stored) is not State.CURRENT

    def ensure(self, stored: StoredRecording) -> bool:
        """Compute the result if it is due. Return whether it was."""
        is_due = self.is_due(stored)
        if is_due:
            self.compute(stored, self.fingerprint(stored))
        return is_due


def job_cores() -> Cores:
    """Return the cores over which the current job may spread one recording's work."""
    return _cores.get()


def job_for(stored: StoredRecording, steps: Sequence[Step]) -> Job | None:
    """Return the job that brings these steps up to date, in order; None if none is due.

    The job returns the names of the steps that it computed, and the recording's entry.
    """
    first_due = next((index for index, step in enumerate(steps) if step.is_due(stored)), None)
    if first_due is None:
        return None
    # Without tracks, only the cost of making them is known.
    due = steps[first_due:] if stored.has_tracks else steps[:1]
    return Job(
        stored.id,
        str(stored.entry.source),
        _ensure_all,
        {"folder": stored.folder, "id": stored.id, "steps": steps},
        seconds=sum(step.seconds(stored) for step in due),
        video_bytes=sum(step.video_bytes(stored) for step in due),
    )


def _ensure_all(
    folder: ResultsFolder, id: str, steps: Sequence[Step], cores: int = 1
) -> tuple[list[str], Entry]:
    stored = StoredRecording(folder, folder.read_entry(id))
    with closing(Processes(cores)) as processes:
        token = _cores.set(processes)
        try:
            return [step.name for step in steps if step.ensure(stored)], stored.entry
        finally:
            _cores.reset(token)


def run_step_jobs(
    batch: Sequence[Job], *, jobs: int | None, **options: Any
) -> dict[str, InputError]:
    """Run jobs from `job_for` as `run_jobs` does, and return the errors by recording."""
    if remote_in_use() is None:
        counts = divide_cores([job.seconds for job in batch], jobs or usable_cores())
        for job, cores in zip(batch, counts, strict=True):
            job.arguments["cores"] = cores
    return run_jobs(batch, jobs=jobs, **options)[1]


def divide_cores(seconds: Sequence[float], cores: int) -> list[int]:
    """Give each job a core, and each spare core to the job that would otherwise end last."""
    counts = [1] * len(seconds)
    for _ in range(cores - len(seconds) if seconds else 0):
        slowest = max(range(len(counts)), key=lambda index: seconds[index] / counts[index])
        counts[slowest] += 1
    return counts
