"""The libraries of the ``live`` extra."""

from importlib import import_module
from types import ModuleType

from undula.live.devices import RigError


def library(name: str) -> ModuleType:
    """Import a library that only some drivers need."""
    try:
        return import_module(name)
    except ImportError:
        raise RigError(
            f'This rig needs {name}. In Undula’s folder, run: pip install ".[live]"'
        ) from None
