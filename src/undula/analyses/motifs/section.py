"""The report's section on motifs: motifs as moving worms, the profiles and the eigenworms."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from undula.analyses.motifs.options import MotifOptions
from undula.analyses.motifs.profiles import MotifProfiles
from undula.model.figures import (
    INK,
    LEGEND_ABOVE,
    PALETTE,
    axis,
    group_colours,
    literal,
    made_distinct,
)
from undula.model.group_charts import has_long_names
from undula.model.wording import counted
from undula.motifs import Matcher, amplitudes_of
from undula.motifs.types import CHANNELS, STEP_S, Dictionary
from undula.report import sections
from undula.report.sections import Block, Section
from undula.stats.cleaning import clean

Groups = Mapping[str, list[int]]
"""The rows of each group."""

_MAX_MOTIFS, _MAX_COLOURED_GROUPS, _MAX_MATCHES, _MAX_PAIRS = 9, 6, 20, 4
_MAX_GROUPS, _MAX_COLUMNS = 40, 150
_REFERENCES = (
    "Brown AEX, Yemini EI, Grundy LJ, Jucikas T, Schafer WR (2013). A dictionary of behavioral "
    "motifs reveals clusters of genes affecting Caenorhabditis elegans locomotion. PNAS 110:791.",
)


def motif_section(found: MotifProfiles, options: MotifOptions) -> Section:
    """Return the section without its figures."""
    return Section(
        title="Behavioural motifs",
        findings=list(_findings(found)),
        methods=_methods(found.dictionary, options.seed),
        references=_REFERENCES,
    )


def _mean_and_error(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of each column's known values, and its standard error."""
    count = np.isfinite(values).sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.nansum(values, axis=0, dtype=float) / count
        return mean, np.sqrt(np.nansum((values - mean) ** 2, axis=0) / (count * (count - 1)))


def _mean(values: np.ndarray) -> np.ndarray:
    return _mean_and_error(values)[0]


def _contents(dictionary: Dictionary) -> str:
    low, high = (f"{dictionary.lengths[end] * STEP_S:g}" for end in (0, -1))
    noun = counted(len(dictionary), "random clip" if dictionary.is_random else "motif")
    return f"{noun} of {low} s" if low == high else f"{noun} of {low} to {high} s"


def _findings(found: MotifProfiles) -> Iterator[str]:
    dictionary, captured = found.dictionary, _mean(found.fit[0])[-1]
    yield (
        f"The profiles compare {counted(len(found.replicates), 'replicate')} with "
        f"{_contents(dictionary)}. Four eigenworms ({dictionary.origin}) capture {captured:.0%} of "
        "the variance in posture."
    )
    if found.most_telling:
        index = dictionary.names.index(found.most_telling[0])
        means = pd.Series(
            {name: _mean(found.distances[rows, index]) for name, rows in found.groups.items()}
        )
        yield (
            f"The groups differ most in {found.most_telling[0]} "
            f"({dictionary.motifs[index].duration_s:g} s): {means.idxmin()} matches it most "
            f"closely, and {means.idxmax()} least. It was chosen for that, so this is not a test."
        )


def _methods(dictionary: Dictionary, seed: int) -> str:
    spans = sorted({round(span * STEP_S, 1) for span in dictionary.spans.values()})
    where = "in the whole recording"
    if spans:
        size = f"{spans[0]:g}" + (f" to {spans[-1]:g}" if len(spans) > 1 else "")
        where = f"in each {size} s of a recording, averaged over these spans"
    choice = "They were drawn at random."
    if not dictionary.is_random:
        choice = (
            "Each is the closest pair of windows in a stretch of recording (Brown et al. 2013). "
            "For each length, the closest 80 % were kept, and of those the 20 % with the highest "
            "variance, but at least five."
        )
    mirrors = "" if dictionary.sided else " Mirror images counted as matches."
    return (
        f"Midlines were sampled every {STEP_S} s as 48 tangent angles, and projected on four "
        f"eigenworms ({dictionary.origin}). Gaps over 0.5 s were not matched. The dictionary has "
        f"{_contents(dictionary)}. {choice} The random seed was {seed}. A replicate's distance to "
        f"a motif is the root mean square difference from its best match {where}. The two "
        f"occurrences that defined a motif were left out.{mirrors}"
    )


def motif_blocks(found: MotifProfiles, pairs: pd.DataFrame) -> Iterator[Block]:
    """Yield the section's figures. `pairs` is the network's table of that name, or is empty."""
    dictionary, distances = found.dictionary, found.distances
    noun = "group" if found.groups else "replicate"
    groups = found.groups or {
        each.name: [row] for row, each in enumerate(found.replicates) if each.summary.samples
    }
    # Without groups to distinguish, the motif of each length that varies most is shown.
    first_of_length = np.unique([len(motif) for motif in dictionary.motifs], return_index=True)[1]
    shown = [*map(dictionary.names.index, found.most_telling)]
    shown = shown or first_of_length[:_MAX_MOTIFS].tolist()
    scores = np.full(distances.shape, np.nan, np.float32)
    cleaned, columns = clean(distances, max_missing=1)
    scores[:, columns] = np.where(np.isnan(distances[:, columns]), np.nan, cleaned)

    def control_and_outliers_first(name: str) -> tuple[bool, float]:
        mean_scores = np.nan_to_num(scores[np.ix_(groups[name], shown)]).mean(axis=0)
        return name != found.control, -np.square(mean_scores).sum()

    ranked = sorted(groups, key=control_and_outliers_first)
    drawn = {name: rows for name, rows in groups.items() if name in ranked[:_MAX_COLOURED_GROUPS]}
    groups = {name: groups[name] for name in ranked}
    by_label = group_colours(found.rows_by_label)
    labels = {name: found.replicates[drawn[name][0]].labels.get(found.by or "") for name in drawn}
    colours = made_distinct({name: by_label.get(labels[name] or "", PALETTE[0]) for name in drawn})

    yield sections.heading(
        "The motifs that best tell the groups apart" if found.most_telling else "Some of the motifs"
    )
    legend = (
        f"The black worm performs the motif, head to the right. Beside it is each {noun}'s best "
        f"match, averaged over up to {_MAX_MATCHES} replicates. The traces are the amplitudes of "
        "the four eigenworms. Point at them to stop the worms."
    )
    if len(drawn) < len(groups):
        legend += f" Of {len(groups):,} {noun}s, those that differ most are drawn."
    yield sections.paragraph(legend, quiet=True)
    yield from _animations(found, shown, drawn, colours)
    yield from _pair_blocks(found, pairs.head(_MAX_PAIRS).to_dict("records"))
    yield sections.heading("Profiles")
    yield sections.figure(
        "Distance to some of the motifs",
        _lines(groups, colours, np.array(dictionary.names)[shown], distances[:, shown]),
        {"xaxis": axis("Motif"), "yaxis": axis("Distance (rad)", rangemode="tozero")}
        | LEGEND_ABOVE,
        caption="Mean and standard error over replicates. Lower is more like the motif.",
        width="full",
    )
    if not np.isnan(scores).all():
        yield _heat_map(dictionary, scores, groups, noun)
    yield from _eigenworm_blocks(found, groups, colours, noun)


def _pair_blocks(found: MotifProfiles, pairs: list[dict[Any, Any]]) -> Iterator[Block]:
    """Yield the two motifs that best distinguish each pair of groups."""
    names = [(pair["group_a"], pair["group_b"]) for pair in pairs]
    for pair, (first, second) in zip(pairs, names, strict=True):
        chosen = dict.fromkeys(pair[f"measurement_{n}"].rpartition("_")[0] for n in (1, 2))
        groups = {name: found.rows_by_label.get(name, []) for name in (first, second)}
        colours = group_colours(found.rows_by_label, shown=groups)
        yield sections.heading(f"What best tells {first} from {second}")
        yield from _animations(found, [*map(found.dictionary.names.index, chosen)], groups, colours)


def _animations(
    found: MotifProfiles, shown: list[int], groups: Groups, colours: Mapping[str, str]
) -> Iterator[Block]:
    """Yield each of the `shown` motifs as a moving worm, beside each group's mean match."""
    dictionary = found.dictionary
    matches = {name: _best_matches(found, rows, shown) for name, rows in groups.items()}
    for index in shown:
        motif = dictionary.motifs[index]
        worms = [("motif", INK, motif.amplitudes)]
        for name, own in matches.items():
            if own[index]:
                worms.append((name, colours[name], np.mean(own[index], axis=0)))
        content = {
            "step_s": STEP_S,
            "eigenworms": dictionary.eigenworms.T.round(4),
            "worms": [
                {"name": name, "colour": colour, "amplitudes": values.astype(float).round(2)}
                for name, colour, values in worms
            ],
        }
        title = f"{dictionary.names[index]}, {motif.duration_s:g} s"
        caption = f"From {motif.source}, track {motif.track}, at {motif.start_s:.1f} s."
        yield sections.widget("motif", title, content, caption=caption, width="half")


def _best_matches(found: MotifProfiles, rows: list[int], shown: list[int]) -> dict[int, list]:
    """Return for each `shown` motif the amplitudes of its best match in some of these rows."""
    dictionary = found.dictionary
    motifs = [dictionary.motifs[index] for index in shown]
    matcher = Matcher(motifs, mirror=not dictionary.sided)
    members = sorted((found.replicates[row] for row in rows), key=lambda x: x.summary.sort_key)
    matches: dict[int, list] = {index: [] for index in shown}
    for replicate in members[:_MAX_MATCHES]:
        series = amplitudes_of(replicate.postures(), dictionary.eigenworms)
        for index, motif, start in zip(shown, motifs, matcher(series).start, strict=True):
            if start >= 0:
                match = series[start : start + len(motif)]
                is_mirrored = not dictionary.sided and np.vdot(match, motif.amplitudes) < 0
                matches[index].append(-match if is_mirrored else match.copy())
    return matches


def _lines(groups: Groups, colours: Mapping[str, str], x: Any, values: np.ndarray) -> list[dict]:
    """Return a line of means and standard errors for each group that has a colour."""
    traces = []
    for name, colour in colours.items():
        mean, error = _mean_and_error(values[groups[name]])
        bars = {"array": error.round(4), "thickness": 1, "width": 3}
        style = {"mode": "lines+markers", "line": {"color": colour, "width": 1.5}}
        traces.append({"x": x, "y": mean.round(4), "error_y": bars, "name": literal(name)} | style)
    return traces


def _heat_map(dictionary: Dictionary, scores: np.ndarray, groups: Groups, noun: str) -> Block:
    names, rows = np.array(dictionary.names), list(groups)[:_MAX_GROUPS]
    columns = np.unique(np.linspace(0, len(names) - 1, _MAX_COLUMNS).round().astype(int))
    durations = np.array([dictionary.motifs[index].duration_s for index in columns])
    lengths, firsts = np.unique(durations, return_index=True)
    trace = {
        "type": "heatmap",
        "x": names[columns],
        "y": list(map(literal, rows)),
        "z": np.round([_mean(scores[groups[name]][:, columns]) for name in rows], 2),
        "zmin": -2,
        "zmax": 2,
        "colorscale": [[0, PALETTE[0]], [0.5, "#FFFFFF"], [1, PALETTE[5]]],
        "colorbar": {"title": {"text": "z-score"}, "thickness": 12},
        "hovertemplate": "%{y}<br>%{x}<br>z = %{z}<extra></extra>",
    }
    ticks = {"tickvals": names[columns][firsts], "ticktext": [f"{each:g}" for each in lengths]}
    layout = {
        "height": max(200, 80 + 18 * len(rows)),
        "xaxis": axis("Motifs, by their length (s)", showgrid=False, ticks="outside", **ticks),
        "yaxis": axis("", type="category", autorange="reversed", showgrid=False),
        "plot_bgcolor": "#dfe4e9",
    }
    caption = (
        f"Blue is closer to a motif than the study's mean, orange further; grey is empty. "
        f"{len(columns):,} of {len(names):,} motifs and {len(rows):,} of "
        f"{counted(len(groups), noun)}; tables/motifs.csv has all."
    )
    return sections.figure("The whole dictionary", [trace], layout, caption=caption, width="full")


def _eigenworm_blocks(
    found: MotifProfiles, groups: Groups, colours: Mapping[str, str], noun: str
) -> Iterator[Block]:
    common, (captured, error) = found.dictionary.eigenworms, found.fit
    own = {name: each.vectors for name, each in found.group_eigenworms.items()}
    legend = f"Each posture is a sum of these four shapes ({found.dictionary.origin})."
    if own:
        legend += (
            " Thin lines are each group's own. Shapes of similar variance can swap or mix, which "
            "does no harm while the overlap in the table is high."
        )
    yield sections.heading("Eigenworms")
    yield sections.paragraph(legend, quiet=True)
    along = np.linspace(0, 100, len(common)).round(1)
    listed = [name for name in groups if name in own][:_MAX_GROUPS][::-1]
    lines = [(name, own[name], colours.get(name, "#c6ced6"), 1) for name in listed]
    axes = {"xaxis": axis("From the head (% of body)"), "yaxis": axis("Angle (rad)")}
    width: sections.Width = "half" if has_long_names(colours) else "quarter"
    for mode in range(CHANNELS):
        traces = [
            {"x": along, "y": basis[:, mode].round(3), "name": literal(name), "mode": "lines"}
            | {"line": {"color": colour, "width": line_px}}
            for name, basis, colour, line_px in [*lines, ("in use", common, INK, 3)]
        ]
        layout = {"height": 260} | axes | (LEGEND_ABOVE if len(lines) <= len(colours) else {})
        yield sections.figure(f"Eigenworm {mode + 1}", traces, layout, note=legend, width=width)
    counts = list(range(1, CHANNELS + 1))
    for title, unit, values in (
        ("Variance captured", "%", 100 * captured),
        ("Error of the rebuilt angles", "rad, root mean square", error),
    ):
        axes = {"xaxis": axis("Eigenworms used", dtick=1), "yaxis": axis(f"{title} ({unit})")}
        traces, caption = _lines(groups, colours, counts, values), "Mean and standard error."
        yield sections.figure(title, traces, axes | LEGEND_ABOVE, caption=caption)
    fits: list[list[Any]] = []
    for name, rows in groups.items():
        overlap = 100 * np.square(own[name].T @ common).sum() / CHANNELS if name in own else None
        fit = 100 * captured[rows, -1].mean(), error[rows, -1].mean()
        fits.append([name, len(rows), *fit, overlap])
    first = str(found.by) if found.groups else "replicate"
    columns = [first, "replicates", "variance captured (%)", "error (rad)"]
    worst = sorted(fits, key=lambda row: -row[3])[:_MAX_GROUPS]
    yield sections.paragraph(f"The worst fitted {noun}s come first.", quiet=True)
    yield sections.table([*columns, "overlap with its own eigenworms (%)"], worst)
