"""``page.h5``: what the report shows of one recording, kept so that it is drawn only once."""

from pathlib import Path
from typing import Any

from undula.io.stored.hdf5 import reading, writing


def write_page(path: Path, text: str, metadata: dict[str, Any]) -> None:
    """Write a page's JSON, with metadata that `undula.io.stored.hdf5.read_metadata` gives back."""
    with writing(path, "page", metadata) as file:
        file["page"] = text


def read_page(path: Path) -> bytes:
    """Return a page's JSON."""
    with reading(path, "page") as file:
        return file["page"][()]
