# MOVED undula.io.footage.video undula.io.video.video_file
from undula.io.video.video_file import *  # noqa: F403
