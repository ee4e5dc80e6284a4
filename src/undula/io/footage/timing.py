# MOVED undula.io.footage.timing undula.io.video.timing
from undula.io.video.timing import *  # noqa: F403
