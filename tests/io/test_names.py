"""Which files are one film, by their names."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from undula.io.names import numbered_sequences, split_recordings
from undula.io.timestamps import frame_times

MIDNIGHT = datetime(2024, 12, 31, 23, 59, 58)
TEN = datetime(2024, 1, 1, 9, 59, 58)


def by_clock(layout, start, step_s, count=60):
    times = (start + timedelta(seconds=step_s * index) for index in range(count))
    fields = (
        {"t": time, "ms": time.microsecond // 1000, "i": index, "unix": time.timestamp()}
        for index, time in enumerate(times)
    )
    return [Path(layout.format(**each) + ".png") for each in fields]


@pytest.mark.parametrize(
    ("layout", "start", "step_s"),
    [
        ("{t:%Y%m%d_%H%M%S}_{ms:03}", MIDNIGHT, 1 / 15),
        ("cam2_{t:%Y-%m-%d_%H-%M-%S.%f}", MIDNIGHT, 1 / 15),
        ("{t:%Y%m%d%H%M%S}{ms:03}", TEN, 0.1),
        ("Basler_acA1300__22334455__{t:%Y%m%d_%H%M%S}{ms:03}_{i:04}", TEN, 0.1),
        ("IMG_{t:%Y%m%d_%H%M%S}", MIDNIGHT, 30),
        ("{t:%H-%M-%S}-{ms:03}", TEN, 1 / 15),
        ("worm_{t:%H_%M_%S}", TEN, 5),
        ("{unix:.3f}", TEN, 0.2),
        ("{t:%d-%m-%Y_%H-%M-%S}-{ms:03}", TEN, 0.1),
    ],
)
def test_images_named_by_the_clock_are_one_film_with_their_times(layout, start, step_s):
    images = by_clock(layout, start, step_s)
    assert numbered_sequences(images[::-1]) == [images]
    np.testing.assert_allclose(frame_times(images), np.arange(60) * step_s, atol=1.1e-3)


def test_a_pause_or_another_plate_number_starts_another_film():
    layout = "plate1_{t:%Y%m%d_%H%M%S}_{ms:03}"
    films = [
        by_clock(layout, TEN, 0.1),
        by_clock(layout, TEN + timedelta(minutes=2), 0.1),
        by_clock(layout.replace("1", "2"), TEN, 0.1),
    ]
    assert numbered_sequences(image for film in films for image in film) == films


@pytest.mark.parametrize(
    "layout", ["f{i:06}", "20240101_095958_{i:04}", "{i:04}_20240101_095958", "w_100000_{i:03}"]
)
def test_a_counter_is_not_taken_for_a_clock(layout):
    images = by_clock(layout, TEN, 1, count=130)
    assert numbered_sequences(images) == [images]
    assert frame_times(images) is None


@pytest.mark.parametrize(
    "names",
    [
        "N2_part1.avi N2_part2.avi",
        "GOPR0412.MP4 GP010412.MP4 GP020412.MP4",
        "GX010007.MP4 GX020007.MP4",
        "fc2_save_2024-01-01-095958-0000.avi fc2_save_2024-01-01-095958-0001.avi",
        "w_MMStack_Pos0.ome.tif w_MMStack_Pos0_1.ome.tif",
    ],
)
def test_a_camera_s_parts_are_one_film(names):
    files = [*map(Path, names.split())]
    assert [parts for _, parts in split_recordings(files[::-1])] == [files]


@pytest.mark.parametrize(
    "names",
    [
        "N2_1.avi N2_2.avi",
        "MVI_0001.avi MVI_0002.avi",
        "GX010007.MP4 GX010008.MP4",
        "N2_part1.avi unc_part2.avi",
        "w_MMStack_Pos0.ome.tif w_MMStack_Pos1.ome.tif",
        "w_MMStack_Pos_1.ome.tif w_MMStack_Pos_2.ome.tif",
    ],
)
def test_numbered_films_stay_apart(names):
    assert split_recordings(map(Path, names.split())) == []
