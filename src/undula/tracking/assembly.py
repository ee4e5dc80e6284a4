"""Turn the linked blobs of a recording into tracks, and count what each step loses."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from undula.model.array_store import ArrayStore
from undula.model.cores import ONE_CORE, Cores
from undula.model.track import POINTS, Flag, Track
from undula.model.tracking import StepCount
from undula.posture.angles import as_complex
from undula.tracking.classification import Classifier, SequenceScorer, default_classifier
from undula.tracking.detection.blobs import LARGEST_GROUP, shapes_of
from undula.tracking.detection.classifier import probability
from undula.tracking.detection.ridges import NetworkWorms
from undula.tracking.fitting.anchors import find_anchors
from undula.tracking.fitting.episodes import resolve_episodes
from undula.tracking.gaps import has_long_steps, join_gaps, true_times
from undula.tracking.heads import orient
from undula.tracking.linking import LinkedBlobs, build_graph
from undula.tracking.numerics import batched_by_length, weighted_median
from undula.tracking.tracklets import Candidate, Tracklet, build_candidates
from undula.tracking.widths import remove_blur

# The worm probabilities at which a chain is examined further, and at which a body model is fitted
# to it even without a neighbouring anchor frame.
_POSSIBLE, _LIKELY = 0.1, 0.4
# The probability at which a tracklet is kept. It rises by the second value if the tracklet has no
# traced midline, and again if it moves less than the third, in worm lengths. Debris does both.
_WORM, _DEBRIS_PENALTY, _MIN_TRAVEL = 0.4, 0.2, 0.25
# In a chain with this worm probability, a rejected tracklet loses only its fitted midlines.
_HOLDS_WORM = 0.9
# Even a tight coil has this fraction of a typical worm's area.
_MIN_TANGLE = 0.45
# A tracklet with fewer frames may be a fragment. A spot must travel this many of its lengths.
_FRAGMENT_FRAMES, _SPOT_TRAVEL = 10, 3
# The tracklets of a batch are in memory together.
_ROWS_PER_BATCH = 20_000

# The minimum `NetworkWorms.score` of a worm of typical size, and `confidence` of any other.
_TYPICAL_SCORE, _SURE = 0.55, 0.4
# A trace may be shorter than the network's midline by this fraction and still match it.
_SHORTFALL = 0.2


def assemble(
    linked: LinkedBlobs,
    time_s: np.ndarray,
    fps: float | None,
    cores: Cores = ONE_CORE,
    *,
    network_worms: Mapping[int, NetworkWorms] = {},
    classifier: Classifier = default_classifier,
) -> tuple[list[Track], list[StepCount]]:
    """Return the worms' tracks, head first and numbered from 1, and the steps that led to them.

    `network_worms` holds the network's detections in the audited frames.
    """
    shapes, params = shapes_of(linked.blobs), linked.params
    graph = build_graph(linked, shapes)
    taken_s = true_times(time_s, fps)
    scorer = SequenceScorer(linked, taken_s, network_worms, classifier)
    is_single = len(time_s) == 1
    worm_probability = probability(scorer.of_chains(graph.chains))[graph.chain_of]
    # Debris that a worm runs into is kept, so that the worm can be followed through it.
    meeting = graph.chains_with(graph.beside((graph.merged | graph.splits)[graph.chain_of]))
    possible = worm_probability > _POSSIBLE
    beside_worms = np.isin(graph.chain_of, graph.chains_with(graph.beside(possible)))
    possible |= np.isin(graph.chain_of, meeting) & beside_worms
    anchors = find_anchors(linked, shapes, graph, possible, cores)
    size = linked.blobs["area"] / params.area
    to_fit = (
        (worm_probability > _LIKELY)
        & (size > _MIN_TANGLE)
        & (size < LARGEST_GROUP)
        & (not is_single)
    )
    segments = resolve_episodes(
        linked, graph, anchors, possible & (anchors.body < 0), to_fit, cores
    )
    candidates = build_candidates(linked, graph, anchors, segments)
    if not has_long_steps(taken_s):
        fewest = min(_FRAGMENT_FRAMES, len(time_s) / 2)
        candidates = (each for each in candidates if not _is_fragment(each, fewest))
    worms, store = [], ArrayStore(len(size))
    is_one_worm = (worm_probability > _HOLDS_WORM) & ~anchors.crowded & (abs(np.log(size)) < 0.7)
    for batch in batched_by_length(candidates, _ROWS_PER_BATCH):
        for candidate, own in zip(batch, probability(scorer.of_candidates(batch)), strict=True):
            if own > _min_probability(candidate, linked):
                worms.append(candidate.tracklet.put_in(store))
            elif is_one_worm[candidate.blobs].mean() > 0.5:
                worms.append(candidate.without_fits().put_in(store))
    if params.shapeless:
        # Only travel shows that a spot is a worm, and under a moving camera every speck travels.
        is_fixed = not linked.view_offset.any()
        worms = [each for each in worms if is_fixed and _travel(each, linked) > _SPOT_TRAVEL]
    worms = join_gaps(worms, linked, taken_s)
    orient(worms, linked, taken_s)
    if not params.redraws_worms:
        remove_blur(worms, linked)
    if is_single and network_worms:
        worms, added = _add_network_worms(worms, network_worms[0], linked)
        orient(added, linked, taken_s)
        worms += added
    tracks = [
        replace(tracklet.track, id=number, time_s=store.put(time_s[tracklet.track.frame]))
        for number, tracklet in enumerate(worms, start=1)
    ]
    return tracks, _step_counts(worms, len(size))


def _min_probability(candidate: Candidate, linked: LinkedBlobs) -> float:
    """Return the probability above which a tracklet is kept."""
    stays = _travel(candidate, linked) < _MIN_TRAVEL
    return float(_WORM + _DEBRIS_PENALTY * stays + _DEBRIS_PENALTY * (not candidate.traced.any()))


def _travel(run: Candidate | Tracklet, linked: LinkedBlobs) -> float:
    """Return how far an object moves in the image, in typical worm lengths."""
    centres = linked.blobs["centre"][run.blobs]
    return float(np.ptp(centres, axis=0).max() / linked.params.length)


def _is_fragment(candidate: Candidate, fewest: float) -> bool:
    """Return whether a tracklet is a contact or a fragment that is too short to follow."""
    is_brief = len(candidate.blobs) < fewest and not candidate.traced.any()
    return is_brief and (candidate.is_touching or not candidate.posed.any())


def _step_counts(worms: list[Tracklet], objects: int) -> list[StepCount]:
    """Count the objects that hold a tracked worm, and then the worms."""
    found = np.zeros(objects, np.int16)
    for tracklet in worms:
        found[tracklet.blobs[tracklet.blobs >= 0]] += 1
    kept, seen = int(np.count_nonzero(found)), int(found.sum())
    midlines = sum(int(tracklet.track.has_midline.sum()) for tracklet in worms)
    with_midline = "With a midline, counting each worm in a group"
    no_midline = "at the edge, too small, or no body fitted well"
    return [
        StepCount("Objects that stand out", objects, 0, ""),
        StepCount(
            "Classified as worms", kept, objects - kept, "unlike worms in shape and movement"
        ),
        StepCount(with_midline, midlines, max(seen - midlines, 0), no_midline),
    ]


def _add_network_worms(
    tracklets: list[Tracklet], network_worms: NetworkWorms, linked: LinkedBlobs
) -> tuple[list[Tracklet], list[Tracklet]]:
    """Combine the tracklets of a single image with the network's worms, which may overlap.

    Returns the tracklets that the network does not contradict, and new ones for its other worms.
    """
    if linked.params.shapeless or not network_worms.confidence.any():
        return tracklets, []
    is_typical = network_worms.score > _TYPICAL_SCORE
    for size in (network_worms.length, network_worms.width):
        is_typical &= abs(np.log(size / weighted_median(size, network_worms.confidence**2))) < 0.45
    worms = network_worms.only(is_typical | (network_worms.confidence > _SURE))
    if not len(worms.score):
        return tracklets, []
    points, is_new, kept = as_complex(worms.midline[:, ::2]), np.ones(len(worms.score), bool), []
    reach = 0.7 * worms.width + 1
    middles, spans = points[:, points.shape[1] // 2], worms.length + reach
    # The network gives only the maximum width. The width profile is taken from the traced worms.
    profiles = [np.sin(np.linspace(0, np.pi, POINTS)).clip(0) ** 0.5]
    for tracklet in tracklets:
        trace = as_complex(linked.blobs[tracklet.blobs[0]]["trace"][::2, :2])
        nearby = np.flatnonzero(abs(middles[:, None] - trace).min(axis=1) < spans)
        near = abs(points[nearby, None] - trace[:, None]) < reach[nearby, None, None]
        of_trace, of_worm = near.any(axis=2).mean(axis=1), near.any(axis=1).mean(axis=1)
        same = (np.minimum(of_trace, of_worm) > 1 - _SHORTFALL) & tracklet.traced[0]
        if same.any() or of_trace.max(initial=0) < _SHORTFALL:
            kept.append(tracklet)
            is_new[nearby] &= of_worm < 0.5
        if same.any():
            widths = tracklet.track.width[0]
            profiles.append((widths + widths[::-1]) / 2 / worms.width[nearby[same][0]])
    profile, touching = np.nanmedian(profiles, axis=0), worms.touches_another
    flags = touching * int(Flag.TOUCHING) + worms.touches_itself * int(Flag.COILED)
    flags += worms.is_cut * int(Flag.AT_EDGE)
    rows = np.flatnonzero(is_new)[:, None]
    return kept, [_network_tracklet(worms.only(row), profile, flags[row]) for row in rows]


def _network_tracklet(worm: NetworkWorms, profile: np.ndarray, flags: np.ndarray) -> Tracklet:
    track = Track.blank(0, np.zeros(1, np.int64), np.full(1, np.nan))
    track.centroid[:], track.flags[:] = profile @ worm.midline[0] / profile.sum(), flags
    if not flags & int(Flag.AT_EDGE):
        track.midline[:], track.width[:] = worm.midline, worm.width * profile
        track.quality[:] = worm.score
    return Tracklet(track, np.full(1, -1), np.zeros(1, bool), (False, False))
