# MOVED undula.io.footage.video_writing undula.io.video.writer
from undula.io.video.writer import *  # noqa: F403
