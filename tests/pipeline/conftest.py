import hashlib

import pytest

import undula
from undula.simulate import Rig, simulate


@pytest.fixture(scope="session")
def simulation():
    return simulate(rig=Rig(size_px=(256, 200), fps=10, um_per_px=14), duration_s=4, seed=1)


@pytest.fixture(scope="session")
def clip(simulation, tmp_path_factory):
    return undula.save_simulation(simulation, tmp_path_factory.mktemp("clip") / "clip.avi")[0]


def padding(text):
    """Return a chunk that makes an AVI file differ from others, and that players pass over."""
    return b"JUNK" + (32).to_bytes(4, "little") + hashlib.sha256(text.encode()).digest()


@pytest.fixture
def place(clip, tmp_path, monkeypatch):
    """Puts the clip under these names in a new current folder, each as a film of its own."""
    monkeypatch.chdir(tmp_path)

    def place(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(clip.read_bytes() + padding(name))

    return place
