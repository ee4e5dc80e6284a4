"""The crops that a network is trained on."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Footage:
    """Stretches of tracks from any number of recordings.

    Attributes
    ----------
    rows
        (n,) records of type `CROP`, in which every stretch has a `track` of its own.
    pictures
        (n, size, size) uint8. It may be mapped from a file.
    held_out
        (n,) whether a crop's animal is left out of training, to check the result on.
    midline
        (n, m, 2) simulated truth, head up and in body lengths. Real footage has none.
    """

    rows: np.ndarray
    pictures: np.ndarray
    held_out: np.ndarray
    midline: np.ndarray | None = None
