# MOVED undula.io.footage.file_frames undula.io.video.frames
from undula.io.video.frames import *  # noqa: F403
