"""Kills, a full disk, bad decoders, runs that share a folder, and many recordings, some bad.

Run ``python -m benchmarks.resilience [kills|disk|decoders|together|many ...] [--full]`` on Linux.
``--full`` gives 100 kills and 1,000 recordings. It stops at the first result that is wrong.
"""

import argparse
import csv
import os
import random
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from benchmarks.corners import cpu_s
from benchmarks.studies import distinct_copy, start, tables_of, tiny_study
from undula.io.stored.page import read_page
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.series import read_series
from undula.io.stored.summaries import read_values
from undula.io.stored.tracks import read_tracks

READERS = {
    "tracks.h5": read_tracks,
    "features.h5": read_series,
    "summaries.h5": partial(read_values, table="features"),
    "page.h5": read_page,
}

# Put on the import path, this makes the decoder crash or hang on the files that are called so.
BAD_DECODER = """
import ctypes, av
real = av.open
def bad(name, *arguments, **keywords):
    if "crashes" in str(name):
        ctypes.string_at(0)
    if "hangs" in str(name):
        ctypes.PyDLL(None).sleep(3600)  # it keeps the interpreter's lock too
    return real(name, *arguments, **keywords)
av.open = bad
"""


def status_of(results: Path) -> dict[str, dict[str, str]]:
    with (results / "tables" / "status.csv").open(encoding="utf-8-sig", newline="") as file:
        return {Path(row["file"]).name: row for row in csv.DictReader(file)}


class Study:
    """A few recordings, and the tables of an undisturbed run."""

    def __init__(self, folder: Path) -> None:
        self.videos, self.results = tiny_study(folder / "few", 6)[0].parent, folder / "results"
        self.command = "run", self.videos, "-o", self.results
        self.clear()
        assert start(*self.command).wait() == 0
        self.tables = tables_of(self.results)

    def clear(self) -> None:
        shutil.rmtree(self.results, ignore_errors=True)

    def finished(self) -> dict[Path, int]:
        """Check that every file is whole. Return when each recording's results were written."""
        folder, times = ResultsFolder(self.results), {}
        for entry in folder.read_entries():
            for name, read in READERS.items():
                if (path := folder.recordings / entry.id / name).exists():
                    read(path)
                    times |= {path: path.stat().st_mtime_ns} if entry.status == "done" else {}
                else:
                    assert entry.status != "done", path
        if "features.csv" in (tables := tables_of(self.results)):
            rows = tables["features.csv"].splitlines(keepends=True)
            assert {*rows} <= {*self.tables["features.csv"].splitlines(keepends=True)} or len(
                rows
            ) < 2
        assert not folder.report.exists() or b"</html>" in folder.report.read_bytes()[-100:]
        return times

    def check_complete(self) -> None:
        assert tables_of(self.results) == self.tables
        assert not list(self.results.rglob("*.part.*"))


def kills(folder: Path, full: bool) -> None:
    study, chance, counts = Study(folder), random.Random(0), Counter()
    log = study.results / "undula.log"

    def begin() -> subprocess.Popen:
        """Start a run, and wait until its imports are over."""
        process = start(*study.command, "--jobs", chance.choice([1, 2]))
        while process.poll() is None and not any(
            ".locks" in each.path for each in psutil.Process(process.pid).open_files()
        ):
            time.sleep(0.02)
        return process

    study.clear()
    process, begun_s = begin(), time.monotonic()
    process.wait()
    whole_s, before = time.monotonic() - begun_s, {}
    study.clear()
    while counts.total() < (100 if full else 10) or log.exists():
        process, is_over = begin(), counts.total() >= (100 if full else 10)
        with suppress(subprocess.TimeoutExpired):
            process.wait(None if is_over else chance.uniform(0, whole_s))
        if process.returncode is None:
            workers = psutil.Process(process.pid).children()
            victim = chance.choice(["all", "the command", "a worker"][: 2 + bool(workers)])
            counts[victim] += 1
            with suppress(psutil.NoSuchProcess, ProcessLookupError):
                if victim == "all":
                    os.killpg(process.pid, signal.SIGKILL)
                else:
                    (chance.choice(workers) if victim == "a worker" else process).kill()
            if process.wait() == 1:
                failed = [row for row in status_of(study.results).values() if row["cause"]]
                assert ["killed" in row["cause"] for row in failed] == [True]
        after = study.finished()
        assert before.items() <= after.items(), "a finished result was lost or made again"
        before = after
        if process.returncode == 0:
            study.check_complete()
            study.clear()
            before = {}
    print(f"{counts.total()} kills {dict(counts)}: nothing lost, and the resumed tables are equal")


def disk(folder: Path, full: bool) -> None:
    study = Study(folder)
    limits = (100, 1500, 5000, 20_000, 50_000, 100_000, 400_000, 2_000_000)
    for limit in limits if full else limits[2::3]:
        study.clear()
        # Past this size a write fails, wherever in a file that is, as it does on a full disk.
        cap = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (limit, limit))
        process = start(*study.command, preexec_fn=cap, stderr=subprocess.PIPE, text=True)
        said = process.communicate()[1]
        assert (process.returncode, "cannot be written" in said) == (1, True), said
        assert not any(word in said for word in ("Traceback", "crashed", "fault in Undula")), said
        study.finished()
        assert start(*study.command).wait() == 0
        study.check_complete()
    print("full disk: a clear error each time, and the resumed tables are equal")


def decoders(folder: Path, full: bool) -> None:
    study = Study(folder)
    (folder / "sitecustomize.py").write_text(BAD_DECODER)
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "UNDULA_PATIENCE_S": "10"}
    bad = [
        distinct_copy(study.videos / "worm0.avi", folder / f"{x}.avi") for x in ("crashes", "hangs")
    ]
    for jobs in (1, 2):
        study.clear()
        command = "run", *bad, *study.command[1:], "--jobs", jobs
        assert start(*command, env=environment).wait() == 1
        status = status_of(study.results)
        assert "SIGSEGV" in status["crashes.avi"]["cause"]
        assert "hung" in status["hangs.avi"]["cause"]
        assert tables_of(study.results)["features.csv"] == study.tables["features.csv"]
    print("a decoder that crashes, and one that hangs: only their recordings fail")


def together(folder: Path, full: bool) -> None:
    study, array = Study(folder), ("--jobs", 1, "--cluster", "array")
    cases = {
        "two runs": [study.command] * 2,
        "a job array over all videos": [(*study.command, *array)] * 3,
        "a job array with a video each": [
            ("run", video, *study.command[2:], *array) for video in study.videos.iterdir()
        ],
    }
    for name, commands in cases.items():
        study.clear()
        processes = [start(*each) for each in commands]
        assert {process.wait() for process in processes} == {0}
        study.check_complete()
        assert (study.results / "undula.log").read_text().count(": track, ") == 6
        print(f"{name}: each recording is tracked once, and the tables are equal")


def many(folder: Path, full: bool) -> None:
    paths, results = tiny_study(folder / "many", 1000 if full else 100), folder / "many results"
    whole, chance = paths[0].read_bytes(), random.Random(0)
    kinds = [
        b"",
        b"not a video\n",
        chance.randbytes(5000),
        bytes(len(whole)),
        whole[:200],
        whole[: len(whole) * 2 // 3],
        whole[:6000] + chance.randbytes(len(whole) - 6000),
    ]
    bad = paths[9::10]
    for place, path in enumerate(bad):
        path.write_bytes(kinds[place % len(kinds)])
    shutil.rmtree(results, ignore_errors=True)
    first_s = cpu_s((first := start("run", paths[0].parent, "-o", results)).wait)
    status, tables = status_of(results), tables_of(results)
    assert {name for name, row in status.items() if row["cause"]} == {path.name for path in bad}
    assert (first.returncode, len(status)) == (1, len(paths))
    again_s = cpu_s(start("run", paths[0].parent, "-o", results).wait)
    assert tables_of(results) == tables
    print(
        f"{len(paths):,} recordings {dict(Counter(row['status'] for row in status.values()))}: "
        f"{first_s:.0f} s of CPU; a rerun takes {again_s:.1f} s; "
        f"the report has {(results / 'report.html').stat().st_size / 1e6:.0f} MB"
    )


def main() -> None:
    parts = {part.__name__: part for part in (kills, disk, decoders, together, many)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the results")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.parts:
            parts[name]((options.keep or Path(scratch)).resolve(), options.full)


if __name__ == "__main__":
    main()
