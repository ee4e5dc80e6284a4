"""The rows and features to classify, and their folds for cross-validation."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from undula.analyses.classify.feature_classes import class_named, members_of
from undula.analyses.classify.options import ClassifyOptions
from undula.io.tabular.cell_text import tidy
from undula.model.errors import InputError
from undula.model.options import Names, PathLike
from undula.model.wording import counted, nearest, some_of
from undula.stats.classifiers.folds import learnable, make_folds
from undula.stats.classifiers.model import MAX_MISSING
from undula.stats.cleaning import fit_cleaning
from undula.stats.design import Design
from undula.stats.exclusions import copies
from undula.stats.grouping import codes, linked
from undula.study.labelled_rows import listed
from undula.study.profiles.chosen_features import discarded_by_selection, in_set
from undula.study.profiles.source import Source

MAX_GROUPS = 2000

_DEFAULT_FOLDS = 5
_MAX_HELD_OUT_SINGLY = 10
_SELECTED_HERE = (
    "These features were selected on this study. If that was on the same replicates, "
    "their accuracy is too high."
)


@dataclass(frozen=True, eq=False)
class Split:
    """Each row's fold, and the units that the folds keep whole."""

    folds: np.ndarray
    units: np.ndarray


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows and features to classify.

    Attributes
    ----------
    units, unit_name
        A code that related rows share, and what they are; no name if all rows are independent.
    """

    source: Source
    options: ClassifyOptions
    by: str
    labels: dict[str, np.ndarray]
    features: list[str]
    values: np.ndarray
    design: Design
    units: np.ndarray
    unit_name: str
    max_missing: float

    @property
    def truth(self) -> np.ndarray:
        """Each row's group."""
        return self.design.groups

    def random_split(self) -> Split:
        """Return stratified folds."""
        if split := self._split(self.units, _DEFAULT_FOLDS):
            return split
        cause = f"fewer than two groups have more than one {self.unit_name or 'replicate'}"
        remedy = "Add replicates, or check --by"
        if self.unit_name:
            cause += f", so a group cannot be told from its {self.unit_name}"
            remedy = "Add replicates. If the rows are independent, name them with --unit"
        raise InputError(self.source.name, cause, remedy)

    def held_out_split(self, column: str) -> Split:
        """Return folds of whole values of a label. Rows without one count as a further value."""
        levels = codes(self.labels.get(column, self.design.days))  # a day may be several columns
        units = linked(levels, self.units)
        count = int(units.max()) + 1
        if split := self._split(units, count if count <= _MAX_HELD_OUT_SINGLY else _DEFAULT_FOLDS):
            return split
        if not levels.any():
            cause = f"every row has the same {column}"
        elif not units.any():
            cause = f"each {column} shares some {self.unit_name} with another"
            cause += ", so none can be held out"
        else:
            cause = f"fewer than two groups have more than one {column}"
            cause += f", so a difference in {self.by} cannot be told from one in {column}"
        raise InputError(self.source.name, cause, "Leave out --hold-out, or give another label")

    def _split(self, units: np.ndarray, default_count: int) -> Split | None:
        """Return folds that keep the units whole; None if fewer than two groups can be learnt."""
        count = self.options.folds or default_count
        folds = make_folds(self.truth, units=units, count=count, seed=self.options.seed)
        return Split(folds, units) if can_be_learnt(self.truth, folds) else None

    def features_of(self, name: str) -> np.ndarray:
        """Return which features are in a set or file, or outside a class, as ``no-signed``."""
        if name.startswith("no-") and not Path(name).is_file():
            used = ~_in_class(self.source, self.features, name.removeprefix("no-"))
        else:
            used = _in_set(self.source, self.features, name)
        if not used.any():
            remedy = "Measure them first with `undula features --feature-set`, or change --curve"
            raise InputError(self.source.name, f"{name} leaves it no features", remedy)
        return used


def can_be_learnt(truth: np.ndarray, folds: np.ndarray) -> bool:
    """Return whether at least two groups occur in more than one fold."""
    return len(truth) > 0 and len(set(truth[learnable(truth, folds)])) > 1


def choose_dataset(source: Source, options: ClassifyOptions) -> Dataset:
    """Choose the rows and features, and find which rows are related."""
    by = source.column(options.by)
    columns = _chosen_features(source, options)
    values = source.values.compress(columns, axis=1)
    rows = _chosen_rows(source, by, options.only, values)
    labels = {name: cells[rows] for name, cells in source.labels.items()}
    values = values[rows]
    group_count = len(np.unique(labels[by]))
    if not 2 <= group_count <= MAX_GROUPS:
        cause = f"`{by}` gives {counted(group_count, 'group')} with measurements"
        raise InputError(source.name, cause, f"Give --by a label with 2 to {MAX_GROUPS:,} groups")

    design = source.design(by, source.values[rows], unit=options.unit, rows=rows)
    units = design.units
    unit_name = design.unit_name if units.max() + 1 < len(units) else ""
    originals = copies(values)
    if originals.max() + 1 < len(originals):
        source.warn(
            "Some rows of different groups have identical measurements. They are kept in one fold."
        )
        units, unit_name = linked(units, originals), unit_name or "set of identical rows"
    names = np.array(source.features, object)[columns]
    is_comparable = source.comparable(names.tolist(), design, rows)
    features, values = names[is_comparable].tolist(), values.compress(is_comparable, axis=1)
    max_missing = options.max_missing
    if max_missing is None:
        max_missing = MAX_MISSING[options.classifier]
    _check_usable_features(source, values, max_missing)
    return Dataset(
        source, options, by, labels, features, values, design, units, unit_name, max_missing
    )


def rows_named(
    source: Source, labels: Mapping[str, np.ndarray], by: str, names: Names
) -> np.ndarray:
    """Return which rows match any of the names: groups, or other labels as ``day=1``."""
    rows, groups = np.zeros(len(labels[by]), bool), set(labels[by].tolist())
    for text in map(tidy, listed(names)):
        for part in [text] if text in groups else filter(None, map(tidy, text.split(","))):
            column, label = by, part
            if "=" in part and part not in groups:
                column, label = map(tidy, part.split("=", 1))
                column = source.column(column)
            if label not in labels[column]:
                remedy = f"The nearest are {nearest(label, labels[column].tolist())}"
                raise InputError(source.name, f"no row has the {column} {label!r}", remedy)
            rows |= labels[column] == label
    return rows


def _chosen_rows(source: Source, by: str, only: Names, values: np.ndarray) -> np.ndarray:
    labels = source.labels
    rows = rows_named(source, labels, by, only) if only else np.ones(len(values), bool)
    unusable = {f"no {by}": labels[by] == "", "no measurements": ~np.isfinite(values).any(axis=1)}
    for reason, is_unusable in unusable.items():
        if names := labels["recording"][rows & is_unusable].tolist():
            source.warn(f"Skipped {counted(len(names), 'row')} with {reason} ({some_of(names)}).")
        rows &= ~is_unusable
    return rows


def _chosen_features(source: Source, options: ClassifyOptions) -> np.ndarray:
    used = _in_set(source, source.features, options.feature_set)
    for name in filter(None, map(tidy, ",".join(listed(options.without)).split(","))):
        used &= ~_in_class(source, source.features, name)
    if not used.any():
        cause = "none of its features is left"
        raise InputError(source.name, cause, "Check --feature-set and --without")
    return used


def _in_set(source: Source, features: list[str], feature_set: PathLike | None) -> np.ndarray:
    members = features if feature_set is None else in_set(features, feature_set, source.warn)
    was_selected_here = discarded_by_selection(source, feature_set, len(members))
    if was_selected_here and _SELECTED_HERE not in source.warnings:
        source.warn(_SELECTED_HERE)
    return np.isin(features, members)


def _in_class(source: Source, features: list[str], name: str) -> np.ndarray:
    members = members_of(class_named(name), features)
    if not members.any():
        source.warn(f"The table has no features of the class {name!r}.")
    return members


def _check_usable_features(source: Source, values: np.ndarray, max_missing: float) -> None:
    total, kept = values.shape[1], len(fit_cleaning(values, max_missing=max_missing).columns)
    cause = f"constant, or missing in over {100 * max_missing:g}% of the rows"
    if not kept:
        remedy = "Check the table, or raise --max-missing"
        raise InputError(source.name, f"every feature is {cause}", remedy)
    if kept < total:
        source.note(f"Dropped {total - kept:,} of {total:,} features as {cause}.")
