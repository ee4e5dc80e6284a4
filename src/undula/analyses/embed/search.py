"""Find the clips whose stored behaviour vectors are nearest to that of one clip."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from undula.analyses.embed.clips import CLIP_COLUMNS
from undula.analyses.embed.files import EmbeddingsMetadata, embeddings_metadata, read_embeddings
from undula.analyses.embed.profiles import nearest_clips, overlapping
from undula.model.errors import InputError, UndulaError
from undula.model.options import REQUIRED, option, takes
from undula.model.wording import some_of
from undula.study.labelling import labels_of
from undula.study.options import ProgressOptions
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stored_recording import StoredRecording

_SEARCH = "Finding similar clips among the stored vectors"


@dataclass(frozen=True)
class SearchOptions(ProgressOptions):
    """Which clip to look for, and where."""

    source: Any = option(REQUIRED, "A results folder.", argument="DIR", typed_as=Path)
    similar_to: str | None = option(
        None, "The recording with the clip to look for, if there are several.", group=_SEARCH
    )
    _: KW_ONLY
    time_s: float | None = option(None, "The time of that clip's middle.", group=_SEARCH)
    track: int | None = option(None, "Its track, if several worms are in view.", group=_SEARCH)
    count: int = option(10, "How many clips to list.", low=1, group=_SEARCH)
    elsewhere: bool = option(False, "Search only the other recordings.", group=_SEARCH)


@takes(SearchOptions)
def similar_clips(options: SearchOptions) -> pd.DataFrame:
    """Find the clips of a study whose behaviour is most like that of one clip.

    The source is a results folder that `embed_recordings` has embedded, or what that returned.

    Returns
    -------
    pandas.DataFrame
        A row per clip, with the nearest first: its ``distance``, recording, track, times and
        labels. The clips overlap neither each other nor the given one.

    Examples
    --------
    >>> embeddings = undula.embed_recordings("results")
    >>> found = undula.similar_clips(embeddings, "plate_1", time_s=3, count=2)
    >>> len(found), list(found)[:3]
    (2, ['distance', 'recording', 'track'])
    """
    if options.time_s is None:
        raise UndulaError("Give the time of the clip to look for, with --time-s.")
    study = Results(getattr(options.source, "path", options.source))
    recordings = [study.stored(recording.id) for recording in study.recordings]
    metadata = {stored.id: _current_metadata(stored) for stored in recordings}
    id, folder = study.entry(options.similar_to).id, recordings[0].folder
    space = metadata[id].space
    if not space:
        cause = f"it has no up-to-date vectors of {id}"
        raise InputError(folder.given, cause, "Run `undula embed`")
    clips, behaviour = read_embeddings(folder.embeddings(id), "clips", "behaviour")
    index = _clip_at(id, clips, options.time_s, options.track)
    given, vector = clips[index], behaviour[index]
    if skipped := [other for other in metadata if metadata[other].space != space]:
        (options.progress or Progress()).warn(
            f"Not searched, for lack of vectors from the same model: {some_of(skipped)}."
        )
    found = []
    for stored in recordings:
        if metadata[stored.id].space != space or (options.elsewhere and stored.id == id):
            continue
        clips, behaviour = read_embeddings(folder.embeddings(stored.id), "clips", "behaviour")
        if stored.id == id:
            apart = ~overlapping(given, clips)
            clips, behaviour = clips[apart], behaviour[apart]
        wells = metadata[stored.id].replicates
        well_of = {track: well for well in wells for track in wells[well]}
        for distance, index in nearest_clips(vector, clips, behaviour, count=options.count):
            row: dict[str, Any] = {"distance": distance, "recording": stored.id}
            row |= {name: clips[name][index].item() for name in CLIP_COLUMNS}
            labels = labels_of(stored.recording, well_of.get(row["track"], ""))
            found.append(row | {name: text for name, text in labels.items() if name not in row})
    found.sort(key=lambda row: row["distance"])
    return pd.DataFrame(found[: options.count] or {"distance": [], "recording": []})


def _current_metadata(stored: StoredRecording) -> EmbeddingsMetadata:
    """Return the metadata of a recording's vectors; empty unless they are of its present tracks."""
    metadata = embeddings_metadata(stored.folder.embeddings(stored.id))
    is_current = stored.has_tracks and metadata.tracks == stored.tracks_hash
    return metadata if is_current else EmbeddingsMetadata()


def _clip_at(id: str, clips: np.ndarray, time_s: float, track: int | None) -> int:
    own = np.ones(len(clips), bool) if track is None else clips["track"] == track
    half_s = (clips["end_s"] - clips["start_s"]) / 2
    offset_s = abs(clips["start_s"] + half_s - time_s)
    near = np.flatnonzero(own & (offset_s <= 1.2 * half_s))
    name = id if track is None else f"Track {track} of {id}"
    if np.isnan(offset_s[own]).all():
        raise UndulaError(f"{name} has no timed clips. Give another recording or track.")
    if not len(near):
        start_s = clips["start_s"][own][np.nanargmin(offset_s[own])]
        problem = f"{name} has no clip at {time_s:g} s"
        raise UndulaError(f"{problem}. The nearest starts at {start_s:.1f} s.")
    tracks = np.unique(clips["track"][near])
    if len(tracks) > 1:
        names = some_of(list(map(str, tracks)), 12)
        raise UndulaError(f"{id} has several worms at {time_s:g} s. Give --track, one of {names}.")
    return int(near[offset_s[near].argmin()])
