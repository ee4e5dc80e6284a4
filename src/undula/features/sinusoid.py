"""Speed while moving and sinusoidal amplitude, as a live tracker reports them."""

import math

import numpy as np

from undula.features.batch import Batch, in_blocks
from undula.features.rows import nan_unless
from undula.model.track import Flag
from undula.posture.kernel import kernel

MOVING_UM_S = 30.0
"""The speed up to which a worm counts as stationary."""

_MOVING_LENGTHS_S = 0.03  # The same on a worm of 1 mm, for recordings without a scale.
# Tolerances of the three conditions, as fractions. A true sine has an asymmetry of up to 0.38.
_MAX_ASYMMETRY, _MAX_ONE_SIDED, _MIN_SPAN = 0.4, 0.8, 0.5
_CHORD = 4


@kernel
def is_sinusoidal(midlines: np.ndarray) -> np.ndarray:
    """Return which of `midlines` (T, 49, 2), in float64, have the shape of a sine.

    With u along the major axis and v across it, both from the centroid, Σu|v| must be near zero.
    The midline must also bend to both sides, and its ends must be far apart.
    """
    found, points = np.zeros(len(midlines), np.bool_), midlines.shape[1]
    for row in range(len(midlines)):
        x, y = midlines[row, :, 0], midlines[row, :, 1]
        mean_x = mean_y = xx = xy = yy = 0.0
        for i in range(points):
            mean_x, mean_y = mean_x + x[i] / points, mean_y + y[i] / points
        for i in range(points):
            dx, dy = x[i] - mean_x, y[i] - mean_y
            xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
        angle = math.atan2(2 * xy, xx - yy) / 2
        cosine, sine = math.cos(angle), math.sin(angle)
        moment = scale = 0.0
        for i in range(points):
            dx, dy = x[i] - mean_x, y[i] - mean_y
            term = (dx * cosine + dy * sine) * abs(dy * cosine - dx * sine)
            moment, scale = moment + term, scale + abs(term)
        length = net = total = last_x = last_y = 0.0
        for i in range(_CHORD, points, _CHORD):
            dx, dy = x[i] - x[i - _CHORD], y[i] - y[i - _CHORD]
            turn = last_x * dy - last_y * dx
            length += math.sqrt(dx * dx + dy * dy)
            net, total = net + turn, total + abs(turn)
            last_x, last_y = dx, dy
        span = math.sqrt((x[points - 1] - x[0]) ** 2 + (y[points - 1] - y[0]) ** 2)
        found[row] = (
            abs(moment) < _MAX_ASYMMETRY * scale
            and abs(net) < _MAX_ONE_SIDED * total
            and span > _MIN_SPAN * length
        )
    return found


def moving_speed(batch: Batch) -> np.ndarray:
    in_um = batch.tracks[0].unit == "um"
    threshold = MOVING_UM_S if in_um else _MOVING_LENGTHS_S * batch.body_size
    speed = batch["centroid_speed"]
    return nan_unless((speed > threshold) & ~batch.flagged(Flag.STAGE_MOVING), speed)


def amplitude(batch: Batch) -> np.ndarray:
    shaped = in_blocks(lambda rows: is_sinusoidal(np.array(rows, float, order="C")), batch.midline)
    return nan_unless(shaped & ~np.isnan(batch["moving_speed"]), batch["minor_axis"])
