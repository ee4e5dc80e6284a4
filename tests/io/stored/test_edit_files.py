"""The kinds of edit, and the format version that a file of them states."""

import orjson
import pytest

from undula.io.stored import versions
from undula.io.stored.edits import Edit, ExampleEdit, add_edit, read_history, set_undone
from undula.study.fingerprints import hash_of


def version_of(path):
    return orjson.loads(path.read_bytes().splitlines()[0])["format_version"]


def test_the_version_rises_only_with_a_kind_that_the_first_release_lacks(tmp_path, monkeypatch):
    path, scale = tmp_path / "edits.jsonl", Edit(kind="scale", um_per_px=2)
    add_edit(path, scale)
    assert version_of(path) == 1
    settings = ("length_px", "width_px", "contrast", "threshold", "light", "exposure")
    appearance = {"measures": {"bend": 0.5}} | dict.fromkeys(settings, 1.0)
    examples = [
        ExampleEdit(trail=[[7, 1.5, 2.5]], is_worm=is_worm, appearance=appearance)
        for is_worm in (True, False)
    ]
    for example in examples:
        add_edit(path, example)
    set_undone(path, scale.id, True)
    assert version_of(path) == 2
    assert read_history(path).active == examples

    monkeypatch.setitem(versions.VERSIONS, "edits", 1)
    with pytest.raises(versions.NewerFormatError, match="format version 2"):
        read_history(path)


def test_an_edit_keeps_the_hash_that_stored_results_have():
    assert hash_of(Edit(kind="scale", id="a", made="b", um_per_px=2)) == "fd5afe71d6780542c7bc"
