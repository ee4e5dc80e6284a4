"""A network's weights, with a JSON description. Only safetensors is read: it cannot hold code."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from undula.io.atomic import write_bytes
from undula.io.stored.versions import check_format, format_of
from undula.model.errors import InputError


def write_weights(path: Path, arrays: dict[str, np.ndarray], about: dict[str, Any]) -> None:
    """Write named arrays and their description."""
    from safetensors.numpy import save

    plain = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    write_bytes(path, save(plain, {"undula": json.dumps(format_of("weights") | about)}))


def read_weights(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the arrays and their description."""
    from safetensors import SafetensorError, safe_open

    remedy = "Give a .safetensors file from the models folder of `undula embed --train`"
    if not path.is_file():
        raise InputError(path, "there is no such file", remedy)
    try:
        with safe_open(path, "numpy") as file:
            about = dict(json.loads((file.metadata() or {}).get("undula", "{}")))
            check_format(path, "weights", about)
            return {name: file.get_tensor(name) for name in file.keys()}, about  # noqa: SIM118
    except (SafetensorError, ValueError, TypeError, KeyError):
        cause = "it is damaged or not safetensors, and weights are loaded from nothing else"
        raise InputError(path, cause, remedy) from None
