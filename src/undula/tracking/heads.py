"""Decide which end of each track is the head.

A track is cut into parts wherever its ends could have been swapped. The parts are first oriented
consistently. The whole track is then oriented by its appearance, its movement and its similarity to
the other worms. All evidence is in log odds that the first end is the head.
"""

import json
from dataclasses import dataclass, fields
from functools import cache
from importlib.resources import files

import numpy as np

from undula.model.track import Flag
from undula.posture.angles import as_complex, bend_angles
from undula.posture.kernel import kernel
from undula.posture.polyline import lengths
from undula.posture.sampling import wave_sampling
from undula.tracking.detection.blobs import TRUNK, WIDTH
from undula.tracking.gaps import usual_step_s
from undula.tracking.linking import LinkedBlobs
from undula.tracking.orientation import consistent_orientation, separation, sliding_separation
from undula.tracking.tracklets import Tracklet

AHEAD, DISTANCE, FIRST_SWING, LAST_SWING, SWINGING_S = range(5)
"""Columns of `movements`."""

_END_POINTS = 16
# Blur hides the taper of the ends. Appearance gets its full weight from this much taper on.
_NEAR_TIPS, _SHARP_NARROWING, _MIN_TRUST = np.r_[2:6, -6:-2], 0.22, 0.1
_MAX_APPEARANCE_ODDS = 9.0

_WAVE_S, _SWING_S = 0.07, 0.25
_LONGEST_SWING_S = 0.7
# Bends change by this many radians, and a still worm moves this many lengths, through noise alone.
_JITTER, _NOISE_LENGTHS = 0.05, 0.2
# A short move may be a reversal, as one in six are. Few worms back up for several lengths.
_SHORT_MOVE_ODDS, _LONG_MOVE_ODDS, _LONG_MOVE_LENGTHS = 1.5, 3.5, 4.5
_CLEAR_DIRECTION = 0.4
_SWING_ODDS, _CLEAR_SWING = 1.5, 0.3

# The log odds that two successive midlines start at the same end grow with the similarity of their
# postures. A time step of the first duration halves them, and a gap of the second quarters them.
_POSTURE_ODDS, _POSTURE_S, _GAP_S = 9.0, 1.0, 0.5
# The same for midlines along one path, from which a body strays by this fraction of its length.
_PATH_ODDS, _PATH_S, _SLIP = 8.0, 3.0, 0.05
_CERTAIN_LINK, _CERTAIN_ODDS = 7.0, 50.0
# The log odds for a perfect match with the other parts of the track, and with the other worms.
_OWN_ODDS, _OTHERS_ODDS = 4.0, 2.0
# Shorter parts have the same posture, and so the same errors, as their neighbours.
_POSTURE_LASTS_S = 3.0
# A part or a track with fewer traced midlines has less weight as a reference for the others.
_FULL_VOTE = 3
# A fitted midline takes its appearance from a trace within this fraction of its length.
_ON_TRACE = 0.03


def sum_by_part(values: np.ndarray, part: np.ndarray, parts: int) -> np.ndarray:
    """Sum the rows of `values` within each of `parts`; `part` does not decrease."""
    sums = np.zeros((parts, *values.shape[1:]))
    if len(values):
        firsts = np.flatnonzero(np.diff(part, prepend=-1))
        sums[part[firsts]] = np.add.reduceat(values, firsts, dtype=float)
    return sums


def relative_to_trunk(profiles: np.ndarray) -> np.ndarray:
    """Return `profiles` (n, 49, 2) of width and shade, with the trunk's as 1."""
    return profiles / (profiles[:, TRUNK].mean(axis=1, keepdims=True) + 1e-9)


def appearance_inputs(
    profiles: np.ndarray, length_px: np.ndarray, frames: np.ndarray
) -> np.ndarray:
    """Return the head network's input for `profiles` (n, 49, 2), each a mean over `frames`."""
    relative = relative_to_trunk(profiles)
    ends = np.hstack([relative[:, :_END_POINTS], relative[:, ::-1][:, :_END_POINTS]])
    width_px = profiles[:, TRUNK, 0].mean(axis=1)
    sizes = np.log1p(length_px), np.log1p(width_px), np.maximum(frames, 1) ** -0.5
    return np.column_stack([ends.reshape(len(ends), -1), *sizes])


@cache
def _network() -> list[np.ndarray]:
    """Return the weights that ``scripts/fit_heads.py`` fitted on simulated worms."""
    stored = json.loads(files("undula.tracking").joinpath("head_looks.json").read_bytes())
    return [np.array(stored[name]) for name in ("hidden", "bias", "output")]


def appearance_odds(profiles: np.ndarray, length_px: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Return the log odds that the first end is the head: it is blunt, and a tail is pointed."""
    hidden, bias, output = _network()
    first, last = (
        np.tanh(appearance_inputs(each, length_px, frames) @ hidden + bias) @ output
        for each in (profiles, profiles[:, ::-1])
    )
    narrowing = 1 - relative_to_trunk(profiles)[:, _NEAR_TIPS, 0].mean(axis=1)
    trust = np.clip(narrowing / _SHARP_NARROWING, 0, 1) ** 2
    odds = np.clip((first - last) / 2, -_MAX_APPEARANCE_ODDS, _MAX_APPEARANCE_ODDS)
    return odds * np.maximum(trust, _MIN_TRUST)


def movements(midline: np.ndarray, time_s: np.ndarray, part: np.ndarray) -> np.ndarray:
    """Return for each part the sums that `movement_odds` needs.

    `midline` (n, 49, 2) lies on the plate, and starts at the same end throughout each `part`.
    """
    parts = part[-1] + 1
    sums = np.zeros((parts, 5))
    if len(midline) < 2:
        return sums
    step_s = usual_step_s(time_s)
    angles = bend_angles(midline, arm=4, step=4)

    def pairs(seconds: float) -> tuple[np.ndarray, int]:
        """Return the rows that are followed, without a break, by one about `seconds` later."""
        lag = max(round(seconds / step_s), 1)
        unbroken = time_s[lag:] - time_s[:-lag] < (lag + 0.5) * step_s
        return np.flatnonzero(unbroken & (part[lag:] == part[:-lag])), lag

    centre = midline[:, ::4].mean(axis=1)
    if wave_sampling(midline, np.ones(len(midline), bool), centre, 1 / step_s).is_undersampled:
        rows, advance = np.arange(len(midline)), _travel(midline, centre)
    else:
        rows, lag = pairs(_WAVE_S)
        advance = _wave_advance(angles[rows], angles[rows + lag]) / lag
    # Noise adds to the distance but not to the direction, so a still worm says nothing.
    sums[:, [AHEAD, DISTANCE]] = sum_by_part(np.c_[advance, abs(advance)], part[rows], parts)
    if step_s < _LONGEST_SWING_S:
        rows, lag = pairs(_SWING_S)
        swings = abs(angles[rows + lag] - angles[rows])[:, [0, -1]] + _JITTER
        sums[:, FIRST_SWING:] = step_s * sum_by_part(
            np.c_[swings, np.ones(len(rows))], part[rows], parts
        )
    return sums


def movement_odds(sums: np.ndarray) -> np.ndarray:
    """Return the same log odds from `movements`: the head mostly leads, and it swings more."""
    ahead, distance, first_swing, last_swing, swinging_s = sums.T
    far = np.tanh(distance / _LONG_MOVE_LENGTHS)
    weight = _SHORT_MOVE_ODDS + (_LONG_MOVE_ODDS - _SHORT_MOVE_ODDS) * far
    direction = ahead / (distance + _NOISE_LENGTHS)
    swing = np.log((first_swing + 1e-9) / (last_swing + 1e-9)) * swinging_s / (swinging_s + 1)
    by_direction = weight * np.tanh(direction / _CLEAR_DIRECTION)
    return by_direction + _SWING_ODDS * np.tanh(swing / _CLEAR_SWING)


def _wave_advance(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return how far the pattern of bends moved towards the last end, in body lengths."""
    middle = (before + after) / 2
    slope = (middle[:, 2:] - middle[:, :-2]) * 6
    return -((after - before)[:, 1:-1] * slope).sum(axis=1) / ((slope**2).sum(axis=1) + 3)


def _travel(midline: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Return how far each midline moves towards its first end, in body lengths.

    Only the centroids of neighbouring frames are used, so their orientation does not matter.
    """
    axis = as_complex(midline[:, 4] - midline[:, -5])
    return (np.gradient(as_complex(centre)) * axis.conj()).real / lengths(midline[:, ::4]) ** 2


@dataclass(frozen=True, eq=False)
class _Evidence:
    """Sums over the midlines of each part or track. Appearance comes from traced ones only."""

    traced: np.ndarray
    length: np.ndarray
    profiles: np.ndarray
    movements: np.ndarray

    def odds(self) -> np.ndarray:
        """Return the log odds that each starts at the head, by its own appearance and movement."""
        count = np.maximum(self.traced, 1)
        by_appearance = appearance_odds(
            self.profiles / count[:, None, None], self.length / count, self.traced
        )
        return by_appearance + movement_odds(self.movements)

    def similarity(self, odds: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Return from -1 to 1 how much each first end resembles the other heads of its `group`.

        The log `odds` give the current estimate of each one's orientation.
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


def orient(tracklets: list[Tracklet], linked: LinkedBlobs, time_s: np.ndarray) -> None:
    """Turn the midlines of `tracklets` head first, in place, and fill in the confidence."""
    tracklets = [tracklet for tracklet in tracklets if tracklet.track.has_midline.any()]
    if not tracklets:
        return
    parts, links, sums = zip(
        *(_cut(tracklet, linked, time_s) for tracklet in tracklets), strict=True
    )
    evidence = _Evidence(
        *(np.concatenate([getattr(own, each.name) for own in sums]) for each in fields(_Evidence))
    )
    counts = [len(own) for own in links]
    track = np.repeat(np.arange(len(tracklets)), counts)
    seconds = np.concatenate([np.bincount(part) for part in parts]) * usual_step_s(time_s)
    part_odds = _align(evidence, track, seconds, np.concatenate(links)[1:])
    track_odds = _orient_tracks(evidence.by_track(track, part_odds < 0))[track]
    # The first end is the head if the part and its track are both right, or both wrong.
    belief = np.tanh(part_odds / 2) * np.tanh(track_odds / 2)
    for tracklet, part, own in zip(
        tracklets, parts, np.split(belief, np.cumsum(counts)), strict=False
    ):
        rows = np.flatnonzero(tracklet.track.has_midline)
        _turn(tracklet, rows[own[part] < 0])
        tracklet.track.head_confidence[rows] = (1 + abs(own[part])) / 2


def _turn(tracklet: Tracklet, rows: np.ndarray) -> None:
    track = tracklet.track
    track.midline[rows], track.width[rows] = track.midline[rows, ::-1], track.width[rows, ::-1]


def _cut(
    tracklet: Tracklet, linked: LinkedBlobs, time_s: np.ndarray
) -> tuple[np.ndarray, np.ndarray, _Evidence]:
    """Split a track. Return each midline's part, and each part's link odds and evidence."""
    track = tracklet.track
    rows = np.flatnonzero(track.has_midline)
    frames, traced = track.frame[rows], tracklet.traced[rows]
    offset = linked.view_offset[frames, None].astype(np.float32)
    links = _link_odds(track.midline[rows] + offset, frames, time_s)
    turned, links = np.r_[0, np.cumsum(links < 0)] % 2 == 1, abs(links)
    _turn(tracklet, rows[turned])
    # A body that is fitted through a coil can come out of it the wrong way round.
    tangled = np.cumsum(track.flags[rows] & (Flag.COILED | Flag.TOUCHING) > 0)
    freed = np.zeros(len(rows), bool)
    freed[traced] = np.diff(tangled[traced], prepend=0) > 0
    cuts = (links < _CERTAIN_LINK) | freed[1:]
    part = np.r_[0, np.cumsum(cuts)]

    midline = track.midline[rows]
    shown, length, profiles = _profiles(midline, tracklet.blobs[rows], linked)
    count, length, profiles = (
        sum_by_part(each, part[shown], part[-1] + 1)
        for each in (np.ones(len(shown)), length, profiles)
    )
    evidence = _Evidence(count, length, profiles, movements(midline + offset, time_s[frames], part))
    return part, np.r_[0, np.minimum(links[cuts], _CERTAIN_LINK)], evidence


def _profiles(
    midline: np.ndarray, blobs: np.ndarray, linked: LinkedBlobs
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return which midlines lie on their blob's trace, their lengths, and its width and shade."""
    rows = np.flatnonzero(blobs >= 0)
    traces, sparse = linked.blobs["trace"][blobs[rows]], midline[rows, ::4]
    kept, flipped = (separation(traces[:, ::step, :WIDTH], sparse) for step in (4, -4))
    profiles, length = traces[..., WIDTH:], lengths(sparse)
    profiles[flipped < kept] = profiles[flipped < kept, ::-1]
    agree = np.minimum(kept, flipped) < _ON_TRACE * length
    return rows[agree], length[agree], profiles[agree]


def _link_odds(midline: np.ndarray, frames: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """Return the log odds that each midline on the plate starts at the same end as the next."""
    turned, clarity = consistent_orientation(midline)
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


def head_odds(
    midline: np.ndarray,
    profiles: np.ndarray,
    by_appearance: np.ndarray,
    time_s: np.ndarray,
    part: np.ndarray,
) -> np.ndarray:
    """Return the log odds that each of one worm's parts starts at the head.

    The arguments have a row for each midline. `by_appearance` is the log odds of each.
    """
    count = np.bincount(part)
    length, shape, looks = (
        sum_by_part(each, part, len(count)) for each in (lengths(midline), profiles, by_appearance)
    )
    parts = _Evidence(count, length, shape, movements(midline, time_s, part))
    odds = looks / count + movement_odds(parts.movements)
    seconds, unlinked = count * usual_step_s(time_s), np.zeros(len(count) - 1)
    return _with_similarity(odds, parts, np.zeros(len(count), int), seconds, unlinked)


def _with_similarity(
    odds: np.ndarray, parts: _Evidence, track: np.ndarray, seconds: np.ndarray, links: np.ndarray
) -> np.ndarray:
    """Add to each part's own log `odds` those of its similarity to the others of its track."""
    weight = np.sqrt(np.minimum(seconds / _POSTURE_LASTS_S, 1))
    odds = weight * odds
    return odds + weight * _OWN_ODDS * parts.similarity(propagate(odds, links), track)


def _align(
    parts: _Evidence, track: np.ndarray, seconds: np.ndarray, links: np.ndarray
) -> np.ndarray:
    """Return each part's log odds of starting at the head, if its track's largest part is right."""
    odds = _with_similarity(parts.odds(), parts, track, seconds, links)
    pooled = propagate(odds, links)
    largest = np.lexsort((abs(pooled), seconds, track))[np.cumsum(np.bincount(track)) - 1]
    odds[largest] = np.copysign(_CERTAIN_ODDS, pooled[largest])
    return propagate(odds, links)


def _orient_tracks(tracks: _Evidence) -> np.ndarray:
    """Return the log odds that each track starts at the head."""
    odds = tracks.odds()
    # The worms of one recording look alike, so most heads are a reference for the rest.
    return odds + _OTHERS_ODDS * tracks.similarity(odds, np.zeros(len(odds), int))


@kernel
def propagate(odds: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Combine the parts' log odds by belief propagation; `links` are the log odds of no flip."""
    pooled, last = odds.copy(), len(odds) - 1
    for backwards in range(2):
        message = 0.0
        for step in range(last):
            link = last - 1 - step if backwards else step
            belief = odds[link + backwards] + message
            message = np.logaddexp(belief + links[link], 0.0) - np.logaddexp(belief, links[link])
            pooled[link + 1 - backwards] += message
    return pooled
