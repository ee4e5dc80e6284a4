"""The second look: settle each run of coiled or touching frames from both of its ends."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from undula.model.cores import Cores
from undula.tracking.arrays import flatten, in_groups
from undula.tracking.chains import Graph
from undula.tracking.stream import Sightings
from undula.tracking.untangling.anchors import Anchors
from undula.tracking.untangling.bodies import Body, typical_body
from undula.tracking.untangling.contacts import untangle
from undula.tracking.untangling.passages import SAME, Passage, choose
from undula.tracking.untangling.sweeps import Links, Sweeper, Thread

_BLOBS_PER_TASK, _FIT_S = 400, 3e-4


def settle(
    sightings: Sightings,
    graph: Graph,
    anchors: Anchors,
    hard: np.ndarray,
    wormlike: np.ndarray,
    cores: Cores,
) -> Iterator[Passage]:
    """Yield passages for the blobs marked `hard`.

    Worms that come from no anchor are looked for only in the blobs marked `wormlike`.
    """
    typical = typical_body(anchors.bodies, sightings.optics)
    wormlike = wormlike & sightings.optics.has_midlines
    onward: Links = defaultdict(list)
    backward: Links = defaultdict(list)
    kept = (hard | (anchors.body >= 0))[graph.links].all(axis=1)
    for earlier, later in graph.links[hard[graph.links].any(axis=1) & kept].tolist():
        onward[earlier].append(later)
        backward[later].append(earlier)

    def task(episodes: list[list[int]]) -> tuple:
        """Return all that these episodes need, numbered by its place in `rows`."""
        own = [*flatten(episodes)]
        near = {*own, *flatten(links[blob] for links in (onward, backward) for blob in own)}
        linked = np.fromiter(flatten(onward[blob] + backward[blob] for blob in near), int)
        rows = np.fromiter(near, int)
        rows = np.unique(np.r_[rows, sightings.source[rows], sightings.heir[rows], linked])
        rows = rows[rows >= 0]
        place = {blob: row for row, blob in enumerate(rows.tolist())}
        ahead, back = (
            {place[blob]: [place[other] for other in links[blob]] for blob in near}
            for links in (onward, backward)
        )
        episodes = [[place[blob] for blob in each] for each in episodes]
        return (
            rows,
            sightings.only(rows),
            anchors.only(rows),
            typical,
            wormlike[rows],
            episodes,
            ahead,
            back,
        )

    groups = in_groups(_episodes(hard, onward, backward), _BLOBS_PER_TASK)
    work_s = _FIT_S * np.sum(hard & (wormlike | anchors.crowded))
    return flatten(cores.map(_settle_group, map(task, groups), work_s=work_s))


def _settle_group(
    rows: np.ndarray,
    sightings: Sightings,
    anchors: Anchors,
    typical: Body,
    wormlike: np.ndarray,
    episodes: list[list[int]],
    onward: Links,
    backward: Links,
) -> list[Passage]:
    """Return the passages of some episodes, with the blobs numbered as in the whole recording."""
    sweeper, anchored = Sweeper(sightings, anchors, typical, wormlike), (anchors.body >= 0).tolist()
    passages: list[Passage] = []
    for blobs in episodes:
        entries, exits = (
            [other for blob in blobs for other in links[blob] if anchored[other]]
            for links in (backward, onward)
        )
        alone, forwards, backwards = not anchors.crowded[blobs].any(), [], []
        if entries or not exits or not alone:
            forwards = sweeper.sweep(blobs, entries, onward)
        if (exits or len(blobs) > 1) and not _beyond_doubt(forwards, exits):
            backwards = [each.reversed() for each in sweeper.sweep(blobs[::-1], exits, backward)]
        if alone and (entries or exits or not (_overlap(forwards) or _overlap(backwards))):
            passages.append(_lone_passage(blobs, entries, exits, forwards + backwards, typical))
        else:
            passages += untangle(forwards, backwards)
    return [
        replace(
            each,
            after=None if each.after is None else int(rows[each.after]),
            before=None if each.before is None else int(rows[each.before]),
            blobs=rows[each.blobs],
        )
        for each in passages
    ]


def _episodes(hard: np.ndarray, *neighbours: Links) -> Iterator[list[int]]:
    """Yield each connected set of hard blobs, in order of frame."""
    unseen = hard.tolist()
    for seed in np.flatnonzero(hard).tolist():
        if unseen[seed]:
            unseen[seed], members = False, [seed]
            for blob in members:
                for links in neighbours:
                    for other in links.get(blob, ()):
                        if unseen[other]:
                            unseen[other] = False
                            members.append(other)
            yield sorted(members)


def _beyond_doubt(forwards: list[Thread], exits: list[int]) -> bool:
    """Say whether the sweep back can be saved: each worm fitted well, and reached its own exit."""
    arrivals = [thread.arrival for thread in forwards if thread.arrival is not None]
    return bool(forwards) and sorted(arrivals) == sorted(exits) and all(map(_is_sure, forwards))


def _is_sure(thread: Thread) -> bool:
    """Say whether a known body fitted well and made no leap, wherever its pose is not evident."""
    if thread.origin is None:
        return False
    unclear = ~thread.evident
    return not unclear.any() or bool(
        thread.misfits[unclear].max() < 1.5 * thread.body.misfit + 0.012
        and thread.leaps[unclear[1:] | unclear[:-1]].max(initial=0) < SAME
        and (thread.arrival is None or thread.evident[-1] or thread.miss < SAME)
    )


def _overlap(threads: list[Thread]) -> bool:
    """Say whether any blob holds two of `threads`."""
    return any(thread.crowded.any() for thread in threads)


def _lone_passage(
    blobs: list[int], entries: list[int], exits: list[int], threads: list[Thread], typical: Body
) -> Passage:
    """One worm alone is the same animal throughout, whether or not its body could be fitted."""
    anchored, rows = [thread for thread in threads if thread.origin is not None], np.array(blobs)
    return Passage(
        entries[0] if entries else None,
        exits[0] if exits else None,
        rows,
        *choose(rows, anchored or threads),
        anchored[0].body if anchored else typical,
        np.zeros(len(blobs), bool),
    )
