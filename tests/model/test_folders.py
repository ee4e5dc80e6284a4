from pathlib import PurePosixPath, PureWindowsPath

import pytest

from undula.model.folders import can_write_in, without_length_limit


def test_a_folder_is_tried_and_left_as_it_was(tmp_path):
    assert can_write_in(tmp_path) and not any(tmp_path.iterdir())
    (tmp_path / "file").touch()
    assert not can_write_in(tmp_path / "file") and not can_write_in(tmp_path / "absent")


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        (PureWindowsPath("C:/Users/Ann"), r"\\?\C:\Users\Ann"),
        (PureWindowsPath(r"\\?\C:\Users\Ann"), r"\\?\C:\Users\Ann"),
        (PureWindowsPath(r"\\server\lab\Ann"), r"\\server\lab\Ann"),
        (PurePosixPath("/home/ann"), "/home/ann"),
    ],
)
def test_only_a_path_on_a_windows_drive_gets_the_prefix_of_long_paths(folder, expected):
    assert str(without_length_limit(folder)) == expected
