"""Tables with known classes for `classify.py`: simulated families, and real ones."""

from pathlib import Path

import numpy as np

FAMILIES = {
    "correlated": {},
    "three per class": {"classes": 8, "replicates": 3, "effect": 1.0},
    "two small classes": {"classes": 2, "replicates": 6, "effect": 0.6},
    "few features matter": {"features": 1000, "affected": 0.01, "effect": 0.0, "specific": 1.3},
    "independent features": {"factors": 1, "effect": 0.0, "specific": 0.16},
    "skewed, with outliers": {"skew": 1.0, "outliers": 0.02},
    "missing values": {"missing": 0.3},
    "day effects": {"day_effect": 0.8},
    "one large class": {"first_class": 150, "replicates": 8},
    "two kinds in a class": {"classes": 4, "replicates": 60, "features": 60, "kinds": 2},
    "unequal spread": {"classes": 4, "replicates": 50, "features": 60, "spread": 0.5},
    "many rows, few features": {"classes": 10, "replicates": 80, "features": 16, "effect": 0.8},
}


def simulate(
    seed, *, classes=6, replicates=15, first_class=None, features=400, factors=25, effect=0.45,
    specific=0.12, affected=1.0, skew=0.0, outliers=0.0, missing=0.0, day_effect=0.0, kinds=1,
    spread=0.0, noise=1.0, decay=1.0,
):  # fmt: skip
    """Return values and classes. Features share factors, as speeds and curvatures do.

    `effect` moves a class along the factors, and `specific` along the `affected` share of features.
    """
    random = np.random.default_rng(seed)
    normal = random.standard_normal
    truth = np.repeat(
        np.arange(classes), [first_class or replicates] + [replicates] * (classes - 1)
    )
    rows = len(truth)
    kind = truth * kinds + random.integers(kinds, size=rows)
    loadings = normal((factors, features)) / np.arange(1, factors + 1)[:, None] ** (decay / 2)
    loadings *= random.uniform(0.5, 2, features) / np.linalg.norm(loadings, axis=0)
    width = np.exp(spread * normal(classes))[truth, None]
    hidden = width * normal((rows, factors)) + effect * normal((classes * kinds, factors))[kind]
    hidden += day_effect * normal((8, factors))[random.integers(8, size=rows)]
    shifts = specific * normal((classes * kinds, features)) * (random.random(features) < affected)
    values = hidden @ loadings + shifts[kind] + noise * width * normal((rows, features))
    if skew:
        values = np.exp(values * random.uniform(0.05, skew, features))
    if outliers:
        values[random.random(values.shape) < outliers] *= 30
    if missing:
        values[random.random(values.shape) < missing * random.random(features)] = np.nan
    return values * 10 ** random.uniform(-3, 3, features), truth


def general_tables():
    """Return the real tables that come with scikit-learn, none of them about worms."""
    from sklearn import datasets

    tables = {}
    for name, step in (("wine", 2), ("breast_cancer", 4), ("digits", 7)):
        values, truth = getattr(datasets, f"load_{name}")(return_X_y=True)
        tables[name] = values[::step], truth[::step]
    return tables


def worm_tables(data: Path):
    """Return the real tables of worms in a data folder."""
    import h5py
    import pandas as pd

    wild = pd.read_csv(data / "tables/wild_isolates.csv")
    three = pd.read_csv(data / "tables/three_strains.csv")
    study = pd.read_csv(data / "tracks/five_strains/study.csv")
    with h5py.File(data / "tracks/five_strains/amplitudes.h5") as file:
        postures = [_posture_summary(file["amplitudes"][name][:]) for name in study.iloc[:, 0]]
    return {
        "five_strains": (np.array(postures), study["strain"].to_numpy(str)),
        "wild_isolates": (wild.iloc[:, 8:].to_numpy(float), wild["strain"].to_numpy(str)),
        "three_strains": (three.iloc[:, 1:].to_numpy(float), three["worm_strain"].to_numpy(str)),
    }


def _posture_summary(amplitudes):
    seconds = amplitudes[:: len(amplitudes) // 900]
    series = np.abs(np.hstack([seconds[1:], np.diff(seconds, axis=0)]))
    return np.nanpercentile(series, [10, 25, 50, 75, 90], axis=0).ravel()
