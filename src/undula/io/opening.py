"""Choose the reader for a recording."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from undula.io.names import IMAGE_SUFFIXES, TIFF_SUFFIXES, is_hidden, numbered_sequences
from undula.model.errors import InputError

if TYPE_CHECKING:
    from undula.io.file_frames import FileFrames


def open_frames(path: str | os.PathLike[str] | Sequence[Path]) -> FileFrames:
    """Open a recording for streaming.

    Parameters
    ----------
    path
        A video, a TIFF stack, one image, a folder that holds one numbered sequence, or the
        images of a sequence in order.

    Examples
    --------
    >>> frames = open_frames("plate.mp4")  # doctest: +SKIP
    >>> brightness = [frame.image.mean() for frame in frames]  # doctest: +SKIP
    """
    files = _files(Path(path)) if isinstance(path, str | os.PathLike) else list(path)
    suffix = files[0].suffix.lower()
    if len(files) == 1 and files[0].stat().st_size == 0:
        raise InputError(files[0], "the file is empty", "Copy it again from its source")
    if len(files) == 1 and suffix in TIFF_SUFFIXES:
        from undula.io.tiff import TiffStack

        return TiffStack(files[0])
    if suffix in IMAGE_SUFFIXES:
        from undula.io.images import ImageSequence

        return ImageSequence(files)
    from undula.io.video import Video

    return Video(files[0])


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(path, "there is no such file or folder", "Check the path")
    if not path.is_dir():
        return [path]
    sequences = numbered_sequences(
        file
        for file in path.iterdir()
        if file.suffix.lower() in IMAGE_SUFFIXES
        if not is_hidden(file.name)
    )
    longer = [sequence for sequence in sequences if len(sequence) > 1] or sequences
    if len(longer) != 1:
        raise InputError(
            path,
            f"the folder holds {len(longer)} image sequences, not one",
            "Name a video, or a folder with one numbered sequence",
        )
    return longer[0]
