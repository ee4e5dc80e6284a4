"""The reversals at each stimulus over a whole study: their tables, and their part of the report."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from undula.analyses import group_blocks
from undula.analyses.groups import Groups, known_mean
from undula.analyses.recordings import Recordings
from undula.analyses.stimulus.reversals import COLUMNS, COUNTS, LEAD_S, MEANS
from undula.model.figures import axis, pretty_unit
from undula.model.profiles import Profiles
from undula.model.wording import some_of
from undula.report import sections
from undula.report.sections import Block
from undula.stats.multiple import ALPHA

_FINAL_STIMULI = 3
_MAX_FINDINGS = 4
_PROBABILITY, _FIRST, _FINAL, _DECLINE = (
    f"reversal_probability{ending}" for ending in ("", "_first", "_final", "_decline")
)
_MEANINGS = {
    _PROBABILITY: "Fraction of the scored worms that began a reversal after the stimulus.",
    "reversal_latency": "Mean time from the start of the stimulus to that of the reversal.",
    "reversal_duration": "Mean duration of the reversals that were tracked to their end.",
    "reversal_distance": "Mean path length of the reversals that were tracked to their end.",
    "worms_scored": "Worms that were tracked, and not reversing when the stimulus came.",
    "worms_reversed": "Scored worms that began a reversal.",
    "worms_already_reversing": "Worms that were left out because they were already reversing.",
    "worms_untracked": "Worms that were left out because their direction of movement was unknown.",
}
_WORDS = {
    _PROBABILITY: "probability of a reversal",
    _FIRST: "probability of a reversal at the first stimulus",
    _FINAL: "probability of a reversal at the last three stimuli",
    _DECLINE: "decline of the probability of a reversal",
    "reversal_latency": "reversal latency",
    "reversal_duration": "reversal duration",
    "reversal_distance": "reversal distance",
}


@dataclass(frozen=True, eq=False)
class Reversals:
    """The scores of all replicates.

    Attributes
    ----------
    scores
        (replicates, stimuli, `COLUMNS`); all NaN for stimuli that a replicate did not get.
    windows_s
        The distinct times after a stimulus within which a reversal counted.
    """

    scores: np.ndarray
    length_unit: str
    windows_s: Sequence[float]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.scores[..., COLUMNS.index(name)]

    def unit_of(self, name: str) -> str:
        """Return the unit of a column."""
        return dict(zip(MEANS, ("s", "s", self.length_unit), strict=True)).get(name, "1")

    def title_of(self, name: str) -> str:
        """Return the title of a column, with any unit."""
        unit = f" ({pretty_unit(self.unit_of(name))})" if name in MEANS else ""
        return _WORDS[name].capitalize() + unit

    def by_stimulus(self, source: Recordings) -> Profiles:
        """Return a row per replicate and stimulus."""
        replicate, stimulus = np.nonzero(~np.isnan(self["worms_scored"]))
        measurements = {name: (self.unit_of(name), _MEANINGS[name]) for name in COLUMNS}
        profiles = source.profiles(self.scores[:, 0], measurements)
        labels = profiles.labels.iloc[replicate].reset_index(drop=True)
        labels = labels.rename(columns={"stimulus": "stimulus_label"})
        return Profiles(
            labels.assign(stimulus=(stimulus + 1).astype(str)),
            pd.DataFrame(self.scores[replicate, stimulus], columns=list(COLUMNS)),
            profiles.units,
            {**profiles.meanings, "stimulus": "The number of the stimulus, from 1."},
        )

    def by_replicate(self) -> pd.DataFrame:
        """Return each replicate's means over the stimuli and, if there are enough, its decline."""
        table = pd.DataFrame({name: known_mean(self[name].T) for name in (_PROBABILITY, *MEANS)})
        counts = (~np.isnan(self["worms_scored"])).sum(axis=1)[:, None]
        if counts.max() > _FINAL_STIMULI:
            probability = np.where(counts > _FINAL_STIMULI, self[_PROBABILITY], np.nan)
            is_final = np.arange(probability.shape[1]) >= counts - _FINAL_STIMULI
            table[_FIRST] = probability[:, 0]
            table[_FINAL] = known_mean(np.where(is_final, probability, np.nan).T)
            table[_DECLINE] = table[_FIRST] - table[_FINAL]
        return table


def reversal_findings(reversals: Reversals, groups: Groups, table: pd.DataFrame) -> list[str]:
    """Return how often each group reverses, and how it differs from its control."""
    if not np.nansum(reversals["worms_scored"]):
        return []
    rows = {(row.group, row.feature): row for row in table.itertuples() if row.n}

    def mean(group: str, name: str) -> str:
        unit = pretty_unit(reversals.unit_of(name)) if name in MEANS else ""
        digits = 0 if name == "reversal_distance" else 2
        return group_blocks.mean_in_words(rows[group, name], groups, digits, unit)

    findings = []
    for group in groups.names if len(groups.names) <= _MAX_FINDINGS else []:
        who = "The" if len(groups.names) == 1 else f"In {group}, the"
        if (group, _DECLINE) in rows:
            findings.append(
                f"{who} probability of a reversal goes from {rows[group, _FIRST].mean:.2f} at the "
                f"first stimulus to {rows[group, _FINAL].mean:.2f} at the last three. Its "
                f"decline is {mean(group, _DECLINE)}."
            )
        elif (group, _PROBABILITY) in rows:
            findings.append(f"{who} probability of a reversal is {mean(group, _PROBABILITY)}.")
    hits = table[table["q"] <= ALPHA].sort_values("q", kind="stable").groupby("group", sort=False)
    for _, own in list(hits)[:_MAX_FINDINGS]:
        best, *others = own.itertuples()
        findings.append(
            f"{best.group} differs from {best.control} in the {_WORDS[best.feature]}: "
            f"{mean(best.group, best.feature)}, where {best.control} has "
            f"{rows[best.control, best.feature].mean:.3g}."
        )
        if others:
            findings[-1] += f" Also in the {'; the '.join(_WORDS[row.feature] for row in others)}."
    if len(hits) > _MAX_FINDINGS:
        findings.append(f"So do {some_of([str(name) for name, _ in hits][_MAX_FINDINGS:])}.")
    if not len(hits) and table["q"].notna().any():
        findings.append(f"No group differs from its control in its reversals at q ≤ {ALPHA}.")
    return findings


def reversal_methods(reversals: Reversals, groups: Groups, table: pd.DataFrame) -> str:
    """Return a paragraph for a paper."""
    if not np.nansum(reversals["worms_scored"]):
        return ""
    shortest, longest = min(reversals.windows_s), max(reversals.windows_s)
    window = f"{shortest:g}" if shortest == longest else f"{shortest:g} to {longest:g}"
    return (
        "A worm responded if it began a reversal (moving backwards by at least 5% of its length) "
        f"within {window} s of the start of a stimulus. Worms that were already reversing "
        f"{LEAD_S:g} s before it, or whose direction was not known, were left out for that "
        "stimulus. Latency, duration and distance were averaged over the worms that responded. "
        f"{group_blocks.statistics_in_words(table, groups)} "
    )


def reversal_blocks(reversals: Reversals, groups: Groups, table: pd.DataFrame) -> list[Block]:
    """Return a figure of each measure over the stimuli, the groups' means, and the counts."""
    scored, _, reversing, untracked = (int(np.nansum(reversals[name])) for name in COUNTS)
    blocks = [sections.heading("Reversals at each stimulus")]
    if not scored:
        text = "No worm could be scored. That needs midlines, and frames that resolve the wave."
        return [*blocks, sections.paragraph(text)]
    numbers = np.arange(reversals.scores.shape[1]) + 1
    x_axis = axis("Stimulus number", tickvals=numbers[:: len(numbers) // 12 + 1])
    for name in (_PROBABILITY, *MEANS):
        if np.isnan(reversals[name]).all():
            continue
        limits = {"range": [-0.03, 1.03]} if name == _PROBABILITY else {"rangemode": "tozero"}
        title, y_axis = _WORDS[name].capitalize(), axis(reversals.title_of(name), **limits)
        if len(numbers) == 1:
            blocks.append(group_blocks.dots_figure(title, groups, reversals[name][:, 0], y_axis))
        else:
            axes = {"xaxis": x_axis, "yaxis": y_axis}
            blocks.append(group_blocks.lines_figure(title, groups, numbers, reversals[name], axes))
    counts = (
        f"Summed over the stimuli, {scored:,} worms were scored. Left out were {reversing:,} that "
        f"were already reversing, and {untracked:,} that were not tracked."
    )
    titles = {name: reversals.title_of(name) for name in _WORDS}
    return [
        *blocks,
        group_blocks.means_table(table, titles),
        sections.paragraph(counts, quiet=True),
    ]
