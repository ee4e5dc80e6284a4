# MOVED undula.io.content undula.io.checksums
from undula.io.checksums import *  # noqa: F403
