"""Draws a chart as PDF, SVG or PNG for a paper, with matplotlib.

It reads the parts of plotly's format that Undula's charts use: scatter, box and heat map traces,
stacked axes, shapes and annotations.
"""

import html
import io
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, pairwise
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, NullFormatter
from matplotlib.transforms import blended_transform_factory

from undula.model.figures import INK, PALETTE, Chart, title_lines
from undula.report.charts import traces_of

Spec = dict[str, Any]
"""A trace, an axis or another part of a plotly chart."""

_FONT_PT, _DPI = 7, 600
_PT_PER_PX = 0.6
_MM_PER_PT = 25.4 / 72
_LINE_MM = 1.3 * _FONT_PT * _MM_PER_PT
_CHARACTER_MM = 0.52 * _FONT_PT * _MM_PER_PT
_MAX_PLOT_MM = 200
_MAX_VECTOR_CELLS = 5000
_STYLE = {
    "font.family": ["sans-serif", "DejaVu Sans"],
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": _FONT_PT,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # TrueType, since journals refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "undula",
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-6, 7),
    "axes.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    **{f"{name}tick.major.width": 0.5 for name in "xy"},
    **{f"{name}tick.major.size": 2.5 for name in "xy"},
    **{f"{name}tick.minor.size": 0 for name in "xy"},
}
_WITHOUT_DATE = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
_DASHES = {"solid": "-", "dot": ":", "dash": "--", "longdash": "--", "dashdot": "-."}
# The first six are in the order of plotly's numbers for them.
_MARKERS = {"circle": "o", "square": "s", "diamond": "D", "cross": "P", "x": "X"}
_MARKERS |= {"triangle-up": "^", "triangle-down": "v", "line-ew": "_", "line-ns": "|"}


def draw(
    chart: Chart, format: str, *, width_mm: float, bare: bool, warn: Callable[[str], None]
) -> bytes:
    """Return a chart as the content of a ``pdf``, ``svg`` or ``png`` file.

    A `bare` figure has neither its title nor its note.
    """
    file = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        figure = _figure(chart, width_mm, bare)
        figure.savefig(file, format=format, dpi=_DPI, metadata=_WITHOUT_DATE[format])
    messages = " ".join(str(each.message) for each in caught)
    if "missing from font" in messages and format != "svg":
        warn("The font lacks some characters of the labels. Save the figure as .svg to keep them.")
    if "collapsed to zero" in messages:
        warn("The labels leave no room for the figure. Give a larger --width.")
    return file.getvalue()


def _figure(chart: Chart, width_mm: float, bare: bool) -> Figure:
    traces, layout = traces_of(chart), chart["layout"]
    columns = int((width_mm - 2) / _CHARACTER_MM)
    title = [] if bare else textwrap.wrap(_printable(chart["title"]), int(0.9 * columns))
    note = [] if bare else textwrap.wrap(_printable(chart["note"]), columns)
    figure = Figure(layout="constrained")
    entries = _draw_panels(figure, traces, layout, width_mm)
    entries = entries if layout.get("showlegend") else {}
    longest = max(map(len, entries), default=0)
    per_row = max(1, min(len(entries), columns // (longest + 7)))

    plot_mm = min(layout.get("height", 340) * _PT_PER_PX * _MM_PER_PT, _MAX_PLOT_MM)
    title_mm, note_mm = (_LINE_MM * len(lines) + 1 for lines in (title, note))
    legend_mm = 1.1 * _LINE_MM * np.ceil(len(entries) / per_row)
    height_mm = title_mm + legend_mm + plot_mm + note_mm
    figure.set_size_inches(width_mm / 25.4, height_mm / 25.4)
    figure.set_layout_engine("constrained", rect=(0, note_mm / height_mm, 1, plot_mm / height_mm))
    left, edge = 1 / width_mm, 1 / height_mm
    figure.text(left, 1 - edge, "\n".join(title), va="top", weight="bold")
    figure.text(left, edge, "\n".join(note), va="bottom")
    if entries:
        figure.legend(
            [*entries.values()],
            [*entries],
            loc="upper center",
            bbox_to_anchor=(0.5, 1 - title_mm / height_mm),
            ncols=per_row,
            frameon=False,
            borderaxespad=0,
            labelspacing=0.3,
            columnspacing=1.2,
            handlelength=1.5,
            handletextpad=0.5,
        )
    _separate_names(figure)
    return figure


def _draw_panels(
    figure: Figure, traces: Sequence[Spec], layout: Spec, width_mm: float
) -> dict[str, Artist]:
    """Draw a panel for each y axis, and return the legend's entries."""

    def spec_of(trace: Spec, name: str) -> Spec:
        return layout.get(f"{name}axis{trace.get(f'{name}axis', name)[1:]}", {})

    panels: dict[str, list[Spec]] = {}
    for trace in sorted(traces, key=lambda each: -spec_of(each, "y").get("domain", [0])[0]):
        panels.setdefault(trace.get("yaxis", "y"), []).append(trace)
    panels = panels or {"y": [{"x": [], "y": []}]}
    heights = [np.ptp(spec_of(own[0], "y").get("domain", [0, 1])) for own in panels.values()]
    grid = figure.add_gridspec(len(panels), 1, height_ratios=heights)
    entries: dict[str, Artist] = {}
    by_x_axis: dict[str, Axes] = {}
    # The lowest panel comes first, because it has the labels of a shared x axis.
    for row, (name, own) in reversed([*enumerate(panels.items())]):
        shared = by_x_axis.get(own[0].get("xaxis", "x"))
        axes = by_x_axis[own[0].get("xaxis", "x")] = figure.add_subplot(grid[row], sharex=shared)
        panel = _Panel(axes, {key: spec_of(own[0], key) for key in "xy"}, own)
        entries |= panel.draw_traces(width_mm)
        if name == "y":
            panel.draw_layout(layout)
        for key in "y" if shared else "xy":
            panel.set_axis(key)
        if shared:
            axes.set_axis_off()
    return entries


class _Panel:
    """One pair of axes with its traces."""

    def __init__(self, axes: Axes, specs: dict[str, Spec], traces: Sequence[Spec]) -> None:
        self.axes, self.specs, self.traces = axes, specs, traces
        self.categories = {}
        for key, spec in specs.items():
            values = (value for trace in traces for value in trace.get(key, ())[:])
            names = [*spec.get("categoryarray", ()), *(v for v in values if isinstance(v, str))]
            self.categories[key] = {name: at for at, name in enumerate(dict.fromkeys(names))}
            if spec.get("type") == "log":
                axes.set(**{f"{key}scale": "log"})

    def positions(self, key: str, values: Any) -> np.ndarray:
        """Return values along the axis `key` as numbers."""
        categories = self.categories[key]
        return np.array([categories.get(each) for each in values] if categories else values, float)

    def draw_traces(self, width_mm: float) -> dict[str, Artist]:
        """Draw the traces in order, and return the legend's entries."""
        entries, previous = {}, None
        for trace, colour in zip(self.traces, cycle(PALETTE)):
            if trace.get("type") == "heatmap":
                self._heat_map(trace, width_mm)
            elif trace.get("type") == "box":
                self._box(trace)
            else:
                handle = self._scatter(trace, previous, colour)
                previous = trace
                if "name" in trace and trace.get("showlegend", True):
                    entries[_text(trace["name"])] = handle
        return entries

    def _points(self, trace: Spec) -> tuple[np.ndarray, np.ndarray]:
        x, y = (self.positions(key, trace[key]) for key in "xy")
        kept = np.isfinite(x + y) if trace.get("connectgaps") else slice(None)
        return x[kept], y[kept]

    def _scatter(self, trace: Spec, previous: Spec | None, default_colour: str) -> Artist:
        (x, y), mode = self._points(trace), trace.get("mode", "lines")
        line, marker = trace.get("line", {}), trace.get("marker", {})
        colour = line.get("color", marker.get("color", default_colour))
        colour = _colour(colour) if isinstance(colour, str) else default_colour
        is_stepped = line.get("shape") == "hv"
        shade = {"facecolor": _colour(trace.get("fillcolor", default_colour + "80")), "lw": 0}
        if trace.get("fill") == "toself":
            outlines = np.split(np.column_stack([x, y]), np.flatnonzero(np.isnan(x + y)))
            for outline in outlines:
                self.axes.fill(*outline[np.isfinite(outline).all(axis=1)].T, **shade)
        elif trace.get("fill") == "tonexty" and previous and len(x):
            lower = self._points(previous)[1]
            self.axes.fill_between(x, lower, y, step="post" if is_stepped else None, **shade)
        errors: Spec = {f"{key}err": _errors(trace.get(f"error_{key}")) for key in "xy"}
        if any(each is not None for each in errors.values()):
            self.axes.errorbar(x, y, **errors, fmt="none", ecolor=colour, elinewidth=0.6)
        look: Spec = {"color": colour, "alpha": trace.get("opacity"), "linestyle": "none"}
        if "lines" in mode:
            look |= _line_style(line) | {"drawstyle": "steps-post" if is_stepped else "default"}
        is_colour_per_point = not isinstance(marker.get("color", ""), str)
        if "markers" in mode and is_colour_per_point:
            self._coloured_markers(x, y, marker)
        elif "markers" in mode:
            look |= _marker_style(marker, colour)
        if "text" in mode:
            self._texts(x, y, trace)
        return self.axes.plot(x, y, **look)[0]

    def _texts(self, x: np.ndarray, y: np.ndarray, trace: Spec) -> None:
        """Write texts at their points, or as names beside them, which `_separate_names` places."""
        look: Spec = {"ha": "center", "va": "center"}
        look["color"] = _colour(trace.get("textfont", {}).get("color", INK))
        if "textposition" in trace:
            look |= {"gid": "name", "xytext": (0, 4), "textcoords": "offset points"}
            look["bbox"] = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
            self.axes.margins(0.12)
        for point, text in zip(zip(x, y, strict=True), trace["text"], strict=True):
            self.axes.annotate(_text(text), point, **look)

    def _coloured_markers(self, x: np.ndarray, y: np.ndarray, marker: Spec) -> None:
        look = _marker_style(marker, INK)
        shape = {"s": look["markersize"] ** 2, "marker": look["marker"], "lw": 0, "zorder": 2}
        if "colorscale" not in marker:
            self.axes.scatter(x, y, c=[*map(_colour, marker["color"])], **shape)
            return
        scale = {"cmap": _colour_map(marker), "vmin": marker["cmin"], "vmax": marker["cmax"]}
        self._colour_bar(self.axes.scatter(x, y, c=marker["color"], **scale, **shape), marker)

    def _box(self, trace: Spec) -> None:
        """Draw a horizontal box from its statistics, or from its values with their dots."""
        colour, keys = trace["line"]["color"], ("lowerfence", "q1", "median", "q3", "upperfence")
        if "q1" in trace:
            row, statistics = trace["y"][0], [trace[key][0] for key in keys]
        elif len(values := np.array(trace["x"], float)):
            row, statistics = trace["y0"], np.percentile(values, [0, 25, 50, 75, 100]).tolist()
            rows = row + np.random.default_rng(0).uniform(-0.2, 0.2, len(values))
            self.axes.plot(values, rows, ls="none", **_marker_style(trace["marker"], colour))
        else:
            return
        low, first, median, third, high = statistics
        line = {"color": colour, "linewidth": 0.7}
        fill = {"facecolor": _colour(trace["fillcolor"]), "edgecolor": colour, "linewidth": 0.7}
        self.axes.add_patch(Rectangle((first, row - 0.33), third - first, 0.66, **fill))
        self.axes.hlines([row, row], [low, third], [first, high], **line)
        self.axes.vlines([low, high], row - 0.15, row + 0.15, **line)
        self.axes.vlines(median, row - 0.33, row + 0.33, color=colour, linewidth=1.2)

    def _heat_map(self, trace: Spec, width_mm: float) -> None:
        z = np.array(trace["z"], float)
        x, y = (
            self.positions(key, trace[key]) if key in trace else np.arange(count)
            for key, count in zip("xy", z.shape[::-1], strict=True)
        )
        edges = [_edges(x, z.shape[1]), _edges(y, z.shape[0])]
        scale = {"cmap": _colour_map(trace), "vmin": trace.get("zmin"), "vmax": trace.get("zmax")}
        mesh = self.axes.pcolormesh(*edges, z, rasterized=z.size > _MAX_VECTOR_CELLS, **scale)
        self._colour_bar(mesh, trace)
        if not trace.get("texttemplate") or width_mm / z.shape[1] < 4:
            return
        for row, column in np.argwhere(np.isfinite(z)).tolist():
            value = z[row, column]
            text = trace["text"][row][column] if "text" in trace else f"{value:.3g}"
            colour = "white" if np.mean(mesh.to_rgba(value)[:3]) < 0.5 else INK
            centred: Spec = {"ha": "center", "va": "center", "size": _FONT_PT - 1}
            self.axes.text(x[column], y[row], _text(text), color=colour, **centred)

    def _colour_bar(self, mapped: Any, spec: Spec) -> None:
        title = _title(spec.get("colorbar", {}))
        bar = self.axes.figure.colorbar(mapped, ax=self.axes, label=title, aspect=30, pad=0.02)
        bar.outline.set_visible(False)

    def draw_layout(self, layout: Spec) -> None:
        """Draw the background, the shapes and the annotations."""
        self.axes.set_facecolor(layout.get("plot_bgcolor", "white"))
        for shape in layout.get("shapes", ()):
            x, y = ([shape[f"{key}0"], shape[f"{key}1"]] for key in "xy")
            common = {"transform": self._transform(shape)}
            common["zorder"] = 0.5 if shape.get("layer") in ("below", "between") else 3
            line = shape.get("line", {})
            colour = _colour(line.get("color", INK))
            if shape["type"] == "rect":
                width, height = x[1] - x[0], y[1] - y[0]
                look = {"facecolor": _colour(shape["fillcolor"]), "edgecolor": colour}
                look |= _line_style(line)
                self.axes.add_artist(Rectangle((x[0], y[0]), width, height, **look, **common))
            else:
                self.axes.add_artist(Line2D(x, y, color=colour, **_line_style(line), **common))
        for note in layout.get("annotations", ()):
            at = [self._from_axis_units(key, note[key], note.get(f"{key}ref")) for key in "xy"]
            across = note.get("xanchor", "center")
            along = note.get("yanchor", "center").replace("middle", "center")
            colour = _colour(note.get("font", {}).get("color", INK))
            place = {"transform": self._transform(note), "ha": across, "va": along}
            self.axes.text(at[0], at[1], _text(note["text"]), color=colour, **place)

    def _from_axis_units(self, key: str, value: float, reference: str | None = None) -> float:
        """Plotly gives ranges and annotations on a logarithmic axis as powers of ten."""
        return 10**value if self.specs[key].get("type") == "log" and reference != "paper" else value

    def _transform(self, spec: Spec) -> Any:
        x, y = (
            self.axes.transAxes if spec.get(f"{key}ref") == "paper" else self.axes.transData
            for key in "xy"
        )
        return blended_transform_factory(x, y)

    def set_axis(self, key: str) -> None:
        """Set the title, ticks and range of the axis `key`."""
        spec, axis = self.specs[key], getattr(self.axes, f"{key}axis")
        axis.set_label_text(_title(spec))
        axis.set_minor_formatter(NullFormatter())
        low, high = getattr(self.axes, f"get_{key}lim")()
        if "tickvals" in spec or self.categories[key]:
            values = spec.get("tickvals", [*self.categories[key]])
            texts = [_text(str(each)) for each in spec.get("ticktext", values)]
            axis.set_ticks(self.positions(key, values), texts)
            axis.set_gid("names")
        elif spec.get("type") == "log":
            axis.set_major_formatter("{x:g}")
        else:
            is_whole = spec.get("dtick") == 1
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10], integer=is_whole))
        if spec.get("rangemode") == "tozero":
            low, high = min(low, 0), max(high, 0)
        if "range" in spec:
            low, high = (self._from_axis_units(key, end) for end in spec["range"])
        elif spec.get("autorange") == "reversed":
            low, high = high, low
        if "scaleanchor" in spec:
            is_heat_map = self.traces[0].get("type") == "heatmap"
            self.axes.set_aspect("equal", "box" if is_heat_map else "datalim")
            axis.set_inverted(low > high)
        elif "scaleanchor" not in self.specs["y"] and low != high:
            self.axes.set(**{f"{key}lim": (low, high)})
        if not spec.get("showticklabels", True):
            axis.set_ticks([])
        if not spec.get("visible", True):
            axis.set_visible(False)
            self.axes.spines["bottom" if key == "x" else "left"].set_visible(False)


def _separate_names(figure: Figure) -> None:
    """Turn or thin out the labels of ticks that overlap, and move the names of points apart."""
    figure.draw_without_rendering()
    for axes in figure.axes:
        if axes.axison and axes.get_xscale() != "log" and _overlap(axes.get_xticklabels()):
            axes.tick_params("x", labelrotation=90)
            figure.draw_without_rendering()
        for axis in axes.xaxis, axes.yaxis:
            ticks, labels = axis.get_ticklocs(), axis.get_ticklabels()
            step = next(step for step in range(1, len(labels) + 2) if not _overlap(labels[::step]))
            if step > 1 and axis.get_gid() == "names":
                axis.set_ticks(ticks[::step], [label.get_text() for label in labels[::step]])
        taken: list[Any] = []
        for name in (each for each in axes.texts if each.get_gid() == "name"):
            name.set_visible(any(_move_to_free_places(name, taken)))
            taken += [name.get_window_extent()] if name.get_visible() else []


def _move_to_free_places(name: Any, taken: list[Any]) -> Iterator[bool]:
    """Try a name above, below and beside its point, and yield whether each place is free."""
    for offset, across, along in (
        ((0, 4), "center", "bottom"),
        ((0, -4), "center", "top"),
        ((5, 0), "left", "center"),
        ((-5, 0), "right", "center"),
    ):
        name.set(position=offset, ha=across, va=along)
        yield not name.get_window_extent().count_overlaps(taken)


def _overlap(labels: Sequence[Any]) -> bool:
    boxes = [label.get_window_extent() for label in labels if label.get_text()]
    return any(one.overlaps(other) for one, other in pairwise(boxes))


def _printable(text: str) -> str:
    """XML cannot hold control characters, or the surrogates of a name in another encoding."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\ud800-\udfff]", " ", text)


def _text(text: str) -> str:
    """Undo `literal`. Heat maps tell equal names apart by invisible spaces."""
    return _printable(html.unescape(text.replace("<br>", "\n")).replace("\u200b", ""))


def _title(spec: Spec) -> str:
    text = spec.get("title", {}).get("text", "").replace("<br>", " ")
    return "\n".join(title_lines(_text(text)))


def _colour(colour: str) -> Any:
    if not colour.startswith("rgb"):
        return colour
    red, green, blue, *opacity = map(float, re.findall(r"[\d.]+", colour))
    return red / 255, green / 255, blue / 255, *opacity


def _colour_map(spec: Spec) -> Any:
    scale = spec["colorscale"]
    if isinstance(scale, str):
        return scale.lower()
    return LinearSegmentedColormap.from_list("", [tuple(stop) for stop in scale])


def _edges(positions: np.ndarray, cells: int) -> np.ndarray:
    """Return the edges of cells, given either their centres or their edges."""
    if len(positions) > cells:
        return positions
    if cells == 1:
        return positions + np.array([-0.5, 0.5])
    return np.convolve(np.pad(positions, 1, "reflect", reflect_type="odd"), [0.5, 0.5], "valid")


def _errors(bars: Spec | None) -> np.ndarray | None:
    if not bars:
        return None
    return np.abs(np.array([bars.get("arrayminus", bars["array"]), bars["array"]], float))


def _line_style(line: Spec) -> Spec:
    dash = _DASHES[line.get("dash", "solid")]
    return {"linewidth": line.get("width", 2) * _PT_PER_PX, "linestyle": dash}


def _marker_style(marker: Spec, line_colour: Any) -> Spec:
    symbol = marker.get("symbol", 0)
    name = symbol if isinstance(symbol, str) else [*_MARKERS][symbol]
    colour = marker.get("color")
    colour = _colour(colour) if isinstance(colour, str) else line_colour
    is_outline = name.endswith("-open") or name.startswith("line")
    return {
        "marker": _MARKERS[name.removesuffix("-open")],
        "markersize": marker.get("size", 6) * _PT_PER_PX * (0.8 if name == "diamond" else 1),
        "markerfacecolor": "none" if is_outline else colour,
        "markeredgecolor": colour,
        "markeredgewidth": marker.get("line", {}).get("width", 1) * _PT_PER_PX if is_outline else 0,
        "alpha": marker.get("opacity"),
    }
