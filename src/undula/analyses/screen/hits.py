"""Scores of wells against the controls on their plate, and the groups ranked by them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from undula.analyses.compare.differences import Differences
from undula.analyses.screen.wells import Wells
from undula.stats.grouping import means_by


@dataclass(frozen=True, eq=False)
class Scores:
    """The wells of each contrast, and their z-scores.

    Attributes
    ----------
    wells, controls
        For each contrast, the good wells of the group and of its control.
    z
        (wells, features): the distance from the mean of the plate's controls, in their standard
        deviations. It is NaN for a bad well, and on a plate without controls.
    """

    wells: list[np.ndarray]
    controls: list[np.ndarray]
    z: np.ndarray


def score_wells(wells: Wells, differences: Differences) -> Scores:
    """Score each group's wells against its own control, and the control's against themselves."""
    z = np.full(wells.values.shape, np.nan)
    own_wells, own_controls, shared = [], [], {}
    for contrast in differences.contrasts:
        # Thousands of groups share a control, which is summarised once.
        key = contrast.control_rows.tobytes()
        if key not in shared:
            controls = wells.wells_of(contrast.control_rows)
            means, spread = _control_statistics(wells, controls)
            z[controls] = (wells.values[controls] - means[wells.plates[controls]]) / spread
            shared[key] = controls, means, spread
        controls, means, spread = shared[key]
        group = wells.wells_of(contrast.rows)
        z[group] = (wells.values[group] - means[wells.plates[group]]) / spread
        own_wells.append(group)
        own_controls.append(controls)
    return Scores(own_wells, own_controls, z)


def _control_statistics(wells: Wells, controls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the controls' mean on each plate, and their standard deviation within plates.

    That is pooled over the plates, since one plate has too few controls to estimate it.
    """
    values = pd.DataFrame(wells.values[controls])
    by_plate = values.groupby(wells.plates[controls])
    squares = ((values - by_plate.transform("mean")) ** 2).sum()
    degrees = (by_plate.count() - 1).clip(lower=0).sum()
    spread = np.sqrt(squares / degrees.where(degrees > 0))
    # Equal values can differ from their mean by rounding.
    spread = spread.where(spread > 1e-9 * values.abs().max())
    return by_plate.mean().reindex(range(wells.plates.max() + 1)).to_numpy(), spread.to_numpy()


def hit_tables(
    wells: Wells, differences: Differences, scores: Scores
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the ranked groups, indexed by their contrast, and a row per group and feature."""
    contrasts, features = differences.contrasts, [each.name for each in wells.measures]
    z = np.full(differences.p.shape, np.nan)
    for index, own in enumerate(scores.wells):
        if len(own):
            z[index] = means_by(scores.z[own], np.zeros(len(own), int))[0]
    groups = pd.DataFrame(
        {
            "group": [contrast.group for contrast in contrasts],
            "within": [contrast.within for contrast in contrasts],
        }
    )
    measures = ("difference", "difference_low", "difference_high")
    tests = groups.loc[groups.index.repeat(len(features))].assign(
        feature=features * len(contrasts),
        z=z.ravel(),
        **{name: differences.measure(name).ravel() for name in measures},
        p=differences.p.ravel(),
        q=differences.q.ravel(),
        test=differences.tests.ravel(),
    )

    # A group that differs is known by its strongest significant feature.
    is_candidate = differences.hits | ~differences.differs[:, None]
    strength = np.where(is_candidate, np.nan_to_num(abs(z), nan=-1), -2)
    strongest = np.arange(len(contrasts)) * len(features) + strength.argmax(axis=1)
    hits = tests.iloc[strongest].drop(columns=["p", "test"])
    hits.insert(2, "differs", differences.differs)
    hits.insert(3, "group_q", differences.group_q)
    hits["significant_features"] = differences.hits.sum(axis=1)
    hits["wells"] = [len(own) for own in scores.wells]
    hits["plates"] = [len(np.unique(wells.plates[own])) for own in scores.wells]
    hits = hits.iloc[np.lexsort((-strength.max(axis=1), ~differences.differs))]
    hits.insert(0, "rank", np.arange(len(hits)) + 1)
    return hits, tests.reset_index(drop=True)
