"""The numbers of worms in each region: counted in recordings, or read from a user's table."""

import numpy as np
import pandas as pd

from undula.analyses.chemotaxis.counting import take_census
from undula.analyses.recordings import AnyRecording, Recordings, row_labels
from undula.features.regions import in_outlines
from undula.io.tabular.cell_text import letters
from undula.model.errors import InputError, UndulaError
from undula.stats.design_draft import quoted
from undula.study.profiles.source import Source
from undula.study.regions import regions_as_stored

TIME_POINTS = 61
TEST, CONTROL, TOTAL, UNTRACKED = "worms_test", "worms_control", "worms_total", "worms_untracked"
LOST = "worms_untracked_elsewhere"

HEADERS = {
    TEST: ("test", "odour", "odor", "odorant", "attractant", "wormstest"),
    CONTROL: ("control", "ethanol", "vehicle", "diluent", "wormscontrol"),
    TOTAL: ("total", "wormstotal"),
}
"""What a user's table may call each count."""
OTHER_HEADERS = ("other", "elsewhere", "outside", "middle", "neutral", "origin")


def count_recordings(source: Recordings) -> pd.DataFrame:
    """Return the counts over time. The index is each row's replicate, whose labels are set."""
    source.load_features()  # the features change with the regions, which makes this outdated
    rows: list[dict[str, str]] = []
    tables: list[pd.DataFrame] = []
    for recording in source.recordings:
        try:
            wells = _count_wells(recording)
        except UndulaError as error:
            source.fail(recording.id, InputError(recording.id, error.message, "It is left out"))
            continue
        rows += [row_labels(recording, well) for well in wells]
        tables += wells.values()
    if not tables:
        remedy = "Name the two spots test and control, with --regions or in the viewer"
        raise InputError(source.name, "no recording could be counted", remedy)
    source.set_rows(rows)
    return pd.concat(tables, keys=range(len(tables))).droplevel(1)


def _count_wells(recording: AnyRecording) -> dict[str, pd.DataFrame]:
    tracking = recording.load_tracking()
    regions = regions_as_stored(tracking, recording.shapes, recording.calibration.um_per_px)
    names = dict.fromkeys(["test", "control", *(region.name for region in regions)])
    outlines = {name: [each.outline for each in regions if each.name == name] for name in names}
    if not all(outlines.values()):
        raise UndulaError("it lacks a region called test or control")
    if not tracking.position_known:
        raise UndulaError("the camera moved by an unknown amount")
    frames = np.unique(np.linspace(0, len(tracking.time_s) - 1, TIME_POINTS).round().astype(int))
    tables, excluded = {}, recording.excluded_areas(tracking)
    for well, tracks in tracking.tracks_by_well().items():
        position, is_tracked = take_census(tracking, tracks, frames, excluded)
        in_view = ~np.isnan(position)
        columns = {"frame": frames, "time_s": tracking.time_s[frames]}
        for name, own in outlines.items():
            inside = in_outlines(position.ravel(), own).reshape(position.shape)
            columns[f"worms_{name}"] = (inside & in_view).sum(axis=0)
        columns[TOTAL] = in_view.sum(axis=0)
        columns[UNTRACKED] = (in_view & ~is_tracked).sum(axis=0)
        is_at_spot = in_outlines(position.ravel(), outlines["test"] + outlines["control"])
        columns[LOST] = (in_view & ~is_tracked & ~is_at_spot.reshape(position.shape)).sum(axis=0)
        tables[well] = pd.DataFrame(columns)
    return tables


def is_label(header: str) -> bool:
    """Return whether a column of a user's table is not named like a count of worms."""
    return all(letters(header) not in names for names in (*HEADERS.values(), OTHER_HEADERS))


def counts_in_table(source: Source) -> pd.DataFrame:
    """Return the counts of a user's table, which has a row per plate."""
    values = source.profiles.values.rename(columns=letters)
    found = {
        name: values[own[0]]
        for name, headers in HEADERS.items()
        if (own := [header for header in headers if header in values])
    }
    if TEST not in found or CONTROL not in found:
        remedy = "Head the counts test and control, and those of the other worms other or total"
        raise InputError(source.name, "it has no counts at the test and control spots", remedy)
    if TOTAL not in found:
        found[TOTAL] = found[TEST] + found[CONTROL] + _other_worms(source)
    counts = pd.DataFrame(found)
    is_wrong = (counts < 0).any(axis=1) | (counts[TEST] + counts[CONTROL] > counts[TOTAL] + 1e-9)
    if is_wrong.any():
        cause = f"plate {is_wrong.argmax() + 1} has a negative count, or more worms than its total"
        raise InputError(source.name, cause, "Correct its counts")
    return counts.reset_index(drop=True)


def _other_worms(source: Source) -> pd.Series | int:
    """Return the worms at neither spot; NaN for a plate on which they were not counted."""
    values = source.profiles.values
    others = [name for name in values if letters(name) in OTHER_HEADERS]
    unused = [name for name in values if is_label(name) and not (values[name] % 1).any()]
    if unused:
        source.warn(
            f"The total leaves out {quoted(unused)}. If those are worms, head their column other, "
            "or add a column total."
        )
    if not others:
        source.note("There is no column other or total, so the total is test plus control.")
        return 0
    return values[others].sum(axis=1, min_count=1)


def chemotaxis_index(counts: pd.DataFrame) -> pd.Series:
    """Return the worms at the test spot minus those at the control spot, over all worms."""
    return (counts[TEST] - counts[CONTROL]) / counts[TOTAL]
