# MOVED undula.io.foreign.hdf5_input undula.io.trackers.hdf5_input
from undula.io.trackers.hdf5_input import *  # noqa: F403
