"""The report's section on motifs: eigenworms, motifs as moving worms, and the profiles."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from undula.model.figures import group_colours
from undula.model.wording import counted
from undula.motifs.types import CHANNELS, STEP_S, Dictionary
from undula.report import sections
from undula.report.sections import PALETTE, Block, Section, axis, literal

_MOST_GROUPS, _MOST_COLUMNS = 40, 150
_INK = "#1D2730"
_LEGEND = {"showlegend": True, "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"}}
_REFERENCES = (
    "Brown AEX, Yemini EI, Grundy LJ, Jucikas T, Schafer WR (2013). A dictionary of behavioral "
    "motifs reveals clusters of genes affecting Caenorhabditis elegans locomotion. PNAS 110:791.",
)


@dataclass(frozen=True, eq=False)
class ShownMotif:
    """A motif's place in the dictionary, and the amplitudes of each group's mean match."""

    place: int
    matches: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False, kw_only=True)
class Summary:
    """What the section shows.

    Attributes
    ----------
    groups, drawn
        The rows of each group, the most remarkable first; and the few that get a colour.
    column
        The label that makes the groups; None if each replicate stands alone.
    distances, scores
        (replicates, motifs) in radians, and as z-scores.
    captured, error
        (replicates, 4) fit with one to four eigenworms.
    is_telling
        Whether the `shown` motifs were chosen to tell the groups apart.
    """

    dictionary: Dictionary
    groups: dict[str, list[int]]
    drawn: list[str]
    column: str | None
    control: str | None
    distances: np.ndarray
    scores: np.ndarray
    captured: np.ndarray
    error: np.ndarray
    own_eigenworms: dict[str, np.ndarray]
    shown: list[ShownMotif]
    is_telling: bool
    seed: int

    @property
    def colours(self) -> dict[str, str]:
        """The colour of each drawn group."""
        return group_colours(self.drawn, self.control)

    @property
    def noun(self) -> str:
        """What a row of the figures is."""
        return "group" if self.column else "replicate"


def motif_section(summary: Summary, doubts: Sequence[str]) -> Section:
    """Return the section."""
    return Section(
        name="motifs",
        title="Behavioural motifs",
        findings=list(_findings(summary)),
        doubts=doubts,
        blocks=[*_motif_blocks(summary), *_profile_blocks(summary), *_eigenworm_blocks(summary)],
        methods=_methods(summary),
        references=_REFERENCES,
    )


def with_pairs(
    section: Section,
    dictionary: Dictionary,
    pairs: Mapping[tuple[str, str], Sequence[ShownMotif]],
    control: str | None,
) -> Section:
    """Return the section, with the two motifs that best tell each pair of groups apart."""
    blocks, colours = [], group_colours(chain(*pairs), control)
    for pair, shown in pairs.items():
        blocks.append(sections.heading("What best tells {} from {}".format(*pair)))
        blocks += [_moving(dictionary, each, colours) for each in shown]
    place = section.blocks.index(sections.heading("Profiles"))
    return replace(section, blocks=[*section.blocks[:place], *blocks, *section.blocks[place:]])


def _mean(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of each column's known values, and its standard error."""
    count = np.isfinite(values).sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.nansum(values, axis=0, dtype=float) / count
        return mean, np.sqrt(np.nansum((values - mean) ** 2, axis=0) / (count * (count - 1)))


def _what(dictionary: Dictionary) -> str:
    low, high = (f"{dictionary.lengths[end] * STEP_S:g}" for end in (0, -1))
    noun = counted(len(dictionary), "random clip" if dictionary.is_random else "motif")
    return f"{noun} of {low} s" if low == high else f"{noun} of {low} to {high} s"


def _findings(summary: Summary) -> Iterator[str]:
    dictionary, captured = summary.dictionary, _mean(summary.captured)[0][-1]
    yield (
        f"The profiles compare {counted(len(summary.distances), 'replicate')} with "
        f"{_what(dictionary)}. Four eigenworms ({dictionary.origin}) capture {captured:.0%} of the "
        "variance in posture."
    )
    if summary.is_telling:
        place = summary.shown[0].place
        means = {
            name: _mean(summary.distances[at, place])[0] for name, at in summary.groups.items()
        }
        near, *_, far = 2 * sorted(
            filter(lambda x: np.isfinite(means[x]), means), key=means.__getitem__
        )
        yield (
            f"The most telling is {dictionary.names[place]} "
            f"({dictionary.motifs[place].duration_s:g} s): {near} matches it most closely, and "
            f"{far} least. It was chosen for differing, so this is not a test."
        )


def _motif_blocks(summary: Summary) -> Iterator[Block]:
    yield sections.heading(
        "The motifs that best tell the groups apart" if summary.is_telling else "Some of the motifs"
    )
    some = ""
    if len(summary.drawn) < len(summary.groups):
        some = f" Of {len(summary.groups):,} {summary.noun}s, those that differ most are drawn."
    yield sections.paragraph(
        "The black worm performs the motif, head to the right. Beside it is each "
        f"{summary.noun}'s best match, averaged over up to 20 replicates. The traces are the "
        f"amplitudes of the four eigenworms. Point at them to stop the worms.{some}",
        quiet=True,
    )
    for shown in summary.shown:
        yield _moving(summary.dictionary, shown, summary.colours)


def _moving(dictionary: Dictionary, shown: ShownMotif, colours: Mapping[str, str]) -> Block:
    motif = dictionary.motifs[shown.place]
    worms = [("motif", _INK, motif.amplitudes)]
    worms += [(name, colours[name], match) for name, match in shown.matches.items()]
    content = {
        "step_s": STEP_S,
        "eigenworms": dictionary.eigenworms.T.round(4),
        "worms": [
            {"name": name, "colour": colour, "amplitudes": values.astype(float).round(2)}
            for name, colour, values in worms
        ],
    }
    return sections.widget(
        "motif",
        f"{dictionary.names[shown.place]}, {motif.duration_s:g} s",
        content,
        caption=f"From {motif.source}, track {motif.track}, at {motif.start_s:.1f} s.",
        width="half",
    )


def _lines(summary: Summary, x: list[int] | np.ndarray, values: np.ndarray) -> list[dict[str, Any]]:
    """Return a line of means and standard errors for each drawn group."""
    traces = []
    for name, colour in summary.colours.items():
        mean, error = _mean(values[summary.groups[name]])
        bars = {"array": error.round(4), "thickness": 1, "width": 3}
        style = {"mode": "lines+markers", "line": {"color": colour, "width": 1.5}}
        traces.append({"x": x, "y": mean.round(4), "error_y": bars, "name": literal(name)} | style)
    return traces


def _profile_blocks(summary: Summary) -> Iterator[Block]:
    dictionary, places = summary.dictionary, [each.place for each in summary.shown]
    names = np.array(dictionary.names)
    yield sections.heading("Profiles")
    yield sections.figure(
        "Distance to some of the motifs",
        _lines(summary, names[places], summary.distances[:, places]),
        {"xaxis": axis("Motif"), "yaxis": axis("Distance (rad)", rangemode="tozero")} | _LEGEND,
        caption="Mean and standard error over replicates. Lower is more like the motif.",
        width="full",
    )
    if np.isnan(summary.scores).all():
        return
    rows = list(summary.groups)[:_MOST_GROUPS]
    columns = np.unique(np.linspace(0, len(names) - 1, _MOST_COLUMNS).round().astype(int))
    durations = np.array([dictionary.motifs[place].duration_s for place in columns])
    lengths, firsts = np.unique(durations, return_index=True)
    means = [_mean(summary.scores[summary.groups[name]][:, columns])[0] for name in rows]
    heat = {
        "type": "heatmap",
        "x": names[columns],
        "y": list(map(literal, rows)),
        "z": np.round(means, 2),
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
        f"{counted(len(summary.groups), summary.noun)}; tables/motifs.csv has all."
    )
    yield sections.figure("The whole dictionary", [heat], layout, caption=caption, width="full")


def _eigenworm_blocks(summary: Summary) -> Iterator[Block]:
    common, own = summary.dictionary.eigenworms, summary.own_eigenworms
    yield sections.heading("Eigenworms")
    yield sections.paragraph(
        f"Each posture is a sum of these four shapes ({summary.dictionary.origin})."
        + (
            " Thin lines are each group's own. Shapes of like variance can swap or mix, which "
            "does no harm while the overlap in the table is high."
            if own
            else ""
        ),
        quiet=True,
    )
    along, colours = np.linspace(0, 100, len(common)).round(1), summary.colours
    listed = [name for name in summary.groups if name in own][:_MOST_GROUPS][::-1]
    lines = [(name, own[name], colours.get(name, "#c6ced6"), 1) for name in listed]
    layout = {
        "height": 220,
        "xaxis": axis("From the head (% of body)"),
        "yaxis": axis("Angle (rad)"),
    }
    for mode in range(CHANNELS):
        traces = [
            {"x": along, "y": basis[:, mode].round(3), "name": literal(name), "mode": "lines"}
            | {"line": {"color": colour, "width": width}}
            for name, basis, colour, width in [*lines, ("in use", common, _INK, 3)]
        ]
        yield sections.figure(f"Eigenworm {mode + 1}", traces, layout, width="quarter")
    counts = list(range(1, CHANNELS + 1))
    for title, unit, values in (
        ("Variance captured", "%", 100 * summary.captured),
        ("Error of the rebuilt angles", "rad, root mean square", summary.error),
    ):
        axes = {"xaxis": axis("Eigenworms used", dtick=1), "yaxis": axis(f"{title} ({unit})")}
        yield sections.figure(title, _lines(summary, counts, values), axes | _LEGEND)
    fits: list[list[Any]] = [
        [
            name,
            len(rows),
            100 * summary.captured[rows, -1].mean(),
            summary.error[rows, -1].mean(),
            100 * np.square(own[name].T @ common).sum() / CHANNELS if name in own else None,
        ]
        for name, rows in summary.groups.items()
    ]
    columns = [summary.column or "replicate", "replicates", "variance captured (%)", "error (rad)"]
    worst = sorted(fits, key=lambda row: -row[3])[:_MOST_GROUPS]
    yield sections.paragraph(f"The worst fitted {summary.noun}s come first.", quiet=True)
    yield sections.table([*columns, "overlap with its own eigenworms (%)"], worst)


def _methods(summary: Summary) -> str:
    dictionary = summary.dictionary
    spans = sorted({round(span * STEP_S, 1) for span in dictionary.spans.values()})
    where = "in the whole recording"
    if spans:
        size = f"{spans[0]:g}" + (f" to {spans[-1]:g}" if len(spans) > 1 else "")
        where = f"in each {size} s of a recording, averaged over these spans"
    how = (
        "drawn at random"
        if dictionary.is_random
        else "each the closest pair of windows in a stretch of recording (Brown et al. 2013); of "
        "each length, the 20 % with most variance among the closest 80 % were kept (at least five)"
    )
    return (
        f"Midlines were sampled every {STEP_S} s as 48 tangent angles, and projected on four "
        f"eigenworms ({dictionary.origin}). Gaps over 0.5 s were not matched. The dictionary has "
        f"{_what(dictionary)}, {how}; the seed was {summary.seed}. A replicate's distance is the "
        f"root mean square difference from its best match {where}, leaving out the occurrences "
        "from which it was cut."
        + ("" if dictionary.sided else " Mirror images counted as matches.")
    )
