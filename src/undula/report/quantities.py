"""Numbers, percentages, times and sizes, formatted for the report."""

import math

from undula.model.figures import pretty_unit


def number(value: float | None, unit: str = "", digits: int = 3) -> str:
    """Return a count in full, a measurement to `digits` significant figures, or else a dash."""
    if value is None or not math.isfinite(value):
        return "–"
    if 0 < abs(value) < 1e-4:
        return f"{value:.1e} {pretty_unit(unit)}".strip()
    decimals = 0
    if isinstance(value, float) and value:
        decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    text = f"{value:,.{decimals}f}"
    if decimals:
        text = text.rstrip("0").rstrip(".")
    return f"{text} {pretty_unit(unit)}".strip()


def q_value(q: float) -> str:
    """Return ``q = 0.0004``, or a bound for a value too small to be exact."""
    return "q < 0.0001" if q < 1e-4 else f"q = {number(float(q), digits=2)}"


def percent(fraction: float | None) -> str:
    """Return a fraction in percent; a dash if unknown."""
    if fraction is None:
        return "–"
    # Rounding must not turn "nearly all" into "all", or "a few" into "none".
    if 0 < fraction < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < fraction < 1 else f"{fraction:z.1%}".replace(".0%", "%")


def duration(seconds: float | None) -> str:
    """Return a time in seconds, minutes or hours."""
    if seconds is None or seconds < 120:
        return number(seconds, "s")
    return number(seconds / 60, "min") if seconds < 7200 else number(seconds / 3600, "h")


def rough_time(seconds: float) -> str:
    """Return an estimated time, to two significant figures."""
    value, unit = duration(max(seconds, 1.0)).split()
    return _rough(float(value.replace(",", "")), unit)


def rough_size(size_bytes: float) -> str:
    """Return an estimated size in MB, GB or TB."""
    step = min(max(int(math.log10(size_bytes) // 3), 2), 4)
    return _rough(size_bytes / 1000**step, ("MB", "GB", "TB")[step - 2])


def _rough(value: float, unit: str) -> str:
    return number(float(f"{value:.2g}"), unit)
