"""The independent replicates of a study, in an order that depends only on their values."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from undula.analyses.network.distances import MIN_FREEDOM
from undula.model.amounts import in_order
from undula.model.errors import UndulaError
from undula.model.options import Names
from undula.model.profiles import replicate_names
from undula.model.wording import counted, some_of
from undula.stats.design import Design
from undula.stats.grouping import codes, is_nested, linked, means_by, varies_within
from undula.study.profiles.source import Source

MAX_GROUPS = 1500


@dataclass(frozen=True, eq=False, kw_only=True)
class Replicates:
    """The usable rows of a table, and the independent units that they form.

    Attributes
    ----------
    names
        The groups, which `row_groups` and `groups` number.
    measurements
        The unit of each column of the values, by its name.
    row_values, row_groups, design
        Each row's values and group, and how the rows are related.
    values, groups, blocks, titles
        For each unit: its mean, its group, its day, plate or animal if known, and its name.
    """

    names: list[str]
    measurements: dict[str, str]
    row_values: np.ndarray
    row_groups: np.ndarray
    design: Design
    values: np.ndarray
    groups: np.ndarray
    blocks: np.ndarray | None
    block_name: str
    titles: np.ndarray


def order_by_content(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return an order of the rows by their values; for equal rows, by their groups' values."""
    # Each row is compared as one string of bytes. Adding zero turns -0.0 into 0.0.
    finite = np.where(np.isfinite(values), values + 0.0, np.inf).astype(">f8", order="C")
    ranks = np.unique(finite.view(f"V{8 * finite.shape[1]}")[:, 0], return_inverse=True)[1]
    order = np.argsort(ranks)
    contents: dict[object, list[int]] = {}
    for group, rank in zip(groups[order].tolist(), ranks[order].tolist(), strict=True):
        contents.setdefault(group, []).append(rank)
    group_order = pd.Index(sorted(contents, key=contents.__getitem__))
    return np.lexsort((group_order.get_indexer(groups), ranks))


def gather_replicates(
    source: Source, by: str, *, block: Names = (), unit: str | None = None
) -> Replicates:
    """Average the rows that are not independent, and find the blocks."""
    rows = _usable_rows(source, by)
    row_groups, labels = pd.factorize(source.labels[by][rows])
    names = labels.tolist()
    if len(names) < 2:
        found = f"only {names[0]!r}" if names else "no label"
        raise UndulaError(
            f"Distances need two groups, and `{by}` has {found} among the rows with measurements. "
            "Give another column as --by, or fill in the sheet."
        )
    if len(names) > MAX_GROUPS:
        raise UndulaError(
            f"`{by}` has {len(names):,} groups, and a network takes up to {MAX_GROUPS:,}. Check "
            "that --by names the right column."
        )
    values = source.values[rows]
    values[np.isinf(values)] = np.nan
    design = source.design(by, values, block=block, unit=unit, rows=rows)

    related = _related_rows(source, design, row_groups)
    units = pd.factorize(codes(related, row_groups))[0]
    first_rows = np.unique(units, return_index=True)[1]
    if len(first_rows) < len(rows):
        source.note(
            "Rows of one animal, well or recording, or of a plate with a single group, were "
            f"averaged: {len(rows):,} rows gave {len(first_rows):,} independent replicates."
        )
    blocks, block_name = _blocks(design, related, row_groups)
    if design.days is not None:
        _warn_if_confounded(source, design.days, design.names["day"], row_groups, labels)
    elif blocks is None:
        source.note("No days or shared plates were known, so none were corrected for.")
    measurements, values = _measurements(source, design, rows, units, values)
    return Replicates(
        names=names,
        measurements=measurements,
        row_values=values,
        row_groups=row_groups,
        design=design,
        values=values if len(first_rows) == len(rows) else means_by(values, units),
        groups=row_groups[first_rows],
        blocks=None if blocks is None else pd.factorize(blocks[first_rows])[0],
        block_name=block_name,
        titles=replicate_names(source.labels)[rows][first_rows],
    )


def _usable_rows(source: Source, by: str) -> np.ndarray:
    """Return the indices of the rows that have a group and enough values, ordered by content."""
    known = np.isfinite(source.values).sum(axis=1)
    is_unnamed = source.labels[by] == ""
    is_sparse = ~is_unnamed & (known <= np.median(known) / 2)
    for is_lost, reason in (is_unnamed, f"no {by}"), (is_sparse, "most measurements missing"):
        if is_lost.any():
            names = some_of(in_order(source.labels["recording"][is_lost].tolist()))
            source.warn(f"Skipped {counted(is_lost.sum(), 'row')} with {reason} ({names}).")
    order = order_by_content(source.values, source.labels[by])
    return order[~(is_unnamed | is_sparse)[order]]


def _related_rows(source: Source, design: Design, groups: np.ndarray) -> np.ndarray:
    """Return each row's independent unit, or its well or recording if there are too few units."""
    freedom = codes(design.units, groups).max() - groups.max()
    finer = design.replicates
    if design.animals is not None:
        finer = linked(finer, design.animals)
    if freedom >= MIN_FREEDOM or finer.max() <= design.units.max():
        return design.units
    source.warn(
        "There is little more than one plate per group, so the wells or recordings of a plate "
        "count as independent. A difference between plates will look like one between groups."
    )
    return finer


def _measurements(
    source: Source, design: Design, rows: np.ndarray, units: np.ndarray, values: np.ndarray
) -> tuple[dict[str, str], np.ndarray]:
    """Return the comparable measurements with their units, and their values.

    A replicate that was measured under several conditions has a set of measurements for each.
    """
    is_kept = source.comparable(source.features, design, rows)
    measurements = {name: source.units[name] for name in compress(source.features, is_kept)}
    values = values.compress(is_kept, axis=1)
    labels = {name: source.labels[name][rows] for name in design.conditions}
    varying = {name: cells for name, cells in labels.items() if not is_nested(units, codes(cells))}
    if not varying:
        return measurements, values
    source.note(f"Each {' and '.join(varying)} gives measurements of its own.")
    levels, parts = codes(*varying.values()), []
    split: dict[str, str] = {}
    for level, row in enumerate(np.unique(levels, return_index=True)[1]):
        condition = ", ".join(f"{name}={cells[row]}" for name, cells in varying.items())
        split |= {f"{name} ({condition})": unit for name, unit in measurements.items()}
        parts.append(np.where((levels == level)[:, None], values, np.nan))
    return split, np.hstack(parts)


def _blocks(design: Design, units: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray | None, str]:
    """Return for each row the narrowest of day, plate and animal that holds several groups."""
    blocks, names = np.zeros(len(groups), int), []
    if design.days is not None:
        blocks, names = design.days, [design.names["day"]]
    if design.plates is not None and (shared := varies_within(design.plates, groups)).any():
        blocks = codes(shared, np.where(shared, design.plates, blocks))
        names = [*([] if shared.all() else names), design.names["plate"]]
    blocks = linked(blocks, units)
    if (paired := varies_within(units, groups)).any():
        blocks = codes(paired, np.where(paired, units, blocks))
        names = [*([] if paired.all() else names), design.names["animal"]]
    return blocks if names else None, " or ".join(names)


def _warn_if_confounded(
    source: Source, days: np.ndarray, day: str, groups: np.ndarray, names: np.ndarray
) -> None:
    """Name the groups that no chain of shared days connects to the others."""
    components = linked(days, groups)[np.unique(groups, return_index=True)[1]]
    sizes = np.bincount(components)
    if sizes.max() == 1:
        source.warn(
            f"No {day} has two groups, so group is confounded with {day}: a distance includes "
            "whatever else differed, and the links are less certain than they look. Record the "
            "groups side by side."
        )
    elif len(sizes) > 1:
        separate = some_of(in_order(names[components != sizes.argmax()].tolist()))
        source.warn(
            f"No {day} joins {separate} to the other groups, so their distances from those "
            f"include the effect of the {day}. Record a control alongside each."
        )
