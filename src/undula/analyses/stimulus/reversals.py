"""Which worms of one recording reverse at each stimulus, how soon, for how long and how far."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from undula.analyses.stimulus.pulses import Pulses
from undula.features.bouts import Event, event_table
from undula.model.series import TimeSeries

MEANS = ("reversal_latency", "reversal_duration", "reversal_distance")
COUNTS = ("worms_scored", "worms_reversed", "worms_already_reversing", "worms_untracked")
COLUMNS = ("reversal_probability", *MEANS, *COUNTS)

SHORTEST_WINDOW_S, LONGEST_WINDOW_S = 1.0, 5.0
LEAD_S = 0.2
"""A worm's state is read this long before a stimulus, as smoothing moves a reversal's start."""


def response_windows(pulses: Pulses, response_s: float | None) -> np.ndarray:
    """Return how long after each stimulus starts a reversal may begin. None reaches the next."""
    starts, ends = np.reshape(pulses, (-1, 2)).T
    windows = response_s or np.clip(ends - starts, SHORTEST_WINDOW_S, LONGEST_WINDOW_S)
    return np.minimum(windows, np.diff(starts, append=np.inf))


def score_reversals(
    series: Sequence[TimeSeries],
    replicate_of_well: Mapping[str | None, int],
    pulses: Pulses,
    *,
    fps: float,
    response_s: float | None = None,
) -> np.ndarray:
    """Return (replicates, stimuli, `COLUMNS`). A mean or a probability of no worms is NaN.

    `replicate_of_well` has a number from 0 for each well, or is ``{None: 0}``.
    """
    starts_s, windows_s = np.reshape(pulses, (-1, 2))[:, 0], response_windows(pulses, response_s)
    events, spans, rows = defaultdict(list), defaultdict(list), []
    for event in event_table(series, fps=fps, labels=["reversal"]):
        events[event.track].append(event)
    for each in series:
        replicate = replicate_of_well.get(None, replicate_of_well.get(each.well))
        if replicate is None:
            continue
        first_s, last_s = each.time_s[[0, -1]]
        spans[replicate].append((first_s, last_s))
        for stimulus in np.flatnonzero((starts_s >= first_s) & (starts_s <= last_s)):
            scores = _score(each, events[each.track], starts_s[stimulus], windows_s[stimulus], fps)
            rows.append({"cell": replicate * len(starts_s) + stimulus} | scores)

    worms = pd.DataFrame(rows, columns=["cell", *MEANS, *COUNTS], dtype=float).groupby("cell")
    cells = pd.RangeIndex(len(replicate_of_well) * len(starts_s))
    table = worms[list(MEANS)].mean().reindex(cells)
    table[list(COUNTS)] = worms[list(COUNTS)].sum().reindex(cells, fill_value=0)
    table["reversal_probability"] = table["worms_reversed"] / table["worms_scored"]
    most = [_most_at_once(spans[replicate]) for replicate in range(len(replicate_of_well))]
    tracked = table["worms_scored"] + table["worms_already_reversing"]
    table["worms_untracked"] = np.repeat(most, len(starts_s)) - tracked
    return table[list(COLUMNS)].to_numpy().reshape(len(most), len(starts_s), len(COLUMNS))


def _score(
    series: TimeSeries, reversals: Sequence[Event], start_s: float, window_s: float, fps: float
) -> dict[str, float]:
    """Return one worm's part in the counts and means; nothing if its direction is unknown."""
    times_s = start_s + np.array([-LEAD_S, min(window_s, SHORTEST_WINDOW_S), window_s])
    before, early, last = np.floor(times_s * fps + 1e-6).astype(int) - series.tick[0]
    state = series.columns["reversal"]
    if before < 0 or early >= len(state) or np.isnan(state[before : early + 1]).any():
        return {}
    if state[before] == 1:
        return {"worms_already_reversing": 1}
    changes = before + np.flatnonzero(state[before : last + 1] != 0)
    if not len(changes):
        return {"worms_scored": 1} if last < len(state) else {}
    if np.isnan(state[changes[0]]):
        return {}
    onset_s = series.tick[changes[0]] / fps
    scores: dict[str, float] = {"worms_scored": 1, "worms_reversed": 1}
    # On average, a reversal begins half a frame before the first frame that shows it.
    scores["reversal_latency"] = max(onset_s - 0.5 / fps - start_s, 0)
    for reversal in reversals:
        if reversal.complete and reversal.start_s < onset_s <= reversal.end_s:
            scores["reversal_duration"] = reversal.duration_s
            scores["reversal_distance"] = reversal.distance
    return scores


def _most_at_once(spans: Sequence[tuple[float, float]]) -> int:
    """Return the largest number of tracks at one time."""
    starts, ends = np.sort(np.reshape(spans, (-1, 2)), axis=0).T
    return int((np.arange(1, len(starts) + 1) - np.searchsorted(ends, starts)).max(initial=0))
