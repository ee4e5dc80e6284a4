"""The groups that a table of labels makes, and the labels that each column has."""

from collections import Counter, defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

from undula.app.labels.table import Row, RowCache, Table
from undula.io.tabular.labels import near_duplicates
from undula.model.amounts import in_order
from undula.model.label_names import can_flag, is_flagged
from undula.model.profiles import GROUPING_LABELS

MAX_SHOWN = 200
"""How many groups, or labels of a column, are sent to the page."""


class _Replicates(NamedTuple):
    """One recording's wells, or the recording itself, by the names of their groups."""

    counts: Counter[str]
    places: dict[str, set[tuple[str, str]]]
    bad: int


def label_counts(table: Table) -> dict[str, Counter[str]]:
    """Return how many recordings or wells have each label of each column."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in table.rows:
        for name, label in row.labels.items():
            counts[name][label] += len(row.wells) or 1
        for name, own in row.well_values.items():
            counts[name].update(own.elements())
    return counts


@lru_cache(maxsize=32)
def shown_labels(labels: tuple[str, ...]) -> tuple[list[str], list[list[str]]]:
    """Return the first of a column's labels in their order, and the groups of near duplicates."""
    return in_order(labels)[:MAX_SHOWN], near_duplicates(labels)[:MAX_SHOWN]


def summary_of(table: Table) -> dict[str, Any]:
    """Return the groups, with the recordings or wells, the plates and the days that each has."""
    columns = tuple(table.synonyms.get(name, name) for name in ("plate", "day", *GROUPING_LABELS))
    rows = _replicates(table.rows, columns)
    counts: Counter[str] = Counter()
    for row in rows:
        counts.update(row.counts.elements())
    unlabelled = counts.pop("", 0)
    groups = []
    for name in in_order([*counts][:MAX_SHOWN]):
        places = {place for row in rows for place in row.places.get(name, ())}
        plates, days = (len({*labels} - {""}) for labels in zip(*places, strict=True))
        groups.append({"name": name, "count": counts[name], "plates": plates, "days": days})
    units = {"well" if row.wells else "recording" for row in table.rows}
    return {
        "unit": units.pop() if len(units) == 1 else "replicate",
        "group_count": len(counts),
        "groups": groups,
        "unlabelled": unlabelled,
        "bad": sum(row.bad for row in rows),
    }


@RowCache
def _replicates(row: Row, columns: tuple[str, ...]) -> _Replicates:
    plate, day, *grouping = columns
    has_flags = any(map(can_flag, (*row.labels, *row.well_values)))
    every = list(row.all_wells().values()) or [dict(row.labels)]
    good = [labels for labels in every if not (has_flags and is_flagged(labels))]
    names = [" · ".join(labels[name] for name in grouping if name in labels) for labels in good]
    places = defaultdict(set)
    for name, labels in zip(names, good, strict=True):
        places[name].add((labels.get(plate, ""), labels.get(day, "")))
    return _Replicates(Counter(names), dict(places), len(every) - len(good))
