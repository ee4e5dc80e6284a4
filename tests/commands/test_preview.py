import os
from dataclasses import asdict
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pytest
from playwright.sync_api import expect

import undula
from undula.cli import main
from undula.commands import preview
from undula.io.readers import frames_near
from undula.io.video.video_file import Video


@pytest.fixture
def short_clips(monkeypatch):
    monkeypatch.setattr(preview, "_CLIP_FRAMES", (10, 10))


def counting_video(path, count, **options):
    """Write H.264 in which each frame shows its index as a row of ten bits."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"bf": "2", "g": "50"} | options)
        stream.codec_context.width, stream.codec_context.height = 160, 16
        for index in range(count):
            bits = (index >> np.arange(10) & 1).astype(np.uint8) * 255
            image = np.tile(bits.repeat(16), (16, 1))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        container.mux(stream.encode())
    return undula.open_frames(path)


def shown_index(frame):
    return int((frame.image[8, 8::16] > 128) @ 2 ** np.arange(10))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".ts"])
def test_a_late_frame_is_reached_without_listing_the_video(tmp_path, monkeypatch, suffix):
    frames = counting_video(tmp_path / f"a{suffix}", 1000)
    monkeypatch.setattr(Video, "_timeline", property(lambda _: pytest.fail("it was scanned")))
    reached = list(islice(frames_near(frames, 920), 5))
    assert abs(shown_index(reached[0]) - 920) <= 50
    assert np.diff([*map(shown_index, reached)]).tolist() == [1] * 4
    assert all(abs(frame.index - shown_index(frame)) <= 2 for frame in reached)


@pytest.mark.parametrize("name", ["one_keyframe.mp4", "bare.h264"])
def test_a_frame_that_is_slow_to_reach_gives_way_to_an_earlier_one(tmp_path, name):
    frames = counting_video(tmp_path / name, 1000, g="2000", sc_threshold="0")
    frame = next(frames_near(frames, 920))
    assert frame.index == shown_index(frame) == 300


@pytest.mark.parametrize("given", [{}, {"threshold": 0.4, "worm_length_px": 70}])
def test_it_infers_what_the_run_infers_and_writes_nothing(place, short_clips, given):
    place("a.avi")
    options = {"um_per_px": 14, "fps": 20, "jobs": 1} | given
    seen = undula.preview(".", **options).recordings["a"]
    assert [*Path().iterdir()] == [Path("a.avi")]
    results = undula.run("a.avi", "out", **options)
    assert seen.page.scene == asdict(results.tracking().scene)
    assert seen.page.calibration == asdict(results.recording().calibration)
    assert seen.in_view == [len(results.tracking().tracks)] * 3
    shown = [(each["frame"], each["time_s"]) for each in seen.page.figures["frames"]]
    assert shown == [(3, 0.15), (18, 0.9), (33, 1.65)]
    assert ("(given)" in dict(seen.facts())["Threshold"]) == bool(given)


def test_a_batch_is_sampled_and_estimated_as_a_whole(place):
    place("a.avi", "b.avi", "c.avi")
    Path("sheet.csv").write_text("file,um_per_px\na.avi,1\nb.avi,14\nc.avi,14\n")
    seen = undula.preview(sheet="sheet.csv", count=2, jobs=1)
    assert list(seen.recordings) == ["a", "c"]
    assert "1 µm per pixel, from the study sheet" in repr(seen)
    assert "Check --um-per-px" in " ".join(seen.recordings["a"].all_warnings())
    assert not seen.recordings["c"].all_warnings()
    assert "All 3 recordings will take about" in seen.notes[-1]


def test_a_video_without_worms_says_so(tmp_path):
    counting_video(tmp_path / "a.mp4", 400)
    assert "No worm was found" in repr(undula.preview(tmp_path / "a.mp4", jobs=1))


def test_the_command_shows_the_good_and_names_the_bad(place, short_clips, capsys, tab):
    place("a&lt;b.avi")
    Path("bad.mp4").write_bytes(b"not a video")
    with pytest.raises(SystemExit, match="1"):
        main(["preview", ".", "--jobs", "1"])
    printed = capsys.readouterr()
    assert "bad.mp4" in printed.err and "darker than the background" in printed.err
    assert len(os.listdir()) == 2  # noqa: PTH208
    page = Path(printed.out.removeprefix("Preview: ").strip())
    tab.goto(page.as_uri())
    assert tab.locator("h2").inner_text().startswith("a&lt;b")
    assert all(view.locator(".midline, .flagged").count() for view in tab.locator(".view").all())
    assert tab.locator(".view").count() == 3
    page.unlink()
    page.parent.rmdir()


def test_damage_is_named_whether_or_not_the_file_is_sampled(place, short_clips):
    place("a.avi", "b.avi", "d.avi", "e.avi")
    Path("c.avi").touch()
    for name, part in ("a.avi", 2), ("d.avi", 3):
        os.truncate(name, Path(name).stat().st_size // part)
    seen = undula.preview(".", count=2, jobs=1)
    assert list(seen.recordings) == ["a", "e"]
    causes = {Path(error.source).name: error.cause for error in seen.failures}
    assert sorted(causes) == ["a.avi", "c.avi", "d.avi"] and "cut short" in causes["d.avi"]
    assert dict(seen.recordings["a"].facts())["Frames"].startswith("not all of the stated 40")
    assert "cut short" in seen.recordings["a"].all_warnings()[0]


def test_a_notebook_shows_the_page(place, tab):
    place("a.avi")
    tab.set_content(undula.preview("a.avi", jobs=1)._repr_html_())
    expect(tab.frame_locator("iframe").locator(".view svg")).to_have_count(3)


def test_only_an_earlier_preview_is_replaced(place):
    place("a.avi")
    seen = undula.preview("a.avi", jobs=1)
    assert seen.save("look") == seen.save("look") == Path("look/preview.html")
    Path("mine.html").write_text("mine")
    for name in ("mine.html", "a.avi"):
        with pytest.raises(undula.InputError):
            seen.save(name)
    assert Path("mine.html").read_text() == "mine"
