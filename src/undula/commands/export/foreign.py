"""Exports as WCON and as Tierpsy's files."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import undula
from undula.commands.export.request import Exported, Origin, Request
from undula.io.stored.results_folder import ResultsFolder
from undula.io.trackers.file_format import HDF5_SUFFIXES, FileFormat
from undula.io.trackers.tierpsy_tracks import FEATURES_N
from undula.io.trackers.wcon.reader import WCON
from undula.model.errors import InputError, UndulaError
from undula.model.wording import some_of

_WCON_ENDING = re.compile(r"(\.wcon)?\.zip$|\.wcon(\.json)?$|\.json$", re.IGNORECASE)
_FEATURE_SET = "tierpsy_all"
_FEATURES_ENDING = "_featuresN.hdf5"


def to_wcon(request: Request) -> Exported:
    """Write a WCON file, archive or chain of chunks for each recording."""
    output, ids = request.output, [entry.id for entry in request.entries]
    if (ending := _WCON_ENDING.search(output.name)) is None:
        paths = {id: output / f"{id}.wcon" for id in ids}
    elif len(ids) == 1:
        paths = {ids[0]: output}
    else:
        stem = output.name[: ending.start()]
        paths = {id: output.with_name(f"{stem}_{id}{ending[0]}") for id in ids}
    request.check_targets(*paths.values(), is_export=partial(_is_export, kind=WCON))
    names, failures = request.write_each(
        write_wcon_of, paths, row_s=5e-6, chunk_frames=request.chunk_frames
    )
    return Exported([paths[id].with_name(name) for id in names for name in names[id]], failures)


def write_wcon_of(
    origin: Origin, *, id: str, path: Path, chunk_frames: int | None, on_share: object
) -> list[str]:
    """Write one recording, and return the names of its files."""
    from undula.io.trackers.wcon.writer import chunk_names, chunk_spans, write_wcon

    tracking, recording = origin.tracking(id), origin.results.recording(id)
    spans = chunk_spans(tracking, chunk_frames)
    if path.suffix.lower() != ".zip":
        chunks = map(path.with_name, chunk_names(path, len(spans))[1:])
        origin.check_targets(*chunks, is_export=partial(_is_export, kind=WCON))
    files = write_wcon(path, recording, tracking, spans=spans, version=undula.__version__)
    return [file.name for file in files]


def to_tierpsy(request: Request) -> Exported:
    """Write a ``_featuresN`` file for each recording, and one pair of summary tables."""
    from undula import features
    from undula.io.trackers.tierpsy_summary import write_summary_pair

    output, ids = request.output, [entry.id for entry in request.entries]
    unit, in_pixels = request.length_unit()
    if unit == "um" and in_pixels:
        raise UndulaError(
            f"The scale of {some_of(in_pixels)} is unknown, and one summary cannot mix units. Give "
            "it with `undula features --um-per-px` or the sheet, or choose with --recording."
        )
    if output.suffix.lower() not in HDF5_SUFFIXES:
        paths = {id: output / f"{id}{_FEATURES_ENDING}" for id in ids}
    elif len(ids) == 1:
        paths = {ids[0]: output}
    else:
        stem = output.stem.removesuffix("_featuresN")
        paths = {id: output.with_name(f"{stem}_{id}{_FEATURES_ENDING}") for id in ids}
    request.check_targets(*paths.values(), is_export=partial(_is_export, kind=FEATURES_N))
    summaries, failures = request.write_each(write_features_of, paths, row_s=3e-5)
    if not (files := [paths[id] for id in summaries]):
        return Exported([], failures)
    rows = [(place, row) for place, own in enumerate(summaries.values()) for row in own]
    pair = write_summary_pair(
        files[0].parent,
        files=files,
        rows=[(place, midlines, well) for place, (midlines, well, _) in rows],
        names=features.feature_names(_FEATURE_SET),
        values=np.array([values for _, (_, _, values) in rows]),
        length_unit=unit,
    )
    return Exported(files + pair, failures)


def write_features_of(
    origin: Origin, *, id: str, path: Path, on_share: object
) -> list[tuple[int, str | None, np.ndarray]]:
    """Write one recording, and return the count of midlines, well and values of each summary."""
    from undula import features
    from undula.io.trackers.tierpsy_writer import write_features_n
    from undula.study.feature_config import FeatureConfig

    recording, tracking = origin.results.recording(id), origin.tracking(id)
    folder, fps = ResultsFolder(origin.results.path), recording.calibration.fps
    names, every = features.feature_names(_FEATURE_SET), features.series_names()
    columns = every[: every.index("turn") + 1]  # Undula's own come after Tierpsy's
    series = features.measure(
        tracking,
        fps=fps,
        ventral_side=recording.ventral_side,
        names=[*names, *columns],
        eigenworms=FeatureConfig(folder, folder.read_settings()).eigenworms,
    )
    placed = [each for each in series if each.well]
    by_well = {"by": "well"} if placed else {}
    table = features.summarise_by(placed or series, fps=fps, names=names, **by_well)  # type: ignore[arg-type]
    rows = list(zip(table.selections, table.values, strict=True))
    write_features_n(
        path,
        recording,
        replace(tracking, tracks=features.smooth_tracks(tracking, fps=fps)),
        unit=origin.results.length_unit(id),
        series=series,
        series_names=columns,
        summary_names=names,
        summaries={row.well: values for row, values in rows},
    )
    return [(row.midlines, row.well, values) for row, values in rows]


def _is_export(path: Path, kind: FileFormat) -> bool:
    """Tell Undula's file from another program's, which has the very name that an export gets."""
    try:
        return bool(kind.exported_id(path))
    except InputError:
        return False
