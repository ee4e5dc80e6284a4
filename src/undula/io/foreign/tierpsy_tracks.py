# MOVED undula.io.foreign.tierpsy_tracks undula.io.trackers.tierpsy_tracks
from undula.io.trackers.tierpsy_tracks import *  # noqa: F403
