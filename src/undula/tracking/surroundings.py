"""How well an object stands apart. A worm lies on calm agar; a piece of rim or of track does not."""

import numpy as np

from undula.model.track import POINTS
from undula.posture.kernel import kernel
from undula.tracking.numerics import direction
from undula.tracking.tracing import WIDTH, X, Y

# Distances from the midline, in widths; the first two give the local background.
_ACROSS = (-1.3, 1.3, -2.1, 2.1, -3.0, 3.0)
_BEYOND = (0.7, 1.4)


@kernel
def _pixel(image: np.ndarray, scale: float, x: float, y: float) -> float:
    row, column = int((y + 0.5) / scale), int((x + 0.5) / scale)
    return float(
        image[min(max(row, 0), image.shape[0] - 1), min(max(column, 0), image.shape[1] - 1)]
    )


@kernel
def measure_surroundings(image: np.ndarray, scale: float, traces: np.ndarray) -> np.ndarray:
    """Return for each trace the background's roughness beside it, and the contrast past its tips.

    Both are shares of the object's own contrast. A pixel of `image` is `scale` pixels of a trace.
    """
    result, values = np.ones((len(traces), 2)), np.empty(len(_ACROSS))
    deviations = np.empty(POINTS * len(_ACROSS))
    for index in range(len(traces)):
        trace = traces[index]
        if not trace[0, X] == trace[0, X]:
            continue
        width = max((trace[18, WIDTH] + trace[24, WIDTH] + trace[30, WIDTH]) / 3, 2.0 * scale)
        count, sections, contrast, first, last = 0, 0, 0.0, 0.0, 0.0
        for i in range(3, POINTS, 6):
            dx, dy = direction(trace, i - 2, i + 2)
            clear = 0
            for across in _ACROSS:
                x, y = trace[i, X] - across * width * dy, trace[i, Y] + across * width * dx
                nearest = np.inf
                for j in range(0, POINTS, 3):
                    ex, ey = trace[j, X] - x, trace[j, Y] - y
                    nearest = min(nearest, ex * ex + ey * ey)
                if nearest > width * width:
                    values[clear] = _pixel(image, scale, x, y)
                    clear += 1
            if clear < 2:
                continue
            last = (values[0] + values[1]) / 2
            first = first if sections else last
            contrast += _pixel(image, scale, trace[i, X], trace[i, Y]) - last
            sections += 1
            for k in range(clear):
                deviations[count] = abs(values[k] - last)
                count += 1
        if not sections or contrast == 0:
            continue
        contrast /= sections
        rough = beyond = 0.0
        for k in range(count):
            rough += min(deviations[k] / abs(contrast), 0.6) / count
        for inner, tip, level in ((4, 0, first), (POINTS - 5, POINTS - 1, last)):
            dx, dy = direction(trace, inner, tip)
            for reach in _BEYOND:
                value = _pixel(
                    image,
                    scale,
                    trace[tip, X] + reach * width * dx,
                    trace[tip, Y] + reach * width * dy,
                )
                beyond += min(max((value - level) / contrast, 0.0), 1.0) / (2 * len(_BEYOND))
        result[index, 0], result[index, 1] = rough, beyond
    return result
