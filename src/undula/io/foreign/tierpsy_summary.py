# MOVED undula.io.foreign.tierpsy_summary undula.io.trackers.tierpsy_summary
from undula.io.trackers.tierpsy_summary import *  # noqa: F403
