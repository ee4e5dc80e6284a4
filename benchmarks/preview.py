"""Whether the preview's cost grows with a video's length, and how good its estimates are.

python -m benchmarks.preview [RECORDING...] [--full]
"""

import argparse
import tempfile
import time
from pathlib import Path

import undula
from benchmarks.clips import clip
from benchmarks.speed import repeated


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments, jobs=1), time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="*", default=["plate25", "crawl", "omega", "darkfield"])
    parser.add_argument("--full", action="store_true", help="1,000 times as long, not 200")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        undula.run(clip("crawl"), Path(scratch, "loading"), jobs=1)
        for name in options.recordings:
            seen = next(iter(undula.preview(clip(name), jobs=1).glimpses.values()))
            results, run_s = timed(undula.run, clip(name), Path(scratch, name))
            stored = sum(path.stat().st_size for path in results.path.glob("recordings/*/*"))
            print(
                f"{name:10} estimate over actual: time {seen.cpu_s / run_s:.2f}, "
                f"disk {seen.disk_bytes / stored:.2f}"
            )
        times, longer = 1000 if options.full else 200, Path(scratch, "longer.mp4")
        repeated(clip("plate25"), times, longer)
        short_s, long_s = (timed(undula.preview, video)[1] for video in (clip("plate25"), longer))
        print(f"plate25 {times} times over: {long_s / short_s:.2f} times the CPU ({long_s:.1f} s)")


if __name__ == "__main__":
    main()
