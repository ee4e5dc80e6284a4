"""The one way in which Undula compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)

# Every fast-math flag except those that assume away NaN and infinity.
_FAST_MATH = {"nsz", "arcp", "contract", "reassoc"}
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": _FAST_MATH,
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, and keep the machine code on disk."""
    return cast("Function", numba.njit(cache=True, nogil=True, **_OPTIONS)(function))


def part(function: Function) -> Function:
    """Compile a function that only kernels call. It is built into them, and compiles faster.

    Python cannot call it: it has no entry point, which is what saves the time.
    """
    options = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}
    return cast("Function", numba.njit(**options)(function))
