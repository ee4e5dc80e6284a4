import numpy as np
import openpyxl
import pytest

from undula.io.tabular.column_roles import is_bookkeeping
from undula.io.tabular.labels import date_in, days_of
from undula.io.tabular.user_table import read_user_table
from undula.model.errors import InputError

CLEAN = "strain,dose,speed,length\nNA,0.10,1.5,1200.25\nµ 2,010,,-3e-05\n"
VALUES = [[1.5, 1200.25], [np.nan, -3e-5]]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    return read_user_table(tmp_path / "table.csv", is_bookkeeping)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        ("Title\r\r" + CLEAN.replace("\n", "\r"), "utf-8"),
        (f"```csv\n{CLEAN}```\n", "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "cp1252"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace(",", ";").replace("1.5", "1,5").replace("1200.25", "1.200,25"), "utf-8"),
        ("My screen, day 1\n\n" + CLEAN.replace("\nµ", "\n,,,\n\nµ") + "\nMade by me\n", "utf-8"),
        (CLEAN.replace("\nµ", "\nstrain,dose,speed,length\nµ"), "utf-8"),
        (CLEAN.replace("\n", ",\n"), "utf-8"),
        (CLEAN.replace("\n", ",\n").replace("length,", "length"), "utf-8"),
        ("Screen, by Ann, in May, at home, twice\n" + CLEAN, "utf-8"),
        (CLEAN.replace("\nNA", "\n,mM,um/s,um\nNA").replace("-3e-05", "-0.00003"), "utf-8"),
        (CLEAN.replace(",,", ",#DIV/0!,").replace("-3", "−3"), "utf-8"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    table = read(tmp_path, text, encoding)
    assert [*table] == ["strain", "dose", "speed", "length"]
    assert (table.strain.tolist(), table.dose.tolist()) == (["NA", "µ 2"], ["0.10", "010"])
    np.testing.assert_array_equal(table.select_dtypes(float), VALUES)


def test_dates_under_any_name_are_labels(tmp_path):
    table = read(tmp_path, "strain;filmed;speed\na;15.03.2024;1,5\nb;16.03.2024;2\n")
    assert ([*table.filmed], [*table.speed]) == (["15.03.2024", "16.03.2024"], [1.5, 2])


@pytest.mark.parametrize("separator", ";\t")
def test_commas_in_a_remark_do_not_make_it_the_header(tmp_path, separator):
    text = "strain;note;speed\na;slow, thin, old, dry, sick;1,5\nb;well;2,5\n"
    table = read(tmp_path, text.replace(";", separator))
    assert ([*table], [*table.speed]) == (["strain", "note", "speed"], [1.5, 2.5])


def test_numbered_columns_beside_row_names_are_a_header(tmp_path):
    table = read(tmp_path, ",strain,0,1\nw1,a,1.5,2\nw2,b,2.5,3\n")
    assert ([*table.strain], [*table.select_dtypes(float)]) == (["a", "b"], ["0", "1"])


def test_the_widest_table_of_a_workbook_is_read(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes", "none"])
    sheet = book.create_sheet()
    for row in (["Title"], ["strain", "dose", "speed"], ["N2", 0.1, 1.5], ["b", 1, None]):
        sheet.append(row)
    sheet["B3"].number_format = "0.00"
    book.save(tmp_path / "table.xlsx")
    table = read_user_table(tmp_path / "table.xlsx", is_bookkeeping)
    assert ([*table.dose], table.speed.iloc[0]) == (["0.1", "1"], 1.5)


def test_words_far_down_a_long_table_make_a_label(tmp_path):
    count = 270_000  # more rows than pandas parses at once
    rows = [f"a,,{row}.5" for row in range(count)]
    rows[-1] = rows[-1].replace(",,", ",dry,")
    table = read(tmp_path, "\n".join(["strain,agar,speed", *rows]))
    assert table.agar.tolist()[-2:] == ["", "dry"]
    np.testing.assert_array_equal(table.speed, np.arange(count) + 0.5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("strain,speed\na,1\nb,2\nc,fast\n", "row 4 has 'fast' as its `speed`"),
        ('strain,speed\na,1.5\nb,"1,200"\n', "Write 1.2000 or 1200"),
        ("strain;speed\na;1.200\nb;3\n", "row 2 has '1.200'"),
        ("strain,speed\na,1\nTotal,1\n", "row of totals"),
        ("strain,speed,speed\na,1,2\n", "two columns"),
        ("strain,speed\na,1\nb,2,5\n", "without a header"),
        ("strain\tspeed\tsize\nw1\tN2\t1.5\t2\nw2\tCB\t2.5\t3\n", "R's row names"),
        ('strain,speed,note\na,1,x\nb,2,"y\nc,3,z\n', "quote"),
        ('strain,speed\na,1\n"b,2\n', "quote"),
        ('strain,speed\na,1\n"b,2\nc,3\nd",4\n', "quote in row 3 is not closed"),
        ("strain,speed,size\na,1,2\nb,2", "cut short"),
        ("strain,speed\n" + "a,1\n" * 200 + "b,1,2\n", "row 202 has '2' in a column without"),
        ("strain,speed\na,1\nb,2\nc,1_0\n", "row 4 has '1_0'"),
        ("strain,speed\na,1\nb,2\nc,(1.5)\n", "row 4 has '.1.5.'"),
        ("strain,speed\n", "no rows"),
        ("", "no header"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_bookkeeping_is_distinguished_from_phenotype_by_its_words():
    import undula

    kept = ["nFrames", "Plate ID", "n_valid_skel", "FPS", "Unnamed: 0", "µm per px", "Temp (°C)"]
    assert all(map(is_bookkeeping, kept))
    assert not any(
        map(is_bookkeeping, ["forward_time", "n_reversals", "Speed (um/s)", "f1", "max"])
    )
    flagged = list(filter(is_bookkeeping, undula.feature_names()))
    assert flagged == ["worm_count_50th", "worm_count_max"]


def test_a_day_is_one_day_in_any_spelling():
    spellings = [
        "2024-03-15",
        "20240315",
        "15.03.2024",
        "15/3/24",
        "2024/3/15 10:30",
        "15-Mar-2024",
        "45366.5",
    ]
    assert {*days_of(spellings).values()} == {"2024-03-15"}
    assert len({*days_of(["01/02/2024", "02/01/2024", "1/2/2024", "Monday"]).values()}) == 3


@pytest.mark.parametrize(
    ("name", "day"),
    [
        ("N2 on food R_2011_03_29__12_55_49___6", "2011-03-29"),
        ("run1_20200305_153012.22956805/metadata", "2020-03-05"),
        ("plate_22956805", None),
        ("CB2012_10_1", None),
    ],
)
def test_a_date_is_found_in_a_name(name, day):
    assert date_in(name) == day
