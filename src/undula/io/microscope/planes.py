"""The planes of a microscope file, and those of one position, channel and depth as frames."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from undula.io.names import distinct_names, natural_key
from undula.io.video.frames import IndexedImages
from undula.io.video.timing import unrounded
from undula.model.errors import InputError, UndulaError
from undula.model.limits import check_length
from undula.model.wording import counted, some_of

T = TypeVar("T")

_MAX_NAMES_LISTED = 20
_MAX_POSITIONS = 10_000
_MIN_PLANE_BYTES = 64


class Plane(NamedTuple):
    """One image. Its `address` is whatever its file's reader needs to find it."""

    position: Hashable
    channel: Hashable
    z: int
    time_point: int
    address: Any


class MicroscopeFile(ABC):
    """The list of a file's planes. The file does not stay open.

    Attributes
    ----------
    position_names, channel_names
        What the file calls the values of `Plane.position` and `Plane.channel`, where it does.
    interval_s, um_per_px, time_points
        For each position, what the file states. The interval is the one that was asked for.
    cut
        Why the file is cut short, if it is.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.planes: list[Plane] = []
        self.position_names: dict[Hashable, str] = {}
        self.channel_names: dict[Hashable, str] = {}
        self.interval_s: dict[Hashable, float] = {}
        self.um_per_px: dict[Hashable, float | None] = {}
        self.time_points: dict[Hashable, int] = {}
        self.cut: str | None = None

    @abstractmethod
    def times_s(self, planes: Sequence[Plane]) -> list[float]:
        """Return when each plane was recorded; NaN where that is unknown."""

    @abstractmethod
    def read(self, planes: Sequence[Plane]) -> Iterator[np.ndarray | None]:
        """Yield the planes, grey but in their stored type; None for an unreadable one."""

    def positions(self) -> dict[str, Hashable]:
        """Return each `Plane.position` by its name, or by its number if it has none."""
        positions = _by_name((plane.position for plane in self.planes), self.position_names)
        if len(positions) > _MAX_POSITIONS:
            cause = f"it has {len(positions):,} positions, and the limit is {_MAX_POSITIONS:,}"
            raise InputError(self.path, cause, "If they are frames, save them as one time series")
        return positions

    def check_plane_count(self, count: int) -> None:
        """Refuse a stated number of planes before they are listed."""
        check_length(self.path, count)
        if count > self.path.stat().st_size // _MIN_PLANE_BYTES:
            raise ValueError(f"it claims {count:,} images, far more than it holds")


class MicroscopeFrames(IndexedImages):
    """The time points of one position, channel and z plane."""

    def __init__(
        self, file: MicroscopeFile, position: str, channel: str | int | None, z_plane: int | None
    ) -> None:
        key = _chosen_position(file, position)
        own = [plane for plane in file.planes if plane.position == key]
        own, channel_notes = _of_channel(file, own, channel)
        own = _of_z_plane(file.path, own, z_plane)
        # An image that was taken again replaces the earlier one.
        latest = {plane.time_point: plane for plane in own}
        self._file, self._planes = file, [latest[each] for each in sorted(latest)]
        super().__init__(file.path, len(latest))
        self._cut, self.um_per_px = file.cut, file.um_per_px.get(key)
        self.notes += channel_notes
        self._ticks = np.array(sorted(latest)) - min(latest)
        check_length(self.path, int(self._ticks[-1]))
        self._set_times(np.array(file.times_s(self._planes)), file.interval_s.get(key, math.nan))
        if (stated := file.time_points.get(key, 0)) > len(latest) and not file.cut:
            self.notes.append(
                f"The file lists {stated:,} time points and holds {len(latest):,}. Either the "
                "recording was stopped early, or the others are in another file."
            )

    def _set_times(self, times_s: np.ndarray, interval_s: float) -> None:
        """Use the measured times if there are any, since a camera may not keep its interval."""
        steps = np.diff(times_s) if np.isfinite(times_s).all() else np.zeros(0)
        if len(steps) and (steps > 1e-6).all() and steps.max() < 1e9:
            self.fps, self._times_s = unrounded(times_s)
            return
        if len(steps) and (steps >= 0).all() and steps.any():
            interval_s = steps.sum() / self._ticks[-1]
            self.notes.append("Some frames share a time in the file, so all are spaced evenly.")
        if 1e-6 <= interval_s <= 1e6:
            self.fps, self._times_s = float(1 / interval_s), self._ticks * float(interval_s)

    def _name(self, position: int) -> str:
        return f"time point {position + 1}"

    def _read(self, positions: list[int]) -> Iterator[np.ndarray | None]:
        return self._file.read([self._planes[position] for position in positions])


def _by_name(keys: Iterable[Hashable], names: Mapping[Hashable, str]) -> dict[str, Hashable]:
    # They are sorted, since a file need not begin with the first channel.
    distinct = sorted(set(keys), key=lambda key: natural_key(repr(key)))
    own_names = distinct_names([names.get(key, "").strip() for key in distinct])
    return dict(zip(own_names, distinct, strict=True))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= _MAX_NAMES_LISTED else some_of(names)


def _chosen_position(file: MicroscopeFile, name: str) -> Hashable:
    positions = file.positions()
    if not positions:
        cause = "it holds no images of the x-y plane"
        raise InputError(file.path, cause, "Export the recording as OME-TIFF")
    if name in positions:
        return positions[name]
    if len(positions) == 1 and not name:
        return next(iter(positions.values()))
    cause = f"it has {counted(len(positions), 'position')} ({_listed(list(positions))})"
    raise InputError(file.path, cause, "Name one as the `position`; `undula run` takes them all")


def _of_channel(
    file: MicroscopeFile, planes: list[Plane], wanted: str | int | None
) -> tuple[list[Plane], list[str]]:
    """Return the planes of the channel that has this name or number, and any warning."""
    channels = _by_name((plane.channel for plane in planes), file.channel_names)
    names, typed = list(channels), "" if wanted is None else str(wanted).strip().casefold()
    by_typed = {str(number): name for number, name in enumerate(names, 1)}
    by_typed |= {name.casefold(): name for name in names}
    if len(names) == 1:
        is_other = typed and typed not in by_typed and not names[0].isdecimal()
        return planes, [f"Its only channel is {names[0]}, not {wanted}."] if is_other else []
    if typed not in by_typed:
        cause = f"it has {len(names):,} channels ({_listed(names)})"
        if typed:
            cause += f", and none is {wanted!r}"
        remedy = "Choose one by its name or number, with --channel or a sheet's `channel` column"
        raise InputError(file.path, cause, remedy)
    key = channels[by_typed[typed]]
    return [plane for plane in planes if plane.channel == key], []


def _of_z_plane(path: Path, planes: list[Plane], number: int | None) -> list[Plane]:
    """Return the planes at one depth, counted from 1."""
    depths = sorted({plane.z for plane in planes})
    if len(depths) == 1:
        return planes
    if number is None or not 1 <= number <= len(depths):
        remedy = f"Choose one from 1 to {len(depths)}, with --z-plane or a sheet's `z_plane` column"
        raise InputError(path, f"it has {len(depths):,} z planes", remedy)
    return [plane for plane in planes if plane.z == depths[number - 1]]


def calibrated(size: float, unit_um: float) -> float | None:
    """Return a pixel's size in µm. Programs write exactly 1 when nobody calibrated them."""
    is_stated = 0 < size * unit_um < math.inf and not math.isclose(size, 1)
    return size * unit_um if is_stated else None


def with_axes(name: str, axes: Iterable[tuple[str, Any]]) -> str:
    """Return a name followed by further coordinates, as in ``A1 tile 3``."""
    return " ".join([name, *(f"{axis} {value}" for axis, value in axes)]).strip()


def unless_damaged(read: Callable[..., T], *arguments: Any) -> T | None:
    """Return what `read` gives for one plane; None if it fails, so that the others can be used."""
    try:
        return read(*arguments)
    except Exception:
        return None


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn a reader's failure, or its absence, into an error that names the file."""
    try:
        yield
    except ModuleNotFoundError as error:
        cause = f"reading {kind} needs the package {error.name}, which is not installed"
        raise InputError(path, cause, 'Install it with: pip install "undula[microscope]"') from None
    except UndulaError:
        raise
    except Exception as error:  # the readers raise errors of every type on a damaged file
        cause = f"it cannot be read as {kind} ({str(error) or type(error).__name__})"
        raise InputError(path, cause, "Copy it again from its source") from None
