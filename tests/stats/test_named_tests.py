"""Every p-value can be had again from the test that its row names."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import undula


def study(control, group, **labels):
    strain = np.repeat(["N2", "mut"], [len(control), len(group)])
    values = pd.DataFrame(np.vstack([control, group])).add_prefix("f")
    return pd.DataFrame({"strain": strain, **labels}).join(values)


def compared(table, **options):
    return undula.compare(table, by="strain", control="N2", jobs=1, **options)


def hsu(control, group):
    t = stats.ttest_ind(control, group, equal_var=False).statistic
    return 2 * stats.t.sf(abs(t), min(len(control), len(group)) - 1)


BY_SCIPY = {
    "Wilcoxon rank-sum": lambda a, b: stats.mannwhitneyu(a, b, method="exact").pvalue,
    "Student t": lambda a, b: stats.ttest_ind(a, b).pvalue,
    "Welch t": lambda a, b: stats.ttest_ind(a, b, equal_var=False).pvalue,
    "Hsu t": hsu,
}


@pytest.mark.filterwarnings("ignore:Precision loss")
@pytest.mark.parametrize(
    ("sizes", "spread", "names"),
    [
        ((3, 3), 1, {"Student t", "Welch t"}),
        ((12, 3), 1, {"Wilcoxon rank-sum", "Student t", "Hsu t"}),
        ((15, 15), 1, {"Wilcoxon rank-sum"}),
        ((60, 6), 3, {"Wilcoxon rank-sum", "Hsu t"}),
    ],
)
def test_each_p_value_is_scipys_for_the_test_that_is_named(sizes, spread, names):
    random = np.random.default_rng(0)
    control, group = (random.normal(size=(size, 60)) for size in sizes)
    group = spread * group + 9 * (np.arange(60) % 4 == 0)
    for side in (control, group):
        side[:, 20:40], side[:, 40:] = np.exp(side[:, 20:40]), (side[:, 40:] - 0.5).clip(0)
    found = compared(study(control, group)).tests.dropna(subset="p")
    for place, row in found.iterrows():
        name, is_logged, _ = row["test"].partition(" on logarithms")
        sides = control[:, place], group[:, place]
        theirs = BY_SCIPY[name](*(map(np.log, sides) if is_logged else sides))
        assert row["p"] == pytest.approx(theirs, rel=1e-6)
    assert set(found["test"].str.removesuffix(" on logarithms")) == names


def test_few_replicates_in_blocks_have_the_p_values_of_statsmodels():
    from statsmodels.formula.api import ols

    random, day = np.random.default_rng(1), np.array([*"1122311233"])
    table = study(*random.normal(size=(2, 5, 12)), day=day)
    found = compared(table).tests
    theirs = [
        ols(f"{name} ~ strain + day", table).fit().pvalues.iloc[1] for name in found["feature"]
    ]
    np.testing.assert_allclose(found["p"], theirs)
    assert set(found["test"]) == {"t within blocks"}


def test_three_pairs_have_the_paired_t_test():
    control, group = np.random.default_rng(2).normal(size=(2, 3, 12))
    found = compared(study(control, group, day=[*"123123"])).tests
    np.testing.assert_allclose(found["p"], stats.ttest_rel(control, group).pvalue)


@pytest.mark.parametrize("sizes", [(3, 3), (6, 6), (12, 4), (60, 6)])
def test_a_p_value_does_not_depend_on_what_else_is_tested(sizes, tmp_path):
    random = np.random.default_rng(3)
    control, group = (random.normal(size=(size, 200)) for size in sizes)
    group[:, 0] += 12
    (tmp_path / "one.txt").write_text("f0")
    table = study(control, group)
    alone = compared(table, feature_set=tmp_path / "one.txt").tests
    assert alone["p"][0] == pytest.approx(compared(table).tests["p"][0], rel=1e-9, abs=0)
    assert alone["p"][0] < 0.001


def test_three_against_three_finds_large_effects_and_says_what_it_assumed():
    control, group = np.random.default_rng(4).normal(size=(2, 3, 100))
    group[:, :10] += 8
    found = compared(study(control, group))
    assert (found.tests["q"][:10] < 0.05).sum() >= 8
    assert "assume that replicates vary normally" in found.section.methods
    assert compared(study(control, group), test="permutation").tests["p"].min() == pytest.approx(
        0.1
    )


@pytest.mark.parametrize(("features", "wider"), [(100, 100), (100, 15), (3, 3)])
@pytest.mark.parametrize("days", [1, 6])
def test_a_difference_in_spread_alone_is_no_hit(features, wider, days):
    random, hits = np.random.default_rng(5), 0
    for _ in range(15):
        control, group = (random.normal(size=(size, features)) for size in (60, 6))
        group[:, :wider] *= 3
        hits += (compared(study(control, group, day=np.arange(66) % days)).tests["q"] < 0.05).any()
    assert hits <= 3


def test_unequal_spread_is_seen_in_blocks_of_two_against_two():
    control, group = np.random.default_rng(6).normal(size=(2, 6, 50))
    for spread, is_seen in ((3, True), (1, False)):
        found = compared(study(control, spread * group, day=np.arange(12) % 3))
        assert ("Hsu t" in set(found.tests["test"])) == is_seen
