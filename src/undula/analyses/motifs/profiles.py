"""The replicates' matches to a dictionary, by group and as tables."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from undula.analyses.motifs.eigenworms import fit_eigenworms
from undula.analyses.motifs.replicates import Replicate
from undula.model.amounts import in_order
from undula.model.wording import counted, some_of
from undula.motifs.matching import RADIUS
from undula.motifs.types import CHANNELS, STEP_S, Dictionary
from undula.posture.eigenworms import SEGMENTS, Eigenworms, reconstruction
from undula.stats.networks.mrmr import mrmr

_SLOW_FPS = 5
_MAX_DISTINGUISHING = 8
_MOTIF_COLUMNS = {
    "duration_s": "duration_s",
    "pair_distance_rad": "distance",
    "variance_rad2": "variance",
    "source": "source",
    "track": "track",
    "start_s": "start_s",
}


@dataclass(frozen=True, eq=False)
class MotifProfiles:
    """What the tables and the report's section are made from.

    Attributes
    ----------
    values
        For each of the `replicates`, a distance to each motif, and then a rate of each.
    by, control
        The label that makes the groups, and the group that is the control; either may be None.
    usable, conditions
        Which replicates count in a group, and the further labels that divide the groups.
    """

    replicates: list[Replicate]
    dictionary: Dictionary
    values: np.ndarray
    by: str | None
    control: str | None
    usable: np.ndarray
    conditions: list[str]

    @property
    def distances(self) -> np.ndarray:
        """(replicates, motifs) in radians."""
        return self.values[:, : len(self.dictionary)]

    @cached_property
    def rows_by_label(self) -> dict[str, list[int]]:
        """The usable rows of each label of `by`, with the control first."""
        rows = defaultdict(list)
        for row, each in enumerate(self.replicates):
            label = each.labels.get(self.by or "")
            if label and each.summary.samples and self.usable[row]:
                rows[label].append(row)
        labels = sorted(in_order(sorted(rows)), key=lambda label: label != self.control)
        return {label: rows[label] for label in labels}

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        """The rows of each group under each condition."""
        groups = defaultdict(list)
        for label, rows in self.rows_by_label.items():
            for row in rows:
                labels = self.replicates[row].labels
                within = ", ".join(f"{name}={labels.get(name, '')}" for name in self.conditions)
                groups[f"{label} ({within})" if within else label].append(row)
        return dict(groups)

    @cached_property
    def most_telling(self) -> list[str]:
        """The motifs whose distances best distinguish replicated groups, by mRMR."""
        rows = [row for rows in self.groups.values() for row in rows]
        if not 1 < len(self.groups) < len(rows):
            return []
        groups = [name for name, rows in self.groups.items() for _ in rows]
        chosen = mrmr(self.distances[rows], groups, _MAX_DISTINGUISHING)
        return np.take(self.dictionary.names, chosen).tolist()

    @cached_property
    def fit(self) -> tuple[np.ndarray, np.ndarray]:
        """(replicates, 4) variance captured and error, with one to four eigenworms."""
        summaries, basis = [each.summary for each in self.replicates], self.dictionary.eigenworms
        both = np.array([reconstruction(each.moments, each.samples, basis) for each in summaries])
        return both[:, 0], both[:, 1]

    @cached_property
    def group_eigenworms(self) -> dict[str, Eigenworms]:
        """Each group's own eigenworms, with the signs of those in use."""
        found = {}
        for group, rows in self.groups.items():
            if own := fit_eigenworms([self.replicates[row] for row in rows], origin=group):
                agreement = (own.vectors * self.dictionary.eigenworms).sum(axis=0)
                found[group] = replace(own, vectors=own.vectors * np.where(agreement < 0, -1, 1))
        return found

    def measurements(self) -> dict[str, tuple[str, str]]:
        """Return the unit and the meaning of each column of `values`."""
        distances, rates = {}, {}
        for name, motif in zip(self.dictionary.names, self.dictionary.motifs, strict=True):
            span = self.dictionary.spans.get(len(motif))
            where = f"in {span * STEP_S:g} s, on average" if span else "in the whole recording"
            what = f"{name} ({motif.duration_s:g} s)"
            meaning = f"Root mean square difference between {what} and its best match {where}."
            distances[f"{name}_distance"] = "rad", meaning
            meaning = f"How often a worm comes as close to {what} as {RADIUS:.0%} of its size."
            rates[f"{name}_rate"] = "1/min", meaning
        return distances | rates

    def tables(self, labels: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Return the tables of the dictionary and of the eigenworms, given the rows' labels."""
        motifs = pd.DataFrame({"motif": self.dictionary.names})
        for column, attribute in _MOTIF_COLUMNS.items():
            motifs[column] = [getattr(motif, attribute) for motif in self.dictionary.motifs]
        captured, error = self.fit
        fit = labels.assign(posture_s=[each.summary.samples * STEP_S for each in self.replicates])
        fit[[f"captured_{n + 1}" for n in range(CHANNELS)]] = captured
        fit[[f"error_{n + 1}_rad" for n in range(CHANNELS)]] = error
        by_group = pd.DataFrame(
            [
                (group, mode + 1, np.asarray(own.variance)[mode], *own.vectors[:, mode])
                for group, own in self.group_eigenworms.items()
                for mode in range(CHANNELS)
            ],
            columns=["group", "eigenworm", "variance", *(f"segment_{n}" for n in range(SEGMENTS))],
        )
        return {"motif_dictionary": motifs, "eigenworm_fit": fit, "eigenworms_by_group": by_group}

    def warnings(self) -> Iterator[str]:
        """Yield what the user should know before trusting the profiles."""
        names, missing = np.array([each.name for each in self.replicates]), np.isnan(self.distances)
        for rows, what in (
            (missing.all(axis=1), "Every motif is"),
            (missing.any(axis=1) & ~missing.all(axis=1), "The longer motifs are"),
        ):
            if rows.any():
                yield (
                    f"{what} empty for {some_of(names[rows].tolist())}: the stretches with a "
                    "midline are too short, apart from those in which a motif was found."
                )
        filled_s = [each.summary.filled_s for each in self.replicates if each.summary.filled_s]
        if filled_s:
            yield (
                f"In {counted(len(filled_s), 'replicate')}, another program seems to have filled "
                f"gaps with straight lines. These {sum(filled_s):,.0f} s were left out."
            )
        rates = [each.fps for each in self.replicates]
        if min(rates) < _SLOW_FPS and max(rates) > 1.2 * min(rates):
            yield (
                f"Frame rates range from {min(rates):g} to {max(rates):g} per second. Below "
                f"{_SLOW_FPS}, quick bends are lost, which may look like a phenotype."
            )
