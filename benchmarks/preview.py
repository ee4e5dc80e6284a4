"""How good the preview's estimates are: ``python -m benchmarks.preview [RECORDING...]``."""

import argparse
import tempfile
import time
from pathlib import Path

import undula
from benchmarks.clips import clip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="*", default=["plate25", "crawl", "omega", "darkfield"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        undula.run(clip("crawl"), Path(scratch, "loading"), jobs=1)
        for name in options.recordings:
            seen = next(iter(undula.preview(clip(name), jobs=1).recordings.values()))
            begun_s = time.process_time()
            results = undula.run(clip(name), Path(scratch, name), jobs=1)
            run_s = time.process_time() - begun_s
            stored = sum(path.stat().st_size for path in results.path.glob("recordings/*/*"))
            print(
                f"{name:10} estimate over actual: time {seen.cpu_s / run_s:.2f}, "
                f"disk {seen.disk_bytes / stored:.2f}"
            )


if __name__ == "__main__":
    main()
