# MOVED undula.io.foreign.tierpsy_common undula.io.trackers.tierpsy_common
from undula.io.trackers.tierpsy_common import *  # noqa: F403
