"""All that one call of `classify` found, for its tables and its part of the report."""

from dataclasses import dataclass, field

import numpy as np

from undula.stats.classifiers.elimination import Elimination
from undula.stats.classifiers.validation import Classifier, Score, Validation


@dataclass(frozen=True, eq=False)
class Selection:
    """The curve, and the `chosen` features: indices from an elimination on all the rows."""

    curve: Elimination
    size: int
    chosen: np.ndarray

    @property
    def accuracy(self) -> float:
        """The curve's mean at the chosen size."""
        return float(self.curve.mean[self.curve.sizes == self.size][0])

    @property
    def kept_share(self) -> np.ndarray:
        """The share of the repeats that chose each of the features too."""
        return self.curve.kept_share(self.chosen, self.size)


@dataclass(frozen=True, eq=False)
class Transfer:
    """Curves on the `tested` groups, with features `borrowed` from the `sources`, or their own."""

    sources: list[str]
    tested: list[str]
    borrowed: Elimination
    own: Elimination


@dataclass(frozen=True, eq=False)
class Omission:
    """The predictions without the `features` features of one class."""

    name: str
    features: int
    validation: Validation


@dataclass(eq=False, kw_only=True)
class Outcome:
    """The results of one study.

    Attributes
    ----------
    unit
        What is kept whole in every split, if that is more than a row.
    random, held_out
        Predictions from stratified folds, and with whole values of `held_column` held out.
    is_held_out
        Whether the user asked for the second, which is then the main result.
    curves
        Eliminations that start from other sets of features, by name.
    shuffled
        The main accuracy under each shuffle of the labels.
    """

    by: str
    names: list[str]
    classifier: Classifier
    max_missing: float
    seed: int
    unit: str
    random: Validation
    held_out: Validation | None = None
    held_column: str = ""
    is_held_out: bool = False
    selection: Selection | None = None
    curves: dict[str, Elimination] = field(default_factory=dict)
    transfer: Transfer | None = None
    omissions: list[Omission] = field(default_factory=list)
    shuffled: list[float] = field(default_factory=list)

    @property
    def main(self) -> Validation:
        """The predictions that the user asked for."""
        return self.held_out if self.held_out and self.is_held_out else self.random

    @property
    def p(self) -> float:
        """The share of the labellings, the true one included, that score at least as well."""
        matched = sum(each >= self.main.accuracy for each in self.shuffled)
        return (1 + matched) / (1 + len(self.shuffled))

    def scores(self) -> list[tuple[str, str, Score]]:
        """Return the split, the rows scored and the score of each result, the main one first."""
        splits = [("random", self.random), (f"{self.held_column} held out", self.held_out)]
        scores = []
        for name, validation in splits[:: -1 if self.is_held_out else 1]:
            if validation:
                scores.append((name, "all", validation.score()))
                if not validation.testable.all():
                    scores.append((name, "testable", validation.score(validation.testable)))
        return scores


def confusion(validation: Validation) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes, and how often each (row) was taken for each (column)."""
    names, truth = np.unique(validation.truth, return_inverse=True)
    pairs = truth * len(names) + np.searchsorted(names, validation.predicted)
    return names, np.bincount(pairs, minlength=len(names) ** 2).reshape(len(names), -1)
