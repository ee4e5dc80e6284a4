"""Forms that follow from a command's declared options, and the arguments that their values give.

A form's values are by the options' names: text, a list of texts, or True for a flag. An option at
its default has no value.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from undula.model.errors import UndulaError
from undula.model.options import REQUIRED, Option, declarations
from undula.model.wording import flag

Values = dict[str, Any]
Subject = Literal["columns", "groups", "features", "sets"]

# The app gives these itself, or keeps them in the sheet.
_NOT_IN_FORMS = {"source", "inputs", "results", "output", "sheet", "fps", "um_per_px"}
# An option has the same name in every command, so its name says what can be offered for it.
_SUBJECTS: dict[str, Subject] = {
    **dict.fromkeys(["by", "within", "over", "ignore"], "columns"),
    **dict.fromkeys(["control", "positive", "interaction", "baseline", "only", "pairs"], "groups"),
    **dict.fromkeys(["feature", "colour_by"], "features"),
    "feature_set": "sets",
}
_KINDS = {bool: "flag", int: "integer", float: "number", Path: "path"}


def form_options(options: Any) -> list[Option]:
    """Return the options of a class that the user may set."""
    declared = declarations(options)
    return [each for each in declared if not each.python_only and each.name not in _NOT_IN_FORMS]


def field_of(option: Option, suggest: Callable[[Subject], list[str]]) -> dict[str, Any]:
    """Describe an option's field to the page."""
    is_list = get_origin(option.typed) is tuple
    kind = get_args(option.typed)[0] if is_list else option.typed
    subject = "columns" if option.is_column else _SUBJECTS.get(option.name)
    choices = get_args(kind) if get_origin(kind) is Literal else ()
    default = None if option.default is REQUIRED else value_of(option.default)
    return {
        "name": option.name,
        "flag": flag(option.name),
        "help": option.help,
        "group": option.group,
        "kind": _KINDS.get(kind, "text"),
        "is_list": is_list,
        "is_required": option.default is REQUIRED,
        "default": default if isinstance(default, str) else "",
        "low": option.low,
        "high": option.high,
        "choices": [[str(choice), str(choice)] for choice in choices],
        "suggestions": suggest(subject) if subject else [],
    }


def value_of(value: Any) -> Any:
    """Return an option's value as a form holds it."""
    if isinstance(value, list | tuple):
        parts = [value_of(each) for each in value]
        return [text for part in parts for text in (part if isinstance(part, list) else [part])]
    if value is None or isinstance(value, bool):
        return value
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def values_of(options: Any, given: Mapping[str, Any]) -> Values:
    """Return the form's values for the options that a command was given, after checking them."""
    values = {}
    for option in form_options(options):
        value = value_of(given.get(option.name))
        if isinstance(value, str) and get_origin(option.typed) is tuple:
            value = [value]
        if isinstance(value, list):
            value = [each for each in value if each]
        if not value or (option.default is not REQUIRED and value == value_of(option.default)):
            continue
        texts = value if isinstance(value, list) else [value]
        is_text = all(isinstance(text, str) and "\0" not in text for text in texts)
        if not (value is True if option.typed is bool else is_text):
            raise UndulaError(f"{flag(option.name)} cannot be {value!r}.")
        values[option.name] = value
    return values


def arguments_of(options: Any, values: Values) -> list[str]:
    """Return a form's values as arguments. A value that begins with ``-`` stays a value."""
    arguments = []
    for option in form_options(options):
        value = values.get(option.name)
        if value is True:
            arguments.append(flag(option.name))
        elif value:
            texts, count = value if isinstance(value, list) else [value], option.value_count
            for first in range(0, len(texts), count):
                arguments += with_values(flag(option.name), texts[first : first + count])
    return arguments


def with_values(flag: str, texts: Sequence[str]) -> list[str]:
    """Return a flag and its values, joined by ``=`` where the first would be taken for a flag."""
    first, *others = texts
    return [f"{flag}={first}", *others] if first.startswith("-") else [flag, *texts]
