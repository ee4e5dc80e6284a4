"""Survival: coverage and false hits, medians from video, agreement with lifelines, and speed.

Run ``python -m benchmarks.survival [PART...]``. The part ``lifelines`` needs that package.
"""

import argparse
import time
from collections import defaultdict
from itertools import product

import numpy as np
import pandas as pd

import undula
from undula.simulate import PARALYSED, WILD_TYPE, Rig, simulate
from undula.study.progress import Silent

# Standard deviations of the logarithm of a lifespan.
DAY_SD, PLATE_SD, ANIMAL_SD = 0.08, 0.08, 0.22


def lifespan_study(random, medians, *, days=3, plates=2, animals=30, step=1, block="day"):
    """Return a row per animal, with `plates` of each strain on each day, checked every `step`.

    About one animal in seven is lost. With one day the true medians are those of that day, since
    no study can know how its only day differs from others.
    """
    day_effects = random.normal(0, DAY_SD, days) if days > 1 else [0]
    parts = []
    for (strain, median), day, plate in product(medians.items(), range(days), range(plates)):
        count = random.integers(2 * animals // 3, 4 * animals // 3 + 1)
        shift = day_effects[day] + random.normal(0, PLATE_SD)
        death = median * np.exp(random.normal(shift, ANIMAL_SD, count))
        loss = random.exponential(6 * median, count)
        if step:
            death, loss = np.ceil(death / step) * step, np.floor(loss / step) * step
        labels = {"strain": strain, block: day + 1, "plate": plate + 1}
        fates = {"time": np.minimum(death, loss), "event": (death <= loss).astype(int)}
        parts.append(pd.DataFrame(labels | fates))
    return pd.concat(parts, ignore_index=True)


def null_study_outcomes(seed):
    """Return a random design, whether its intervals cover the truth, and its tests' hits."""
    random = np.random.default_rng(seed)
    designs = [(d, p) for d in range(1, 5) for p in range(1, 11) if 3 <= d * p <= 10]
    days = seed % 4 + 1
    plates = random.choice([p for d, p in designs if d == days])
    step, median = seed // 4 % 2 + 1, random.uniform(14, 24)
    table = lifespan_study(
        random,
        {"N2": median, "twin": median},
        days=days,
        plates=plates,
        step=step,
        block=random.choice(["day", "trial"]),
    )
    found = undula.survival(table, by="strain", control="N2", progress=Silent())
    low, high = found.medians["low"], found.medians["high"].fillna(np.inf)
    tests = found.table("survival_tests").iloc[0]
    return {
        "days": days,
        "step": step,
        "covered": ((low <= median) & (median <= high)).mean(),
        "hit": tests["q"] < 0.05,
        "hit_ignoring_plates": tests["p_animals"] < 0.05,
    }


def error_rates():
    """Coverage and false hits in 400 studies, and the power for a 25 % longer life in 100."""
    outcomes = pd.DataFrame(map(null_study_outcomes, range(400)))
    print(outcomes.drop(columns=["days", "step"]).mean().round(3).to_string())
    for name, other in (("days", "step"), ("step", "days")):
        print(outcomes.drop(columns=other).groupby(name).mean().round(3))
    random, medians = np.random.default_rng(0), {"N2": 18, "long": 22.5}
    studies = (lifespan_study(random, medians) for _ in range(100))
    q = [undula.survival(s, control="N2", progress=Silent()).medians["q"][1] for s in studies]
    print(f"power with 3 days of 2 plates: {np.mean(np.less(q, 0.05)):.2f}")


def video():
    """The median lifespan from tracked video, on three rigs, against that of the planted deaths."""
    rigs = {
        "clean": Rig(size_px=(128, 128), um_per_px=20, fps=3),
        "noisy": Rig(size_px=(128, 128), um_per_px=20, fps=10, noise=0.08),
        "coarse": Rig(size_px=(72, 72), um_per_px=36, fps=1),
    }
    ages, random, errors = np.arange(8, 29, 2), np.random.default_rng(0), []
    for name, rig in rigs.items():
        deaths = 17 * np.exp(random.normal(0, 0.18, 7))
        trackings, rows = [], []
        for (worm, death), age in product(enumerate(deaths), ages):
            ageing = WILD_TYPE.with_speed(WILD_TYPE.speed_um_s * max(1 - age / death, 0.1))
            strain = ageing if age < death else PARALYSED
            frames = simulate(strain, rig, duration_s=4, seed=int(random.integers(2**31)))
            trackings.append(undula.track_frames(frames))
            rows.append({"worm": worm, "age": age})
        found = undula.survival(trackings, sheet=pd.DataFrame(rows), progress=Silent())
        median, planted = found.medians["median"][0], np.median(deaths)
        late = (found.calls["time"] - np.ceil(deaths / 2) * 2).where(found.calls["event"] == 1)
        errors.append(median / planted - 1)
        evidence = found.table("survival_evidence")
        by_state = evidence.query("found_by == 'tracks'").groupby("state")["movement"]
        print(f"{name}: median {median:g}, planted {planted:.1f}; days late: {late.tolist()}")
        print("  movement:", by_state.agg(["min", "max"]).round(3).to_dict("index"))
        print("  found by:", evidence["found_by"].value_counts().to_dict(), *found.calls["states"])
    print(f"mean error {np.mean(errors):+.1%}, mean absolute error {np.mean(np.abs(errors)):.1%}")


def lifelines():
    """The largest differences from lifelines, on its example data."""
    from lifelines import KaplanMeierFitter, datasets, statistics, utils

    examples = {
        "waltons": (datasets.load_waltons(), "T", "E", "group"),
        "rossi": (datasets.load_rossi(), "week", "arrest", "fin"),
        "leukemia": (datasets.load_leukemia(), "t", "status", "Rx"),
        "kidney_transplant": (datasets.load_kidney_transplant(), "time", "death", "black_male"),
    }
    for name, (table, time_name, event, by) in examples.items():
        groups = dict(list(table.groupby(table[by].astype(str))))
        found = undula.survival(
            table[[time_name, event, by]],
            by=by,
            control=min(groups),
            event=event,
            progress=Silent(),
        )
        errors = defaultdict(list)
        for label, own in groups.items():
            fit = KaplanMeierFitter().fit(own[time_name], own[event])
            curve = found.curves[found.curves["group"] == label].set_index("time")
            theirs = pd.concat([fit.survival_function_, fit.confidence_interval_], axis=1)
            ours = curve[["survival", "low", "high"]].to_numpy()
            errors["curve and band"].append(np.abs(ours - theirs.loc[curve.index].to_numpy()).max())
            limits = utils.median_survival_times(fit.confidence_interval_).iloc[0]
            ours = found.medians.set_index("group").loc[label, ["median", "low", "high"]]
            differs = ours.fillna(np.inf).to_numpy() != [fit.median_survival_time_, *limits]
            errors["medians or limits that differ"].append(differs.sum())
        p = statistics.multivariate_logrank_test(table[time_name], table[by], table[event]).p_value
        errors["p, relative"].append(abs(found.medians["p"][1] / p - 1))
        print(name, {key: f"{max(own):.2g}" for key, own in errors.items()})


def speed():
    """The CPU time for a study, and for ones with 10 and 100 times as many strains."""
    for strains in (2, 2, 20, 200):
        medians = {f"strain {index}": 18 for index in range(strains)}
        table = lifespan_study(np.random.default_rng(0), medians)
        start = time.process_time()
        undula.survival(table, by="strain", control="strain 0", progress=Silent())
        print(f"{strains} strains, {len(table):,} animals: {time.process_time() - start:.2f} s")


PARTS = {part.__name__: part for part in (error_rates, video, lifelines, speed)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    for chosen in parser.parse_args().parts or PARTS:
        print(f"\n{PARTS[chosen].__doc__}")
        PARTS[chosen]()
