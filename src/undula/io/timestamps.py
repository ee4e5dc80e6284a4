"""Images that a camera named by the clock, as ``20240101_095957_533.png``."""

import datetime
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

_DATE = r"(?P<year>(19|20)\d\d)[-_.]?(?P<month>\d\d)[-_.]?(?P<day>\d\d)(?:[-_ T]|_-_| at )?"
_TIME = r"(?P<hour>\d\d)[-_.:h]?(?P<minute>\d\d)[-_.:m]?(?P<second>\d\d)"
_FRACTION = r"(?:(?P<separator>[-_.,s]?)(?P<fraction>\d{1,9}))?(?!\d)"
_DATED = re.compile(rf"(?<!\d){_DATE}{_TIME}{_FRACTION}")
# Other numbers can look like these, so they count as a clock only if they tick like one.
_UNDATED = (
    re.compile(rf"(?<!\d)(?P<second>1\d{{9}}){_FRACTION}"),  # since 1970
    re.compile(rf"(?<!\d){_TIME}{_FRACTION}(?![-_.]?\d)"),
    re.compile(rf"(?<!\d){_TIME}{_FRACTION}"),
    re.compile(r"(?<!\d)(?P<second>\d+)(?P<separator>\.)(?P<fraction>\d+)"),
)
_MIN_UNDATED = 4


class Clock(NamedTuple):
    """What the clocks in some names say.

    Attributes
    ----------
    seconds
        Whole seconds since the earliest.
    fractions
        Of a second. Some cameras put a counter in their place, which keeps only the order.
    rest
        Each name without its clock.
    """

    seconds: np.ndarray
    fractions: np.ndarray
    rest: list[str]

    @property
    def time_s(self) -> np.ndarray:
        """Each name's time."""
        return self.seconds + self.fractions


def read_clock(images: Sequence[Path]) -> Clock | None:
    """Return the times in images' names, if they are those of the frames and not of a start."""
    for pattern in (_DATED, *_UNDATED):
        if pattern.search(images[0].stem) and (clock := _read(pattern, images)):
            if pattern is _DATED:
                return None if _shows_starts(clock) else clock
            if _ticks(clock):
                return clock
    return None


def frame_times(images: Sequence[Path]) -> np.ndarray | None:
    """Return the time of each image of a sequence from the first, if the names state it."""
    clock = read_clock(images) if len(images) > 1 else None
    if clock is None or (steps := np.diff(clock.time_s)).min() <= 0:
        return None
    # A counter after the seconds takes small steps, and one long one to each next second.
    is_new_second = np.diff(clock.seconds) > 0
    if not is_new_second.all():
        within, across = steps[~is_new_second], steps[is_new_second]
        if not len(across) or np.median(across) > 2 * np.median(within):
            return None
    elif _is_counter(clock.fractions):
        return clock.seconds - clock.seconds[0]
    return clock.time_s - clock.time_s[0]


def _read(pattern: re.Pattern[str], images: Sequence[Path]) -> Clock | None:
    matches = [match for image in images if (match := pattern.search(image.stem))]
    if len(matches) < len(images):
        return None
    try:
        seconds = np.array([_whole_seconds(match.groupdict()) for match in matches], float)
    except ValueError:
        return None
    digits = [match["fraction"] or "0" for match in matches]
    # After a point zeros may be left off the end, and after another separator off the start.
    width = max(map(len, digits))
    is_decimal = any(match["separator"] in (".", ",") for match in matches)
    fractions = [int(each) / 10 ** (len(each) if is_decimal else width) for each in digits]
    rest = [match.string[: match.start()] + " " + match.string[match.end() :] for match in matches]
    return Clock(seconds - seconds.min(), np.array(fractions), rest)


def _whole_seconds(fields: dict[str, str]) -> int:
    if "hour" not in fields:
        return int(fields["second"])
    date = (int(fields.get(name, 1)) for name in ("year", "month", "day"))
    time = datetime.time(int(fields["hour"]), int(fields["minute"]), int(fields["second"]))
    hours = datetime.date(*date).toordinal() * 24 + time.hour
    return (hours * 60 + time.minute) * 60 + time.second


def _shows_starts(clock: Clock) -> bool:
    """Return whether many images share each time, and those times are far apart."""
    distinct = np.unique(clock.seconds)
    if len(distinct) == 1:
        return True
    return 2 * len(distinct) <= len(clock.seconds) and bool(np.median(np.diff(distinct)) > 1)


def _ticks(clock: Clock) -> bool:
    """Return whether times advance evenly, and carry over as a clock's do."""
    steps = np.diff(np.unique(clock.time_s))
    if len(steps) + 1 < _MIN_UNDATED:
        return False
    is_even = np.mean(abs(steps / np.median(steps) - 1) < 0.5) >= 0.9
    if not clock.fractions.any():
        return bool(is_even and clock.seconds.max() >= 60)
    is_spread = np.ptp(clock.fractions) >= 0.5 and clock.seconds.any()
    return bool(is_even and is_spread and not _is_counter(clock.fractions))


def _is_counter(fractions: np.ndarray) -> bool:
    """Return whether fractions rise by one in their third or a later digit, as a counter does."""
    steps = np.diff(np.unique(fractions))
    unit = 10.0 ** np.round(np.log10(steps.min())) if len(steps) else 1.0
    return bool(unit < 0.005 and np.allclose(steps, unit))
