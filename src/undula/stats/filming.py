"""A check for groups that were recorded differently, which would confound their comparison."""

from collections.abc import Mapping

import numpy as np
import scipy

from undula.stats.design import Arrangement
from undula.stats.grouping import codes, means_by

TOLERANCES = {"um_per_px": 0.1, "fps": 0.1, "duration_s": 0.2, "found_fraction": 0.15}
"""The differences allowed between groups: relative, but absolute for the found fraction."""

_ALPHA = 0.1  # a less significant difference is unlikely to make a feature significant


def unequal_filming(filming: Mapping[str, np.ndarray], arranged: Arrangement) -> list[str]:
    """Return the names in `filming`, which has a number per row, in which the groups differ."""
    unequal = []
    for name, values in filming.items():
        scaled = (
            values if name == "found_fraction" else np.log(np.where(values > 0, values, np.nan))
        )
        if len(arranged.rows) and _differs(scaled, arranged, TOLERANCES[name]):
            unequal.append(name)
    return unequal


def _differs(values: np.ndarray, arranged: Arrangement, tolerance: float) -> bool:
    """Test for a group effect above `tolerance`, by analysis of variance of the units."""
    units = means_by(values[arranged.rows, None], arranged.unit_of_row)
    known = np.isfinite(units[:, 0])
    if not known.any() or np.ptp(units[known]) <= tolerance:
        return False
    group, block = codes(arranged.group[known]), codes(arranged.block[known])
    if arranged.is_across:
        block = np.zeros_like(block)
    table = np.hstack([units[known], np.eye(group.max() + 1)[group]])
    table -= means_by(table, block)[block]
    y, indicators = table[:, 0], table[:, 1:]
    effects, _, rank, _ = np.linalg.lstsq(indicators, y, rcond=1e-9)
    if 2 * effects.std() <= tolerance:  # for two groups, that is their difference
        return False
    fitted, df = indicators @ effects, len(y) - block.max() - 1 - rank
    if df < 1:
        return True
    ratio = (fitted @ fitted / rank) / max(((y - fitted) ** 2).sum() / df, 1e-12)
    return bool(scipy.special.fdtrc(rank, df, ratio) < _ALPHA)
