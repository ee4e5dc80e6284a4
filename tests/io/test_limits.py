"""Small files that claim to be vast are refused before the memory is set aside."""

import struct
import tracemalloc
import zipfile

import cv2
import h5py
import numpy as np
import openpyxl
import pytest
import tifffile

import undula
from undula.io.tabular import cells
from undula.io.tabular.sheet import read_sheet
from undula.io.video import decoder, video_file
from undula.io.video.writer import write_video
from undula.model import limits

IMAGES = np.full((5, 46, 70), 9, np.uint8)
POINTS = ",".join(f"{axis}{point}_px" for axis in "xy" for point in range(3))


def refused(read, path, words):
    with pytest.raises(undula.InputError, match=words):
        read(path)
    tracemalloc.start()  # only now, so that imports do not count
    try:
        with pytest.raises(undula.InputError):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def sample(path):
    return undula.open_frames(path).sample(3)


def swap(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


@pytest.mark.parametrize(
    ("suffix", "layout", "size"),
    [(".png", ">II", (70, 46)), (".jpg", ">HH", (46, 70)), (".bmp", "<II", (70, 46))],
)
def test_an_image_of_a_vast_size(tmp_path, suffix, layout, size):
    cv2.imencode(suffix, IMAGES[0])[1].tofile(path := tmp_path / f"a{suffix}")
    swap(path, struct.pack(layout, *size), struct.pack(layout, 15_000, 15_000))
    refused(sample, path, "15,000 by 15,000 pixels, and the limit is 200,000,000")


@pytest.mark.parametrize("page", [0, 4])
def test_a_tiff_page_of_a_vast_size(tmp_path, page):
    tifffile.imwrite(path := tmp_path / "a.tif", IMAGES, compression="zlib")
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name in ("ImageWidth", "ImageLength"):
            tiff.pages[page].tags[name].overwrite(60_000)
    refused(sample, path, "60,000 by 60,000")


def test_a_stack_that_claims_more_images_than_it_holds(tmp_path):
    def write(count):
        about = f"ImageJ=1.54\nimages={count}\n"
        tifffile.imwrite(tmp_path / "a.tif", IMAGES[0], description=about, metadata=None)
        return tmp_path / "a.tif"

    refused(sample, write(10**12), "the limit is 20,000,000")
    frames = undula.open_frames(write(10**7))
    assert len(list(frames)) == 1
    assert "it has 1 of 10,000,000 images" in frames.damage


def test_videos_of_a_vast_size(tmp_path):
    write_video(path := tmp_path / "a.avi", IMAGES, fps=10, lossless=True)
    swap(path, struct.pack("<II", 70, 46), struct.pack("<II", 15_000, 15_000))
    refused(sample, path, "limit of 200,000,000 pixels")
    (path := tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W15000 H15000 F25:1 Cmono\nFRAME\n")
    refused(sample, path, "15,000 by 15,000")


def test_a_video_is_as_long_as_its_frames_and_not_as_its_header(tmp_path, monkeypatch):
    write_video(path := tmp_path / "a.avi", IMAGES, fps=10, lossless=True)
    swap(path, struct.pack("<III", 10, 0, 5), struct.pack("<III", 10, 0, 2**30))
    frames = undula.open_frames(path)
    assert (frames.expected_count, len(frames.sample(9))) == (None, 5)
    for module in (limits, video_file):
        monkeypatch.setattr(module, "MAX_FRAMES", 3)
    refused(sample, path, "4 frames or more, and the limit is 3")


@pytest.mark.parametrize(
    ("shape", "chunks"), [((10**9, 99, 99), True), ((1, 9, 9), (1, 30_000, 30_000))]
)
def test_a_masked_video_of_a_vast_size(tmp_path, shape, chunks):
    with h5py.File(path := tmp_path / "a.hdf5", "w") as file:
        file.create_dataset("mask", shape, "u1", chunks=chunks, maxshape=(None,) * 3)
    refused(sample, path, "far more than the file holds")


def test_an_index_of_a_store_is_as_long_as_its_bytes(tmp_path):
    (tmp_path / "metadata.yaml").write_text("__store: {version: 2}")
    write_video(tmp_path / "000000.avi", IMAGES, fps=10)
    with zipfile.ZipFile(tmp_path / "000000.npz", "w") as archive:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
        with archive.open("frame_time.npy", "w") as file:
            np.lib.format.write_array_header_1_0(file, header)
    refused(sample, tmp_path, "times do not rise")


def test_too_many_worms_in_a_frame(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_OBJECTS", 2)
    rows = [f"{frame},{track},1,2,3,4,4,4" for frame, track in [(3, 1), (7, 1), (7, 2), (7, 3)]]
    (path := tmp_path / "a.csv").write_text("\n".join([f"frame,track,{POINTS}", *rows]))
    refused(undula.read_tracks, path, "frame 7 has 3 objects, and the limit is 2")


def test_a_wide_header_over_blank_rows(tmp_path):
    header = f"frame,{POINTS}," + ",".join(f"c{place}" for place in range(5000))
    (path := tmp_path / "a.csv").write_text(header + "\n" * 200_000)
    refused(undula.read_tracks, path, "nearly all the rows are blank or short")


def test_a_sheet_with_too_many_rows(tmp_path):
    (path := tmp_path / "a.csv").write_text("file\n" + "\n" * cells.MAX_ROWS)
    refused(read_sheet, path, "1,048,576 rows")


def workbook(path, old=b"", new=b"", *, strain="N2"):
    book = openpyxl.Workbook()
    book.active.append(["file", "strain"])
    book.active.append(["a.mp4", strain])
    book.active.merge_cells("A3:B3")
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))
    return path


@pytest.mark.parametrize("cell", [b"XFD1048576", b"K1048576"])
def test_a_workbook_with_a_cell_far_away(tmp_path, cell):
    path = workbook(tmp_path / "a.xlsx", b'r="B2"', b'r="%s"' % cell)
    refused(read_sheet, path, "10,000,000 cells")


def test_a_vast_merged_range_adds_no_cells(tmp_path):
    assert len(read_sheet(workbook(tmp_path / "a.xlsx", b"A3:B3", b"A3:XFD1048576")).entries) == 1


def test_a_formula_counts_only_with_its_value(tmp_path):
    path = workbook(tmp_path / "a.xlsx", strain="=1+1")
    refused(read_sheet, path, "cell B2 has a formula that was never calculated")
    workbook(path, b"</f><v />", b"</f><v>2</v>", strain="=1+1")
    assert read_sheet(path).entries[0].labels == {"strain": "2"}


def test_a_frame_that_grows_past_the_limit_is_not_decoded(tmp_path, monkeypatch):
    monkeypatch.setitem(decoder._DECODING, "max_pixels", "10000")
    images = [*IMAGES, np.zeros((200, 200), np.uint8), *IMAGES]
    (tmp_path / "a.mjpeg").write_bytes(b"".join(cv2.imencode(".jpg", each)[1] for each in images))
    frames = undula.open_frames(tmp_path / "a.mjpeg")
    assert [frame.image.shape for frame in frames] == [(46, 70)] * 10
    assert "cannot be decoded" in frames.damage
