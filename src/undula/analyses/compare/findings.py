"""What a comparison found, and how far its design can be trusted, in plain words."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from undula.analyses.compare.differences import Differences, Overall, ranking
from undula.analyses.compare.sentences import (
    Change,
    Measure,
    leading,
    replicate_counts,
)
from undula.features.plain_names import Tier, prominence
from undula.model.wording import counted, counted_units, plural, some_of, unit_noun
from undula.report.quantities import q_value
from undula.stats import feature_tests
from undula.stats.contrasts import Contrast

_MAX_NAMED = 5
_MAX_LISTED = 4
_MAX_SENTENCES = 8
_METHODS = {
    feature_tests.WILCOXON: "Wilcoxon's rank-sum test",
    feature_tests.VAN_ELTEREN: "van Elteren's rank-sum test within blocks",
    feature_tests.JONCKHEERE: "the Jonckheere–Terpstra test for a trend",
    feature_tests.STUDENT: "Student's t-test",
    feature_tests.BLOCKED_T: "the t-test of a linear model with an intercept per block",
    feature_tests.SLOPE_T: "the t-test of a slope over the ordered levels",
    feature_tests.WELCH: "Welch's t-test",
    feature_tests.HSU: "Hsu's t-test (Welch's t on the smaller group's degrees of freedom)",
    feature_tests.MIXED: "a linear mixed model with a random intercept per block (REML)",
    feature_tests.BAYESIAN: "a Bayesian mixed model with random blocks and Jeffreys's prior",
}
_T_TESTS = (feature_tests.STUDENT, feature_tests.BLOCKED_T, feature_tests.SLOPE_T)


def tests_in_words(names: Iterable[str]) -> str:
    """Return the tests that a table's column ``test`` names, for a paper's methods."""
    used = {*names}
    return " or ".join(
        words for start, words in _METHODS.items() if any(name.startswith(start) for name in used)
    )


@dataclass(frozen=True, eq=False)
class Summary:
    """A comparison, with the names that its sentences need. `day` is the largest block.

    Groups were compared separately at each level of the columns `within`. The names of the tables
    start with `prefix`.
    """

    differences: Differences
    overall: Overall
    features: Sequence[str]
    meanings: Mapping[str, str]
    units: Mapping[str, str]
    by: str
    control: str
    day: str
    within: Sequence[str]
    seed: int
    prefix: str = ""

    @cached_property
    def ranked(self) -> list[int]:
        """The groups' contrasts, those that differ the most first."""
        return ranking(self.differences, self.overall)

    @cached_property
    def trends(self) -> list[int]:
        """The contrasts that are trends, those with the most hits first."""
        own = [index for index, each in enumerate(self.differences.contrasts) if each.over]
        return sorted(own, key=lambda index: -self.hit_counts[index])

    @cached_property
    def hit_counts(self) -> np.ndarray:
        """How many features are significant in each contrast."""
        return self.differences.hits.sum(axis=1)

    @cached_property
    def is_testable(self) -> np.ndarray:
        """Whether each contrast's design allows a significant result."""
        return (self.differences.smallest_p < self.differences.alpha) & ~self._is_withheld

    @cached_property
    def _is_withheld(self) -> np.ndarray:
        """Whether a difference in the recording conditions left a contrast nothing to test."""
        return self.differences.is_confounded & np.isnan(self.differences.p).all(axis=1)

    @cached_property
    def _used(self) -> list[set[str]]:
        """The names of the tests of each contrast."""
        return [{*own.tolist()} - {""} for own in self.differences.tests]

    def _using(self, *starts: str) -> list[int]:
        """Return the contrasts with a test whose name starts in one of these ways."""
        return [i for i, own in enumerate(self._used) if any(n.startswith(starts) for n in own)]

    def top_features(self, index: int, count: int) -> list[int]:
        """Return a contrast's hits to report first: plain features of different traits."""
        low, high = (self.differences.measure(end)[index] for end in ("effect_low", "effect_high"))
        lower_bound = np.nan_to_num(np.maximum(low, -high))
        hits = np.flatnonzero(self.differences.hits[index])
        return leading(self.features, hits, lower_bound, count)

    def measure(self, feature: int) -> Measure:
        """Return how a feature and its values are written."""
        return Measure(self.features[feature], self.units.get(self.features[feature], ""))

    def change(self, index: int, feature: int) -> Change:
        """Return how a feature of a group differs from the control's."""
        found = self.differences
        arranged = found.contrasts[index].arranged

        def value(name: str) -> float:
            return float(found.measure(name)[index, feature])

        return Change(
            self.measure(feature),
            mean=value("observed_mean"),
            control_mean=value("observed_control_mean"),
            difference=value("difference"),
            low=value("difference_low"),
            high=value("difference_high"),
            q=float(found.q[index, feature]),
            replicates=replicate_counts(found.counts[index, :, feature], arranged.unit_name),
            block=self.day if arranged.is_across else arranged.block_name,
        )

    def _reported(self, index: int, count: int) -> list[int]:
        """Return the top features. Derived and abstract ones appear only for lack of others."""
        features = self.top_features(index, count)
        tiers = [prominence(self.features[feature]).tier for feature in features]
        return features[: sum(tier <= max(tiers[0], Tier.PLAIN) for tier in tiers)]

    def _trend(self, index: int, feature: int) -> str:
        slope = self.change(index, feature)
        measure, n = slope.measure, self.differences.counts[index, :, feature].sum()
        replicates = counted_units(n, self.differences.contrasts[index].arranged.unit_name)
        return (
            f"{measure.words} {'rises' if slope.difference > 0 else 'falls'} (slope "
            f"{measure.amount(slope.difference)} a level{measure.interval(slope.low, slope.high)}; "
            f"{replicates}; {q_value(slope.q)})"
        )

    def sizes(self, index: int) -> tuple[int, int]:
        """Return the number of units in a group and in its control."""
        group = self.differences.contrasts[index].arranged.group
        return int((group > 0).sum()), int((group == 0).sum())

    def findings(self) -> list[str]:
        """Return the answer to how the groups differ from the control."""
        contrasts, tested = self.differences.contrasts, (~np.isnan(self.differences.p)).sum(axis=1)
        differing = [index for index in self.ranked if self.differences.differs[index]]
        level = f"at a false discovery rate of {self.differences.alpha * 100:g}%"
        if self._is_withheld.all():
            return [
                f"No feature was tested, because the filming differs from that of {self.control}. "
                "The effect sizes only describe the data."
            ]
        if not self.is_testable.any():
            return [
                f"No difference from {self.control} could be significant in this design, however "
                "large. The effect sizes only describe the data."
            ]
        sentences = []
        if differing and len(self.ranked) > min(len(differing), _MAX_NAMED):
            verb = "differs" if len(differing) == 1 else "differ"
            sentences.append(
                f"{len(differing):,} of {len(self.ranked):,} groups {verb} from {self.control}, "
                f"{level}."
            )
        named = differing[:_MAX_NAMED]
        for index in named:
            name, count = contrasts[index].name, min(max(_MAX_SENTENCES // len(named), 2), 4)
            reported = self._reported(index, count)
            sentences += [
                self.change(index, each).sentence(name, self.control) for each in reported
            ]
        if named and len(self.features) > 1:
            totals = [
                f"{self.hit_counts[index]:,} of {tested[index]:,} in {contrasts[index].name}"
                for index in named
            ]
            sentences.append(f"Features that differ from {self.control}: {'; '.join(totals)}.")
        if len(differing) > _MAX_NAMED:
            sentences.append(f"{self.prefix}hits.csv ranks all the groups.")
        if by_chance := [
            i for i in self.ranked if self.hit_counts[i] and not self.differences.differs[i]
        ]:
            sentences.append(
                f"A few features of {self._names(by_chance)} are significant too, but no more than "
                "chance would give beside the other groups' effects. They are not evidence of a "
                "difference."
            )
        without_hits = [i for i in self.ranked if self.is_testable[i] and not self.hit_counts[i]]
        if without_hits:
            sentences.append(
                f"No feature of {self._names(without_hits)} differs from {self.control} {level}. "
                "That does not show that they are the same."
            )
        if limited := np.flatnonzero(self.differences.is_confounded).tolist():
            sentences.append(
                f"The filming of {self._names(limited)} differs from that of {self.control}, so "
                "only the features that this cannot affect were tested."
            )
        if multivariate_only := [
            index for index in without_hits if self.overall.q[index] < self.differences.alpha
        ]:
            sentences.append(
                f"The whole profile of {self._names(multivariate_only)} does differ in the "
                "multivariate test, which is worth checking with more replicates."
            )
        for index in self.trends[:_MAX_NAMED]:
            own, count = contrasts[index], self.hit_counts[index]
            series = f"{own.over} ({own.levels[0]} to {own.levels[-1]})"
            series += f" in {own.name}" if own.group or own.within else ""
            if self.differences.differs[index]:
                trends = [self._trend(index, each) for each in self._reported(index, 2)]
                sentences.append(
                    f"With {series}, {counted(count, 'feature')} of {tested[index]:,} "
                    f"{'follows' if count == 1 else 'follow'} a trend: {', and '.join(trends)}."
                )
            elif self.is_testable[index]:
                sentences.append(f"No feature follows a trend with {series}.")
        return sentences

    def _names(self, indices: Sequence[int]) -> str:
        contrasts = (self.differences.contrasts[index] for index in indices)
        return some_of(
            [
                f"{each.name or 'the trend'} over {each.over}" if each.over else each.name
                for each in contrasts
            ]
        )

    def _names_or_count(self, indices: Sequence[int]) -> str:
        """Name all of the contrasts or none, since a paper's methods cannot say "and 7 more"."""
        if len(indices) <= _MAX_LISTED:
            return self._names(indices)
        return f"{len(indices):,} of the {len(self.differences.contrasts):,} comparisons"

    def design(self) -> list[str]:
        """Return what was counted as independent, and what was compared within what."""
        kinds = defaultdict(list)
        for index, each in enumerate(self.differences.contrasts):
            if len(each.arranged.rows):
                kinds[each.arranged.unit_name, each.arranged.block_name].append(index)
        sentences = []
        for (unit, block), indices in kinds.items():
            arranged = [self.differences.contrasts[index].arranged for index in indices]
            is_pooled = any(len(each.rows) > len(each.group) for each in arranged)
            text = f"each {unit_noun(unit)} counts once"
            if is_pooled:
                text += ", as the mean of its rows"
            if block:
                text += f", and is compared only within its {unit_noun(block)}"
            if len(kinds) > 1:
                text = f"For {self._names_or_count(indices)}, {text}"
            sentences.append(f"{text[0].upper()}{text[1:]}.")
        if partly := [
            i for i, each in enumerate(self.differences.contrasts) if each.arranged.is_across
        ]:
            day = unit_noun(self.day)
            sentences.append(
                f"For {self._names_or_count(partly)}, only some {plural(day)} are shared with the "
                f"control, so a mixed model with a random offset per {day} compares both within "
                "and between them."
            )
        if few := self._using(*_T_TESTS):
            which = f" of {self._names(few)}" if len(few) <= _MAX_LISTED else ""
            sentences.append(
                f"Where there are too few replicates{which} for a test of ranks, t-tests are "
                "used. They assume that replicates vary normally, on a logarithmic scale if the "
                "values are positive and span a wide range. Student's also assumes equal "
                "spread."
            )
        if unequal := np.flatnonzero(self.differences.has_unequal_spread).tolist():
            sentences.append(
                f"For {self._names_or_count(unequal)}, the spread may differ from the control's, "
                "so each p is the larger of the usual one and that of Hsu's t-test, which allows "
                "for that."
            )
        return sentences

    def methods(self) -> str:
        """Return a paragraph for a paper."""
        found = self.differences
        tests = [words for name, words in _METHODS.items() if self._using(name)]
        tested = int((~np.isnan(found.p)).any(axis=0).sum())
        sentences = [
            f"Each {self.by} was compared with {self.control} on {counted(tested, 'feature')}."
        ]
        if untested := len(self.features) - tested:
            sentences.append(
                f"Another {untested:,} could not be tested, as when empty or constant."
            )
        if self.within:
            sentences.append(f"That was done separately for each {' and '.join(self.within)}.")
        if found.is_confounded.any():
            sentences.append(
                "Where groups had been filmed differently, only the features that this cannot "
                "affect were tested."
            )
        if tests:
            sentences.append(
                f"The two-sided p-values are from {'; or '.join(tests)}. The table of results "
                "names the test of each."
            )
        if any(name.endswith(feature_tests.ON_SCORES) for own in self._used for name in own):
            sentences.append("The mixed model was fitted to the normal scores of the ranks.")
        sentences += self.design()
        sentences.append(
            f"The {int((~np.isnan(found.p)).sum()):,} p-values were corrected together (Benjamini "
            f"and Hochberg 1995), and q < {found.alpha:g} was taken as significant. Means are "
            "those of the independent replicates. Differences and standardised effects (Hedges' g) "
            "allow for any blocks. Their 95% confidence intervals assume normal errors, and are "
            "not corrected for multiple tests."
        )
        if not np.isnan(self.overall.p).all():
            sentences.append(
                "Whole profiles were compared by the distance between group means over the leading "
                f"principal components of the z-scores, under permutation (seed {self.seed})."
            )
        return " ".join(sentences)

    def warnings(self) -> list[str]:
        """Return what the design does not allow."""
        contrasts, sentences = self.differences.contrasts, []
        day, days = unit_noun(self.day), plural(unit_noun(self.day))
        indices = range(len(contrasts))
        if self.differences.discarded:
            sentences.append(
                "These features were selected for telling this study's groups apart. So q also "
                f"allows for the {self.differences.discarded:,} that were not selected, and whole "
                "profiles are not tested. The effects and p-values are still too optimistic; only "
                "new recordings can confirm them."
            )
        if any(each.ignores_days for each in contrasts):
            sentences.append(
                "Each animal is compared with itself as it ages, but age changes together with the "
                f"{day}, so either could cause a difference. Record cohorts whose ages overlap."
            )
        if unmatched := [i for i in indices if not len(contrasts[i].arranged.rows)]:
            sentences.append(
                f"No control matches {self._names(unmatched)}, so there is no test. To compare "
                "across the other labels, give --within none."
            )
        unblocked = [i for i in indices if not (i in unmatched or contrasts[i].arranged.block_name)]
        if by_day := [i for i in unblocked if contrasts[i].arranged.unit_name == self.day]:
            sentences.append(
                f"The control shares no {day} with {self._names(by_day)}, or too few to test "
                f"within, so a difference could be one between {days}. Whole {days} are therefore "
                f"the replicates. Record controls beside each group, or, if {days} "
                "are known not to matter, give --block none."
            )
        is_few = self.differences.smallest_p >= self.differences.alpha
        if few := [i for i in indices if is_few[i] and i not in unmatched]:
            first, (n, n_control) = contrasts[few[0]], self.sizes(few[0])
            sentences.append(
                f"There are too few replicates of {self._names(few)} for any result to be "
                f"significant: with {counted_units(n, first.arranged.unit_name)} against "
                f"{n_control}, p cannot be below {self.differences.smallest_p[few[0]]:.2g}. "
                "Record at least three, side by side with the controls."
            )
        sentences += self._resolution_warning()
        if partial := [i for i in indices if i not in unmatched and _unused(contrasts[i])]:
            count = len({row for i in partial for row in _unused(contrasts[i])})
            sentences.append(
                f"Left out of the tests: {counted(count, 'row')} of {self._names(partial)}, "
                f"because they have no matching control (as on the same "
                f"{day if self.day else 'plate'})."
            )
        if self._using(feature_tests.MIXED):
            sentences.append(
                "The mixed model assumes normal errors of equal spread. On skewed features and "
                "unequal groups it can give false positives."
            )
        return sentences

    def _resolution_warning(self) -> list[str]:
        tests = int((~np.isnan(self.differences.p)).sum())
        needed = math.ceil(self.differences.smallest_p.min() * tests / self.differences.alpha)
        if needed <= 1 or self.hit_counts.any() or not self.is_testable.any():
            return []
        smallest_p = self.differences.smallest_p.min()
        return [
            f"With so few replicates, p cannot be below {smallest_p:.2g}, so "
            f"nothing can be significant unless at least {needed:,} of the {tests:,} tests reach "
            "it together. Record more, choose a few features beforehand (--feature-set "
            "tierpsy_8), or assume normal errors (--test mixed)."
        ]


def _unused(contrast: Contrast) -> list[int]:
    return [*{*contrast.rows.tolist()} - {*contrast.arranged.rows.tolist()}]
