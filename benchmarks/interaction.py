"""Whether the test of strain by treatment keeps its error rate, and its intervals their coverage.

python -m benchmarks.interaction [--studies 400] [--only WORDS]
"""

import argparse
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from undula.stats.design_reading import read_design
from undula.stats.grouping import codes
from undula.stats.interaction import Interaction, arrange_cells, fit_interaction
from undula.stats.multiple import ALPHA, benjamini_hochberg

FEATURES = 10


@dataclass(frozen=True)
class Layout:
    """How a study of two strains and two treatments is recorded.

    Attributes
    ----------
    plates
        Each day's plates of N2 with DMSO, N2 with the drug, unc with DMSO and unc with the drug.
    spread
        The standard deviation of each of those groups, relative to the usual one.
    shares
        What the groups on one plate have in common: "" if it holds one group, or else "strain",
        "treatment" or "nothing". "worm" is a strain's animal, recorded under both treatments.
    lost
        The fractions of the plates, and of the remaining values, that are missing.
    """

    days: int = 3
    plates: tuple[int, ...] = (2, 2, 2, 2)
    worms: int = 8
    spread: tuple[float, ...] = (1, 1, 1, 1)
    shares: str = ""
    is_numbered_anew: bool = False
    is_proportional: bool = False
    lost: tuple[float, float] = (0, 0)


LAYOUTS = {
    "2 plates of each group on 3 days": Layout(),
    "3 plates of each group on 1 day": Layout(days=1, plates=(3, 3, 3, 3)),
    "plates numbered anew in each group": Layout(is_numbered_anew=True),
    "lost plates and missing values": Layout(days=4, lost=(0.2, 0.1), worms=1),
    "many controls, and a variable group": Layout(plates=(6, 2, 2, 2), spread=(1, 1, 1, 3)),
    "both treatments on each plate": Layout(shares="strain"),
    "both strains on each plate": Layout(shares="treatment"),
    "all four groups on each plate": Layout(shares="nothing", worms=3),
    "each animal under both treatments": Layout(shares="worm", worms=1, plates=(3, 3, 3, 3)),
    "proportional effects": Layout(is_proportional=True),
}


def simulated(random: np.random.Generator, layout: Layout) -> pd.DataFrame:
    """Return a row per worm. Strain, drug, plates and days have effects, which do not interact."""
    rows = []
    for day, cell in product(range(layout.days), range(4)):
        strain, treatment = divmod(cell, 2)
        shared = {"": cell, "treatment": treatment, "nothing": 0}.get(layout.shares, strain)
        for number in range(layout.plates[cell]):
            if random.random() >= layout.lost[0]:
                rows += [(day, cell, number, f"{day}-{shared}-{number}")] * layout.worms
    day, cell, number, plate = map(np.array, zip(*rows, strict=True))

    def offsets(*labels: np.ndarray) -> np.ndarray:
        code = codes(*labels)
        return random.normal(size=(code.max() + 1, FEATURES))[code]

    noise = random.normal(size=(len(rows), FEATURES)) + offsets(plate)
    if layout.shares in ("strain", "treatment", "nothing"):
        noise += 0.5 * offsets(plate, cell)  # each plate has its own response
    means = np.array([0, -6, -7, -13])[cell, None]
    values = means + np.take(layout.spread, cell)[:, None] * noise + 2 * offsets(day)
    values = 200 * np.exp(values / 10) if layout.is_proportional else 50 + values
    values[random.random(values.shape) < layout.lost[1]] = np.nan
    labels = {
        "strain": np.take(["N2", "unc"], cell // 2),
        "treatment": np.take(["DMSO", "drug"], cell % 2),
        "day": day,
        "worm" if layout.shares == "worm" else "plate": number
        if layout.is_numbered_anew
        else plate,
    }
    return pd.DataFrame(labels).join(pd.DataFrame(values).add_prefix("f"))


def fitted(table: pd.DataFrame, layout: Layout, interaction: float) -> list[Interaction]:
    """Fit a study as `undula.compare` does, and again after planting an interaction in it."""
    labels = {name: own.to_numpy(str) for name, own in table.iloc[:, :-FEATURES].items()}
    values = table.iloc[:, -FEATURES:].to_numpy()
    cells = 2 * (labels["strain"] == "unc") + (labels["treatment"] == "drug")
    design = read_design(labels, "strain", values)
    arranged = arrange_cells(design, np.arange(len(cells)), cells, labels.get("plate"))
    shift = interaction * (cells == 3)[:, None]
    planted = values * np.exp(shift / 10) if layout.is_proportional else values + shift
    return [fit_interaction(each, arranged) for each in (values, planted)]


def score(layout: Layout, studies: int, *, interaction: float = 4) -> dict[str, float]:
    """Return the coverage and power with an interaction, and the studies with a hit without one.

    `interaction` is in standard deviations of a worm.
    """
    random, found = np.random.default_rng(0), []
    scale = "ratio" if layout.is_proportional else "difference"
    truth = np.exp(interaction / 10) if layout.is_proportional else interaction
    for _ in range(studies):
        null, planted = fitted(simulated(random, layout), layout, interaction)
        hits = {
            name: benjamini_hochberg(getattr(null, name).p) < ALPHA
            for name in ("difference", "ratio")
        }
        _, low, high, p = getattr(planted, scale)
        found.append(
            {
                "coverage": ((low <= truth) & (truth <= high))[~np.isnan(low)].mean(),
                "false hit": hits[scale].any(),
                "on both scales": (hits["difference"] & hits["ratio"]).any(),
                "power": (benjamini_hochberg(p) < ALPHA).mean(),
            }
        )
    return pd.DataFrame(found).mean().to_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    for name, layout in LAYOUTS.items():
        if arguments.only in name:
            scores = score(layout, arguments.studies)
            print(
                f"{name:38}", *(f"{key} {value:.1%} " for key, value in scores.items()), flush=True
            )


if __name__ == "__main__":
    main()
