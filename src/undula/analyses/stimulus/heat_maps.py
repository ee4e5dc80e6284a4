"""Heat maps of all the groups' responses: the evidence, and which respond alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from undula.analyses.stimulus.findings import Lead, pulses_called
from undula.analyses.stimulus.responses import Analysis
from undula.report import sections
from undula.report.sections import Block, axis, literal
from undula.stats.multiple import ALPHA

_MOST_IN_MAP = 60
_BLUES = [[0, "#f0f6fa"], [0.4, "#8fc3e0"], [1, "#003654"]]


def rounded(values: np.ndarray) -> list[Any]:
    """Return nested lists of four figures, with None for what is unknown."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** (3 - np.floor(np.log10(np.abs(values, dtype=float))).clip(-9, 3))
    return np.where(np.isfinite(values), np.round(values * scale) / scale, np.array(None)).tolist()


def _ticks(names: Sequence[str], places: Sequence[float], **more: Any) -> dict[str, Any]:
    texts = [literal(name if len(name) <= 40 else f"{name[:39]}…") for name in names]
    return axis("", tickvals=list(places), ticktext=texts, showgrid=False, zeroline=False, **more)


def evidence_maps(analysis: Analysis, leads: list[Lead]) -> list[Block]:
    """Return the q of each group and series, for each kind of pulse."""
    if not analysis.contrasts or len(shown := leads[:_MOST_IN_MAP]) < 2:
        return []
    names = [measure.name for measure in analysis.responses.measures]
    layout = {
        "height": 200 + 18 * len(shown),
        "xaxis": _ticks(names, range(len(names)), tickangle=-40),
        "yaxis": _ticks(
            [lead.group.name for lead in shown], range(len(shown)), autorange="reversed"
        ),
    }
    blocks = [sections.heading("Where groups differ from their controls")]
    for place, q in enumerate(np.stack([lead.q for lead in shown], axis=1)):
        trace = {
            "type": "heatmap", "z": rounded(-np.log10(q)), "zmin": 0, "zmax": 3,
            "customdata": rounded(q), "text": np.where(q <= ALPHA, "•", "").tolist(),
            "texttemplate": "%{text}", "hovertemplate": "q = %{customdata}<extra></extra>",
            "colorscale": _BLUES, "xgap": 1, "ygap": 1,
            "colorbar": {"thickness": 10, "title": {"text": "−log10 q", "side": "right"}},
        }  # fmt: skip
        title, caption = (
            f"Evidence, around {pulses_called(analysis, place)}",
            f"Dots mark q ≤ {ALPHA}.",
        )
        blocks.append(sections.figure(title, [trace], layout, caption=caption))
    return blocks


def _branches(tree: np.ndarray) -> dict[str, Any]:
    """Return the lines of a tree whose leaves stand at 0, 1 and so on."""
    across, heights = np.argsort(leaves_list(tree)).tolist(), tree[:, 2].tolist()
    up = [0.0] * len(across) + heights
    x, y = [], []
    for (left, right), height in zip(tree[:, :2].astype(int), heights, strict=True):
        across.append((across[left] + across[right]) / 2)
        x += [across[left], across[left], across[right], across[right], None]
        y += [up[left], height, height, up[right], None]
    line = {"color": sections.CONTROL_COLOUR, "width": 1}
    return {"x": x, "y": y, "yaxis": "y2", "mode": "lines", "hoverinfo": "skip", "line": line}


def cluster_maps(analysis: Analysis, leads: list[Lead]) -> list[Block]:
    """Return the distances between groups under their tree, for each kind of pulse."""
    if len(analysis.groups) < 3:
        return []
    ranks = {lead.group: rank for rank, lead in enumerate(leads)}
    ranks |= {lead.contrast.control: ranks[lead.group] for lead in leads[::-1] if lead.contrast}
    chosen = np.argsort([ranks.get(group, len(leads)) for group in analysis.groups], kind="stable")
    blocks = []
    for place, whole in enumerate(analysis.distances):
        kept = chosen[~np.isnan(whole[chosen]).all(axis=1)][:_MOST_IN_MAP]
        kept = kept[np.isfinite(whole[np.ix_(kept, kept)]).sum(axis=1) > 1]
        if len(kept) < 3:
            continue
        matrix = whole[np.ix_(kept, kept)]
        condensed = squareform(np.nan_to_num(matrix, nan=1), checks=False)
        tree = linkage(condensed, "average", optimal_ordering=True)
        order, places = leaves_list(tree), range(len(kept))
        names = [analysis.groups[kept[each]].name for each in order]
        np.fill_diagonal(matrix, np.nan)  # its zeros would take up most of the colours
        cells = {
            "type": "heatmap", "z": rounded(matrix[np.ix_(order, order)]),
            "x": list(places), "y": list(places), "colorscale": _BLUES,
            "hovertemplate": "%{z} bits<extra></extra>",
            "colorbar": {"thickness": 10, "title": {"text": "Divergence (bits)", "side": "right"}},
        }  # fmt: skip
        layout = {
            "height": 300 + 14 * len(kept),
            "xaxis": _ticks(names, places, tickangle=-40, range=[-0.5, len(kept) - 0.5]),
            "yaxis": _ticks(names, places, domain=[0, 0.84], range=[len(kept) - 0.5, -0.5]),
            "yaxis2": {"domain": [0.85, 1], "visible": False},
        }
        caption = "The median divergence over the series. It is larger for groups of few worms."
        if len(kept) < len(whole):
            caption += f" {len(kept)} of {len(whole)} groups are shown."
        blocks.append(
            sections.figure(
                f"Distances, around {pulses_called(analysis, place)}",
                [cells, _branches(tree)],
                layout,
                caption=caption,
                width="half" if len(kept) <= 24 else "full",
            )
        )
    return [sections.heading("Which groups respond alike"), *blocks] if blocks else []
