"""A finished motif study, and its tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from undula.analyses.base import Tabulated
from undula.analyses.motifs.basis import own_bases
from undula.analyses.motifs.files import write_dictionary
from undula.analyses.motifs.replicates import Replicate
from undula.analyses.network.result import PhenotypeNetwork
from undula.io.stored.results_folder import ResultsFolder
from undula.io.tabular.column_tables import Table, write_columns
from undula.io.tabular.eigenworms import write_eigenworms
from undula.io.tabular.profiles import write_profiles
from undula.model.options import PathLike
from undula.model.profiles import Profiles
from undula.model.study import Control
from undula.model.wording import counted, some_of
from undula.motifs.matching import RADIUS
from undula.motifs.types import CHANNELS, STEP_S, Dictionary
from undula.posture.eigenworms import SEGMENTS, Eigenworms, reconstruction
from undula.report.sections import Section
from undula.stats.networks.mrmr import mrmr
from undula.study.profiles.labelled import read_for_figures
from undula.study.progress import Progress
from undula.study.study_tables import label_columns

_SLOW_FPS = 5
_TELLING = 8


class MotifStudy(Tabulated):
    """What `undula.find_motifs` found.

    Attributes
    ----------
    dictionary
        The motifs and their eigenworms, which can be given to another study.
    values
        For each of the `replicates`, a distance to each motif, and then a rate of each.
    by, control
        The label that makes the groups, and the group that is the control; either may be None.
    network
        What `undula.network` returned, if one was asked for.
    """

    def __init__(
        self,
        replicates: list[Replicate],
        dictionary: Dictionary,
        values: np.ndarray,
        *,
        by: str | None,
        control: Control | None,
        draw: Callable[[MotifStudy], Section],
        progress: Progress,
    ) -> None:
        self.replicates, self.dictionary, self.values, self.by = replicates, dictionary, values, by
        self.control = control.label if control and control.column == by else None
        self.network: PhenotypeNetwork | None = None
        rows = [each.labels for each in replicates]
        self._usable, self._conditions, told = read_for_figures(rows, values, by or "", progress)
        tables = self._all_tables()
        told.doubt(*self._doubts())
        super().__init__(
            tables, lambda: draw(self), findings=(), doubts=told.doubts, notes=told.notes
        )

    @property
    def profiles(self) -> Profiles:
        """Each replicate's distance to each motif and rate of it, with labels and units apart."""
        return self._profiles(self.values)

    @property
    def distances(self) -> Profiles:
        """The profiles without the rates, as in the paper."""
        return self._profiles(self.values[:, : len(self.dictionary)])

    @cached_property
    def most_telling(self) -> list[str]:
        """The motifs whose distances best tell replicated groups apart, the best first."""
        rows = [row for own in self.groups.values() for row in own]
        if not 1 < len(self.groups) < len(rows):
            return []
        groups = [name for name, own in self.groups.items() for _ in own]
        places = mrmr(self.values[rows, : len(self.dictionary)], groups, _TELLING)
        return np.take(self.dictionary.names, places).tolist()

    def save_dictionary(self, path: PathLike) -> None:
        """Write the dictionary as an HDF5 file."""
        write_dictionary(Path(path).expanduser(), self.dictionary)

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        """The rows of each group under each condition, the control first."""
        labels = {each.labels.get(self.by or "", "") for each in self.replicates} - {""}
        rows = defaultdict(list)
        for label in sorted(labels, key=lambda label: (label != self.control, label)):
            for row in self.rows_of(label):
                own = self.replicates[row].labels
                within = ", ".join(f"{name}={own.get(name, '')}" for name in self._conditions)
                rows[f"{label} ({within})" if within else label].append(row)
        return dict(rows)

    def rows_of(self, label: str) -> list[int]:
        """Return the usable rows of one group, under whatever condition."""
        return [
            row
            for row, each in enumerate(self.replicates)
            if each.labels.get(self.by or "") == label and each.survey.samples and self._usable[row]
        ]

    @cached_property
    def _label_meanings(self) -> dict[str, str]:
        """The label columns, in the order that ``features.csv`` has."""
        rows = [each.labels for each in self.replicates]
        used = {name for labels in rows for name in labels}
        return {
            name: text for name, text in label_columns(rows, "features").items() if name in used
        }

    @cached_property
    def _labels(self) -> dict[str, list[str]]:
        """The labels of each replicate."""
        rows = [each.labels for each in self.replicates]
        return {name: [row.get(name, "") for row in rows] for name in self._label_meanings}

    @cached_property
    def _measurements(self) -> dict[str, tuple[str, str]]:
        """The unit and the meaning of each column of `values`."""
        distances, rates = {}, {}
        for name, motif in zip(self.dictionary.names, self.dictionary.motifs, strict=True):
            span = self.dictionary.spans.get(len(motif))
            where = f"in {span * STEP_S:g} s, on average" if span else "in the whole recording"
            what = f"{name} ({motif.duration_s:g} s)"
            distances[f"{name}_distance"] = (
                "rad",
                f"Root mean square difference between {what} and its best match {where}.",
            )
            rates[f"{name}_rate"] = (
                "1/min",
                f"How often a worm comes as close to {what} as {RADIUS:.0%} of its size.",
            )
        return distances | rates

    @cached_property
    def fit(self) -> tuple[np.ndarray, np.ndarray]:
        """(replicates, 4) variance captured and error, with one to four eigenworms."""
        surveys, basis = (each.survey for each in self.replicates), self.dictionary.eigenworms
        both = np.array([reconstruction(each.moments, each.samples, basis) for each in surveys])
        return both[:, 0], both[:, 1]

    @cached_property
    def own_eigenworms(self) -> dict[str, Eigenworms]:
        """Each group's own basis."""
        members = {name: [self.replicates[at] for at in rows] for name, rows in self.groups.items()}
        return own_bases(members, self.dictionary.eigenworms)

    def _profiles(self, values: np.ndarray) -> Profiles:
        import pandas as pd

        about = [*self._measurements.items()][: values.shape[1]]
        units, meanings = ({name: both[at] for name, both in about} for at in (0, 1))
        measured = pd.DataFrame(values, columns=list(units), dtype=float)
        return Profiles(pd.DataFrame(self._labels), measured, units, meanings)

    def _all_tables(self) -> dict[str, Table]:
        motifs, (captured, error), own = self.dictionary.motifs, self.fit, self.own_eigenworms
        described = {
            "duration_s": "duration_s", "pair_distance_rad": "distance",
            "variance_rad2": "variance", "source": "source", "track": "track", "start_s": "start_s",
        }  # fmt: skip
        shapes = np.reshape([basis.vectors.T for basis in own.values()], (-1, SEGMENTS))
        return {
            "motifs": {**self._labels, tuple(self._measurements): self.values},
            "motif_dictionary": {"motif": self.dictionary.names}
            | {name: [getattr(each, key) for each in motifs] for name, key in described.items()},
            "eigenworm_fit": self._labels
            | {"posture_s": [each.survey.samples * STEP_S for each in self.replicates]}
            | {f"captured_{n + 1}": captured[:, n] for n in range(CHANNELS)}
            | {f"error_{n + 1}_rad": error[:, n] for n in range(CHANNELS)},
            "eigenworms_by_group": {
                "group": [name for name in own for _ in range(CHANNELS)],
                "eigenworm": [*range(1, CHANNELS + 1)] * len(own),
                "variance": np.ravel([np.asarray(basis.variance) for basis in own.values()]),
            }
            | {f"segment_{n}": shapes[:, n] for n in range(SEGMENTS)},
        }

    def _doubts(self) -> Iterator[str]:
        """Yield what the user should know before trusting the profiles."""
        everyone, missing = self.replicates, np.isnan(self.values[:, : len(self.dictionary)])
        names = np.array([each.name for each in everyone])
        for rows, what in (
            (missing.all(axis=1), "Every motif is"),
            (missing.any(axis=1) & ~missing.all(axis=1), "The longer motifs are"),
        ):
            if rows.any():
                yield (
                    f"{what} empty for {some_of(names[rows].tolist())}: the stretches with a "
                    "midline are too short, leaving aside those from which a motif was cut."
                )
        if filled := [each.name for each in everyone if each.survey.filled_s]:
            total_s = sum(each.survey.filled_s for each in everyone)
            yield (
                f"In {counted(len(filled), 'replicate')}, another program seems to have filled "
                f"gaps with straight lines. These {total_s:,.0f} s were left out."
            )
        rates = [each.fps for each in everyone]
        if min(rates) < _SLOW_FPS and max(rates) > 1.2 * min(rates):
            yield (
                f"Frame rates range from {min(rates):g} to {max(rates):g} per second. Below "
                f"{_SLOW_FPS}, quick bends are lost, and that may pass for a phenotype."
            )

    def write_tables(self, folder: ResultsFolder) -> None:
        """Write the profiles, the other tables and the eigenworms."""
        write_profiles(
            folder.table("motifs"),
            [each.labels for each in self.replicates],
            self.values,
            label_meanings=self._label_meanings,
            measurements=self._measurements,
        )
        for name in self.tables[1:]:
            write_columns(folder.table(name), self._tables[name])
        basis = Eigenworms(self.dictionary.eigenworms, self.dictionary.origin)
        write_eigenworms(folder.models / "motif_eigenworms.csv", basis)
