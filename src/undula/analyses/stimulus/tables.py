"""The tables of ``undula stimulus``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from undula.analyses.stimulus.alignment import BINS, PHASES, bin_edges_s
from undula.analyses.stimulus.divergence import VALUE_BINS
from undula.analyses.stimulus.pulses import kind_of
from undula.analyses.stimulus.responses import Analysis, Responses, ratio_of
from undula.analyses.stimulus.times import Timing
from undula.io.stored.results_folder import ResultsFolder
from undula.io.tabular.column_tables import Table, repeated
from undula.io.tabular.profiles import write_profiles
from undula.study.study_tables import label_columns

FIRST_COLUMNS = {
    "stimulus_groups": "group", "stimulus_series": "group", "stimulus_tests": "group",
    "stimulus_distances*": "group", "stimulus_pulses": "recording",
}  # fmt: skip

_RESPONSES = {
    "before": "mean before the pulse",
    "during": "mean during the pulse",
    "after": "mean after the pulse",
    "change": "during less before",
    "ratio": "during over before",
    "after_ratio": "after over before",
}


def tables_of(analysis: Analysis, timings: Mapping[str, Timing]) -> dict[str, Table]:
    """Return the tables of `FIRST_COLUMNS`. Tests need a control, and distances two groups."""
    kinds, names = analysis.responses.kinds, [group.name for group in analysis.groups]
    tables = {"stimulus_groups": _groups(analysis), "stimulus_series": _series(analysis)}
    if analysis.contrasts:
        tables["stimulus_tests"] = _tests(analysis)
    for kind, matrix in zip(kinds, analysis.distances, strict=True):
        if len(names) > 1:
            ending = f"_{kind.name}" if len(kinds) > 1 else ""
            tables[f"stimulus_distances{ending}"] = {"group": names, tuple(names): matrix}
    return tables | {"stimulus_pulses": _pulses(analysis.responses, timings)}


def write_responses(folder: ResultsFolder, responses: Responses) -> Path:
    """Write a row of responses per replicate, as a table of profiles."""
    phases, labels = responses.phases, responses.labels
    derived = [phases[..., 1] - phases[..., 0], ratio_of(phases), ratio_of(phases, 2)]
    values = np.concatenate([phases, np.stack(derived, axis=-1)], axis=-1)
    measurements = {
        f"{measure.name}{f'_{kind.name}' * (len(responses.kinds) > 1)}_{name}": (
            "1" if name.endswith("ratio") else measure.unit,
            f"{measure.meaning}: {words}, for pulses of about {kind.duration_s:.3g} s.",
        )
        for kind in responses.kinds
        for measure in responses.measures
        for name, words in _RESPONSES.items()
    }
    rows = [
        dict(zip(labels, map(str, row), strict=True)) for row in zip(*labels.values(), strict=True)
    ]
    write_profiles(
        folder.table("responses"),
        rows,
        values.reshape(len(values), -1),
        label_meanings=label_columns(rows, "features"),
        measurements=measurements,
    )
    return folder.table("responses")


def _cells(responses: Responses, groups: Sequence[str], rows: int = 1) -> dict[Any, Any]:
    """Return the first columns, with so many `rows` for each group, kind of pulse and series."""
    kinds = [kind.name for kind in responses.kinds]
    series = [measure.name for measure in responses.measures]
    return {
        "group": repeated(groups, len(kinds) * len(series) * rows),
        "pulse": repeated(kinds, len(series) * rows, len(groups)),
        "feature": repeated(series, rows, len(groups) * len(kinds)),
    }


def _flat(items: Sequence[object], name: str) -> np.ndarray:
    return np.ravel([getattr(each, name) for each in items])


def _pulses(responses: Responses, timings: Mapping[str, Timing]) -> Table:
    spans = np.concatenate([each.pulses for each in timings.values()])
    counts = [len(each.pulses) for each in timings.values()]
    kinds = np.array([kind.name for kind in responses.kinds])
    return {
        "recording": repeated([*timings], counts),
        "pulse": kinds[kind_of(spans[:, 1] - spans[:, 0], responses.kinds)],
        "origin": repeated([each.origin for each in timings.values()], counts),
        ("start_s", "end_s"): spans,
    }


def _groups(analysis: Analysis) -> Table:
    groups = analysis.groups
    phases = _flat(groups, "phases").reshape(-1, len(PHASES))
    change, margin = _flat(groups, "change"), _flat(groups, "margin")
    return _cells(analysis.responses, [group.name for group in groups]) | {
        "n": _flat(groups, "units"),
        PHASES: phases,
        "ratio": ratio_of(phases),
        "change": change,
        "change_low": change - margin,
        "change_high": change + margin,
        "p": _flat(groups, "p"),
        "q": _flat(groups, "q"),
    }


def _series(analysis: Analysis) -> Table:
    responses, groups = analysis.responses, analysis.groups
    shape = len(groups), *groups[0].curve.shape
    edges = np.array([bin_edges_s(kind) for kind in responses.kinds])[:, None]
    numbers: list[Any] = [edges[..., :-1], edges[..., 1:], [each.curve for each in groups]]
    numbers += [[each.error for each in groups], *responses.ranges.T[..., None]]
    columns = [np.broadcast_to(each, shape).ravel() for each in numbers]
    shares = tuple(f"share_{place + 1}" for place in range(VALUE_BINS))
    return _cells(responses, [group.name for group in groups], BINS) | {
        ("start_s", "end_s", "mean", "standard_error", "low", "high"): np.column_stack(columns),
        shares: _flat(groups, "shares").reshape(-1, VALUE_BINS).round(4),
    }


def _tests(analysis: Analysis) -> Table:
    contrasts = analysis.contrasts
    rows, units = contrasts[0].p.size, _flat(contrasts, "units").reshape(-1, 2)
    return (
        _cells(analysis.responses, [each.group.name for each in contrasts])
        | {
            "control": repeated([each.control.name for each in contrasts], rows),
            "unit": repeated([each.unit_name for each in contrasts], rows),
            "block": repeated([each.block_name for each in contrasts], rows),
            ("n", "n_control"): units.repeat(len(analysis.responses.measures), axis=0),
        }
        | {name: _flat(contrasts, name) for name in ("divergence", "p", "q", "q_study", "p_before")}
    )
