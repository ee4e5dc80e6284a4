"""The body around a midline."""

import numpy as np

from undula.model.track import Track


def sides(midline: np.ndarray, width: np.ndarray) -> np.ndarray:
    """Return the two sides (..., 2, n, 2) of bodies with `midline` (..., n, 2) and `width`."""
    tangent = np.gradient(midline, axis=-2)
    size = np.maximum(np.sqrt(tangent[..., 0] ** 2 + tangent[..., 1] ** 2), 1e-12)
    reach = np.stack([-tangent[..., 1], tangent[..., 0]], axis=-1) * (width / size / 2)[..., None]
    return np.stack([midline + reach, midline - reach], axis=-3)


def outline_of(track: Track) -> np.ndarray:
    """Return the two sides (T, 2, 49, 2) of a track's body, head first."""
    return sides(track.midline, track.width) if track.outline is None else track.outline
