"""Which end is the head, from all that a track shows.

A track is cut into parts where its ends could have been confused. The parts are first turned to
agree with each other. The whole track is then judged by its looks and its movement, and by its
likeness to the other worms.
"""

from dataclasses import dataclass, fields

import numpy as np

from undula.model.track import Flag
from undula.posture.kernel import kernel
from undula.posture.polyline import lengths
from undula.tracking.detection.tracing import WIDTH
from undula.tracking.gaps import usual_step_s
from undula.tracking.head_cues import (
    AHEAD,
    FIRST_SWING,
    LAST_SWING,
    looks_odds,
    movement_odds,
    movements,
    relative_to_trunk,
    sum_by_part,
)
from undula.tracking.orientation import follow_one_end, separation, sliding_separation
from undula.tracking.pieces import Piece
from undula.tracking.stream import Sightings

# The log odds that one end was followed from a midline to the next grow with the likeness of their
# postures. A step of the first time halves them, and a gap of the second quarters them.
_POSTURE_ODDS, _POSTURE_S, _GAP_S = 9.0, 1.0, 0.5
# The same for lying along one path, from which a body strays by this share of its length.
_PATH_ODDS, _PATH_S, _SLIP = 8.0, 3.0, 0.05
_CERTAIN_LINK, _BEYOND_DOUBT = 7.0, 50.0
# The log odds for looking just like the other parts of a track, and like the other worms.
_OWN_ODDS, _OTHERS_ODDS = 4.0, 2.0
# Briefer parts show the same posture as their neighbours, and with it the same errors.
_POSTURE_LASTS_S = 3.0
# With fewer traced midlines than this, a part or a track has less say about the others' looks.
_FULL_VOTE = 3
# A fitted midline has the looks of a trace that is within this share of its length.
_ON_TRACE = 0.03


@dataclass(frozen=True, eq=False)
class _Evidence:
    """Sums over the midlines of some parts, or of some tracks. Only those on a trace have looks."""

    traced: np.ndarray
    length: np.ndarray
    profiles: np.ndarray
    movements: np.ndarray

    def odds(self) -> np.ndarray:
        """Return the log odds that each starts at the head, by its own looks and movement."""
        count = np.maximum(self.traced, 1)
        looks = looks_odds(self.profiles / count[:, None, None], self.length / count, self.traced)
        return looks + movement_odds(self.movements)

    def likeness(self, odds: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Return from -1 to 1 how much each first end resembles the other heads of its `group`.

        The log `odds` say which way round each one is thought to be.
        """
        relative = relative_to_trunk(self.profiles)
        skews = (relative - relative[:, ::-1])[:, 2:24].reshape(len(relative), -1)
        votes = np.tanh(odds / 2) * np.minimum(self.traced / _FULL_VOTE, 1)
        oriented = votes[:, None] * skews
        others = sum_by_part(oriented, group, group[-1] + 1)[group] - oriented
        weight = np.bincount(group, abs(votes))[group] - abs(votes)
        norms = np.linalg.norm(others, axis=1) * np.linalg.norm(skews, axis=1)
        return (skews * others).sum(axis=1) / (norms + 1e-9) * weight / (weight + 2)

    def by_track(self, track: np.ndarray, turned: np.ndarray) -> "_Evidence":
        """Return the sums of each `track`, with the `turned` parts seen from their other end."""
        profiles, moves = self.profiles.copy(), self.movements.copy()
        profiles[turned] = profiles[turned, ::-1]
        moves[turned, AHEAD] *= -1
        moves[turned, FIRST_SWING : LAST_SWING + 1] = moves[turned][:, [LAST_SWING, FIRST_SWING]]
        columns = self.traced, self.length, profiles, moves
        return _Evidence(*(sum_by_part(each, track, track[-1] + 1) for each in columns))


def orient(pieces: list[Piece], sightings: Sightings, time_s: np.ndarray) -> None:
    """Turn the midlines of `pieces` head first, in place, and fill in the confidence."""
    pieces = [piece for piece in pieces if piece.track.has_midline.any()]
    if not pieces:
        return
    parts, links, sums = zip(*(_cut(piece, sightings, time_s) for piece in pieces), strict=True)
    evidence = _Evidence(
        *(np.concatenate([getattr(own, each.name) for own in sums]) for each in fields(_Evidence))
    )
    counts = [len(own) for own in links]
    track = np.repeat(np.arange(len(pieces)), counts)
    seconds = np.concatenate([np.bincount(part) for part in parts]) * usual_step_s(time_s)
    part_odds = _align(evidence, track, seconds, np.concatenate(links)[1:])
    track_odds = _judge(evidence.by_track(track, part_odds < 0))[track]
    # The first end is the head if the part and its track are both right, or both wrong.
    belief = np.tanh(part_odds / 2) * np.tanh(track_odds / 2)
    for piece, part, own in zip(pieces, parts, np.split(belief, np.cumsum(counts)), strict=False):
        rows = np.flatnonzero(piece.track.has_midline)
        _turn(piece, rows[own[part] < 0])
        piece.track.head_confidence[rows] = (1 + abs(own[part])) / 2


def _turn(piece: Piece, rows: np.ndarray) -> None:
    track = piece.track
    track.midline[rows], track.width[rows] = track.midline[rows, ::-1], track.width[rows, ::-1]


def _cut(
    piece: Piece, sightings: Sightings, time_s: np.ndarray
) -> tuple[np.ndarray, np.ndarray, _Evidence]:
    """Return each midline's part, the log odds of no flip before each part, and its evidence."""
    track = piece.track
    rows = np.flatnonzero(track.has_midline)
    frames, traced = track.frame[rows], piece.traced[rows]
    offset = sightings.view_offset[frames, None].astype(np.float32)
    links = _link_odds(track.midline[rows] + offset, frames, time_s)
    turned, links = np.r_[0, np.cumsum(links < 0)] % 2 == 1, abs(links)
    _turn(piece, rows[turned])
    # A body that is fitted through a coil can come out of it the wrong way round.
    tangled = np.cumsum(track.flags[rows] & (Flag.COILED | Flag.TOUCHING) > 0)
    freed = np.zeros(len(rows), bool)
    freed[traced] = np.diff(tangled[traced], prepend=0) > 0
    cuts = (links < _CERTAIN_LINK) | freed[1:]
    part = np.r_[0, np.cumsum(cuts)]

    midline = track.midline[rows]
    shown, length, profiles = _profiles(midline, piece.blobs[rows], sightings)
    count, length, profiles = (
        sum_by_part(each, part[shown], part[-1] + 1)
        for each in (np.ones(len(shown)), length, profiles)
    )
    evidence = _Evidence(count, length, profiles, movements(midline + offset, time_s[frames], part))
    return part, np.r_[0, np.minimum(links[cuts], _CERTAIN_LINK)], evidence


def _profiles(
    midline: np.ndarray, blobs: np.ndarray, sightings: Sightings
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return which midlines lie on their blob's trace, their lengths, and its width and shade."""
    rows = np.flatnonzero(blobs >= 0)
    traces, sparse = sightings.blobs["trace"][blobs[rows]], midline[rows, ::4]
    kept, flipped = (separation(traces[:, ::step, :WIDTH], sparse) for step in (4, -4))
    profiles, length = traces[..., WIDTH:], lengths(sparse)
    profiles[flipped < kept] = profiles[flipped < kept, ::-1]
    agree = np.minimum(kept, flipped) < _ON_TRACE * length
    return rows[agree], length[agree], profiles[agree]


def _link_odds(midline: np.ndarray, frames: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """Return the log odds that each midline on the plate starts at the same end as the next."""
    turned, clarity = follow_one_end(midline)
    step_s = np.diff(time_s[frames])
    gap_s = time_s[frames[1:] - 1] - time_s[frames[:-1]]
    odds = np.where(np.diff(turned), -_POSTURE_ODDS, _POSTURE_ODDS)
    odds *= np.arctanh(np.minimum(clarity, 0.999))
    odds /= (1 + (step_s / _POSTURE_S) ** 2) * (1 + gap_s / _GAP_S) ** 2
    # In a long step the posture changes, but a crawler's body still lies along its former path.
    unsure = np.flatnonzero(abs(odds) < _CERTAIN_LINK)
    if len(unsure):
        before, after = midline[unsure, ::2], midline[unsure + 1, ::2]
        kept, flipped = (
            np.exp(-((sliding_separation(before, each) / lengths(before) / _SLIP) ** 2) / 2)
            for each in (after, after[:, ::-1])
        )
        odds[unsure] += _PATH_ODDS * (kept - flipped) / (1 + step_s[unsure] / _PATH_S)
    return odds


def _align(
    parts: _Evidence, track: np.ndarray, seconds: np.ndarray, links: np.ndarray
) -> np.ndarray:
    """Return each part's log odds of starting at the head, if its track's largest part is right."""
    weight = np.sqrt(np.minimum(seconds / _POSTURE_LASTS_S, 1))
    odds = weight * parts.odds()
    odds += weight * _OWN_ODDS * parts.likeness(_pool(odds, links), track)
    pooled = _pool(odds, links)
    largest = np.lexsort((abs(pooled), seconds, track))[np.cumsum(np.bincount(track)) - 1]
    odds[largest] = np.copysign(_BEYOND_DOUBT, pooled[largest])
    return _pool(odds, links)


def _judge(tracks: _Evidence) -> np.ndarray:
    """Return the log odds that each track starts at the head."""
    odds = tracks.odds()
    # The worms of one recording look alike: what marks the heads of most marks those of the rest.
    return odds + _OTHERS_ODDS * tracks.likeness(odds, np.zeros(len(odds), int))


@kernel
def _pool(odds: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Return each part's log odds given all parts, where `links` are the log odds of no flip."""
    pooled, last = odds.copy(), len(odds) - 1
    for backwards in range(2):
        message = 0.0
        for step in range(last):
            link = last - 1 - step if backwards else step
            belief = odds[link + backwards] + message
            message = np.logaddexp(belief + links[link], 0.0) - np.logaddexp(belief, links[link])
            pooled[link + 1 - backwards] += message
    return pooled
