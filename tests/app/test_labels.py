import csv
import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile

import undula
from undula.app.labels import label_routes, label_values, read_labels, write_calibration
from undula.app.labels.paste import block_of
from undula.app.study import Study
from undula.io.local_server import Request
from undula.io.stored.tracks import write_tracks
from undula.io.tabular.sheet import read_sheet
from undula.model.errors import UndulaError
from undula.model.tracking import Region
from undula.study.batch import Batch

FILES = ("mon/N2_1.avi", "mon/rol_1.avi", "tue/N2_1.avi", "tue/unc_2.avi")


class Page:
    """Sends what the page would, straight to the routes."""

    def __init__(self, study):
        self.study = study if isinstance(study, Study) else Study(study)
        self.routes = label_routes(self.study)
        self.load()

    def load(self):
        self.table = self.routes["GET /labels"](Request())
        return self.table

    def change(self, kind, **fields):
        body = {"kind": kind, "version": self.table["version"], **fields}
        self.table = self.routes["POST /labels"](Request(body=body))
        return self.table

    def set(self, rows, column, label):
        return self.change("set", cells=[[rows, column, label]])

    def paste(self, text, column="strain", row=0, size=(1, 1)):
        rows = list(range(row, len(self.table["rows"])))
        fields = {"rows": rows, "column": column, "height": size[0], "width": size[1]}
        return " ".join(self.change("paste", text=text, **fields)["messages"])

    def on_plate(self, kind, rows, wells=(), column="strain", in_view="A1-B3", **fields):
        return self.change(kind, rows=rows, wells=wells, column=column, in_view=in_view, **fields)

    @property
    def columns(self):
        return [column["name"] for column in self.table["columns"]]

    def column(self, name):
        return [row["cells"][self.columns.index(name)] for row in self.table["rows"]]

    def wells(self, row, column):
        plate = self.routes["GET /labels/wells"](Request({"row": str(row)}))
        return {well: labels.get(column, "") for well, labels in plate["wells"].items()}


@pytest.fixture
def folder(tmp_path):
    for name in FILES:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    return tmp_path


@pytest.fixture
def page(folder):
    return Page(folder)


def saved(folder):
    """Return the entries of the sheet, by file, as a run reads them."""
    sheet = Study(folder).read_sheet()
    assert sheet.path == folder / "results" / "study.csv"
    return {entry.file.removeprefix("../"): entry for entry in sheet.entries}


def test_opening_writes_nothing_and_each_change_is_saved(page, folder):
    assert [row["name"] for row in page.table["rows"]] == list(FILES)
    assert page.columns == ["strain", "treatment", "dose", "day", "plate"]
    assert not (folder / "results").exists()
    page.set([0], "strain", " N2 ")
    page.set([2], "strain", "dpy-5")
    # These blanks look like blocks, but must not be filled down.
    assert [entry.labels.get("strain") for entry in saved(folder).values()] == [
        *("N2", None, "dpy-5", None)
    ]
    assert Page(folder).column("strain") == ["N2", "", "dpy-5", ""]


@pytest.mark.parametrize(
    "label", ["=1+1", "@SUM(A1)", "'=x", "-", "+/+", '5" dish, a;b', "<b>µ</b>", "NA", "0.10"]
)
def test_a_label_reads_back_as_typed_and_is_no_formula(page, folder, label):
    page.set([0, 1], "strain", label)
    page.change("add_column", name="=note")
    assert saved(folder)["mon/N2_1.avi"].labels == {"strain": label}
    assert Page(folder).columns[-1] == "=note"
    with page.study.sheet.open(encoding="utf-8-sig") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell[:1] in tuple("=+-@")]


def test_groups_named_by_letters_are_not_taken_for_a_plate_map(page, folder):
    page.paste("ctrl\t1\t2\nA\t3\t4\nB\t5\t6\n")
    assert Page(folder).column("strain") == ["ctrl", "A", "B", ""]


@pytest.mark.parametrize(
    ("text", "block"),
    [
        ("N2\r\n\r\ndpy\r\n", [["N2"], [""], ["dpy"]]),
        ('"two\nlines"\tb\n', [["two\nlines", "b"]]),
        ('"a" b\tc\nd\te', [['"a" b', "c"], ["d", "e"]]),
        ("1,5", [["1,5"]]),
        ("file;dose\na;1,5", [["file", "dose"], ["a", "1,5"]]),
        ("'=1+1", [["=1+1"]]),
    ],
)
def test_the_clipboard_is_split_as_spreadsheets_write_it(text, block):
    assert block_of(text) == block


def test_a_block_is_pasted_in_order_and_what_does_not_fit_is_named(page):
    message = page.paste("1\tp1\tx\r\n2\tp2\tx\r\n3\tp3\tx\r\n", "day", row=2)
    assert (page.column("day"), page.column("plate")) == (["", "", "1", "2"], ["", "", "p1", "p2"])
    assert "1 column" in message
    assert "1 row below" in message
    page.paste("N2\n", size=(3, 2))
    assert page.column("strain") == page.column("treatment") == ["N2", "N2", "N2", ""]


def test_a_header_chooses_the_columns_but_a_label_is_no_header(page):
    page.paste("Date\tGenotype\tpx/mm\tshelf\n1\tN2\t80\ttop\n")
    firsts = [page.column(name)[0] for name in ("day", "strain", "um_per_px", "shelf")]
    assert firsts == ["1", "N2", "12.5", "top"]
    page.paste("treatment\ncontrol\ntreatment\n", "shelf")
    assert page.column("shelf") == ["treatment", "control", "treatment", ""]
    page.paste("drug\nnone\n", "treatment")
    assert page.column("treatment")[:2] == ["drug", "none"]


@pytest.mark.parametrize("header", ["", "My screen\t\nVideo\tStrain\n"])
def test_a_block_with_file_names_is_matched_by_name(page, header):
    lines = ["UNC_2\tunc", "D:\\lab\\tue\\N2_1.avi\tN2", "N2_1.avi\tx", "lost.avi\ty"]
    message = page.paste(header + "\n".join(lines))
    assert page.column("strain") == ["", "", "N2", "unc"]
    assert "No recording is called lost.avi." in message
    assert "Several are called N2_1.avi" in message
    assert "does not name mon/N2_1.avi, mon/rol_1.avi" in message


def test_pasted_rows_may_name_folders_and_wells(page):
    page.paste("file\tday\nmon\t1\nrol_1.avi\t2\n")
    assert page.column("day") == ["1", "2", "", ""]
    page.paste("file\twell_name\tstrain\tfps\nrol_1\tA1-A2\tN2\t25\n\tB1\tdpy\t\n")
    assert page.wells(1, "strain") == {"A1": "N2", "A2": "N2", "B1": "dpy"}
    assert (page.column("day")[1], page.column("fps")[1]) == ("2", "25")
    page.paste("file\tstrain\twell\nmon/rol_1.avi\t\tA1, A2, B1\n")
    assert page.wells(1, "strain")["B1"] == "dpy"


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        ("set", {"cells": [[[0], "fps", "fast"]]}, "`fps` cannot be 'fast'. Give a number"),
        ("set", {"cells": [[[0], "strain", "x" * 3000]]}, "2,500 characters"),
        ("set", {"cells": [[[-1], "strain", "x"]]}, "not understood"),
        ("set", {"cells": [[[0], "file", "x"]]}, "no column `file`"),
        ("add_column", {"name": "Strain"}, "has `strain` already"),
        ("add_column", {"name": "File name"}, "fills in `file` itself"),
        ("add_column", {"name": " ?"}, "needs a letter"),
        ("rename_column", {"column": "strain", "name": "stimuli"}, "cannot be 'N2'"),
        ("use_sheet", {"name": "../other.csv"}, "not understood"),
    ],
)
def test_a_bad_change_is_refused_and_changes_nothing(page, kind, fields, message):
    page.change("add_column", name="Frame rate (fps)")
    page.set([0], "strain", "N2")
    before = page.study.sheet.read_bytes()
    with pytest.raises(UndulaError, match=message):
        page.change(kind, **fields)
    assert page.study.sheet.read_bytes() == before


def test_columns_are_renamed_and_removed_and_that_is_undone(page, folder):
    page.set([0], "dose", "10")
    page.change("rename_column", column="dose", name="dose (mM)")
    assert saved(folder)["mon/N2_1.avi"].labels["dose (mM)"] == "10"
    page.change("remove_column", column="dose (mM)")
    assert saved(folder)["mon/N2_1.avi"].labels == {}
    page.change("undo")
    page.change("undo")
    assert saved(folder)["mon/N2_1.avi"].labels == {"dose": "10"}
    assert page.change("redo")["columns"][2]["name"] == "dose (mM)"


def test_the_summary_counts_groups_and_points_out_spellings(page):
    page.paste("N2\t\t\t1\nn2\t\t\t1\nN2 \t\t\t2\n")
    assert page.table["similar"] == [{"column": "strain", "spellings": [("N2", 2), ("n2", 1)]}]
    table = page.change("respell", column="strain", spellings=["N2", "n2"], label="N2")
    assert table["summary"]["groups"] == [{"name": "N2", "count": 3, "plates": 0, "days": 2}]
    assert (table["summary"]["unlabelled"], table["similar"]) == (1, [])


def test_a_map_is_painted_pasted_and_copied(page, folder):
    page.set([0], "strain", "N2")
    page.on_plate("paint", [0], ["B1", "B2"], label="dpy")
    page.on_plate("paint", [0], ["B2"], label="")
    expected = {"A1": "N2", "A2": "N2", "A3": "N2", "B1": "dpy", "B2": "", "B3": "N2"}
    assert Page(folder).wells(0, "strain") == expected

    page.on_plate("paste_wells", [0], ["B2"], text="dose\t2\t3\nA\t1\t5\nB\t2\t6\n", last_well="B3")
    assert [*page.wells(0, "dose").values()] == ["", "1", "5", "", "2", "6"]
    page.on_plate("paste_wells", [0], ["B2"], "day", text="1\t2\t3\n4\t5\t6\n", last_well="B3")
    assert "".join(page.wells(0, "day").values()) == "123456"
    with pytest.raises(UndulaError, match="does not fit"):
        page.on_plate("paste_wells", [0], ["B3"], text="a\tb", last_well="B3")

    assert page.on_plate("mark_bad", [0], ["A1"], is_bad=True)["summary"]["bad"] == 1
    page.set([2], "well", "B1-B3")
    assert page.on_plate("copy_map", [1, 2], source=0)["summary"]["bad"] == 1
    assert page.wells(1, "strain") == expected
    assert page.wells(2, "dose") == {"B1": "", "B2": "2", "B3": "6"}
    assert "not in view" in page.on_plate("paint", [2], ["A1"], label="x")["messages"][0]
    assert page.on_plate("mark_bad", [0], ["A1"], is_bad=False)["summary"]["bad"] == 0


def test_two_tabs_do_not_overwrite_each_other(page, folder):
    other = Page(page.study)
    page.set([0], "strain", "N2")
    assert "not saved" in other.set([0], "strain", "dpy")["refusal"]
    assert other.column("strain")[0] == saved(folder)["mon/N2_1.avi"].labels["strain"] == "N2"
    assert "refusal" not in other.set([0], "strain", "dpy")


def test_a_sheet_saved_in_excel_is_shown_and_kept(page, folder):
    page.set([0], "strain", "N2")
    typed = "Screen of May;;\r\nfile;strain;um_per_px\r\n../mon/N2_1.avi;µ;12,5\r\n".encode(
        "cp1252"
    )
    page.study.sheet.write_bytes(typed)
    assert "refusal" in page.set([1], "strain", "dpy")
    page.set([1], "strain", "dpy")
    page.set([2], "strain", "dpy")
    assert page.column("strain") == ["µ", "dpy", "dpy", ""]
    assert saved(folder)["mon/N2_1.avi"].um_per_px == 12.5
    assert [copy.read_bytes() for copy in page.study.results.glob("study.*.csv")] == [typed]


def test_an_unreadable_sheet_is_reported_and_not_overwritten(page):
    page.set([0], "strain", "N2")
    page.study.sheet.write_text(typed := "file,fps\n../mon/N2_1.avi,fast\n")
    assert "row 2 has 'fast'" in page.load()["error"]
    with pytest.raises(UndulaError, match="row 2"):
        page.set([0], "strain", "N2")
    assert page.change("start_empty")["error"] is None
    assert (page.study.results / "study.before-app-1.csv").read_text() == typed


OWN_SHEETS = {
    "headers": "Video;Genotype;Date;px/mm;stimuli\nmon/N2_1.avi;N2;1;80;0,5-2\nrol_1;dpy;1;80;\n",
    "blocks": "file,strain\nmon/N2_1.avi,N2\nmon/rol_1.avi,\ntue/N2_1.avi,unc\ntue/unc_2.avi,\n",
    "folders": "file,day,strain\nmon,1,N2\nmon/rol_1.avi,1,dpy\nelsewhere.avi,3,lon\n",
    "grids": "strain,1,2\nA,N2,N2\nB,dpy,\n\ndose,1,2\nA,0,1\nB,0,1\n",
    "parts": "file,recording,strain\nmon/N2_1.avi,one,N2\nmon/rol_1.avi,one,N2\n",
    "tierpsytools": "imgstore_name,well_name,worm_strain,bluelight,is_bad_well\n"
    "mon/N2_1.avi,E05,N2,prestim,False\nmon/N2_1.avi,E06,dpy,prestim,True\n",
}


def labels_in_a_run(folder, sheet):
    batch = Batch(folder / "unused", sheet, jobs=1, progress=None, may_be_new=True)
    batch.take_in([folder / "mon", folder / "tue"], stills=False, overrides=None)
    batch.label()
    return {entry.id: (entry.recording, entry.parts, entry.sheet) for entry in batch.entries}


@pytest.mark.parametrize("name", OWN_SHEETS)
def test_the_users_sheet_is_left_alone_and_its_copy_means_the_same(folder, name):
    own = folder / "sheet.csv"
    own.write_text(OWN_SHEETS[name])
    page = Page(folder)
    assert page.table["source"] == "sheet.csv"
    page.change("add_column", name="shelf")
    assert own.read_text() == OWN_SHEETS[name]
    (folder / "unused").mkdir()
    copy = page.study.sheet.replace(folder / "unused" / "study.csv")
    before, after = labels_in_a_run(folder, own), labels_in_a_run(folder, copy)
    assert after == before
    assert any(recording.labels or recording.well_labels for recording, *_ in after.values())
    assert len(read_sheet(copy).entries) >= len(read_sheet(own).entries)


def test_a_label_that_is_typed_while_a_run_takes_in_files_is_not_lost(folder):
    (folder / "sheet.csv").write_text("file,strain\nmon/N2_1.avi,N2\n")
    batch = Batch(folder / "results", folder / "sheet.csv", jobs=1, progress=None, may_be_new=True)
    batch.take_in([folder], stills=False, overrides=None)
    batch.label()
    Page(folder).set([1], "strain", "rol")
    batch.work([])
    assert Study(folder).has_changed_sheet()
    assert Page(folder).column("strain") == ["N2", "rol", "", ""]


def test_another_sheet_is_offered_and_a_later_change_to_it_is_noticed(folder):
    own = folder / "screen.csv"
    own.write_text("file,Genotype\nmon/rol_1.avi,dpy\n")
    (folder / "prices.csv").write_text("item,price\nagar,3\n")
    page = Page(folder)
    assert page.table["sheets"] == [{"name": "screen.csv", "is_newer": True}]
    assert not page.change("use_sheet", name="screen.csv")["sheets"][0]["is_newer"]
    assert label_values(page.study) == {"strain": {"dpy": 1}}
    os.utime(own, (0, page.study.sheet.stat().st_mtime + 5))
    assert page.load()["sheets"][0]["is_newer"]


def test_a_scale_is_written_beside_the_labels(page, folder):
    page.on_plate("paint", [0], ["A1"], label="N2")
    first, *others = page.study.recordings
    write_calibration(page.study, [first], um_per_px=12.345, fps=25)
    entry = saved(folder)["mon/N2_1.avi"]
    assert (entry.um_per_px, entry.fps, entry.well_labels["A1"]["strain"]) == (12.345, 25, "N2")
    labels = read_labels(page.study)
    assert (labels[first]["um_per_px"], labels[others[0]]) == ("12.345", {})


def test_a_pasted_table_and_a_painted_map_label_the_tables_of_a_run(tmp_path, simulation):
    square = np.array([[0, 0], [80, 0], [80, 80], [0, 80]], float)
    names = {"A1": (0, 0), "A2": (80, 0), "A3": (160, 0), "B1": (0, 80), "B2": (80, 80)}
    wells = [Region(name, square + corner) for name, corner in {**names, "B3": (160, 80)}.items()]
    for name, well in (("first", "A1"), ("second", "B2")):
        tracks = [replace(track, well=well) for track in simulation.truth.tracks[:1]]
        write_tracks(tmp_path / f"{name}.h5", replace(simulation.truth, tracks=tracks, wells=wells))
    undula.run(tmp_path.glob("*.h5"), tmp_path / "results", feature_set="length_50th")
    page = Page(tmp_path / "results")
    page.paste("file\tday\tplate\r\nsecond\ttue\tP2\r\nfirst\tmon\t=P1\r\n")
    page.on_plate("paint", [0, 1], ["A1", "A2", "A3"], label="N2")
    page.on_plate("paint", [1], ["B1", "B2"], label="unc-13")
    page.on_plate("mark_bad", [0], ["A2"], is_bad=True)

    def labels_in_features():
        undula.run((), page.study.results, sheet=page.study.sheet, feature_set="length_50th")
        table = pd.read_csv(page.study.store.features, dtype=str, keep_default_na=False)
        return table.set_index(["recording", "well"])

    table = labels_in_features()
    assert table["strain"].tolist() == [*["N2"] * 3, *[""] * 3, *["N2"] * 3, *["unc-13"] * 2, ""]
    assert table["day"].tolist() == ["mon"] * 6 + ["tue"] * 6
    assert table.loc[("first", "B3"), "plate"] == "'=P1"
    assert table.query("is_bad_well == 'true'").index.tolist() == [("first", "A2")]
    assert table.query("length_50th != ''")["strain"].tolist() == ["N2", "unc-13"]

    # The run leaves the page's table as it was, so its changes can still be undone.
    assert "refusal" not in page.change("undo")
    page.set([1], "day", "wed")
    table = labels_in_features()
    assert table["day"].tolist() == ["mon"] * 6 + ["wed"] * 6
    assert "is_bad_well" not in table


def test_positions_sequences_and_parts_each_get_their_own_labels(tmp_path):
    frames = np.zeros((3, 8, 8), np.uint8)
    for number, name in enumerate(("mon/a.ome.tif", "mon/b.ome.tif"), 1):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        with tifffile.TiffWriter(tmp_path / name, ome=True) as writer:
            for position in ("left", "right"):
                metadata = {"axes": "TYX", "Name": position}
                writer.write(frames + number, photometric="minisblack", metadata=metadata)
    (tmp_path / "tue").mkdir()
    for name in ("long_part1.avi", "long_part2.avi", *(f"seq_{n}.png" for n in range(4))):
        (tmp_path / "tue" / name).write_text(name)
    page = Page(tmp_path)
    strains = ["N2", "dpy", "N2", "unc", "lon", "rol"]
    page.paste("\n".join(strains))
    page.on_plate("paint", [1], ["A1"], "dose", label="5")
    assert Page(tmp_path).column("strain") == strains
    (tmp_path / "unused").mkdir()
    copy = page.study.sheet.replace(tmp_path / "unused" / "study.csv")
    recordings = [recording for recording, *_ in labels_in_a_run(tmp_path, copy).values()]
    assert [recording.labels["strain"] for recording in recordings] == strains
    assert [len(recording.well_labels) for recording in recordings] == [0, 6, 0, 0, 0, 0]


def test_labels_from_an_earlier_sheet_and_of_a_moved_video_are_kept(folder):
    def label(inputs, sheet):
        batch = Batch(folder / "results", sheet, jobs=1, progress=None, may_be_new=True)
        batch.take_in(inputs, stills=False, overrides=None)
        batch.label()
        batch.work([])
        return [entry.recording.labels.get("strain") for entry in batch.entries]

    for day, row in (("mon", "mon/rol_1.avi,rol"), ("tue", "tue/unc_2.avi,unc")):
        (folder / f"{day}.csv").write_text(f"file,strain\n{row}\n")
        label([folder / day], folder / f"{day}.csv")
    page = Page(folder)
    assert page.column("strain") == ["", "rol", "", "unc"]
    page.set([0], "strain", "N2")
    (folder / "tue/unc_2.avi").rename(folder / "tue/renamed.avi")
    Page(folder).set([2], "strain", "wt")
    assert label([folder], None) == ["N2", "rol", "wt", "unc"]
