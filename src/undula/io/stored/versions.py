"""Each file of a results folder states its format and version."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from undula.model.errors import InputError

VERSIONS = {
    "results": 1,
    "recording": 2,
    "tracks": 1,
    "edits": 2,
    "checks": 1,
    "features": 1,
    "summaries": 1,
    "page": 1,
    "analysis": 2,
    "motifs": 1,
    "motif dictionary": 1,
    "crops": 1,
    "embeddings": 1,
    "weights": 1,
    "live": 1,
    "stimulus": 1,
}


def format_of(kind: str) -> dict[str, Any]:
    """Return the fields that mark a file as being of this kind."""
    return {"format": f"undula {kind}", "format_version": VERSIONS[kind]}


class NewerFormatError(InputError):
    """A later Undula wrote the file, so it must be neither read nor replaced."""


def check_format(path: Path, kind: str, fields: Mapping[str, Any]) -> None:
    """Refuse a file of another kind, or one from a later version."""
    if fields.get("format") != f"undula {kind}":
        raise InputError(path, f"it is not an Undula {kind} file", "Choose another file or folder")
    if fields["format_version"] > VERSIONS[kind]:
        raise NewerFormatError(
            path,
            f"it has format version {fields['format_version']}, and this Undula reads up to "
            f"{VERSIONS[kind]}",
            "Upgrade Undula",
        )
