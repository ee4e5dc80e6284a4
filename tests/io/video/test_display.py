"""Images are read as a player shows them, and stored tracks and edits stay on their worms."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

import undula
from undula.io import open_frames
from undula.io.readers import frames_near
from undula.io.stored.results_folder import ResultsFolder
from undula.io.video.display import AS_STORED
from undula.io.video.video_file import Video
from undula.simulate import Rig, simulate
from undula.study import fingerprints
from undula.viewer.session import Session

SPOT = np.zeros((48, 64), np.uint8)
SPOT[8:12, 16:20] = 250


def film(path, images, degrees=0, *, mirrored=False, stretch=1, trimmed=0):
    """Write a video that asks to be turned anticlockwise, and then mirrored."""
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 10, {"crf": "8", "g": "4"})
        stream.codec_context.height, stream.codec_context.width = images[0].shape
        stream.codec_context.sample_aspect_ratio = Fraction(stretch)
        for stamp, image in enumerate(images, -trimmed):
            frame = av.VideoFrame.from_ndarray(image, format="gray")
            frame.pts = stamp
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    # Older versions of PyAV cannot write the matrix, which is in the track's header.
    cos, sin = (round(part(np.radians(degrees))) << 16 for part in (np.cos, np.sin))
    flip, content = -1 if mirrored else 1, bytearray(path.read_bytes())
    matrix = flip * cos, -sin, 0, flip * sin, cos, 0, 0, 0, 1 << 30
    struct.pack_into(">9i", content, content.rindex(b"tkhd") + 44, *matrix)
    path.write_bytes(content)
    return path


def spot_in(image):
    return np.argwhere(image > 125).mean(axis=0)[::-1]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("stretch", [1, 1.5, 0.75])
def test_every_way_of_reading_a_video_applies_its_tags(tmp_path, degrees, mirrored, stretch):
    path = film(tmp_path / "a.mp4", [SPOT] * 12, degrees, mirrored=mirrored, stretch=stretch)
    shown = np.rot90(cv2.resize(SPOT, None, fx=stretch, fy=1), degrees // 90)
    shown, video = shown[:, ::-1] if mirrored else shown, open_frames(path)
    starts = iter(video), video.starting_at(9), frames_near(video, 9)
    for image in [*(next(frames).image for frames in starts), *video.sample(2)]:
        assert image.shape == shown.shape
        assert spot_in(image) == pytest.approx(spot_in(shown), abs=0.6)
    moved = np.array(video.display.matrix(shown.shape[::-1])) @ [*spot_in(SPOT), 1]
    assert moved == pytest.approx(spot_in(shown), abs=0.6)


def test_a_video_that_was_trimmed_on_the_phone_keeps_its_tag(tmp_path):
    frames = list(open_frames(film(tmp_path / "a.mov", [SPOT] * 12, 90, trimmed=2)))
    assert [frame.image.shape for frame in frames] == [SPOT.T.shape] * 10


def test_photos_are_all_turned_as_the_first_one_asks(tmp_path):
    jpeg = cv2.imencode(".jpg", SPOT)[1].tobytes()
    for index, tag in enumerate([6, 1, 3]):  # 6 asks for a quarter turn clockwise
        exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, tag, 0, 0)
        header = b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif
        (tmp_path / f"IMG_{index}.JPG").write_bytes(jpeg[:2] + header + jpeg[2:])
    spots = [spot_in(frame.image) for frame in open_frames(tmp_path)]
    np.testing.assert_allclose(spots, [spot_in(np.rot90(SPOT, -1))] * 3)


def test_tracks_and_edits_of_the_stored_picture_stay_on_their_worms(tmp_path, monkeypatch):
    plate = simulate(
        rig=Rig(size_px=(320, 240), fps=10, um_per_px=16), worms=3, duration_s=3, seed=4
    )
    video, out = film(tmp_path / "a.mp4", [frame.image for frame in plate], 90), tmp_path / "out"
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr(Video, "display", AS_STORED)
        earlier_version.setattr(fingerprints, "code_hash", lambda code: "earlier")
        undula.run(video, out, jobs=1)

    def edit(kind, track=None, **more):
        session = Session(ResultsFolder(out))
        keys = [session.open("a").track_keys[track.id]] if track else []
        session.edit("a", {"kind": kind, "tracks": keys, "first": 0, "last": 29} | more)

    def worms_lie_on_their_video():
        tracks = undula.load(out).tracking().tracks
        undula.export(out, tmp_path / "overlay.mp4", to="overlay")
        session = Session(ResultsFolder(out))
        image = (cache := session.frames(session.open("a"))).image(0)
        cache.close()
        assert next(iter(open_frames(tmp_path / "overlay.mp4"))).image.shape == image.shape
        for x, y in (track.midline[0, 24].round().astype(int) for track in tracks):
            assert image[y, x] < 0.7 * np.median(image)
        return tracks

    excluded, flipped, _ = worms_lie_on_their_video()
    edit("exclude", excluded)
    edit("flip", flipped)
    edit("region", name="spot", shape="circle", numbers=[*flipped.centroid[15].tolist(), 30])
    before = np.array([track.midline[0, 0] for track in worms_lie_on_their_video()])

    results = undula.run(video, out, jobs=1)
    tracks = worms_lie_on_their_video()
    heads = sorted(track.midline[0, 0].tolist() for track in tracks)
    np.testing.assert_allclose(heads, sorted([y, 319 - x] for x, y in before), atol=2)
    assert results.features.filter(like="spot").iloc[0, 0] == pytest.approx(0.5, abs=0.05)
    edit("exclude", tracks[0])
    assert len(worms_lie_on_their_video()) == 1
