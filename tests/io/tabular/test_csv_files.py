import codecs

import numpy as np
import pandas as pd

from undula.io.tabular.csv_files import write_table


def written(tmp_path, columns):
    write_table(tmp_path / "t.csv", pd.DataFrame(columns))
    return (tmp_path / "t.csv").read_bytes()


def test_numbers_stay_numbers_and_labels_text(tmp_path):
    numbers = [-1e-5, -3.25e12, 2e-30, np.float32(-0.5), np.nan, 7]
    written(tmp_path, {"group": "-a", "x": numbers})
    table = pd.read_csv(tmp_path / "t.csv")
    np.testing.assert_allclose(table["x"], numbers)
    assert set(table["group"]) == {"'-a"}


def test_a_missing_label_is_empty_and_a_tiny_p_is_kept(tmp_path):
    columns = {"group": [None, np.nan, "a,b"], "p": [1e-300, 0.5, np.nan]}
    assert written(tmp_path, columns) == b'group,p\n,1e-300\n,0.5\n"a,b",\n'


def test_every_type_of_column_is_written(tmp_path):
    columns = {
        "n": [1, 2],
        "x": [1 / 3, 2.0],
        "hit": [True, False],
        "kind": pd.Categorical(["µ", None]),
        "count": pd.array([None, -3], "Int64"),
    }
    text = "n,x,hit,kind,count\n1,0.33333334,True,µ,\n2,2.0,False,,-3\n"
    assert written(tmp_path, columns) == codecs.BOM_UTF8 + text.encode()
    assert written(tmp_path, {"a": [], "b": []}) == b"a,b\n"
