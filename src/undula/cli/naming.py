"""``explain`` and ``names``."""

from typing import Annotated

from cyclopts import Parameter

import undula
from undula.cli.terminal import show

_UNITS = {
    "um": "px in place of um where the scale is unknown",
    "L": "L is the worm's own median length",
}


def explain(
    name: Annotated[str, Parameter(name="NAME", help="A summary or a time series.")], /
) -> int:
    found = undula.explain(name)
    unit = "none" if found.unit == "1" else found.unit
    hints = "".join(f" ({hint})" for symbol, hint in _UNITS.items() if symbol in unit)
    show(f"{found.name}\n{found.meaning}\nUnit: {unit}{hints}")
    return 0


def names(
    feature_set: Annotated[
        str | None, Parameter(name="SET", help="A set or a file of names. Without it, the sets.")
    ] = None,
    /,
    *,
    series: Annotated[bool, Parameter(help="List the time series behind the summaries.")] = False,
) -> int:
    if series:
        from undula.features import series_behind

        lines = series_behind(undula.feature_names(feature_set) if feature_set else None)
    elif feature_set:
        lines = undula.feature_names(feature_set)
    else:
        from undula.study.naming import feature_sets

        lines = [f"{name:<12} {text}" for name, text in feature_sets().items()]
    show("\n".join(lines))
    return 0
