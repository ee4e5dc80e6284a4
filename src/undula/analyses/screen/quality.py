"""Whether a screen can be trusted: edge effects, and how well its controls separate."""

import numpy as np
import pandas as pd

from undula.analyses.screen.wells import Wells
from undula.stats.design import Arrangement
from undula.stats.feature_tests import MEASURES, FeatureTester
from undula.stats.grouping import codes, varies_within
from undula.stats.multiple import benjamini_hochberg

MIN_CONTROL_WELLS = 3
"""Of each control on a plate, for Z′ and SSMD."""

MIN_LIBRARY_WELLS = 24
"""With so many groups of one well on a plate, most are taken to be inactive."""


def edge_effects(wells: Wells) -> pd.DataFrame:
    """Test the outer ring against the inner wells: a row per phase and feature, if any can be.

    Only wells of one plate with the same contents are compared, so that a control or a high dose
    in an outer column is no edge effect. The single wells of a library count as the same.
    """
    labels, (rows, columns) = wells.labels, wells.shape
    is_edge = (labels["row"].isin([0, rows - 1]) | labels["column"].isin([0, columns - 1])).values
    contents = codes(wells.plates, pd.factorize(labels["contents"])[0])
    is_single = np.bincount(contents)[contents] == 1
    is_library = (
        is_single & (np.bincount(wells.plates, is_single) >= MIN_LIBRARY_WELLS)[wells.plates]
    )
    alike = codes(wells.plates, np.where(is_library, 0, contents + 1))

    tester, parts = FeatureTester(np.ascontiguousarray(wells.values)), []
    for phase in labels["phase"].unique():
        used = np.flatnonzero(wells.is_good & (labels["phase"] == phase))
        used = used[varies_within(alike[used], is_edge[used])]
        if not len(used):
            continue
        side, block = is_edge[used].astype(int), codes(alike[used])
        (tested,) = tester([Arrangement(used, np.arange(len(used)), side, block, "well", "plate")])
        measures = dict(zip(MEASURES, tested.measures, strict=True))
        part = {
            "phase": phase,
            "feature": [measure.name for measure in wells.measures],
            "edge_wells": tested.counts[0],
            "inner_wells": tested.counts[1],
            "inner_mean": measures["control_mean"],
            **{
                name: measures[name] for name in ("difference", "difference_low", "difference_high")
            },
            "effect": measures["effect"],
            "test": np.where(np.isnan(tested.p), "", tested.tests),
            "p": tested.p,
        }
        parts.append(pd.DataFrame(part))
    if not parts:
        return pd.DataFrame()
    table = pd.concat(parts, ignore_index=True)
    return table.assign(q=benjamini_hochberg(table["p"].to_numpy()))


def separation(wells: Wells, positive: np.ndarray, negative: np.ndarray) -> pd.DataFrame:
    """Return Z′ and SSMD between two sets of wells, for each plate, phase and feature."""
    features = pd.Index([measure.name for measure in wells.measures], name="feature")

    def statistics(own: np.ndarray, side: str) -> pd.DataFrame:
        index = pd.MultiIndex.from_frame(wells.labels[["plate", "phase"]].iloc[own])
        values = pd.DataFrame(wells.values[own], index, features).melt(ignore_index=False)
        by_plate = values.groupby(["plate", "phase", "feature"], sort=False)["value"]
        found = by_plate.agg(wells="count", mean="mean", sd="std")
        return found[found["wells"] >= MIN_CONTROL_WELLS].add_prefix(f"{side}_").reset_index()

    table = statistics(positive, "positive").merge(statistics(negative, "negative"))
    difference = table["positive_mean"] - table["negative_mean"]
    spreads = table["positive_sd"], table["negative_sd"]
    table.insert(3, "z_prime", 1 - 3 * (spreads[0] + spreads[1]) / difference.abs())
    table.insert(4, "ssmd", difference / np.hypot(*spreads))
    # Without any spread, as of a count that is always 0 or always 1, neither has a meaning.
    table.loc[np.hypot(*spreads) == 0, ["z_prime", "ssmd"]] = np.nan
    return table.replace([np.inf, -np.inf], np.nan)
