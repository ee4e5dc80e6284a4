import numpy as np
import pandas as pd
import pytest

import undula
from benchmarks.screens import plate_map, write_screen

ACTIVE = {f"compound {number}" for number in (20, 40, 60, 80)}


def test_active_compounds_rank_first_with_the_tests_of_compare():
    table = plate_map(4)
    found = undula.screen(table, alpha=0.1)
    hits = found.table("screen_hits").query("not is_positive_control")
    assert {*hits["group"][:4]} == ACTIVE
    assert hits["differs"][:4].all()
    assert hits["differs"].sum() <= 5
    assert {*hits["feature"][:4]} == {"speed"}
    compared = undula.compare(table, by="treatment", control="DMSO").tests
    both = found.table("screen_tests").merge(compared, on=["group", "feature"])
    assert len(both) == 162
    np.testing.assert_allclose(both["p_x"], both["p_y"])
    assert "No edge effect" in found.findings[-1]
    assert not found.doubts


def test_scores_equal_their_definitions():
    table = plate_map(2)
    found = undula.screen(table)
    negative, positive = (
        table[table["treatment"] == name].groupby("plate")["speed"]
        for name in ("DMSO", "positive control")
    )
    difference = positive.mean() - negative.mean()
    plates = found.table("screen_controls").query("feature == 'speed'")
    z_prime = 1 - 3 * (positive.std() + negative.std()) / abs(difference)
    np.testing.assert_allclose(plates["z_prime"], z_prime)
    np.testing.assert_allclose(
        plates["ssmd"], difference / (positive.var() + negative.var()) ** 0.5
    )
    z = (table["speed"] - table["plate"].map(negative.mean())) / negative.var().mean() ** 0.5
    np.testing.assert_allclose(found.table("screen_wells")["z_speed"], z)


def test_an_edge_effect_is_measured_in_its_own_phase():
    before, after = plate_map(4), plate_map(4, edge_effect=-0.2)
    after["length"] += 0.5
    found = undula.screen(pd.concat([before.assign(phase="before"), after.assign(phase="after")]))
    (edge,) = found.table("screen_edges").query("q < 0.05").to_dict("records")
    assert (edge["phase"], edge["feature"]) == ("after", "speed")
    assert edge["difference"] / edge["inner_mean"] == pytest.approx(-0.2, abs=0.04)
    assert any("edge effect" in text for text in found.doubts)
    assert {*found.table("screen_hits")["within"]} == {"phase=before", "phase=after"}


@pytest.mark.parametrize(("column", "times"), [("phase", ["before", "after"]), ("age", ["1", "5"])])
def test_a_baseline_is_not_the_screens_control(column, times):
    parts = [plate_map(1, edge_effect=0.1 * index) for index in range(2)]
    table = pd.concat(
        part.assign(**{column: time}) for part, time in zip(parts, times, strict=True)
    )
    table["length"] += np.repeat([0, 0.5], 96)
    found = undula.screen(table, control=f"{column}={times[0]}")
    assert found.table("screen_wells").groupby("phase").size().tolist() == [96, 96]
    assert {*found.table("screen_controls")["group"].str[:8]} == {"positive"}


def test_doses_by_column_are_no_edge_effect_and_the_strongest_is_named_as_such():
    table = plate_map(1)
    dose = table["well"].str[1:].astype(int) - 1
    table["speed"] = table["length"] / (1 + dose**2)
    found = undula.screen(table.drop(columns="treatment").assign(dose=dose), control="dose=0")
    assert found.table("screen_edges")["q"].min() > 0.05
    assert not found.table("screen_controls")["is_positive_control"].any()
    assert any("The strongest group, dose 11" in text for text in found.findings)


def test_a_bad_well_is_marked_and_changes_nothing():
    table = plate_map(2)
    is_bad = (table["plate"] == "P2") & (table["well"] == "A1")
    table.loc[is_bad, "speed"] = 1e6
    found, without = undula.screen(table.assign(is_bad_well=is_bad)), undula.screen(table[~is_bad])
    bad = found.table("screen_wells").query("is_bad_well")
    assert bad[["plate", "well"]].to_numpy().tolist() == [["P2", "A1"]]
    for name in ("screen_hits", "screen_controls", "screen_edges"):
        pd.testing.assert_frame_equal(found.table(name), without.table(name))


def test_single_wells_are_ranked_and_plates_need_no_labels():
    found = undula.screen(plate_map(1).drop(columns="plate"), feature="speed")
    assert {*found.table("screen_hits")["group"][1:5]} == ACTIVE
    bare = undula.screen(plate_map(2).drop(columns="treatment"))
    assert bare.tables == ["screen_wells", "screen_edges"]


def test_controls_may_be_named_in_a_column_of_roles():
    table = plate_map(4).replace("positive control", "azide")
    roles = table["treatment"].map({"azide": "positive", "DMSO": "negative"}).fillna("sample")
    plates = undula.screen(table.assign(well_type=roles)).table("screen_controls")
    assert plates["is_positive_control"].all()
    assert {*plates["group"]} == {"azide"}


def test_a_failed_plate_and_one_without_controls_are_named():
    table = plate_map(3)
    is_positive = table["treatment"] == "positive control"
    table.loc[is_positive & (table["plate"] == "P2"), "speed"] *= 10
    table = table.query("plate != 'P3' or treatment != 'DMSO'")
    warnings = " ".join(undula.screen(table, feature="speed").doubts)
    assert "no z-scores: P3." in warnings
    assert "on 1 plate: P2." in warnings


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"well": "left"}, {}, "no `well` has a name such as A1"),
        ({"plate": "P1"}, {}, "has rows with different treatment"),
        ({}, {"plate_size": 24}, "one of 96, 384, 1536"),
        ({}, {"positive": "DMSO"}, "no good well of DMSO is compared"),
        ({}, {"positive": "azide"}, "`positive` is 'azide'"),
        ({}, {"feature": "sped"}, "speed"),
    ],
)
def test_bad_input_is_refused(change, options, message):
    with pytest.raises(undula.UndulaError, match=message):
        undula.screen(plate_map(2).assign(**change), **options)


def test_a_run_maps_its_plates(tmp_path, tab):
    wells = plate_map(2).query("well.str.match('[A-D][1-3]$')").copy()
    wells["is_bad_well"] = wells["well"] == "B2"
    wells["treatment"] = wells["treatment"].str.replace("compound", "<b>compound")
    sheet = write_screen(tmp_path, wells)
    results = undula.run(output=tmp_path / "out", sheet=sheet, feature_set="tierpsy_8", jobs=1)
    assert results.table("screen_wells")["is_bad_well"].astype(str).eq("True").sum() == 2
    tab.goto(results.report_path.as_uri())
    figure = tab.locator("[data-widget=plate_maps]")
    figure.scroll_into_view_if_needed()
    figure.locator("button[title=P2]").click()
    figure.locator("select").first.select_option("length_90th")
    heat_map, crosses, _ = figure.locator(".js-plotly-plot").evaluate("chart => chart.data")
    (value,) = results.features.query("plate == 'P2' and well == 'C2'")["length_90th"]
    assert heat_map["z"][2][1] == pytest.approx(value, rel=1e-5)
    assert heat_map["text"][2][1].startswith("C2 &#60;b&#62;compound")
    assert (crosses["x"], crosses["y"]) == ([1], [1])


def test_unlabelled_wells_and_recordings_are_no_further_plates():
    rows = pd.DataFrame({"recording": "a.mp4", "well": ["A1", "A2", "A3", "B1", "B2", "B3"]})
    rows["speed"] = [1.5, 2.25, 3.5, 4.75, 5.5, 7.5]
    rows.loc[3:, ["plate", "phase"]] = "P1", "before"
    unlisted = rows[:2].assign(recording="b.mp4", speed=[8.5, 9.5])
    found = undula.screen(pd.concat([rows, unlisted]))
    assert found.findings[0] == "The screen has 6 wells on 1 plate."
