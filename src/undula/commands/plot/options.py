"""The options of `plot`."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import pandas as pd

from undula.analyses.base import DesignOptions, ProfileOptions
from undula.model.errors import InputError, UndulaError
from undula.model.options import REQUIRED, Names, PathLike, option
from undula.model.profiles import Profiles
from undula.model.wording import flag
from undula.report.charts import COLUMN_MM
from undula.study.analysis_views import Analysed
from undula.study.results import Results

_FORMATS = ("pdf", "svg", "png")
_WIDTHS_MM = (40, 300)


@dataclass(frozen=True)
class PlotOptions(ProfileOptions, DesignOptions):
    """The options of `plot`."""

    source: PathLike | Results | Profiles | pd.DataFrame | Analysed = option(
        REQUIRED, "A results folder, or any table.", argument="SOURCE"
    )
    output: PathLike | None = option(None, "The file to write: .pdf, .svg or .png.")
    _: KW_ONLY
    feature: str | None = option(None, "The measurement to draw, with a dot for each replicate.")
    by: str | None = option(
        None,
        "The column of the groups. By default the first of strain, treatment, dose and age that "
        "varies.",
        is_column=True,
    )
    split: Names = option(
        (),
        "A column whose labels are drawn apart within each group. By default, any that compare "
        "would keep apart; none pools them.",
        is_column=True,
    )
    control: str | None = option(None, "The group to draw first. By default, the study's control.")
    figure: str | None = option(None, "The title of a figure of the report, in place of --feature.")
    width: str | float | None = option(
        None,
        "single (89 mm), double (183 mm) or a number of millimetres. By default single, unless a "
        "heat map or network has too many names for that.",
        group="Appearance",
    )
    axis_title: str | None = option(
        None, "Your own words and unit for the axis of --feature.", group="Appearance"
    )
    bare: bool = option(
        False, "Leave out the title above the figure and the note below it.", group="Appearance"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.feature) == bool(self.figure):
            raise UndulaError("Give either --feature NAME or --figure TITLE.")
        for name in ("by", "split", "control", "axis_title"):
            if self.figure and getattr(self, name):
                raise UndulaError(f"{flag(name)} goes with --feature, and not with --figure.")
        if self.output is not None and self.format not in _FORMATS:
            remedy = "Give a name that ends in .pdf, .svg or .png"
            raise InputError(Path(self.output), "it is not the name of a figure's file", remedy)
        if self.width is not None:
            millimetres(self.width)

    @property
    def format(self) -> str:
        """The output's suffix, without its dot."""
        return Path(self.output or "").suffix[1:].lower()

    @property
    def writes(self) -> bool:
        """A figure needs no results folder of its own."""
        return False


def millimetres(width: str | float) -> float:
    """Return the width that the option stands for."""
    text = str(width).lower().removesuffix("mm").strip()
    number = COLUMN_MM.get(text) or pd.to_numeric(text, errors="coerce")
    low, high = _WIDTHS_MM
    if not low <= number <= high:
        raise UndulaError(f"--width is {width!r}; give single, double or {low} to {high} (mm).")
    return float(number)
