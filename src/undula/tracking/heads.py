"""Which end is the head, from all that a track shows.

A track is cut where the ends could have been confused. Each part weighs four cues, and the
parts then inform each other across the cuts. No single cue can overrule the other three, so a
worm that only backs up, or lies still, is read correctly.
"""

from dataclasses import dataclass

import numpy as np

from undula.posture.polyline import lengths
from undula.tracking.orientation import follow_one_end
from undula.tracking.pieces import Piece
from undula.tracking.stream import Sightings
from undula.tracking.tracing import SHADE

# Below this clarity, or after a gap, the next midline may start at either end.
_CLEAR = 0.35
_CARRIED_ODDS = 6.0
_SWING_S = 0.25
_ASSUMED_FPS = 15.0


@dataclass(frozen=True, eq=False)
class _Parts:
    """A track's midlines in parts, within each of which one end is followed without doubt."""

    rows: np.ndarray
    part: np.ndarray
    links: np.ndarray
    cues: np.ndarray
    skews: np.ndarray
    counts: np.ndarray


def orient(pieces: list[Piece], sightings: Sightings, fps: float | None) -> None:
    """Turn the midlines of `pieces` head first, in place, and fill in the confidence."""
    pieces = [piece for piece in pieces if piece.track.has_midline.any()]
    parts = [_cut(piece, sightings, fps or _ASSUMED_FPS) for piece in pieces]
    if not parts:
        return
    odds = [_pool(each.cues.sum(axis=1), each.links) for each in parts]
    # The worms of one recording look alike: what marks the heads of most marks those of the rest.
    skews = np.concatenate([each.skews for each in parts])
    votes = np.concatenate(
        [np.tanh(o / 2) * np.minimum(e.counts / 10, 1) for o, e in zip(odds, parts, strict=True)]
    )
    total, start = votes @ skews, 0
    for piece, each in zip(pieces, parts, strict=True):
        own = votes[start : start + len(each.skews), None] * each.skews
        start += len(own)
        others = total - own
        weight = abs(votes).sum() - abs(votes[start - len(own) : start])
        size = np.linalg.norm(others, axis=1) + 1e-9
        agreement = (each.skews * others).sum(axis=1) / (
            size * np.linalg.norm(each.skews, axis=1) + 1e-9
        )
        likeness = 3.0 * agreement * weight / (weight + 2) * each.counts / (each.counts + 2)
        final = _pool(each.cues.sum(axis=1) + likeness, each.links)[each.part]
        _turn(piece, each.rows[final < 0])
        piece.track.head_confidence[each.rows] = 1 / (1 + np.exp(-abs(final)))


def _turn(piece: Piece, rows: np.ndarray) -> None:
    track = piece.track
    track.midline[rows], track.width[rows] = track.midline[rows, ::-1], track.width[rows, ::-1]


def _cut(piece: Piece, sightings: Sightings, fps: float) -> _Parts:
    track = piece.track
    rows = np.flatnonzero(track.has_midline)
    turned, clarity = follow_one_end(track.midline[rows])
    _turn(piece, rows[turned])
    traced, gaps = piece.traced[rows], np.diff(rows)
    strength = (
        _CARRIED_ODDS * np.minimum(clarity / 0.6, 1) ** 2 / (1 + (gaps - 1) / (0.5 * fps)) ** 2
    )
    cuts = (clarity < _CLEAR) | (gaps > 1) | (traced[1:] & ~traced[:-1])
    part = np.r_[0, np.cumsum(cuts)]

    def total(values: np.ndarray, where: np.ndarray) -> np.ndarray:
        sums = np.zeros((part[-1] + 1, *values.shape[1:]))
        if len(values):
            firsts = np.flatnonzero(np.diff(part[where], prepend=-1))
            sums[part[where][firsts]] = np.add.reduceat(values, firsts, dtype=float)
        return sums

    measured = np.flatnonzero(traced)
    shade = sightings.blobs["trace"][piece.blobs[rows[measured]], :, SHADE]
    shade[turned[measured]] = shade[turned[measured], ::-1]
    counts = np.bincount(part[measured], minlength=part[-1] + 1)
    width, shade = total(track.width[rows[measured]], measured), total(shade, measured)
    width, shade = (
        each / (each[:, 12:37].mean(axis=1, keepdims=True) + 1e-9) for each in (width, shade)
    )
    width, shade = width - width[:, ::-1], shade - shade[:, ::-1]
    trust = counts / (counts + 1)

    midline = track.midline[rows] + sightings.view_offset[track.frame[rows], None].astype(
        np.float32
    )
    lag = max(round(_SWING_S * fps), 1)
    pairs = np.flatnonzero((part[lag:] == part[:-lag]) & (rows[lag:] - rows[:-lag] == lag))
    before, after = midline[pairs], midline[pairs + lag]
    axis = before[:, 8:40:4] - before[:, 12:44:4] + after[:, 8:40:4] - after[:, 12:44:4]
    axis /= np.linalg.norm(axis, axis=2, keepdims=True) + 1e-9
    slide = (
        ((after - before)[:, 10:42:4] * axis).sum(axis=2).mean(axis=1)
        / np.median(lengths(midline[::10]))
        / lag
    )
    ahead, moved = total(slide, pairs), total(abs(slide), pairs)
    swings = total(
        np.stack([_swing(before[:, ::way], after[:, ::way]) for way in (1, -1)], axis=1), pairs
    )
    seconds = np.bincount(part[pairs], minlength=len(counts)) / fps

    cues = np.stack(
        [
            trust * width[:, 1:5].mean(axis=1),
            trust * shade[:, 4:12].mean(axis=1),
            np.log((swings[:, 0] + 1e-3) / (swings[:, 1] + 1e-3)) * seconds / (seconds + 1),
            ahead / (moved + 0.3),
        ],
        axis=1,
    )
    piece.track.__dict__["raw"] = (cues, part, rows, width, shade)
    cues = np.tanh(cues / (0.1, -0.1, 0.3, 0.7)) * (2.5, 1.0, 1.5, 2.0)
    return _Parts(
        rows, part, strength[cuts], cues, np.hstack([width[:, :24], shade[:, :24]]), counts
    )


def _swing(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return how much the bend of the first sixth of the body changed."""

    def bend(midline: np.ndarray) -> np.ndarray:
        points = midline[:, :9:4, 0] + 1j * midline[:, :9:4, 1]
        return np.angle((points[:, 0] - points[:, 1]) * np.conj(points[:, 1] - points[:, 2]))

    return abs(bend(after) - bend(before))


def _pool(odds: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Return each part's log odds given all parts, where `links` are the log odds of no flip."""

    def passed_on(own: list[float], strengths: list[float]) -> np.ndarray:
        messages = [0.0]
        for value, strength in zip(own, strengths, strict=False):
            belief = value + messages[-1]
            messages.append(
                float(np.logaddexp(belief + strength, 0) - np.logaddexp(belief, strength))
            )
        return np.array(messages)

    return (
        odds
        + passed_on(odds.tolist(), links.tolist())
        + passed_on(odds[::-1].tolist(), links[::-1].tolist())[::-1]
    )
