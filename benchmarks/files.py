"""The time to read WCON as tracks, over the time to parse its JSON.

Run ``python benchmarks/files.py [FILE.wcon ...]``. It fails if a ratio exceeds 3.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import orjson

import undula
from undula.posture.body import sides

LIMIT = 3
REPEATS = 5


def record(id: int, start: int, frames: int, points: int, *, perimeter: bool) -> dict:
    """Return a crawling worm, 1 mm long, at 25 frames a second."""
    time_s = np.arange(start, start + frames) / 25
    x = 0.2 * time_s[:, None] - np.linspace(0, 0.9, points)
    spine = np.stack([x, id + 0.08 * np.sin(9 * x)], axis=-1)
    fields = {"t": time_s, "x": spine[..., 0], "y": spine[..., 1]}
    if perimeter:
        outline = sides(spine, 0.08 * np.sin(np.linspace(0, np.pi, points)))
        ring = np.concatenate([outline[:, 0], outline[:, 1, ::-1]], axis=1)
        fields |= {"px": ring[..., 0], "py": ring[..., 1]}
    lists = {name: values.round(4).tolist() for name, values in fields.items()}
    return {"id": str(id), "head": "L", **lists, **({"ptail": points - 1} if perimeter else {})}


def cases() -> Iterator[tuple[str, list[dict]]]:
    """Yield the layouts that trackers write."""
    yield "22,500 frames, 49 points", [record(1, 0, 22_500, 49, perimeter=False)]
    yield "the same, with perimeters", [record(1, 0, 22_500, 49, perimeter=True)]
    yield "a record per frame", [record(1, at, 1, 49, perimeter=False) for at in range(22_500)]
    yield "200 tracks, 11 points", [record(id, id, 500, 11, perimeter=False) for id in range(200)]


def cpu_time(call: Callable[[], object]) -> float:
    """Return the least CPU time of several calls."""
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def measure(name: str, path: Path) -> float:
    """Print a file's ratios, and return that to the standard library's parser."""
    reading = cpu_time(lambda: undula.read_tracks(path))
    plain, fast = (cpu_time(lambda m=m: m.loads(path.read_bytes())) for m in (json, orjson))
    size = path.stat().st_size / 1e6
    print(f"{name:28} {size:6.1f} {reading / plain:8.2f} {reading / fast:10.2f}")
    return reading / plain


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="further files to time")
    print(f"{'file':28} {'MB':>6} {'× json':>8} {'× orjson':>10}")
    ratios = [measure(path.name, path) for path in parser.parse_args().files]
    units = {"t": "s", **dict.fromkeys(("x", "y", "px", "py"), "mm")}
    with tempfile.TemporaryDirectory() as folder:
        for name, data in cases():
            (path := Path(folder) / "a.wcon").write_bytes(
                orjson.dumps({"units": units, "data": data})
            )
            data.clear()  # or the garbage collector would walk it during every timing
            ratios.append(measure(name, path))
    return int(max(ratios) > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
