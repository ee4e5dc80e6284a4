"""The app's server, and the function that starts it."""

import os
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from threading import Lock
from typing import Any, Self

from undula.app import folders
from undula.app.memory import recent_studies
from undula.app.study import Study, key_of
from undula.app.tasks import Runner, Task, shell_command
from undula.app.workflow import Workflow
from undula.io.local_server import LocalServer, Request, mounted, page_text, static_routes
from undula.model.options import Options, PathLike, option, takes
from undula.viewer.server import ASSETS as VIEWER_ASSETS

_DEMO = ("demo", "-o", "undula-demo")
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
    """A running app. It serves until it is closed, or Python ends.

    Attributes
    ----------
    url
        Its address, which holds a secret: whoever has it can use Undula on all your files.
    port
        The port on 127.0.0.1, as for an SSH tunnel.
    """

    def __init__(self, options: AppOptions) -> None:
        first = folders.existing_folder(options.folder) if options.folder else None
        self._start_folder, self._lock = first or Path.cwd(), Lock()
        self._workflows: dict[Path, Workflow] = {}
        self._tasks: dict[str, Task] = {}
        self._demo = Runner(lambda task: self._tasks.update(demo=task))
        self._files = static_routes(_ASSETS) | mounted("viewer/", static_routes(VIEWER_ASSETS))
        routes = {
            "GET /home": self._home,
            "GET /folder": lambda request: folders.listing_of(_folder_in(request.query)),
            "GET /tasks": lambda _: self._tasks,
            "POST /open": lambda request: self._open(_folder_in(request.body)),
            "POST /start": self._start_demo,
            "POST /stop": lambda _: self._demo.stop(),
        }
        self._server = LocalServer(self._files | routes, port=options.port)
        self._page = self._open(first) if first else ""
        self.url, self.port = self._server.url + self._page, self._server.port

    def __repr__(self) -> str:
        return f"<App at {self.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open_in_browser(self) -> bool:
        """Show the page, and return whether this computer has a browser to do so."""
        return self._server.open_in_browser(self._page)

    def wait(self) -> None:
        """Block until it is closed, or Ctrl-C raises `KeyboardInterrupt`."""
        self._server.wait()

    def close(self) -> None:
        """Stop serving, and end any command. It continues when it is next started."""
        self._server.close()
        self._demo.stop()
        for workflow in self._workflows.values():
            workflow.close()

    def _home(self, _: Request) -> dict[str, Any]:
        recent = filter(os.path.isdir, map(Path, recent_studies()))
        return {
            "recent": [*map(folders.described, recent)],
            "places": folders.places(),
            "start": page_text(self._start_folder),
            "demo": page_text(Path.home() / _DEMO[-1]),
            "shown": shell_command(_DEMO, Path.home()),
        }

    def _start_demo(self, _: Request) -> dict[str, Task]:
        self._demo.start(_DEMO, Path.home())
        return self._tasks

    def _open(self, folder: Path) -> str:
        """Serve a study, and return its address. Each has its own, so that tabs cannot mix them."""
        page = f"{key_of(folder)}/"
        with self._lock:
            if folder not in self._workflows:
                workflow = self._workflows[folder] = Workflow(Study(folder))

                def add_viewer(_: Request) -> None:
                    self._server.add_routes(mounted(f"{page}viewer/", workflow.viewer_routes()))

                own = {"GET /": self._files["GET /study.html"], "POST /viewer": add_viewer}
                self._server.add_routes(mounted(page, self._files | own | workflow.routes))
        return page


def _folder_in(given: dict[str, Any]) -> Path:
    return folders.existing_folder(given.get("path", ""))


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
