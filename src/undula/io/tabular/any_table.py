# DELETE when unused: study.profiles.user_table.read_profile_table replaces it.
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from undula.io.tabular.user_table import read_user_table


@dataclass(frozen=True, eq=False)
class AnyTable:
    names: list[str]
    text: dict[str, list[str]]
    measured: list[str]
    values: np.ndarray
    lines: np.ndarray


def read_any_table(path: Path, is_label: Callable[[str], bool]) -> AnyTable:
    table = read_user_table(path, is_label)
    values = table.select_dtypes(float)
    text = table.drop(columns=values.columns).to_dict("list")
    return AnyTable([*table], text, [*values], values.to_numpy(), table.index.to_numpy())
