"""The analyses of a study in its report, and whether each still fits the study."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

from undula import report
from undula.io.atomic import write_bytes
from undula.io.stored.analysis import StoredAnalysis, read_analysis, write_analysis
from undula.io.stored.results_folder import ResultsFolder
from undula.report.sections import Section
from undula.study.locks import holding
from undula.study.recipe import fingerprint

_ORDER = ("compare", "classify", "stimulus", "network", "motifs", "embed", "live")
_RECORDINGS = ""


def publish(
    folder: ResultsFolder,
    section: Section,
    *,
    tables: Sequence[str] = (),
    recordings: bool = False,
    shows: bool = True,
) -> None:
    """Store an analysis, and show it in the report, which is started if there is none.

    Parameters
    ----------
    tables, recordings
        What it was made from: these tables of the folder, and the recordings with their labels.
    shows
        False leaves the report to the caller.
    """
    sources = [*tables, *([_RECORDINGS] if recordings else [])]
    with holding(folder):
        marks = {source: _mark(folder, source) for source in sources}
        write_analysis(folder.analysis(section.name), StoredAnalysis(vars(section), marks))
        if not shows:
            return
        html = folder.report.read_bytes() if folder.report.exists() else None
        html = report.with_analyses(html, sections_of(folder), title=title_of(folder))
        write_bytes(folder.report, html)


def title_of(folder: ResultsFolder) -> str:
    """Return the title of a folder's report."""
    return f"Undula report: {folder.path.name}"


def outdated(folder: ResultsFolder) -> list[str]:
    """Return every command that `is_outdated`."""
    return [command for command in _ORDER if is_outdated(folder, command)]


def is_outdated(folder: ResultsFolder, command: str) -> bool:
    """Return whether a command has stored results from other recordings, labels or tables."""
    path = folder.analysis(command)
    return path.exists() and not _fits(folder, read_analysis(path))


def section_of(folder: ResultsFolder, command: str) -> Section:
    """Return a stored analysis. One that no longer fits the study says only that."""
    stored = read_analysis(folder.analysis(command))
    if _fits(folder, stored):
        return Section(**stored.section)
    return Section(name=command, title=stored.section["title"], doubts=[outdated_note(command)])


def stored_commands(folder: ResultsFolder) -> list[str]:
    """Return the commands that have stored an analysis, in the report's order."""
    return [command for command in _ORDER if folder.analysis(command).exists()]


def sections_of(folder: ResultsFolder) -> list[Section]:
    """Return every stored analysis."""
    return [section_of(folder, command) for command in stored_commands(folder)]


def outdated_note(command: str) -> str:
    """Return the sentence that asks for a command to be run again."""
    if command == "live":  # which by itself would follow another worm
        return "The study has changed since its strains were compared. Run `undula live --finish`."
    return f"The study has changed since `undula {command}` wrote its tables. Run it again."


def _fits(folder: ResultsFolder, stored: StoredAnalysis) -> bool:
    return all(_mark(folder, source) == mark for source, mark in stored.made_from.items())


def _mark(folder: ResultsFolder, source: str) -> str:
    if source != _RECORDINGS:
        return _digest(folder.table(source))
    return fingerprint(
        [
            (
                asdict(entry.recording) | {"source": entry.content},
                entry.overrides,
                _digest(folder.edits(entry.id)),
            )
            for entry in folder.read_entries()
            if entry.status in ("done", "cut")
        ]
    )


def _digest(path: Path) -> str:
    if not path.exists():
        return ""
    status = path.stat()
    return _digest_at(path, (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino))


@lru_cache(maxsize=256)
def _digest_at(path: Path, stamp: object) -> str:
    """Several analyses read one table, which may have a gigabyte."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]
