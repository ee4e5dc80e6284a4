"""How each well, plate or animal changed from its own baseline."""

import numpy as np
import pandas as pd

from undula.model.errors import InputError
from undula.model.profiles import Profiles
from undula.stats.contrasts import FACTORS
from undula.stats.grouping import codes, means_by
from undula.study.profiles.source import Source

_SUBJECT = ("plate", "well", "worm", *FACTORS)


def _label_codes(source: Source, names: tuple[str, ...]) -> np.ndarray:
    """Return a number for each combination of those of the labels that the source has."""
    return codes(*(source.labels[name] for name in names if name in source.labels))


def date_by_baseline(source: Source, column: str, baseline: str) -> None:
    """Give worms the day of their baseline, if they were recorded once in each phase.

    Days are blocks, so a phase on the next day could not be compared otherwise.
    """
    if "day" not in source.labels or not {"plate", "worm"} & source.labels.keys():
        return
    subject = _label_codes(source, _SUBJECT)
    days, phases = pd.Series(source.labels["day"]), source.labels[column]
    # Otherwise the plate's name was used again on another day.
    is_once = ~np.isin(subject, subject[days.groupby([subject, phases]).transform("nunique") > 1])
    first = days.where(is_once & (phases == baseline)).groupby(subject).transform("first")
    paired_days = first.fillna(days)
    if (paired_days != days).any():
        source.labels = {**source.labels, "day": paired_days.to_numpy(str)}
        source.note(f"A phase on another day is paired with {baseline} of the same worms.")


def changes_from(source: Source, column: str, baseline: str) -> Profiles:
    """Return the rows of the later phases, each less the baseline of the same worms."""
    if not {"plate", "worm"} & source.labels.keys():
        cause = "nothing says which recordings show the same worms"
        raise InputError(source.name, cause, "Give those one label under `plate` or `worm`")
    subject = _label_codes(source, ("day", *_SUBJECT))
    is_baseline = source.labels[column] == baseline
    is_later = ~is_baseline & (source.labels[column] != "")
    with_baseline, position = np.unique(subject[is_baseline], return_inverse=True)
    is_paired = is_later & np.isin(subject, with_baseline)
    if not is_paired.any():
        cause = f"no well, plate or worm was recorded both in {baseline!r} and in another phase"
        raise InputError(source.name, cause, "Give the same worms the same labels in each phase")

    before = means_by(source.values[is_baseline], position)
    values = source.values[is_paired] - before[np.searchsorted(with_baseline, subject[is_paired])]
    meanings = {
        name: f"{source.meanings.get(name, '')} Less its value in {baseline}.".strip()
        for name in source.features
    }
    return Profiles(
        source.profiles.labels[is_paired].reset_index(drop=True),
        pd.DataFrame(values, columns=source.features, copy=False),
        source.units,
        source.meanings | meanings,
    )
