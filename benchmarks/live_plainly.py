"""The live-tracking paper's steps, written plainly with OpenCV, scikit-image and SciPy."""

import cv2
import numpy as np
from scipy import ndimage
from scipy.interpolate import make_smoothing_spline
from skimage.measure import label, regionprops
from skimage.morphology import skeletonize

_AROUND = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]])


def body_of(image: np.ndarray) -> np.ndarray:
    """Return the worm on pyramid level 2: the largest dark object, with interior holes filled."""
    small = cv2.pyrDown(cv2.pyrDown(image))
    # Without the offset, which the paper does not have, half of the agar would be foreground.
    dark = cv2.adaptiveThreshold(small, 1, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, 9, 6)
    _, labels, sizes, _ = cv2.connectedComponentsWithStats(dark)
    body = labels == 1 + sizes[1:, cv2.CC_STAT_AREA].argmax()
    for hole in regionprops(label(ndimage.binary_fill_holes(body) & ~body)):
        if hole.area < 50:
            body[tuple(hole.coords.T)] = True
    return body


def skeleton_of(body: np.ndarray) -> np.ndarray:
    """Thin the body, shrink the result until it has two ends, and let those grow back."""

    def ends_of(mask: np.ndarray) -> np.ndarray:
        return mask & (ndimage.convolve(mask.astype(np.uint8), _AROUND, mode="constant") == 1)

    skeleton, removed = skeletonize(body), []
    while (ends := ends_of(skeleton)).sum() > 2:
        skeleton &= ~ends
        removed.append(ends)
    for ends in reversed(removed):
        skeleton |= ends & ndimage.binary_dilation(ends_of(skeleton), _AROUND)
    return np.argwhere(skeleton)[:, ::-1].astype(float)


def measure_plainly(image: np.ndarray, before: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return the centroid, its step and the amplitude, in pixels of the frame."""
    body = body_of(image)
    moments = cv2.moments(body.astype(np.uint8), binaryImage=True)
    centroid = 4 * np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    step, points = float(np.linalg.norm(centroid - before)), skeleton_of(body)
    points -= points.mean(axis=0)
    u, v = (points @ np.linalg.svd(points, full_matrices=False)[2].T).T
    u, first = np.unique(u.round(3), return_index=True)
    if len(u) < 5:
        return centroid, step, np.nan
    v = make_smoothing_spline(u, v[first], lam=5)(u)
    is_sine = abs(np.sum(u * abs(v))) < 0.5 * np.sum(abs(u * v)) and np.ptp(u) > 2 * np.ptp(v)
    sides = cv2.minAreaRect(np.column_stack([u, v]).astype(np.float32))[1]
    return centroid, step, 4 * min(sides) if is_sine and step else np.nan
