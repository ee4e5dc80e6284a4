"""The report's section on which groups resemble each other."""

import math
from typing import Any

import numpy as np
import pandas as pd

from undula.analyses.network.graph import FEW_GROUPS
from undula.analyses.network.groups import NetworkTables
from undula.analyses.network.support import MERGING_MARGIN
from undula.features.plain_names import plain_name
from undula.model.figures import (
    DIVERGING,
    LEGEND_ABOVE,
    PALETTE,
    axis,
    colour_bar,
    group_colours,
    in_words,
    literal,
    measure_axis,
    pretty_unit,
)
from undula.model.wording import counted, some_of
from undula.report import sections
from undula.report.sections import Block, Section, packed
from undula.stats.multiple import ALPHA

_PROFILE_MEASUREMENTS = 24
_MAX_SCATTERS = 12
_MAX_DOTS = 400
_MAX_NAMED_CLUSTERS = 6
_UNCLUSTERED_COLOUR = "#C6CED6"
_DISTANCE_METHODS = {
    "mahalanobis": "Mahalanobis distances between group means used one pooled covariance, with its "
    "correlations shrunk towards zero (Schäfer and Strimmer 2005), and were corrected for the "
    "expected noise of the means.",
    "euclidean": "Euclidean distances between group means were corrected for their expected noise.",
    "pairwise": "Mahalanobis distances between group means used, for each pair, the weighted mean "
    "of its two covariances, each shrunk towards zero correlation (Schäfer and Strimmer 2005).",
}
_REFERENCES = (
    "Brown et al. (2013). A dictionary of behavioral motifs reveals clusters of genes affecting "
    "Caenorhabditis elegans locomotion. PNAS 110, 791–796.",
    "Frey and Dueck (2007). Clustering by passing messages between data points. Science 315, "
    "972–976.",
    "Monti et al. (2003). Consensus clustering. Machine Learning 52, 91–118.",
    "Schäfer and Strimmer (2005). A shrinkage approach to large-scale covariance matrix "
    "estimation and implications for functional genomics. Stat Appl Genet Mol Biol 4, 32.",
)
_MRMR = (
    "Peng, Long and Ding (2005). Feature selection based on mutual information. IEEE TPAMI 27, "
    "1226–1238."
)


def network_section(network: NetworkTables) -> Section:
    """Return the findings and methods of a network."""
    return Section(
        title=f"Which groups are alike, by {network.by}",
        label="Network",
        findings=_findings(network),
        methods=_methods(network),
        references=_REFERENCES if network.settings.random_measurements else [*_REFERENCES, _MRMR],
    )


def network_blocks(network: NetworkTables) -> list[Block]:
    """Return the network, heat maps of the distances and profiles, and the tests."""
    width: sections.Width = "half" if len(network.groups) <= 12 else "full"
    height = int(np.clip(200 + 16 * len(network.groups), 480, 820))
    return [
        _drawing(network),
        _distances(network, width, height),
        _profiles(network, width, height),
        *_cluster_blocks(network),
        *_set_blocks(network.sets),
        *_pair_blocks(network),
    ]


def _findings(network: NetworkTables) -> list[str]:
    groups = network.groups
    if len(groups) == 2:
        (one, other), distance = groups["group"], network.distances.iloc[0, 1]
        findings = [
            f"{one} and {other} lie at a distance of {distance:.3g}. Clusters need three groups "
            "or more."
        ]
    elif groups["assigned"].any():
        findings = _clusters_in_words(network)
    else:
        findings = [f"No cluster of the {len(groups):,} groups is supported: {_why_none(network)}."]
    sets = network.sets.dropna(subset="q")
    if len(sets):
        close = sets.loc[sets["q"] <= ALPHA, "set"].tolist()
        findings.append(
            f"Sets of genes that lie closer than chance (q ≤ {ALPHA}): {len(close)} of {len(sets)}"
            + (f", namely {some_of(close)}." if close else ".")
        )
    pairs = network.pairs.dropna(subset="q")
    if len(pairs):
        findings.append(
            "Pairs that differ beyond chance in their two most distinguishing measurements "
            f"(q ≤ {ALPHA}): {(pairs['q'] <= ALPHA).sum()} of the {len(pairs)} tested."
        )
        findings[-1] = f"{findings[-1]} {network.pair_choice}".strip()
    return findings


def _why_none(network: NetworkTables) -> str:
    if network.groups["replicates"].max() == 1:
        return "each has one replicate, which cannot be resampled"
    if not network.differ:
        return "they differ no more than shuffled replicates do"
    return f"none stay together in {network.settings.min_support:.0%} of the bootstraps"


def _clusters(network: NetworkTables) -> pd.DataFrame:
    """Return a row for each supported cluster, with its support and its members."""
    assigned = network.groups[network.groups["assigned"]]
    return assigned.groupby("cluster").agg(support=("support", "first"), members=("group", list))


def _clusters_in_words(network: NetworkTables) -> list[str]:
    groups, clusters, control = (
        network.groups.set_index("group"),
        _clusters(network),
        network.control,
    )
    text = (
        f"The bootstrap supports {counted(len(clusters), 'cluster')} among {len(groups):,} groups"
    )
    if len(clusters) <= _MAX_NAMED_CLUSTERS:
        named = (
            f"[{some_of(row.members, 6)}] ({row.support:.0%})" for row in clusters.itertuples()
        )
        text += f": {', '.join(named)}"
    findings = [f"{text}."]
    if unassigned := groups.index[~groups["assigned"]].tolist():
        findings[0] += f" Unassigned: {some_of(unassigned, 6)}."
    findings += _doubtful_split(network)
    if len(network.links):
        link = network.links.sort_values("distance").iloc[0]
        median = np.median(network.distances.to_numpy()[np.triu_indices(len(groups), 1)])
        findings.append(
            f"The most alike of the linked groups are {link['group_a']} and {link['group_b']}, at "
            f"a distance of {link['distance']:.3g} where the median is {median:.3g}."
        )
    if control in unassigned:
        findings.append(f"The control, {control}, is in no supported cluster.")
    elif control is not None:
        members = groups.index[groups["cluster"] == groups["cluster"][control]].drop(control)
        findings.append(f"The control, {control}, clusters with {some_of(members.tolist())}.")
    return findings


def _doubtful_split(network: NetworkTables) -> list[str]:
    """Return a sentence on the two clusters that are most often together, if they usually are."""
    clusters = network.groups.query("assigned").set_index("group")["cluster"]
    between = network.frequencies.groupby(clusters).mean().T.groupby(clusters).mean().to_numpy()
    between = np.triu(between, 1)
    if between.max() <= 0.5:
        return []
    one, other = np.unravel_index(between.argmax(), between.shape)
    return [
        f"Clusters {one + 1} and {other + 1} may be one: they are together in "
        f"{between.max():.0%} of the bootstraps."
    ]


def _cluster_blocks(network: NetworkTables) -> list[Block]:
    clusters = _clusters(network).reset_index()
    if clusters.empty:
        return []
    table = clusters.assign(
        support=100 * clusters["support"],
        size=clusters["members"].map(len),
        members=clusters["members"].map(", ".join),
    )
    columns = {
        "cluster": "Cluster",
        "support": "Support (%)",
        "size": "Groups",
        "members": "Members",
    }
    return [
        sections.heading("Supported clusters"),
        sections.paragraph(
            "Support is how often two members are in one cluster when the replicates are "
            "resampled. Other measurements may give other clusters.",
            quiet=True,
        ),
        sections.frame_table(table, columns),
    ]


def _distances(network: NetworkTables, width: sections.Width, height: int) -> Block:
    upper = network.distances.to_numpy()[np.triu_indices(len(network.groups), 1)]
    largest = float(upper.max()) or 1.0
    kind = "Euclidean" if network.settings.distance == "euclidean" else "Mahalanobis"
    content = {
        "names": network.groups["group"].tolist(),
        "largest": largest,
        "distances": packed(np.rint(upper / largest * 65535), "<u2"),
        "unit": f"{kind} distance (SD)",
        "height": height,
    }
    title = "Distances between groups"
    caption = "Darker is more alike. Groups are in the order of their clusters. Drag to zoom."
    return sections.widget("network", title, content, caption=caption, width=width)


def _drawing(network: NetworkTables) -> Block:
    """Return the interactive network. Its script reads the distances from the heat map."""
    groups, links, names = network.groups, network.links, network.distances.index
    control, bootstraps = network.control, network.settings.bootstraps
    ends = [names.get_indexer(links[end]) for end in ("group_a", "group_b")]
    counts = np.rint(links["frequency"].to_numpy(float) * bootstraps)
    is_exemplar = (groups["assigned"] & (groups["group"] == groups["exemplar"])).to_numpy()
    content = {
        "names": names.tolist(),
        "x": groups["x"].tolist(),
        "y": groups["y"].tolist(),
        "colours": cluster_colours(groups),
        "about": [
            f"{counted(row.replicates, 'replicate')}, {counted(row.links, 'link')}. "
            + (
                f"Cluster {row.cluster}, around {row.exemplar}, with {row.support:.0%} support."
                if row.assigned
                else "Unassigned: it is in no supported cluster."
            )
            for row in groups.itertuples()
        ],
        "control": None if control is None else names.get_loc(control),
        "priority": np.lexsort((~is_exemplar, names != control)),
        "links": packed(np.column_stack([*ends, counts]), "<u2"),
        "bootstraps": bootstraps,
        "sets": [
            {"name": name, "members": names.get_indexer(members)}
            for name, members in network.set_members.items()
        ],
    }
    caption = (
        f"A line joins groups that cluster together in at least {network.settings.min_support:.0%} "
        "of the bootstraps. Colour shows a supported cluster, pale grey an unassigned group, and a "
        "black ring any control. Positions only approximate the distances. Drag to move; "
        "double-click, or scroll with Ctrl, to zoom."
    )
    return sections.widget("network", "Network", content, caption=caption)


def cluster_colours(groups: pd.DataFrame) -> list[str]:
    """Return each group's colour. Colours repeat, but in clusters that are far apart."""
    centres = (groups["x"] + 1j * groups["y"]).groupby(groups["cluster"]).agg(["mean", "size"])
    used: dict[str, list[complex]] = {colour: [] for colour in PALETTE}
    colours = {}
    for cluster, centre in centres.loc[centres["size"] > 1, "mean"].items():
        gaps = [
            min((abs(centre - other) for other in used[colour]), default=9) for colour in PALETTE
        ]
        colours[cluster] = PALETTE[int(np.argmax(gaps))]
        used[colours[cluster]].append(centre)
    return [colours.get(cluster, _UNCLUSTERED_COLOUR) for cluster in groups["cluster"]]


def _profiles(network: NetworkTables, width: sections.Width, height: int) -> Block:
    # mRMR also ranks weak measurements high, just because they are unlike the others.
    best = network.profiles.iloc[:, : 4 * _PROFILE_MEASUREMENTS]
    shown = best[best.var().nlargest(_PROFILE_MEASUREMENTS).index]
    limit = float(np.clip(np.abs(shown.to_numpy()).max(), 1, 3))
    trace = {
        "type": "heatmap",
        "x": [literal(name) for name in shown.index],
        "y": [literal(name) for name in shown.columns],
        "z": shown.to_numpy().T.round(2),
        "zmin": -limit,
        "zmax": limit,
        "colorscale": DIVERGING,
        "colorbar": colour_bar("Group mean (z-score)"),
        "hovertemplate": "%{x}<br>%{y}<br>%{z} SD from the mean of all<extra></extra>",
    }
    layout = {
        "height": min(height, 600),
        "xaxis": axis("", type="category"),
        "yaxis": axis("", type="category", autorange="reversed", dtick=1),
    }
    why = "chosen for telling groups apart without repeating each other"
    if network.settings.random_measurements:
        why = "which were drawn at random"
    caption = (
        f"{shown.shape[1]} of the {network.profiles.shape[1]:,} measurements behind the "
        f"distances, {why}."
    )
    return sections.figure("Group profiles", [trace], layout, caption=caption, width=width)


def _set_blocks(sets: pd.DataFrame) -> list[Block]:
    if sets.empty:
        return []
    columns = {
        "set": "Set",
        "groups": "Groups",
        "mean_distance": "Mean distance",
        "chance_distance": "Of all pairs",
        "mean_steps": "Links apart",
        "chance_steps": "Of all connected pairs",
        "p": "p",
        "q": "q",
    }
    return [
        sections.heading("Do sets of genes lie closer than chance?"),
        sections.paragraph(
            "p is the fraction of random sets of as many groups whose mean distance is as small. "
            "Groups that all behave like the wild type are also close, without sharing a function.",
            quiet=True,
        ),
        sections.frame_table(sets, columns),
    ]


def _pair_blocks(network: NetworkTables) -> list[Block]:
    if network.pairs.empty:
        return []
    columns = {
        "group_a": "Group",
        "group_b": "Against",
        "measurement_1": "First measurement",
        "measurement_2": "Second measurement",
        "t2": "T²",
        "p": "p",
        "q": "q",
        "shuffled": "Shuffled",
    }
    shown = zip(network.pairs.itertuples(), network.pair_values[:_MAX_SCATTERS], strict=False)
    return [
        sections.heading("What best tells two groups apart?"),
        sections.paragraph(
            "The two measurements were chosen because they separate the groups, so even noise "
            "looks separated here. Trust p, which repeats the choice in every shuffle. "
            "For other groups, give --pair.",
            quiet=True,
        ),
        sections.frame_table(network.pairs, columns),
        *(_scatter(network, pair, values) for pair, values in shown),
    ]


def _scatter(network: NetworkTables, pair: Any, values: pd.DataFrame) -> Block:
    traces = []
    colours = group_colours(network.groups["group"], shown=[pair.group_a, pair.group_b])
    for name, symbol in (pair.group_a, "circle"), (pair.group_b, "diamond"):
        replicates = values[values["group"] == name]
        dots = replicates.iloc[:: math.ceil(len(replicates) / _MAX_DOTS)]
        traces.append(
            {
                "name": literal(f"{name} (n = {len(replicates):,})"),
                "x": dots["x"].to_numpy(np.float32),
                "y": dots["y"].to_numpy(np.float32),
                "text": [literal(title) for title in dots["replicate"]],
                "mode": "markers",
                "marker": {"color": colours[name], "symbol": symbol, "size": 8, "opacity": 0.8},
                "hovertemplate": "%{text}<br>%{x:.4~g}, %{y:.4~g}<extra></extra>",
            }
        )
    layout: dict[str, Any] = {"height": 380} | LEGEND_ABOVE
    for key, name in ("xaxis", pair.measurement_1), ("yaxis", pair.measurement_2):
        layout[key] = measure_axis(
            in_words(plain_name(name)), pretty_unit(network.units[name]), zeroline=False
        )
    caption = f"p = {pair.p:.2g}, q = {pair.q:.2g}, shuffled {pair.shuffled}."
    if np.isnan(pair.p):
        caption = "Too few independent replicates for a test."
    if len(values) > _MAX_DOTS:
        caption += f" At most {_MAX_DOTS} replicates of a group are drawn."
    return sections.figure(f"{pair.group_a} and {pair.group_b}", traces, layout, caption=caption)


def _methods(network: NetworkTables) -> str:
    settings = network.settings
    chosen = "drawn at random" if settings.random_measurements else "by mRMR; Peng et al. 2005"
    sentences = [
        f"Following Brown et al. (2013), groups were compared on {network.profiles.shape[1]:,} "
        f"z-scored measurements (at most {settings.max_measurements:,}, {chosen}).",
        *(note.replace("`", "") for note in network.design_notes),
        _DISTANCE_METHODS[settings.distance],
        "Groups were clustered by affinity propagation (Frey and Dueck 2007) on inverse distance, "
        f"with the median as preference, in {settings.bootstraps} bootstraps of the replicates "
        f"within groups (seed {settings.seed}). Clusters were reported if the groups differed in a "
        f"permutation test on all measurements (PERMANOVA, p ≤ {ALPHA}), and their members were "
        f"together in at least {100 * settings.min_support:g}% of the bootstraps (average "
        "linkage; Monti et al. 2003). Clusters that were together in "
        f"{100 * (settings.min_support - MERGING_MARGIN):g}% were merged. Pairs of members that "
        f"were together in {100 * settings.min_support:g}% became links.",
    ]
    if len(network.groups) > FEW_GROUPS:
        sentences.append(f"Links were limited to {100 * settings.link_share:g}% of all pairs.")
    if len(network.sets):
        sentences.append(
            "The mean distance within a set of genes was compared with that of random sets."
        )
    if len(network.pairs):
        sentences.append(
            "The two most distinguishing measurements of a pair were tested by Hotelling's T² with "
            f"up to {settings.shuffles:,} shuffles, choosing them again in each; p-values were "
            "corrected by the Benjamini–Hochberg procedure."
        )
    return " ".join(sentences)
