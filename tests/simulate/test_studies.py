import numpy as np
import pytest

from undula.simulate import STUDIES


@pytest.mark.parametrize("study", STUDIES)
def test_no_recording_of_a_study_repeats_another(study):
    plates = STUDIES[study]()
    assert len({plate.name for plate in plates}) == len(plates)
    assert len({plate.simulation.seed for plate in plates}) == len(plates)


def test_the_plate_map_says_where_the_slowed_worms_are():
    _, rows, recording = STUDIES["wells"]()[1]
    outlines = {well.name: well.outline for well in recording.truth.wells}
    for row, role, track in zip(rows, recording.roles, recording.truth.tracks, strict=True):
        outline, place = outlines[row["well"]], track.centroid.mean(axis=0)
        assert np.all((outline.min(axis=0) < place) & (place < outline.max(axis=0)))
        assert (role.strain.frequency_hz < 0.4) == (row["treatment"] == "sedative")
