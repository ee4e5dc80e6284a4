"""Review and correct tracks in a browser."""

from undula.viewer.serving import Viewer, view

__all__ = ["Viewer", "view"]
