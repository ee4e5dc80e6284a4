"""What `stimulus` returns, and its tables."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from undula.analyses.base import Result
from undula.analyses.recordings import Recordings
from undula.analyses.stimulus.alignment import BINS, PHASES, bin_edges_s
from undula.analyses.stimulus.divergence import VALUE_BINS
from undula.analyses.stimulus.pulses import PulseKind, kind_of
from undula.analyses.stimulus.responses import ResponseAnalysis, Responses, ratio_of
from undula.analyses.stimulus.times import Timing
from undula.model.profiles import Profiles
from undula.study.stored_analyses import Output

_RESPONSES = {
    "before": "mean before the pulse",
    "during": "mean during the pulse",
    "after": "mean after the pulse",
    "change": "during minus before",
    "ratio": "during divided by before",
    "after_ratio": "after divided by before",
}


class StimulusResults(Result):
    """How each group responds, and whether that differs from its control."""

    @property
    def profiles(self) -> Profiles:
        """The `responses` with their labels apart, which `compare` and `classify` take."""
        profiles = self.outputs["responses"]
        assert isinstance(profiles, Profiles)
        return profiles

    @property
    def responses(self) -> pd.DataFrame:
        """A row per replicate: each series before, during and after, its change and its ratio."""
        return self.table("responses")

    @property
    def by_stimulus(self) -> pd.DataFrame:
        """A row per replicate and stimulus: the probability and size of reversals, and counts."""
        return self.table("responses_by_stimulus")

    @property
    def tests(self) -> pd.DataFrame:
        """Each group's divergence from its control, by kind of pulse and series."""
        return self.table("stimulus_tests")


def tables_of(analysis: ResponseAnalysis, timings: Mapping[str, Timing]) -> dict[str, Output]:
    """Return the tables. Tests need a control, and distances two groups."""
    kinds = analysis.responses.kinds
    tables = {"stimulus_groups": _groups(analysis), "stimulus_series": _series(analysis)}
    if analysis.contrasts:
        tables["stimulus_tests"] = _tests(analysis)
    names = pd.Index([group.name for group in analysis.groups], name="group")
    if len(names) > 1:
        for kind, distances in zip(kinds, analysis.distances, strict=True):
            table = pd.DataFrame(distances, names, names.rename(None))
            tables[f"stimulus_distances{_suffix(kind, kinds)}"] = table.reset_index()
    return tables | {"stimulus_pulses": _pulses(kinds, timings)}


def _suffix(kind: PulseKind, kinds: Sequence[PulseKind]) -> str:
    return f"_{kind.name}" if len(kinds) > 1 else ""


def responses_table(source: Recordings, responses: Responses) -> Profiles:
    """Return a row of responses per replicate."""
    phases, measurements = responses.phases, {}
    derived = [phases[..., 1] - phases[..., 0], ratio_of(phases), ratio_of(phases, 2)]
    values = np.concatenate([phases, np.stack(derived, axis=-1)], axis=-1).reshape(len(phases), -1)
    for kind in responses.kinds:
        pulses = f"for pulses of about {kind.duration_s:.3g} s"
        for measure in responses.measures:
            for response, meaning in _RESPONSES.items():
                name = f"{measure.name}{_suffix(kind, responses.kinds)}_{response}"
                unit = "1" if response.endswith("ratio") else measure.unit
                measurements[name] = unit, f"{measure.meaning}: {meaning}, {pulses}."
    return source.profiles(values, measurements)


def _pulses(kinds: Sequence[PulseKind], timings: Mapping[str, Timing]) -> pd.DataFrame:
    rows = []
    for id, timing in timings.items():
        for pulse, kind in zip(timing.pulses, kind_of(timing.durations_s, kinds), strict=True):
            rows.append((id, kinds[kind].name, timing.origin, *pulse))
    return pd.DataFrame(rows, columns=["recording", "pulse", "origin", "start_s", "end_s"])


def _grid(analysis: ResponseAnalysis, groups: Sequence[str], repeats: int = 1) -> pd.DataFrame:
    """Return the first columns of a table, with rows for each group, kind of pulse and series."""
    kinds = [kind.name for kind in analysis.responses.kinds]
    series = [measure.name for measure in analysis.responses.measures]
    rows = pd.MultiIndex.from_product([groups, kinds, series], names=["group", "pulse", "feature"])
    return rows.repeat(repeats).to_frame(index=False)


def _column(items: Sequence[object], attribute: str) -> np.ndarray:
    return np.ravel([getattr(item, attribute) for item in items])


def _groups(analysis: ResponseAnalysis) -> pd.DataFrame:
    groups = analysis.groups
    table = _grid(analysis, [group.name for group in groups]).assign(n=_column(groups, "units"))
    table[list(PHASES)] = phases = _column(groups, "phases").reshape(-1, len(PHASES))
    change, margin = _column(groups, "change"), _column(groups, "margin")
    table = table.assign(ratio=ratio_of(phases), change=change)
    table = table.assign(change_low=change - margin, change_high=change + margin)
    return table.assign(p=_column(groups, "p"), q=_column(groups, "q"))


def _series(analysis: ResponseAnalysis) -> pd.DataFrame:
    responses, groups = analysis.responses, analysis.groups
    edges_s = np.array([bin_edges_s(kind) for kind in responses.kinds])[:, None]
    curves = np.array([group.curve for group in groups])
    columns = {
        "start_s": edges_s[..., :-1],
        "end_s": edges_s[..., 1:],
        "mean": curves,
        "standard_error": np.array([group.error for group in groups]),
        "low": responses.ranges[:, :1],
        "high": responses.ranges[:, 1:],
    }
    table = _grid(analysis, [group.name for group in groups], BINS)
    for name, values in columns.items():
        table[name] = np.broadcast_to(values, curves.shape).ravel()
    names = [f"share_{number}" for number in range(1, VALUE_BINS + 1)]
    table[names] = _column(groups, "fractions").reshape(-1, VALUE_BINS).round(4)
    return table


def _tests(analysis: ResponseAnalysis) -> pd.DataFrame:
    contrasts = analysis.contrasts
    table = _grid(analysis, [contrast.group.name for contrast in contrasts])
    texts = [(each.control.name, each.unit_name, each.block_name) for each in contrasts]
    table[["control", "unit", "block"]] = np.repeat(texts, contrasts[0].p.size, axis=0)
    units = _column(contrasts, "units").reshape(-1, 2)
    table[["n", "n_control"]] = units.repeat(len(analysis.responses.measures), axis=0)
    for name in ("divergence", "p", "q", "q_study", "p_before"):
        table[name] = _column(contrasts, name)
    return table
