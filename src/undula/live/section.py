"""The report's section on speed and sinusoidal amplitude by strain."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from undula.model.figures import pretty_unit
from undula.report.sections import PALETTE, Block, Section, axis, figure, literal, table

_TITLES = {
    "moving_speed_per_area": "Speed over body area",
    "sinusoidal_amplitude_per_area": "Sinusoidal amplitude over body area",
    "moving_speed_mean": "Speed",
    "sinusoidal_amplitude_mean": "Sinusoidal amplitude",
}
_METHODS = (
    "The speed of the centroid was measured over a third of a second and averaged where it "
    "exceeded 30 µm/s. The sinusoidal amplitude is the width of the smallest rectangle around the "
    "midline, averaged over the frames in which the worm moved with a sinusoidal posture. Frames "
    "in which the stage moved were left out. Both were divided by the area of the worm's "
    "silhouette, and each strain's mean and standard error by the largest of the means."
)


def strain_section(means: Mapping[str, Mapping[str, Any]], units: Mapping[str, str]) -> Section:
    """Return the section, given the fields of a `GroupMeans` and a unit for each feature."""
    first = next(iter(means.values()))
    strains = [name or "no strain" for name in first["groups"]]
    units = {name: pretty_unit(unit) for name, unit in units.items()}
    headers = [f"{_TITLES[name]} ({units[name]})" for name in means]
    rows = [
        [strain, int(first["count"][place]), *(_with_error(each, place) for each in means.values())]
        for place, strain in enumerate(strains)
    ]
    charts = [_chart(name, each, strains) for name, each in means.items() if "per_area" in name]
    return Section(
        name="live",
        title="Speed and amplitude by strain",
        findings=[
            _finding(name, each, strains, units[name])
            for name, each in means.items()
            if "per_area" not in name
        ],
        blocks=[*charts * (len(strains) > 1), table(["Strain", "Replicates", *headers], rows)],
        methods=_METHODS,
    )


def _finding(name: str, means: Mapping[str, Any], strains: list[str], unit: str) -> str:
    known = np.flatnonzero(~np.isnan(means["mean"]))
    if not len(known):
        return f"{_TITLES[name]} could not be measured."
    low, high = known[np.argsort(means["mean"][known])[[0, -1]]]
    if low == high:
        return f"{_TITLES[name]} is {_with_error(means, low)} {unit} on average."
    ends = (f"{_with_error(means, place)} {unit} in {strains[place]}" for place in (low, high))
    return f"{_TITLES[name]} ranges from {' to '.join(ends)} (mean ± SEM)."


def _with_error(means: Mapping[str, Any], place: int) -> str:
    mean, sem = means["mean"][place], means["sem"][place]
    return " ± ".join(
        np.format_float_positional(value, digits, fractional=False, trim="-")
        for value, digits in ((mean, 3), (sem, 2))
        if not np.isnan(value)
    )


def _chart(name: str, means: Mapping[str, Any], strains: list[str]) -> Block:
    names, sem = np.array(list(map(literal, strains))), means["normalised_sem"]
    bars = {
        "type": "bar",
        "x": names.tolist(),
        "y": means["normalised_mean"],
        "marker": {"color": PALETTE[4]},
    }
    # A missing error would be drawn as one of zero.
    known = ~np.isnan(sem)
    errors = {
        "type": "scatter",
        "mode": "markers",
        "x": names[known].tolist(),
        "y": means["normalised_mean"][known],
        "error_y": {"type": "data", "array": sem[known], "color": "#333"},
        "marker": {"opacity": 0},
        "hoverinfo": "skip",
    }
    layout = {"xaxis": axis("Strain", type="category"), "yaxis": axis("Share of the largest mean")}
    caption = "Mean ± SEM." + " A single replicate has no SEM." * (not known.all())
    return figure(_TITLES[name], [bars, errors], layout | {"showlegend": False}, caption=caption)
