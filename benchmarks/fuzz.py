"""Read spoiled files of every format. Each must give a result or an `UndulaError`.

Run ``python -m benchmarks.fuzz [FORMAT ...] [--cases N] [--seed N] [--keep DIR]``. It lists every
other outcome (an exception, a warning, a crash, too much time or memory), and then fails.
"""

import argparse
import multiprocessing
import shutil
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from multiprocessing.connection import Connection
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from benchmarks.fuzz_mutations import mutate
from benchmarks.fuzz_samples import FORMATS
from undula import UndulaError

MOST_SECONDS = 20
MOST_BYTES = 1_500_000_000
_START_SECONDS = 300  # for imports, and for compiling kernels on the sound file


class Outcome(NamedTuple):
    """`kind` is ``read``, ``refused``, or the fault and where it was raised."""

    kind: str
    detail: str = ""


class Fuzzer:
    """Reads files in a process of its own, so that a crash or a hang is an outcome too."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._worker: multiprocessing.process.BaseProcess | None = None
        self._warm: set[str] = set()

    def sound(self, title: str) -> Outcome:
        """Write and read a format's sample as it is."""
        path = self._folder / title / FORMATS[title].name
        if not path.exists():
            path.parent.mkdir(parents=True)
            FORMATS[title].write(path)
        outcome = self._read(title, path, _START_SECONDS)
        self._warm.add(title)
        return outcome

    def spoiled(self, title: str, seed: int, keep: Path | None = None) -> Outcome:
        """Read a format's sample after one change, which the seed decides."""
        if title not in self._warm:
            self.sound(title)
        random = Random(f"{title} {seed}")
        # Readers remember a table by its path, so each case has its own.
        case = Path(shutil.copytree(self._folder / title, self._folder / f"{title} {seed}"))
        file = random.choice(sorted(path for path in case.rglob("*") if path.is_file()))
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            how = mutate(file, random)
        kind, detail = self._read(title, case / FORMATS[title].name, MOST_SECONDS)
        if keep and kind not in ("read", "refused"):
            shutil.copytree(case, keep / case.name, dirs_exist_ok=True)
        shutil.rmtree(case)
        return Outcome(kind, f"seed {seed}, {file.name}, {how}: {detail}")

    def _read(self, title: str, path: Path, seconds: float) -> Outcome:
        if self._worker is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, far_end = context.Pipe()
            self._worker = context.Process(target=_serve, args=(far_end,), daemon=True)
            self._worker.start()
            far_end.close()
        self._pipe.send((title, path))
        try:
            if self._pipe.poll(seconds):
                return Outcome(*self._pipe.recv())
            fault = "too slow"
        except (EOFError, ConnectionError):
            fault = "crash"
        self.close()
        return Outcome(fault)

    def close(self) -> None:
        """End the process."""
        if self._worker is not None:
            self._worker.kill()
            self._worker.join()
            self._pipe.close()
        self._worker, self._warm = None, set()


def _serve(pipe: Connection) -> None:
    if sys.platform == "linux":
        import resource

        pages = int(Path("/proc/self/statm").read_text().split()[0])
        cap = pages * resource.getpagesize() + MOST_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    warnings.simplefilter("error")
    while True:
        title, path = pipe.recv()
        try:
            FORMATS[title].read(path)
            pipe.send(("read", ""))
        except UndulaError as error:
            pipe.send(("refused", str(error)))
        except Exception as error:
            calls = traceback.extract_tb(error.__traceback__)
            own = [
                call for call in calls if {"undula", "benchmarks"} & {*Path(call.filename).parts}
            ]
            where = f"{Path(own[-1].filename).name}:{own[-1].lineno}"
            pipe.send((f"{type(error).__name__} at {where}", str(error)[:120]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", help=", ".join(FORMATS))
    parser.add_argument("--cases", type=int, default=200, help="for each format")
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--keep", type=Path, help="a folder for the files that gave a fault")
    options = parser.parse_args()
    faults = 0
    with tempfile.TemporaryDirectory() as folder:
        fuzzer = Fuzzer(Path(folder))
        for title in options.formats or FORMATS:
            if (sound := fuzzer.sound(title)).kind != "read":
                print(f"{title}: the sound file gave {sound}")
                faults += 1
                continue
            seeds = range(options.seed, options.seed + options.cases)
            outcomes = [fuzzer.spoiled(title, seed, options.keep) for seed in seeds]
            counts = Counter(outcome.kind for outcome in outcomes)
            read, refused = counts.pop("read", 0), counts.pop("refused", 0)
            print(f"{title}: {read} read, {refused} refused, {counts.total()} faults", flush=True)
            for kind, count in counts.items():
                print(f"    {count} {kind}; {next(o.detail for o in outcomes if o.kind == kind)}")
            faults += counts.total()
        fuzzer.close()
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
