"""Which reader a microscope file needs, the positions in it, and its frames."""

from collections.abc import Callable, Sequence
from pathlib import Path

from undula.io.microscope.leica import LifFile
from undula.io.microscope.micro_manager import MicroManagerFile
from undula.io.microscope.nikon import Nd2File
from undula.io.microscope.planes import MicroscopeFile, MicroscopeFrames, reading
from undula.io.microscope.tiff_planes import ImageJFile, OmeFile
from undula.io.microscope.zeiss import CziFile
from undula.io.video.frames import FileFrames, JoinedFrames
from undula.io.video.tiff import TiffStack
from undula.model.errors import InputError

_READERS: dict[str, Callable[[Path], MicroscopeFile]] = {
    ".nd2": Nd2File,
    ".czi": CziFile,
    ".lif": LifFile,
}


def _kind(path: Path) -> str:
    return path.suffix[1:].upper() if path.suffix.lower() in _READERS else "a TIFF"


def _described(files: Sequence[Path]) -> MicroscopeFile | None:
    """Return the planes of files that belong together; None if each is a stack of its own."""
    if reader := _READERS.get(files[0].suffix.lower()):
        return reader(files[0]) if len(files) == 1 else None
    stacks = [*map(TiffStack, files)]
    if all(stack.is_micro_manager for stack in stacks):
        file: MicroscopeFile = MicroManagerFile(stacks)
    elif all(stack.ome for stack in stacks):
        file = OmeFile(stacks)
    else:
        return ImageJFile(stacks[0]) if len(stacks) == 1 and stacks[0].imagej else None
    # Separate acquisitions each begin at the first time point again.
    stack_of = {plane[:4]: plane.address[0] for plane in file.planes if len(files) > 1}
    begins_again = stack_of and any(stack_of[each[:4]] != each.address[0] for each in file.planes)
    return None if begins_again else file


def position_names(files: Sequence[Path]) -> list[str]:
    """Return the names of the positions; none if there is only one, or the files are unreadable."""
    try:
        with reading(files[0], _kind(files[0])):
            file = _described(files)
            names = list(file.positions()) if file else []
    except InputError:  # it is reported when the recording is opened
        return []
    return names if len(names) > 1 else []


def open_microscope(
    files: Sequence[Path], position: str, channel: str | int | None, z_plane: int | None
) -> FileFrames:
    """Open a TIFF stack or a maker's own file, or several as the parts of one recording."""
    with reading(files[0], _kind(files[0])):
        if file := _described(files):
            return MicroscopeFrames(file, position, channel, z_plane)
    if len(files) == 1:
        return TiffStack(files[0])
    return JoinedFrames([open_microscope([each], position, channel, z_plane) for each in files])
