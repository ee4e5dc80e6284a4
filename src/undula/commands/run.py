"""The main command, `run`, and its stages: `track`, `measure` and `write_report`."""

import re

from undula.commands.run_options import MeasureOptions, ReportOptions, RunOptions, TrackOptions
from undula.model.errors import UndulaError
from undula.model.options import takes
from undula.model.plates import position_of
from undula.model.profiles import Profiles
from undula.model.study import Study
from undula.model.tracking import Overrides
from undula.model.wording import typed
from undula.study.batch import Batch
from undula.study.feature_options import FeatureOptions
from undula.study.in_memory import InMemoryStudy, holds_trackings
from undula.study.journal import journalled
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stored_analyses import StoredAnalyses
from undula.study.study_outputs import write_report_file
from undula.study.study_tables import row_labels, write_tables

_MIN_WELLS_OF_PLATE = 6
_OPTION_OF_COMPARE = re.compile(r"--(?:unit|ignore|within|block|by|trend|test)\b")


@takes(RunOptions)
def run(options: RunOptions) -> Results:
    """Track recordings, measure them, compare them with any control, and write the report.

    If the sheet has a series of doses, times or stimuli, the report opens with its curves.
    Only what has changed is redone. A bad file does not stop the others: it is logged, and listed
    in the result's ``failures``.

    Returns
    -------
    Results
        The results folder, from which tables and tracks are read.

    Examples
    --------
    >>> _ = undula.simulate_video("plate.mp4", worms=1, duration_s=2, size_px=(300, 240))
    >>> results = undula.run("plate.mp4", "plate-results", um_per_px=10, feature_set="tierpsy_8")
    >>> results.features[["recording", "length_unit"]]
      recording length_unit
    0     plate          um
    """
    with journalled("run", options, output=options.output, shares_tracking=True) as progress:
        batch = _batch_of_inputs(options, progress)
        batch.choose(options.part(FeatureOptions))
        if batch.work(["track", "check", "measure", "summarise", "draw"]):
            write_tables(batch)
            _analyse(batch, is_asked=options.control is not None)
            write_report_file(batch)
        return Results(options.output, batch.failures)


@takes(TrackOptions)
def track(options: TrackOptions) -> Results:
    """Find the worms and their midlines, and stop there.

    Returns
    -------
    Results
        The results folder, which has tracks but no new features.
    """
    with journalled("track", options, output=options.output, shares_tracking=True) as progress:
        batch = _batch_of_inputs(options, progress)
        batch.work(["track", "check"])
        return Results(options.output, batch.failures)


def _batch_of_inputs(options: TrackOptions, progress: Progress) -> Batch:
    batch = Batch(
        options.output, options.sheet, jobs=options.jobs, progress=progress, may_be_new=True
    )
    batch.take_in(options.inputs, stills=options.stills, overrides=options.part(Overrides))
    batch.label(fps=options.fps, um_per_px=options.um_per_px, control=options.control)
    batch.choose_planes(options.channel, options.z_plane)
    return batch


@takes(MeasureOptions)
def measure(options: MeasureOptions) -> Results | Profiles:
    """Measure tracks, and write the tables of features and events. No video is needed.

    Returns
    -------
    Results or Profiles
        The results folder. For trackings in memory, nothing is written, and the features are
        returned: a row per recording or well, or as `per_track` and the windows ask.

    Examples
    --------
    >>> from undula.simulate import simulate
    >>> plates = {"a": simulate(duration_s=4).truth, "b": simulate(duration_s=4, seed=1).truth}
    >>> undula.measure(plates, feature_set="tierpsy_8").values.shape
    (2, 8)
    """
    if holds_trackings(options.results):
        if options.sheet is not None:
            raise UndulaError("Trackings in memory take `labels`, a data frame, and no --sheet.")
        study = InMemoryStudy(
            options.results, options.labels, fps=options.fps, um_per_px=options.um_per_px
        )
        return study.measure(
            options.part(FeatureOptions), options.progress, control=options.control
        )
    if options.labels is not None:
        raise UndulaError("`labels` is for trackings in memory. Give a folder's with --sheet.")
    with journalled("features", options, source=options.results) as progress:
        batch = Batch(options.results, options.sheet, jobs=options.jobs, progress=progress)
        batch.label(fps=options.fps, um_per_px=options.um_per_px, control=options.control)
        batch.choose(options.part(FeatureOptions))
        batch.work(["check", "measure", "summarise"])
        write_tables(batch)
        _analyse(batch, is_asked=options.control is not None)
        return Results(options.results, batch.failures)


@takes(ReportOptions)
def write_report(options: ReportOptions) -> Results:
    """Write the report of a results folder, after bringing its features up to date.

    Returns
    -------
    Results
        The results folder, with the report at ``report_path``.

    Examples
    --------
    >>> undula.write_report("results").report_path.name
    'report.html'
    """
    with journalled("report", options, source=options.results) as progress:
        batch = Batch(options.results, options.sheet, jobs=options.jobs, progress=progress)
        batch.label(control=options.control)
        batch.work(["check", "measure", "summarise", "draw"])
        write_tables(batch)
        _analyse(batch, is_asked=options.control is not None)
        write_report_file(batch)
        return Results(options.results, batch.failures)


def _analyse(batch: Batch, *, is_asked: bool) -> None:
    """Make the analyses that the sheet calls for. `is_asked` is whether a control was given."""
    # Analyses are imported only if they can apply, since they take long to load SciPy.
    recordings = [entry.recording for entry in batch.finished]
    if any(each.stimuli for each in recordings):
        from undula.analyses.stimulus.command import analyse_stimuli

        analyse_stimuli(batch)
    if any(each.stimuli or each.labels or each.well_labels for each in recordings):
        from undula.analyses.curve.command import fit_evident_curves

        fit_evident_curves(batch, is_asked=is_asked)
    if {"test", "control"} <= {*batch.config.regions}:
        from undula.analyses.chemotaxis.command import analyse_chemotaxis

        analyse_chemotaxis(batch)
    if _mostly_swim(batch):
        from undula.analyses.thrashing.command import analyse_thrashing

        analyse_thrashing(batch)
    _compare(batch, is_asked=is_asked)
    if any(group.column == "phase" for group in Study(recordings).groups()):
        from undula.analyses.phases.command import compare_evident_phases

        compare_evident_phases(batch, is_asked=is_asked)
    wells = {row.get("well", "") for row in row_labels(batch, "features")}
    if sum(position_of(well) is not None for well in wells) >= _MIN_WELLS_OF_PLATE:
        from undula.analyses.screen.command import analyse_screen

        analyse_screen(batch, is_asked=is_asked)


def _mostly_swim(batch: Batch) -> bool:
    import pandas as pd

    name = "gait_swimming_fraction"
    if name not in batch.config.names or not batch.finished:
        return False
    return bool(pd.read_csv(batch.folder.features, usecols=[name])[name].mean() > 0.5)


def _compare(batch: Batch, *, is_asked: bool) -> None:
    """Test the groups against the folder's control, if it has one. A design may allow no test."""
    folder = batch.folder
    if not batch.settings.control or not batch.finished:
        return
    if not is_asked and not StoredAnalyses(folder).is_due("compare"):
        return
    from undula.analyses.compare.command import compare_features

    try:
        result = compare_features(folder, batch.progress, jobs=batch.jobs)
    except UndulaError as error:
        advice = [f"The groups were not compared. {error.message}"]
        batch.warn(*advice)
    else:
        advice = result.notes + result.doubts
        for text in result.findings:
            batch.progress.note(text)
    if flags := dict.fromkeys(_OPTION_OF_COMPARE.findall(" ".join(advice))):
        batch.note(
            f"To give {' or '.join(flags)}, run `undula compare {typed(str(folder.given))}` with "
            "it. Nothing is tracked again."
        )
