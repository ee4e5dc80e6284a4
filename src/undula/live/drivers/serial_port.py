"""The base class of drivers that use a serial port."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

from undula.live.devices import RigError, import_extra

REPLY_S = 2.0
_LONGEST_LINE = 512


@dataclass(kw_only=True, eq=False)
class SerialDevice:
    """A device on a port such as ``COM3`` or ``/dev/ttyUSB0``."""

    port: str
    baud: int = 115_200

    name: ClassVar[str]

    def __post_init__(self) -> None:
        self._line: Any = None

    def _connect(self, **settings: Any) -> None:
        serial = import_extra("serial")
        with self._using("cannot be opened"):
            # Settings such as the level of DTR must be in force before the port opens.
            line = serial.Serial(timeout=REPLY_S, write_timeout=REPLY_S, exclusive=True)
            for name, value in {"port": self.port, "baudrate": self.baud, **settings}.items():
                setattr(line, name, value)
            line.open()
        self._line = line

    def close(self) -> None:
        line, self._line = self._line, None
        if line is not None:
            line.close()

    def _error(self, cause: str, remedy: str = "Check its port, baud, cable and power") -> RigError:
        return RigError(f"The {self.name} on {self.port} {cause}. {remedy}.")

    @contextmanager
    def _using(self, failure: str = "was disconnected") -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise self._error(f"{failure} ({error})") from None

    def _send(self, content: bytes) -> None:
        with self._using():
            self._line.write(content)

    def _waiting(self) -> bytes:
        """Return what has arrived, without waiting."""
        with self._using():
            return self._line.read(self._line.in_waiting)

    def _read_line(self) -> str:
        with self._using():
            line = self._line.read_until(b"\n", _LONGEST_LINE)
        if not line.endswith(b"\n"):
            raise self._error("does not answer")
        return line.decode("ascii", "replace").strip()
