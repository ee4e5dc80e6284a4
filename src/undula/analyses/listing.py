"""The analyses that there are, for the command line and the app. Each is imported when needed."""

import pkgutil
from importlib import import_module
from pathlib import Path
from typing import Any

from undula.model.errors import UndulaError


def analysis_names() -> list[str]:
    """Return the folders of `undula.analyses`, each of which is a command."""
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    return [module.name for module in modules if module.ispkg]


def summary_of(name: str) -> str:
    """Return one sentence on what an analysis does."""
    return str(import_module(f"undula.analyses.{name}").__doc__).partition("\n")[0]


def function_of(name: str) -> Any:
    """Return an analysis's public function, whose ``options`` is the class that declares them."""
    module = import_module(f"undula.analyses.{name}.command")
    found = [each for each in vars(module).values() if getattr(each, "command", None) == name]
    if not found:
        raise UndulaError(f"{module.__file__} has no function with the `analysis` decorator.")
    return found[0]
