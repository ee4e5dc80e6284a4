"""From one recording's time series to its rows of each table."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from undula import features
from undula.io.stored.summaries import TableRows
from undula.model.errors import UndulaError
from undula.model.recording import Calibration
from undula.model.series import TimeSeries
from undula.model.tracking import Tracking
from undula.model.wording import counted, some_of
from undula.study.feature_options import MAX_WINDOWS, FeatureOptions, flag
from undula.study.places import is_in_um
from undula.study.recipe import Recipe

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


def summarise(
    series: Sequence[TimeSeries], tracking: Tracking, calibration: Calibration, recipe: Recipe
) -> tuple[dict[str, TableRows], dict[str, Any]]:
    """Return the rows of each table that is asked for; and their unit, with doubts about them."""
    fps, doubts = calibration.fps, []
    unit = "um" if calibration.um_per_px or is_in_um(tracking) else "px"
    wells = [well.name for well in tracking.wells] + [each.well for each in series if each.well]
    kept = kept_tracks(series, recipe.options, calibration, unit)
    placed = [each for each in kept if each.well or not wells]
    if series and not kept:
        doubts.append("No track passes the filters.")
    if len(placed) < len(kept):
        doubts.append("Tracks outside every well are left out of the wells' rows.")
    windows = _windows(recipe.options, tracking, fps, doubts)

    def table(by: Split, cuts: Windows | None = None) -> features.SummaryTable:
        return features.summarise_by(
            placed if by == "well" else kept,
            fps=fps,
            by=by,
            windows=None if cuts is None else list(cuts.values()),
            wells=wells,
            names=recipe.names,
        )

    def rows(table: features.SummaryTable) -> TableRows:
        named = list(windows.items())
        keys = [_keys(row, named) for row in table.selections]
        return TableRows(keys, table.names, table.values)

    replicate: Split = "well" if wells else "recording"
    replicates = table(replicate)
    if replicates.thin:
        doubts.append(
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
    about = {"unit": unit, "doubts": doubts, "tracks": len(series), "kept": len(kept)}
    return {name: makers[name]() for name in recipe.tables}, about


def kept_tracks(
    series: Sequence[TimeSeries], options: FeatureOptions, calibration: Calibration, unit: str
) -> Sequence[TimeSeries]:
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
    options: FeatureOptions, tracking: Tracking, fps: float | None, doubts: list[str]
) -> Windows:
    """Return the windows, cut to the recording: time that was not filmed has no worm count."""
    if not (options.windows or options.window_s):
        return {}
    if fps is None or np.isnan(tracking.time_s).all():
        doubts.append("Time windows need a frame rate, so it has none. Give it with --fps.")
        return {}
    first, beyond = (
        round(np.nanmin(tracking.time_s) * fps),
        round(np.nanmax(tracking.time_s) * fps) + 1,
    )
    asked = options.intervals
    if step_s := options.window_s:
        places = range(math.floor(first / fps / step_s), math.ceil(beyond / fps / step_s))
        if step_s * fps < 1 or places.stop - places.start > MAX_WINDOWS:
            raise UndulaError(
                f"--window-s {step_s:g} is under a frame, or gives over {MAX_WINDOWS:,} windows. "
                "Give a longer one."
            )
        spans = ((place * step_s, (place + 1) * step_s) for place in places)
        asked = {f"{start:.10g}-{end:.10g}": [(start, end)] for start, end in spans}
    windows = {}
    for name, intervals in asked.items():
        cut = ((max(start, first / fps), min(end, beyond / fps)) for start, end in intervals)
        if inside := [(start, end) for start, end in cut if round(start * fps) < round(end * fps)]:
            windows[name] = inside
    if options.windows and (missed := [name for name in asked if name not in windows]):
        doubts.append(f"No frame lies in {counted(len(missed), 'window')}: {some_of(missed)}.")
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
