from contextlib import closing
from dataclasses import fields

import cv2
import numpy as np
import pytest

from undula.io import open_frames
from undula.model.track import Track
from undula.simulate import encounter
from undula.study.execution import cores
from undula.tracking import chunks, track_frames


@pytest.fixture(scope="module")
def processes():
    with pytest.MonkeyPatch.context() as patch, closing(cores.Processes(2)) as pool:
        patch.setattr(cores, "_REPAYS_START_S", 0)
        patch.setattr(cores, "_REPAYS_SENDING_S", 0)
        yield pool


@pytest.fixture
def folder(tmp_path):
    """Two worms that meet, there and back again, for longer than two parts."""
    images = [frame.image for frame in encounter(1012)]
    images = (images + images[::-1]) * 9
    for index, image in enumerate(images[: 2 * chunks.CHUNK_FRAMES + 20]):
        cv2.imwrite(str(tmp_path / f"{index}.bmp"), image)
    return tmp_path


def assert_same(one, other):
    assert one.steps == other.steps
    assert [each.jpeg for each in one.snapshots] == [each.jpeg for each in other.snapshots]
    np.testing.assert_array_equal(one.brightness, other.brightness)
    assert len(one.tracks) == len(other.tracks) > 0
    for first, second in zip(one.tracks, other.tracks, strict=True):
        for field in fields(Track):
            np.testing.assert_equal(getattr(first, field.name), getattr(second, field.name))


def test_tracks_depend_neither_on_cores_nor_on_where_the_chunks_meet(
    folder, processes, monkeypatch
):
    done = []
    spread = track_frames(open_frames(folder), cores=processes, on_frame=done.append)
    assert done == [chunks.CHUNK_FRAMES, 2 * chunks.CHUNK_FRAMES, 2 * chunks.CHUNK_FRAMES + 19]
    assert_same(spread, track_frames(open_frames(folder)))
    monkeypatch.setattr(chunks, "CHUNK_FRAMES", 10_000)
    assert_same(spread, track_frames(open_frames(folder)))


def test_damage_in_one_chunk_gives_the_result_of_one_core(folder, processes):
    (folder / "300.bmp").write_bytes(b"nothing")
    frames = open_frames(folder)
    assert_same(track_frames(frames, cores=processes), track_frames(open_frames(folder)))
    assert "300.bmp" in frames.damage
