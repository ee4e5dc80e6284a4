"""The groups of a study: each one's mean over independent units, and its test against a control."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from undula.analyses.base import DesignOptions
from undula.model.amounts import in_order
from undula.model.errors import UndulaError
from undula.model.options import Names, option
from undula.model.profiles import GROUPING_LABELS
from undula.model.study import Control
from undula.model.wording import some_of
from undula.stats.contrasts import matching
from undula.stats.design import Design
from undula.stats.feature_tests import MEASURES, FeatureTester
from undula.stats.grouping import codes, means_by, rows_by
from undula.stats.multiple import benjamini_hochberg
from undula.stats.t_tests import has_similar_sizes
from undula.study.labelled_rows import Labelled, listed
from undula.study.options import ControlOptions

MAX_GROUPS = 2000
ALL = "all"
"""The name of the only group of a study that has no groups."""

Labels = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Groups:
    """Rows with the same labels, from `find_groups`.

    Attributes
    ----------
    names, rows, units
        For each group its name, its rows, and the independent unit of each of those, from 0.
    labels
        For each group, its label in the column that is compared, which gives its colour.
    controls
        The index of each group's control, by the group's own index.
    """

    design: Design
    names: list[str]
    labels: list[str]
    rows: list[np.ndarray]
    units: list[np.ndarray]
    controls: dict[int, int]
    warnings: list[str]

    def unit_means(self, index: int, values: np.ndarray) -> np.ndarray:
        """Return the mean of each unit of one group, given `values` for all rows."""
        return means_by(values[self.rows[index]], self.units[index])

    def table(self, values: pd.DataFrame, withheld: np.ndarray | bool = False) -> pd.DataFrame:
        """Return a row per group and column of `values`, with the mean, its interval and its test.

        The columns that are `withheld` are not tested. `q` is corrected over the whole table.
        """
        numbers, parts = values.to_numpy(float), []
        tester = FeatureTester(np.ascontiguousarray(numbers))
        for index, name in enumerate(self.names):
            mean, error, count = mean_and_error(self.unit_means(index, numbers))
            margin = error * stdtrit(count - 1, 0.975)
            part = {"group": name, "feature": values.columns, "n": count, "mean": mean}
            part |= {"low": mean - margin, "high": mean + margin}
            part |= {"control": "", "difference": np.nan, "test": "", "p": np.nan}
            if index in self.controls:
                control = self.controls[index]
                both = np.concatenate([self.rows[index], self.rows[control]])
                arranged = self.design.arrange(both, np.isin(both, self.rows[index]))
                (tested,) = tester([arranged])
                if np.isfinite(tested.p).any() and not has_similar_sizes(arranged):
                    tested = tester.allowing_for_spread(tested, arranged)
                part["control"] = self.names[control]
                part["difference"] = tested.measures[MEASURES.index("difference")]
                part["p"] = np.where(withheld, np.nan, tested.p)
                part["test"] = np.where(np.isnan(part["p"]), "", tested.tests)
            parts.append(pd.DataFrame(part))
        table = pd.concat(parts, ignore_index=True)
        return table.assign(q=benjamini_hochberg(table["p"].to_numpy()))


@dataclass(frozen=True, kw_only=True)
class GroupOptions(DesignOptions, ControlOptions):
    """For an analysis that gives each group's mean, and tests it against any control."""

    by: Names = option(
        (), "The columns of the groups. By default strain, treatment, dose and age.", several=True
    )

    @property
    def by_columns(self) -> list[str]:
        """The names in `by`."""
        return split_names(self.by)

    def groups(
        self, source: Labelled, values: np.ndarray, features: Sequence[str]
    ) -> tuple[np.ndarray, Groups, np.ndarray]:
        """Return the usable rows, their groups, and which `features` must not be tested."""
        control = source.find_control(None, self.control) if self.control else source.control
        if control and control.label not in source.labels.get(control.column, ()):
            source.warn(f"No recording of the control, {control.label}, could be analysed.")
            control = None
        rows = source.usable_rows(values)
        labels = {name: cells[rows] for name, cells in source.labels.items()}
        by, columns = grouping_columns(labels, [*map(source.column, self.by_columns)], control)
        design = source.design(
            by, values[rows], within=columns, block=self.block, unit=self.unit, rows=rows
        )
        groups = find_groups(labels, columns, control, design)
        source.warn(*groups.warnings)
        return rows, groups, ~source.comparable(features, design, rows, needs_some=False)


def with_labels(labels: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Put labels before each row of a table, whose index is the row of those labels."""
    joined = labels.merge(table, left_index=True, right_index=True, suffixes=("_label", ""))
    return joined.reset_index(drop=True)


def split_names(given: Names) -> list[str]:
    """Return the distinct names of an option, in which commas may separate them."""
    names = (name.strip() for name in ",".join(listed(given)).split(","))
    return list(dict.fromkeys(filter(None, names)))


def grouping_columns(
    labels: Labels, by: Sequence[str], control: Control | None
) -> tuple[str, list[str]]:
    """Return the column whose groups are compared, and all those that make the groups."""
    varying = [name for name in GROUPING_LABELS if name in labels and len({*labels[name]}) > 1]
    columns = list(dict.fromkeys([*(by or varying), *([control.column] if control else [])]))
    return control.column if control else next(iter(columns), "strain"), columns


def find_groups(
    labels: Labels, columns: Sequence[str], control: Control | None, design: Design
) -> Groups:
    """Group the rows by `columns` and by the design's conditions.

    A group's control is the one that has the `control`'s label and the group's other labels.
    """
    columns = list(dict.fromkeys([*columns, *design.conditions]))
    code = codes(np.zeros(len(design.groups)), *(_ranks(labels[name]) for name in columns))
    if code.max() >= MAX_GROUPS:
        raise UndulaError(
            f"The labels {', '.join(columns)} make {code.max() + 1:,} groups, and at most "
            f"{MAX_GROUPS:,} can be compared. Name fewer columns with --by."
        )
    units, rows = replace(design, groups=code).units, rows_by(code)
    # A group's first row stands for it, as all its rows have the same labels.
    firsts = np.array([each[0] for each in rows])
    names = [_name(labels, columns, row) for row in firsts]
    controls, uncontrolled, warnings = {}, [], []
    if control:
        is_control = labels[control.column][firsts] == control.label
        for row in firsts[~is_control].tolist():
            levels = {name: labels[name][row] for name in columns if name != control.column}
            found = matching(labels, control.column, firsts[is_control], levels)
            if len(found) == 1 and labels[control.column][row]:
                controls[int(code[row])] = int(code[found[0]])
            else:
                uncontrolled.append(names[code[row]])
        if uncontrolled:
            warnings.append(
                f"These groups have no control ({control.label}) of their own: "
                f"{some_of(uncontrolled)}."
            )
    compared = control.column if control else next(iter(columns), None)
    own = labels[compared][firsts].tolist() if compared else names
    unit_codes = [codes(units[each]) for each in rows]
    return Groups(design, names, own, rows, unit_codes, controls, warnings)


def _ranks(labels: np.ndarray) -> np.ndarray:
    """Number labels in alphabetical order, and amounts such as doses by their value."""
    return pd.Index(in_order(np.unique(labels).tolist())).get_indexer(labels)


def _name(labels: Labels, columns: list[str], row: int) -> str:
    def part(column: str) -> str:
        label = str(labels[column][row])
        if not label:
            return f"{column} not given"
        return label if column in ("strain", "treatment") else f"{column} {label}"

    return " / ".join(map(part, columns)) or ALL


def known_mean(values: np.ndarray) -> np.ndarray:
    """Return the mean of the known values along the first axis."""
    return means_by(values, np.zeros(len(values), int))[0]


def mean_and_error(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean of the known values in each column, its standard error and their count."""
    mean, count = known_mean(values), (~np.isnan(values)).sum(axis=0)
    error = np.sqrt(known_mean((values - mean) ** 2) / np.where(count > 1, count - 1, np.nan))
    return mean, error, count
