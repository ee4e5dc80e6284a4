"""Review and correct tracks in a browser."""

from undula.viewer.server import Viewer, view

__all__ = ["Viewer", "view"]
