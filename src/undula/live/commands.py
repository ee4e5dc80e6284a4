"""The public functions: `follow` a worm, `finish` the analysis of runs, and `calibrate` a rig."""

import os
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from undula.commands.run import track, write_report
from undula.io.stored.results_folder import ResultsFolder
from undula.live import run_files
from undula.live.calibration import measure_geometry
from undula.live.geometry import Geometry
from undula.live.options import FinishOptions, FollowOptions
from undula.live.rig import Rig
from undula.live.rig_file import read_rig, write_calibration
from undula.live.run import Run, stopping_on_signals
from undula.live.simulated import Simulation
from undula.live.startup import load_kernels
from undula.live.strain_means import store_strain_means
from undula.model.errors import InputError, UndulaError
from undula.model.options import PathLike, takes
from undula.model.recording import Recording
from undula.model.study import Study
from undula.model.wording import counted
from undula.simulate import STRAINS
from undula.study.journal import journalled
from undula.study.progress import Progress, Silent
from undula.study.results import Results

_CALIBRATION_S = 60.0


@dataclass(frozen=True, kw_only=True, repr=False)
class Followed:
    """The result of one live run.

    Attributes
    ----------
    name, path
        The recording's id, and the results folder.
    means
        Speed and amplitude as they were measured during the run, by feature name.
    results
        The folder's results; None if the analysis was left for later.
    failures
        Why the run ended early, as when the worm was lost, and what else failed in the folder.
    """

    name: str
    path: Path
    frames: int
    dropped: int
    moves: int
    duration_s: float
    means: dict[str, float]
    results: Results | None = None
    failures: list[InputError] = field(default_factory=list)

    def __repr__(self) -> str:
        counts = counted(self.frames, "frame"), counted(self.moves, "move")
        ending = f"; {self.failures[0].cause}" if self.failures else ""
        return f"<Followed {self.name} in {self.path}: {', '.join(counts)}{ending}>"

    @property
    def table(self) -> pd.DataFrame:
        """This run's rows of ``live.csv``."""
        table = pd.read_csv(self.path / "live.csv", converters={"recording": str})
        return table[table["recording"] == self.name].reset_index(drop=True)

    @property
    def strain_means(self) -> pd.DataFrame:
        """The mean and SEM of speed and amplitude for each strain in the folder."""
        return Results(self.path).table("strain_means")


@takes(FollowOptions)
def follow(options: FollowOptions) -> Followed:
    """Follow one worm with a camera and a stage, and add it to a results folder.

    `rig` may also be a `Rig`, and `stimuli` pairs of a start and an end. On the ``"simulated"``
    rig, a `strain` label that names a simulated strain chooses that strain.

    Ctrl-C, a lost worm or a failing device ends the run early, and what was measured is kept.

    Returns
    -------
    Followed
        The run's counts, means and table. Its ``failures`` say why it ended early.

    Examples
    --------
    >>> run = undula.follow("simulated", "live", duration_s=2, fast=True, later=True)
    >>> run.name, len(run.table)
    ('worm_001', 60)
    """
    folder, progress = ResultsFolder(options.output), options.progress or Progress()
    folder.read_settings(may_be_new=True)
    labels = options.sheet_labels
    earlier = [entry.recording for entry in folder.read_entries()]
    if options.control is not None:
        Study([*earlier, Recording(id="", source="", labels=labels)]).find_control(options.control)
    run_files.check_idle(folder)
    name = run_files.new_name(folder, options.name, labels)
    rig = _rig_for(options, default_seed=len(earlier))
    if rig.calibration is None:
        raise UndulaError("The rig is not calibrated. Run `undula live --rig FILE --calibrate`.")
    if options.schedule and rig.light is None:
        raise UndulaError("--stimuli needs a light. Add [light] to the rig's file.")
    load_kernels(progress)
    run = Run(rig, folder, name, options, progress)
    with run.serve_page() if options.view or options.browser else nullcontext():
        loop = run.perform()
    for failure in run.failures:
        progress.failure(failure)
    results = None
    if not options.later:
        results = finish(options.output, control=options.control, progress=progress)
    return Followed(
        name=name,
        path=folder.path,
        frames=loop.frames,
        dropped=loop.dropped,
        moves=loop.servo.moves,
        duration_s=run.time_s,
        means=loop.features.means,
        results=results,
        failures=run.failures + (results.failures if results else []),
    )


def _rig_for(options: FollowOptions, default_seed: int) -> Rig:
    settings: dict[str, Any] = {} if options.seed is None else {"seed": options.seed}
    if options.fast:
        settings["fast"] = True
    if _is_simulated(options.rig):
        settings.setdefault("seed", default_seed)
        if options.sheet_labels.get("strain") in STRAINS:
            settings["strain"] = options.sheet_labels["strain"]
    return _load_rig(options.rig, options.duration_s, settings)


def _is_simulated(rig: Rig | PathLike) -> bool:
    return not isinstance(rig, Rig) and os.fspath(rig).lower() == "simulated"


def _load_rig(rig: Rig | PathLike, duration_s: float, simulation: dict[str, Any]) -> Rig:
    if _is_simulated(rig):
        return Simulation(**simulation).rig(duration_s)
    if not isinstance(rig, Rig):
        return read_rig(rig, duration_s=duration_s, simulation=simulation)
    if simulation:
        raise UndulaError("--seed and --fast cannot change a Rig. Give them to its Simulation.")
    return rig


class _TrackingProgress(Silent):
    """Shows only the progress bar, since writing the report repeats the messages."""

    def __init__(self, progress: Progress) -> None:
        for name in ("compiling", "start", "advance", "finish"):
            setattr(self, name, getattr(progress, name))

    def failure(self, error: InputError) -> None:
        pass


@takes(FinishOptions)
def finish(options: FinishOptions) -> Results:
    """Analyse the runs that were killed or left for later, and write the tables and the report.

    It also writes ``tables/strain_means.csv``, even for a folder of recorded video.

    Returns
    -------
    Results
        The results folder.

    Examples
    --------
    >>> from undula import live
    >>> live.finish("results").table("strain_means")["strain"].unique().tolist()
    ['wild type', 'dumpy']
    """
    output, jobs = options.output, options.jobs
    with journalled("live", options, output=output) as progress:
        folder = ResultsFolder(output)
        folder.read_settings()
        runs = run_files.untracked_runs(folder)
        for entry in runs:
            run_files.store_actual_stimuli(folder, entry)
        if runs:
            sources = [entry.source for entry in runs]
            track(sources, output, jobs=jobs, progress=_TrackingProgress(progress))
        results = write_report(output, control=options.control, jobs=jobs, progress=progress)
        store_strain_means(results, progress)
    return results


def calibrate(rig: Rig | PathLike, *, progress: Progress | None = None) -> Geometry:
    """Move the stage to find scale, rotation, mirroring, backlash and settling time.

    The camera must see fine marks, such as those of used agar.

    Returns
    -------
    Geometry
        The calibration. It is also saved beside the rig's file.

    Examples
    --------
    >>> from undula import live
    >>> from undula.live.simulated import Simulation
    >>> rig = Simulation(size_px=(320, 240), um_per_px=8, fast=True).rig(60)
    >>> round(live.calibrate(rig).um_per_px)
    8
    """
    progress = progress or Progress()
    rig = _load_rig(rig, _CALIBRATION_S, {})
    progress.note("Calibrating: the stage will make a dozen short moves.")
    with stopping_on_signals(None), rig.opened() as (stage, _):
        geometry = measure_geometry(rig.camera, stage)
    if rig.path is not None:
        progress.note(f"The calibration is saved in {write_calibration(rig.path, geometry)}.")
        if read_rig(rig.path, duration_s=1).calibration != geometry:
            progress.warn(f"It is not used until you remove [calibration] from {rig.path.name}.")
    return geometry
