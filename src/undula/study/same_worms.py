"""Files that show one video, as found from the positions and postures of their worms."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from undula.io.names import natural_key
from undula.io.stored.metadata import TracksMetadata
from undula.io.stored.results_folder import Entry
from undula.model.array_store import record_use
from undula.model.recording import Recording
from undula.model.track import Track
from undula.model.tracking import Tracking
from undula.model.wording import some_of

Worms = list[list[float]]

_MAX_WORMS = 48
_COMPARED_FRAMES = 16
_NEIGHBOURS_CHECKED = 4
_MIDLINE_POINTS = [4, 14, 24, 34, 44]
# In body lengths: how far a worm's points may be off, and how far they may move between files.
_TOLERANCE, _LONGEST_MOVE = 0.04, 0.2
_COUNT_ONCE = "Such files count as one replicate, unless the sheet gives each its own `plate`."


def worms_at_ends(tracking: Tracking) -> dict[str, Worms]:
    """Return where the leftmost worms lie in the ``first`` and in the ``last`` frame.

    A row has x and y of the centroid and of a few points of the midline, then how far these may be
    off, and last how far they may move in two frames.
    """
    frames = {"first": 0, "last": len(tracking.time_s) - 1}
    return {name: _worms_in(tracking, frame) for name, frame in frames.items()}


def show_same_video(one: Tracking, other: Tracking) -> bool:
    """Return whether two trackings have the same frames, and in most of them the same worms."""
    if len(one.time_s) != len(other.time_s):
        return False
    frames = np.linspace(0, len(one.time_s) - 1, _COMPARED_FRAMES).round().astype(int)
    pairs = [sorted((_worms_in(one, at), _worms_in(other, at)), key=len) for at in frames]
    found = sum(_count_found(fewer, more, may_move=False) for fewer, more in pairs)
    return found > sum(len(fewer) for fewer, _ in pairs) / 2


def _worms_in(tracking: Tracking, frame: int) -> Worms:
    worms, is_fixed = [], tracking.position_known and tracking.view_offset is None
    for track in tracking.tracks:
        row = int(np.searchsorted(track.frame, frame))
        if len(track) > 1 and row < len(track) and track.frame[row] == frame:
            worms.append(_worm(track, row, row - 1 if row else 1))
    # A camera may follow a lone worm, and then only the very same posture shows that it goes on.
    if len(worms) == 1 and not is_fixed:
        worms[0][-1] = 0.0
    return sorted(worms, key=lambda worm: worm[0])[:_MAX_WORMS]


def _worm(track: Track, row: int, inner: int) -> list[float]:
    record_use(track.midline)
    points, before = (
        np.vstack([track.centroid[at], track.midline[at, _MIDLINE_POINTS]]) for at in (row, inner)
    )
    length = np.nansum(np.linalg.norm(np.diff(track.midline[row], axis=0), axis=1))
    step = np.fmax.reduce(np.linalg.norm(points - before, axis=1))
    move = min(2 * step, _LONGEST_MOVE * length or np.inf)
    return np.append(points, [max(_TOLERANCE * length, 1), move]).astype(float).round(1).tolist()


def find_same_worms(
    entries: Sequence[Entry], metadata: Mapping[str, TracksMetadata]
) -> tuple[dict[str, str], list[str]]:
    """Find the recordings that are parts of one video, or one video saved twice.

    Returns the id of the first of each such set, by the ids of all in it, and warnings.

    Parameters
    ----------
    metadata
        The metadata of each recording's tracks, by id.
    """
    entries = [entry for entry in entries if metadata[entry.id].ends]
    chains, duplicates = _continuations(entries, metadata), _duplicates(entries, metadata)
    sets: dict[str, set[str]] = {}
    for ids in chains + duplicates:
        joined = {*ids}.union(*(sets.get(id, ()) for id in ids))
        sets |= dict.fromkeys(joined, joined)
    warnings = []
    if chains:
        names = [" + ".join([*ids[:3], "…"] if len(ids) > 3 else ids) for ids in chains]
        warnings.append(
            "The worms go on from one file to the next, as in the parts of one video: "
            f"{some_of(names)}. {_COUNT_ONCE} To track the parts as one video, give their rows in "
            "the sheet one name under `recording`."
        )
    if duplicates:
        warnings.append(
            "The worms start and end in the same places, as in one video that was converted or "
            f"saved again: {some_of([*map(' and '.join, duplicates)])}. {_COUNT_ONCE}"
        )
    return {id: min(ids, key=natural_key) for id, ids in sets.items()}, warnings


def _continuations(
    entries: Sequence[Entry], metadata: Mapping[str, TracksMetadata]
) -> list[list[str]]:
    """Return the ids of neighbouring files in which the worms go on from one to the next."""
    chains: list[list[str]] = []
    entries = sorted(entries, key=lambda entry: natural_key(entry.recording.source))
    firsts = [metadata[entry.id].ends["first"] for entry in entries]
    for index, (before, after) in enumerate(pairwise(entries), 1):
        last = metadata[before.id].ends["last"]
        continues = _are_same(last, firsts[index], may_move=True)
        # A lone worm that lies as those of other videos do, as in a channel, may be any worm.
        if continues and len(last) == 1:
            others = (
                firsts[max(index - _NEIGHBOURS_CHECKED, 0) : index]
                + firsts[index + 1 :][:_NEIGHBOURS_CHECKED]
            )
            continues = not any(_are_same(last, other, may_move=True) for other in others)
        if continues and not _are_one_unit(before.recording, after.recording):
            if not chains or chains[-1][-1] != before.id:
                chains.append([before.id])
            chains[-1].append(after.id)
    return chains


def _duplicates(
    entries: Sequence[Entry], metadata: Mapping[str, TracksMetadata]
) -> list[list[str]]:
    """Return the pairs of equally long videos whose worms start and end alike."""

    def order(entry: Entry) -> tuple[int, list[float]]:
        first = metadata[entry.id].ends["first"]
        return metadata[entry.id].frames, first[0][:1] if first else []

    pairs = []
    for one, other in pairwise(sorted(entries, key=order)):
        own, others = metadata[one.id], metadata[other.id]
        is_alike = own.frames == others.frames and all(
            _are_same(own.ends[end], others.ends[end]) for end in ("first", "last")
        )
        if is_alike and len(first := own.ends["first"]) == 1:  # one that is held may be any worm
            is_alike = not _are_same(first, own.ends["last"], may_move=True)
        are_both_labelled = bool(one.recording.labels) == bool(other.recording.labels)
        if is_alike and are_both_labelled and not _are_one_unit(one.recording, other.recording):
            pairs.append(sorted([one.id, other.id], key=natural_key))
    return pairs


def _are_one_unit(first: Recording, second: Recording) -> bool:
    """Return whether the labels already say that two recordings show one plate or animal."""
    own = {name: first.labels[name] for name in ("plate", "worm") if name in first.labels}
    return bool(own) and own.items() <= second.labels.items()


def _are_same(worms: Worms, others: Worms, *, may_move: bool = False) -> bool:
    """Return whether most worms of one frame lie, in the same posture, in the other too."""
    return _count_found(worms, others, may_move=may_move) > max(len(worms), len(others)) / 2


def _count_found(worms: Worms, others: Worms, *, may_move: bool) -> int:
    if not worms or not others:
        return 0
    before, after = (
        np.array(each, float)[:, :-2].reshape(len(each), -1, 2) for each in (worms, others)
    )
    # A camera that follows one worm always has its centroid in the same index.
    if len(before) == len(after) == 1 and np.isnan(before + after).any():
        return 0
    # Either end may have been taken for the head. Without a midline, the centroid counts alone.
    turned = np.hstack([after[:, :1], after[:, :0:-1]])
    distances = np.linalg.norm(before[:, None, None] - np.array([after, turned]), axis=-1)
    apart = np.fmax.reduce(distances, axis=-1).min(axis=(1, 2))
    tolerance, move = np.array(worms, float)[:, -2:].T
    return int((apart <= tolerance + may_move * move).sum())
