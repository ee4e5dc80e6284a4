"""The layout of a results folder, and its small files: ``settings.toml`` and ``recording.json``."""

import hashlib
import json
import os
import shutil
import tomllib
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from undula.io.atomic import leftovers_of, stamp_of, write_bytes
from undula.io.names import natural_key
from undula.io.stored.field_types import checked
from undula.io.stored.versions import check_format, format_of
from undula.model.errors import InputError
from undula.model.recording import Calibration, Recording

OWN_FOLDERS = ("recordings", "tables", "models", "analyses")

_WINDOW = ("window", "window_start_s", "window_end_s")
TABLES = {
    "features": (),
    "events": ("track", "kind", "complete"),
    "evidence": (),
    "features_by_recording": ("tracks", "midlines", "n_worms", "worm_seconds"),
    "features_by_track": ("track", "midlines", "worm_seconds"),
    "features_by_window": (*_WINDOW, "tracks", "midlines", "n_worms", "worm_seconds"),
    "features_by_track_and_window": ("track", *_WINDOW, "midlines", "worm_seconds"),
}
"""The tables of features, each with the columns that describe a row beyond its labels."""

Status = Literal["waiting", "done", "cut", "failed"]


@dataclass(kw_only=True)
class Entry:
    """What a results folder knows of one recording.

    Attributes
    ----------
    images, joined
        If it has several files: all of them, and the first of each later part. These names, and
        those of `samples`, are relative to the first file's folder.
    part
        Its name within its source, if that holds several recordings.
    checksum, companions, samples
        Checksums of the video, of the files that are read with it, and of a few of its files one by
        one. An entry of format version 1 has none until its file is seen again.
    stamp, content
        Hashes of the files when the checksum last changed. The tracks' fingerprint includes them.
    paths
        Each path at which the video was found, with the state of its files there; with nothing once
        another video has taken that path.
    labelled_by, rows
        The sheet that lists it, relative to the folder, and checksums of its rows there. The sheet
        is empty if it no longer does, and None if no sheet is known.
    same_worms_as
        If it and others are parts or versions of one video, the id of the first of them.
    overrides, options, sheet
        The values given for tracking, and the `fps` and `um_per_px` from options and the sheet.
    planes
        The `channel` and `z_plane` that were chosen, if it is a microscope file.
    cause, remedy
        Why the recording is cut or failed, and what to do.
    notes, notes_fingerprint
        Warnings about the result, and their fingerprint.
    found_fraction
        The estimated fraction of the worms in view that were tracked, if that is known.
    """

    recording: Recording
    images: list[str] = field(default_factory=list)
    joined: list[str] = field(default_factory=list)
    part: str = ""
    checksum: str = ""
    companions: str = ""
    samples: dict[str, str] = field(default_factory=dict)
    stamp: str = ""
    content: str = ""
    paths: dict[str, str] = field(default_factory=dict)
    labelled_by: str | None = None
    rows: list[str] = field(default_factory=list)
    same_worms_as: str = ""
    overrides: dict[str, Any] = field(default_factory=dict)
    options: dict[str, float] = field(default_factory=dict)
    sheet: dict[str, float] = field(default_factory=dict)
    planes: dict[str, Any] = field(default_factory=dict)
    status: Status = "waiting"
    cause: str = ""
    remedy: str = ""
    notes: list[str] = field(default_factory=list)
    notes_fingerprint: str = ""
    found_fraction: float | None = None

    @property
    def id(self) -> str:
        """The recording's id."""
        return self.recording.id

    @property
    def source(self) -> Path:
        """The recording's file, or its first image."""
        return Path(self.recording.source)

    @property
    def files(self) -> list[Path]:
        """The recording's file, or all its images or parts."""
        return [*map(self.beside, self.images)] or [self.source]

    @property
    def parts(self) -> list[Path]:
        """The first file of each of the video's parts."""
        return [self.source, *map(self.beside, self.joined)]

    def beside(self, name: str) -> Path:
        """Return the path of a file that is named from the first file's folder."""
        return Path(os.path.normpath(self.source.parent / name))

    @property
    def all_paths(self) -> list[str]:
        """Its source, and every other path at which it was found."""
        return list(dict.fromkeys([self.recording.source, *self.paths]))

    @property
    def is_displaced(self) -> bool:
        """Whether its source now holds another video."""
        return self.paths.get(self.recording.source) == ""

    @property
    def rough_bytes(self) -> int:
        """The size of its files, going by the first; 0 if that is not there."""
        return self.source.stat().st_size * max(len(self.images), 1) if self.source.exists() else 0

    @property
    def given_fps(self) -> float | None:
        """The frame rate from an option, or else from the sheet."""
        return self.options.get("fps") or self.sheet.get("fps")


@dataclass(kw_only=True)
class Settings:
    """What applies to the whole folder.

    Attributes
    ----------
    features
        The feature options that are not at their defaults.
    feature_names, regions
        What the files among those options held, so that the folder does not depend on them.
    eigenworms
        The ``origin`` of the basis in use, and its hash under ``mark``.
    sheet
        The sheet in force, relative to the folder, if it is not ``study.csv``.
    study_written, study_seen
        Hashes of ``study.csv`` as Undula wrote it, and as it last saw it.
    """

    undula_version: str = ""
    features: dict[str, Any] = field(default_factory=dict)
    feature_names: list[str] = field(default_factory=list)
    regions: list[dict[str, Any]] = field(default_factory=list)
    eigenworms: dict[str, str] = field(default_factory=lambda: {"origin": "built-in"})
    control: dict[str, str] = field(default_factory=dict)
    sheet: str = ""
    study_written: str = ""
    study_seen: str = ""


def is_results_folder(path: Path) -> bool:
    """Return whether Undula keeps results in this folder."""
    try:
        return b'"undula results"' in (path / "settings.toml").read_bytes()
    except OSError:
        return False


class ResultsFolder:
    """Where each file of a study's results lies."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.given = Path(path).expanduser()
        self.path = self.given.resolve()
        self.report = self.path / "report.html"
        self.study = self.path / "study.csv"
        self.settings = self.path / "settings.toml"
        self.log = self.path / "undula.log"
        self.provenance = self.path / "provenance.toml"
        self.recordings = self.path / "recordings"
        self.features = self.table("features")
        self.models = self.path / "models"
        self.eigenworms = self.models / "eigenworms.csv"

    def table(self, name: str) -> Path:
        """Return the path of a table."""
        return self.path / "tables" / f"{name}.csv"

    def entry(self, id: str) -> Path:
        """Return the path of a recording's description."""
        return self.recordings / id / "recording.json"

    def tracks(self, id: str) -> Path:
        """Return the path of a recording's tracks."""
        return self.recordings / id / "tracks.h5"

    def edits(self, id: str) -> Path:
        """Return the path of a person's corrections to a recording's tracks."""
        return self.recordings / id / "edits.jsonl"

    def checks(self, id: str) -> Path:
        """Return the path of what a person has checked in a recording's tracks."""
        return self.recordings / id / "checked.json"

    def edit_stamps(self) -> dict[str, tuple[int, ...]]:
        """Return the size and time of each edited recording's file of edits, by id."""
        paths = self.recordings.glob(f"*/{self.edits('').name}")
        return {path.parent.name: stamp_of(path) for path in paths}

    def motifs(self, id: str) -> Path:
        """Return the path of a recording's motifs."""
        return self.recordings / id / "motifs.h5"

    def stimulus(self, id: str) -> Path:
        """Return the path of a recording's series around its pulses."""
        return self.recordings / id / "stimulus.h5"

    def crops(self, id: str) -> Path:
        """Return the path of the pictures of a recording's worms."""
        return self.recordings / id / "crops.h5"

    def embeddings(self, id: str) -> Path:
        """Return the path of a recording's vectors per frame and per clip."""
        return self.recordings / id / "embeddings.h5"

    def analysis(self, command: str) -> Path:
        """Return the path of what the report shows of a command's analysis."""
        return self.path / "analyses" / f"{command}.json"

    def series(self, id: str) -> Path:
        """Return the path of a recording's time series."""
        return self.recordings / id / "features.h5"

    def summaries(self, id: str) -> Path:
        """Return the path of a recording's rows of the tables."""
        return self.recordings / id / "summaries.h5"

    def page(self, id: str) -> Path:
        """Return the path of what the report shows of a recording."""
        return self.recordings / id / "page.h5"

    def relative(self, path: Path) -> str:
        """Return a path as seen from this folder; whole, if it is on another drive."""
        same_drive = path.drive == self.path.drive
        return Path(os.path.relpath(path, self.path) if same_drive else path).as_posix()

    def read_settings(self, *, may_be_new: bool = False) -> Settings:
        """Return the settings, refusing a folder whose files are someone else's."""
        if is_results_folder(self.path):
            try:
                fields = tomllib.loads(self.settings.read_text("utf-8"))
                check_format(self.settings, "results", fields)
                return checked(Settings(**_without_format(fields)))
            except (ValueError, TypeError, KeyError) as error:
                raise InputError(
                    self.settings, f"it is damaged ({error})", "Undo the edit"
                ) from None
        if not may_be_new:
            cause = (
                "it is not a results folder" if self.path.exists() else "there is no such folder"
            )
            raise InputError(self.given, cause, "Name the folder given to `undula run` as -o")
        if self.path.is_file():
            raise InputError(self.given, "it is a file", "Give a folder as -o")
        tables = map(self.table, (*TABLES, "status"))
        for taken in (self.settings, self.provenance, self.report, self.eigenworms, *tables):
            if taken.exists():
                raise InputError(taken, "Undula did not write it", "Give another folder as -o")
        return Settings()

    def write_settings(self, settings: Settings) -> None:
        """Write the settings, which also marks the folder as one of results."""
        import tomli_w

        write_bytes(self.settings, tomli_w.dumps(format_of("results") | asdict(settings)).encode())

    def read_entries(self) -> list[Entry]:
        """Return every recording, in the natural order of ids."""
        ids = [path.parent.name for path in self.recordings.glob("*/recording.json")]
        return [self.read_entry(id) for id in sorted(ids, key=natural_key)]

    def read_entry(self, id: str) -> Entry:
        """Return one recording."""
        path = self.entry(id)
        try:
            fields = json.loads(path.read_bytes())
            check_format(path, "recording", fields)
            recording = fields.pop("recording") | {"id": id}
            recording["source"] = self._locate(
                recording["source"], fields.pop("source_from_results")
            )
            relative = fields.pop("paths_from_results", [])
            fields["paths"] = self._locate_paths(fields.get("paths", {}), relative)
            recording["calibration"] = Calibration(**recording["calibration"])
            recording["stimuli"] = tuple(map(tuple, recording["stimuli"]))
            return checked(Entry(recording=Recording(**recording), **_without_format(fields)))
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            remedy = "Delete its folder, and run again to track that recording anew"
            raise InputError(path, "it is damaged", remedy) from None

    def _locate(self, absolute: str, relative: str) -> str:
        """Return where a source is now: it may have been moved or copied with the results."""
        before, beside = Path(absolute), Path(os.path.normpath(self.path / relative))
        if not beside.exists() or (
            before.exists() and before.stat().st_size != beside.stat().st_size
        ):
            return absolute
        return str(beside)

    def _locate_paths(self, paths: dict[str, str], relative: list[str]) -> dict[str, str]:
        located = {}
        for (path, state), other in zip(paths.items(), relative, strict=True):
            located[self._locate(path, other)] = state
            # In a copy of the study, the sheet names this path, though the video is not there.
            if os.path.isdir((beside := Path(os.path.normpath(self.path / other))).parent):  # noqa: PTH112
                located.setdefault(str(beside), state and "outdated")
        return located

    def write_entry(self, entry: Entry) -> None:
        """Write one recording's description."""
        fields = format_of("recording") | asdict(entry)
        fields["source_from_results"] = self.relative(entry.source)
        fields["paths_from_results"] = [self.relative(Path(path)) for path in entry.paths]
        content = json.dumps(fields, indent=2) + "\n"
        write_bytes(self.entry(entry.id), content.encode())

    def drop(self, id: str) -> Path | None:
        """Delete a recording's results. Return where a person's edits of it were put, if any."""
        kept = None
        if self.edits(id).exists():
            digest = hashlib.sha256(self.edits(id).read_bytes()).hexdigest()[:8]
            kept = self.edits(id).replace(self.recordings / f"{id}.edits-{digest}.jsonl")
        self.entry(id).unlink(missing_ok=True)  # first, so that a kill leaves no half recording
        shutil.rmtree(self.recordings / id, ignore_errors=True)
        return kept

    def clear_leftovers(self) -> None:
        """Delete the temporary files of killed commands, while no other command is at work."""
        tops = (self.report, self.study, self.settings, self.provenance)
        paths = [path for top in tops for path in leftovers_of(top)]
        for own in OWN_FOLDERS:
            paths += (self.path / own).glob("*/.*.part.*" if own == "recordings" else ".*.part.*")
        for path in paths:
            if path.suffix != self.edits("").suffix:  # a viewer writes those at any time
                with suppress(OSError):
                    path.unlink()


def _without_format(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if not name.startswith("format")}
