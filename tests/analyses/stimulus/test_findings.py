from dataclasses import replace

import numpy as np

from benchmarks.stimulus import CONTROL
from tests.analyses.stimulus.test_responses import SIZE, responses
from undula.analyses.stimulus.findings import change_of, findings_of
from undula.analyses.stimulus.responses import analyse


def test_a_hit_that_fails_the_correction_over_the_study_is_set_apart():
    labels = {"treatment": np.repeat(["control", "drug"], 6), "recording": np.arange(12)}
    analysis = analyse(responses(np.repeat([0, 2], 6), labels), control=CONTROL)
    assert findings_of(analysis)[0].startswith("drug differs from control in x: 5")
    lucky = replace(analysis.contrasts[0], q_study=np.array([[0.3]]))
    (text,) = findings_of(replace(analysis, contrasts=[lucky]))
    assert text.endswith("may be chance: drug.")


def test_a_change_that_rounds_to_zero_has_no_minus_sign():
    (group,) = analyse(responses([0], {})).groups
    unchanged = replace(group, phases=np.array([[[1000, 999.99, 1000]]]))
    assert change_of(unchanged, SIZE, (0, 0)) == "+0.0%"


def test_one_recording_is_described_and_not_tested():
    first, second = findings_of(analyse(responses([5], {"recording": ["only"]})))
    assert "too few replicates" in first
    assert "(only) times what it was before" in second
