"""What all analyses share: their common options, their result, and the function that users call.

An analysis is a folder of `undula.analyses`. Its ``command.py`` declares the options and has one
function with the `analysis` decorator. See docs/contributing.md.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import Any, ParamSpec, Protocol, TypeVar

import pandas as pd

from undula.io.stored.analysis import StoredAnalysis
from undula.io.stored.results_folder import ResultsFolder
from undula.model.amounts import with_ordered_amounts
from undula.model.display import one_of
from undula.model.errors import InputError
from undula.model.options import REQUIRED, Names, Options, PathLike, declarations, option, takes
from undula.model.profiles import Profiles
from undula.report.sections import Block, Section
from undula.study.analysis_views import Analysed
from undula.study.execution.process import usable_cores
from undula.study.journal import journalled
from undula.study.labelled_rows import listed
from undula.study.options import JobOptions
from undula.study.profiles.source import Source, is_written, open_source
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stored_analyses import Output, start_report, store


class Opened(Protocol):
    """What is analysed.

    Attributes
    ----------
    folder
        Where the result is stored; None if nothing is written.
    inputs
        What the result depends on, as `undula.study.stored_analyses.store` takes it.
    notes, warnings
        What the user has been told while it was read and analysed.
    """

    progress: Progress
    folder: ResultsFolder | None
    inputs: list[str]
    notes: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class AnalysisOptions(JobOptions):
    """The options of every analysis."""

    source: Any = option(REQUIRED, "What to analyse.")
    output: PathLike | None = option(None, "Where to write.")

    @property
    def cores(self) -> int:
        """How many cores to use."""
        return self.jobs or usable_cores()

    def open(self, progress: Progress) -> Opened:
        """Read the source."""
        raise NotImplementedError


@dataclass(frozen=True)
class ProfileOptions(AnalysisOptions):
    """For an analysis of a table with a row per replicate."""

    source: PathLike | Results | Profiles | pd.DataFrame = option(
        REQUIRED,
        "A results folder, or any table with a row per replicate.",
        argument="SOURCE",
    )
    output: PathLike | None = option(
        None, "Where to write, if the source is a table. Only a table in memory needs none."
    )
    _: KW_ONLY
    tables: Names = option(
        (), "features, motifs or embeddings. By default, all there are.", group="Reading the source"
    )
    sheet: PathLike | None = option(
        None, "A .csv or .xlsx with more labels.", group="Reading the source"
    )
    labels: Names = option(
        (),
        "A column that is a label, not a measurement.",
        is_column=True,
        group="Reading the source",
    )
    measurements: Names = option(
        (), "A column that is a measurement after all.", group="Reading the source"
    )
    measured_in: Names = option(
        (),
        "The unit of a column, as length=um. A * in the name stands for any text.",
        group="Reading the source",
    )

    @property
    def writes(self) -> bool:
        """Whether the result is stored in a folder."""
        return is_written(self.source, self.output)

    def open(self, progress: Progress) -> Source:
        """Read the profiles. A results folder's features are first brought up to date."""
        labels = []
        for declaration in declarations(type(self)):
            if declaration.is_column:
                labels += listed(getattr(self, declaration.name) or ())
        return open_source(
            self.source,
            self.output,
            tables=self.tables,
            sheet=self.sheet,
            labels=labels,
            measurements=self.measurements,
            ignore=self.ignore if isinstance(self, UnitOptions) else (),
            jobs=self.jobs,
            progress=progress,
            writes=self.writes,
            measured_in=self.measured_in,
        )


@dataclass(frozen=True, kw_only=True)
class UnitOptions(Options):
    """For an analysis that needs to know which rows are independent replicates."""

    unit: str | None = option(
        None,
        "The column of independent replicates, in place of the plate, well or animal.",
        is_column=True,
        group="Design",
    )
    ignore: Names = option(
        (),
        "A label column that says nothing about the design; or um_per_px, fps, duration_s or "
        "found_fraction, to compare groups that differ in it.",
        group="Design",
    )


@dataclass(frozen=True, kw_only=True)
class DesignOptions(UnitOptions):
    """For an analysis that also compares within blocks, such as days."""

    block: Names = option(
        (),
        "A column to compare within, in place of the day; none ignores days and plates.",
        is_column=True,
        group="Design",
    )


class Result(Analysed):
    """What an analysis found.

    Parameters
    ----------
    outputs
        Its tables by name, with the main one first. Another file is bytes, under its full name.
    section
        Its part of the report. The source's warnings are added to the section's own.
    draw
        Returns further blocks of the section. It is called only if they are needed.

    Attributes
    ----------
    notes
        How the source was read.
    paths, report_path
        The files that were written, by name, and the report; None if nothing was written.
    failures
        The recordings that could not be used.
    """

    pinned: tuple[str, ...] = ()
    """Files, such as ``feature_set.csv``, that later commands read, and so are never set aside."""

    def __init__(
        self,
        outputs: Mapping[str, Output],
        section: Section,
        draw: Callable[[], Sequence[Block]] = list,
    ) -> None:
        self.outputs, self._summary, self._draw = dict(outputs), section, draw
        self.notes: list[str] = []
        self.paths: dict[str, Path] = {}
        self.report_path: Path | None = None
        self.failures: list[InputError] = []

    @property
    def findings(self) -> list[str]:
        """The answer, in a few sentences."""
        return list(self._summary.findings)

    @property
    def doubts(self) -> list[str]:
        """The warnings: reasons not to trust the findings."""
        return list(self._summary.warnings)

    @cached_property
    def section(self) -> Section:  # type: ignore[override]
        """Its part of the report."""
        return replace(self._summary, blocks=[*self._summary.blocks, *self._draw()])

    @property
    def tables(self) -> list[str]:
        """The names that `table` takes, with the main one first."""
        return [name for name, output in self.outputs.items() if not isinstance(output, bytes)]

    def table(self, name: str) -> pd.DataFrame:
        """Return one of the `tables`, as in the CSV file of that name."""
        table: Any = self.outputs[one_of(name, self.tables, "table")]
        return (
            table.to_frame()
            if isinstance(table, Profiles)
            else with_ordered_amounts(table.copy(deep=False))
        )

    def to_frame(self) -> pd.DataFrame:
        """Return the main table."""
        return self.table(self.tables[0])

    def finish(self, command: str, order: int, source: Opened, options: AnalysisOptions) -> None:
        """Add the source's messages, and store the result if the source has a folder."""
        for text in self._summary.warnings:
            if text not in source.warnings:
                source.progress.warn(text)
        warnings = list(dict.fromkeys([*self._summary.warnings, *source.warnings]))
        self._summary = replace(self._summary, name=command, warnings=warnings)
        vars(self).pop("section", None)
        self.notes = list(source.notes)
        self.failures = list(getattr(source, "failures", self.failures))
        if source.folder is None:
            return
        # A table that the command was given, such as a set of features, is not written again.
        folder, given = source.folder, _paths_in(vars(options).values())
        outputs = {
            name: output for name, output in self.outputs.items() if folder.table(name) not in given
        }
        self.paths |= store(
            source.folder,
            StoredAnalysis(
                command=command,
                order=order,
                section=vars(self.section),
                pinned=list(self.pinned),
            ),
            outputs,
            inputs=source.inputs,
            spared=given,
            note=source.progress.note,
        )
        self.report_path = source.folder.report


def _paths_in(values: Any) -> set[Path]:
    paths = set()
    for value in values:
        if isinstance(value, str | os.PathLike):
            paths.add(Path(os.path.realpath(os.path.expanduser(value))))  # noqa: PTH111
        elif isinstance(value, list | tuple):
            paths |= _paths_in(value)
    return paths


@contextmanager
def activity(progress: Progress, title: str) -> Iterator[Callable[[float], None]]:
    """Show a progress bar. Yields the function that takes the fraction that is done."""
    progress.start(title, {title: 1})
    try:
        yield partial(progress.advance, title)
    finally:
        progress.finish()


Arguments = ParamSpec("Arguments")
Declared = TypeVar("Declared", bound=AnalysisOptions)
Found = TypeVar("Found", bound=Result)


def analysis(
    options_class: Callable[Arguments, Declared], *, order: int = 100
) -> Callable[[Callable[[Any, Declared], Found]], Callable[Arguments, Found]]:
    """Make a public function of one that computes a `Result` from a source and its options.

    The public function takes the options as keywords, reads the source, stores the result and adds
    it to the report. The command has the name of the analysis's folder.

    Parameters
    ----------
    order
        Sections with a lower number come first in the report.
    """

    def decorate(compute: Callable[[Any, Declared], Found]) -> Callable[Arguments, Found]:
        command = compute.__module__.split(".")[-2]

        @wraps(compute)
        def run(options: Declared) -> Found:
            with journalled(command, options, source=options.source, output=options.output) as log:
                source = options.open(log)
                result = compute(source, options)
                result.finish(command, order, source, options)
                if source.folder:
                    start_report(source.folder)
            return result

        vars(run)["command"] = command
        return takes(options_class)(run)

    return decorate
