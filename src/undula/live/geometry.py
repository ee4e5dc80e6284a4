"""The relation between stage and image coordinates, and the stage's limits."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from undula.model.checks import require_within
from undula.model.errors import UndulaError
from undula.model.options import REQUIRED, Options, option


@dataclass(frozen=True, kw_only=True)
class Geometry(Options):
    """A rig's calibration."""

    um_per_px: float = option(REQUIRED, "The scale.", low=0.01, high=1000)
    rotation_deg: float = option(
        0.0, "Where a rising x moves the image: 0 is right, 90 down.", low=-360, high=360
    )
    mirrored: bool = option(False, "A rising y moves it 90° anticlockwise from that.")
    backlash_um: tuple[float, float] = option(
        (0.0, 0.0), "How far each motor turns, after reversing, before the plate follows."
    )
    settle_s: float = option(0.1, "How long the image still moves after a move.", low=0, high=5)

    def __post_init__(self) -> None:
        super().__post_init__()
        for backlash in self.backlash_um:
            require_within("backlash_um", backlash, 0, 2000)

    @cached_property
    def to_pixels(self) -> np.ndarray:
        """(2, 2) matrix from a move of the stage to the shift of the image's content."""
        angle, sign = math.radians(self.rotation_deg), -1 if self.mirrored else 1
        cosine, sine = math.cos(angle), math.sin(angle)
        return np.array([[cosine, -sign * sine], [sine, sign * cosine]]) / self.um_per_px

    @cached_property
    def to_stage(self) -> np.ndarray:
        """The inverse of `to_pixels`."""
        return np.linalg.inv(self.to_pixels)

    def origin(self, plate_um: np.ndarray) -> np.ndarray:
        """Return where the image's (0, 0) lies on the plate, in pixels along its own axes."""
        return -self.to_pixels @ plate_um

    def plate_after_move(self, plate_um: np.ndarray, motors_um: np.ndarray) -> np.ndarray:
        """Return the plate's position after the motors have moved, allowing for backlash."""
        slack = np.divide(self.backlash_um, 2)
        return np.clip(plate_um, motors_um - slack, motors_um + slack)


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The lowest and the highest position that each axis of the stage may be sent to."""

    x_um: tuple[float, float]
    y_um: tuple[float, float]

    def __post_init__(self) -> None:
        for name, (low, high) in (("x_um", self.x_um), ("y_um", self.y_um)):
            if not -1e7 <= low < high <= 1e7:
                raise UndulaError(f"{name} is [{low:g}, {high:g}]; give the lower limit first.")
            if high - low < 500:
                raise UndulaError(
                    f"{name} allows {high - low:g} µm of travel; give micrometres, not millimetres."
                )

    def clip(self, position_um: np.ndarray) -> np.ndarray:
        """Return the nearest position that is allowed."""
        low, high = np.transpose([self.x_um, self.y_um])
        return np.clip(position_um, low, high)
