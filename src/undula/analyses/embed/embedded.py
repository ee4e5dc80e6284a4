"""A study's stored vectors, read back: as tables, and by likeness."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from undula.analyses.embed.files import read_embeddings, read_images
from undula.analyses.embed.profiles import nearest_clips, overlapping
from undula.io.stored.hdf5 import read_about
from undula.io.stored.results_folder import Entry, ResultsFolder
from undula.io.tabular.profiles import read_profiles
from undula.model.display import Card, Shown
from undula.model.errors import InputError, UndulaError
from undula.model.options import PathLike
from undula.model.wording import counted, some_of
from undula.study.labelling import labels_of
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stages import about_if_whole, about_tracks, corrected_fingerprint

if TYPE_CHECKING:
    import pandas as pd

    from undula.model.profiles import Profiles

_CLIP_COLUMNS = ("track", "start_frame", "end_frame", "start_s", "end_s", "coiled")


@dataclass(frozen=True, eq=False, repr=False)
class Embeddings(Shown):
    """What `embed_recordings` made. Vectors are read when they are asked for.

    Attributes
    ----------
    weights
        The file of the model that was used.
    summary, doubts
        The result in a few sentences, and reasons not to trust it.
    written
        The main files, by their titles.
    failures
        Inputs that were not processed.
    """

    path: Path
    weights: Path
    recordings: Sequence[str]
    summary: Sequence[str] = ()
    doubts: Sequence[str] = ()
    written: dict[str, Path] = field(default_factory=dict)
    failures: Sequence[InputError] = ()

    def _card(self) -> Card:
        found = f"of {counted(len(self.recordings), 'recording')} in {self.path}"
        return Card(found, self.summary, self.doubts, ".profiles, .frames(), .clips()")

    @property
    def profiles(self) -> Profiles:
        """A row per replicate, with labels and values apart."""
        return read_profiles(ResultsFolder(self.path).table("embeddings"))

    def frames(self, recording: str | None = None) -> pd.DataFrame:
        """Return a row per worm and frame: where its crop lies, then ``pose_00`` to ``pose_63``."""
        rows, pose = read_embeddings(self._file("embeddings", recording), "frames", "pose")
        return _table(rows, rows.dtype.names or (), pose, "pose_{:02}")

    def clips(self, recording: str | None = None) -> pd.DataFrame:
        """Return a row per clip: its track and times, then ``behaviour_000`` and so on."""
        parts = read_embeddings(self._file("embeddings", recording), "clips", "behaviour")
        return _table(parts[0], _CLIP_COLUMNS, parts[1], "behaviour_{:03}")

    def crops(self, rows: Sequence[int], recording: str | None = None) -> np.ndarray:
        """Return the images (n, size, size) behind these rows of `frames`."""
        path = self._file("crops", recording)
        count = read_about(path.with_name("embeddings.h5"), "embeddings")["frames"]
        return read_images(path, np.arange(count)[np.asarray(rows)])

    def _file(self, kind: str, recording: str | None) -> Path:
        if recording is None and len(self.recordings) == 1:
            recording = self.recordings[0]
        if recording not in self.recordings:
            remedy = f"Give one of {some_of(self.recordings)}"
            raise InputError(self.path, f"it has no embedded recording {recording!r}", remedy)
        return getattr(ResultsFolder(self.path), kind)(recording)


def _table(rows: np.ndarray, names: Sequence[str], vectors: np.ndarray, name: str) -> pd.DataFrame:
    import pandas as pd

    values = pd.DataFrame(vectors, columns=list(map(name.format, range(vectors.shape[1]))))
    return pd.concat([pd.DataFrame({each: rows[each] for each in names}), values], axis=1)


def similar_clips(
    results: PathLike | Results | Embeddings,
    recording: str | None = None,
    *,
    time_s: float,
    track: int | None = None,
    count: int = 10,
    elsewhere: bool = False,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Return the clips of a study whose behaviour is most like that of one, the nearest first.

    No two of them overlap each other or the given clip.

    Parameters
    ----------
    recording, time_s, track
        The clip: the one whose middle is nearest to this time. The recording and the track may be
        left out where there is only one.
    elsewhere
        Search only the other recordings.

    Examples
    --------
    >>> undula.similar_clips("results", "unc-1_a", time_s=42)  # doctest: +SKIP
    """
    import pandas as pd

    if count < 1:
        raise UndulaError(f"--count is {count}; give 1 or more.")
    study = Results(results.path if isinstance(results, Results | Embeddings) else results)
    folder, id = ResultsFolder(study.path), study.entry(recording).id
    abouts = {each.id: _fitting(folder, study.entry(each.id)) for each in study.recordings}
    if not abouts[id]:
        cause = f"it has no up-to-date vectors of {id}"
        raise InputError(folder.given, cause, "Run `undula embed`")
    clips, behaviour = read_embeddings(folder.embeddings(id), "clips", "behaviour")
    place = _clip_at(id, clips, time_s, track)
    given, wanted = clips[place], behaviour[place]
    found, unlike = [], [key for key in abouts if abouts[key].get("space") != abouts[id]["space"]]
    if unlike:
        (progress or Progress()).doubt(
            f"Not searched, for lack of vectors from the same model: {some_of(unlike)}."
        )
    for each in study.recordings:
        if (about := abouts[each.id]).get("space") != abouts[id]["space"] or (
            elsewhere and each.id == id
        ):
            continue
        clips, behaviour = read_embeddings(folder.embeddings(each.id), "clips", "behaviour")
        if each.id == id:
            apart = ~overlapping(given, clips)
            clips, behaviour = clips[apart], behaviour[apart]
        wells = {one: well for well, tracks in about["replicates"].items() for one in tracks}
        for distance, place in nearest_clips(wanted, clips, behaviour, count=count):
            row: dict[str, Any] = {"distance": distance, "recording": each.id}
            row |= {name: clips[name][place].item() for name in _CLIP_COLUMNS}
            labels = labels_of(each, wells.get(row["track"], ""))
            found.append(row | {name: text for name, text in labels.items() if name not in row})
    found.sort(key=lambda row: row["distance"])
    return pd.DataFrame(found[:count] or {name: [] for name in ("distance", "recording")})


def _fitting(folder: ResultsFolder, entry: Entry) -> dict[str, Any]:
    """Return the summary of a recording's vectors, if they are of its present tracks."""
    about, tracks = (
        about_if_whole(folder.embeddings(entry.id), "embeddings"),
        about_tracks(folder, entry),
    )
    return about if tracks and about.get("tracks") == corrected_fingerprint(tracks) else {}


def _clip_at(id: str, clips: np.ndarray, time_s: float, track: int | None) -> int:
    if not math.isfinite(time_s):
        raise UndulaError(f"--time-s is {time_s}; give a time in seconds.")
    own = np.ones(len(clips), bool) if track is None else clips["track"] == track
    half = (clips["end_s"] - clips["start_s"]) / 2
    off = abs(clips["start_s"] + half - time_s)
    near = np.flatnonzero(own & (off <= 1.2 * half))
    who = id if track is None else f"Track {track} of {id}"
    if not len(near):
        if np.isnan(off[own]).all():
            raise UndulaError(f"{who} has no timed clips. Give another recording or track.")
        start_s = clips["start_s"][own][np.nanargmin(off[own])]
        raise UndulaError(
            f"{who} has no clip at {time_s:g} s. The nearest starts at {start_s:.1f} s."
        )
    if len(tracks := np.unique(clips["track"][near])) > 1:
        names = some_of(list(map(str, tracks)), 12)
        raise UndulaError(f"{id} has several worms at {time_s:g} s. Give --track, one of {names}.")
    return int(near[off[near].argmin()])
