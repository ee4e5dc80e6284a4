"""Motifs on five strains of the paper: ``python -m benchmarks.motif_strains FOLDER [--keep DIR]``.

FOLDER has ``amplitudes.h5`` and ``study.csv``. The recordings become midline files and go through
the commands as a user's would. The recipe was fixed before any accuracy was seen:

- `undula.find_motifs` with its defaults, N2 as the control and the ventral side unknown;
- every column of ``motifs.csv``, and every feature that is not one of size;
- the default classifier, in 20 repeats of stratified five-fold cross-validation;
- in each fold, only the motifs that were found in its training recordings.

``--side`` is a second attempt, which also gives the side on which each worm lay.
"""

import argparse
import re
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from statsmodels.stats.proportion import proportion_confint

import undula
from benchmarks.midline_files import write_midlines
from undula.analyses.motifs.files import read_postures
from undula.io.stored.results_folder import ResultsFolder
from undula.motifs import Matcher, amplitudes_of
from undula.stats.classifiers.folds import make_folds
from undula.stats.classifiers.validation import cross_validate

REPEATS = 20
SIZE = re.compile("length|area|width|blob")


def write_study(source: Path, folder: Path, *, with_side: bool) -> Path:
    """Write a file of midlines for each recording, and return their sheet."""
    study = pd.read_csv(source / "study.csv")
    study["file"] = study["recording"] + ".csv"
    with h5py.File(source / "amplitudes.h5") as file:
        for name in study["recording"]:
            if not (path := folder / f"{name}.csv").exists():
                write_midlines(path, file["amplitudes"][name][()] @ file["eigenworms"][()])
    # The reverse would mirror every worm alike, which changes no distance between them.
    sides = study["side"].map({"L": "anticlockwise", "R": "clockwise"})
    study["ventral_side"] = sides if with_side else "unknown"
    columns = ["file", "strain", "day", "fps", "ventral_side"]
    study[columns].to_csv(folder / "sheet.csv", index=False)
    return folder / "sheet.csv"


def validate(values: np.ndarray, sources: np.ndarray, labels: pd.DataFrame, folds: np.ndarray):
    """Return the strain predicted for each recording, without the motifs of its own fold."""
    predicted = np.empty(len(labels), object)
    for fold in np.unique(folds):
        held = folds == fold
        usable = values[:, ~np.isin(sources, labels["recording"][held])]
        predicted[held] = cross_validate(usable, labels["strain"], folds=held).predicted[held]
    return predicted


def length_and_leak(study, results: Path, *, mirror: bool) -> None:
    """Say what the length of a recording and the source of a motif do to the distances."""
    dictionary, labels = study.dictionary, study.profiles.labels
    paths = map(ResultsFolder(results).motifs, labels["recording"])
    everyone = [amplitudes_of(read_postures(path, 0), dictionary.eigenworms) for path in paths]
    sources = [motif.source for motif in dictionary.motifs]
    own = labels["recording"].to_numpy()[:, None] == sources
    strains = labels["strain"].to_numpy()
    siblings = (strains[:, None] == strains[own.argmax(axis=0)]) & ~own
    for name, options in ("paper's", {"skip_own": False}), ("ours", {"spans": dictionary.spans}):
        matcher = Matcher(dictionary.motifs, mirror=mirror, **options)
        whole = np.array([matcher(series).distance for series in everyone])
        thirds = np.array(
            [[matcher(part).distance for part in np.array_split(each, 3)] for each in everyone]
        )
        change = np.nanmedian(thirds.mean(axis=1) / np.where(own, np.nan, whole)) - 1
        print(
            f"{name} distance: {change:+.1%} in thirds of a recording; in a motif's source "
            f"{np.nanmean(whole[own]) / np.nanmean(whole[siblings]):.2f} of the rest of its strain"
        )


def with_interval(correct: np.ndarray) -> str:
    """Return the accuracy with Wilson's interval. Repeats add no recordings, so they count once."""
    low, high = proportion_confint(
        correct.mean() * correct.shape[-1], correct.shape[-1], 0.05, "wilson"
    )
    return f"{correct.mean():.1%} ({low:.0%} to {high:.0%})"


def columns_of(study) -> tuple[np.ndarray, np.ndarray]:
    """Return a study's values, and the recording that each column's motif came from."""
    return study.profiles.values.to_numpy(), np.tile(study.table("motif_dictionary")["source"], 2)


def report(source: Path, folder: Path, *, with_side: bool) -> None:
    results, sheet = folder / "results", write_study(source, folder, with_side=with_side)
    undula.track(output=results, sheet=sheet, control="N2", jobs=1)
    clips = undula.find_motifs(results, random_clips=True, jobs=1)
    study = undula.find_motifs(results, by="strain", jobs=1)
    features = undula.measure(results, jobs=1).profiles.values.dropna(axis=1, how="all")
    features = features.loc[:, ~features.columns.str.contains(SIZE)]
    labels, fit = study.profiles.labels, study.table("eigenworm_fit")
    print(f"{len(study.dictionary)} motifs, {features.shape[1]} posture features")
    print(fit.groupby("strain")[["captured_4", "error_4_rad"]].mean().round(3))
    distances = pd.read_csv(results / "tables" / "group_distances.csv", index_col=0)
    print("From unc-63:", distances["unc-63"].drop("unc-63").sort_values().round(1).to_dict())
    print(pd.read_csv(results / "tables" / "network_clusters.csv").to_string())
    length_and_leak(study, results, mirror=not with_side)

    posture = features.to_numpy(), np.full(features.shape[1], "")
    tables = {"motifs": columns_of(study), "random clips": columns_of(clips)}
    tables |= {
        f"{name} and posture": tuple(map(np.hstack, zip(columns, posture, strict=True)))
        for name, columns in tables.items()
    }
    truth = labels["strain"].to_numpy(object)
    repeats = [make_folds(truth, seed=seed) for seed in range(REPEATS)]
    print(f"{'':26}{'five folds':22}each day held out")
    for name, (values, sources) in (tables | {"posture": posture}).items():
        predicted = np.array([validate(values, sources, labels, folds) for folds in repeats])
        by_day = validate(values, sources, labels, labels["day"].to_numpy())
        print(f"{name:26}{with_interval(predicted == truth):22}{with_interval(by_day == truth)}")
        if name == "motifs and posture":
            confusion = pd.crosstab(np.tile(truth, REPEATS), predicted.ravel()) / REPEATS
    print(f"Motifs and posture, recordings of each strain (rows) by prediction:\n{confusion}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--keep", type=Path, help="keep the midlines and results in this folder")
    parser.add_argument("--side", action="store_true", help="give each worm's ventral side")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := arguments.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        report(arguments.folder, folder, with_side=arguments.side)


if __name__ == "__main__":
    main()
