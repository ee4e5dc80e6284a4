"""The whole workflow in a browser, from a folder of videos to a figure."""

from undula.app.server import App, open_app

__all__ = ["App", "open_app"]
