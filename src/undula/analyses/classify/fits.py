"""The cross-validations and eliminations of one call of `classify`."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from undula.analyses.base import activity
from undula.analyses.classify.dataset import Dataset, Split, can_be_learnt, rows_named
from undula.analyses.classify.feature_classes import CLASS_NAMES, members_of
from undula.model.amounts import in_order
from undula.model.errors import InputError, UndulaError
from undula.model.wording import counted
from undula.stats.classifiers.elimination import (
    Elimination,
    eliminate,
    random_splits,
    rank_features,
)
from undula.stats.classifiers.folds import make_folds
from undula.stats.classifiers.validation import Validation, cross_validate

_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Selection:
    """The elimination curve, its chosen `size` and `accuracy` there, and a row per feature."""

    curve: Elimination
    size: int
    accuracy: float
    features: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Transfer:
    """Curves on the `tested` groups, with features `borrowed` from the `sources`, or their own."""

    sources: list[str]
    tested: list[str]
    borrowed: Elimination
    own: Elimination


@dataclass(eq=False)
class Fits:
    """All that one call found.

    Attributes
    ----------
    random, held_out
        Predictions from stratified folds, and with whole values of `held_column` held out.
    curves
        Eliminations that start from other sets of features, by name.
    omissions
        A row per class of features, with the change in accuracy without it.
    shuffled
        The main accuracy under each shuffle of the labels.
    """

    data: Dataset
    random: Validation
    held_column: str
    held_out: Validation | None = None
    selection: Selection | None = None
    curves: dict[str, Elimination] = field(default_factory=dict)
    transfer: Transfer | None = None
    omissions: pd.DataFrame = field(default_factory=pd.DataFrame)
    shuffled: list[float] = field(default_factory=list)

    @property
    def main(self) -> Validation:
        """The predictions that the user asked for."""
        return self.held_out if self.held_out and self.data.options.hold_out else self.random

    @property
    def p(self) -> float:
        """The fraction of the labellings, the true one included, that score at least as well."""
        as_good = sum(accuracy >= self.main.accuracy for accuracy in self.shuffled)
        return (1 + as_good) / (1 + len(self.shuffled))

    def scores(self) -> pd.DataFrame:
        """Return the score of each split, the main one first, on all rows and on testable ones."""
        splits = [("random", self.random)]
        if self.held_out:
            splits.append((f"{self.held_column} held out", self.held_out))
        rows = []
        for name, validation in reversed(splits) if self.data.options.hold_out else splits:
            rows.append({"split": name, "scored": "all"} | vars(validation.score()))
            if not validation.testable.all():
                score = validation.score(validation.testable)
                rows.append({"split": name, "scored": "testable"} | vars(score))
        return pd.DataFrame(rows)

    def confusion(self) -> pd.DataFrame:
        """Return how often each group (row) was classified as each group (column)."""
        groups = in_order(np.unique(self.main.truth).tolist())
        counts = pd.crosstab(self.main.truth, self.main.predicted)
        return counts.reindex(index=groups, columns=groups, fill_value=0).rename_axis(
            index="truth", columns=None
        )


def fit_all(data: Dataset) -> Fits:
    """Cross-validate, and make the further fits that the options ask for."""
    options, progress = data.options, data.source.progress
    # Every mistake in the options is found before the first slow fit.
    random = data.random_split()
    column, held_out = _held_out_split(data)
    split = held_out if held_out and options.hold_out else random
    source_rows = _rows_to_select_on(data, split) if options.select_on else None
    names = [options.curves] if isinstance(options.curves, str | os.PathLike) else options.curves
    feature_sets = {name: data.features_of(name) for name in map(str, names)}

    with activity(progress, "Classifying") as advance:
        fits = Fits(data, _validate(data, random, advance=advance), column)
    if held_out:
        with activity(progress, f"Classifying with each {column} held out") as advance:
            fits.held_out = _validate(data, held_out, advance=advance)
    if options.repeats:
        with activity(progress, "Eliminating features") as advance:
            fits.selection = _select(data, _eliminate(data, split, advance=advance))
    for name, columns in feature_sets.items():
        with activity(progress, f"Eliminating features from {name}") as advance:
            fits.curves[name] = _eliminate(data, split, columns=columns, advance=advance)
    if source_rows is not None:
        with activity(progress, "Selecting features on some groups for the others") as advance:
            fits.transfer = Transfer(
                sources=in_order(data.truth[source_rows].tolist()),
                tested=in_order(data.truth[~source_rows].tolist()),
                borrowed=_eliminate(data, split, ~source_rows, order=_rank(data, source_rows)),
                own=_eliminate(data, split, ~source_rows, advance=advance),
            )
    if options.feature_classes:
        with activity(progress, "Leaving out classes of features") as advance:
            fits.omissions = _omit_classes(data, split, fits.main, advance)
    if options.shuffles:
        with activity(progress, "Shuffling labels") as advance:
            fits.shuffled = _shuffled_accuracies(data, split, advance)
    return fits


def _held_out_split(data: Dataset) -> tuple[str, Split | None]:
    """Return the column and folds that the user asked for, or else those by day if possible."""
    source, day = data.source, data.design.names["day"]
    if data.options.hold_out:
        column = source.column(data.options.hold_out)
        if column == data.by:
            raise UndulaError(f"--by and --hold-out are both {column}. Hold out another label.")
        if blank := int((data.labels[column] == "").sum()):
            source.warn(f"The {column} is unknown in {counted(blank, 'row')}, which count as one.")
        return column, data.held_out_split(column)
    if data.design.days is not None:
        try:
            return day, data.held_out_split(day)
        except InputError as error:
            source.warn(f"There is no score with each {day} held out: {error.cause}.")
    return "", None


def _rows_to_select_on(data: Dataset, split: Split) -> np.ndarray:
    rows = rows_named(data.source, data.labels, data.by, data.options.select_on)
    if len(set(data.truth[rows])) < 2 or not can_be_learnt(data.truth[~rows], split.units[~rows]):
        raise UndulaError(
            "--select-on must name at least two groups, and leave two that have replicates."
        )
    return rows


def _method(data: Dataset) -> dict[str, Any]:
    return {"classifier": data.options.classifier, "max_missing": data.options.max_missing}


def _validate(data: Dataset, split: Split, **changes: Any) -> Validation:
    arguments: dict[str, Any] = {"values": data.values, "truth": data.truth, "folds": split.folds}
    arguments |= _method(data) | changes
    seed, jobs = data.options.seed, data.options.cores
    return cross_validate(**arguments, units=split.units, seed=seed, jobs=jobs)


def _eliminate(
    data: Dataset,
    split: Split,
    rows: np.ndarray | slice = _ALL,
    columns: np.ndarray | slice = _ALL,
    **more: Any,
) -> Elimination:
    values, truth, options = data.values[rows][:, columns], data.truth[rows], data.options
    splits = random_splits(
        truth, units=split.units[rows], repeats=options.repeats, seed=options.seed
    )
    return eliminate(
        values, truth, splits, keep=options.keep, jobs=options.cores, **_method(data), **more
    )


def _rank(data: Dataset, rows: np.ndarray | slice) -> np.ndarray:
    values, truth = data.values[rows], data.truth[rows]
    return rank_features(values, truth, keep=data.options.keep, **_method(data))


def _select(data: Dataset, curve: Elimination) -> Selection:
    """Take the size from the curve, and the features from one more elimination on all rows."""
    size = min(data.options.keep or curve.enough, len(data.features))
    chosen = _rank(data, _ALL)[:size]
    names = [data.features[index] for index in chosen]
    features = {
        "feature": names,
        "rank": np.arange(len(names)) + 1,
        "kept_share": curve.kept_share(chosen, size),
        "meaning": [data.source.meanings.get(name, "") for name in names],
    }
    return Selection(curve, size, float(curve.mean[curve.sizes == size][0]), pd.DataFrame(features))


def _omit_classes(
    data: Dataset, split: Split, with_all: Validation, advance: Callable[[float], None]
) -> pd.DataFrame:
    rows = []
    for done, name in enumerate(CLASS_NAMES, 1):
        members = members_of(name, data.features)
        if members.any() and not members.all():
            without = _validate(data, split, values=data.values[:, ~members])
            rows.append((name, members.sum(), without.accuracy, *without.gain_over(with_all)))
        advance(done / len(CLASS_NAMES))
    if not rows:
        data.source.warn("The features do not fall into different classes, so none was left out.")
    columns = ["without", "features", "accuracy", "change", "change_low", "change_high"]
    return pd.DataFrame(rows, columns=columns)


def _shuffled_accuracies(
    data: Dataset, split: Split, advance: Callable[[float], None]
) -> list[float]:
    """Return the accuracies when whole units swap groups, within days where they can."""
    options, arrangement, groups = data.options, data.design.arrange(), np.unique(data.truth)
    if not len(arrangement.rows):
        data.source.warn("No replicates could have swapped groups, so labels were not shuffled.")
        return []
    accuracies, fold_count = [], int(split.folds.max()) + 1
    for permutation in arrangement.permutations(options.shuffles, seed=options.seed):
        truth = data.truth.copy()
        truth[arrangement.rows] = groups[permutation[arrangement.unit_of_row]]
        folds = make_folds(truth, units=split.units, count=fold_count, seed=options.seed)
        accuracies.append(_validate(data, split, truth=truth, folds=folds).accuracy)
        advance(len(accuracies) / options.shuffles)
    return accuracies
