"""The quantile of Student's t that 95% intervals need, without the cost of importing SciPy."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

_FEW = (np.nan, 12.706205, 4.302653, 3.182446, 2.776445, 2.570582, 2.446912, 2.364624, 2.306004)
# Fisher's expansion in one over the degrees of freedom (Abramowitz and Stegun 26.7.5).
_SERIES = (1.589534, 2.555850, 2.822499, 2.372271, 1.959964)


def t_quantile(df: ArrayLike) -> np.ndarray:  # DELETE when unused
    """Return the 97.5% point for whole degrees of freedom, to five digits; NaN below one.

    Examples
    --------
    >>> t_quantile([3, 30]).round(3).tolist()
    [3.182, 2.042]
    """
    whole = np.maximum(df, 0)
    return _table(1 << int(whole.max(initial=len(_FEW))).bit_length())[whole]


@lru_cache
def _table(count: int) -> np.ndarray:
    return np.concatenate([_FEW, np.polyval(_SERIES, 1 / np.arange(len(_FEW), count))])
