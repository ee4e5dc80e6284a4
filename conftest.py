"""What the examples in docstrings can use: `undula`, `np`, `pd`, and a small study."""

import shutil

import numpy as np
import pandas as pd
import pytest

import undula
from undula.simulate import STRAINS, Rig, simulate


@pytest.fixture(scope="session")
def example_study(tmp_path_factory):
    """A folder with ``videos`` of three plates of each of two strains, and their ``results``."""
    folder = tmp_path_factory.mktemp("examples")
    rig = Rig(size_px=(320, 256), fps=10, um_per_px=14)
    rows = []
    for seed, strain in enumerate(["wild type"] * 3 + ["dumpy"] * 3):
        simulation = simulate(STRAINS[strain], rig, worms=1, duration_s=8, seed=seed)
        video = undula.save_simulation(simulation, folder / "simulated" / f"plate_{seed + 1}.mp4")[
            0
        ]
        (folder / "videos").mkdir(exist_ok=True)
        video.rename(folder / "videos" / video.name)
        rows.append({"file": video.name, "strain": strain, "um_per_px": rig.um_per_px})
    shutil.rmtree(folder / "simulated")
    sheet = folder / "videos" / "sheet.csv"
    pd.DataFrame(rows).to_csv(sheet, index=False)
    undula.run(folder / "videos", folder / "results", sheet=sheet, jobs=1)
    return folder


@pytest.fixture(autouse=True)
def example_folder(request):
    """Run each example in a new folder, which has the study if the example names it."""
    if not isinstance(request.node, pytest.DoctestItem):
        return
    request.getfixturevalue("doctest_namespace").update(undula=undula, np=np, pd=pd)
    folder = request.getfixturevalue("tmp_path")
    request.getfixturevalue("monkeypatch").chdir(folder)
    code = "".join(example.source for example in request.node.dtest.examples)
    if '"results' in code or '"videos' in code:
        shutil.copytree(request.getfixturevalue("example_study"), folder, dirs_exist_ok=True)
