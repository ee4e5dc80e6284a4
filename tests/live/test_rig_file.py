import re
from pathlib import Path

import pytest

from undula import InputError
from undula.live import Geometry, drivers, read_rig
from undula.live.rig_file import write_calibration

PAGE = (Path(__file__).parents[2] / "docs" / "live-rigs.md").read_text("utf-8")
RIG = """
[camera]
driver = "opencv"
[stage]
driver = "grbl"
port = "COM3"
[limits]
x_um = [-1000, 1000]
y_um = [0, 2000.5]
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "rig.toml").write_text(text, encoding)
    return read_rig(tmp_path / "rig.toml", duration_s=1)


def test_every_example_in_the_docs_is_a_rig_and_every_driver_has_one(tmp_path):
    (tmp_path / "scope.cfg").touch()
    rigs = [read(tmp_path, text) for text in re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)]
    used = {type(device).__name__ for rig in rigs for device in (rig.camera, rig.stage, rig.light)}
    assert used >= set(drivers.__all__) - {"MicroManager"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_letter_case_and_encoding_do_not_matter(tmp_path, encoding):
    text = "# in µm\n" + RIG.replace("[stage]", "[Stage]").replace("grbl", "GRBL")
    rig = read(tmp_path, text.replace("port", "Port"), encoding)
    assert (rig.stage.port, rig.limits.y_um, rig.calibration) == ("COM3", (0, 2000.5), None)


def test_a_saved_calibration_is_used_unless_the_file_has_its_own(tmp_path):
    saved = Geometry(um_per_px=3.5, mirrored=True, backlash_um=(1.0, 2.0))
    write_calibration(tmp_path / "rig.toml", saved)
    assert read(tmp_path, RIG).calibration == saved
    assert read(tmp_path, RIG + "[calibration]\num_per_px = 2").calibration.um_per_px == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[limits]", "[control]", "no [limits]"),
        ("[limits]", "[limit]", "nearest are 'limits'"),
        ("y_um = [0, 2000.5]", "", "[limits] lacks y_um. Give two numbers"),
        ("[-1000, 1000]", "[1000, -1000]", "lower limit first"),
        ("[-1000, 1000]", "[-inf, inf]", "lower limit first"),
        ("[-1000, 1000]", "[-10, 10]", "not millimetres"),
        ("2000.5", "2000,5", "two numbers"),
        ('"grbl"', '"prior"', '"mp285" or "grbl"'),
        ('"grbl"', '"zaber"', "lacks um_per_step"),
        ('"COM3"', "3", "Give text in quotes"),
        ('"COM3"', "COM3", "not TOML"),
        ('"COM3"', '"COM3"\nspeed = 3', "no setting speed. It has port, baud, speed_um_s"),
        ('"COM3"', '"COM3"\nspeed_um_s = true', "Give a number"),
        ('"COM3"', '"COM3"\nspeed_um_s = 0', "under [stage], speed_um_s is 0.0. Give 10 to"),
        ('"COM3"', '"COM3"\nhome_then_um = [0, -5]', "outside the [limits]"),
        ('"opencv"', '"micromanager"', "no [micromanager]"),
        ("[camera]", "[micromanager]\nconfig = 'x.cfg'\n[camera]", "there is no file"),
        ("[camera]", "[simulation]\n[camera]", "both [simulation] and [camera]"),
        ("[camera]", "gain = 1\n[camera]", "under no heading"),
        ("[camera]", "[light]\ndriver = 'serial'\nport = 'COM4'\n[camera]", "either line"),
    ],
)
def test_mistakes_are_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(tmp_path, RIG.replace(old, new))
