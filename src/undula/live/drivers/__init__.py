"""Cameras, stages and lights. A driver's fields are its settings in a rig's file."""

from undula.live.drivers.grbl import Grbl
from undula.live.drivers.micromanager import (
    MicroManager,
    MicroManagerCamera,
    MicroManagerShutter,
    MicroManagerStage,
)
from undula.live.drivers.mp285 import MP285
from undula.live.drivers.opencv import OpenCVCamera
from undula.live.drivers.serial_light import SerialLight
from undula.live.drivers.zaber import Zaber

__all__ = [
    "MP285",
    "Grbl",
    "MicroManager",
    "MicroManagerCamera",
    "MicroManagerShutter",
    "MicroManagerStage",
    "OpenCVCamera",
    "SerialLight",
    "Zaber",
]
