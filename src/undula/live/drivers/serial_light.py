"""A light that a serial port switches."""

import time
from dataclasses import dataclass
from typing import Literal

from undula.live.drivers.serial_port import SerialDevice
from undula.model.checks import require_within
from undula.model.errors import UndulaError


@dataclass(kw_only=True, eq=False)
class SerialLight(SerialDevice):
    """Asserts a control `line` while the light is on, or sends the texts `on` and `off`.

    Parameters
    ----------
    wake_s
        How long to wait after opening the port, since many boards restart then.
    """

    baud: int = 9600
    line: Literal["rts", "dtr"] | None = None
    on: str = ""
    off: str = ""
    wake_s: float = 2.0

    name = "light"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within("wake_s", self.wake_s, 0, 30)
        is_valid = not (self.on or self.off) if self.line else self.on and self.off
        if not is_valid:
            raise UndulaError("it needs either line, or both on and off; give one of the two.")

    def open(self) -> None:
        self._connect(**({self.line: False} if self.line else {}))
        time.sleep(0 if self.line else self.wake_s)

    def switch(self, on: bool) -> None:
        if self.line is None:
            self._waiting()  # so that a device which echoes never fills the buffer
            self._send((self.on if on else self.off).encode("latin-1", "replace"))
        else:
            with self._using():
                setattr(self._line, self.line, on)
