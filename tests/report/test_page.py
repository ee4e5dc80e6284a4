import base64
from dataclasses import replace

import cv2
import numpy as np
import pytest

from undula.features import measure
from undula.model.series import TimeSeries
from undula.model.track import POINTS, Flag, Track
from undula.model.tracking import Region, Tracking
from undula.report import RecordingPage
from undula.simulate import STEADY, Rig, simulate


def unpack(text, dtype="<f4"):
    return np.frombuffer(base64.b64decode(text), dtype)


def decode(picture):
    return cv2.imdecode(unpack(picture["jpeg"], np.uint8), cv2.IMREAD_GRAYSCALE)


def bends(kymograph):
    levels = unpack(kymograph["levels"], "i1").reshape(len(kymograph["body"]), -1)
    return np.where(levels == kymograph["missing"], np.nan, levels * kymograph["step"])


def test_counts_and_medians(plates):
    tracking = plates.tracking(worms=3, frames=100)
    plates.lose(tracking.tracks[0], slice(0, 10), Flag.TOUCHING | Flag.COILED)
    plates.lose(tracking.tracks[1], slice(20, 25), Flag.NOT_SEEN)
    tracking.tracks[2].flags[:4] = Flag.TOUCHING

    page = plates.page(tracking, um_per_px=10)

    assert (page.worms, page.tracks, page.worm_frames, page.midlines) == (3, 3, 300, 285)
    assert (page.length, page.speed, page.unit) == (600, 110, "um")
    assert page.duration_s == pytest.approx(4)
    assert page.flags["TOUCHING"] == [14, 4]
    assert page.flags["COILED"] == [10, 0]
    assert {name: count for name, count in page.outcomes.items() if count} == {
        "COILED": 10,
        "NOT_SEEN": 5,
    }


def test_a_simulated_crawler_shows_its_length_speed_and_forward_waves(plates):
    video = simulate(STEADY, Rig(size_px=(1200, 1200)), worms=2, duration_s=8, seed=1)
    series = measure(video.truth.on_plate(video.um_per_px), fps=video.fps)

    page = plates.page(video.truth, um_per_px=video.um_per_px, series=series)

    assert page.length == pytest.approx(STEADY.length_um, rel=0.1)
    assert page.speed == pytest.approx(STEADY.speed_um_s, rel=0.2)
    along_body, along_time = np.gradient(bends(page.figures["worms"][0]["kymograph"]))
    assert np.corrcoef(along_body.ravel(), along_time.ravel())[0, 1] < -0.5


def test_one_worm_in_several_tracks_is_one_worm(plates):
    tracks = [plates.track(id, 10, start=20 * id) for id in range(6)]
    page = plates.page(Tracking(tracks=tracks, time_s=np.arange(120) / 25))
    assert (page.worms, page.tracks) == (1, 6)


def test_a_page_survives_json(plates):
    page = plates.page(labels={"strain": "Å\udcff"}, stimuli=((1, 2),))
    assert RecordingPage.from_json(page.to_json().encode("ascii")) == page


@pytest.mark.parametrize("scale", [1.0, 0.5])
def test_close_ups_show_the_worm_under_its_midline(plates, scale):
    page = plates.page(plates.tracking(worms=8, size=(2048, 2048), scale=scale))
    frame = page.figures["frames"][1]
    assert frame["box"] == [-0.5, -0.5, 2048, 2048]
    assert max(decode(frame).shape) <= 900
    assert len(frame["close_ups"]) == 8
    for close_up in frame["close_ups"]:
        image, (left, top, width, _) = decode(close_up), close_up["box"]
        line = np.reshape(close_up["worm"]["line"], (-1, 2))
        rows, columns = np.nonzero(image < 130)
        centre = (np.array([columns.mean(), rows.mean()]) + 0.5) * width / image.shape[1]
        assert np.add(centre, (left, top)) == pytest.approx(line.mean(axis=0), abs=0.6)


def test_close_ups_keep_room_for_flagged_worms(plates):
    tracking = plates.tracking(worms=28)
    plates.lose(tracking.tracks[13], slice(None), Flag.COILED)
    tracking.tracks[14].flags[:] = Flag.TOUCHING | Flag.AT_EDGE
    close_ups = plates.page(tracking).figures["frames"][0]["close_ups"]
    assert len(close_ups) == 12
    assert [(one["worm"]["id"], one["worm"]["kind"], one["flags"]) for one in close_ups[-2:]] == [
        (13, "no_midline", "coiled"),
        (14, "flagged", "touching, at edge"),
    ]


def test_a_worm_outside_the_snapshot_is_no_error(plates):
    tracking = plates.tracking(worms=4, size=(40, 30))
    assert len(plates.page(tracking).figures["frames"][0]["close_ups"]) == 4


def test_paths_and_regions_are_in_plate_coordinates(plates):
    square = np.array([[0, 0], [100, 0], [100, 100], [0, 100]], float)
    offset = np.arange(100)[:, None] * [3.0, -1.0]
    tracking = replace(plates.tracking(worms=1), view_offset=offset, wells=[Region("A1", square)])

    figures = plates.page(tracking, um_per_px=10).figures

    drawn = np.column_stack([unpack(figures["paths"][axis]) for axis in "xy"])
    assert drawn == pytest.approx((tracking.tracks[0].centroid + offset) * 10, abs=0.01)
    assert figures["paths"]["regions"][0]["outline"] == (square * 10).ravel().tolist()
    assert figures["regions"][0]["outline"] == square.ravel().tolist()


def test_imported_micrometres_are_not_scaled_again(plates):
    track = replace(plates.track(0, 50), unit="um", space="plate")
    page = plates.page(Tracking(tracks=[track], time_s=track.time_s), um_per_px=10)
    assert page.unit == "um"
    assert unpack(page.figures["paths"]["x"]) == pytest.approx(track.centroid[:, 0])


def test_pooled_speed_matches_plain_quartiles(plates):
    random = np.random.default_rng(0)
    table = np.full((9, 200), np.nan)
    series = []
    for id in range(9):
        tick = np.arange(10 * id + 5, 10 * id + 105)
        table[id, tick] = np.where(random.random(100) < 0.9, random.normal(0, 50, 100), np.nan)
        columns = {"speed": table[id, tick]}
        series.append(TimeSeries(track=id, tick=tick, time_s=tick / 25, columns=columns, unit="px"))

    speed = plates.page(series=series).figures["speed"]

    known = [np.abs(column[np.isfinite(column)]) for column in table.T[5:185]]
    for name, share in {"low": 25, "median": 50, "high": 75}.items():
        expected = [np.percentile(values, share) if len(values) else np.nan for values in known]
        assert unpack(speed[name]) == pytest.approx(expected, rel=1e-5, nan_ok=True)
    assert unpack(speed["time_s"]) == pytest.approx(np.arange(5, 185) / 25)


@pytest.mark.parametrize("turn", [np.pi, -2 * np.pi])
def test_kymograph_of_an_arc_is_its_turning_angle(plates, turn):
    track = plates.track(0, 10)
    angle = np.linspace(0, turn, POINTS)
    track.midline[:] = 30 * np.column_stack([np.cos(angle), np.sin(angle)])
    plates.lose(track, slice(3, 4), Flag.POOR_FIT)

    page = plates.page(Tracking(tracks=[track], time_s=track.time_s))

    values = bends(page.figures["worms"][0]["kymograph"])
    assert np.isnan(values[:, 3]).all()
    assert np.delete(values, 3, axis=1) == pytest.approx(turn, abs=0.1)


def test_an_hour_keeps_its_undulation_and_a_small_page(plates):
    track = plates.track(0, 90_000)
    plates.lose(track, slice(0, 50_000), Flag.COILED)

    page = plates.page(Tracking(tracks=[track], time_s=track.time_s))

    kymograph = page.figures["worms"][0]["kymograph"]
    time_s, midbody = unpack(kymograph["x"]), bends(kymograph)[10]
    assert time_s[0] == 2000
    peak = np.abs(np.fft.rfft(midbody)).argmax()
    assert np.fft.rfftfreq(len(time_s), np.diff(time_s).mean())[peak] == pytest.approx(
        0.5, abs=0.03
    )
    assert len(page.to_json()) < 120_000


def test_thousands_of_tracks_on_noisy_frames_keep_a_bounded_page(plates):
    random = np.random.default_rng(0)
    tracks = [plates.track(id, 3, origin=random.uniform(0, 1024, 2)) for id in range(3000)]
    noise = random.integers(0, 256, (1024, 1024), np.uint8)
    snapshots = [plates.snapshot(noise, frame) for frame in range(3)]

    page = plates.page(Tracking(tracks=tracks, time_s=np.arange(3) / 25, snapshots=snapshots))

    assert (page.worms, page.figures["frames"][0]["count"]) == (3000, 3000)
    assert len(page.to_json()) < 1_200_000


def test_without_a_frame_rate_the_kymograph_counts_frames(plates):
    page = plates.page(plates.tracking(fps=None))
    assert (page.duration_s, page.speed, page.figures["speed"]) == (None, None, None)
    kymograph = page.figures["worms"][0]["kymograph"]
    assert not kymograph["timed"]
    assert unpack(kymograph["x"]).tolist() == list(range(100))


def test_centroids_alone_use_the_centroid_speed(plates):
    track = Track.blank(0, np.arange(50), np.arange(50) / 10)
    track.centroid[:] = np.arange(50)[:, None]
    tracking = Tracking(tracks=[track], time_s=track.time_s)
    (series,) = plates.series(tracking)
    assert plates.page(tracking, series=[series]).speed is None

    series.columns["centroid_speed"] = np.full(50, 14.0)
    page = plates.page(tracking, series=[series])
    assert (page.speed, page.speed_column, page.length) == (14, "centroid_speed", None)
    assert page.figures["worms"][0]["kymograph"] is None
