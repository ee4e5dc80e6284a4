"""The options and the source of an analysis that reads recordings, and not a table."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import undula
from undula.analyses.base import AnalysisOptions, Result, UnitOptions
from undula.io.stored.results_folder import ResultsFolder, Settings, is_results_folder
from undula.model.errors import InputError, UndulaError
from undula.model.options import REQUIRED, Names, PathLike, option
from undula.model.profiles import Profiles
from undula.model.study import Control, Study
from undula.model.wording import some_of
from undula.study.batch import Batch, Stage
from undula.study.feature_config import FeatureConfig
from undula.study.filming import filming_of
from undula.study.in_memory import InMemoryRecording, InMemoryStudy, Trackings, holds_trackings
from undula.study.labelled_rows import Labelled, read_for_figures
from undula.study.labelling import labels_in_table, replicate_labels
from undula.study.options import ControlOptions, ScaleOptions, SheetOptions
from undula.study.profiles.source import output_folder
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.steps import Step, job_for, run_step_jobs
from undula.study.stored_analyses import RECORDINGS, StoredAnalyses
from undula.study.stored_recording import StoredRecording
from undula.study.study_outputs import write_report_file
from undula.study.study_tables import label_columns, write_tables

AnyRecording = StoredRecording | InMemoryRecording


@dataclass(eq=False, kw_only=True)
class Recordings(Labelled):
    """The recordings of a results folder, or trackings in memory. Nothing is written until `load`.

    The methods that read labels, such as `column` and `design`, work after `set_rows`.

    Attributes
    ----------
    study
        Every recording's labels, as the sheet has them now.
    recordings
        After `load`, those that have tracks and have not failed.
    batch
        The work on a results folder; None for trackings in memory.
    folder, inputs
        Where the result is stored, if anywhere, and what it depends on there.
    failures
        The recordings that could not be used, or only in part.
    rows
        The labels of each replicate, from `set_rows`.
    """

    study: Study
    jobs: int | None
    folder: ResultsFolder | None
    batch: Batch | None = None
    recordings: list[Any] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    failures: list[InputError] = field(default_factory=list)
    rows: list[dict[str, str]] = field(default_factory=list)
    labels: Mapping[str, np.ndarray] = field(default_factory=dict)
    to_ignore: Names = ()

    def load(self, *stages: Stage) -> list[Any]:
        """Return the `recordings`, after any further `stages` in a folder, such as ``measure``."""
        if self.batch:
            self.batch.work(["check", *stages])
            self.recordings = self.batch.stored()
            self.failures += self.batch.failures
            self.warnings += self.batch.notes
        elif self.folder and not is_results_folder(self.folder.path):
            self.folder.write_settings(Settings(undula_version=undula.__version__))
        return self.recordings

    def load_features(self) -> FeatureConfig:
        """`load` the recordings with their tables and report. Return how they were measured."""
        if self.batch is None:
            self.load()
            return FeatureConfig(None, Settings())
        if not self.recordings:  # `undula run` has done this for its own analyses
            self.load("measure", "summarise", "draw")
            write_tables(self.batch)
            write_report_file(self.batch)
        self.inputs.append("features")  # the options of the features include the track filters
        return self.batch.config

    def run_steps(self, steps: Sequence[Step], *, jobs: int | None = None) -> None:
        """Compute the `steps` that are due for a folder's recordings, and drop those that fail."""
        due = [job for stored in self.recordings if (job := job_for(stored, steps))]
        errors = run_step_jobs(
            due, activity=steps[-1].activity, jobs=jobs or self.jobs, progress=self.progress
        )
        for id, error in errors.items():
            self.fail(id, error)

    def fail(self, id: str, error: InputError) -> None:
        """Report that a recording cannot be used, and go on without it."""
        self.recordings = [each for each in self.recordings if each.id != id]
        self.failures.append(error)
        self.progress.failure(error)

    def set_rows(self, rows: Sequence[dict[str, str]]) -> None:
        """Take the labels of the replicates, from `row_labels`, once all failures are known."""
        self.rows = list(rows)
        used = {name for row in rows for name in row}
        names = [name for name in label_columns(self.rows, "features") if name in used]
        self.labels = {name: np.array([row.get(name, "") for row in rows]) for name in names}
        self.filming = filming_of(self.labels, self.folder if self.batch else None)
        if self.recordings and not self.batch:
            calibrations = {each.id: each.calibration for each in self.recordings}
            for name in ("fps", "um_per_px"):
                values = [getattr(calibrations[row["recording"]], name) for row in rows]
                self.filming[name] = np.array(values, float)
        self.ignore(self.to_ignore)
        if self.failures:  # the user has been told; this is for the report
            messages = [error.message for error in self.failures]
            self.warnings.append(f"Left out, or read only in part: {some_of(messages, 3)}")

    def rows_to_draw(self, values: np.ndarray, by: str) -> tuple[np.ndarray, list[str]]:
        """Return which rows figures should show, and the conditions that they should show apart."""
        usable, conditions, reading = read_for_figures(self.rows, values, by, self.progress)
        self.notes += reading.notes
        self.warnings += reading.warnings
        return usable, conditions

    def profiles(self, values: np.ndarray, measurements: Mapping[str, tuple[str, str]]) -> Profiles:
        """Return `values` with the labels of the rows, given each column's unit and meaning."""
        meanings = {name: meaning for name, (_, meaning) in measurements.items()}
        return Profiles(
            pd.DataFrame(self.labels, dtype=str),
            pd.DataFrame(values, columns=list(measurements), dtype=float),
            {name: unit for name, (unit, _) in measurements.items()},
            label_columns(self.rows, "features") | meanings,
        )


def row_labels(
    recording: AnyRecording, well: str, reserved: Collection[str] = ()
) -> dict[str, str]:
    """Return the labels of a recording or one of its wells, as its row of the features has them."""
    labels = replicate_labels(recording.entry, well)
    row = labels_in_table(recording.id, labels, reserved=reserved)
    return row | {"length_unit": recording.length_unit}


@dataclass(frozen=True)
class RecordingOptions(AnalysisOptions, SheetOptions):
    """For an analysis of recordings.

    The options of `ScaleOptions`, `ControlOptions` and `UnitOptions` are used if a subclass has
    them. The sheet, the frame rate and the scale are kept in a results folder, as by `undula run`.
    """

    source: PathLike | Results | Trackings | InMemoryStudy = option(
        REQUIRED,
        "A results folder. In Python, also a Tracking, or a list or dict of them.",
        argument="DIR",
    )
    output: PathLike | None = option(
        None, "For a source in memory, a folder for the tables and the report.", python_only=True
    )
    _: KW_ONLY
    sheet: PathLike | pd.DataFrame | None = option(
        None,
        "A .csv or .xlsx with a file column and any labels. For a source in memory, a data frame "
        "with a recording column.",
        group="Study",
    )

    @property
    def is_of_folder(self) -> bool:
        """Whether the source is a results folder."""
        return isinstance(self.source, str | os.PathLike | Results)

    def open(self, progress: Progress) -> Recordings:
        """Read the recordings' labels, and find the control."""
        um_per_px = self.um_per_px if isinstance(self, ScaleOptions) else None
        if self.is_of_folder:
            source = self._open_folder(progress, um_per_px)
        elif holds_trackings(self.source):
            trackings: Any = self.source
            study = InMemoryStudy(trackings, self.labels_frame, fps=self.fps, um_per_px=um_per_px)
            source = self.in_memory("the trackings", study.study, progress)
            source.recordings = list(study.recordings)
        else:
            kind = type(self.source).__name__
            raise UndulaError(f"The source is a {kind}. Give a results folder, or trackings.")
        if isinstance(self, ControlOptions) and self.control is not None:
            source.control = source.study.find_control(self.control)
        if isinstance(self, UnitOptions):
            source.to_ignore = self.ignore
        return source

    @property
    def labels_frame(self) -> pd.DataFrame | None:
        """The sheet of a source in memory."""
        if self.sheet is None or isinstance(self.sheet, pd.DataFrame):
            return self.sheet
        raise UndulaError("For a source in memory, give --sheet as a data frame.")

    def in_memory(self, name: str, study: Study, progress: Progress) -> Recordings:
        """Return a source whose result is written to `output`, if that was given."""
        folder = None if self.output is None else output_folder(name, self.output)
        if folder and folder.table("source").exists():
            cause = "it holds the analysis of a table"
            raise InputError(folder.given, cause, "Give another folder")
        return Recordings(name=name, study=study, folder=folder, jobs=self.jobs, progress=progress)

    def _open_folder(self, progress: Progress, um_per_px: float | None) -> Recordings:
        if self.output is not None or isinstance(self.sheet, pd.DataFrame):
            raise UndulaError("A results folder takes no -o, and no data frame as --sheet.")
        path: Any = self.source.path if isinstance(self.source, Results) else self.source
        batch = Batch(path, self.sheet, jobs=self.jobs, progress=progress)
        batch.label(fps=self.fps, um_per_px=um_per_px)
        return _recordings_of(batch, self.jobs, progress)


def _recordings_of(batch: Batch, jobs: int | None, progress: Progress) -> Recordings:
    return Recordings(
        name=str(batch.folder.given),
        study=Study([entry.recording for entry in batch.entries]),
        control=Control(**batch.settings.control) if batch.settings.control else None,
        batch=batch,
        folder=batch.folder,
        inputs=[RECORDINGS],
        jobs=jobs,
        progress=progress,
    )


def analyse_in_run(
    batch: Batch, command: str, order: int, compute: Callable[[Any, Any], Result], options: Any
) -> None:
    """Store an analysis of the recordings that a run has just measured, and print its findings."""
    if not StoredAnalyses(batch.folder).is_due(command):
        return
    source = _recordings_of(batch, batch.jobs, batch.progress)
    source.recordings = batch.stored()
    try:
        result = compute(source, options)
        result.finish(command, order, source, options)
    except UndulaError as error:
        batch.warn(f"`undula {command}` was not run. {error.message}")
    else:
        for text in result.findings:
            batch.progress.note(text)
