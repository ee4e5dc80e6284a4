"""Whether the viewer's advice, when followed, gives right tracks.

Run ``python -m benchmarks.review [--seeds N] [--keep DIR]``. Crowded plates are simulated and
tracked, at a usual frame rate and in time-lapse. Each item is then visited in order, as with the
keys. The simulator's truth answers the question that the advice asks, and if the answer is yes,
the advised edit is made with the frames that the page would send. The truth is also corrected after
mistakes were planted in it, as the tracker makes few of some kinds.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, replace
from itertools import combinations
from pathlib import Path

import numpy as np

import undula
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.tracks import write_tracks
from undula.model.array_store import array_fields
from undula.model.errors import UndulaError
from undula.model.track import Flag, Track
from undula.model.tracking import Tracking
from undula.simulate import Rig, simulate
from undula.tracking.orientation import separation
from undula.viewer.session import Session
from undula.viewer.track_items import ReviewItem

RIGS = {
    "10 frames a second": (Rig(size_px=(400, 300), um_per_px=16, fps=10, debris=6), 40),
    "crowded, 2 frames a second": (Rig(size_px=(200, 150), um_per_px=30, fps=2, debris=6), 150),
    "time-lapse": (Rig(size_px=(320, 240), um_per_px=36, fps=0.5, debris=6), 300),
}
WORMS = 8
FIXES = {"turn": "flip", "head": "flip", "backward": "flip", "contact": "swap", "touch": "split"}
FIXES |= {"jump": "split", "broken": "join", "still": "exclude"}
# In worm lengths: a midline that is farther than this from a true one is not on it.
ON_WORM = 0.12
LOOKED_AT_FRAMES = 5


class Reviewer:
    """Follows the advice on one recording, knowing the truth."""

    def __init__(self, session: Session, id: str, truth: Tracking) -> None:
        self.session, self.id = session, id
        stored = session.open(id).stored
        bodies = stored.bodies(np.arange(stored.starts[-1] + 1).clip(max=stored.starts[-1] - 1))
        frames = np.append(stored.take("frame", np.arange(stored.starts[-1]))[0], 0)
        true = np.full((len(truth.time_s), len(truth.tracks), 5, 2), 1e6)
        for index, track in enumerate(truth.tracks):
            true[track.frame, index] = np.nan_to_num(track.midline[:, ::12], nan=1e6)
        kept, turned = (separation(bodies[:, None, ::way], true[frames]) for way in (1, -1))
        errors = np.fmin(kept, turned) / stored.worm_size
        # Without a midline, a track is on the worm whose middle is near its centroid.
        rough = np.linalg.norm(stored.centroid[:, None] - true[frames].mean(axis=2), axis=-1)
        errors = np.nan_to_num(
            np.where(np.isnan(errors), rough / stored.worm_size / 3, errors), nan=9
        )
        nearest = np.arange(len(errors)), errors.argmin(axis=1)
        self.worm = np.where(errors[nearest] < ON_WORM, nearest[1], -1)
        self.is_alone = stored.flags & Flag.TOUCHING.value == 0
        self.has_head = (self.worm >= 0) & ~np.isnan(bodies[:, 0, 0])
        self.is_stored_turned = (turned < kept)[nearest]

    def _track(self, id: int):
        return self.session.open(self.id).corrected.tracks[id]

    def _worms(self, track) -> np.ndarray:
        """Return which worm a track is on, in the frames in which that is plain to see."""
        return self.worm[track.rows[(self.worm[track.rows] >= 0) & self.is_alone[track.rows]]]

    def _worm_beside(self, id: int, frame: int, way: int) -> int | None:
        track = self._track(id)
        part = track.within(frame, track.last) if way > 0 else track.within(track.first, frame)
        worms = self._worms(part)[::way][:LOOKED_AT_FRAMES]
        return int(np.bincount(worms).argmax()) if len(worms) else None

    def _passage(self, id: int, item: ReviewItem) -> tuple[int | None, int | None]:
        after = item.last + (item.kind != "jump")
        return self._worm_beside(id, item.first - 1, -1), self._worm_beside(id, after, 1)

    def _wrong_heads(self, track) -> np.ndarray:
        return (self.is_stored_turned[track.rows] ^ (track.head & 1 > 0))[self.has_head[track.rows]]

    def needs_fix(self, item: ReviewItem) -> bool:
        """Answer the question in the item's advice."""
        part = self._track(item.track).within(item.first, item.last)
        match FIXES.get(item.kind):
            case "flip":
                wrong = self._wrong_heads(part)
                return wrong.sum() > len(wrong) / 2
            case "swap":
                (a, then_a), (b, then_b) = (
                    self._passage(id, item) for id in (item.track, item.other)
                )
                return (then_a is not None and then_a == b != a) or (
                    then_b is not None and then_b == a != b
                )
            case "split":
                return len({*self._passage(item.track, item)} - {None}) == 2
            case "join":
                before = self._worm_beside(item.track, item.first, -1)
                return before is not None and before == self._worm_beside(item.other, item.last, 1)
            case "exclude":
                return (self.worm[part.rows] < 0).mean() > 0.5
        return False

    def _fix(self, item: ReviewItem) -> bool:
        """Make the advised edit, and return whether the tracks are then right at that place."""
        kind, before = FIXES[item.kind], self.session.open(self.id)
        ids = [item.track] if item.other is None else [item.track, item.other]
        first, last = item.first, item.last
        if item.cut is not None:
            first, last = item.cut, len(before.tracking.time_s)
        request = {"kind": kind, "tracks": [before.track_keys[id] for id in ids]}
        if "question" in self.session.edit(self.id, request | {"first": first, "last": last}):
            return False
        tracks = self.session.open(self.id).corrected.tracks
        if kind == "flip":
            return self._wrong_heads(tracks[item.track].within(first, last)).mean() < 0.1
        if kind == "exclude":
            return not (
                self.worm[before.corrected.tracks[item.track].within(first, last).rows] >= 0
            ).any()
        changed = [
            track for id, track in tracks.items() if track is not before.corrected.tracks.get(id)
        ]
        near = item.first - LOOKED_AT_FRAMES, item.last + LOOKED_AT_FRAMES
        return all(len({*self._worms(track.within(*near))}) <= 1 for track in changed)

    def follow(self) -> dict[str, Counter]:
        """Visit every item until none is left, and count the outcomes of each kind."""
        outcomes: dict[str, Counter] = defaultdict(Counter)
        while item := self._next():
            outcomes[item.kind]["items"] += 1
            if self.needs_fix(item):
                outcomes[item.kind]["advised"] += 1
                try:
                    outcomes[item.kind]["right"] += bool(self._fix(item))
                except UndulaError:
                    outcomes[item.kind]["refused"] += 1
            if {item.track, item.other} - {None} <= self.session.open(self.id).track_keys.keys():
                self.session.set_checked(self.id, [asdict(item)], True)
        return outcomes

    def _next(self) -> ReviewItem | None:
        items = self.session.review(self.session.open(self.id))["items"]
        return next((item for item in items if not item.is_checked), None)

    def mistakes(self) -> Counter:
        """Count what is wrong with the tracks as they are now."""
        tracks = self.session.open(self.id).tracks
        worms = [self._worms(track) for track in tracks]
        return Counter(
            {
                "changes of worm": sum(int(np.count_nonzero(np.diff(each))) for each in worms),
                "tracks": len(tracks),
                "wrong heads": sum(int(self._wrong_heads(track).sum()) for track in tracks),
                "midlines": sum(len(self._wrong_heads(track)) for track in tracks),
            }
        )


def with_mistakes(truth: Tracking, seed: int) -> Tracking:
    """Return the truth with half its contacts swapped, and each track cut and partly flipped."""
    random, tracks = np.random.default_rng(seed), deepcopy(truth.tracks)
    size = np.nanmedian(np.linalg.norm(np.diff(tracks[0].midline, axis=1), axis=-1).sum(axis=1))

    def exchange(one: Track, other: Track, frame: int) -> None:
        for mine, theirs in zip(
            array_fields(one).values(), array_fields(other).values(), strict=True
        ):
            mine[frame:], theirs[frame:] = theirs[frame:].copy(), mine[frame:].copy()

    for one, other in combinations(tracks, 2):
        distance = np.linalg.norm(one.centroid - other.centroid, axis=1)
        distance[one.flags & other.flags & Flag.TOUCHING == 0] = np.inf
        if distance.min() < size / 2 and random.random() < 0.5:
            exchange(one, other, int(distance.argmin()))
    frames = len(truth.time_s)
    exchange(tracks[0], tracks[-1], int(random.integers(1, frames)))
    pieces = []
    for track in tracks:
        first, last, cut = *np.sort(random.integers(0, frames, 2)), random.integers(9, frames - 9)
        track.midline[first:last] = track.midline[first:last, ::-1]
        for rows in (slice(cut), slice(cut + 2, None)):
            own = {name: values[rows] for name, values in array_fields(track).items()}
            pieces.append(replace(track, id=len(pieces) + 1, **own))
    return replace(truth, tracks=pieces)


def trial(name: str, rig: Rig, duration_s: float, seeds: int, make: Callable, home: Path) -> None:
    outcomes: dict[str, Counter] = defaultdict(Counter)
    before, after = Counter(), Counter()
    for seed in range(seeds):
        simulation = simulate(
            rig=rig, worms=WORMS, duration_s=duration_s, seed=seed, keep_apart=False
        )
        place = home / f"{name} {seed}"
        if not place.exists():
            place.mkdir(parents=True)
            undula.track(make(simulation, place, seed), place / "out", fps=rig.fps, jobs=1)
        folder = ResultsFolder(place / "out")
        for path in (folder.edits("plate"), folder.checks("plate")):
            path.unlink(missing_ok=True)
        reviewer = Reviewer(Session(folder), "plate", simulation.truth)
        before.update(reviewer.mistakes())
        for kind, counts in reviewer.follow().items():
            outcomes[kind].update(counts)
        after.update(reviewer.mistakes())
    print(f"{name}: " + ", ".join(f"{key} {before[key]} to {after[key]}" for key in before))
    for kind, counts in sorted(outcomes.items()):
        print(
            f"  {kind:9}"
            + "".join(f"{counts[key]:5} {key}" for key in ("items", "advised", "right", "refused"))
        )


def filmed(simulation, place: Path, _: int) -> Path:
    return undula.save_simulation(simulation, place / "plate.avi")[0]


def planted(simulation, place: Path, seed: int) -> Path:
    write_tracks(place / "plate.h5", with_mistakes(simulation.truth, seed))
    return place / "plate.h5"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="plates for each rig")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the tracks")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        for name, (rig, duration_s) in RIGS.items():
            for make in (planted, filmed):
                title = f"{name}, {make.__name__}"
                trial(title, rig, duration_s, options.seeds, make, options.keep or Path(home))


if __name__ == "__main__":
    main()
