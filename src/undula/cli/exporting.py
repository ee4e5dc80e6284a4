"""``export``."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import undula
from undula.cli import options
from undula.cli.terminal import Terminal, conclude


def export(
    folder: options.Folder,
    /,
    *,
    to: str,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    recording: list[str] | None = None,
    units: Literal["px", "um"] | None = None,
    chunk_frames: int | None = None,
    jobs: options.Jobs = None,
) -> int:
    """Write tracks as a table, WCON or Tierpsy's files, or as a video with the midlines drawn.

    Parameters
    ----------
    to
        csv, a row per track and frame; wcon; tierpsy; or overlay, a video.
    output
        The file to write; for wcon and tierpsy also a folder. A name that ends in .zip gives
        zipped WCON. Except in csv, several recordings get their ids added to the name.
    recording
        Export only the recording with this id. It may be repeated.
    units
        Pixels of the image, or micrometres on the plate: the default where the scale is known.
    chunk_frames
        Split WCON into chunks of this many frames.
    """
    exported = undula.export(
        folder,
        output,
        to=to,
        recordings=recording or (),
        units=units,
        chunk_frames=chunk_frames,
        jobs=jobs,
        progress=Terminal(),
    )
    return conclude(exported.failures, *(("Wrote", path) for path in exported.paths))
