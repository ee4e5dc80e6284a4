"""From one recording's tracks to its time series, and on to its rows of each table."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from undula import features
from undula.io.stored.metadata import SummariesMetadata
from undula.io.stored.summaries import TableRows
from undula.model.array_store import ArrayStore
from undula.model.cores import ONE_CORE, Cores
from undula.model.errors import UndulaError
from undula.model.plates import bad_wells, plain_well
from undula.model.recording import Calibration
from undula.model.series import TimeSeries
from undula.model.tracking import Tracking
from undula.model.wording import counted, flag, some_of
from undula.study.feature_config import FeatureConfig
from undula.study.feature_options import MAX_WINDOWS, FeatureOptions
from undula.study.regions import out_of_view, regions_on_plate
from undula.study.stored_recording import TrackedRecording

EVENT_MEASURES = {
    "start_s": ("s", "The time of the frame before the event."),
    "end_s": ("s", "The time of its last frame."),
    "duration_s": ("s", "How long it lasted."),
    "x": ("{length}", "Where the centroid was at its start, on the plate."),
    "y": ("{length}", "Where the centroid was at its start, on the plate."),
    "distance": ("{length}", "How far the centroid travelled during it."),
    "reorientation_rad": ("rad", "The angle between the body's directions before and after."),
}
EVIDENCE_MEASURES = {
    "n_worms": ("1", "The most worms that the row pools at any one time."),
    "worm_seconds": ("s", "The time for which they were tracked, summed over the worms."),
    "tracks": ("1", "How many tracks the row pools."),
    "midlines": ("1", "How many worm-frames with a midline the row pools."),
}

# Events lie within a track, so those of a very long recording are listed a few tracks at a time.
_ROWS_AT_ONCE = 1_000_000

Split = Literal["recording", "well", "track"]
Windows = dict[str, list[tuple[float, float]]]


def measure_series(
    recording: TrackedRecording,
    config: FeatureConfig,
    *,
    names: Collection[str] | None = None,
    cores: Cores = ONE_CORE,
) -> list[TimeSeries]:
    """Measure the time series that `config` asks for, or else those named."""
    tracking, um_per_px = recording.tracking, recording.calibration.um_per_px
    regions = regions_on_plate(tracking, recording.shapes, um_per_px)
    if names is None:
        names = [*config.columns, *(features.region_summary(region.name) for region in regions)]
    uses_eigenworms = any("eigen_projection" in name for name in names)
    return features.measure(
        _on_plate(tracking, um_per_px),
        fps=recording.calibration.fps,
        ventral_side=recording.recording.ventral_side,
        names=list(names),
        eigenworms=config.eigenworms if uses_eigenworms else None,
        regions=regions,
        cores=cores,
    )


def _on_plate(tracking: Tracking, um_per_px: float | None) -> Tracking:
    """Return ``tracking.on_plate``, with the tracks of a very long recording on disk."""
    store = ArrayStore(sum(map(len, tracking.tracks)))
    if not store.on_disk:
        return tracking.on_plate(um_per_px)
    tracking = tracking if tracking.position_known else tracking.with_position_flag()
    tracks = []
    for track in tracking.tracks:
        alone = replace(tracking, tracks=[track]).on_plate(um_per_px)
        tracks.append(store.put_fields(alone.tracks[0]))
    return replace(alone, tracks=tracks)


def summarise(
    recording: TrackedRecording, series: Sequence[TimeSeries], config: FeatureConfig
) -> tuple[dict[str, TableRows], SummariesMetadata]:
    """Return a recording's rows of each table that is asked for, and their metadata."""
    tracking, calibration, unit = recording.tracking, recording.calibration, recording.length_unit
    fps, warnings = calibration.fps, []
    wells = [well.name for well in tracking.wells] + [each.well for each in series if each.well]
    kept = kept_tracks(series, config.options, calibration, unit)
    in_wells = [each for each in kept if each.well or not wells]
    bad = bad_wells(recording.recording)
    in_good_wells = [each for each in kept if plain_well(each.well or "") not in bad]
    if series and not kept:
        warnings.append("No track passes the filters.")
    if len(in_wells) < len(kept):
        warnings.append("Tracks outside every well are left out of the wells' rows.")
    windows = _windows(config.options, tracking, fps, warnings)

    def table(by: Split, cuts: Windows | None = None) -> features.SummaryTable:
        chosen = {"well": in_wells, "recording": in_good_wells, "track": kept}
        return features.summarise_by(
            chosen[by],
            fps=fps,
            by=by,
            windows=None if cuts is None else list(cuts.values()),
            wells=wells,
            names=config.names,
        )

    def rows(table: features.SummaryTable) -> TableRows:
        named = list(windows.items())
        keys = [_keys(row, named) for row in table.selections]
        return TableRows(keys, table.names, table.values)

    replicate: Split = "well" if wells else "recording"
    replicates = table(replicate)
    if replicates.thin:
        warnings.append(
            f"Too few frames show {some_of(replicates.thin)}, so their summaries are left empty."
        )
    makers = {
        "features": lambda: rows(replicates),
        "evidence": lambda: _evidence(replicates.selections),
        "events": lambda: _events(kept, fps),
        "features_by_recording": lambda: rows(table("recording")),
        "features_by_track": lambda: rows(table("track")),
        "features_by_window": lambda: rows(table(replicate, windows)),
        "features_by_track_and_window": lambda: rows(table("track", windows)),
    }
    if unseen := out_of_view(tracking, recording.shapes):
        warnings.append(f"Regions lie outside the picture: {some_of(unseen)}.")
    metadata = SummariesMetadata(unit=unit, doubts=warnings, tracks=len(series), kept=len(kept))
    return {name: makers[name]() for name in config.tables}, metadata


def kept_tracks(
    series: Sequence[TimeSeries], options: FeatureOptions, calibration: Calibration, unit: str
) -> Sequence[TimeSeries]:
    """Return the tracks that pass the limits on duration and size."""
    limits = {"min_duration_s": options.min_duration_s} if options.min_duration_s else {}
    if not series or not (limits or options.sizes):
        return series
    for name, (size, own_unit) in options.sizes.items():
        if own_unit != unit and calibration.um_per_px is None:
            stated = "micrometres" if own_unit == "um" else "pixels"
            raise UndulaError(
                f"{flag(name)} is in {stated}, and the scale is unknown. "
                f"Give --um-per-px, or the limit in {unit}, as 40{unit}."
            )
        limits[name] = size if own_unit == unit else size * (calibration.um_per_px or 1)
    return features.TrackFilter(**limits).apply(series, fps=calibration.fps)


def _windows(
    options: FeatureOptions, tracking: Tracking, fps: float | None, warnings: list[str]
) -> Windows:
    """Return the windows, cut to the recording: time that was not recorded has no worm count."""
    if not (options.windows or options.window_s):
        return {}
    if fps is None or np.isnan(tracking.time_s).all():
        warnings.append("Time windows need a frame rate, so it has none. Give it with --fps.")
        return {}
    first, beyond = (
        round(np.nanmin(tracking.time_s) * fps),
        round(np.nanmax(tracking.time_s) * fps) + 1,
    )
    asked = options.intervals
    if step_s := options.window_s:
        indices = range(math.floor(first / fps / step_s), math.ceil(beyond / fps / step_s))
        if step_s * fps < 1 or indices.stop - indices.start > MAX_WINDOWS:
            raise UndulaError(
                f"--window-s {step_s:g} is under a frame, or gives over {MAX_WINDOWS:,} windows. "
                "Give a longer one."
            )
        spans = ((index * step_s, (index + 1) * step_s) for index in indices)
        asked = {f"{start:.10g}-{end:.10g}": [(start, end)] for start, end in spans}
    windows = {}
    for name, intervals in asked.items():
        cut = ((max(start, first / fps), min(end, beyond / fps)) for start, end in intervals)
        if inside := [(start, end) for start, end in cut if round(start * fps) < round(end * fps)]:
            windows[name] = inside
    if options.windows and (missed := [name for name in asked if name not in windows]):
        warnings.append(f"No frame lies in {counted(len(missed), 'window')}: {some_of(missed)}.")
    return windows


def _keys(
    row: features.Selection, windows: list[tuple[str, list[tuple[float, float]]]]
) -> dict[str, str]:
    keys = {"well": row.well or ""}
    for name, count in zip(EVIDENCE_MEASURES, _counts(row), strict=True):
        keys[name] = "" if math.isnan(count) else f"{count:.10g}"
    if row.track is not None:
        keys["track"] = str(row.track)
    if row.window is not None:
        keys["window"], intervals = windows[row.window]
        keys["window_start_s"] = f"{min(start for start, _ in intervals):.10g}"
        keys["window_end_s"] = f"{max(end for _, end in intervals):.10g}"
    return keys


def _counts(row: features.Selection) -> tuple[float, ...]:
    """Return a row's `EVIDENCE_MEASURES`."""
    return row.worms, row.worm_seconds, row.tracks, row.midlines


def _evidence(rows: Sequence[features.Selection]) -> TableRows:
    keys = [{"well": row.well or ""} for row in rows]
    return TableRows(keys, list(EVIDENCE_MEASURES), np.array([_counts(row) for row in rows]))


def _events(series: Sequence[TimeSeries], fps: float | None) -> TableRows:
    groups: list[list[TimeSeries]] = [[]]
    rows = 0
    for one in series:
        groups[-1].append(one)
        if (rows := rows + len(one.tick)) > _ROWS_AT_ONCE:
            groups.append([])
            rows = 0
    events = [event for group in groups for event in features.event_table(group, fps=fps)]
    events.sort(key=lambda event: (event.track, event.start_s))
    keys = [
        {
            "well": event.well or "",
            "track": str(event.track),
            "kind": event.kind,
            "complete": str(event.complete),
        }
        for event in events
    ]
    values = [[getattr(event, name) for name in EVENT_MEASURES] for event in events]
    return TableRows(keys, list(EVENT_MEASURES), np.reshape(values, (-1, len(EVENT_MEASURES))))
