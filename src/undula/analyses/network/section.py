"""The report's section on which groups resemble each other."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from undula.analyses.network.bootstrap import FEW_GROUPS
from undula.analyses.network.result import PhenotypeNetwork
from undula.model.figures import DIVERGING, group_colours, pretty_unit
from undula.model.wording import counted, some_of
from undula.report import sections
from undula.report.sections import PALETTE, Block, Section, axis, literal, packed

if TYPE_CHECKING:
    import pandas as pd

_PROFILE_MEASUREMENTS = 24
_MOST_SCATTERS = 12
_MOST_DOTS = 400
_ALONE = "#C6CED6"
_DISTANCES = {
    "mahalanobis": (
        "Mahalanobis distance",
        "Mahalanobis distances between group means used one pooled covariance, its correlations "
        "shrunk towards zero (Schäfer and Strimmer 2005), less the expected noise of the means.",
    ),
    "euclidean": (
        "Euclidean distance",
        "Distances between group means were Euclidean, less the expected noise of the means.",
    ),
    "pairwise": (
        "Mahalanobis distance",
        "Mahalanobis distances between group means used, for each pair, the weighted mean of its "
        "two covariances, each shrunk towards zero correlation (Schäfer and Strimmer 2005).",
    ),
}
_REFERENCES = (
    "Brown et al. (2013). A dictionary of behavioral motifs reveals clusters of genes affecting "
    "Caenorhabditis elegans locomotion. PNAS 110, 791–796.",
    "Frey and Dueck (2007). Clustering by passing messages between data points. Science 315, "
    "972–976.",
    "Schäfer and Strimmer (2005). A shrinkage approach to large-scale covariance matrix "
    "estimation and implications for functional genomics. Stat Appl Genet Mol Biol 4, 32.",
)
_MRMR = (
    "Peng, Long and Ding (2005). Feature selection based on mutual information. IEEE TPAMI 27, "
    "1226–1238."
)


def network_section(network: PhenotypeNetwork) -> Section:
    """Return the findings, figures and methods of a phenotype network."""
    unit = f"{_DISTANCES[network.settings.distance][0]} (SD)"
    width: sections.Width = "half" if len(network.groups) <= 12 else "full"
    height = int(np.clip(200 + 16 * len(network.groups), 480, 820))
    blocks = [
        sections.widget("network", "Network", _drawing(network), caption=_how_to_read(network)),
        sections.widget(
            "network",
            "Distances between groups",
            _distances(network) | {"unit": unit, "height": height},
            caption="Dark is alike. Groups are in the order of their clusters. Drag to zoom.",
            width=width,
        ),
        _profiles(network, width, height),
        *_set_blocks(network),
        *_pair_blocks(network),
    ]
    return Section(
        name="network",
        title=f"Which groups are alike, by {network.settings.by}",
        findings=_findings(network),
        doubts=network.doubts,
        blocks=blocks,
        methods=_methods(network),
        references=[*_REFERENCES, *[_MRMR] * (not network.settings.random_measurements)],
    )


def _findings(network: PhenotypeNetwork) -> list[str]:
    groups, control = network.groups, network.settings.control
    nearest = groups.loc[groups["nearest_distance"].idxmin()]
    one, other = nearest["group"], nearest["nearest"]
    distance = f"at a distance of {nearest['nearest_distance']:.3g}"
    if len(groups) == 2:
        said = [f"{one} and {other} lie {distance}. Clusters need three groups or more."]
    else:
        median = np.median(network.distances.to_numpy()[np.triu_indices(len(groups), 1)])
        said = [
            f"The most alike of {len(groups):,} groups are {one} and {other}, {distance} where the "
            f"median is {median:.3g}. They cluster together in "
            f"{network.frequencies.loc[one, other]:.0%} of the bootstraps.",
            _clusters_in_words(network),
        ]
        if control is not None:
            ranked = network.distances[control].drop(control).sort_values().index
            said.append(f"Most like {control} is {ranked[0]}, and least like it {ranked[-1]}.")
    sets = network.sets.dropna(subset="q")
    if len(sets):
        close = sets.loc[sets["q"] <= 0.05, "set"].tolist()
        said.append(
            f"Sets of genes that lie closer than chance (q ≤ 0.05): {len(close)} of {len(sets)}"
            + (f", namely {some_of(close)}." if close else ".")
        )
    pairs = network.pairs.dropna(subset="q")
    if len(pairs):
        said.append(
            "Pairs that differ beyond chance in their two most distinguishing measurements "
            f"(q ≤ 0.05): {(pairs['q'] <= 0.05).sum()} of the {len(pairs)} tested."
        )
    return said


def _clusters_in_words(network: PhenotypeNetwork) -> str:
    clusters = network.groups.groupby("cluster")["group"].agg(list)
    said = f"The groups fall into {counted(len(clusters), 'cluster')}"
    if len(clusters) <= 6:
        said += ": " + ", ".join(f"[{some_of(members, 6)}]" for members in clusters)
    said += f". The network has {counted(len(network.links), 'link')}"
    if len(network.links) > 2:
        said += f" and a modularity of {network.modularity:.2f} (0 is one tangle, 1 is islands)"
    return f"{said}."


def _how_to_read(network: PhenotypeNetwork) -> str:
    return (
        "A line joins groups that cluster together when their replicates are resampled; the darker "
        "it is, the more often. Colour is the cluster, and pale grey a group alone"
        + ("; the control has a black ring" if network.settings.control else "")
        + ". Places only approximate distances. Drag to move; double-click, or scroll with Ctrl, "
        "to zoom."
    )


def _distances(network: PhenotypeNetwork) -> dict[str, Any]:
    upper = network.distances.to_numpy()[np.triu_indices(len(network.groups), 1)]
    largest = float(upper.max()) or 1.0
    levels = packed(np.rint(upper / largest * 65535), "<u2")
    return {"names": network.groups["group"].tolist(), "largest": largest, "distances": levels}


def _drawing(network: PhenotypeNetwork) -> dict[str, Any]:
    """Return the network widget's content. It reads the distances from the heat map's."""
    groups, links, names = network.groups, network.links, network.distances.index
    control, bootstraps = network.settings.control, network.settings.bootstraps
    ends = [names.get_indexer(links[end]) for end in ("group_a", "group_b")]
    counts = np.rint(links["frequency"].to_numpy(float) * bootstraps)
    sizes = groups.groupby("cluster")["group"].transform("size")
    is_exemplar = (groups["group"] == groups["exemplar"]).to_numpy()
    return {
        "names": names.tolist(),
        "x": groups["x"].round(4).tolist(),
        "y": groups["y"].round(4).tolist(),
        "colours": _cluster_colours(groups),
        "about": [
            f"{counted(row.replicates, 'replicate')}, {counted(row.links, 'link')}. "
            + (f"Cluster {row.cluster}, around {row.exemplar}." if size > 1 else "Clusters alone.")
            for row, size in zip(groups.itertuples(), sizes, strict=True)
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


def _cluster_colours(groups: pd.DataFrame) -> list[str]:
    """Give each cluster the colour that is in use farthest away, since colours must repeat."""
    middles = (groups["x"] + 1j * groups["y"]).groupby(groups["cluster"]).agg(["mean", "size"])
    used: dict[str, list[complex]] = {colour: [] for colour in PALETTE}
    colours = {}
    for cluster, middle in middles.loc[middles["size"] > 1, "mean"].items():
        room = [min((abs(middle - at) for at in used[each]), default=9) for each in PALETTE]
        colours[cluster] = PALETTE[int(np.argmax(room))]
        used[colours[cluster]].append(middle)
    return [colours.get(cluster, _ALONE) for cluster in groups["cluster"]]


def _profiles(network: PhenotypeNetwork, width: sections.Width, height: int) -> Block:
    # mRMR also ranks weak measurements high, merely for being unlike the others.
    best = network.profiles.iloc[:, : 4 * _PROFILE_MEASUREMENTS]
    shown = best[best.var().nlargest(_PROFILE_MEASUREMENTS).index]
    reach = float(np.clip(np.abs(shown.to_numpy()).max(), 1, 3))
    trace = {
        "type": "heatmap",
        "x": [literal(name) for name in shown.index],
        "y": [literal(name) for name in shown.columns],
        "z": shown.to_numpy().T.round(2),
        "zmin": -reach,
        "zmax": reach,
        "colorscale": DIVERGING,
        "colorbar": {
            "title": {"text": "Group mean (z-score)", "side": "right"},
            "thickness": 10,
            "outlinewidth": 0,
        },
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


def _set_blocks(network: PhenotypeNetwork) -> list[Block]:
    if network.sets.empty:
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
            "p is the share of random sets of as many groups whose mean distance is as small. "
            "Groups that all behave like the wild type are close too, for no shared function.",
            quiet=True,
        ),
        _table(network.sets, columns),
    ]


def _table(frame: pd.DataFrame, titles: dict[str, str]) -> Block:
    return sections.table(list(titles.values()), frame[list(titles)].astype(object).values.tolist())


def _pair_blocks(network: PhenotypeNetwork) -> list[Block]:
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
    shown = zip(network.pairs.itertuples(), network.pair_values[:_MOST_SCATTERS], strict=False)
    return [
        sections.heading("What best tells two groups apart?"),
        sections.paragraph(
            "The two measurements were chosen because they separate the groups, so even noise "
            "looks separated here. Trust p, which repeats the choice in every shuffle. "
            "For other groups, give --pair.",
            quiet=True,
        ),
        _table(network.pairs, columns),
        *(_scatter(network, pair, values) for pair, values in shown),
    ]


def _scatter(network: PhenotypeNetwork, pair: Any, values: pd.DataFrame) -> Block:
    traces, tested = [], [*network.pairs["group_a"], *network.pairs["group_b"]]
    colours = group_colours(tested, network.settings.control)
    for name, symbol in (pair.group_a, "circle"), (pair.group_b, "diamond"):
        own = values[values["group"] == name]
        dots = own.iloc[:: -(-len(own) // _MOST_DOTS)]
        traces.append(
            {
                "name": literal(f"{name} (n = {len(own):,})"),
                "x": dots["x"].to_numpy(np.float32),
                "y": dots["y"].to_numpy(np.float32),
                "text": [literal(text) for text in dots["replicate"]],
                "mode": "markers",
                "marker": {"color": colours[name], "symbol": symbol, "size": 8, "opacity": 0.8},
                "hovertemplate": "%{text}<br>%{x:.4~g}, %{y:.4~g}<extra></extra>",
            }
        )

    def titled(name: str) -> dict[str, Any]:
        unit = pretty_unit(network.units.get(name, ""))
        return axis(name if unit in ("", "1") else f"{name} ({unit})", zeroline=False)

    layout = {
        "height": 380,
        "showlegend": True,
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"},
        "xaxis": titled(pair.measurement_1),
        "yaxis": titled(pair.measurement_2),
    }
    caption = f"p = {pair.p:.2g}, q = {pair.q:.2g}, shuffled {pair.shuffled}."
    if np.isnan(pair.p):
        caption = "Too few independent replicates for a test."
    if len(values) > _MOST_DOTS:
        caption += f" At most {_MOST_DOTS} replicates of a group are drawn."
    return sections.figure(f"{pair.group_a} and {pair.group_b}", traces, layout, caption=caption)


def _methods(network: PhenotypeNetwork) -> str:
    settings = network.settings
    few = ", or up to 1.5 per group if together in half," * (len(network.groups) <= FEW_GROUPS)
    chosen = "drawn at random" if settings.random_measurements else "by mRMR; Peng et al. 2005"
    sentences = [
        f"Groups were related after Brown et al. (2013), on {network.profiles.shape[1]:,} z-scored "
        f"measurements (at most {settings.max_measurements:,}, {chosen}).",
        *network.handling,
        _DISTANCES[settings.distance][1],
        "Groups were clustered by affinity propagation (Frey and Dueck 2007) on inverse distance, "
        f"with the median as preference, in {settings.bootstraps} bootstraps of the replicates "
        f"within groups (seed {settings.seed}). The {100 * settings.link_share:g}% of pairs most "
        f"often clustered together{few} became links; modularity is that of Louvain communities.",
    ]
    if len(network.sets):
        sentences.append("The mean distance within a set of genes was compared with random sets'.")
    if len(network.pairs):
        sentences.append(
            "The two most distinguishing measurements of a pair were tested by Hotelling's T² with "
            f"up to {settings.shuffles:,} shuffles, choosing them again in each; q is by "
            "Benjamini and Hochberg."
        )
    return " ".join(sentences)
