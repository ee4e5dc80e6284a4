import pytest

from undula.io.tabular.sheet import read_sheet, write_sheet
from undula.model.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "s.csv").write_text(text, "utf-8")
        return read_sheet(tmp_path / "s.csv")

    return read


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        *((each, "5") for each in ("Frame rate (fps)", "FPS", "frameRate", "Frame Rate [Hz]")),
        *((each, "5") for each in ("frames/s", "Frames per second", "Acquisition rate (Hz)")),
        ("Frame interval (ms)", "200"),
        ("s/frame", "0.2"),
    ],
)
def test_a_frame_rate_is_read_under_its_usual_headers(read, header, cell):
    (entry,) = read(f"file,{header}\na.avi,{cell}\n").entries
    assert (entry.fps, entry.labels) == (pytest.approx(5), {})


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        *((each, "12.5") for each in ("µm/px", "μm / pixel", "Scale (µm/px)", "Pixel size (µm)")),
        *((each, "12.5") for each in ("Microns per pixel", "pixel_size_um", "um per pix")),
        ("px/mm", "80"),
        ("Scale (pixels per mm)", "80"),
        ("mm/pixel", "0.0125"),
    ],
)
def test_a_scale_is_read_under_its_usual_headers(read, header, cell):
    (entry,) = read(f"file,{header}\na.avi,{cell}\n").entries
    assert (entry.um_per_px, entry.labels) == (pytest.approx(12.5), {})


def test_a_number_that_may_be_no_scale_stays_a_label(read):
    sheet = read("file,Scale,Camera pixel size (µm),Stimulus (Hz)\na.avi,80,3.45,2\n")
    assert (sheet.entries[0].um_per_px, sheet.entries[0].fps) == (None, None)
    assert "`Scale` names no unit" in sheet.warnings[0]


def test_the_synonyms_of_tables_hold_in_sheets(read):
    sheet = read("Video,Genotype,Drug,Date,Plate ID\na.avi,N2,none,Monday,7\n")
    expected = {"strain": "N2", "treatment": "none", "day": "Monday", "plate": "7"}
    assert sheet.entries[0].file == "a.avi"
    assert sheet.entries[0].labels.items() >= expected.items()
    assert "`Genotype` as `strain`" in sheet.notes[0]


def test_added_rows_are_in_the_sheet_s_own_columns_and_units(read):
    path = read("Video,Genotype,px/mm\na.avi,N2,80\n").path
    write_sheet(path, [{"file": "b.avi", "strain": "X", "um_per_px": "10"}], append=True)
    assert path.read_text().splitlines()[::2] == ["Video,Genotype,px/mm", "b.avi,X,100.0"]


@pytest.mark.parametrize(
    ("column", "typed", "expected"),
    [
        ("day", "A,,,B,,", "A,A,A,B,B,B"),
        ("strain", "N2,,X,,N2,", "N2,N2,X,X,N2,N2"),
        ("treatment", "drug,,drug,,drug,", None),
        ("treatment", ",,drug,,other,", None),
        ("strain", "N2,X,,,,", None),
        ("notes", "dry,,,wet,,", None),
    ],
)
def test_only_a_label_that_heads_a_block_is_filled_down(read, column, typed, expected):
    rows = "".join(f"{place}.avi,{cell}\n" for place, cell in enumerate(typed.split(",")))
    sheet = read(f"file,{column}\n{rows}")
    assert ",".join(entry.labels.get(column, "") for entry in sheet.entries) == (expected or typed)
    assert bool(sheet.warnings) == bool(expected)


def test_blank_rows_between_the_doses_of_one_drug_stay_blank(read):
    sheet = read("file,treatment,dose\na,drug,1\nb,,\nc,drug,10\nd,,\n")
    assert [len(entry.labels) for entry in sheet.entries] == [2, 0, 2, 0]


def test_columns_added_to_a_template_take_the_place_of_its_empty_ones(read):
    (entry,) = read("file,strain,fps,Genotype,Frame rate (fps)\na.avi,,,N2,5\n").entries
    assert (entry.labels["strain"], entry.fps) == ("N2", 5)


def entries_of(tmp_path, text):
    (tmp_path / "typed.csv").write_text(text, "utf-8")
    return read_sheet(tmp_path / "typed.csv").entries


def test_a_label_is_one_whatever_the_keyboard_or_the_format_of_its_cell(tmp_path):
    rows = "a,unc-1,10,1.1\nb,\uff55nc\u20131,10.0,1.10\nc,unc-1,\uff11\uff10,1.1\n"
    entries = entries_of(tmp_path, f"file,Genotype,dose,plate\n{rows}")
    assert {(each.labels["strain"], each.labels["dose"]) for each in entries} == {("unc-1", "10")}
    assert [each.labels["plate"] for each in entries] == ["1.1", "1.10", "1.1"]


@pytest.mark.parametrize("units", [",,(mM),", ",,[ng/ml of stock],", "[name],-,µM,Hz"])
def test_a_row_of_units_is_named_as_such(tmp_path, units):
    with pytest.raises(InputError, match="row 2 holds the columns' units"):
        entries_of(tmp_path, f"file,strain,dose,fps\n{units}\na.avi,N2,1,10\n")


def test_a_row_of_dashes_is_passed_over(tmp_path):
    assert len(entries_of(tmp_path, "file,strain,dose\n,-,-\na.avi,N2,1\n")) == 1


def test_a_column_of_folders_tells_equal_names_apart(tmp_path):
    entries = entries_of(tmp_path, "Folder,File name\nMon,a.avi\n,b.avi\nTue,a.avi\n,b.avi\n")
    assert [each.file for each in entries] == ["Mon/a.avi", "Mon/b.avi", "Tue/a.avi", "Tue/b.avi"]
