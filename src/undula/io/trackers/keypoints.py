"""Named keypoints, as pose estimators give them, turned into midlines."""

import re
from pathlib import Path

import numpy as np

from undula.io.trackers.tracks_file import (
    UNKNOWN_HEAD,
    TracksFile,
    as_midlines,
    few_points_note,
    frame_times,
    rows_to_tracks,
)
from undula.model.errors import InputError
from undula.model.track import Flag
from undula.model.tracking import Tracking
from undula.model.wording import some_of

MAX_KEYPOINTS = 200

_FRONT = re.compile(r"head|nose|snout|mouth|pharynx|anterior|neck", re.IGNORECASE)
_REAR = re.compile(r"tail|anus|posterior", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
# Hips and shoulders are not listed, as they also name stretches of a worm's midline.
_LIMB = re.compile(
    r"\b(left|right|fore|mid|hind|front)?(ear|eye|paw|leg|wing|fin|knee|antenna)s?\b"
)
_SIDES = (("left", "right"), ("dorsal", "ventral"), (r"\bl\b", "r"))
# Users who cannot tell the head may call the ends left and right.
_END = re.compile(r"end|tip")
_SAMPLED_POSES = 300
# Along a body, successive steps keep within this angle of each other in most frames.
_SHARPEST_USUAL_TURN = np.radians(80)


def check_keypoint_count(path: Path, count: int) -> None:
    """Refuse poses without keypoints, or with more than `MAX_KEYPOINTS`."""
    if not 1 <= count <= MAX_KEYPOINTS:
        cause = f"it has {count:,} keypoints"
        raise InputError(path, cause, f"Export 1 to {MAX_KEYPOINTS} along the midline")


def from_keypoints(
    path: Path,
    *,
    names: list[str],
    points: np.ndarray,
    track: np.ndarray,
    frame: np.ndarray,
    frames: int = 0,
    trusted: np.ndarray | None = None,
    notes: list[str],
) -> TracksFile:
    """Return the tracks of poses `points` (rows, keypoints, 2), in pixels.

    Parameters
    ----------
    trusted
        (rows, keypoints) which points are reliable. A midline needs all of its points.
    """
    check_keypoint_count(path, len(names))
    _check_names(path, names)
    if not len(points):
        raise InputError(path, "it holds no poses", "Export it again, after predicting")
    found = np.isfinite(points).all(axis=2)
    reliable = found if trusted is None else found & trusted
    time_s = frame_times(frame, None, count=frames)
    seen = reliable.any(axis=1)
    points, reliable, track, frame = points[seen], reliable[seen], track[seen], frame[seen]
    whole = reliable.all(axis=1)
    if not whole.any():
        rarest = names[int(reliable.sum(axis=0).argmin())]
        cause = f"no frame has all its keypoints; the rarest is {rarest!r}"
        raise InputError(path, cause, "Train the model further, or export without that keypoint")
    order = _along_body(path, names, points[whole][:: -(-whole.sum() // _SAMPLED_POSES)])
    front = _front_end([names[index] for index in order])
    order = order[::-1] if front < 0 else order
    if len(names) > 1:
        chain = [names[index] for index in order]
        shown = chain if len(chain) <= 12 else [*chain[:5], "...", *chain[-5:]]
        start = ", head first," if front else ""
        notes = [*notes, f"The keypoints were joined{start} in the order {', '.join(shown)}."]
    # A mean over only some of the points would jump along the body.
    midlines = np.where(whole[:, None, None], points[:, order], np.nan)
    columns = {
        "midline": as_midlines(midlines),
        "centroid": midlines[:, 0] if len(names) == 1 else np.full((len(frame), 2), np.nan),
        "flags": np.where(whole, 0, Flag.POOR_FIT),
        "head_confidence": np.full(len(frame), 1 if front else UNKNOWN_HEAD),
    }
    tracks = rows_to_tracks(
        path, columns, track=track, frame=frame, time_s=time_s, unit="px", refuse_repeats=True
    )
    tracking = Tracking(tracks=tracks, time_s=time_s)
    return TracksFile(tracking=tracking, notes=notes + few_points_note(len(names)))


def _check_names(path: Path, names: list[str]) -> None:
    """Refuse names that put two points on opposite sides of the body, or one on a limb."""
    # Spaces part the words of names such as earL and left_ear_2.
    words = [" ".join(_WORD.findall(name)).casefold() for name in names]
    off_midline = [name for name, own in zip(names, words, strict=True) if _LIMB.search(own)]
    for one, other in _SIDES:
        for name, own in zip(names, words, strict=True):
            opposite = re.sub(one, other, own)
            if opposite != own and opposite in words and not _END.search(own):
                off_midline += [name, names[words.index(opposite)]]
    if off_midline:
        listed = some_of([*map(repr, dict.fromkeys(off_midline))])
        cause = f"its keypoints do not lie along one line: no worm's midline has {listed}"
        raise InputError(path, cause, "Export only the keypoints on the midline")


def _along_body(path: Path, names: list[str], poses: np.ndarray) -> list[int]:
    """Return the keypoints in their order along the body, which need not be the file's."""
    positions = poses[..., 0] + 1j * poses[..., 1]
    apart = np.median(np.abs(positions[:, :, None] - positions[:, None]), axis=0)

    def walk(start: int) -> list[int]:
        chain, free = [start], np.ones(len(names), bool)
        for _ in names[1:]:
            free[chain[-1]] = False
            chain.append(int(np.where(free, apart[chain[-1]], np.inf).argmin()))
        return chain

    def length(chain: list[int]) -> float:
        return apart[chain[:-1], chain[1:]].sum()

    listed = list(range(len(names)))
    shortest = min(map(walk, listed), key=length)
    order = listed if length(listed) <= 1.01 * length(shortest) else shortest
    steps = np.diff(positions[:, order])
    turns = np.median(np.abs(np.angle(steps[:, 1:] * steps[:, :-1].conj())), axis=0)
    if len(turns) and turns.max() > _SHARPEST_USUAL_TURN:
        corner = names[order[int(turns.argmax()) + 1]]
        cause = f"its keypoints do not lie along one line: the line doubles back at {corner!r}"
        raise InputError(path, cause, "Export only the keypoints on the midline")
    return order


def _front_end(chain: list[str]) -> int:
    """Return 1 if the names put the head first, -1 if last, and 0 if they do not tell."""
    votes = {
        int(np.sign(len(chain) - 1 - 2 * index)) * side
        for index, name in enumerate(chain)
        for side, words in ((1, _FRONT), (-1, _REAR))
        if words.search(name)
    } - {0}
    return votes.pop() if len(votes) == 1 else 0
