import os
import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from undula.io import open_frames
from undula.io.video import decoder, video_file
from undula.io.video.writer import write_video
from undula.model.errors import InputError


def picture(index, bits=8):
    """A noisy picture whose mean level tells its index."""
    noise = np.random.default_rng(index).integers(0, 9, (46, 70))
    return ((20 + 3 * index + noise) << bits - 8).astype(np.uint8 if bits == 8 else np.uint16)


def encode(path, codec="ffv1", layout="gray", *, stamps=range(60), tick=25, form=None, **options):
    muxing = options.pop("muxing", {})
    with av.open(f"file:{path}", "w", form, container_options=muxing) as file:
        stream = file.add_stream(codec, options.pop("rate", 25), options)
        coder = stream.codec_context
        coder.width, coder.height, coder.pix_fmt = 70, 46, layout
        stream.time_base = stream.codec_context.time_base = Fraction(1, tick)
        for index, stamp in enumerate(stamps):
            frame = av.VideoFrame.from_ndarray(picture(index), format="gray").reformat(
                format=layout
            )
            frame.pts, frame.time_base = stamp, Fraction(1, tick)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def times(path):
    return np.array([frame.time_s for frame in open_frames(path)])


@pytest.mark.parametrize("bits", [8, 16])
def test_lossless_grey_comes_back_exactly_as_read_only_views(tmp_path, bits):
    images = [picture(index, bits) for index in range(5)]
    write_video(tmp_path / "a.mkv", images, fps=10, lossless=True)
    frames = list(open_frames(tmp_path / "a.mkv"))
    np.testing.assert_array_equal([frame.image for frame in frames], images, strict=True)
    assert [frame.index for frame in frames] == [0, 1, 2, 3, 4]
    assert not frames[0].image.flags.owndata
    assert not frames[0].image.flags.writeable


@pytest.mark.parametrize(
    ("name", "codec", "layout", "dtype"),
    [
        ("a.mp4", "libx264", "yuv420p", np.uint8),
        ("a.mkv", "ffv1", "yuv422p10le", np.uint16),
        ("a.mkv", "ffv1", "gray12le", np.uint16),
        ("a.mkv", "ffv1", "gbrp12le", np.uint16),
        ("a.mov", "png", "gray16be", np.uint16),
        ("a.avi", "rawvideo", "yuyv422", np.uint8),
        ("a.avi", "rawvideo", "bgr24", np.uint8),
        ("a.avi", "rawvideo", "gray", np.uint8),
        ("a.avi", "mjpeg", "yuvj420p", np.uint8),
        ("a.wmv", "wmv2", "yuv420p", np.uint8),
        ("a.ts", "mpeg2video", "yuv420p", np.uint8),
        ("a.gif", "gif", "gray", np.uint8),
    ],
)
def test_every_pixel_format_gives_grey_frames_on_time(tmp_path, name, codec, layout, dtype):
    frames = open_frames(encode(tmp_path / name, codec, layout))
    read = list(frames)
    assert {(frame.image.shape, frame.image.dtype.type) for frame in read} == {((46, 70), dtype)}
    assert np.corrcoef([frame.image.mean() for frame in read], range(60))[0, 1] > 0.999
    np.testing.assert_allclose([frame.time_s for frame in read], np.arange(60) / 25, atol=1e-3)
    assert (frames.fps, frames.damage) == (25, None)


def test_bottom_up_avi_is_the_right_way_up(tmp_path):
    path = tmp_path / "a.avi"
    indexed = (picture(0), np.repeat(np.arange(256, dtype=np.uint8), 4).reshape(256, 4))
    with av.open(path, "w", container_options={"flipped_raw_rgb": "1"}) as file:
        stream = file.add_stream("rawvideo", 25)
        coder = stream.codec_context
        coder.width, coder.height, coder.pix_fmt = 70, 46, "pal8"
        file.mux(stream.encode(av.VideoFrame.from_ndarray(indexed, format="pal8")))
    np.testing.assert_array_equal(next(iter(open_frames(path))).image, picture(0)[::-1])


def test_variable_rate_and_late_start_keep_their_times(tmp_path):
    stamps = 5000 + np.cumsum(np.random.default_rng(0).integers(20, 70, 40))
    path = encode(tmp_path / "a.mkv", stamps=stamps.tolist(), tick=1000)
    np.testing.assert_allclose(times(path), (stamps - stamps[0]) / 1000, atol=1e-9)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.avi", "mpeg4")])
def test_dropped_frames_leave_gaps_and_do_not_lower_the_rate(tmp_path, name, codec):
    stamps = [*range(20), *range(30, 60)]
    frames = open_frames(encode(tmp_path / name, codec, "yuv420p", stamps=stamps))
    np.testing.assert_allclose([frame.time_s for frame in frames], np.array(stamps) / 25)
    assert (frames.fps, frames.damage) == (25, None)


def test_reordered_frames_in_avi_get_rising_times(tmp_path):
    path = encode(tmp_path / "a.avi", "libx264", "yuv420p", bf="3", b_strategy="0")
    np.testing.assert_allclose(times(path), np.arange(60) / 25)


def test_a_bare_stream_has_only_the_rate_that_it_states(tmp_path):
    stated = encode(tmp_path / "a.h264", "libx264", "yuv420p", rate=12, tick=12)
    np.testing.assert_allclose(times(stated), np.arange(60) / 12)
    silent = encode(tmp_path / "a.mjpeg", "mjpeg", "yuvj420p")
    assert open_frames(silent).fps is None
    assert np.isnan(times(silent)).tolist() == [True] * 60


@pytest.mark.parametrize("claimed", [7, 900])
def test_a_wrong_frame_count_is_not_a_cut(tmp_path, claimed):
    content = bytearray(encode(tmp_path / "a.avi").read_bytes())
    struct.pack_into("<I", content, content.index(b"avih") + 24, claimed)
    struct.pack_into("<I", content, content.index(b"strh") + 40, claimed)
    (tmp_path / "a.avi").write_bytes(content)
    frames = open_frames(tmp_path / "a.avi")
    assert (frames.expected_count, len(list(frames)), frames.damage) == (claimed, 60, None)
    assert frames.sample(2)[-1].mean() == picture(59).mean()


@pytest.mark.parametrize(
    ("name", "codec", "layout", "muxing"),
    [
        ("a.avi", "ffv1", "gray", {}),
        ("a.mkv", "ffv1", "gray", {}),
        ("a.gif", "gif", "gray", {}),
        ("a.wmv", "wmv2", "yuv420p", {}),
        ("a.mp4", "mjpeg", "yuvj420p", {"movflags": "faststart"}),
    ],
)
def test_a_cut_video_yields_its_frames_and_says_so(tmp_path, name, codec, layout, muxing):
    path = encode(tmp_path / name, codec, layout, muxing=muxing, qmax="2")
    os.truncate(path, path.stat().st_size * 2 // 3)
    frames = open_frames(path)
    assert 20 < len(list(frames)) < 50
    assert "cut short" in frames.damage
    assert len(frames.sample(8)) == 8


def test_useless_files_are_refused_with_their_cause(tmp_path):
    cut = encode(tmp_path / "cut.mp4", "mjpeg", "yuvj420p")
    os.truncate(cut, cut.stat().st_size // 2)
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.avi").write_text("no video here " * 99)
    causes = {"cut.mp4": "cut short", "empty.mp4": "is empty", "text.avi": "not a video"}
    for name, cause in (causes | {"absent.mp4": "no such file"}).items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            list(open_frames(tmp_path / name))


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
def test_a_playlist_cannot_open_another_file(tmp_path, text, name):
    encode(tmp_path / "other.ts", "mpeg2video", "yuv420p")
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="not a video"):
        list(open_frames(tmp_path / name))


@pytest.mark.parametrize("name", ["plate 12:30.avi", "concat:a.avi", "5%d 100%.avi", "été 虫.avi"])
def test_odd_names(tmp_path, monkeypatch, name):
    if os.name == "nt" and ":" in name:
        pytest.skip("Windows has no such names")
    encode(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert len(times(name)) == 60


@pytest.mark.parametrize("cheap_bytes", [0, 10**9])
@pytest.mark.parametrize("cheap_pixels", [0, 10**9])
@pytest.mark.parametrize("interval", ["3", "25"])
def test_samples_are_true_frames_in_order(
    tmp_path, monkeypatch, cheap_bytes, cheap_pixels, interval
):
    monkeypatch.setattr(video_file, "_CHEAP_BYTES", cheap_bytes)
    monkeypatch.setattr(decoder, "_CHEAP_PIXELS", cheap_pixels)
    path = encode(tmp_path / "a.mp4", "libx264", "yuv420p", g=interval, sc_threshold="0")
    frames = open_frames(path)
    index_of = {frame.image.tobytes(): frame.index for frame in frames}
    indices = [index_of[image.tobytes()] for image in frames.sample(9)]
    assert indices == sorted(set(indices))
    assert (len(indices), indices[0]) == (9, 0)
    assert indices[-1] >= 50


def test_open_groups_give_as_many_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(decoder, "_CHEAP_PIXELS", 0)
    options = {"g": "20", "b_strategy": "0", "sc_threshold": "0", "x264-params": "open-gop=1"}
    frames = open_frames(encode(tmp_path / "a.mp4", "libx264", "yuv420p", **options))
    samples = {image.tobytes() for image in frames.sample(9)}
    assert len(samples & {frame.image.tobytes() for frame in frames}) == 9


def test_sampling_a_costly_video_decodes_a_small_part():
    runs = decoder.plan_runs([index % 250 == 0 for index in range(750)], 24, 2048**2)
    assert [start for start, _ in runs] == [0, 250, 500]
    assert sum(len(wanted) for _, wanted in runs) == 24
    assert sum(wanted[-1] + 1 for _, wanted in runs) <= 750 / 5


@pytest.mark.parametrize(
    ("name", "count", "fps"),
    [
        ("masked/masked.avi", 563, 15),
        ("darkfield/darkfield.avi", 1500, 66),
        ("light_pulse/contraction.gif", 299, 100 / 3),
    ],
)
def test_real_videos(data, name, count, fps):
    frames = open_frames(data / "video" / name)
    np.testing.assert_allclose(
        [frame.time_s for frame in frames], np.arange(count) / fps, atol=1e-9
    )
    assert (len(frames.sample(24)), frames.damage) == (24, None)
