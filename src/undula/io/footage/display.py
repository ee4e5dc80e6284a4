# MOVED undula.io.footage.display undula.io.video.display
from undula.io.video.display import *  # noqa: F403
