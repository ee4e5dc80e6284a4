from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import undula
from undula.io.stored.tracks import write_tracks
from undula.model.plates import position_of, well_name, wells_in_range
from undula.model.tracking import Region
from undula.simulate import simulate

PHASES = {"prestim": 1.0, "bluelight": 2.0}
CAMERAS = {"1": "A1-B6", "2": "C1-D6"}
DOSES = (0, 0.3, 1, 3, 10, 100)
SQUARE = np.array([[0.0, 0], [900, 0], [900, 900], [0, 900]])


def table(seed=0):
    """Wells that differ far more from each other than light changes those of N2."""
    random = np.random.default_rng(seed)
    wells = pd.DataFrame({"well": wells_in_range("A1-B8"), "strain": ["N2"] * 8 + ["lite-1"] * 8})
    own = random.normal(200, 50, 16)
    rows = [
        wells.assign(plate="p", phase=phase, speed=own + gain + random.normal(0, 2, 16))
        for phase, gain in [("before", 0), ("during", 20 * (wells.strain == "N2")), ("after", 0)]
    ]
    return pd.concat(rows, ignore_index=True)


def test_each_well_is_compared_with_itself():
    found = undula.phases(table().sample(frac=1, random_state=0), control="N2")
    (hit,) = found.tests.query("q < 0.05").to_dict("records")
    assert (hit["group"], hit["within"], hit["n"]) == ("during", "strain=N2", 8)
    assert hit["difference"] == pytest.approx(20, abs=3)
    (hit,) = found.interactions.query("q < 0.05").to_dict("records")
    assert (hit["group"], hit["treatment"]) == ("lite-1", "during")
    assert hit["estimate"] == pytest.approx(-20, abs=4)
    changes = found.changes.groupby(["strain", "phase"])["speed"].mean()
    assert changes.tolist() == pytest.approx([0, 20, 0, 0], abs=3)


def test_a_phase_on_the_next_day_with_other_spellings_of_its_wells():
    rows = table()
    is_later = rows["phase"] == "during"
    rows["day"] = np.where(is_later, "2024-03-16", "2024-03-15")
    rows.loc[is_later, "well"] = rows["well"].str.replace("A", "a0")
    found, usual = undula.phases(rows, control="N2"), undula.phases(table(), control="N2")
    assert len(found.changes) == 32
    assert found.tests["p"].tolist() == pytest.approx(usual.tests["p"].tolist())
    assert "16 wells on 1 plate" in undula.screen(rows).findings[0]


def test_the_notes_of_tierpsytools_do_not_change_the_replicates():
    rows = table().query("phase == 'before'")
    rows = rows.assign(start_well=np.repeat(["A1", "A5", "B1", "B5"], 4), source_well=rows["well"])
    hits = undula.compare(rows, by="strain", control="N2").hits
    assert hits[["n", "n_control"]].to_numpy().tolist() == [[8, 8]]


def test_a_well_without_a_good_baseline_has_no_change():
    rows = table().assign(is_bad_well_from_gui=[True] + [False] * 47)
    changes = undula.phases(rows).changes
    assert len(changes) == 30
    assert "A1" not in {*changes["well"]}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (table().replace("before", "dark"), "Name one of them with"),
        (table().drop(columns="plate"), "which recordings show the same worms"),
        (table().assign(plate=lambda rows: rows.phase), "no well, plate or worm was recorded both"),
    ],
)
def test_phases_that_cannot_be_paired_are_refused(rows, cause):
    with pytest.raises(undula.UndulaError, match=cause):
        undula.phases(rows)


def true_speed(well, phase):
    """Rows alternate N2 and lite-1, with EC50s of 1 and 10. Only N2 responds to light."""
    row, column = position_of(well)
    ec50, factor = (10, 1) if row % 2 else (1, PHASES[phase])
    return (5 + (60 + 3 * row) / (1 + DOSES[column] / ec50)) * factor


def write_screen(upside_down):
    """Write the tracks of a plate under two cameras, and a table as tierpsytools lays it out."""
    plate = simulate(duration_s=2).truth
    (worm,) = plate.tracks
    shape, rows = worm.midline - worm.centroid[:, None], []
    for phase in PHASES:
        for camera, block in CAMERAS.items():
            store = f"20240101/run1_{phase}_20240101_120000.{camera}.h5"
            printed = np.rot90(
                np.reshape(wells_in_range(block), (2, 6)), 2 * (camera in upside_down)
            )
            wells, tracks = [], []
            for (row, column), well in np.ndenumerate(printed):
                corner, seen = 1000 * np.array([column, row]), well_name(row, column)
                path = corner + 300 + np.outer(worm.time_s * true_speed(well, phase), [1, 0])
                path = path.astype(np.float32)
                moved = replace(worm, midline=shape + path[:, None], centroid=path)
                wells.append(Region(seen, SQUARE + corner))
                tracks.append(replace(moved, id=len(tracks), well=seen))
                rows.append([store, well, "p1", ["N2", "lite-1"][position_of(well)[0] % 2]])
            Path("Results", store).parent.mkdir(parents=True, exist_ok=True)
            tracking = replace(plate, tracks=tracks, wells=wells, frame_size=(6000, 2000))
            write_tracks(Path("Results", store), tracking)
    sheet = pd.DataFrame(
        rows, columns=["imgstore_name", "well_name", "imaging_plate_id", "worm_strain"]
    )
    sheet["imaging_plate_drug_concentration"] = [
        DOSES[int(well[1:]) - 1] for well in sheet["well_name"]
    ]
    sheet["is_bad_well"] = sheet["well_name"] == "B2"
    if upside_down:
        sheet["instrument_name"] = "Hydra01"
    Path("AuxiliaryFiles").mkdir()
    sheet.to_csv("AuxiliaryFiles/metadata.csv", index=False)


@pytest.mark.parametrize("upside_down", ["", "1"])
def test_a_screen_in_one_command(tmp_path, monkeypatch, upside_down):
    monkeypatch.chdir(tmp_path)
    write_screen(upside_down)
    Path("speed.txt").write_text("centroid_speed_50th\n")
    results = undula.run(
        output="out",
        sheet="AuxiliaryFiles/metadata.csv",
        feature_set="speed.txt",
        jobs=1,
        per_recording=True,
    )
    rows = results.features
    assert len(rows.drop_duplicates(["plate", "well", "phase"])) == len(rows) == 48
    true = [*map(true_speed, rows["well"], rows["phase"])]
    assert rows["centroid_speed_50th"].tolist() == pytest.approx(true, rel=0.02)
    tests = results.table("phase_comparisons").set_index("within")
    assert tests["n"].to_dict() == {"strain=N2": 12, "strain=lite-1": 11}
    assert tests.query("q < 0.05").index.tolist() == ["strain=N2"]
    assert sorted(results.table("features_by_recording")["tracks"].astype(int)) == [11, 11, 12, 12]
    ec50 = results.table("curves").query("parameter == 'ec50'").sort_values("group")
    assert ec50["estimate"].tolist() == pytest.approx([1, 1, 10, 10], rel=0.2)
