"""Replicates by named measurements: what features, motifs and embeddings all yield."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Profiles:
    """A row per replicate.

    The report only looks columns up by name, so it may be given dicts of arrays in place of the
    two data frames. That spares a run the import of pandas.

    Attributes
    ----------
    labels
        Text columns, starting with ``recording``. Never measurements.
    values
        The measurements, with the same rows.
    units
        The unit of each measurement.
    meanings
        What each measurement is, in words, where that is known.
    """

    labels: pd.DataFrame
    values: pd.DataFrame
    units: dict[str, str]
    meanings: dict[str, str] = field(default_factory=dict)

    def to_frame(self) -> pd.DataFrame:
        """Return the labels and then the measurements as one table."""
        import pandas as pd

        return pd.concat([self.labels, self.values], axis=1)
