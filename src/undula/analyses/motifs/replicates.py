"""The replicates of a motif study, from a results folder."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial

import numpy as np

from undula import motifs
from undula.analyses.motifs.files import read_postures, read_surveys, write_postures
from undula.io.foreign.imported import UNKNOWN_HEAD
from undula.io.stored.results_folder import ResultsFolder
from undula.model.errors import InputError, UndulaError
from undula.model.wording import some_of
from undula.motifs.sampling import MAX_GAP_S
from undula.motifs.types import Postures, PostureSummary
from undula.study.batch import Batch
from undula.study.execution.executor import execute
from undula.study.execution.jobs import Job, Outcome
from undula.study.fingerprints import hash_of as fingerprint
from undula.study.labelling import labels_in_table, replicate_labels
from undula.study.results import Results
from undula.study.stages import (
    about_if_whole,
    about_tracks,
    corrected_fingerprint,
    stated_recording,
)

_ROWS_THAT_REPAY_WORKERS = 1_000_000
_SAMPLES_TO_HOLD = 250_000  # 50 MB


@dataclass(frozen=True, eq=False)
class Replicate:
    """A recording or a well. In a large study, its postures are read only while needed.

    Attributes
    ----------
    labels
        Its row's labels, with ``recording``.
    sided
        Whether its ventral side is known.
    stored
        The file that holds its postures and its place there, unless they came as an array.
    """

    name: str
    labels: dict[str, str]
    sided: bool
    fps: float
    survey: PostureSummary
    postures: Callable[[], Postures]
    stored: tuple[str, int] | None = None


def check_rate(fps: float | None) -> float:
    """Return a frame rate, if motifs can be found at it."""
    if fps is None:
        raise UndulaError(
            "its frame rate is unknown, and motifs are measured in seconds. "
            "Give it with --fps or in the sheet's fps column"
        )
    if not fps * MAX_GAP_S > 0.997:
        raise UndulaError(
            f"it has {fps:g} frames per second, too few to follow a worm's bends. "
            f"Motifs need {1 / MAX_GAP_S:g} or more; if that rate is wrong, give --fps"
        )
    return fps


def sample_postures(batch: Batch, *, jobs: int | None) -> list[Replicate]:
    """Bring each recording's ``motifs.h5`` up to date. One that fails is added to the failures."""
    folder, due, rows, run = batch.folder, [], 0, secrets.token_hex(8)
    stated = {entry.id: about_tracks(folder, entry) for entry in batch.finished}
    for entry in batch.finished:
        about = stated[entry.id]
        recording = stated_recording(entry, about)
        settings = recording.calibration.fps, recording.ventral_side, motifs.ALGORITHM_VERSION
        mark = fingerprint(corrected_fingerprint(about), settings)
        if about_if_whole(folder.motifs(entry.id), "motifs").get("fingerprint") != mark:
            arguments = {"results": str(folder.path), "id": entry.id, "mark": mark, "run": run}
            due.append(Job(entry.id, str(entry.source), f"{__name__}:sample", arguments))
            rows += about["rows"] + 1000

    def on_outcome(job: Job, outcome: Outcome) -> None:
        if outcome.error:
            del stated[job.name]
            batch.failures.append(InputError(*outcome.error))
            batch.progress.failure(batch.failures[-1])

    jobs = jobs or (1 if rows < _ROWS_THAT_REPAY_WORKERS else None)
    execute(due, on_outcome, activity="Reading postures", jobs=jobs, progress=batch.progress)
    replicates, headless = [], []
    for entry in (each for each in batch.finished if each.id in stated):
        recording, path = stated_recording(entry, stated[entry.id]), folder.motifs(entry.id)
        surveys, about = read_surveys(path)
        headless += [entry.id] if about["head_unknown"] else []
        in_um = recording.calibration.um_per_px or stated[entry.id].get("in_um")
        replicates += [
            Replicate(
                f"{entry.id} {well}".strip(),
                labels_in_table(entry.id, replicate_labels(entry, well))
                | {"length_unit": "um" if in_um else "px"},
                recording.ventral_side != "unknown",
                check_rate(recording.calibration.fps),
                survey,
                partial(read_postures, path, place),
                (str(path), place),
            )
            for place, (well, survey) in enumerate(surveys.items())
        ]
    if headless:
        batch.warn(
            f"The head is unknown in most midlines of {some_of(headless)}, so motifs may be "
            "matched back to front."
        )
    if sum(each.survey.samples for each in replicates) > _SAMPLES_TO_HOLD:
        return replicates
    return [replace(each, postures=cache(each.postures)) for each in replicates]


@lru_cache(maxsize=1)
def _opened(results: str, run: str) -> Results:
    """Open a folder once for each run and process: that reads a file of every recording."""
    return Results(results)


def sample(*, results: str, id: str, mark: str, run: str, on_share: Callable) -> None:
    """Write one recording's postures, with the replicates that its features have."""
    study = _opened(results, run)
    recording = study.recording(id)
    check_rate(recording.calibration.fps)
    tracking = study.tracking(id)
    named = [well.name for well in tracking.wells] + [each.well for each in tracking.tracks]
    wells: dict[str, dict] = {well: {} for well in named if well} or {"": {}}
    unsure = 0
    for track in tracking.tracks:
        wells.get(track.well or "", {})[track.id] = track.time_s, track.midline
        unsure += np.where(track.head_confidence <= UNKNOWN_HEAD, 1, -1)[track.has_midline].sum()
    sampled = {}
    for well, tracks in wells.items():
        postures = motifs.pool_tracks(tracks, ventral_side=recording.ventral_side)
        sampled[well] = postures, motifs.summarise(postures)
    about = {"fingerprint": mark, "head_unknown": bool(unsure > 0)}
    write_postures(ResultsFolder(results).motifs(id), sampled, about)
