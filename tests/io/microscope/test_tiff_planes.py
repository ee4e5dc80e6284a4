"""Hyperstacks, OME-TIFF, Micro-Manager's stacks and NDTiff."""

import json
import os
import struct
from itertools import product

import numpy as np
import pytest
import tifffile

import undula
from undula.io.discovery import find_sources
from undula.io.names import numbered_sequences
from undula.model.errors import InputError
from undula.simulate import Rig, simulate

# Time points, z planes and channels of images that all differ.
PLANES = np.random.default_rng(0).integers(0, 4096, (5, 3, 2, 20, 30)).astype(np.uint16)


def images(path, **choice):
    return np.array([frame.image for frame in undula.open_frames(path, **choice)])


def times(frames):
    return [frame.time_s for frame in frames]


@pytest.mark.parametrize(("kind", "axes"), [("imagej", "TZC"), ("ome", "TZC"), ("ome", "CTZ")])
def test_one_channel_and_z_plane_are_the_frames(tmp_path, kind, axes):
    stored = PLANES.transpose([*map("TZC".index, axes), 3, 4])
    tifffile.imwrite(
        path := tmp_path / "a.tif", stored, metadata={"axes": f"{axes}YX"}, **{kind: 1}
    )
    np.testing.assert_array_equal(images(path, channel=2, z_plane=3), PLANES[:, 2, 1])
    with pytest.raises(InputError, match=r"2 channels \(1, 2\)"):
        undula.open_frames(path, z_plane=1)
    for z_plane in (None, 4):
        with pytest.raises(InputError, match="3 z planes"):
            undula.open_frames(path, channel=1, z_plane=z_plane)


def test_each_ome_image_has_its_own_channels_times_and_scale(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as tiff:
        for z, name in enumerate(["A1", "B1"]):
            planes = {"DeltaT": (np.arange(10) * (z + 1) / 20).tolist()}
            metadata = {"axes": "TCYX", "Name": name, "PhysicalSizeX": 2.0 + z, "Plane": planes}
            tiff.write(PLANES[:, z], metadata=metadata | {"Channel": {"Name": ["BF", "GFP"]}})
    path = path.rename(tmp_path / "b.ome.tif")
    assert [source.name for source in find_sources([tmp_path]).sources] == ["b_A1", "b_B1"]
    frames = undula.open_frames(path, position="B1", channel="gfp")
    assert (frames.fps, frames.um_per_px) == (5, 3)
    np.testing.assert_array_equal([frame.image for frame in frames], PLANES[:, 1, 1])
    with pytest.raises(InputError, match=r"2 positions \(A1, B1\)"):
        undula.open_frames(path)
    with pytest.raises(InputError, match=r"\(BF, GFP\), and none is 'RFP'"):
        undula.open_frames(path, position="A1", channel="RFP")


@pytest.mark.parametrize("has_companion", [False, True])
def test_ome_files_that_are_split_within_a_time_point(tmp_path, has_companion):
    files = [tmp_path / f"w_MMStack_Pos0{ending}.ome.tif" for ending in ("", "_1")]
    listed = ""
    for index, (t, c) in enumerate(product(range(5), range(2))):
        part, page = divmod(index, 5)
        listed += (
            f'<TiffData FirstT="{t}" FirstC="{c}" IFD="{page}">'
            f'<UUID FileName="{files[part].name}">urn:uuid:{part}</UUID></TiffData>'
            f'<Plane TheT="{t}" TheC="{c}" TheZ="0" DeltaT="{index * 50}" DeltaTUnit="ms"/>'
        )
    xml = (
        f'<OME><Image><Pixels SizeC="2" SizeT="5" TimeIncrement="9">{listed}</Pixels></Image></OME>'
    )
    if has_companion:
        (tmp_path / "w.companion.ome").write_text(xml)
        xml = '<OME><BinaryOnly MetadataFile="w.companion.ome"/></OME>'
    for file, pages in zip(files, PLANES[:, 0].reshape(2, 5, 20, 30), strict=True):
        tifffile.imwrite(file, pages, description=xml, metadata=None, ome=False)
    np.testing.assert_array_equal(images(files, channel=2), PLANES[:, 0, 1])
    assert undula.open_frames(files, channel=2).fps == 10
    alone = undula.open_frames(files[1], channel=1)
    np.testing.assert_array_equal(alone.sample(9), PLANES[3:, 0, 0])
    assert "lists 5 time points and holds 2" in alone.notes[0]


def write_pages(path, pages):
    """Write (image, metadata) with Micro-Manager's tag, and room for its header."""
    with tifffile.TiffWriter(path, ome=False) as tiff:
        tiff.filehandle.write(bytes(32))
        for image, tag in pages:
            extra = [(51123, "s", 0, json.dumps(tag), True)]
            tiff.write(image, extratags=extra, metadata=None, contiguous=False)


def add_index_map(path, rows):
    with tifffile.TiffFile(path) as tiff:
        entries = [[*row, page.offset] for row, page in zip(rows, tiff.pages, strict=False)]
    with path.open("r+b") as file:
        end = file.seek(0, os.SEEK_END)
        file.write(struct.pack("<II", 3453623, len(rows)) + np.array(entries, "<u4").tobytes())
        file.seek(8)
        file.write(struct.pack("<II", 54773648, end))


@pytest.mark.parametrize("indexed", [11, 4], ids=["whole index", "after a crash"])
def test_a_micro_manager_stack_of_two_positions_in_two_files(tmp_path, indexed):
    rows = [(c, 0, t, p) for t, p, c in product([0, 1, 2, 4], range(2), range(2))]
    files = [tmp_path / f"w_MMStack{ending}.ome.tif" for ending in ("", "_1")]
    for file, own in zip(files, (rows[:11], rows[11:]), strict=True):
        pages = []
        for c, z, t, p in own:
            tag = {"ChannelIndex": c, "SliceIndex": z, "FrameIndex": t, "PositionIndex": p}
            tag |= {"Channel": ["BF", "GFP"][c], "PositionName": f"Pos{p}", "PixelSizeUm": 6.5}
            pages.append((PLANES[t, p, c], tag | {"ElapsedTime-ms": 250 * t + 40 * p + 10 * c}))
        write_pages(file, pages)
        add_index_map(file, own[:indexed])
    sources = find_sources([files[1]]).sources
    assert [(source.name, len(source.files)) for source in sources] == [
        ("w_MMStack_Pos0", 2),
        ("w_MMStack_Pos1", 2),
    ]
    frames = undula.open_frames(files, position="Pos1", channel="GFP")
    np.testing.assert_array_equal([frame.image for frame in frames], PLANES[[0, 1, 2, 4], 1, 1])
    assert (frames.fps, frames.um_per_px, times(frames)) == (4, 6.5, [0, 0.25, 0.5, 1])


def test_ndtiff_is_read_by_its_index(tmp_path):
    (folder := tmp_path / "Full resolution").mkdir()
    path, index = folder / "w_NDTiffStack.tif", b""
    order = [(t, c) for c in range(2) for t in (1, 0, 2, 3, 4)]
    write_pages(path, [(PLANES[t, 0, c], {"ElapsedTime-ms": 200 * (t // 2)}) for t, c in order])
    with pytest.raises(InputError, match="do not say which channel"):
        undula.open_frames(path)
    for t, c in order:
        for text in (json.dumps({"time": t, "camera": c}), path.name):
            index += struct.pack("<I", len(text)) + text.encode()
        index += bytes(32)
    (folder / "NDTiff.index").write_bytes(index)
    frames = undula.open_frames(path, channel="camera 1")
    np.testing.assert_array_equal([frame.image for frame in frames], PLANES[:, 0, 1])
    assert (frames.fps, frames.um_per_px) == (pytest.approx(10), None)
    assert "share a time" in frames.notes[0]
    (tmp_path / "Downsampled_x2").mkdir()
    tifffile.imwrite(tmp_path / "Downsampled_x2" / path.name, PLANES[:, 0, 0])
    assert [source.files for source in find_sources([tmp_path]).sources] == [(path,)]


@pytest.mark.parametrize(
    "name", ["w_t{t:03}_z{z:03}_c001.tif", "img_channel000_position000_time{t:09}_z{z:03}.tif"]
)
def test_z_planes_in_separate_images_are_no_frames(tmp_path, name):
    files = [[tmp_path / name.format(t=t, z=z) for t in range(4)] for z in range(6)]
    assert numbered_sequences(file for own in files for file in own) == files


def test_a_run_takes_positions_as_recordings_and_asks_for_the_channel(tmp_path):
    simulation = simulate(rig=Rig(size_px=(240, 200), fps=10), worms=1, duration_s=1)
    worm = np.array([frame.image for frame in simulation])
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as tiff:
        for name, own in (("A1", worm), ("B1", worm[:8, ::-1])):
            metadata = {"axes": "TCYX", "Name": name, "Channel": {"Name": ["GFP", "BF"]}}
            tiff.write(np.stack([np.zeros_like(own), own], 1), metadata=metadata)
    out, sheet = tmp_path / "out", tmp_path / "sheet.csv"

    def worms(**options):
        results = undula.track(path, out, jobs=1, **options)
        assert not results.failures
        return [len(results.tracking(id).tracks) for id in ("a_A1", "a_B1")]

    assert "2 channels (GFP, BF)" in undula.track(path, out, jobs=1).failures[0].message
    assert worms(channel=2) == [1, 1]
    assert worms() == [1, 1]
    sheet.write_text("file,Position,Channel\na.ome.tif,a1,BF\na.ome.tif,B1,GFP\n")
    assert worms(sheet=sheet) == [1, 0]
    sheet.write_text("file,well,channel\na.ome.tif,A01,GFP\na.ome.tif,B01,BF\n")
    assert worms(sheet=sheet) == [0, 1]


def test_a_split_stack_as_micro_manager_lays_it_out(format_cases):
    (source,) = find_sources([format_cases / "split_stack"]).sources
    frames = undula.open_frames(source.files)
    assert (frames.fps, frames.um_per_px, frames.notes) == (15, 10, [])
    np.testing.assert_allclose(times(frames), np.arange(120) / 15, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "count", "duration_s"),
    [("12_bit_pycromanager_mda", 4, 0.076), ("ndtiffv3.0_test", 5, 3.897)],
)
def test_real_ndtiff_files(format_cases, name, count, duration_s):
    path = format_cases / f"{name}_NDTiffStack.tif"
    with pytest.raises(InputError, match=r"2 channels \(DAPI, FITC\)"):
        undula.open_frames(path)
    frames = undula.open_frames(path, channel="FITC")
    assert (len(times(frames)), frames.um_per_px) == (count, 1)
    # Jitter of up to a quarter of a frame is evened out.
    assert times(frames)[-1] == pytest.approx(duration_s, abs=0.25 / frames.fps)
    np.testing.assert_array_equal(frames.sample(9), tifffile.imread(path, key=slice(1, None, 2)))
