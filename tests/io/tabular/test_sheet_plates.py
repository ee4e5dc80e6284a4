import openpyxl
import pytest

from undula.io.tabular.sheet import read_sheet
from undula.model.errors import InputError
from undula.model.label_names import is_flagged
from undula.model.plates import plain_well, wells_in_range

STRAINS = "strain,1,2,3\nA,N2,N2,\nB,unc-1,unc-1,unc-2\n"
DOSES = "Concentration\n,1,2,3\nA,0,1,10\nB,0,1,10\n"


def read(folder, text, **others):
    for name, content in {"sheet": text, **others}.items():
        (folder / f"{name}.csv").write_text(content)
    return read_sheet(folder / "sheet.csv")


def column(entry, name):
    return {well: labels.get(name) for well, labels in entry.well_labels.items()}


def test_grids_below_the_table_describe_each_file(tmp_path):
    first, second = read(tmp_path, f"file,day\na.mp4,1\nb.mp4,2\n\n{STRAINS}\n{DOSES}").entries
    assert first.well_labels["B3"] == {"day": "1", "strain": "unc-2", "dose": "10", "well": "B3"}
    assert first.well_labels["A3"] == {"day": "1", "dose": "10", "well": "A3"}
    assert second.labels == {"day": "2"}
    assert column(second, "strain") == column(first, "strain")


@pytest.mark.parametrize("separator", ",;\t")
def test_grids_alone_describe_their_folder(tmp_path, separator):
    side_by_side = "Drug,1,2,,dose,1,2\nA,x,y,,A,1,2\nB,y,x,,B,3,4\n"
    (entry,) = read(tmp_path, side_by_side.replace(",", separator)).entries
    assert entry.path(tmp_path / "sheet.csv") == tmp_path.resolve()
    assert entry.well_labels["B1"] == {"treatment": "y", "dose": "3", "well": "B1"}


def test_empty_rows_and_columns_only_space_a_grid_out(tmp_path):
    (entry,) = read(tmp_path, "strain,,1,2,,3\n\nA,,a,b,,c\n , \nB,,d,e,,f\n").entries
    assert column(entry, "strain") == dict(zip(wells_in_range("A1-B3"), "abcdef", strict=True))


def test_merged_cells_of_a_grid_label_all_their_wells(tmp_path):
    book = openpyxl.Workbook()
    for row in [["strain"], [None, 1, 2, 3], ["A", "N2", None, "x"], ["B", None, None, "y"]]:
        book.active.append(row)
    book.active.merge_cells("A1:D1")
    book.active.merge_cells("B3:C4")
    book.save(tmp_path / "map.xlsx")
    (entry,) = read_sheet(tmp_path / "map.xlsx").entries
    assert [*column(entry, "strain").values()] == ["N2", "N2", "x", "N2", "N2", "y"]


def test_each_camera_takes_its_block_of_a_named_map(tmp_path):
    text = "file,well,rotation,plate_map\na.mp4,A1-B1,,map.csv\nb.mp4,A2:B3,180°,map.csv\n"
    first, second = read(tmp_path, text, map=STRAINS).entries
    assert column(first, "strain") == {"A1": "N2", "B1": "unc-1"}
    assert column(second, "strain") == {"A2": "N2", "A3": None, "B2": "unc-1", "B3": "unc-2"}
    assert (first.labels, second.labels) == ({}, {"rotation": "180"})


def test_a_table_with_letters_and_numbers_is_no_grid(tmp_path):
    text = "file,row,dose,plate\na.mp4,A,1,2\nb.mp4,B,1,2\nc.mp4,C,1,2\n"
    assert [entry.labels["row"] for entry in read(tmp_path, text).entries] == ["A", "B", "C"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{STRAINS}\n{STRAINS}", "two grids give `strain` for well A1"),
        (f"Plate 1{STRAINS[6:]}\nPlate 2{STRAINS[6:]}", "different plates in different files"),
        (f"{STRAINS}\ndose,1,2,3\nA,0,1,10\n", "the grid in row 5 cannot be read"),
        (f"{STRAINS}\ndose,A,B,C\n1,0,1,10\n2,0,1,10\n", "the grid in row 5 cannot be read"),
        ("file,well,strain\na.mp4,A1,N2\na.mp4,A01,unc-1\n", "rows 2 and 3 both describe"),
        ("file,plate_map\na.mp4,sheet.csv\n", "it has no grid of wells"),
        ("file,plate_map\na.mp4,gone.csv\n", "cannot be opened"),
        ("file,well,rotation\na.mp4,A1,45\n", "Give 0, 90, 180 or 270"),
        ("file,well,rotation\na.mp4,A1,90\na.mp4,A2,0\n", "differ in `rotation`"),
    ],
)
def test_mistakes_in_a_plate_map_are_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_a_table_of_tierpsytools(tmp_path):
    sheet = read(
        tmp_path,
        "source_plate_id,imaging_plate_id,well_name,worm_strain,imgstore_name\n"
        "7,p1,E1,N2,20200101/run1_prestim_20200101_120000.1\n"
        "7,p1,E2,N2,\n"
        "7,p1,E1,N2,20200101/run1_bluelight_20200101_120600.1\n",
    )
    assert [column(entry, "phase") for entry in sheet.entries] == [
        {"E1": "prestim"},
        {"E1": "bluelight"},
    ]
    assert {"plate": "p1", "strain": "N2"}.items() <= sheet.entries[0].labels.items()
    assert sheet.warnings == ["sheet.csv: skipped 1 row without an `imgstore_name`."]


def test_printed_names_beside_those_of_the_picture(tmp_path):
    (entry,) = read(tmp_path, "file,well,well_name\na.mp4,A1,H12\na.mp4,A2,H11\n").entries
    assert column(entry, "well_in_picture") == {"H12": "A1", "H11": "A2"}
    (entry,) = read(tmp_path, "file,well,well_name\na.mp4,A1,control\na.mp4,A2,B1\n").entries
    assert list(entry.well_labels) == ["A1", "A2"]


def test_drugs_named_by_letters_start_no_other_grid(tmp_path):
    (entry,) = read(tmp_path, "drug,1,2,3\nA,A,A,B\nB,B,B,A\n").entries
    assert entry.well_labels["A2"] == {"treatment": "A", "well": "A2"}


def test_a_grid_may_skip_unused_rows_and_columns(tmp_path):
    (entry,) = read(tmp_path, "strain,1,2,5\nRow A,a,b,c\nRow B,d,e,f\nRow D,g,h,i\n").entries
    wells = wells_in_range("A1-2, A5; B1:B2, B5, D1-2, D5")
    assert column(entry, "strain") == dict(zip(wells, "abcdefghi", strict=True))


def test_a_grid_beside_the_table_leaves_its_rows(tmp_path):
    text = "file,day\na.mp4,1\nb.mp4,1,,strain,1,2\nc.mp4,2,,A,w,x\n,,,B,y,z\n"
    assert [entry.file for entry in read(tmp_path, text).entries] == ["a.mp4", "b.mp4", "c.mp4"]


@pytest.mark.parametrize("title", ["Genotype\n\n", "Strain map\n", "Strains:,from the CGC\n"])
def test_a_title_names_its_grid(tmp_path, title):
    (entry,) = read(tmp_path, f"{title}Plate 1{STRAINS[6:]}").entries
    assert entry.well_labels["B3"] == {"strain": "unc-2", "well": "B3"}


def test_a_worksheet_names_its_grid(tmp_path):
    book = openpyxl.Workbook()
    for name, cell in [("Strain", "N2"), ("Bad wells", "x")]:
        worksheet = book.create_sheet(name)
        for row in [[None, 1, 2], ["A", cell, None], ["B", None, cell]]:
            worksheet.append(row)
    book.save(tmp_path / "map.xlsx")
    (entry,) = read_sheet(tmp_path / "map.xlsx").entries
    assert entry.well_labels["B2"] == {"strain": "N2", "Bad wells": "x", "well": "B2"}


def test_the_labels_of_a_grid_get_one_spelling(tmp_path):
    sheet = read(tmp_path, "dose,1,2\nA,0.1 uM,0.10µM\nB,1,1.0\n\nstrain,1,2\nA,N2,n2\nB,,\n")
    assert [*column(sheet.entries[0], "dose").values()] == ["0.1 uM", "0.1 uM", "1", "1"]
    assert "'N2' and 'n2' are taken as different labels" in sheet.warnings[-1]


def test_maps_as_a_grid_and_as_a_list_keep_their_units(tmp_path):
    first, second = read(
        tmp_path,
        "file,plate_map\na.mp4,grid.csv\nb.mp4,list.csv\n",
        grid="Dose (nM),1,2\nA,1,10\nB,1,10\n",
        list="Well,Conc. [uM]\na01,1\nA2-3,10\n",
    ).entries
    assert column(first, "dose")["A2"] == "10 nM"
    assert column(second, "dose") == {"A1": "1 uM", "A2": "10 uM", "A3": "10 uM"}


@pytest.mark.parametrize(
    "text",
    [
        ",file,well\n0,a.mp4,B1\n1,a.mp4,B2\n",
        "file,Row,Column\na.mp4,B,1\na.mp4,B,2\n",
        "file,Well position\na.mp4,B-01\na.mp4,Well b_2\n",
    ],
)
def test_wells_as_other_programs_write_them(tmp_path, text):
    (entry,) = read(tmp_path, text).entries
    assert [*map(plain_well, entry.well_labels)] == ["B1", "B2"]


@pytest.mark.parametrize(
    ("header", "bad", "good"),
    [
        ("is_bad_well", "WAHR", "FALSCH"),
        ("is_bad_well", "T", "F"),
        ("Bad?", "1,0", "0,0"),
        ("Exclude well", "bubble", ""),
        ("discard", "✓", "-"),
        ("good_well", "FAUX", "VRAI"),
        ("keep", "bad", "ok"),
    ],
)
def test_bad_wells_as_people_mark_them(tmp_path, header, bad, good):
    cells = enumerate([bad, good, good] * 2, 1)
    text = "".join(f"a.mp4;A{number};{cell}\n" for number, cell in cells)
    (entry,) = read(tmp_path, f"file;well;{header}\n{text}").entries
    assert [well for well, own in entry.well_labels.items() if is_flagged(own)] == ["A1", "A4"]


def test_a_stage_position_has_only_its_own_wells(tmp_path):
    text = "file,position,well,strain\na.nd2,P1,A1,N2\na.nd2,P2,A2-3,unc-1\n"
    (entry,) = read(tmp_path, text).entries
    assert entry.at_position("p1").labels == {"position": "P1", "well": "A1", "strain": "N2"}
    assert column(entry.at_position("P2"), "strain") == {"A2": "unc-1", "A3": "unc-1"}
    assert entry.at_position("P3").labels == {}
    assert entry.at_position("") is entry
    (entry,) = read(tmp_path, "file,well,strain\na.nd2,A1,N2\na.nd2,B2,unc-1\n").entries
    assert entry.at_position("B02-Site_1").labels == {"well": "B2", "strain": "unc-1"}
