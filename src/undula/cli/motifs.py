"""``motifs``."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

import undula
from undula.cli import options
from undula.cli.gene_sets import named_sets
from undula.cli.terminal import Terminal, conclude, say
from undula.model.distance import Distance

_DICTIONARY = Parameter(group=Group("Dictionary", sort_key=2), show_default=False)
_NETWORK = Parameter(
    group=Group("With --by; `undula network` has more", sort_key=3), show_default=False
)


@options.spreading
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
    gene_set: Annotated[tuple[str, ...], _NETWORK, Parameter(name="--set")] = (),
    sets: Annotated[Path | None, _NETWORK] = None,
    pair: Annotated[list[tuple[str, str]] | None, _NETWORK] = None,
    distance: Annotated[Distance | None, _NETWORK] = None,
    bootstraps: Annotated[int | None, _NETWORK] = None,
    seed: int = 0,
    jobs: options.Jobs = None,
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
    gene_set
        Genes that may lie closer than chance, as AChR=unc-38,unc-63. May be repeated.
    sets
        A sheet of such sets, with the columns set and gene.
    pair
        Two groups whose two most distinguishing motifs to test. May be repeated.
    distance
        Between groups. By default, mahalanobis.
    bootstraps
        How often to resample and cluster. By default, 100.
    seed
        For all that is random.
    """
    asked: dict[str, Any] = {"pairs": pair, "distance": distance, "bootstraps": bootstraps}
    if gene_set or sets:
        asked["sets"] = named_sets(gene_set, sets)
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
        **{name: value for name, value in asked.items() if value is not None},
    )
    for sentence in study.summary:
        say(sentence)
    return conclude(study.failures, *study.written.items())
