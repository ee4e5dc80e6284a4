"""Run the demo and the core tests on a Windows Python under Wine, on x86-64 Linux.

    python scripts/run_under_wine.py FOLDER [TEST ...]

It needs Wine (Debian's ``wine`` and ``wine64``), micromamba and the ``dev`` extra. FOLDER keeps the
Windows installation, about 2 GB, for the next run. Given tests, it runs only those.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CORE_TESTS = [
    "tests/cli",
    "tests/io/stored",
    "tests/io/test_atomic.py",
    "tests/io/test_discovery.py",
    "tests/io/video",
    "tests/model/test_folders.py",
    "tests/posture/test_kernel.py",
    "tests/study/execution/test_executor.py",
    "tests/study/test_locks.py",
    "tests/study/test_long_recordings.py",
]
PYTHON = "3.11"  # 3.12 crashes under Wine 8


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def wine(*command: str | Path, folder: Path = ROOT) -> None:
    """Run a Windows program. Its output goes through a pipe, as it fails on a Linux file."""
    with subprocess.Popen(
        ["wine", *command],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        for line in process.stdout:
            print(line.decode("cp1252", "replace").rstrip(), flush=True)
    if process.returncode:
        sys.exit(f"{' '.join(map(str, command))} ended with status {process.returncode}.")


def install(folder: Path) -> Path:
    """Install Windows' Python and Undula's dependencies in a folder, and return that Python."""
    conda, venv = folder / "conda", folder / "venv"
    if not conda.exists():
        options = ["--yes", "--quiet", "--platform", "win-64", "--channel", "conda-forge"]
        run("micromamba", "create", "--prefix", conda, *options, f"python={PYTHON}")
    shutil.rmtree(conda / "lib", ignore_errors=True)  # Wine would take it for Lib
    if not venv.exists():
        wine("wineboot", "--init")
        wine("winecfg", "-v", "win10")
        wine(conda / "python.exe", "-m", "venv", "--without-pip", "venv", folder=folder)
    target = ["--target", venv / "Lib/site-packages", "--python-version", PYTHON]
    wheels = ["--python-platform", "x86_64-pc-windows-msvc", "--only-binary", ":all:"]
    packages = ["-r", ROOT / "pyproject.toml", "hypothesis", "pytest"]
    run(sys.executable, "-m", "uv", "pip", "install", "--quiet", *target, *wheels, *packages)
    return venv / "Scripts/python.exe"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("tests", nargs="*")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    os.environ.update(
        WINEPREFIX=str(folder / "prefix"),
        WINEDEBUG="-all",
        # No dialogs that wait for a click, and conda's C library, which NumPy needs.
        WINEDLLOVERRIDES="mscoree=;mshtml=;winedbg.exe=d;ucrtbase=n,b",
        WINEPATH=f"Z:{folder}/conda;Z:{folder}/conda/Library/bin",
        PYTHONPATH=f"Z:{ROOT}/src",
        NUMBA_CACHE_DIR=f"Z:{folder}/kernels",
    )
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # importing is slow under Wine
    python = install(folder)
    if not arguments.tests:
        shutil.rmtree(folder / "undula-demo", ignore_errors=True)
        wine(python, "-m", "undula", "demo", folder=folder)
    wine(python, "-m", "pytest", "--verbose", "--tb=short", *(arguments.tests or CORE_TESTS))


if __name__ == "__main__":
    main()
