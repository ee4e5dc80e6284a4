"""What the judge is told of a run of sightings: its looks, its movement and the network's view."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from undula.model.track import Flag
from undula.model.tracking import Example
from undula.posture.angles import as_complex
from undula.posture.polyline import lengths
from undula.tracking.detection.judge import Measures, appearance, in_context, log_odds, standardised
from undula.tracking.detection.optics import network_reduction
from undula.tracking.detection.ridges import Marked
from undula.tracking.detection.shapes import silhouette_measure
from undula.tracking.gaps import usual_step_s
from undula.tracking.orientation import either_way
from undula.tracking.pieces import Draft
from undula.tracking.stream import Sightings

# A run is judged by this many of its frames, evenly spread.
_LOOKS = 8
_RUNS_AT_ONCE = 2000
# What a user's example adds to the log odds of an object that looks just like it, and the
# difference in looks, in standard deviations, at which that fades.
_EXAMPLE_ODDS, _EXAMPLE_REACH = 8.0, 0.4


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of m runs.

    Attributes
    ----------
    blobs, midlines
        (m, `_LOOKS`) the blobs that were measured, and (m, `_LOOKS`, 49, 2) their fitted midlines
        or else their traces.
    posed
        (m, `_LOOKS`) which of those midlines a track would report. None before bodies are fitted.
    """

    measures: Measures
    sightings: Sightings
    blobs: np.ndarray
    midlines: np.ndarray
    posed: np.ndarray | None


Judge = Callable[[Evidence], np.ndarray]
"""Gives the log odds that each run is a worm or, before bodies are fitted, that it holds one."""


def learned_judge(evidence: Evidence) -> np.ndarray:
    """Judge by the built-in weights."""
    return log_odds(evidence.measures)


class _Marks:
    """The network's worms in one frame, and which of them lies at a place."""

    def __init__(self, worms: Marked, reduction: int) -> None:
        reduced = worms.enlarged(1 / reduction)
        columns, rows = reduced.midline.max(axis=(0, 1), initial=0).astype(int) + 20
        labels = reduced.labels((rows, columns), margin=1).ravel()
        # Only the marked pixels are kept: a dozen large pictures would take gigabytes.
        pixels = np.flatnonzero(labels >= 0)
        self._pixels, self._labels = np.append(pixels, labels.size), np.append(labels[pixels], -1)
        self._shape, self._reduction = (rows, columns), reduction
        # The last column is for places without a worm.
        self._values = np.pad([worms.score, worms.sureness, worms.length], [(0, 0), (0, 1)])

    def at(self, points: np.ndarray) -> np.ndarray:
        """Return (3, ...) the score, sureness and length of the worm at points (..., 2), or 0."""
        x, y = np.moveaxis(np.rint((points + 0.5) / self._reduction - 0.5).astype(int), -1, 0)
        pixels = np.ravel_multi_index((y, x), self._shape, mode="clip")
        places = np.searchsorted(self._pixels, pixels)
        return self._values[:, np.where(self._pixels[places] == pixels, self._labels[places], -1)]


class Jury:
    """Gathers the evidence on the runs of one recording, and has it judged.

    Parameters
    ----------
    marked
        The network's worms in the frames that it searched.
    examples
        Each decides the run that it points at, and sways those that look like it.
    """

    def __init__(
        self,
        sightings: Sightings,
        time_s: np.ndarray,
        marked: Mapping[int, Marked],
        examples: Sequence[Example],
        judge: Judge,
    ) -> None:
        self._sightings, self._time_s, self._judge = sightings, time_s, judge
        reduction = network_reduction(sightings.optics.width)
        self._marked = {frame: _Marks(worms, reduction) for frame, worms in marked.items()}
        pointed = [(self._blob_at(each), each.is_worm) for each in examples]
        self._examples = {blob: 1 if is_worm else -1 for blob, is_worm in pointed if blob >= 0}

    def of_chains(self, chains: Sequence[np.ndarray]) -> np.ndarray:
        """Return the log odds that each chain of blobs holds a worm."""
        return self._in_batches(chains, None)

    def of_drafts(self, drafts: Sequence[Draft]) -> np.ndarray:
        """Return the log odds that each piece of track follows one worm."""
        return self._in_batches([draft.blobs for draft in drafts], drafts)

    def _in_batches(self, runs: Sequence[np.ndarray], drafts: Sequence[Draft] | None) -> np.ndarray:
        odds = [np.empty(0)]
        for start in range(0, len(runs), _RUNS_AT_ONCE):
            batch = slice(start, start + _RUNS_AT_ONCE)
            evidence = self._evidence(runs[batch], drafts and drafts[batch])
            odds.append(self._judge(evidence) + self._swayed(runs[batch], evidence.measures))
        return np.concatenate(odds)

    def _evidence(self, runs: Sequence[np.ndarray], drafts: Sequence[Draft] | None) -> Evidence:
        sightings, counts = self._sightings, np.array([len(run) for run in runs])
        rows = (counts[:, None] * (np.arange(_LOOKS) + 0.5) / _LOOKS).astype(int)
        blobs = np.concatenate(runs)[rows + (np.cumsum(counts) - counts)[:, None]]
        distinct, places = np.unique(blobs, return_inverse=True)
        records = sightings.blobs[distinct]
        looks = appearance(records, sightings.optics)
        looks = {name: _typical(values[places]) for name, values in looks.items()}
        looks["at_edge"] = records["at_edge"][places].mean(axis=1)
        midlines, centres = records["trace"][..., :2][places], records["centre"][places]
        measures, posed = in_context(looks, sightings.optics), None
        if drafts is not None:
            posed = np.array([draft.posed[own] for draft, own in zip(drafts, rows, strict=True)])
            for index, (draft, own) in enumerate(zip(drafts, rows, strict=True)):
                if draft.is_fitted:
                    track, own = draft.piece.track, own[posed[index]]
                    midlines[index, posed[index]] = track.midline[own]
                    centres[index, posed[index]] = track.centroid[own]
            measures |= _fit(drafts)
        measures |= self._movement(records, places, midlines, centres, counts)
        measures |= self._by_network(runs, drafts, counts)
        return Evidence(measures, sightings, blobs, midlines, posed)

    def _movement(
        self,
        records: np.ndarray,
        places: np.ndarray,
        midlines: np.ndarray,
        centres: np.ndarray,
        counts: np.ndarray,
    ) -> Measures:
        """Measure how far each run travels, bends and changes. One frame shows none of that."""
        optics = self._sightings.optics
        frames = records["frame"][places]
        offsets = self._sightings.view_offset[frames]
        on_plate = midlines[:, :, ::4] + offsets[:, :, None]
        postures = on_plate - on_plate.mean(axis=2, keepdims=True)
        other = np.roll(np.arange(_LOOKS), 3)  # For each look, one that is far from it in time.
        size = _typical(lengths(midlines)) + optics.width
        points = as_complex(on_plate)
        # A fit may slide along a fibre, but it never leaves it.
        left = abs(points[..., ::2, None] - points[:, other, None]).min(axis=-1).mean(axis=-1)
        box = np.stack([silhouette_measure(records, side) for side in ("box_length", "box_width")])
        changes = {
            "travel": np.hypot(*np.ptp(centres + offsets, axis=1).T) / optics.length,
            "travel_in_picture": np.hypot(*np.ptp(centres, axis=1).T) / optics.length,
            "step": _typical(abs(np.diff(as_complex(centres + offsets)))) / optics.length,
            "flexing": _typical(either_way(postures, postures[:, other])) / size,
            "leaving": _typical(left) / size,
            "writhing": box[:, places].std(axis=2).max(axis=0) / size,
            "area_change": np.log(records["area"][places]).std(axis=1),
            "length_change": lengths(midlines).std(axis=1) / size,
            "contrast_change": np.log(records["contrast"][places]).std(axis=1),
            "seconds": self._time_s[frames[:, -1]] - self._time_s[frames[:, 0]],
        }
        measures = {
            name: np.where(counts > 1, np.log(abs(values) + 0.003), np.nan)
            for name, values in changes.items()
        }
        # A longer run proves no more, and the judge has seen none.
        measures["frames"] = np.log(np.minimum(counts, 60))
        measures["share_of_frames"] = np.log(np.minimum(counts / min(len(self._time_s), 60), 1))
        measures["time_step"] = np.full(len(counts), np.log(usual_step_s(self._time_s)))
        return measures

    def _by_network(
        self, runs: Sequence[np.ndarray], drafts: Sequence[Draft] | None, counts: np.ndarray
    ) -> Measures:
        """Look up what the network marked along each run, in the searched frames that it spans."""
        records, sums = self._sightings.blobs, np.zeros((4, len(runs)))
        first = records["frame"][[run[0] for run in runs]]
        for frame, marks in self._marked.items():
            present = np.flatnonzero((first <= frame) & (frame < first + counts))
            places = [(run, int(frame - first[run])) for run in present.tolist()]
            blobs = np.array([runs[run][row] for run, row in places], np.int64)
            lines = records["trace"][blobs][..., :2]
            for place, (run, row) in enumerate(places):
                if drafts and drafts[run].is_fitted and drafts[run].posed[row]:
                    lines[place] = drafts[run].piece.track.midline[row]
            lines = np.where(np.isnan(lines), records["centre"][blobs, None], lines)
            score, sureness, length = marks.at(lines[:, 4:-4:4])
            own = lengths(lines)[:, None] + 1
            alike = np.minimum(length, own) / np.maximum(length, own)
            sums[:, present] += np.stack([score, sureness, alike, np.ones_like(score)]).mean(axis=2)
        with np.errstate(invalid="ignore"):
            score, sureness, alike = sums[:3] / sums[3]
        return {"network_score": score, "network_sureness": sureness, "network_length": alike}

    def _blob_at(self, example: Example) -> int:
        """Return the blob that a user points at, or -1."""
        records, place = self._sightings.blobs, complex(example.x_px, example.y_px)
        blobs = np.arange(*np.searchsorted(records["frame"], [example.frame, example.frame + 1]))
        points = np.hstack([records["trace"][blobs][..., :2], records["centre"][blobs, None]])
        gaps = np.fmin.reduce(abs(as_complex(points) - place), axis=1)
        is_near = gaps.min(initial=np.inf) < 2 * self._sightings.optics.width + 2
        return int(blobs[gaps.argmin()]) if is_near else -1

    def _swayed(self, runs: Sequence[np.ndarray], measures: Measures) -> np.ndarray:
        """Return what the user's examples add to the log odds of each run."""
        if not self._examples:
            return np.zeros(len(runs))
        blobs, signs = np.array(list(self._examples.items())).T
        looks = appearance(self._sightings.blobs[blobs], self._sightings.optics)
        own = standardised({name: measures[name] for name in looks})
        squares = ((own[:, None] - standardised(looks)) ** 2).mean(axis=2) / _EXAMPLE_REACH**2
        odds = _EXAMPLE_ODDS * np.clip(np.exp(-squares / 2) @ signs, -1, 1)
        for index, run in enumerate(runs):
            if verdict := signs[np.isin(blobs, run)].sum():
                odds[index] = np.copysign(1000, verdict)
        return odds


def _typical(values: np.ndarray) -> np.ndarray:
    """Return the upper median of the known values in each row; NaN if there are none."""
    known = np.count_nonzero(~np.isnan(values), axis=1)
    return np.sort(values, axis=1)[np.arange(len(values)), known // 2]


def _fit(drafts: Sequence[Draft]) -> Measures:
    """Measure how each piece got its midlines, and how well they explain the picture."""

    def flagged(draft: Draft, flag: Flag) -> float:
        return float(np.mean(draft.piece.track.flags & flag > 0)) if draft.is_fitted else 0.0

    return {
        "traced": np.array([draft.traced.mean() for draft in drafts]),
        "posed": np.array([draft.posed.mean() for draft in drafts]),
        "misfit": np.log([draft.misfit + 0.003 for draft in drafts]),
        "touching": np.array([flagged(draft, Flag.TOUCHING) for draft in drafts]),
        "coiled": np.array([flagged(draft, Flag.COILED) for draft in drafts]),
    }
