"""Find the anchors: blobs with a reliable traced midline, from which body fits start."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from undula.model.array_store import ArrayStore
from undula.model.cores import Cores
from undula.tracking.detection.blobs import SHADE, WIDTH, Shapes
from undula.tracking.detection.params import SHORTEST_MIDLINE_PX
from undula.tracking.fitting.bodies import Body, body_of, learn_template, misfits
from undula.tracking.linking import Graph, LinkedBlobs
from undula.tracking.numerics import batched_by_length, flatten, middle
from undula.tracking.orientation import consistent_orientation

_LENGTH_BLOCK, _HELD = 60, 15
_WORST_MISFIT = 0.3
_BLOBS_PER_TASK, _CHECK_S = 4096, 4e-5


@dataclass(frozen=True, eq=False)
class Anchors:
    """For each blob: the index of its body model if it is an anchor (else -1), and its misfit.

    `crowded` says whether the blob holds more than one worm, as far as the graph tells.
    """

    body: np.ndarray
    misfit: np.ndarray
    crowded: np.ndarray
    bodies: list[Body]

    def only(self, rows: np.ndarray) -> "Anchors":
        """Return a copy with just the blobs `rows` and their bodies."""
        body = self.body[rows]
        used, body[body >= 0] = np.unique(body[body >= 0], return_inverse=True)
        bodies = [self.bodies[index] for index in used]
        return Anchors(body, self.misfit[rows], self.crowded[rows], bodies)


def find_anchors(
    linked: LinkedBlobs, shapes: Shapes, graph: Graph, possible: np.ndarray, cores: Cores
) -> Anchors:
    """Check the traces of `possible` worms against their body models, and orient them alike."""
    blobs, params = linked.blobs, linked.params
    anchors = Anchors(
        np.full(len(blobs), -1), np.full(len(blobs), np.nan), np.zeros(len(blobs), bool), []
    )
    anchors = ArrayStore(len(blobs)).put_fields(anchors)
    aspect = shapes.length / shapes.width
    # A folded worm, or two side by side, is too short for its width. Two in a row are too slender.
    relative = aspect * params.width / params.length
    simple = (
        possible
        & params.has_midlines
        & shapes.simple
        & (blobs["hole_area"] < 0.15 * blobs["area"])
        & ~blobs["at_edge"]
        & (relative > 0.62)
        & ((relative < 1.5) | (shapes.length < 1.4 * params.length))
        & (shapes.length >= SHORTEST_MIDLINE_PX)
    )
    if simple.any():
        # An end that is wider or darker than those of most worms has debris stuck to it.
        simple &= shapes.heavy_end < np.median(shapes.heavy_end[simple]) + 0.45
    animals = []
    anchors.crowded[:] = (graph.merged | graph.splits)[graph.chain_of]
    for index in graph.chains_with(simple):
        chain, merged, splits = graph.chains[index], graph.merged[index], graph.splits[index]
        if merged or splits:
            # A worm may slip out of a group unseen, at the image's edge.
            together = min(
                blobs["area"][chain[end]] for end, met in ((0, merged), (-1, splits)) if met
            )
            alone = simple[chain] & (blobs["area"][chain] < min(0.65 * together, 1.3 * params.area))
            if alone.sum() < 10:
                continue
            first, last = np.flatnonzero(alone)[[0, -1]]
            chain = chain[first if merged else 0 : last + 1 if splits else None]
            anchors.crowded[chain] = False
        candidates = chain[simple[chain]]
        if len(candidates) < len(chain) / 5:
            candidates = candidates[abs(np.log(relative[candidates])) < 0.25]
        if len(candidates) and len(steady := _of_steady_length(candidates, shapes)):
            animals.append(steady)
    tasks = (_task(linked, group) for group in batched_by_length(animals, _BLOBS_PER_TASK))
    checks = cores.map(_check_each, tasks, work_s=_CHECK_S * sum(map(len, animals)))
    for own, (turned, good, misfit, body) in zip(animals, flatten(checks), strict=True):
        blobs["trace"][own[turned]] = blobs["trace"][own[turned]][:, ::-1]
        if body is not None:
            anchors.body[own[good]], anchors.misfit[own[good]] = len(anchors.bodies), misfit[good]
            anchors.bodies.append(body)
    return anchors


def _of_steady_length(blobs: np.ndarray, shapes: Shapes) -> np.ndarray:
    """Keep the blobs whose length is near the running median, which allows for contraction."""
    length = shapes.length[blobs]
    full = length > 0.8 * np.sort(length)[int(0.8 * (len(length) - 1) + 0.5)]
    blobs, length = blobs[full], length[full]
    blocks = np.array_split(length, len(length) // _LENGTH_BLOCK + 1)
    centres = np.cumsum([len(block) for block in blocks]) - len(blocks[0]) / 2
    usual = np.interp(np.arange(len(length)), centres, [middle(block) for block in blocks])
    steady = abs(length - usual) < 0.05 * usual + 1.0
    if len(length) >= _HELD and not steady.all():
        # A brief contraction keeps a steady length, whereas a hidden tip does not.
        rows = np.flatnonzero(~steady)
        around = sliding_window_view(np.pad(length, _HELD // 2, "reflect"), _HELD)[rows]
        near = np.median(around, axis=1)
        flat = np.mean(abs(around - near[:, None]) < 0.015 * near[:, None] + 0.3, axis=1) > 0.5
        steady[rows] = flat & (abs(length[rows] - near) < 0.02 * near + 0.5)
        steady[rows] &= abs(near / usual[rows] - 1) < 0.15
    return blobs[steady]


def _task(linked: LinkedBlobs, animals: list[np.ndarray]) -> tuple[LinkedBlobs, list[np.ndarray]]:
    rows = np.sort(np.concatenate(animals))
    return linked.only(rows), [np.searchsorted(rows, blobs) for blobs in animals]


class _Check(NamedTuple):
    """Which of an animal's traces were reversed and which are good, and its body model."""

    turned: np.ndarray
    good: np.ndarray
    misfit: np.ndarray
    body: Body | None


def _check_each(linked: LinkedBlobs, animals: list[np.ndarray]) -> list[_Check]:
    return [_check(linked, blobs) for blobs in animals]


def _check(linked: LinkedBlobs, blobs: np.ndarray) -> _Check:
    traces = linked.blobs["trace"][blobs]
    frames = linked.blobs["frame"][blobs]
    turned, margin = consistent_orientation(traces[..., :2])
    traces[turned] = traces[turned, ::-1]
    # Across a gap, the ends are told apart by their shading.
    run = np.cumsum(np.r_[True, (np.diff(frames) > 1) | (margin < 0.3)]) - 1
    if run[-1]:
        weighted = traces[..., WIDTH] * traces[..., SHADE]
        skews = np.add.reduceat(
            weighted - weighted[:, ::-1], np.flatnonzero(np.diff(run, prepend=-1))
        )
        signs = np.sign(skews @ skews[np.bincount(run).argmax()])
        again = (skews @ (signs @ skews))[run] < 0
        traces[again], turned = traces[again, ::-1], turned ^ again

    template = learn_template(linked, blobs, traces)
    misfit = misfits(linked, blobs, traces, template)
    usual = middle(misfit)
    good = misfit < min(2 * usual + 0.012, _WORST_MISFIT)
    # A template learned from few frames overfits them.
    usual += 0.03 / len(blobs)
    body = body_of(template, traces[good], usual, linked.params) if good.any() else None
    return _Check(turned, good, misfit, body)
