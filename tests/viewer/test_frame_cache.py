import cv2
import numpy as np
import pytest
import tifffile

from tests.io.video.test_video import encode, picture
from undula.io import open_frames
from undula.model.errors import UndulaError
from undula.viewer.frame_cache import Crop, FrameCache

FRAME_BYTES = picture(0).nbytes


def stack(home):
    tifffile.imwrite(home / "a.tif", np.array([picture(index, 16) for index in range(60)]))
    return home / "a.tif"


def images(home, damaged=()):
    for index in range(60):
        cv2.imwrite(str(home / f"{index}.png"), picture(index))
    for index in damaged:
        (home / f"{index}.png").write_bytes(b"not an image")
    return home


UNEVEN = np.cumsum(np.random.default_rng(0).integers(10, 90, 60)).tolist()
SOURCES = {
    "b-frames": lambda home: encode(home / "a.mp4", "libx264", "yuv420p", bf="3", g="12"),
    "b-frames in avi": lambda home: encode(home / "a.avi", "mpeg4", "yuv420p", bf="2", g="12"),
    "variable rate": lambda home: encode(
        home / "a.mkv", "libx264", "yuv420p", stamps=UNEVEN, tick=1000, g="12"
    ),
    "stack": stack,
    "images": images,
    "images, one unreadable": lambda home: images(home, [7]),
}


@pytest.mark.parametrize("source", SOURCES)
def test_any_frame_is_the_one_that_the_tracker_saw_and_few_are_held(tmp_path, source):
    path = SOURCES[source](tmp_path)
    frames = open_frames(path)
    seen = [frame.image.copy() for frame in frames]
    cache = FrameCache(open_frames(path), len(seen), frames.damage, cache_bytes=16 * FRAME_BYTES)
    seeks = np.random.default_rng(1).integers(0, len(seen), 20).tolist()
    for index in [*seeks, *reversed(range(len(seen))), *range(len(seen))]:
        np.testing.assert_array_equal(cache.image(index), seen[index])
        assert len(cache._cache) <= 17
    cache.close()


def test_frames_on_both_sides_are_read_before_they_are_asked_for(tmp_path):
    cache = FrameCache(open_frames(images(tmp_path)), 60, None, cache_bytes=16 * FRAME_BYTES)
    cache.image(30)
    with cache._changed:
        assert cache._changed.wait_for(lambda: cache._cache.keys() >= {*range(22, 38)}, timeout=60)
    cache.close()


def test_a_crop_is_in_place_and_16_bit_frames_keep_one_contrast(tmp_path):
    cache = FrameCache(open_frames(stack(tmp_path)), 60, None)

    def shown(index, **crop):
        return cv2.imdecode(np.frombuffer(cache.jpeg(index, Crop(**crop)), np.uint8), 0)

    assert shown(0).mean() < 15
    assert shown(59).mean() > 240
    assert shown(30, left=8, top=4, width=40, height=90, shrink=2).shape == (21, 20)
    assert shown(30, boost=True).std() > 5 * shown(30).std()
    cache.close()


def test_frames_that_are_gone_give_a_message(tmp_path):
    cache = FrameCache(open_frames(images(tmp_path)), 70, None)
    for index in (65, 70):
        with pytest.raises(UndulaError, match=r"cannot be read|no frame 70"):
            cache.image(index)
    np.testing.assert_array_equal(cache.image(59), picture(59))
    cache.close()
