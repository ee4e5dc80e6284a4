"""A stage on a GRBL 1.1 controller, moved by jogs in machine coordinates."""

import time
from dataclasses import dataclass

from undula.live.drivers.serial_port import REPLY_S, SerialDevice
from undula.model.checks import require_within

_CANCEL_JOG, _RESET = b"\x85", b"\x18"
_HOMING_S = 120.0
# The work offset comes with at least every thirtieth report, and other lines are few.
_MAX_REPORTS, _MAX_LINES = 35, 300
_ERRORS = {
    "3": "it does not know jogs, which need GRBL 1.1",
    "5": "homing is not enabled",
    "8": "it is not idle",
    "9": "it is locked by an alarm",
    "15": "the move exceeds its soft limits",
}


@dataclass(kw_only=True, eq=False)
class Grbl(SerialDevice):
    """Most boards restart when their port is opened, and forget where they are.

    Parameters
    ----------
    home_then_um
        Run the homing cycle if the controller has restarted or is locked, and then go to this
        x and y.
    centred_by_hand
        In position of homing: the stage is put in the middle of its travel before every run.
    wake_s
        How long the board takes to start.
    """

    speed_um_s: float = 5000.0
    home_then_um: tuple[float, float] | None = None
    centred_by_hand: bool = False
    wake_s: float = 2.0

    name = "GRBL controller"
    poll_s = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within("speed_um_s", self.speed_um_s, 10, 200_000)
        require_within("wake_s", self.wake_s, 0, 30)

    def open(self) -> None:
        self._connect()
        self._offset: list[float] | None = None
        time.sleep(self.wake_s)
        has_restarted = b"Grbl" in self._waiting()
        self._um_per_unit = 25_400 if "$13=1" in self._command("$$") else 1000
        is_locked = self._report()[0] == "Alarm"
        if (has_restarted or is_locked) and self.home_then_um is not None:
            self._home()
            try:
                self.start_move(*self.home_then_um)
                while self.busy():
                    time.sleep(self.poll_s)
            finally:
                self.stop()
        elif has_restarted and not (is_locked or self.centred_by_hand):
            raise self._error(
                "has restarted and lost its origin, so [limits] would move with every run",
                "Give home_then_um under [stage]; or, without homing switches, centre the stage "
                "before every run and give centred_by_hand = true",
            )
        if self.busy():
            raise self._error("is moving", "Wait until it is idle")

    def _home(self) -> None:
        self._line.timeout = _HOMING_S
        try:
            self._command("$H")
        except BaseException:
            self._send(_RESET)  # Nothing else stops a homing cycle.
            raise
        self._line.timeout = REPLY_S

    def _next_line(self) -> str:
        line = self._read_line()
        if line.startswith("Grbl"):
            raise self._error("has restarted", "Check its power, or give a longer wake_s")
        if line.startswith("ALARM"):
            raise self._error(f"reports {line}", "Check its limit switches, and home it")
        return line

    def _command(self, text: str) -> list[str]:
        self._send(text.encode() + b"\n")
        lines: list[str] = []
        while len(lines) < _MAX_LINES:
            if (line := self._next_line()) == "ok":
                return lines
            if line.startswith("error:"):
                cause = _ERRORS.get(line[6:], "see GRBL's error codes")
                raise self._error(f"refused {text} with {line} ({cause})", "Check its settings")
            lines.append(line)
        raise self._error("does not answer as expected")

    def _report(self) -> tuple[str, list[float] | None]:
        """Return the state, and the machine position once that is known."""
        self._send(b"?")
        lines = (self._next_line() for _ in range(_MAX_LINES))
        state, *parts = next((line for line in lines if line.startswith("<")), "")[1:-1].split("|")
        fields = dict(part.partition(":")[::2] for part in parts)
        try:
            positions = {
                name: [float(number) * self._um_per_unit for number in fields[name].split(",")[:2]]
                for name in fields.keys() & {"MPos", "WPos", "WCO"}
            }
            self._offset = positions.get("WCO", self._offset)
            position = positions.get("MPos") or positions["WPos"]
        except (KeyError, ValueError):
            raise self._error("does not report as GRBL 1.1 does", "Update its firmware") from None
        if "MPos" in positions:
            return state, position
        return state, self._offset and [a + b for a, b in zip(position, self._offset, strict=True)]

    def position(self) -> tuple[float, float]:
        for _ in range(_MAX_REPORTS):
            if position := self._report()[1]:
                return position[0], position[1]
            time.sleep(self.poll_s)
        raise self._error("never reports its work offset", "Set $10=1")

    def start_move(self, x_um: float, y_um: float) -> None:
        feed = self.speed_um_s * 60 / 1000
        self._command(f"$J=G21G90G53X{x_um / 1000:.4f}Y{y_um / 1000:.4f}F{feed:.1f}")

    def busy(self) -> bool:
        state = self._report()[0]
        if state not in ("Idle", "Jog"):
            raise self._error(
                f"is in the state {state}",
                "Give home_then_um under [stage] to home it" if state == "Alarm" else "Reset it",
            )
        return state == "Jog"

    def stop(self) -> None:
        self._send(_CANCEL_JOG)
