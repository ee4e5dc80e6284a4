"""Bouts (runs of one state of a label), and the table of events."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undula.features.clock import Clock
from undula.features.pool import Pool
from undula.features.quantities import QUANTITIES
from undula.features.rows import sums
from undula.model.errors import UndulaError
from undula.model.series import TimeSeries

EVENT_KINDS = ("reversal", "omega_turn", "pirouette")
EVENT_COLUMNS = (
    *EVENT_KINDS,
    *(f"coord_{axis}_{part}" for part in ("centroid", "head", "tail") for axis in "xy"),
)
"""The time series that `event_table` needs for its default labels."""


@dataclass(frozen=True)
class Bouts:
    """All bouts of one label, as arrays with an element for each.

    Attributes
    ----------
    first, last
        The first and last row of each bout.
    steps
        Its length in frame intervals, from the row before it if the track has one.
    began
        Whether its start was observed, that is, the last known state before it was another one.
    """

    value: np.ndarray
    first: np.ndarray
    last: np.ndarray
    steps: np.ndarray
    began: np.ndarray


def find_bouts(pool: Pool, label: str) -> Bouts:
    """Return the bouts of a label in the pooled rows."""
    if label not in pool.bouts:
        rows, values = pool.rows, pool[label]
        first, last = rows.runs(values)
        is_bout = ~np.isnan(values[first]) & (last > rows.row_before(first))
        first, last = first[is_bout], last[is_bout]
        reach = rows.row_before(first)
        earlier = rows.previous(~np.isnan(values))[reach]
        began = (reach > rows.first[first]) & (earlier >= 0) & (values[earlier] != values[first])
        pool.bouts[label] = Bouts(values[first], first, last, last - reach, began)
    return pool.bouts[label]


def bouts_starting_in(pool: Pool, label: str) -> Bouts:
    """Return the bouts whose first row is in the pool, so that each belongs to only one window.

    They are found in the whole tracks, and keep their full length if they end after the window.
    """
    if pool.whole_tracks is None:
        return find_bouts(pool, label)
    bouts = find_bouts(pool.whole_tracks, label)
    following = np.searchsorted(bouts.first, pool.whole_track_rows)
    first = np.flatnonzero(np.searchsorted(bouts.first, pool.whole_track_rows, "right") > following)
    bout = following[first]
    last = np.minimum(first + bouts.last[bout] - bouts.first[bout], pool.continuous.last[first])
    return Bouts(bouts.value[bout], first, last, bouts.steps[bout], bouts.began[bout])


@dataclass(frozen=True, kw_only=True)
class Event:
    """One bout of one animal. ``pandas.DataFrame(events)`` makes a table of a list of them.

    Attributes
    ----------
    start_s, end_s
        The times of the frame before it and of its last frame.
    complete
        Whether both its start and its end were seen; if not, it may have lasted longer.
    x, y, distance
        Where the centroid was at the start, and how far it travelled, in the tracks' unit.
    reorientation_rad
        The angle from 0 to π between the tail-to-head directions before and after.
    """

    track: int
    well: str | None
    kind: str
    start_s: float
    end_s: float
    duration_s: float
    complete: bool
    x: float
    y: float
    distance: float
    reorientation_rad: float


def event_table(
    series: Sequence[TimeSeries], *, fps: float | None, labels: Sequence[str] = EVENT_KINDS
) -> list[Event]:
    """List reversals, omega turns and pirouettes, by track and then by time.

    Parameters
    ----------
    labels
        The labels whose bouts to list. Any label works, such as ``motion_mode`` or ``coiled``; an
        event's kind is then the label and the state, as in ``motion_mode_paused``.

    Returns
    -------
    list of Event
        Empty without a frame rate.

    Examples
    --------
    >>> from undula.features import measure
    >>> from undula.simulate import STEADY, simulate
    >>> truth = simulate(STEADY, script=[(3, "reversal")]).truth.on_plate(um_per_px=11)
    >>> [event.kind for event in event_table(measure(truth, fps=25), fps=25)]
    ['reversal']
    """
    known = [name for name, quantity in QUANTITIES.items() if quantity.states]
    for label in labels:
        if label not in known:
            raise UndulaError(f"'{label}' has no bouts. Choose from {', '.join(known)}.")
    if not series or fps is None:
        return []
    pool = Pool.whole(series, Clock(fps), [*labels, *EVENT_COLUMNS[len(EVENT_KINDS) :]])
    rows, position = pool.rows, pool.position("centroid")
    travel = rows.step_lengths(rows.interpolate(position))
    heading = pool.position("head") - pool.position("tail")
    before, after, _ = rows.neighbours(~np.isnan(heading))
    events = []
    for label in labels:
        bouts, states = find_bouts(pool, label), QUANTITIES[label].states
        start = rows.row_before(bouts.first)
        next_row = np.minimum(bouts.last + 1, rows.last[bouts.last])
        observed = ~np.isnan(pool[label][start] + pool[label][next_row])
        complete = bouts.began & observed & (next_row > bouts.last)
        distance = sums(travel, start + 1, bouts.last)
        turned = np.abs(np.angle(heading[after[next_row]] * heading[before[start]].conj()))
        for i in np.flatnonzero(np.isin(bouts.value, list(states))):
            one, state = series[rows.track[start[i]]], states[int(bouts.value[i])]
            event = Event(
                track=one.track,
                well=one.well,
                kind=state if label in states.values() else f"{label}_{state}",
                start_s=float(pool.tick[start[i]] / fps),
                end_s=float(pool.tick[bouts.last[i]] / fps),
                duration_s=float(bouts.steps[i] / fps),
                complete=bool(complete[i]),
                x=float(position[start[i]].real),
                y=float(position[start[i]].imag),
                distance=float(distance[i]),
                reorientation_rad=float(turned[i]),
            )
            events.append(event)
    return sorted(events, key=lambda event: (event.track, event.start_s))
