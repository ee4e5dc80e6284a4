"""How the groups responded to stimuli, and how that was tested, in plain words."""

from dataclasses import dataclass

import numpy as np

from undula.analyses.stimulus.alignment import BINS, Measure
from undula.analyses.stimulus.divergence import VALUE_BINS
from undula.analyses.stimulus.responses import Analysis, Contrast, Group, ratio_of
from undula.model.figures import pretty_unit
from undula.model.profiles import replicate_names
from undula.model.wording import some_of
from undula.stats.multiple import ALPHA

_MOST_FINDINGS = 5


@dataclass(frozen=True)
class Lead:
    """A group with the evidence of its response: against its control, or else against before."""

    group: Group
    contrast: Contrast | None

    @property
    def q(self) -> np.ndarray:
        """(K, M) corrected p-values."""
        return (self.contrast or self.group).q

    def cells(self) -> list[tuple[int, int]]:
        """Return the places of pulse and series that have data, the clearest hits first."""
        is_hit = (self.q <= ALPHA).ravel()
        strength = (self.contrast.divergence if self.contrast else -self.group.p).ravel()
        # The rest keep their usual order, as ranking them would only put the luckiest first.
        order = np.lexsort([np.where(is_hit, -strength, 0), np.where(is_hit, self.q.ravel(), 1)])
        cells = (divmod(int(each), self.q.shape[1]) for each in order)
        return [cell for cell in cells if self.group.units[cell]]


def pulses_called(analysis: Analysis, place: int) -> str:
    """Return a kind of pulse as it stands in a sentence."""
    kinds = analysis.responses.kinds
    return "the pulse" if len(kinds) == 1 else f"{kinds[place].name} pulses"


def course_of(group: Group, measure: Measure, cell: tuple[int, int]) -> str:
    """Return what happened to a series, from before the pulse to during it."""
    if measure.is_relative:
        return f"{ratio_of(group.phases)[cell] - 1:+.1%}"
    before, during, _ = (f"{float(f'{value:.3g}'):g}" for value in group.phases[cell])
    return f"{before} to {during}" + f" {pretty_unit(measure.unit)}" * (measure.unit != "1")


def findings_of(analysis: Analysis, leads: list[Lead]) -> list[str]:
    """Return the answer to which groups respond, given the clearest first."""
    measures = analysis.responses.measures
    hits = [lead for lead in leads if (lead.q <= ALPHA).any() and lead.cells()]
    lucky = [lead for lead in hits if lead.contrast and not (lead.contrast.q_study <= ALPHA).any()]
    hits, findings = [lead for lead in hits if lead not in lucky], []
    for lead in hits[:_MOST_FINDINGS]:
        cell, *others = [cell for cell in lead.cells() if lead.q[cell] <= ALPHA] or lead.cells()[:1]
        measure, when = measures[cell[1]], pulses_called(analysis, cell[0])
        course = course_of(lead.group, measure, cell)
        if lead.contrast:
            control = lead.contrast.control
            text = (
                f"{lead.group.name} differs from {control.name} in {measure.name}: {course} "
                f"during {when}, against {course_of(control, measure, cell)}"
            )
        else:
            who = "The worms change" if len(analysis.groups) == 1 else f"{lead.group.name} changes"
            text = f"{who} in {measure.name} during {when}: {course}"
        more = list(dict.fromkeys(measures[m].name for _, m in others if m != cell[1]))
        findings.append(
            f"{text} (q = {lead.q[cell]:.2g})." + f" Also {some_of(more)}." * bool(more)
        )
    if len(hits) > _MOST_FINDINGS:
        findings.append(f"So do {some_of([lead.group.name for lead in hits[_MOST_FINDINGS:]])}.")
    if lucky:
        names = some_of([lead.group.name for lead in lucky])
        findings.append(
            f"These differ from their controls at q ≤ {ALPHA} within their strain, but not after "
            f"correcting over the whole study, so it may be chance: {names}."
        )
    if not any(np.isfinite(lead.q).any() for lead in leads):
        return ["There are too few replicates for a test.", *_spread(analysis)]
    if not analysis.contrasts:
        findings = findings or ["No series changes alike in all replicates.", *_spread(analysis)]
        return [
            *findings,
            "Without a control, each pulse is compared only with the time before it.",
        ]
    if all(each.smallest_p > ALPHA for each in analysis.contrasts):
        return ["With so few replicates no difference could be significant.", *_spread(analysis)]
    return findings or [f"No group differs from its control at q ≤ {ALPHA}."]


def _spread(analysis: Analysis) -> list[str]:
    """Say how far the replicates differ in the first series that has ratios."""
    ratios = ratio_of(analysis.responses.phases)[:, 0].T
    names = replicate_names(analysis.responses.labels)
    for measure, own in zip(analysis.responses.measures, ratios, strict=True):
        if not np.isnan(own).all():
            rows = dict.fromkeys([int(np.nanargmin(own)), int(np.nanargmax(own))])
            ends = " to ".join(f"{own[row]:.3f} ({names[row]})" for row in rows)
            when = pulses_called(analysis, 0)
            return [f"During {when}, {measure.name} is {ends} times what it was before."]
    return []


def methods_of(analysis: Analysis) -> str:
    """Return a paragraph for a paper."""
    windows = "; ".join(
        f"{kind.before_s:.3g} s before to {kind.after_s:.3g} s after "
        f"pulses of {kind.duration_s:.3g} s"
        for kind in analysis.responses.kinds
    )
    text = (
        f"Time series were aligned to the stimuli (from {windows}) and pooled within each "
        "replicate. Sizes were divided by each worm's mean before the pulse. "
    )
    if not analysis.contrasts:
        return text + (
            "The change from before to during the pulse was tested with a one-sample t-test over "
            "independent replicates, corrected within each group by Benjamini–Hochberg."
        )
    units = " or ".join(dict.fromkeys(each.unit_name for each in analysis.contrasts))
    blocks = " or ".join(dict.fromkeys(filter(None, (c.block_name for c in analysis.contrasts))))
    return text + (
        f"Each series gave a histogram of {BINS} time bins by {VALUE_BINS} value bins. Groups were "
        "compared with their controls by the Jensen–Shannon divergence of their mean histograms, "
        "averaged over the time bins from the onset on (Javer et al. 2018). P-values came from up "
        f"to {analysis.shuffles:,} permutations (seed {analysis.seed}) in which each whole "
        f"{units} was moved{f' within its {blocks}' if blocks else ''}, and were corrected within "
        "each strain by Benjamini–Hochberg."
    )
