"""Options that several commands share, so that each has one name and one description."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from undula.study.execution.cluster import cluster as on_cluster
from undula.study.feature_options import FeatureOptions

_STUDY = Group("Study", sort_key=1)
_FEATURES = Group("Features", sort_key=2)
_TRACKER = Group("In place of what the tracker infers", sort_key=3)
_SOURCE = Group("Reading the source", sort_key=4)

Inputs = Annotated[
    Path,
    Parameter(name="INPUT", help="Videos, TIFF stacks, images, or folders. Optional with a sheet."),
]
Folder = Annotated[Path, Parameter(name="DIR", help="A results folder.")]
Output = Annotated[Path, Parameter(name=["--output", "-o"], help="The results folder.")]
Jobs = Annotated[int | None, Parameter(help="Cores to use. By default, all.")]
Seed = Annotated[int, Parameter(help="The same seed gives the same result.")]
Cluster = Annotated[
    str | None,
    Parameter(
        help="slurm, pbs or sge, for up to --jobs workers (50 by default); a Dask scheduler's "
        "address or file; or array, in a job array."
    ),
]
Stills = Annotated[bool, Parameter(help="Take each image alone, not as a frame of a sequence.")]

Sheet = Annotated[
    Path | None,
    Parameter(group=_STUDY, help="A .csv or .xlsx with a file column and any labels."),
]
Control = Annotated[
    str | None, Parameter(group=_STUDY, help="The group to test against, as N2 or strain=N2.")
]
Fps = Annotated[
    float | None, Parameter(group=_STUDY, help="Frames per second, in place of the file's own.")
]
UmPerPx = Annotated[
    float | None,
    Parameter(group=_STUDY, help="Micrometres per pixel. Without a scale, lengths are in pixels."),
]

Names = Annotated[tuple[str, ...], Parameter(show_default=False, consume_multiple=False)]
Source = Annotated[
    Path, Parameter(name="SOURCE", help="A results folder, or any table with a row per replicate.")
]
AnalysisOutput = Annotated[
    Path | None, Parameter(name=["--output", "-o"], help="Where to write, if SOURCE is a table.")
]
Tables = Annotated[
    Names,
    Parameter(group=_SOURCE, help="features, motifs or embeddings. By default, all there are."),
]
LabelSheet = Annotated[
    Path | None, Parameter(group=_SOURCE, help="A .csv or .xlsx with more labels.")
]
Labels = Annotated[
    Names, Parameter(group=_SOURCE, help="A column that is a label, not a measurement.")
]
Measurements = Annotated[
    Names, Parameter(group=_SOURCE, help="A column that is a measurement after all.")
]

Polarity = Annotated[
    Literal["dark", "bright"] | None,
    Parameter(group=_TRACKER, help="Whether worms are darker or brighter than the plate."),
]
WormLengthPx = Annotated[
    float | None, Parameter(group=_TRACKER, help="The length of a typical worm, in pixels.")
]
Threshold = Annotated[
    float | None,
    Parameter(group=_TRACKER, help="The share of a worm's contrast that is noticed, 0 to 1."),
]
Wells = Annotated[
    str | None,
    Parameter(group=_TRACKER, help="The rows and columns of wells in view, as 4x6; 1x1 for none."),
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Footage:
    """How to read and track recordings, under the names that the Python functions take."""

    stills: Stills = False
    sheet: Sheet = None
    fps: Fps = None
    um_per_px: UmPerPx = None
    polarity: Polarity = None
    worm_length_px: WormLengthPx = None
    threshold: Threshold = None
    wells: Wells = None


Features = Annotated[FeatureOptions, Parameter(name="*", group=_FEATURES)]
USUAL_FOOTAGE, USUAL_FEATURES = Footage(), FeatureOptions()


def spreading(command: Callable[..., int]) -> Callable[..., int]:
    """Give a command that has ``--jobs`` the option ``--cluster``."""

    @wraps(command)
    def spread(*arguments: Any, cluster: str | None = None, **keywords: Any) -> int:
        with on_cluster(cluster, jobs=keywords.get("jobs")):
            return command(*arguments, **keywords)

    signature, kind = inspect.signature(command), inspect.Parameter.KEYWORD_ONLY
    added = inspect.Parameter("cluster", kind, default=None, annotation=Cluster)
    vars(spread)["__signature__"] = signature.replace(
        parameters=[*signature.parameters.values(), added]
    )
    spread.__annotations__ = command.__annotations__ | {"cluster": Cluster}
    return spread
