"""Decide which end is up in the crops whose head no midline gave."""

import numpy as np

from undula.analyses.embed.crops import BACKGROUND, CONTRAST, MAX_TURN, wrapped
from undula.model.track import POINTS
from undula.posture.angles import as_complex
from undula.posture.polyline import resample
from undula.tracking.detection.params import EDGE_FRACTION
from undula.tracking.gaps import ASSUMED_FPS
from undula.tracking.heads import head_odds, propagate

# A body that is folded in two spans at most half of its length.
_MIN_SPAN = 0.52
# The log odds that the same end stays up from one crop to the next, if the axis does not turn.
# The axis of a folded body can pass from one end to the other.
_STRETCHED_LINK, _FOLDED_LINK = 12.0, 3.0
_KNOWN_ODDS = 50.0
# A head is blunter than a tail. These are the log odds per log ratio of the tips' widths.
_TIP, _TAPER_ODDS = slice(1, 6), 9.0
_MAX_GAP_S = 1.0


def outlines_of(rows: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Return x, y, width and shade (n, 49, 4) down the middle of upright worms, in their pixels.

    They are NaN for a folded body, whose ends are not at the top and the bottom.
    """
    size = images.shape[-1]
    shades = np.maximum(BACKGROUND - images.astype(np.float32), 0) / CONTRAST
    peak, mass = shades.max(axis=2), shades.sum(axis=2) + 1e-6
    across = np.arange(size) - (size - 1) / 2
    x, is_body = shades @ across / mass, peak > EDGE_FRACTION
    # Rows beyond the body, and in pale gaps, repeat a row of the body.
    row = np.maximum.accumulate(np.where(is_body, range(size), 0), axis=1)
    row = np.maximum(row, is_body.argmax(axis=1)[:, None])
    covered = (shades / (2 * EDGE_FRACTION)).clip(max=1).sum(axis=2)
    x, peak, covered = (np.take_along_axis(each, row, axis=1) for each in (x, peak, covered))
    width = covered / np.hypot(1, np.gradient(x, axis=1))
    outlines = resample(np.stack([x, across[row], width, peak], axis=-1), POINTS)
    span = np.ptp(row, axis=1) * rows["side"] / size
    outlines[span < _MIN_SPAN * rows["length"]] = np.nan
    return outlines.astype(np.float16)


def upside_down(rows: np.ndarray, outlines: np.ndarray, size_px: int) -> np.ndarray:
    """Return which crops probably have the head at the bottom.

    `outlines` are those of the crops that are not `head_up`, in order. While a stretched worm's
    axis turns smoothly, the same end stays up. Each such part gets its head as a track's midlines
    do, by movement and appearance, and by continuity with the crops before and after it.
    """
    result, outline_of = np.zeros(len(rows), bool), np.cumsum(~rows["head_up"]) - 1
    order = np.lexsort((rows["frame"], rows["track"]))
    for own in np.split(order, np.flatnonzero(np.diff(rows["track"][order])) + 1):
        guessed = own[~rows["head_up"][own]]
        if len(guessed):
            result[own] = _upside_down_in_track(rows[own], outlines[outline_of[guessed]], size_px)
    return result


def _upside_down_in_track(rows: np.ndarray, outlines: np.ndarray, size_px: int) -> np.ndarray:
    guessed, is_traced = ~rows["head_up"], np.zeros(len(rows), bool)
    is_traced[guessed] = ~np.isnan(outlines[:, 0, 0])
    time_s = np.where(np.isnan(rows["time_s"]), rows["frame"] / ASSUMED_FPS, rows["time_s"])
    turn, is_stretched = np.diff(rows["angle"].astype(float)), is_traced | ~guessed
    flipped = np.r_[0, np.cumsum(np.cos(turn) < 0)] % 2 == 1
    is_smooth = (abs(wrapped(turn, np.pi)) < MAX_TURN) & (np.diff(time_s) <= _MAX_GAP_S)
    is_smooth &= is_stretched[1:] & is_stretched[:-1]
    links = np.where(is_smooth, _STRETCHED_LINK, _FOLDED_LINK) * np.cos(turn) ** 2

    # These are the log odds that a crop is head up once those that are `flipped` are rotated.
    odds = np.where(guessed, 0, np.where(flipped, -_KNOWN_ODDS, _KNOWN_ODDS))
    if is_traced.any():
        outlines = outlines[is_traced[guessed]].astype(float)
        traced, reverse = rows[is_traced], flipped[is_traced]
        outlines[reverse] = outlines[reverse, ::-1]
        zoom = 1j * np.exp(1j * traced["angle"]) * traced["side"] / size_px
        centre = np.nan_to_num(traced["x"] + 1j * traced["y"])
        points = as_complex(outlines[..., :2]) * zoom[:, None] + centre[:, None]
        part = np.unique(np.r_[0, np.cumsum(~is_smooth)][is_traced], return_inverse=True)[1]
        midline = np.stack([points.real, points.imag], axis=-1)
        first, last = (outlines[:, ::step, 2][:, _TIP].sum(axis=1) + 1e-3 for step in (1, -1))
        by_taper = _TAPER_ODDS * np.log(first / last)
        by_part = head_odds(midline, outlines[..., 2:], by_taper, time_s[is_traced], part)
        odds[is_traced] = (by_part / np.bincount(part))[part]
    return guessed & (flipped != (propagate(odds, links) < 0))
