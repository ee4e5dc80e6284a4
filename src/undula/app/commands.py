"""The commands that the app runs on a study: their forms, their values and their arguments."""

import tomllib
from collections import Counter
from contextlib import suppress
from dataclasses import fields
from functools import cache, partial
from pathlib import Path
from typing import Any

from undula.analyses.listing import analysis_names, function_of
from undula.app import forms
from undula.app.files import FIGURE_PREVIEW, PREVIEW, new_figure_path
from undula.app.forms import Subject, Values
from undula.app.labels import label_values
from undula.app.study import Study
from undula.commands.plot.options import PlotOptions
from undula.commands.preview import PreviewOptions
from undula.commands.run_options import RunOptions
from undula.features.plain_names import HEADLINES, plain_name
from undula.io.names import natural_key
from undula.model.errors import UndulaError
from undula.model.tracking import Overrides
from undula.study.feature_config import FeatureConfig
from undula.study.feature_options import FeatureOptions
from undula.study.naming import feature_sets

_OPTIONS = {"preview": PreviewOptions, "run": RunOptions, "plot": PlotOptions}
_FILE_OPTIONS = ("feature_set", "eigenworms", "regions")


def options_of(command: object) -> Any:
    """Return the class that declares a command's options, if the app may run that command."""
    if command in analysis_names():
        return function_of(str(command)).options
    if str(command) not in _OPTIONS:
        raise UndulaError(f"The app has no command {command!r}.")
    return _OPTIONS[str(command)]


def form_of(study: Study, command: str) -> list[dict[str, Any]]:
    """Return the fields of a command's form, with the study's own names to choose from."""
    suggest = cache(partial(_suggestions, study))
    options = forms.form_options(options_of(command))
    described = {option.name: forms.field_of(option, suggest) for option in options}
    if command == "plot":
        feature = described["feature"]
        feature["choices"] = [[name, _in_words(name)] for name in feature.pop("suggestions")]
    return list(described.values())


def _in_words(feature: str) -> str:
    return f"{plain_name(feature).capitalize()} ({feature})" if feature in HEADLINES else feature


def _suggestions(study: Study, subject: Subject) -> list[str]:
    if subject == "sets":
        return list(feature_sets())
    if subject == "features":
        names = FeatureConfig(study.store, study.read_settings()).names
        return list(dict.fromkeys([*(name for name in HEADLINES if name in names), *names]))
    columns = label_values(study)
    if subject == "columns":
        return list(columns)
    uses = Counter(label for labels in columns.values() for label in labels)
    return [
        label if uses[label] == 1 else f"{column}={label}"
        for column, labels in columns.items()
        for label in sorted(labels, key=natural_key)
    ]


def stored_values(study: Study, command: str) -> Values:
    """Return the values with which a command last ran in the results, in the app or outside it."""
    given: dict[str, Any] = {}
    with suppress(OSError, ValueError, KeyError):
        given = tomllib.loads(study.store.provenance.read_text("utf-8"))[command]["options"]
    given.pop("cluster", None)  # that run may have been on another computer
    if command == "run":
        given |= _options_in_force(study)
    else:
        given.pop("control", None)  # the study's control may have changed since
    return forms.values_of(options_of(command), given)


def _options_in_force(study: Study) -> dict[str, Any]:
    """Return the options that the results keep. A run that lacks them would drop them."""
    settings = study.read_settings()
    given = dict.fromkeys(each.name for each in (*fields(FeatureOptions), *fields(Overrides)))
    given |= settings.features | next((entry.overrides for entry in study.entries), {})
    for name in _FILE_OPTIONS:  # the results keep paths from their own folder
        if given[name] and (path := study.results / str(given[name])).is_file():
            given[name] = study.typed_path(path.resolve())
    given["control"] = "{column}={label}".format(**settings.control) if settings.control else None
    return given


def command_line(study: Study, command: str, values: Values, format: object = "") -> list[str]:
    """Return the arguments of a command that is run in the study's folder.

    Parameters
    ----------
    format
        In which `plot` saves its figure. Without one, the figure is drawn only to be shown.
    """
    results, output = study.typed_path(study.results), None
    if command in ("preview", "run"):
        output = study.results / PREVIEW if command == "preview" else study.results
        arguments = [*([] if study.is_listed_in_sheet else ["."]), *_sheet(study, command)]
    else:
        arguments = [results]
    if command == "plot":
        output = _figure_path(study, values, format)
    arguments += forms.arguments_of(options_of(command), values)
    return [command, *arguments, *(["-o", study.typed_path(output)] if output else [])]


def _sheet(study: Study, command: str) -> list[str]:
    """Name the sheet, unless the command finds it in the results by itself."""
    sheet = study.read_sheet()
    is_known = command == "run" and (study.sheet.exists() or study.read_settings().sheet)
    if sheet is None or is_known:
        return []
    return forms.with_values("--sheet", [study.typed_path(sheet.path)])


def _figure_path(study: Study, values: Values, format: object) -> Path:
    if not format:
        return study.results / FIGURE_PREVIEW
    subject = values.get("figure") or values.get("feature", "")
    title = f"{subject} by {values['by']}" if "by" in values else subject
    return new_figure_path(study, title, format)
