import shutil
from pathlib import Path

import numpy as np
import pytest

from undula.io import checksums
from undula.io.checksums import begins_with, file_checksum


@pytest.mark.parametrize("background", ["flat", "textured"])
def test_raw_films_that_differ_only_in_a_small_worm_have_different_checksums(tmp_path, background):
    random = np.random.default_rng(0)
    frame = random.integers(180, 181 if background == "flat" else 220, (1024, 1024), np.uint8)
    checksums = set()
    for row in (100, 500, 900):
        film = np.repeat(frame[None], 24, axis=0)
        film[:, row : row + 4, 300:340] = 20
        film.tofile(tmp_path / "film")
        checksums.add(file_checksum(tmp_path / "film"))
    assert len(checksums) == 3
    assert file_checksum(Path(shutil.copy(tmp_path / "film", tmp_path / "copy"))) in checksums


def test_a_huge_file_is_only_sampled(tmp_path, monkeypatch):
    with (tmp_path / "film").open("wb") as file:
        file.truncate(2**36)
    sizes, frombuffer = [], np.frombuffer

    def watched(block, kind):
        sizes.append(len(block))
        return frombuffer(block, kind)

    monkeypatch.setattr(checksums.np, "frombuffer", watched)
    assert checksums.size_in(file_checksum(tmp_path / "film")) == 2**36
    assert sum(sizes) == 2**27


def test_a_file_that_has_grown_begins_with_its_old_checksum(tmp_path):
    path, start = tmp_path / "film", np.random.default_rng(0).bytes(200_000)
    path.write_bytes(start)
    checksum = file_checksum(path)
    for now, expected in ((start + b"more", True), (start[:-1], False), (b"x" + start, False)):
        path.write_bytes(now)
        assert begins_with(path, checksum) is expected
