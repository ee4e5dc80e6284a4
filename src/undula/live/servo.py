"""Decides when the stage moves, and where to.

Once the worm has left the central region R, the stage moves by k times the error, until the error
is below ε.
"""

import math
from dataclasses import dataclass

import numpy as np

from undula.live.controllers import StageController
from undula.live.devices import RigError
from undula.live.geometry import Geometry
from undula.model.options import Options, option

# In body lengths.
_MARGIN = 0.55  # between the region and the image's edge
_MIN_CHECKED_MOVE = 0.15  # the direction of a shorter move cannot be checked
_ALLOWED_GROWTH = 0.12  # of the error during a move, beyond the worm's own travel
# Centring ends after this many moves, so that a fast worm is still measured.
_MAX_STEPS = 3
_MAX_INEFFECTIVE_STEPS = 2
_SEARCH_WAIT_S = 0.7
_RING = [(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)]


class WormLost(RigError):
    """The worm was not found again."""


@dataclass(frozen=True, kw_only=True)
class Control(Options):
    """The servo's settings."""

    gain: float = option(1.0, "k: the fraction of the error that is removed.", low=0.2, high=1.5)
    region: float | None = option(
        None,
        "R, as a fraction of the image's sides. By default, the largest with the worm in view.",
        low=0.02,
        high=0.95,
    )
    accuracy_px: float | None = option(
        None, "ε. By default, half of the distance from the centre to R's edge.", low=0.5, high=2000
    )
    search_s: float = option(6.0, "How long a lost worm is searched for.", low=0, high=60)


class Servo:
    """Keeps a worm in the image. Positions are in pixels, along the image's axes.

    Attributes
    ----------
    origin, departure, destination
        Where on the plate the image's (0, 0) last rested, and the two ends of the latest move.
    active
        Whether the worm is being brought back to the centre.
    """

    def __init__(
        self,
        stage: StageController,
        geometry: Geometry,
        control: Control,
        *,
        shape: tuple[int, ...],
        worm_length_px: float,
    ) -> None:
        self._stage, self._geometry, self._control = stage, geometry, control
        self._size, self._length = np.array(shape[::-1], float), worm_length_px
        self.centre = (self._size - 1) / 2
        self.half_region = np.maximum(self.centre - _MARGIN * worm_length_px, 0.08 * self._size)
        if control.region is not None:
            self.half_region = control.region * self._size / 2
        self.accuracy_px = control.accuracy_px or float(self.half_region.min()) / 2
        self._plate_um = stage.position
        self.origin = self.departure = self.destination = geometry.origin(self._plate_um)
        self.active = self.at_limit = self._is_moving = False
        self.moves = self._steps = self._wrong_frames = self._search_step = 0
        self._ineffective = np.zeros(2, int)
        self._start: tuple[np.ndarray, float, float] | None = None

    @property
    def searching(self) -> bool:
        """Whether the stage is looking for the worm."""
        return self._search_step > 0

    def at_rest(self, time_s: float) -> bool:
        """Return whether the image was at rest at this time."""
        stage = self._stage
        stage.update()
        if self._is_moving and time_s >= stage.arrived_s + self._geometry.settle_s:
            self._is_moving = False
            self._plate_um = self._geometry.plate_after_move(self._plate_um, stage.position)
            self.origin = self.destination = self._geometry.origin(self._plate_um)
        return not self._is_moving

    def steer(self, centroid: np.ndarray, time_s: float, speed_px_s: float) -> None:
        """Move the stage if the worm's position in an image at rest calls for it."""
        self.check(centroid, time_s)
        error, self._search_step = centroid - self.centre, 0
        inside = (abs(error) <= self.half_region).all()
        done = math.hypot(*error) < self.accuracy_px or self._steps >= _MAX_STEPS
        self.active = not inside or (self.active and not done)
        if not self.active:
            self._steps, self.at_limit = 0, False
        elif self._shift(-self._control.gain * error):
            self._steps += 1
            self._start = centroid, time_s, speed_px_s

    @property
    def unchecked(self) -> bool:
        """Whether the effect of the last move has not been checked yet."""
        return self._start is not None

    def check(self, centroid: np.ndarray | None, time_s: float) -> None:
        """Raise an error if the current or the last move takes the worm the wrong way."""
        start, geometry = self._start, self._geometry
        if not self._is_moving:
            self._start = None
        if start is None or centroid is None:
            return
        (before, start_s, speed), scale = start, geometry.um_per_px
        # Along the stage's own axes, in pixels.
        sent = geometry.to_stage @ (self.departure - self.destination) / scale
        progress = geometry.to_stage @ (centroid - before) / scale * np.sign(sent)
        is_checked = abs(sent) > _MIN_CHECKED_MOVE * self._length
        allowed = _ALLOWED_GROWTH * self._length + 1.5 * speed * (time_s - start_s)
        wrong = is_checked & (progress < -allowed)
        # During a move the image is blurred, so a second frame must confirm the error.
        self._wrong_frames = self._wrong_frames + 1 if wrong.any() else 0
        if self._wrong_frames >= (2 if self._is_moving else 1):
            axes = " and ".join(axis for axis, bad in zip("xy", wrong, strict=True) if bad)
            raise RigError(
                f"The error grew as the stage moved, so its {axes} direction seems to be reversed. "
                "Run `undula live --calibrate` again."
            )
        if not self._is_moving:
            had_effect = progress >= 0.1 * abs(sent)
            self._ineffective[is_checked & had_effect] = 0
            self._ineffective[is_checked & ~had_effect] += 1
            if self._ineffective.max() >= _MAX_INEFFECTIVE_STEPS:
                raise RigError(
                    "The stage's moves do not bring the worm nearer to the centre. Check that the "
                    "plate moves with it, and that it is faster than the worm."
                )

    def search(self, last_seen: np.ndarray, absent_s: float) -> None:
        """Move to the next position of a search around where the worm was last seen."""
        if absent_s > self._control.search_s:
            cause = "It left the stage's [limits]" if self.at_limit else "It could not be seen"
            raise WormLost(f"The worm is lost. {cause}, and a search did not find it.")
        if absent_s > _SEARCH_WAIT_S and self._search_step <= len(_RING) + 1:
            # First that position, then a ring of overlapping images, and back.
            offset = np.array([(0, 0), *_RING, (0, 0)][self._search_step]) * 0.4 * self._size
            at_limit, self._search_step = self.at_limit, self._search_step + 1
            self._shift(self.centre - (last_seen + offset - self.origin))
            self.at_limit = at_limit

    def _shift(self, shift_px: np.ndarray) -> bool:
        """Move the image's content, as far as the limits allow. Return whether it moves."""
        geometry, stage = self._geometry, self._stage
        move = geometry.to_stage @ shift_px
        wanted = self._plate_um + move + np.sign(move) * geometry.backlash_um / 2
        target = stage.limits.clip(wanted)
        self.at_limit = bool((target != wanted).any())
        # Along a limit, small moves would only keep the worm from being measured.
        least_px = self.accuracy_px if self.at_limit else 0.25
        if math.dist(target, stage.position) < least_px * geometry.um_per_px:
            return False
        self.departure = self.origin
        stage.move_to(target)
        self.destination = geometry.origin(geometry.plate_after_move(self._plate_um, target))
        self._is_moving, self._wrong_frames, self.moves = True, 0, self.moves + 1
        return True
