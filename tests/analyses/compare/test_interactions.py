from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

import undula
from benchmarks.interaction import LAYOUTS, Layout, fitted, score, simulated
from undula import UndulaError
from undula.stats.design import find_design
from undula.stats.interaction import arrange_cells, fit_interaction


def crossed(means, treatments=("DMSO", "aldicarb"), plates=6, **more):
    """N2 and then unc under each treatment, spread by 5% around `means`."""
    cells = [*product(["N2", "unc"], treatments)]
    table = pd.DataFrame(np.repeat(cells, plates, axis=0), columns=["strain", "treatment"])
    noise = np.tile(np.linspace(0.95, 1.05, plates), len(cells))
    return table.assign(speed=np.repeat(means, plates) * noise, **more)


def fit_cells(values, cells, **labels):
    design = find_design({"cell": cells, **labels}, "cell")
    return fit_interaction(values, arrange_cells(design, np.arange(len(cells)), cells))


def test_the_estimate_is_that_of_least_squares_whatever_is_missing():
    random = np.random.default_rng(0)
    cells, day = random.integers(4, size=60), random.integers(3, size=60)
    values = random.normal(size=(60, 6)) + day[:, None]
    values[random.random(values.shape) < 0.2] = np.nan
    values[cells == 3, 5] = np.nan
    found = fit_cells(values, cells, day=day).difference
    model = np.column_stack([cells == 3, cells // 2, cells % 2, np.eye(3)[day]])
    for column, estimate in zip(values.T[:5], found.value, strict=False):
        known = ~np.isnan(column)
        assert estimate == pytest.approx(np.linalg.lstsq(model[known], column[known])[0][0])
    assert np.isnan([each[5] for each in found]).all()


def test_animals_under_both_treatments_give_welchs_test_of_their_changes():
    values = np.random.default_rng(0).normal(size=26) * np.repeat([1, 3], [16, 10])
    cells = np.repeat([0, 1, 2, 3], [8, 8, 5, 5])
    worm = [*range(8), *range(8), *range(8, 13), *range(8, 13)]
    found = fit_cells(values[:, None], cells, worm=worm).difference
    welch = ttest_ind(values[21:] - values[16:21], values[8:16] - values[:8], equal_var=False)
    np.testing.assert_allclose(np.ravel(found[1:]), [*welch.confidence_interval(), welch.pvalue])


def test_days_that_animals_missed_do_not_pass_for_an_interaction():
    rows = [(cell, f"{cell}{worm}", day) for cell, worm, day in product(*map(range, (4, 5, 3)))]
    cells, worm, day = map(np.array, zip(*(r for r in rows if r[::2] != (3, 2)), strict=True))
    values = np.take([0, 20, 30, 52], cells) + 50 * day + np.random.default_rng(0).random(len(day))
    found = fit_cells(values[:, None], cells, worm=worm, day=day).difference
    assert found.value[0] == pytest.approx(2, abs=0.5)


@pytest.mark.parametrize("name", LAYOUTS)
def test_intervals_cover_the_truth_and_main_effects_are_no_interaction(name):
    found = score(LAYOUTS[name], 10, interaction=12)
    assert found["coverage"] > 0.85 and found["false hit"] <= 0.2 and found["power"] > 0.8
    table = simulated(np.random.default_rng(0), LAYOUTS[name])
    tests = undula.compare(table, control="N2", jobs=1).interactions
    np.testing.assert_allclose(tests["p"], fitted(table, LAYOUTS[name], 0)[0].difference.p)


@pytest.mark.parametrize(
    ("means", "scale", "words"),
    [
        ([200, 80, 100, 90], "both", "unc responded to aldicarb differently from N2. From DMSO"),
        ([200, 100, 100, 50], "difference", "in absolute terms, but not significantly in proport"),
        ([200, 150, 100, 50], "ratio", "in proportion, but not significantly in absolute terms"),
        ([200, 100, 100, 20], "opposite", "in opposite directions"),
        ([200, -100, 100, 50], "difference", "a proportion needs values that are all positive"),
        ([200, 100, 200, 100], "", "No response differs significantly from that of N2"),
    ],
)
def test_a_finding_names_its_scale(means, scale, words):
    found = undula.compare(crossed(means), control="N2")
    assert found.interactions["scale"].tolist() == [scale]
    assert words in " ".join(found.findings)
    assert found.findings[0].startswith("unc responded") == (scale == "both")


def test_either_factor_may_be_the_groups(tmp_path):
    table = crossed([200, 80, 100, 90])
    by_strain = undula.compare(table, tmp_path, control="N2")
    pd.testing.assert_frame_equal(
        by_strain.interactions, undula.compare(table, control="DMSO").interactions
    )
    row = pd.read_csv(tmp_path / "tables" / "interactions.csv").iloc[0]
    assert row["low"] < 110 < row["high"] and row["ratio_low"] < 2.25 < row["ratio_high"]
    assert "two-way analysis of variance" in by_strain.section.methods
    assert "Does the treatment act differently" in by_strain.report_path.read_text("utf-8")
    assert (
        "interactions"
        not in undula.compare(table, tmp_path, control="N2", interaction="none").tables
    )
    assert not (tmp_path / "tables" / "interactions.csv").exists()


def test_each_dose_is_compared_with_the_vehicle():
    table = crossed([200, 150, 100, 200, 200, 200], treatments=["", "1 uM", "10 uM"])
    table["dose"] = table["treatment"]
    table["treatment"] = np.where(table["dose"] == "", "DMSO", "drug")
    found = undula.compare(table, control="N2").interactions
    assert found["within"].tolist() == ["dose=1 uM", "dose=10 uM"]
    np.testing.assert_allclose(found["estimate"], [50, 100], atol=10)


def test_a_control_that_is_not_evident_is_asked_for():
    table = crossed([200, 150, 100, 200, 200, 200], treatments="abc")
    found = undula.compare(table, control="N2")
    assert "interactions" not in found.tables and "name the control" in " ".join(found.notes)
    named = undula.compare(table, control="N2", interaction="treatment=b").interactions
    assert named["treatment"].tolist() == ["a", "c"]
    with pytest.raises(UndulaError, match="nearest"):
        undula.compare(table, control="N2", interaction="d")
    with pytest.raises(UndulaError, match="no label of a second factor"):
        undula.compare(table, control="N2", interaction="unc")


@pytest.mark.parametrize("shares", ["strain", "treatment", "nothing"])
def test_groups_on_one_plate_are_compared_within_it_and_it_counts_once(shares):
    table = simulated(np.random.default_rng(0), Layout(shares=shares))
    row = undula.compare(table, control="N2", jobs=1).interactions.iloc[0]
    assert row[["unit", "block", "n_treated"]].tolist() == ["plate", "plate", 6]


def test_worms_of_too_few_plates_give_no_test():
    table = simulated(np.random.default_rng(0), Layout(days=1, worms=30))
    found = undula.compare(table, control="N2")
    assert found.interactions["p"].isna().all()
    assert "these are 2, 2, 2 and 2 plates" in " ".join(found.doubts)
    assert "interaction" not in found.section.methods
