"""The cost of ``undula run`` as a multiple of only decoding the video, and its peak memory.

Run ``python -m benchmarks.speed [RECORDING ...]``, on Linux or macOS and on a quiet machine.
``--longer`` also compares the memory for ``plate25`` with that for ten times as many frames.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from benchmarks.clips import clip

REPEATS = 3


def decoding_s(video: Path) -> float:
    """Return the CPU time of decoding every frame on one thread, without starting Python."""
    start = time.process_time()
    with av.open(str(video)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for _ in container.decode(video=0):
            pass
    return time.process_time() - start


class Cost(NamedTuple):
    cpu_s: float
    peak_mb: float


def cost_of(command: list) -> Cost:
    """Run a command. Its cost includes that of the children which it waited for."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{command[0]} failed:\n{log.read()[-2000:].decode(errors='replace')}")
    per_mb = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / per_mb)


def run(video: Path) -> tuple[float, float, float]:
    """Return the CPU seconds of a whole run, its peak memory and the size of its tracks, in MB."""
    with tempfile.TemporaryDirectory() as results:
        command = [sys.executable, "-m", "undula", "run", str(video), "-o", results]
        cost = cost_of(command)
        tracks = sum(path.stat().st_size for path in Path(results).glob("recordings/*/tracks.h5"))
    return *cost, tracks / 1e6


def repeated(video: Path, times: int, target: Path) -> None:
    """Write a video several times over, without encoding it again."""
    with av.open(str(target), "w") as output:
        stream, offset = None, 0
        for _ in range(times):
            with av.open(str(video)) as source:
                stream = stream or output.add_stream_from_template(source.streams.video[0])
                for packet in source.demux(video=0):
                    if packet.dts is not None:
                        packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                        packet.stream = stream
                        output.mux(packet)
                offset += source.streams.video[0].duration


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="*", default=["plate25"])
    parser.add_argument("--longer", action="store_true")
    options = parser.parse_args()
    run(clip("crawl"))  # Compiles the kernels, if this is the first run.
    for name in options.recordings:
        rounds = [(decoding_s(clip(name)), *run(clip(name))) for _ in range(REPEATS)]
        decoding, cpu, peak, tracks = np.median(rounds, axis=0)
        print(
            f"{name:12} {cpu:5.1f} s of CPU, {cpu / decoding:5.1f} times decoding "
            f"({decoding:.2f} s); peak {peak:.0f} MB; tracks {tracks:.0f} MB"
        )
    if options.longer:
        with tempfile.TemporaryDirectory() as folder:
            repeated(clip("plate25"), 10, video := Path(folder) / "longer.mp4")
            cpu, peak, tracks = run(video)
        print(f"plate25 × 10 {cpu:5.1f} s of CPU; peak {peak:.0f} MB; tracks {tracks:.0f} MB")


if __name__ == "__main__":
    main()
