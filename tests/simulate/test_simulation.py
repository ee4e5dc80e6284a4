"""Frames agree with the truth, and each part of a rig does what it says."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from undula.model.errors import UndulaError
from undula.model.track import Flag
from undula.posture.body import outline_of
from undula.simulate import COILER, PARALYSED, STEADY, Rig, Role, Simulation, Strain, simulate
from undula.simulate.simulation import contact_gap_px

FLAT = Rig(
    size_px=(320, 240),
    polarity="bright",
    background=0,
    contrast=0.5,
    bits=16,
    blur_px=0,
    noise=0,
    vignetting=0,
    uneven_light=0,
    agar_texture=0,
    body_texture=0,
    head_pallor=0,
    centre_line=0,
)
BUSY = Rig(
    size_px=(320, 240),
    um_per_px=20,
    camera="drift",
    arena="round",
    flicker=0.02,
    tracks=0.2,
    lawn=0.2,
    old_tracks=3,
    debris=5,
    eggs=5,
    fibres=1,
    bubbles=1,
    halo=0.1,
    clock=True,
    jpeg_quality=70,
)


def coverage(recording, index):
    return recording.render(index) / (65535 * 0.5)


def finely_filled(outline, size, fineness=16):
    """The fraction of each pixel inside an outline, found without the painter's code."""
    canvas = np.zeros((size[1] * fineness, size[0] * fineness), np.uint8)
    polygon = (np.vstack([outline[0], outline[1, ::-1]]) + 0.5) * fineness - 0.5
    cv2.fillPoly(canvas, [np.round(polygon * 16).astype(np.int32)], 255, shift=4)
    return cv2.resize(canvas, size, interpolation=cv2.INTER_AREA) / 255


def centre_of(image):
    moments = cv2.moments(image)
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


@pytest.mark.parametrize("camera", ["fixed", "follow"])
@pytest.mark.parametrize("length_px", [20, 60, 130])
def test_silhouettes_match_the_truth_to_a_fraction_of_a_pixel(length_px, camera):
    recording = simulate(STEADY, replace(FLAT, um_per_px=1050 / length_px, camera=camera))
    track = recording.truth.tracks[0]
    for index in (0, 13, 27):
        drawn = coverage(recording, index)
        expected = finely_filled(outline_of(track)[index], FLAT.size_px)
        area, perimeter = track.silhouette[index, :2]
        assert abs(drawn - expected).sum() / perimeter < 0.08
        assert drawn.sum() == pytest.approx(area, rel=0.03)
        assert centre_of(drawn) == pytest.approx(centre_of(expected), abs=0.15)
        assert centre_of(drawn) == pytest.approx(track.centroid[index], abs=0.15)


def test_pixel_centres_are_whole_numbers():
    errors = []
    for seed in range(30):
        recording = simulate(STEADY, FLAT, duration_s=0.1, seed=seed)
        errors.append(centre_of(coverage(recording, 0)) - recording.truth.tracks[0].centroid[0])
    assert np.mean(errors, axis=0) == pytest.approx(0, abs=0.03)


def test_the_head_is_blunter_and_paler_than_the_tail():
    recording = simulate(STEADY, Rig(um_per_px=4, noise=0))
    track, image = recording.truth.tracks[0], recording.render(0)
    x, y = track.midline[0].round().astype(int).T
    assert (track.width[0, 1:5] > 1.3 * track.width[0, -2:-6:-1]).all()
    assert image[y[2:8], x[2:8]].mean() > image[y[-8:-2], x[-8:-2]].mean() + 10


def test_bodies_that_cross_add_up_and_are_flagged():
    still = replace(PARALYSED, amplitude_rad=0, wander=0)
    roles = [Role(strain=still, start_px=(160, 120), heading_rad=angle) for angle in (0, 1.5)]
    recording = Simulation(roles, FLAT, duration_s=0.1, seed=0)
    drawn = coverage(recording, 0)
    assert drawn[120, 160] > 1.3 * drawn[120, 180] == pytest.approx(1.3, abs=0.01)
    assert [track.flags[0] for track in recording.truth.tracks] == [Flag.TOUCHING] * 2


def test_contact_flags_match_a_naive_search():
    rig = Rig(size_px=(300, 300), fps=2)
    tracks = simulate(COILER, rig, worms=4, duration_s=60, keep_apart=False).truth.tracks
    gap, arc = contact_gap_px(rig), abs(np.arange(49) - np.arange(49)[:, None])

    def clearance(a, b):
        apart = np.linalg.norm(a.midline[:, :, None] - b.midline[:, None], axis=-1)
        return apart - (a.width[:, :, None] + b.width[:, None]) / 2

    for track in tracks:
        others = np.min([clearance(track, o) for o in tracks if o is not track], axis=(0, 2, 3))
        own = clearance(track, track)[:, arc > 12].min(axis=1)
        for flag, nearest in ((Flag.TOUCHING, others), (Flag.COILED, own)):
            flagged = track.flags & flag > 0
            assert 0 < flagged.mean() < 1
            assert flagged[nearest < gap - 0.01].all()
            assert not flagged[nearest > gap + 0.5].any()


def test_a_worm_that_leaves_is_flagged_as_it_goes():
    recording = simulate(STEADY, replace(FLAT, arena="open", border=0.1, fps=2), duration_s=30)
    track = recording.truth.tracks[0]
    shown = np.array([frame.image.sum() for frame in recording]) / (65535 * 0.5)
    shown /= track.silhouette[:, 0]
    assert track.flags[0] == 0
    assert track.flags[-1] == Flag.AT_EDGE | Flag.NOT_SEEN
    assert shown[track.flags == 0].min() > 0.97
    assert shown[track.flags & Flag.NOT_SEEN > 0].max() < 0.01


def test_frames_depend_only_on_seed_and_index():
    first, second, other = (simulate(rig=BUSY, worms=2, duration_s=1, seed=s) for s in (4, 4, 5))
    frames = list(first)
    assert [(f.index, f.time_s) for f in frames] == [(i, i / 25) for i in range(25)]
    for index in (24, 3, 11, 3):
        assert np.array_equal(second.render(index), frames[index].image)
    assert np.array_equal(first.sample(3), [frames[index].image for index in (0, 12, 24)])
    assert len(first.sample(99)) == first.expected_count == 25
    assert not np.array_equal(other.render(0), frames[0].image)


def test_the_plate_moves_by_the_view_offset():
    recording = simulate(rig=replace(FLAT, camera="drift", debris=1, blur_px=1), worms=0, seed=2)
    offset = recording.truth.view_offset
    places = np.array([centre_of(coverage(recording, index)) for index in range(0, 250, 25)])
    assert np.ptp(places, axis=0).max() > 3
    assert np.ptp(places + offset[::25], axis=0).max() < 0.05


def test_a_following_camera_keeps_its_worm_in_the_middle():
    recording = simulate(STEADY, Rig(size_px=(160, 160), camera="follow"), duration_s=30)
    assert abs(recording.truth.tracks[0].centroid - 79.5).max() < 10
    assert np.ptp(recording.truth.view_offset, axis=0).max() > 200


@pytest.mark.parametrize("arena", ["round", "square"])
def test_worms_stay_in_their_wells(arena):
    rig = Rig(arena=arena, wells=(2, 3), um_per_px=22, fps=1)
    truth = simulate(rig=rig, worms=8, duration_s=120).truth
    wells = {well.name: well.outline.astype(np.float32) for well in truth.wells}
    assert [track.well for track in truth.tracks] == [
        "A1",
        "A2",
        "A3",
        "B1",
        "B2",
        "B3",
        "A1",
        "A2",
    ]
    for track in truth.tracks:
        assert all(
            cv2.pointPolygonTest(wells[track.well], at, False) > 0 for at in track.centroid.tolist()
        )


def test_the_lawn_lies_inside_its_outline():
    recording = simulate(rig=replace(FLAT, lawn=0.5), worms=0)
    drawn = (coverage(recording, 0) > 0.2).sum()
    assert drawn == pytest.approx(cv2.contourArea(recording.truth.lawn.astype("f4")), rel=0.05)


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_levels_noise_and_pulse_are_as_asked(bits):
    rig = replace(FLAT, bits=bits, background=0.6, noise=0.02, pulse_s=(1, 2), pulse_gain=1.2)
    recording = simulate(rig=rig, worms=0, duration_s=3)
    assert recording.render(0).dtype == (np.uint8 if bits == 8 else np.uint16)
    before, lit, after = (recording.render(index) / (2**bits - 1) for index in (24, 25, 50))
    assert (before.mean(), lit.mean(), after.mean()) == pytest.approx((0.6, 0.72, 0.6), abs=0.002)
    assert before.std() == pytest.approx(0.02, rel=0.03)
    # Noise that repeated with a shift would pass for camera movement.
    spectra = [np.fft.rfft2(image - image.mean()) for image in (before, after)]
    assert np.fft.irfft2(spectra[0] * spectra[1].conj()).max() / before.size / before.var() < 0.03


def test_grooves_appear_behind_the_worm_and_not_before_it():
    recording = simulate(STEADY, replace(FLAT, tracks=0.3, arena="open"), duration_s=8)
    midline = recording.truth.tracks[0].midline
    for passed, before, after in ((60, None, 150), (110, 0, 199)):
        x, y = midline[passed, -9].round().astype(int)
        assert coverage(recording, after)[y, x] > 0.05
        assert before is None or coverage(recording, before)[y, x] == 0


def test_clock_runs_and_mask_keeps_only_the_worm():
    clocked = simulate(rig=replace(FLAT, clock=True), worms=0)
    rows, _ = np.nonzero(clocked.render(0) != clocked.render(30))
    assert 0 < rows.max() < 25
    masked = simulate(rig=Rig(masked=True))
    area = masked.truth.tracks[0].silhouette[0, 0]
    assert 2 * area < np.count_nonzero(masked.render(0)) < 8 * area


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: Strain(length_um=1.05), "length_um"),
        (lambda: Strain(width_um=500), "width_um"),
        (lambda: Strain(gait="fly"), "gait"),
        (lambda: PARALYSED.with_speed(100), "paralysed"),
        (lambda: Rig(fps=float("nan")), "fps"),
        (lambda: Rig(size_px=(0, 100)), "size_px"),
        (lambda: Rig(wells=(2, 2)), "round or square"),
        (lambda: Rig(bits=16, jpeg_quality=80), "8 bits"),
        (lambda: simulate(worms=-1), "worms"),
        (lambda: simulate([]), "strains"),
        (lambda: simulate(duration_s=0), "duration_s"),
        (lambda: simulate(seed=-1), "seed"),
        (lambda: simulate(script=[(1, "jump")]), "script"),
        (lambda: simulate(worms=1000, duration_s=3600), "fewer worms"),
    ],
)
def test_impossible_requests_are_refused_by_name(make, named):
    with pytest.raises(UndulaError, match=named):
        make()
