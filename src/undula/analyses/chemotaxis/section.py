"""The report's section on chemotaxis."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from undula.analyses import group_blocks
from undula.analyses.chemotaxis.counts import CONTROL, LOST, TEST, TIME_POINTS, TOTAL, UNTRACKED
from undula.analyses.groups import Groups, known_mean
from undula.model.figures import CONTROL_COLOUR, PALETTE, axis, literal
from undula.model.wording import counted
from undula.report import sections
from undula.report.sections import Block, Section

INDEX = "final_chemotaxis_index"

_FEW_WORMS = 10
_MAX_LOST_FRACTION = 0.1
_MAX_COUNT_FIGURES = 4
_INDEX_AXIS = axis("Chemotaxis index", range=[-1.05, 1.05])


def section_of(final: pd.DataFrame, groups: Groups, means: pd.DataFrame) -> Section:
    """Return the findings, warnings and methods, given each plate's counts at the end."""
    is_from_video = UNTRACKED in final
    subject = "the chemotaxis index at the end" if is_from_video else "the chemotaxis index"
    findings = group_blocks.mean_findings(subject, means, groups, digits=2)
    if len(final) == 1 and findings:
        (plate,) = final.to_dict("records")
        findings = [
            f"{subject.capitalize()} is {plate[INDEX]:z.2f}: of {plate[TOTAL]:g} worms, "
            f"{plate[TEST]:g} are at the test spot and {plate[CONTROL]:g} at the control spot."
        ]
    warnings = []
    if few := int((final[TOTAL] < _FEW_WORMS).sum()):
        warnings.append(f"In {counted(few, 'plate')}, the index rests on under {_FEW_WORMS} worms.")
    methods = (
        "The chemotaxis index was the number of worms in the test region minus that in the control "
        "region, divided by the number of all worms"
    )
    if is_from_video:
        methods += (
            " in view, in the last frame. A worm whose track ended in view, as in a heap, was "
            "counted there until a track began nearby"
        )
        if untracked := final[UNTRACKED].sum():
            findings.append(
                f"Of the {final[TOTAL].sum():,g} worms at the end, {untracked:,g} have no track, "
                "as in a heap, and are counted where they were last seen."
            )
        if unsure := int((final[LOST] > _MAX_LOST_FRACTION * final[TOTAL]).sum()):
            warnings.append(
                f"In {counted(unsure, 'plate')}, over {_MAX_LOST_FRACTION:.0%} of the worms "
                "were lost away from both spots. They may have moved on unseen, as in a crowd, so "
                "check the last frame by eye."
            )
    return Section(
        title="Chemotaxis",
        label="Chemotaxis",
        findings=findings or ["No worm was counted, so there is no chemotaxis index."],
        warnings=warnings,
        methods=f"{methods}. {group_blocks.statistics_in_words(means, groups)}",
    )


def blocks_of(
    counts: pd.DataFrame,
    final: pd.DataFrame,
    groups: Groups,
    means: pd.DataFrame,
    notes: Sequence[str],
) -> list[Block]:
    """Return the figures and the table. The index of `counts` is the plate."""
    blocks = []
    if len(final) > 1:
        index = final[INDEX].to_numpy()
        blocks.append(group_blocks.dots_figure("Chemotaxis index", groups, index, _INDEX_AXIS))
    if "frame" in counts:
        blocks += _over_time(counts, groups)
    table = group_blocks.means_table(means, {INDEX: "Chemotaxis index"})
    return [*blocks, table, *sections.reading_blocks(notes)]


def _over_time(counts: pd.DataFrame, groups: Groups) -> list[Block]:
    is_timed = counts["time_s"].notna().all()
    time = counts["time_s"] / 60 if is_timed else counts["frame"]
    x_axis = axis("Time (min)" if is_timed else "Frame")
    x = np.linspace(time.min(), time.max(), TIME_POINTS)
    plates = [plate for _, plate in counts.assign(time=time).groupby(level=0)]

    def on_one_clock(name: str) -> np.ndarray:
        return np.array([np.interp(x, each["time"], each[name], right=np.nan) for each in plates])

    axes = {"xaxis": x_axis, "yaxis": _INDEX_AXIS}
    index = on_one_clock("chemotaxis_index")
    blocks = [group_blocks.lines_figure("Chemotaxis index over time", groups, x, index, axes)]
    regions = {name: on_one_clock(name) for name in counts.filter(regex="^worms_") if name != LOST}
    colours = dict(zip(regions, PALETTE * len(regions), strict=False))
    styles = {name: {"color": colour} for name, colour in colours.items()}
    styles[TOTAL] = {"color": CONTROL_COLOUR}
    styles[UNTRACKED] = {"color": CONTROL_COLOUR, "dash": "dot"}
    layout = {"xaxis": x_axis, "yaxis": axis("Worms", rangemode="tozero"), "showlegend": True}
    for number, group in enumerate(groups.names[:_MAX_COUNT_FIGURES]):
        traces = [
            {
                "x": x,
                "y": known_mean(groups.unit_means(number, values)),
                "mode": "lines",
                "name": literal(name.removeprefix("worms_")),
                "line": styles[name],
            }
            for name, values in regions.items()
        ]
        title = "Worms in each region" + (f": {group}" if len(groups.names) > 1 else "")
        caption = "Mean counts per plate. Each includes untracked worms, such as those in heaps."
        blocks.append(sections.figure(title, traces, layout, caption=caption))
    return blocks
