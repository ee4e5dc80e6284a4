import os
import zipfile

import cv2
import numpy as np
import pytest
import tifffile

from undula.io import open_frames
from undula.model.errors import InputError

STACK = np.random.default_rng(0).integers(0, 4096, (6, 20, 30)).astype(np.uint16)


def images(path):
    return np.array([frame.image for frame in open_frames(path)])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "lzw"},
        {"byteorder": ">"},
        {"imagej": True, "truncate": True},
        {"ome": True, "metadata": {"axes": "TYX"}},
    ],
)
def test_a_stack_comes_back_exactly_and_states_nothing(tmp_path, options):
    if options.get("imagej"):
        options = options | {"metadata": {"axes": "TYX", "fps": 7}}
    tifffile.imwrite(tmp_path / "a.tif", STACK, **options)
    np.testing.assert_array_equal(images(tmp_path / "a.tif"), STACK, strict=True)
    frames = open_frames(tmp_path / "a.tif")
    assert all(np.isnan(frame.time_s) for frame in frames)
    assert (frames.fps, frames.um_per_px, frames.damage) == (None, None, None)
    np.testing.assert_array_equal(frames.sample(2), STACK[[0, -1]])


@pytest.mark.parametrize(("unit", "expected"), [("um", 4), ("mm", 4000), ("inch", None)])
def test_imagej_calibration(tmp_path, unit, expected):
    metadata = {"axes": "TYX", "finterval": 50, "tunit": "ms", "unit": unit}
    tifffile.imwrite(
        tmp_path / "a.tif", STACK, imagej=True, resolution=(0.25, 0.25), metadata=metadata
    )
    frames = open_frames(tmp_path / "a.tif")
    assert (frames.fps, frames.um_per_px) == (20, expected)
    np.testing.assert_allclose([frame.time_s for frame in frames], np.arange(6) / 20)


def test_ome_calibration_and_plane_times(tmp_path):
    stamps = [100, 200, 300, 500, 600, 700]
    planes = {"DeltaT": stamps, "DeltaTUnit": ["ms"] * 6}
    metadata = {"axes": "TYX", "PhysicalSizeX": 6.5, "Plane": planes}
    tifffile.imwrite(tmp_path / "a.ome.tif", STACK, metadata=metadata)
    frames = open_frames(tmp_path / "a.ome.tif")
    assert (frames.fps, frames.um_per_px) == pytest.approx((10, 6.5))
    np.testing.assert_allclose([frame.time_s for frame in frames], [0, 0.1, 0.2, 0.4, 0.5, 0.6])


def test_channels_are_not_taken_for_frames(tmp_path):
    channels = STACK.reshape(3, 2, 20, 30)
    tifffile.imwrite(tmp_path / "a.tif", channels, imagej=True, metadata={"axes": "TCYX"})
    with pytest.raises(InputError, match="2 channels"):
        open_frames(tmp_path / "a.tif")


def test_a_film_whose_only_axis_was_saved_as_channels(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", film := np.concatenate([STACK, STACK]), imagej=True)
    np.testing.assert_array_equal(images(tmp_path / "a.tif"), film)


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.uint32])
def test_other_number_types_share_one_mapping_to_16_bits(tmp_path, dtype):
    stack = STACK // np.arange(1, 7)[:, None, None]
    tifffile.imwrite(
        tmp_path / "a.tif", (stack / 4096 if dtype == np.float32 else stack).astype(dtype)
    )
    read = images(tmp_path / "a.tif")
    assert read.dtype == np.uint16
    assert np.corrcoef(read.ravel(), stack.ravel())[0, 1] > 0.99999


def test_colour_and_inverted_pages(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([STACK] * 3, -1), photometric="rgb")
    tifffile.imwrite(
        tmp_path / "c.tif", np.stack([STACK] * 3, 1), photometric="rgb", planarconfig=2
    )
    np.testing.assert_array_equal(images(tmp_path / "c.tif"), STACK)
    tifffile.imwrite(tmp_path / "b.tif", ~STACK, photometric="miniswhite")
    np.testing.assert_array_equal(images(tmp_path / "a.tif"), STACK)
    np.testing.assert_array_equal(images(tmp_path / "b.tif"), STACK)


@pytest.mark.parametrize("layout", ["imagej", "plain", "page by page"])
def test_a_cut_stack_yields_its_pages_and_says_so(tmp_path, layout):
    path = tmp_path / "a.tif"
    if layout == "page by page":
        for page in STACK:
            tifffile.imwrite(path, page, append=True)
    else:
        tifffile.imwrite(path, STACK, imagej=layout == "imagej", metadata={"axes": "TYX"})
    os.truncate(path, path.stat().st_size // 2)
    frames = open_frames(path)
    read = [frame.image for frame in frames]
    assert 1 <= len(read) < 6
    np.testing.assert_array_equal(read, STACK[: len(read)])
    assert "cut short" in frames.damage


def write_sequence(folder, numbers):
    for number in numbers:
        image = np.full((10 + number, 12, 3), 300 * number, np.uint16)
        cv2.imencode(".png", image)[1].tofile(folder / f"été {number}.png")


def test_images_come_in_natural_order_whatever_their_size(tmp_path):
    write_sequence(tmp_path, range(1, 13))
    (tmp_path / "._été 1.png").write_text("resource fork")
    frames = open_frames(tmp_path)
    read = [frame.image for frame in frames]
    assert [image.shape for image in read] == [(10 + number, 12) for number in range(1, 13)]
    np.testing.assert_allclose([image[0, 0] for image in read], 300 * np.arange(1, 13), atol=1)
    assert (frames.fps, frames.ticks, frames.damage) == (None, None, None)


def test_missing_and_damaged_images_leave_gaps_in_time(tmp_path):
    write_sequence(tmp_path, [1, 2, 3, 4, 5, 8, 9])
    (tmp_path / "été 3.png").write_bytes(b"")
    frames = open_frames(tmp_path)
    assert [frame.index for frame in frames] == list(range(6))
    assert frames.ticks == [0, 1, 3, 4, 7, 8]
    assert "été 3.png" in frames.damage
    assert "2 numbers are missing" in frames.notes[0]


def test_real_crops_of_unequal_size(data, tmp_path):
    with zipfile.ZipFile(data / "video/crops/frames.zip") as archive:
        archive.extractall(tmp_path)
    shapes = [frame.image.shape for frame in open_frames(next(tmp_path.rglob("*.png")).parent)]
    assert len(shapes) == 200
    assert len(set(shapes)) > 20


def test_a_thumbnail_before_the_pages_is_no_frame(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(STACK[0, ::2, ::2], subfiletype=1, metadata=None)
        tiff.write(STACK, metadata=None)
    np.testing.assert_array_equal(images(tmp_path / "a.tif"), STACK)


def test_channels_that_are_counted_but_not_listed_are_refused(tmp_path):
    about = '<OME><Image><Pixels SizeC="2" SizeT="3"/></Image></OME>'
    tifffile.imwrite(tmp_path / "a.tif", STACK, description=about, metadata=None)
    with pytest.raises(InputError, match="2 channels"):
        open_frames(tmp_path / "a.tif")
