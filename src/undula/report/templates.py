"""The HTML templates of `assets`, in which users' text is always escaped."""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from undula.model.figures import pretty_unit
from undula.model.recording import ORIGINS
from undula.model.wording import counted
from undula.report.marks import COLOURS
from undula.report.quantities import duration, number, percent

if TYPE_CHECKING:
    import jinja2

ASSETS = files("undula.report") / "assets"


def render(name: str, **values: Any) -> str:
    """Return a whole page, to be saved as UTF-8."""
    # A file name in another encoding holds lone surrogates, which could not be saved.
    return template(name).render(values).encode("utf-8", "replace").decode()


@cache
def template(name: str) -> jinja2.Template:
    """Return a template, with the report's filters."""
    import jinja2  # Workers that only build pages never need it.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("undula.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters.update(
        number=number, percent=percent, duration=duration, unit=pretty_unit, counted=counted
    )
    environment.globals.update(
        asset=lambda name: (ASSETS / name).read_text("utf-8"), colours=COLOURS, origins=ORIGINS
    )
    return environment.get_template(name)
