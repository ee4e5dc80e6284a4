"""The eigenworms of a motif study: given, or fitted on its replicates."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from undula.analyses.motifs.replicates import Replicate
from undula.io.tabular.eigenworms import read_eigenworms
from undula.model.errors import InputError, UndulaError
from undula.model.study import Control
from undula.motifs.types import CHANNELS, STEP_S
from undula.posture.eigenworms import SEGMENTS, Eigenworms, built_in_eigenworms, eigenworms_of

_MIN_POSTURES = round(60 / STEP_S)


def given_eigenworms(eigenworms: Any) -> Eigenworms | None:
    """Return the basis that a word, a file or an array stands for; None if it is to be fitted."""
    word = eigenworms.strip().lower() if isinstance(eigenworms, str) else ""
    if eigenworms is None or word in ("controls", "control"):
        return None
    if word in ("built-in", "builtin"):
        return built_in_eigenworms()
    if isinstance(eigenworms, Eigenworms):
        basis = eigenworms
    elif isinstance(eigenworms, str | Path):
        path = Path(eigenworms).expanduser()
        if not path.is_file():
            raise InputError(path, "there is no such file", "Give --eigenworms built-in, or a file")
        basis = read_eigenworms(path, origin=f"the file {path.name}")
    else:
        basis = Eigenworms.from_array(eigenworms, origin="given as an array")
    if basis.vectors.shape[1] < CHANNELS:
        raise UndulaError(f"Motifs need {CHANNELS} eigenworms, not {basis.vectors.shape[1]}.")
    return basis


def fit_eigenworms(replicates: Sequence[Replicate], origin: str) -> Eigenworms | None:
    """Fit on a minute of postures or more, in an order that does not depend on names."""
    summaries = sorted((each.summary for each in replicates), key=lambda summary: summary.sort_key)
    moments = sum((summary.moments for summary in summaries), np.zeros((SEGMENTS, SEGMENTS)))
    postures = sum(summary.samples for summary in summaries)
    if postures < _MIN_POSTURES or np.linalg.matrix_rank(moments, rtol=1e-9) < CHANNELS:
        return None
    return eigenworms_of(moments, postures, count=CHANNELS, origin=origin)


def fitted_eigenworms(
    replicates: Sequence[Replicate], control: Control | None, warn: Callable[[str], None]
) -> Eigenworms:
    """Fit eigenworms on the controls; without any, on all replicates."""
    origin = "fitted on all recordings"
    if control is not None:
        origin = f"fitted on the controls, {control.column}={control.label}"
        replicates = [
            each for each in replicates if each.labels.get(control.column) == control.label
        ]
    basis = fit_eigenworms(replicates, origin)
    if basis is None:
        whose = "The controls have" if control else "There are"
        warn(f"{whose} too few postures to fit eigenworms, so the built-in ones are used.")
    return basis or built_in_eigenworms()
