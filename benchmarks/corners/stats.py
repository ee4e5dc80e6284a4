"""`compare`, `classify` and `stimulus`: tiny, wide and tall tables, screens, and awkward days."""

import logging
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_predict

import undula
from benchmarks.class_tables import simulate as with_classes
from benchmarks.corners import Corner, command
from undula.analyses.compare.differences import find_differences
from undula.io.stored.tracks import write_tracks
from undula.io.tabular.csv_files import write_table
from undula.io.tabular.sheet import write_sheet
from undula.simulate import WILD_TYPE, LightResponse, Rig, simulate
from undula.stats.contrasts import against_control
from undula.stats.design import find_design

_SCRIPT = """
import sys, pandas
from scipy import stats
table = pandas.read_csv(sys.argv[1]).set_index("strain")
control = table.loc["N2"]
for name, own in table.drop("N2").groupby("strain"):
    stats.mannwhitneyu(own, control)
"""
_LEARNER = """
import sys, pandas
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
table = pandas.read_csv(sys.argv[1]).set_index("strain")
cross_val_predict(LogisticRegression(), table, table.index)
"""


def screen(groups, size, controls, features):
    strain = np.repeat(["N2", *map("s{}".format, range(groups))], [controls] + [size] * groups)
    values = np.random.default_rng(7).standard_normal((len(strain), features))
    values[strain == "s0", ::10] += 1.5
    return pd.DataFrame({"strain": strain}).join(pd.DataFrame(values).add_prefix("f"))


def saved(table, path):
    write_table(path, table)
    return path


def script(text, path):
    return lambda: subprocess.run([sys.executable, "-c", text, path], check=True)


def compared(what, table, test=stats.ttest_ind, keys="strain"):
    """The whole of `compare` in memory, with effects and whole profiles, against one SciPy test."""
    values, rows = table.filter(regex=r"^f\d").to_numpy(), table.groupby(keys).indices
    control = values[table["strain"] == "N2"]
    groups = [own for own in rows.values() if table["strain"].iloc[own[0]] != "N2"]
    by = "drug" if "drug" in table else "strain"
    return Corner(
        "`compare()`",
        f"{what}, {values.shape[0]:,} × {values.shape[1]:,}",
        lambda: undula.compare(table.drop(columns="strain" if by == "drug" else []), by=by,
                               control="N2", jobs=1),
        f"`{test.__name__}` per group",
        lambda: [test(values[own], control) for own in groups],
    )  # fmt: skip


def screened():
    """The tests of features alone, with their effects, at the size of Javer et al.'s screen."""
    labels = {"strain": np.repeat(np.arange(358), [696] + [30] * 357).astype(str)}
    values = np.random.default_rng(8).standard_normal((len(labels["strain"]), 4083))
    return Corner(
        "`find_differences()`",
        "357 groups, 11,406 × 4,083",
        lambda: find_differences(
            values, against_control(labels, find_design(labels, "strain"), "strain", "0", [])
        ),
        "`ttest_ind` per group",
        lambda: [stats.ttest_ind(own, values[:696]) for own in np.split(values[696:], 357)],
    )


def lit_study(folder):
    """Return a results folder of 8 plates with 24 wells, half of which respond to three pulses."""
    rig = Rig(size_px=(2400, 1600), um_per_px=20, fps=5, arena="square", wells=(4, 6))
    strains, rows = [replace(WILD_TYPE, light=LightResponse(length=0.95)), WILD_TYPE], []
    pulses = [(10, 15), (35, 40), (60, 65)]
    truth = simulate(strains, rig, worms=24, duration_s=80, pulses=pulses).truth
    for plate in range(8):
        write_tracks(folder / f"plate{plate}.h5", truth)
        about = {"file": f"plate{plate}.h5", "strain": f"s{plate % 4}", "fps": "5"}
        rows += [
            about | {"well": track.well, "treatment": "none" if at % 2 else "retinal"}
            for at, track in enumerate(truth.tracks)
        ]
    write_sheet(folder / "sheet.csv", rows)
    return undula.run([], folder / "lit", sheet=folder / "sheet.csv", um_per_px=20, jobs=1).path


def corners(folder):
    logging.getLogger("undula").setLevel(logging.ERROR)
    pandas = "a script with pandas and "
    for what, shape in {"tiny": (1, 10, 10, 12), "wide": (5, 20, 40, 20_000)}.items():
        path = saved(table := screen(*shape), folder / f"{what}.csv")
        size, out = f"{what}, {len(table)} × {shape[-1]:,}", folder / what
        work = command("compare", path, "--control", "N2", "-o", out, "--jobs", "1")
        yield Corner("`undula compare`", size, work, pandas + "SciPy", script(_SCRIPT, path))
        if what == "tiny":
            work = command("classify", path, "-o", out, "--jobs", "1")
            yield Corner("`undula classify`", size, work, pandas + "scikit-learn",
                         script(_LEARNER, path))  # fmt: skip

    table = screen(357, 30, 696, 1000)
    place, is_control = np.arange(len(table)), table["strain"] == "N2"
    own_days = np.where(place % 3, 29 + (place // 30 + place % 3) % 40, place // 30 % 29)
    partly = table.assign(day=np.where(is_control, place % 29, own_days))[:3696]
    for each in (table[:7296], partly):  # so that the kernels are loaded
        undula.compare(each, by="strain", control="N2", jobs=1)
    yield compared("357 groups", table)
    yield screened()
    yield compared("100 groups on partly shared days", partly)
    doses = screen(240, 8, 96, 256)
    number = doses["strain"].factorize()[0] - 1
    doses["drug"] = np.where(number < 0, "N2", (number // 4).astype(str))
    doses["dose"] = np.where(number < 0, 0, 10 ** (number % 4))
    yield compared("60 drugs at 4 doses, with trends", doses, stats.mannwhitneyu)
    yield compared("tall", screen(3, 20_000, 20_000, 16), stats.mannwhitneyu)

    values, truth = with_classes(11, classes=60, replicates=30, features=800)
    table = pd.DataFrame(values).add_prefix("f").assign(strain=truth)
    peer = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.3)
    yield Corner(
        "`classify(repeats=0)`",
        "60 groups, 1,800 × 800",
        lambda: undula.classify(table, repeats=0, jobs=1),
        "one of its 35 members in scikit-learn",
        lambda: cross_val_predict(peer, stats.zscore(values), truth),
    )

    results = lit_study(folder)
    yield Corner(
        "`undula stimulus`",
        "192 wells, 3 pulses",
        command("stimulus", results, "--stimuli", "10-15", "35-40", "60-65", "--control", "none"),
        "`undula report`",
        command("report", results),
    )
