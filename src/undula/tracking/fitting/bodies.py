"""The body model: one animal's length, widths and appearance, learned from its anchors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from undula.model.track import POINTS
from undula.posture.kernel import kernel
from undula.posture.polyline import lengths
from undula.tracking.detection.blobs import WIDTH
from undula.tracking.detection.cutouts import PATCH_UNIT, unpack_patch
from undula.tracking.detection.params import DetectionParams
from undula.tracking.fitting.rendering import (
    AGREEMENT,
    ENERGY,
    ERROR,
    NODES,
    RING_STEP,
    RINGS,
    compare,
)
from undula.tracking.linking import LinkedBlobs
from undula.tracking.numerics import direction, sample

_TEMPLATE_FRAMES = 24
_FAINT = 0.05
_UNKNOWN_SLACK = 0.9
_UNKNOWN_MISFIT = 0.04
# A body of unknown length can fit tolerably in a wrong pose, so its limit for searching is lower.
_UNKNOWN_SEARCH_FACTOR = 0.65


@dataclass(frozen=True, eq=False)
class Body:
    """The model of one animal's body.

    Attributes
    ----------
    template
        (`NODES`, `RINGS` + 1) contrast by node and distance from the midline. See `rendering`.
    length
        In patch pixels.
    widths
        (49,) in pixels of the frame.
    misfit
        The fraction of an anchor's contrast that the template typically leaves unexplained.
    slack
        From 0 to 1: how far a fit may depart from the length and width.
    """

    template: np.ndarray
    length: float
    widths: np.ndarray
    misfit: float
    slack: float = 0.0

    @cached_property
    def shades(self) -> np.ndarray:
        """(`NODES`,) the strongest contrast at each node."""
        return np.maximum(self.template[:, :RINGS].max(axis=1), 0.3)

    @cached_property
    def radii(self) -> np.ndarray:
        """(`NODES`,) the distance from the midline at which the contrast has halved."""
        rings = self.template[:, :RINGS]
        above_half = rings > rings.max(axis=1, keepdims=True) / 2
        return np.maximum(above_half.sum(axis=1) - 0.5, 1) * RING_STEP

    @cached_property
    def energy(self) -> float:
        """The sum of its squared contrast over the pixels of a patch."""
        return (
            float((self.template[:, :RINGS] ** 2).sum()) * 2 * RING_STEP * self.length / (NODES - 1)
        )

    @cached_property
    def area(self) -> float:
        """Its length in patch pixels times its mean width in those of the frame."""
        return self.length * float(self.widths.sum()) / len(self.widths)

    @property
    def good_misfit(self) -> float:
        """The misfit above which other poses are tried."""
        return _UNKNOWN_SEARCH_FACTOR * self.misfit if self.slack else 1.35 * self.misfit + 0.012

    @property
    def tolerance(self) -> float:
        """The misfit above which a pose is rejected."""
        return 1.8 * self.misfit + 0.035


def learn_template(linked: LinkedBlobs, blobs: np.ndarray, traces: np.ndarray) -> np.ndarray:
    """Return the mean template of `blobs`, whose `traces` all start at the same end."""
    sampled = np.unique(np.linspace(0, len(blobs) - 1, _TEMPLATE_FRAMES).astype(int))
    return _with_reach(_mean_template(*_as_patches(linked, blobs[sampled], traces[sampled])))


def template_of(patches: list[np.ndarray], poses: np.ndarray) -> np.ndarray:
    """Return the mean template of a body that has `poses` in `patches`, in their pixels."""
    # Without a zero, which starts a run, a packed patch is simply a byte for each pixel.
    packed = np.concatenate([np.rint(each.ravel() * PATCH_UNIT).clip(1, 254) for each in patches])
    sizes = np.array([each.size for each in patches])
    shapes = np.array([each.shape for each in patches], np.int32)
    starts = np.cumsum(sizes) - sizes
    return _with_reach(_mean_template(packed.astype(np.uint8), starts, shapes, poses))


def misfits(
    linked: LinkedBlobs, blobs: np.ndarray, traces: np.ndarray, template: np.ndarray
) -> np.ndarray:
    """Return the fraction of each blob's contrast that `template` does not explain."""
    parts = [
        _misfits(*_as_patches(linked, blobs[i : i + 2048], traces[i : i + 2048]), template[None])
        for i in range(0, len(blobs), 2048)
    ]
    return np.concatenate(parts)


def body_of(
    template: np.ndarray, traces: np.ndarray, misfit: float, params: DetectionParams
) -> Body:
    """Return the body model of an animal with this template and these reliable traces."""
    traces = traces[:: len(traces) // 200 + 1]
    length = np.median(lengths(traces[:, ::2, :2])) / params.patch_step
    return Body(template, float(length), traces[..., WIDTH].mean(axis=0), misfit)


def typical_body(known: list[Body], params: DetectionParams) -> Body:
    """Return a symmetric mean of the `known` bodies, for animals that have no anchor."""
    length = params.length / params.patch_step
    known = [body for body in known if abs(np.log(body.length / length)) < 0.25]
    if known:
        rings = np.mean([body.template[:, :RINGS] for body in known], axis=0)
        widths = np.mean([body.widths for body in known], axis=0)
        misfit = float(np.median([body.misfit for body in known])) + _UNKNOWN_MISFIT / 2
    else:
        taper = np.sin(np.linspace(0.03, 0.97, POINTS) * np.pi) ** 0.5
        widths, misfit = params.width * taper, _UNKNOWN_MISFIT
        beyond = np.arange(RINGS) * RING_STEP - 0.45 * widths[::2, None] / params.patch_step
        rings = (0.3 + 0.7 * taper[::2, None]) / (1 + np.exp(beyond / 0.5))
    template = _with_reach((rings + rings[::-1]) / 2)
    return Body(template, length, (widths + widths[::-1]) / 2, misfit, _UNKNOWN_SLACK)


def _with_reach(rings: np.ndarray) -> np.ndarray:
    """Zero `rings` beyond where they first become faint, and append that distance."""
    faint = rings < _FAINT
    faint[:, 0], faint[:, -1] = False, True
    first = faint.argmax(axis=1)
    rings = np.where(np.arange(RINGS) > first[:, None], 0, rings)
    return np.column_stack([rings, (first + 0.5) * RING_STEP])


def patch_of(linked: LinkedBlobs, blob: int) -> np.ndarray:
    """Return the patch of one blob."""
    record = linked.blobs[blob : blob + 1]
    packed = linked.patches.read(record["patch_start"], record["patch_size"])
    return unpack_patch(packed, *record["patch_shape"][0].tolist())


def _as_patches(
    linked: LinkedBlobs, blobs: np.ndarray, traces: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    records = linked.blobs
    sizes = records["patch_size"][blobs]
    corners = records["patch_origin"][blobs, None]
    poses = np.ascontiguousarray((traces[:, ::2, :2] - corners) / linked.params.patch_step, float)
    packed = linked.patches.read(records["patch_start"][blobs], sizes)
    return packed, np.cumsum(sizes) - sizes, records["patch_shape"][blobs], poses


@kernel
def _mean_template(
    packed: np.ndarray, starts: np.ndarray, shapes: np.ndarray, poses: np.ndarray
) -> np.ndarray:
    rings = np.zeros((NODES, RINGS))
    for row in range(len(poses)):
        patch = unpack_patch(packed[starts[row] :], shapes[row, 0], shapes[row, 1])
        pose = poses[row]
        for node in range(NODES):
            dx, dy = direction(pose, node - 1, node + 1)
            x, y = pose[node, 0], pose[node, 1]
            for ring in range(RINGS):
                reach = ring * RING_STEP
                left = sample(patch, x - reach * dy, y + reach * dx)
                right = sample(patch, x + reach * dy, y - reach * dx)
                # Far out, what shows on one side only is another part of the body.
                both = min(left, right) if min(left, right) < _FAINT else (left + right) / 2
                rings[node, ring] += both / len(poses)
    return rings


@kernel
def _misfits(
    packed: np.ndarray,
    starts: np.ndarray,
    shapes: np.ndarray,
    poses: np.ndarray,
    templates: np.ndarray,
) -> np.ndarray:
    result, scalings = np.empty(len(poses)), np.ones((1, 2))
    for row in range(len(poses)):
        patch = unpack_patch(packed[starts[row] :], shapes[row, 0], shapes[row, 1])
        sums, uncovered, _ = compare(patch, poses[row : row + 1], templates, scalings)
        # The error that would remain at the best gain.
        change = sums[0, AGREEMENT] / sums[0, ENERGY]
        error = sums[0, ERROR] + uncovered - change * sums[0, AGREEMENT]
        result[row] = error / (sums[0, ENERGY] * (1 + change) * (1 + change))
    return result
