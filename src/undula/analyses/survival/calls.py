"""Calls of death or paralysis from repeated recordings, and the user's corrections of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from undula.analyses.base import activity
from undula.analyses.recordings import Recordings, row_labels
from undula.analyses.survival.animals import (
    Animals,
    read_status,
    read_times,
    time_column,
    trial_columns,
)
from undula.analyses.survival.movement import (
    MIN_SECONDS,
    Evidence,
    State,
    snapshot_evidence,
    tracked_evidence,
)
from undula.analyses.survival.options import SurvivalSettings
from undula.io.tabular.cell_text import letters, tidy
from undula.io.tabular.column_roles import columns_meaning
from undula.io.tabular.csv_files import write_table
from undula.io.tabular.labels import days_of
from undula.io.tabular.user_table import as_user_table, read_user_table
from undula.model.errors import InputError
from undula.model.label_names import words_of
from undula.model.wording import counted, nearest, some_of
from undula.stats.exclusions import excluded_rows

CALLS, EVIDENCE, CORRECTIONS = "survival_calls", "survival_evidence", "survival_corrections"

_IDENTITY = ("strain", "treatment", "dose", "plate", "well", "worm")
_LEFT_OUT = "exclude"
_RELIABLE_LENGTH_PX = 40


class Call(NamedTuple):
    """The recording at which an animal died or was censored; None if it was never found."""

    recording: int | None
    has_died: bool
    reason: str


def call_of(states: Sequence[State]) -> Call:
    """Call one animal from its state in each recording, in order of time.

    Examples
    --------
    >>> call_of(["moving", "still", "moving", "still", "still"])
    Call(recording=3, has_died=True, reason='still from then on')
    >>> call_of(["moving", "moving", "not found"])
    Call(recording=1, has_died=False, reason='lost')
    """
    last_moving = max((i for i, state in enumerate(states) if state == "moving"), default=-1)
    still = [i for i, state in enumerate(states) if state == "still" and i > last_moving]
    if still:
        reason = "still from then on"
        if last_moving < 0:
            reason = "never seen to move"
        elif len(still) == 1:
            reason = "still in one recording only"
        elif still[0] > last_moving + 1:
            reason = "not found for a while, then still"
        return Call(still[0], True, reason)
    if last_moving < 0:
        return Call(None, False, "never found")
    return Call(last_moving, False, "moving at the end" if states[-1] == "moving" else "lost")


def call_animals(source: Recordings, options: SurvivalSettings) -> Animals:
    """Follow each animal through its recordings, and call when it died."""
    if options.event or options.censored or options.counts:
        cause = "it holds recordings, so no column says who died"
        raise InputError(source.name, cause, "Leave out --event, --censored and --counts")
    wells, evidence = _tracked_wells(source)
    labels = pd.DataFrame(source.labels)
    column = time_column(source.name, list(labels), options.time)
    times, unit = read_times(source.name, column, labels[column].tolist())
    source.note(f"The time is `{column}`.")
    is_excluded, reasons = excluded_rows(
        source.labels, np.arange(len(labels), dtype=float)[:, None]
    )
    source.warn(*reasons)
    if (untimed := np.isnan(times) & ~is_excluded).any():
        names = some_of(labels["recording"][untimed].unique().tolist())
        source.warn(f"Recordings or wells without a `{column}` are skipped: {names}.")
    rows = pd.DataFrame({"recording": labels["recording"], "well": wells, "time": times})
    rows = rows[~is_excluded & ~untimed].sort_values("time", kind="stable")
    labels = labels.drop(columns=column).loc[rows.index]
    rows.insert(0, "animal", _animal_names(source, labels, rows, options.by))
    rows = rows.sort_values("animal", kind="stable")
    _search_snapshots(source, rows, evidence)
    rows = rows.join(pd.DataFrame(map(asdict, evidence)))
    if (length := rows["length_px"].median()) < _RELIABLE_LENGTH_PX:
        source.warn(
            f"The animals are only {length:.0f} pixels long, so noise can make a dead one seem to "
            f"move. Record them at {_RELIABLE_LENGTH_PX} pixels or more."
        )
    _check_single_animals(source, rows)

    calls = pd.DataFrame([_call_row(own) for _, own in rows.groupby("animal")])
    calls = _corrected(source, options, calls)
    is_used = calls["time"].notna().to_numpy()
    if not is_used.any():
        cause = f"no animal was tracked for {MIN_SECONDS} s"
        raise InputError(source.name, cause, "See the report for why, or record for longer")
    own_labels = _labels_of_animals(labels, rows["animal"])[is_used]
    return Animals(
        name=source.name,
        labels={str(name): cells.to_numpy(str) for name, cells in own_labels.items()},
        progress=source.progress,
        control=source.control,
        ignored=source.ignored,
        notes=source.notes,
        warnings=source.warnings,
        time=calls["time"].to_numpy(float)[is_used],
        event=calls["event"].to_numpy()[is_used] == 1,
        time_unit=unit,
        outcome=options.outcome or ("paralysis" if unit in ("s", "min") else "death"),
        folder=source.folder,
        inputs=source.inputs,
        calls={CALLS: calls, EVIDENCE: rows.reset_index(drop=True)},
        failures=source.failures,
    )


def _tracked_wells(source: Recordings) -> tuple[list[str], list[Evidence]]:
    """Give the source a row per recording or well, and return their wells and evidence."""
    rows, wells, evidence = [], [], []
    recordings = source.load()
    with activity(source.progress, "Measuring movement") as advance:
        for index, recording in enumerate(recordings):
            try:
                tracking = recording.load_tracking()
            except InputError as error:
                source.fail(recording.id, error)
                continue
            for well, tracks in tracking.tracks_by_well().items():
                rows.append(row_labels(recording, well))
                wells.append(well)
                evidence.append(tracked_evidence(tracking, tracks))
            advance((index + 1) / len(recordings))
    if not rows:
        raise InputError(source.name, "it has no tracked recordings", "Run `undula run` first")
    source.set_rows(rows)
    return wells, evidence


def _animal_names(
    source: Recordings, labels: pd.DataFrame, rows: pd.DataFrame, by: str | None
) -> pd.Series:
    """Return the name of each row's animal, such as ``strain=N2, plate=1, well=A1``."""
    columns = [name for meaning in _IDENTITY for name in columns_meaning(meaning, labels)[:1]]
    if not any(columns_meaning(meaning, labels) for meaning in ("plate", "well", "worm")):
        cause = "its sheet does not say which recordings are of the same animal"
        raise InputError(source.name, cause, "Add a `worm` column")
    replicates = [name for name in labels if "replicate" in words_of(name)]
    columns = [*trial_columns(labels), *replicates, *columns]
    group = source.column(by) if by else source.control.column if source.control else None
    # The groups' column is used only if needed, so that names do not depend on the comparison.
    for names in (columns, [*filter(None, [group]), *columns]):
        cells = labels[[name for name in dict.fromkeys(names) if name not in source.ignored]]
        animals = pd.Series(
            [
                ", ".join(f"{k}={v}" for k, v in row.items() if v)
                for row in cells.to_dict("records")
            ],
            labels.index,
        )
        is_twice = rows.assign(animal=animals).duplicated(["animal", "time"], keep=False)
        if not is_twice.any():
            break
    else:
        animal, time = animals[is_twice].iloc[0], rows["time"][is_twice].iloc[0]
        recordings = rows["recording"][(animals == animal) & (rows["time"] == time)].tolist()
        cause = f"{some_of(recordings)} all show the animal {animal!r} at time {time:g}"
        remedy = (
            "Tell animals apart by `worm`, `plate` or `trial`, or `exclude` repeats in the sheet"
        )
        raise InputError(source.name, cause, remedy)
    if animals.is_unique:
        cause = "no animal was recorded more than once"
        raise InputError(source.name, cause, "Give the recordings of one animal the same `worm`")
    return animals


def _search_snapshots(source: Recordings, rows: pd.DataFrame, evidence: list[Evidence]) -> None:
    """Look again for animals that lost their track for good, and update their `evidence`."""
    recordings = {recording.id: recording for recording in source.recordings}
    scales = {id: each.calibration.um_per_px or 1 for id, each in recordings.items()}
    wanted: dict[str, dict[str, tuple[int, float]]] = defaultdict(dict)
    for _, own in rows.groupby("animal"):
        length = np.nan
        missing: list[tuple[int, str, str]] = []
        for row, id, well in own[["recording", "well"]].itertuples():
            if evidence[row].state == "moving":
                length, missing = evidence[row].length_px * scales[id], []
            elif evidence[row].state == "not found" and np.isfinite(length):
                missing.append((row, id, well))
        for row, id, well in missing:
            wanted[id][well] = row, length / scales[id]
    with activity(source.progress, "Looking for untracked animals") as advance:
        for index, (id, wells) in enumerate(wanted.items()):
            lengths = {well: length for well, (_, length) in wells.items()}
            recording, tracking = recordings[id], recordings[id].load_tracking()
            areas, places = recording.excluded_areas(tracking), recording.excluded_places()
            for well, found in snapshot_evidence(tracking, lengths, areas, places).items():
                evidence[wells[well][0]] = found
            advance((index + 1) / len(wanted))


def _check_single_animals(source: Recordings, rows: pd.DataFrame) -> None:
    is_crowded = rows[rows["animals"] > 0].groupby("animal")["animals"].median() > 1
    if is_crowded.mean() > 0.5:
        cause = "most of its recordings or wells hold several animals, which cannot be told apart"
        remedy = "Use `undula curve` for the fraction that moves, or give a table of counts"
        raise InputError(source.name, cause, remedy)
    if is_crowded.any():
        names = some_of([*map(repr, is_crowded.index[is_crowded])], 3)
        source.warn(f"Several animals share {names}. The call there is of the last that moved.")


def _call_row(rows: pd.DataFrame) -> dict[str, object]:
    """Return one animal's row of the table of calls, given its rows of evidence."""
    index, has_died, reason = call_of(rows["state"].tolist())
    at = rows.iloc[index or 0]
    if has_died and at["found_by"] == "snapshots":
        reason = "untracked, but a still body is in the snapshots"
    return {
        "animal": at["animal"],
        "time": np.nan if index is None else at["time"],
        "event": np.nan if index is None else float(has_died),
        "reason": reason,
        "check": reason not in ("still from then on", "moving at the end"),
        "recording": at["recording"],
        "states": "".join({"moving": "M", "still": "S"}.get(state, "?") for state in rows["state"]),
    }


def _corrected(source: Recordings, options: SurvivalSettings, calls: pd.DataFrame) -> pd.DataFrame:
    """Return the calls with the user's corrections. Start the file of corrections if it is new."""
    calls = calls.assign(called_time=calls["time"], called_event=calls["event"], corrected=False)
    name, table = "the corrections", None
    if options.corrections is not None:
        table = as_user_table(options.corrections, lambda column: True)
    elif source.folder:
        path = source.folder.table(CORRECTIONS)
        if not path.exists():
            write_table(path, calls[["animal", "recording"]].assign(time="", event="", reason=""))
        source.inputs.append(CORRECTIONS)
        name, table = str(path), read_user_table(path, lambda column: True)
    if table is None:
        return calls
    table = table.rename(columns=letters).reindex(columns=["animal", "time", "event", "reason"])
    table = table.fillna("").astype(str).map(tidy)
    table = table[(table["time"] != "") | (table["event"] != "")]
    calls = calls.set_index("animal")
    for row, animal, time, event, reason in table.itertuples():
        if animal not in calls.index:
            remedy = f"The nearest under `animal` are {nearest(animal, calls.index)}"
            raise InputError(name, f"row {row} is of {animal!r}, which was not recorded", remedy)
        if calls.loc[animal, "corrected"]:
            raise InputError(name, f"it corrects {animal!r} twice", "Keep one of the rows")
        if event.casefold() == _LEFT_OUT:
            calls.loc[animal, ["time", "event"]] = np.nan
        else:
            if time:
                calls.loc[animal, "time"] = read_times(name, "time", [time])[0][0]
            if event:
                calls.loc[animal, "event"] = read_status(name, table["event"][[row]], "event")[row]
            if calls.loc[animal, "event"] not in (0, 1) or np.isnan(calls.loc[animal, "time"]):
                remedy = f"Give a `time`, and 1, 0 or {_LEFT_OUT} under `event`"
                raise InputError(name, f"row {row} is not a whole call", remedy)
        calls.loc[animal, ["reason", "check", "corrected"]] = reason or "corrected", False, True
    return calls.reset_index()


def _labels_of_animals(labels: pd.DataFrame, animals: pd.Series) -> pd.DataFrame:
    """Return the labels that stay the same throughout each animal's life, under usual names."""
    by_animal = labels.groupby(animals)
    kept = by_animal.first().loc[:, by_animal.nunique().max() == 1]
    # Animals that were first recorded on one day are a cohort.
    for name in columns_meaning("day", labels)[:1]:
        plates = [column for column in kept if columns_meaning("plate", [column])]
        first = by_animal[name].first()
        if plates:  # the labels are in order of time, so this is each plate's first recording
            others = [n for n in kept if not any(columns_meaning(m, [n]) for m in ("well", "worm"))]
            first = labels.groupby(others)[name].transform("first").groupby(animals).first()
        kept["day"] = first.map(days_of(first))
    for meaning in ("plate", "well", "worm"):
        kept = kept.rename(columns=dict.fromkeys(columns_meaning(meaning, kept)[:1], meaning))
    return kept.drop(columns=["recording", "length_unit"], errors="ignore")


def describe_calls(calls: pd.DataFrame) -> list[str]:
    """Return the warnings that go with calls from recordings."""
    warnings = [
        "The calls from recordings have been tried on simulated worms only. A living animal that "
        "lies still through its last recordings is called too early. Check some calls by eye."
    ]
    if calls["check"].any():
        reasons = calls["reason"][calls["check"]].value_counts()
        listed = "; ".join(f"{reason}: {count}" for reason, count in reasons.items())
        warnings.append(
            f"Check {counted(calls['check'].sum(), 'call')} in `tables/{CALLS}.csv` ({listed}). To "
            f"overrule one, fill in its row of `tables/{CORRECTIONS}.csv` and run this again."
        )
    return warnings
