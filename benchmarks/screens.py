"""The CPU time and peak memory of a screen of 96-well plates, against the number of plates.

Run ``python -m benchmarks.screens [PLATES ...] [--feature-set NAME]`` on Linux or macOS. It times
one ``undula run``, from files of tracks to the tables and the report.
"""

import argparse
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed import cost_of
from benchmarks.studies import undula_line
from undula.io.stored.tracks import write_tracks
from undula.model.plates import position_of, wells_in_range
from undula.model.tracking import Region
from undula.simulate import Rig, simulate

REPLICATES = 4
RIG = Rig(um_per_px=10, fps=10)
PITCH_PX = 900
SQUARE = 0.9 * PITCH_PX * np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])


def plate_map(plates: int, *, edge_effect: float = 0, seed: int = 0) -> pd.DataFrame:
    """Return a row per well, with its treatment and its worms' speed and length.

    Each plate has 8 wells of DMSO, 8 of a positive control and 80 compounds, and is repeated
    `REPLICATES` times in new positions. Every twentieth compound halves the speed. Speeds differ
    by 15% between plates and 6% between wells.
    """
    random, tables = np.random.default_rng(seed), []
    wells = wells_in_range("A1-H12")
    rows, columns = np.transpose([*map(position_of, wells)])
    is_edge = np.isin(rows, [0, 7]) | np.isin(columns, [0, 11])
    for plate in range(plates):
        compounds = 80 * (plate // REPLICATES) + random.permutation(80) + 1
        treatment = np.where((rows + columns) % 2, "positive control", "DMSO").astype(object)
        pace = np.where(treatment == "DMSO", 1, 0.1)
        is_sample = (columns > 0) & (columns < 11)
        treatment[is_sample] = [f"compound {number}" for number in compounds]
        pace[is_sample] = np.where(compounds % 20, 1, 0.5)
        pace *= random.lognormal(0, 0.15) * random.lognormal(0, 0.06, 96)
        table = pd.DataFrame({"plate": f"P{plate + 1}", "well": wells, "treatment": treatment})
        table["speed"] = 200 * pace * (1 + edge_effect * is_edge)
        table["length"] = random.normal(1000, 30, 96)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def write_screen(folder: Path, wells: pd.DataFrame, *, duration_s: float = 2) -> Path:
    """Write a file of tracks for each plate, with a worm in each well. Return the sheet."""
    random = np.random.default_rng(0)
    models = [simulate(rig=RIG, duration_s=duration_s, seed=seed).truth for seed in range(8)]
    folder.mkdir(parents=True, exist_ok=True)
    for plate, own in wells.groupby("plate"):
        regions, tracks = [], []
        for well in own.itertuples():
            (worm,) = models[random.integers(len(models))].tracks
            corner = PITCH_PX * np.array(position_of(well.well)[::-1])
            path = corner + 200 + np.outer(worm.time_s * well.speed / RIG.um_per_px, [1, 0])
            shape = (worm.midline - worm.centroid[:, None]) * well.length / 1000
            midline, centroid = np.float32(shape + path[:, None]), np.float32(path)
            tracks.append(
                replace(worm, id=len(tracks), well=well.well, midline=midline, centroid=centroid)
            )
            regions.append(Region(well.well, SQUARE + corner))
        size = 12 * PITCH_PX, 8 * PITCH_PX
        tracking = replace(models[0], tracks=tracks, wells=regions, frame_size=size)
        write_tracks(folder / f"{plate}.h5", tracking)
    sheet = wells.drop(columns=["speed", "length"]).assign(um_per_px=RIG.um_per_px)
    sheet.assign(file=wells["plate"] + ".h5").to_csv(folder / "sheet.csv", index=False)
    return folder / "sheet.csv"


def measure(folder: Path, plates: int, feature_set: str | None) -> None:
    sheet, results = write_screen(folder, plate_map(plates)), folder / "results"
    shutil.rmtree(results, ignore_errors=True)
    options = ["--control", "DMSO", "--jobs", 1]
    options += ["--feature-set", feature_set] if feature_set else []
    cost = cost_of(undula_line("run", "--sheet", sheet, "-o", results, *options))
    hits = pd.read_csv(results / "tables" / "screen_hits.csv").query("not is_positive_control")
    is_active = hits["group"].str.removeprefix("compound ").astype(int) % 20 == 0
    print(
        f"{plates} plates: {cost.cpu_s:.1f} s of CPU, or {cost.cpu_s / plates:.2f} s a plate; peak "
        f"{cost.peak_mb:,.0f} MB; report {(results / 'report.html').stat().st_size / 1e6:.1f} MB; "
        f"{hits['differs'][is_active].sum()} of {is_active.sum()} active compounds found, and "
        f"{hits['differs'][~is_active].sum()} of {(~is_active).sum()} inactive ones",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plates", nargs="*", type=int, default=[12, 100])
    parser.add_argument("--feature-set", help="by default, all features")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the results")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for plates in options.plates:
            measure((options.keep or Path(scratch)) / str(plates), plates, options.feature_set)


if __name__ == "__main__":
    main()
