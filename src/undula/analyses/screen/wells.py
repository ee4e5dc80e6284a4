"""Where each row of a screen lies: on which plate, in which well, and in which phase."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from undula.analyses.compare.sentences import Measure
from undula.model.errors import InputError
from undula.model.plates import PLATE_SHAPES, plain_well, plate_shape, position_of
from undula.model.profiles import GROUPING_LABELS
from undula.model.wording import counted, some_of
from undula.stats.grouping import codes
from undula.study.profiles.source import Source

TIMES = ("phase", "window", "age")
"""The labels that tell recordings of one well apart."""


@dataclass(frozen=True, eq=False)
class Wells:
    """The wells of a screen, each once for each phase.

    Attributes
    ----------
    labels
        ``plate``, ``phase``, ``well``, ``row`` and ``column`` (from 0), ``contents`` and
        ``is_bad``. The phase names any conditions that are kept apart, such as time points.
    values
        (wells, features): the mean of each well's rows in the source; NaN for a bad well.
    well_of_row
        For each row of the source, the index of its well; -1 if it is in none.
    shape, is_shape_known
        The rows and columns of a plate, and whether they are more than a guess.
    """

    labels: pd.DataFrame
    values: np.ndarray
    measures: list[Measure]
    well_of_row: np.ndarray
    shape: tuple[int, int]
    is_shape_known: bool

    @cached_property
    def plates(self) -> np.ndarray:
        """A code for each well's plate and phase."""
        return codes(*(pd.factorize(self.labels[name])[0] for name in ("plate", "phase")))

    @cached_property
    def is_good(self) -> np.ndarray:
        """Whether each well may be analysed."""
        return ~self.labels["is_bad"].to_numpy()

    def wells_of(self, rows: np.ndarray) -> np.ndarray:
        """Return the wells in which some rows of the source lie."""
        wells = np.unique(self.well_of_row[rows])
        return wells[wells >= 0]


def find_wells(
    source: Source,
    features: Sequence[str],
    *,
    by: str | None,
    conditions: Sequence[str],
    plate_size: int | None,
) -> Wells:
    """Place the rows on their plates. The rows of one well, such as its tracks, are averaged."""
    column = source.column("well")
    labels = pd.concat([pd.DataFrame(source.labels), source.excluded], ignore_index=True).fillna("")
    positions = labels[column].map({name: position_of(name) for name in labels[column].unique()})
    is_placed = positions.notna()
    if not is_placed.any():
        cause = "no `well` has a name such as A1 or H12"
        raise InputError(source.name, cause, "Name each well by its row and column")
    if not is_placed.all():
        names = [name or "empty" for name in labels[column][~is_placed].unique()]
        source.warn(
            f"Not on the plate maps: {counted((~is_placed).sum(), 'row')} whose `well` is not a "
            f"name such as A1 ({some_of(names)})."
        )
    labels = labels[is_placed]
    # A well that the plate map leaves out has no labels, but it lies on its recording's plate.
    for name in {"plate", "day", *TIMES} & {*labels}:
        known = labels[name].mask(labels[name] == "").groupby(labels["recording"])
        is_evident = known.transform("nunique") == 1
        labels[name] = labels[name].mask(is_evident, known.transform("first"))

    apart = [name for name in dict.fromkeys([*TIMES, *conditions]) if name in labels]
    apart = [name for name in apart if labels[name].nunique() > 1]
    factors = [name for name in dict.fromkeys([by, *GROUPING_LABELS]) if name and name in labels]
    factors = [name for name in factors if name not in apart]
    if "plate" in labels and (labels["plate"] != "").any():
        # A recording that the sheet does not list is no plate of the screen.
        labels = labels[(labels[["plate", *factors]] != "").any(axis=1)]
    table = pd.DataFrame({"well": labels[column].map(plain_well)})
    table = table.assign(phase=_joined(labels[apart]), contents=_joined(labels[factors]))
    table["plate"] = _plate_names(labels, table)
    table[["row", "column"]] = positions[labels.index].tolist()
    groups = table.groupby(["plate", "phase", "well"], sort=False)
    if (mixed := groups["contents"].nunique() > 1).any():
        plate, _, well = mixed[mixed].index[0]
        cause = f"well {well} of plate {plate} has rows with different {' or '.join(factors)}"
        raise InputError(source.name, cause, "Give each plate its own name in a column `plate`")

    # The excluded rows come last, so a well that has only those is numbered after all good ones.
    well_of_row = groups.ngroup().reindex(range(len(source.values)), fill_value=-1).to_numpy()
    wells = table.drop_duplicates(["plate", "phase", "well"]).reset_index(drop=True)
    wells["is_bad"] = wells.index > well_of_row.max()
    measured = source.profiles.values[list(features)].astype(float)
    values = measured.groupby(well_of_row).mean().reindex(wells.index).to_numpy()
    measures = [Measure(name, source.units.get(name, "")) for name in features]
    return Wells(wells, values, measures, well_of_row, *_shape(source, wells, plate_size))


def _joined(labels: pd.DataFrame) -> list[str]:
    """Return the labels of each row in words, as ``N2, levamisole, dose 10``."""
    prefixes = ["" if name in ("strain", "treatment", "phase") else f"{name} " for name in labels]
    return [
        ", ".join(prefix + cell for prefix, cell in zip(prefixes, row, strict=True) if cell)
        for row in labels.to_numpy().tolist()
    ]


def _plate_names(labels: pd.DataFrame, table: pd.DataFrame) -> pd.Series:
    """Return a name for each row's plate. It has the day if the same name is used on several."""
    if "plate" in labels:
        plates = labels["plate"].where(labels["plate"] != "", labels["recording"])
    elif labels.groupby([table["phase"], table["well"]])["recording"].nunique().max() > 1:
        plates = labels["recording"]
    else:
        plates = pd.Series("1", labels.index)
    if "day" not in labels:
        return plates
    # A later phase may be on a later day.
    days = labels["day"].groupby([plates, table["phase"]]).transform("nunique")
    is_reused = plates.isin(plates[days > 1])
    return plates.where(~is_reused, plates + " (day " + labels["day"] + ")")


def _shape(source: Source, wells: pd.DataFrame, size: int | None) -> tuple[tuple[int, int], bool]:
    smallest = plate_shape({*wells["well"]})
    if size is None:
        # An outer ring may be left empty. If more is, the wells may be a part of a larger plate.
        last = wells[["row", "column"]].max().to_numpy()
        return smallest, bool((last >= np.subtract(smallest, 2)).all())
    shapes = {rows * columns: (rows, columns) for rows, columns in PLATE_SHAPES}
    if size not in shapes or shapes[size] < smallest:
        sizes = [str(count) for count, shape in shapes.items() if shape >= smallest]
        cause = f"its wells do not fit a standard plate of {size} wells"
        remedy = f"Give --plate-size as one of {', '.join(sizes)}" if sizes else "Check the names"
        raise InputError(source.name, cause, remedy)
    return shapes[size], True
