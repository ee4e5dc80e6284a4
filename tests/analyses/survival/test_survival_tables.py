"""Survival from tables: the estimates, the design, and the layouts that labs type."""

import numpy as np
import pandas as pd
import pytest
import scipy

import undula
from benchmarks.survival import lifespan_study, null_study_outcomes
from undula import InputError

COLUMNS = ["group", "n", "events", "median", "low", "high", "p", "q"]


@pytest.fixture(scope="module")
def study():
    medians = {"N2": 16, "daf-2": 28}
    return lifespan_study(np.random.default_rng(1), medians, animals=15, step=2, block="trial")


def analysed(table, **options):
    return undula.survival(table, by="strain", control="N2", **options)


def censored_data(table):
    return scipy.stats.CensoredData.right_censored(table["time"], table["event"] == 0)


@pytest.mark.filterwarnings("ignore:The confidence interval is undefined")
def test_without_plates_it_agrees_with_scipy_and_warns(study):
    found = analysed(study[["strain", "time", "event"]])
    sides = [censored_data(study[study["strain"] == name]) for name in ("N2", "daf-2")]
    expected = scipy.stats.ecdf(sides[0]).sf
    curve = found.curves.query("group == 'N2' and 0 < survival < 1")
    band = expected.confidence_interval(method="log-log")
    for name, function in (("survival", expected), ("low", band.low), ("high", band.high)):
        assert curve[name].to_numpy() == pytest.approx(function.evaluate(curve["time"]))
    assert found.medians["p"][1] == pytest.approx(
        scipy.stats.logrank(*sides).pvalue, rel=1e-6, abs=0
    )
    assert "no `plate` column" in found.doubts[0]


def test_the_test_of_plates_is_a_linear_model_of_martingale_residuals(study):
    import statsmodels.formula.api as smf

    def hazard(trial):
        at_risk = trial["time"].map(lambda time: (trial["time"] >= time).sum())
        return trial["time"].map(
            lambda time: (trial["event"] / at_risk)[trial["time"] <= time].sum()
        )

    scores = study["event"] - pd.concat([hazard(own) for _, own in study.groupby("trial")])
    plates = study.assign(score=scores).groupby(["strain", "trial", "plate"])["score"].mean()
    model = smf.ols("score ~ C(trial) + strain", plates.reset_index()).fit()
    found = analysed(study)
    test = found.table("survival_tests").iloc[0]
    assert (test["unit"], test["block"], test["df"]) == ("plate", "trial", 8)
    assert test["t"] == pytest.approx(model.tvalues.iloc[-1])
    assert found.medians.columns.tolist() == COLUMNS
    assert found.findings[1].startswith("daf-2 lived longer than N2")
    assert "6 plates, 3 trials" in found.findings[1]


def test_trials_are_blocks_even_if_they_happen_not_to_differ():
    table = lifespan_study(np.random.default_rng(0), {"N2": 17, "daf-2": 30}, block="trial")
    test = analysed(table).table("survival_tests").iloc[0]
    assert (test["unit"], test["block"]) == ("plate", "trial")


def test_intervals_cover_and_null_studies_rarely_give_a_hit():
    rates = pd.DataFrame(map(null_study_outcomes, range(40))).mean()
    assert rates["covered"] >= 0.9
    assert rates["hit"] <= 0.1 < rates["hit_ignoring_plates"]


def test_a_median_that_is_not_reached_is_empty(study):
    short = study.assign(
        event=study["event"] * (study["time"] <= 20), time=study["time"].clip(0, 20)
    )
    found = analysed(short.rename(columns={"time": "time_min", "event": "paralysed"}))
    assert found.medians.loc[1, ["median", "high"]].isna().all()
    assert "time to paralysis was not reached by 20 min" in found.findings[1]


def test_one_plate_of_each_is_not_tested_unless_plates_are_ignored(study):
    single = study.query("trial == 1 and plate == 1")
    found = analysed(single)
    assert found.medians["p"].isna().all()
    assert any("cannot be tested" in warning for warning in found.doubts)
    assert analysed(single, block="none").medians["p"][1] < 0.01


def test_strains_in_the_wells_of_one_plate_are_compared_within_it(study):
    wells = study.query("strain == 'N2'").assign(well=lambda t: t.groupby("trial").cumcount())
    wells["strain"] = np.where(wells["well"] % 2, "N2", "twin")
    test = analysed(wells).table("survival_tests").iloc[0]
    assert test["block"] == "plate" and test["p"] == test["p_animals"]


def test_a_second_factor_is_kept_apart(study):
    treated = study.assign(time=study["time"] / 2, treatment="heat")
    found = analysed(pd.concat([study.assign(treatment="none"), treated]))
    medians = found.medians.set_index(["within", "group"])["median"]
    assert (medians["treatment=heat"] * 2).tolist() == medians["treatment=none"].tolist()
    assert len(found.figures) == 2


def counts_of(study):
    counts = pd.crosstab(
        [study[name] for name in ("strain", "trial", "plate", "time")], study["event"]
    )
    counts = counts.set_axis(["censored", "dead"], axis=1).reset_index()
    plates = counts.groupby(["strain", "trial", "plate"])
    counts["total"] = plates["dead"].transform("sum") + plates["censored"].transform("sum")
    counts["so_far"] = plates["dead"].cumsum()
    counts["alive"] = counts["total"] - counts["so_far"] - plates["censored"].cumsum()
    return counts.rename(columns={"time": "day"})


def every_check(study):
    study = study.assign(worm=study.groupby(["strain", "trial", "plate"]).cumcount())
    earlier = [study[study["time"] > day].assign(time=day, event=0) for day in (0, 6, 12)]
    return pd.concat([*earlier, study])


def with_dates(study):
    start = pd.Timestamp("2024-03-01") + pd.to_timedelta(study["trial"] * 7 + study["time"], "D")
    return study.assign(date=start.dt.strftime("%Y-%m-%d"))


LAYOUTS = {
    "day as the time": lambda t: t.rename(columns={"time": "Day"}),
    "day as the block": lambda t: t.rename(columns={"time": "Lifespan (days)", "trial": "day"}),
    "words": lambda t: t.assign(status=t.pop("event").map({1: "Dead.", 0: "crawled off"})),
    "opposite sense": lambda t: t.assign(censored=1 - t.pop("event")),
    "marks": lambda t: t.assign(censored=t.pop("event").map({1: "", 0: "x"})),
    "units": lambda t: t.assign(time=t["time"].map("day {:g}".format)),
    "a plus": lambda t: t.assign(time=t["time"].astype(str) + t.pop("event").map({1: "", 0: "+"})),
    "more columns": lambda t: t.assign(
        id=t.groupby("strain").cumcount(), cause=np.where(t["event"], "age", "bag"), size=t["time"]
    ),
    "dates of death": with_dates,
    "every check": every_check,
    "frequencies": lambda t: t.value_counts(sort=False).reset_index(),
    "counts": lambda t: counts_of(t).drop(columns=["total", "so_far", "alive"]),
    "counts and alive": lambda t: counts_of(t).drop(columns=["total", "so_far"]),
    "cumulative": lambda t: counts_of(t).eval("dead = so_far").drop(columns=["total", "so_far"]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_the_same_answer(study, layout, tmp_path):
    LAYOUTS[layout](study.copy()).to_csv(tmp_path / "lifespans.csv", index=False)
    found = analysed(tmp_path / "lifespans.csv", output=tmp_path / "out")
    pd.testing.assert_frame_equal(found.medians, analysed(study).medians)
    assert pd.read_csv(found.paths["survival"]).columns.tolist() == COLUMNS


@pytest.mark.parametrize(
    "counts",
    [
        {"alive": [10, 8, 4, 3]},
        {"paralysed": [0, 2, 6, 7], "total": 10},
        {"dead": [0, 2, 4, 1], "n": 10},
        {"dead": [0, 2, 4, 1], "lost": [0, 0, 0, 1], "bagged": [None, None, None, 2]},
    ],
)
def test_animals_alive_at_the_last_check_are_censored(counts):
    curve = undula.survival(pd.DataFrame({"time": [0, 30, 60, 90]} | counts)).curves
    assert curve["survival"].tolist() == pytest.approx([0.8, 0.4, 0.3])
    assert curve["censored"].tolist() == [0, 0, 3]


def test_a_column_per_group_as_in_prism():
    table = pd.DataFrame(
        {"Day": [10, 12, 20, 22], "N2": [1, 1, None, None], "a": [None, None, 0, 1]}
    )
    assert analysed(table).medians[["events", "median"]].to_numpy().tolist() == [[2, 10], [1, 22]]


def test_animals_that_die_together_are_not_taken_for_copies():
    table = pd.DataFrame({"lifespan": np.repeat([10.5, 12.5, 14.5, 16.5, 18.5], 2), "event": 1})
    assert undula.survival(table).medians["n"].tolist() == [10]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"time": [1, 2, 2], "status": [1, 2, 1]}, "may be a code"),
        ({"time": [1, 2, 3], "censor": [1, 0, 1]}, "a death in some programs"),
        ({"time": [1, 2, 3], "event": [1, None, 1]}, "row 2 has nothing"),
        ({"time": [1, 2, 3], "status": ["dead", "sick", "dead"]}, "row 2 has 'sick'"),
        ({"time": [1, 1, 3], "dead": [1, 1, 0], "censored": [0, 1, 1]}, "both died and was"),
        ({"time": [1, 2, 3], "dead": [1, 4, 9]}, "--counts cumulative"),
        ({"time": [1, 2, 3], "alive": [9, 4, 6]}, "row 3 do not follow"),
        ({"time": [1, 2, 3], "dead": [1e9, 4, 0]}, "add up to"),
        ({"time": [1, -2, 3], "event": 1}, "'-2'"),
        ({"day": ["2024-01-02", "2024-01-05"], "event": 1}, "does not hold times"),
        ({"hours": [1, 2], "age": [3, 4], "event": 1}, "could be the time"),
        ({"size": [1, 2], "event": 1}, "named like a time"),
        ({"time": [1, 2, 3], "percent": [90.5, 40, 3]}, "no column is named like"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(columns, cause):
    with pytest.raises(InputError) as refused:
        undula.survival(pd.DataFrame(columns))
    assert cause in refused.value.message
