"""The options of `compare`."""

from dataclasses import dataclass

from undula.analyses.base import DesignOptions, ProfileOptions
from undula.model.options import Names, PathLike, option
from undula.stats.feature_tests import Test
from undula.stats.multiple import ALPHA
from undula.study.options import ControlOptions, SeedOptions


@dataclass(frozen=True, kw_only=True)
class CompareOptions(ProfileOptions, DesignOptions, ControlOptions, SeedOptions):
    """What to compare, and by which test."""

    by: str | None = option(
        None,
        "The column of the groups, such as strain or treatment. By default, the one that has the "
        "control's label.",
        is_column=True,
    )
    within: Names = option(
        (),
        "Compare separately at each level of this column. By default, whichever of strain, "
        "treatment, dose and age vary; none pools them.",
        is_column=True,
    )
    trend: Names = option(
        (),
        "A column of amounts to test for a trend. By default dose and age; none for no trend.",
        is_column=True,
    )
    interaction: str | None = option(
        None,
        "The control of a second factor, as DMSO or treatment=DMSO, for the test of whether groups "
        "respond to it differently. By default a usual name for a control; none for no such test.",
    )
    test: Test = option(
        "auto",
        "auto is an exact test of ranks, or a t-test where replicates are few. permutation is the "
        "test of ranks alone, and mixed a linear mixed model.",
    )
    alpha: float = option(ALPHA, "The false discovery rate.", above=0, below=1)
    feature_set: PathLike | None = option(
        None,
        "Test only these features: a set such as tierpsy_8, or a file of names.",
        typed_as=str,
    )
