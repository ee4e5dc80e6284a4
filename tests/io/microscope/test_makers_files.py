"""LIF on constructed files. ND2 and CZI have no free writer, so their readers are replaced."""

import struct
import sys
from contextlib import nullcontext
from itertools import product
from types import SimpleNamespace as Record

import numpy as np
import pytest

import undula
from undula.io.discovery import find_sources
from undula.model.errors import InputError

# Time points, positions and channels of images that all differ.
PLANES = np.random.default_rng(0).integers(0, 255, (4, 2, 2, 20, 30)).astype(np.uint8)


def check_second_position(path, channel):
    sources = find_sources([path.parent]).sources
    assert [source.name for source in sources] == ["a_A1", "a_B1"]
    frames = undula.open_frames(path, position=sources[1].part, channel=channel)
    np.testing.assert_array_equal([frame.image for frame in frames], PLANES[:, 1, 1])
    assert (frames.fps, frames.um_per_px) == pytest.approx((5, 2.5))


def write_lif(path, *, width=30, time_points=4):
    series, blocks = "", b""
    for number, name in enumerate(["A1", "B1"]):
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="8" Min="0" Max="255" '
            f'NameOfMeasuredQuantity="" Unit="" LUTName="{colour}" IsLUTInverted="0" '
            f'BytesInc="{offset}" BitInc="0"/>'
            for colour, offset in (("Gray", 0), ("Green", 20 * width))
        )
        axes = [(1, width, 29 * 2.5e-6, 1), (2, 20, 19 * 2.5e-6, width)]
        dimensions = "".join(
            f'<DimensionDescription DimID="{id}" NumberOfElements="{count}" Origin="0" '
            f'Length="{length}" Unit="{"s" if id == 4 else "m"}" BytesInc="{step}" BitInc="0"/>'
            for id, count, length, step in [*axes, (4, time_points, 9, 40 * width)]
        )
        # Windows counts 100 ns from 1601.
        stamps = " ".join(f"{132 * 10**15 + index * 10**6:x}" for index in range(8))
        content, id = PLANES[:, number].tobytes(), f"MemBlock_{number}"
        series += (
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
            f"<Dimensions>{dimensions}</Dimensions></ImageDescription>"
            f"<TimeStampList>{stamps}</TimeStampList></Image></Data>"
            f'<Memory Size="{len(content)}" MemoryBlockID="{id}"/></Element>'
        )
        blocks += struct.pack("<IIBQBI", 0x70, 14 + 2 * len(id), 0x2A, len(content), 0x2A, len(id))
        blocks += id.encode("utf-16-le") + content
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="a">'
        f"<Children>{series}</Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 5 + 2 * len(xml), 0x2A, len(xml))
    path.write_bytes(header + xml.encode("utf-16-le") + blocks)
    return path


def test_lif(tmp_path):
    pytest.importorskip("liffile")
    check_second_position(write_lif(tmp_path / "a.lif"), "Green")


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [
        ({"width": 10**8}, "the limit is 200,000,000"),
        ({"time_points": 10**9}, "the limit is 20,000,000"),
        ({"time_points": 10**6}, "far more than it holds"),
    ],
)
def test_a_lif_file_that_claims_a_vast_size(tmp_path, sizes, cause):
    pytest.importorskip("liffile")
    with pytest.raises(InputError, match=cause):
        undula.open_frames(write_lif(tmp_path / "a.lif", **sizes), position="A1", channel=1)


def test_nd2_that_was_stopped_early(tmp_path, monkeypatch):
    volume = Record(axesCalibrated=[True] * 3, axesCalibration=[2.5, 2.5, 1])
    points = Record(points=[Record(name="A1"), Record(name="B1")])
    file = Record(
        is_legacy=False,
        attributes=Record(widthPx=30, heightPx=20, channelCount=2, sequenceCount=8),
        metadata=Record(
            channels=[Record(channel=Record(name=name), volume=volume) for name in ("BF", "GFP")]
        ),
        experiment=[
            Record(type="TimeLoop", count=9),
            Record(type="XYPosLoop", count=2, parameters=points),
        ],
        loop_indices=[{"T": t, "P": p} for t, p in product(range(9), range(2))],
        frame_metadata=lambda index: Record(
            channels=[Record(time=Record(relativeTimeMs=100 * index))]
        ),
        read_frame=lambda index: PLANES[divmod(index, 2)],
    )
    monkeypatch.setitem(sys.modules, "nd2", Record(ND2File=lambda path: nullcontext(file)))
    (path := tmp_path / "a.nd2").write_bytes(PLANES.tobytes())
    check_second_position(path, "GFP")


@pytest.mark.parametrize("version", [2019, 2026])
def test_czi_with_smaller_copies(tmp_path, monkeypatch, version):
    def entry(t, scene, channel, step):
        image = PLANES[t, scene, channel, ::step, ::step]
        xml = f"<AcquisitionTime>2024-01-01T10:00:00.{2 * t}000001Z</AcquisitionTime>"
        segment = Record(data=lambda: image, metadata=lambda **_: xml)
        start, ones = (t, channel, 0, 0, 0), (1, 1)
        if version == 2019:
            start, ones = (scene, *start), (1, 1, 1)
            own = {"axes": "STCYX0", "data_segment": lambda: segment}
        else:
            own = {"dims": "TCYXS", "scene_index": scene, "read_segment_data": lambda _: segment}
        shapes = {"shape": (*ones, 20, 30, 1), "stored_shape": (*ones, *image.shape, 1)}
        return Record(start=start, mosaic_index=0, file_part=0, compression=0, **shapes, **own)

    xml = """<ImageDocument><Metadata><Information><Image><Dimensions>
        <S><Scenes><Scene Index="0" Name="A1"/><Scene Index="1" Name="B1"/></Scenes></S>
        <Channels><Channel Name="BF"/><Channel Name="GFP"/></Channels>
        </Dimensions></Image></Information>
        <Scaling><Items><Distance Id="X"><Value>2.5e-6</Value></Distance></Items></Scaling>
        </Metadata></ImageDocument>"""
    entries = [entry(*at) for at in product(range(4), (1, 0), (1, 0), (1, 2))]
    file = Record(subblock_directory=entries, metadata=lambda: xml)
    monkeypatch.setitem(sys.modules, "czifile", Record(CziFile=lambda path: nullcontext(file)))
    (path := tmp_path / "a.czi").write_bytes(PLANES.tobytes())
    check_second_position(path, 2)


@pytest.mark.parametrize(
    ("suffix", "package"), [("nd2", "nd2"), ("czi", "czifile"), ("lif", "liffile")]
)
def test_a_damaged_file_and_a_missing_reader(tmp_path, monkeypatch, suffix, package):
    pytest.importorskip(package)
    (path := tmp_path / f"a.{suffix}").write_bytes(PLANES.tobytes())
    with pytest.raises(InputError, match=f"cannot be read as {suffix.upper()}"):
        undula.open_frames(path)
    monkeypatch.setitem(sys.modules, package, None)
    assert [source.kind for source in find_sources([tmp_path]).sources] == ["microscope file"]
    with pytest.raises(InputError, match=r"undula\[microscope\]"):
        undula.open_frames(path)
