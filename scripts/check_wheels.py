"""Check that Undula's dependencies have wheels for every platform that the manual lists.

    python scripts/check_wheels.py

Nothing is installed. The packages are looked up in the index that pip is set to use.
"""

import ast
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

PYPROJECT = Path(__file__).resolve().parents[1] / "pyproject.toml"
PLATFORMS = (
    "x86_64-pc-windows-msvc",
    "aarch64-apple-darwin",
    "x86_64-apple-darwin",
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
)
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
# Numba's wheels for Intel Macs ended before Python 3.14.
WITHOUT_WHEELS = {("x86_64-apple-darwin", "3.14")}
OLDEST_MACOS = "13.0"


def uv_settings() -> dict[str, str]:
    """Return pip's index and certificates as the variables of uv, which ignores pip's settings."""
    command = [sys.executable, "-m", "pip", "config", "list"]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    of_pip = dict(line.split("=", 1) for line in listed.splitlines())
    return {
        variable: ast.literal_eval(of_pip[f"{section}.{key}"])
        for section in ("global", "install", ":env:")  # the last one counts
        for key, variable in (("index-url", "UV_DEFAULT_INDEX"), ("cert", "SSL_CERT_FILE"))
        if f"{section}.{key}" in of_pip
    }


def main() -> None:
    environment = os.environ | uv_settings() | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS}

    def resolves(target: tuple[str, str]) -> bool:
        platform, python = target
        command = [sys.executable, "-m", "uv", "pip", "compile", PYPROJECT]
        command += ["--python-platform", platform, "--python-version", python]
        command += ["--only-binary", ":all:", "--python", sys.executable]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        outcome = f"no wheels\n{done.stderr}" if done.returncode else "wheels"
        print(f"{platform}, Python {python}: {outcome}\n", end="")
        return not done.returncode

    targets = [each for each in product(PLATFORMS, PYTHONS) if each not in WITHOUT_WHEELS]
    with ThreadPoolExecutor(4) as threads:
        outcomes = list(threads.map(resolves, targets))
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
