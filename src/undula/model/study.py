"""Recordings, and the design that relates them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from undula.model.errors import UndulaError
from undula.model.recording import Recording
from undula.model.wording import nearest


@dataclass(frozen=True)
class Control:
    """The label that marks the control group, and the column that holds it."""

    column: str
    label: str


@dataclass(frozen=True)
class Study:
    """Recordings with their labels, and which of them are controls."""

    recordings: list[Recording]
    control: Control | None = None

    def groups(self) -> Iterator[Control]:
        """Yield each label of each recording and well, with its column."""
        for recording in self.recordings:
            for labels in (recording.labels, *recording.well_labels.values()):
                yield from (Control(column, label) for column, label in labels.items())

    def find_control(self, text: str) -> Control:
        """Return the group that `text` names, as ``N2`` or as ``strain=N2``."""
        return find_control(self.groups(), text)


def find_control(labelled: Iterable[Control], text: str) -> Control:
    """Return the one of these groups that `text` names, as ``N2`` or as ``strain=N2``."""
    groups, text = list(dict.fromkeys(labelled)), text.strip()
    if not groups:
        raise UndulaError(
            f"--control is {text!r}, but no recording has labels. "
            "Give a study sheet with --sheet, or fill in study.csv in the results folder."
        )
    matches = [each for each in groups if text in (each.label, f"{each.column}={each.label}")]
    usual = [each for each in matches if each.column in ("strain", "treatment")]
    if len(matches := usual or matches) == 1:
        return matches[0]
    if matches:
        choices = " or ".join(f"{each.column}={each.label}" for each in matches)
        raise UndulaError(f"--control {text!r} is a label in several columns. Give {choices}.")
    known = [f"{each.column}={each.label}" if "=" in text else each.label for each in groups]
    raise UndulaError(
        f"--control is {text!r}, but no recording has that label. "
        f"The nearest are {nearest(text, known)}."
    )
