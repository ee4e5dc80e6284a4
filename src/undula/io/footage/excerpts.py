# MOVED undula.io.footage.excerpts undula.io.readers
from undula.io.readers import *  # noqa: F403
