"""The replicates of a motif study: from recordings, or from arrays of postures."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from undula.analyses.motifs.files import read_postures, read_summaries
from undula.analyses.motifs.options import MotifOptions
from undula.analyses.motifs.postures import PosturesStep, checked_rate, sample_postures
from undula.analyses.recordings import Recordings, row_labels
from undula.model.errors import InputError, UndulaError
from undula.model.recording import VentralSide
from undula.model.track import POINTS
from undula.model.wording import nearest, some_of
from undula.motifs.sampling import pool_tracks, summarise
from undula.motifs.types import CHANNELS, Postures, PostureSummary
from undula.posture.eigenworms import SEGMENTS, Eigenworms
from undula.study.execution.jobs import as_input_error
from undula.study.labelling import labels_in_table

_MAX_BEND_RAD = 4 * np.pi


@dataclass(frozen=True, eq=False)
class Replicate:
    """A recording or a well.

    Attributes
    ----------
    sided
        Whether its ventral side is known.
    stored
        Its postures; or their file and their index in it, so that they are read only when needed.
    """

    name: str
    labels: dict[str, str]
    sided: bool
    fps: float
    summary: PostureSummary
    stored: Postures | tuple[Path, int]

    def postures(self) -> Postures:
        """Return its postures."""
        return self.stored if isinstance(self.stored, Postures) else read_postures(*self.stored)


def replicates_of_recordings(source: Recordings) -> list[Replicate]:
    """Return the replicates of a results folder, or of trackings in memory."""
    source.load()
    if source.batch:
        source.run_steps([PosturesStep()])
    replicates, without_head = [], []
    for each in source.recordings:
        stored: list[Any]
        if source.batch:
            path = PosturesStep().path(each)
            summaries, head_unknown = read_summaries(path)
            stored = [(path, index) for index in range(len(summaries))]
        else:
            try:
                wells, head_unknown = sample_postures(each.tracking, each.recording)
            except UndulaError as error:
                source.fail(each.id, as_input_error(error, each.id))
                continue
            summaries = {well: summarise(postures) for well, postures in wells.items()}
            stored = list(wells.values())
        if head_unknown:
            without_head.append(each.id)
        sided, fps = each.recording.ventral_side != "unknown", each.calibration.fps
        for (well, summary), postures in zip(summaries.items(), stored, strict=True):
            name, labels = f"{each.id} {well}".strip(), row_labels(each, well)
            replicates.append(Replicate(name, labels, sided, fps, summary, postures))
    if without_head:
        source.warn(
            f"The head is unknown in most midlines of {some_of(without_head)}, so motifs may be "
            "matched back to front."
        )
    return replicates


def replicates_of_arrays(options: MotifOptions, eigenworms: Eigenworms) -> list[Replicate]:
    """Return a replicate for each array. Amplitudes are taken to be those of `eigenworms`."""
    arrays: Any = options.source
    sheet, rows, replicates = options.labels_frame, {}, []
    if sheet is not None:
        sheet = sheet.astype(str).fillna("").rename(columns=str)
        if "recording" not in sheet or sheet["recording"].duplicated().any():
            raise UndulaError("--sheet needs a `recording` column that names each array once.")
        rows = sheet.set_index("recording").to_dict("index")
    for key, array in arrays.items():
        name = str(key)
        if sheet is not None and name not in rows:
            remedy = f"The nearest names in its `recording` column are {nearest(name, rows)}"
            raise InputError(name, "--sheet has no row for it", remedy)
        try:
            replicates.append(_replicate(name, array, rows.get(name, {}), options.fps, eigenworms))
        except UndulaError as error:
            raise as_input_error(error, name) from None
    return replicates


def _replicate(
    name: str, array: Any, row: dict[str, str], fps: float | None, eigenworms: Eigenworms
) -> Replicate:
    side: Any = row.pop("ventral_side", "").strip().lower() or "unknown"
    if side not in get_args(VentralSide):
        raise UndulaError(f"its ventral_side is {side!r}. Give clockwise or anticlockwise")
    stated_fps = row.pop("fps", "")
    try:
        fps = checked_rate(float(stated_fps) if fps is None and stated_fps else fps)
        worms = array if isinstance(array, list | tuple) and np.ndim(array[0]) > 1 else [array]
        shapes = [_shapes(np.asarray(worm, np.float64), eigenworms.vectors) for worm in worms]
    except (ValueError, TypeError, IndexError) as error:
        raise UndulaError(f"its array or fps is not numbers. Correct that ({error})") from None
    tracks = {id: (np.arange(len(each)) / fps, each) for id, each in enumerate(shapes)}
    postures = pool_tracks(tracks, ventral_side=side)
    if (np.abs(postures.angles) > _MAX_BEND_RAD).any():
        raise UndulaError("it bends by more than two whole turns. Give radians, not degrees")
    labels = labels_in_table(name, row)
    return Replicate(name, labels, side != "unknown", fps, summarise(postures), postures)


def _shapes(values: np.ndarray, eigenworms: np.ndarray) -> np.ndarray:
    """Return midlines or angles as they are, and amplitudes as angles."""
    values = np.where(np.isfinite(values), values, np.nan)
    if values.shape[1:] in ((POINTS, 2), (SEGMENTS,)):
        return values
    if values.ndim == 2 and CHANNELS <= values.shape[1] <= eigenworms.shape[1]:
        return values @ eigenworms[:, : values.shape[1]].T
    raise UndulaError(
        f"its array has the shape {values.shape}. Give a row per frame: {CHANNELS} to "
        f"{eigenworms.shape[1]} eigenworm amplitudes, {SEGMENTS} angles, or {POINTS} × 2 points"
    )
