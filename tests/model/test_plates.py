import numpy as np
import pytest

from undula.model.plates import place_wells, position_of, well_name, wells_in_range
from undula.model.recording import Recording
from undula.model.tracking import Region, Tracking

SQUARE = np.array([[5.0, 5], [95, 5], [95, 95], [5, 95]])


def picture(names, shift=(0, 0), size=None):
    names = np.array(names)
    wells = [
        Region(str(names[row, column]), SQUARE + shift + (100 * column, 100 * row))
        for row, column in np.ndindex(names.shape)
    ]
    size = size or (100 * names.shape[1], 100 * names.shape[0])
    return Tracking(tracks=[], time_s=np.empty(0), frame_size=size, wells=wells)


def grid(block, rows):
    return np.reshape(wells_in_range(block), (rows, -1))


def placed(seen, wells, source="a.mp4", **labels):
    mapped = {well: {"well": well} for well in wells}
    recording = Recording(id="a", source=source, labels=labels, well_labels=mapped)
    names = place_wells(recording, seen).names
    return [names.get(well.name, well.name) for well in seen.wells]


def test_names_and_positions_agree():
    assert [position_of(well_name(row, 47)) for row in range(32)] == [(n, 47) for n in range(32)]
    assert position_of("e05") == (4, 4)
    assert position_of("left") is position_of("A0") is None


@pytest.mark.parametrize("quarters", range(4))
@pytest.mark.parametrize("block", ["A1-B3", "C4-D6", "F2-G4"])
def test_any_block_at_any_quarter_turn(block, quarters):
    true = np.rot90(grid(block, 2), -quarters)  # clockwise
    seen = picture(grid(f"A1-{well_name(len(true) - 1, true.shape[1] - 1)}", len(true)))
    assert placed(seen, wells_in_range(block), rotation=str(90 * quarters)) == [*true.flat]


@pytest.mark.parametrize(
    ("block", "rows", "top_left"),
    [("A5-D8", 4, "D8"), ("E9-H12", 4, "E9"), ("A3-B4", 2, "B4"), ("C1-D2", 2, "C1")],
)
def test_the_upper_cameras_of_a_hydra_rig_are_upside_down(block, rows, top_left):
    seen, wells = picture(grid(f"A1-{well_name(rows - 1, rows - 1)}", rows)), wells_in_range(block)
    assert placed(seen, wells, instrument_name="Hydra07")[0] == top_left
    assert placed(seen, wells, source="run1.22956813/metadata.yaml")[0] == top_left
    assert placed(seen, wells, source="run1.90000001/metadata.yaml") == wells
    assert placed(seen, wells, instrument_name="Hydra07", rotation="0") == wells


def test_wells_that_tierpsy_named_are_not_turned_again():
    true = np.rot90(grid("A1-D4", 4), 2)
    assert placed(picture(true), wells_in_range("A1-D4"), instrument_name="Hydra01") == [*true.flat]


def test_the_cut_wells_of_a_neighbouring_camera_are_left_out():
    seen = picture(grid("A1-B3", 2), shift=(-70, 0), size=(230, 200))
    assert placed(seen, wells_in_range("C3-D4")) == ["", "C3", "C4", "", "D3", "D4"]


def test_a_map_of_some_wells():
    seen = picture(grid("A1-D4", 4))
    assert placed(seen, ["B2", "C3"]) == wells_in_range("A1-D4")
    assert placed(seen, ["F6", "G7"]) == wells_in_range("E5-H8")
    assert placed(seen, ["A1", "H12"]) == wells_in_range("A1-D4")
