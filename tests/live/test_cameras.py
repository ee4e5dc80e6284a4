import sys
import time
from contextlib import closing, nullcontext
from dataclasses import replace
from threading import Event, Semaphore
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

import undula
from benchmarks.live_truth import true_centroids
from undula.io.video.writer import write_video
from undula.live import RigError, drivers, read_rig
from undula.live.devices import Exposure
from undula.live.simulated import Simulation

PATIENCE_S = 30


def test_opencv_gives_grey_pictures_counts_losses_and_goes_silent(tmp_path):
    path = tmp_path / "camera.avi"
    write_video(
        path, (np.full((48, 64), 4 * n, np.uint8) for n in range(20)), fps=30, lossless=True
    )
    with closing(drivers.OpenCVCamera(device=str(path))) as camera:
        camera.open()
        pictures = [camera.read(PATIENCE_S) for _ in range(19)]
        assert camera.read(0.05) is None
    assert [int(each.image[0, 0]) for each in pictures] == list(range(4, 80, 4))
    assert {(each.image.shape, each.dropped) for each in pictures} == {((48, 64), 0)}
    with pytest.raises(RigError, match="gives 64 × 48 pixels"):
        drivers.OpenCVCamera(device=str(path), size_px=(640, 480)).open()
    with pytest.raises(RigError, match="gives no image"):
        drivers.OpenCVCamera(device=str(tmp_path / "none.avi")).open()


@pytest.mark.parametrize(("backend", "manual"), [("V4L2", 1), ("MSMF", 0), ("DSHOW", 0)])
def test_opencv_turns_automatic_exposure_off_or_says_that_it_cannot(monkeypatch, backend, manual):
    capture = Mock(**{"getBackendName.return_value": backend, "set.return_value": False})
    monkeypatch.setattr(cv2, "VideoCapture", lambda device, backend: capture)
    with pytest.raises(RigError, match="does not take the exposure -7"):
        drivers.OpenCVCamera(exposure=-7).open()
    capture.set.assert_any_call(cv2.CAP_PROP_AUTO_EXPOSURE, manual)
    capture.release.assert_called_once()


class Webcam:
    """OpenCV's capture of a camera that gives 30 frames a second as MJPG, and otherwise 5."""

    def __init__(self, device, backend):
        self.name = {cv2.CAP_DSHOW: "DSHOW", cv2.CAP_V4L2: "V4L2"}.get(backend, "MSMF")
        self.is_compressed = False
        self.release = self.isOpened = lambda: True
        self.grab = lambda: False

    def getBackendName(self):
        return self.name

    def set(self, setting, value):
        if setting == cv2.CAP_PROP_FOURCC:
            self.is_compressed = self.name != "MSMF"
            return self.is_compressed
        if self.name == "DSHOW":
            self.is_compressed = False
        return True

    def get(self, setting):
        return 30.0 if self.is_compressed else 5.0

    def read(self):
        return True, np.zeros((48, 64, 3), np.uint8)


@pytest.mark.parametrize(
    ("settings", "refusal"),
    [
        ({"fourcc": "MJPG"}, None),
        ({"fourcc": "MJPG", "backend": "v4l2"}, None),
        ({"fourcc": "MJPG", "backend": "msmf"}, "does not take fourcc = 'MJPG' through MSMF"),
        ({}, "gives 5 frames a second, not fps = 30"),
    ],
)
def test_opencv_gives_the_format_and_rate_or_says_that_it_cannot(monkeypatch, settings, refusal):
    monkeypatch.setattr(cv2, "VideoCapture", Webcam)
    monkeypatch.setattr(sys, "platform", "win32")
    expected = pytest.raises(RigError, match=refusal) if refusal else nullcontext()
    with expected, closing(drivers.OpenCVCamera(size_px=(64, 48), fps=30, **settings)) as camera:
        camera.open()
        assert camera.read(0) is None


@pytest.fixture
def mm(tmp_path, monkeypatch):
    monkeypatch.setenv("PYMM_LOG_FILE", "0")
    return pytest.importorskip("pymmcore_plus")


def test_the_demo_devices_of_micromanager(mm, tmp_path):
    pytest.importorskip("mm_test_adapters")
    (tmp_path / "rig.toml").write_text(
        "[micromanager]\nconfig = 'demo'\n[camera]\ndriver = 'Micro-Manager'\nexposure_ms = 30\n"
        "[stage]\ndriver = 'micromanager'\n[light]\ndriver = 'micromanager'\n"
        "[limits]\nx_um = [-1000, 1000]\ny_um = [-1000, 1000]\n"
    )
    rig = read_rig(tmp_path / "rig.toml")
    with rig.opened() as (stage, _):
        core = rig.camera.manager.core
        first, second = rig.camera.read(PATIENCE_S), rig.camera.read(PATIENCE_S)
        assert (first.image.shape, first.image.dtype) == ((512, 512), np.uint16)
        assert second.time_s <= time.perf_counter() and second.dropped == 0
        stage.locate()
        stage.move_to(np.array([5000.0, -300.0]))
        while stage.arrived_s == np.inf:
            rig.camera.read(PATIENCE_S)
            stage.update()
        assert stage.position == pytest.approx([1000, -300], abs=0.1)
        assert not core.getShutterOpen()
        rig.light.switch(True)
        assert core.getShutterOpen()
    assert rig.camera.manager.core is None and core.getLoadedDevices() == ("Core",)
    wrong = replace(rig, stage=replace(rig.stage, label="Nothing"))
    with pytest.raises(RigError, match=r"no XYStage device 'Nothing'.*XY"), wrong.opened():
        pass


def test_the_simulated_worm_behind_a_micromanager_core(mm, tmp_path):
    from pymmcore_plus.experimental import unicore

    rig, wanted, ended, times = Simulation(fast=True).rig(6), Semaphore(0), Event(), []

    class Camera(unicore.SimpleCameraDevice):
        def sensor_shape(self):
            return 480, 640

        def dtype(self):
            return np.uint16

        def get_exposure(self):
            return 4.0

        def set_exposure(self, exposure):
            pass

        def snap(self, buffer):
            if wanted.acquire(timeout=PATIENCE_S) and not ended.is_set():
                exposure = rig.camera.read(0)
                buffer[:] = exposure.image.astype(np.uint16) * 16
                times.append(exposure.time_s)
            return {}

    class Stage(unicore.XYStageDevice):
        set_origin_x = set_origin_y = home = None

        def set_position_um(self, x, y):
            rig.stage.start_move(x, y)

        def get_position_um(self):
            return rig.stage.position()

        def busy(self):
            return rig.stage.busy()

        def stop(self):
            rig.stage.stop()

    class Shutter(unicore.ShutterDevice):
        def get_open(self):
            return rig.light.on

        def set_open(self, open):
            rig.light.switch(open)

    class Triggered(drivers.MicroManagerCamera):
        """Asks for one picture at a time, so that the run keeps to the simulated clock."""

        def read(self, timeout_s):
            wanted.release()
            picture = super().read(PATIENCE_S)
            return Exposure(picture.image, times[-1], picture.dropped)

        def close(self):
            ended.set()
            wanted.release(100)
            super().close()

    core = unicore.UniMMCore()
    core.setCircularBufferMemoryFootprint(20)
    for label, device in {"Eye": Camera(), "Table": Stage(), "Lamp": Shutter()}.items():
        core.loadPyDevice(label, device)
        core.initializeDevice(label)
    core.setXYStageDevice("Table")
    manager = drivers.MicroManager(core=core)
    behind = replace(
        rig,
        camera=Triggered(manager=manager, label="Eye"),
        stage=drivers.MicroManagerStage(manager=manager),
        light=drivers.MicroManagerShutter(manager=manager, label="Lamp"),
    )
    run = undula.follow(behind, tmp_path, duration_s=6, stimuli="1-2", video=True, later=True)
    table = run.table
    error = table[["x_um", "y_um"]] - true_centroids(rig, table["time_s"].to_numpy())[0]
    assert not run.failures and run.moves >= 2 and np.nanmax(abs(error.to_numpy())) < 25
    images = [frame.image for frame in undula.open_frames(tmp_path / "live" / "worm_001.mkv")]
    lit = np.array([image.mean() for image in images]) > 16 * 200
    assert images[0].dtype == np.uint16 and lit.tolist() == table["light"].tolist()
    assert 29 <= lit.sum() <= 31
