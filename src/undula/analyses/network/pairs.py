"""The two measurements that best distinguish a pair of groups, and their permutation test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from undula.analyses.network.gene_sets import groups_of_gene
from undula.analyses.network.options import NetworkMethodOptions
from undula.analyses.network.replicates import Replicates, order_by_content
from undula.model.errors import UndulaError
from undula.model.wording import nearest, some_of
from undula.stats.cleaning import clean
from undula.stats.grouping import means_by
from undula.stats.multiple import ALPHA, benjamini_hochberg
from undula.stats.networks.mrmr import first_best

Pair = tuple[int, int]

_MAX_PAIRS = 10
_MIN_UNITS = 4  # for a covariance of two measurements
_BATCH_VALUES = 50_000
_RIDGE = 1e-9  # for measurements that are constant within both groups


def find_pairs(pairs: Sequence[Sequence[str]], names: list[str], by: str) -> list[Pair]:
    """Return the indices among `names` of each pair that was asked for, once."""
    found: dict[frozenset[int], Pair] = {}
    for pair in pairs:
        groups = [] if isinstance(pair, str) else [_group(str(name), names, by) for name in pair]
        if len(groups) != 2 or groups[0] == groups[1]:
            raise UndulaError(f"{pair!r} is not a pair. Give two different groups.")
        found.setdefault(frozenset(groups), (groups[0], groups[1]))
    return list(found.values())


def _group(name: str, names: list[str], by: str) -> int:
    found = groups_of_gene(name, names)
    if len(found) > 1:
        choices = some_of(sorted(names[index] for index in found))
        raise UndulaError(f"{name!r} could be any of {choices}. Give one in full.")
    if not found:
        raise UndulaError(f"`{by}` has no group {name!r}. The nearest are {nearest(name, names)}.")
    return found[0]


def default_pairs(distances: np.ndarray, reference: int) -> tuple[list[Pair], int]:
    """Return the pairs to test when none are named, and from how many they were picked.

    That is all pairs if they are few, and otherwise the groups farthest from the reference.
    """
    farthest_first = np.argsort(-distances[reference], kind="stable").tolist()
    others = [group for group in farthest_first if group != reference]
    pairs = [(other, reference) for other in others[:_MAX_PAIRS]]
    if len(distances) * len(others) // 2 > _MAX_PAIRS:
        return pairs, len(others)
    pairs += combinations(others, 2)
    return pairs, len(pairs)


def compare_pairs(
    study: Replicates,
    pairs: Sequence[Pair],
    family: int,
    options: NetworkMethodOptions,
    warn: Callable[[str], None],
) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """Return a row per pair, and the replicates of each pair in its two measurements.

    q is corrected for `family` tests, as if those that were not made had found nothing.
    """
    rows, scatters, too_few = [], [], []
    measurements = list(study.measurements)
    for pair in pairs:
        a, b = (study.names[group] for group in pair)
        in_pair = np.isin(study.groups, pair)
        values, is_second = study.values[in_pair], study.groups[in_pair] == pair[1]
        test = _test_pair(study, pair, options.shuffles, options.seed)
        if test is None or test["arrangements"] < 1 / ALPHA:
            too_few.append(f"{a} and {b}")
        test = test or _untested(values, is_second)
        if test is None:
            continue
        x, y = test["columns"]
        names = {"measurement_1": measurements[x], "measurement_2": measurements[y]}
        rows.append({"group_a": a, "group_b": b} | names | test)
        labels = {"group": np.where(is_second, b, a), "replicate": study.titles[in_pair]}
        scatters.append(pd.DataFrame(labels).assign(x=values[:, x], y=values[:, y]))
    columns = ["group_a", "group_b", "measurement_1", "measurement_2"]
    table = pd.DataFrame(rows, columns=[*columns, "t2", "p", "q", "n_a", "n_b", "shuffled"])
    table["q"] = benjamini_hochberg(table["p"].to_numpy(float), untested=family - len(pairs))
    if too_few:
        warn(f"Too few independent replicates to reach p ≤ {ALPHA}: {some_of(too_few)}.")
    day = study.design.names["day"]
    if (table["shuffled"] == f"by {day}").any():
        warn(
            f"Pairs that were seldom or never recorded together were shuffled by {day}, which can "
            "miss even a large difference. --block none shuffles replicates instead, but may "
            f"mistake an effect of the {day} for one of the group."
        )
    return table, scatters


def _test_pair(study: Replicates, pair: Pair, shuffles: int, seed: int) -> dict[str, Any] | None:
    rows = np.flatnonzero(np.isin(study.row_groups, pair))
    arranged = study.design.arrange(rows, study.row_groups[rows] == pair[1])
    if len(arranged.group) < _MIN_UNITS:
        return None
    values = arranged.means(study.row_values)
    order = order_by_content(values, arranged.group)
    is_second, block = arranged.group[order], pd.factorize(arranged.block[order])[0]
    scores, kept = clean(values[order])
    scores -= means_by(scores, block)[block]
    varies = scores.std(axis=0) > 1e-9
    if not varies.any():
        return None
    permutations = replace(arranged, group=is_second, block=block).permutations(shuffles, seed=seed)
    found = distinguish(scores[:, varies], is_second, permutations)
    # Exchanging the groups in every block gives the same T², where their sizes allow it.
    is_symmetric = np.array_equal(2 * np.bincount(block, is_second), np.bincount(block))
    within = f" within each {arranged.block_name}" if block.any() and arranged.block_name else ""
    return {
        "columns": kept[varies][list(found.columns)],
        "t2": found.t2,
        "p": found.p,
        "n_a": len(is_second) - is_second.sum(),
        "n_b": is_second.sum(),
        "shuffled": f"by {arranged.unit_name}{within}",
        "arrangements": round(np.exp(min(arranged.log_count, 20))) / (2 if is_symmetric else 1),
    }


def _untested(values: np.ndarray, is_second: np.ndarray) -> dict[str, Any] | None:
    """Choose two measurements for a pair that cannot be tested, so that it can still be drawn."""
    scores, kept = clean(values)
    if len(values) < _MIN_UNITS or not len(kept):
        return None
    chosen = distinguish(scores, is_second, np.empty((0, len(scores)))).columns
    return {"columns": kept[list(chosen)], "shuffled": "not tested"}


@dataclass(frozen=True)
class Distinction:
    """Two columns, their Hotelling T², and its p from shuffles that each repeat the choice."""

    columns: tuple[int, int]
    t2: float
    p: float


def distinguish(values: np.ndarray, is_second: np.ndarray, shuffles: np.ndarray) -> Distinction:
    """Choose two measurements and test them, choosing again inside every shuffle.

    The first holds the most information about the group. The second adds the most to that,
    given their correlation within the groups. With one measurement, both are that one.

    Parameters
    ----------
    values
        (replicates, measurements), none missing or constant.
    is_second
        (replicates,): whether each is of the second group.
    shuffles
        (shuffles, replicates): permutations of `is_second`.
    """
    centred = values - values.mean(axis=0)
    unit = centred / np.linalg.norm(centred, axis=0)
    labels = np.vstack([is_second, shuffles])
    step = max(1, _BATCH_VALUES // unit.shape[1], len(unit) // 8)
    found = [_choose(unit, batch) for batch in np.split(labels, range(step, len(labels), step))]
    first, second, t2 = (np.concatenate(each) for each in zip(*found, strict=True))
    p = np.mean(t2 >= t2[0] * (1 - 1e-6))
    return Distinction((int(first[0]), int(second[0])), float(t2[0]), float(p))


def _choose(unit: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return both columns and T² for each labelling. Columns of `unit` have length 1."""
    contrasts = labels - labels.mean(axis=1, keepdims=True)
    contrasts /= np.linalg.norm(contrasts, axis=1, keepdims=True)
    between = contrasts @ unit
    within = np.maximum(1 - between**2, _RIDGE)
    rows = np.arange(len(labels))
    first = first_best(-within)
    first_between, first_within = between[rows, first], within[rows, first]
    covariance = (unit.T[first] - first_between[:, None] * contrasts) @ unit
    slope = covariance / first_within[:, None]
    left = np.maximum(within - slope * covariance, _RIDGE * within)
    # Relevance minus redundancy is half the logarithm of this.
    merit = left / within**2
    merit[rows, first] = 0
    second = first_best(merit)
    at = rows, second
    added = (between[at] - slope[at] * first_between) ** 2 / left[at] * (second != first)
    return first, second, (len(unit) - 2) * (first_between**2 / first_within + added)
