# MOVED undula.io.foreign.formats undula.io.trackers.formats
from undula.io.trackers.formats import *  # noqa: F403
