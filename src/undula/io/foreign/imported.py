# MOVED undula.io.foreign.imported undula.io.trackers.tracks_file
from undula.io.trackers.tracks_file import *  # noqa: F403
