"""Options that several commands share, so that each has one name and one description."""

from dataclasses import dataclass

from undula.model.options import Options, PathLike, option
from undula.study.progress import Progress


@dataclass(frozen=True, kw_only=True)
class ProgressOptions(Options):
    """For a command that reports what it is doing."""

    progress: Progress | None = option(
        None,
        "Receives notes, warnings and progress. By default they go to the logger `undula`.",
        python_only=True,
    )


@dataclass(frozen=True, kw_only=True)
class JobOptions(ProgressOptions):
    """For a command that can use several cores."""

    jobs: int | None = option(None, "How many cores to use. By default, all.", low=1)


@dataclass(frozen=True, kw_only=True)
class ClusterOptions(JobOptions):
    """For a command whose work on recordings can be spread over a cluster."""

    cluster: str | None = option(
        None,
        "slurm, pbs or sge, for up to --jobs workers (50 by default); a Dask scheduler's address "
        "or file; or array, in a job array.",
    )


@dataclass(frozen=True, kw_only=True)
class SeedOptions(Options):
    """For a command that draws random numbers."""

    seed: int = option(0, "The same seed gives the same result.", low=0, high=2**32 - 1)


@dataclass(frozen=True, kw_only=True)
class LabelOptions(Options):
    """The labels of recordings."""

    sheet: PathLike | None = option(
        None,
        "A .csv or .xlsx with a file column and any labels. By default the one last given, or "
        "study.csv in the results folder.",
        group="Study",
    )


@dataclass(frozen=True, kw_only=True)
class SheetOptions(LabelOptions):
    """The labels and the frame rate of recordings."""

    fps: float | None = option(
        None,
        "Frames per second, in place of the sheet's and the file's own.",
        low=1e-6,
        high=1e6,
        group="Study",
    )


@dataclass(frozen=True, kw_only=True)
class ScaleOptions(Options):
    """The scale of recordings."""

    um_per_px: float | None = option(
        None,
        "Micrometres per pixel. Without a scale, lengths are in pixels.",
        low=1e-6,
        high=1e6,
        group="Study",
    )


@dataclass(frozen=True, kw_only=True)
class ControlOptions(Options):
    """The control group."""

    control: str | None = option(
        None,
        "The control group, as N2 or strain=N2. By default, the one that the results folder has.",
        group="Study",
    )
