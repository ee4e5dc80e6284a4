"""The options of `run` and of its stages."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from undula.model.options import REQUIRED, PathLike, option
from undula.model.tracking import Overrides
from undula.study.feature_options import FeatureOptions
from undula.study.options import (
    ClusterOptions,
    ControlOptions,
    LabelOptions,
    ScaleOptions,
    SheetOptions,
)


@dataclass(frozen=True)
class InputOptions(SheetOptions, ScaleOptions, Overrides):
    """Which recordings to read, and how to track them."""

    inputs: PathLike | Iterable[PathLike] = option(
        (),
        "Videos, microscope files, images, or folders. Optional with a sheet.",
        argument="INPUT",
        several=True,
    )
    _: KW_ONLY
    stills: bool = option(False, "Take each image alone, not as a frame of a sequence.")
    channel: str | int | None = option(
        None, "The channel to track in microscope files, by its name or number.", typed_as=str
    )
    z_plane: int | None = option(None, "The z plane to track in microscope files, from 1.", low=1)


@dataclass(frozen=True)
class TrackOptions(InputOptions, ControlOptions, ClusterOptions):
    """The options of `track`."""

    output: PathLike = option("results", "The results folder.")


@dataclass(frozen=True)
class RunOptions(TrackOptions, FeatureOptions):
    """The options of `run`."""


@dataclass(frozen=True)
class MeasureOptions(SheetOptions, ScaleOptions, ControlOptions, FeatureOptions, ClusterOptions):
    """The options of `measure`."""

    results: Any = option(
        REQUIRED,
        "A results folder. Python also takes a Tracking, or a list or a dict of them.",
        argument="DIR",
        typed_as=Path,
    )
    _: KW_ONLY
    labels: pd.DataFrame | None = option(
        None,
        "For trackings in memory: a row for each, with a study sheet's columns. A `recording` "
        "column names them.",
        python_only=True,
    )


@dataclass(frozen=True)
class ReportOptions(LabelOptions, ControlOptions, ClusterOptions):
    """The options of `write_report`."""

    results: PathLike = option(REQUIRED, "A results folder.", argument="DIR")
