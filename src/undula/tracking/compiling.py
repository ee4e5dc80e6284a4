"""The tracker's kernels in parts that separate processes can compile at once.

Each part calls its kernels with blank input of the types that tracking gives them. A kernel that
is in no part is compiled when tracking first calls it.
"""

from collections.abc import Callable

import numpy as np

from undula.model.array_store import TemporaryBuffer
from undula.model.track import POINTS
from undula.posture.polyline import resample
from undula.tracking.detection.background import Pyramid
from undula.tracking.detection.blobs import BLOB
from undula.tracking.detection.cutouts import Cutouts, cut_out, fill_holes, pack_patches
from undula.tracking.detection.detector import Detections, Detector
from undula.tracking.detection.network import run_network
from undula.tracking.detection.params import DetectionParams
from undula.tracking.detection.ridges import follow_ridges
from undula.tracking.detection.segmentation import segment
from undula.tracking.detection.silhouettes import measure_silhouettes, measure_surroundings
from undula.tracking.detection.tracing import trace_midlines
from undula.tracking.fitting.beam_search import find_tips, grow
from undula.tracking.fitting.bodies import learn_template, misfits, typical_body
from undula.tracking.fitting.optimiser import predict_pose
from undula.tracking.fitting.pose_search import fit_bodies
from undula.tracking.fitting.rendering import NODES
from undula.tracking.landmarks import Landmarks
from undula.tracking.linking import LinkedBlobs, link

_PARAMS = DetectionParams(polarity="dark", light=100.0, length=40.0, width=8.0, floor=10.0)
_SHAPE = 64, 64


def _blank_frame() -> Pyramid:
    return Pyramid(np.zeros(_SHAPE, np.uint8))


def _no_cutouts() -> Cutouts:
    runs, layout = np.empty((0, 2), np.int32), np.empty((0, 6), np.int64)
    return Cutouts(np.empty(0, np.float32), runs, layout, np.empty((0, 2), np.float32), 1.0)


def _ridges() -> None:
    follow_ridges(run_network(_blank_frame().at(1)))
    resample(np.linspace([0, 0], [1, 1], NODES), POINTS)


def _components() -> None:
    detector = Detector(_PARAMS)
    found = detector.components(segment(_blank_frame(), _PARAMS))
    blobs = np.zeros(0, BLOB)
    cut_out(detector.map.values, found, 1, 1.0, 1.0, blobs)
    fill_holes(_no_cutouts(), blobs)
    Detections(blobs, np.empty(0, np.uint8), found, 1, 1.0).points()


def _silhouettes() -> None:
    blobs = np.zeros(0, BLOB)
    pack_patches(_no_cutouts(), 1.0, 1.0, blobs)
    measure_silhouettes(_no_cutouts(), blobs)
    measure_surroundings(_blank_frame().at(1), 1.0, blobs)


def _midlines() -> None:
    trace_midlines(_no_cutouts(), 1.0, 1.0, np.zeros(0, BLOB))


def _links() -> None:
    none = np.empty(0, np.int64)
    link(np.empty((0, 2)), none, none, 0, 1.0)
    texture = Pyramid(np.random.default_rng(0).integers(0, 256, _SHAPE, np.uint8)).at(1)
    landmarks = Landmarks(texture, np.ones(_SHAPE, np.uint8))
    landmarks.nearby(texture, 0j)
    landmarks.strength_in_place(texture)


def _fits() -> None:
    pose = np.linspace([10, 10], [40, 10], NODES)
    patch, body = np.zeros(_SHAPE, np.float32), typical_body([], _PARAMS)
    fit_bodies(patch, [body], predict_pose(pose, pose)[None], np.ones((1, 2)))


def _bodies() -> None:
    first, traces = np.zeros(1, np.int64), np.zeros((1, POINTS, 4), np.float32)
    blobs, offsets = np.zeros(1, BLOB), np.zeros((1, 2))
    linked = LinkedBlobs(blobs, first, first, offsets, 0, TemporaryBuffer(), _PARAMS)
    misfits(linked, first, traces, learn_template(linked, first, traces))


def _searches() -> None:
    patch, body = np.zeros(_SHAPE, np.float32), typical_body([], _PARAMS)
    find_tips(patch, patch, 1.0, 1)
    grow(patch, patch, np.ones((1, 2)), 1.0, body.radii, body.shades, 1)


def load_detector() -> None:
    """Load the kernels that each frame needs, so that a worker is ready for its first chunk."""
    for part in (_components, _silhouettes, _midlines, _links, _ridges):
        part()


PARTS: dict[Callable[[], None], float] = {
    _midlines: 6,
    _fits: 6,
    _components: 5,
    _silhouettes: 5,
    _ridges: 3,
    _searches: 3,
    _links: 2,
    _bodies: 1,
}
"""Each part, and about how many seconds it takes to compile."""
