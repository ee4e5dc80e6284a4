"""Sample frames for the report: a reduced view of each, close-ups, and the marks on them."""

import base64
import math
from collections.abc import Sequence
from typing import Any, TypeVar

import cv2
import numpy as np

from undula.model.tracking import Region, Snapshot, Tracking
from undula.report import marks
from undula.report.marks import Sighting, Sightings

MOST_FRAMES = 3
MOST_CLOSE_UPS = 12
MOST_WORMS = 2000
_VIEW_PX = 900
_CLOSE_UP_PX = 144
_VIEW_BYTES = 60_000
_CLOSE_UP_BYTES = 4_000

Item = TypeVar("Item")


def sample_frames(tracking: Tracking) -> list[dict[str, Any]]:
    """Return up to `MOST_FRAMES` snapshots with their worms, in pixels of the full frame."""
    sightings = Sightings(tracking.tracks if marks.in_image_coordinates(tracking.tracks) else [])
    return [
        _frame(snapshot, sightings.at(snapshot.frame), tracking)
        for snapshot in _spread(tracking.snapshots, MOST_FRAMES)
    ]


def missed_worms(tracking: Tracking) -> str:
    """Return the audit's pictures of what no track covers, as a JPEG in base 64, or ""."""
    return base64.b64encode(tracking.audit.jpeg).decode() if tracking.audit else ""


def outlines(
    tracking: Tracking, regions: Sequence[Region], scale: float = 1
) -> list[dict[str, Any]]:
    """Return the wells, the lawn and `regions`, in the coordinates of `tracking` times `scale`."""
    named = marks.outlines(tracking, regions)
    most_points = max(8, min(120, 2000 // max(1, len(named))))
    return [
        {"kind": kind, "name": one.name, "outline": _points(one.outline * scale, most_points)}
        for kind, one in named
    ]


def _frame(snapshot: Snapshot, worms: list[Sighting], tracking: Tracking) -> dict[str, Any]:
    image = cv2.imdecode(np.frombuffer(snapshot.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert image is not None
    size_px = marks.worm_size_px(tracking.scene.worm_length_px if tracking.scene else None, worms)
    drawn = _spread(worms, MOST_WORMS)
    points = 25 if len(drawn) <= 50 else 13 if len(drawn) <= 300 else 5
    time_s = float(tracking.time_s[snapshot.frame])
    shift = marks.outline_shift(tracking, snapshot.frame)
    return {
        "frame": int(snapshot.frame),
        "time_s": time_s if math.isfinite(time_s) else None,
        "box": _box(0, 0, image, snapshot.scale),
        "jpeg": _jpeg(image, _VIEW_PX, _VIEW_BYTES),
        "worm_px": float(size_px),
        "outline_shift": None if shift is None else shift.tolist(),
        "count": len(worms),
        "worms": [_worm(worm, points) for worm in drawn],
        "close_ups": [_close_up(image, snapshot.scale, worm, size_px) for worm in _varied(worms)],
    }


def _varied(worms: list[Sighting]) -> list[Sighting]:
    """Choose worms for close-ups, keeping a third of the places for doubtful ones."""
    clear = [worm for worm in worms if worm.kind == "midline"]
    doubtful = [worm for worm in worms if worm.kind != "midline"]
    doubtful = _spread(doubtful, max(MOST_CLOSE_UPS // 3, MOST_CLOSE_UPS - len(clear)))
    return _spread(clear, MOST_CLOSE_UPS - len(doubtful)) + doubtful


def _close_up(image: np.ndarray, scale: float, worm: Sighting, size_px: float) -> dict[str, Any]:
    centre, span = worm.centroid, size_px
    if worm.midline is not None:
        low, high = worm.midline.min(axis=0), worm.midline.max(axis=0)
        centre, span = (low + high) / 2, max(span, float((high - low).max()))
    side = max(8, math.ceil(1.25 * span * scale))
    room = np.maximum(np.array(image.shape[::-1]) - side, 0)
    left, top = np.clip(np.rint((centre + 0.5) * scale - side / 2), 0, room).astype(int).tolist()
    crop = image[top : top + side, left : left + side]
    # A faint worm is hard to judge at the contrast of the whole frame.
    crop = cv2.normalize(crop, np.empty_like(crop), 25, 230, cv2.NORM_MINMAX)
    return {
        "box": _box(left, top, crop, scale),
        "jpeg": _jpeg(crop, _CLOSE_UP_PX, _CLOSE_UP_BYTES),
        "worm": _worm(worm, 25),
        "flags": marks.flag_names(worm.flags),
    }


def _box(left: int, top: int, crop: np.ndarray, scale: float) -> list[float]:
    """Return x, y, width and height of `crop` in the full frame, whose corner is at -0.5."""
    height, width = crop.shape
    box = (left / scale - 0.5, top / scale - 0.5, width / scale, height / scale)
    return [round(float(value), 2) for value in box]


def _worm(worm: Sighting, points: int) -> dict[str, Any]:
    line = worm.centroid[None] if worm.midline is None else worm.midline
    return {"id": int(worm.track), "kind": worm.kind, "line": _points(line, points)}


def _points(line: np.ndarray, most: int) -> list[float]:
    """Return up to `most` points of `line`, both ends included, as x0, y0, x1, y1..."""
    rows = np.linspace(0, len(line) - 1, min(most, len(line))).round().astype(int)
    return line[rows].astype(float).round(1).ravel().tolist()


def _jpeg(image: np.ndarray, side_px: int, most_bytes: int) -> str:
    # Halving is several times faster than averaging over an arbitrary ratio.
    while max(image.shape) >= 2 * side_px and min(image.shape) > 1:
        half = (image.shape[1] // 2, image.shape[0] // 2)
        image = cv2.resize(image, half, interpolation=cv2.INTER_AREA)
    while True:
        ratio = min(1.0, side_px / max(image.shape))
        size = [max(1, round(length * ratio)) for length in image.shape[::-1]]
        reduced = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
        encoded = cv2.imencode(".jpg", reduced, [cv2.IMWRITE_JPEG_QUALITY, 75])[1]
        if len(encoded) <= most_bytes:
            return base64.b64encode(encoded.tobytes()).decode()
        image, side_px = reduced, int(0.75 * max(size))


def _spread(items: Sequence[Item], most: int) -> list[Item]:
    """Return up to `most` of `items`, evenly spread from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[place] for place in places]
