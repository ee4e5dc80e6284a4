"""Classify sequences of blobs as worms, by appearance, movement and the network's detections."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from undula.model.track import Flag
from undula.posture.angles import as_complex
from undula.posture.polyline import lengths
from undula.tracking.detection.blobs import silhouette_measure
from undula.tracking.detection.classifier import (
    Measures,
    appearance,
    in_context,
    log_odds,
)
from undula.tracking.detection.params import network_reduction
from undula.tracking.detection.ridges import NetworkWorms
from undula.tracking.gaps import usual_step_s
from undula.tracking.linking import LinkedBlobs
from undula.tracking.orientation import unoriented_separation
from undula.tracking.tracklets import Candidate

# A sequence is classified by this many of its frames, evenly spread.
_SAMPLED_FRAMES = 8
_RUNS_PER_BATCH = 2000


@dataclass(frozen=True, eq=False)
class Evidence:
    """The classifier's input for m sequences of blobs.

    Attributes
    ----------
    runs
        The blobs of each sequence.
    blobs, midlines
        (m, k) the sampled blobs, and (m, k, 49, 2) their fitted midlines or else their traces.
    posed
        (m, k) which of those midlines a track would report. None before bodies are fitted.
    """

    measures: Measures
    linked: LinkedBlobs
    runs: Sequence[np.ndarray]
    blobs: np.ndarray
    midlines: np.ndarray
    posed: np.ndarray | None


Classifier = Callable[[Evidence], np.ndarray]
"""Returns the log odds that each sequence is a worm or, before body fitting, contains one."""


def default_classifier(evidence: Evidence) -> np.ndarray:
    """Classify with the built-in weights."""
    return log_odds(evidence.measures)


class _LabelImage:
    """A sparse label image of the network's worms in one frame."""

    def __init__(self, worms: NetworkWorms, reduction: int) -> None:
        reduced = worms.enlarged(1 / reduction)
        columns, rows = reduced.midline.max(axis=(0, 1), initial=0).astype(int) + 20
        labels = reduced.labels((rows, columns), margin=1).ravel()
        # Only the detected pixels are kept: a dozen large images would take gigabytes.
        pixels = np.flatnonzero(labels >= 0)
        self._pixels, self._labels = np.append(pixels, labels.size), np.append(labels[pixels], -1)
        self._shape, self._reduction = (rows, columns), reduction
        # The last column is for positions without a worm.
        self._values = np.pad([worms.score, worms.confidence, worms.length], [(0, 0), (0, 1)])

    def at(self, points: np.ndarray) -> np.ndarray:
        """Return (3, ...) the score, confidence and length of the worm at points (..., 2), or 0."""
        x, y = np.moveaxis(np.rint((points + 0.5) / self._reduction - 0.5).astype(int), -1, 0)
        pixels = np.ravel_multi_index((y, x), self._shape, mode="clip")
        indices = np.searchsorted(self._pixels, pixels)
        return self._values[:, np.where(self._pixels[indices] == pixels, self._labels[indices], -1)]


class SequenceScorer:
    """Measures sequences of blobs of one recording, and passes them to a classifier.

    Parameters
    ----------
    network_worms
        The network's worms in the frames that it searched.
    """

    def __init__(
        self,
        linked: LinkedBlobs,
        time_s: np.ndarray,
        network_worms: Mapping[int, NetworkWorms],
        classifier: Classifier,
    ) -> None:
        self._linked, self._time_s, self._classifier = linked, time_s, classifier
        reduction = network_reduction(linked.params.width)
        self._network_worms = {
            frame: _LabelImage(worms, reduction) for frame, worms in network_worms.items()
        }

    def of_chains(self, chains: Sequence[np.ndarray]) -> np.ndarray:
        """Return the log odds that each chain of blobs holds a worm."""
        return self._in_batches(chains, None)

    def of_candidates(self, candidates: Sequence[Candidate]) -> np.ndarray:
        """Return the log odds that each tracklet follows one worm."""
        return self._in_batches([candidate.blobs for candidate in candidates], candidates)

    def _in_batches(
        self, runs: Sequence[np.ndarray], candidates: Sequence[Candidate] | None
    ) -> np.ndarray:
        odds = [np.empty(0)]
        for start in range(0, len(runs), _RUNS_PER_BATCH):
            batch = slice(start, start + _RUNS_PER_BATCH)
            evidence = self._evidence(runs[batch], candidates and candidates[batch])
            odds.append(self._classifier(evidence))
        return np.concatenate(odds)

    def _evidence(
        self, runs: Sequence[np.ndarray], candidates: Sequence[Candidate] | None
    ) -> Evidence:
        linked, counts = self._linked, np.array([len(run) for run in runs])
        rows = (counts[:, None] * (np.arange(_SAMPLED_FRAMES) + 0.5) / _SAMPLED_FRAMES).astype(int)
        blobs = np.concatenate(runs)[rows + (np.cumsum(counts) - counts)[:, None]]
        distinct, indices = np.unique(blobs, return_inverse=True)
        records = linked.blobs[distinct]
        features = appearance(records, linked.params)
        features = {name: _typical(values[indices]) for name, values in features.items()}
        features["at_edge"] = records["at_edge"][indices].mean(axis=1)
        midlines, centres = records["trace"][..., :2][indices], records["centre"][indices]
        measures, posed = in_context(features, linked.params), None
        if candidates is not None:
            posed = np.array(
                [candidate.posed[own] for candidate, own in zip(candidates, rows, strict=True)]
            )
            for index, (candidate, own) in enumerate(zip(candidates, rows, strict=True)):
                if candidate.is_fitted:
                    track, own = candidate.tracklet.track, own[posed[index]]
                    midlines[index, posed[index]] = track.midline[own]
                    centres[index, posed[index]] = track.centroid[own]
            measures |= _fit(candidates)
        measures |= self._movement(records, indices, midlines, centres, counts)
        measures |= self._by_network(runs, candidates, counts)
        return Evidence(measures, linked, runs, blobs, midlines, posed)

    def _movement(
        self,
        records: np.ndarray,
        indices: np.ndarray,
        midlines: np.ndarray,
        centres: np.ndarray,
        counts: np.ndarray,
    ) -> Measures:
        """Measure how far each sequence travels, bends and changes. NaN for a single frame."""
        params = self._linked.params
        frames = records["frame"][indices]
        offsets = self._linked.view_offset[frames]
        on_plate = midlines[:, :, ::4] + offsets[:, :, None]
        postures = on_plate - on_plate.mean(axis=2, keepdims=True)
        other = np.roll(
            np.arange(_SAMPLED_FRAMES), 3
        )  # For each sample, one that is distant in time.
        size = _typical(lengths(midlines)) + params.width
        points = as_complex(on_plate)
        # Distance from the earlier midline: a fit may slide along a fibre, but never leaves it.
        left = abs(points[..., ::2, None] - points[:, other, None]).min(axis=-1).mean(axis=-1)
        box = np.stack([silhouette_measure(records, side) for side in ("box_length", "box_width")])
        changes = {
            "travel": np.hypot(*np.ptp(centres + offsets, axis=1).T) / params.length,
            "travel_in_picture": np.hypot(*np.ptp(centres, axis=1).T) / params.length,
            "step": _typical(abs(np.diff(as_complex(centres + offsets)))) / params.length,
            "flexing": _typical(unoriented_separation(postures, postures[:, other])) / size,
            "leaving": _typical(left) / size,
            "writhing": box[:, indices].std(axis=2).max(axis=0) / size,
            "area_change": np.log(records["area"][indices]).std(axis=1),
            "length_change": lengths(midlines).std(axis=1) / size,
            "contrast_change": np.log(records["contrast"][indices]).std(axis=1),
            "seconds": self._time_s[frames[:, -1]] - self._time_s[frames[:, 0]],
        }
        measures = {
            name: np.where(counts > 1, np.log(abs(values) + 0.003), np.nan)
            for name, values in changes.items()
        }
        # The classifier was trained on at most 60 frames.
        measures["frames"] = np.log(np.minimum(counts, 60))
        measures["share_of_frames"] = np.log(np.minimum(counts / min(len(self._time_s), 60), 1))
        measures["time_step"] = np.full(len(counts), np.log(usual_step_s(self._time_s)))
        return measures

    def _by_network(
        self, runs: Sequence[np.ndarray], candidates: Sequence[Candidate] | None, counts: np.ndarray
    ) -> Measures:
        """Look up the network's detections along each sequence, in the audited frames."""
        records, sums = self._linked.blobs, np.zeros((4, len(runs)))
        first = records["frame"][[run[0] for run in runs]]
        for frame, labels in self._network_worms.items():
            present = np.flatnonzero((first <= frame) & (frame < first + counts))
            indices = [(run, int(frame - first[run])) for run in present.tolist()]
            blobs = np.array([runs[run][row] for run, row in indices], np.int64)
            lines = records["trace"][blobs][..., :2]
            for position, (run, row) in enumerate(indices):
                if candidates and candidates[run].is_fitted and candidates[run].posed[row]:
                    lines[position] = candidates[run].tracklet.track.midline[row]
            lines = np.where(np.isnan(lines), records["centre"][blobs, None], lines)
            score, confidence, length = labels.at(lines[:, 4:-4:4])
            own = lengths(lines)[:, None] + 1
            alike = np.minimum(length, own) / np.maximum(length, own)
            sums[:, present] += np.stack([score, confidence, alike, np.ones_like(score)]).mean(
                axis=2
            )
        with np.errstate(invalid="ignore"):
            score, confidence, alike = sums[:3] / sums[3]
        return {"network_score": score, "network_sureness": confidence, "network_length": alike}


def _typical(values: np.ndarray) -> np.ndarray:
    """Return the upper median of the known values in each row; NaN if there are none."""
    known = np.count_nonzero(~np.isnan(values), axis=1)
    return np.sort(values, axis=1)[np.arange(len(values)), known // 2]


def _fit(candidates: Sequence[Candidate]) -> Measures:
    """Measure how each tracklet got its midlines, and how well they explain the image."""

    def flagged(candidate: Candidate, flag: Flag) -> float:
        return (
            float(np.mean(candidate.tracklet.track.flags & flag > 0))
            if candidate.is_fitted
            else 0.0
        )

    return {
        "traced": np.array([candidate.traced.mean() for candidate in candidates]),
        "posed": np.array([candidate.posed.mean() for candidate in candidates]),
        "misfit": np.log([candidate.misfit + 0.003 for candidate in candidates]),
        "touching": np.array([flagged(candidate, Flag.TOUCHING) for candidate in candidates]),
        "coiled": np.array([flagged(candidate, Flag.COILED) for candidate in candidates]),
    }
