"""What was found in a screen, as tables and sentences."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from undula.analyses.compare.differences import Differences
from undula.analyses.compare.findings import tests_in_words
from undula.analyses.compare.section import REFERENCES
from undula.analyses.compare.sentences import Measure, q_value
from undula.analyses.screen.hits import Scores
from undula.analyses.screen.quality import MIN_CONTROL_WELLS, MIN_LIBRARY_WELLS
from undula.analyses.screen.wells import Wells
from undula.model.wording import counted, some_of
from undula.report.quantities import number
from undula.report.sections import Section

GOOD_Z_PRIME = 0.5

_MAX_NAMED = 3
_NOTABLE_EDGE_EFFECT = 0.5  # in standard deviations between wells
_SEPARATION_REFERENCES = (
    "Zhang JH, Chung TDY, Oldenburg KR (1999). A simple statistical parameter for use in "
    "evaluation and validation of high throughput screening assays. J. Biomol. Screen. 4: 67–73.",
    "Zhang XD (2007). A pair of new statistical parameters for quality control in RNA interference "
    "high-throughput screening assays. Genomics 89: 552–561.",
)


@dataclass(frozen=True, eq=False)
class Comparison:
    """The groups against the negative `control`. `positive` is None if no group is named so."""

    differences: Differences
    scores: Scores
    hits: pd.DataFrame
    tests: pd.DataFrame
    separation: pd.DataFrame
    control: str
    positive: str | None

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """The ranked groups but for the positive control, each with its `name` in sentences."""
        hits = self.hits[~self.hits["is_positive_control"]] if self.positive else self.hits
        return hits.assign(name=[self.differences.contrasts[index].name for index in hits.index])

    @cached_property
    def typical_separation(self) -> pd.DataFrame:
        """The medians over plates for each group and feature, the best first."""
        by_feature = self.separation.groupby(["group", "feature"], sort=False)
        medians = by_feature.agg(
            plates=("plate", "nunique"), z_prime=("z_prime", "median"), ssmd=("ssmd", "median")
        )
        return medians.sort_values("z_prime", ascending=False).reset_index()

    @cached_property
    def best_separation(self) -> pd.DataFrame:
        """A row per plate, for the group and feature that separate best."""
        return self.separation.merge(self.typical_separation[["group", "feature"]].head(1))


@dataclass(frozen=True, eq=False)
class Screen:
    """All that was found. Without a control there is no `comparison`."""

    wells: Wells
    edges: pd.DataFrame
    comparison: Comparison | None
    alpha: float

    def measure(self, feature: str) -> Measure:
        """Return how a feature and its values are written."""
        return next(each for each in self.wells.measures if each.name == feature)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that have rows, with the main one first."""
        found, names = self.comparison, [measure.name for measure in self.wells.measures]
        labels = self.wells.labels[["plate", "phase", "well", "contents", "is_bad"]]
        parts = [labels.rename(columns={"is_bad": "is_bad_well"})]
        parts.append(pd.DataFrame(self.wells.values, columns=names))
        tables = {}
        if found:
            parts.append(pd.DataFrame(found.scores.z, columns=names).add_prefix("z_"))
            tables["screen_hits"] = found.hits.reset_index(drop=True)
            tables["screen_tests"] = found.tests
            tables["screen_controls"] = found.separation.assign(
                is_positive_control=found.positive is not None
            ).reset_index(drop=True)
        tables |= {"screen_wells": pd.concat(parts, axis=1), "screen_edges": self.edges}
        return {name: table for name, table in tables.items() if len(table)}

    def section(self) -> Section:
        """Return the section without its figures."""
        labels, found = self.wells.labels, self.comparison
        wells = labels.groupby(["plate", "well"])["is_bad"].any()
        size = f"{counted(len(wells), 'well')} on {counted(labels['plate'].nunique(), 'plate')}"
        if (phases := labels["phase"].nunique()) > 1:
            size += f", in {phases} phases that are kept apart"
        findings = [f"The screen has {size}."]
        if wells.any():
            findings[0] += f" Left out as bad: {counted(wells.sum(), 'well')}."
        references: list[str] = []
        if found:
            findings += [*self._hits(found), self._separation(found)]
            references += REFERENCES[:1]
            references += _SEPARATION_REFERENCES if len(found.separation) else ()
        else:
            findings.append("To rank the hits, label the wells and give --control.")
        return Section(
            title="Screen",
            label="Screen",
            findings=[*findings, self.edge_finding],
            warnings=self._warnings(),
            methods=self._methods(),
            references=references,
        )

    def _hits(self, found: Comparison) -> list[str]:
        groups = found.candidates
        differing, scored = groups[groups["differs"]], groups.dropna(subset="z")
        features = counted(len(self.wells.measures), "key feature")
        if groups.empty:
            return []
        if len(differing):
            first = (
                f"In {features}, {len(differing):,} of {counted(len(groups), 'group')} "
                f"{'differs' if len(differing) == 1 else 'differ'} from {found.control}, at a "
                f"false discovery rate of {self.alpha * 100:g}%."
            )
        elif (found.differences.smallest_p[groups.index] < self.alpha).any():
            first = f"In {features}, no group differs significantly from {found.control}."
        else:
            first = "The groups have too few replicates for any to differ significantly."
        named = [
            f"{hit['name']}, z = {number(hit['z'], digits=2)} for "
            f"{self.measure(hit['feature']).words}"
            for hit in (differing if len(differing) else scored).head(_MAX_NAMED).to_dict("records")
        ]
        start = "The strongest" if len(differing) else "The largest scores, which may be chance"
        return [first, f"{start}: {'; '.join(named)}."] if named else [first]

    def _separation(self, found: Comparison) -> str:
        if found.separation.empty:
            return (
                f"Z′ and SSMD need {MIN_CONTROL_WELLS} wells each of {found.control} and of a "
                "positive control on one plate."
            ) + ("" if found.positive else " Name that with `undula screen --positive`.")
        best, plates = found.typical_separation.iloc[0], found.best_separation["z_prime"]
        scores = f"Z′ = {best['z_prime']:.2f}, SSMD = {best['ssmd']:.1f}"
        if len(plates) > 1:
            good = (plates >= GOOD_Z_PRIME).sum()
            scores = (
                f"median {scores}; Z′ is {GOOD_Z_PRIME} or more on {good} of {len(plates)} plates"
            )
        claim = (
            f"separates best from {found.control} in "
            f"{self.measure(best['feature']).words} ({scores})."
        )
        if found.positive:
            name = "" if "positive" in best["group"].casefold() else f", {best['group']},"
            return f"The positive control{name} {claim}"
        return (
            f"No positive control was named. The strongest group, {best['group']}, {claim} It was "
            "chosen from these data, so the scores are optimistic."
        )

    @cached_property
    def _significant_edges(self) -> pd.DataFrame:
        if self.edges.empty:
            return self.edges
        found = self.edges[self.edges["q"] < self.alpha]
        return found.sort_values("effect", key=np.abs, ascending=False)

    @cached_property
    def edge_finding(self) -> str:
        """Whether the outer wells differ from the inner ones."""
        if not self.wells.is_shape_known:
            return "Edge effects need the size of the plate: give `undula screen --plate-size`."
        if self.edges.empty or self.edges["p"].isna().all():
            return (
                "Edge effects could not be tested. That needs wells with the same contents both "
                "at the edge of a plate and inside it."
            )
        found = self._significant_edges
        if found.empty:
            return "No edge effect was detected in any key feature."
        top = found.iloc[0]
        measure, phase = self.measure(top["feature"]), top["phase"] and f" in {top['phase']}"
        return (
            f"Wells at the edge differ in {counted(found['feature'].nunique(), 'key feature')}, "
            f"most in {measure.words}{phase}: by {measure.amount(top['difference'])} from "
            f"{measure.amount(top['inner_mean'])} inside"
            f"{measure.interval(top['difference_low'], top['difference_high'])} "
            f"({q_value(top['q'])})."
        )

    def _warnings(self) -> list[str]:
        warnings, edges, found = [], self._significant_edges, self.comparison
        if len(edges) and abs(edges["effect"].iloc[0]) >= _NOTABLE_EDGE_EFFECT:
            warnings.append(
                "The plates have an edge effect, for which the hits are not corrected. Confirm a "
                "hit in other positions, above all if only it or only its control is at the edge."
            )
        if not found:
            return warnings
        plates = self.wells.labels["plate"]
        controlled = {*plates[self.is_control]}
        if lacking := [
            name for name in plates[self.wells.is_good].unique() if name not in controlled
        ]:
            warnings.append(
                f"These plates have no good well of {found.control}, so their wells have no "
                f"z-scores: {some_of(lacking)}."
            )
        if found.positive and len(found.separation):
            failed = found.best_separation.query("z_prime < 0")["plate"].tolist()
            if failed:
                warnings.append(
                    f"The controls overlap (Z′ below 0) on {counted(len(failed), 'plate')}: "
                    f"{some_of(failed, 8)}. One well there cannot tell a hit from the control."
                )
        return warnings

    @cached_property
    def is_control(self) -> np.ndarray:
        """Whether each well is a good one of the negative control."""
        is_control = np.zeros(len(self.wells.labels), bool)
        for controls in self.comparison.scores.controls if self.comparison else ():
            is_control[controls] = True
        return is_control

    def _methods(self) -> str:
        found, names = self.comparison, [measure.name for measure in self.wells.measures]
        sentences = [f"The screen was assessed on these features: {', '.join(names)}."]
        if not self.wells.is_good.all():
            sentences.append("Wells that were marked as bad or were duplicates were excluded.")
        if self.wells.labels["phase"].nunique() > 1:
            sentences.append("Each phase was analysed separately.")
        if found:
            sentences.append(
                f"A well's z-score was its difference from the mean of the {found.control} wells "
                "on its plate, divided by their standard deviation within plates, pooled over "
                "the plates. Groups were ranked by their largest absolute mean z-score."
            )
        if found and (tests := tests_in_words(found.tests["test"])):
            sentences.append(
                f"Each group was compared with {found.control} by {tests}. Its p-values were "
                "combined by Simes's method and corrected over the groups (Benjamini and "
                f"Hochberg, 1995), and groups with q < {self.alpha:g} were ranked first."
            )
        if found and len(found.separation):
            group = found.best_separation["group"].iloc[0]
            other = found.positive or f"the strongest group, {group}, which was chosen post hoc"
            sentences.append(
                "The Z′ factor (Zhang et al., 1999) and the strictly standardised mean difference "
                f"(SSMD; Zhang, 2007) were calculated on each plate between {found.control} and "
                f"{other}."
            )
        if len(self.edges) and (tests := tests_in_words(self.edges["test"])):
            sentences.append(
                "Wells in the outer rows and columns were compared with inner wells of the same "
                f"plate and contents by {tests}, with control of the false discovery rate. On a "
                f"plate with at least {MIN_LIBRARY_WELLS} groups of one well, those counted as "
                "having the same contents."
            )
        return " ".join(sentences)
