"""Choose the reader for a recording."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from undula.io.foreign import formats
from undula.io.names import (
    IMAGE_SUFFIXES,
    LIVE_SUFFIX,
    LIVE_VIDEO_SUFFIX,
    TIFF_SUFFIXES,
    is_hidden,
    numbered_sequences,
    stage_files,
    store_chunks,
)
from undula.io.sources import live_run_of
from undula.model.errors import InputError

if TYPE_CHECKING:
    from undula.io.footage.file_frames import FileFrames


def open_frames(path: str | os.PathLike[str] | Sequence[Path]) -> FileFrames:
    """Open a recording for streaming.

    Parameters
    ----------
    path
        A video, a TIFF stack, one image, a folder that holds one numbered sequence, the
        images of a sequence or the parts of a film in order, a Tierpsy masked video, a
        Loopbio store's folder, or a live run that was filmed.

    Examples
    --------
    >>> frames = open_frames("plate.mp4")  # doctest: +SKIP
    >>> brightness = [frame.image.mean() for frame in frames]  # doctest: +SKIP
    """
    files = _files(Path(path)) if isinstance(path, str | os.PathLike) else list(path)
    suffix = files[0].suffix.lower()
    if len(files) == 1 and files[0].stat().st_size == 0:
        raise InputError(files[0], "the file is empty", "Copy it again from its source")
    if suffix in TIFF_SUFFIXES:
        from undula.io.footage.tiff import TiffStack, count_pages, joined_stacks

        if len(files) == 1:
            return TiffStack(files[0])
        if count_pages(files[0]) > 1:
            return joined_stacks(files)
    if suffix in IMAGE_SUFFIXES:
        from undula.io.footage.images import ImageSequence

        return ImageSequence(files)
    if suffix in formats.SUFFIXES:
        return _open_foreign(files[0])
    if suffix == LIVE_SUFFIX or live_run_of(files[0]):
        return _open_live(files[0])
    from undula.io.footage.video import Video

    if len(files) > 1:
        from undula.io.footage.joined import JoinedFrames

        return JoinedFrames([*map(Video, files)])
    if any(stage_files(files[0])):
        from undula.io.foreign.worm_tracker import StageVideo

        return StageVideo(Video(files[0]))
    return Video(files[0])


def _open_live(path: Path) -> FileFrames:
    from undula.io.stored.live_video import LiveVideo

    video, run = path.with_suffix(LIVE_VIDEO_SUFFIX), path.with_suffix(LIVE_SUFFIX)
    if not video.is_file():
        raise InputError(path, "this live run has no video", "To keep one, follow with --video")
    return LiveVideo(video, run, every_frame=path == run)


def _open_foreign(path: Path) -> FileFrames:
    kind = formats.recognise(path)
    if kind == formats.MASKED:
        from undula.io.foreign.tierpsy_masked import MaskedVideo

        return MaskedVideo(path)
    if kind == formats.STORE:
        from undula.io.foreign.loopbio import LoopbioStore

        return LoopbioStore(path)
    raise InputError(path, f"it is a {kind}, which holds no images", "Give the video instead")


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(path, "there is no such file or folder", "Check the path")
    if not path.is_dir():
        return [path]
    if (store := path / "metadata.yaml").is_file() and store_chunks(store):
        return [store]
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
