"""Controllers on a pseudo-terminal, which speak the bytes of the real ones.

Each drives a `SimulatedStage`, whose clock the test advances.
"""

import os
import re
import select
import struct
import tty
from threading import Thread


class Emulator:
    def __init__(self, stage):
        self.stage, self.heard, self._input = stage, b"", b""
        self._own, self._other = os.openpty()
        tty.setraw(self._other)
        self.port, self._running, self.mute = os.ttyname(self._other), True, False
        self._thread = Thread(target=self._serve)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._running = False
        self._thread.join()
        os.close(self._own)
        os.close(self._other)

    def _serve(self):
        while (ready := select.select([self._own], [], [], 0.005)[0]) or self._running:
            for byte in os.read(self._own, 1024) if ready else b"":
                self.heard += bytes([byte])
                if not self.mute:
                    self.hear(bytes([byte]))
            self.idle()

    def idle(self):
        pass

    def say(self, content):
        os.write(self._own, content)

    def line(self, byte):
        """Return a whole line once its end has come."""
        if byte not in b"\r\n":
            self._input += byte
            return None
        line, self._input = self._input, b""
        return line.decode()


class Sutter(Emulator):
    """It starts in relative mode, and any byte interrupts a move."""

    steps, z, speed, absolute, moving, interrupted = 25, 0x0D0D, None, False, False, False

    def idle(self):
        if self.moving and not self.stage.busy():
            self.moving = False
            self.say(b"\r")

    def hear(self, byte):
        if self.moving:
            self.stage.stop()
            self.moving, self.interrupted = False, byte != b"\x03"
            return self.say(b"<\r" if self.interrupted else b"=\r")
        if byte == b"\x03" and not self._input:
            return self.say(b"\r")
        self._input += byte
        if len(self._input) < {b"m": 14, b"V": 4}.get(self._input[:1], 2):
            return
        command, arguments, end = self._input[:1], self._input[1:-1], self._input[-1:]
        self._input, here = b"", [round(each * 25) for each in self.stage.position()]
        if end != b"\r" or command not in b"csaVm":
            self.say(b"4\r")
        elif command == b"c":
            self.say(struct.pack("<3i", *here, self.z) + b"\r")
        elif command == b"s":
            self.say(bytes(24) + struct.pack("<4H", self.steps, 4, 1000, 303) + b"\r")
        elif command == b"m":
            x, y, self.z = struct.unpack("<3i", arguments)
            x, y = (x, y) if self.absolute else (x + here[0], y + here[1])
            self.stage.start_move(x / 25, y / 25)
            self.moving = True
        else:
            self.absolute |= command == b"a"
            self.speed = int.from_bytes(arguments, "little") if arguments else self.speed
            self.say(b"\r")


class Grbl(Emulator):
    """It has a work offset, and puts a message before every answer."""

    inches = work = alarm = stuck = False
    reports, feed, offset = 0, None, (3000.0, -2000.0)

    def _numbers(self, place):
        unit, digits = (25_400, 4) if self.inches else (1000, 3)
        return ",".join(f"{each / unit:.{digits}f}" for each in (*place, 0))

    def hear(self, byte):
        if byte == b"\x85":
            return self.stage.stop()
        if byte == b"?":
            state = "Alarm" if self.alarm else "Jog" if self.stage.busy() else "Idle"
            place = self.stage.position()
            shifted = [a - b for a, b in zip(place, self.offset, strict=True)]
            where = (
                f"WPos:{self._numbers(shifted)}" if self.work else f"MPos:{self._numbers(place)}"
            )
            self.reports += 1
            extra = f"|WCO:{self._numbers(self.offset)}" * (self.reports % 10 == 5)
            return self.say(f"<{state}|{where}|FS:0,0{extra}>\r\n".encode())
        if (line := self.line(byte)) is not None and not (self.stuck and line == "$H"):
            self.say(f"[MSG:Hello]\r\n{self._answer(line.replace(' ', ''))}\r\n".encode())

    def _answer(self, line):
        if line == "$$":
            return f"$10={int(not self.work)}\r\n$13={int(self.inches)}\r\n$130=200.000\r\nok"
        if line == "$H":
            self.alarm = False
            return "ok"
        words = re.findall(r"([A-Z])(-?[\d.]+)", line.removeprefix("$J="))
        modes, values = {number for word, number in words if word == "G"}, dict(words)
        if self.alarm or not line.startswith("$J=") or "F" not in values:
            return "error:8" if self.alarm else "error:22"
        offset = (0, 0) if "53" in modes else self.offset
        x, y = (1000 * float(values[axis]) + by for axis, by in zip("XY", offset, strict=True))
        if max(abs(x), abs(y)) > 50_000:
            return "error:15"
        self.feed = float(values["F"])
        self.stage.start_move(x, y)
        return "ok"


class Zaber(Emulator):
    """Two devices with an axis each, which send alerts and checksums."""

    step_um, warning = 0.047625, "--"

    def __init__(self, stage):
        super().__init__(stage)
        self._target = [0.0, 0.0]

    def hear(self, byte):
        if not (line := self.line(byte)):
            return
        device, axis, command = re.fullmatch(r"/(\d+) (\d+) ?(.*)", line).groups()
        if (which := int(device) - 1) > 1:
            return
        verdict, data = "OK", 0
        if command == "get pos":
            data = round(self.stage.position()[which] / self.step_um)
        elif command == "stop":
            self.stage.stop()
        elif command.startswith("move abs ") and abs(int(command[9:])) < 1e6:
            self._target[which] = int(command[9:]) * self.step_um
            self.stage.start_move(*self._target)
        elif command:
            verdict, data = "RJ", "BADDATA"
        status = "BUSY" if self.stage.busy() else "IDLE"
        reply = f"0{device} {axis} {verdict} {status} {self.warning} {data}"
        self.say(f"!0{device} 1 IDLE --\r\n@{reply}:{-sum(reply.encode()) & 255:02X}\r\n".encode())
