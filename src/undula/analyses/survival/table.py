"""Anyone's table as animals. It may have a row per animal, per animal and check, or per count."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from undula.analyses.survival.animals import (
    ALIVE,
    DEAD,
    REMOVED,
    Animals,
    named_column,
    read_status,
    read_times,
    speaks_of_paralysis,
    time_column,
    time_rank,
)
from undula.analyses.survival.options import Counts, SurvivalSettings
from undula.io.tabular.cell_text import letters, tidy
from undula.io.tabular.column_roles import columns_meaning, is_bookkeeping
from undula.io.tabular.labels import date_in
from undula.io.tabular.user_table import as_text, as_user_table, read_user_table
from undula.model.errors import InputError
from undula.model.label_names import kind_of, words_of
from undula.model.wording import counted, typed
from undula.stats.design_draft import quoted
from undula.stats.grouping import codes, is_nested, rows_by
from undula.study.labelled_rows import listed
from undula.study.profiles.source import Source, is_written, open_source
from undula.study.progress import Progress, Silent

MAX_ANIMALS = 1_000_000

_ROLE_NAMES = {
    "event": f"event events status fate outcome observed e {DEAD}".split(),
    "censored": REMOVED.split(),
    "alive": ALIVE.split(),
    "total": ["total", "initial", "n", "count", "freq", "frequency"],
    "unclear": ["censor", "cens", "censoring"],
}
_FILLER_WORDS = {"n", "no", "num", "number", "of", "count", "is", "worm", "worms", "animals", "new"}
_CENSORED_TIME = r"^>\s*|\s*\+$"  # as in >30 or 30+
_NUMBERS = ("time", "event", "censored", "alive", "total")


@dataclass(frozen=True)
class _Columns:
    """The names of the columns that are not labels. Several may count censored animals."""

    time: str
    event: str | None
    censored: list[str]
    alive: str | None
    total: str | None

    @property
    def statuses(self) -> list[str]:
        return [name for name in (self.event, *self.censored, self.alive) if name]


def read_animals(options: SurvivalSettings, progress: Progress) -> Animals:
    """Read a table in any of its layouts, and prepare the folder for the results."""
    given = options.source
    name = "the table" if isinstance(given, pd.DataFrame) else str(given)
    stated = [options.by, options.unit, *listed(options.within), *listed(options.block)]
    kept = {letters(column) for column in [*stated, *listed(options.ignore)] if column}

    def is_label(column: str) -> bool:
        return letters(column) in kept or is_bookkeeping(column) or kind_of(column) == "condition"

    def is_text(column: str) -> bool:
        return bool(_role_of(column)) or (is_label(column) and not time_rank(column))

    if isinstance(given, pd.DataFrame):
        table = as_user_table(given, is_text)
    else:
        path = Path(name).expanduser()
        if not path.exists():
            raise InputError(path, "there is no such file or folder", "Check the path")
        try:
            table = read_user_table(path, is_text)
        except InputError:  # a few times may be typed as text, such as 30+
            table = read_user_table(path, lambda column: is_text(column) or time_rank(column) > 0)
    if table.empty:
        raise InputError(name, "it has no rows", "Give a row per animal")
    candidates = [column for column in table if letters(column) not in kept]
    time = time_column(name, [*table] if options.time else candidates, options.time)
    other_numbers = [n for n in table.select_dtypes(float) if n != time and not is_label(n)]
    columns = _find_columns(name, table, time, options)
    if other_numbers and not columns.statuses and time_rank(time) < 4:
        table = _from_prism(name, table, other_numbers, options.by or "group")
        columns = _find_columns(name, table, time, options)
    unused = [column for column in other_numbers if column not in columns.statuses]
    text = table.drop(columns=unused, errors="ignore").apply(as_text)
    numbers, unit = _numbers(name, text, columns)

    labels = text.drop(columns=[time, *columns.statuses, *filter(None, [columns.total])])
    labels = labels.drop(columns=[each for each in labels if letters(each) in _NUMBERS])
    following = _columns_that_follow_time(labels, numbers["time"].to_numpy(), kept)
    # With row numbers among the values, animals that died together are not taken for copies.
    content = pd.concat([labels.drop(columns=following), numbers], axis=1)
    content["table_row"] = table.index.astype(float)
    if isinstance(options.sheet, pd.DataFrame):
        raise InputError(name, "a table takes no data frame as --sheet", "Merge the two first")
    source = open_source(
        given,
        options.output,
        content=content,
        sheet=options.sheet,
        labels=stated,
        measurements=[*numbers, "table_row"],
        ignore=options.ignore,
        progress=Silent(),
        writes=is_written(given, options.output),
    )
    notes, warnings = source.notes[1:], source.warnings  # the first note counts measurements
    source.notes, source.warnings, source.progress = [], [], progress
    source.note(f"The time is `{time}`.", *notes)
    source.warn(*warnings)
    if following:
        source.note(f"Not part of the design, for changing with the time: {quoted(following)}.")
    rows, times, event = _animals(source, columns, options.counts)
    words = [time, *columns.statuses, *(text[columns.event].unique() if columns.event else ())]
    return Animals(
        name=name,
        labels={column: own[rows] for column, own in source.labels.items()},
        progress=progress,
        ignored=source.ignored,
        notes=source.notes,
        warnings=source.warnings,
        time=times,
        event=event,
        time_unit=unit,
        outcome=options.outcome or ("paralysis" if speaks_of_paralysis(words) else "death"),
        folder=source.folder,
        inputs=source.inputs,
    )


def _role_of(column: str) -> str | None:
    """Return the role of a column such as ``No. dead`` or ``status (1 = dead)``."""
    words = words_of(re.sub(r"\(.*\)", "", column))
    core = [word for word in words if word not in _FILLER_WORDS] or words[:1]
    if len(core) != 1 or "%" in column:
        return None
    return next((role for role, names in _ROLE_NAMES.items() if core[0] in names), None)


def _find_columns(name: str, table: pd.DataFrame, time: str, options: SurvivalSettings) -> _Columns:
    roles = {column: _role_of(column) for column in table if column != time}
    for role, given in (("event", options.event), ("censored", options.censored)):
        if given:
            roles = {column: own for column, own in roles.items() if own != role}
            roles[named_column(name, table, given)] = role
    found = {role: [column for column in roles if roles[column] == role] for role in _ROLE_NAMES}
    if len(found["event"]) > 1 and "event" not in found["event"]:
        cause = f"any of {quoted(found['event'])} could say which animals died"
        raise InputError(name, cause, f"Choose one, as in --event {typed(found['event'][0])}")
    event = "event" if "event" in found["event"] else next(iter(found["event"]), None)
    if found["unclear"] and not found["censored"]:
        column = found["unclear"][0]
        if not event:
            cause = f"1 under `{column}` means a death in some programs, and censoring in others"
            remedy = f"Give --event {typed(column)} or --censored {typed(column)}"
            raise InputError(name, cause, remedy)
        found["censored"] = [column]
    alive, total = (next(iter(found[role]), None) for role in ("alive", "total"))
    return _Columns(time, event, found["censored"], alive, total)


def _from_prism(name: str, table: pd.DataFrame, groups: list[str], by: str) -> pd.DataFrame:
    """Reshape a table that has a column for each group, with 1 or 0 in the rows of its animals."""
    cells = table[groups]
    is_code = cells.isin([0, 1])
    if not (is_code | cells.isna()).all(axis=None) or is_code.all(axis=None) or by in table:
        cause = "no column is named like `event`, `status`, `dead`, `alive` or `censored`"
        raise InputError(name, cause, "Name the column that says who died with --event")
    others = [column for column in table if column not in groups]
    long = table.melt(others, groups, var_name=by, value_name="event").dropna(subset="event")
    return long.reset_index(drop=True)


def _numbers(name: str, text: pd.DataFrame, columns: _Columns) -> tuple[pd.DataFrame, str]:
    """Return those of `_NUMBERS` that the table has, and the unit of the time."""
    cells = text[columns.time].map(tidy).str.normalize("NFKC")
    is_marked = cells.str.contains(_CENSORED_TIME)
    bare = cells.str.replace(_CENSORED_TIME, "", regex=True).tolist()
    times, unit = read_times(name, columns.time, bare)
    numbers = pd.DataFrame({"time": times}, text.index)
    for role in ("event", "alive", "total"):
        if column := getattr(columns, role):
            numbers[role] = read_status(name, text[column], role)
    censored = [
        read_status(name, text[column], "censored").fillna(0) for column in columns.censored
    ]
    if censored or is_marked.any():
        numbers["censored"] = np.maximum(sum(censored), is_marked.astype(float))
    return numbers, unit


def _columns_that_follow_time(labels: pd.DataFrame, time: np.ndarray, kept: set[str]) -> list[str]:
    """Return the columns such as the date of each check, which must not be taken for blocks."""

    def is_timing(column: str) -> bool:
        is_named = time_rank(column) or {"day", "date"} & {*words_of(column)}
        return bool(is_named or date_in(labels[column].iloc[0]))

    timings = [column for column in labels if is_timing(column) and letters(column) not in kept]
    others = [n for n in labels if n not in timings and kind_of(n) not in ("part", "remark")]
    plates = columns_meaning("plate", others)
    # Filled down, since labels may be typed once per block.
    filled = labels.mask(labels == "").ffill().fillna("")
    found = []
    for column in timings:
        code = codes(filled[column].to_numpy(str))
        for names in (others, [name for name in others if name not in plates]):
            cell = codes(np.zeros(len(time), int), *(filled[name].to_numpy(str) for name in names))
            if not is_nested(cell, code) and is_nested(codes(cell, code), codes(time)):
                found.append(column)
                break
    return found


def _animals(
    source: Source, columns: _Columns, counts: Counts | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each animal's row of the source, its time, and whether it died."""
    values = source.profiles.values.dropna(subset="time")
    if skipped := len(source.values) - len(values):
        source.warn(f"Skipped {counted(skipped, 'row')} in which `{columns.time}` is empty.")
    names = [name for name in source.labels if kind_of(name) != "remark"]
    if source.labels["recording"][0].startswith("row "):
        names.remove("recording")
    series = codes(np.zeros(len(values), int), *(source.labels[n][values.index] for n in names))
    is_once_per_check = codes(series, values["time"].to_numpy()).max() + 1 == len(values)
    statuses = values.filter(["event", "censored", "alive"])
    has_ids = "worm" in source.labels
    has_total = "total" in values and (values["total"] > 1).any()
    is_total_fixed = has_total and is_nested(series, codes(values["total"].fillna(0).to_numpy()))
    may_be_counts = is_once_per_check and not has_ids and (statuses.shape[1] > 1 or is_total_fixed)
    if (statuses > 1).any(axis=None) or counts or may_be_counts:
        rows, event = _from_counts(source, values, series, columns, counts)
    else:
        rows, event = values.index.to_numpy(), _events(source, values, columns)
        if has_total and _are_frequencies(values, series, event):
            source.note(f"Each row stands for as many animals as `{columns.total}` says.")
            rows, event = _repeated(source.name, rows, event, values["total"].fillna(0).to_numpy())
        elif has_ids or "well" in source.labels:
            last = _last_checks(source, series, values["time"].to_numpy(), event)
            rows, event = rows[last], event[last]
    return rows, values["time"][rows].to_numpy(), event


def _are_frequencies(values: pd.DataFrame, series: np.ndarray, event: np.ndarray) -> bool:
    """Return whether `total` counts the animals of each time and fate, and does not number them."""
    is_numbering = (values["total"].diff() == 1).mean() > 0.75
    return not is_numbering and codes(series, values["time"].to_numpy(), event).max() + 1 == len(
        event
    )


def _repeated(
    name: str, rows: np.ndarray, event: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `rows` and `event` with an entry for each animal, given their numbers of animals."""
    if not 0 < sizes.sum() <= MAX_ANIMALS:
        cause = f"its counts add up to {sizes.sum():,.0f} animals"
        raise InputError(name, cause, f"Give counts of 1 to {MAX_ANIMALS:,} animals")
    return rows.repeat(sizes.astype(int)), event.repeat(sizes.astype(int))


def _events(source: Source, values: pd.DataFrame, columns: _Columns) -> np.ndarray:
    """Return whether the animal of each row died."""
    is_censored = (values.filter(["censored", "alive"]) == 1).any(axis=1)
    if not columns.event:
        if columns.statuses:
            source.note(
                f"Each row is an animal, which is censored if {quoted(columns.statuses)} says so."
            )
        elif not is_censored.any():
            source.warn(
                "No column says which animals were censored, so all are taken to have died."
            )
        return ~is_censored.to_numpy()
    has_died = values["event"] == 1
    for is_wrong, fault in [
        (values["event"].isna() & ~is_censored, f"has nothing under `{columns.event}`"),
        (has_died & is_censored, "is of an animal that both died and was censored"),
    ]:
        if is_wrong.any():
            cause = f"row {values['table_row'][is_wrong].iloc[0]:.0f} {fault}"
            raise InputError(source.name, cause, "Write 1 for a death, and 0 for a censored animal")
    source.note(f"Each row is an animal, which died if `{columns.event}` is 1 or says so.")
    return has_died.to_numpy()


def _last_checks(
    source: Source, animal: np.ndarray, time: np.ndarray, event: np.ndarray
) -> np.ndarray:
    """Return the rows to use: all, or one of each animal if it has a row for every check."""
    repeated = [rows[np.argsort(time[rows])] for rows in rows_by(animal)]
    # If labels repeat only because the numbering restarts, most first rows are deaths.
    starts_alive = sum(len(rows) > 1 and not event[rows[0]] for rows in repeated)
    if 2 * starts_alive <= len(repeated) or codes(animal, time).max() + 1 < len(time):
        return np.arange(len(time))
    source.note("An animal with several rows counts once, from when it was last scored alive.")
    # The first row of the final run of deaths, or else the last row.
    last_alive = [np.flatnonzero(~event[rows]).max(initial=-1) for rows in repeated]
    pairs = zip(repeated, last_alive, strict=True)
    return np.array([rows[min(index + 1, len(rows) - 1)] for rows, index in pairs])


def _from_counts(
    source: Source,
    values: pd.DataFrame,
    series: np.ndarray,
    columns: _Columns,
    given: Counts | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each animal's row and whether it died, from the counts of each plate at each check."""
    name, plates = source.name, [values.iloc[rows].sort_values("time") for rows in rows_by(series)]
    is_repeated = any(plate["time"].duplicated().any() for plate in plates)
    if is_repeated and not given and values.filter(["event", "censored"]).max(axis=None) <= 2:
        column = columns.statuses[0]
        cause = f"`{column}` has a 2, which may be a code or a number of animals"
        remedy = "Write 1 for a death and 0 for a censored animal, or give --counts new"
        raise InputError(name, cause, remedy)
    kind = given or _kind_of_counts(name, plates, columns)
    if is_repeated and (kind == "cumulative" or columns.alive or columns.total):
        cause = "several rows of counts have the same time and the same labels"
        raise InputError(name, cause, "Add a `plate` or `trial` column that tells them apart")
    rows, dead, censored = [], [], []
    for plate in plates:
        own_dead, own_censored = _leaving(plate, kind)
        if (is_wrong := (own_dead < 0) | (own_censored < 0)).any():
            row = plate["table_row"].to_numpy()[is_wrong][0]
            cause = f"the counts in row {row:.0f} do not follow from those of the earlier checks"
            remedy = "Correct them; an animal that moved again was not yet dead or paralysed"
            raise InputError(name, cause, remedy)
        rows.append(plate.index)
        dead.append(own_dead)
        censored.append(own_censored)
    source.note(f"{quoted(columns.statuses)} are read as counts of animals at each check.")
    if columns.event:
        source.note(f"The counts under `{columns.event}` are taken as {kind}.")
    if not columns.alive and not columns.total:
        source.note("Animals that were alive at the end count only if they are listed as censored.")
    is_event = np.repeat([True, False], len(values))
    return _repeated(name, np.concatenate(rows * 2), is_event, np.concatenate([*dead, *censored]))


def _kind_of_counts(name: str, plates: list[pd.DataFrame], columns: _Columns) -> Counts:
    """Return whether the dead are counted once, or again at every later check."""
    if not columns.event:
        if not columns.alive:
            cause = f"it has counts of {quoted(columns.censored)}, but none of the dead"
            raise InputError(name, cause, "Name the column of the dead with --event")
        return "new"
    dead = [plate["event"].fillna(0) for plate in plates if len(plate) > 2]
    rising = sum(own.is_monotonic_increasing and own.any() for own in dead)
    if not rising or 2 * rising < sum(own.any() for own in dead):
        return "new"
    if columns.alive or columns.total:
        kinds: list[Counts] = ["new", "cumulative"]
        possible = [
            kind for kind in kinds if all(np.min(_leaving(plate, kind)) >= 0 for plate in plates)
        ]
        if len(possible) == 1:
            return possible[0]
    cause = f"`{columns.event}` rises from check to check, so it may count all the dead so far"
    raise InputError(name, cause, "Give --counts cumulative, or else --counts new")


def _leaving(plate: pd.DataFrame, kind: Counts) -> tuple[np.ndarray, np.ndarray]:
    """Return how many of a plate's animals died, and were censored, at each check."""
    counts = plate.reindex(columns=_NUMBERS)
    censored = counts["censored"].fillna(0).to_numpy(copy=True)
    alive = counts["alive"].ffill().bfill().to_numpy()
    if "event" not in plate:
        dead = np.append(0, -np.diff(alive) - censored[1:])
    elif kind == "cumulative":
        dead = np.diff(counts["event"].ffill().fillna(0), prepend=0)
    else:
        dead = counts["event"].fillna(0).to_numpy()
    if not np.isnan(alive).any():
        # Animals that are neither alive nor dead any more were lost. Empty cells say nothing.
        known = np.flatnonzero(counts["alive"].notna())
        accounted = (alive + np.cumsum(dead + censored))[known]
        censored[known[1:]] -= np.diff(accounted)
        censored[-1] += accounted[0] - dead.sum() - censored.sum()
    elif counts["total"].notna().any():
        censored[-1] += counts["total"].max() - dead.sum() - censored.sum()
    return dead, censored
