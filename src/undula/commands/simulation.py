"""Simulated recordings as files: one with its truth, or a whole study."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from undula.commands.run import run
from undula.io.stored.tracks import write_tracks
from undula.io.tabular.sheet import write_sheet
from undula.io.tabular.tracks import write_tracks_csv
from undula.io.video.writer import write_video
from undula.model.errors import InputError, UndulaError
from undula.model.options import REQUIRED, PathLike, option, takes
from undula.model.wording import nearest
from undula.simulate import STRAINS, STUDIES, WILD_TYPE, Rig, Simulation, random_rig, simulate
from undula.study.compiling import compiling_jobs
from undula.study.execution.executor import run_jobs
from undula.study.execution.jobs import Job, report_progress
from undula.study.execution.process import usable_cores
from undula.study.options import ProgressOptions, SeedOptions
from undula.study.progress import Progress
from undula.study.results import Results

_DEMO = "mutants"


@dataclass(frozen=True)
class VideoOptions(SeedOptions, ProgressOptions):
    """The options of `simulate_video`."""

    output: PathLike = option(
        REQUIRED, "The video to write, or a folder for it. A name in .mkv or .avi is lossless."
    )
    _: KW_ONLY
    strain: str | None = option(None, "One of the simulator's strains; by default the wild type.")
    worms: int | None = option(
        None, "How many worms: 3 by default, or with --random as many as there is room for."
    )
    duration_s: float = option(10.0, "The length of the video, in seconds.")
    fps: float | None = option(None, "Frames per second.")
    um_per_px: float | None = option(None, "Micrometres per pixel.")
    size_px: tuple[int, int] | None = option(None, "The width and the height of a frame.")
    random: bool = option(False, "Draw the worms, optics and plate from wide ranges.")


@takes(VideoOptions)
def simulate_video(options: VideoOptions) -> list[Path]:
    """Simulate a recording, by default on a clean bright-field microscope, and save it.

    Returns
    -------
    list of Path
        The files of `save_simulation`.

    Examples
    --------
    >>> paths = undula.simulate_video("dumpy.mp4", strain="dumpy", worms=1, duration_s=1)
    >>> [path.name for path in paths]
    ['dumpy.mp4', 'dumpy_truth.h5', 'dumpy_truth.csv', 'dumpy_sheet.csv']
    """
    camera = {name: getattr(options, name) for name in ("fps", "um_per_px", "size_px")}
    camera = {name: value for name, value in camera.items() if value is not None}
    strain, worms = options.strain, options.worms
    if options.random and (strain or camera):
        raise UndulaError(
            "--random draws the strain and the camera itself; leave those options out."
        )
    if strain is not None and strain not in STRAINS:
        raise UndulaError(f"--strain is {strain!r}; the nearest are {nearest(strain, STRAINS)}.")
    if options.random:
        simulation = random_rig(options.seed, worms=worms, duration_s=options.duration_s)
    else:
        simulation = simulate(
            STRAINS[strain or WILD_TYPE.name],
            Rig(**camera),
            worms=3 if worms is None else worms,
            duration_s=options.duration_s,
            seed=options.seed,
        )
    return save_simulation(simulation, options.output, progress=options.progress)


def save_simulation(
    simulation: Simulation, output: PathLike, *, progress: Progress | None = None
) -> list[Path]:
    """Write a video, its true tracks as CSV and HDF5, and a sheet with its scale.

    A name that ends in ``.mkv`` or ``.avi`` gives lossless video, which frames of more than 8
    bits need; ``.mp4`` gives H.264. An existing file is replaced only if it was simulated too.

    Returns
    -------
    list of Path
        The video, the true tracks as HDF5 and as CSV, and the sheet.

    Examples
    --------
    >>> from undula.simulate import Rig, simulate
    >>> simulation = simulate(rig=Rig(size_px=(256, 200), um_per_px=14), duration_s=1)
    >>> undula.save_simulation(simulation, "plate.avi")[0].name
    'plate.avi'
    """
    video, progress = Path(output).expanduser(), progress or Progress()
    has_high_bit_depth = simulation.rig.bits > 8
    if video.is_dir() or not video.suffix:
        video /= "simulated.mkv" if has_high_bit_depth else "simulated.mp4"
    truth, table, sheet = (
        video.with_name(video.stem + ending) for ending in ("_truth.h5", "_truth.csv", "_sheet.csv")
    )
    for path in (video, table, sheet):
        if path.exists() and not truth.exists():
            raise InputError(path, "it exists, and was not simulated", "Give another name as -o")
    if has_high_bit_depth and not _is_lossless(video):
        raise InputError(video, "this rig has more than 8 bits", "End the name in .mkv")
    progress.start("Simulating", {video.name: 1.0})
    try:
        _write_frames(simulation, video, partial(progress.advance, video.name))
    finally:
        progress.finish()
    write_tracks(truth, simulation.truth)
    write_tracks_csv(table, [video.stem], [simulation.truth.tracks], unit="px")
    strains = " + ".join(dict.fromkeys(role.strain.name for role in simulation.roles))
    write_sheet(sheet, [_row(video.name, simulation) | {"strain": strains}])
    return [video, truth, table, sheet]


def _is_lossless(video: Path) -> bool:
    return video.suffix.lower() in (".mkv", ".avi")


def _row(file: str, simulation: Simulation) -> dict[str, str]:
    return {"file": file, "um_per_px": f"{simulation.um_per_px:.8g}"}


def _write_frames(
    simulation: Simulation, video: Path, on_progress: Callable[[float], None]
) -> None:
    def images() -> Iterator[np.ndarray]:
        for frame in simulation:
            on_progress((frame.index + 1) / simulation.expected_count)
            yield frame.image

    write_video(video, images(), fps=simulation.fps, lossless=_is_lossless(video), quick=True)


def simulate_study(
    study: str,
    output: PathLike,
    *,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Path:
    """Write the videos of a small study into a new folder.

    Parameters
    ----------
    study
        One of `undula.simulate.STUDIES`: mutants, wells, light, swimming or ageing.
    output
        The folder. If it holds this study already, only what is missing is written.

    Returns
    -------
    Path
        The study sheet, which lists the videos with their labels.
    """
    folder = Path(output).expanduser()
    _write_study(_plan_study(study, folder, within=folder), jobs, progress or Progress())
    return _sheet_of(study, folder)


def _sheet_of(study: str, folder: Path) -> Path:
    return folder / f"simulated_{study}.csv"


def _plan_study(study: str, folder: Path, *, within: Path) -> list[Job]:
    """Write a study's sheet if it has none, and return a job for each video that is missing."""
    if study not in STUDIES:
        raise UndulaError(f"--study is {study!r}; give one of {', '.join(STUDIES)}.")
    plates, sheet = STUDIES[study](), _sheet_of(study, folder)
    videos = [folder.resolve() / f"{plate.name}.mp4" for plate in plates]
    if not sheet.exists():
        # Simulated worms must never end up in a table of real ones.
        if within.is_file() or (within.is_dir() and any(within.iterdir())):
            raise InputError(within, "it is not an empty folder", "Give a new folder as -o")
        rows = [
            _row(video.name, plate.simulation) | labels
            for video, plate in zip(videos, plates, strict=True)
            for labels in plate.rows
        ]
        write_sheet(sheet, rows)
    return [
        Job(
            video.name, str(video), _write_study_video, {"study": study, "index": i, "video": video}
        )
        for i, video in enumerate(videos)
        if not video.exists()
    ]


def _write_study(batch: list[Job], jobs: int | None, progress: Progress) -> None:
    _, errors = run_jobs(batch, activity="Simulating", jobs=jobs, progress=progress)
    for error in errors.values():
        raise error


def _write_study_video(*, study: str, index: int, video: Path) -> None:
    _write_frames(STUDIES[study]()[index].simulation, video, report_progress)


def demo(
    output: PathLike = "undula-demo",
    *,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Results:
    """Simulate a small study into ``videos`` under `output`, and run it.

    Returns
    -------
    Results
        The results folder, with the report at ``report_path``.
    """
    folder, progress = Path(output).expanduser(), progress or Progress()
    videos = folder / "videos"
    batch = _plan_study(_DEMO, videos, within=folder)
    if compiling := compiling_jobs(jobs or usable_cores()):
        # The longest jobs go first. One video is among them, since it compiles the simulator.
        batch = [replace(job, seconds=8) for job in batch[:1]] + batch[1:] + compiling
    _write_study(batch, jobs, progress)
    sheet = _sheet_of(_DEMO, videos)
    return run((), output, sheet=sheet, control=WILD_TYPE.name, jobs=jobs, progress=progress)
