# MOVED undula.io.finding undula.io.discovery
from undula.io.discovery import *  # noqa: F403
