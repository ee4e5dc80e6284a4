"""Follow one worm within a group, using only the previous frame.

A crawling body slides along itself. So the previous midline is moved sideways into the group's
silhouette, and then lengthways, away from the end that now lies on bare agar.
"""

import cv2
import numpy as np

from undula.model.track import POINTS
from undula.posture.polyline import arc_length, resample

# Tips are too thin to show in a silhouette, so this fraction of the length is left off each.
_TIP = 0.04
# In body widths: how far the silhouette is searched, and how far it may extend beyond a tip.
_REACH, _SPARE = 1.6, 0.5
_MIN_COVERED = 0.7
_PROBES = np.linspace(-_REACH, _REACH, 33)


def slide(
    line: np.ndarray,
    widths: np.ndarray,
    length: float,
    pixels: np.ndarray,
    scale: float,
    expected: float,
) -> tuple[np.ndarray, float] | None:
    """Return a midline (49, 2) in the next frame, and how far it slid towards its first end.

    None means that too much of the midline lies on bare agar, so the worm was lost.

    Parameters
    ----------
    pixels, scale
        (n, 2) centres of the group's pixels, and their size.
    expected
        The slide to assume while both ends are hidden.
    """
    corner, width = pixels.min(axis=0) - scale, float(widths.max())
    columns, rows = np.rint((pixels - corner) / scale).astype(int).T
    mask = np.zeros((rows.max() + 2, columns.max() + 2), np.float32)
    mask[rows, columns] = 1

    def stretch_around(points: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return where the nearest stretch of silhouette starts and ends; NaN without one."""
        probes = points[:, None] + directions[:, None] * (_PROBES * width)[:, None]
        positions = ((probes - corner) / scale).astype(np.float32)
        inside = cv2.remap(mask, positions[..., 0], positions[..., 1], cv2.INTER_LINEAR) > 0.4
        nearest = _PROBES[np.where(inside, abs(_PROBES), np.inf).argmin(axis=1), None]
        half = (_PROBES[1] - _PROBES[0]) / 2
        low = np.where(~inside & (nearest > _PROBES), _PROBES + half, -2 * _REACH).max(axis=1)
        high = np.where(~inside & (nearest < _PROBES), _PROBES - half, 2 * _REACH).min(axis=1)
        return np.where(inside.any(axis=1), width * np.array([low, high]), np.nan)

    inner = _along(line, expected, (1 - 2 * _TIP) * length)
    normals = _tangents(inner)[:, ::-1] * (-1, 1)
    low, high = stretch_around(inner, normals)
    if np.mean((low < 0) & (high > 0)) < _MIN_COVERED:
        return None
    # A body on its own is centred in the silhouette. Beside another, it only has to lie inside.
    room = np.where(high - low < widths + 0.4 * width, 0, (high - low - widths) / 2)
    shift = np.nan_to_num(np.clip(0, (low + high) / 2 - room, (low + high) / 2 + room))
    shift = np.convolve(np.pad(shift, 2, "edge"), np.array([1, 2, 3, 2, 1]) / 9, "valid")
    inner = inner + shift[:, None] * normals
    inner[1:-1] += 0.15 * np.diff(inner, 2, axis=0)

    outwards = _tangents(inner)[[0, -1]] * np.array([[-1], [1]])
    beyond = np.nan_to_num(stretch_around(inner[[0, -1]], outwards)[1], nan=-width)
    beyond -= 0.5 * _TIP * length
    # Another worm can only add silhouette beyond an end, so the end with less is used.
    end = int(beyond.argmin())
    further = 0.0 if beyond[end] > _SPARE * width else 0.5 * beyond[end] * (1, -1)[end]
    return _along(inner, further, length), expected + further


def _tangents(line: np.ndarray) -> np.ndarray:
    steps = np.gradient(line, axis=0)
    return steps / (np.linalg.norm(steps, axis=1, keepdims=True) + 1e-9)


def _along(line: np.ndarray, advance: float, length: float) -> np.ndarray:
    """Return the middle `length` of a curve, moved to its first end and extrapolated straight."""
    line, total = resample(line, POINTS), arc_length(line)
    tangents, far = _tangents(line), total + length
    longer = np.vstack([line[0] - far * tangents[0], line, line[-1] + far * tangents[-1]])
    arc = np.r_[-far, np.linspace(0, total, POINTS), total + far]
    wanted = total / 2 - advance + np.linspace(-0.5, 0.5, POINTS) * length
    return np.stack([np.interp(wanted, arc, longer[:, axis]) for axis in (0, 1)], axis=1)
