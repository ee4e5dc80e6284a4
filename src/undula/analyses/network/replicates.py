"""The independent replicates of a study, in an order that no name and no row's place affects."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from undula.analyses.network.distances import LEAST_FREEDOM
from undula.model.errors import UndulaError
from undula.model.profiles import replicate_names
from undula.model.wording import counted, some_of
from undula.stats.design import Design
from undula.stats.grouping import codes, linked, means_by, varies_within


@dataclass(frozen=True, eq=False, kw_only=True)
class Replicates:
    """The rows of a table, and the independent units that they form.

    Attributes
    ----------
    names
        The groups, which `row_groups` and `groups` number.
    places, rows, row_groups, row_units, design
        The usable rows' places in the table and their values, the group and the unit of each, and
        how they were gathered.
    values, groups, blocks, titles
        For each unit: its mean, its group, its day, plate or animal if known, and what to call it.
    block_name
        What the blocks are.
    """

    names: list[str]
    places: np.ndarray
    rows: np.ndarray
    row_groups: np.ndarray
    row_units: np.ndarray
    design: Design
    values: np.ndarray
    groups: np.ndarray
    blocks: np.ndarray | None
    titles: np.ndarray
    block_name: str
    handling: list[str]
    doubts: list[str]

    def measuring(self, columns: np.ndarray, levels: np.ndarray) -> "Replicates":
        """Keep some columns, with a set of them for each level, a code from 0 for each row."""
        if columns.all() and not levels.any():
            return self
        kept = self.rows.compress(columns, axis=1)
        rows = np.hstack(
            [np.where((levels == each)[:, None], kept, np.nan) for each in range(levels.max() + 1)]
        )
        return replace(self, rows=rows, values=means_by(rows, self.row_units))


def order_by_content(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return an order of the rows by their numbers; for equal rows, by those of their groups."""
    plain = np.where(np.isfinite(values), values + 0.0, np.inf).astype(">f8", order="C")
    ranks = np.unique(plain.view(f"V{8 * plain.shape[1]}")[:, 0], return_inverse=True)[1]
    order = np.argsort(ranks)
    contents: dict[object, list[int]] = {}
    for group, rank in zip(groups[order].tolist(), ranks[order].tolist(), strict=True):
        contents.setdefault(group, []).append(rank)
    places = {group: at for at, group in enumerate(sorted(contents, key=contents.__getitem__))}
    return np.lexsort((np.array([places[group] for group in groups.tolist()]), ranks))


def by_appearance(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number labels in the order in which they first appear; also return those first places."""
    first, code = np.unique(labels, return_index=True, return_inverse=True)[1:]
    return np.argsort(np.argsort(first))[code], np.sort(first)


def gather_replicates(
    labels: Mapping[str, np.ndarray],
    table: np.ndarray,
    by: str,
    design_of: Callable[[np.ndarray, np.ndarray], Design],
) -> Replicates:
    """Average the rows of `table` that are not independent, and find the blocks.

    `design_of` is given the places of the usable rows, and their values.
    """
    recordings, groups, doubts = labels["recording"], labels[by], []
    known = np.isfinite(table).sum(axis=1)
    unnamed = groups == ""
    sparse = ~unnamed & (known <= np.median(known) / 2)
    for lost, why in (unnamed, f"without a {by}"), (sparse, "with most measurements missing"):
        if lost.any():
            which = some_of(sorted(set(recordings[lost])))
            doubts.append(f"{counted(lost.sum(), 'row')} {why} had to be left out: {which}.")
    order = order_by_content(table, groups)
    order = order[~(unnamed | sparse)[order]]
    row_groups, first = by_appearance(groups[order])
    names = groups[order][first].tolist()
    if len(names) < 2:
        found = f"only {names[0]!r}" if names else "no label"
        raise UndulaError(
            f"Distances need two groups, and `{by}` has {found} among the rows with measurements. "
            "Give another column as --by, or fill in the sheet."
        )
    rows = table[order]
    rows[np.isinf(rows)] = np.nan
    design = design_of(order, rows)

    joined = design.units
    if codes(joined, row_groups).max() + 1 - len(first) < LEAST_FREEDOM:
        finer = design.replicates
        finer = finer if design.animals is None else linked(finer, design.animals)
        if finer.max() > joined.max():
            joined = finer
            doubts.append(
                "There is little more than one plate per group, so the wells or recordings of a "
                "plate count as independent. A difference between plates looks like one of groups."
            )
    units, starts = by_appearance(codes(joined, row_groups))
    handling = list(design.notes)
    if len(starts) < len(rows):
        handling.append(
            "Rows of one animal, well or recording, or of a plate with a single group, were "
            f"averaged: {len(rows):,} rows gave {counted(len(starts), 'independent replicate')}."
        )
    blocks, block_name = _blocks(design, joined, row_groups)
    if design.days is not None:
        doubts += _confounding(design, row_groups, names)
    elif blocks is None:
        handling.append("No days or shared plates were known, so none were allowed for.")
    return Replicates(
        names=names,
        places=order,
        rows=rows,
        row_groups=row_groups,
        row_units=units,
        design=design,
        values=rows if len(starts) == len(rows) else means_by(rows, units),
        groups=row_groups[starts],
        blocks=None if blocks is None else by_appearance(blocks[starts])[0],
        titles=replicate_names(labels)[order][starts],
        block_name=block_name,
        handling=handling,
        doubts=doubts,
    )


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


def _confounding(design: Design, groups: np.ndarray, names: list[str]) -> list[str]:
    """Say which groups no chain of shared days joins to the others."""
    assert design.days is not None
    day = design.names["day"]
    islands = linked(design.days, groups)[np.unique(groups, return_index=True)[1]]
    sizes = np.bincount(islands)
    if len(sizes) == 1:
        return []
    if sizes.max() == 1:
        return [
            f"No {day} has two groups, so group is confounded with {day}: a distance includes "
            "whatever else differed, and the links are less sure than they look. Record the groups "
            "side by side."
        ]
    apart = sorted(np.array(names)[islands != sizes.argmax()].tolist())
    return [
        f"No {day} joins {some_of(apart)} to the other groups, so their distances from those "
        f"include the effect of the {day}. Record a control alongside each."
    ]
