"""What the tests of interactions found, in sentences, a table and figures."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from undula.analyses.compare.figures import Replicates
from undula.analyses.compare.interactions import Interactions
from undula.analyses.compare.sentences import (
    Measure,
    leading,
    percentage,
    replicate_counts,
)
from undula.features.catalogue import display_unit
from undula.features.plain_names import Tier, plain_name, prominence
from undula.model.figures import feature_title, in_words, measure_title, pretty_unit
from undula.model.group_charts import BOX_NOTE, Dots, box_chart, incomplete_note
from undula.model.wording import some_of, unit_noun
from undula.report.quantities import number, q_value
from undula.report.sections import Block, Section, figure, heading, lead, paragraph, table
from undula.stats.contrasts import spoken
from undula.stats.interaction import CELLS
from undula.stats.t_tests import MIN_UNITS

_REFERENCE = (
    "Satterthwaite FE (1946). An approximate distribution of estimates of variance components. "
    "Biometrics Bulletin 2: 110–114."
)
_MAX_NAMED = 3
_LEGEND = f"Each dot is an independent replicate. {BOX_NOTE}"
_MAX_LISTED = 6
_VERDICTS = {
    "both": "both in absolute terms and in proportion",
    "opposite": "in opposite directions in absolute terms and in proportion",
    "difference": "in absolute terms, but not significantly in proportion",
    "ratio": "in proportion, but not significantly in absolute terms",
}
_WITHOUT_RATIO = "in absolute terms; a proportion needs values that are all positive"


@dataclass(frozen=True, eq=False)
class InteractionSummary:
    """The interactions, with the unit of each feature and the `prefix` of their table's name."""

    found: Interactions
    units: Mapping[str, str]
    prefix: str = ""

    @cached_property
    def _control(self) -> str:
        return spoken(self.found.background.column, self.found.background.label)

    @cached_property
    def _untreated(self) -> str:
        column, label = self.found.exposure.column, self.found.exposure.label
        return spoken(column, label) if label else f"no {column}"

    @cached_property
    def _is_tested(self) -> np.ndarray:
        return ~np.isnan(self.found.q).all(axis=1)

    @cached_property
    def _with_hits(self) -> list[int]:
        """The crosses with any hit, led by those with the most on both scales."""
        on_both, on_any = (self.found.scales == "both").sum(1), (self.found.scales != "").sum(1)
        return [index for index in np.lexsort((-on_any, -on_both)).tolist() if on_any[index]]

    def _names(self, index: int) -> tuple[str, str]:
        """Return the group and the treatment of a cross, as they are called in sentences."""
        cross = self.found.crosses[index]
        treatment = spoken(self.found.exposure.column, cross.treatment)
        within = f" ({cross.within})" if cross.within else ""
        return spoken(self.found.background.column, cross.group), treatment + within

    def _listed(self, indices: list[int]) -> str:
        return some_of([" with ".join(self._names(index)) for index in indices])

    def _measure(self, feature: int) -> Measure:
        name = self.found.features[feature]
        return Measure(name, self.units.get(name, ""))

    def _top_features(self, index: int, count: int) -> list[int]:
        """Return the hits to report: plain features first, and among them those on both scales."""
        found, scales = self.found, self.found.scales[index]
        strength = -np.fmin(found.fits[index].difference.p, found.fits[index].ratio.p)
        chosen = []
        for is_candidate in (scales == "both", (scales != "") & (scales != "both")):
            chosen += leading(found.features, np.flatnonzero(is_candidate), strength, count)
        return sorted(chosen, key=lambda i: prominence(found.features[i]).tier > Tier.PLAIN)[:count]

    def _response(self, index: int, feature: int, first_cell: int) -> str:
        """Return ``from 200 to 76 µm/s (-62%)``."""
        before, after = self.found.fits[index].means[first_cell : first_cell + 2, feature]
        measure = self._measure(feature)
        text = f"from {measure.value(before)} to {measure.amount(after)}"
        if before <= 0 or after < 0:
            return text
        return f"{text} ({'+' if after > before else '-'}{percentage(after / before - 1)})"

    def _estimates(self, index: int, feature: int) -> tuple[str, str]:
        """Return the difference of differences and the ratio of ratios, or "" without one."""
        fit, measure = self.found.fits[index], self._measure(feature)
        value, low, high, _ = (float(each[feature]) for each in fit.difference)
        difference = measure.amount(value) + measure.interval(low, high)
        value, low, high, p = (float(each[feature]) for each in fit.ratio)
        if np.isnan(p):
            return difference, ""
        return difference, f"{number(value)}, 95% CI {number(low)} to {number(high)}"

    def _sentences(self, index: int, feature: int) -> str:
        found, (group, treatment) = self.found, self._names(index)
        difference, ratio = self._estimates(index, feature)
        evidence = [f"difference of differences {difference}, {q_value(found.q[index, feature])}"]
        if ratio:
            evidence.append(f"ratio of ratios {ratio}, {q_value(found.ratio_q[index, feature])}")
        unit_name = found.crosses[index].arranged.unit_name
        evidence.append(replicate_counts(found.fits[index].counts[:, feature], unit_name))
        verdict = _VERDICTS[found.scales[index, feature]] if ratio else _WITHOUT_RATIO
        return (
            f"From {self._untreated} to {treatment}, {self._measure(feature).words} went "
            f"{self._response(index, feature, 0)} in {self._control}, and "
            f"{self._response(index, feature, 2)} in {group}. These responses differ {verdict} "
            f"({'; '.join(evidence)})."
        )

    def _verdict(self, index: int) -> str:
        (group, treatment), scales = self._names(index), self.found.scales[index]
        claim = f"{group} responded to {treatment} differently from {self._control}"
        on_both, tested = int((scales == "both").sum()), (~np.isnan(self.found.q[index])).sum()
        if on_both:
            return f"{claim} in {on_both:,} of {tested:,} features." if tested > 1 else f"{claim}."
        if np.isnan(self.found.ratio_q[index, scales != ""]).all():
            return f"In absolute terms, {claim}."
        return f"Whether {claim} depends on the scale."

    def _findings(self) -> list[str]:
        """Return the answer to whether the treatments act differently on the groups."""
        sentences = []
        for index in self._with_hits[:_MAX_NAMED]:
            first, *others = [self._sentences(index, each) for each in self._top_features(index, 2)]
            sentences += [f"{self._verdict(index)} {first}", *others]
        if rest := self._with_hits[_MAX_NAMED:]:
            sentences.append(
                f"{self.prefix}interactions.csv has further interactions: {self._listed(rest)}."
            )
        tested = np.flatnonzero(self._is_tested).tolist()
        if without := [index for index in tested if index not in self._with_hits]:
            sentences.append(
                f"No response differs significantly from that of {self._control} for "
                f"{self._listed(without)}. That does not show that the responses are the same."
            )
        return sentences

    def added_to(self, section: Section) -> Section:
        """Return the comparison's section with these findings and methods."""
        if not self._is_tested.any():
            return section
        # An interaction is what a crossed study asks about, so it leads if there is one.
        own, others = self._findings(), section.findings
        return replace(
            section,
            findings=[*own, *others] if self._with_hits else [*others, *own],
            methods=f"{section.methods} {self._methods()}",
            references=[*section.references, _REFERENCE],
        )

    def warnings(self) -> list[str]:
        """Return what the design does not allow."""
        untested = np.flatnonzero(~self._is_tested).tolist()
        if not untested:
            return []
        arranged = self.found.crosses[untested[0]].arranged
        counts = replicate_counts(np.bincount(arranged.group).tolist(), arranged.unit_name)
        return [
            f"The interaction was not tested for {self._listed(untested)}. It needs {MIN_UNITS} "
            "independent replicates of each of the four groups, recorded alike and side by side; "
            f"{'these are' if len(untested) == 1 else 'the first has'} {counts}."
        ]

    def _methods(self) -> str:
        """Return sentences for a paper."""
        found = self.found
        arranged = [found.crosses[index].arranged for index in np.flatnonzero(self._is_tested)]
        units = " or ".join(dict.fromkeys(unit_noun(each.unit_name) for each in arranged))
        blocks = dict.fromkeys(unit_noun(each.block_name) for each in arranged if each.block_name)
        blocking = f", and a fixed effect for each {' or '.join(blocks)}" if blocks else ""
        return (
            f"The interaction of {found.background.column} and {found.exposure.column} was "
            f"estimated as a difference of differences, with {self._control} and "
            f"{self._untreated} as the controls. It was tested as a contrast in a two-way analysis "
            f"of variance, with one value for each {units} and group{blocking}. Each of the four "
            "groups had its own variance, with Welch's approximation of the degrees of freedom "
            "(Satterthwaite 1946). Where all values were positive, the analysis was repeated on "
            "their logarithms, which gives a ratio of ratios. The p-values of each scale were "
            "corrected as a separate family."
        )

    def blocks(self, replicates: Replicates) -> list[Block]:
        """Return a table and box plots of the leading interactions."""
        named = self._with_hits[:_MAX_LISTED]
        count = max(_MAX_LISTED // max(len(named), 1), 1)
        hits = [(index, each) for index in named for each in self._top_features(index, count)]
        if not hits:
            return []
        found = self.found
        figures = [self._boxes(*hit, replicates) for hit in hits]
        listing = []
        for index, feature in hits:
            difference, ratio = self._estimates(index, feature)
            ratio_q = float(found.ratio_q[index, feature]) if ratio else None
            estimates = difference, float(found.q[index, feature]), ratio or "–", ratio_q
            listing.append([*self._names(index), found.features[feature], *estimates])
        factors = found.background.column, found.exposure.column
        titles = [*factors, "feature", "difference of differences", "q", "ratio of ratios", "its q"]
        advice = (
            "Groups that start from different levels cannot respond equally both in absolute terms "
            "and in proportion. A result on one scale alone may only reflect that. Every test is "
            f"in tables/{self.prefix}interactions.csv."
        )
        return [
            heading(f"Does the {factors[1]} act differently on each {factors[0]}?"),
            table(titles, listing),
            paragraph(advice, quiet=True),
            *(lead(each, _LEGEND) for each in figures[:2]),
            *figures[2:],
        ]

    def _boxes(self, index: int, feature: int, replicates: Replicates) -> Block:
        cross, measure = self.found.crosses[index], self._measure(feature)
        arranged, (group, treatment) = cross.arranged, self._names(index)
        factor, unit = display_unit(measure.name, measure.stored_unit)
        cells = []
        for cell in range(CELLS):
            is_other, is_treated = divmod(cell, 2)
            in_cell = arranged.group[arranged.unit_of_row] == cell
            own = arranged.rows[in_cell]
            name = f"{(self._control, group)[is_other]}, {(self._untreated, treatment)[is_treated]}"
            colour = replicates.colours[cross.group if is_other else self.found.background.label]
            shown = factor * replicates.values[own, feature]
            dots = Dots(name, colour, shown, replicates.names[own], replicates.is_incomplete[own])
            cells.append(dots.merged(arranged.unit_of_row[in_cell]))
        words = plain_name(measure.name)
        chart = box_chart(cells, measure_title(in_words(words), pretty_unit(unit)))
        title = f"{feature_title(measure.name, words)}: {group} with {treatment}"
        return figure(title, **chart, caption=incomplete_note(cells), note=_LEGEND)
