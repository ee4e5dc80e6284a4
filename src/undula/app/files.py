"""The files of a results folder that the page may show or save."""

import re
from itertools import count
from pathlib import Path
from typing import Any

from undula.app.study import Study
from undula.io.local_server import SANDBOXED, Request, Response, Route, page_text
from undula.io.names import natural_key
from undula.model.errors import UndulaError

PREVIEW = "preview.html"
FIGURE_PREVIEW = "figures/.preview.png"
FIGURE_FORMATS = ("pdf", "svg", "png")

_SERVED = re.compile(r"(report|preview)\.html|(tables|figures)/[^\0]+")
_TYPES = {".png": "image/png", ".svg": "image/svg+xml", ".html": "text/html; charset=utf-8"}
_MAX_NAME_BYTES = 150


def file_routes(study: Study) -> dict[str, Route]:
    """Return the routes that list the tables and figures, and send them and the report."""

    def send(request: Request) -> Response:
        name = request.query.get("name", "")
        path = served_file(study, name)
        if path is None:
            raise UndulaError(f"The results have no file {name!r}.")
        return Response(path, _TYPES.get(path.suffix, "application/octet-stream"), 200, SANDBOXED)

    return {
        "GET /file": send,
        "GET /tables": lambda _: _listing(study, "tables"),
        "GET /figures": lambda _: sorted(_listing(study, "figures"), key=lambda row: -row["time"]),
    }


def served_file(study: Study, name: str) -> Path | None:
    """Return a file of the results, unless it is missing or a link leads to anything else."""
    if not _SERVED.fullmatch(name):
        return None
    path = study.results / name
    return path if path.is_file() and path.resolve() == path else None


def _listing(study: Study, folder: str) -> list[dict[str, Any]]:
    paths = (study.results / folder).rglob("[!.]*")
    names = sorted((each.relative_to(study.results).as_posix() for each in paths), key=natural_key)
    rows = []
    for name in names:
        if path := served_file(study, name):
            status = path.stat()
            rows.append({"name": page_text(name), "bytes": status.st_size, "time": status.st_mtime})
    return rows


def new_figure_path(study: Study, title: str, format: object) -> Path:
    """Return a path in ``figures`` that is named after a title, and that no file has."""
    if format not in FIGURE_FORMATS:
        raise UndulaError(f"A figure is saved as {', '.join(FIGURE_FORMATS)}, not as {format!r}.")
    stem = re.sub(r"\W+", "_", title).strip("_")
    stem = stem.encode()[:_MAX_NAME_BYTES].decode(errors="ignore") or "figure"
    stems = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    paths = (study.results / "figures" / f"{stem}.{format}" for stem in stems)
    return next(path for path in paths if not path.exists())
