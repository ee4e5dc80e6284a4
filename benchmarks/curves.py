"""Whether the intervals and tests of `undula curve` keep their error rates, and how fast it is.

python -m benchmarks.curves [errors] [video] [real] [speed] [--studies N] [--seed N] [--only WORDS]
"""

import argparse
import logging
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import undula
from benchmarks.clips import DATA
from undula.analyses.curve.fitted import MIDPOINTS, PARAMETERS
from undula.simulate import PARALYSED, STEADY, Rig, simulate
from undula.stats.multiple import benjamini_hochberg

DOSES = (0, 0.1, 0.3, 1, 3, 10, 30, 100)
MINUTES = tuple(range(0, 121, 15))
SHAPES = {
    "log-logistic": lambda x, half, slope: 1 - 1 / (1 + (x / half) ** slope),
    "logistic": lambda x, half, slope: 1 / (1 + np.exp(slope * (1 - x / half))),
    "Weibull": lambda x, half, slope: 1 - 0.5 ** ((x / half) ** slope),
    # The distribution of a sum of two exponential waits, which is none of Undula's models.
    "gamma": lambda x, half, slope: 1 - (1 + 1.6783 * x / half) * np.exp(-1.6783 * x / half),
}


@dataclass(frozen=True)
class Assay:
    """A simulated design.

    `shift`, `scale` and `midpoint` are the standard deviations of the effects of a day and of a
    plate: added to the level, relative to it, and on the logarithm of the midpoint. With `worms`,
    the response is the fraction of that many. `layout` is "series" if a plate has one group at
    every x, "single" if it has one group and one x, and "wells" if it has everything.
    """

    over: str
    x: tuple[float, ...]
    half: float
    slope: float = 1.0
    shape: str = "log-logistic"
    start: float = 200
    end: float = 30
    days: int = 3
    plates: int = 2
    layout: str = "series"
    wells: int = 1
    shift: tuple[float, float] = (0, 0)
    scale: tuple[float, float] = (0, 0)
    midpoint: tuple[float, float] = (0, 0)
    noise: float = 10
    worms: int = 0
    missing: float = 0

    def mean(self, x, half=None):
        """Return the response of a plate without effects."""
        x = np.asarray(x, float) - (self.over == "stimulus")
        progress = SHAPES[self.shape](x, self.half if half is None else half, self.slope)
        return self.start + (self.end - self.start) * progress

    def truth(self, half):
        """Return the planted parameters. Levels at a given x are means over plates and days."""
        spread = np.hypot(*self.midpoint) * np.polynomial.hermite_e.hermegauss(15)[0]
        weights = np.polynomial.hermite_e.hermegauss(15)[1]
        initial, final = (
            np.average(self.mean(x, half * np.exp(spread)), weights=weights)
            for x in (self.x[0], self.x[-1])
        )
        levels = {"initial": initial, "final": final, "half_time": half, "rate": np.log(2) / half}
        plateaus = {"top": max(self.start, self.end), "bottom": min(self.start, self.end)}
        return levels | plateaus | {"ec50": half, "hill": self.slope}


_DOSE = Assay("dose", DOSES, 3, 1.3, shift=(10, 6))
_PARALYSIS = Assay("time", MINUTES, 50, 4, start=0, end=1, worms=20, midpoint=(0.12, 0.08))
_SPEED = Assay("time", MINUTES, 25, 1, "Weibull", scale=(0.1, 0.07))
_TAPS = Assay("stimulus", tuple(range(1, 31)), 4, 1, "Weibull", 1.0, 0.25, noise=0.08)
ASSAYS = {
    "dose, levels shifted": _DOSE,
    "dose, levels scaled, 4 days": replace(_DOSE, shift=(0, 0), scale=(0.15, 0.08), days=4),
    "dose, EC50 shifted": replace(_DOSE, midpoint=(0.25, 0.15)),
    "dose, 2 days": replace(_DOSE, midpoint=(0.2, 0.1), days=2, plates=3),
    "dose, one day, rising": replace(
        _DOSE, start=20, end=90, days=1, plates=5, shift=(0, 4), noise=5
    ),
    "dose, a plate per dose": replace(_DOSE, layout="single", midpoint=(0.2, 0), missing=0.1),
    "dose, multi-well plates": replace(
        _DOSE, layout="wells", wells=3, plates=1, days=4, midpoint=(0.2, 0.1), noise=20
    ),
    "time, paralysis": _PARALYSIS,
    "time, paralysis at 5 times, one day": replace(
        _PARALYSIS, x=MINUTES[::2], shape="logistic", slope=5, days=1, plates=4, midpoint=(0, 0.1)
    ),
    "time, paralysis, Weibull, 4 days": replace(_PARALYSIS, shape="Weibull", slope=2.5, days=4),
    "time, speed, exponential": _SPEED,
    "time, speed, gamma, gaps": replace(
        _SPEED, shape="gamma", half=30, midpoint=(0.12, 0.1), plates=3, missing=0.1
    ),
    "time, speed, logistic, shifted": replace(
        _SPEED, shape="logistic", half=50, slope=5, scale=(0, 0), shift=(10, 8), plates=1, days=5
    ),
    "stimulus, levels scaled": replace(_TAPS, scale=(0.12, 0.08)),
    "stimulus, rate shifted, 4 days": replace(
        _TAPS, midpoint=(0.2, 0.15), shift=(0.04, 0.03), days=4
    ),
    "stimulus, 10 taps, chance, one day": replace(
        _TAPS,
        x=tuple(range(1, 11)),
        half=2,
        start=0.85,
        worms=30,
        days=1,
        plates=6,
        shift=(0, 0.04),
    ),
}


def simulated(assay, random, halves):
    """Return a table of a study. `halves` has the planted midpoint of each strain."""
    spreads = np.array([assay.shift, assay.scale, assay.midpoint]).T
    levels = {"day": range(assay.days), "strain": halves, "number": range(assay.plates)}
    levels |= {assay.over: assay.x, "repeat": range(assay.wells)}
    table = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    own = {"series": ["strain"], "single": ["strain", assay.over], "wells": []}[assay.layout]
    plate = table.groupby(["day", "number", *own]).ngroup()
    effects = random.normal(0, spreads[0], (assay.days, 3))[table["day"]]
    effects += random.normal(0, spreads[1], (plate.max() + 1, 3))[plate]
    half = table["strain"].map(halves).to_numpy() * np.exp(effects[:, 2])
    y = assay.mean(table[assay.over], half) * (1 + effects[:, 1]) + effects[:, 0]
    if assay.worms:
        table["fraction"] = random.binomial(assay.worms, y.clip(0, 1)) / assay.worms
    else:
        table["response"] = y + random.normal(0, assay.noise, len(y))
    table["plate"] = "p" + plate.astype(str)
    if assay.layout == "wells":
        table["well"] = "w" + table.groupby("plate").cumcount().astype(str)
    return table.drop(columns=["number", "repeat"])[random.random(len(y)) >= assay.missing]


def fitted(assay, table):
    """Return the result for a simulated table."""
    feature = "fraction" if assay.worms else "response"
    return undula.curve(table, over=assay.over, by="strain", control="N2", feature=feature)


def error_rates(assay, studies, seed=0):
    """Return the coverage of each parameter and of the ratio, the false hits and the power.

    Each study has a strain whose midpoint is 1.5 times the control's, and one that is like the
    control. The tests of the latter are corrected by themselves, as in a study without any effect.
    """
    random, found = np.random.default_rng(seed), defaultdict(list)
    halves = {"N2": assay.half, "same": assay.half, "later": 1.5 * assay.half}
    truth = assay.truth(assay.half)
    for _ in range(studies):
        result = fitted(assay, simulated(assay, random, halves))
        rows = {
            (row.group, row.parameter): row
            for table in (result.parameters, result.changes)
            for row in table.itertuples()
        }
        p = [row.p for (group, _), row in rows.items() if group == "same"]
        found["false hits"].append((benjamini_hochberg(np.array(p)) < 0.05).any())
        for name in PARAMETERS[assay.over]:
            row = rows["N2", name]
            if np.isfinite(row.estimate + row.low):
                found[name].append(row.low <= truth[name] <= row.high)
        row = rows["later", MIDPOINTS[assay.over]]
        found["power"].append(row.q < 0.05)
        if np.isfinite(row.ratio + row.ratio_low):
            ratio = 1 / 1.5 if assay.over == "stimulus" else 1.5
            found["ratio"].append(row.ratio_low <= ratio <= row.ratio_high)
    return {name: (np.mean(hits), len(hits)) for name, hits in found.items()}


def errors(arguments):
    """Print the rates of each design. A count in brackets is of the studies with an estimate."""
    for words in arguments.only:
        for name, assay in ((name, own) for name, own in ASSAYS.items() if words in name):
            rates = error_rates(assay, arguments.studies, arguments.seed)
            cells = [
                f"{key} {rate:.1%}" + (f" ({count})" if count < arguments.studies else "")
                for key, (rate, count) in sorted(rates.items())
            ]
            print(f"{name}: {', '.join(cells)}", flush=True)


def video(arguments):
    """Print the EC50 and the half-time from tiny simulated videos, over those planted."""
    rig, random = Rig(size_px=(240, 200), um_per_px=24, fps=10), np.random.default_rng(0)
    assays = {
        "ec50": (Assay("dose", (0, 0.3, 1, 3, 10, 30), 2, 1.5, start=1, end=0.15), "speed_50th"),
        "half_time": (Assay("time", (0, 20, 40, 60, 80, 120), 50, 4, start=1, end=0), "speed_50th"),
    }
    for parameter, (assay, feature) in assays.items():
        with TemporaryDirectory() as scratch:
            rows, halves = [], {"N2": assay.half, "mutant": 1.5 * assay.half}
            for strain, half in halves.items():
                for plate, x in ((plate, x) for plate in range(3) for x in assay.x):
                    pace = float(assay.mean(x, half))
                    worm = replace(STEADY, frequency_hz=STEADY.frequency_hz * pace)
                    seed, path = int(random.integers(2**31)), Path(scratch, f"{len(rows)}.mp4")
                    scene = simulate(
                        worm if pace > 0.02 else PARALYSED, rig, worms=2, duration_s=4, seed=seed
                    )
                    undula.save_simulation(scene, path)
                    rows.append((path.name, strain, f"{strain}_{plate}", x))
            sheet = Path(scratch, "sheet.csv")
            pd.DataFrame(rows, columns=["file", "strain", "plate", assay.over]).to_csv(
                sheet, index=False
            )
            results = undula.run((), Path(scratch, "results"), sheet=sheet, um_per_px=24, jobs=1)
            table = undula.curve(results, over=assay.over, by="strain", feature=feature).parameters
        found = table[table["parameter"] == parameter].set_index("group")["estimate"]
        print(parameter, "over the planted one:", (found / pd.Series(halves)).round(3).to_dict())


def real(arguments):
    """Print the agreement with observed habituation, and with published AC50s."""
    path = DATA / "tables/tap_habituation.csv"
    means = (
        pd.read_csv(path).groupby(["strain", "stimulus"])["reversal_distance_mm"].mean().unstack()
    )
    observed = {"initial": means[1], "final": means.iloc[:, -5:].mean(axis=1)}
    with TemporaryDirectory() as scratch:
        table = undula.curve(path, scratch, over="stimulus", by="strain", control="N2").parameters
    for name, own in observed.items():
        found = table[table["parameter"] == name].set_index("group")["estimate"]
        print(f"{name} over the observed mean:", (found / own).round(3).to_dict())

    path = DATA / "tables/dose_response.xlsx"
    with TemporaryDirectory() as scratch:
        table = undula.curve(path, scratch, over="dose", by="Name").parameters
    ours = table[table["parameter"] == "ec50"].set_index("group")
    published = pd.read_excel(path, header=1, engine="calamine")
    published = published.set_index(published["Name"].str.split().str.join(" "))
    theirs = pd.to_numeric(published["C.elegans AC50 (Hill function)"], errors="coerce")
    both = ours.join(theirs.rename("theirs"))
    is_inside, has_estimate = both["theirs"].between(0.5, 200), both["estimate"].notna()
    shared = both[is_inside & has_estimate]
    fold = np.exp(abs(np.log(shared["estimate"] / shared["theirs"])))
    bounded = both[is_inside & ~has_estimate & both[["low", "high"]].notna().any(axis=1)]
    is_wrong = (bounded["theirs"] < bounded["low"]) | (bounded["theirs"] > bounded["high"])
    print(
        f"{len(both)} chemicals, {is_inside.sum()} with an AC50 in the tested range. {len(shared)} "
        f"get an EC50: median fold difference {fold.median():.2f}, {(fold < 2).mean():.0%} within "
        f"twofold, Spearman {shared['estimate'].corr(shared['theirs'], method='spearman'):.2f}. "
        f"{len(bounded)} get a bound, of which {(~is_wrong).sum()} hold the AC50. Of "
        f"{(~is_inside).sum()} others, {(has_estimate & ~is_inside).sum()} get an EC50."
    )


def speed(arguments):
    """Print the CPU time of 100 and 1,000 curves with their intervals and tests."""
    names = ("dose, levels shifted", "time, paralysis", "stimulus, levels scaled")
    for name in (name for name in names if any(words in name for words in arguments.only)):
        for count in (100, 1000):
            assay = ASSAYS[name]
            halves = {"N2": assay.half} | {f"s{index}": assay.half for index in range(count - 1)}
            table = simulated(assay, np.random.default_rng(0), halves)
            start = time.process_time()
            fitted(assay, table)
            print(
                f"{count} curves over {assay.over}: {time.process_time() - start:.1f} s", flush=True
            )


def main():
    """Run the parts that are named, or all."""
    parts = {part.__name__: part for part in (errors, video, real, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", default=[""])
    arguments = parser.parse_args()
    logging.getLogger("undula").setLevel(logging.ERROR)
    for name in arguments.parts or parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
