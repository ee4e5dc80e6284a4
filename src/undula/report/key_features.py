"""Key features of every replicate, arranged by group for the report's dot plots."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from undula.model.amounts import in_order
from undula.model.figures import (
    CONTROL_COLOUR,
    PALETTE,
    Chart,
    feature_caption,
    feature_title,
    group_colours,
    in_words,
    measure_title,
    pretty_unit,
)
from undula.model.group_charts import BOX_NOTE, Dots, box_chart, has_long_names, incomplete_note
from undula.model.profiles import GROUPING_LABELS, Profiles, replicate_names
from undula.report.markup import breakable, chart_element, quiet, table, tag
from undula.report.quantities import number

_FIRST_FEATURES = ("length_50th", "speed_50th")
_MAX_FEATURES = 20
_MAX_GROUPS = 25
_MAX_NAMED_RECORDINGS = 12


def feature_panels(
    profiles: Profiles,
    *,
    names: Sequence[str] | None,
    meanings: Mapping[str, str],
    control: str | None,
    length_units: Mapping[str, str],
    conditions: Sequence[str] = (),
    plain_names: Mapping[str, str] | None = None,
    incomplete: Collection[str] = (),
) -> dict[str, Any]:
    """Return the replicates, their groups and a panel per feature and length unit.

    `length_units` gives each recording's unit, for profiles without a ``length_unit`` label.
    `incomplete` names the recordings that could be read only in part.
    """
    labels = {
        str(name): [value if isinstance(value, str) else "" for value in column.tolist()]
        for name, column in profiles.labels.items()
    }
    recordings = labels["recording"]
    replicates = replicate_names(labels).tolist()
    units = labels.get("length_unit") or [length_units.get(name, "") for name in recordings]
    grouped_by, keys = _group_keys(labels, conditions)
    ordered = _ordered_groups(keys, control)
    # Colours are those of the column that is compared: the control's, or else the first.
    coloured = next((key.index(control) for key in ordered if control in key), 0)
    colours = group_colours(key[coloured] for key in ordered) if grouped_by else {}
    group_index = {key: index for index, key in enumerate(ordered)}

    if names is None:
        names = list(dict.fromkeys([*_FIRST_FEATURES, *meanings, *profiles.values]))
        names = [name for name in names if name in profiles.values][:_MAX_FEATURES]
    panels: list[dict[str, Any]] = []
    empty = []
    for name in dict.fromkeys(name for name in names if name in profiles.values):
        by_unit = _by_unit(profiles.values[name].tolist(), profiles.units.get(name, ""), units)
        texts = {"meaning": meanings.get(name, ""), "words": (plain_names or {}).get(name, name)}
        panels += [
            {"name": name, "unit": unit, **texts, **points} for unit, points in by_unit.items()
        ]
        if not by_unit:
            empty.append(name)
    measured = {row for panel in panels for row in panel["rows"]}
    return {
        "only_replicate": replicates[measured.pop()] if len(measured) == 1 else None,
        "grouped_by": grouped_by,
        "groups": [
            {
                "name": " · ".join(filter(None, key)) or "no label",
                "control": control in key,
                "colour": colours.get(key[coloured], PALETTE[0]),
            }
            for key in ordered
        ],
        "group_of": [group_index[key] for key in keys],
        "replicates": replicates,
        "is_incomplete": [name in incomplete for name in recordings],
        "panels": panels,
        "empty": empty,
    }


def key_feature_part(features: Mapping[str, Any]) -> Iterator[Markup]:
    """Yield the plots of `feature_panels`, or a table if there is only one replicate."""
    panels = features["panels"]
    if not panels:
        return
    if features["only_replicate"]:
        rows = [
            [
                breakable(feature_title(panel["name"], panel["words"])),
                number(panel["values"][0]),
                panel["unit"] != "1" and panel["unit"],
                feature_caption(panel["name"], panel["words"], panel["meaning"]),
            ]
            for panel in panels
        ]
        yield tag("h3", f"Key features of {features['only_replicate']}")
        yield quiet("With several replicates, these are plotted by group.")
        yield tag("div.card.scroll", table([":", "n:", "whole:", "quiet:"], rows), id="single")
    else:
        yield tag("div.fold", _plots(features), id="key-features")
    if features["empty"]:
        yield quiet(f"No replicate has a value for: {', '.join(features['empty'])}.")


def _plots(features: Mapping[str, Any]) -> Iterator[Markup]:
    grouped_by, groups = " and ".join(features["grouped_by"]), features["groups"]
    sentences = [f"Each dot is one replicate: a recording, or a well. {BOX_NOTE}"]
    if sum(group["control"] for group in groups) == 1:
        sentences.append("The dotted line is the control's median.")
    if len(groups) > _MAX_GROUPS:
        sentences.append(
            f"Of {len(groups):,} groups, those with the highest and lowest medians are drawn."
        )
    legend = " ".join(sentences)
    yield tag("h3", "Key features", grouped_by and f" by {grouped_by}")
    yield quiet(
        legend,
        " These plots describe the data and test nothing.",
        not grouped_by and " Fill in strain or treatment in the study sheet to group them.",
    )
    figures = []
    for panel in features["panels"]:
        chart = _chart(features, panel)
        name = feature_title(panel["name"], panel["words"])
        meaning = feature_caption(panel["name"], panel["words"], panel["meaning"])
        caption = f"{meaning} {chart['note']}".strip()
        title = f"{name} by {grouped_by or 'recording'}"
        heading = tag("figcaption", tag("b", breakable(name)), tag("span", caption))
        chart |= {"title": title, "note": f"{caption} {legend}".strip()}
        figures.append(tag("figure.card", heading, chart_element(chart)))
    is_wide = has_long_names(group["name"] for group in groups)
    yield tag("div.features.wide" if is_wide else "div.features", figures)


def _chart(features: Mapping[str, Any], panel: Mapping[str, Any]) -> Chart:
    """Return one panel. Of too many groups it has the controls, the highest and the lowest."""
    group_of, names, is_incomplete = (
        np.take(features[key], panel["rows"]) for key in ("group_of", "replicates", "is_incomplete")
    )
    values = np.array(panel["values"])
    controls: list[Dots] = []
    others: list[Dots] = []
    for index, group in enumerate(features["groups"]):
        rows = group_of == index
        dots = Dots(group["name"], group["colour"], values[rows], names[rows], is_incomplete[rows])
        (controls if group["control"] else others).append(dots)
    line, shapes = {"color": CONTROL_COLOUR, "width": 1}, []
    if len(controls) == 1 and len(controls[0].values):
        x = float(np.median(controls[0].values))
        ends = {"x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
        shapes.append(ends | {"type": "line", "line": line | {"dash": "dot"}})
    if len(features["groups"]) > _MAX_GROUPS:
        controls = controls[: _MAX_GROUPS // 2]
        others = [dots for dots in others if len(dots.values)]
        others.sort(key=lambda dots: -np.median(dots.values))
        room = _MAX_GROUPS - len(controls)
        if len(others) > room:
            del others[room // 2 : room // 2 - room]
            y = len(controls) + room // 2 - 0.5
            ends = {"xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y}
            shapes.append(ends | {"type": "line", "line": line | {"dash": "dash"}})
    groups, words = controls + others, in_words(panel["words"])
    chart = box_chart(groups, measure_title(words, panel["unit"]))
    chart["layout"]["shapes"] = shapes
    return chart | {"note": incomplete_note(groups)}


def _group_keys(
    labels: dict[str, list[str]], conditions: Sequence[str]
) -> tuple[list[str], list[tuple[str, ...]]]:
    names = dict.fromkeys([*GROUPING_LABELS, *conditions])
    given = [name for name in names if any(labels.get(name, ()))]
    used = [name for name in given if len(set(labels[name])) > 1] or given[:1]
    if used:
        return used, list(zip(*(labels[name] for name in used), strict=True))
    recordings = labels["recording"]
    if len(set(recordings)) <= _MAX_NAMED_RECORDINGS:
        return [], [(name,) for name in recordings]
    return [], [("all recordings",)] * len(recordings)


def _ordered_groups(keys: list[tuple[str, ...]], control: str | None) -> list[tuple[str, ...]]:
    """Return the distinct groups, with the control first and amounts in the order of size."""
    columns = (in_order(sorted(set(each), key=_natural_key)) for each in zip(*keys, strict=True))
    ranks = [{label: rank for rank, label in enumerate(column)} for column in columns]
    return sorted(set(keys), key=lambda key: (control not in key, *map(dict.get, ranks, key)))


def _by_unit(
    values: list[float], unit: str, length_units: list[str]
) -> dict[str, dict[str, list[Any]]]:
    """Split one feature's known values so that pixels and micrometres never share an axis."""
    names = {length: pretty_unit(unit, length) for length in set(length_units)}
    split: dict[str, dict[str, list[Any]]] = {}
    for row, (value, length) in enumerate(zip(values, length_units, strict=True)):
        if math.isfinite(value):
            points = split.setdefault(names[length], {"rows": [], "values": []})
            points["rows"].append(row)
            points["values"].append(float(f"{value:.6g}"))
    return split


def _natural_key(text: str) -> tuple[list[str | float], str]:
    """Return a sort key that puts plate_2 before plate_10."""
    parts = re.split(r"(\d+(?:\.\d+)?)", text.casefold())
    return [float(part) if index % 2 else part for index, part in enumerate(parts)], text
