"""How large an input may be. Each limit is far above real use; docs/limits.md states them."""

from undula.model.errors import InputError

MAX_PIXELS = 200_000_000
MAX_FRAMES = 20_000_000
MAX_OBJECTS = 100_000
MAX_COLUMNS = 100_000
MAX_CELLS = 2_000_000_000
# Deflate packs at most 1032 to 1, but a dataset that was never written may claim any size.
MAX_HDF5_COMPRESSION = 1100

# Even an empty cell takes a separator, unless its row stops short of the header.
_CELLS_PER_BYTE = 10
_SPARE_CELLS = 10_000_000


def check_frame_size(source: object, width: int, height: int) -> None:
    """Refuse a frame of more than `MAX_PIXELS`."""
    if min(width, height) > 0 and width * height > MAX_PIXELS:
        cause = f"it has a frame of {width:,} by {height:,} pixels, and the limit is {MAX_PIXELS:,}"
        raise InputError(source, cause, "Crop or shrink it; if it is not so large, copy it again")


def check_length(source: object, frames: int) -> None:
    """Refuse a recording of more than `MAX_FRAMES`."""
    if frames > MAX_FRAMES:
        cause = f"it has {frames:,} frames or more, and the limit is {MAX_FRAMES:,}"
        raise InputError(source, cause, "Split it; if it is not so long, copy it again")


def check_objects(source: object, frame: int, objects: int) -> None:
    """Refuse a frame with more than `MAX_OBJECTS`."""
    if objects > MAX_OBJECTS:
        cause = f"frame {frame:,} has {objects:,} objects, and the limit is {MAX_OBJECTS:,}"
        raise InputError(source, cause, "Check that they are worms, and take part of the picture")


def check_table_size(source: object, *, rows: int, columns: int, size_bytes: int) -> None:
    """Refuse a table that is too large, or that would take far more memory than its file."""
    shape = f"it has {rows:,} rows of {columns:,} columns"
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        cause = f"{shape}, and the limit is {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells"
        raise InputError(source, cause, "Split it into smaller tables")
    if rows * columns > _CELLS_PER_BYTE * size_bytes + _SPARE_CELLS:
        cause = f"{shape}, but nearly all the rows are blank or short"
        raise InputError(source, cause, "Delete the blank rows, and check the separators")
