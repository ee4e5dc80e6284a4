"""Replicates by named measurements: what features, motifs and embeddings all yield."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False)
class Profiles:
    """A row per replicate.

    Attributes
    ----------
    labels
        Text columns, starting with ``recording``. Never measurements.
    values
        The measurements, with the same rows.
    units
        The unit of each measurement.
    """

    labels: pd.DataFrame
    values: pd.DataFrame
    units: dict[str, str]

    def to_frame(self) -> pd.DataFrame:
        """Return the labels and then the measurements as one table."""
        return pd.concat([self.labels, self.values], axis=1)
