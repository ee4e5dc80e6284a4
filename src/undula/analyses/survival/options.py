"""The options of `survival`."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

import pandas as pd

from undula.analyses.base import DesignOptions
from undula.analyses.recordings import RecordingOptions
from undula.model.options import REQUIRED, Names, PathLike, option
from undula.stats.multiple import ALPHA
from undula.study.in_memory import InMemoryStudy, Trackings
from undula.study.options import ControlOptions
from undula.study.results import Results

Outcome = Literal["death", "paralysis"]
Counts = Literal["new", "cumulative"]


@dataclass(frozen=True)
class SurvivalSettings(RecordingOptions, DesignOptions, ControlOptions):
    """Which columns to read, and what to compare."""

    source: PathLike | Results | pd.DataFrame | Trackings | InMemoryStudy = option(
        REQUIRED,
        "A table with a row per animal or with counts per plate and time, or a results folder of "
        "single animals that were recorded repeatedly.",
        argument="SOURCE",
    )
    output: PathLike | None = option(
        None, "Where to write, if the source is a table. Only a source in memory needs none."
    )
    _: KW_ONLY
    by: str | None = option(
        None,
        "The column of the groups, each of which gets a curve. By default, the one that has the "
        "control's label, or else the strain or treatment.",
    )
    within: Names = option(
        (),
        "Compare separately at each level of this column. By default, whichever of strain, "
        "treatment and dose vary; none pools them.",
    )
    outcome: Outcome | None = option(
        None, "What to call the event. By default death, unless the table speaks of paralysis."
    )
    corrections: pd.DataFrame | None = option(
        None,
        "Calls to overrule, by `animal`, in place of the folder's survival_corrections.csv.",
        python_only=True,
    )
    alpha: float = option(ALPHA, "The false discovery rate.", above=0, below=1)
    time: str | None = option(
        None, "The column of times or ages, if its name does not say.", group="Reading the source"
    )
    event: str | None = option(
        None,
        "The column that has 1 for an animal that died, or counts of the dead.",
        group="Reading the source",
    )
    censored: str | None = option(
        None,
        "The column that has 1 for an animal that was censored, or counts of those.",
        group="Reading the source",
    )
    counts: Counts | None = option(
        None,
        "Whether counts of the dead are of those found at each check, or of all so far.",
        group="Reading the source",
    )
