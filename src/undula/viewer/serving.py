"""The viewer's routes, and the function that starts it."""

import html
import os
from pathlib import Path
from typing import Any, Self

from undula.io.local_server import LocalServer, Request, Response, sendable, static_routes
from undula.io.stored.results_folder import ResultsFolder
from undula.model.errors import InputError, UndulaError
from undula.study.progress import Progress
from undula.viewer import sights
from undula.viewer.desk import Desk
from undula.viewer.moments import review
from undula.viewer.opened import Opened, revision_of
from undula.viewer.reel import Cut
from undula.viewer.updating import Updater, update_tables

_ASSETS = Path(__file__).with_name("assets")
_STRONGEST_SHRINK = 64


class Viewer:
    """A running viewer. It serves until it is closed, or Python ends.

    Attributes
    ----------
    url
        Its address, which holds a secret: whoever has it can read and edit the results.
    port
        The port on 127.0.0.1, as for an SSH tunnel.
    """

    def __init__(self, results: str | os.PathLike[str], recording: str | None, port: int) -> None:
        self._folder = ResultsFolder(results)
        self._folder.read_settings()
        self._desk, self._updater = Desk(self._folder), Updater(self._folder)
        tracked = (path.parent.name for path in self._folder.recordings.glob("*/tracks.h5"))
        if next(tracked, None) is None:
            raise InputError(
                self._folder.given, "it holds no tracks", "Make them with `undula run`"
            )
        self._first = recording and self._desk.checked(recording)
        reading = ("study", "recording", "worms", "picture", "traces", "review", "news")
        routes = {f"GET /{name}": getattr(self, f"_{name}") for name in reading}
        routes |= {
            f"POST /{name}": getattr(self, f"_{name}") for name in ("edit", "undo", "update")
        }
        self._server = LocalServer(static_routes(_ASSETS) | routes, port=port)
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
        """Stop serving, once an update that the page began is over. Edits are already saved."""
        self._server.close()
        self._desk.close()
        self._updater.join()

    @property
    def tables_are_behind(self) -> bool:
        """Whether any recording was edited since it was measured."""
        return self._updater.is_due()

    def update_tables(self, *, progress: Progress | None = None) -> list[InputError]:
        """Bring the features and the report up to date. Return the recordings that failed."""
        self._updater.join()
        return update_tables(self._folder, progress or Progress())

    def _opened(self, asked: Request) -> Opened:
        return self._desk.opened(asked.query.get("id"))

    def _current(self, asked: Request) -> Opened | None:
        """Return the recording, unless the page would misread it and must first catch up."""
        opened = self._opened(asked)
        return opened if opened.revision == asked.query.get("revision") else None

    def _study(self, _: Request) -> dict[str, Any]:
        name = sendable(self._folder.path.name)
        return {"name": name, "recordings": self._desk.listing(), "first": self._first}

    def _recording(self, asked: Request) -> dict[str, Any]:
        opened, why_not = self._opened(asked), ""
        try:
            self._desk.reel(opened, anew=True)
        except (UndulaError, OSError) as error:
            why_not = sendable(error)
        return sights.outline(opened, self._folder.read_settings()) | {"no_video": why_not}

    def _worms(self, asked: Request) -> Response | None:
        opened = self._current(asked)
        return Response(sights.worms(opened, _whole(asked, "first"))) if opened else None

    def _picture(self, asked: Request) -> Response:
        box = {name: _whole(asked, name) for name in ("left", "top", "width", "height")}
        shrink = 1 << min(max(_whole(asked, "shrink"), 1), _STRONGEST_SHRINK).bit_length() - 1
        cut = Cut(**box, shrink=shrink, boost=asked.query.get("boost") == "true")
        reel = self._desk.reel(self._opened(asked))
        jpeg = reel.jpeg(_whole(asked, "frame"), cut, focus=_whole(asked, "focus"))
        return Response(jpeg, "image/jpeg")

    def _traces(self, asked: Request) -> dict[str, Any] | None:
        opened = self._current(asked)
        return sights.traces(opened, opened.strand(asked.query.get("track"))) if opened else None

    def _review(self, asked: Request) -> dict[str, Any] | None:
        opened = self._current(asked)
        return review(opened) if opened else None

    def _news(self, asked: Request) -> dict[str, Any]:
        id = asked.query.get("id")
        revision = id and revision_of(self._folder, self._desk.checked(id))
        return {"revision": revision, "tables": self._updater.news()}

    def _edit(self, asked: Request) -> dict[str, Any]:
        return self._desk.edit(asked.body.get("id"), asked.body)

    def _undo(self, asked: Request) -> None:
        body = asked.body
        self._desk.set_undone(body.get("id"), body.get("edit"), bool(body.get("undone")))

    def _update(self, _: Request) -> None:
        self._updater.begin()


def _whole(asked: Request, name: str) -> int:
    text = asked.query.get(name, "")
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise UndulaError(f"`{name}` is {text!r}, and must be a whole number.")
    return int(text)


def view(
    results: str | os.PathLike[str],
    *,
    recording: str | None = None,
    port: int = 0,
    browser: bool = True,
) -> Viewer:
    """Serve a page on which to review and correct a folder's tracks, and return at once.

    Parameters
    ----------
    recording
        The id of the one to show first.
    port
        On 127.0.0.1; by default any that is free.
    browser
        Open the page, if this computer has a browser.

    Examples
    --------
    >>> viewer = undula.view("results")  # doctest: +SKIP
    >>> viewer.close()  # doctest: +SKIP
    >>> viewer.update_tables()  # doctest: +SKIP
    """
    viewer = Viewer(getattr(results, "path", results), recording, port)
    if browser:
        viewer.open_in_browser()
    return viewer
