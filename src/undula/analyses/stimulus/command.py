"""Responses to stimuli in a results folder: the public function."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from undula.analyses.base import Tabulated, save_tables
from undula.analyses.stimulus.pulses import Pulses, pulse_kinds
from undula.analyses.stimulus.responses import Responses, analyse, grouping_columns
from undula.analyses.stimulus.section import response_section
from undula.analyses.stimulus.series import MEASURES, measures_called, responses_of
from undula.analyses.stimulus.tables import FIRST_COLUMNS, tables_of, write_responses
from undula.analyses.stimulus.times import given_pulses, timings_of
from undula.features.catalogue import find_summary
from undula.io.tabular.profiles import read_profiles
from undula.model.errors import InputError, UndulaError
from undula.model.options import PathLike
from undula.model.profiles import replicate_names
from undula.model.study import Control, Study
from undula.model.wording import some_of
from undula.report.sections import reading_blocks
from undula.study.batch import Batch
from undula.study.execution.process import usable_cores
from undula.study.journal import command
from undula.study.profiles.filming import filming_of
from undula.study.profiles.labelled import Labelled, Names, listed
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stored_analyses import publish
from undula.study.study_outputs import write_report_file
from undula.study.study_tables import write_tables

if TYPE_CHECKING:
    import pandas as pd

    from undula.model.profiles import Profiles

MAX_SHUFFLES = 1_000_000


class StimulusResults(Tabulated):
    """How each group responds, and whether that differs from its control."""

    @property
    def profiles(self) -> Profiles:
        """The responses with their labels apart, which `compare` and `classify` take."""
        return read_profiles(self.paths["responses"])

    @property
    def responses(self) -> pd.DataFrame:
        """A row per replicate: each series before, during and after, its change and its ratio."""
        return self.profiles.to_frame()

    @property
    def tests(self) -> pd.DataFrame:
        """Each group's divergence from its control, by kind of pulse and series."""
        return self.table("stimulus_tests")


@command("stimulus")
def stimulus(
    results: PathLike | Results,
    *,
    stimuli: str | Pulses | None = None,
    control: str | None = None,
    by: Names = (),
    block: Names = (),
    unit: str | None = None,
    ignore: Names = (),
    series: Names = (),
    around_s: float | None = None,
    sheet: PathLike | None = None,
    fps: float | None = None,
    um_per_px: float | None = None,
    shuffles: int = 9999,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> StimulusResults:
    """Align a folder's time series to its stimuli, test the responses, and add them to the report.

    Parameters
    ----------
    stimuli
        Starts and ends in seconds for every recording, as ``"5-15 45-55"`` or as pairs. Otherwise
        a recording's times come from the sheet, or else from the brightness of its frames.
    control
        The control's label, as ``treatment=none``; by default the folder's own, if it has one.
    by
        The label columns that make the groups. By default strain, treatment, dose and age.
    block, unit, ignore
        Columns in place of the day and of the independent replicate, and columns or aspects of the
        filming to leave out of the design, as for `compare`.
    series
        The time series to follow, in place of the usual ten. ``_abs`` drops a sign.
    around_s
        The time to analyse before and after each pulse.
    sheet, fps, um_per_px
        As for `run`, and kept in the folder likewise.
    shuffles, seed
        The most shuffles for one test, and the seed of those.

    Examples
    --------
    >>> found = undula.stimulus("results", control="no ATR")  # doctest: +SKIP
    >>> found.tests.query("q <= 0.05")  # doctest: +SKIP
    """
    given, names = given_pulses(stimuli), _words(series) or MEASURES
    measures_called(names, "px")
    _check(around_s, shuffles, seed)
    path = results.path if isinstance(results, Results) else results
    batch = Batch(path, sheet, jobs=jobs, progress=progress)
    batch.label(fps=fps, um_per_px=um_per_px)
    chosen = Control(**batch.settings.control) if batch.settings.control else None
    if control is not None:
        chosen = Study([entry.recording for entry in batch.entries]).find_control(control)
    batch.work(["check", "measure", "summarise", "draw"])
    write_tables(batch)
    write_report_file(batch)

    timings, doubts, failures = timings_of(batch.folder, batch.finished, given)
    responses = None
    if timings:
        durations_s = np.concatenate([np.diff(each.pulses)[:, 0] for each in timings.values()])
        room_s = np.concatenate([each.room_s for each in timings.values()])
        kinds = pulse_kinds(durations_s, room_s=room_s, around_s=around_s)
        responses, more = responses_of(batch, timings, kinds, names, jobs)
        failures += more
    for failure in failures:
        batch.progress.failure(failure)
    if responses is None:
        for doubt in doubts:
            batch.progress.doubt(doubt)
        remedy = "Give the times in seconds with --stimuli 5-15, or in the sheet's stimuli column"
        remedy = "Mend what is named above" if failures else remedy
        raise InputError(batch.folder.given, "no recording has a stimulus to analyse", remedy)
    told = Labelled(
        name=str(batch.folder.given),
        labels=responses.labels,
        filming=filming_of(responses.labels, batch.folder),
        progress=batch.progress,
    )
    told.ignore([*listed(ignore), "duration_s"])  # only the time around each pulse is used
    told.doubt(*doubts, *_data_doubts(responses))
    if chosen and chosen.label not in responses.labels.get(chosen.column, ()):
        told.doubt(f"No recording of the control, {chosen.label}, has a stimulus.")
        chosen = None
    usable, by = told.usable_rows(responses.values), [*map(told.column, _words(by))]
    used = responses.only(usable)
    compared, columns = grouping_columns(used.labels, by, chosen)
    design = told.design(compared, used.values, within=columns, block=block, unit=unit, rows=usable)
    summaries = [_summary_of(measure.name) for measure in used.measures]
    withheld = ~told.comparable(summaries, design, usable, needs_some=False)
    analysis = analyse(
        used, by=by, control=chosen, design=design, withheld=withheld, shuffles=shuffles, seed=seed,
        jobs=jobs or usable_cores(),
    )  # fmt: skip
    told.doubt(*analysis.doubts)
    found = sum(each.was_found for each in timings.values())
    section = response_section(analysis, told.doubts, recordings=len(timings), found_in=found)
    section = replace(section, blocks=[*section.blocks, *reading_blocks(told.notes)])
    tables, folder = tables_of(analysis, timings), batch.folder
    result = StimulusResults(
        tables, lambda: section, findings=section.findings, doubts=told.doubts, notes=told.notes
    )
    result.paths = save_tables(folder, tables, replaces=FIRST_COLUMNS)
    result.paths["responses"] = write_responses(folder, responses)
    publish(folder, section, tables=["features"], recordings=True)
    result.report_path, result.failures = folder.report, [*batch.failures, *failures]
    return result


def _summary_of(series: str) -> str:
    """Return the feature that stands for a time series: its median, or the share of a state."""
    return f"{series}_50th" if find_summary(f"{series}_50th") else f"{series}_fraction"


def _words(given: Names) -> list[str]:
    return [name.strip() for text in listed(given) for name in text.split(",") if name.strip()]


def _check(around_s: float | None, shuffles: int, seed: int) -> None:
    if around_s is not None and not 0 < around_s < math.inf:
        raise UndulaError(f"--around-s is {around_s}; give a time above 0.")
    if not 99 <= shuffles <= MAX_SHUFFLES:
        raise UndulaError(f"--shuffles is {shuffles}; give 99 to {MAX_SHUFFLES}.")
    if seed < 0:
        raise UndulaError(f"--seed is {seed}; give 0 or more.")


def _data_doubts(responses: Responses) -> list[str]:
    labels, doubts = responses.labels, []
    is_known = ~np.isnan(responses.phases[..., 1])
    if (is_empty := ~is_known.any(axis=(1, 2))).any():
        names = some_of(replicate_names(labels)[is_empty].tolist())
        doubts.append(f"No worm was measured both before and during a pulse in {names}.")
    if len({*labels["length_unit"]}) > 1:
        doubts.append(
            "Lengths and speeds are left empty for the recordings without a scale, because the "
            "others have one. Give um_per_px for all."
        )
    return doubts
