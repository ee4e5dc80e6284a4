"""How the groups responded to stimuli, and how that was tested, in plain words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from undula.analyses.stimulus.alignment import BINS, Measure
from undula.analyses.stimulus.divergence import VALUE_BINS
from undula.analyses.stimulus.pulses import PulseKind
from undula.analyses.stimulus.responses import Contrast, Group, ResponseAnalysis, ratio_of
from undula.analyses.stimulus.times import Timing
from undula.model.figures import pretty_unit
from undula.model.profiles import replicate_names
from undula.model.wording import counted, some_of
from undula.stats.multiple import ALPHA

_MAX_FINDINGS = 5

Cell = tuple[int, int]
"""The index of a kind of pulse, and that of a series."""


@dataclass(frozen=True)
class Evidence:
    """A group with its test: against its control, or else against the time before the pulse."""

    group: Group
    contrast: Contrast | None

    @property
    def q(self) -> np.ndarray:
        """(K, M) corrected p-values."""
        return (self.contrast or self.group).q

    def cells(self) -> list[Cell]:
        """Return the cells that have data, the most significant first."""
        is_hit = (self.q <= ALPHA).ravel()
        strength = (self.contrast.divergence if self.contrast else -self.group.p).ravel()
        # The rest keep their usual order, because ranking them would only rank noise.
        order = np.lexsort([np.where(is_hit, -strength, 0), np.where(is_hit, self.q.ravel(), 1)])
        cells = (divmod(int(index), self.q.shape[1]) for index in order)
        return [cell for cell in cells if self.group.units[cell]]


def ranked_groups(analysis: ResponseAnalysis) -> list[Evidence]:
    """Return the tested groups, the most significant first."""
    groups = [Evidence(contrast.group, contrast) for contrast in analysis.contrasts]
    groups = groups or [Evidence(group, None) for group in analysis.groups]
    return sorted(groups, key=lambda tested: np.nan_to_num(tested.q, nan=2).min())


def pulses_called(analysis: ResponseAnalysis, kind: int) -> str:
    """Return a kind of pulse as it is named in a sentence."""
    kinds = analysis.responses.kinds
    return "the pulse" if len(kinds) == 1 else f"{kinds[kind].name} pulses"


def change_of(group: Group, measure: Measure, cell: Cell) -> str:
    """Return how a series changed from before the pulse to during it."""
    if measure.is_relative:
        return f"{ratio_of(group.phases)[cell] - 1:+z.1%}"
    before, during, _ = (float(f"{value:.3g}") for value in group.phases[cell])
    unit = "" if measure.unit == "1" else f" {pretty_unit(measure.unit)}"
    return f"{before:g} to {during:g}{unit}"


def overview_of(kinds: Sequence[PulseKind], timings: Mapping[str, Timing]) -> str:
    """Return which pulses were analysed."""
    what = "Pulses of " + " and ".join(f"{kind.duration_s:.3g} s" for kind in kinds)
    if all(timing.are_taps for timing in timings.values()):
        what = "Taps, or other stimuli without a duration,"
    found = sum(timing.was_found for timing in timings.values())
    origin = f", with times found from the brightness in {found:,}" if found else ""
    return f"{what} in {counted(len(timings), 'recording')}{origin}."


def findings_of(analysis: ResponseAnalysis) -> list[str]:
    """Return which groups respond."""
    groups = ranked_groups(analysis)
    if not any(np.isfinite(tested.q).any() for tested in groups):
        return ["There are too few replicates for a test.", *_spread(analysis)]
    if analysis.contrasts and all(contrast.smallest_p > ALPHA for contrast in analysis.contrasts):
        return ["With so few replicates no difference could be significant.", *_spread(analysis)]
    hits, unconfirmed = [], []
    for tested in groups:
        if not (tested.q <= ALPHA).any() or not tested.cells():
            continue
        if tested.contrast and not (tested.contrast.q_study <= ALPHA).any():
            unconfirmed.append(tested.group.name)
        else:
            hits.append(tested)
    findings = [_response(analysis, tested) for tested in hits[:_MAX_FINDINGS]]
    if len(hits) > _MAX_FINDINGS:
        findings.append(f"So do {some_of([hit.group.name for hit in hits[_MAX_FINDINGS:]])}.")
    if unconfirmed:
        findings.append(
            f"These differ from their controls at q ≤ {ALPHA} within their strain, but not after "
            f"correcting over the whole study, so it may be chance: {some_of(unconfirmed)}."
        )
    if analysis.contrasts:
        return findings or [f"With all stimuli pooled, no time series differs at q ≤ {ALPHA}."]
    findings = findings or ["No series changes consistently across replicates.", *_spread(analysis)]
    return [*findings, "Without a control, each pulse is compared only with the time before it."]


def _response(analysis: ResponseAnalysis, tested: Evidence) -> str:
    measures, group = analysis.responses.measures, tested.group
    cell, *others = [cell for cell in tested.cells() if tested.q[cell] <= ALPHA] or tested.cells()[
        :1
    ]
    measure, when = measures[cell[1]], pulses_called(analysis, cell[0])
    change = change_of(group, measure, cell)
    if tested.contrast:
        control = tested.contrast.control
        text = (
            f"{group.name} differs from {control.name} in {measure.name}: {change} during {when}, "
            f"against {change_of(control, measure, cell)}"
        )
    else:
        subject = "The worms change" if len(analysis.groups) == 1 else f"{group.name} changes"
        text = f"{subject} in {measure.name} during {when}: {change}"
    text += f" (q = {tested.q[cell]:.2g})."
    more = list(dict.fromkeys(measures[series].name for _, series in others if series != cell[1]))
    return f"{text} Also in {some_of(more)}." if more else text


def _spread(analysis: ResponseAnalysis) -> list[str]:
    """Say how far the replicates differ in the first series that has ratios."""
    ratios = ratio_of(analysis.responses.phases)[:, 0].T
    names = replicate_names(analysis.responses.labels)
    for measure, values in zip(analysis.responses.measures, ratios, strict=True):
        if not np.isnan(values).all():
            rows = dict.fromkeys([int(np.nanargmin(values)), int(np.nanargmax(values))])
            ends = " to ".join(f"{values[row]:.3f} ({names[row]})" for row in rows)
            when = pulses_called(analysis, 0)
            return [f"During {when}, {measure.name} is {ends} times what it was before."]
    return []


def methods_of(analysis: ResponseAnalysis, shuffles: int, seed: int) -> str:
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
    within = f" within its {blocks}" if blocks else ""
    return text + (
        f"Each series gave a histogram of {BINS} time bins by {VALUE_BINS} value bins. Groups were "
        "compared with their controls by the Jensen–Shannon divergence of their mean histograms, "
        "averaged over the time bins from the onset (Javer et al. 2018). P-values came from up "
        f"to {shuffles:,} permutations (seed {seed}) in which each whole "
        f"{units} was permuted{within}, and were corrected within "
        "each strain by Benjamini–Hochberg."
    )
