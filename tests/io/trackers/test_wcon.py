import base64
import json
import math
import zipfile

import numpy as np
import pytest

import undula
from undula.io.discovery import find_sources
from undula.io.trackers.wcon.records import parse_unit, read_wcon

UNITS = {"t": "s", "x": "mm", "y": "mm"}


@pytest.fixture
def spec(data):
    return data / "tracks/wcon/spec_tests"


def write(path, data=(), units=UNITS, **more):
    path.write_text(json.dumps({"units": units, "data": data, **more}))
    return path


def point(t):
    return {"id": "1", "t": [t], "x": [t], "y": [0]}


def test_every_file_of_the_specification_reads(spec):
    paths = sorted(spec.rglob("*.wcon*"))
    assert len(paths) > 120
    for path in paths:
        wcon, file = read_wcon(path), undula.read_tracks(path)
        assert len(file.tracks) == len(set(wcon.id)), path
        assert all(track.unit == "um" for track in file.tracks)


@pytest.mark.parametrize(
    ("folder", "value", "expected"),
    [
        ("length", lambda wcon: wcon.spine[0][0], [304.8, -304.8]),
        ("time", lambda wcon: wcon.t[0], 172800),
        ("si", lambda wcon: wcon.t[0], 3),
    ],
)
def test_units_of_the_specification(spec, folder, value, expected):
    for path in (spec / "units" / folder).iterdir():
        np.testing.assert_allclose(value(read_wcon(path)), expected, err_msg=path.name)


def test_origins_shift_spines_and_centroids(spec):
    files = [read_wcon(path) for path in spec.glob("offset_*.wcon")]
    assert len(files) == 4
    for wcon in files:
        np.testing.assert_allclose(wcon.spine[0], [[6.5, 8.3], [7, 8], [7.5, 7.6]])
        np.testing.assert_allclose(wcon.spine[2], [[6.6, 6.2], [7.5, 5.5]])
    both = read_wcon(spec / "offset_and_centroid.wcon")
    np.testing.assert_allclose(both.centroid, [[7, 8], [7, 6], [7.1, 5.9]])


def test_a_flat_list_is_a_point_per_time(spec):
    (track,) = undula.read_tracks(spec / "data/two-times-arrayed-bare-xy.wcon").tracks
    np.testing.assert_allclose(track.centroid, [[2000, 1700], [2100, 1600]])
    assert not track.has_midline.any()
    assert track.flags.all()


def test_heads_and_ventral_sides(spec, tmp_path):
    def read(name):
        return undula.read_tracks(spec / f"data/spine-{name}.wcon")

    np.testing.assert_allclose(read("head-left").tracks[0].midline[0, 0], [1600, 1100])
    np.testing.assert_allclose(read("head-right").tracks[0].midline[0, 0], [2400, 2300])
    assert "does not say which end is the head" in read("head-unknown").notes[0]
    sides = [read(f"ventral-{name}").ventral_side for name in ("cw", "ccw", "unknown")]
    assert sides == ["clockwise", "anticlockwise", "unknown"]
    record = {"id": "1", "t": [0], "x": [[0, 1]], "y": [[0, 0]], "head": "R", "ventral": "CW"}
    assert undula.read_tracks(write(tmp_path / "a.wcon", record)).ventral_side == "anticlockwise"


def test_walks_and_perimeters(spec):
    walk, points = (read_wcon(spec / f"data/{n}.wcon") for n in ("pixelwalk", "perimeter"))
    # By the specification's steps, this file's walk is its perimeter turned by 180 degrees.
    turned = 2 * walk.perimeter[0][0] - walk.perimeter[0]
    apart = np.linalg.norm(points.perimeter[0][:, None] - turned, axis=2)
    assert np.isnan(undula.read_tracks(spec / "data/pixelwalk.wcon").tracks[0].width).all()
    assert apart.min(axis=1).max() < 0.101  # one step
    (track,) = undula.read_tracks(spec / "data/perimeter.wcon").tracks
    np.testing.assert_allclose(track.outline[0, :, -1], [[2400, 2300]] * 2, atol=0.01)
    assert 150 < track.width[0, 24] < 300


def test_a_walk_around_a_spine_gives_its_width(tmp_path):
    steps = np.array([1] * 20 + [3] * 4 + [0] * 20 + [2] * 4).reshape(-1, 4)
    packed = base64.b64encode((steps @ [1, 4, 16, 64]).astype(np.uint8).tobytes()).decode()
    walk = {"px": [0, -0.1, 0.05], "n": 48, "4": packed}
    record = {"id": "1", "t": [0], "x": [[0, 1]], "y": [[0, 0]], "walk": [walk]}
    (track,) = undula.read_tracks(write(tmp_path / "a.wcon", record, UNITS | {"px": "mm"})).tracks
    np.testing.assert_allclose(track.width[0, 8:-8], 200, rtol=1e-4)


def test_a_database_export_keeps_its_rate_side_and_outline(data):
    file = undula.read_tracks(data / "tracks/wcon/owmd_example.wcon")
    (track,) = file.tracks
    assert (file.fps, file.ventral_side) == (pytest.approx(25.514, abs=0.01), "clockwise")
    assert np.ptp(np.diff(track.time_s)) < 1e-9
    assert 50 < np.nanmedian(track.width[:, 24]) < 120
    ends = track.outline[track.has_midline][:, :, [0, -1]]
    assert np.abs(ends - track.midline[track.has_midline][:, None, [0, -1]]).max() < 15


def test_an_unknown_head_is_the_end_that_leads(tmp_path, crawl):
    truth = crawl()
    given = truth[:, ::-1].copy()
    given[20:30] = truth[20:30]
    record = {
        "id": "a",
        "t": list(range(60)),
        "x": given[..., 0].tolist(),
        "y": given[..., 1].tolist(),
    }
    units = {"t": "frames", "x": "pixels", "y": "pixels"}
    file = undula.read_tracks(write(tmp_path / "a.wcon", [record], units))
    np.testing.assert_allclose(file.tracks[0].midline, truth, atol=1e-3)
    assert (file.fps, file.tracks[0].unit) == (None, "px")
    assert "mostly leads" in file.notes[-1]


def test_chunks_are_one_recording_from_any_of_them(tmp_path):
    for place in range(3):
        files = {"current": f"a{place}.wcon", "prev": f"a{place - 1}.wcon" if place else None}
        files["next"] = [f"a{place + 1}.wcon"] if place < 2 else []
        write(tmp_path / f"a{place}.wcon", point(place), files=files)
    assert undula.read_tracks(tmp_path / "a1.wcon").tracks[0].time_s.tolist() == [0, 1, 2]
    for inputs in ([tmp_path], [tmp_path / "a2.wcon", tmp_path / "a1.wcon"]):
        (source,) = find_sources(inputs).sources
        assert (source.files[0].name, len(source.companions)) == ("a0.wcon", 2)


@pytest.mark.parametrize(
    ("link", "cause"),
    [
        ("a.wcon", "form a loop"),
        ("b.wcon", "form a loop"),
        ("../b.wcon", "not a file in its own folder"),
        ("C:\\b.wcon", "not a file in its own folder"),
        ("c.wcon", "'c.wcon' is missing"),
    ],
)
def test_bad_chains_are_refused(tmp_path, link, cause):
    write(tmp_path / "b.wcon", point(1), files={"current": "b.wcon", "next": "a.wcon"})
    path = write(tmp_path / "a.wcon", point(0), files={"current": "a.wcon", "next": link})
    with pytest.raises(undula.InputError, match=cause):
        undula.read_tracks(path)


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({}, "holds no .wcon"),
        ({"a.wcon": b" " * 70_000_000}, "unpacks to 70,000,000 bytes"),
        (
            dict.fromkeys(["a.wcon", "b.wcon"], json.dumps({"units": UNITS, "data": []})),
            "not linked",
        ),
    ],
    ids=["empty", "bomb", "unlinked"],
)
def test_bad_archives_are_refused(tmp_path, members, cause):
    with zipfile.ZipFile(tmp_path / "a.wcon.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    with pytest.raises(undula.InputError, match=cause):
        undula.read_tracks(tmp_path / "a.wcon.zip")


@pytest.mark.parametrize(
    ("record", "units", "cause"),
    [
        (point(0) | {"x": [1, 2]}, UNITS, "1 times but 2 of x"),
        (point(0) | {"x": [[1, 2]]}, UNITS, "differ in length"),
        (point(0) | {"x": [math.nan]}, UNITS, "must be null"),
        (point(0) | {"ox": [1]}, UNITS, "only one of ox and oy"),
        (point(0) | {"t": [None]}, UNITS, "times is null"),
        ({"id": "1"}, UNITS, "lacks id, t, x or y"),
        (point(0), UNITS | {"x": "s"}, "which is no length"),
        (point(0), UNITS | {"y": "pixels"}, "which is no length"),
        (point(5e7), UNITS | {"t": "frames"}, "not a frame number"),
    ],
)
def test_invalid_content_is_named(tmp_path, record, units, cause):
    with pytest.raises(undula.InputError, match=cause):
        undula.read_tracks(write(tmp_path / "a.wcon", [record], units))


def test_unit_expressions():
    assert parse_unit("0.04*s").factor == 0.04
    assert parse_unit("1/cm^2").factor == pytest.approx(0.01)
    assert parse_unit("µm") == parse_unit("μm") == parse_unit("um")
    assert parse_unit("Mm").factor == 1e9
    assert [parse_unit(text) for text in ("msecond", "millis", "s/0", "nan")] == [None] * 4
