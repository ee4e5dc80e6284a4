import os
import pickle
import subprocess
import sys
from collections import namedtuple
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

from undula.posture import kernel as compiling
from undula.posture import kernel_cache
from undula.posture.kernel import kernel, kernel_folder, part, when_compiling
from undula.posture.polyline import arc_length
from undula.study.progress import Progress

needs_permissions = pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Where an installation keeps its kernels. The user's home is beside it."""
    folder = tmp_path / "site" / "__pycache__"
    for module in (compiling, kernel_cache):
        monkeypatch.setattr(module, "INSTALLED_KERNELS", folder)
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    kernel_folder.cache_clear()
    yield folder
    kernel_folder.cache_clear()


def release(*, factor=2, offset=0, term="x"):
    """Return a kernel whose own source is always the same, as a new process would import it."""
    other = ModuleType("undula.other")
    exec(f"OFFSET = {offset}\nFACTOR = {factor}\ndef term(x): return FACTOR * {term}", vars(other))
    own = {"__name__": "own", "other": other, "term": part(other.term)}
    exec(compile("def total(x): return term(x) + other.OFFSET", __file__, "exec"), own)
    return kernel(own["total"])


def called(function, argument=3):
    """Return the result, and whether it had to be compiled."""
    heard = []
    with when_compiling(lambda: heard.append(True)):
        return function(argument), bool(heard)


def test_no_stale_kernel_survives_a_change_in_another_file(installed):
    assert [called(release()), called(release())] == [(6, True), (6, False)]
    assert called(release(factor=5)) == (15, True)
    assert called(release(term="-x")) == (-6, True)
    assert called(release(offset=1)) == (7, True)


def test_the_order_of_an_arguments_fields_counts(installed):
    def first(pair):
        return pair.a

    for fields in (["a", "b"], ["b", "a"]):
        assert kernel(first)(namedtuple("Pair", fields)(a=1, b=2)) == 1


def test_damaged_and_superseded_files_are_replaced(installed):
    called(release())
    for path in installed.iterdir():
        path.write_bytes(path.read_bytes()[:20])
    assert [called(release()), called(release())] == [(6, True), (6, False)]
    for path in (old := {*installed.iterdir()}):
        os.utime(path, (0, 0))
    called(release(factor=5))
    assert old.isdisjoint(installed.iterdir())


@needs_permissions
def test_a_read_only_installation_uses_a_private_folder(installed, tmp_path):
    installed.parent.touch()  # nothing can be made under a file, not even by root
    assert [called(release()), called(release())] == [(6, True), (6, False)]
    folder = kernel_folder()
    assert folder.is_relative_to(tmp_path / "home") and folder.stat().st_mode & 0o077 == 0
    folder.chmod(0o777)
    kernel_folder.cache_clear()
    assert kernel_folder() is None


@needs_permissions
def test_without_any_folder_every_run_compiles_and_says_so(
    installed, tmp_path, monkeypatch, caplog
):
    installed.parent.touch()
    Path(tmp_path / "home").touch()
    assert [called(release()), called(release())] == [(6, True), (6, True)]
    Progress().compiling()
    assert "Set NUMBA_CACHE_DIR" in caplog.text
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "scratch"))
    kernel_folder.cache_clear()
    assert kernel_folder().parent == tmp_path / "scratch"


def test_a_kept_kernel_runs_without_loading_the_compiler():
    assert pickle.loads(pickle.dumps(arc_length)) is arc_length  # as for another process
    assert arc_length(np.array([[0.0, 0], [3, 4]])) == 5
    script = """
import sys, numpy
from undula.posture.polyline import arc_length
assert "numba" not in sys.modules
assert arc_length(numpy.array([[0.0, 0], [3, 4]])) == 5
assert "scipy.linalg" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
