"""``motifs``."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

import undula
from undula.analyses.network.options import NetworkMethodOptions
from undula.cli import options
from undula.cli.analyses import present
from undula.cli.generated import with_options
from undula.cli.terminal import Terminal

_DICTIONARY = Parameter(group=Group("Dictionary", sort_key=2), show_default=False)


@options.spreading
@with_options(NetworkMethodOptions)
def motifs(
    folder: options.Folder,
    /,
    *,
    by: str | None = None,
    sheet: options.Sheet = None,
    control: options.Control = None,
    fps: options.Fps = None,
    dictionary: Annotated[Path | None, _DICTIONARY] = None,
    eigenworms: Annotated[str | None, _DICTIONARY] = None,
    lengths_s: Annotated[tuple[float, ...], _DICTIONARY, Parameter(consume_multiple=True)] = (),
    stretches: Annotated[int | None, _DICTIONARY] = None,
    span_s: Annotated[float | None, _DICTIONARY] = None,
    random_clips: Annotated[bool, _DICTIONARY] = False,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    **network: Any,
) -> int:
    """Find the behaviours that worms repeat, and profile each replicate by them.

    Parameters
    ----------
    by
        The label whose groups to relate in a network, such as strain.
    dictionary
        Use another study's motifs: its results folder, or its motif_dictionary.h5.
    eigenworms
        built-in, or a file. By default they are fitted on the controls, or else on all.
    lengths_s
        The motifs' lengths in seconds. By default nine, from 1.6 to 32.
    stretches
        How many parts of each replicate to search. The paper has 1; small studies get more.
    span_s
        Seconds from which one best match is chosen; by default 60. 0 is the whole recording.
    random_clips
        Use random clips in place of motifs, as a baseline.
    """
    study = undula.find_motifs(
        folder,
        by=by,
        sheet=sheet,
        control=control,
        fps=fps,
        dictionary=dictionary,
        eigenworms=eigenworms,
        lengths_s=lengths_s,
        stretches=stretches,
        span_s=span_s,
        random_clips=random_clips,
        seed=seed,
        jobs=jobs,
        progress=Terminal(),
        **network,
    )
    return present(study)
