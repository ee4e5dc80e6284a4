"""A stage of two Zaber axes, controlled by the ASCII protocol."""

from dataclasses import dataclass

from undula.live.drivers.serial_port import SerialDevice
from undula.model.checks import require_within
from undula.model.errors import UndulaError

_MAX_LINES = 100
_UNHOMED = ("WR", "WH")
_FAULTS = {"FS": "stalled", "FE": "a limit error", "FD": "its driver is disabled"}


@dataclass(kw_only=True, eq=False)
class Zaber(SerialDevice):
    """The axes go at the speeds that are set in the devices.

    Parameters
    ----------
    um_per_step
        The microstep size, or the encoder's resolution, on the device's data sheet.
    x, y
        The device's and the axis's number of each.
    """

    um_per_step: float
    x: tuple[int, int] = (1, 1)
    y: tuple[int, int] = (2, 1)

    name = "Zaber stage"
    poll_s = 0.02

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within("um_per_step", self.um_per_step, 1e-4, 100)
        for device, axis in (self.x, self.y):
            require_within("The number of a device", device, 1, 99)
            require_within("The number of an axis", axis, 1, 9)
        if self.x == self.y:
            raise UndulaError("x and y are one axis; give each its own device or axis.")

    def open(self) -> None:
        self._connect()
        self._waiting()
        self.busy()

    def _ask(self, address: tuple[int, int], command: str = "") -> tuple[str, str]:
        """Return an axis's status and data."""
        device, axis = address
        self._send(f"/{device} {axis} {command}".rstrip().encode() + b"\n")
        # Alerts start with ! and information with #. A checksum may follow a colon.
        lines = (self._read_line().partition(":")[0].split() for _ in range(_MAX_LINES))
        start = [f"@{device:02}", str(axis)]
        words = next((words for words in lines if words[:2] == start and len(words) > 5), None)
        if words is None:
            raise self._error("does not answer as expected")
        reply, status, warning, data = words[2:6]
        which = f"on device {device}, axis {axis}"
        if warning in _UNHOMED:
            raise self._error(f"is not homed {which}", "Home it, as with Zaber Launcher")
        if warning.startswith("F"):
            meaning = _FAULTS.get(warning, "see its manual")
            cause = f"reports the fault {warning} ({meaning}) {which}"
            raise self._error(cause, "Fix that, and clear its warnings")
        if reply != "OK":
            raise self._error(f"refused {command!r} {which} ({data})", "Check x, y and [limits]")
        return status, data

    def position(self) -> tuple[float, float]:
        with self._using("gave no position"):
            x, y = (float(self._ask(address, "get pos")[1]) for address in (self.x, self.y))
        return x * self.um_per_step, y * self.um_per_step

    def start_move(self, x_um: float, y_um: float) -> None:
        for address, target_um in ((self.x, x_um), (self.y, y_um)):
            self._ask(address, f"move abs {round(target_um / self.um_per_step)}")

    def busy(self) -> bool:
        return "BUSY" in [self._ask(address)[0] for address in (self.x, self.y)]

    def stop(self) -> None:
        # Both before any answer is read, so that a fault in one axis cannot keep the other going.
        self._send(b"".join(b"/%d %d stop\n" % address for address in (self.x, self.y)))
        for _ in (self.x, self.y):
            self._read_line()
