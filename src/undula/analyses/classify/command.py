"""`classify`: how well groups can be told apart, and by which features."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from undula.analyses.base import Tabulated, save_tables
from undula.analyses.classify.feature_classes import CLASS_NAMES, members_of
from undula.analyses.classify.options import ClassifyOptions
from undula.analyses.classify.outcome import Omission, Outcome, Selection, Transfer
from undula.analyses.classify.problem import Problem, Split, pose
from undula.analyses.classify.section import classification_section
from undula.analyses.classify.tables import FIRST_COLUMNS, tables_of
from undula.model.errors import InputError, UndulaError
from undula.model.wording import counted
from undula.stats.classifiers.elimination import (
    Elimination,
    eliminate,
    random_splits,
    rank_features,
)
from undula.stats.classifiers.folds import learnable, make_folds
from undula.stats.classifiers.validation import MAX_MISSING, Validation, cross_validate
from undula.stats.cleaning import fit_cleaning
from undula.study.execution.executor import check_jobs
from undula.study.execution.process import usable_cores
from undula.study.journal import command
from undula.study.profiles.chosen_features import SELECTED
from undula.study.profiles.labelled import Names, listed
from undula.study.profiles.source import PathLike, Source, is_written, open_source
from undula.study.progress import Progress
from undula.study.stored_analyses import publish

if TYPE_CHECKING:
    import pandas as pd


class Classification(Tabulated):
    """How well the groups can be told apart, and by which features."""

    @property
    def accuracy(self) -> float:
        """The share of `predictions` that are right."""
        return float(self._tables["accuracy"]["accuracy"][0])

    @property
    def predictions(self) -> pd.DataFrame:
        """A row per replicate, with its ``truth`` and the out-of-fold ``predicted``."""
        return self.table("predictions")

    @property
    def selected(self) -> list[str]:
        """The selected features, the most needed first."""
        return list(self._tables[SELECTED]["feature"]) if SELECTED in self._tables else []

    def _shown_table(self) -> pd.DataFrame:
        return self.table("accuracy")


@command("classify")
def classify(
    source: Any,
    output: PathLike | None = None,
    *,
    by: str = "strain",
    tables: Names = (),
    sheet: PathLike | None = None,
    labels: Names = (),
    measurements: Names = (),
    ignore: Names = (),
    jobs: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Classification:
    """Predict each replicate's group from the others, select features, and add to the report.

    Parameters
    ----------
    source, output, tables, sheet, labels, measurements, ignore
        A results folder, or a table and where to write; see `open_source`. For a table in memory,
        nothing is written without `output`.
    by
        The label to predict.
    jobs
        Folds to fit at once. By default, one per core.
    **options
        The fields of `ClassifyOptions`: `hold_out`, `classifier`, `folds`, `unit`, `only`,
        `feature_set`, `without`, `max_missing`, `repeats`, `keep`, `feature_classes`,
        `curves`, `select_on`, `shuffles` and `seed`.

    Examples
    --------
    >>> classify("results", by="strain", hold_out="day").accuracy  # doctest: +SKIP
    """
    choices, writes = ClassifyOptions(**options), is_written(source, output)
    check_jobs(jobs)
    opened = open_source(
        source, output, tables=tables, sheet=sheet, measurements=measurements, progress=progress,
        labels=[by, choices.hold_out, choices.unit, *listed(labels)], ignore=ignore, jobs=jobs,
        writes=writes,
    )  # fmt: skip
    problem = pose(opened, opened.column(by), choices)
    outcome = _Run(opened, problem, choices, jobs or usable_cores()).outcome()
    section = classification_section(outcome, opened.meanings, opened.notes)
    for text in section.doubts:
        opened.progress.doubt(text)
    section = replace(section, doubts=[*section.doubts, *opened.doubts])
    found = tables_of(problem, outcome)
    result = Classification(
        found, lambda: section, findings=section.findings, doubts=section.doubts, notes=opened.notes
    )
    if folder := opened.folder:
        # A list of features that this call was given must outlive it.
        lists = filter(None, (choices.feature_set, *choices.curves))
        given = {Path(each).expanduser().resolve() for each in lists}
        own = {n: first for n, first in FIRST_COLUMNS.items() if folder.table(n) not in given}
        result.paths = save_tables(folder, {n: found[n] for n in found if n in own}, replaces=own)
        publish(folder, section, tables=opened.inputs)
        result.report_path = folder.report
    return result


@dataclass(frozen=True)
class _Run:
    """The fits of one call."""

    source: Source
    problem: Problem
    options: ClassifyOptions
    jobs: int

    def outcome(self) -> Outcome:
        problem, options = self.problem, self.options
        limit = (
            MAX_MISSING[options.classifier] if options.max_missing is None else options.max_missing
        )
        self._check_features(limit)
        random = problem.random_split(options)
        column, held = self._held_split()
        main = held if held and options.hold_out else random
        sources = self._sources(main) if options.select_on else None
        curves = {str(each): problem.features_of(each) for each in options.curves}

        with self._activity("Classifying") as advance:
            outcome = Outcome(
                by=problem.by, names=problem.names, classifier=options.classifier,
                max_missing=limit, seed=options.seed, unit=problem.unit, held_column=column,
                is_held_out=bool(options.hold_out), random=self._validate(random, advance=advance),
            )  # fmt: skip
        if held:
            with self._activity(f"Classifying with each {column} held out") as advance:
                outcome.held_out = self._validate(held, advance=advance)
        if options.repeats:
            outcome.selection = self._select(main)
        if curves:
            outcome.curves = self._curves(main, curves)
        if sources is not None:
            outcome.transfer = self._transfer(main, sources)
        if options.feature_classes:
            outcome.omissions = self._omit(main)
        if options.shuffles:
            outcome.shuffled = self._shuffle(main)
        return outcome

    @contextmanager
    def _activity(self, name: str) -> Iterator[Callable[[float], None]]:
        progress = self.source.progress
        progress.start(name, {name: 1})
        try:
            yield partial(progress.advance, name)
        finally:
            progress.finish()

    @property
    def _method(self) -> dict[str, Any]:
        return {"classifier": self.options.classifier, "max_missing": self.options.max_missing}

    def _check_features(self, limit: float) -> None:
        total = len(self.problem.names)
        kept = len(fit_cleaning(self.problem.values, max_missing=limit).columns)
        cause = f"constant, or missing in over {100 * limit:g}% of the rows"
        if not kept:
            remedy = "Check the table, or raise --max-missing"
            raise InputError(self.source.name, f"every feature is {cause}", remedy)
        if kept < total:
            self.source.note(f"Dropped as {cause}: {total - kept:,} of {total:,} features.")

    def _held_split(self) -> tuple[str, Split | None]:
        """Return the folds that the user asked for, or else those by block if there can be any."""
        problem, asked = self.problem, self.options.hold_out
        column = problem.source.column(asked) if asked else problem.design.names["day"]
        if column == problem.by and asked:
            raise UndulaError(f"--by and --hold-out are both {column}. Hold out another label.")
        if not asked and problem.design.days is None:
            return "", None
        if asked and (blank := int((problem.labels[column] == "").sum())):
            self.source.doubt(
                f"The {column} is unknown in {counted(blank, 'row')}, which count as one."
            )
        try:
            return column, problem.held_split(column, self.options)
        except InputError as error:
            if asked:
                raise
            self.source.doubt(f"There is no score with each {column} held out: {error.cause}.")
            return "", None

    def _validate(self, split: Split, **changes: Any) -> Validation:
        given: dict[str, Any] = {"values": self.problem.values, "truth": self.problem.truth}
        given.update(self._method, folds=split.folds)
        given.update(changes)
        return cross_validate(**given, units=split.units, seed=self.options.seed, jobs=self.jobs)

    def _eliminate(
        self,
        split: Split,
        rows: np.ndarray | slice,
        columns: np.ndarray | slice = slice(None),
        **more: Any,
    ) -> Elimination:
        truth, options = self.problem.truth[rows], self.options
        splits = random_splits(
            truth, units=split.units[rows], repeats=options.repeats, seed=options.seed
        )
        return eliminate(
            self.problem.values[rows][:, columns], truth, splits, keep=options.keep,
            jobs=self.jobs, **self._method, **more,
        )  # fmt: skip

    def _rank(self, rows: np.ndarray | slice) -> np.ndarray:
        values, truth = self.problem.values[rows], self.problem.truth[rows]
        return rank_features(values, truth, keep=self.options.keep, **self._method)

    def _select(self, split: Split) -> Selection:
        with self._activity("Eliminating features") as advance:
            curve = self._eliminate(split, slice(None), advance=advance)
            size = min(self.options.keep or curve.enough, len(self.problem.names))
            return Selection(curve, size, self._rank(slice(None))[:size])

    def _curves(self, split: Split, sets: dict[str, np.ndarray]) -> dict[str, Elimination]:
        curves = {}
        for name, columns in sets.items():
            with self._activity(f"Eliminating from {name}") as advance:
                curves[name] = self._eliminate(split, slice(None), columns, advance=advance)
        return curves

    def _sources(self, split: Split) -> np.ndarray:
        """Return the rows to choose features on, if they and the others can be classified."""
        truth, rows = self.problem.truth, self.problem.rows_of(self.options.select_on)
        others = truth[~rows]
        if len(set(truth[rows])) < 2 or (
            not len(others) or len(set(others[learnable(others, split.units[~rows])])) < 2
        ):
            raise UndulaError(
                "--select-on must name at least two groups, and leave two that have replicates."
            )
        return rows

    def _transfer(self, split: Split, rows: np.ndarray) -> Transfer:
        sources, tested = (np.unique(self.problem.truth[each]).tolist() for each in (rows, ~rows))
        with self._activity("Choosing features on some groups for the others") as advance:
            borrowed = self._eliminate(split, ~rows, order=self._rank(rows))
            return Transfer(
                sources, tested, borrowed, self._eliminate(split, ~rows, advance=advance)
            )

    def _omit(self, split: Split) -> list[Omission]:
        found = {name: members_of(name, self.problem.names) for name in CLASS_NAMES}
        found = {name: each for name, each in found.items() if each.any() and not each.all()}
        if not found:
            self.source.doubt(
                "The names of the features tell no classes apart, so none was left out."
            )
        omissions = []
        with self._activity("Leaving out classes of features") as advance:
            for name, members in found.items():
                validation = self._validate(split, values=self.problem.values[:, ~members])
                omissions.append(Omission(name, int(members.sum()), validation))
                advance(len(omissions) / len(found))
        return omissions

    def _shuffle(self, split: Split) -> list[float]:
        """Return the accuracies when whole units swap groups, within days where they can."""
        options, truth = self.options, self.problem.truth
        arrangement, groups = self.problem.design.arrange(), np.unique(truth)
        if not len(arrangement.rows):
            self.source.doubt(
                "No replicates could have swapped groups, so labels were not shuffled."
            )
            return []
        scores: list[float] = []
        count = int(split.folds.max()) + 1
        with self._activity("Shuffling labels") as advance:
            for dealt in arrangement.permutations(options.shuffles, seed=options.seed):
                shuffled = truth.copy()
                shuffled[arrangement.rows] = groups[dealt[arrangement.unit_of_row]]
                folds = make_folds(shuffled, units=split.units, count=count, seed=options.seed)
                scores.append(self._validate(split, truth=shuffled, folds=folds).accuracy)
                advance(len(scores) / options.shuffles)
        return scores
