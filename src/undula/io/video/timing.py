"""The frame rate that timestamps imply."""

import numpy as np

# Times rounded to 10 ms stray up to 0.15 frames at 30 fps; a truly uneven clock strays further.
_ROUNDING_FRAMES = 0.25


def true_rate(time_s: np.ndarray, stated: float | None) -> float | None:
    """Return the stated rate, unless the timestamps contradict it."""
    steps = np.diff(time_s)
    steps = steps[steps > 0]
    if not len(steps):
        return stated
    # The median ignores dropped frames, and the mean near it undoes a clock's rounding.
    middle = np.quantile(steps, 0.5, method="lower")
    measured = float(1 / steps[(steps > 0.45 * middle) & (steps < 1.55 * middle)].mean())
    return stated if stated and abs(measured / stated - 1) < 0.02 else float(f"{measured:.10g}")


def unrounded(time_s: np.ndarray) -> tuple[float | None, np.ndarray]:
    """Return the rate of rising times that were written as text, and the times made even again.

    Times that no even clock explains come back as they are.
    """
    rough = true_rate(time_s, None)
    if rough is None:
        return None, time_s
    ticks = np.append(0, np.cumsum(np.maximum(np.rint(np.diff(time_s) * rough), 1)))
    elapsed, centred = time_s - time_s[0], ticks - ticks.mean()
    fitted = float(centred @ centred / (centred @ elapsed))
    stray = np.ptp(elapsed * fitted - ticks)
    if stray > 2 * _ROUNDING_FRAMES:
        return rough, time_s
    # Windows are whole frames, so 14.9999999 in place of 15 would change the features.
    plain = (float(f"{fitted:.{digits}g}") for digits in range(1, 12))
    fps = next((r for r in plain if np.ptp(elapsed * r - ticks) <= 1.1 * stray + 1e-9), fitted)
    return fps, time_s[0] + ticks / fps
