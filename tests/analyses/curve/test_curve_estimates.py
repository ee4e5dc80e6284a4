"""Estimates, bounds, intervals and tests, on tables with planted curves."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy

import undula
from benchmarks.clips import DATA
from benchmarks.curves import ASSAYS, error_rates, fitted, simulated
from undula.analyses.curve.variance import Linear

DOSE = ASSAYS["dose, levels shifted"]
PARALYSIS = ASSAYS["time, paralysis"]
SPEED = ASSAYS["time, speed, exponential"]
TAPS = ASSAYS["stimulus, levels scaled"]


def study(assay, **halves):
    return simulated(assay, np.random.default_rng(0), {"N2": assay.half} | halves)


def parameters(assay, table):
    return fitted(assay, table).parameters.set_index(["group", "parameter"])


@pytest.mark.parametrize(
    ("assay", "name"),
    [(DOSE, "ec50"), (PARALYSIS, "half_time"), (SPEED, "half_time"), (TAPS, "rate")],
)
def test_the_planted_parameters_and_their_ratio_are_found(assay, name):
    assay = replace(assay, plates=4)
    found = parameters(assay, study(assay, mutant=1.6 * assay.half))
    truth = assay.truth(assay.half)
    for parameter, estimate in found.loc["N2", "estimate"].items():
        assert estimate == pytest.approx(truth[parameter], rel=0.15, abs=0.05 * assay.start + 0.02)
    row, ratio = found.loc["mutant", name], 1 / 1.6 if name == "rate" else 1.6
    assert row["ratio_low"] < ratio < row["ratio_high"]
    assert row["q"] < 0.05
    assert found.loc["N2", "p"].isna().all()


def test_the_fit_is_that_of_scipy():
    def logistic(dose, ec50, hill, top, bottom):
        return bottom + (top - bottom) / (1 + (dose / ec50) ** hill)

    table = study(DOSE)
    expected = scipy.optimize.curve_fit(logistic, table["dose"], table["response"], [3, 1, 200, 30])
    assert parameters(DOSE, table)["estimate"].tolist() == pytest.approx(expected[0], rel=1e-3)


def test_clustered_errors_follow_the_definition_of_cr2():
    random = np.random.default_rng(0)
    columns, y = random.normal(size=(20, 3)), random.normal(size=20)
    clusters, gradient = np.repeat(range(5), [2, 3, 4, 5, 6]), np.array([1, -2, 0.5])
    weights = gradient @ np.linalg.pinv(columns)
    residual_maker = np.eye(20) - columns @ np.linalg.pinv(columns)
    scores = []
    for own in (clusters == cluster for cluster in range(5)):
        correction = scipy.linalg.fractional_matrix_power(residual_maker[np.ix_(own, own)], -0.5)
        scores.append(weights[own] @ correction @ residual_maker[own])
    covariance = np.array(scores) @ np.transpose(scores)
    found = Linear(columns, y, gradient).clustered(clusters)
    assert found.error == pytest.approx(np.linalg.norm(scores @ y))
    assert found.df == pytest.approx(np.trace(covariance) ** 2 / (covariance**2).sum())


def test_a_level_has_the_t_interval_of_its_days_and_the_paired_test():
    assay = replace(SPEED, plates=1, days=4)
    table = study(assay, mutant=30)
    days = table.query("time == 0").pivot_table("response", "day", "strain")
    found = parameters(assay, table)
    interval = scipy.stats.ttest_1samp(days["N2"], 0).confidence_interval()
    assert found.loc[("N2", "initial"), ["low", "high"]].tolist() == pytest.approx(interval)
    expected = scipy.stats.ttest_rel(days["mutant"], days["N2"]).pvalue
    assert found.loc[("mutant", "initial"), "p"] == pytest.approx(expected)


def test_more_animals_on_the_same_plates_are_not_more_replicates():
    table = study(SPEED, mutant=30)
    animals = pd.concat([table.assign(response=table["response"] + each) for each in (-3, 1, 2)])
    columns = ["estimate", "low", "high", "p", "n"]
    expected, found = (parameters(SPEED, each)[columns] for each in (table, animals))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4)


def test_a_day_on_which_only_one_group_was_tested_is_no_difference():
    table = study(replace(DOSE, days=4), mutant=DOSE.half).query("day < 3 or strain == 'mutant'")
    table.loc[table["day"] == 3, "response"] *= 2
    row = parameters(DOSE, table).loc["mutant", "top"]
    assert row["estimate"] > 230
    assert abs(row["difference"]) < 10


def test_groups_on_different_single_days_are_not_tested():
    table = study(replace(DOSE, days=1, plates=3), mutant=30)
    result = fitted(DOSE, table.assign(day=table["strain"].map({"N2": 1, "mutant": 2})))
    assert result.parameters["p"].isna().all()
    assert any("cannot be tested" in text for text in result.doubts)


def test_intervals_cover_and_null_studies_are_quiet():
    rates = error_rates(ASSAYS["dose, EC50 shifted"], 25)
    assert np.mean([rates[name][0] for name in ("ec50", "hill", "top", "bottom", "ratio")]) > 0.88
    assert rates["false hits"][0] <= 0.16


def test_an_ec50_outside_the_tested_range_is_a_bound():
    found = parameters(DOSE, study(DOSE, resistant=300, sensitive=0.02))
    resistant, sensitive = found.loc["resistant"], found.loc["sensitive", "ec50"]
    assert resistant.loc[["ec50", "hill", "bottom"], "estimate"].isna().all()
    assert resistant.loc["ec50", "low"] <= 100
    assert np.isnan(resistant.loc["ec50", "high"])
    assert resistant.loc["bottom", "high"] > DOSE.end
    assert np.isnan(sensitive["estimate"])
    assert sensitive["high"] == 0.1
    assert sensitive["q"] < 0.05


def test_a_response_without_a_plateau_or_a_change_has_no_ec50():
    table = study(replace(DOSE, end=200), falling=1)
    falling = table["strain"] == "falling"
    table.loc[falling, "response"] -= 0.6 * table.loc[falling, "dose"]
    found = parameters(DOSE, table).xs("ec50", level="parameter")
    assert found["estimate"].isna().all()
    assert found["model"].tolist() == ["flat", "four-parameter logistic"]


def test_a_step_lies_between_the_doses_on_either_side():
    assay = replace(DOSE, half=5, slope=30)
    row = parameters(assay, study(assay)).loc["N2"]
    assert row.loc["ec50", ["low", "high"]].tolist() == [3, 10]
    assert 3 < row.loc["ec50", "estimate"] < 10
    assert np.isnan(row.loc["hill", "estimate"])


def test_the_half_time_of_a_fraction_is_when_half_are_paralysed():
    table = study(replace(PARALYSIS, midpoint=(0, 0.03)), late=105, partial=30, never=1e4)
    table.loc[table["strain"] == "partial", "fraction"] *= 0.3
    found = parameters(PARALYSIS, table).xs("half_time", level="parameter")
    assert found.loc["late", "estimate"] == pytest.approx(105, rel=0.1)
    for strain in ("partial", "never"):
        assert np.isnan(found.loc[strain, "estimate"])
        assert found.loc[strain, "low"] == 120
        assert found.loc[strain, "q"] < 0.05


def test_a_speed_that_passes_half_of_its_start_has_a_half_time_without_a_plateau():
    assay = replace(SPEED, half=80, end=0, noise=3)
    found = parameters(assay, study(assay, slow=300)).xs("half_time", level="parameter")
    assert found.loc["N2", "estimate"] == pytest.approx(80, rel=0.15)
    assert np.isnan(found.loc["slow", "estimate"])
    assert found.loc["slow", "low"] == 120


def test_a_flat_strain_differs_from_one_that_habituates():
    table = study(TAPS, flat=1e9)
    table.loc[table["strain"] == "flat", "response"] *= 0.4
    result = fitted(TAPS, table)
    found = result.parameters.set_index(["group", "parameter"]).loc["flat"]
    assert np.isnan(found.loc["rate", "estimate"])
    assert (found["q"] < 0.05).all()
    assert result.changes.set_index("group").loc["flat", "q"] < 0.001
    assert "did not change detectably over 30 stimuli" in result.findings[1]


@pytest.mark.skipif(not DATA.exists(), reason="the real tables are not here")
def test_real_habituation_starts_and_ends_at_the_observed_means():
    table = pd.read_csv(DATA / "tables/tap_habituation.csv")
    means = table.pivot_table("reversal_distance_mm", "strain", "stimulus")
    result = undula.curve(table, over="stimulus", by="strain", control="N2")
    found = result.parameters.pivot_table("estimate", "group", "parameter")
    assert found["initial"].tolist() == pytest.approx(means[1].tolist(), rel=0.15)
    assert found["final"].tolist() == pytest.approx(means.iloc[:, -5:].mean(axis=1), rel=0.15)
