"""From all the objects of a recording to its tracks, with a count of what was lost on the way."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from undula.model.array_store import ArrayStore
from undula.model.cores import ONE_CORE, Cores
from undula.model.track import Track
from undula.model.tracking import Example, StepCount
from undula.tracking.chains import build_graph
from undula.tracking.detection.judge import probability
from undula.tracking.detection.ridges import Marked
from undula.tracking.detection.shapes import LARGEST_GROUP, shapes_of
from undula.tracking.evidence import Judge, Jury, learned_judge
from undula.tracking.gaps import has_long_steps, join_gaps, true_times
from undula.tracking.heads import orient
from undula.tracking.pieces import Draft, Piece, string_together
from undula.tracking.single_picture import with_marked_worms
from undula.tracking.stream import Sightings
from undula.tracking.untangling.anchors import find_anchors
from undula.tracking.untangling.episodes import settle
from undula.tracking.widths import remove_blur

# The probabilities at which a chain is examined further, and at which bodies are fitted to it even
# where no anchor leads into it.
_POSSIBLE, _LIKELY = 0.1, 0.4
# The probability at which a piece of track is kept. It rises by the second value if the piece never
# lies plainly, and again if it stays within the third, in worm lengths: debris does both.
_WORM, _MORE, _STAYS = 0.4, 0.2, 0.25
# If a chain holds a worm this surely, a doubtful piece of it loses only its fitted midlines.
_HOLDS_WORM = 0.9
# Even a tight coil has this share of a typical worm's area.
_LEAST_TANGLE = 0.45
# The frames below which a piece may be a mere glimpse, and the lengths that a spot must travel.
_GLIMPSE_FRAMES, _SPOT_TRAVEL = 10, 3
_DRAFTS_AT_ONCE = 200


def assemble(
    sightings: Sightings,
    time_s: np.ndarray,
    fps: float | None,
    cores: Cores = ONE_CORE,
    *,
    marked: Mapping[int, Marked] = {},
    examples: Sequence[Example] = (),
    judge: Judge = learned_judge,
) -> tuple[list[Track], list[StepCount]]:
    """Return the worms' tracks, head first and numbered from 1, and the steps that led to them.

    `marked` holds the network's worms in the frames that it searched.
    """
    shapes, optics = shapes_of(sightings.blobs), sightings.optics
    graph = build_graph(sightings, shapes)
    taken_s = true_times(time_s, fps)
    jury = Jury(sightings, taken_s, marked, examples, judge)
    is_single = len(time_s) == 1
    chance = probability(jury.of_chains(graph.chains))[graph.chain_of]
    # Debris that a worm runs into must stay, or the worm would have no way through it.
    meeting = graph.chains_with(graph.beside((graph.merged | graph.splits)[graph.chain_of]))
    possible = chance > _POSSIBLE
    beside_worms = np.isin(graph.chain_of, graph.chains_with(graph.beside(possible)))
    possible |= np.isin(graph.chain_of, meeting) & beside_worms
    anchors = find_anchors(sightings, shapes, graph, possible, cores)
    size = sightings.blobs["area"] / optics.area
    to_fit = (chance > _LIKELY) & (size > _LEAST_TANGLE) & (size < LARGEST_GROUP) & (not is_single)
    passages = settle(sightings, graph, anchors, possible & (anchors.body < 0), to_fit, cores)
    drafts = string_together(sightings, graph, anchors, passages)
    if not has_long_steps(taken_s):
        fewest = min(_GLIMPSE_FRAMES, len(time_s) / 2)
        drafts = (each for each in drafts if not _is_glimpse(each, fewest))
    worms, store = [], ArrayStore(len(size))
    is_one_worm = (chance > _HOLDS_WORM) & ~anchors.crowded & (abs(np.log(size)) < 0.7)
    while batch := list(islice(drafts, _DRAFTS_AT_ONCE)):
        for draft, own in zip(batch, probability(jury.of_drafts(batch)), strict=True):
            if own > _needed(draft, sightings):
                worms.append(draft.piece.put_in(store))
            elif is_one_worm[draft.blobs].mean() > 0.5:
                worms.append(draft.without_fits().put_in(store))
    if optics.shapeless:
        # Only travel shows that a spot is a worm, and under a moving camera every speck travels.
        is_fixed = not sightings.view_offset.any()
        worms = [each for each in worms if is_fixed and _range(each, sightings) > _SPOT_TRAVEL]
    worms = join_gaps(worms, sightings, taken_s)
    orient(worms, sightings, taken_s)
    if not optics.draws_worms:
        remove_blur(worms, sightings)
    if is_single and marked:
        worms, added = with_marked_worms(worms, marked[0], sightings)
        orient(added, sightings, taken_s)
        worms += added
    tracks = [
        replace(piece.track, id=number, time_s=store.put(time_s[piece.track.frame]))
        for number, piece in enumerate(worms, start=1)
    ]
    return tracks, _steps(worms, len(size))


def _needed(draft: Draft, sightings: Sightings) -> float:
    """Return the probability above which a piece is kept."""
    stays = _range(draft, sightings) < _STAYS
    return float(_WORM + _MORE * stays + _MORE * (not draft.traced.any()))


def _range(run: Draft | Piece, sightings: Sightings) -> float:
    """Return how far an object gets in the picture, in typical lengths."""
    centres = sightings.blobs["centre"][run.blobs]
    return float(np.ptp(centres, axis=0).max() / sightings.optics.length)


def _is_glimpse(draft: Draft, fewest: float) -> bool:
    """Say whether a piece is a few frames of a contact or a fragment, too few to follow."""
    is_brief = len(draft.blobs) < fewest and not draft.traced.any()
    return is_brief and (draft.is_touching or not draft.posed.any())


def _steps(worms: list[Piece], objects: int) -> list[StepCount]:
    """Count the objects that hold a tracked worm, and then the worms."""
    found = np.zeros(objects, np.int16)
    for piece in worms:
        found[piece.blobs[piece.blobs >= 0]] += 1
    kept, seen = int(np.count_nonzero(found)), int(found.sum())
    midlines = sum(int(piece.track.has_midline.sum()) for piece in worms)
    return [
        StepCount("Objects that stand out", objects, 0, ""),
        StepCount("Judged to be worms", kept, objects - kept, "unlike worms in looks and movement"),
        StepCount(
            "With a midline, counting each worm in a group",
            midlines,
            max(seen - midlines, 0),
            "at the edge, too small, or no body fitted well",
        ),
    ]
