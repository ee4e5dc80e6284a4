"""How each row of a table was recorded, and which measurements that leaves comparable."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from undula.features.catalogue import is_unaffected
from undula.io.stored.results_folder import ResultsFolder
from undula.io.tabular.cell_text import read_numbers
from undula.io.tabular.column_roles import without_window
from undula.io.tabular.sheet_headers import calibrations_in
from undula.model.label_names import words_of
from undula.study.stored_recording import StoredRecording

Filming = dict[str, np.ndarray]
"""A number for each row, or NaN, under the names of `ASPECTS`."""

ASPECTS = {
    "um_per_px": "scale",
    "fps": "frame rate",
    "duration_s": "duration",
    "found_fraction": "fraction of worms found",
}
"""What may differ between recordings, and its name in sentences."""

_HINT = re.compile(r"(?i)px|pix|fps|frame|rate|duration|length|found")
_DURATION = re.compile(
    r"((video|recording|film|movie) (duration|length)|duration)( (in )?(s|sec|seconds|min))?"
)


def aspect_of(column: str) -> str | None:
    """Return which of `ASPECTS` a column stands for, in whatever unit: only ratios count."""
    if not _HINT.search(column):  # a table may have many thousands of columns
        return None
    words = " ".join(words_of(column))
    if words == "found fraction":
        return "found_fraction"
    if _DURATION.fullmatch(words):
        return "duration_s"
    return next((name for name, _ in calibrations_in(column)), None)


def filming_of(labels: Mapping[str, np.ndarray], folder: ResultsFolder | None) -> Filming:
    """Return what the rows' results folder, or else their labels, say of how they were recorded."""
    filming = {aspect: _numbers(own) for name, own in labels.items() if (aspect := aspect_of(name))}
    if folder is not None:
        known = _of_recordings(folder)
        of_rows = [known.get(recording, {}) for recording in labels["recording"].tolist()]
        filming |= {name: np.array([row.get(name) for row in of_rows], float) for name in ASPECTS}
    if {"window_start_s", "window_end_s"} <= labels.keys():
        start, end = _numbers(labels["window_start_s"]), _numbers(labels["window_end_s"])
        filming["duration_s"] = end - start
    return filming


def _numbers(cells: np.ndarray) -> np.ndarray:
    return read_numbers([cell.replace(",", ".") for cell in cells.tolist()], ".")[0]


def _of_recordings(folder: ResultsFolder) -> dict[str, dict[str, float | None]]:
    recordings = {}
    for entry in folder.read_entries():
        stored = StoredRecording(folder, entry)
        if stored.has_tracks:
            fps = stored.calibration.fps
            recordings[entry.id] = {
                "um_per_px": stored.calibration.um_per_px,
                "fps": fps,
                "duration_s": stored.metadata.frames / fps if fps else None,
                "found_fraction": stored.metadata.found_fraction,
            }
    return recordings


def affected(features: Sequence[str], aspects: Sequence[str]) -> np.ndarray:
    """Return which features may depend on any of these recording conditions."""
    found = np.zeros(len(features), bool)
    for aspect in aspects:
        found |= _affected(tuple(features), aspect)
    return found


@lru_cache(maxsize=len(ASPECTS))
def _affected(features: tuple[str, ...], aspect: str) -> np.ndarray:
    return np.array([not is_unaffected(without_window(name), aspect) for name in features], bool)


def warning_of(who: str, aspects: Sequence[str], is_affected: np.ndarray) -> str:
    """Return the sentences that say which conditions differ, and what is left out for it."""
    return (
        f"{who} differ in {' and '.join(ASPECTS[name] for name in aspects)}, which could look like "
        f"a phenotype. So {is_affected.sum():,} of {len(is_affected):,} measurements, those that "
        "may depend on it, are not compared. Record all groups alike, or give --ignore "
        f"{' --ignore '.join(aspects)} to compare them anyway."
    )
