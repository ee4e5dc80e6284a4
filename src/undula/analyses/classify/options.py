"""The choices of `classify`, declared once for the command line and Python."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from undula.model.errors import UndulaError
from undula.study.feature_options import flag

_LIMITS = {
    "folds": (2, 1000),
    "repeats": (0, 1000),
    "keep": (1, 1_000_000),
    "shuffles": (0, 100_000),
    "max_missing": (0, 1),
    "seed": (0, 2**32),
}


@dataclass(frozen=True, kw_only=True)
class ClassifyOptions:
    """How to classify, and what else to find out.

    Parameters
    ----------
    hold_out
        Test on whole values of this label, such as day, that training never saw.
    classifier
        logistic is the regression of Javer et al. 2018, with their cleaning.
    folds
        The number of folds: 5, or with --hold-out one for each value if there are up to 10.
    unit
        The column of independent replicates, in place of the plate, well or animal.
    only
        Classify only these groups.
    feature_set
        Use only a set that `undula names` lists, or a file of names.
    without
        Leave out these classes of features, such as derivatives or morphology.
    max_missing
        Drop features missing in a larger share of the training rows: 0.5, or 0.025 for logistic.
    repeats
        How often to repeat the elimination of features; 0 for no selection.
    keep
        How many features to select. By default, the fewest that do about as well as any number.
    feature_classes
        Also score without each class of features in turn.
    curves
        Also draw the curve of this set or file, or without a class, as no-derivatives.
    select_on
        Also choose features on these groups (or LABEL=VALUE), and score them on the others.
    shuffles
        Also score this many shuffles of the labels, which gives a p-value.
    seed
        Decides the folds and the shuffles.
    """

    hold_out: str | None = None
    classifier: Literal["discriminant", "logistic"] = "discriminant"
    folds: int | None = None
    unit: str | None = None
    only: tuple[str, ...] = ()
    feature_set: str | Path | None = None
    without: tuple[str, ...] = ()
    max_missing: float | None = None
    repeats: int = 10
    keep: int | None = None
    feature_classes: bool = False
    curves: tuple[str, ...] = ()
    select_on: tuple[str, ...] = ()
    shuffles: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        if self.classifier not in ("discriminant", "logistic"):
            raise UndulaError(
                f"--classifier is {self.classifier!r}; give discriminant or logistic."
            )
        for name, (low, high) in _LIMITS.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise UndulaError(f"{flag(name)} is {value:g}; give {low} to {high:,}.")
        if not self.repeats and (self.keep or self.curves or self.select_on):
            raise UndulaError(
                "--keep, --curve and --select-on need an elimination; leave out --repeats 0."
            )
        for name in ("only", "without", "curves", "select_on"):
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str | Path) else (*given,))
