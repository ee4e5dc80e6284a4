"""How every analysis reads what the user typed for a column, a control, a block or a unit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from undula.io.tabular.cell_text import letters, tidy
from undula.io.tabular.column_roles import MEANINGS, columns_meaning
from undula.model.amounts import in_order
from undula.model.errors import InputError, UndulaError
from undula.model.options import Names
from undula.model.study import Control, find_control
from undula.model.wording import nearest
from undula.stats.design import NONE, Design
from undula.stats.design_reading import read_design
from undula.stats.exclusions import excluded_rows
from undula.stats.filming import unequal_filming
from undula.study.filming import Filming, affected, aspect_of, warning_of
from undula.study.progress import Progress


def listed(names: Names) -> list[str]:
    """Return one name or several as a list, and a lone ``None`` in any case as `NONE`."""
    found = [names] if isinstance(names, str) else list(names)
    return [NONE] if [*map(letters, found)] == [NONE] else found


@dataclass(eq=False, kw_only=True)
class Labelled:
    """Rows with labels, and what has been said about them.

    Attributes
    ----------
    name
        What errors call them.
    labels
        Text columns by name.
    control
        The control group of a results folder.
    filming
        How each row was recorded, as far as that is known.
    ignored
        The columns that take no part in the design.
    notes, warnings
        What was taken as what, and what the user should check. `progress` has received both.
    """

    name: str
    labels: Mapping[str, np.ndarray]
    progress: Progress
    control: Control | None = None
    filming: Filming = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note(self, *texts: str) -> None:
        """Say what was found or chosen, and keep that for the report."""
        for text in texts:
            self.notes.append(text)
            self.progress.note(text)

    def warn(self, *texts: str) -> None:
        """Say what the user should check, and keep that for the report."""
        for text in texts:
            self.warnings.append(text)
            self.progress.warn(text)

    def column(self, name: str) -> str:
        """Return the label column that the user means, whatever its case and punctuation."""
        if name in self.labels:
            return name
        if alike := [each for each in self.labels if letters(each) == letters(name)]:
            return alike[0]
        remedy = f"The nearest are {nearest(name, self.labels)}; --sheet adds labels"
        if {*self.labels} <= {"recording", "length_unit"}:
            remedy = "Give labels with --sheet"
        raise InputError(self.name, f"it has no label column {name!r}", remedy)

    def columns(self, names: Names) -> list[str]:
        """Return each `column`, or else `NONE` alone."""
        found = listed(names)
        return found if found == [NONE] else [*map(self.column, found)]

    def ignore(self, names: Names) -> None:
        """Leave columns out of the design, and recording conditions out of its check."""
        for name in listed(names):
            if aspect := aspect_of(name):
                self.filming.pop(aspect, None)
            else:
                column = self.column(name)
                if column in self.ignored:  # it also stands under its usual name
                    self.ignored += [each for each in MEANINGS if columns_meaning(each, [column])]
                self.ignored.append(column)

    def find_control(self, by: str | None, text: str | None) -> Control | None:
        """Return the group typed as ``N2`` or ``strain=N2``; or else the folder's, if of `by`."""
        column = None if by is None else self.column(by)
        if text is None:
            known = self.control
            if known is None or column not in (None, known.column):
                return None
            column, text = self.column(known.column), known.label
        label = tidy(str(text))
        if column is None:
            columns = [name for name in self.labels if name != "recording"]
            return find_control([Control(n, own) for n in columns for own in self.groups(n)], label)
        groups = self.groups(column)
        for spelling in (label, label.removeprefix(f"{by}="), label.removeprefix(f"{column}=")):
            if spelling in groups:
                return Control(column, spelling)
        remedy = f"The nearest are {nearest(label, groups)}" if groups else "Fill in that column"
        raise InputError(self.name, f"no row has the control {label!r} as its `{column}`", remedy)

    def groups(self, column: str) -> list[str]:
        """Return the labels of a column: words as they first appear, then amounts by value."""
        return in_order(filter(None, self.labels[column].tolist()))

    def design(
        self,
        by: str,
        values: np.ndarray,
        *,
        within: Names = (),
        block: Names = (),
        unit: str | None = None,
        rows: np.ndarray | slice = slice(None),
    ) -> Design:
        """Return how these `rows`, whose `values` are given, were gathered; see `read_design`."""
        unit, within, blocks = unit and self.column(unit), self.columns(within), self.columns(block)
        ignored = {*self.ignored, *filter(aspect_of, self.labels)} - {by, unit, *within, *blocks}
        labels = {name: own[rows] for name, own in self.labels.items() if name not in ignored}
        design = read_design(labels, by, values, within=within, block=blocks, unit=unit)
        self.note(*design.notes)
        self.warn(*design.warnings)
        return design

    def comparable(
        self,
        features: Sequence[str],
        design: Design,
        rows: np.ndarray | slice,
        *,
        needs_some: bool = True,
    ) -> np.ndarray:
        """Return which features are unaffected by any difference in recording conditions."""
        filming = {name: own[rows] for name, own in self.filming.items()}
        aspects = unequal_filming(filming, design.arrange())
        is_affected = affected(features, aspects)
        if needs_some and is_affected.all():
            raise UndulaError(warning_of("The groups", aspects, is_affected))
        if aspects:
            self.warn(warning_of("The groups", aspects, is_affected))
        return ~is_affected

    def usable_rows(self, values: np.ndarray) -> np.ndarray:
        """Return which rows are neither marked as bad nor copies, and say what is left out."""
        is_excluded, reasons = excluded_rows(self.labels, values)
        self.warn(*reasons)
        return ~is_excluded


def read_for_figures(
    rows: Sequence[Mapping[str, str]], values: np.ndarray, by: str, progress: Progress
) -> tuple[np.ndarray, list[str], Labelled]:
    """Return the rows to draw, the conditions to draw apart, and what was said about them.

    That is for analyses that only describe the groups, which an unclear design need not stop.
    """
    names = dict.fromkeys(name for row in rows for name in row)
    labels = {name: np.array([row.get(name, "") for row in rows]) for name in names}
    study = Labelled(name="the study", labels=labels, progress=progress)
    usable = study.usable_rows(values)
    try:
        conditions = study.design(by, values[usable], rows=usable).conditions
    except UndulaError as error:
        conditions = []
        study.warn(str(error))
    return usable, list(conditions), study
