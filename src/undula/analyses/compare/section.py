"""The report's section on how the groups differ from the control."""

from collections.abc import Sequence

import numpy as np

from undula.analyses.compare.figures import Drawing, Replicates, clearest_features
from undula.analyses.compare.findings import Summary
from undula.report.methods import FEATURES_PAPER
from undula.report.sections import Block, heading, lead, paragraph, table

_MAX_HITS = 10
_MAX_LISTED = 50
REFERENCES = (
    "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and "
    "powerful approach to multiple testing. J. R. Stat. Soc. B 57: 289–300.",
    FEATURES_PAPER,
)


def comparison_blocks(
    summary: Summary, replicates: Replicates, key_features: Sequence[str]
) -> list[Block]:
    """Return tables, box plots, principal components and a clustered heat map."""
    drawing = Drawing(summary, replicates)
    blocks = [paragraph(" ".join(summary.design())), *_ranked_table(summary)]
    legend = drawing.legend
    hits, boxed = _top_hits(summary), []
    if hits:
        # Each group's clearest difference comes before any group's second.
        ranks = [sum(i == index for i, _ in hits[:row]) for row, (index, _) in enumerate(hits)]
        boxed = list(dict.fromkeys(hits[row][1] for row in np.argsort(ranks, kind="stable")))
        boxes = [*map(drawing.boxes, boxed)]
        leading = 4 if boxes[0]["width"] == "quarter" else 2
        blocks += [heading("The clearest differences"), _hit_table(summary, hits)]
        blocks += [*(lead(each, legend) for each in boxes[:leading]), *boxes[leading:]]
    if key := [i for name in key_features if (i := summary.features.index(name)) not in boxed]:
        title = "Tierpsy-8" if len(key) == len(key_features) else "The rest of Tierpsy-8"
        blocks += [heading(title), *map(drawing.boxes, key)]
    elif not hits:
        blocks += [heading("The largest differences, none of them significant")]
        blocks += map(drawing.boxes, clearest_features(summary, 4))
    blocks += [
        paragraph(legend, quiet=True),
        heading("All features together"),
        *drawing.components(),
        *drawing.heat_map(),
    ]
    return [block for block in blocks if block.get("text", True)]


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _ranked_table(summary: Summary) -> list[Block]:
    overall = summary.overall
    rows = [
        [
            summary.differences.contrasts[index].name,
            *summary.sizes(index),
            int(summary.hit_counts[index]),
            _number(overall.distance[index]),
            _number(overall.q[index]),
        ]
        for index in summary.ranked[:_MAX_LISTED]
    ]
    columns = [summary.by, "replicates", "controls", "features that differ", "distance", "its q"]
    advice = (
        "The distance is between whole profiles, as a multiple of what shuffling gives: 1 is "
        f"chance. Every group is in tables/{summary.prefix}hits.csv, and every test in "
        f"tables/{summary.prefix}comparisons.csv."
    )
    return [table(columns, rows), paragraph(advice, quiet=True)] if rows else []


def _top_hits(summary: Summary) -> list[tuple[int, int]]:
    indices = [i for i in (*summary.ranked[:4], *summary.trends[:2]) if summary.hit_counts[i]]
    each = max(_MAX_HITS // max(len(indices), 1), 1)
    return [(index, feature) for index in indices for feature in summary.top_features(index, each)]


def _hit_table(summary: Summary, hits: list[tuple[int, int]]) -> Block:
    rows: list[list[str | float]] = []
    for index, feature in hits:
        contrast, change = summary.differences.contrasts[index], summary.change(index, feature)
        measure = change.measure
        difference = measure.amount(change.difference)
        if contrast.over:
            size = f"{'rises' if change.difference > 0 else 'falls'} with {contrast.over}"
            means, difference = ["–", "–"], f"{difference} a level"
        else:
            size, means = change.size(), [*map(measure.amount, (change.mean, change.control_mean))]
        difference += measure.interval(change.low, change.high)
        rows.append([contrast.name or "all", measure.name, size, *means, difference, change.q])
    return table([summary.by, "feature", "change", "mean", "control", "difference", "q"], rows)
