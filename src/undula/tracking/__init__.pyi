from .detection.setup_arrays import setup_from_arrays as setup_from_arrays
from .detection.setup_arrays import setup_to_arrays as setup_to_arrays
from .gaps import ASSUMED_FPS as ASSUMED_FPS
from .notes import calibration_warnings as calibration_warnings
from .pipeline import Example as Example
from .pipeline import prepare as prepare
from .pipeline import track_frames as track_frames
