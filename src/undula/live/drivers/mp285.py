"""Sutter's MP-285 micromanipulator, as an XY stage."""

import struct
import time
from dataclasses import dataclass

from undula.live.drivers.serial_port import SerialDevice
from undula.model.checks import require_within

_END, _INTERRUPT = b"\r", b"\x03"
_POSITION = struct.Struct("<3i")
_FINE, _FASTEST_FINE, _FASTEST = 0x8000, 1310, 3000
_FAULTS = {1: "a framing error", 2: "a full buffer", 4: "a bad command", 8: "an interrupted move"}
_AFTER_STOP_S = 0.1


@dataclass(kw_only=True, eq=False)
class MP285(SerialDevice):
    """Any byte interrupts a move, so nothing is sent until it has ended, except to stop it.

    Parameters
    ----------
    speed_um_s
        Up to 1,310 the fine resolution is used.
    steps_per_um
        By default as the controller reports.
    wake_s
        How long to wait after opening the port.
    """

    baud: int = 9600
    speed_um_s: float = 3000.0
    steps_per_um: float | None = None
    rts_cts: bool = False
    wake_s: float = 1.0

    name = "MP-285"
    poll_s = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within("speed_um_s", self.speed_um_s, 1, _FASTEST)
        require_within("wake_s", self.wake_s, 0, 30)
        if self.steps_per_um is not None:
            require_within("steps_per_um", self.steps_per_um, 1, 1000)
        self._moving = False

    def open(self) -> None:
        self._connect(rtscts=self.rts_cts)
        time.sleep(self.wake_s)
        self._waiting()
        (reported,) = struct.unpack_from("<H", self._ask(b"s", 32), 24)
        if self.steps_per_um is None and not 5 <= reported <= 100:
            raise self._error(
                f"reports {reported} as its steps per micrometre",
                "Give steps_per_um under [stage]; an MP-285/M has 25",
            )
        self._steps = self.steps_per_um or reported
        self._ask(b"a")
        speed = round(self.speed_um_s)
        resolution = _FINE if speed <= _FASTEST_FINE else 0
        self._ask(b"V" + struct.pack("<H", speed | resolution))
        self.position()

    def _ask(self, command: bytes, size: int = 0) -> bytes:
        self._send(command + _END)
        return self._reply(b"", size)

    def _reply(self, start: bytes, size: int) -> bytes:
        # Read by length, since a number can contain the terminating byte.
        with self._using():
            reply = start or self._line.read(size + 1)
        if len(reply) == size + 1 and reply.endswith(_END):
            return reply[:-1]
        if not 0 < len(reply) <= 2:
            raise self._error("does not answer as expected")
        faults = [words for bit, words in _FAULTS.items() if reply[0] & bit] or ["an overrun"]
        raise self._error(
            f"reports {' and '.join(faults)}", "Reset it, and leave its hand wheel alone in a run"
        )

    def position(self) -> tuple[float, float]:
        x, y, self._z = _POSITION.unpack(self._ask(b"c", _POSITION.size))
        return x / self._steps, y / self._steps

    def start_move(self, x_um: float, y_um: float) -> None:
        self.position()  # A move includes z, which the user may have changed to focus.
        self._moving = True
        target = _POSITION.pack(round(x_um * self._steps), round(y_um * self._steps), self._z)
        self._send(b"m" + target + _END)

    def busy(self) -> bool:
        if self._moving and (reply := self._waiting()):
            self._moving = False
            self._reply(reply, 0)
        return self._moving

    def stop(self) -> None:
        self._send(_INTERRUPT)
        # The move may have ended meanwhile, so what comes back is not known.
        time.sleep(_AFTER_STOP_S)
        self._waiting()
        self._moving = False
