"""Tables as labs keep them give the replicates that they really have, in every analysis."""

import numpy as np
import pandas as pd
import pytest

import undula
from benchmarks.compare import any_hit, compared, found_share
from benchmarks.design_traps import TRAPS, UNTESTABLE, layout, noise, offsets, table
from undula import UndulaError
from undula.stats.exclusions import copies


@pytest.fixture
def random():
    return np.random.default_rng(0)


def study(random, labels, *alike):
    """Return noise for these labels, with an offset for each combination of each of `alike`."""
    values = noise(random, len(labels))
    for columns in alike:
        values += 1.5 * offsets(random, labels, *columns.split())
    return table(random, labels, values, 0, shuffles=False)


def sizes(found):
    return set(found.hits["n"])


@pytest.mark.parametrize("name", [name for name in TRAPS if name not in UNTESTABLE])
def test_a_trap_gives_no_hits_without_an_effect_and_hides_no_large_one(random, name):
    null = [compared(TRAPS[name](random, 0)) for _ in range(6)]
    assert np.mean([(each.tests["p"] < 0.05).mean() for each in null]) < 0.08
    assert sum(any_hit(each)[0] for each in null) <= 2
    assert found_share(compared(TRAPS[name](random, 12)))[0] >= 0.8


@pytest.mark.parametrize("name", ["batch", "bio_rep", "source_file", "Versuch", "unit", "Exp. N"])
@pytest.mark.parametrize("offset", [0, 4])
def test_a_unit_counts_once_whatever_it_is_called_and_however_it_is_numbered(random, name, offset):
    rows = study(random, layout(unit=4, row=6), "strain unit").drop(columns="row")
    rows["unit"] += 1 + offset * rows["strain"]
    found = compared(rows.rename(columns={"unit": name}))
    assert found.hits.loc[0, ["n", "n_control", "unit", "block"]].tolist() == [4, 4, name, ""]


@pytest.mark.parametrize("name", ["experiment", "Versuch"])
def test_a_shared_label_gives_the_tests_that_a_day_gives(random, name):
    rows = study(random, layout(day=3, row=4), "day").drop(columns="row")
    found = compared(rows.rename(columns={"day": name}))
    pd.testing.assert_frame_equal(found.tests, compared(rows).tests)
    assert found.hits["block"][0] == name


def test_a_groups_rows_of_one_day_count_once_if_they_are_clearly_of_one_plate(random):
    labels = layout(day=3, row=8).drop(columns="row")
    assert sizes(compared(study(random, labels, "day"))) == {24}
    assert sizes(compared(study(random, labels, "day", "strain day"))) == {3}


def test_rounded_measurements_of_repeated_rows_are_not_taken_for_labels(random):
    once = study(random, layout(row=4)).drop(columns="row").round(2)
    found = compared(pd.concat([once] * 4))
    pd.testing.assert_frame_equal(found.tests, compared(once).tests)


def test_with_one_measurement_a_named_replicate_is_the_unit_without_asking_the_data(random):
    rows = study(random, layout(replicate=3, row=8))[["strain", "replicate", "f0"]]
    assert sizes(compared(rows)) == {3}
    assert sizes(compared(rows, block="replicate")) == {24}


def test_a_column_is_ignored_under_the_name_that_the_user_gave_it(random):
    rows = study(random, layout(row=6)).rename(columns={"row": "imaging_date"})
    rows["imaging_date"] = rows["strain"] + 20240315
    assert sizes(compared(rows)) == {1}
    assert sizes(compared(rows, ignore="imaging_date")) == {6}


def test_rows_that_are_merely_numbered_are_not_paired(random):
    found = compared(study(random, layout(replicate=3)))
    assert found.hits["block"].tolist() == [""]


def test_plates_and_worms_may_be_numbered_anew_in_each_batch(random):
    rows = study(random, layout(batch=3, plate=2, worm=4), "strain batch", "strain batch plate")
    rows["batch"] += 3 * rows["strain"]
    assert sizes(compared(rows)) == {3}


def test_unlabelled_recordings_change_nothing_for_the_others(random):
    rows = study(random, layout(plate=5, day=3), "strain plate", "day")
    rest = pd.DataFrame(noise(random, 40)).add_prefix("f")
    pd.testing.assert_frame_equal(compared(pd.concat([rows, rest])).tests, compared(rows).tests)


def test_a_rig_that_has_one_group_each_day_is_a_unit_within_the_day(random):
    labels = layout(day=4, row=3).drop(columns="row")
    labels["rig"] = (labels["strain"] + labels["day"]) % 2
    found = compared(study(random, labels, "rig", "day"))
    assert found.hits.loc[0, ["n", "block"]].tolist() == [4, "day"]


def test_a_column_that_goes_with_the_group_is_a_batch_a_description_or_a_question(random):
    rows = study(random, layout(row=6)).rename(columns={"row": "label_"})
    rows["label_"] = rows["strain"].map({0: "A", 1: "B"})
    assert sizes(compared(rows.rename(columns={"label_": "batch"}))) == {1}
    assert sizes(compared(rows.rename(columns={"label_": "allele"}))) == {6}
    unclear = rows.rename(columns={"label_": "shelf"})
    with pytest.raises(UndulaError, match=r"`unit` shelf .* `ignore` shelf"):
        compared(unclear)
    assert sizes(compared(unclear, ignore="shelf")) == {6}
    assert sizes(compared(unclear, unit="shelf")) == {1}


def test_a_label_on_the_first_row_of_its_block_is_filled_down_or_else_refused(random):
    rows = study(random, layout(day=3, row=4), "strain day").drop(columns="row")
    rows["day"] += 3 * rows["strain"]
    typed = rows.assign(day=rows["day"].where(rows["day"].diff() != 0))
    pd.testing.assert_frame_equal(compared(typed).tests, compared(rows).tests)
    with pytest.raises(UndulaError, match="`day` is blank in 18 of 24 rows"):
        compared(typed[::-1])


@pytest.mark.parametrize("name", ["time_min", "Zeit"])
@pytest.mark.parametrize("step", [1, 0.25])
def test_time_points_of_one_plate_are_never_averaged(random, name, step, tmp_path):
    rows = study(random, layout(plate=5, time=3), "strain plate").rename(columns={"time": name})
    rows["plate"] += 5 * rows["strain"]
    rows["f1"] += 20 * rows["strain"] * (rows[name] - 1)  # which cancels on average
    rows[name] *= step
    found, first, last = compared(rows), f"{name}=0", f"{name}={2 * step}"
    hits = found.tests.query("q < 0.001")
    assert hits["within"].tolist() == [first, last]
    assert sizes(found) == {5}
    assert f"separately for each {name}" in found.section.methods
    assert len(compared(rows, within="none").hits) == 1
    network = undula.network(rows, tmp_path, bootstraps=3, shuffles=99)
    assert {f"f1 ({first})", f"f1 ({last})"} <= set(network.profiles)


def test_repeats_of_one_measurement_are_averaged_and_that_is_said(random):
    rows = study(random, layout(plate=5, tech_rep=3), "strain plate")
    rows["plate"] += 5 * rows["strain"]
    found = compared(rows)
    assert found.hits["n"].tolist() == [5]
    assert "--within tech_rep" in " ".join(found.notes)


def test_worms_that_are_numbered_in_each_video_are_many_animals(random):
    rows = study(random, layout(video=5, worm_id=10), "strain video")
    rows["video"] += 5 * rows["strain"]
    assert sizes(compared(rows)) == {5}


@pytest.mark.parametrize("camera", ["camera_serial", None])
def test_wells_of_one_name_under_different_cameras_are_different_wells(random, camera):
    labels = layout(camera=4, well=2, phase=2)
    labels["well"] = 2 * labels["well"] + (labels["strain"] + labels["camera"] // 2) % 2
    labels = labels.assign(plate="P", file=labels["camera"] * 2 + labels["phase"])
    rows = study(random, labels, "camera well")
    rows = rows.rename(columns={"camera": camera}) if camera else rows.drop(columns="camera")
    assert compared(rows).hits["n"].tolist() == [8, 8]


def test_every_analysis_has_the_same_replicates_and_exclusions(random, tmp_path):
    rows = study(random, layout(bio_rep=5, row=3), "strain bio_rep").drop(columns="row")
    rows.insert(1, "is_bad_well", (rows["bio_rep"] == 0).map(str))
    rows = pd.concat([rows, rows[4:9]])
    found = compared(rows)
    classified = undula.classify(rows, repeats=0)
    network = undula.network(rows, tmp_path, bootstraps=3, shuffles=99)
    assert [*sizes(found), *network.groups["replicates"]] == [4, 4, 4]
    assert len(classified.predictions) == 24
    for each in (found, classified, network):
        assert "repeating the measurements of an earlier row: 5 rows" in " ".join(each.doubts)
    assert "24 rows are of 8 `bio_rep` labels" in " ".join(classified.notes)


def test_rows_that_agree_by_chance_are_not_copies(random):
    for values in (random.poisson(3, (300, 4)) * 1.0, random.normal(size=(300, 2)).round(1)):
        assert copies(values).max() == 299
    assert copies(np.tile(random.normal(size=(10, 1)), (2, 1))).max() == 9


@pytest.mark.parametrize(
    ("column", "settings", "tested"),
    [
        ("um_per_px", (12, 24), {"speed_50th"}),
        ("Pixel size (µm)", (12.5, 24.1), {"speed_50th"}),
        ("Video length (min)", (5, 2), {"area_50th", "speed_50th"}),
        ("Frame rate (fps)", (25, 5), {"area_50th"}),
        ("duration_s", (300, 100), {"area_50th", "speed_50th"}),
        ("found_fraction", (0.95, 0.6), set()),
    ],
)
def test_only_what_unequal_filming_cannot_affect_is_compared(random, column, settings, tested):
    names = ["area_50th", "speed_50th", "path_coverage_body", "mine"]
    rows = pd.DataFrame(random.normal(10, 1, (12, 4)), columns=names)
    rows.insert(0, "strain", np.repeat([0, 1], 6))
    rows.insert(1, column, np.take(settings, rows["strain"]))
    found = compared(rows)
    assert set(found.tests.dropna(subset="p")["feature"]) == tested
    assert found.tests["effect"].notna().all()
    assert found.hits["overall_p"].isna().all()
    assert "Whole profiles" not in found.section.methods
    assert f"{4 - len(tested)} of 4 measurements" in found.doubts[0]
    assert compared(rows, ignore=column).tests["p"].notna().all()
    if tested:
        assert set(undula.classify(rows, repeats=1).selected) <= tested
    rows[column] = np.tile(settings, 6)  # as unequal, but not between the groups
    assert compared(rows).tests["p"].notna().all()


def test_a_folder_knows_how_its_recordings_were_filmed_and_draws_phases_apart(place, tmp_path):
    place("a.avi", "b.avi", "c.avi", "d.avi")
    (tmp_path / "sheet.csv").write_text(
        "file,strain,plate,Zeit,um_per_px\n"
        "a.avi,N2,1,before,10\nb.avi,N2,1,after,10.1\n"
        "c.avi,mut,2,before,20\nd.avi,mut,2,after,20.1\n"
    )
    report = undula.run((), "out", sheet="sheet.csv", control="N2", jobs=1).report_path
    assert "differ in scale" in report.read_text("utf-8")
    assert "Key features by strain and Zeit" in report.read_text("utf-8")


@pytest.mark.parametrize("name", ["Exposure (min)", "Starvation duration"])
def test_the_length_of_a_treatment_is_never_averaged_over(random, name):
    rows = study(random, layout(plate=4, level=3), "strain plate")
    rows["plate"] += 4 * rows["strain"]
    assert len(compared(rows.rename(columns={"level": name})).hits) == 3


@pytest.mark.parametrize(("name", "levels"), [("RNAi", ["empty", "daf-16"]), ("Temp", [20, 25])])
def test_a_treatment_that_acts_on_one_group_is_a_condition_and_no_unit(random, name, levels):
    rows = study(random, layout(level=2, row=6), "strain level").drop(columns="row")
    rows["level"] = np.take(levels, rows["level"])
    assert compared(rows.rename(columns={"level": name})).hits["n"].tolist() == [6, 6]


def test_the_time_of_day_splits_no_comparison(random):
    rows = study(random, layout(Time=3, row=2)).drop(columns="row")
    rows["Time"] = [f"{9 + hour}:00" for hour in rows["Time"]]
    assert compared(rows).hits["n"].tolist() == [6]


@pytest.mark.parametrize("name", ["QC batch", "batch label"])
def test_a_batch_is_one_whatever_other_words_its_name_has(random, name):
    rows = study(random, layout(row=6)).drop(columns="row")
    rows.insert(1, name, np.take(["A", "B"], rows["strain"]))
    assert sizes(compared(rows)) == {1}


def test_columns_that_only_name_the_groups_stop_nothing_and_marked_rows_are_left_out(random):
    rows = study(random, layout(row=6))
    names = np.take(["wild type", "mutant"], rows["strain"])
    marks = np.where(rows.pop("row") == 2, "x", "")
    rows = rows.assign(Folder=rows["strain"].astype(str), Stock=names, Exclude=marks)
    assert sizes(compared(rows)) == {5}


def test_worms_numbered_in_each_experiment_are_compared_within_it(random):
    labels = layout(experiment=3, worm=8)
    for _ in range(8):
        speed = random.normal(size=len(labels)) + 5 * labels["experiment"]
        found = compared(labels.assign(speed=speed))
        assert found.hits[["n", "block"]].to_numpy().tolist() == [[3, "experiment"]]
        assert not any("shares no" in doubt for doubt in found.doubts)
