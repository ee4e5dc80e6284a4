"""How the groups of a study respond to stimuli, and whether they differ from their controls."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import stdtr, stdtrit

from undula.analyses.groups import Groups, find_groups, grouping_columns, known_mean, mean_and_error
from undula.analyses.stimulus.alignment import PHASE_STARTS, Measure
from undula.analyses.stimulus.divergence import distance_matrix, normalised, permutation_test
from undula.analyses.stimulus.pulses import PulseKind
from undula.model.study import Control
from undula.model.wording import counted, plural, some_of, unit_noun
from undula.stats.design import Design
from undula.stats.design_reading import read_design
from undula.stats.grouping import means_by
from undula.stats.multiple import ALPHA, benjamini_hochberg

_ONSET = PHASE_STARTS[1]


@dataclass(frozen=True, eq=False)
class Responses:
    """R replicates around K kinds of pulse, in M measures; see `Aligned` for the arrays.

    Attributes
    ----------
    labels
        Text columns by name, each (R,).
    counts, ranges
        (R, K, M, T, V) histograms, and (M, 2) the values that their bins span.
    """

    labels: Mapping[str, np.ndarray]
    kinds: Sequence[PulseKind]
    measures: Sequence[Measure]
    phases: np.ndarray
    curves: np.ndarray
    counts: np.ndarray
    ranges: np.ndarray

    @property
    def values(self) -> np.ndarray:
        """The `phases` as a table with a row per replicate."""
        return self.phases.reshape(len(self.phases), -1).astype(float)

    def only(self, rows: np.ndarray) -> "Responses":
        """Return the responses of some replicates."""
        labels = {name: cells[rows] for name, cells in self.labels.items()}
        arrays = {name: getattr(self, name)[rows] for name in ("phases", "curves", "counts")}
        return replace(self, labels=labels, **arrays)


@dataclass(frozen=True, eq=False, kw_only=True)
class Group:
    """Replicates with the same labels. Each independent unit among them counts equally.

    Attributes
    ----------
    units, change, margin, p, q
        (K, M) units with data; their mean of during minus before; half the width of its 95%
        interval; and the t-test of it, corrected within the group.
    curve, error, fractions
        (K, M, T) mean and standard error, and (K, M, T, V) the mean histogram.
    """

    name: str
    rows: np.ndarray
    units: np.ndarray
    phases: np.ndarray
    change: np.ndarray
    margin: np.ndarray
    p: np.ndarray
    q: np.ndarray
    curve: np.ndarray
    error: np.ndarray
    fractions: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class Contrast:
    """A group against its control, with (K, M) results.

    Attributes
    ----------
    strain
        The family within which `q` is corrected. `q_study` is corrected over all contrasts.
    units
        (K, 2) independent units of the group and of the control.
    p_before
        The same test on the time before the pulse.
    smallest_p
        The smallest p-value that this number of units can give.
    """

    group: Group
    control: Group
    strain: str
    unit_name: str
    block_name: str
    smallest_p: float
    units: np.ndarray
    divergence: np.ndarray
    p: np.ndarray
    p_before: np.ndarray
    q: np.ndarray = field(default_factory=lambda: np.empty(0))
    q_study: np.ndarray = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True, eq=False)
class ResponseAnalysis:
    """The groups, their contrasts, and (K, G, G) distances between them."""

    responses: Responses
    groups: list[Group]
    contrasts: list[Contrast]
    distances: np.ndarray
    warnings: list[str]
    grouping: Groups


def ratio_of(phases: np.ndarray, phase: int = 1) -> np.ndarray:
    """Return a phase over the time before the pulse; NaN unless that is above 0."""
    return phases[..., phase] / np.where(phases[..., 0] > 0, phases[..., 0], np.nan)


def analyse(
    responses: Responses,
    *,
    by: Sequence[str] = (),
    control: Control | None = None,
    grouping: Groups | None = None,
    withheld: np.ndarray | None = None,
    shuffles: int = 9999,
    seed: int = 0,
    jobs: int = 1,
) -> ResponseAnalysis:
    """Summarise each group, and test it against the control that has its other labels.

    The groups are read from the labels, with `by` and `control`, unless `grouping` is given.
    The measures that are `withheld` are not tested against the control.
    """
    if grouping is None:
        compared, columns = grouping_columns(responses.labels, by, control)
        design = read_design(responses.labels, compared, responses.values, within=columns)
        grouping = find_groups(responses.labels, columns, control, design)
    design = grouping.design
    groups = [
        _group(responses, *each)
        for each in zip(grouping.names, grouping.rows, grouping.units, strict=True)
    ]
    pairs = [(groups[index], groups[other]) for index, other in grouping.controls.items()]

    def contrast(index: int) -> Contrast:
        random = np.random.default_rng([seed, index])
        found = _contrast(responses, design, *pairs[index], shuffles, random)
        return found if withheld is None else replace(found, p=np.where(withheld, np.nan, found.p))

    with ThreadPoolExecutor(jobs) as pool:
        contrasts = _corrected(list(pool.map(contrast, range(len(pairs)))))
    after_onset = np.stack([group.fractions[:, :, _ONSET:] for group in groups], axis=1)
    distances = np.stack([distance_matrix(each) for each in after_onset])
    warnings = grouping.warnings + _warnings(contrasts, design.names["day"])
    return ResponseAnalysis(responses, groups, contrasts, distances, warnings, grouping)


def _group(responses: Responses, name: str, rows: np.ndarray, unit: np.ndarray) -> Group:
    phases = means_by(responses.phases[rows].astype(float), unit)
    change, error, units = mean_and_error(phases[..., 1] - phases[..., 0])
    p = 2 * stdtr(units - 1, -np.abs(change) / np.where(error > 0, error, np.nan))
    curve, curve_error, _ = mean_and_error(means_by(responses.curves[rows], unit))
    return Group(
        name=name,
        rows=rows,
        units=units,
        phases=known_mean(phases),
        change=change,
        margin=error * stdtrit(units - 1, 0.975),
        p=p,
        q=benjamini_hochberg(p),
        curve=curve,
        error=curve_error,
        fractions=known_mean(means_by(normalised(responses.counts[rows]), unit)).astype(np.float32),
    )


def _contrast(
    responses: Responses,
    design: Design,
    group: Group,
    control: Group,
    shuffles: int,
    random: np.random.Generator,
) -> Contrast:
    shape, both = responses.phases.shape[1:3], np.concatenate([group.rows, control.rows])
    divergence, p, p_before = np.full((3, *shape), np.nan)
    units, names, smallest_p = np.zeros((shape[0], 2), int), ("replicate", ""), 1.0
    for kind in range(shape[0]):
        counts = responses.counts[both, kind]
        is_seen = counts[:, :, _ONSET:].any(axis=(1, 2, 3))
        is_control = (np.arange(len(both)) >= len(group.rows))[is_seen]
        if is_control.all() or not is_control.any():
            continue
        found = design.arrange(both[is_seen], is_control)
        if not len(found.rows):
            continue
        renumbered = replace(found, rows=np.arange(len(found.rows)))
        fractions = renumbered.means(normalised(responses.counts[found.rows, kind]))
        divergence[kind], p[kind] = permutation_test(
            fractions[:, :, _ONSET:], found, shuffles=shuffles, random=random
        )
        # Smoothing carries the start of a response into the last bin before the onset.
        p_before[kind] = permutation_test(
            fractions[:, :, : _ONSET - 1], found, shuffles=min(shuffles, 999), random=random
        )[1]
        units[kind], names = np.bincount(found.group), (found.unit_name, found.block_name)
        # Groups of equal size have the same divergence when all their labels are swapped.
        is_even = not np.bincount(found.block, found.group - 0.5).any()
        smallest_p = min(smallest_p, (2 if is_even else 1) * math.exp(-found.log_count))
    strains = responses.labels.get("strain")
    return Contrast(
        group=group,
        control=control,
        strain="" if strains is None else str(strains[group.rows[0]]),
        unit_name=names[0],
        block_name=names[1],
        smallest_p=smallest_p,
        units=units,
        divergence=divergence,
        p=p.clip(min=smallest_p),
        p_before=p_before,
    )


def _corrected(contrasts: list[Contrast]) -> list[Contrast]:
    p, strains = np.array([each.p for each in contrasts]), np.array([c.strain for c in contrasts])
    q = np.empty(p.shape)
    for strain in np.unique(strains):
        q[strains == strain] = benjamini_hochberg(p[strains == strain])
    return [
        replace(each, q=q_strain, q_study=q_study)
        for each, q_strain, q_study in zip(contrasts, q, benjamini_hochberg(p), strict=True)
    ]


def _warnings(contrasts: list[Contrast], day: str) -> list[str]:
    warnings = []
    if few := [each.group.name for each in contrasts if each.smallest_p > ALPHA]:
        warnings.append(
            f"Too few independent replicates for any test to be significant: {some_of(few)}. "
            "In practice that takes about 6 in the group and as many in its control."
        )
    if by_day := [each.group.name for each in contrasts if each.unit_name == day]:
        warnings.append(
            f"Whole {plural(unit_noun(day))} were shuffled where a group shares too few with its "
            f"control: {some_of(by_day)}."
        )
    early = [c.group.name for c in contrasts if ((c.q <= ALPHA) & (c.p_before <= 0.01)).any()]
    if early:
        warnings.append(
            f"A difference from the control is there before the pulse too (p_before), so it need "
            f"not be a response, in {counted(len(early), 'group')}: {some_of(early)}."
        )
    return warnings
