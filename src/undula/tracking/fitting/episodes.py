"""Resolve each episode, a connected run of coiled or touching blobs, from both of its ends."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from undula.model.cores import Cores
from undula.tracking.fitting.anchors import Anchors
from undula.tracking.fitting.bodies import Body, typical_body
from undula.tracking.fitting.passes import Hypothesis, Links, Propagator
from undula.tracking.fitting.segments import SAME, Segment, choose, resolve_contact
from undula.tracking.linking import Graph, LinkedBlobs
from undula.tracking.numerics import batched_by_length, flatten

_BLOBS_PER_TASK, _FIT_S = 400, 3e-4


def resolve_episodes(
    linked: LinkedBlobs,
    graph: Graph,
    anchors: Anchors,
    unresolved: np.ndarray,
    wormlike: np.ndarray,
    cores: Cores,
) -> Iterator[Segment]:
    """Yield fitted segments for the `unresolved` blobs.

    Worms without an anchor are searched for only in the `wormlike` blobs.
    """
    typical = typical_body(anchors.bodies, linked.params)
    wormlike = wormlike & linked.params.has_midlines
    onward: Links = defaultdict(list)
    backward: Links = defaultdict(list)
    kept = (unresolved | (anchors.body >= 0))[graph.links].all(axis=1)
    for earlier, later in graph.links[unresolved[graph.links].any(axis=1) & kept].tolist():
        onward[earlier].append(later)
        backward[later].append(earlier)

    def task(episodes: list[list[int]]) -> tuple:
        """Return the arguments of `_resolve_batch`, with blobs numbered within `rows`."""
        own = [*flatten(episodes)]
        near = {*own, *flatten(links[blob] for links in (onward, backward) for blob in own)}
        beyond = np.fromiter(flatten(onward[blob] + backward[blob] for blob in near), int)
        rows = np.fromiter(near, int)
        rows = np.unique(np.r_[rows, linked.predecessor[rows], linked.successor[rows], beyond])
        rows = rows[rows >= 0]
        row_of = {blob: row for row, blob in enumerate(rows.tolist())}
        ahead, back = (
            {row_of[blob]: [row_of[other] for other in links[blob]] for blob in near}
            for links in (onward, backward)
        )
        episodes = [[row_of[blob] for blob in each] for each in episodes]
        detections = linked.only(rows), anchors.only(rows)
        return rows, *detections, typical, wormlike[rows], episodes, ahead, back

    groups = batched_by_length(_episodes(unresolved, onward, backward), _BLOBS_PER_TASK)
    work_s = _FIT_S * np.sum(unresolved & (wormlike | anchors.crowded))
    return flatten(cores.map(_resolve_batch, map(task, groups), work_s=work_s))


def _resolve_batch(
    rows: np.ndarray,
    linked: LinkedBlobs,
    anchors: Anchors,
    typical: Body,
    wormlike: np.ndarray,
    episodes: list[list[int]],
    onward: Links,
    backward: Links,
) -> list[Segment]:
    """Return the segments of some episodes, with the blobs numbered as in the whole recording."""
    propagator, anchored = (
        Propagator(linked, anchors, typical, wormlike),
        (anchors.body >= 0).tolist(),
    )
    segments: list[Segment] = []
    for blobs in episodes:
        entries, exits = (
            [other for blob in blobs for other in links[blob] if anchored[other]]
            for links in (backward, onward)
        )
        alone, forwards, backwards = not anchors.crowded[blobs].any(), [], []
        if entries or not exits or not alone:
            forwards = propagator.run_pass(blobs, entries, onward)
        if (exits or len(blobs) > 1) and not _forward_pass_suffices(forwards, exits):
            backwards = [
                each.reversed() for each in propagator.run_pass(blobs[::-1], exits, backward)
            ]
        if alone and (entries or exits or not (_overlap(forwards) or _overlap(backwards))):
            segments.append(
                _single_worm_segment(blobs, entries, exits, forwards + backwards, typical)
            )
        else:
            segments += resolve_contact(forwards, backwards)
    return [
        replace(
            each,
            after=None if each.after is None else int(rows[each.after]),
            before=None if each.before is None else int(rows[each.before]),
            blobs=rows[each.blobs],
        )
        for each in segments
    ]


def _episodes(unresolved: np.ndarray, *neighbours: Links) -> Iterator[list[int]]:
    """Yield each connected set of unresolved blobs, in order of frame."""
    unseen = unresolved.tolist()
    for seed in np.flatnonzero(unresolved).tolist():
        if unseen[seed]:
            unseen[seed], members = False, [seed]
            for blob in members:
                for links in neighbours:
                    for other in links.get(blob, ()):
                        if unseen[other]:
                            unseen[other] = False
                            members.append(other)
            yield sorted(members)


def _forward_pass_suffices(forwards: list[Hypothesis], exits: list[int]) -> bool:
    """Return whether the backward pass is needless: each worm fitted well and found its exit."""
    arrivals = [hypothesis.arrival for hypothesis in forwards if hypothesis.arrival is not None]
    return bool(forwards) and sorted(arrivals) == sorted(exits) and all(map(_is_sure, forwards))


def _is_sure(hypothesis: Hypothesis) -> bool:
    """Return whether a known body fitted well and made no jump in the ambiguous frames."""
    if hypothesis.origin is None:
        return False
    unclear = ~hypothesis.unambiguous
    return not unclear.any() or bool(
        hypothesis.misfits[unclear].max() < 1.5 * hypothesis.body.misfit + 0.012
        and hypothesis.jumps[unclear[1:] | unclear[:-1]].max(initial=0) < SAME
        and (hypothesis.arrival is None or hypothesis.unambiguous[-1] or hypothesis.miss < SAME)
    )


def _overlap(hypotheses: list[Hypothesis]) -> bool:
    """Return whether any blob holds two of `hypotheses`."""
    return any(hypothesis.crowded.any() for hypothesis in hypotheses)


def _single_worm_segment(
    blobs: list[int],
    entries: list[int],
    exits: list[int],
    hypotheses: list[Hypothesis],
    typical: Body,
) -> Segment:
    """Return the segment of a single worm, which keeps its identity even where no pose fits."""
    anchored, rows = (
        [hypothesis for hypothesis in hypotheses if hypothesis.origin is not None],
        np.array(blobs),
    )
    return Segment(
        entries[0] if entries else None,
        exits[0] if exits else None,
        rows,
        *choose(rows, anchored or hypotheses),
        anchored[0].body if anchored else typical,
        np.zeros(len(blobs), bool),
    )
