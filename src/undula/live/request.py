"""What the user asks of a run, checked before any device is opened."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal, get_args

from undula.io.stored.results_folder import ResultsFolder
from undula.io.tabular.sheet import COLUMNS, parse_stimuli
from undula.live.table import has_rows_of
from undula.model.checks import require_one_of, require_within
from undula.model.errors import InputError, UndulaError
from undula.model.recording import VentralSide
from undula.model.tracking import Overrides
from undula.study.labelling import sheet_in_force

Schedule = tuple[tuple[float, float], ...]
Method = Literal["default", "paper"]

LONGEST_S = 86_400.0

_NOT_LABELS = ("file", "filename", "files", "recording", "well", "stimuli", "fps", "um_per_px")
_NAME = re.compile(r"(?!(?i:con|prn|aux|nul|com\d|lpt\d)\Z)\w([\w -]{0,30}\w)?")


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `follow` that a run needs, with its name and its labels settled."""

    name: str
    labels: dict[str, str]
    duration_s: float
    wait_s: float
    stimuli: Schedule
    method: Method
    overrides: Overrides
    video: bool
    lossless: bool

    def __post_init__(self) -> None:
        require_within("--duration", self.duration_s, 0.1, LONGEST_S)
        require_within("--wait-s", self.wait_s, 0, LONGEST_S)
        require_one_of("--method", self.method, get_args(Method))
        free_s = 0.0
        for start, end in self.stimuli:
            if not free_s <= start < end <= self.duration_s:
                raise UndulaError(
                    f"The stimulus {start:g}-{end:g} does not fit. Stimuli must end after they "
                    f"start, not overlap, and lie within the --duration of {self.duration_s:g} s."
                )
            free_s = end


def run_name(folder: ResultsFolder, name: str | None, labels: Mapping[str, str]) -> str:
    """Return a name that is new to the folder, whatever its letter case.

    A run that was deleted leaves rows in the sheet and in ``live.csv``, which a new run must not
    take for its own.
    """
    paths = [*folder.recordings.glob("*"), *(folder.path / "live").glob("*")]
    sheet = sheet_in_force(folder, folder.read_settings(may_be_new=True), None)
    taken = {each.casefold() for path in paths for each in (path.name, path.stem)}
    listed = (
        {PurePosixPath(row.file).stem.casefold(): row for row in sheet.entries} if sheet else {}
    )

    def is_used(each: str) -> bool:
        return each.casefold() in taken or has_rows_of(folder.path / "live.csv", each)

    if name is None:
        names = (f"worm_{number:03}" for number in itertools.count(1))
        return next(each for each in names if each not in listed and not is_used(each))
    if not _NAME.fullmatch(name):
        raise UndulaError(f"--name is {name!r}; give up to 32 letters, digits, spaces, _ and -.")
    if is_used(name):
        raise UndulaError(f"{folder.given} has had a run {name!r} already. Give another --name.")
    # A row that was filled in beforehand is welcome, unless it would overrule what is given now.
    if sheet and (row := listed.get(name.casefold())) and labels.items() - row.labels.items():
        raise UndulaError(
            f"Row {row.line} of {sheet.path} gives {name!r} other labels. Correct that row, leave "
            "out --strain and --label, or give another --name."
        )
    return name


def checked_labels(labels: Mapping[str, object]) -> dict[str, str]:
    """Return labels as a study sheet would give them back."""
    checked = {}
    for given, value in labels.items():
        column, text = " ".join(given.split()), " ".join(str(value).split())
        column = column.lower() if column.lower() in (*COLUMNS, *_NOT_LABELS) else column
        if not column or not text or column in _NOT_LABELS or column in checked:
            raise UndulaError(
                f"The label {given}={value} cannot be used. Give each column once, with a value, "
                f"as day=2, and none of {', '.join(_NOT_LABELS)}."
            )
        if column == "ventral_side":
            require_one_of(column, text, get_args(VentralSide))
        checked[column] = text
    return checked


def schedule_of(stimuli: str | Sequence[tuple[float, float]]) -> Schedule:
    """Return stimuli in order, given as pairs or as in a sheet."""
    if not isinstance(stimuli, str):
        return tuple(sorted((float(start), float(end)) for start, end in stimuli))
    try:
        return parse_stimuli(stimuli)
    except InputError:
        raise UndulaError(
            f"--stimuli is {stimuli!r}; give starts and ends in seconds, as '60-60.5 120-125'."
        ) from None
