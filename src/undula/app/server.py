"""The app's server, and the function that starts it."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Self

from undula.app.study import Study
from undula.io.local_server import LocalServer, Route, mounted, static_routes
from undula.model.options import Options, PathLike, option, takes
from undula.viewer.server import ASSETS as VIEWER_ASSETS

_ASSETS = Path(__file__).with_name("assets")


@dataclass(frozen=True)
class AppOptions(Options):
    """The options of `open_app`."""

    folder: PathLike | None = option(
        None, "A folder of recordings, or a results folder, to open at once.", argument="DIR"
    )
    _: KW_ONLY
    port: int = option(0, "The port on 127.0.0.1, as for an SSH tunnel. 0 takes any that is free.")
    browser: bool = option(True, "Open the page, if there is a browser.", python_only=True)


class App:
    """A running app. It serves until it is closed, or Python ends."""

    def __init__(self, options: AppOptions) -> None:
        routes = static_routes(_ASSETS) | mounted("viewer/", static_routes(VIEWER_ASSETS))
        if options.folder is not None:
            routes |= _study_routes(Study(options.folder))
        self._server = LocalServer(routes, port=options.port)
        self.url, self.port = self._server.url, self._server.port

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open_in_browser(self) -> bool:
        """Show the page, and return whether this computer has a browser to do so."""
        return self._server.open_in_browser()

    def wait(self) -> None:
        """Block until it is closed, or Ctrl-C raises `KeyboardInterrupt`."""
        self._server.wait()

    def close(self) -> None:
        """Stop serving."""
        self._server.close()


def _study_routes(study: Study) -> dict[str, Route]:
    return {"GET /study": lambda _: {"name": study.folder.name}}


@takes(AppOptions)
def open_app(options: AppOptions) -> App:
    """Serve the whole workflow, from a folder of videos to a figure, and return at once.

    Returns
    -------
    App
        The running server. Close it, or use it in a ``with`` block.

    Examples
    --------
    >>> with undula.open_app(browser=False) as app:
    ...     app.url.startswith("http://127.0.0.1:")
    True
    """
    app = App(options)
    if options.browser:
        app.open_in_browser()
    return app
