from .gaps import ASSUMED_FPS as ASSUMED_FPS
from .notes import calibration_warnings as calibration_warnings
from .pipeline import Example as Example
from .pipeline import prepare as prepare
from .pipeline import track_frames as track_frames
