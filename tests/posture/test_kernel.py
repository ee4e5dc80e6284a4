import os
import pickle
import subprocess
import sys
from importlib import import_module, invalidate_caches
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock, Timeout

from undula.posture import kernel as compiling
from undula.posture.kernel import kernel_folder, when_compiling
from undula.posture.polyline import arc_length
from undula.study.progress import Progress

needs_permissions = pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Where an installation keeps its kernels. The user's home is beside it."""
    folder = tmp_path / "site" / "__pycache__"
    monkeypatch.setattr(compiling, "INSTALLED_KERNELS", folder)
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    kernel_folder.cache_clear()
    yield folder
    kernel_folder.cache_clear()
    compiling._cache_folder.cache_clear()


OWN = """
from sample import other
from sample.other import term
from undula.posture.kernel import kernel

@kernel
def total(x):
    return term(x) + other.OFFSET

@kernel
def first(pair):
    return pair.a
"""
OTHER = """
from collections import namedtuple
from undula.posture.kernel import inlined

OFFSET, FACTOR, Pair = {offset}, {factor}, namedtuple("Pair", "{fields}")

@inlined
def term(x):
    return FACTOR * {term}
"""


@pytest.fixture
def release(installed, tmp_path, monkeypatch):
    """Return a function that imports a kernel afresh, after a change in another file."""
    (package := tmp_path / "sample").mkdir()
    (package / "__init__.py").touch()
    (package / "own.py").write_text(OWN)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(*, factor=2, offset=0, term="x", fields="a b", name="total"):
        source = OTHER.format(factor=factor, offset=offset, term=term, fields=fields)
        (package / "other.py").write_text(source)
        for module in ("sample", "sample.own", "sample.other"):
            sys.modules.pop(module, None)
        invalidate_caches()
        compiling._cache_folder.cache_clear()
        return getattr(import_module("sample.own"), name)

    return load


def called(function, argument=3):
    """Return the result, and whether it had to be compiled."""
    heard = []
    with when_compiling(lambda: heard.append(True)):
        return function(argument), bool(heard)


def test_no_stale_kernel_survives_a_change_in_another_file(release, installed):
    assert [called(release()), called(release())] == [(6, True), (6, False)]
    assert called(release(factor=5)) == (15, True)
    assert called(release(term="-x")) == (-6, True)
    assert called(release(offset=1)) == (7, True)


def test_the_order_of_an_arguments_fields_counts(release, installed):
    for fields in ("a b", "b a"):
        first = release(fields=fields, name="first")
        assert first(sys.modules["sample.other"].Pair(a=1, b=2)) == 1


def test_damaged_and_superseded_files_are_replaced(release, installed):
    called(release())
    for path in installed.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:20])
    assert [called(release()), called(release())] == [(6, True), (6, False)]
    old = {*installed.rglob("*.nb?")}
    called(release(factor=5))
    assert old and old.isdisjoint(installed.rglob("*"))


def test_a_failed_save_costs_only_another_compilation(release, monkeypatch):
    total = release()

    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert called(total) == (6, True)


def test_cache_files_are_saved_under_a_lock(release, installed, monkeypatch):
    replace, is_locked = os.replace, []

    def checked(source, target):
        if Path(target).suffix in (".nbi", ".nbc"):
            with pytest.raises(Timeout):
                FileLock(installed / "kernels.lock").acquire(timeout=0)
            is_locked.append(True)
        replace(source, target)

    monkeypatch.setattr(os, "replace", checked)
    assert called(release()) == (6, True) and len(is_locked) == 2
    FileLock(installed / "kernels.lock").acquire(timeout=0).lock.release()


def test_kernels_of_the_installation_serve_another_cache_folder(release, tmp_path, monkeypatch):
    called(release())
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "scratch"))
    kernel_folder.cache_clear()
    assert called(release()) == (6, False)


def test_a_folder_that_windows_denies_is_tried_only_once(installed, tmp_path, monkeypatch):
    attempts, real_open = [], os.open

    def denying(path, *arguments, **keywords):
        if Path(path).is_relative_to(installed):
            attempts.append(path)
            assert len(attempts) == 1
            raise PermissionError
        return real_open(path, *arguments, **keywords)

    monkeypatch.setattr(os, "open", denying)
    assert kernel_folder() != installed and attempts


@needs_permissions
def test_a_read_only_installation_uses_a_private_folder(release, installed, tmp_path):
    installed.parent.touch()  # nothing can be made under a file, not even by root
    assert [called(release()), called(release())] == [(6, True), (6, False)]
    folder = kernel_folder()
    assert folder.is_relative_to(tmp_path / "home") and folder.stat().st_mode & 0o077 == 0
    folder.chmod(0o777)
    kernel_folder.cache_clear()
    assert kernel_folder() is None


@needs_permissions
def test_without_any_folder_every_run_compiles_and_says_so(
    release, installed, tmp_path, monkeypatch, caplog
):
    installed.parent.touch()
    Path(tmp_path / "home").touch()
    assert [called(release()), called(release())] == [(6, True), (6, True)]
    Progress().compiling()
    assert "Set NUMBA_CACHE_DIR" in caplog.text
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "scratch"))
    kernel_folder.cache_clear()
    assert kernel_folder().parent == tmp_path / "scratch"


def test_numba_is_imported_only_when_a_kernel_is_called():
    assert pickle.loads(pickle.dumps(arc_length)) is arc_length  # as for another process
    assert arc_length(np.array([[0.0, 0], [3, 4]])) == 5
    script = """
import sys, numpy
from undula.posture.polyline import arc_length
assert "numba" not in sys.modules
assert arc_length(numpy.array([[0.0, 0], [3, 4]])) == 5
"""
    subprocess.run([sys.executable, "-c", script], check=True)
