"""Whatever a user feeds in gives the right tracks, or none and a note."""

import numpy as np
import pytest

from tests.tracking.filming import Film, assert_found, compared, images_of, plate, tracked
from undula.model.errors import UndulaError
from undula.model.track import Flag
from undula.model.tracking import Overrides


@pytest.fixture(scope="module")
def recording():
    return plate(duration_s=4)


@pytest.fixture(scope="module")
def images(recording):
    return images_of(recording)


@pytest.fixture(scope="module")
def bare():
    return images_of(plate(worms=0, duration_s=12))


def midline_count(tracking):
    return sum(track.has_midline.sum() for track in tracking.tracks)


@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_a_few_frames_are_enough(recording, images, count):
    tracking = tracked(Film(images[:count]))
    assert [track.has_midline.sum() for track in tracking.tracks] == [count, count]
    assert not compared(recording, tracking).false.any()


@pytest.mark.parametrize(
    "shape", [(1, 1), (2, 3), (8, 8), (1, 700), (700, 2), (9, 5000), (97, 131)]
)
@pytest.mark.parametrize("count", [1, 6])
def test_noise_of_any_shape_has_no_worm(shape, count):
    noise = np.random.default_rng(0).normal(128, 12, (count, *shape)).astype(np.uint8)
    tracking = tracked(Film(list(noise)))
    assert not tracking.tracks
    assert tracking.frame_size == shape[::-1]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("fraction", [0, 0.5, 1])
def test_a_flat_image_says_that_nothing_stood_out(dtype, fraction):
    tracking = tracked(Film([np.full((90, 120), fraction * np.iinfo(dtype).max, dtype)] * 5))
    assert not tracking.tracks
    assert "nothing stood out" in tracking.notes[0]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_static_over_the_whole_range_has_no_worm(dtype):
    noise = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (8, 150, 200), dtype)
    assert not tracked(Film(list(noise))).tracks


@pytest.mark.parametrize("size_px", [(321, 243), (317, 239)])
@pytest.mark.parametrize("um_per_px", [15, 6])
def test_odd_sizes(size_px, um_per_px):
    recording = plate(worms=1, duration_s=1.2, size_px=size_px, um_per_px=um_per_px)
    assert_found(recording, tracked(recording))


def test_a_narrow_channel(recording, images):
    midline = recording.truth.tracks[0].midline[:6]
    rows = slice(max(int(midline[..., 1].min()) - 6, 0), int(midline[..., 1].max()) + 7)
    assert midline_count(tracked(Film([image[rows] for image in images[:6]]))) >= 6


def test_padded_read_only_rows_give_the_same_tracks(images):
    padded = np.pad(images[:12], ((0, 0), (0, 0), (0, 13)))
    padded.flags.writeable = False
    plain, views = tracked(Film(images[:12])), tracked(Film(list(padded[..., :-13])))
    assert len(plain.tracks) == 2
    for first, second in zip(plain.tracks, views.tracks, strict=True):
        np.testing.assert_array_equal(first.midline, second.midline)


def test_frames_of_changing_size_have_no_known_position(recording, images):
    grown = [np.pad(image, ((0, i % 5), (0, i % 7)), "edge") for i, image in enumerate(images)]
    tracking = tracked(Film(grown))
    assert_found(recording, tracking)
    assert not tracking.position_known
    assert tracking.frame_size == (326, 244)
    assert "differ in size" in tracking.notes[0]


@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (3, 400)])
@pytest.mark.parametrize("index", [0, 20])
def test_a_stray_thumbnail_among_the_frames(recording, images, shape, index):
    mixed = [*images[:index], np.full(shape, 190, np.uint8), *images[index + 1 :]]
    assert_found(recording, tracked(Film(mixed)))


def test_without_a_frame_rate_there_are_midlines_and_no_times(recording, images):
    tracking = tracked(Film(images, fps=None))
    assert_found(recording, tracking)
    assert np.isnan(tracking.time_s).all()


@pytest.mark.parametrize("level", [0, 190, 255])
@pytest.mark.parametrize("index", [0, 13, 20, 39])
def test_one_blank_frame_costs_only_itself(recording, images, level, index):
    simulation = Film([*images[:index], np.full_like(images[0], level), *images[index + 1 :]])
    tracking = tracked(simulation)
    assert_found(recording, tracking)
    assert len(tracking.tracks) == 2
    assert tracking.position_known
    assert tracking.view_offset is None
    for track in tracking.tracks:
        assert (track.flags[track.frame == index] == Flag.NOT_SEEN).all()


@pytest.mark.parametrize("gain", [0.1, 0.3, 0.6])
def test_a_first_frame_taken_before_the_exposure_settled(recording, images, gain):
    assert_found(recording, tracked(Film([(gain * images[0]).astype(np.uint8), *images[1:]])))


@pytest.mark.parametrize("gain", [0.15, 0.4])
def test_light_that_is_dimmed_half_way(recording, images, gain):
    dimmed = [(gain * image).astype(np.uint8) for image in images[20:]]
    tracking = tracked(Film([*images[:20], *dimmed]))
    assert compared(recording, tracking).right.mean() > 0.9 or tracking.notes


def test_worms_that_are_added_late(images, bare):
    tracking = tracked(Film([*bare[:100], *images[:20]]))
    assert [track.frame[0] for track in tracking.tracks] == [100, 100]
    assert midline_count(tracking) == 40


def test_worms_that_show_only_between_the_sampled_frames(images, bare):
    tracking = tracked(Film([*bare[:45], *images[:8], *bare[53:]]))
    assert midline_count(tracking) >= 14 or "sampled frames" in tracking.notes[0]


@pytest.mark.parametrize("length", [4, 12, 400, 10_000])
@pytest.mark.parametrize("threshold", [None, 0.001, 0.999])
def test_extreme_overrides_invent_no_midline(recording, images, length, threshold):
    tracking = tracked(Film(images[:8]), worm_length_px=length, threshold=threshold)
    assert not compared(recording, tracking).false.any()


@pytest.mark.parametrize("threshold", [0.001, 0.05, 0.95])
def test_an_extreme_threshold_invents_no_midline(recording, images, threshold):
    assert not compared(recording, tracked(Film(images[:8]), threshold=threshold)).false.any()


def test_more_wells_than_pixels():
    try:
        tracking = tracked(Film([np.full((8, 8), 100, np.uint8)]), wells="16x24")
    except UndulaError as error:
        assert "wells" in str(error)
    else:
        assert len(tracking.wells) == 384


@pytest.mark.parametrize(
    "wrong", [{"worm_length_px": 0}, {"worm_length_px": np.nan}, {"threshold": 1}, {"wells": "0x3"}]
)
def test_impossible_overrides_are_refused(wrong):
    with pytest.raises(UndulaError):
        Overrides(**wrong)


def test_a_misspelt_polarity_is_refused():
    with pytest.raises(UndulaError):
        Overrides(polarity="Dark worms")


def test_twelve_megapixels():
    recording = plate(worms=6, duration_s=0.2, size_px=(4000, 3000), um_per_px=8)
    assert_found(recording, tracked(Film(images_of(recording))))


@pytest.mark.parametrize("true_fps", [2, 10, 30])
def test_a_following_camera_is_noticed_without_a_frame_rate(true_fps):
    recording = plate(
        worms=1, camera="follow", agar_texture=0, fps=true_fps, duration_s=60 / true_fps
    )
    assert not tracked(Film(images_of(recording), fps=None)).position_known
