"""From all the objects of a recording to its tracks, with a count of what was lost on the way."""

from collections import Counter
from dataclasses import replace

import numpy as np

from undula.model.track import Flag, Track
from undula.model.tracking import Step
from undula.tracking.anchors import find_anchors
from undula.tracking.chains import build_graph
from undula.tracking.episodes import settle
from undula.tracking.gaps import join_gaps
from undula.tracking.heads import orient
from undula.tracking.likeness import shapes_of
from undula.tracking.pieces import string_together
from undula.tracking.selection import Judge, Verdict, worth_fitting
from undula.tracking.stream import Sightings


def assemble(
    sightings: Sightings, time_s: np.ndarray, fps: float | None
) -> tuple[list[Track], list[Step]]:
    """Return the worms' tracks, head first and numbered from 1, and the steps that led to them."""
    shapes = shapes_of(sightings.blobs)
    graph = build_graph(sightings, shapes)
    anchors = find_anchors(sightings, shapes, graph)
    pieces = list(
        string_together(
            sightings,
            graph,
            anchors,
            settle(sightings, graph, anchors, worth_fitting(sightings, shapes, graph)),
        )
    )
    verdicts = list(map(Judge(sightings, shapes).verdict, pieces))
    worms = [
        piece for piece, verdict in zip(pieces, verdicts, strict=True) if verdict is Verdict.WORM
    ]
    worms = join_gaps(worms, sightings, fps)
    orient(worms, sightings, fps)
    tracks = [
        replace(piece.track, id=number, time_s=time_s[piece.track.frame])
        for number, piece in enumerate(worms, start=1)
    ]
    for t, p in zip(tracks, worms):
        t.__dict__["piece"] = p
    assemble.debug = (sightings, shapes, anchors, pieces, verdicts)

    fate = np.full(len(sightings.blobs), None)
    for piece, verdict in sorted(
        zip(pieces, verdicts, strict=True), key=lambda pair: pair[1] is Verdict.WORM
    ):
        fate[piece.blobs] = verdict
    fates = Counter(fate.tolist())
    objects = len(fate)
    shaped = objects - fates[Verdict.UNLIKE]
    living = shaped - fates[Verdict.LIFELESS]
    rows = sum(int(np.count_nonzero(track.flags != Flag.NOT_SEEN)) for track in tracks)
    midlines = sum(int(track.has_midline.sum()) for track in tracks)
    return tracks, [
        Step("Objects that stand out", objects, 0, ""),
        Step("Shaped like the worms", shaped, fates[Verdict.UNLIKE], Verdict.UNLIKE.value),
        Step("Not debris", living, fates[Verdict.LIFELESS], Verdict.LIFELESS.value),
        Step("Single worms", rows, fates[None], "groups of worms that could not be separated"),
        Step("With a midline", midlines, rows - midlines, "see the flags"),
    ]
