"""Follow one worm, from opening the rig to the report; and calibrate a rig."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from undula.io.stored.results_folder import ResultsFolder
from undula.live import study
from undula.live.calibrating import measure_geometry
from undula.live.geometry import Geometry
from undula.live.request import Method, Request, checked_labels, run_name, schedule_of
from undula.live.rig import Rig
from undula.live.rig_file import read_rig, write_calibration
from undula.live.run import Run, ending_on_signals
from undula.live.simulated import Simulation
from undula.live.starting import warm_up
from undula.model.errors import InputError, UndulaError
from undula.model.recording import Recording
from undula.model.study import Study
from undula.model.tracking import Overrides, Polarity
from undula.model.wording import counted
from undula.simulate import STRAINS
from undula.study.progress import Progress
from undula.study.results import Results

if TYPE_CHECKING:
    import pandas as pd

RigLike = Rig | str | os.PathLike[str]

_CALIBRATING_S = 60.0


@dataclass(frozen=True, kw_only=True, repr=False)
class Followed:
    """One run.

    Attributes
    ----------
    name, path
        Its id as a recording, and the results folder.
    means
        Speed and amplitude as they were measured online, under their names in the catalogue.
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
        import pandas as pd

        table = pd.read_csv(self.path / "live.csv", converters={"recording": str})
        return table[table["recording"] == self.name].reset_index(drop=True)

    @property
    def strain_means(self) -> pd.DataFrame:
        """The mean and SEM of speed and amplitude for each strain in the folder."""
        return study.read_strain_means(ResultsFolder(self.path))


def follow(
    rig: RigLike,
    output: str | os.PathLike[str] = "results",
    *,
    duration_s: float = 180.0,
    name: str | None = None,
    labels: Mapping[str, object] | None = None,
    control: str | None = None,
    stimuli: str | Sequence[tuple[float, float]] = (),
    video: bool = False,
    lossless: bool = False,
    view: bool = False,
    browser: bool = False,
    port: int = 0,
    wait_s: float = 60.0,
    later: bool = False,
    method: Method = "default",
    polarity: Polarity | None = None,
    worm_length_px: float | None = None,
    threshold: float | None = None,
    seed: int | None = None,
    fast: bool = False,
    progress: Progress | None = None,
) -> Followed:
    """Follow one worm with a camera and a stage, and add it to a results folder.

    Ctrl-C ends the run in good order. So does a lost worm or a failing device, which is then
    logged and listed in `Followed.failures`. What was measured until then is kept.

    Parameters
    ----------
    rig
        A rig's TOML file, ``"simulated"`` or a `Rig`.
    name, labels
        The recording's id, by default ``worm_001`` and so on, and its row in the study sheet.
    control
        The control group's label, as ``N2`` or ``strain=N2``.
    stimuli
        When the rig's light is on, in seconds: pairs, or text such as ``60-65 120-125``.
    video, lossless
        Keep the pictures at full size; with `lossless`, every grey level of them.
    view, browser, port
        Serve a page that shows the run, open it, and use this port in place of any free one.
    wait_s
        How long to wait for a worm to come into view.
    later
        Leave the tables and the report to `finish`, so that the next worm can start at once.
    method
        ``paper`` measures by the paper's own threshold, thinning and spline, and its own
        definitions of speed and amplitude.
    polarity, worm_length_px, threshold
        In place of what the tracker infers.
    seed, fast
        For a simulated rig: its seed, and whether to run as fast as possible. With
        ``"simulated"``, the seed is the number of earlier recordings, and a `strain` label that
        names a simulated strain chooses it.

    Examples
    --------
    >>> run = undula.follow("simulated", "results", duration_s=20, fast=True)  # doctest: +SKIP
    >>> run.table["latency_ms"].median(), run.means["moving_speed_mean"]  # doctest: +SKIP
    """
    folder, progress = ResultsFolder(output), progress or Progress()
    folder.read_settings(may_be_new=True)
    known = checked_labels(labels or {})
    earlier = [entry.recording for entry in folder.read_entries()]
    if control is not None:
        if later:
            raise UndulaError("--control is for the analysis. Give it with --finish, not --later.")
        Study([*earlier, Recording(id="", source="", labels=known)]).find_control(control)
    study.check_idle(folder)
    asked = Request(
        name=run_name(folder, name, known),
        labels=known,
        duration_s=duration_s,
        wait_s=wait_s,
        stimuli=schedule_of(stimuli),
        method=method,
        overrides=Overrides(polarity=polarity, worm_length_px=worm_length_px, threshold=threshold),
        video=video,
        lossless=lossless,
    )
    usual: dict[str, Any] = {"seed": len(earlier)}
    usual |= {"strain": known["strain"]} if known.get("strain") in STRAINS else {}
    rig = _rig_of(rig, duration_s, seed, fast, usual)
    if rig.calibration is None:
        raise UndulaError("The rig is not calibrated. Run `undula live --rig FILE --calibrate`.")
    if asked.stimuli and rig.light is None:
        raise UndulaError("--stimuli needs a light. Add [light] to the rig's file.")
    warm_up(progress)
    run = Run(rig, folder, asked, progress)
    with run.show(port, browser).server if view or browser else nullcontext():
        loop = run.perform()
    for failure in run.failures:
        progress.failure(failure)
    results = None if later else study.finish(output, control=control, progress=progress)
    return Followed(
        name=asked.name,
        path=folder.path,
        frames=loop.frames,
        dropped=loop.dropped,
        moves=loop.servo.moves,
        duration_s=run.time_s,
        means=loop.gauge.means,
        results=results,
        failures=run.failures + (results.failures if results else []),
    )


def calibrate(rig: RigLike, *, progress: Progress | None = None) -> Geometry:
    """Move the stage to find scale, rotation, mirroring, backlash and settling time.

    The camera must see fine marks, such as used agar. The result is saved beside the rig's file.

    Examples
    --------
    >>> from undula import live
    >>> live.calibrate("rig.toml").um_per_px  # doctest: +SKIP
    """
    progress = progress or Progress()
    rig = _rig_of(rig, _CALIBRATING_S, None, False, {})
    progress.note("Calibrating: the stage will make a dozen short moves.")
    with ending_on_signals(None), rig.opened() as (carriage, _):
        geometry = measure_geometry(rig.camera, carriage)
    if rig.path is not None:
        progress.note(f"The calibration is saved in {write_calibration(rig.path, geometry)}.")
        if read_rig(rig.path, duration_s=1).calibration != geometry:
            progress.doubt(f"[calibration] in {rig.path.name} overrules it until you remove that.")
    return geometry


def _rig_of(
    rig: RigLike, duration_s: float, seed: int | None, fast: bool, usual: dict[str, Any]
) -> Rig:
    given: dict[str, Any] = {} if seed is None else {"seed": seed}
    given |= {"fast": True} if fast else {}
    if isinstance(rig, Rig):
        if given:
            raise UndulaError("seed and fast cannot change a Rig. Give them to its Simulation.")
        return rig
    if os.fspath(rig).lower() == "simulated":
        return Simulation(**usual | given).rig(duration_s)
    return read_rig(rig, duration_s=duration_s, **given)
