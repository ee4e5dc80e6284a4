"""Operations on pooled rows against slow twins that take one track at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from scipy.signal import savgol_filter

from undula.features.batch import smooth
from undula.features.behaviour import fill_by_spline
from undula.features.clock import Clock
from undula.features.pool import GroupedRows
from undula.features.rows import Rows
from undula.posture.polyline import resample

values = st.one_of(st.just(np.nan), st.integers(-50, 50).map(float))
tracks = st.lists(st.lists(values, min_size=1, max_size=25).map(np.array), min_size=1, max_size=4)


def pool(parts):
    return Rows([len(part) for part in parts]), np.concatenate(parts)


def known(part):
    rows = np.flatnonzero(~np.isnan(part))
    return rows, part[rows]


@given(tracks)
def test_bridge(parts):
    rows, pooled = pool(parts)
    twin = [np.interp(range(len(p)), *known(p)) if len(known(p)[0]) else p for p in parts]
    np.testing.assert_allclose(rows.interpolate(pooled), np.concatenate(twin), atol=1e-9)


@given(tracks)
def test_median(parts):
    rows, pooled = pool(parts)
    twin = [np.median(known(p)[1]) if len(known(p)[0]) else np.nan for p in parts]
    np.testing.assert_allclose(rows.median(pooled), twin)


@given(tracks)
def test_percentiles(parts):
    (rows, column), levels = pool(parts), [0, 10, 50, 99, 100]
    found = GroupedRows(rows.track, len(parts) + 1).percentiles(column[None], levels)[:, 0]
    for part, own in zip([*parts, np.empty(0)], found.T, strict=True):
        twin = np.percentile(known(part)[1], levels) if len(known(part)[0]) else [np.nan] * 5
        np.testing.assert_allclose(own, twin, atol=1e-9)


@given(tracks)
def test_spline(parts):
    rows, pooled = pool(parts)
    fill_by_spline(pooled, rows.starts, rows.sizes)
    twin = [
        CubicSpline(*known(p), extrapolate=False)(range(len(p))) if len(known(p)[0]) > 3 else p
        for p in parts
    ]
    np.testing.assert_allclose(pooled, np.concatenate(twin), atol=1e-7)


@pytest.mark.parametrize(
    ("fps", "expected"),
    [
        (5, (1, 1, 2, 3, 3)),
        (14.9999, (4, 5, 5, 7, 7)),
        (25, (6, 7, 8, 13, 13)),
        (30, (8, 9, 10, 15, 15)),
    ],
)
def test_windows(fps, expected):
    c = Clock(fps)
    assert (c.gap, c.smoothing, c.lag, c.event_window, c.turn_window) == expected


def test_smoothing():
    random = np.random.default_rng(0)
    curves = (np.arange(49)[:, None] * 20 + random.normal(0, 3, (40, 49, 2))).astype(np.float32)
    width = random.uniform(20, 80, (40, 49, 1)).astype(np.float32)
    found = np.ones(40, bool)
    found[[0, 10, 11, *range(20, 27)]] = False
    ours = np.concatenate(smooth(curves, found, width, Rows([40]), Clock(25)), axis=2)

    at = np.flatnonzero(found)
    bridged = np.apply_along_axis(lambda v: np.interp(range(1, 40), at, v[at]), 0, curves)
    twin = np.concatenate([savgol_filter(bridged, 7, 3, axis=0), width[1:]], axis=2)
    twin = resample(savgol_filter(twin, 5, 3, axis=1), 49)
    twin[19:26] = np.nan
    assert np.isnan(ours[0]).all()
    np.testing.assert_allclose(ours[1:], twin, atol=1e-3)
