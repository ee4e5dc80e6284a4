"""The report's section on embeddings: findings, warnings, methods and repertoires."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from undula.analyses.embed.animals import age_of
from undula.analyses.embed.clips import MAX_GAP_S
from undula.analyses.embed.files import EmbeddingsMetadata, Model
from undula.analyses.embed.maps import rounded
from undula.analyses.embed.presets import COMPACT
from undula.analyses.embed.umap import MIN_DIST, NEIGHBOURS
from undula.analyses.recordings import Recordings
from undula.model.amounts import in_order
from undula.model.figures import (
    CONTROL_COLOUR,
    PALETTE,
    axis,
    group_colours,
    literal,
    made_distinct,
)
from undula.model.profiles import GROUPING_LABELS, Profiles, replicate_names
from undula.model.wording import counted, some_of
from undula.report import sections
from undula.report.sections import Block, Section

Metadata = Mapping[str, EmbeddingsMetadata]
"""By recording."""

_MIN_DIMENSIONS = 2
_MAX_GROUPS, _MAX_DOTS = 40, 2000
_REFERENCES = (
    "Deserno and Bozek (2025). Unsupervised representation learning of C. elegans poses and "
    "behavior sequences from microscope video recordings. eLife reviewed preprint 106593.",
    "McInnes, Healy and Melville (2018). UMAP: uniform manifold approximation and projection for "
    "dimension reduction. arXiv:1802.03426.",
)


@dataclass
class Description:
    """The findings, warnings and methods of an embedding."""

    model: Model
    drawn: bool
    clip_s: float

    def __post_init__(self) -> None:
        self.images = "worms drawn on their midlines" if self.drawn else "the videos' pixels"
        self.model_name = f"the {self.model.preset.name} model with weights {self.model.hash[:8]}"
        self._is_compact = self.model.preset == COMPACT
        self._clip = f"{self.clip_s:g} s" if self._is_compact else "12 frames, five apart"
        self._origin = self.model.metadata.get("origin", "of unknown origin")
        self._check = self.model.metadata.get("check", {})

    def findings(self, metadata: Metadata) -> Iterator[str]:
        """Say what was embedded, and how well a newly trained model did."""
        poses = counted(sum(each.frames for each in metadata.values()), "pose")
        clips = counted(sum(each.clips for each in metadata.values()), "clip")
        yield (
            f"{poses} and {clips} of {self._clip} in {counted(len(metadata), 'recording')} were "
            f"embedded from {self.images}, by {self.model_name} ({self._origin})."
        )
        check, held_out = self._check, self.model.metadata.get("held_out")
        if held_out and check.get("pose_mse_repeating"):
            yield (
                f"On held-out data ({held_out}), the error of the model's imputed poses is "
                f"{check['pose_mse'] / check['pose_mse_repeating']:.0%} of the error of repeating "
                f"the last pose. Its error in rotation is {check['rotation_rms_deg']:.1f}°, "
                f"against {check['rotation_rms_deg_repeating']:.1f}° for predicting no change."
            )

    def warnings(self, metadata: Metadata, rates: Mapping[str, float | None]) -> Iterator[str]:
        """Say why vectors are missing or may mislead. `rates` has each recording's frame rate."""
        by_problem = defaultdict(list)
        for id in metadata:
            if problem := self._problem(metadata[id], rates[id]):
                by_problem[problem].append(id)
        yield from (f"{some_of(ids)}: {problem}." for problem, ids in by_problem.items())
        with_clips = [id for id in metadata if metadata[id].clips]
        unplaced = [id for id in with_clips if metadata[id].placed <= metadata[id].frames / 2]
        if self._is_compact and 0 < len(unplaced) < len(with_clips):
            yield (
                f"The worm's position on the plate is unknown in {some_of(unplaced)}, but known in "
                "the other recordings. That alone shifts behaviour vectors a little."
            )
        if self.drawn:
            yield (
                "The worms were drawn on their midlines, so frames without one have no vector. "
                "Compare these vectors only with others that were drawn."
            )
        if not self._is_compact and len({round(fps or 0) for fps in rates.values()}) > 1:
            yield "The paper's model counts frames, so different frame rates look like phenotypes."
        dimensions = self._check.get("pose_dimensions", _MIN_DIMENSIONS)
        if dimensions < _MIN_DIMENSIONS:
            yield (
                f"The model nearly collapsed: its poses spread along {dimensions:.1f} axes. Train "
                "for longer or on more varied recordings."
            )
        if self._check.get("pose_mse", -1) >= self._check.get("pose_mse_repeating", 0):
            yield (
                "The model imputes no better than repeating the last pose, so it has learned "
                "little of behaviour. Train for longer or on more recordings, or use the built-in "
                "weights."
            )

    def _problem(self, metadata: EmbeddingsMetadata, fps: float | None) -> str:
        if not metadata.frames and self.drawn:
            return "no worm has a midline to draw it on, so there are no vectors"
        if not metadata.frames:
            return "no whole worm is in view and apart from others, so there are no vectors"
        if not metadata.clips and self._is_compact and not fps:
            return "the frame rate is unknown, so there are poses but no clips. Give --fps"
        if not metadata.clips and self._is_compact and fps and fps * MAX_GAP_S < 1:
            return "clips need 2.5 frames a second or more, so there are only poses"
        if not metadata.clips:
            return f"no worm was seen for {self._clip} without a gap, so there are only poses"
        if self._is_compact and metadata.head_up < metadata.frames / 2:
            return "the head is mostly unknown, so the leading end was taken as the head"
        return ""

    def methods(self) -> str:
        """Return sentences for a paper."""
        if self._is_compact:
            networks = (
                f"head up, and encoded by a small convolutional network. Clips of {self._clip}, "
                "with rotation and displacement, were embedded by a recurrent network trained to "
                "forecast them, and averaged with their mirror images (after Deserno and Bozek "
                "2025)."
            )
        else:
            networks = (
                "with its principal axis upright, and encoded by a ResNet-18 trained with VICReg. "
                "Clips of 12 frames were embedded by a Transformer trained to impute their last "
                "five (Deserno and Bozek 2025)."
            )
        how = "drawn on its midline" if self.drawn else "segmented from its background"
        size = self.model.preset.size_px
        return (
            f"Each worm was {how} in an image of {size} × {size} pixels, {networks} The weights "
            f"({self.model.hash[:8]}) were {self._origin}. Samples were laid out in three "
            f"dimensions by a simplified UMAP with {NEIGHBOURS} neighbours and a minimum distance "
            f"of {MIN_DIST} (McInnes et al. 2018)."
        )


def embedding_section(
    source: Recordings,
    description: Description,
    metadata: Metadata,
    profiles: Profiles,
    maps: list[Block],
) -> Section:
    """Return the section, with the `maps` and then the breadth of the repertoires."""
    usable, conditions = source.rows_to_draw(profiles.values.to_numpy(), "strain")
    breadth = profiles.values["repertoire_breadth"].to_numpy()
    rows = np.flatnonzero(usable & np.isfinite(breadth))
    blocks, trends = _repertoire(source, rows, breadth, conditions) if len(rows) > 1 else ([], [])
    return Section(
        title="Embeddings",
        label="Embeddings",
        findings=[*description.findings(metadata), *trends],
        blocks=[*maps, *blocks, *sections.reading_blocks(source.notes)],
        methods=description.methods(),
        references=_REFERENCES,
    )


def _repertoire(
    source: Recordings, shown: np.ndarray, breadth: np.ndarray, conditions: list[str]
) -> tuple[list[Block], list[str]]:
    """Plot the breadth of the `shown` rows by age, or else by group. Also describe any trends."""
    labels, names = source.labels, replicate_names(source.labels)
    ages = np.array([age_of(row) for row in source.rows])
    with_age = shown[np.isfinite(ages[shown])]
    by_age = len(np.unique(ages[with_age])) > 1
    columns = [name for name in dict.fromkeys([*GROUPING_LABELS, *conditions]) if name in labels]
    columns = [name for name in columns if len(set(labels[name][shown])) > 1]
    if by_age:
        columns.remove("age")
    groups = defaultdict(list)
    for row in with_age if by_age else shown:
        groups[", ".join(labels[name][row] or "?" for name in columns) or "all"].append(row)
    limit = len(PALETTE) if by_age else _MAX_GROUPS
    caption = "Low where worms keep doing the same. Dots are replicates; lines are means."
    if len(groups) > limit:
        caption += f" These are the {limit} largest of {len(groups):,} groups."
    largest = in_order(sorted(sorted(groups, key=lambda name: -len(groups[name]))[:limit]))
    first = labels[columns[0]] if columns else np.full(len(ages), "all")
    by_label = group_colours(first.tolist())
    colours = {name: by_label.get(first[groups[name][0]], CONTROL_COLOUR) for name in largest}
    colours = made_distinct(colours) if by_age else colours
    traces, trends = [], []
    for number, name in enumerate(largest):
        rows, colour = np.array(groups[name]), colours[name]
        if by_age:
            x, line_x = ages[rows], np.unique(ages[rows])
            means = [float(breadth[rows][x == age].mean()) for age in line_x]
        else:
            jitter = (0.618 * np.arange(len(rows)) + 0.5) % 1 - 0.5
            x, line_x = number + 0.5 * jitter, number + np.array([-0.35, 0.35])
            means = [float(breadth[rows].mean())] * 2
        some = slice(None, None, len(shown) // _MAX_DOTS + 1)
        common = {"type": "scatter", "name": literal(name), "legendgroup": str(number)}
        line = {"x": line_x.tolist(), "y": means, "mode": "lines", "line": {"color": colour}}
        dots = {
            "x": x[some].round(3).tolist(),
            "y": rounded(breadth[rows][some]),
            "mode": "markers",
            "text": list(map(literal, names[rows[some]].tolist())),
            "hoverinfo": "text+y",
            "marker": {"color": colour, "size": 6, "opacity": 0.6},
            "showlegend": False,
        }
        traces += [common | line, common | dots]
        if by_age and len(line_x) > 1 and means[0] > 0 and len(largest) <= 4:
            whose = f"the repertoire of {name}" if columns else "the repertoire"
            ratio = f"{means[-1] / means[0]:.0%} as broad as at age {line_x[0]:g}"
            trends.append(f"At age {line_x[-1]:g}, {whose} is {ratio}.")
    ticks = {"tickvals": list(range(len(largest))), "ticktext": list(map(literal, largest))}
    group_axis = axis(", ".join(columns), zeroline=False, showgrid=False, **ticks)
    layout = {
        "xaxis": axis("Age (as in the sheet)") if by_age else group_axis,
        "yaxis": axis("Distance to the most similar clip (vector units)", rangemode="tozero"),
        "showlegend": by_age and len(largest) > 1,
    }
    title = "Breadth of the repertoire by age" if by_age else "Breadth of the repertoire"
    return [sections.figure(title, traces, layout, caption=caption, width="full")], trends
