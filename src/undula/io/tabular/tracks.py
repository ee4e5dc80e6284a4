"""Tracks as a table with a row per track and frame: a data frame, or CSV."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from undula.io.atomic import replacing
from undula.io.tabular.csv_files import byte_order_mark, encode_numbers, encode_rows
from undula.model.track import POINTS, LengthUnit, Track

if TYPE_CHECKING:
    import pandas as pd


def tracks_frame(tracks: Sequence[Track], *, points: bool = False) -> pd.DataFrame:
    """Return a row per track and frame, with the columns of ``export --to csv``.

    Parameters
    ----------
    points
        Give a row per point of each midline instead: ``point`` (0 is the head), x, y and width.
    """
    import pandas as pd

    tracks = tracks or [Track.blank(0, np.empty(0, int), np.empty(0))]
    unit = tracks[0].unit

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(track, name) for track in tracks])

    midline = joined("midline")
    columns = {
        "track": np.repeat([track.id for track in tracks], list(map(len, tracks))),
        "frame": joined("frame"),
        "time_s": joined("time_s"),
    }
    if points:
        has_midline = ~np.isnan(midline[:, 0, 0])
        columns = {name: np.repeat(values[has_midline], POINTS) for name, values in columns.items()}
        columns["point"] = np.tile(np.arange(POINTS), has_midline.sum())
        columns[f"x_{unit}"], columns[f"y_{unit}"] = midline[has_midline].reshape(-1, 2).T
        columns[f"width_{unit}"] = joined("width")[has_midline].ravel()
        return pd.DataFrame(columns)
    columns[f"x_{unit}"], columns[f"y_{unit}"] = joined("centroid").T
    columns["flags"] = joined("flags")
    for axis, name in enumerate("xy"):
        columns |= {f"{name}{point}_{unit}": midline[:, point, axis] for point in range(POINTS)}
    return pd.DataFrame(columns)


_BLOCK_ROWS = 2000
_KEYS = ("recording", "track", "frame", "time_s")


def is_tracks_csv(path: Path) -> bool:
    """Return whether a file starts as `write_tracks_csv` starts one."""
    with path.open("rb") as file:
        return ",".join(_KEYS).encode() in file.read(40)


def write_tracks_csv(
    path: Path, ids: Sequence[str], recordings: Iterable[list[Track]], *, unit: LengthUnit
) -> None:
    """Write the tracks of the recordings with these `ids`, holding one recording at a time."""
    points = [f"{axis}{point}_{unit}" for axis in "xy" for point in range(POINTS)]
    header = [*_KEYS, f"x_{unit}", f"y_{unit}", "flags", *points]
    names = encode_rows([id] for id in ids)
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(byte_order_mark(names) + ",".join(header).encode() + b"\n")
        for name, tracks in zip(names, recordings, strict=True):
            for track in tracks:
                file.writelines(_blocks(name, track))


def _blocks(name: bytes, track: Track) -> Iterator[bytes]:
    for start in range(0, len(track), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        count = len(track.frame[rows])
        columns = (
            [b"%s,%d" % (name, track.id)] * count,
            encode_numbers(track.frame[rows]),
            encode_numbers(track.time_s[rows].round(6)),
            encode_numbers(track.centroid[rows].round(3)),
            encode_numbers(track.flags[rows]),
            encode_numbers(track.midline[rows].transpose(0, 2, 1).round(3)),
        )
        yield b"\n".join(map(b",".join, zip(*columns, strict=True))) + b"\n"
