import shutil

import pytest

import undula
from undula.simulate import Rig, simulate


@pytest.fixture(scope="session")
def simulation():
    return simulate(rig=Rig(size_px=(256, 200), fps=10, um_per_px=14), duration_s=4, seed=1)


@pytest.fixture(scope="session")
def clip(simulation, tmp_path_factory):
    return undula.save_simulation(simulation, tmp_path_factory.mktemp("clip") / "clip.avi")[0]


@pytest.fixture
def place(clip, tmp_path, monkeypatch):
    """Puts copies of the clip under these names in a new current folder."""
    monkeypatch.chdir(tmp_path)

    def place(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(clip, tmp_path / name)

    return place
