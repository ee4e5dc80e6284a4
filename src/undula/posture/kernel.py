"""The one way in which Undula compiles a function. Numba is imported when a kernel is called."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, update_wrapper
from pathlib import Path
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable)

INSTALLED_KERNELS = Path(__file__).parents[1] / "__pycache__"

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    # Every fast-math flag except those that assume away NaN and infinity.
    "fastmath": {"nsz", "arcp", "contract", "reassoc"},
    "no_cfunc_wrapper": True,
}

_listeners: list[Callable[[], None]] = []


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, and keep the machine code on disk."""
    return cast("Function", Compiled(function, nogil=True))


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call. It is built into them, and compiles faster.

    Python cannot call it: it has no entry point, which is what saves the time.
    """
    return cast("Function", Compiled(function, forceinline=True, no_cpython_wrapper=True))


part = inlined  # RENAME


class Compiled:
    """Stands for Numba's dispatcher of a function, which is made when it is first needed."""

    def __init__(self, function: Callable, **options: Any) -> None:
        update_wrapper(self, function)
        self.py_func, self.options = function, _OPTIONS | options
        self._dispatcher: Any = None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return (self._dispatcher or self._made())(*arguments, **keywords)

    @property
    def _numba_type_(self) -> Any:
        """What Numba takes this for, when another kernel calls it."""
        return (self._dispatcher or self._made())._numba_type_

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    def _made(self) -> Any:
        import numba
        from numba.core.compiler_lock import global_compiler_lock

        from undula.posture.kernel_cache import KernelCache

        with global_compiler_lock:
            if self._dispatcher is None:
                dispatcher = numba.njit(**self.options)(self.py_func)
                if not self.options.get("no_cpython_wrapper"):
                    dispatcher._cache = KernelCache(self, kernel_folder(), _tell_listeners)
                self._dispatcher = dispatcher
        return self._dispatcher


@contextmanager
def when_compiling(listener: Callable[[], None]) -> Iterator[None]:
    """Within this block, call `listener` before and after a kernel is compiled, on that thread."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def _tell_listeners() -> None:
    for listener in _listeners:
        listener()


@cache
def kernel_folder() -> Path | None:
    """Return the folder in which machine code is kept; None if there is no safe one to write in.

    That is the installation, or else the user's cache. ``NUMBA_CACHE_DIR`` goes before both.
    """
    own = f"kernels-{hashlib.sha256(bytes(INSTALLED_KERNELS)).hexdigest()[:12]}"
    if (stated := os.environ.get("NUMBA_CACHE_DIR")) and _is_usable(folder := Path(stated, own)):
        return folder.resolve()
    if _is_usable(INSTALLED_KERNELS, is_private=False):
        return INSTALLED_KERNELS
    from platformdirs import user_cache_path

    with suppress(RuntimeError):  # without a home, it is that or a path in the current folder
        folder = user_cache_path("undula") / own
        if folder.is_absolute() and _is_usable(folder):
            return folder
    return None


def _is_usable(folder: Path, *, is_private: bool = True) -> bool:
    """Say whether this user can write in a folder. Whoever else can, could plant code in it."""
    try:
        folder.mkdir(mode=0o700 if is_private else 0o777, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        status = folder.stat()
    except OSError:
        return False
    if not is_private or not hasattr(os, "getuid"):
        return True
    return status.st_uid == os.getuid() and not status.st_mode & 0o022
