"""Files of midlines from tangent angles."""

from pathlib import Path

import numpy as np

from undula.io.tabular.csv_files import encode_numbers
from undula.model.track import POINTS, Flag
from undula.posture.angles import midline_from


def write_midlines(path: Path, angles: np.ndarray) -> None:
    """Write the midlines, 1 mm long, of a worm whose place is unknown."""
    points = [f"{axis}{point}_um" for axis in "xy" for point in range(POINTS)]
    rows = encode_numbers((1000 * midline_from(angles)).transpose(0, 2, 1).round(3))
    lines = (b"%d,0,%d,%s" % (at, Flag.POSITION_UNKNOWN, row) for at, row in enumerate(rows))
    path.write_bytes(b"\n".join([",".join(["frame", "track", "flags", *points]).encode(), *lines]))
