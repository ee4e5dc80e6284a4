import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import undula
from undula.cli import main
from undula.cli.terminal import Terminal
from undula.simulate import STRAINS, Rig, simulate


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(line):
        with pytest.raises(SystemExit) as ending:
            main(line.split())
        return ending.value.code, *capsys.readouterr()

    return call


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "undula", "--help"]
    done = subprocess.run(command, capture_output=True, check=True)
    assert b"classify" in done.stdout
    assert b"numpy\n" not in done.stderr.replace(b"\r", b"")


def test_every_public_name_exists():
    assert all(callable(getattr(undula, name)) for name in undula.__all__)


def test_the_stages_one_by_one(call):
    assert call("simulate -o v/a.mp4 --worms 1 --duration 2 --size-px 300 240")[0] == 0
    status, out, err = call("track --sheet v/a_sheet.csv -o out")
    assert (status, "a: 1 track in 50 frames" in err) == (0, True)
    assert call("features out --feature-set tierpsy_8")[0] == 0
    assert pd.read_csv("out/tables/features.csv")["length_unit"].tolist() == ["um"]
    assert call("report out")[:2] == (0, f"Report: {Path('out/report.html').resolve()}\n")
    assert call("export out --to csv --units px -o t.csv")[0] == 0
    found, truth = pd.read_csv("t.csv"), pd.read_csv("v/a_truth.csv")
    assert list(found) == list(truth)

    Path("v/empty.avi").touch()
    status, out, err = call("run v -o out --jobs 1 --feature-set tierpsy_8")
    assert (status, "report.html" in out) == (1, True)
    assert "v: 2 videos" in err
    assert "empty.avi: the file is empty" in err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run absent.mp4 -o out", "absent.mp4: there is no such file"),
        ("run -o out", "nothing to track"),
        ("run a.mp4 -o out --fps 0", "--fps is 0"),
        ("run a.mp4 -o out --um-per-px nan", "--um-per-px is nan"),
        ("run a.mp4 -o out --jobs 0", "--jobs is 0"),
        ("run a.mp4 -o out --threshold 2", "--threshold is 2"),
        ("run a.mp4 -o out --feature-set best", "No feature set"),
        ("run a.mp4 -o out --control N2", "no recording has labels"),
        ("run a.mp4 -o out --sheet s.csv", "s.csv: it cannot be opened"),
        ("run a.mp4 -o a.mp4", "it is a file"),
        ("run a.mp4 -o out --feature-set a.mp4", "holds no feature name"),
        ("run a.mp4 -o out --wells 24", "such as 4x6"),
        ("run a.mp4 -o out --windows 9-3", "--windows has '9-3'"),
        ("run a.mp4 -o out --windows 0-3 --window-s 3", "not both"),
        ("run a.mp4 -o out --min-length 1mm", "give micrometres"),
        ("run a.mp4 -o out --min-length 9 --max-length 8", "must be less"),
        ("run a.mp4 -o out --eigenworms controls", "needs a control group"),
        ("run a.mp4 -o out --eigenworms e.csv", "there is no such file"),
        ("run a.mp4 -o out --regions a.mp4", "no `shape` column"),
        ("explain sped_50th", "nearest: speed_50th"),
        ("features .", "not a results folder"),
        ("export . --to cvs -o t.csv", "nearest formats are 'csv'"),
        ("simulate -o a.mp4", "it exists, and was not simulated"),
        ("demo -o .", "not an empty folder"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_nothing(call, line, message):
    Path("a.mp4").write_text("mine")
    status, out, err = call(line)
    assert (status, out) == (1, "")
    assert message in err
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("a.mp4", "mine")]


def test_names_are_listed_and_explained(call):
    assert "tierpsy_256" in call("names")[1]
    assert call("names tierpsy_8")[1].split() == undula.feature_names("tierpsy_8")
    assert "motion_mode" in call("names tierpsy_8 --series")[1].split()
    status, out, _ = call("explain speed_w_forward_90th")
    assert (status, "while the worm is moving forwards" in out, "um/s" in out) == (0, True, True)


@pytest.mark.parametrize("option", ["", "--wells 2x3"])
def test_a_well_is_the_replicate_and_the_plate_map_labels_it(call, option):
    kinds = ["wild type", "dumpy"]
    rig = Rig(arena="round", wells=(2, 3), um_per_px=25, fps=10)
    plate = simulate([STRAINS[kind] for kind in kinds], rig, worms=6, duration_s=12)
    undula.save_simulation(plate, "p.avi")
    wells = ["A1", "A2", "A3", "B1", "B2", "B3"]
    rows = [f"p.avi,{well[0]}0{well[1]},{kinds[at % 2]},25" for at, well in enumerate(wells)]
    Path("map.csv").write_text("\n".join(["file,well,strain,um_per_px", *reversed(rows)]))
    assert call(f"run --sheet map.csv -o out --control dumpy {option}")[0] == 0
    table = pd.read_csv("out/tables/features.csv")
    assert table["well"].tolist() == wells
    assert table["strain"].tolist() == kinds * 3
    assert table["worm_count_max"].tolist() == [1] * 6
    lengths = table.groupby("strain")["length_50th"]
    assert lengths.max()["dumpy"] < lengths.min()["wild type"]


def test_the_time_left_follows_the_weighted_pace(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr("undula.cli.terminal.time.monotonic", lambda: now[0])
    terminal = Terminal()
    terminal.start("Tracking", {"short": 1, "long": 3})
    now[0] = 500
    terminal.compiling()
    now[0] = 530
    terminal.advance("short", 1.0)
    assert "Tracking: 25%, 1 of 2 done, 0:01:30 left" in capsys.readouterr().err
