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
from undula.tracking import chunks

PERIOD = 500
detected_chunks = chunks._chunks


def replayed(frames, *arguments) -> Iterator:
    period = list(islice(detected_chunks(frames, *arguments), PERIOD // chunks.CHUNK_FRAMES))
    for index in range(frames.expected_count // chunks.CHUNK_FRAMES):
        chunk = copy.deepcopy(period[index % len(period)])
        chunk.log.times[:] = [
            (index * chunks.CHUNK_FRAMES + at) / frames.fps for at in range(chunks.CHUNK_FRAMES + 1)
        ]
        yield replace(chunk, ends=(0, 0))


if __name__ == "__main__":
    chunks._chunks = replayed
    executor._VIDEO_BYTES_WORTH_A_WORKER = float("inf")  # so it stays in this process
    sys.exit(bool(undula.run(sys.argv[1], sys.argv[2], um_per_px=22, jobs=1).failures))
