"""Track those recordings again whose examples have changed since they were tracked."""

from contextlib import suppress

from undula.io.stored.results_folder import Entry, ResultsFolder
from undula.model.errors import InputError
from undula.study.check_step import CheckStep
from undula.study.execution.jobs import Job
from undula.study.identity import check_source
from undula.study.progress import Progress
from undula.study.steps import job_for, run_step_jobs
from undula.study.stored_recording import StoredRecording
from undula.study.track_step import TrackStep


def lacking_examples(folder: ResultsFolder) -> list[StoredRecording]:
    """Return the recordings whose tracks were made with other examples than those in force."""
    recordings = []
    for id in folder.edit_stamps():
        with suppress(InputError):  # damaged files are reported when the recording is measured
            stored = StoredRecording(folder, folder.read_entry(id))
            if stored.has_tracks and stored.lacks_examples:
                recordings.append(stored)
    return recordings


def track_with_examples(
    folder: ResultsFolder, progress: Progress, *, first: str | None = None
) -> dict[str, InputError]:
    """Track the recordings that are `lacking_examples`, the `first` before the others.

    The caller holds the folder. Returns the errors by recording; each keeps the tracks it had.
    """

    def save_notes(_: Job, result: tuple[list[str], Entry] | InputError) -> None:
        if not isinstance(result, InputError):
            entry = result[1]
            entry.found_fraction = StoredRecording(folder, entry).metadata.found_fraction
            folder.write_entry(entry)

    recordings, errors = lacking_examples(folder), {}
    for is_first in (True, False):
        batch: list[Job] = []
        for stored in (each for each in recordings if (each.id == first) == is_first):
            try:
                check_source(stored.entry)
                batch += filter(None, [job_for(stored, [TrackStep(), CheckStep()])])
            except InputError as error:
                errors[stored.id] = error
        errors |= run_step_jobs(
            batch, activity="Tracking", jobs=None, progress=progress, on_result=save_notes
        )
    return errors
