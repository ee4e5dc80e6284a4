"""Count the worms in each region over time, and give the chemotaxis index at the end."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from undula.analyses.base import Result, analysis
from undula.analyses.chemotaxis import counts as counting
from undula.analyses.chemotaxis.section import INDEX, blocks_of, section_of
from undula.analyses.groups import GroupOptions, with_labels
from undula.analyses.recordings import RecordingOptions, Recordings, analyse_in_run
from undula.io.tabular.user_table import as_user_table, read_user_table
from undula.model.options import REQUIRED, PathLike, option
from undula.model.profiles import Profiles
from undula.model.wording import counted
from undula.study.batch import Batch
from undula.study.labelled_rows import listed
from undula.study.profiles.source import Source, is_written, open_source
from undula.study.progress import Progress
from undula.study.results import Results

_ORDER = 5
_MEANINGS = {
    INDEX: "Worms at the test spot minus those at the control spot, over all worms, at the end.",
    counting.TOTAL: "All worms in view, in a region or not.",
    counting.UNTRACKED: "Those among all worms that were counted where their tracks ended.",
    counting.LOST: "Those of the untracked worms that are at neither spot.",
}


@dataclass(frozen=True)
class ChemotaxisOptions(RecordingOptions, GroupOptions):
    """Which plates to count, and how to group them."""

    source: PathLike | Results | pd.DataFrame = option(
        REQUIRED,
        "A results folder with regions called test and control. Or a table with a row per plate, "
        "and its counts under test, control, and other or total.",
        argument="SOURCE",
    )
    output: PathLike | None = option(None, "Where to write, if the source is a table.")

    def open(self, progress: Progress) -> Any:
        """Read the table of counts, or the labels of the recordings."""
        if isinstance(self.source, pd.DataFrame):
            table = as_user_table(self.source, counting.is_label)
        elif isinstance(self.source, Results) or not Path(self.source).expanduser().is_file():
            return super().open(progress)
        else:
            table = read_user_table(Path(self.source).expanduser(), counting.is_label)
        # A column `odour` may hold the odour's name instead of a count.
        counts = [name for name in table.select_dtypes(float) if not counting.is_label(name)]
        return open_source(
            self.source,
            self.output,
            sheet=None if isinstance(self.sheet, pd.DataFrame) else self.sheet,
            labels=[*self.by_columns, self.unit, *listed(self.block)],
            measurements=counts,
            ignore=self.ignore,
            progress=progress,
            writes=is_written(self.source, self.output),
        )


@analysis(ChemotaxisOptions, order=_ORDER)
def chemotaxis(source: Recordings | Source, options: ChemotaxisOptions) -> Result:
    """Count the worms at the test and control spots, and compare the groups' chemotaxis indices.

    Returns
    -------
    Result
        With the tables ``chemotaxis``, a row per plate; ``chemotaxis_groups``; and, from
        recordings, ``chemotaxis_counts``, a row per plate and time.

    Examples
    --------
    >>> counts = pd.DataFrame({"test": [70, 64], "control": [10, 14], "other": [20, 22]})
    >>> undula.chemotaxis(counts).to_frame()["final_chemotaxis_index"].tolist()
    [0.6, 0.5]
    """
    return _chemotaxis(source, options)


def analyse_chemotaxis(batch: Batch) -> None:
    """Count the worms of a run, with the default options."""
    analyse_in_run(batch, "chemotaxis", _ORDER, _chemotaxis, ChemotaxisOptions(batch.folder.path))


def _chemotaxis(source: Recordings | Source, options: ChemotaxisOptions) -> Result:
    if isinstance(source, Recordings):
        counts = counting.count_recordings(source)
    else:
        counts = counting.counts_in_table(source)
    counts = counts.assign(chemotaxis_index=counting.chemotaxis_index(counts))
    last = counts.groupby(level=0).tail(1).rename(columns={"chemotaxis_index": INDEX})
    final = last[[INDEX, *last.filter(regex="^worms_")]].astype(float)
    if missing := int(final[INDEX].isna().sum()):
        source.warn(f"No index is given for {counted(missing, 'plate')} without worms or counts.")
    rows, groups, withheld = options.groups(source, final.to_numpy(), ["chemotaxis_index"])
    means = groups.table(final.loc[rows, [INDEX]], withheld)
    means[["low", "high"]] = means[["low", "high"]].clip(-1, 1)

    labels = pd.DataFrame(source.labels, dtype=str)
    meanings = {name: f"Worms in the region '{name.removeprefix('worms_')}'." for name in final}
    profiles = Profiles(labels, final, dict.fromkeys(final, "1"), meanings | _MEANINGS)
    tables: dict[str, Any] = {"chemotaxis": profiles, "chemotaxis_groups": means}
    if isinstance(source, Recordings):
        tables["chemotaxis_counts"] = with_labels(labels, counts)
    usable = counts[rows[counts.index]]
    return Result(
        tables,
        section_of(final[rows], groups, means),
        lambda: blocks_of(usable, final[rows], groups, means, source.notes),
    )
