"""Which measurements can be compared between recordings that were filmed differently."""

import re

from undula.features.catalogue import find_summary

_STATISTIC = r"(_norm)?(_abs)?_(10th|50th|90th|IQR)"
_MOTIF = r"motif_\w+_(distance|rate)"  # postures are resampled, and matched in spans of one length
_STATES = r"(motion_mode_[a-z]+|reversal|omega_turn|pirouette|roaming|dwelling)"

_UNAFFECTED = {
    # Pixels blur outlines and fine bends, but not where the worm goes or when it bends.
    "um_per_px": (
        r"(speed|speed_midbody|centroid_speed|travel_speed|sliding_speed|moving_speed)"
        r"(_w_forward|_w_backward)?_(50th|90th)",
        r"bend_frequency_\w+|body_bend_rate",
        rf"{_STATES}_(fraction|frequency)",
        r"paralysed_fraction|chemotaxis_index|region_.+_fraction|food_region_[a-z]+_fraction",
    ),
    # Only what a single frame shows.
    "fps": (
        r"(length|area|quirkiness|major_axis|minor_axis|head_tail_distance|dist_from_food_edge"
        rf"|width_[a-z]+(_base)?|curvature(_mean|_std)?_[a-z]+|eigen_projection_\d){_STATISTIC}",
        rf"blob_(box_)?[a-z0-9]+{_STATISTIC}",
        r"coiled_fraction|chemotaxis_index|region_.+_fraction",
        _MOTIF,
    ),
    # A short recording cuts bouts and paths short, narrows ranges, and has little of rare states.
    "duration_s": (
        r"(?!.*(duration|path_density|path_transit|_w_backward|_w_paused|_in_|yemini_)).+_50th",
        rf"({_STATES}|coiled)_(fraction|frequency)|body_bend_rate",
        _MOTIF,
    ),
    # The worms that are lost are seldom a random sample, in any respect.
    "found_fraction": (),
}
_PATTERNS = {aspect: re.compile("|".join(own)) for aspect, own in _UNAFFECTED.items()}


def is_unaffected(name: str, aspect: str) -> bool:
    """Return whether a measurement is known not to depend on an aspect of the filming.

    Examples
    --------
    >>> is_unaffected("speed_50th", "duration_s"), is_unaffected("area_50th", "um_per_px")
    (True, False)
    """
    is_known = find_summary(name) or re.fullmatch(_MOTIF, name)
    return bool(is_known and _PATTERNS[aspect].fullmatch(name))
