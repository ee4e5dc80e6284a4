# MOVED undula.io.tabular.tracks_csv undula.io.tabular.tracks
from undula.io.tabular.tracks import *  # noqa: F403
