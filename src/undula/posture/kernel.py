"""The one way in which Undula compiles a function."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)

# Every fast-math flag except those that assume away NaN and infinity.
_FAST_MATH = {"nsz", "arcp", "contract", "reassoc"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, and keep the machine code on disk."""
    return cast("Function", numba.njit(cache=True, **_OPTIONS)(function))
