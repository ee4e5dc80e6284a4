"""How often one redrawn frame mends a wrong coil episode, on simulated worms.

Run ``python -m benchmarks.mending [FIRST_SEED [COUNT]]``. Seeds below 1000 were used to develop
the mending, so they prove nothing.

An episode is a run of frames in which the worm truly touches itself, with a third of a second on
each side. A frame is right if its midline is head first and within 3 % of the worm's length of the
truth. An episode is wrong if three or more of its frames, and over a tenth of them, are not right.
It is mended if it is no longer wrong after its middle wrong frame is drawn with 7 to 10 points,
each off by a normal error of 1 px in x and in y.
"""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import starmap

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import binary_dilation

from undula import simulate
from undula.model.runs import true_runs
from undula.model.track import POINTS, Flag, Track
from undula.posture.polyline import lengths, resample
from undula.tracking import track_frames
from undula.tracking.fitting.patches import Footage
from undula.tracking.mending import mend
from undula.tracking.orientation import separation

_RIGHT, _NEARLY, _HAND_PX, _MARGIN_S = 0.03, 0.05, 1.0, 1 / 3
_SPOILED_WORMS = 20


def episodes(truth: Track, fps: float) -> list[np.ndarray]:
    around = binary_dilation(truth.flags & Flag.COILED > 0, iterations=round(_MARGIN_S * fps))
    return [np.arange(start, stop) for start, stop in true_runs(around)]


def not_right(midline: np.ndarray, truth: Track, limit: float = _RIGHT) -> np.ndarray:
    return ~(separation(midline, truth.midline) < limit * lengths(truth.midline))


def is_wrong(faults: np.ndarray) -> bool:
    return faults.sum() >= 3 and faults.mean() > 0.1


def curve_through(points: np.ndarray) -> np.ndarray:
    """Return the midline that the page lays through clicked points."""
    knots = np.append(0, np.cumsum(np.hypot(*np.diff(points, axis=0).T) ** 0.5))
    spline = CubicSpline(knots, points, bc_type="natural")
    return resample(spline(np.linspace(0, knots[-1], 8 * POINTS)), POINTS)


def by_hand(midline: np.ndarray, random: np.random.Generator) -> np.ndarray:
    points = resample(midline, int(random.integers(7, 11)))
    return curve_through(points + random.normal(0, _HAND_PX, points.shape))


def whole(tracks: list[Track], truth: Track) -> Track:
    """Return the worm's tracks as one that has every frame, as after joining them."""
    joined = Track.blank(1, truth.frame, truth.time_s)
    joined.flags[:] = Flag.NOT_SEEN
    for track in sorted(tracks, key=len):
        gaps = np.hypot(*(track.centroid - truth.centroid[track.frame]).T)
        own = gaps < 0.3 * lengths(truth.midline[0])
        for name in ("centroid", "midline", "width", "flags"):
            getattr(joined, name)[track.frame[own]] = getattr(track, name)[own]
    return joined


def spoiled(track: Track, rows: np.ndarray) -> Iterator[tuple[str, Track]]:
    """Yield the track with the midlines of `rows` made wrong in each of three ways."""
    missing, backwards, frozen = (track.midline.copy() for _ in range(3))
    missing[rows] = np.nan
    # The fit leaves by the wrong branch: from a third of the way on, it runs tail first.
    later = rows[len(rows) // 3 :]
    backwards[later] = backwards[later, ::-1]
    frozen[rows] = frozen[rows[0]] + (track.centroid[rows] - track.centroid[rows[0]])[:, None]
    flags = track.flags.copy()
    flags[rows] |= Flag.COILED.value
    for name, midline in ("no midline", missing), ("tail first", backwards), ("stuck", frozen):
        yield name, replace(track, midline=midline, flags=flags)


def trial(track: Track, truth: Track, rows: np.ndarray, footage: Footage, seed: int) -> Counter:
    before = not_right(track.midline, truth)
    frame = int(rows[before[rows]][before[rows].sum() // 2])
    drawn = by_hand(truth.midline[frame], np.random.default_rng([seed, frame]))
    started = time.process_time()
    mended = mend(track, frame, drawn, footage, np.zeros(len(track), bool))
    seconds = time.process_time() - started
    midline = track.midline.copy()
    midline[mended.frames] = mended.midline
    after = not_right(midline, truth)
    return Counter(
        episodes=1,
        mended=int(not is_wrong(after[rows])),
        nearly=int(not is_wrong(not_right(midline, truth, _NEARLY)[rows])),
        nearly_before=int(not is_wrong(not_right(track.midline, truth, _NEARLY)[rows])),
        frames=len(rows),
        before=before[rows].sum(),
        after=after[rows].sum(),
        harmed=(after & ~before).sum(),
        seconds=seconds,
    )


def trials(seed: int, *, spoil: bool) -> Iterator[tuple[str, Counter]]:
    """Mend each episode of one worm that the tracker got wrong, and the others after spoiling."""
    recording = simulate.coiling(seed)
    recording.render = cache(recording.render)
    tracking, truth = track_frames(recording), recording.truth.tracks[0]
    if not tracking.tracks:
        return
    track = whole(tracking.tracks, truth)
    footage = Footage(tracking.scene, recording.render, view_offset=tracking.view_offset)
    for rows in episodes(truth, recording.fps):
        cases = [("wrong by the tracker", track)]
        if spoil and not is_wrong(not_right(track.midline, truth)[rows]):
            cases = [*spoiled(track, rows)]
        for name, case in cases:
            if is_wrong(not_right(case.midline, truth)[rows]):
                yield name, trial(case, truth, rows, footage, seed)


def main(first: int = 7000, count: int = 180) -> None:
    totals: dict[str, Counter] = defaultdict(Counter)
    for done, seed in enumerate(range(first, first + count), 1):
        for name, counts in trials(seed, spoil=done <= _SPOILED_WORMS):
            totals[name].update(counts)
        if done % 20 == 0 or done == count:
            print(f"After {done} worms:", *starmap(describe, totals.items()), sep="\n", flush=True)


def describe(name: str, total: Counter) -> str:
    return (
        f"{name}: {total['mended']} of {total['episodes']} episodes mended "
        f"({total['nearly']} are within {_NEARLY:.0%}, as {total['nearly_before']} were before); "
        f"of their {total['frames']:,} frames, {total['before']:,} were not right and "
        f"{total['after']:,} still are not; "
        f"{total['harmed']:,} right frames were made wrong; "
        f"{total['seconds'] / total['episodes']:.2f} CPU seconds each"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
