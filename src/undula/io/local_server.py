"""A web server for one person's browser, closed to other pages and other users.

Every address starts with a secret, so a page needs only relative links. The secret is not a
cookie, since a browser sends those to every port of a host.
"""

import html
import logging
import os
import secrets
import shutil
import socket
import tempfile
import webbrowser
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from io import BytesIO
from pathlib import Path
from re import fullmatch
from socketserver import ThreadingTCPServer
from threading import Event, Thread
from typing import Any, Self
from urllib.parse import parse_qsl

import orjson

from undula.model.errors import UndulaError
from undula.model.folders import can_write_in

MAX_BODY_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 20

# An SSH tunnel may use any port. Other host names are refused, to prevent DNS rebinding.
_OWN_HOST = r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src 'self' blob: data:; base-uri 'none'; form-action 'none'; "
    # Firefox saves a figure from a framed report only if frames may show `data:`.
    "frame-ancestors 'none'; frame-src 'self' data:",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
SANDBOXED = {
    "Content-Security-Policy": "sandbox allow-scripts allow-downloads allow-modals; "
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
}
"""The headers of a file that is shown in a frame. Its scripts run, but can request nothing."""
_ERROR_PAGE = (
    '<!doctype html><html lang="en"><meta name="color-scheme" content="dark">'
    "<title>Undula</title><h1>This page cannot be shown</h1><p>{}</p></html>"
)
_WRONG_ADDRESS = (
    "This address is incomplete, or is from an earlier start of Undula. Each start has a new one: "
    "use the tab that Undula opened last, or open the whole address that it printed, with its "
    "last /. Nothing that was saved is lost."
)
# Not `mimetypes`: on Windows it asks the registry, which may call a script plain text.
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
_log = logging.getLogger("undula")


@dataclass(frozen=True)
class Request:
    """What a route is given: the address's parameters and, for a POST, its JSON object."""

    query: dict[str, str] = field(default_factory=dict)
    body: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Response:
    """A response that is not JSON, such as an image. A file is sent without reading it whole."""

    content: bytes | Path
    content_type: str = "application/octet-stream"
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


Route = Callable[[Request], Any]
"""Returns a `Response`, or anything else to be sent as JSON, with arrays as lists and NaN as null.

It runs on a thread of its own. An `UndulaError` becomes status 400 with ``{"error": message}``.
"""


def page_text(value: object) -> str:
    """Return a text or an error's message as valid Unicode, which a file's name may not be."""
    text = value.message if isinstance(value, UndulaError) else str(value)
    return text.encode(errors="replace").decode()


def static_routes(folder: Path) -> dict[str, Route]:
    """Return a route for each page, style sheet and script in a folder; ``/`` is index.html."""

    def route(path: Path) -> Route:
        return lambda _: Response(path.read_bytes(), _TYPES[path.suffix])

    files = (path for path in folder.iterdir() if path.suffix in _TYPES)
    return {f"GET /{path.name.removesuffix('index.html')}": route(path) for path in files}


def mounted(folder: str, routes: Mapping[str, Route]) -> dict[str, Route]:
    """Return routes with their paths inside a folder, such as ``viewer/``."""
    return {name.replace(" /", f" /{folder}", 1): route for name, route in routes.items()}


class LocalServer:
    """Serves routes on 127.0.0.1, from its creation until it is closed.

    Parameters
    ----------
    routes
        Callables under a method and a path, as ``"GET /frame"`` or ``"POST /edit"``. A POST
        carries a JSON object. Pages can have no inline script or style.
    port
        0 takes any that is free.

    Attributes
    ----------
    url
        The address of ``GET /``. Whoever knows it can use every route.
    """

    def __init__(self, routes: Mapping[str, Route], *, port: int = 0) -> None:
        if not 0 <= port <= 65535:
            raise UndulaError(f"--port is {port}; give a number from 1024 to 65535.")
        self._routes, self._token = dict(routes), secrets.token_urlsafe(24)
        self._closed = Event()
        self._launcher: Path | None = None
        try:
            self._listener = _Listener(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise UndulaError(
                f"Port {port} cannot be used ({error.strerror}). Give another --port, or none."
            ) from None
        self._listener.owner = self
        self.port: int = self._listener.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}/{self._token}/"
        Thread(target=self._listener.serve_forever, args=(0.1,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add_routes(self, routes: Mapping[str, Route]) -> None:
        """Serve further routes from now on."""
        self._routes.update(routes)

    def open_in_browser(self, path: str = "") -> bool:
        """Show the page at `path`, and return whether there is a browser to do so.

        Other users can read a browser's command line, so it opens a private file that redirects.
        """
        is_desktop = os.name == "nt" or os.uname().sysname == "Darwin"
        if not (is_desktop or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}):
            return False  # a text browser would take over the terminal
        self._remove_launcher()
        # A confined browser, such as Ubuntu's, sees neither /tmp nor hidden folders.
        home = Path.home() if can_write_in(Path.home()) else None
        self._launcher = Path(tempfile.mkdtemp(prefix="undula-opening-", dir=home))
        page = self._launcher / "open.html"
        page.write_text(
            f'<!doctype html><meta http-equiv="refresh" content="0;url={self.url}{path}">'
            f'<title>Undula</title><a href="{self.url}{path}">Open Undula</a>'
        )
        return webbrowser.open(page.as_uri())

    def wait(self) -> None:
        """Block until the server is closed, or Ctrl-C raises `KeyboardInterrupt`."""
        while not self._closed.wait(0.5):  # without a timeout, Windows would not deliver Ctrl-C
            pass

    def close(self) -> None:
        """Stop answering, also on connections that are still open."""
        if not self._closed.is_set():
            self._closed.set()
            self._listener.shutdown()
            self._listener.server_close()
            self._remove_launcher()

    def _remove_launcher(self) -> None:
        launcher, self._launcher = self._launcher, None
        if launcher is not None:
            shutil.rmtree(launcher, ignore_errors=True)

    def _respond(self, handler: BaseHTTPRequestHandler) -> Response:
        refuse = _error_page if "text/html" in handler.headers.get("Accept", "") else _error_json
        host, origin = handler.headers.get("Host", ""), handler.headers.get("Origin")
        if not fullmatch(_OWN_HOST, host) or origin not in (None, f"http://{host}"):
            return refuse(403, "Only Undula's own page, on this computer, is answered.")
        path, _, query = handler.path.partition("?")
        token, slash, name = path[1:].partition("/")
        if not (secrets.compare_digest(token.encode(), self._token.encode()) and slash):
            return refuse(403, _WRONG_ADDRESS)
        if self._closed.is_set():
            return refuse(503, "Undula has stopped.")
        self._remove_launcher()
        if (route := self._routes.get(f"{handler.command} /{name}")) is None:
            return refuse(404, "There is no such page.")
        length = handler.headers.get("Content-Length", "0")
        if not fullmatch("[0-9]{1,9}", length) or int(length) > MAX_BODY_BYTES:
            return refuse(413, f"A request may have up to {MAX_BODY_BYTES:,} bytes.")
        content = handler.rfile.read(int(length))
        try:
            body = orjson.loads(content) if handler.command == "POST" else {}
        except ValueError:
            body = None
        if not isinstance(body, dict):
            return refuse(415, "The request is not a JSON object.")
        try:
            value = route(Request(dict(parse_qsl(query)), body))
            return value if isinstance(value, Response) else _json(value)
        except UndulaError as error:
            return refuse(400, error.message)
        except OSError as error:
            return refuse(400, f"{error}. Check that its disk is there, and its permissions.")
        except Exception as error:
            _log.exception("The request for /%s failed.", name)
            return refuse(500, f"Undula failed with {error!r}. Please report it.")


def _json(value: object, status: int = 200) -> Response:
    content = orjson.dumps(value, lambda array: array.tolist(), orjson.OPT_SERIALIZE_NUMPY)
    return Response(content, "application/json", status)


def _error_json(status: int, message: str) -> Response:
    return _json({"error": page_text(message)}, status)


def _error_page(status: int, message: str) -> Response:
    page = _ERROR_PAGE.format(html.escape(page_text(message)))
    return Response(page.encode(), _TYPES[".html"], status)


class _Listener(ThreadingTCPServer):
    owner: LocalServer
    daemon_threads = True
    request_queue_size = 64
    # On Windows, reuse would let another user's program take over the port.
    allow_reuse_address = os.name != "nt"

    def server_bind(self) -> None:
        if exclusive := getattr(socket, "SO_EXCLUSIVEADDRUSE", None):
            self.socket.setsockopt(socket.SOL_SOCKET, exclusive, 1)
        super().server_bind()

    def handle_error(self, *_: object) -> None:
        """Ignore a browser that closed its connection."""


class _Handler(BaseHTTPRequestHandler):
    server: _Listener
    protocol_version = "HTTP/1.1"
    timeout = 60
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        response = self.server.owner._respond(self)
        headers = {**_HEADERS, "Content-Type": response.content_type, **response.headers}
        if response.status > 400:  # an unread body would be parsed as the next request
            headers["Connection"] = "close"
        content = response.content
        with content.open("rb") if isinstance(content, Path) else BytesIO(content) as file:
            headers["Content-Length"] = str(file.seek(0, os.SEEK_END))
            file.seek(0)
            self.send_response_only(response.status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            shutil.copyfileobj(file, self.wfile, _CHUNK_BYTES)

    do_POST = do_GET

    def log_message(self, *_: object) -> None:
        """Keep addresses, which hold the secret, out of logs."""
