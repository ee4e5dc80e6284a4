import numpy as np
import pandas as pd
import pytest

import undula
from undula.cli import main

NAMES = [*undula.feature_names("tierpsy_16"), "motif_1"]


def study(strains=("N2", "unc-1", "dpy-5"), *, effect=5.0, day_effect=0.0, seed=0):
    """Each strain on four days, three recordings a day; strain k differs in feature k."""
    random = np.random.default_rng(seed)
    strain, day, _ = np.indices((len(strains), 4, 3)).reshape(3, -1)
    values = random.normal(size=(len(day), len(NAMES))) + effect * np.eye(len(NAMES))[strain]
    values += day_effect * random.normal(size=(len(strains), 4, len(NAMES)))[strain, day]
    labels = {
        "recording": [f"r{row}" for row in range(len(day))],
        "strain": np.array(strains)[strain],
        "day": [f"2024-05-0{each + 1}" for each in day],
    }
    return pd.concat([pd.DataFrame(labels), pd.DataFrame(values, columns=NAMES)], axis=1)


def written(folder, name):
    return pd.read_csv(folder / "tables" / f"{name}.csv", keep_default_na=False)


def test_the_command_writes_predictions_and_a_set_that_features_accepts(tmp_path, capsys):
    table = study(("N2", "NA", "0.10"))
    table["motif_1"] += 9 * (table["strain"] == "NA")
    table.to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",")
    with pytest.raises(SystemExit) as stop:
        main(["classify", str(tmp_path / "t.csv"), "--by", "Strain", "-o", str(tmp_path / "out"),
              "--keep", "5"])  # fmt: skip
    assert stop.value.code == 0
    assert "With whole days held out it is 100%" in capsys.readouterr().out
    rows = written(tmp_path / "out", "predictions")
    assert rows["truth"].tolist() == rows["predicted"].tolist() == table["strain"].tolist()
    assert set(rows["fold"]) == {1, 2, 3, 4, 5}
    selected = written(tmp_path / "out", "selected_features")["feature"].tolist()
    assert {NAMES[0], NAMES[2], "motif_1"} < set(selected)
    selected.remove("motif_1")
    assert undula.feature_names(tmp_path / "out/tables/feature_set.csv") == selected


def test_day_effects_are_exposed_and_hold_out_makes_that_the_result(tmp_path):
    table = study(effect=0, day_effect=3)
    plain = undula.classify(table, tmp_path, repeats=0)
    assert plain.accuracy > 0.85
    assert "partly recognise the day" in plain.doubts[0]
    held = undula.classify(table, tmp_path, repeats=0, hold_out="Day")
    assert held.accuracy < 0.6
    assert held.predictions["predicted"].equals(plain.predictions["predicted_day_held_out"])
    assert (held.predictions.groupby("fold")["day"].nunique() == 1).all()


def test_a_strain_of_one_day_counts_as_wrong_and_is_named(tmp_path):
    table = study()
    table.loc[table["strain"] == "dpy-5", "day"] = "2024-05-01"
    result = undula.classify(table, tmp_path, hold_out="day")
    assert result.table("accuracy")["accuracy"].tolist()[:2] == pytest.approx([2 / 3, 1], abs=0.05)
    assert set(result.predictions.query("not testable")["truth"]) == {"dpy-5"}
    assert "(dpy-5)" in result.findings[1]


def test_strains_that_each_have_one_day_get_a_warning_or_a_refusal(tmp_path):
    table = study().assign(day=lambda rows: rows["strain"])
    assert "cannot be told from one in day" in undula.classify(table, tmp_path).doubts[0]
    with pytest.raises(undula.InputError, match="fewer than two groups have more than one day"):
        undula.classify(table, tmp_path, hold_out="day")


@pytest.mark.parametrize("column", ["worm", "plate", "recording"])
def test_related_rows_share_a_fold(tmp_path, column):
    table = study().drop(columns="day")
    table[column] = [f"u{row // 3}" for row in range(len(table))]
    rows = undula.classify(table, tmp_path, repeats=0).predictions
    assert (rows.groupby(column)["fold"].nunique() == 1).all()


def test_copies_of_a_row_under_another_label_share_a_fold(tmp_path):
    values = np.tile(np.random.default_rng(0).normal(size=(20, 30)), (2, 1))
    table = pd.DataFrame(values).add_prefix("speed_").assign(strain=[*"ab" * 10, *"ba" * 10])
    result = undula.classify(table, tmp_path, repeats=0)
    folds = result.predictions["fold"].tolist()
    assert folds[:20] == folds[20:]
    assert any("identical measurements" in doubt for doubt in result.doubts)


def test_rows_without_a_label_or_measurements_are_left_out_by_name(tmp_path):
    table = study()
    table.loc[0, "strain"], table.loc[1, NAMES] = None, np.nan
    result = undula.classify(table, tmp_path, repeats=0)
    assert len(result.predictions) == 34
    assert ["(r0)" in result.doubts[0], "(r1)" in result.doubts[1]] == [True, True]


def test_further_analyses_and_their_page(tmp_path, tab):
    table = study(("<b>N2</b>", "=a", "c", "d"))
    result = undula.classify(
        table,
        tmp_path,
        feature_classes=True,
        select_on=["<b>N2</b>", "=a"],
        shuffles=19,
        curves=["tierpsy_8", "no-morphology"],
    )
    classes = result.table("feature_classes").set_index("without")
    assert classes.loc["morphology", "change_high"] < 0
    assert classes.loc["motifs", "change"] > -0.05
    transfer = result.table("transfer").query("features == 2").set_index("selected_on")["accuracy"]
    assert transfer["same groups"] > 0.95 > 0.75 > transfer["other groups"]
    curves = result.table("elimination_curves").groupby("curve").first()
    assert curves["features"].to_dict() == {"no-morphology": 14, "tierpsy_8": 8}
    assert curves.accuracy["tierpsy_8"] > 0.95 > 0.85 > curves.accuracy["no-morphology"]
    assert result.table("accuracy")["p"][0] == 0.05
    assert "'=a" in set(written(tmp_path, "predictions")["truth"])

    tab.set_viewport_size({"width": 1366, "height": 4000})
    tab.goto(result.report_path.as_uri())
    tab.wait_for_function("document.querySelectorAll('#classify .js-plotly-plot').length == 5")
    assert "<b>N2</b>" in tab.locator("#classify .ytick").all_text_contents()


def test_a_level_curve_peaks_at_its_fewest_features():
    result = undula.classify(study(("a", "b"), effect=30), curves="tierpsy_8")
    assert result.findings[-1].endswith("tierpsy_8 at 100% with 1 of 8 features.")


def test_an_earlier_calls_tables_go_but_a_set_that_was_given_stays(tmp_path):
    path = undula.classify(study(), tmp_path, keep=4).paths["selected_features"]
    before = path.read_bytes()
    result = undula.classify(study(), tmp_path, feature_set=path, repeats=0)
    assert path.read_bytes() == before
    assert not (tmp_path / "tables/elimination.csv").exists()
    assert "too high" in result.doubts[0]


def test_a_set_that_was_given_is_not_replaced_by_a_new_selection(tmp_path):
    path = undula.classify(study(), tmp_path, keep=4).paths["selected_features"]
    before = path.read_bytes()
    assert len(undula.classify(study(), tmp_path, feature_set=path, keep=2).selected) == 2
    assert path.read_bytes() == before


def test_numeric_groups_are_ordered_by_value():
    table = study(("100", "2", "10")).rename(columns={"strain": "dose"})
    result = undula.classify(table, by="dose", repeats=0)
    confusion = result.table("confusion")
    assert confusion["truth"].tolist() == list(confusion)[1:] == ["2", "10", "100"]
    assert result.predictions["truth"].dtype == result.predictions["predicted"].dtype
    assert result.plot().layout.xaxis.categoryarray == ("2", "10", "100")
    probabilities = result.predict(table).filter(like="probability_")
    assert list(probabilities) == ["probability_2", "probability_10", "probability_100"]


@pytest.mark.parametrize("classifier", ["discriminant", "logistic"])
def test_the_fitted_classifier_labels_new_plates(tmp_path, classifier):
    result = undula.classify(study(), repeats=0, classifier=classifier)
    new = study(seed=1)
    unlabelled = new.drop(columns="strain").iloc[:, ::-1].assign(other=1.5)
    unlabelled.to_csv(tmp_path / "new.csv", index=False)
    for source in (unlabelled, tmp_path / "new.csv"):
        labelled = result.predict(source)
        assert labelled["recording"].equals(new["recording"])
        assert (labelled["predicted"] == new["strain"]).mean() > 0.9
        probabilities = labelled.filter(like="probability_")
        np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
        assert labelled["confidence"].equals(probabilities.max(axis=1))
    assert result.predict(unlabelled.tail(1))["predicted"].tolist() == ["dpy-5"]
    assert [path.name for path in tmp_path.iterdir()] == ["new.csv"]


def test_new_plates_need_the_same_features_and_units(caplog):
    result = undula.classify(study().assign(length_unit="um"), repeats=0)
    new = study(seed=1)
    with pytest.raises(undula.InputError, match=f"lacks 1 feature of the classifier: {NAMES[3]}"):
        result.predict(new.drop(columns=NAMES[3]))
    with pytest.raises(undula.InputError, match="is in px, but the classifier was fitted in um"):
        result.predict(new.assign(length_unit="px"))
    new.loc[0, NAMES[2:]] = np.nan
    assert result.predict(new)["predicted"].isna().tolist() == [True] + [False] * 35
    assert "missing in r0" in caplog.text


def test_only_and_without_narrow_the_question(tmp_path):
    result = undula.classify(study(), tmp_path, only="N2,unc-1", without="Morphology")
    assert set(result.predictions["truth"]) == {"N2", "unc-1"}
    assert "not clearly better than chance" in result.findings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "stain"}, "nearest are 'strain'"),
        ({"by": "recording"}, "fewer than two groups have more than one replicate"),
        ({"only": "N2"}, "gives 1 group"),
        ({"only": ["n2", "dpy-5"]}, "nearest are 'N2'"),
        ({"hold_out": "strain"}, "both strain"),
        ({"unit": "strain"}, "cannot be told from its strain"),
        ({"without": "shape"}, "any of derivatives"),
        ({"feature_set": "tierpsy8"}, "No feature set or file"),
        ({"select_on": "N2,dpy-5"}, "leave two"),
        ({"max_missing": 2.5}, "`max_missing` is 2.5; give 0 to 1"),
        ({"curves": "yemini"}, "leaves it no features"),
        ({"folds": 1}, "`folds` is 1"),
        ({"jobs": 0}, "`jobs` is 0"),
    ],
)
def test_bad_requests_say_what_to_do(tmp_path, options, message):
    with pytest.raises(undula.UndulaError, match=message):
        undula.classify(study(), tmp_path, **options)
    assert not (tmp_path / "tables/predictions.csv").exists()
