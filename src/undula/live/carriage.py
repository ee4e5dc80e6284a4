"""A stage and a light as the loop sees them: they never make it wait, and end up safe."""

import math
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np

from undula.live.devices import Clock, Light, RigError, Stage
from undula.live.geometry import Limits

# A move may take this long, and as long again as at this speed, before the stage counts as stuck.
_PATIENCE_S, _SLOWEST_UM_S = 5.0, 100.0
# A stage that stands at a limit may report a position that is rounded to its own steps.
_ROUNDING_UM = 5.0


class Carriage:
    """Sends a stage to absolute positions within its limits. It is the only way that one moves.

    Attributes
    ----------
    position, target
        Where the stage last said that it was, and where it was last sent.
    arrived_s
        When it last said that it was at rest; infinite during a move.
    """

    def __init__(self, stage: Stage, limits: Limits, clock: Clock) -> None:
        self._stage, self.limits, self._clock = stage, limits, clock
        self._worker = clock.worker()
        self._call: Future | None = None
        self._poll_at_s = self._due_s = self.arrived_s = -math.inf
        self.position = self.target = np.full(2, np.nan)

    def locate(self) -> None:
        """Ask where the stage is, which a person may have moved. This waits for the answer."""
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
        """Set off for the allowed position that is nearest to `target_um`."""
        assert self.arrived_s < math.inf and np.isfinite(target_um).all()
        self.target, self.arrived_s, now = self.limits.clip(target_um), math.inf, self._clock.now()
        self._poll_at_s = now + self._stage.poll_s
        self._due_s = now + _PATIENCE_S + math.dist(self.target, self.position) / _SLOWEST_UM_S
        self._call = self._worker.submit(self._set_off, *self.target.tolist())

    def _set_off(self, x_um: float, y_um: float) -> None:
        self._stage.start_move(x_um, y_um)

    def update(self) -> None:
        """Take the stage's last answer, and ask again if it is time. Its errors surface here."""
        if self.arrived_s < math.inf:
            return
        if (now := self._clock.now()) > self._due_s:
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
        """Stop the stage, for good. A second Ctrl-C ends the wait, but not the stopping."""
        stopping = self._worker.submit(self._stage.stop)
        self._worker.shutdown()
        # At rest a failure to stop is harmless, and would hide what really ended the run.
        if self.arrived_s == math.inf:
            stopping.result()


class Pulses:
    """Switches a light by a schedule of (start, end) in seconds."""

    def __init__(self, light: Light, schedule: Sequence[tuple[float, float]], clock: Clock) -> None:
        self._light, self._worker = light, clock.worker()
        self._edges = [edge for pulse in reversed(schedule) for edge in reversed(pulse)]
        self.on = False
        self._calls = [self._worker.submit(light.switch, False)]

    def update(self, time_s: float) -> None:
        """Switch the light if it is time. Its errors surface here."""
        while self._calls and self._calls[0].done():
            self._calls.pop(0).result()
        if self._edges and self._edges[-1] <= time_s:
            self._edges.pop()
            self.on = not self.on
            self._calls.append(self._worker.submit(self._light.switch, self.on))

    def close(self) -> None:
        """Turn the light off, for good."""
        darkening = self._worker.submit(self._light.switch, False)
        self._worker.shutdown()
        darkening.result()
