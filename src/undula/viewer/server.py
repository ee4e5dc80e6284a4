"""The viewer's routes, and the function that starts it."""

import html
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Self

from undula.io.atomic import stamp_of
from undula.io.local_server import LocalServer, Request, Response, page_text, static_routes
from undula.io.stored.edits import Mend
from undula.io.stored.results_folder import ResultsFolder
from undula.model.errors import InputError, UndulaError
from undula.model.options import REQUIRED, Options, PathLike, option, takes
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stored_analyses import study_name
from undula.viewer import payloads
from undula.viewer.examples import EXAMPLE_KINDS, Examples
from undula.viewer.frame_cache import Crop
from undula.viewer.open_recording import OpenRecording, revision_of
from undula.viewer.session import Session
from undula.viewer.updater import Updater, mark_outdated, tables_are_behind, update_tables

ASSETS = Path(__file__).with_name("assets")
_MAX_SHRINK = 64


@dataclass(frozen=True)
class ViewOptions(Options):
    """The options of `view`."""

    results: PathLike | Results = option(REQUIRED, "A results folder.", argument="DIR")
    _: KW_ONLY
    recording: str | None = option(None, "The id of the recording to show first.")
    port: int = option(0, "The port on 127.0.0.1, as for an SSH tunnel. 0 takes any that is free.")
    browser: bool = option(True, "Open the page, if there is a browser.", python_only=True)


class ViewerRoutes:
    """What the viewer's page asks of one results folder. `view` and the app both serve it.

    Attributes
    ----------
    routes
        The page's files and its requests, as `LocalServer` takes them.
    updater
        Brings the tables up to date in the background.
    """

    def __init__(self, folder: ResultsFolder, first: str | None = None) -> None:
        self._folder = folder
        self._folder.read_settings()
        self._session, self.updater = Session(self._folder), Updater(self._folder)
        if not any(self._folder.recordings.glob("*/tracks.h5")):
            raise InputError(
                self._folder.given, "it holds no tracks", "Make them with `undula run`"
            )
        self._first = first and self._session.check_id(first)
        routes: dict[str, Any] = {
            "GET /study": self._study,
            "GET /recording": self._recording,
            "GET /worms": self._worms,
            "GET /image": self._image,
            "GET /traces": self._traces,
            "GET /review": self._review,
            "GET /status": self._status,
            "POST /edit": self._edit,
            "POST /check": self._check,
            "POST /mend/prepare": self._prepare_mend,
            "POST /undo": self._undo,
            "POST /update": lambda _: self.updater.begin(),
        }
        self._examples = Examples(self._session)
        self.routes = static_routes(ASSETS) | routes | self._examples.routes

    def close(self) -> None:
        """Close the videos, wait for any update, and mark what the edits have outdated."""
        self._examples.close()
        self._session.close()
        self.updater.join()
        mark_outdated(self._folder)

    def _opened(self, request: Request) -> OpenRecording:
        return self._session.open(request.query.get("id"))

    def _current(self, request: Request) -> OpenRecording | None:
        """Return the recording, or None if the page has an older revision and must reload it."""
        opened = self._opened(request)
        return opened if opened.revision == request.query.get("revision") else None

    def _study(self, _: Request) -> dict[str, Any]:
        name = page_text(study_name(self._folder))
        return {"name": name, "recordings": self._session.listing(), "first": self._first}

    def _recording(self, request: Request) -> dict[str, Any]:
        opened, no_video = self._opened(request), ""
        try:
            self._session.frames(opened, retry=True)
        except (UndulaError, OSError) as error:
            no_video = page_text(error)
        return payloads.summary(opened, self._folder.read_settings()) | {"no_video": no_video}

    def _worms(self, request: Request) -> Response | None:
        opened = self._current(request)
        return Response(payloads.worms(opened, _integer(request, "first"))) if opened else None

    def _image(self, request: Request) -> Response:
        box = {name: _integer(request, name) for name in ("left", "top", "width", "height")}
        shrink = min(max(_integer(request, "shrink"), 1), _MAX_SHRINK)
        shrink = 2 ** (shrink.bit_length() - 1)  # rounded down to a power of two
        crop = Crop(**box, shrink=shrink, boost=request.query.get("boost") == "true")
        frames = self._session.frames(self._opened(request))
        jpeg = frames.jpeg(_integer(request, "frame"), crop, focus=_integer(request, "focus"))
        return Response(jpeg, "image/jpeg")

    def _traces(self, request: Request) -> dict[str, Any] | None:
        opened = self._current(request)
        if opened is None:
            return None
        return payloads.traces(opened, opened.find_track(request.query.get("track")))

    def _review(self, request: Request) -> dict[str, Any] | None:
        opened = self._current(request)
        return self._session.review(opened) if opened else None

    def _status(self, request: Request) -> dict[str, Any]:
        id = request.query.get("id")
        revision = id and revision_of(self._folder, self._session.check_id(id))
        checks = id and str(stamp_of(self._folder.checks(id)))
        return {"revision": revision, "checks": checks} | self.updater.status()

    def _edit(self, request: Request) -> dict[str, Any]:
        if request.body.get("kind") in EXAMPLE_KINDS:
            return self._examples.edit(request.body)
        if request.body.get("kind") == Mend.kind:
            from undula.viewer.mending import save_mend  # it loads the tracker

            return save_mend(self._session, request.body)
        return self._session.edit(request.body.get("id"), request.body)

    def _prepare_mend(self, _: Request) -> None:
        from undula.tracking.mending import load_kernels

        load_kernels()

    def _check(self, request: Request) -> None:
        body = request.body
        self._session.set_checked(body.get("id"), body.get("items"), bool(body.get("checked")))

    def _undo(self, request: Request) -> None:
        body = request.body
        self._session.set_undone(body.get("id"), body.get("edit"), bool(body.get("undone")))


def _integer(request: Request, name: str) -> int:
    text = request.query.get(name, "")
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise UndulaError(f"`{name}` is {text!r}, and must be a whole number.")
    return int(text)


class Viewer:
    """A running viewer. It serves until it is closed, or Python ends.

    Attributes
    ----------
    url
        Its address, which holds a secret: whoever has it can read and edit the results.
    port
        The port on 127.0.0.1, as for an SSH tunnel.
    """

    def __init__(self, options: ViewOptions) -> None:
        results = options.results
        self._folder = ResultsFolder(results.path if isinstance(results, Results) else results)
        self._routes = ViewerRoutes(self._folder, options.recording)
        self._server = LocalServer(self._routes.routes, port=options.port)
        self.url, self.port = self._server.url, self._server.port

    def __repr__(self) -> str:
        return f"<Viewer of {self._folder.path} at {self.url}>"

    def _repr_html_(self) -> str:
        name = html.escape(str(self._folder.given))
        return f'<a href="{self.url}" target="_blank" rel="noreferrer">View {name}</a>'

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
        """Stop serving, and wait for any update that is running.

        Edits are already saved. Tables that lack them are moved to ``tables/outdated``, and the
        report says that it is out of date, until `update_tables` is called.
        """
        self._server.close()
        self._routes.close()

    @property
    def tables_are_behind(self) -> bool:
        """Whether any recording was edited since it was measured."""
        return tables_are_behind(self._folder)

    def update_tables(self, *, progress: Progress | None = None) -> list[InputError]:
        """Bring the features and the report up to date. Return the recordings that failed."""
        self._routes.updater.join()
        return update_tables(self._folder, progress or Progress())


@takes(ViewOptions)
def view(options: ViewOptions) -> Viewer:
    """Serve a page on which to review and correct a folder's tracks, and return at once.

    Returns
    -------
    Viewer
        The running server. Close it, or use it in a ``with`` block.

    Examples
    --------
    >>> with undula.view("results", browser=False) as viewer:
    ...     viewer.url.startswith("http://127.0.0.1:")
    True
    >>> viewer.tables_are_behind
    False
    """
    viewer = Viewer(options)
    if options.browser:
        viewer.open_in_browser()
    return viewer
