"""A WCON recording as arrays, with a row per animal and time and nothing resampled."""

import base64
import math
import re
from collections import Counter
from dataclasses import dataclass, fields
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from undula.io.trackers.wcon.chunks import Document, documents
from undula.model.errors import InputError

_SHORT_PREFIXES = {"": 1, "c": 1e-2, "m": 1e-3, "n": 1e-9, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_SHORT_PREFIXES |= dict.fromkeys("uµμ", 1e-6)
_LONG_PREFIXES = {"": 1, "centi": 1e-2, "milli": 1e-3, "micro": 1e-6, "nano": 1e-9}
_LONG_PREFIXES |= {"kilo": 1e3, "mega": 1e6, "giga": 1e9}

# Dimension, size, abbreviations and long names. Pixels and frames are Tierpsy's additions.
_KNOWN = (
    ("time", 1, "s sec", "second"),
    ("time", 60, "min", "minute"),
    ("time", 3600, "h hr", "hour"),
    ("time", 86400, "d", "day"),
    ("length", 1000, "m", "metre meter"),
    ("length", 1e-3, "", "micron"),
    ("length", 25.4, "in", "inch inches"),
    ("length", 304.8, "ft", "foot feet"),
    ("pixel", 1, "px", "pixel"),
    ("frame", 1, "", "frame"),
)
_NAMES = {
    prefix + name + plural: (dimension, size * multiple)
    for dimension, size, short, long in _KNOWN
    for names, prefixes, plurals in (
        (short, _SHORT_PREFIXES, [""]),
        (long, _LONG_PREFIXES, ["", "s"]),
    )
    for name in names.split()
    for prefix, multiple in prefixes.items()
    for plural in plurals
} | {"min": ("time", 60)}  # not a milli-inch
_FACTOR = re.compile(r"\s*([^^\s]+)\s*(?:\^\s*([+-]?[0-9]{1,2}))?\s*")


@dataclass(frozen=True)
class Unit:
    """A value in this unit, times `factor`, is in the standard one.

    Attributes
    ----------
    dimension
        Such as ``length``; ``mixed`` for a speed or an area, and empty for a pure number.
    """

    factor: float
    dimension: str


@lru_cache(maxsize=256)
def parse_unit(text: str) -> Unit | None:
    """Return the unit that an expression such as ``0.04*s`` or ``1/mm^2`` means, if any."""
    factor, powers = 1.0, Counter[str]()
    pieces = re.split(r"([*/])", text.strip() or "1")
    for operator, piece in zip(["*", *pieces[1::2]], pieces[::2], strict=True):
        if not (found := _FACTOR.fullmatch(piece)):
            return None
        power = int(found[2] or 1) * (1 if operator == "*" else -1)
        try:
            dimension, size = _NAMES.get(found[1]) or ("", float(found[1]))
            factor *= size**power
        except (ValueError, ArithmeticError):
            return None
        powers[dimension] += power
    left = {name: power for name, power in powers.items() if name and power}
    if not (math.isfinite(factor) and factor):
        return None
    return Unit(factor, next(iter(left)) if [*left.values()] == [1] else "mixed" if left else "")


OWN = "@undula"

_HEADS = {"l": 1, "left": 1, "r": -1, "right": -1}
_VENTRALS = {"cw": 1, "ccw": -1}
_STEPS = np.array([-1, 1, -1j, 1j])


@dataclass(frozen=True, eq=False)
class Curves:
    """Curves of unequal length: all their (x, y) end to end, and how many points each has."""

    points: np.ndarray
    counts: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        """Where each curve begins among the points."""
        return np.cumsum(self.counts) - self.counts

    def __getitem__(self, row: int) -> np.ndarray:
        return self.points[self.starts[row] :][: self.counts[row]]

    def stacked(self, rows: np.ndarray, count: int) -> np.ndarray:
        """Return (rows, `count`, 2) for rows that all have that many points."""
        if len(rows) * count == len(self.points):
            return self.points.reshape(len(rows), count, 2)
        return self.points[self.starts[rows, None] + np.arange(count)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Wcon:
    """A recording's N rows in the file's order, in seconds and millimetres, with origins applied.

    Attributes
    ----------
    head
        (N,) 1 where the first point is the head, -1 where the last is, and 0 if unknown.
    ventral
        (N,) 1 where the ventral side is clockwise from the first point, -1 where anticlockwise.
    tail
        (N,) the perimeter's point at the tail; NaN if it is not given.
    in_pixels, in_frames
        Whether an uncalibrated file has these units instead.
    metadata
        As it is written.
    own, own_records
        The ``@undula`` block of the file, and that of each record.
    """

    id: np.ndarray
    t: np.ndarray
    spine: Curves
    centroid: np.ndarray
    perimeter: Curves
    tail: np.ndarray
    head: np.ndarray
    ventral: np.ndarray
    in_pixels: bool
    in_frames: bool
    metadata: dict[str, Any]
    own: dict[str, Any]
    own_records: list[dict[str, Any]]


def read_wcon(path: Path) -> Wcon:
    """Read a WCON file or archive, with every chunk that it links to, as it is written."""
    parts = []
    for chunk, document in documents(path):
        try:
            parts.append(_Parser(document).read())
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            cause = f"{chunk.name if chunk.member else 'it'} is not valid WCON: {error}"
            raise InputError(chunk.path, cause, "Export it again") from None
    if len({(part.in_pixels, part.in_frames) for part in parts}) > 1:
        raise InputError(path, "only some of its chunks are calibrated", "Export it again")
    if len(parts) == 1:
        return parts[0]
    names = [field.name for field in fields(Wcon)]
    return Wcon(**{name: _joined([getattr(part, name) for part in parts]) for name in names})


def _joined(values: list[Any]) -> Any:
    match values[0]:
        case np.ndarray():
            return np.concatenate(values)
        case Curves():
            return Curves(_joined([v.points for v in values]), _joined([v.counts for v in values]))
        case dict():
            return {key: value for each in reversed(values) for key, value in each.items()}
        case list():
            return list(chain.from_iterable(values))
    return values[0]


class _Parser:
    """One document. Each key of all its records becomes one array, however many records it has."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._units = {
            key: parse_unit(text) for key, text in document["units"].items() if type(text) is str
        }
        records = document.get("data")
        records = [records] if isinstance(records, dict) else records
        if not isinstance(records, list):
            raise ValueError("it has no data")
        for record in records:
            if not (type(record) is dict and {"id", "t", "x", "y"} <= record.keys()):
                raise ValueError("a record lacks id, t, x or y")
            if type(record["t"]) is not list:  # Tierpsy writes a list of one as a bare value
                for key in record.keys() & {"t", "x", "y", "px", "py"}:
                    own = record[key]
                    if not (type(own) is list and own and type(own[0]) is list):
                        record[key] = [own]
        self._records: list[dict[str, Any]] = records
        self._sizes = [len(record["t"]) for record in records]
        self._keys = set(chain.from_iterable(records))
        self._rows = sum(self._sizes)
        self._length = self._unit("x", ("length", "pixel")).dimension

    def _unit(self, key: str, dimensions: tuple[str, ...]) -> Unit:
        if key not in self._units:
            raise ValueError(f"it gives no unit for {key}")
        unit = self._units[key]
        if unit is None or unit.dimension not in dimensions:
            text = self._document["units"][key][:40]
            raise ValueError(f"the unit of {key} is {text!r}, which is no {dimensions[0]}")
        return unit

    def _per_time(self, key: str, absent: Any = None) -> list[Any]:
        """Return a key's value at each time of each record."""
        values: list[Any] = []
        for record, size in zip(self._records, self._sizes, strict=True):
            own = record.get(key, absent)
            if type(own) is not list:
                values += [own] * size
            elif len(own) == size:
                values += own
            else:
                raise ValueError(f"animal {record['id']} has {size} times but {len(own)} of {key}")
        return values

    def _numbers(self, key: str, absent: float = np.nan) -> np.ndarray:
        if key not in self._keys:
            return np.full(self._rows, absent)
        return np.fromiter(self._per_time(key, absent), float, self._rows)

    def _pair(self, start: str, absent: float) -> np.ndarray:
        keys = f"{start}x", f"{start}y"
        if not self._keys.intersection(keys):
            return np.full((self._rows, 2), absent)
        if any((keys[0] in record) != (keys[1] in record) for record in self._records):
            raise ValueError(f"a record has only one of {keys[0]} and {keys[1]}")
        return np.stack([self._numbers(key, absent) * self._factor(key) for key in keys], axis=1)

    def _factor(self, key: str) -> float:
        return self._unit(key, (self._length,)).factor

    def _curves(self, start: str) -> Curves:
        keys = f"{start}x", f"{start}y"
        if not self._keys.intersection(keys):
            return Curves(np.empty((0, 2)), np.zeros(self._rows, int))
        lists = [
            [
                own if type(own) is list else () if own is None else (own,)
                for own in self._per_time(key)
            ]
            for key in keys
        ]
        counts, others = (np.fromiter(map(len, each), int, self._rows) for each in lists)
        if (counts != others).any():
            raise ValueError(f"{keys[0]} and {keys[1]} differ in length at some time")
        points = np.empty((counts.sum(), 2))
        for axis, key in enumerate(keys):
            values = np.fromiter(chain.from_iterable(lists[axis]), float, len(points))
            np.multiply(values, self._factor(key), out=points[:, axis])
        return Curves(points, counts)

    def _signs(self, key: str, words: dict[str, int]) -> np.ndarray:
        if key not in self._keys:
            return np.zeros(self._rows, np.int8)
        values = self._per_time(key)
        meaning = {word: words.get(str(word).lower(), 0) for word in set(values)}
        return np.fromiter(map(meaning.__getitem__, values), np.int8, self._rows)

    def _with_walks(self, perimeter: Curves, tail: np.ndarray) -> Curves:
        """Add the perimeters that are given as steps between pixels, and their tails."""
        rings = np.split(perimeter.points, perimeter.starts[1:])
        for row, walk in enumerate(self._per_time("walk")):
            if not isinstance(walk, dict) or len(rings[row]):
                continue
            x, y, size = map(float, walk.get("px", ()))
            count, *end = np.ravel(walk.get("n", 0)).astype(int)
            packed = np.frombuffer(base64.urlsafe_b64decode(str(walk.get("4")) + "=="), np.uint8)
            steps = _STEPS[(packed[:, None] >> np.arange(0, 8, 2) & 3).ravel()[:count]]
            if len(steps) != count:
                raise ValueError("a walk has fewer steps than it states")
            path = np.append(0, np.cumsum(steps))
            path = x + 1j * y + size * (path[:-1] if path[-1] == 0 else path)
            rings[row] = np.stack([path.real, path.imag], axis=1) * self._factor("px")
            tail[row] = end[0] if end else np.nan
        return Curves(np.concatenate(rings), np.array(list(map(len, rings))))

    def read(self) -> Wcon:
        time = self._unit("t", ("time", "frame"))
        self._factor("y")
        spine, perimeter, tail = self._curves(""), self._curves("p"), self._numbers("ptail")
        if "walk" in self._keys and self._rows:
            perimeter = self._with_walks(perimeter, tail)
        origin = self._pair("o", 0.0)
        if "ox" in self._keys:
            for curves in (spine, perimeter):
                np.add(curves.points, np.repeat(origin, curves.counts, axis=0), out=curves.points)
        metadata, own = self._document.get("metadata"), self._document.get(OWN)
        return Wcon(
            id=np.array([str(each["id"]) for each in self._records], object).repeat(self._sizes),
            t=self._numbers("t") * time.factor,
            spine=spine,
            centroid=self._pair("c", np.nan) + origin,
            perimeter=perimeter,
            tail=tail,
            head=self._signs("head", _HEADS),
            ventral=self._signs("ventral", _VENTRALS),
            in_pixels=self._length == "pixel",
            in_frames=time.dimension == "frame",
            metadata=metadata if isinstance(metadata, dict) else {},
            own=own if isinstance(own, dict) else {},
            own_records=[record.get(OWN, {}) for record in self._records],
        )
