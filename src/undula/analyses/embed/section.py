"""The report's section on embeddings: maps of poses and of behaviour, and repertoires."""

import base64
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from undula.model.wording import counted
from undula.report import sections
from undula.report.key_features import GROUPING_LABELS, pretty_unit
from undula.report.sections import PALETTE, Block, Section, axis, literal

Labels = Sequence[Mapping[str, str]]

_PICTURE_PX, _SHEET_COLUMNS = 48, 60
_MOST_LABELS, _MOST_GROUPS, _MOST_DOTS = 12, 40, 2000
_BREADTH_AXIS = "Distance to the most similar clip (vector units)"
_REFERENCES = (
    "Deserno and Bozek (2025). Unsupervised representation learning of C. elegans poses and "
    "behavior sequences from microscope video recordings.",
    "McInnes, Healy and Melville (2018). UMAP: uniform manifold approximation and projection for "
    "dimension reduction. arXiv:1802.03426.",
)


@dataclass(frozen=True)
class Colouring:
    """A feature's value at each point of a cloud."""

    name: str
    unit: str
    values: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Cloud:
    """A sample of n poses or clips.

    Attributes
    ----------
    places
        (n, 3) from UMAP.
    replicate
        (n,) the place of each one's row among the study's.
    images
        (n, frames, size, size) crops.
    paths
        For some animals, their replicates in order of age, each with its place.
    """

    places: np.ndarray
    replicate: np.ndarray
    track: np.ndarray
    frame: np.ndarray
    time_s: np.ndarray
    coiled: np.ndarray
    images: np.ndarray
    colourings: Sequence[Colouring]
    paths: Mapping[str, Sequence[tuple[int, np.ndarray]]]


def age_of(labels: Mapping[str, str]) -> float:
    """Return the one number in a replicate's age, as in ``3``, ``2,5`` or ``day 3``; else NaN."""
    text = labels.get("age", "")
    numbers = re.findall(r"\d+(?:[.,]\d+)?", text)
    is_larval = re.fullmatch(r"\s*[Ll][1-4]\s*", text)
    return float(numbers[0].replace(",", ".")) if len(numbers) == 1 and not is_larval else math.nan


def embedding_section(
    labels: Labels,
    breadth: np.ndarray,
    *,
    conditions: Sequence[str],
    notes: Sequence[str],
    poses: Cloud | None,
    clips: Cloud | None,
    summary: Sequence[str],
    doubts: Sequence[str],
    methods: str,
) -> Section:
    """Return the section, given each replicate's `labels` and the `breadth` of its repertoire."""
    blocks: list[Block] = []
    if clips:
        caption = "Each dot is a clip. Hover to see it play; diamonds contain a coil."
        if clips.paths:
            caption += " The line joins one animal's mean place at each age."
        blocks.append(_map("Behaviour", clips, labels, caption))
    if poses:
        caption = "Each dot is one worm in one frame. Hover to see it; diamonds are coiled."
        blocks.append(_map("Poses", poses, labels, caption))
    if blocks:
        advice = (
            "Dots that lie close together are alike. UMAP distorts the gaps between clusters and "
            "their sizes, and dots are not replicates: test differences with undula compare or "
            "undula classify."
        )
        blocks.append(sections.paragraph(advice, quiet=True))
    known = np.flatnonzero(np.isfinite(breadth))
    more, trend = _repertoire([labels[row] for row in known.tolist()], breadth[known], conditions)
    return Section(
        name="embed",
        title="Embeddings",
        findings=[*summary, *trend],
        doubts=doubts,
        blocks=[*blocks, *more, *sections.reading_blocks(notes)],
        methods=methods,
        references=_REFERENCES,
    )


def _map(title: str, cloud: Cloud, labels: Labels, caption: str) -> Block:
    shown, owner = np.unique(cloud.replicate, return_inverse=True)
    rows = [labels[place] for place in shown]
    names = dict.fromkeys(name for row in rows for name in row if name != "length_unit")
    varied = [name for name in names if len({row.get(name, "") for row in rows}) > 1]
    varied.sort(key=lambda name: (name not in GROUPING_LABELS, name == "recording"))
    colourings: list[dict[str, Any]] = []
    for name in varied[:_MOST_LABELS]:
        ages = np.array([age_of(row) for row in rows])
        if name == "age" and np.isfinite(ages).all():
            colourings.append({"name": name, "values": _rounded(ages[owner])})
        else:
            colourings.append({"name": name, "texts": [row.get(name, "") for row in rows]})
    features = [
        {"name": each.name, "unit": pretty_unit(each.unit), "values": _rounded(each.values)}
        for each in cloud.colourings
    ]
    content = {
        "places": cloud.places.T.astype(float).round(2).tolist(),
        "owner": owner.tolist(),
        "owners": [_name(row) for row in rows],
        "track": cloud.track.tolist(),
        "frame": cloud.frame.tolist(),
        "time_s": [None if math.isnan(each) else round(each, 2) for each in cloud.time_s.tolist()],
        "coiled": cloud.coiled.astype(int).tolist(),
        "colourings": colourings + features,
        "paths": [
            {
                "name": name,
                "ages": [labels[row]["age"] for row, _ in stops],
                "places": np.array([place for _, place in stops], float).T.round(2).tolist(),
            }
            for name, stops in cloud.paths.items()
        ],
        "palette": PALETTE,
        "sheet": _sheet(cloud.images),
    }
    title = f"{title}: {counted(len(owner), 'dot')}"
    return sections.widget("embedding", title, content, caption=caption)


def _name(labels: Mapping[str, str]) -> str:
    return f"{labels['recording']} {labels.get('well', '')}".strip()


def _rounded(values: np.ndarray) -> list[float | None]:
    return [float(f"{value:.3g}") if math.isfinite(value) else None for value in values.tolist()]


def _sheet(images: np.ndarray) -> dict[str, Any]:
    """Return all the images as one JPEG, row by row."""
    size = images.shape[-1]
    rows = -(-images[..., 0, 0].size // _SHEET_COLUMNS)
    tiles = np.resize(images, (rows, _SHEET_COLUMNS, size, size))
    image = tiles.swapaxes(1, 2).reshape(rows * size, -1)
    shape = _SHEET_COLUMNS * _PICTURE_PX, rows * _PICTURE_PX
    image = cv2.resize(image, shape, interpolation=cv2.INTER_AREA)
    options = cv2.IMWRITE_JPEG_QUALITY, 70, cv2.IMWRITE_JPEG_OPTIMIZE, 1
    jpeg = base64.b64encode(cv2.imencode(".jpg", image, options)[1].data).decode()
    return {"jpeg": jpeg, "size": _PICTURE_PX, "columns": _SHEET_COLUMNS, "each": images.shape[1]}


def _repertoire(
    labels: Labels, breadth: np.ndarray, conditions: Sequence[str]
) -> tuple[list[Block], list[str]]:
    """Plot the breadth by age if the replicates have ages, and else by group."""
    if len(labels) < 2:
        return [], []
    ages = np.array([age_of(row) for row in labels])
    by_age = len(np.unique(ages[np.isfinite(ages)])) > 1
    columns = list(dict.fromkeys([*GROUPING_LABELS, *conditions]))
    columns = [name for name in columns if not (by_age and name == "age")]
    columns = [name for name in columns if len({row.get(name, "") for row in labels}) > 1]
    groups = defaultdict(list)
    for place, row in enumerate(labels):
        if not by_age or np.isfinite(ages[place]):
            groups[", ".join(row.get(name) or "?" for name in columns) or "all"].append(place)
    most = len(PALETTE) if by_age else _MOST_GROUPS
    caption = "Low where worms keep doing the same. Dots are replicates; lines are means."
    if len(groups) > most:
        caption += f" These are the {most} largest of {len(groups):,} groups."
    largest = sorted(sorted(groups, key=lambda name: -len(groups[name]))[:most])
    traces, trend = [], []
    for number, name in enumerate(largest):
        rows, colour = np.array(groups[name]), PALETTE[number % len(PALETTE)]
        x = (
            ages[rows]
            if by_age
            else number + 0.5 * ((0.618 * np.arange(len(rows)) + 0.5) % 1 - 0.5)
        )
        steps = np.unique(x) if by_age else np.array([number - 0.35, number + 0.35])
        means = [float(breadth[rows][(x == step) | (not by_age)].mean()) for step in steps]
        some = slice(None, None, len(labels) // _MOST_DOTS + 1)
        common = {"type": "scatter", "name": literal(name), "legendgroup": str(number)}
        traces += [
            common | {"x": steps.tolist(), "y": means, "mode": "lines", "line": {"color": colour}},
            common
            | {
                "x": x[some].round(3).tolist(),
                "y": _rounded(breadth[rows][some]),
                "mode": "markers",
            }
            | {"text": [literal(_name(labels[row])) for row in rows[some]], "hoverinfo": "text+y"}
            | {"marker": {"color": colour, "size": 6, "opacity": 0.6}, "showlegend": False},
        ]
        if by_age and len(steps) > 1 and means[0] > 0 and len(largest) <= 4:
            trend.append(
                f"At age {steps[-1]:g}, the repertoire{f' of {name}' if columns else ''} is "
                f"{means[-1] / means[0]:.0%} as broad as at age {steps[0]:g}."
            )
    ticks = {"tickvals": list(range(len(largest))), "ticktext": list(map(literal, largest))}
    layout = {
        "xaxis": axis("Age (as in the sheet)")
        if by_age
        else axis(", ".join(columns), zeroline=False, showgrid=False, **ticks),
        "yaxis": axis(_BREADTH_AXIS, rangemode="tozero"),
        "showlegend": by_age and len(largest) > 1,
    }
    title = "Breadth of the repertoire" + (" by age" if by_age else "")
    return [sections.figure(title, traces, layout, caption=caption, width="full")], trend
