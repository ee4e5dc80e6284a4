"""What commands have written for a whole study, and whether it is still current.

Each analysis is stored with the hashes of its inputs, and so are the tables of features and the
report. Where an analysis's files lie says how it stands:

- ``tables/``: the latest analysis of its command.
- ``tables/<command>_of_<tables>/``: an earlier one, of other tables.
- ``tables/outdated/``: either of these, once an input has changed.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from undula import report
from undula.io.atomic import move, unwritable, write_bytes
from undula.io.stored.analysis import StoredAnalysis, read_analysis, write_analysis
from undula.io.stored.results_folder import Entry, ResultsFolder, is_results_folder
from undula.io.tabular.csv_files import guard, unguard, write_table
from undula.io.tabular.profiles import glossary_of, write_profiles
from undula.model.errors import InputError
from undula.model.profiles import Profiles
from undula.report.sections import Section
from undula.study.fingerprints import code_hash, file_hash, hash_of
from undula.study.locks import lock_on
from undula.study.stored_recording import StoredRecording

Output: TypeAlias = pd.DataFrame | Profiles | bytes
"""A table, which becomes a CSV file, or the content of another file."""

RECORDINGS = "recordings"
"""The input that stands for all tracks, with their labels, calibration and edits."""
SOURCE = "source:"
"""With a file's name after it, the input that stands for a user's table."""
SHEET = SOURCE + "sheet:"
"""The same for a sheet with more labels for such a table."""
OUTDATED = "outdated"
"""The folder in ``tables/`` to which outdated tables are moved."""

_ANALYSES = Path(__file__).parents[1] / "analyses"
_UNFINISHED = {"unfinished": "yes"}


class StoredAnalyses:
    """The analyses in a results folder, as they stand when this object is made.

    Attributes
    ----------
    records
        By key, in the report's order. The key of a command's latest analysis is the command.
    """

    def __init__(self, folder: ResultsFolder) -> None:
        self._folder = folder
        self._tables = folder.features.parent
        paths = sorted(folder.analysis("").parent.glob("[!.]*.json"))
        records = {path.stem: read_analysis(path) for path in paths}
        self.records = dict(sorted(records.items(), key=lambda item: item[1].order))

    def owner_of(self, table: str) -> str | None:
        """Return the command whose latest analysis wrote a table."""
        for key, record in self.records.items():
            if key == record.command and f"{table}.csv" in record.files:
                return key
        return None

    def text_columns_of(self, table: str) -> list[str] | None:
        """Return the columns of a table that hold text, if they were recorded."""
        owner = self.owner_of(table)
        return self.records[owner].text_columns.get(table) if owner else None

    def path_of(self, table: str) -> Path:
        """Return where a table is now, be it current or outdated."""
        current = self._folder.table(table)
        outdated = self._tables / OUTDATED / current.name
        return outdated if outdated.exists() and not current.exists() else current

    def is_outdated(self, key: str) -> bool:
        """Return whether an analysis exists, and any of its inputs has changed or is outdated."""
        if key not in self.records:
            return False
        for name, digest in self.records[key].made_from.items():
            owner = self.owner_of(name)
            if self.hash_of(name) != digest or (owner and self.is_outdated(owner)):
                return True
        return False

    def is_due(self, command: str) -> bool:
        """Return whether an analysis is missing, is outdated, or is from before a new control.

        `undula run` repeats only those, as any other may have the user's own options.
        """
        if command not in self.records or self.is_outdated(command):
            return True
        return self.records[command].control not in (None, _control_of(self._folder))

    def has_other_code(self, key: str) -> bool:
        """Return whether another version of an analysis made it.

        It is kept with a warning, as its inputs are unchanged and may no longer be at hand.
        """
        record = self.records[key]
        is_installed = (_ANALYSES / record.command).is_dir()
        return is_installed and record.code != analysis_code_hash()

    def outdated(self) -> list[str]:
        """Return the commands whose latest section of the report is outdated."""
        return [
            key
            for key, record in self.records.items()
            if key == record.command and record.section and self.is_outdated(key)
        ]

    def sections(self) -> list[Section]:
        """Return the report's sections. That of an outdated analysis only says so."""
        sections = []
        for key, record in self.records.items():
            if not record.section:
                continue
            if not self.is_outdated(key):
                sections.append(self.section(key))
            elif key == record.command:
                title = record.section["title"]
                sections.append(Section(name=key, title=title, warnings=[outdated_note(key)]))
        return sections

    def section(self, key: str) -> Section:
        """Return an analysis's section. If a command has several, each names its tables."""
        record = self.records[key]
        section = replace(Section(**record.section), name=key)
        if self.has_other_code(key):
            section = replace(
                section, warnings=[other_code_note(record.command), *section.warnings]
            )
        if sum(other.command == record.command for other in self.records.values()) == 1:
            return section
        suffix = f" ({_subject(record).replace('+', ' and ')})"
        label = section.label and section.label + suffix
        return replace(section, title=section.title + suffix, label=label)

    def hash_of(self, name: str) -> str:
        """Return the present hash of an input: the recordings, a user's table or one of ours."""
        if name == RECORDINGS:
            return self._recordings_hash
        if name == "":
            return self._version_1_recordings_hash
        if name.startswith(SOURCE):
            return read_sources(self._folder).get(name.removeprefix(SOURCE), "")
        return file_hash(self.path_of(name))

    def hashes_of(self, inputs: Sequence[str]) -> dict[str, str]:
        """Return the hashes to store with a result that was just made from these inputs."""
        hashes = {name: self.hash_of(name) for name in inputs}
        lock = lock_on(self._folder)
        if RECORDINGS in inputs and lock and lock.has_new_edits():
            return hashes | _UNFINISHED
        return hashes

    @cached_property
    def _entries(self) -> list[Entry]:
        return [entry for entry in self._folder.read_entries() if entry.status in ("done", "cut")]

    @cached_property
    def _recordings_hash(self) -> str:
        recordings = []
        for entry in self._entries:
            stored = StoredRecording(self._folder, entry)
            tracks = (stored.metadata.fingerprint, stored.edits) if stored.has_tracks else None
            recordings.append((_described(entry), tracks))
        return hash_of(recordings)

    @cached_property
    def _version_1_recordings_hash(self) -> str:
        recordings = []
        for entry in self._entries:
            edits = file_hash(self._folder.edits(entry.id))
            recordings.append((_described(entry), entry.overrides, edits))
        return hash_of(recordings)

    def _places(self, key: str, file: str) -> tuple[Path, Path]:
        """Return the paths of a file for when its analysis is current, and outdated."""
        relative = Path(file) if key == self.records[key].command else Path(key, file)
        return self._tables / relative, self._tables / OUTDATED / relative

    def move_outdated_tables(self) -> None:
        """Move outdated tables to ``tables/outdated``, and back those that are current again."""
        outdated = set(filter(self.is_outdated, self.records))
        for key, record in self.records.items():
            for file in set(record.files) - set(record.pinned):
                current, aside = self._places(key, file)
                if key in outdated:
                    _move(current, aside)
                elif current.exists():
                    _delete(aside)
                else:
                    _move(aside, current)

    def check_replaceable(self, table: str, first_column: str, command: str) -> None:
        """Refuse to replace another command's table, or a file that seems to be the user's."""
        path, owner = self._folder.table(table), self.owner_of(table)
        if owner not in (None, command):
            raise InputError(path, f"it belongs to `undula {owner}`", "Give another folder as -o")
        earlier = self.records[owner].first_columns if owner else {}
        _refuse_to_replace_users_file(path, {first_column, earlier.get(table, first_column)})

    def make_room(self, new: StoredAnalysis, spared: Collection[Path]) -> str | None:
        """Clear a command's earlier analysis out of the way of a new one.

        If that was of other tables, it is kept under another key, which is returned. Files that
        the new analysis will replace, and `spared` ones, are not deleted.
        """
        own = {key: each for key, each in self.records.items() if each.command == new.command}
        superseded = {key for key, each in own.items() if _subject(each) == _subject(new)}
        latest, kept_as = own.get(new.command), None
        if latest and new.command not in superseded:
            kept_as = _key_of_earlier(latest, taken=self.records)
            self.records[kept_as] = latest
            for file in latest.files:
                moves = zip(
                    self._places(new.command, file), self._places(kept_as, file), strict=True
                )
                for origin, target in moves:
                    if origin not in spared:
                        _move(origin, target)
            write_analysis(self._folder.analysis(kept_as), latest)
        replaced = {self._tables / file for file in new.files}
        for key in superseded | (own.keys() & {new.command}):
            for file in self.records[key].files:
                for path in set(self._places(key, file)) - replaced - set(spared):
                    _delete(path)
            if key != new.command:
                self._folder.analysis(key).unlink()
        return kept_as


def store(
    folder: ResultsFolder,
    analysis: StoredAnalysis,
    outputs: Mapping[str, Output],
    *,
    inputs: Sequence[str],
    spared: Collection[Path] = (),
    note: Callable[[str], None] = lambda text: None,
) -> dict[str, Path]:
    """Write an analysis and its tables, in place of its command's last analysis of the same inputs.

    Parameters
    ----------
    outputs
        Tables by their names, and other files by their names with the suffix.
    inputs
        The names of the folder's tables that it read, or `RECORDINGS`, or `SOURCE` and a name.
    spared
        Files that must not be deleted, because the command was given them.

    Returns
    -------
    dict
        The path of each output.
    """
    stored = StoredAnalyses(folder)
    paths, files, text_columns, first_columns = {}, [], {}, {}
    for name, output in outputs.items():
        path = folder.features.with_name(name) if isinstance(output, bytes) else folder.table(name)
        paths[name] = path
        files.append(path.name)
        if isinstance(output, Profiles):
            files.append(glossary_of(path).name)
        elif isinstance(output, pd.DataFrame):
            text = output.select_dtypes(exclude=["number", "bool"])
            text_columns[name] = [str(column) for column in text]
        if not isinstance(output, bytes):
            labels = output.labels if isinstance(output, Profiles) else output
            first_columns[name] = str(labels.columns[0])
            stored.check_replaceable(name, first_columns[name], analysis.command)
    made_from = stored.hashes_of(inputs)
    analysis = replace(
        analysis,
        files=files,
        text_columns=text_columns,
        first_columns=first_columns,
        made_from=made_from,
        control=_control_of(folder),
        code=analysis_code_hash(),
    )
    if kept_as := stored.make_room(analysis, spared):
        note(f"The earlier analysis of other tables is kept in tables/{kept_as}.")

    # If the command is killed now, what it has written so far counts as outdated.
    record = folder.analysis(analysis.command)
    write_analysis(record, replace(analysis, made_from=made_from | _UNFINISHED))
    for name, output in outputs.items():
        _write(paths[name], output)
    write_analysis(record, analysis)
    return paths


def record_written(
    folder: ResultsFolder, command: str, *, inputs: Sequence[str], files: Sequence[str] = ()
) -> None:
    """Record what the tables of ``features``, or the ``report``, have just been made from."""
    stored = StoredAnalyses(folder)
    made_from = stored.hashes_of(inputs)
    record = StoredAnalysis(command=command, files=list(files), made_from=made_from)
    stored.make_room(record, spared=())
    write_analysis(folder.analysis(command), record)


def start_report(folder: ResultsFolder) -> None:
    """Write a report of the analyses alone, if the folder has no report."""
    if not folder.report.exists():
        sections = StoredAnalyses(folder).sections()
        html = report.render_report([], title=title_of(folder), sections=sections)
        write_bytes(folder.report, html)


def refresh(folder: ResultsFolder) -> None:
    """Make the report and ``tables/`` show the analyses that are current, and no others."""
    stored = StoredAnalyses(folder)
    if folder.report.exists():
        sections = stored.sections()
        if stored.is_outdated("report"):
            warning = "The study has changed since this report was written. Run `undula report`."
            sections.insert(0, Section(name="report", title="Out of date", warnings=[warning]))
        html = report.with_analyses(folder.report.read_bytes(), sections)
        write_bytes(folder.report, html)
    stored.move_outdated_tables()


def study_name(folder: ResultsFolder) -> str:
    """Return the name of a results folder; if that is only ``results``, of the one it lies in."""
    path = folder.path
    if re.fullmatch(r"results(-\d+)?", path.name) and path.parent.name:
        return path.parent.name
    return path.name


def title_of(folder: ResultsFolder) -> str:
    """Return the title of a folder's report."""
    return f"Undula report: {study_name(folder)}"


def analysis_code_hash() -> str:
    """Return the hash of all code that computes, since an analysis may use any of it."""
    return code_hash(("undula",))


def other_code_note(command: str) -> str:
    """Return the warning about an analysis that another version made."""
    return f"Another version of Undula made this. Run `undula {command}` again to update it."


def outdated_note(command: str) -> str:
    """Return the sentence that asks for a command to be run again."""
    if command == "live":  # which by itself would follow another worm
        return "The study has changed since its strains were compared. Run `undula live --finish`."
    if command == "features":  # which by itself would forget the folder's feature options
        return "The study has changed since its features were measured. Run `undula report`."
    return f"The study has changed since `undula {command}` wrote its tables. Run it again."


def read_sources(folder: ResultsFolder) -> dict[str, str]:
    """Return the hash of each of the user's tables that was analysed into a folder, by name."""
    if not folder.table("source").exists():
        return {}
    table = pd.read_csv(folder.table("source"), dtype=str, keep_default_na=False)
    return dict(zip(map(unguard, table["source"]), table["fingerprint"], strict=True))


def _subject(analysis: StoredAnalysis) -> str:
    """Return the tables that were analysed; nothing for an analysis of the recordings."""
    names = analysis.made_from.keys() - _UNFINISHED.keys()
    if names & {RECORDINGS, ""}:
        return ""
    tables = [name.removeprefix(SOURCE) for name in names if not name.startswith(SHEET)]
    return "+".join(sorted(tables))


def _key_of_earlier(analysis: StoredAnalysis, taken: Collection[str]) -> str:
    subject = re.sub(r"[^\w+-]", "_", _subject(analysis).removesuffix(".csv"))
    key = f"{analysis.command}_of_{subject[:100]}"
    while key in taken:
        key += "_"
    return key


def _control_of(folder: ResultsFolder) -> dict[str, str]:
    return folder.read_settings().control if is_results_folder(folder.path) else {}


def _refuse_to_replace_users_file(path: Path, first_columns: Collection[str]) -> None:
    """Refuse a file that starts with none of these columns."""
    if path.exists():
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            header = file.readline(1000)
        names = "|".join(re.escape(guard(name)) for name in first_columns)
        if not re.match(rf'"?({names})"?(\W|$)', header):
            raise InputError(path, "Undula did not write it", "Move it elsewhere")


def _write(path: Path, output: Output) -> None:
    if isinstance(output, bytes):
        write_bytes(path, output)
    elif isinstance(output, pd.DataFrame):
        write_table(path, output)
    else:
        meanings = output.meanings
        write_profiles(
            path,
            output.labels.to_dict("records"),
            output.values.to_numpy(),
            label_meanings={name: meanings.get(name, "") for name in output.labels},
            measurements={
                name: (output.units.get(name, ""), meanings.get(name, "")) for name in output.values
            },
        )


def _described(entry: Entry) -> dict[str, object]:
    """Return a recording as it is hashed, with the fields that format version 1 had."""
    fields = asdict(entry.recording) | {"source": entry.content}
    del fields["bad_wells"]  # they follow from the content
    return fields


def _move(origin: Path, target: Path) -> None:
    if origin.exists():
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            move(origin, target)
        except OSError as error:
            raise unwritable(origin, error) from error
        _remove_empty_folders(origin)


def _delete(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(path, error) from error
    _remove_empty_folders(path)


def _remove_empty_folders(path: Path) -> None:
    with suppress(OSError):
        for parent in takewhile(lambda parent: parent.name != "tables", path.parents):
            parent.rmdir()
