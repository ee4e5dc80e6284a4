"""From a source of profiles to what a classifier needs: rows, features, and what stays together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from undula.analyses.classify.feature_classes import CLASS_NAMES, members_of
from undula.analyses.classify.options import ClassifyOptions
from undula.io.tabular.named_rows import letters, tidy
from undula.model.errors import InputError, UndulaError
from undula.model.wording import counted, nearest, some_of
from undula.stats.classifiers.folds import learnable, make_folds
from undula.stats.design import Design
from undula.stats.exclusions import copies
from undula.stats.grouping import codes, linked
from undula.study.profiles.chosen_features import (
    discarded_by_selection,
    in_set,
)
from undula.study.profiles.source import Source

MAX_GROUPS = 2000

_MOST_HELD_SINGLY = 10


@dataclass(frozen=True, eq=False)
class Split:
    """Each row's fold, and the units that the folds keep whole."""

    folds: np.ndarray
    units: np.ndarray


@dataclass(frozen=True, eq=False)
class Problem:
    """The rows and features to classify. `unit` names the `units`, if they are more than rows."""

    source: Source
    by: str
    labels: dict[str, np.ndarray]
    names: list[str]
    values: np.ndarray
    design: Design
    units: np.ndarray
    unit: str

    @property
    def truth(self) -> np.ndarray:
        """Each row's group."""
        return self.design.groups

    def random_split(self, options: ClassifyOptions) -> Split:
        """Return stratified folds."""
        folds = make_folds(
            self.truth, units=self.units, count=options.folds or 5, seed=options.seed
        )
        if len(set(self.truth[learnable(self.truth, folds)])) < 2:
            cause = f"fewer than two groups have more than one {self.unit or 'replicate'}"
            remedy = "Add replicates, or check --by"
            if self.unit:
                cause += f", so a group cannot be told from its {self.unit}"
                remedy = "Add replicates. If the rows are independent, name them with --unit"
            raise InputError(self.source.name, cause, remedy)
        return Split(folds, self.units)

    def held_split(self, column: str, options: ClassifyOptions) -> Split:
        """Return folds of whole values of a label. Rows without one count as a further value."""
        own = codes(self.labels.get(column, self.design.days))  # blocks may have several columns
        units = linked(own, self.units)
        count = int(units.max()) + 1
        count = options.folds or (count if count <= _MOST_HELD_SINGLY else 5)
        folds = make_folds(self.truth, units=units, count=count, seed=options.seed)
        if len(set(self.truth[learnable(self.truth, folds)])) > 1:
            return Split(folds, units)
        if not own.any():
            cause = f"every row has the same {column}"
        elif not units.any():
            cause = f"each {column} shares some {self.unit} with another, so none can be held out"
        else:
            cause = f"fewer than two groups have more than one {column}"
            cause += f", so a difference in {self.by} cannot be told from one in {column}"
        raise InputError(self.source.name, cause, "Leave out --hold-out, or give another label")

    def rows_of(self, typed: Sequence[str]) -> np.ndarray:
        """Return which rows are in any of the groups that the user typed."""
        return _rows_of(self.source, self.labels, self.by, typed)

    def features_of(self, typed: str | Path) -> np.ndarray:
        """Return which features are in a set or file, or outside a class, as ``no-signed``."""
        if isinstance(typed, str) and typed.startswith("no-") and not Path(typed).is_file():
            used = ~_members(self.source, self.names, typed.removeprefix("no-"))
        else:
            used = np.isin(self.names, in_set(self.names, typed, self.source.doubt))
            _check_fresh(self.source, typed, int(used.sum()))
        if not used.any():
            remedy = "Measure them first with `undula features --feature-set`, or change --curve"
            raise InputError(self.source.name, f"{typed} leaves it no features", remedy)
        return used


def pose(source: Source, by: str, options: ClassifyOptions) -> Problem:
    """Choose the rows and features, and find which rows are related."""
    labels, names, doubt = source.labels, source.features, source.doubt
    columns = _features(source, options)
    values = source.values if columns.all() else source.values.compress(columns, axis=1)
    rows = np.ones(len(values), bool)
    if options.only:
        rows = _rows_of(source, labels, by, options.only)
    for reason, lacking in (
        (f"no {by}", labels[by] == ""),
        ("no measurements", ~np.isfinite(values).any(axis=1)),
    ):
        if (lost := rows & lacking).any():
            which = some_of(labels["recording"][lost].tolist())
            doubt(f"Left out: {counted(int(lost.sum()), 'row')} with {reason} ({which}).")
            rows = rows & ~lacking
    labels = {name: own[rows] for name, own in labels.items()}
    values, groups = values if rows.all() else values[rows], len(np.unique(labels[by]))
    if not 2 <= groups <= MAX_GROUPS:
        cause = f"`{by}` gives {counted(groups, 'group')} with measurements"
        raise InputError(source.name, cause, f"Give --by a label with 2 to {MAX_GROUPS:,} groups")

    design = source.design(
        by, source.values if rows.all() else source.values[rows], unit=options.unit, rows=rows
    )
    units = design.units
    unit = design.unit_name if units.max() + 1 < len(units) else ""
    if (copied := copies(values)).max() + 1 < len(copied):
        doubt(
            "Some rows of different groups have the very same measurements. They are kept on one "
            "side of every split."
        )
        units, unit = linked(units, copied), unit or "set of identical rows"
    kept = np.array(names, object)[columns]
    if not (is_comparable := source.comparable(kept.tolist(), design, rows)).all():
        kept, values = kept[is_comparable], values.compress(is_comparable, axis=1)
    return Problem(source, by, labels, kept.tolist(), values, design, units, unit)


def _rows_of(
    source: Source, labels: Mapping[str, np.ndarray], by: str, typed: Sequence[str]
) -> np.ndarray:
    rows, groups = np.zeros(len(labels[by]), bool), set(labels[by].tolist())
    for text in map(tidy, typed):
        for part in [text] if text in groups else filter(None, map(tidy, text.split(","))):
            column, label = by, part
            if "=" in part and part not in groups:
                column, label = map(tidy, part.split("=", 1))
                column = source.column(column)
            cells = labels[column]
            if not (found := cells == label).any():
                remedy = f"The nearest are {nearest(label, cells.tolist())}"
                raise InputError(source.name, f"no row has the {column} {label!r}", remedy)
            rows |= found
    return rows


def _features(source: Source, options: ClassifyOptions) -> np.ndarray:
    """Return which of the measurements to use."""
    names, used = source.features, np.ones(len(source.features), bool)
    if options.feature_set is not None:
        used = np.isin(names, in_set(names, options.feature_set, source.doubt))
    _check_fresh(source, options.feature_set, int(used.sum()))
    for typed in filter(None, map(tidy, ",".join(options.without).split(","))):
        used &= ~_members(source, names, typed)
    if not used.any():
        cause = "none of its features is left"
        raise InputError(source.name, cause, "Check --feature-set and --without")
    return used


def _check_fresh(source: Source, feature_set: str | Path | None, kept: int) -> None:
    text = (
        "These features were selected on this study. If that was on the same replicates, "
        "their accuracy is too high."
    )
    if text not in source.doubts and discarded_by_selection(source, feature_set, kept):
        source.doubt(text)


def _members(source: Source, names: list[str], typed: str) -> np.ndarray:
    spellings = {letters(name): name for name in CLASS_NAMES} | {"normalized": "normalised"}
    if letters(typed) not in spellings:
        classes = ", ".join(CLASS_NAMES)
        raise UndulaError(f"No class of features is called {typed!r}. Give any of {classes}.")
    members = members_of(spellings[letters(typed)], names)
    if not members.any():
        source.doubt(f"The table has no features of the class {typed!r}.")
    return members
