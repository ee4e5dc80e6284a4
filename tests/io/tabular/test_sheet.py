import csv
import datetime

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undula.io.tabular.csv_files import guard, unguard
from undula.io.tabular.labels import one_spelling
from undula.io.tabular.profiles import read_profiles, write_profiles
from undula.io.tabular.sheet import read_sheet, write_sheet
from undula.model.errors import InputError

CLEAN = "file,strain,dose,note,fps,stimuli\nété.mp4,NA,0.10,5 µM,12.5,1-2.5 4-6\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "s.csv").write_bytes(text.encode(encoding))
    return read_sheet(tmp_path / "s.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace(",", "\t"),
        "Videos\n" + CLEAN,
        "My study, spring\n,,,\n" + CLEAN + ",,,,,\n",
        "sep=;\n" + CLEAN.replace(",", ";").replace(".5", ",5"),
        CLEAN.replace(",", " , ").replace("file", "File name").replace("fps", "FPS"),
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    (row,) = read(tmp_path, text, encoding).entries
    assert (row.file, row.fps, row.stimuli) == ("été.mp4", 12.5, ((1, 2.5), (4, 6)))
    assert [row.labels[name] for name in ("strain", "dose", "note")] == ["NA", "0.10", "5 µM"]


def test_a_workbook_gives_one_label_for_a_number_in_any_format(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    sheet = workbook.create_sheet()
    sheet.append(["file", "strain", "dose", "day", "plate", "um_per_px"])
    sheet.append(["a.mp4", "N2", 0.1, datetime.datetime(2024, 3, 1), 7, 12.345])
    sheet.append(["b.mp4", None, 0.1])
    sheet["C2"].number_format = sheet["F2"].number_format = "0.00"
    sheet.merge_cells("B2:B3")
    workbook.save(tmp_path / "s.xlsx")
    first, second = read_sheet(tmp_path / "s.xlsx").entries
    assert first.labels == {"strain": "N2", "dose": "0.1", "day": "2024-03-01", "plate": "7"}
    assert (first.um_per_px, second.labels) == (12.345, {"strain": "N2", "dose": "0.1"})


def test_rows_by_well_make_a_plate_map(tmp_path):
    text = "file,well,strain,day,fps\na.mp4,A1,N2,3,25\na.mp4,A2,unc-1,3,\n"
    (plate,) = read(tmp_path, text).entries
    assert (plate.labels, plate.fps) == ({"day": "3"}, 25)
    assert plate.well_labels["A2"] == {"well": "A2", "strain": "unc-1", "day": "3"}


def test_a_day_that_is_spelled_in_several_ways_is_one_day(tmp_path):
    sheet = read(tmp_path, "file,day\na,2024-03-15 10:30\nb,15/03/2024\nc,16.3.24\n")
    assert [row.labels["day"] for row in sheet.entries] == ["2024-03-15"] * 2 + ["2024-03-16"]
    assert sheet.warnings == ["s.csv: the 3 spellings of `day` mean 2 days."]


def test_a_trailing_nul_is_dropped_and_a_trailing_period_pointed_out(tmp_path):
    sheet = read(tmp_path, "file,treatment\na,DMSO\nb,DMSO\0\nc,DMSO.\n")
    assert [row.labels["treatment"] for row in sheet.entries] == ["DMSO", "DMSO", "DMSO."]
    assert "'DMSO.' are taken as different labels" in sheet.warnings[0]


def test_near_twins_are_pointed_out(tmp_path):
    sheet = read(tmp_path, "file,strain\na,N2\nb,n2\n")
    assert [row.labels["strain"] for row in sheet.entries] == ["N2", "n2"]
    assert "'N2' and 'n2' are taken as different labels" in sheet.warnings[0]
    _, (note,) = one_spelling("strain", ["N2", "N2 ", "n2"])
    assert note.endswith("'N2', 'N2 ' and 'n2' are taken as 2 different labels.")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,strain\na,N2\n", "no `file` column"),
        ("", "no `file` column"),
        ("file,strain,Strain\na,N2,N2\n", "two columns are called `strain`"),
        ("file,fps\na,12,5\n", "row 2 has '5' in a column without a header"),
        ('file,fps\na,"1,250"\n', "Write 1.2500 or 1250"),
        ("file,fps\na,-3\n", "row 2 has '-3' as its `fps`"),
        ("file,stimuli\na,5-2\n", "starts and ends in seconds"),
        ("file,ventral_side\na,left\n", "clockwise, anticlockwise or unknown"),
        ("file,strain\na,N2\na,unc-1\n", "rows 2 and 3 both describe a"),
        ("file,strain\n,N2\n", "row 2 has labels but no file"),
        ('file,strain\na,"N2\nb,unc-1\n', "quote in row 2 is not closed"),
    ],
)
def test_a_doubtful_sheet_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_adding_rows_keeps_what_was_written(tmp_path):
    read(tmp_path, "Spring\nFile;dose;my note\na.mp4;0,10;café\n", "cp1252")
    write_sheet(tmp_path / "s.csv", [{"file": "虫.mp4"}], append=True)
    text = (tmp_path / "s.csv").read_text("utf-8-sig")
    assert text == "Spring\nFile;dose;my note\na.mp4;0,10;café\n虫.mp4;;\n"


@given(st.text("='+-@ \t\r1.a,"))
def test_guarded_text_is_no_formula_and_comes_back(text):
    assert unguard(guard(text)) == text
    assert guard(text).lstrip()[:1] not in [*"=+@"]


def test_labels_survive_sheets_and_tables_and_never_run(tmp_path):
    texts = ["=1+1", "+/+", "-ve", "@x", "'=1", "NA", "0.10", 'a,"b"', "µ", "-5"]
    rows = [{"file": str(place), "=name": text} for place, text in enumerate(texts)]
    write_sheet(tmp_path / "s.csv", rows)
    assert [row.labels["=name"] for row in read_sheet(tmp_path / "s.csv").entries] == texts
    values = np.tile([0.25, np.nan], (len(rows), 1))
    about = {"label_meanings": {"=name": ""}, "measurements": {"a": ("um", ""), "b": ("s", "")}}
    write_profiles(tmp_path / "t.csv", rows, values, **about)
    profiles = read_profiles(tmp_path / "t.csv")
    assert (profiles.labels["=name"].tolist(), profiles.units) == (texts, {"a": "um", "b": "s"})
    np.testing.assert_array_equal(profiles.values, values)
    for path in tmp_path.iterdir():
        lines = path.read_text("utf-8-sig").splitlines()
        cells = {cell for row in csv.reader(lines) for cell in row}
        assert {cell for cell in cells if cell.startswith((*"=+-@",))} <= {"-5"}


@pytest.mark.parametrize("last", ["Total,,30", ",TOTAL:,30", "Average,,15"])
def test_a_row_of_totals_is_named_as_such(tmp_path, last):
    with pytest.raises(InputError, match="row 4 is a row of totals"):
        read(tmp_path, f"file,strain,dose\na.avi,N2,10\nb.avi,N2,20\n{last}\n")


def test_a_video_may_be_called_total(tmp_path):
    (tmp_path / "total.avi").touch()
    assert read(tmp_path, "file,strain\nTotal,N2\n").entries[0].file == "Total"


@pytest.mark.parametrize(
    "table", ["file,strain\na.mp4,N2\n", "| file | strain |\n|---|:---:|\n| a.mp4 | N2 |\n"]
)
@pytest.mark.parametrize("padding", ["", ","])  # as a spreadsheet saves it again
def test_the_fences_and_rules_of_markdown_are_no_rows(tmp_path, table, padding):
    (path := tmp_path / "a.csv").write_text(f"```csv{padding}\n{table}```{padding}\n")
    (entry,) = read_sheet(path).entries
    assert (entry.file, entry.labels) == ("a.mp4", {"strain": "N2"})


def test_a_name_may_start_with_a_tilde_but_must_be_a_name(tmp_path):
    (path := tmp_path / "a.csv").write_text("file\n~plate.mp4\n")
    assert read_sheet(path).entries[0].path(path).name == "~plate.mp4"
    path.write_text(f"file\n{'a' * 300}\n")
    with pytest.raises(InputError, match="Give the path of a file"):
        read_sheet(path)
