"""The choices about features, declared once for the command line, Python and ``settings.toml``."""

import math
import os
import re
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from undula.model.errors import UndulaError
from undula.model.options import Options, option
from undula.model.wording import flag

MAX_WINDOWS = 10_000
SIZE_LIMITS = ("min_length", "max_length", "min_width", "max_width", "min_distance")

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"


_option = partial(option, group="Features")


@dataclass(frozen=True, kw_only=True)
class FeatureOptions(Options):
    """What to measure, on which tracks, and in which further tables.

    Examples
    --------
    >>> FeatureOptions(windows="0-60, 60-70+80-end").intervals
    {'0-60': [(0.0, 60.0)], '60-70+80-end': [(60.0, 70.0), (80.0, inf)]}
    """

    feature_set: str | Path = _option(
        "all",
        "A set that `undula names` lists, such as tierpsy_16 or all+yemini, or a file of names.",
        typed_as=str,
    )
    eigenworms: str | Path = _option(
        "built-in", "built-in, controls (fitted on the control group), or a file.", typed_as=str
    )
    regions: str | Path | None = _option(
        None, "A file of named circles, rectangles and polygons, in pixels. It may give the lawn."
    )
    per_track: bool = _option(False, "Also write a table with a row per track.")
    per_recording: bool = _option(
        False, "Also write a table with a row per recording, its wells pooled."
    )
    windows: str | None = _option(
        None, 'Also write a table with a row per time window, in seconds, as "0-60 60-end".'
    )
    window_s: float | None = _option(
        None, "The same, for consecutive windows of this many seconds.", above=0
    )
    min_duration_s: float | None = _option(None, "Keep only tracks that last longer.", above=0)
    min_length: float | str | None = _option(
        None, "Keep only longer worms, to leave out larvae. In micrometres, or in pixels as 40px."
    )
    max_length: float | str | None = _option(None, "Keep only shorter worms.")
    min_width: float | str | None = _option(None, "Keep only worms with a wider midbody.")
    max_width: float | str | None = _option(None, "Keep only worms with a narrower midbody.")
    min_distance: float | str | None = _option(None, "Keep only tracks that travel further.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.windows is not None and self.window_s:
            raise UndulaError("Give --windows or --window-s, not both.")
        if len(self.intervals) > MAX_WINDOWS:
            raise UndulaError(f"--windows has over {MAX_WINDOWS:,} windows; give fewer.")
        sizes = self.sizes
        for size in ("length", "width"):
            low, high = sizes.get(f"min_{size}"), sizes.get(f"max_{size}")
            if low and high and low[1] == high[1] and low[0] >= high[0]:
                raise UndulaError(f"--min-{size} must be less than --max-{size}.")

    @property
    def sizes(self) -> dict[str, tuple[float, str]]:
        """The limits on size that were given, each with its unit: ``um`` or ``px``."""
        sizes = {}
        for name in SIZE_LIMITS:
            if (value := getattr(self, name)) is None:
                continue
            size = re.fullmatch(rf"({_NUMBER}) ?(px|[uμ]m)?", str(value).strip().casefold())
            if not size:
                raise UndulaError(
                    f"{flag(name)} is {value!r}; give micrometres, as 600, or pixels, as 40px."
                )
            sizes[name] = float(size[1]), "px" if size[2] == "px" else "um"
        return sizes

    @property
    def intervals(self) -> dict[str, list[tuple[float, float]]]:
        """The start and end of each part of each of `windows`, under the window's name."""
        if self.windows is None:
            return {}
        tight = re.sub(r" ?([-+]) ?", r"\1", " ".join(str(self.windows).replace("–", "-").split()))
        names = re.findall(r"[^ ,;]+", tight.casefold()) or [""]
        return {name: [self._interval(part) for part in name.split("+")] for name in names}

    def _interval(self, text: str) -> tuple[float, float]:
        if ends := re.fullmatch(rf"({_NUMBER})s?-(?:({_NUMBER})s?|end)", text):
            start_s, end_s = float(ends[1]), float(ends[2] or math.inf)
            if start_s < end_s:
                return start_s, end_s
        raise UndulaError(
            f'--windows has {text!r}; give starts and later ends in seconds, as "0-60 60-end".'
        )

    def given(self) -> dict[str, Any]:
        """Return the options that are not at their defaults, as plain values."""
        values = {each.name: (getattr(self, each.name), each.default) for each in fields(self)}
        return {
            name: _plain(value) for name, (value, default) in values.items() if value != default
        }


def no_longer_given(options: list[str]) -> str:
    """Return the sentence about options of an earlier command that this one leaves out."""
    return f"Not given again, and so no longer in force: {', '.join(map(flag, options))}."


def _plain(value: Any) -> str | bool | float:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, bool) else float(value)
