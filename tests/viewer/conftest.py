import shutil

import pytest

import undula
from undula.simulate import Rig, simulate


@pytest.fixture(scope="session")
def three_worms():
    rig = Rig(size_px=(480, 360), fps=10, um_per_px=16)
    return simulate(rig=rig, worms=3, duration_s=8, seed=4)


@pytest.fixture(scope="session")
def tracked_once(three_worms, tmp_path_factory):
    home = tmp_path_factory.mktemp("viewed")
    video = undula.save_simulation(three_worms, home / "clip.mp4")[0]
    undula.run(video, home / "out", per_track=True, jobs=1)
    return home


@pytest.fixture
def out(tracked_once, tmp_path):
    """A results folder of one simulated video, to be edited."""
    return shutil.copytree(tracked_once, tmp_path / "study") / "out"
