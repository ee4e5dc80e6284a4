"""``analyses/*.json``: what a command wrote for the whole study, and what it was made from."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from undula.io.atomic import write_bytes
from undula.io.stored.field_types import checked
from undula.io.stored.versions import check_format, format_of
from undula.model.errors import InputError

# Format version 1 did not list an analysis's files. They are in the report's order, and the main
# table of each comes first.
_VERSION_1_FILES = {
    "compare": "comparisons.csv hits.csv trends.csv",
    "classify": "predictions.csv accuracy.csv confusion.csv elimination.csv elimination_curves.csv "
    "feature_classes.csv transfer.csv selected_features.csv feature_set.csv",
    "stimulus": "stimulus_groups.csv stimulus_series.csv stimulus_tests.csv stimulus_pulses.csv "
    "stimulus_distances*.csv responses.csv responses_glossary.csv",
    "network": "network_clusters.csv network_links.csv network_sets.csv network_pairs.csv "
    "group_distances.csv group_frequencies.csv group_profiles.csv network.graphml",
    "motifs": "motifs.csv motifs_glossary.csv motif_dictionary.csv eigenworm_fit.csv "
    "eigenworms_by_group.csv",
    "embed": "embeddings.csv embeddings_glossary.csv",
    "live": "strain_means.csv",
}
_VERSION_1_PINNED = ("selected_features.csv", "feature_set.csv")


@dataclass(frozen=True, kw_only=True)
class StoredAnalysis:
    """One command's output for a whole study.

    Attributes
    ----------
    command
        The command that wrote it.
    order
        Sections with a lower number come first in the report.
    section
        The fields of its section in the report, if it has one.
    files
        Its files in ``tables/``, with the main table first.
    pinned
        Those of `files` that later commands take as input, and that are therefore never moved.
    text_columns
        For each table, the columns that hold text, even if that looks like numbers.
    first_columns
        For each table, its first column, by which it is told from a user's file of that name.
    made_from
        The hash of each input, by its name.
    control
        The folder's control at the time; None if that is not known.
    code
        The hash of the code that made it.
    """

    command: str
    order: int = 0
    section: dict[str, Any] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    pinned: list[str] = field(default_factory=list)
    text_columns: dict[str, list[str]] = field(default_factory=dict)
    first_columns: dict[str, str] = field(default_factory=dict)
    made_from: dict[str, str] = field(default_factory=dict)
    control: dict[str, str] | None = None
    code: str = ""


def write_analysis(path: Path, analysis: StoredAnalysis) -> None:
    """Write an analysis. Arrays become lists, and NaN becomes null."""
    content = orjson.dumps(
        format_of("analysis") | vars(analysis),
        default=lambda array: array.tolist(),  # for text, and arrays that are not contiguous
        option=orjson.OPT_SERIALIZE_NUMPY,
    )
    write_bytes(path, content)


def read_analysis(path: Path) -> StoredAnalysis:
    """Read what `write_analysis` wrote, in any format version."""
    try:
        fields = orjson.loads(path.read_bytes())
        check_format(path, "analysis", fields)
        del fields["format"]
        if fields.pop("format_version") == 1:
            fields = _upgraded(path, fields)
        return checked(StoredAnalysis(**fields))
    except (ValueError, TypeError, KeyError, AttributeError):
        raise InputError(path, "it is damaged", "Delete it, and run its command again") from None


def _upgraded(path: Path, fields: dict[str, Any]) -> dict[str, Any]:
    """Add the fields that format version 1 lacked."""
    section = dict(fields["section"])
    section["warnings"] = section.pop("doubts")
    command = section["name"]
    tables = path.parents[1] / "tables"
    files = []
    for pattern in _VERSION_1_FILES[command].split():
        found = [*tables.glob(pattern), *(tables / "outdated").glob(pattern)]
        files += sorted({file.name for file in found})
    made_from = {
        name: digest for name, digest in fields["made_from"].items() if f"{name}.csv" not in files
    }
    return {
        "command": command,
        "order": 10 * (list(_VERSION_1_FILES).index(command) + 1),
        "section": section,
        "files": files,
        "pinned": [name for name in files if name in _VERSION_1_PINNED],
        "made_from": made_from,
    }
