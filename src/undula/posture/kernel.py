"""Compile functions with Numba, which is imported only when a kernel is first called.

Numba's cache misses changes in the other files whose functions or constants a kernel uses. So each
module's kernels are cached in a folder that is named by a hash of all those files.
"""

import hashlib
import os
import pickle
import re
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, update_wrapper
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

from undula.model.folders import can_write_in, without_length_limit

Function = TypeVar("Function", bound=Callable)

INSTALLED_KERNELS = Path(__file__).parents[1] / "__pycache__"

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    # Every fast-math flag except those that assume away NaN and infinity.
    "fastmath": {"nsz", "arcp", "contract", "reassoc"},
    "no_cfunc_wrapper": True,
}

# A full disk fails one call for each kernel that the called one uses.
_MAX_ATTEMPTS = 20
_listeners: list[Callable[[], None]] = []
_setup_lock = threading.Lock()


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, and cache the machine code on disk."""
    return cast("Function", _Kernel(function, nogil=True, cache=True))


def inlined(function: Function) -> Function:
    """Compile `function` into the kernels that call it, which is faster. Python cannot call it."""
    return cast("Function", _Kernel(function, forceinline=True, no_cpython_wrapper=True))


def awaits_compilation(function: Callable) -> bool:
    """Return whether a kernel can be cached and has not been, without importing Numba."""
    own = cast("_Kernel", function)
    folder = _cache_folder(own.py_func.__module__, own._hash)
    return folder is not None and not any(folder.glob(f"*/*.{own.py_func.__name__}-*.nbi"))


class _Kernel:
    """A function whose Numba dispatcher is created on first use."""

    def __init__(self, function: Callable, *, cache: bool = False, **options: Any) -> None:
        update_wrapper(self, function)
        self.py_func, self._options = function, _OPTIONS | options
        # Hashed on import, since the files may be replaced before the first call.
        self._hash = _source_hash(sys.modules[function.__module__]) if cache else None
        self._dispatcher: Any = None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        dispatcher = self._dispatcher or self.dispatcher()
        for _ in range(_MAX_ATTEMPTS):
            try:
                return dispatcher(*arguments, **keywords)
            except OSError:  # The code was compiled, but could not be saved.
                continue
            except (EOFError, pickle.UnpicklingError):  # A cache file is damaged.
                _remove_cached("*")
        return dispatcher(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    def dispatcher(self) -> Any:
        import numba

        config: Any = numba.config
        with _setup_lock:
            if self._dispatcher is None:
                _connect_to_numba()
                folder = self._hash and _cache_folder(self.py_func.__module__, self._hash)
                # Numba reads this setting when the dispatcher is created.
                previous, config.CACHE_DIR = config.CACHE_DIR, str(folder or "")
                try:
                    self._dispatcher = numba.njit(cache=bool(folder), **self._options)(self.py_func)
                finally:
                    config.CACHE_DIR = previous
        return self._dispatcher


@cache
def _connect_to_numba() -> None:
    """Let kernels call each other, and report and lock their compilation."""
    import numba
    from numba.core import event
    from numba.extending import typeof_impl

    typeof_impl.register(_Kernel)(lambda function, _: numba.typeof(function.dispatcher()))

    # Processes that save at once could number their cache files alike. Numba saves after the
    # compilation has ended and before it releases its compiler lock, so that span is locked.
    class Compilation(event.Listener):
        def on_start(self, _: Any) -> None:
            for listener in _listeners:
                listener()

        def on_end(self, ended: Any) -> None:
            self.on_start(ended)
            if (folder := kernel_folder()) is not None:
                held.append(_file_lock(folder).acquire().lock)

    class CompilerLock(event.Listener):
        def on_start(self, _: Any) -> None:
            pass

        def on_end(self, _: Any) -> None:
            while held:
                held.pop().release()

    held: list[Any] = []
    event.register("numba:compile", Compilation())
    event.register("numba:compiler_lock", CompilerLock())


def _file_lock(folder: Path) -> Any:
    from filelock import FileLock

    return FileLock(folder / "kernels.lock", thread_local=False)


@cache
def _cache_folder(module: str, source_hash: str) -> Path | None:
    """Return the folder for the kernels of a module, and remove those of its earlier versions."""
    if (root := kernel_folder()) is None:
        return None
    # Numba's file names alone take up to 180 characters.
    root, name = without_length_limit(root), f"numba-{module}-{source_hash}"
    installed = without_length_limit(INSTALLED_KERNELS) / name
    if not (root / name).exists():
        with suppress(OSError), _file_lock(root):
            if not (root / name).exists():
                _remove_cached(module)
                # A read-only installation may hold kernels that its owner compiled.
                if installed.exists():
                    _copy_writable(installed, root / name)
                (root / name).mkdir(exist_ok=True)
    return root / name if _is_usable(root / name, is_private=False) else None


def _copy_writable(source: Path, target: Path) -> None:
    for file in source.glob("*/*"):
        (target / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target / file.parent.name / file.name)


def _remove_cached(module_pattern: str) -> None:
    if (root := kernel_folder()) is not None:
        for folder in without_length_limit(root).glob(f"numba-{module_pattern}-*"):
            shutil.rmtree(folder, ignore_errors=True)


@cache
def _source_hash(module: ModuleType) -> str:
    """Return a hash of a module's source, and of all that it imports from its own package."""
    package, names, digest = module.__name__.split(".")[0], [module.__name__], hashlib.sha256()
    for name in names:
        loaded = sys.modules[name]
        source = Path(loaded.__file__ or "").read_text("utf-8")
        digest.update(source.encode())
        # Kernels use only literal constants of the model, and nothing that it imports to draw.
        if name.startswith("undula.model."):
            continue
        imported = re.findall(r"^from ([\w.]+) import", source, re.MULTILINE)
        # A package's attributes depend on what else this process has imported.
        if not hasattr(loaded, "__path__"):
            imported += [v.__name__ for v in vars(loaded).values() if isinstance(v, ModuleType)]
        names += sorted({each for each in imported if each.split(".")[0] == package} - {*names})
    return digest.hexdigest()[:12]


@contextmanager
def when_compiling(listener: Callable[[], None]) -> Iterator[None]:
    """Within this block, call `listener` before and after a kernel is compiled, on that thread."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@cache
def kernel_folder() -> Path | None:
    """Return the folder for cached machine code; None if there is no safe, writable one.

    That is ``NUMBA_CACHE_DIR`` if it is set, else the installation, else the user's cache.
    """
    own = f"kernels-{hashlib.sha256(bytes(INSTALLED_KERNELS)).hexdigest()[:12]}"
    if (stated := os.environ.get("NUMBA_CACHE_DIR")) and _is_usable(folder := Path(stated, own)):
        return folder.resolve()
    if _is_usable(INSTALLED_KERNELS, is_private=False):
        return INSTALLED_KERNELS
    from platformdirs import user_cache_path

    with suppress(RuntimeError):  # there may be no home folder
        folder = user_cache_path("undula") / own
        if folder.is_absolute() and _is_usable(folder):
            return folder
    return None


def _is_usable(folder: Path, *, is_private: bool = True) -> bool:
    """Return whether this user can write in a folder and, if it is private, no one else can."""
    try:
        folder.mkdir(mode=0o700 if is_private else 0o777, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return False
    if not can_write_in(folder):
        return False
    if not is_private or not hasattr(os, "getuid"):
        return True
    return status.st_uid == os.getuid() and not status.st_mode & 0o022
