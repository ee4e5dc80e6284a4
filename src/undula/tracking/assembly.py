"""From all the objects of a recording to its tracks, with a count of what was lost on the way."""

from dataclasses import replace

import numpy as np

from undula.model.cores import ONE_CORE, Cores
from undula.model.shelf import Shelf
from undula.model.track import Track
from undula.model.tracking import Step
from undula.tracking.chains import build_graph
from undula.tracking.detection.likeness import shapes_of
from undula.tracking.gaps import has_long_steps, join_gaps, true_times
from undula.tracking.heads import orient
from undula.tracking.pieces import Piece, string_together
from undula.tracking.prospects import find_prospects
from undula.tracking.selection import Judge, Verdict, move_as_one
from undula.tracking.stream import Sightings
from undula.tracking.untangling.anchors import find_anchors
from undula.tracking.untangling.episodes import settle
from undula.tracking.widths import remove_blur


def assemble(
    sightings: Sightings, time_s: np.ndarray, fps: float | None, cores: Cores = ONE_CORE
) -> tuple[list[Track], list[Step]]:
    """Return the worms' tracks, head first and numbered from 1, and the steps that led to them."""
    shapes = shapes_of(sightings.blobs)
    graph = build_graph(sightings, shapes)
    anchors = find_anchors(sightings, shapes, graph, cores)
    prospects = find_prospects(sightings, shapes, graph, anchors)
    taken_s, wormlike = true_times(time_s, fps), prospects.wormlike
    judge = Judge(sightings, shapes, prospects, time_lapse=has_long_steps(taken_s))
    worms, unlike, shelf = [], ~wormlike, Shelf(len(wormlike))
    hard = anchors.body < 0
    for chain, verdict in judge.dismiss(graph, anchors):
        hard[chain], anchors.body[chain], unlike[chain] = False, -1, verdict is Verdict.UNLIKE
    passages = settle(sightings, graph, anchors, hard, wormlike, judge.least_fitted, cores)
    for draft in string_together(sightings, graph, anchors, passages):
        verdict = judge.verdict(draft)
        unlike[draft.blobs] = verdict is Verdict.UNLIKE
        if verdict is Verdict.WORM:
            worms.append(draft.piece.on(shelf))
    if sightings.optics.shapeless and move_as_one(worms):
        worms = []
    worms = join_gaps(worms, sightings, taken_s)
    orient(worms, sightings, taken_s)
    remove_blur(worms, sightings)
    tracks = [
        replace(piece.track, id=number, time_s=shelf.put(time_s[piece.track.frame]))
        for number, piece in enumerate(worms, start=1)
    ]
    return tracks, _steps(sightings, worms, unlike, wormlike)


def _steps(
    sightings: Sightings, worms: list[Piece], unlike: np.ndarray, wormlike: np.ndarray
) -> list[Step]:
    """Count objects up to the step that separates groups, and worms from there on."""
    found = np.zeros(len(unlike), np.int16)
    for piece in worms:
        found[piece.blobs[piece.blobs >= 0]] += 1
    size = sightings.blobs["area"] / sightings.optics.area
    # Without any worm there is nothing to say that a large object is a group of them.
    hidden = np.where(
        wormlike & (size > 1.5) & bool(worms), np.maximum(np.floor(size + 0.3) - found, 0), 0
    )
    kept = (found > 0) | (hidden > 0)
    objects, shaped = len(kept), int(np.sum(kept | ~unlike))
    living, single = int(kept.sum()), int(found.sum())
    midlines = sum(int(piece.track.has_midline.sum()) for piece in worms)
    return [
        Step("Objects that stand out", objects, 0, ""),
        Step("Shaped like the worms", shaped, objects - shaped, Verdict.UNLIKE.value),
        Step("Not debris", living, shaped - living, Verdict.LIFELESS.value),
        Step(
            "Single worms, counting each in a group",
            single,
            int(hidden.sum(dtype=float)),
            "in groups that could not be separated, judging by their area",
        ),
        Step(
            "With a midline",
            midlines,
            single - midlines,
            "at the edge, too small, or no body fitted well",
        ),
    ]
