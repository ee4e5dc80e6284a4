"""The report's section on how the groups differ from the control."""

from collections.abc import Sequence

import numpy as np

from undula.analyses.compare.figures import MOST_BOXED, Drawing, Replicates, telling_features
from undula.analyses.compare.findings import Account
from undula.report.methods import FEATURES_PAPER
from undula.report.sections import (
    Block,
    Section,
    heading,
    lead,
    paragraph,
    reading_blocks,
    table,
)

_MOST_HITS = 8
_MOST_LISTED = 50
_REFERENCES = (
    "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and "
    "powerful approach to multiple testing. J. R. Stat. Soc. B 57: 289–300.",
    FEATURES_PAPER,
)


def comparison_section(
    account: Account,
    replicates: Replicates,
    *,
    key_features: Sequence[str],
    notes: Sequence[str],
    doubts: Sequence[str],
) -> Section:
    """Return findings, box plots, a clustered heat map and principal components."""
    drawing = Drawing(account, replicates)
    blocks = [paragraph(" ".join(account.design())), *_ranked_table(account)]
    legend = (
        "Each dot is an independent replicate; boxes show the median and quartiles. A star marks "
        "a significant difference from the control. Dots are not corrected for the day."
        + f" Only the first {MOST_BOXED} groups are drawn."
        * (len(account.ranked) > MOST_BOXED)
    )
    hits, boxed = _top_hits(account), []
    if hits:
        # Each group's clearest difference comes before any group's second.
        ranks = [sum(at == place for at, _ in hits[:row]) for row, (place, _) in enumerate(hits)]
        boxed = list(dict.fromkeys(hits[row][1] for row in np.argsort(ranks, kind="stable")))
        boxes = [*map(drawing.boxes, boxed)]
        leading = 4 if boxes[0]["width"] == "quarter" else 2
        blocks += [heading("The clearest differences"), _hit_table(account, hits)]
        blocks += [*(lead(each, legend) for each in boxes[:leading]), *boxes[leading:]]
    if key := [at for name in key_features if (at := account.features.index(name)) not in boxed]:
        title = "Tierpsy-8" if len(key) == len(key_features) else "The rest of Tierpsy-8"
        blocks += [heading(title), *map(drawing.boxes, key)]
    elif not hits:
        blocks += [heading("The largest differences, none of them significant")]
        blocks += map(drawing.boxes, telling_features(account, 4))
    blocks += [
        paragraph(legend, quiet=True),
        heading("All features together"),
        *drawing.components(),
        *drawing.heat_map(),
        *reading_blocks(notes),
    ]
    return Section(
        name="compare",
        title=f"Comparison with {account.control}",
        findings=account.findings(),
        doubts=doubts,
        blocks=[block for block in blocks if block.get("text", True)],
        methods=account.methods(),
        references=_REFERENCES,
    )


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _ranked_table(account: Account) -> list[Block]:
    overall = account.overall
    rows = [
        [
            account.found.contrasts[place].name,
            *account.sizes(place),
            int(account.hit_counts[place]),
            _number(overall.distance[place]),
            _number(overall.q[place]),
        ]
        for place in account.ranked[:_MOST_LISTED]
    ]
    columns = [account.by, "replicates", "controls", "features that differ", "distance", "its q"]
    advice = (
        "The distance is between whole profiles, as a multiple of what shuffling gives: 1 is "
        "chance. Every group is in tables/hits.csv, and every test in tables/comparisons.csv."
    )
    return [table(columns, rows), paragraph(advice, quiet=True)] if rows else []


def _top_hits(account: Account) -> list[tuple[int, int]]:
    places = [at for at in (*account.ranked[:4], *account.trends[:2]) if account.hit_counts[at]]
    each = max(_MOST_HITS // max(len(places), 1), 1)
    return [(place, feature) for place in places for feature in account.top_features(place, each)]


def _hit_table(account: Account, hits: list[tuple[int, int]]) -> Block:
    rows = []
    for place, feature in hits:
        contrast, name = account.found.contrasts[place], account.features[feature]
        effect, low, high = account.found.measures[place, :3, feature]
        rows.append(
            [
                contrast.name or "all",
                name,
                account.change(place, feature) + f" with {contrast.over}" * bool(contrast.over),
                f"{effect:.1f} ({low:.1f} to {high:.1f})" if np.isfinite(effect) else "–",
                _number(account.found.q[place, feature]),
            ]
        )
    return table([account.by, "feature", "change", "effect (95% interval)", "q"], rows)
