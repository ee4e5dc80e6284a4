"""Which pairs of groups are tested in a network, and how their replicates are shuffled."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from undula.analyses.network.distinguishing import distinguish
from undula.analyses.network.gene_sets import find_group
from undula.analyses.network.replicates import Replicates, by_appearance, order_by_content
from undula.model.errors import UndulaError
from undula.model.wording import some_of
from undula.stats.cleaning import clean
from undula.stats.grouping import means_by
from undula.stats.multiple import ALPHA, benjamini_hochberg

Pair = tuple[int, int]

_MOST_PAIRS = 10
_LEAST_UNITS = 4  # for a covariance of two measurements
_PAIR_COLUMNS = [
    "group_a", "group_b", "measurement_1", "measurement_2", "t2", "p", "q", "n_a", "n_b",
    "shuffled",
]  # fmt: skip


def find_pairs(pairs: Sequence[Sequence[str]], names: list[str], by: str) -> list[Pair]:
    """Return the places among `names` of each pair that was asked for, once."""
    found: dict[frozenset[int], Pair] = {}
    for pair in pairs:
        groups = [] if isinstance(pair, str) else [find_group(str(n), names, by) for n in pair]
        if len(groups) != 2 or groups[0] == groups[1]:
            raise UndulaError(f"{pair!r} is not a pair. Give two different groups.")
        found.setdefault(frozenset(groups), (groups[0], groups[1]))
    return list(found.values())


def usual_pairs(distances: np.ndarray, reference: int) -> tuple[list[Pair], int]:
    """Return the pairs to test when none are named, and from how many they were picked.

    That is all pairs if they are few, and otherwise the groups farthest from the reference.
    """
    others = [int(at) for at in np.argsort(-distances[reference], kind="stable") if at != reference]
    pairs = [(other, reference) for other in others[:_MOST_PAIRS]]
    if len(distances) * len(others) // 2 > _MOST_PAIRS:
        return pairs, len(others)
    pairs += combinations(others, 2)
    return pairs, len(pairs)


def compare_pairs(
    study: Replicates,
    measurements: Sequence[str],
    pairs: Sequence[Pair],
    *,
    family: int,
    shuffles: int,
    seed: int,
) -> tuple[pd.DataFrame, list[pd.DataFrame], list[str]]:
    """Return a row per pair, the replicates of each in its two measurements, and doubts.

    q allows for `family` tests, as if those that were not made had found nothing.
    """
    rows, scatters, too_few = [], [], []
    by_day = f"by {study.design.names['day']}"
    for pair in pairs:
        a, b = (study.names[group] for group in pair)
        own = np.isin(study.groups, pair)
        row = _test_pair(study, pair, shuffles, seed)
        if row is None or row["arrangements"] < 1 / ALPHA:
            too_few.append(f"{a} and {b}")
        if row is None and own.sum() >= _LEAST_UNITS:  # a picture is still of use
            scores, kept = clean(study.values[own])
            is_second = study.groups[own] == pair[1]
            if len(kept):
                chosen = distinguish(scores, is_second, np.empty((0, len(scores)))).columns
                row = {"columns": kept[list(chosen)], "shuffled": "not tested"}
        if row is None:
            continue
        x, y = row["columns"]
        rows.append(
            row
            | {"group_a": a, "group_b": b}
            | {"measurement_1": measurements[x], "measurement_2": measurements[y]}
        )
        scatter = {"group": np.where(study.groups[own] == pair[0], a, b)}
        scatter |= {"replicate": study.titles[own], "x": study.values[own, x]}
        scatters.append(pd.DataFrame(scatter | {"y": study.values[own, y]}))
    table = pd.DataFrame(rows, columns=_PAIR_COLUMNS)
    q = benjamini_hochberg(table["p"].to_numpy(float), untested=family - len(pairs))
    doubts = []
    if too_few:
        doubts.append(f"Too few independent replicates to reach p ≤ {ALPHA}: {some_of(too_few)}.")
    if (table["shuffled"] == by_day).any():
        doubts.append(
            f"Pairs that were seldom or never recorded together were shuffled {by_day}, which can "
            "miss even a plain difference. --block none shuffles replicates, at the risk of taking "
            "the occasion for the group."
        )
    return table.assign(q=q), scatters, doubts


def _test_pair(study: Replicates, pair: Pair, shuffles: int, seed: int) -> dict | None:
    rows = np.flatnonzero(np.isin(study.row_groups, pair))
    arranged = study.design.arrange(rows, study.row_groups[rows] == pair[1])
    if len(arranged.group) < _LEAST_UNITS:
        return None
    values = arranged.means(study.rows)
    order = order_by_content(values, arranged.group)
    is_second, block = arranged.group[order], by_appearance(arranged.block[order])[0]
    scores, kept = clean(values[order])
    scores -= means_by(scores, block)[block]
    varies = scores.std(axis=0) > 1e-9
    if not varies.any():
        return None
    dealt = replace(arranged, group=is_second, block=block).permutations(shuffles, seed=seed)
    found = distinguish(scores[:, varies], is_second, dealt)
    # Exchanging the groups in every block gives the same T², where their sizes allow it.
    mirrored = np.array_equal(2 * np.bincount(block, is_second), np.bincount(block))
    within = f" within each {arranged.block_name}" if block.any() else ""
    return {
        "columns": kept[varies][list(found.columns)],
        "t2": found.t2,
        "p": found.p,
        "n_a": len(is_second) - is_second.sum(),
        "n_b": is_second.sum(),
        "shuffled": f"by {arranged.unit_name}{within}",
        "arrangements": round(np.exp(min(arranged.log_count, 20))) / (1 + mirrored),
    }
