"""Mend a track's midlines from one that a person drew."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np

from undula.model.examples import Appearance
from undula.model.track import POINTS, Flag, Track
from undula.posture.polyline import lengths
from undula.tracking.detection.blobs import SLENDERNESS
from undula.tracking.detection.params import DetectionParams
from undula.tracking.fitting.bodies import Body, template_of, typical_body
from undula.tracking.fitting.carrying import Carrier, Known, Step, is_reversed
from undula.tracking.fitting.patches import Footage, PatchCutter
from undula.tracking.fitting.pose_search import fit_bodies
from undula.tracking.tracklets import smooth_midlines, touches_itself

MAX_FRAMES = 500
"""A correction is carried through at most this many frames in each direction."""

_MODEL_FRAMES, _TEMPLATE_FRAMES = 59, 12
# The drawing vouches for the sequence, so a pose may fit worse than the tracker would accept,
# and somewhat worse than the drawn one, whose misfit shows what debris beside the worm costs.
_LENIENCY, _DRAWN_LENIENCY = 2, 1.5
# Above this misfit, hardly any of the body is seen where the pose lies.
_WORST_MISFIT = 0.6
_NOT_PLAIN = (Flag.COILED | Flag.TOUCHING | Flag.AT_EDGE | Flag.POOR_FIT | Flag.MENDED).value
_LENGTH_SLACK = 0.25


@dataclass(frozen=True, eq=False)
class Mended:
    """New midlines for some frames of a track.

    Attributes
    ----------
    frames, midline
        (n,) in rising order, and (n, 49, 2) head first.
    quality, coiled
        (n,) as in `Track`, and whether the body touches itself.
    width
        (49,) the animal's widths, NaN if unknown.
    tail_first
        The frames, at most one on each side, at which the fit met the track's own midlines and
        found their head at the other end.
    """

    frames: np.ndarray
    midline: np.ndarray
    quality: np.ndarray
    coiled: np.ndarray
    width: np.ndarray
    tail_first: list[int]


def mend(
    track: Track, frame: int, drawn: np.ndarray, footage: Footage | None, is_fixed: np.ndarray
) -> Mended:
    """Return the midline `drawn` (49, 2) as it is, and those that follow from it around `frame`.

    Without `footage`, or if the body model cannot see the worm in it, there are no others. The fit
    stops before any row that `is_fixed`.
    """
    row = frame - int(track.frame[0])
    is_plain = track.has_midline & (track.flags & _NOT_PLAIN == 0)
    models = _model_rows(track, is_plain, row, float(lengths(drawn)))
    measured = models if len(models) else np.flatnonzero(track.has_midline)
    width = np.median(track.width[measured], axis=0) if len(measured) else np.full(POINTS, np.nan)
    coiled = _coiled(drawn[None], width)
    alone = Mended(np.array([frame]), drawn[None], np.full(1, np.nan), coiled, width, [])
    if footage is None:
        return alone

    sampled = np.sort(models[:: len(models) // _TEMPLATE_FRAMES + 1])
    samples = dict(zip(track.frame[sampled].tolist(), track.midline[sampled], strict=True))
    cutter = PatchCutter(footage, {frame: drawn} | samples)
    if not samples:
        samples = {frame: smooth_midlines(_typical_fit(cutter, frame, drawn).pose[None])[0]}
    body = _learn_body(cutter, samples)
    if not body.misfit < _WORST_MISFIT:
        return alone
    carrier = Carrier(body, cutter)
    start = carrier.start(frame, drawn[::2])
    limit = min(max(_LENIENCY * body.tolerance, _DRAWN_LENIENCY * start.misfit), _WORST_MISFIT)
    steps, tail_first = [start], []
    for direction, end in (-1, -1), (1, len(track)):
        rows = range(row + direction, end, direction)[:MAX_FRAMES]
        carried = carrier.carry(start, _known(track, rows, footage, is_plain, is_fixed), limit)
        changes, met_tail_first = _changes(track, carried, limit)
        steps += changes
        tail_first += met_tail_first
    steps.sort(key=lambda step: step.frame)
    frames = np.array([step.frame for step in steps])
    midline = smooth_midlines(np.array([step.pose for step in steps]))
    midline[frames == frame] = drawn
    quality = 1 - np.array([step.misfit for step in steps]).clip(0, 1)
    width = width if len(measured) else body.widths
    return Mended(frames, midline, quality, _coiled(midline, width), width, tail_first)


def suited_to(
    footage: Footage, kinds: Sequence[Appearance], frame: int, drawn: np.ndarray
) -> Footage:
    """Return the footage with the polarity and the size under which a drawn worm fits best.

    Worms that were found from examples of other `kinds` can be unlike those of the scene.
    """
    if not kinds:
        return footage
    scenes = [footage.scene] + [
        replace(
            footage.scene,
            polarity=kind.polarity,
            worm_length_px=kind.length_px,
            worm_width_px=kind.width_px,
        )
        for kind in kinds
    ]
    return min(
        (replace(footage, scene=scene) for scene in scenes),
        key=lambda each: _typical_fit(PatchCutter(each, {frame: drawn}), frame, drawn).misfit,
    )


@cache
def load_kernels() -> None:
    """Mend a made-up ring, so that the first real midline need not wait for the compiled code."""
    ring = np.exp(np.linspace(0, 7j, POINTS)) * 10 + 30 + 30j
    drawn = np.column_stack([ring.real, ring.imag])
    image = cv2.polylines(np.zeros((60, 60), np.uint8), [drawn.astype(np.int32)], False, 200, 5)
    scene = DetectionParams(polarity="bright", light=0, length=70, width=6, contrast=200).scene(
        camera_moves=False, position_known=True
    )
    track = Track.blank(0, np.arange(2), np.zeros(2))
    mend(track, 0, drawn, Footage(scene, lambda _: image), np.zeros(2, bool))


def _coiled(midline: np.ndarray, width: np.ndarray) -> np.ndarray:
    """Return whether each body touches itself. One of unknown width is taken to be as usual."""
    width = np.nan_to_num(width.astype(float), nan=float(lengths(midline[0])) / SLENDERNESS)
    return touches_itself(np.ascontiguousarray(midline[:, ::2]), np.tile(width, (len(midline), 1)))


def _changes(track: Track, carried: list[Step], limit: float) -> tuple[list[Step], list[int]]:
    """Return the steps of a pass that replace midlines, and the frame if it ended tail first."""

    def is_tail_first(step: Step) -> bool:
        return is_reversed(step.pose, track.midline[step.frame - track.frame[0], ::2])

    count = len(carried)
    while count and carried[count - 1].confirms:
        count -= 1
    changes = [
        step
        for step in carried[:count]
        if step.misfit < limit and (is_tail_first(step) or not step.confirms)
    ]
    return changes, [step.frame for step in carried[count : count + 1] if is_tail_first(step)]


def _model_rows(track: Track, is_plain: np.ndarray, row: int, drawn_length: float) -> np.ndarray:
    """Return the rows, nearest to `row` first, from which the animal's body is learned."""
    length = lengths(track.midline)
    # Midlines of quite another length than the drawn one do not show this animal's body.
    rows = np.flatnonzero(is_plain & (abs(length / drawn_length - 1) < _LENGTH_SLACK))
    rows = rows[rows != row]
    rows = rows[np.argsort(abs(rows - row), kind="stable")][: 2 * _MODEL_FRAMES]
    if not len(rows):
        return rows
    # Next to a wrong episode, many traces have lost a tip or run on into debris.
    oddness = abs(length[rows] - np.median(length[rows]))
    return rows[oddness <= np.median(oddness)]


def _typical_fit(cutter: PatchCutter, frame: int, drawn: np.ndarray) -> Step:
    """Return the fit of a typical body near the drawn midline."""
    length = float(lengths(drawn)) / cutter.params.patch_step
    typical = replace(typical_body([], cutter.params), length=length)
    return Carrier(typical, cutter).start(frame, drawn[::2])


def _learn_body(cutter: PatchCutter, midlines: dict[int, np.ndarray]) -> Body:
    """Return the model of a body that has these midlines, by frame."""
    patches = [cutter.cut(frame, midline[None, ::2]) for frame, midline in midlines.items()]
    pairs = zip(patches, midlines.values(), strict=True)
    poses = np.array([patch.from_frame(midline[::2]) for patch, midline in pairs])
    body = replace(
        typical_body([], cutter.params),
        template=template_of([patch.values for patch in patches], poses),
        length=float(np.median(lengths(poses))),
        slack=0.0,
    )
    misfits = [
        fit_bodies(patch.values, [body], pose[None], np.ones((1, 2))).misfits[0]
        for patch, pose in zip(patches, poses, strict=True)
    ]
    # A template learned from few frames overfits them.
    return replace(body, misfit=float(np.median(misfits)) + 0.03 / len(poses))


def _known(
    track: Track, rows: range, footage: Footage, is_plain: np.ndarray, is_fixed: np.ndarray
) -> Iterator[Known]:
    for row in rows:
        frame, pose = int(track.frame[row]), track.midline[row, ::2].astype(float)
        shift = footage.shift(frame - rows.step, frame)
        jolt = track.centroid[row] - track.centroid[row - rows.step]
        yield Known(frame, pose, shift, jolt, is_plain[row], is_fixed[row])
