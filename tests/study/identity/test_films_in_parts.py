import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tifffile

import undula
from undula.io import open_frames
from undula.io.video.writer import write_video

track = partial(undula.track, output="out", jobs=1)


@pytest.fixture
def images(simulation, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("v").mkdir()
    return [frame.image for frame in simulation]


def write_parts(images, *names):
    for name, part in zip(names, np.array_split(images, len(names)), strict=True):
        write_video(Path(name), part, fps=10)
    return [*map(Path, names)]


def test_parts_are_read_as_the_whole_film(images):
    parts = write_parts(images, "v/a.mp4", "v/b.mp4", "v/c.mp4")
    frames = open_frames(parts)
    read = [*frames]
    assert [frame.index for frame in read] == [*range(40)]
    np.testing.assert_allclose([frame.time_s for frame in read], np.arange(40) / 10)
    np.testing.assert_array_equal(read[14].image, next(iter(open_frames(parts[1]))).image)
    for leapt, frame in zip(frames.starting_at(20), read[20:], strict=True):
        assert (leapt.index, leapt.time_s) == (frame.index, pytest.approx(frame.time_s))
        np.testing.assert_array_equal(leapt.image, frame.image)
    assert (frames.seekable_count, len(frames.sample(9))) == (40, 9)


def test_files_of_different_rates_or_sizes_are_not_one_film(images):
    (first,) = write_parts(images[:5], "v/a.mp4")
    write_video(Path("v/fast.mp4"), images[:5], fps=20)
    write_video(Path("v/small.mp4"), [image[:64] for image in images[:5]], fps=10)
    for name, cause in (("v/fast.mp4", "20 frames a second"), ("v/small.mp4", "differ in size")):
        with pytest.raises(undula.InputError, match=cause):
            [*open_frames([first, Path(name)])]


def test_a_film_in_named_parts_is_one_recording_as_it_grows(images):
    *_, last = write_parts(images, "v/N2_part1.mp4", "v/N2_part2.mp4", "v/N2_part3.mp4")
    shutil.move(last, "later.mp4")
    assert track("v/N2_part2.mp4").counts()["frames"] == 27
    shutil.move("later.mp4", last)
    results = track("v")
    assert [each.id for each in results.recordings] == ["N2"]
    assert [len(each) for each in results.tracking().tracks] == [40]


def test_numbered_parts_are_pointed_out_and_the_sheet_joins_them(images, caplog):
    write_parts(images, "v/w_000.mp4", "v/w_001.mp4")
    assert len(track("v").recordings) == 2
    assert "as in the parts of one video: w_000 + w_001" in caplog.text
    caplog.clear()
    Path("s.csv").write_text("file,recording,part,strain\nv/w_001.mp4,w,2,N2\nv/w_000.mp4,w,1,N2\n")
    for _ in range(2):
        results = track("v", sheet="s.csv")
        assert [each.labels["strain"] for each in results.recordings] == ["N2"]
        assert [len(each) for each in results.tracking().tracks] == [40]
    assert "parts of one video" not in caplog.text


def test_numbered_parts_count_once_unless_the_sheet_gives_them_plates(images):
    files = write_parts(images, "v/a_0.mp4", "v/a_1.mp4")
    files += write_parts([image[::-1] for image in images], "v/b_0.mp4", "v/b_1.mp4")
    for column, replicates in (("replicate", 1), ("plate", 2)):
        rows = (f"{file},{file.stem[0]},{file.stem}\n" for file in files)
        Path("s.csv").write_text(f"file,strain,{column}\n{''.join(rows)}")
        results = undula.run(
            "v", "out", sheet="s.csv", control="a", jobs=1, feature_set="tierpsy_8"
        )
        assert results.features["same_worms_as"].tolist() == ["a_0", "a_0", "b_0", "b_0"]
        assert results.table("hits").loc[0, ["n", "n_control"]].tolist() == [replicates] * 2
    assert undula.compare("out", jobs=1, ignore=["plate", "same_worms_as"]).hits["n"][0] == 2


def test_lone_worms_that_are_held_in_one_place_stay_replicates(images):
    for name, level in (("a", 0), ("b", 1), ("c", 2)):
        write_parts([images[0] - np.uint8(level)] * 10, f"v/{name}.mp4")
    results = undula.run("v", "out", jobs=1, feature_set="tierpsy_8")
    assert [len(results.tracking(name).tracks) for name in "abc"] == [1, 1, 1]
    assert "same_worms_as" not in results.features


def test_a_film_that_was_converted_is_pointed_out(images, clip, caplog):
    shutil.copy(clip, "v/a.avi")
    write_parts(images, "v/converted.mp4")
    write_parts([image[::-1] for image in images], "v/other.mp4")
    track("v")
    assert "converted or saved again: a and converted." in caplog.text
    assert "parts of one video" not in caplog.text


def test_rows_that_differ_keep_named_parts_apart(film):
    film("v/w_part1.tif", 1)
    film("v/w_part2.tif", 2)
    Path("s.csv").write_text("file,strain\nv/w_part1.tif,N2\nv/w_part2.tif,X\n")
    assert [each.labels["strain"] for each in track(sheet="s.csv").recordings] == ["N2", "X"]


def test_a_split_stack_has_the_times_that_its_first_file_lists(images):
    planes = "".join(f'<Plane DeltaT="{at * 200 / 3:.1f}" DeltaTUnit="ms"/>' for at in range(40))
    pixels = f'<Pixels SizeT="40" SizeC="1" SizeZ="1">{planes}</Pixels>'
    ome = f'<?xml version="1.0"?><OME><Image>{pixels}</Image></OME>'
    files = [Path("v/w_MMStack.ome.tif"), Path("v/w_MMStack_1.ome.tif")]
    for file, part in zip(files, (images[:25], images[25:]), strict=True):
        tifffile.imwrite(file, np.array(part), description=ome, metadata=None, ome=False)
    frames = open_frames(files)
    assert frames.fps == 15
    np.testing.assert_allclose([frame.time_s for frame in frames], np.arange(40) / 15)
