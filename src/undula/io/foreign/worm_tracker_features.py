# MOVED undula.io.foreign.worm_tracker_features undula.io.trackers.worm_tracker_features
from undula.io.trackers.worm_tracker_features import *  # noqa: F403
