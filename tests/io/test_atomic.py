import time
from pathlib import Path

import pytest

from undula.io.atomic import write_bytes
from undula.model.errors import InputError


def held_open(monkeypatch, duration_s):
    """Refuse to rename files, as Windows does with an open one, until the caller has slept."""
    slept, replace = [], Path.replace

    def refusing(origin, target):
        if sum(slept) < duration_s:
            raise PermissionError(13, "Access is denied")
        return replace(origin, target)

    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(Path, "replace", refusing)


def test_a_file_that_is_open_for_a_moment_is_replaced(tmp_path, monkeypatch):
    held_open(monkeypatch, 0.5)
    write_bytes(tmp_path / "table.csv", b"new")
    assert (tmp_path / "table.csv").read_bytes() == b"new"


def test_a_file_that_stays_open_is_kept_and_named(tmp_path, monkeypatch):
    (table := tmp_path / "table.csv").write_bytes(b"old")
    held_open(monkeypatch, 5)
    with pytest.raises(InputError, match=r"table\.csv.*Close it in other programs"):
        write_bytes(table, b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
