"""Classes of features, told by their names, so that any can be left out (Javer et al. 2018)."""

import re
from collections.abc import Sequence

import numpy as np

_PATTERNS = {
    "derivatives": r"^d_",
    "motion-states": r"_w_(forward|backward|paused)|(?<!direction)_(forward|backward|paused)"
    r"(_abs|_pos|_neg)?$",
    "eigenworms": r"eigen",
    "normalised": r"_norm(_|$)",
    "signed": None,
    "morphology": r"^(d_|yemini_)?(length|area|width)|_width(_|$)",
    "posture": r"^(d_|yemini_)?(curvature|quirkiness|major_axis|minor_axis)|_bend_(mean|sd)",
    "velocity": r"speed|velocity",
    "path": r"^(d_|yemini_)?path_|_dwelling",
    "blob": r"blob_",
    "food": r"food|_in_(inside|edge|outside)",
    "events": r"_(fraction|frequency|duration_50th)(_|$)",
    "yemini": r"^yemini_",
    "motifs": r"^motif",
    "embeddings": r"^(behaviour_\d|pose_\d|repertoire_breadth)",
}
CLASS_NAMES = tuple(_PATTERNS)
"""The first five are those of the paper's figure 3b. A feature may be in several."""


def members_of(feature_class: str, names: Sequence[str]) -> np.ndarray:
    """Return which of the features are in one of `CLASS_NAMES`.

    Examples
    --------
    >>> members_of("signed", ["curvature_head_50th", "curvature_head_abs_50th"]).tolist()
    [True, False]
    """
    names = [name.casefold() for name in names]
    if pattern := _PATTERNS[feature_class]:
        search = re.compile(pattern).search
        return np.array([bool(search(name)) for name in names], bool)
    # A feature has a dorsal or ventral sign if the table also has its absolute value.
    twins = {
        name.replace("_abs", sign)
        for name in names
        if "_abs" in name
        for sign in ("", "_pos", "_neg")
    }
    return np.array([name in twins for name in names], bool)
