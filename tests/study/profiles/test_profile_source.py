import shutil

import numpy as np
import pandas as pd
import pytest

import undula
from undula import InputError
from undula.io.stored.edits import Edit, add_edit
from undula.io.stored.results_folder import ResultsFolder
from undula.io.tabular.profiles import write_profiles
from undula.study.profiles.source import open_source
from undula.study.stored_analyses import StoredAnalyses, read_sources, record_written


@pytest.fixture
def opened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def opened(text, output="out", **options):
        (tmp_path / "table.csv").write_text(text, "utf-8")
        return open_source("table.csv", output, **options)

    return opened


def test_the_real_tables_keep_their_bookkeeping_out(data):
    source = open_source(data / "tables" / "wild_isolates.csv", writes=False)
    assert source.profiles.values.shape == (167, 726)
    assert source.profiles.labels["day"][0] == "2011-03-29"
    assert "taken from the names" in " ".join(source.notes)
    (summary,) = (data / "tables" / "tierpsy_summary").glob("filenames_*")
    assert "speed_50th" in open_source(summary, writes=False).profiles.meanings


def test_numbers_that_count_or_code_are_labels_unless_the_user_says_otherwise(opened):
    rows = [f"{row},{row % 2},a,2024010{row + 1},{row}.5,{row * row},{row + 7}" for row in range(7)]
    text = "\n".join([",shelf,Genotype,when,speed,eggs,k", *rows])
    source = opened(text)
    assert list(source.profiles.values) == ["speed", "eggs"]
    assert source.profiles.labels.loc[1, ["strain", "day"]].tolist() == ["a", "2024-01-02"]
    changed = opened(text, labels=["EGGS"], measurements=["k"])
    assert list(changed.profiles.values) == ["speed", "k"]
    with pytest.raises(InputError, match="nearest are 'Genotype'"):
        source.column("genotpe")


def test_labels_that_are_nearly_the_same_are_pointed_out(opened):
    source = opened("strain,dose,speed\nN2 ,0.1,1\nN2,0.10,2\nn2,1,3\nNA,1,4\n")
    assert source.profiles.labels["strain"].tolist() == ["N2", "N2", "n2", "NA"]
    assert "'N2', 'N2 ' and 'n2'" in source.warnings[0]
    assert "'0.1' and '0.10' are taken as one label" in source.warnings[1]


def test_pixels_never_meet_micrometres(opened):
    source = opened("length_unit,length_50th,quirkiness_50th,size\num,900,0.9,1.5\npx,90,0.8,2.5\n")
    assert list(source.profiles.values) == ["quirkiness_50th"]
    assert "px and others in um" in source.warnings[0]


def test_a_table_of_tierpsys_tools_loses_its_bad_wells_and_keeps_its_meanings(opened):
    header = "date_yyyymmdd,imaging_plate_id,well_name,is_bad_well,speed_50th_bluelight\n"
    profiles = opened(header + "20200305,p,A1,False,1.5\n20200305,p,A2,True,9\n").profiles
    assert profiles.labels[["day", "plate", "well"]].values.tolist() == [["2020-03-05", "p", "A1"]]
    assert "speed" in profiles.meanings["speed_50th_bluelight"]


def test_a_sheet_is_matched_by_recording_and_well(opened, tmp_path):
    (tmp_path / "sheet.csv").write_text("File;Well;strain\nv/a.avi;A01;N2\nv/a.avi;B1;0.10\n")
    source = opened("video,well_name,speed\na,B1,1.5\na,A1,2.5\nb,A1,3.5\n", sheet="sheet.csv")
    assert source.profiles.labels["strain"].tolist() == ["0.10", "N2", ""]
    assert source.warnings == ["sheet.csv gives no labels for b."]


def test_the_output_folder_serves_again_but_is_never_someone_elses(opened, tmp_path):
    text = "strain,speed\na,1.5\nb,2.5\n"
    with pytest.raises(InputError, match="`output`"):
        opened(text, None)
    source = opened(text)
    record_written(source.folder, "classify", inputs=source.inputs)
    assert not StoredAnalyses(opened(text, labels=["strain"]).folder).is_outdated("classify")
    assert StoredAnalyses(opened(text + "c,3.5\n").folder).is_outdated("classify")
    for theirs in ("one/report.html", "two/tables/comparisons.csv"):
        (tmp_path / theirs).parent.mkdir(parents=True)
        (tmp_path / theirs).write_text("mine")
        with pytest.raises(InputError, match="did not write"):
            opened(text, theirs[:3])
        assert [path.read_text() for path in (tmp_path / theirs[:3]).rglob("*.*")] == ["mine"]


def test_a_folder_is_measured_and_its_tables_joined_unless_outdated(place, tmp_path):
    place("a.avi", "b.avi")
    undula.track(["a.avi", "b.avi"], "out", jobs=1)
    (tmp_path / "sheet.csv").write_text("file,strain\na.avi,N2\nb.avi,NA\n")
    first = open_source("out", sheet="sheet.csv")
    assert first.profiles.labels["strain"].tolist() == ["N2", "NA"]
    assert "worm_count_max" not in first.profiles.values

    shutil.copy("out/tables/features.csv", "copy.csv")
    copied = open_source("copy.csv", "elsewhere").profiles
    assert list(copied.values) == list(first.profiles.values)
    with pytest.raises(InputError, match="a study's recordings"):
        open_source("copy.csv", "out")

    folder = ResultsFolder("out")
    write_profiles(
        folder.table("motifs"),
        [{"recording": "b"}, {"recording": "a"}],
        np.array([[2.0], [1.0]]),
        label_meanings={"recording": ""},
        measurements={"motif_1": ("1", "A motif.")},
    )
    record_written(folder, "motifs", inputs=["recordings"], files=["motifs.csv"])
    both = open_source("out")
    assert (both.inputs, both.profiles.values["motif_1"].tolist()) == (
        ["features", "motifs"],
        [1, 2],
    )
    (tmp_path / "sheet.csv").write_text("file,strain\na.avi,N2\nb.avi,other\n")
    with pytest.raises(InputError, match="undula motifs` again"):
        open_source("out")
    assert open_source("out", tables=["features"]).profiles.labels["strain"][1] == "other"


def test_features_that_lack_a_correction_are_refreshed_or_refused(place):
    place("a.avi")
    undula.run("a.avi", "out", um_per_px=10, jobs=1)
    before = open_source("out").profiles.values["length_50th"][0]
    add_edit(ResultsFolder("out").edits("a"), Edit(kind="scale", um_per_px=20, replaces=[10]))
    with pytest.raises(InputError, match="latest corrections of a"):
        open_source("out", refresh=False)
    after = open_source("out").profiles.values["length_50th"][0]
    assert after == pytest.approx(2 * before, rel=0.01)
    # An analysis must not come to stand beside the methods of the old features.
    assert b"the scale was 20 " in ResultsFolder("out").report.read_bytes()


def test_groups_that_are_amounts_come_in_the_order_of_their_values(opened):
    source = opened("dose,speed\n100,1.5\n2,2.5\nvehicle,3.5\n10,4.5\n")
    assert source.groups("dose") == ["vehicle", "2", "10", "100"]


def test_any_change_to_a_table_in_memory_changes_its_hash(tmp_path):
    def recorded_hash(table, **options):
        return read_sources(open_source(table, tmp_path, **options).folder)["table"]

    table = pd.DataFrame({"strain": ["a", "b"], "speed": [1.5, 2.5], "length": [0.9, 1.1]})
    first = recorded_hash(table)
    assert recorded_hash(table, labels=["speed"]) == first
    assert recorded_hash(table.assign(speed=[1.5, 3.5])) != first
    assert recorded_hash(table.assign(strain=["b", "a"])) != first


def test_marks_that_say_nothing_are_pointed_out(opened):
    source = opened("strain,include,exclude,speed\nN2,maybe,ei,1.5\nN2,yes,ei,2.5\n")
    assert len(source.values) == 2
    assert "Rows with 'maybe' under `include` stay in" in source.warnings[0]
    assert "`exclude` marks every row as bad" in source.warnings[1]


def test_doses_in_several_units_stay_apart(opened):
    header = "imaging_plate_drug_concentration,imaging_plate_drug_concentration_units"
    source = opened(f"{header},row,col,speed\n1,uM,A,1,1.5\n1,mM,A,2,2.5\n")
    assert source.labels["dose"].tolist() == ["1 uM", "1 mM"]
    assert source.labels["well"].tolist() == ["A1", "A2"]
