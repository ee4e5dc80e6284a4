"""Each kernel against a slow, naive implementation."""

from contextlib import closing
from itertools import product

import cv2
import numpy as np
import pytest

from undula.model.array_store import TemporaryBuffer
from undula.model.frames import Frame
from undula.tracking.detection.background import Pyramid, local_contrast
from undula.tracking.detection.blobs import BLOB, UNSEEN
from undula.tracking.detection.components import Components, find_components
from undula.tracking.detection.contrast import TILE, ContrastMap
from undula.tracking.detection.cutouts import (
    COLUMNS,
    COUNT,
    FIRST,
    OFFSET,
    PATCH_UNIT,
    ROWS,
    Cutouts,
    cut_out,
    fill_holes,
    pack_patches,
    unpack_patch,
)
from undula.tracking.detection.detector import Detections
from undula.tracking.detection.params import DetectionParams
from undula.tracking.detection.silhouettes import measure_silhouettes
from undula.tracking.heads import propagate
from undula.tracking.landmarks import Landmarks
from undula.tracking.linking import Linker, link
from undula.tracking.numerics import sample, solve_banded

pytestmark = pytest.mark.parametrize("seed", range(5))

LEVEL, LEAST, MARGIN = 50.0, 6, 4
EVERYWHERE = np.ones((200, 240), np.uint8)


def blotches(seed):
    """Return a mask of ragged shapes, with holes, diagonal joints and contact with the edges."""
    noise = np.random.default_rng(seed).normal(size=(61, 83))
    return cv2.GaussianBlur(noise, (0, 0), 0.7 + 0.4 * seed) > 0.03


def components_of(mask):
    contrast = ContrastMap(mask.shape)
    contrast.image[:] = 100 * mask
    starts = (np.arange(len(mask)) + TILE) * contrast.values.shape[1] + TILE
    active = np.column_stack([starts, starts + mask.shape[1]]).astype(np.int32)
    return contrast.values, Components(
        *find_components(contrast.values, active, LEVEL, LEVEL, LEAST)
    )


def cutouts_of(mask):
    values, found = components_of(mask)
    blobs = np.zeros(len(found.spans), BLOB)
    return Cutouts(*cut_out(values, found, MARGIN, np.inf, 1.0, blobs), found.shades, 1.0), blobs


def indices(runs):
    return np.concatenate([np.arange(*run) for run in runs])


def pictures_of(cutouts):
    return [
        cutouts.crops[start : start + rows * columns].reshape(rows, columns).copy()
        for start, rows, columns in cutouts.layout[:, [OFFSET, ROWS, COLUMNS]]
    ]


@pytest.mark.parametrize("polarity", ["dark", "bright"])
@pytest.mark.parametrize("width", [3.0, 9.0, 20.0])
def test_the_contrast_map_is_the_blurred_image_less_its_background(seed, polarity, width):
    random = np.random.default_rng(seed)
    params = DetectionParams(
        polarity=polarity, light=150.0, width=width, length=8 * width, floor=20.0
    )
    contrast = None
    # The second frame must leave nothing of the first.
    for _ in range(2):
        image = random.normal(np.linspace(120, 160, 301), 2, (203, 301)).astype(np.uint8)
        ends = random.integers(30, 170, (2, 2)).tolist()
        cv2.line(image, *ends, 50 if polarity == "dark" else 230, int(width))
        levels = local_contrast(Pyramid(image), params)
        contrast = contrast or ContrastMap(levels.fine.shape)
        contrast.update(levels, params)

    blur, ratio = min(0.25, 0.05 * width / params.fine), params.coarse // params.fine
    taps = np.array([blur, 1 - 2 * blur, blur])
    smooth = cv2.sepFilter2D(levels.fine, cv2.CV_32F, taps, taps, borderType=cv2.BORDER_REPLICATE)
    behind = cv2.resize(levels.background.astype(np.float32), None, fx=ratio, fy=ratio)
    behind = np.pad(behind, [(0, n) for n in np.subtract(smooth.shape, behind.shape)], "edge")
    expected = smooth - behind
    if polarity == "dark":
        expected *= -np.clip(150 / behind, 0.75, 2.5)
    active = np.zeros(contrast.values.shape, bool)
    active.flat[indices(contrast.active)] = True
    active = active[TILE:-TILE, TILE:-TILE]
    assert active[expected > params.floor].all()
    assert 0 < active.mean() < 0.7
    np.testing.assert_allclose(contrast.image, expected * active, atol=0.01)


def test_components_agree_with_opencv(seed):
    mask = blotches(seed)
    values, found = components_of(mask)
    count, labels = cv2.connectedComponents((values > 0).view(np.uint8), connectivity=8)
    expected = [tuple(np.flatnonzero(labels == label)) for label in range(1, count)]
    pixels, spans, _ = found.as_pixels()
    listed = [tuple(pixels[start:stop]) for start, stop in spans]
    assert listed == sorted(each for each in expected if len(each) >= LEAST)
    np.testing.assert_allclose(found.shades, [(100, LEVEL)] * len(spans))

    blobs = cutouts_of(mask)[1]
    detections = Detections(blobs, None, found, values.shape[1], 1.0)
    (columns, rows), owners = detections.points()[0].T, detections.points()[1]
    np.testing.assert_array_equal(detections.owners_at(np.column_stack([columns, rows])), owners)
    for index, (own, blob) in enumerate(zip(listed, blobs, strict=True)):
        y, x = np.subtract(np.divmod(own, values.shape[1]), TILE)
        np.testing.assert_array_equal([rows[owners == index], columns[owners == index]], [y, x])
        np.testing.assert_allclose([*blob["centre"], blob["area"]], [x.mean(), y.mean(), len(x)])
        assert blob["patch_origin"].tolist() == [x.min() - MARGIN, y.min() - MARGIN]
        assert blob["at_edge"] == (min(x.min(), y.min(), 82 - x.max(), 60 - y.max()) == 0)


def test_holes_are_what_a_flood_from_outside_cannot_reach(seed):
    cutouts, blobs = cutouts_of(~blotches(seed))
    before = pictures_of(cutouts)
    fill_holes(cutouts, blobs)
    for old, new, place, blob in zip(
        before, pictures_of(cutouts), cutouts.layout, blobs, strict=True
    ):
        labels = cv2.connectedComponents((old < LEVEL).view(np.uint8), connectivity=4)[1]
        inside = labels != labels[0, 0]
        np.testing.assert_array_equal(new >= LEVEL, inside)
        listed = indices(cutouts.runs[place[FIRST] : place[FIRST] + place[COUNT]])
        np.testing.assert_array_equal(np.sort(listed), np.flatnonzero(inside))
        assert blob["area"] + blob["hole_area"] == inside.sum()


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_the_pyramid_holds_the_means_of_squares(seed, kind):
    image = np.random.default_rng(seed).integers(0, np.iinfo(kind).max + 1, (37, 150), kind)
    for side in (2, 4, 8, 16, 32):
        whole = image[: 37 // side * side, : 150 // side * side]
        means = whole.reshape(37 // side, side, -1, side).mean(axis=(1, 3))
        np.testing.assert_allclose(Pyramid(image).at(side), means, atol=1)


def test_landmarks_give_a_shift_in_other_light_despite_dust(seed):
    random = np.random.default_rng(seed)
    grain, dust = cv2.GaussianBlur(random.normal(0, 40, (2, 200, 240)).T, (0, 0), 2).T
    dust[:, 50:], shift = 0, random.uniform(2, 9, 2)

    def picture(shift, light):
        moved = cv2.warpAffine(grain, np.column_stack([np.eye(2), shift]), (240, 200))
        return Pyramid(
            (light * (120 + moved + 3 * dust + random.normal(0, 1, dust.shape))).astype(np.uint8)
        ).at(1)

    marks, later = Landmarks(picture((0, 0), 1), EVERYWHERE), picture(shift, 0.8)
    moved = complex(*shift)
    for vote in (marks.nearby(later, moved + 0.9 + 0.9j), marks.search(later, 0j, knocked=False)):
        np.testing.assert_allclose([vote.shift.real, vote.shift.imag], shift, atol=0.1)
    assert marks.nearby(later, -moved).support < 4


def test_the_steps_that_compression_leaves_on_flat_agar_are_not_landmarks(seed):
    blocks = np.random.default_rng(seed).integers(20, 23, (25, 30), np.uint8)
    assert not len(Landmarks(blocks.repeat(8, 0).repeat(8, 1), EVERYWHERE))


@pytest.mark.parametrize("width", [1.5, 7.0, 16.0])
def test_objects_stay_within_images_of_any_shape(seed, width):
    """Run with NUMBA_BOUNDSCHECK=1, this also shows that no kernel reads beside an array."""
    random = np.random.default_rng(seed)
    params = DetectionParams(
        polarity="dark", light=200.0, width=width, length=2 * width, contrast=150.0, floor=40.0
    )
    tracker, shapes = Linker(params), [*product((1, 3, 13, 61), (1, 6, 19, 83))]
    for index, (rows, columns) in enumerate(shapes):
        image = np.full((rows, columns), 200, np.uint8)
        corners = random.integers(-1, (columns + 1, rows + 1), (3, 2))
        cv2.polylines(image, [corners], False, 50, round(width))
        tracker.step(Frame(index, 0.0, image))
    blobs = tracker.finish().blobs
    sizes = np.array(shapes)[blobs["frame"], ::-1]
    assert len(blobs)
    assert ((blobs["centre"] >= 0) & (blobs["centre"] < sizes)).all()
    traced = ~np.isnan(blobs["trace"]).all(axis=(1, 2))
    assert np.isfinite(blobs["trace"][traced]).all()


def test_silhouettes_agree_with_opencv(seed):
    mask = np.zeros((160, 160), np.uint8)
    cv2.polylines(mask, [np.random.default_rng(seed).integers(20, 140, (3, 2))], False, 1, 13)
    cutouts, blobs = cutouts_of(mask)
    fill_holes(cutouts, blobs)
    measure_silhouettes(cutouts, blobs)
    ((area, perimeter, length, width, solidity, *hu),) = blobs["silhouette"]
    body = (pictures_of(cutouts)[0] >= LEVEL).view(np.uint8)
    large = cv2.resize(body.astype(np.float32), None, fx=9, fy=9) >= 0.5
    (outline,) = cv2.findContours(large.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    assert area == pytest.approx(body.sum(), abs=1)
    # The outline cuts a corner of each 2 × 2 cell that has one or three pixels of the body.
    cells = body[1:, 1:] + body[1:, :-1] + body[:-1, 1:] + body[:-1, :-1]
    assert perimeter == pytest.approx(np.sum(cells == 2) + np.sum(cells % 2) / np.sqrt(2), rel=0.01)
    assert length >= width
    assert length * width == pytest.approx(np.prod(cv2.minAreaRect(outline)[1]) / 81, rel=0.03)
    assert solidity == pytest.approx(81 * area / cv2.contourArea(cv2.convexHull(outline)), rel=0.03)
    np.testing.assert_allclose(hu, cv2.HuMoments(cv2.moments(body, True))[:, 0], 1e-6, 1e-14)


def test_patches_come_back_as_they_were_packed(seed):
    mask = np.pad(blotches(seed), ((0, 0), (0, 300))) | np.eye(61, 383, dtype=bool)
    cutouts, blobs = cutouts_of(mask)
    packed = pack_patches(cutouts, 1.0, 80.0, blobs)
    for picture, blob in zip(pictures_of(cutouts), blobs, strict=True):
        (rows, columns), start, size = (
            blob["patch_shape"].tolist(),
            blob["patch_start"],
            blob["patch_size"],
        )
        patch = unpack_patch(
            np.frombuffer(bytearray(packed[start:][:size]), np.uint8), rows, columns
        )
        np.testing.assert_array_equal(patch == np.float32(UNSEEN), picture < 0)
        np.testing.assert_allclose(patch, picture / 80, atol=0.5 / PATCH_UNIT)


def test_the_buffer_returns_what_it_was_given_after_moving_to_disk(seed):
    parts = np.random.default_rng(seed).integers(0, 256, (3, 4 << 20), np.uint8)
    with closing(TemporaryBuffer()) as buffer:
        starts = np.array([buffer.append(part) for part in parts])
        read = buffer.read(starts[::-1] + 5, np.full(3, 100))
    np.testing.assert_array_equal(read, parts[::-1, 5:105].ravel())


@pytest.mark.parametrize("reach", [2.0, 15.0, 400.0])
def test_the_nearest_owner_is_that_of_a_full_search(seed, reach):
    points, others = np.random.default_rng(seed).uniform(-100, 100, (2, 300, 2))
    distances = np.linalg.norm(points[:, None] - others, axis=2)
    expected = np.where(distances.min(axis=1) < reach, 300 + distances.argmin(axis=1), -1)
    found = link(np.vstack([points, others]), np.arange(600), np.array([0, 300, 600]), 600, reach)
    np.testing.assert_array_equal(found[1, :300], expected)


def test_shuffled_objects_find_their_counterparts_but_not_across_an_empty_frame(seed):
    random, owners = np.random.default_rng(seed), np.arange(24).repeat(20)
    objects = random.normal(100 * np.arange(8)[:, None, None], 5, (8, 20, 2))
    order = random.permutation(8)
    points = np.concatenate([objects, objects[order] + 3, objects]).reshape(-1, 2)
    source, successor = link(points, owners, np.array([0, 160, 320, 320, 480]), 24, 30.0)
    np.testing.assert_array_equal(source, [*[-1] * 8, *order, *[-1] * 8])
    np.testing.assert_array_equal(successor, [*8 + order.argsort(), *[-1] * 16])


def test_the_banded_solver_agrees_with_a_dense_one(seed):
    random, count, reach = np.random.default_rng(seed), 2 + 3 * seed, 4
    upper = np.triu(np.tril(random.normal(size=(count, count)), reach - 1), 1)
    matrix, values = upper + upper.T + 15 * np.eye(count), random.normal(size=(count, 2))
    band = np.stack(
        [np.resize(np.r_[matrix.diagonal(k), np.zeros(k)], count) for k in range(reach)]
    )
    expected = np.linalg.solve(matrix, values)
    solve_banded.py_func(band.T.copy(), values)
    np.testing.assert_allclose(values, expected)


def test_sampling_is_exact_on_a_plane_and_zero_outside(seed):
    x, y = np.random.default_rng(seed).uniform(0, 5, 2)
    plane = 1.0 + 2 * np.arange(7) + 3 * np.arange(6)[:, None]
    assert sample.py_func(plane, x, y) == pytest.approx(1 + 2 * x + 3 * y)
    assert sample.py_func(plane, -0.1, y) == sample.py_func(plane, x, np.nan) == 0


def test_propagated_head_odds_are_the_exact_marginals(seed):
    random, count = np.random.default_rng(seed), 1 + 2 * seed
    odds, links = random.normal(0, 2, count), random.uniform(0, 6, count - 1)
    heads = np.array(list(product((0, 1), repeat=count)))
    weights = np.exp(heads @ odds + (heads[:, 1:] == heads[:, :-1]) @ links)
    np.testing.assert_allclose(
        propagate(odds, links), np.log(weights @ heads / (weights @ (1 - heads)))
    )
