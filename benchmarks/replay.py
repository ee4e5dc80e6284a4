"""``python -m benchmarks.replay VIDEO RESULTS``: a run on a looped video that decodes one period.

The objects found in that period are handed on again for every other. Looking at frames is most of
a run's time and holds nothing, so this shows the memory for a long video at a fraction of the cost.
"""

import copy
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import undula
from undula.study.execution import executor
from undula.tracking import parts

PERIOD = 500
first_look = parts._parts


def replayed(frames, *arguments) -> Iterator:
    period = list(islice(first_look(frames, *arguments), PERIOD // parts.PART))
    for place in range(frames.expected_count // parts.PART):
        part = copy.deepcopy(period[place % len(period)])
        part.log.times[:] = [(place * parts.PART + at) / frames.fps for at in range(parts.PART + 1)]
        yield replace(part, ends=(0, 0))


if __name__ == "__main__":
    parts._parts, executor._GUARDED_BYTES = replayed, float("inf")  # so it stays in this process
    sys.exit(bool(undula.run(sys.argv[1], sys.argv[2], um_per_px=22, jobs=1).failures))
