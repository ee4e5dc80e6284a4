"""Tangent angles and curvature along midlines."""

import numpy as np


def as_complex(points: np.ndarray) -> np.ndarray:
    """Return `points` (..., 2) as complex numbers x + iy, in double precision."""
    return np.ascontiguousarray(points, np.float64).view(np.complex128)[..., 0]


def as_points(numbers: np.ndarray) -> np.ndarray:
    """Return complex `numbers` x + iy as points (..., 2)."""
    return np.stack([numbers.real, numbers.imag], axis=-1)


def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the cross product of plane vectors given as complex numbers."""
    return first.real * second.imag - first.imag * second.real


def tangent_angles(midline: np.ndarray) -> np.ndarray:
    """Return the direction (..., n - 1) of each segment of `midline` (..., n, 2), less the mean.

    Angles are in radians, unwrapped along the body, and grow from +y towards +x as Tierpsy's do.
    They do not change when the worm is moved or rotated.
    """
    steps = np.diff(as_complex(midline))
    angles = np.arctan2(steps.real, steps.imag)
    angles[..., 1:] -= 2 * np.pi * np.cumsum(np.rint(np.diff(angles) / (2 * np.pi)), axis=-1)
    return angles - angles.mean(axis=-1, keepdims=True)


def midline_from(angles: np.ndarray) -> np.ndarray:
    """Return the midline (..., n + 1, 2) of length 1, centred, that has these `tangent_angles`."""
    steps = np.stack([np.sin(angles), np.cos(angles)], axis=-1) / angles.shape[-1]
    points = np.concatenate([np.zeros_like(steps[..., :1, :]), steps.cumsum(axis=-2)], axis=-2)
    return points - points.mean(axis=-2, keepdims=True)


def curvature_from(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the curvature of a curve from its first and second derivatives, both complex."""
    squared = first.real**2 + first.imag**2
    with np.errstate(divide="ignore", invalid="ignore"):
        return cross(first, second) / (squared * np.sqrt(squared))


def curvature(midline: np.ndarray) -> np.ndarray:
    """Return the curvature (..., n) of `midline` (..., n, 2), in radians per unit of length.

    It is positive where the body, followed from the head, turns from +x towards +y: clockwise
    in an image. The stencil spans nine points, so the four at each end are NaN.
    """
    points = as_complex(midline)
    first = points[..., 4:] - points[..., :-4]
    result = np.full(points.shape, np.nan)
    # The stencil's step cancels out of the formula, so the differences are not divided by it.
    result[..., 4:-4] = curvature_from(first[..., 2:-2], first[..., 4:] - first[..., :-4])
    return result


def bend_angles(midline: np.ndarray, *, arm: int, step: int) -> np.ndarray:
    """Return the angle between the two chords of `arm` segments that meet at every `step`-th point.

    The points run from `arm` to `arm` before the end; `step` must divide `arm`. The sign is that
    of `curvature`, which this follows with much less noise.
    """
    points, reach = as_complex(midline[..., ::step, :]), arm // step
    chords = points[..., reach:] - points[..., :-reach]
    return np.angle(chords[..., reach:] * chords[..., :-reach].conj())
