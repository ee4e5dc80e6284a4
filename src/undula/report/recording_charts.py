"""The charts of one recording, from the data that its `RecordingPage` holds."""

import base64
from typing import Any

import numpy as np

from undula.model.figures import (
    PALETTE,
    Chart,
    axis,
    band,
    kymograph,
    lines_on_plate,
    literal,
    pretty_unit,
)
from undula.report.markup import COLOURS
from undula.report.page import RecordingPage

# Equal margins keep the time axes of stacked charts in line.
_MARGIN = {"l": 60, "r": 88, "t": 8, "b": 36}


def _floats(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<f4")


def paths_chart(page: RecordingPage) -> Chart:
    """Return the paths of the longest tracks, with the wells, the lawn and any regions."""
    paths = page.figures["paths"]
    points = np.column_stack([_floats(paths["x"]), _floats(paths["y"])])
    ends = np.cumsum(paths["counts"])
    lines = list(zip(paths["ids"], np.split(points, ends[:-1]), strict=True))
    chart = lines_on_plate(lines, points[ends - 1], page.unit, y_down=paths["y_down"])
    outlines = []
    for region in paths["regions"]:
        x, y = np.reshape(region["outline"] + region["outline"][:2], (-1, 2)).T
        line = {"color": COLOURS[region["kind"]], "width": 1, "dash": "dot"}
        hover = {"text": literal(region["name"]), "hoverinfo": "text"}
        outlines.append({"x": x, "y": y, "mode": "lines", "line": line} | hover)
    sentences = ["A dot marks where each track ends."]
    if paths["stride"] > 10:
        sentences.append(
            f"Only one frame in {paths['stride']:,} is drawn, so small turns are missing."
        )
    if len(lines) < page.tracks:
        sentences.append(f"The {len(lines):,} longest of {page.tracks:,} tracks are drawn.")
    texts = {"title": f"{page.id}: paths", "note": " ".join(sentences)}
    return chart | texts | {"traces": outlines + chart["traces"]}


def speed_chart(page: RecordingPage) -> Chart:
    """Return the median and quartiles of speed over time."""
    curves = {name: _floats(values) for name, values in page.figures["speed"].items()}
    # One outline for each run without gaps, or the band would bridge the gaps.
    known = np.flatnonzero(np.isfinite(curves["median"]))
    runs = np.split(known, np.flatnonzero(np.diff(known) > 1) + 1)
    x, y = (
        np.concatenate([[*curves[out][run], *curves[back][run[::-1]], np.nan] for run in runs])
        for out, back in (("time_s", "time_s"), ("low", "high"))
    )
    spread = {"x": x, "y": y, "mode": "none", "fill": "toself", "fillcolor": PALETTE[4] + "55"}
    chart = _speed(page, curves["time_s"], curves["median"], height=170)
    chart["traces"].insert(0, spread | {"hoverinfo": "skip"})
    note = "The median and interquartile range across worms, ignoring direction."
    return chart | {"title": f"{page.id}: speed of all worms", "note": note + _stimuli(page)}


def worm_charts(page: RecordingPage, worm: dict[str, Any]) -> list[Chart]:
    """Return one worm's speed and kymograph, as far as it has them."""
    charts, bends = [], worm["kymograph"]
    spare_px = 0 if page.figures["speed"] else 90
    if worm["speed"]:
        x, y = (_floats(worm["speed"][name]) for name in ("time_s", "speed"))
        chart = _speed(page, x, y, height=150 + spare_px)
        note = "Negative speed is a reversal." if page.speed_column == "speed" else ""
        if bends and not bends["whole"]:
            start, end = _floats(bends["x"])[[0, -1]].tolist()
            chart["layout"]["shapes"].append(band(start, end, "#6b768130", edge="#6b768130"))
            note += " The kymograph covers the grey period."
        title = f"{page.id}: speed of track {worm['id']}"
        charts.append(chart | {"title": title, "note": (note + _stimuli(page)).strip()})
    if bends:
        levels = {"packed": bends["levels"], "dtype": "i1", "rows": len(bends["body"])}
        levels |= {"step": bends["step"], "missing": bends["missing"]}
        chart = kymograph(_floats(bends["x"]), bends["body"], levels, is_timed=bends["timed"])
        chart["layout"] |= {"height": 210 + spare_px, "margin": _MARGIN}
        note = (
            "Stripes that run down to the right are bends passing from head to tail. Grey has no "
            "midline."
        )
        if not bends["whole"]:
            note += " This is the period with the most midlines."
        title = f"{page.id}: kymograph of track {worm['id']}"
        charts.append(chart | {"title": title, "note": note})
    return charts


def _stimuli(page: RecordingPage) -> str:
    return " Yellow marks the stimuli." if page.figures["stimuli"] else ""


def _speed(page: RecordingPage, time_s: np.ndarray, speed: np.ndarray, *, height: int) -> Chart:
    unit = pretty_unit(f"{page.unit}/s")
    name = "Speed" if page.speed_column == "speed" else "Centroid speed"
    line = {"x": time_s, "y": speed, "mode": "lines", "line": {"color": PALETTE[0], "width": 1.4}}
    line["hovertemplate"] = f"%{{x:.1f}} s: %{{y:.3~r}} {unit}<extra></extra>"
    layout = {
        "height": height,
        "margin": _MARGIN,
        "shapes": [band(start, end) for start, end in page.figures["stimuli"]],
        "xaxis": axis("Time (s)", range=time_s[[0, -1]].tolist(), zeroline=False),
        "yaxis": axis(f"{name} ({unit})", rangemode="tozero"),
    }
    return {"traces": [line], "layout": layout}
