"""The choice of features to report, and the sentences that give their sizes in real units."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from undula.features.catalogue import display_unit, find_summary
from undula.features.plain_names import HEADLINES, plain_name, prominence
from undula.io.tabular.column_roles import without_window
from undula.model.figures import pretty_unit
from undula.model.wording import plural, unit_noun
from undula.report.quantities import number, q_value

_NOTABLE_ADJUSTMENT = 0.02  # of the difference


def leading(
    names: Sequence[str], candidates: np.ndarray, strength: np.ndarray, count: int
) -> list[int]:
    """Return the candidates to report first: the plainest of each trait, the strongest first.

    `candidates` are indices into `names`, and `strength` has an entry for each name.
    """
    ranks = {index: prominence(names[index]) for index in candidates.tolist()}
    ordered = sorted(ranks, key=lambda i: (ranks[i].tier, ranks[i].order, -strength[i]))
    best: dict[str, int] = {}
    for index in ordered:
        best.setdefault(ranks[index].trait, index)

    def key(index: int) -> tuple[float, ...]:
        tier, order, trait = ranks[index]
        is_repeat = best[trait] != index
        return tier, is_repeat, order if is_repeat else 0, -strength[index]

    return sorted(ordered, key=key)[:count]


@dataclass(frozen=True)
class Measure:
    """A feature as it is written. `stored_unit` is that of the tables."""

    name: str
    stored_unit: str

    @property
    def words(self) -> str:
        """The feature in words, with its column if the words alone would not identify it."""
        bare, words = without_window(self.name), plain_name(self.name)
        if bare in HEADLINES:
            return f"the {words}"
        return f"the {words} ({self.name})" if find_summary(bare) else words

    def value(self, value: float) -> str:
        """Return a value in the unit in which it is shown, without that unit."""
        return number(float(value) * display_unit(self.name, self.stored_unit)[0])

    def amount(self, value: float) -> str:
        """Return a value with its unit, if that is known."""
        unit = display_unit(self.name, self.stored_unit)[1]
        if unit == "1" or "length" in unit:  # a table that does not say micrometres or pixels
            unit = ""
        return f"{self.value(value)} {re.sub('^1/', 'per ', pretty_unit(unit))}".strip()

    def interval(self, low: float, high: float) -> str:
        """Return ``, 95% CI -301 to -257``, or nothing if there is no interval."""
        if not math.isfinite(low + high):
            return ""
        return f", 95% CI {self.value(low)} to {self.value(high)}"


def replicate_counts(counts: Iterable[int], unit_name: str) -> str:
    """Return ``6 and 6 plates``."""
    *others, last = (f"{count:,}" for count in counts)
    return f"{', '.join(others)} and {last} {plural(unit_noun(unit_name))}"


def percentage(fraction: float) -> str:
    """Return the size of a relative change, which is rounded to neither 0% nor 100%."""
    size = abs(fraction)
    return f"{size:.1%}" if size < 0.01 or 0.99 < size < 1 else f"{size:.0%}"


@dataclass(frozen=True)
class Change:
    """How one feature of a group differs from the control's.

    Attributes
    ----------
    mean, control_mean
        The observed means of the independent units.
    difference, low, high
        The estimate that allows for the `block`, and its 95% interval.
    replicates
        The numbers of units, in words.
    """

    measure: Measure
    mean: float
    control_mean: float
    difference: float
    low: float
    high: float
    q: float
    replicates: str
    block: str

    @property
    def _ratio(self) -> float | None:
        """The ratio of the means, unless signs or an effect of the blocks make it misleading."""
        observed = self.mean - self.control_mean
        is_outside = observed < self.low or observed > self.high
        if self.control_mean <= 0 or self.mean < 0 or is_outside or observed * self.difference <= 0:
            return None
        return self.mean / self.control_mean

    def size(self, comparatives: tuple[str, str] = ("lower", "higher")) -> str:
        """Return ``31% lower`` or ``2.4 times as high``; without a ratio, ``12 µm/s higher``."""
        word, ratio = comparatives[self.difference > 0], self._ratio
        if ratio is None:
            return f"{self.measure.amount(abs(self.difference))} {word}"
        if ratio >= 2:
            return f"{number(ratio, digits=2)} times as high"
        return f"{percentage(ratio - 1)} {word}"

    def sentence(self, group: str, control: str) -> str:
        """Return a sentence for a paper, which is complete by itself."""
        headline, size = HEADLINES.get(self.measure.name), self.size()
        if size.endswith("as high"):
            claim = f"In {group}, {self.measure.words} was {size} as in {control}"
        elif headline and headline.comparatives:
            claim = f"{group} was {self.size(headline.comparatives)} than {control}"
        else:
            claim = f"In {group}, {self.measure.words} was {size} than in {control}"
        return f"{claim} ({self._evidence()})."

    def _evidence(self) -> str:
        measure, difference = self.measure, "difference"
        adjustment = self.difference - (self.mean - self.control_mean)
        if self.block and abs(adjustment) > _NOTABLE_ADJUSTMENT * abs(self.difference):
            difference = f"adjusted for {unit_noun(self.block)}, difference"
        return (
            f"{measure.value(self.mean)} against {measure.amount(self.control_mean)}; "
            f"{difference} {measure.amount(self.difference)}"
            f"{measure.interval(self.low, self.high)}; {self.replicates}; {q_value(self.q)}"
        )
