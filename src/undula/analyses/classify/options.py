"""The options of `classify`."""

from dataclasses import dataclass

from undula.analyses.base import ProfileOptions, UnitOptions
from undula.model.errors import UndulaError
from undula.model.options import Names, PathLike, option
from undula.stats.classifiers.model import Classifier
from undula.study.options import SeedOptions


@dataclass(frozen=True, kw_only=True)
class ClassifyOptions(ProfileOptions, UnitOptions, SeedOptions):
    """What to predict, how to test that, and what else to find out."""

    by: str = option("strain", "The label to predict.", is_column=True)
    hold_out: str | None = option(
        None,
        "Test on whole values of this label, such as day, that were left out of training.",
        is_column=True,
    )
    classifier: Classifier = option(
        "discriminant", "logistic is the regression of Javer et al. (2018), with their cleaning."
    )
    folds: int | None = option(
        None,
        "How many folds. By default 5, or with --hold-out one per value if there are up to 10.",
        low=2,
        high=1000,
    )
    only: Names = option((), "Classify only these groups.")
    feature_set: PathLike | None = option(
        None, "Use only these features: a set such as tierpsy_8, or a file of names.", typed_as=str
    )
    without: Names = option((), "Leave out a class of features, such as derivatives or morphology.")
    max_missing: float | None = option(
        None,
        "Drop features that are missing in more than this fraction of the training rows. By "
        "default 0.5, or 0.025 for logistic.",
        low=0,
        high=1,
    )
    repeats: int = option(
        10, "How often to repeat the elimination of features; 0 for none.", low=0, high=1000
    )
    keep: int | None = option(
        None, "How many features to select. By default, the fewest that score near the best.", low=1
    )
    feature_classes: bool = option(False, "Also score without each class of features in turn.")
    curves: Names = option(
        (), "Also eliminate features from this set or file, or without a class, as no-derivatives."
    )
    select_on: Names = option(
        (), "Also select features on these groups (or LABEL=VALUE), and score them on the others."
    )
    shuffles: int = option(
        0, "Also score this many shuffles of the labels, for a p-value.", low=0, high=100_000
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.repeats and (self.keep or self.curves or self.select_on):
            raise UndulaError("--keep, --curve and --select-on need --repeats to be 1 or more.")
