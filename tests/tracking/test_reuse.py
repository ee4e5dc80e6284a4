"""Work that is done once and used again must give what doing it again would."""

from dataclasses import replace

import numpy as np
import pytest

from undula.model.tracking import Overrides
from undula.tracking import audit, prepare
from undula.tracking.detection.background import Pyramid, RecentBackground, local_contrast
from undula.tracking.detection.params import DetectionParams


@pytest.mark.parametrize("polarity", ["dark", "bright"])
@pytest.mark.parametrize("change", ["worm", "light", "object", "hole", "size"])
def test_a_background_is_reused_only_while_nothing_but_the_worms_moves(polarity, change):
    params = DetectionParams(polarity=polarity, light=120, width=3, contrast=60, floor=15)
    sign = -1 if polarity == "dark" else 1
    before, after = np.full((2, 80, 100), 120, np.int16)
    before[20:23, 10:40] = after[21:24, 12:42] = 120 + 60 * sign
    if change == "light":
        after += 2
    elif change == "object":
        after[60:64, 70:74] += 20 * sign
    elif change == "hole":
        after[25:28, 20:23] -= 30 * sign
    elif change == "size":
        after = after[:, :90]
    frames, recent = (
        [Pyramid(each.astype(np.uint8)) for each in (before, after)],
        RecentBackground(),
    )
    first, second = (local_contrast(frame, params, recent) for frame in frames)
    assert (second.background is first.background) == (change == "worm")
    np.testing.assert_array_equal(second.difference, local_contrast(frames[1], params).difference)


def test_the_audit_takes_the_calibrations_search_of_the_same_frame(simulation):
    setup, (first, second, *_) = prepare(simulation, Overrides()).setup, simulation
    searches = [
        audit.search(frame, each, is_single=False).worms
        for frame, each in [(first, setup), (first, replace(setup, searched={})), (second, setup)]
    ]
    is_reused = [any(worms is known for known in setup.searched.values()) for worms in searches]
    assert is_reused == [True, False, False]
    np.testing.assert_equal(searches[0], searches[1])
