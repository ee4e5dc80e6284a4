"""Follow a worm with a camera and a motorised stage, and measure it as it goes."""

from undula.live.commands import Followed, calibrate, finish, follow
from undula.live.devices import Camera, Exposure, Light, RigError, Stage
from undula.live.geometry import Geometry, Limits
from undula.live.rig import Rig
from undula.live.rig_file import read_rig
from undula.live.servo import Control

__all__ = [
    "Camera",
    "Control",
    "Exposure",
    "Followed",
    "Geometry",
    "Light",
    "Limits",
    "Rig",
    "RigError",
    "Stage",
    "calibrate",
    "finish",
    "follow",
    "read_rig",
]
