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

import numpy as np

import undula
from undula.io.local_server import LocalServer
from undula.io.stored.results_folder import ResultsFolder
from undula.live import run_files
from undula.live.controllers import LightController, StageController
from undula.live.devices import RigError, next_exposure
from undula.live.loop import Loop
from undula.live.monitor import Monitor
from undula.live.options import FollowOptions
from undula.live.recorder import Recorder
from undula.live.rig import Rig
from undula.live.simulated import SimulatedCamera
from undula.live.startup import Start, find_worm
from undula.live.table import LiveTable
from undula.model.errors import InputError, UndulaError
from undula.model.wording import counted
from undula.study.progress import Progress


@contextmanager
def stopping_on_signals(run: Run | None) -> Iterator[None]:
    """Make Ctrl-C, SIGTERM and a closed terminal end the loop between two frames."""

    def end(*_: object) -> None:
        if run is None or run.loop is None or run.stopping.is_set():
            raise KeyboardInterrupt
        run.stopping.set()

    names = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    with ExitStack() as stack:
        for name in names if threading.current_thread() is threading.main_thread() else ():
            # A signal that is ignored, as under nohup, stays ignored.
            if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
                before = signal.signal(getattr(signal, name), end)
                stack.callback(signal.signal, getattr(signal, name), before or signal.SIG_DFL)
        yield


class Run:
    """One run: its devices, files, loop and page.

    Attributes
    ----------
    stopping
        Set it to end the run after the present frame.
    time_s, failures
        Its duration so far, and why it ended early.
    """

    def __init__(
        self, rig: Rig, folder: ResultsFolder, name: str, options: FollowOptions, progress: Progress
    ) -> None:
        self._rig, self._folder, self._name = rig, folder, name
        self._options, self._progress = options, progress
        self._files, self._notes = ExitStack(), list[str]()
        self._monitor: Monitor | None = None
        self.loop: Loop | None = None
        self.stopping, self.time_s = threading.Event(), 0.0
        self.failures: list[InputError] = []

    def serve_page(self) -> LocalServer:
        """Serve the page that shows the run."""
        self._monitor = Monitor(
            self._name, self._options.duration_s, self.stopping, port=self._options.port
        )
        self._progress.note(f"Watch at {self._monitor.server.url}")
        if self._options.browser:
            self._monitor.server.open_in_browser()
        return self._monitor.server

    def perform(self) -> Loop:
        """Open the rig, wait for a worm, follow it and save it. Return the loop that has ended."""
        with stopping_on_signals(self), ExitStack() as stack:
            stack.callback(self._close_files)
            try:
                with self._rig.opened(self._options.schedule) as (stage, light):
                    start = self._wait_for_worm(stage)
                    self._open_files(start)
                    self._follow(start, stage, light)
            except RigError as error:
                self._fail(error)
        assert self.loop is not None
        return self.loop

    def _wait_for_worm(self, stage: StageController) -> Start:
        def on_image(image: np.ndarray) -> None:
            if self.stopping.is_set():
                raise UndulaError("The run was stopped before it began.")
            if self._monitor is not None:
                self._monitor.show_image(image)

        @cache
        def on_waiting() -> None:
            wait_s = self._options.wait_s
            self._progress.note(f"Waiting up to {wait_s:g} s for a whole worm to come into view.")

        return find_worm(self._rig, stage, self._options, on_image=on_image, on_waiting=on_waiting)

    def _open_files(self, start: Start) -> None:
        rig, folder, options = self._rig, self._folder, self._options
        assert rig.calibration is not None
        metadata = {
            "undula_version": undula.__version__,
            "started": datetime.now().astimezone().isoformat(timespec="seconds"),
            "labels": options.sheet_labels,
            "stimuli": options.schedule,
            "duration_s": options.duration_s,
            "method": options.method,
            "fps": start.fps,
            "um_per_px": rig.calibration.um_per_px,
            "width": start.image.shape[1],
            "height": start.image.shape[0],
            "optics": asdict(start.follower.params),
            "calibration": asdict(rig.calibration),
            "control": asdict(rig.control),
            "devices": [type(each).__name__ for each in (rig.camera, rig.stage, rig.light) if each],
        }
        if isinstance(rig.camera, SimulatedCamera):
            metadata["simulation"] = asdict(rig.camera.settings)
        self._files.enter_context(run_files.running(folder, self._name))
        table = self._files.enter_context(closing(LiveTable(folder.path / "live.csv")))
        path = run_files.run_path(folder, self._name)
        self._recorder = Recorder(path, table, metadata, may_wait=not rig.clock.is_real)
        self._files.callback(self._recorder.close, self._notes)
        run_files.register(folder, self._name, options.sheet_labels, options.schedule)
        if options.video or options.lossless:
            self._recorder.start_video(start.image, lossless=options.lossless)

    def _follow(self, start: Start, stage: StageController, light: LightController | None) -> None:
        camera, progress, monitor = self._rig.camera, self._progress, self._monitor
        loop = Loop(self._rig, stage, light, start)
        progress.note(
            f"Following {self._name}, {loop.follower.length * loop.um_per_px:.0f} µm long, "
            f"at {start.fps:g} frames a second. Ctrl-C ends the run and saves it."
        )
        # Garbage collection of Numba's many objects would take several frames.
        gc.freeze()
        self.loop = loop
        last_s = self._options.duration_s - 1.5 / start.fps
        try:
            camera.skip()
            while not loop.frames or (self.time_s < last_s and not self.stopping.is_set()):
                result = loop.step(next_exposure(camera))
                self._recorder.add(result)
                self.time_s = result.time_s
                if monitor is not None:
                    monitor.show_result(result, loop)
        except RigError as error:
            self._fail(error)
        except KeyboardInterrupt:
            self.stopping.set()
        except Exception:
            self._notes.append(f"The run ended after {self.time_s:.1f} s, because of an error.")
            raise
        finally:
            gc.unfreeze()

    def _fail(self, error: RigError) -> None:
        """Note why the run ended. Before its first frame there is nothing to save."""
        if self.loop is None:
            raise error
        cause, _, remedy = error.message.removesuffix(".").partition(". ")
        cause = f"after {self.time_s:.1f} s, {cause[0].lower()}{cause[1:]}"
        self.failures.append(InputError(self._name, cause, remedy or "Check the rig"))
        self._notes.append(f"The run ended {cause}.")

    def _close_files(self) -> None:
        loop = self.loop
        if loop is not None:
            if self.stopping.is_set():
                self._notes.append(f"The run was stopped after {self.time_s:.1f} s.")
            if loop.dropped:
                self._notes.append(f"The camera dropped {counted(loop.dropped, 'frame')}.")
            if loop.found_again:
                times = counted(loop.found_again, "time")
                self._notes.append(f"The worm was lost {times}, and one of its size was found.")
        self._files.close()
