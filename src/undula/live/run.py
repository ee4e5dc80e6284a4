"""One run, from waiting for a worm to closing its files, however it ends."""

from __future__ import annotations

import gc
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

import undula
from undula.io.stored.results_folder import ResultsFolder
from undula.live import study
from undula.live.carriage import Carriage, Pulses
from undula.live.devices import RigError, next_picture
from undula.live.loop import Loop
from undula.live.recorder import Recorder
from undula.live.request import Request
from undula.live.rig import Rig
from undula.live.simulated import SimulatedCamera
from undula.live.starting import Start, find_worm
from undula.live.table import LiveTable
from undula.model.errors import InputError, UndulaError
from undula.model.wording import counted
from undula.study.progress import Progress

if TYPE_CHECKING:
    from undula.live.view import View


@contextmanager
def ending_on_signals(run: Run | None) -> Iterator[None]:
    """Make Ctrl-C, a polite kill and a closed terminal end the loop between two frames."""

    def end(*_: object) -> None:
        if run is None or run.loop is None or run.stopping.is_set():
            raise KeyboardInterrupt
        run.stopping.set()

    names = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    with ExitStack() as stack:
        for name in names if threading.current_thread() is threading.main_thread() else ():
            # One that is ignored, as under nohup, stays so.
            if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
                before = signal.signal(getattr(signal, name), end)
                stack.callback(signal.signal, getattr(signal, name), before or signal.SIG_DFL)
        yield


class Run:
    """The parts of one run, as they come into being.

    Attributes
    ----------
    stopping
        Set it to end the run after the present frame.
    time_s, failures
        How far it has got, and why it ended early.
    """

    def __init__(self, rig: Rig, folder: ResultsFolder, asked: Request, progress: Progress) -> None:
        self._rig, self._folder, self._asked, self._progress = rig, folder, asked, progress
        self._files, self._notes = ExitStack(), list[str]()
        self._view: View | None = None
        self.loop: Loop | None = None
        self.stopping, self.time_s, self.failures = threading.Event(), 0.0, list[InputError]()

    def show(self, port: int, browser: bool) -> View:
        """Serve the page that shows the run."""
        from undula.live.view import View

        self._view = View(self._asked.name, self._asked.duration_s, self.stopping, port=port)
        self._progress.note(f"Watch at {self._view.server.url}")
        if browser:
            self._view.server.open_in_browser()
        return self._view

    def perform(self) -> Loop:
        """Open the rig, wait for a worm, follow it and save it. Return the loop that has ended."""
        with ending_on_signals(self), ExitStack() as stack:
            stack.callback(self._close_files)
            try:
                with self._rig.opened(self._asked.stimuli) as (carriage, light):
                    start = self._wait_for_worm(carriage)
                    self._open_files(start)
                    self._follow(start, carriage, light)
            except RigError as error:
                self._fail(error)
        assert self.loop is not None
        return self.loop

    def _wait_for_worm(self, carriage: Carriage) -> Start:
        def on_picture(image: np.ndarray) -> None:
            if self.stopping.is_set():
                raise UndulaError("The run was stopped before it began.")
            if self._view is not None:
                self._view.preview(image)

        @cache
        def on_waiting() -> None:
            wait_s = self._asked.wait_s
            self._progress.note(f"Waiting up to {wait_s:g} s for a whole worm to come into view.")

        return find_worm(
            self._rig, carriage, self._asked, on_picture=on_picture, on_waiting=on_waiting
        )

    def _open_files(self, start: Start) -> None:
        rig, folder, asked = self._rig, self._folder, self._asked
        assert rig.calibration is not None
        about = {
            "undula_version": undula.__version__,
            "started": datetime.now().astimezone().isoformat(timespec="seconds"),
            "labels": asked.labels,
            "stimuli": asked.stimuli,
            "duration_s": asked.duration_s,
            "method": asked.method,
            "fps": start.fps,
            "um_per_px": rig.calibration.um_per_px,
            "width": start.image.shape[1],
            "height": start.image.shape[0],
            "optics": asdict(start.follower.optics),
            "calibration": asdict(rig.calibration),
            "control": asdict(rig.control),
            "devices": [type(each).__name__ for each in (rig.camera, rig.stage, rig.light) if each],
        }
        if isinstance(rig.camera, SimulatedCamera):
            about["simulation"] = asdict(rig.camera.settings)
        self._files.enter_context(study.running(folder, asked.name))
        table = self._files.enter_context(closing(LiveTable(folder.path / "live.csv")))
        path = study.run_path(folder, asked.name)
        self._recorder = Recorder(path, table, about, may_wait=not rig.clock.is_real)
        self._files.callback(self._recorder.close, self._notes)
        study.register(folder, asked.name, asked.labels, asked.stimuli)
        if asked.video or asked.lossless:
            self._recorder.film(start.image, lossless=asked.lossless)

    def _follow(self, start: Start, carriage: Carriage, pulses: Pulses | None) -> None:
        camera, progress, view = self._rig.camera, self._progress, self._view
        loop = Loop(self._rig, carriage, pulses, start, method=self._asked.method)
        progress.note(
            f"Following {self._asked.name}, {loop.follower.length * loop.um_per_px:.0f} µm long, "
            f"at {start.fps:g} frames a second. Ctrl-C ends the run and saves it."
        )
        # A search of all of Numba's objects for cycles would take several frames.
        gc.freeze()
        self.loop, last_s = loop, self._asked.duration_s - 1.5 / start.fps
        try:
            camera.skip()
            while not loop.frames or (self.time_s < last_s and not self.stopping.is_set()):
                result = loop.step(next_picture(camera))
                self._recorder.add(result)
                self.time_s = result.time_s
                if view is not None:
                    view.show(result, loop)
        except RigError as error:
            self._fail(error)
        except KeyboardInterrupt:
            self.stopping.set()
        except Exception:
            self._notes.append(f"The run ended after {self.time_s:.1f} s, through a fault.")
            raise
        finally:
            gc.unfreeze()

    def _fail(self, error: RigError) -> None:
        """Note why the run ended. Before its first frame there is nothing to save."""
        if self.loop is None:
            raise error
        cause, _, remedy = str(error).removesuffix(".").partition(". ")
        cause = f"after {self.time_s:.1f} s, {cause[0].lower()}{cause[1:]}"
        self.failures.append(InputError(self._asked.name, cause, remedy or "Check the rig"))
        self._notes.append(f"The run ended {cause}.")

    def _close_files(self) -> None:
        if (loop := self.loop) is not None:
            if self.stopping.is_set():
                self._notes.append(f"The run was stopped after {self.time_s:.1f} s.")
            if loop.dropped:
                self._notes.append(f"The camera dropped {counted(loop.dropped, 'frame')}.")
            if loop.found_again:
                times = counted(loop.found_again, "time")
                self._notes.append(f"The worm was lost {times}, and one of its size was found.")
        self._files.close()
