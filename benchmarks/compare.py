"""Whether `undula compare` keeps its error rate, and how much it finds.

python -m benchmarks.compare [errors] [power] [--full] [--only WORDS]
"""

import argparse
import logging
from functools import partial

import numpy as np
import pandas as pd

import undula
from benchmarks.clips import DATA
from benchmarks.design_traps import TRAPS, UNTESTABLE, noise
from undula.study.profiles.source import open_source

TABLES = DATA / "tables"

CONDITIONS = {
    "plain": {},
    "3 against 3": {"sizes": (3, 3)},
    "3 against 3, skewed": {"sizes": (3, 3), "skewed": True},
    "3 against 12": {"sizes": (12, 3)},
    "4 against 4": {"sizes": (4, 4)},
    "6 against 6, skewed": {"sizes": (6, 6), "skewed": True},
    "day effects, unbalanced": {"days": 4, "day_sd": 2, "sizes": (24, 12, 12)},
    "no shared day": {"days": 10, "day_sd": 2, "apart": True, "sizes": (30, 30)},
    "one day of seven shared": {"days": 4, "day_sd": 0.5, "partly": True, "sizes": (16, 16)},
    "the same, large day effects": {"days": 4, "day_sd": 2, "partly": True, "sizes": (16, 16)},
    "the same, plates, skew and gaps": {"days": 4, "day_sd": 1, "partly": True, "sizes": (40, 12),
                                        "skewed": True, "tracks": 3, "plate_sd": 1, "missing": 0.1},
    "4 against 150, skewed": {"sizes": (150, 4, 4), "skewed": True},
    "20 tracks a plate": {"tracks": 20, "plate_sd": 1},
    "the same, plates numbered anew": {"tracks": 20, "plate_sd": 1, "anew": True},
    "animals recorded 3 times": {"repeats": 3, "plate_sd": 1},
    "20% missing": {"missing": 0.2, "sizes": (40, 15, 15)},
    "mostly zeros": {"zeros": True, "sizes": (100, 10, 10)},
    "doses, with a trend test": {"doses": True, "sizes": (12, 12, 12, 12)},
    "all at once": {"days": 3, "day_sd": 2, "sizes": (45, 15, 9), "skewed": True, "tracks": 8,
                    "plate_sd": 1, "missing": 0.1},
}  # fmt: skip


def simulated(
    random, effect=0.0, *, sizes=(12, 12, 12), days=1, day_sd=0, apart=False, tracks=1, repeats=1,
    plate_sd=0, anew=False, skewed=False, zeros=False, missing=0, doses=False, partly=False,
):  # fmt: skip
    """Return a study. Group 1 differs in a tenth of the features, by `effect` SDs of a unit."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    number = np.concatenate([np.arange(size) for size in sizes])
    day = np.array([random.choice(days, size, p=random.dirichlet([3] * days)) for size in sizes],
                   object)  # fmt: skip
    day = group * days + number % days if apart else np.concatenate(day).astype(int)
    if partly:  # each group's first day is the last of the group before
        day = group * (days - 1) + number % days
    copies = tracks * repeats
    unit = np.repeat(np.arange(len(group)), copies)

    values = noise(random, len(unit)) + plate_sd * noise(random, len(group))[unit]
    values += day_sd * noise(random, day.max() + 1)[day[unit]]
    unit_sd = np.sqrt(plate_sd**2 + 1 / copies + apart * day_sd**2)
    values[group[unit] == 1, ::10] += effect * unit_sd
    values = np.exp(values) if skewed else (values - 1).clip(0) if zeros else values
    values[random.random(values.shape) < missing] = np.nan
    labels = {"dose" if doses else "strain": group[unit], "day": day[unit]}
    if tracks > 1:
        labels["plate"] = number[unit] if anew else unit
    if repeats > 1:
        labels["worm"] = number[unit]
    return pd.DataFrame(labels).join(pd.DataFrame(values).add_prefix("f"))


def compared(table, **options):
    return undula.compare(table, by=table.columns[0], control="0", jobs=1, **options)


def any_hit(found):
    """Return whether any feature is significant, and whether any whole profile is."""
    tested = [name for name in found.tables if name != "hits"]
    in_features = any((found.table(name)["q"] < 0.05).any() for name in tested)
    return in_features, (found.hits["overall_q"] < 0.05).any()


def real_splits():
    """Yield ways to split the real replicates of one strain at random."""
    for file, strain, sizes in [
        ("three_strains.csv", "N2", (17, 17)),
        ("three_strains.csv", "N2", (29, 5)),
        ("three_strains.csv", "N2", (3, 3)),
        ("three_strains.csv", "N2", (12, 3)),
        ("three_strains.csv", "CB4856", (15, 14)),
        ("three_strains.csv", "CB4856", (3, 3)),
        ("wild_isolates.csv", "N2", (5, 5)),
        ("wild_isolates.csv", "N2", (3, 3)),
    ]:
        if (TABLES / file).exists():
            profiles = open_source(TABLES / file, writes=False).profiles
            values = profiles.values[profiles.labels["strain"] == strain].reset_index(drop=True)

            def split(random, effect=0, values=values, sizes=sizes):
                drawn = values.sample(sum(sizes), random_state=random, ignore_index=True)
                return pd.DataFrame({"strain": np.repeat([0, 1], sizes)}).join(drawn)

            yield f"real {strain} of {file}, {sizes[1]} against {sizes[0]}", split


SIMULATED = {name: partial(simulated, **own) for name, own in CONDITIONS.items()} | TRAPS


def outcomes(make, effect, studies, **options):
    """Yield the comparison of each study; None where Undula stops to ask about the design."""
    random = np.random.default_rng(effect)
    for _ in range(studies):
        try:
            yield compared(make(random, effect), **options)
        except undula.UndulaError:
            yield None


def errors(makers, studies):
    print(f"Share of {studies} studies without a true effect that have any hit")
    print(f"(5% is the aim; sampling error {100 * (0.05 * 0.95 / studies) ** 0.5:.1f} points)")
    print(f"{'':52}features  whole profile  stopped")
    for name, make in makers.items():
        found = [(*any_hit(each), 0) if each else (0, 0, 1) for each in outcomes(make, 0, studies)]
        print("{:52}{:8.1%}{:15.1%}{:9.0%}".format(name, *np.mean(found, axis=0)), flush=True)


def found_share(found):
    """Return the share of the planted effects that are hits, and of the hits that are false."""
    table = found.tests
    planted = (table["group"] == "1") & table["feature"].str.fullmatch(r"f\d?0")
    hit = table["q"] < 0.05
    return hit[planted].mean(), hit[~planted].sum() / max(hit.sum(), 1)


def power(makers, studies):
    effects = (1, 2, 3, 8)
    print(f"\nShare of planted effects found (and false discovery rate), {studies} studies")
    print(f"{'':42}" + "".join(f"{f'{effect} SD':>15}" for effect in effects))
    for name, make in makers.items():
        cells = []
        for effect in effects:
            every = outcomes(make, effect, studies, trend="none")
            shares = [found_share(each) if each else (0, 0) for each in every]
            cells.append("{:.0%} ({:.1%})".format(*np.mean(shares, axis=0)))
        print(f"{name:42}" + "".join(f"{cell:>15}" for cell in cells), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["errors", "power"])
    parser.add_argument("--full", action="store_true", help="more studies")
    parser.add_argument("--only", default="", help="the conditions whose names have these words")
    arguments = parser.parse_args()
    logging.getLogger("undula").setLevel(logging.ERROR)

    def chosen(makers):
        return {name: make for name, make in makers.items() if arguments.only in name}

    if "errors" in arguments.parts:
        errors(chosen(SIMULATED | dict(real_splits())), 400 if arguments.full else 60)
    if "power" in arguments.parts:
        testable = {name: make for name, make in SIMULATED.items() if name not in UNTESTABLE}
        power(chosen(testable), 30 if arguments.full else 5)
