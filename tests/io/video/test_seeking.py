import av
import cv2
import numpy as np
import pytest
import tifffile

from undula.io import open_frames
from undula.io.video.decoder import Decoder

COUNT = 60


def images():
    rng = np.random.default_rng(0)
    canvas = cv2.blur(rng.integers(0, 255, (64, 200), np.uint8), (5, 5))
    return [np.ascontiguousarray(canvas[:, shift : shift + 96]) for shift in range(COUNT)]


def write(path, codec, options, pixels="yuv420p"):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, options=options)
        coder = stream.codec_context
        coder.width, coder.height, coder.pix_fmt = 96, 64, pixels
        for place, image in enumerate(images()):
            frame = av.VideoFrame.from_ndarray(image, "gray")
            frame.pts = place + place // 7  # dropped frames
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def assert_leaps_agree(frames):
    whole = list(frames)
    for start in (0, 1, 11, 12, 13, 35, len(whole) - 1, len(whole)):
        later = list(frames.starting_at(start))
        assert [frame.index for frame in later] == list(range(start, len(whole)))
        for got, wanted in zip(later, whole[start:], strict=True):
            np.testing.assert_equal(got.time_s, wanted.time_s)
            np.testing.assert_array_equal(got.image, wanted.image)


@pytest.mark.parametrize(
    ("name", "codec", "options", "pixels", "seekable"),
    [
        ("b_frames.mp4", "libx264", {"g": "12", "bf": "3"}, "yuv420p", True),
        ("open_groups.mp4", "libx264", {"g": "12", "x264-params": "open-gop=1"}, "yuv420p", True),
        ("no_reordering.mp4", "libx264", {"g": "12", "bf": "0"}, "yuv420p", True),
        ("b_frames.mkv", "libx264", {"g": "12", "bf": "3"}, "yuv420p", True),
        ("lossless.mkv", "ffv1", {}, "gray", True),
        ("palette.avi", "rawvideo", {}, "gray", True),
        ("palette.mov", "qtrle", {}, "gray", True),
        ("jpeg.avi", "mjpeg", {}, "yuvj420p", True),
        ("mpeg4.avi", "mpeg4", {"g": "12"}, "yuv420p", True),
        ("b_frames.avi", "mpeg4", {"g": "12", "bf": "2"}, "yuv420p", False),
        ("stream.ts", "libx264", {"g": "12"}, "yuv420p", False),
    ],
)
def test_a_leap_into_a_video_gives_the_frames_of_a_full_pass(
    tmp_path, monkeypatch, name, codec, options, pixels, seekable
):
    frames = open_frames(write(tmp_path / name, codec, options, pixels))
    assert_leaps_agree(frames)
    assert frames.seekable_count == (COUNT if seekable else None)
    if seekable:
        monkeypatch.delattr(Decoder, "timed")  # which only a full pass needs
        assert len(list(frames.starting_at(35))) == COUNT - 35


def test_a_leap_into_a_stack_gives_the_frames_of_a_full_pass(tmp_path):
    about = {"finterval": 0.1, "axes": "TYX"}
    tifffile.imwrite(tmp_path / "stack.tif", np.array(images()), imagej=True, metadata=about)
    frames = open_frames(tmp_path / "stack.tif")
    assert frames.seekable_count == COUNT
    assert_leaps_agree(frames)


def test_known_damage_is_never_leapt_over(tmp_path):
    for place, image in enumerate(images()):
        cv2.imwrite(str(tmp_path / f"{place}.png"), image)
    (tmp_path / "5.png").write_bytes(b"nothing")
    assert_leaps_agree(open_frames(tmp_path))


def test_a_leap_into_a_loopbio_store_gives_the_frames_of_a_full_pass(data):
    (store,) = (data / "video" / "imgstore").rglob("metadata.yaml")
    assert_leaps_agree(open_frames(store))
