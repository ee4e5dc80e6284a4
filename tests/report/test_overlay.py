from dataclasses import replace

import numpy as np
import pytest

from undula.model.errors import UndulaError
from undula.model.frames import Frame
from undula.model.track import POINTS, Flag
from undula.model.tracking import Region, Tracking
from undula.report import Overlay, draw_overlay
from undula.report.overlay import COLOURS, TrackIndex

BLACK = np.zeros((120, 160), np.uint8)


def painted(canvas, kind):
    """Return the (x, y) of the pixels that are nearly in the colour of `kind`."""
    colour = np.array(list(bytes.fromhex(COLOURS[kind][1:])))[::-1]
    cover = canvas.max(axis=2, keepdims=True) / colour.max()  # Anti-aliasing dims thin lines.
    alike = np.abs(canvas - cover * colour).max(axis=2) < 12
    return np.argwhere(alike & (cover[..., 0] > 0.6))[:, ::-1]


def straight(plates, y=80.0):
    track = plates.track(7, 3, start=10)
    track.midline[:] = np.column_stack([np.linspace(90, 30, POINTS), np.full(POINTS, y)])
    track.centroid[:] = 60, y
    return Tracking(tracks=[track], time_s=np.arange(20) / 25)


@pytest.mark.parametrize("y", [80.0, 80.25, 80.5, 80.75])
def test_midlines_are_drawn_between_pixels(plates, y):
    ink = Overlay(straight(plates, y)).draw(BLACK, 11)[70:, 40:80, 0].sum(axis=1)
    assert np.average(np.arange(70, 120), weights=ink) == pytest.approx(y, abs=0.15)


def test_the_head_is_marked_and_the_track_numbered(plates):
    canvas = Overlay(straight(plates)).draw(BLACK, 10)
    assert painted(canvas, "head").mean(axis=0) == pytest.approx([90, 80], abs=0.6)
    assert canvas[40:60, 80:100].any()


def test_flagged_worms_look_different(plates):
    tracking = straight(plates)
    tracking.tracks[0].flags[0] = Flag.TOUCHING
    plates.lose(tracking.tracks[0], slice(1, 2), Flag.COILED)
    plates.lose(tracking.tracks[0], slice(2, 3), Flag.NOT_SEEN)
    overlay = Overlay(tracking)

    flagged, ringed = overlay.draw(BLACK, 10), overlay.draw(BLACK, 11)

    assert len(painted(flagged, "flagged")) > 40
    assert not len(painted(flagged, "midline"))
    radii = np.hypot(*(painted(ringed, "no_midline") - (60, 80)).T)
    assert np.median(radii) == pytest.approx(24, abs=1)
    for index in (9, 12, 13):
        assert not overlay.draw(BLACK, index).any()


def test_wells_and_the_lawn_are_outlined():
    square = np.array([[10, 10], [50, 10], [50, 50], [10, 50]])
    tracking = Tracking(
        tracks=[], time_s=np.zeros(1), wells=[Region("A1", square)], lawn=2 * square
    )
    canvas = Overlay(tracking).draw(BLACK, 0)
    assert painted(canvas, "well").max(axis=0).tolist() == [50, 50]
    assert painted(canvas, "lawn").max(axis=0).tolist() == [100, 100]


def test_outlines_stay_on_the_plate_when_the_camera_moves():
    lawn = np.array([[40, 40], [80, 40], [80, 80]])
    offset = np.array([[30, -10], [np.nan, np.nan]])
    overlay = Overlay(Tracking(tracks=[], time_s=np.zeros(2), lawn=lawn, view_offset=offset))
    assert painted(overlay.draw(BLACK, 0), "lawn").max(axis=0) == pytest.approx([50, 90], abs=1)
    assert not overlay.draw(BLACK, 1).any()


def test_frames_are_left_alone_and_may_be_padded_views(plates):
    image = np.full((120, 192), 99, np.uint8)[:, :160]
    image.flags.writeable = False
    (canvas,) = draw_overlay(straight(plates), [Frame(10, 0.4, image)])
    assert (canvas.shape, canvas.dtype) == ((120, 160, 3), np.uint8)
    assert (canvas[100:] == 99).all()
    assert len(painted(canvas, "head"))


def test_sixteen_bit_contrast_is_stretched_once():
    image = np.full((60, 60), 3000, np.uint16)
    image[10:14, 10:30], image[40, 40], image[50:, :] = 1000, 65535, 2000
    darker = image // 2
    overlay = Overlay(Tracking(tracks=[], time_s=np.zeros(3)))

    overlay.draw(np.zeros_like(image), 0)  # The lamp is still off.
    first, second = overlay.draw(image, 1)[..., 0], overlay.draw(darker, 2)[..., 0]

    assert [first[11, 20], first[55, 0], first[0, 0]] == pytest.approx([0, 127.5, 255], abs=0.5)
    assert [second[11, 20], second[0, 0]] == pytest.approx([0, 64], abs=0.5)


def test_samples_fix_the_contrast():
    ramp = np.tile(np.linspace(0, 4000, 60).astype(np.uint16), (60, 1))
    overlay = Overlay(Tracking(tracks=[], time_s=np.zeros(1)), samples=[ramp // 2, ramp])
    assert overlay.draw(ramp // 2, 0).max() == pytest.approx(127.5, abs=0.5)


def test_plate_coordinates_are_refused(plates):
    tracking = straight(plates)
    with pytest.raises(UndulaError, match="plate coordinates"):
        Overlay(replace(tracking, tracks=[replace(tracking.tracks[0], space="plate", unit="um")]))


def test_lookup_by_frame_matches_a_plain_search(plates):
    random = np.random.default_rng(1)
    tracks = [plates.track(id, random.integers(9), start=random.integers(30)) for id in range(60)]
    index = TrackIndex(tracks)
    for frame in range(40):
        expected = {
            track.id: track.midline[track.frame == frame][0].tolist()
            for track in tracks
            if frame in track.frame
        }
        assert {worm.track: worm.midline.tolist() for worm in index.worms_in(frame)} == expected
