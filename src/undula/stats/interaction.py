"""The interaction in a two-way analysis of variance with blocks, for all features at once.

The four cells have the codes 0 to 3: the control background untreated and treated, then the other
background untreated and treated. The interaction is the difference of the two responses. Each cell
has its own variance, with Welch and Satterthwaite's degrees of freedom, because a treatment that
stops the worms also stops them varying.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from undula.stats.design import Arrangement, Design
from undula.stats.grouping import codes, is_nested, means_by, varies_within
from undula.stats.t_tests import MIN_UNITS

CELLS = 4
_CONTRAST = np.array([1.0, -1.0, -1.0, 1.0])
_ENTRIES_AT_ONCE = 1_000_000


class Estimate(NamedTuple):
    """An interaction, its 95% interval and its two-sided p-value, for each feature."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p: np.ndarray


@dataclass(frozen=True, eq=False)
class Interaction:
    """The interaction of two factors in every feature.

    Attributes
    ----------
    difference
        The difference of differences, in the feature's unit.
    ratio
        The ratio of ratios, from the same model of the logarithms; NaN unless all are positive.
    means, counts
        (4, features): the observed mean of each cell's units, and their number.
    """

    difference: Estimate
    ratio: Estimate
    means: np.ndarray
    counts: np.ndarray


def arrange_cells(
    design: Design, rows: np.ndarray, cells: np.ndarray, plates: np.ndarray | None = None
) -> Arrangement:
    """Return the units and blocks for the interaction, given the cell of each of `rows`.

    If no block holds both levels of one factor, as when a plate has one strain, a block's own
    response could pass for an interaction. Whole blocks are then the replicates, as in a split-plot
    design. `plates` are the table's plate labels as they were typed.
    """
    arranged = design.arrange(rows, cells)
    if plates is not None and arranged.unit_name == design.names["plate"]:
        arranged = _blocked_by_label(arranged, plates)
    factors = divmod(arranged.group, 2)
    if not len(arranged.rows) or all(varies_within(arranged.block, each).any() for each in factors):
        return arranged
    unit = codes(arranged.block, arranged.group)
    first = np.unique(unit, return_index=True)[1]
    return replace(
        arranged,
        unit_of_row=unit[arranged.unit_of_row],
        group=arranged.group[first],
        block=arranged.block[first],
        unit_name=arranged.block_name or arranged.unit_name,
    )


def _blocked_by_label(arranged: Arrangement, plates: np.ndarray) -> Arrangement:
    """Make blocks of plates that count as separate units but share a label, if that drops none.

    If they are really one plate, its effect cancels in the interaction and must not count as noise.
    If they are not, pairing them costs only a few degrees of freedom.
    """
    label = codes(arranged.block[arranged.unit_of_row], plates[arranged.rows])
    block = label[np.unique(arranged.unit_of_row, return_index=True)[1]]
    is_finer = not is_nested(arranged.block, block)
    is_whole = is_nested(arranged.unit_of_row, label) and varies_within(block, arranged.group).all()
    if is_finer and is_whole:
        return replace(arranged, block=block, block_name=arranged.unit_name)
    return arranged


def fit_interaction(values: np.ndarray, arranged: Arrangement) -> Interaction:
    """Estimate and test the interaction in each column of a table (rows, features)."""
    step = max(_ENTRIES_AT_ONCE // len(arranged.rows), 1)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        parts = [
            _fit_columns(values[arranged.rows, start : start + step], arranged)
            for start in range(0, values.shape[1], step)
        ]
    difference, ratio, means, counts = (np.hstack(each) for each in zip(*parts, strict=True))
    return Interaction(Estimate(*difference), Estimate(*ratio), means, counts.astype(int))


def _fit_columns(rows: np.ndarray, arranged: Arrangement) -> tuple[np.ndarray, ...]:
    """Return the fields of an `Interaction` as arrays, given the values of the arranged rows."""
    session = np.zeros(len(rows), int) if arranged.session is None else arranged.session
    visit = codes(arranged.unit_of_row, session)
    first = np.unique(visit, return_index=True)[1]
    visits, unit, session = means_by(rows, visit), arranged.unit_of_row[first], session[first]

    def estimate(values: np.ndarray) -> np.ndarray:
        if session.any():  # animals may have missed different days
            cell = arranged.group[unit]
            effects = _Model(values, cell, session).effects
            values = values - means_by(values - effects.T[cell], session)[session]
        return _Model(means_by(values, unit), arranged.group, arranged.block).interaction()

    is_positive = ~(visits <= 0).any(axis=0)
    ratio = estimate(np.where(is_positive, np.log(visits), np.nan))
    ratio[:3] = np.exp(ratio[:3])
    units, in_cell = means_by(visits, unit), np.eye(CELLS)[arranged.group].T
    counts = in_cell @ ~np.isnan(units)
    return estimate(visits), ratio, in_cell @ np.nan_to_num(units) / counts, counts


class _Model:
    """Least squares with an effect for each block and each cell, of (units, features).

    Arrays have the axes (features, blocks, cells). What depends only on the counts is computed once
    for each pattern of missing values.
    """

    def __init__(self, values: np.ndarray, cell: np.ndarray, block: np.ndarray) -> None:
        block = codes(block)
        shape = values.shape[1], block.max() + 1, CELLS
        index = np.arange(shape[0]) * shape[1] * CELLS + (block * CELLS + cell)[:, None]
        known = ~np.isnan(values)

        def totals(terms: np.ndarray) -> np.ndarray:
            summed = np.bincount(index.ravel(), np.where(known, terms, 0).ravel(), np.prod(shape))
            return summed.reshape(shape)

        self._counts = totals(known)
        means = totals(values) / np.maximum(self._counts, 1)
        self._squares = totals((values - means.ravel()[index]) ** 2)
        self._rounding = 1e-24 * totals(values**2).sum(axis=(1, 2))

        self._pattern = pd.factorize(np.array([row.tobytes() for row in self._counts], object))[0]
        self._n = self._counts[np.unique(self._pattern, return_index=True)[1]]
        self._sizes = np.maximum(self._n.sum(axis=2, keepdims=True), 1)
        self._fractions = self._n / self._sizes
        self._information = np.eye(CELLS) * self._n.sum(axis=1)[:, None]
        self._information -= self._n.mT @ self._fractions
        self._inverse = np.linalg.pinv(self._information, rcond=1e-10, hermitian=True)

        self._centred = self._within_blocks(means)
        scores = (self._counts * self._centred).sum(axis=1)
        self.effects = np.einsum("fcd,fd->fc", self._inverse[self._pattern], scores)

    def _within_blocks(self, cells: np.ndarray) -> np.ndarray:
        return cells - (self._fractions[self._pattern] * cells).sum(axis=2, keepdims=True)

    def _design_terms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return if the interaction is estimable, and each cell's weight and degrees of freedom.

        A weight is the sum of the squared coefficients of the cell's units in the estimate. Its
        degrees of freedom are its units, less their leverages.
        """
        n, fractions, inverse = self._n, self._fractions, self._inverse
        solution = inverse @ _CONTRAST
        recovered = np.einsum("pcd,pd->pc", self._information, solution)
        is_estimable = abs(recovered - _CONTRAST).max(axis=1) < 1e-6
        coefficients = solution[:, None] - fractions @ solution[:, :, None]
        pulled = fractions @ inverse
        leverage = 1 / self._sizes + inverse.diagonal(axis1=1, axis2=2)[:, None] - 2 * pulled
        leverage += (pulled * fractions).sum(axis=2, keepdims=True)
        weights, df = (n * coefficients**2).sum(axis=1), (n * (1 - leverage)).sum(axis=1)
        return is_estimable[self._pattern], weights[self._pattern], df[self._pattern]

    def interaction(self) -> np.ndarray:
        """Return the fields of an `Estimate` as (4, features)."""
        is_estimable, weights, cell_df = self._design_terms()
        value = np.where(is_estimable, self.effects @ _CONTRAST, np.nan)
        residuals = self._centred - self._within_blocks(self.effects[:, None])
        squares = (self._squares + self._counts * residuals**2).sum(axis=1)
        parts = weights * squares / np.where(cell_df > 1e-6, cell_df, np.nan)
        variance = np.where(squares.sum(axis=1) > self._rounding, parts.sum(axis=1), np.nan)
        df, error = variance**2 / (parts**2 / cell_df).sum(axis=1), np.sqrt(variance)
        margin = stdtrit(df, 0.975) * error
        has_enough = self._counts.sum(axis=1).min(axis=1) >= MIN_UNITS
        p = np.where(has_enough, 2 * stdtr(df, -abs(value) / error), np.nan)
        return np.array([value, value - margin, value + margin, p])
