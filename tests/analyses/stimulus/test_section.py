from dataclasses import replace

import numpy as np

from benchmarks.stimulus import CONTROL
from tests.analyses.stimulus.test_responses import responses
from undula.analyses.stimulus.responses import analyse
from undula.analyses.stimulus.section import response_section


def findings(analysis):
    return response_section(analysis, [], recordings=1, found_in=0).findings[1:]


def test_a_hit_that_fails_the_correction_over_the_study_is_set_apart():
    labels = {"treatment": np.repeat(["control", "drug"], 6), "recording": np.arange(12)}
    analysis = analyse(responses(np.repeat([0, 2], 6), labels), control=CONTROL)
    assert findings(analysis)[0].startswith("drug differs from control in x: 5")
    lucky = replace(analysis.contrasts[0], q_study=np.array([[0.3]]))
    (text,) = findings(replace(analysis, contrasts=[lucky]))
    assert text.endswith("may be chance: drug.")


def test_one_recording_is_described_and_not_tested():
    first, second = findings(analyse(responses([5], {"recording": ["only"]})))
    assert "too few replicates" in first
    assert "(only) times what it was before" in second
