"""Tracks as a data frame, an xarray dataset or a chart."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from undula.model.display import Shown, load_xarray, one_of
from undula.model.errors import UndulaError
from undula.model.figures import DIVERGING, PALETTE, as_figure, axis, pretty_unit
from undula.model.wording import counted

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from plotly.graph_objects import Figure

    from undula.model.track import Track

_CHORD = 4  # Midline points on either side of the one whose bend is measured.
_MOST_POINTS = 50_000
_MOST_MIDLINES = 400
_MOST_COLUMNS = 3000


def bends(midline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return places along the body in percent, and (T, places) curvature per body length."""
    line = midline[..., 0] + 1j * midline[..., 1]
    chords, segments = line[:, _CHORD:] - line[:, :-_CHORD], line.shape[1] - 1
    turn = np.angle(chords[:, _CHORD::2] * chords[:, :-_CHORD:2].conj())
    return np.arange(_CHORD, segments + 1 - _CHORD, 2) / segments * 100, turn * segments / _CHORD


class TrackViews(Shown):
    """What one track and all the tracks of a recording can be turned into."""

    @abstractmethod
    def _viewed(self) -> Sequence[Track]:
        """Return the tracks; a blank one without rows, if there are none."""

    def _joined(self, name: str) -> np.ndarray:
        return np.concatenate([getattr(track, name) for track in self._viewed()])

    def _keys(self) -> dict[str, np.ndarray]:
        tracks = self._viewed()
        sizes = [*map(len, tracks)]
        wells = [track.well or "" for track in tracks]
        return (
            {"track": np.repeat([track.id for track in tracks], sizes)}
            | ({"well": np.repeat(wells, sizes)} if any(wells) else {})
            | {"frame": self._joined("frame"), "time_s": self._joined("time_s")}
        )

    def _found(self) -> str:
        """Return a phrase on the midlines and the coordinates."""
        first, has = self._viewed()[0], self._joined("has_midline")
        share = f"{100 * int(has.sum()) // max(len(has), 1)}% with a midline"
        return f"{share}, in {pretty_unit(first.unit)} of the {first.space}"

    def to_frame(self) -> pd.DataFrame:
        """Return a row per track and frame: centroid, head, tail, flags and quality."""
        import pandas as pd

        tracks, columns = self._viewed(), self._keys()
        unit = tracks[0].unit
        columns[f"x_{unit}"], columns[f"y_{unit}"] = self._joined("centroid").T
        for end, point in (("head", 0), ("tail", -1)):
            tips = np.concatenate([track.midline[:, point] for track in tracks])
            columns[f"{end}_x_{unit}"], columns[f"{end}_y_{unit}"] = tips.T
        names = ("flags", "quality", "head_confidence")
        return pd.DataFrame(columns | {name: self._joined(name) for name in names})

    def to_xarray(self) -> xr.Dataset:
        """Return centroids, midlines and widths along ``row``: the tracks' frames, end to end.

        A dimension for tracks would be mostly empty where many tracks are short.
        """
        first = self._viewed()[0]
        lengths = {"centroid": ("space",), "midline": ("point", "space"), "width": ("point",)}
        values: dict[str, tuple] = {
            name: (("row", *more), self._joined(name), {"units": first.unit})
            for name, more in lengths.items()
        }
        for name in ("flags", "quality", "head_confidence"):
            values[name] = "row", self._joined(name)
        places = {"point": np.arange(first.midline.shape[1]), "space": ["x", "y"]}
        keys = {name: ("row", own) for name, own in self._keys().items()}
        return load_xarray().Dataset(values, keys | places, {"frame_of_reference": first.space})

    def plot(self, kind: str = "paths") -> Figure:
        """Return a plotly figure of ``paths``, ``midlines``, or the longest's ``kymograph``."""
        charts = {"paths": _paths, "midlines": _midlines, "kymograph": _kymograph}
        return charts[one_of(kind, charts, "kind of plot")](self._viewed())


def _map(title: str, lines: list[tuple[Track, np.ndarray]], dots: np.ndarray) -> Figure:
    """Draw (n, 2) lines with one trace per colour, since hundreds of traces are slow."""
    traces: list[dict[str, Any]] = []
    for place, colour in enumerate(PALETTE[: len(lines)]):
        own = [(t.id, np.vstack([xy, [np.nan] * 2])) for t, xy in lines[place :: len(PALETTE)]]
        x, y = np.concatenate([xy for _, xy in own]).T
        ids = np.concatenate([np.full(len(xy), id) for id, xy in own])
        hover = {"customdata": ids, "hovertemplate": "Track %{customdata}<extra></extra>"}
        traces.append({"x": x, "y": y, "line": {"color": colour, "width": 1.3}, "mode": "lines"})
        traces[-1] |= hover
    marks = {"mode": "markers", "marker": {"color": "#1D2730", "size": 4}, "hoverinfo": "skip"}
    traces.append({"x": dots[:, 0], "y": dots[:, 1]} | marks)
    first = lines[0][0]
    unit = pretty_unit(first.unit)
    plain = {"zeroline": False, "exponentformat": "none"}
    down = {"scaleanchor": "x", "autorange": "reversed"}  # as in the video
    layout = {"xaxis": axis(f"x ({unit})", **plain), "yaxis": axis(f"y ({unit})", **plain, **down)}
    return as_figure(title, traces, layout | {"height": 500})


def _paths(tracks: Sequence[Track]) -> Figure:
    stride = sum(map(len, tracks)) // _MOST_POINTS + 1
    lines = [(track, track.centroid[::-stride]) for track in tracks]
    ends = np.concatenate([line[:1] for _, line in lines])
    return _map("Paths, with a dot where each ends" + _thinned(stride), lines, ends)


def _midlines(tracks: Sequence[Track]) -> Figure:
    most = min(_MOST_MIDLINES, 15 * len(tracks))
    stride = sum(int(track.has_midline.sum()) for track in tracks) // most + 1
    shown = [track.midline[np.flatnonzero(track.has_midline)[::stride]] for track in tracks]
    apart = [np.pad(own, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan) for own in shown]
    lines = [(track, own.reshape(-1, 2)) for track, own in zip(tracks, apart, strict=True)]
    heads = np.concatenate([own[:, 0] for own in shown])
    return _map("Midlines, with a dot at the head" + _thinned(stride), lines, heads)


def _thinned(stride: int) -> str:
    return f" (one frame in {stride:,})" * (stride > 1)


def _kymograph(tracks: Sequence[Track]) -> Figure:
    track = max(tracks, key=lambda each: each.has_midline.sum())
    if not track.has_midline.any():
        raise UndulaError("There is no midline to draw. The flags say why.")
    # Thinning a long track would alias its undulation.
    first = int(np.argmax(track.has_midline)) * (len(track) > _MOST_COLUMNS)
    rows, is_timed = slice(first, first + _MOST_COLUMNS), bool(np.isfinite(track.time_s[0]))
    body, curvature = bends(track.midline[rows])
    trace = {
        "type": "heatmap",
        "x": (track.time_s if is_timed else track.frame)[rows],
        "y": body,
        "z": curvature.T,
        "zmin": -12,
        "zmax": 12,
        "colorscale": DIVERGING,
        "colorbar": {"title": {"text": "Curvature (rad/body length)", "side": "right"}},
    }
    layout = {
        "plot_bgcolor": "#aab2ba",
        "xaxis": axis("Time (s)" if is_timed else "Frame", showgrid=False, zeroline=False),
        "yaxis": axis("Head to tail (%)", showgrid=False, autorange="reversed"),
    }
    part = f", {counted(len(curvature), 'frame')} of {len(track):,}" * (len(curvature) < len(track))
    return as_figure(f"Track {track.id}{part}", [trace], layout)
