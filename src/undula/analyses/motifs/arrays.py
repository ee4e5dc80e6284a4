"""The replicates of a motif study, from arrays of amplitudes, angles or midlines."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from undula import motifs
from undula.analyses.motifs.replicates import Replicate, check_rate
from undula.model.errors import InputError, UndulaError
from undula.model.recording import VentralSide
from undula.model.track import POINTS
from undula.model.wording import nearest
from undula.posture.eigenworms import SEGMENTS
from undula.study.labelling import labels_in_table

Arrays = Mapping[str, Any]
"""By the name of each recording, one worm's array or a list with one for each worm."""

_MOST_BEND_RAD = 4 * np.pi


def replicates_of(
    arrays: Arrays, sheet: Any, *, fps: float | None, eigenworms: np.ndarray
) -> list[Replicate]:
    """Return a replicate for each recording. Amplitudes are those of `eigenworms` (48, n)."""
    rows, replicates = _rows_of(sheet), []
    for key, given in arrays.items():
        name = str(key)
        if sheet is not None and name not in rows:
            remedy = f"The nearest names in its `recording` column are {nearest(name, rows)}"
            raise InputError(name, "`sheet` has no row for it", remedy)
        try:
            replicates.append(_replicate(name, given, rows.get(name, {}), fps, eigenworms))
        except UndulaError as error:
            cause, _, remedy = str(error).replace("--fps", "`fps`").partition(". ")
            raise InputError(name, cause, remedy) from None
    return replicates


def _rows_of(sheet: Any) -> dict[str, dict[str, str]]:
    if sheet is None:
        return {}
    import pandas as pd

    if not isinstance(sheet, pd.DataFrame):
        raise UndulaError("For arrays, give `sheet` as a data frame with a `recording` column.")
    text = sheet.astype(str).fillna("").rename(columns=str)
    if "recording" not in text or text["recording"].duplicated().any():
        raise UndulaError("`sheet` needs a `recording` column that names each array once.")
    return text.set_index("recording").to_dict("index")


def _replicate(
    name: str, given: Any, row: dict[str, str], fps: float | None, eigenworms: np.ndarray
) -> Replicate:
    stated: Any = row.get("ventral_side", "").strip().lower() or "unknown"
    if stated not in get_args(VentralSide):
        raise UndulaError(f"its ventral_side is {stated!r}. Give clockwise or anticlockwise")
    try:
        rate = check_rate(float(row["fps"]) if fps is None and row.get("fps") else fps)
        worms = given if isinstance(given, list | tuple) and np.ndim(given[0]) > 1 else [given]
        shapes = [_shapes(np.asarray(worm, np.float64), eigenworms) for worm in worms]
    except (ValueError, TypeError, IndexError) as error:
        raise UndulaError(f"its array or fps is not numbers. Mend that ({error})") from None
    tracks = {id: (np.arange(len(each)) / rate, each) for id, each in enumerate(shapes)}
    postures = motifs.pool_tracks(tracks, ventral_side=stated)
    if (np.abs(postures.angles) > _MOST_BEND_RAD).any():
        raise UndulaError("it bends by more than two whole turns. Give radians, not degrees")
    own = {column: text for column, text in row.items() if column not in ("fps", "ventral_side")}
    labels = labels_in_table(name, own)
    survey = motifs.summarise(postures)
    return Replicate(name, labels, stated != "unknown", rate, survey, lambda: postures)


def _shapes(values: np.ndarray, eigenworms: np.ndarray) -> np.ndarray:
    values = np.where(np.isfinite(values), values, np.nan)
    if values.shape[1:] in ((POINTS, 2), (SEGMENTS,)):
        return values
    if values.ndim == 2 and motifs.CHANNELS <= values.shape[1] <= eigenworms.shape[1]:
        return values @ eigenworms[:, : values.shape[1]].T
    raise UndulaError(
        f"its array has the shape {values.shape}. Give a row per frame: {motifs.CHANNELS} to "
        f"{eigenworms.shape[1]} eigenworm amplitudes, {SEGMENTS} angles, or {POINTS} × 2 points"
    )
