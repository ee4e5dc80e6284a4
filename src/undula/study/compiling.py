"""Compile the tracker on all cores, before its first run on a computer."""

import numpy as np

from undula.features import measure
from undula.model.track import POINTS, Track
from undula.model.tracking import Tracking
from undula.posture.kernel import awaits_compilation
from undula.study.execution.jobs import Job


def compiling_jobs(cores: int) -> list[Job]:
    """Return the jobs that compile the tracker; none if that is done, or cannot be shared out.

    Otherwise every worker would compile every kernel, one after another.
    """
    from undula.tracking.detection.tracing import trace_midlines

    if cores < 2 or not awaits_compilation(trace_midlines):
        return []
    from undula.tracking.compiling import PARTS

    return [
        Job(f"compiling {number}", "the tracker", part, seconds=seconds)
        for number, (part, seconds) in enumerate((PARTS | {_measure: 2}).items())
    ]


def _measure() -> None:
    """Measure a straight worm that lacks one midline, which calls the kernels of the features."""
    frames = np.arange(20)
    track = Track.blank(1, frames, frames / 10)
    track.midline[frames != 10] = np.linspace([0, 0], [100, 0], POINTS)
    track.width[:], track.centroid[:] = 8, (50, 0)
    measure(Tracking(tracks=[track], time_s=track.time_s).on_plate(None), fps=10)
