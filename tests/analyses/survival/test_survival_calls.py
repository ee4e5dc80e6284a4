"""Calls of death from repeated recordings, and their correction."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import undula
from undula import InputError
from undula.analyses.survival.calls import call_of
from undula.analyses.survival.movement import tracked_evidence
from undula.io.stored.edits import Edit, add_edit
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.tracks import write_tracks
from undula.simulate import PARALYSED, WILD_TYPE, Rig, simulate
from undula.viewer.session import Session

RIG = Rig(size_px=(128, 128), um_per_px=20, fps=2)
STATES = {"M": "moving", "S": "still", "?": "not found"}


@pytest.mark.parametrize(
    ("states", "index", "has_died"),
    [
        ("MMSS", 2, True),
        ("MSSM", 3, False),
        ("MSMS", 3, True),
        ("MS??", 1, True),
        ("M?SS", 2, True),
        ("MM??", 1, False),
        ("M??M", 3, False),
        ("????", None, False),
    ],
)
def test_only_lasting_stillness_is_death(states, index, has_died):
    assert call_of([STATES[letter] for letter in states])[:2] == (index, has_died)


@pytest.mark.parametrize(("fps", "um_per_px"), [(1, 10), (25, 10), (5, 30), (5, 3)])
@pytest.mark.parametrize(
    ("strain", "state"), [(PARALYSED, "still"), (WILD_TYPE.with_speed(20), "moving")]
)
def test_noise_frame_rate_and_magnification_change_no_state(strain, state, fps, um_per_px):
    rig = Rig(size_px=(4000 // um_per_px,) * 2, um_per_px=um_per_px, fps=fps)
    tracking = simulate(strain, rig, duration_s=8).truth
    (track,) = tracking.tracks
    midline = track.midline + np.random.default_rng(0).normal(0, 0.3, track.midline.shape)
    midline[::3] = midline[::3, ::-1]  # the head of a still worm is often mistaken
    midline[4] += 30  # one bad fit
    assert tracked_evidence(tracking, [replace(track, midline=midline)]).state == state


def test_a_body_without_a_track_is_dead_unless_its_area_is_excluded(tmp_path):
    alive = simulate(WILD_TYPE, RIG, duration_s=3).truth
    dead, empty = (
        replace(undula.track_frames(simulate(PARALYSED, RIG, worms=worms, duration_s=3)), tracks=[])
        for worms in (1, 0)
    )
    sheet = pd.DataFrame({"worm": list("aaabbb"), "age": [2, 4, 6] * 2})
    calls = undula.survival([alive, dead, dead, alive, empty, empty], sheet=sheet).calls
    assert calls[["time", "event", "check"]].to_numpy().tolist() == [[4, 1, True], [2, 0, True]]

    for name, tracking in {"alive": alive, "dead": dead}.items():
        write_tracks(tmp_path / f"{name}.h5", tracking)
    (tmp_path / "sheet.csv").write_text("file,worm,age\nalive.h5,a,2\ndead.h5,a,4\n")
    out = undula.track(output=tmp_path / "out", sheet=tmp_path / "sheet.csv", fps=2, jobs=1).path
    assert undula.survival(out, jobs=1).calls["states"].tolist() == ["MS"]
    area = Edit(kind="area", shape="rectangle", numbers=[0, 0, 128, 128])
    add_edit(ResultsFolder(out).edits("dead"), area)
    assert undula.survival(out, jobs=1).calls["states"].tolist() == ["M?"]


def test_a_track_that_was_excluded_is_not_found_again_in_the_snapshots(tmp_path):
    write_tracks(tmp_path / "alive.h5", simulate(WILD_TYPE, RIG, duration_s=3).truth)
    write_tracks(tmp_path / "fibre.h5", undula.track_frames(simulate(PARALYSED, RIG, duration_s=3)))
    (tmp_path / "sheet.csv").write_text("file,worm,age\nalive.h5,a,2\nfibre.h5,a,4\n")
    out = undula.track(output=tmp_path / "out", sheet=tmp_path / "sheet.csv", fps=2, jobs=1).path
    session = Session(ResultsFolder(out))
    keys = [*session.open("fibre").track_keys.values()]
    session.edit("fibre", {"kind": "exclude", "tracks": keys, "first": 0, "last": 5})
    assert undula.survival(out, jobs=1).calls["states"].tolist() == ["M?"]


def test_each_well_is_an_animal():
    rig = Rig(size_px=(300, 150), um_per_px=25, fps=2, arena="square", wells=(1, 2))
    ages = [[WILD_TYPE, WILD_TYPE], [WILD_TYPE, PARALYSED], [PARALYSED, PARALYSED]]
    trackings = [simulate(strains, rig, worms=2, duration_s=3).truth for strains in ages]
    named = [
        replace(t, tracks=[replace(k, well=w.name) for k, w in zip(t.tracks, t.wells, strict=True)])
        for t in trackings
    ]
    found = undula.survival(named, sheet=pd.DataFrame({"time": ["0", "30 min", "60 min"]}))
    assert found.calls["time"].tolist() == [60, 30]
    assert found.section.title == "Time to paralysis"


@pytest.mark.parametrize(
    ("worms", "sheet", "cause"),
    [
        (3, {"plate": 1, "age": [1, 2]}, "several animals"),
        (1, {"age": [1, 2]}, "which recordings are of the same animal"),
        (1, {"worm": 1, "age": [2, 2]}, "all show the animal"),
        (1, {"worm": [1, 2], "age": [1, 2]}, "more than once"),
    ],
)
def test_recordings_that_follow_no_single_animal_are_refused(worms, sheet, cause):
    tracking = simulate(worms=worms, duration_s=3).truth
    with pytest.raises(InputError, match=cause):
        undula.survival([tracking] * 2, sheet=pd.DataFrame(sheet))


def test_a_correction_survives_running_again_and_is_named_in_the_methods(tmp_path):
    rows = []
    for seed, (worm, age) in enumerate((worm, age) for worm in (1, 2) for age in (5, 10, 15)):
        strain = WILD_TYPE if age <= 5 * worm else PARALYSED
        name = f"worm{worm}_{age}.mkv"
        undula.save_simulation(simulate(strain, RIG, duration_s=3, seed=seed), tmp_path / name)
        rows.append({"file": name, "worm": worm, "age": age, "day": f"2024-03-{age:02}"})
    pd.DataFrame(rows).to_csv(tmp_path / "sheet.csv", index=False)
    folder = tmp_path / "results"
    undula.track([], folder, sheet=tmp_path / "sheet.csv", jobs=1)
    first = undula.survival(folder)
    assert first.calls[["time", "event"]].to_numpy().tolist() == [[10, 1], [15, 1]]
    assert "simulated worms only" in first.doubts[0]

    path = folder / "tables" / "survival_corrections.csv"
    corrections = pd.read_csv(path, dtype=str)
    corrections.loc[1, ["event", "reason"]] = "censored", "it moved when touched"
    corrections.to_csv(path, index=False, sep=";")
    for _ in range(2):
        found = undula.survival(folder)
        assert found.medians[["n", "events"]].to_numpy().tolist() == [[2, 1]]
    assert "worm=2: death at 15 to censored at 15" in found.section.methods
    assert "overruled by hand" in found.report_path.read_text("utf-8")

    corrections.loc[1, "animal"] = "worm=3"
    corrections.to_csv(path, index=False)
    with pytest.raises(InputError, match="not recorded"):
        undula.survival(folder)
