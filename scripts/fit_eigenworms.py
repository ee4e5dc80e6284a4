"""Fit the built-in eigenworms: ``python scripts/fit_eigenworms.py DATA``.

DATA is the folder of real recordings that the tests use. Only the basis ships, not the midlines.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from undula.model.track import Track
from undula.posture.eigenworms import fit_eigenworms

SOURCES = {
    "crawl_15fps": "iteal/wormpose_data (BSD-3-Clause)",
    "owmd_clockwise": "openworm/movement_cloud (MIT)",
    "darkfield_66fps": "yuichiiino1/WormTracer (MIT)",
    "centred_15fps": "Tierpsy/tierpsy-tracker (MIT)",
}
PER_ANIMAL = 500
TARGET = Path(__file__).resolve().parents[1] / "src" / "undula" / "posture" / "eigenworms.csv"


def sample(path: Path) -> Track:
    """Return equally many midlines of each animal, so that none outweighs the others."""
    with h5py.File(path) as case:
        midline = case["smoothed/skeletons"][:]
    midline = midline[~np.isnan(midline[:, 0, 0])]
    chosen = np.linspace(0, len(midline) - 1, PER_ANIMAL).round().astype(int)
    blank = Track.blank(0, np.arange(PER_ANIMAL), np.full(PER_ANIMAL, np.nan))
    return replace(blank, midline=midline[chosen])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    basis = fit_eigenworms(sample(data / "tierpsy" / "cases" / f"{name}.h5") for name in SOURCES)
    credit = [
        "48 segments by 7 eigenworms, written by scripts/fit_eigenworms.py.",
        f"Fitted on {PER_ANIMAL} midlines of one animal from each of these GitHub repositories:",
        *SOURCES.values(),
    ]
    np.savetxt(TARGET, basis.vectors, fmt="%.8f", delimiter=",", header="\n".join(credit))
    print("variance captured, cumulative:", np.cumsum(basis.variance).round(3))

    with h5py.File(data / "tracks" / "five_strains" / "amplitudes.h5") as strains:
        angles = np.concatenate([a[::50] for a in strains["amplitudes"].values()])
        angles = angles @ strains["eigenworms"][:]
    captured = ((angles @ basis.vectors) ** 2).sum(axis=0) / (angles**2).sum()
    print("the same on five strains that were not fitted:", np.cumsum(captured).round(3))


if __name__ == "__main__":
    main()
