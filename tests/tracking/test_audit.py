from dataclasses import replace

import numpy as np

from undula.model.tracking import Overrides
from undula.tracking import audit, prepare


def test_the_audit_takes_the_calibrations_search_of_the_same_frame(simulation):
    setup, (first, second, *_) = prepare(simulation, Overrides()).setup, simulation
    searches = [
        audit.search(frame, each, is_single=False).worms
        for frame, each in [(first, setup), (first, replace(setup, searched={})), (second, setup)]
    ]
    is_reused = [any(worms is known for known in setup.searched.values()) for worms in searches]
    assert is_reused == [True, False, False]
    np.testing.assert_equal(searches[0], searches[1])
