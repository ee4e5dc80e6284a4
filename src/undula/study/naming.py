"""Sets of features wherever they are kept, and what a name means."""

import os
from itertools import chain
from pathlib import Path

from undula import features
from undula.features.catalogue import spellings
from undula.io import downloads
from undula.io.tabular.name_list import read_name_list
from undula.model.errors import InputError, UndulaError

DOWNLOADED_SET = "tierpsy_256"


def feature_sets() -> dict[str, str]:
    """Return the name of each set, and what it holds."""
    meanings = {
        "all": "Tierpsy's, and waves, events, counts and places",
        "tierpsy_all": "all of Tierpsy's",
        "tierpsy_2k": "without blob, eigenworm, signed, normalised, food and paused ones",
        DOWNLOADED_SET: "Tierpsy's own list, downloaded on first use",
        "tierpsy_16": "table 1 of Javer et al. 2018",
        "tierpsy_8": "the first half of that table",
        "yemini": "the older ones of Yemini et al. 2013, which `all` leaves out",
    }
    sizes = {name: len(features.feature_names(name)) for name in features.SET_NAMES}
    return {name: f"{sizes.get(name, 256):,} features: {text}" for name, text in meanings.items()}


def named_set(feature_set: str | os.PathLike[str]) -> str | None:
    """Return the proper name of a set, or of sets and summaries joined by ``+``; else None."""
    if not isinstance(feature_set, str):
        return None
    parts = [part.strip() for part in feature_set.lower().replace("-", "_").split("+")]
    sets = (*features.SET_NAMES, DOWNLOADED_SET)
    return "+".join(parts) if all(part in sets or part in spellings() for part in parts) else None


def feature_names(feature_set: str | os.PathLike[str] = "all") -> list[str]:
    """Return the summaries of a set, of sets and summaries joined by ``+``, or of a file.

    Returns
    -------
    list of str
        The names, as the columns of ``features.csv`` spell them.

    Examples
    --------
    >>> feature_names("tierpsy_8")[0]
    'length_90th'
    >>> feature_names("tierpsy_8 + speed_iqr")[-1]
    'speed_IQR'
    """
    if not (name := named_set(feature_set)):
        return _listed_in(Path(feature_set).expanduser())
    parts = (
        _listed_in(downloads.fetch(downloads.TIERPSY_256))
        if part == DOWNLOADED_SET
        else features.feature_names(part)
        for part in name.split("+")
    )
    return list(dict.fromkeys(chain(*parts)))


def _listed_in(path: Path) -> list[str]:
    if not path.is_file():
        raise UndulaError(
            f"No feature set or file is called '{path}'. "
            f"Give {', '.join(feature_sets())}, sets and features joined by +, or a file of names."
        )

    def is_known(cell: str) -> bool:
        name = cell.lower()
        return name in spellings() or (name.startswith("region_") and name.endswith("_fraction"))

    listed = read_name_list(path, is_known)
    try:
        return features.check_names(listed)
    except UndulaError as error:
        cause, _, remedy = str(error).removesuffix(".").rpartition(". ")
        raise InputError(path, cause[0].lower() + cause[1:], remedy) from None


def explain(name: str, *, length_unit: str = "um") -> features.Description:
    """Return the unit and meaning of a summary or a time series, in any letter case.

    Returns
    -------
    Description
        With the ``name`` as Undula spells it, its ``unit`` and its ``meaning``.

    Examples
    --------
    >>> explain("Speed_iqr").unit
    'um/s'
    """
    typed = name.strip().lower()
    return features.describe(spellings().get(typed, typed), length_unit=length_unit)
