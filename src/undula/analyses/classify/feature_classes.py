"""Classes of features, any of which can be left out (Javer et al. 2018)."""

import re
from collections.abc import Sequence

import numpy as np

from undula.features.catalogue import feature_classes
from undula.io.tabular.cell_text import letters
from undula.model.errors import UndulaError

# A feature is in the classes that the catalogue declares for it, and in any that its name fits.
_PATTERNS = {
    "derivatives": r"^d_",
    "motion-states": r"_w_(forward|backward|paused)|(?<!direction)_(forward|backward|paused)"
    r"(_abs|_pos|_neg)?$",
    "eigenworms": r"eigen",
    "normalised": r"_norm(_|$)",
    "signed": "",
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


def class_named(text: str) -> str:
    """Return the one of `CLASS_NAMES` that the user typed, in any spelling."""
    spellings = {letters(name): name for name in CLASS_NAMES} | {"normalized": "normalised"}
    if letters(text) not in spellings:
        classes = ", ".join(CLASS_NAMES)
        raise UndulaError(f"No class of features is called {text!r}. Give any of {classes}.")
    return spellings[letters(text)]


def members_of(feature_class: str, names: Sequence[str]) -> np.ndarray:
    """Return which of the features are in one of `CLASS_NAMES`.

    Examples
    --------
    >>> members_of("signed", ["curvature_head_50th", "curvature_head_abs_50th"]).tolist()
    [True, False]
    """
    if pattern := _PATTERNS[feature_class]:
        is_named = [bool(re.search(pattern, name.casefold())) for name in names]
        is_declared = [feature_class in (feature_classes(name) or ()) for name in names]
        return np.logical_or(is_named, is_declared)
    names = [name.casefold() for name in names]
    # A feature has a dorsal or ventral sign if the table also has its absolute value.
    absolute = [name for name in names if "_abs" in name]
    signed = [name.replace("_abs", sign) for name in absolute for sign in ("", "_pos", "_neg")]
    return np.isin(names, signed)
