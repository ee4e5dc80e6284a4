import itertools
import logging

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control, ttest_ind

import undula
from benchmarks.compare import CONDITIONS, any_hit, compared, real_splits, simulated
from undula import UndulaError
from undula.cli import main


def study(replicates=8, **factors):
    """Every combination of the factors' labels, with noise in five features."""
    rows = [each for each in itertools.product(*factors.values()) for _ in range(replicates)]
    noise = np.random.default_rng(0).normal(10, 1, (len(rows), 5))
    names = ["length_90th", "speed_50th", "x", "y", "z"]
    return pd.DataFrame(rows, columns=list(factors)).join(pd.DataFrame(noise, columns=names))


def hits(table, *columns):
    return table.loc[table["q"] < 0.005, [*columns, "feature"]].to_numpy().tolist()


def test_the_command_writes_its_tables_and_a_page_that_draws(tmp_path, capsys, tab):
    table = study(strain=["N2", "=<b>1", "NA"], day=["1", "2"])
    table.loc[table["strain"] == "=<b>1", "length_90th"] -= 5
    table.to_csv(tmp_path / "in.csv", sep=";", decimal=",", index=False)
    with pytest.raises(SystemExit, match="0"):
        main(["compare", str(tmp_path / "in.csv"), "--control", "N2", "-o", str(tmp_path)])
    assert "length of the midline (length_90th) was 5" in capsys.readouterr().out
    written = pd.read_csv(tmp_path / "tables" / "comparisons.csv", keep_default_na=False)
    assert hits(written, "group", "n", "n_control") == [["'=<b>1", 16, 16, "length_90th"]]
    assert written["effect_low"][0] < written["effect"][0] < written["effect_high"][0] < -3
    np.testing.assert_allclose(written["q"], false_discovery_control(written["p"]))
    ranked = pd.read_csv(tmp_path / "tables" / "hits.csv", keep_default_na=False)
    assert (ranked["overall_q"] < 0.01).tolist() == [True, False]

    tab.goto((tmp_path / "report.html").as_uri())
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    box = tab.locator("figure:has(.boxlayer .box)").first
    assert box.locator(".point").count() == 48
    assert "=<b>1 *" in box.text_content()
    assert tab.locator("#compare .hm image").count() == 1


@pytest.mark.parametrize("name", CONDITIONS)
def test_without_an_effect_p_values_are_not_small_and_with_one_it_is_found(name):
    random = np.random.default_rng(5)
    null = [compared(simulated(random, **CONDITIONS[name])) for _ in range(8)]
    assert np.mean([(each.tests["p"] < 0.05).mean() for each in null]) < 0.07
    assert sum(any_hit(each)[0] for each in null) <= 2
    found = compared(simulated(random, effect=8, **CONDITIONS[name])).tests
    planted = found[(found["group"] == "1") & found["feature"].str.endswith("0")]
    assert (planted["q"] < 0.05).mean() >= 0.8


def test_one_real_strain_split_at_random_rarely_differs(data):
    random = np.random.default_rng(0)
    for _, split in real_splits():
        assert sum(any_hit(compared(split(random)))[0] for _ in range(12)) <= 2


@pytest.mark.parametrize("days", ["1", "12"])
def test_a_lone_vast_effect_is_found_among_thousands_of_features_with_few_replicates(days):
    table = study(6 if days == "1" else 3, strain="ab", day=days).iloc[:, :2]
    noise = np.random.default_rng(0).normal(size=(12, 3000))
    noise[:, 7] -= 15 * (table["strain"] == "b")
    found = undula.compare(table.join(pd.DataFrame(noise).add_prefix("f")), control="a").tests
    assert found.loc[found["q"] < 0.05, "feature"].tolist() == ["f7"]
    if days == "1":
        assert found["p"][7] == pytest.approx(ttest_ind(noise[:6, 7], noise[6:, 7]).pvalue)


def test_wild_isolates_differ_from_n2_though_they_share_few_days(data):
    file = data / "tables" / "wild_isolates.csv"
    found = undula.compare(pd.read_csv(file), by="strain", control="N2")
    partly = found.hits[found.hits["block"] == "within and between"]
    assert (partly["significant_features"] > 100).sum() >= 8
    assert (partly["n_control"] == 10).all()


def test_one_cohort_is_compared_with_itself_though_age_is_the_day():
    table = study(1, worm=range(12), age=[1, 3, 10])
    table["day"] = table["age"].map({1: "Mon", 3: "Wed", 10: "Fri"})
    table["x"] += 100 * table["worm"] - table["age"] * 3
    found = undula.compare(table, by="age")
    assert hits(found.tests, "group") == [["3", "x"], ["10", "x"]]
    assert hits(found.trends) == [["x"]]
    assert "age changes together with the day" in found.doubts[0]
    treated = undula.compare(table.rename(columns={"age": "drug"}), by="drug", control="1")
    assert set(treated.hits["unit"]) == {"day"}


@pytest.mark.parametrize("output", ["first", "second"])
def test_features_selected_on_the_same_rows_are_corrected_for_all(tmp_path, output):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(24, 500))).add_prefix("f")
    table.insert(0, "strain", list("ab") * 12)
    chosen = undula.classify(table, tmp_path / "first", keep=4, repeats=1).paths
    found = undula.compare(
        table, tmp_path / output, control="a", feature_set=chosen["selected_features"]
    )
    assert false_discovery_control(found.tests["p"]).min() < 0.05 < found.tests["q"].min()
    assert found.hits["overall_p"].isna().all()
    assert "496 that were not selected" in found.doubts[0]


def test_every_command_reads_numbering_that_starts_anew_alike(tmp_path):
    table = study(1, strain="ab", worm=range(8), day="123")
    assert undula.compare(table, control="a").hits["n"][0] == 24
    groups = undula.network(table, tmp_path, by="strain", bootstraps=5).groups
    assert groups["replicates"].tolist() == [24, 24]
    assert "predicted_day_held_out" in undula.classify(table, tmp_path, repeats=0).predictions


def test_a_treatment_is_compared_with_the_control_of_its_own_strain():
    table = study(strain=["N2", "unc"], drug=["DMSO", "aldicarb"])
    table.loc[table["strain"] == "unc", "x"] += 50
    table.loc[(table["strain"] == "unc") & (table["drug"] == "aldicarb"), "y"] += 5
    found = undula.compare(table, by="drug", control="DMSO")
    assert hits(found.tests, "group", "within") == [["aldicarb", "strain=unc", "y"]]
    assert len(undula.compare(table, by="drug", control="DMSO", within="none").hits) == 1


def test_a_treated_mutant_is_not_compared_with_untreated_wild_type():
    table = pd.concat([study(strain=["N2", "unc"], drug=["DMSO"]), study(strain=["unc"], drug="a")])
    found = undula.compare(table, by="strain", control="N2")
    assert found.hits.set_index("within")["n"].to_dict() == {"treatment=DMSO": 8, "treatment=a": 0}
    assert "No control matches unc (treatment=a)" in found.doubts[0]


def test_a_users_table_is_neither_replaced_nor_removed(tmp_path):
    table = study(strain="ab")
    paths = undula.compare(table, tmp_path, control="a").paths
    (trends := paths["hits"].with_name("trends.csv")).write_text("mine")
    undula.compare(table, tmp_path, control="a")
    paths["hits"].write_text("ranking,mine")
    with pytest.raises(UndulaError, match="did not write"):
        undula.compare(table, tmp_path, control="a")
    assert [trends.read_text(), paths["hits"].read_text()] == ["mine", "ranking,mine"]


@pytest.mark.parametrize("solvent", ["", "0", "0.1%"])
def test_doses_are_ordered_by_amount_with_the_vehicle_as_zero(solvent):
    doses = ["2 mM", "500 nM", "10 µM"]
    table = pd.concat([study(treatment=["DMSO"], dose=[solvent]), study(treatment="a", dose=doses)])
    table["x"] += 2 * table["dose"].map({solvent: 0, "500 nM": 1, "10 µM": 2, "2 mM": 3})
    found = undula.compare(table, by="treatment", control="DMSO")
    assert hits(found.trends, "levels") == [["DMSO < 500 nM < 10 µM < 2 mM", "x"]]
    assert found.trends["slope"][2] == pytest.approx(2, abs=0.4)
    assert found.hits["within"][0] == "dose=2 mM"
    assert "x rises" in found.findings[-1]


def test_each_drug_may_have_its_own_unit():
    drugs = {"DMSO": [""], "a": ["1 µM", "3 µM"], "b": ["5 mg/ml", "20 mg/ml"]}
    table = pd.concat([study(treatment=[name], dose=doses) for name, doses in drugs.items()])
    levels = undula.compare(table, by="treatment", control="DMSO").trends["levels"]
    assert {*levels} == {"DMSO < 1 µM < 3 µM", "DMSO < 5 mg/ml < 20 mg/ml"}


def test_animals_followed_as_they_age_are_their_own_controls():
    table = study(1, worm=range(8), age=[1, 3, 10])
    table["x"] += 100 * table["worm"] - table["age"] * 2
    found = undula.compare(table, by="age")
    assert hits(found.trends, "levels") == [["1 < 3 < 10", "x"]]
    assert set(found.hits["block"]) == {"animal"}


@pytest.mark.parametrize(("level", "unit", "n"), [("plate", "replicate", 24), ("both", "plate", 6)])
def test_equal_plate_labels_are_one_plate_only_if_their_rows_are_alike(level, unit, n):
    table = study(4, strain="ab", plate="123456")
    key = table["plate"] + (table["strain"] if level == "both" else "")
    table.iloc[:, 2:] += 3 * np.random.default_rng(1).normal(size=(12, 5))[key.factorize()[0]]
    assert undula.compare(table, control="a").hits.loc[0, ["unit", "n"]].tolist() == [unit, n]


def test_a_plate_recorded_on_several_days_counts_once():
    table = study(1, strain="ab", plate="123456", day="123")
    table["plate"] += table["strain"]
    table.iloc[:, 3:] += 3 * np.random.default_rng(1).normal(size=(12, 5)).repeat(3, axis=0)
    assert undula.compare(table, control="a").hits["n"][0] == 6


@pytest.mark.parametrize(("animal_sd", "n"), [(0, 24), (2, 8)])
def test_equal_worm_labels_on_several_days_are_one_animal_if_alike(animal_sd, n):
    table = study(1, strain="ab", worm=range(8), day="123")
    table.iloc[:, 3:] += np.random.default_rng(1).normal(0, animal_sd, (16, 5)).repeat(3, axis=0)
    assert undula.compare(table, control="a").hits["n"][0] == n


def test_a_design_that_allows_nothing_says_so():
    table = study(10, day="1234")
    table["strain"] = np.where(table["day"] < "3", "N2", "unc")
    table["x"] += 100 * (table["strain"] == "unc")
    found = undula.compare(table, control="N2")
    assert found.tests["p"].min() == pytest.approx(1 / 3)
    assert "could be significant" in found.findings[0]
    assert "Whole days" in found.doubts[0]
    assert "2 days against 2, p cannot be below 0.33" in found.doubts[1]
    assert hits(undula.compare(table, control="N2", block="none").tests) == [["x"]]


def test_a_factor_that_changes_with_the_group_is_named():
    table = study(strain="ab")
    table["age"] = table["strain"].map({"a": "1", "b": "5"})
    assert "`age` changes together with `strain`" in undula.compare(table, control="a").doubts[0]


def test_results_depend_on_neither_row_order_nor_threads():
    table = simulated(np.random.default_rng(0), effect=2, **CONDITIONS["all at once"])
    one = compared(table).tests
    other = undula.compare(table.sample(frac=1, random_state=0), by="strain", control="0", jobs=3)
    pd.testing.assert_frame_equal(
        one, other.tests.sort_values("group", kind="stable", ignore_index=True)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "strain", "control": "n2"}, "nearest are 'N2'"),
        ({"by": "stain", "control": "N2"}, "nearest are 'strain'"),
        ({"by": "strain"}, "groups are N2, unc"),
        ({"by": "strain", "control": "N2", "trend": "strain"}, "three amounts"),
        ({"by": "strain", "control": "N2", "alpha": 5}, "`alpha` is 5"),
        ({}, "Name the groups and their control"),
    ],
)
def test_a_mistake_is_explained(options, message):
    with pytest.raises(UndulaError, match=message):
        undula.compare(study(strain=["N2", "unc"]), **options)


def test_a_run_with_a_control_compares_and_never_fails_for_its_design(place, tmp_path, caplog):
    place("a.avi", "b.avi")
    sheet, table = tmp_path / "sheet.csv", tmp_path / "out" / "tables" / "comparisons.csv"
    sheet.write_text("file,strain\na.avi,N2\nb.avi,N2\n")
    with caplog.at_level(logging.WARNING, "undula"):
        assert not undula.run((), "out", sheet=sheet, control="N2", jobs=1).failures
    assert "nothing to compare" in caplog.text
    sheet.write_text("file,strain\na.avi,N2\nb.avi,unc\n")
    report = undula.write_report("out", jobs=1).report_path
    assert "too few replicates of unc" in report.read_text("utf-8")
    assert len(pd.read_csv(table)) > 4000
    undula.compare("out", feature_set="tierpsy_8")
    undula.write_report("out", jobs=1)
    assert len(pd.read_csv(table)) == 8


def test_an_inert_group_beside_strong_effects_is_not_called_different(tmp_path):
    random = np.random.default_rng(1)
    values = random.normal(size=(48, 600))
    values[12:36] += 3
    table = pd.DataFrame(values).add_prefix("f")
    table.insert(0, "strain", np.repeat(["N2", "a", "b", "inert"], 12))
    hits = undula.compare(table, tmp_path, by="strain", control="N2").hits.set_index("group")
    assert hits.loc["inert", "significant_features"] > 0
    assert hits["differs"].to_dict() == {"a": True, "b": True, "inert": False}
