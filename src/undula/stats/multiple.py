"""Correction for multiple testing."""

import numpy as np
import scipy

ALPHA = 0.05
"""The default false discovery rate."""


def benjamini_hochberg(p: np.ndarray, *, untested: int = 0) -> np.ndarray:
    """Return the q-values of one family of tests, in the shape of `p`. NaN is not a test.

    The family includes `untested` further tests, which count as p = 1.

    Examples
    --------
    >>> benjamini_hochberg(np.array([0.01, np.nan, 0.04]))
    array([0.02,  nan, 0.04])
    """
    q = np.array(p, float)
    tested = ~np.isnan(q)
    if not tested.any():
        return q
    family = np.append(q[tested].clip(0, 1), np.ones(untested))
    q[tested] = np.ravel(scipy.stats.false_discovery_control(family))[: tested.sum()]
    return q
