"""Eigenworms: the principal components of posture."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from undula.model.errors import UndulaError
from undula.model.track import POINTS, Track
from undula.posture.angles import tangent_angles

SEGMENTS = POINTS - 1
MODES = 7
"""How many eigenworms the features use."""


@dataclass(frozen=True, eq=False)
class Eigenworms:
    """A basis for `tangent_angles`.

    Attributes
    ----------
    vectors
        (48, n) orthonormal columns, the most important first.
    origin
        Where the basis came from, for the provenance record.
    variance
        (n,) fraction of the fitted postures' variance along each column, if known.
    """

    vectors: np.ndarray
    origin: str
    variance: np.ndarray | None = None

    @classmethod
    def from_array(cls, array: np.ndarray, *, origin: str = "user") -> "Eigenworms":
        """Check a user's basis of shape (48, n) or (n, 48); a square one is read by columns."""
        vectors = np.asarray(array, np.float64)
        if vectors.ndim != 2 or SEGMENTS not in vectors.shape or not vectors.size:
            raise UndulaError(
                f"The eigenworms ({origin}) have the shape {vectors.shape}. "
                f"Give {SEGMENTS} rows, one per segment, and a column per eigenworm."
            )
        if len(vectors) != SEGMENTS:
            vectors = vectors.T
        # Loose enough for a table printed to three decimals.
        if not np.allclose(vectors.T @ vectors, np.eye(vectors.shape[1]), atol=0.02):
            raise UndulaError(
                f"The eigenworms ({origin}) are not orthonormal. "
                "Give principal components of unit length, with no empty cells."
            )
        return cls(vectors, origin)

    def project(self, midline: np.ndarray) -> np.ndarray:
        """Return the amplitude (..., n) of each eigenworm in `midline` (..., 49, 2), in radians."""
        # Not a matrix product: BLAS would start hypotheses for very little work.
        return np.einsum("...s,ns->...n", tangent_angles(midline), self.vectors.T.copy())


@cache
def built_in_eigenworms() -> Eigenworms:
    """Return the basis that ``scripts/fit_eigenworms.py`` fitted on real midlines."""
    with files("undula.posture").joinpath("eigenworms.csv").open(encoding="utf-8") as table:
        return Eigenworms(np.loadtxt(table, delimiter=","), "built-in")


def fit_eigenworms(
    tracks: Iterable[Track], *, count: int = MODES, origin: str = "fitted"
) -> Eigenworms:
    """Fit `count` eigenworms to the midlines of `tracks`, such as a study's controls.

    No mean posture is subtracted, which is the same as adding each posture's mirror image: the
    side on which a worm lay does not matter. The tracks are read one at a time.
    """
    moments, postures = np.zeros((SEGMENTS, SEGMENTS)), 0
    for track in tracks:
        angles = tangent_angles(track.midline)
        angles = angles[np.isfinite(angles).all(axis=1)]
        moments += angles.T @ angles
        postures += len(angles)
    return eigenworms_of(moments, postures, count=count, origin=origin)


def eigenworms_of(
    moments: np.ndarray, postures: int, *, count: int = MODES, origin: str = "fitted"
) -> Eigenworms:
    """Fit eigenworms to `moments`, the (48, 48) sum of the outer products of `postures` rows."""
    values, vectors = (part[..., ::-1][..., :count] for part in np.linalg.eigh(moments))
    if postures < SEGMENTS or not values[0] > 0:
        raise UndulaError(
            f"Eigenworms cannot be fitted on {postures} midlines. "
            f"Give tracks with at least {SEGMENTS} bent ones, or use the built-in basis."
        )
    # An eigenvector's sign is arbitrary; this choice makes fits comparable.
    signs = np.where(vectors[:4].sum(axis=0) < 0, -1, 1)
    return Eigenworms(vectors * signs, origin, values / np.trace(moments))


def reconstruction(
    moments: np.ndarray, postures: int, vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return how well the first 1, 2 ... n `vectors` (48, n) reconstruct the postures.

    Returns
    -------
    captured, error
        (n,) fraction of the variance, and root mean square error of a segment's angle in radians.
        NaN without postures.
    """
    total = np.trace(moments)
    left = np.maximum(total - np.cumsum(((moments @ vectors) * vectors).sum(axis=0)), 0)
    return 1 - left / (total or np.nan), np.sqrt(left / (postures * SEGMENTS or np.nan))
