"""Opening any recording as frames."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import av

from undula.io.microscope.files import open_microscope
from undula.io.names import (
    IMAGE_SUFFIXES,
    LIVE_SUFFIX,
    LIVE_VIDEO_SUFFIX,
    MICROSCOPE_SUFFIXES,
    TIFF_SUFFIXES,
    is_hidden,
    numbered_sequences,
    stage_files,
    store_chunks,
)
from undula.io.sources import live_run_of
from undula.io.stored.live_video import LiveVideo
from undula.io.trackers import formats
from undula.io.trackers.worm_tracker import StageVideo
from undula.io.video.frames import FileFrames, JoinedFrames
from undula.io.video.images import ImageSequence
from undula.io.video.tiff import count_pages
from undula.io.video.video_file import Video
from undula.model.errors import InputError
from undula.model.frames import Frame

# A little over the usual distance between the keyframes of H.264.
_MAX_SKIPPED = 300


def open_frames(
    path: str | os.PathLike[str] | Sequence[Path],
    *,
    position: str = "",
    channel: str | int | None = None,
    z_plane: int | None = None,
) -> FileFrames:
    """Open a recording for streaming.

    Parameters
    ----------
    path
        A video, a TIFF stack, one image, a folder that holds one numbered sequence, the
        images of a sequence or the parts of a video in order, a Tierpsy masked video, a
        Loopbio store's folder, or a live run that kept its video. Also an ND2, CZI or LIF file.
    position, channel, z_plane
        Which images to take from a microscope file that has several: a position's name, a
        channel's name or number, and the number of a z plane. Numbers start at 1.

    Returns
    -------
    FileFrames
        Iterating over it yields each `Frame`, with its ``index``, ``time_s`` and grey ``image``.
        ``fps`` and ``um_per_px`` are None unless the file states them.

    Examples
    --------
    >>> import tifffile
    >>> _ = tifffile.imwrite("stack.tif", np.full((5, 48, 64), 200, np.uint8))
    >>> [frame.image.shape for frame in undula.open_frames("stack.tif")][:2]
    [(48, 64), (48, 64)]
    """
    files = _files(Path(path)) if isinstance(path, str | os.PathLike) else list(path)
    suffix = files[0].suffix.lower()
    if len(files) == 1 and files[0].stat().st_size == 0:
        raise InputError(files[0], "the file is empty", "Copy it again from its source")
    is_stack = suffix in TIFF_SUFFIXES and (len(files) == 1 or count_pages(files[0]) > 1)
    if is_stack or suffix in MICROSCOPE_SUFFIXES:
        return open_microscope(files, position, channel, z_plane)
    if suffix in IMAGE_SUFFIXES:
        return ImageSequence(files)
    if suffix in formats.SUFFIXES:
        found = formats.recognise(files[0])
        if found.open_frames is None:
            cause = f"it is a {found.name}, which holds no images"
            raise InputError(files[0], cause, "Give the video instead")
        return found.open_frames(files[0])
    if suffix == LIVE_SUFFIX or live_run_of(files[0]):
        return _open_live(files[0])
    if len(files) > 1:
        return JoinedFrames([*map(Video, files)])
    if any(stage_files(files[0])):
        return StageVideo(Video(files[0]))
    return Video(files[0])


def _open_live(path: Path) -> FileFrames:
    video, run = path.with_suffix(LIVE_VIDEO_SUFFIX), path.with_suffix(LIVE_SUFFIX)
    if not video.is_file():
        raise InputError(path, "this live run has no video", "To keep one, follow with --video")
    return LiveVideo(video, run, every_frame=path == run)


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


def frames_near(frames: FileFrames, index: int) -> Iterator[Frame]:
    """Yield frames from about `index` on; from an earlier one, if that one is slow to reach.

    Unlike `FileFrames.starting_at` this never lists a video's frames, so their indices come from
    their times. A stage's log is not applied, because aligning it takes a full pass.
    """
    frames = frames.video if isinstance(frames, StageVideo) else frames
    if not isinstance(frames, Video) and frames.seekable_count:
        return frames.starting_at(min(index, frames.seekable_count - 1))
    if isinstance(frames, Video) and index:
        later = _frames_by_time(frames, index)
        first = next(later, None)
        if first is not None:
            return chain([first], later)
    return islice(frames, min(index, _MAX_SKIPPED), None)


def _frames_by_time(frames: Video, index: int) -> Iterator[Frame]:
    """Yield nothing if the file has no clock to seek by."""
    with frames.open() as decoder, suppress(av.FFmpegError):
        if not (frames.fps and decoder.has_clock):
            return
        origin = decoder.stream.start_time or 0
        decoder.seek(origin + int(index / frames.fps / decoder.seconds(1)))
        for skipped, (frame, stamp_s) in enumerate(decoder.timed()):
            if stamp_s is None:
                return
            time_s = stamp_s - decoder.seconds(origin)
            reached = round(time_s * frames.fps)
            if reached >= index or skipped >= _MAX_SKIPPED:
                yield Frame(reached, time_s, decoder.grey(frame))
