"""Heat maps of all the groups' responses: the evidence, and which respond alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import dendrogram, linkage
from scipy.spatial.distance import squareform

from undula.analyses.stimulus.findings import Evidence, pulses_called
from undula.analyses.stimulus.responses import ResponseAnalysis
from undula.model.figures import CONTROL_COLOUR, axis, colour_bar, literal
from undula.report.sections import Block, Width, figure, heading
from undula.stats.multiple import ALPHA

_MAX_MAPPED = 60
_BLUES = [[0, "#f0f6fa"], [0.4, "#8fc3e0"], [1, "#003654"]]


def rounded(values: np.ndarray) -> list[Any]:
    """Return nested lists with four significant figures, and None for NaN."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** (3 - np.floor(np.log10(np.abs(values, dtype=float))).clip(-9, 3))
    return np.where(np.isfinite(values), np.round(values * scale) / scale, np.array(None)).tolist()


def _names_axis(names: Sequence[str], **more: Any) -> dict[str, Any]:
    texts = [literal(name if len(name) <= 40 else f"{name[:39]}…") for name in names]
    ticks = list(range(len(names)))
    return axis("", tickvals=ticks, ticktext=texts, showgrid=False, zeroline=False, **more)


def evidence_maps(analysis: ResponseAnalysis, ranked: list[Evidence]) -> list[Block]:
    """Return the q of each group and series, for each kind of pulse."""
    shown = ranked[:_MAX_MAPPED]
    if not analysis.contrasts or len(shown) < 2:
        return []
    series = [measure.name for measure in analysis.responses.measures]
    layout = {
        "height": 200 + 18 * len(shown),
        "xaxis": _names_axis(series, tickangle=-40),
        "yaxis": _names_axis([tested.group.name for tested in shown], autorange="reversed"),
    }
    style = {"type": "heatmap", "colorscale": _BLUES, "zmin": 0, "zmax": 3, "xgap": 1, "ygap": 1}
    blocks = [heading("Where groups differ from their controls")]
    for kind, q in enumerate(np.stack([tested.q for tested in shown], axis=1)):
        trace = style | {
            "z": rounded(-np.log10(q)),
            "colorbar": colour_bar("−log10 q"),
            "text": np.where(q <= ALPHA, "•", "").tolist(),
            "texttemplate": "%{text}",
            "customdata": rounded(q),
            "hovertemplate": "q = %{customdata}<extra></extra>",
        }
        title = f"Evidence, around {pulses_called(analysis, kind)}"
        blocks.append(figure(title, [trace], layout, caption=f"Dots mark q ≤ {ALPHA}."))
    return blocks


def cluster_maps(analysis: ResponseAnalysis, ranked: list[Evidence]) -> list[Block]:
    """Return the distances between groups with their dendrogram, for each kind of pulse."""
    # If there are too many groups, the most significant are shown, each with its control.
    ranks = {tested.group: rank for rank, tested in enumerate(ranked)}
    ranks |= {each.contrast.control: ranks[each.group] for each in ranked[::-1] if each.contrast}
    chosen = np.argsort([ranks.get(group, len(ranked)) for group in analysis.groups], kind="stable")
    blocks = []
    for kind, distances in enumerate(analysis.distances):
        kept = chosen[~np.isnan(distances[chosen]).all(axis=1)][:_MAX_MAPPED]
        kept = kept[np.isfinite(distances[np.ix_(kept, kept)]).sum(axis=1) > 1]
        if len(kept) < 3:
            continue
        caption = "The median divergence over the series. It is larger for groups of few worms."
        if len(kept) < len(distances):
            caption += f" {len(kept)} of {len(distances)} groups are shown."
        names = [analysis.groups[index].name for index in kept]
        title = f"Distances, around {pulses_called(analysis, kind)}"
        blocks.append(_cluster_map(title, names, distances[np.ix_(kept, kept)], caption))
    return [heading("Which groups respond alike"), *blocks] if blocks else []


def _cluster_map(title: str, names: list[str], distances: np.ndarray, caption: str) -> Block:
    condensed = squareform(np.nan_to_num(distances, nan=1), checks=False)
    tree = dendrogram(
        linkage(condensed, "average", optimal_ordering=True), labels=names, no_plot=True
    )
    # SciPy puts the leaves at 5, 15 and so on. A NaN ends each branch.
    x, y = (np.insert(tree[key], 4, np.nan, axis=1).ravel() for key in ("icoord", "dcoord"))
    branches = {"x": (x - 5) / 10, "y": y, "yaxis": "y2", "mode": "lines", "hoverinfo": "skip"}
    branches["line"] = {"color": CONTROL_COLOUR, "width": 1}
    np.fill_diagonal(distances, np.nan)  # its zeros would take up most of the colour scale
    cells = {
        "type": "heatmap",
        "z": rounded(distances[np.ix_(tree["leaves"], tree["leaves"])]),
        "colorscale": _BLUES,
        "colorbar": colour_bar("Divergence (bits)"),
        "hovertemplate": "%{z} bits<extra></extra>",
    }
    layout = {
        "height": 300 + 14 * len(names),
        "xaxis": _names_axis(tree["ivl"], tickangle=-40, range=[-0.5, len(names) - 0.5]),
        "yaxis": _names_axis(tree["ivl"], domain=[0, 0.84], range=[len(names) - 0.5, -0.5]),
        "yaxis2": {"domain": [0.85, 1], "visible": False},
    }
    width: Width = "half" if len(names) <= 24 else "full"
    return figure(title, [cells, branches], layout, caption=caption, width=width)
