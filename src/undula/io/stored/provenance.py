"""``provenance.toml`` and ``undula.log``: how a folder's results came about."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from undula.io.atomic import write_bytes


def record_command(path: Path, command: str, record: dict[str, Any]) -> None:
    """Keep the record of a command in place of that of its last run."""
    import tomli_w

    try:
        records = tomllib.loads(path.read_text("utf-8"))
    except (FileNotFoundError, ValueError):  # nothing is read back from it, and the log has it all
        records = {}
    write_bytes(path, tomli_w.dumps(records | {command: record}).encode())


def add_to_log(path: Path, lines: Iterable[str]) -> None:
    """Append lines in one write, so that those of several processes do not mix."""
    plain = ("".join(c if c.isprintable() else "?" for c in line) + "\n" for line in lines)
    with path.open("ab", buffering=0) as file:
        file.write("".join(plain).encode())
