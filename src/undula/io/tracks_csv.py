"""Tracks as CSV: a row per track and frame."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from undula.io.atomic import replacing
from undula.io.cells import encode_numbers, encode_rows
from undula.model.track import POINTS, LengthUnit, Track

_BLOCK_ROWS = 2000


def write_tracks_csv(
    path: Path, recordings: Iterable[tuple[str, list[Track]]], *, unit: LengthUnit
) -> None:
    """Write the tracks of recordings, given with their ids, one recording at a time."""
    points = [f"{axis}{point}_{unit}" for axis in "xy" for point in range(POINTS)]
    header = ["recording", "track", "frame", "time_s", f"x_{unit}", f"y_{unit}", "flags", *points]
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(",".join(header).encode() + b"\n")
        for id, tracks in recordings:
            (name,) = encode_rows([[id]])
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
