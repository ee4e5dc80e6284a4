"""A rig without hardware: a stage with delay and backlash, a camera and a light."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undula import simulate
from undula.live.devices import Clock, Exposure, SimulatedClock
from undula.live.geometry import Geometry, Limits
from undula.live.rig import Rig
from undula.live.simulated_plate import SimulatedPlate
from undula.model.checks import require_one_of, require_within
from undula.model.errors import UndulaError
from undula.model.options import Options, option

LONGEST_S = 7200.0
"""The longest run that can be simulated."""

# How far the stage goes to either side.
_TRAVEL_UM = 12_500.0
_SPARE_S = 20.0
_BUFFER_FRAMES = 16


@dataclass(frozen=True, kw_only=True)
class Simulation(Options):
    """The settings of a simulated rig."""

    strain: str = option("wild type", "A name from `undula.simulate.STRAINS`.")
    worms: int = option(1, "The first starts in the centre, others around it.", low=0, high=20)
    seed: int = option(0, "The same seed gives the same worms.", low=0, high=2**63)
    fast: bool = option(False, "Time passes as fast as frames can be made and measured.")
    size_px: tuple[int, int] = option((640, 480), "The image's width and height.")
    fps: float = option(30.0, "Frames per second.", low=1, high=1000)
    exposure_s: float = option(0.004, "Moves blur the image over this time.", low=0, high=0.1)
    um_per_px: float = option(4.0, "The scale.", low=1, high=30)
    rotation_deg: float = option(183.0, "As in `Geometry`.")
    mirrored: bool = option(True, "As in `Geometry`.")
    lag_s: float = option(0.04, "The delay before the stage starts to move.", low=0, high=2)
    speed_um_s: float = option(3000.0, "The stage's speed.", low=1, high=1e6)
    backlash_um: float = option(12.0, "The backlash of each axis.", low=0, high=500)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_one_of("strain", self.strain, tuple(simulate.STRAINS))
        for side in self.size_px:
            require_within("A side of size_px", side, 64, 4096)

    @property
    def geometry(self) -> Geometry:
        """What a perfect calibration would find."""
        return Geometry(
            um_per_px=self.um_per_px,
            rotation_deg=self.rotation_deg,
            mirrored=self.mirrored,
            backlash_um=(self.backlash_um, self.backlash_um),
            settle_s=self.exposure_s,
        )

    def rig(self, duration_s: float, *, roles: Sequence[simulate.Role] | None = None) -> Rig:
        """Return a calibrated rig whose worms move for at least this long.

        `roles` replace `strain` and `worms`; their `start_px` is in the first image.
        """
        if duration_s > LONGEST_S:
            raise UndulaError(f"--duration is {duration_s:g}; give at most {LONGEST_S:g}.")
        clock = SimulatedClock() if self.fast else Clock()
        stage, light = SimulatedStage(self, clock), SimulatedLight()
        if roles is None:
            roles = [simulate.Role(strain=simulate.STRAINS[self.strain], room=None)] * self.worms
        plate = SimulatedPlate(
            roles,
            size_px=self.size_px,
            um_per_px=self.um_per_px,
            duration_s=duration_s + _SPARE_S,
            seed=self.seed,
        )
        travel = (-_TRAVEL_UM, _TRAVEL_UM)
        return Rig(
            camera=SimulatedCamera(self, plate, stage, light, clock),
            stage=stage,
            light=light,
            limits=Limits(x_um=travel, y_um=travel),
            calibration=self.geometry,
            clock=clock,
        )


class _Device:
    def open(self) -> None:
        """Do nothing."""

    def close(self) -> None:
        """Do nothing."""


class SimulatedLight(_Device):
    """A light that brightens the simulated images."""

    on = False

    def switch(self, on: bool) -> None:
        self.on = on


class SimulatedStage(_Device):
    """A stage with a delay, a limited speed and backlash."""

    poll_s = 0.0

    def __init__(self, settings: Simulation, clock: Clock) -> None:
        self._settings, self._geometry, self._clock = settings, settings.geometry, clock
        # Each move's start and end time, the motors' start and end, and the plate's start.
        # Earlier moves are kept for images that are read late.
        self._moves = [(-math.inf, -math.inf, np.zeros(2), np.zeros(2), np.zeros(2))]
        self._last_plate = np.zeros(2), np.zeros(2)

    def _motors(self, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        moves = self._moves
        start_s, end_s, start, end, plate = next(
            (move for move in reversed(moves) if move[0] <= time_s), moves[0]
        )
        if time_s >= end_s:
            return end, plate
        fraction = max((time_s - start_s) / (end_s - start_s), 0)
        return start + (end - start) * fraction, plate

    def plate_at(self, time_s: float) -> np.ndarray:
        """Return the plate's true position."""
        motors, plate = self._motors(time_s)
        if motors is not self._last_plate[0]:
            self._last_plate = motors, self._geometry.plate_after_move(plate, motors)
        return self._last_plate[1]

    def _add_move(self, start_s: float, target: np.ndarray) -> None:
        now = self._clock.now()
        start, plate = self._motors(now)[0], self.plate_at(now)
        end_s = start_s + math.dist(start, target) / self._settings.speed_um_s
        begun = [move for move in self._moves[-8:] if move[0] <= now]
        self._moves = [*begun, (start_s, end_s, start, target, plate)]

    def position(self) -> tuple[float, float]:
        x, y = self._motors(self._clock.now())[0].tolist()
        return x, y

    def start_move(self, x_um: float, y_um: float) -> None:
        self._add_move(self._clock.now() + self._settings.lag_s, np.array([x_um, y_um]))

    def busy(self) -> bool:
        return self._clock.now() < self._moves[-1][1]

    def stop(self) -> None:
        self._add_move(self._clock.now(), np.array(self.position()))


class SimulatedCamera(_Device):
    """A camera that runs by the clock, and drops frames when its buffer of 16 is full."""

    def __init__(
        self,
        settings: Simulation,
        plate: SimulatedPlate,
        stage: SimulatedStage,
        light: SimulatedLight,
        clock: Clock,
    ) -> None:
        self.settings, self.plate, self._geometry = settings, plate, settings.geometry
        self._stage, self._light, self._clock = stage, light, clock
        self.opened_s, self._next = 0.0, 0

    def open(self) -> None:
        self.opened_s, self._next = self._clock.now(), 0

    def _newest(self) -> int:
        return int((self._clock.now() - self.opened_s) * self.settings.fps)

    def skip(self) -> None:
        # The worms pause while the computer is busy, so that none leaves before the run starts.
        self.opened_s = max(self.opened_s, self._clock.now() - self._next / self.settings.fps)

    def read(self, timeout_s: float) -> Exposure | None:
        number = max(self._next, self._newest() - _BUFFER_FRAMES + 1)
        dropped, self._next = number - self._next, number + 1
        time_s = self.opened_s + number / self.settings.fps
        self._clock.wait_until(time_s)
        return Exposure(self.render(time_s), time_s, dropped)

    def render(self, time_s: float) -> np.ndarray:
        """Return the image whose exposure ends at this time of the clock."""
        first, last = (
            self._geometry.origin(self._stage.plate_at(moment))
            for moment in (time_s - self.settings.exposure_s, time_s)
        )
        middle = (first + last) / 2
        return self.plate.render(time_s - self.opened_s, middle, last - first, self._light.on)
