"""One measurement by group, with a dot for each independent replicate."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from undula.commands.plot.options import PlotOptions
from undula.features.catalogue import display_unit
from undula.features.plain_names import plain_name
from undula.io.tabular.cell_text import letters
from undula.io.tabular.column_roles import columns_meaning
from undula.model.amounts import amounts, in_order
from undula.model.errors import InputError
from undula.model.figures import (
    PALETTE,
    Chart,
    group_colours,
    in_words,
    made_distinct,
    measure_title,
    pretty_unit,
)
from undula.model.group_charts import BOX_NOTE, Dots, box_chart, dose_chart, incomplete_note
from undula.model.label_names import usual_control
from undula.model.profiles import GROUPING_LABELS, replicate_names
from undula.model.wording import counted, nearest, unit_noun
from undula.stats.contrasts import second_factors, spoken
from undula.stats.design import NONE
from undula.stats.grouping import codes, rows_by
from undula.study.profiles.source import Source

Cells = dict[tuple[str, ...], Dots]
"""The replicates of each combination of labels, in the order in which they are drawn."""

_MAX_ROWS = 60
_MAX_LINES = 12


def feature_chart(source: Source, options: PlotOptions) -> Chart:
    """Return a row for each group, or a line for each over a logarithmic axis of doses."""
    name = _measurement(source, str(options.feature))
    by = source.column(options.by or _usual_grouping(source))
    design = source.design(
        by, source.values, within=options.split, block=options.block, unit=options.unit
    )
    source.comparable([name], design, slice(None), needs_some=False)
    columns = [by, *_split_columns(source, by, options, design.conditions)]
    factor, unit = display_unit(name, source.units[name])
    values = factor * source.values[:, source.features.index(name)]
    cells = _cells(source, columns, values, design.units, options.control)
    if not cells:
        cause = f"no row with a `{by}` has a value of `{name}`"
        raise InputError(source.name, cause, "Give another --feature")
    if (not unit or "length" in unit) and not options.axis_title:
        source.warn(f"The unit of `{name}` is not known. Give --measured-in or --axis-title.")
    words = in_words(plain_name(name))
    title = options.axis_title or measure_title(words, pretty_unit(unit))
    chart = _over_doses(source, columns, cells, title) or _in_rows(source, columns, cells, title)
    sentences = [
        source.meanings.get(name, ""),
        f"Each dot is one {unit_noun(design.unit_name)}.",
        chart["note"],
        incomplete_note([*cells.values()]),
    ]
    note = " ".join(filter(None, sentences))
    return chart | {"title": f"{words} by {' and '.join(columns)}", "note": note}


def _measurement(source: Source, typed: str) -> str:
    """Return the measurement that the user means, whatever its case and punctuation."""
    if typed in source.features:
        return typed
    for name in source.features:
        if letters(name) == letters(typed):
            return name
    remedy = f"The nearest are {nearest(typed, source.features)}"
    if letters(typed) in map(letters, source.labels):
        remedy = "It was taken as a label; if it holds numbers, also give it as --measurement"
    raise InputError(source.name, f"it has no measurement {typed!r}", remedy)


def _usual_grouping(source: Source) -> str:
    given = [name for name in GROUPING_LABELS if name in source.labels and source.groups(name)]
    varying = [name for name in given if len(source.groups(name)) > 1]
    if not given:
        raise InputError(source.name, "which column holds the groups is not known", "Give --by")
    return (varying or given)[0]


def _split_columns(
    source: Source, by: str, options: PlotOptions, conditions: Sequence[str]
) -> list[str]:
    """Return the columns that the user named, and those whose labels must not be averaged."""
    asked = source.columns(options.split)
    if asked == [NONE]:
        return []
    used = {name: cells for name, cells in source.labels.items() if name not in source.ignored}
    found = [*second_factors(used | {by: source.labels[by]}, by)[0], *conditions]
    columns = [by]
    for name in (*asked, *found):
        # A column that only repeats others, as `strain` repeats `genotype`, divides nothing.
        cells = codes(*(source.labels[each] for each in columns))
        if codes(cells, source.labels[name]).max() > cells.max():
            columns.append(name)
            if name not in asked:
                source.note(f"Each {name} is drawn apart. To pool them, give --split none.")
    return columns[1:]


def _cells(
    source: Source, columns: list[str], values: np.ndarray, units: np.ndarray, control: str | None
) -> Cells:
    labels = [source.labels[name] for name in columns]
    if unlabelled := int((labels[0] == "").sum()):
        source.warn(f"Skipped {counted(unlabelled, 'row')} in which `{columns[0]}` is empty.")
    used = np.flatnonzero(np.isfinite(values) & (labels[0] != ""))
    if not len(used):
        return {}
    first = source.find_control(columns[0], control) or source.control
    ranks = []
    for name, own in zip(columns, labels, strict=True):
        order = in_order(own.tolist())
        leading = first.label if first and first.column == name else usual_control(order)
        if leading in order:
            order.insert(0, order.pop(order.index(leading)))
        rank = {label: index for index, label in enumerate(order)}
        ranks.append(np.array([rank[label] for label in own[used].tolist()]))
    colours, names = group_colours(labels[0].tolist()), replicate_names(source.labels)
    cells = {}
    for rows in (used[own] for own in rows_by(codes(*ranks))):
        key = tuple(str(own[rows[0]]) for own in labels)
        dots = Dots(key[0], colours[key[0]], values[rows], names[rows], source.is_incomplete[rows])
        cells[key] = dots.merged(units[rows])
    return cells


def _name(columns: Sequence[str], key: Sequence[str]) -> str:
    pairs = zip(columns, key, strict=True)
    return ", ".join(spoken(name, label) if label else f"no {name}" for name, label in pairs)


def _refuse_more_than(most: int, count: int, source: Source, columns: Sequence[str]) -> None:
    if count > most:
        cause = f"`{'` and `'.join(columns)}` would make {count:,} groups, and {most} fit a figure"
        raise InputError(source.name, cause, "Give a table with fewer groups, or --split none")


def _in_rows(source: Source, columns: list[str], cells: Cells, title: str) -> Chart:
    _refuse_more_than(_MAX_ROWS, len(cells), source, columns)
    groups = [
        replace(dots, name=_name(columns, key), suffix=f" (n = {len(dots.values):,})")
        for key, dots in cells.items()
    ]
    return box_chart(groups, title) | {"note": BOX_NOTE}


def _over_doses(source: Source, columns: list[str], cells: Cells, title: str) -> Chart | None:
    """Return None unless a column holds three doses or more, and nothing else but a control."""
    names = columns_meaning("dose", columns)
    if not names:
        return None
    index = columns.index(names[0])
    labels = {key[index] for key in cells}
    doses = amounts(labels)
    without_drug = labels - doses.keys()
    numbers = {*doses.values()}
    if len(numbers - {0}) < 2 or min(numbers) < 0 or len(without_drug) + (0 in numbers) > 1:
        return None
    others = [name for name in columns if name != names[0]]
    by_label = group_colours(source.labels[others[0]].tolist()) if others else {}
    lines: dict[str, dict[float, Dots]] = defaultdict(dict)
    colours = {}
    for key, dots in cells.items():
        rest = key[:index] + key[index + 1 :]
        line, dose = _name(others, rest), doses.get(key[index], 0)
        if dose in lines[line]:  # one dose in two spellings, such as 1000 nM and 1 µM
            return None
        lines[line][dose] = dots
        colours[line] = by_label.get(rest[0], PALETTE[0]) if rest else PALETTE[0]
    _refuse_more_than(_MAX_LINES, len(lines), source, others)
    # A vehicle stands apart at dose 0, so it can share the colour of its strain's line.
    colours |= made_distinct({line: colours[line] for line in lines if any(lines[line])})
    named = [
        {dose: replace(dots, name=line, colour=colours[line]) for dose, dots in own.items()}
        for line, own in lines.items()
    ]
    texts = {doses.get(label, 0): label or "none" for label in labels}
    sizes = sorted({len(dots.values) for dots in cells.values()})
    n = f"{sizes[0]:,}" if len(sizes) == 1 else f"{sizes[0]:,} to {sizes[-1]:,}"
    note = f"Lines join the means (n = {n}). The axis of doses is logarithmic."
    return dose_chart(named, texts, in_words(names[0]), title) | {"note": note}
