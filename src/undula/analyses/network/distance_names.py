"""The distances between groups. Naming one loads no library."""

from typing import Literal

Distance = Literal["mahalanobis", "euclidean", "pairwise"]
