import numpy as np
import tifffile

from undula.io.discovery import find_sources
from undula.io.stored.results_folder import ResultsFolder, Settings


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def found(folder, *inputs, **options):
    sources = find_sources(inputs or [folder], **options).sources
    return {each.files[0].relative_to(folder).as_posix(): len(each.files) for each in sources}


def test_a_folder_is_read_with_its_subfolders_and_says_how(tmp_path):
    make(tmp_path, "b.MP4", "._b.MP4", "notes.txt", "day 2/b.avi", ".git/c.mp4", "old/overlay.mp4")
    make(tmp_path, *(f"film/f{number}.png" for number in (9, 10, 11)), "film/plate.png")
    ResultsFolder(tmp_path / "old").write_settings(Settings())
    assert found(tmp_path) == {"b.MP4": 1, "day 2/b.avi": 1, "film/f9.png": 3, "film/plate.png": 1}
    summary, sequence = find_sources([tmp_path]).notes
    assert "2 videos, 1 image sequence, 1 single image; skipped 1 other file (.txt)" in summary
    assert "f9.png to f11.png" in sequence


def test_stills_takes_each_image_alone(tmp_path):
    make(tmp_path, "A01.png", "A02.png")
    assert found(tmp_path, stills=True) == {"A01.png": 1, "A02.png": 1}


def test_the_counter_is_told_from_other_numbers(tmp_path):
    make(tmp_path / "a", *(f"p{plate}_{at}.png" for plate in range(12) for at in range(5)))
    make(tmp_path / "b", *(f"t{at}_c{channel}.png" for at in range(9) for channel in (1, 2)))
    assert found(tmp_path / "a") == {f"p{plate}_0.png": 5 for plate in range(12)}
    assert found(tmp_path / "b") == {"t0_c1.png": 9, "t0_c2.png": 9}


def test_images_named_by_counter_and_time_are_one_sequence(tmp_path):
    make(tmp_path, *(f"f{at}_{1000 + 33 * at}ms.png" for at in range(8)))
    assert found(tmp_path) == {"f0_1000ms.png": 8}


def test_numbered_stacks_are_recordings_and_numbered_pages_are_frames(tmp_path):
    for number in (1, 2):
        tifffile.imwrite(tmp_path / f"stack{number}.tif", np.zeros((5, 8, 8), np.uint8))
        tifffile.imwrite(tmp_path / f"page{number}.tif", np.zeros((8, 8), np.uint8))
    assert found(tmp_path) == {"page1.tif": 2, "stack1.tif": 1, "stack2.tif": 1}


def test_a_file_reached_twice_is_one_recording(tmp_path):
    make(tmp_path, "a.mp4", "._a.mp4")
    inputs = tmp_path, tmp_path / "a.mp4", tmp_path / "*.mp4", tmp_path / "._a.mp4"
    assert len(find_sources(inputs).sources) == 1


def test_inputs_without_recordings_are_errors(tmp_path):
    make(tmp_path, "scan.oir")
    empty, absent = find_sources([tmp_path, tmp_path / "absent.mp4"]).errors
    assert "no videos, images or tracks; skipped 1 other file (.oir)" in empty.cause
    assert "no such file" in absent.cause


def test_a_video_stands_for_its_tracks_but_a_picture_does_not(tmp_path):
    make(tmp_path, "a.mp4", "a.log.csv", "aDLC_resnet50_xshuffle1_9_labeled.mp4", "b.png")
    for name in ("aDLC_resnet50_xshuffle1_9.csv", "b.csv"):
        (tmp_path / name).write_text("scorer,DLC,DLC,DLC\n")
    assert found(tmp_path) == {"a.mp4": 1, "b.csv": 1, "b.png": 1}
    assert found(tmp_path, tmp_path / "a.*") == {"a.mp4": 1}


def test_a_workbook_is_pointed_to_the_sheet_option(tmp_path):
    make(tmp_path, "study.xlsx")
    (error,) = find_sources([tmp_path / "study.xlsx"]).errors
    assert "--sheet" in error.remedy
