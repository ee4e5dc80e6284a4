"""Non-blocking control of the stage and the light, which leaves both safe when it ends."""

import math
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np

from undula.live.devices import Clock, Light, RigError, Stage
from undula.live.geometry import Limits

# The stage is stuck if a move takes this much longer than it would at the slowest speed.
_MOVE_TIMEOUT_S, _SLOWEST_UM_S = 5.0, 100.0
# A stage that stands at a limit may report a position that is rounded to its own steps.
_ROUNDING_UM = 5.0


class StageController:
    """Sends a stage to absolute positions within its limits. Every move goes through it.

    Attributes
    ----------
    position, target
        The last reported position, and the last commanded one.
    arrived_s
        When the last move was reported to have ended; infinite during a move.
    """

    def __init__(self, stage: Stage, limits: Limits, clock: Clock) -> None:
        self._stage, self.limits, self._clock = stage, limits, clock
        self._worker = clock.worker()
        self._call: Future | None = None
        self._poll_at_s = self._deadline_s = self.arrived_s = -math.inf
        self.position = self.target = np.full(2, np.nan)

    def locate(self) -> None:
        """Read the position, in case the user has moved the stage. This call blocks."""
        self._arrive(self._worker.submit(self._stage.position).result(), -math.inf)
        self.target = self.position

    def _arrive(self, position: tuple[float, float], time_s: float) -> None:
        self.position, self.arrived_s = np.array(position, float), time_s
        if not abs(self.limits.clip(self.position) - self.position).max() <= _ROUNDING_UM:
            x, y = self.position
            raise RigError(
                f"The stage is at x = {x:.0f} µm, y = {y:.0f} µm, outside its [limits]. Move it "
                "inside them, or correct them if the stage's origin has changed."
            )

    def move_to(self, target_um: np.ndarray) -> None:
        """Start a move to the allowed position that is nearest to `target_um`."""
        assert self.arrived_s < math.inf and np.isfinite(target_um).all()
        self.target, self.arrived_s, now = self.limits.clip(target_um), math.inf, self._clock.now()
        self._poll_at_s = now + self._stage.poll_s
        self._deadline_s = (
            now + _MOVE_TIMEOUT_S + math.dist(self.target, self.position) / _SLOWEST_UM_S
        )
        self._call = self._worker.submit(self._start_move, *self.target.tolist())

    def _start_move(self, x_um: float, y_um: float) -> None:
        self._stage.start_move(x_um, y_um)

    def update(self) -> None:
        """Poll the stage if that is due. Its errors are raised here."""
        if self.arrived_s < math.inf:
            return
        if (now := self._clock.now()) > self._deadline_s:
            raise RigError("The stage has not finished its move. Check that nothing blocks it.")
        self._collect()
        if self._call is None and self.arrived_s == math.inf and now >= self._poll_at_s:
            self._poll_at_s = now + self._stage.poll_s
            self._call = self._worker.submit(self._poll)
            self._collect()

    def _collect(self) -> None:
        if self._call is not None and self._call.done():
            call, self._call = self._call, None
            if answer := call.result():
                self._arrive(*answer)

    def _poll(self) -> tuple[tuple[float, float], float] | None:
        if self._stage.busy():
            return None
        time_s = self._clock.now()
        return self._stage.position(), time_s

    def close(self) -> None:
        """Stop the stage. It is stopped even if a second Ctrl-C interrupts the wait."""
        stopping = self._worker.submit(self._stage.stop)
        self._worker.shutdown()
        # At rest a failure to stop is harmless, and would hide what really ended the run.
        if self.arrived_s == math.inf:
            stopping.result()


class LightController:
    """Switches a light by a schedule of (start, end) in seconds."""

    def __init__(self, light: Light, schedule: Sequence[tuple[float, float]], clock: Clock) -> None:
        self._light, self._worker = light, clock.worker()
        self._edges = [edge for pulse in reversed(schedule) for edge in reversed(pulse)]
        self.on = False
        self._calls = [self._worker.submit(light.switch, False)]

    def update(self, time_s: float) -> None:
        """Switch the light if that is due. Its errors are raised here."""
        while self._calls and self._calls[0].done():
            self._calls.pop(0).result()
        if self._edges and self._edges[-1] <= time_s:
            self._edges.pop()
            self.on = not self.on
            self._calls.append(self._worker.submit(self._light.switch, self.on))

    def close(self) -> None:
        """Turn the light off."""
        switching_off = self._worker.submit(self._light.switch, False)
        self._worker.shutdown()
        switching_off.result()
