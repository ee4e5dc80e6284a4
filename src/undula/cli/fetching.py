"""``fetch``."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

import undula
from undula.cli import options
from undula.cli.terminal import Terminal, conclude, say, show
from undula.model.errors import UndulaError
from undula.model.wording import counted

_SEARCH, _DOWNLOAD = Group("Search", sort_key=1), Group("Download", sort_key=2)
_MOST_LISTED = 30

_Names = Annotated[
    tuple[str, ...], Parameter(group=_SEARCH, consume_multiple=True, show_default=False)
]
_Text = Annotated[str | None, Parameter(group=_SEARCH)]
_Switch = Annotated[bool, Parameter(group=_DOWNLOAD)]


def fetch(
    *,
    strain: _Names = (),
    gene: _Names = (),
    allele: _Names = (),
    age: _Text = None,
    sex: _Text = None,
    stage: _Text = None,
    food: _Text = None,
    swimming: Annotated[bool | None, Parameter(group=_SEARCH, negative="--crawling")] = None,
    text: _Text = None,
    preset: _Text = None,
    per_strain: Annotated[int | None, Parameter(group=_SEARCH)] = None,
    seed: Annotated[options.Seed, Parameter(group=_SEARCH)] = 0,
    refresh: Annotated[bool, Parameter(group=_SEARCH)] = False,
    server: _Text = None,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"], group=_DOWNLOAD)] = None,
    tracks_only: _Switch = False,
    yes: _Switch = False,
    max_gb: Annotated[float | None, Parameter(group=_DOWNLOAD)] = None,
    verify: _Switch = False,
    jobs: Annotated[int | None, Parameter(group=_DOWNLOAD)] = None,
) -> int:
    """Search the Open Worm Movement Database, and download recordings with a study sheet.

    Parameters
    ----------
    strain
        Strains, as N2 DA609. A recording needs only one of the strains, genes and alleles.
    gene
        Genes, as unc-63.
    allele
        Alleles, as ok1075.
    age
        Days of adulthood, as 5 or 1-10.
    sex
        As hermaphrodite.
    stage
        As adult or L4.
    food
        As OP50.
    swimming
        Only worms in liquid, or only those on agar.
    text
        A phrase in the description.
    preset
        strains or ageing, the sets of the embedding paper; or all.
    per_strain
        Draw at most this many animals of each strain.
    refresh
        Ask the server even if it answered the same search within a day.
    server
        Another address than Zenodo's.
    output
        The folder to download to. Without it, the recordings are only counted.
    tracks_only
        Take the database's midlines, and no videos.
    yes
        Do not ask before downloading more than 1 GB.
    max_gb
        Download up to this much without asking, and refuse more.
    verify
        Check the files from earlier runs against their checksums again.
    jobs
        Files to download at once; 3 by default.
    """
    from undula.commands.fetch.fetching import NeedsConsent

    terminal = Terminal()
    selection = undula.search_database(
        strains=strain, genes=gene, alleles=allele, age=age, sex=sex, stage=stage, food=food,
        swimming=swimming, text=text, preset=preset, per_strain=per_strain, seed=seed,
        refresh=refresh, server=server, progress=terminal,
    )  # fmt: skip
    if not selection:
        raise UndulaError("No recording matches. Check the names, or ask for less.")
    strains = selection.by_strain()
    for name, own in list(strains.items())[:_MOST_LISTED]:
        say(f"{name}: {own.summary()}.")
    show(f"{counted(len(strains), 'strain')}: {selection.summary()}.")
    if output is None:
        say("To download them, add -o FOLDER.")
        return 0
    download = partial(
        undula.fetch, selection, output, tracks_only=tracks_only, verify=verify, jobs=jobs
    )
    try:
        allowed = max_gb if yes or max_gb is not None else 1.0
        fetched = download(max_gb=allowed, progress=terminal)
    except NeedsConsent as needed:
        if max_gb is not None or not sys.stdin.isatty():
            raise
        say(f"Download {needed.size} to {output}? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise UndulaError("Nothing was downloaded.") from None
        fetched = download(max_gb=None, progress=terminal)
    if not fetched.files:
        return conclude(fetched.failures)
    say("The recordings are under CC BY 4.0: credit them by the DOIs in the sheet.")
    say(f'Next: undula run --sheet "{fetched.sheet}" -o results')
    return conclude(fetched.failures, ("Sheet", fetched.sheet))
