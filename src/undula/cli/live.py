"""``live``."""

import math
import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

import undula.live
from undula.cli.generated import with_options
from undula.cli.terminal import Terminal, conclude, say, show
from undula.live.options import FollowOptions
from undula.model.errors import UndulaError
from undula.model.wording import counted

_INSTEAD = Group("In place of a run", sort_key=10)
_OUTPUT = Parameter(name=["--output", "-o"], help="The results folder. Each run is added to it.")
_CALIBRATE = "Move the stage to find scale, rotation and mirroring, and save them beside the rig."
_FINISH = "Analyse the runs that were killed or left for later, and write the strains' means."


@with_options(FollowOptions)
def live(
    *,
    rig: Annotated[str | None, Parameter(help="A rig's .toml file, or simulated.")] = None,
    output: Annotated[Path | None, _OUTPUT] = None,
    strain: Annotated[str | None, Parameter(help="The worm's strain.")] = None,
    label: Annotated[list[str] | None, Parameter(help="Another label, as day=2.")] = None,
    no_view: Annotated[bool, Parameter(help="Serve no page that shows the run.")] = False,
    calibrate: Annotated[bool, Parameter(help=_CALIBRATE, group=_INSTEAD)] = False,
    finish: Annotated[bool, Parameter(help=_FINISH, group=_INSTEAD)] = False,
    **given: Any,
) -> int:
    if calibrate and finish:
        raise UndulaError("Give --calibrate or --finish, not both.")
    if rig is None and not finish:
        raise UndulaError("--rig is missing. Give a rig's .toml file, or simulated to try it out.")
    if calibrate:
        return _calibrate(str(rig))
    if output is None:
        raise UndulaError("-o is missing. Give the results folder.")
    if finish:
        results = undula.live.finish(output, control=given.get("control"), progress=Terminal())
        return conclude(results.failures, *_written(results.path))
    pairs = [text.partition("=")[::2] for text in label or ()]
    if strain is not None:
        pairs.append(("strain", strain))
    if len(dict(pairs)) < len(pairs):
        raise UndulaError("A label is given twice. Give each once.")
    browser = not (no_view or given.get("fast")) and sys.stderr.isatty()
    given |= {"labels": dict(pairs), "view": not no_view, "browser": browser}
    run = undula.follow(str(rig), output, **given, progress=Terminal())
    _print_summary(run)
    written = _written(run.path)
    conclude([], *(written if run.results else written[:1]))
    return 1 if run.failures else 0


def _calibrate(rig: str) -> int:
    found = undula.live.calibrate(rig, progress=Terminal())
    show(f"Scale: {found.um_per_px:g} µm per pixel")
    show(f"Rotation: {found.rotation_deg:g}°, {'' if found.mirrored else 'not '}mirrored")
    show("Backlash: {:g} µm in x, {:g} µm in y".format(*found.backlash_um))
    show(f"Settling: {found.settle_s:g} s")
    return 0


def _print_summary(run: undula.live.Followed) -> None:
    speed, amplitude = (
        "none" if math.isnan(run.means[name]) else f"{run.means[name]:.0f} {unit}"
        for name, unit in (("moving_speed_mean", "µm/s"), ("sinusoidal_amplitude_mean", "µm"))
    )
    say(
        f"{run.name}: {counted(run.frames, 'frame')}, {run.dropped:,} dropped, "
        f"{counted(run.moves, 'stage move')}. Mean speed {speed}, amplitude {amplitude}."
    )


def _written(folder: Path) -> list[tuple[str, Path]]:
    paths = {
        "Frames": "live.csv",
        "Features": "tables/features.csv",
        "Strain means": "tables/strain_means.csv",
        "Report": "report.html",
    }
    return [(what, folder / path) for what, path in paths.items() if (folder / path).exists()]
