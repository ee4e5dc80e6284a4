"""Options that are declared once, as the fields of a dataclass.

The Python signature, its docstring, the validation, the command line and the reference pages all
follow from the declaration.

Examples
--------
>>> @dataclass(frozen=True, kw_only=True)
... class CountOptions(Options):
...     up_to: int = option(3, "The last number.", low=1)
>>> @takes(CountOptions)
... def count(options: CountOptions) -> list[int]:
...     "Count from one."
...     return list(range(1, options.up_to + 1))
>>> count(up_to=2)
[1, 2]
>>> count(up_to=0)
Traceback (most recent call last):
undula.model.errors.UndulaError: `up_to` is 0; give 1 or more.
"""

import inspect
import math
import os
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import wraps
from numbers import Integral, Real
from pathlib import Path
from types import GenericAlias, NoneType, UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from undula.model.errors import UndulaError
from undula.model.wording import flag, nearest, with_keywords

PathLike = str | os.PathLike[str]
Names = str | Sequence[str]
"""One name, or several."""

REQUIRED: Any = MISSING
"""The default of an option that must be given."""

Arguments = ParamSpec("Arguments")
Declared = TypeVar("Declared", bound="Options")
Returned = TypeVar("Returned")


@dataclass(frozen=True, kw_only=True)
class Option:
    """What is declared about one option.

    Attributes
    ----------
    help
        One or two sentences, for ``--help``, the docstring and the reference.
    low, high, above, below
        The limits of a number. The first two are allowed values, and the others are not.
    is_column
        The option names label columns, which are then read as labels even if they hold numbers.
    group
        The heading under which ``--help`` lists it.
    argument
        Makes it a positional argument of the command, with this name, such as ``SOURCE``.
    several
        One flag takes several values, as in ``--by strain dose``. Otherwise it is repeated.
    typed_as
        The type on the command line, where Python also takes objects that cannot be typed.
    python_only
        The command line does not have it.
    name, annotation, default
        From the field.
    """

    help: str = ""
    low: float | None = None
    high: float | None = None
    above: float | None = None
    below: float | None = None
    is_column: bool = False
    group: str = ""
    argument: str = ""
    several: bool = False
    typed_as: Any = None
    python_only: bool = False
    name: str = ""
    annotation: Any = None
    default: Any = None

    @property
    def types(self) -> tuple[Any, ...]:
        """The alternatives of the annotation, without None."""
        is_union = get_origin(self.annotation) in (Union, UnionType)
        types = get_args(self.annotation) if is_union else (self.annotation,)
        return tuple(kind for kind in types if kind is not NoneType)

    @property
    def typed(self) -> Any:
        """The one type that can be typed, of those that Python takes."""
        if self.typed_as is not None:
            return self.typed_as
        for kind in self.types:
            if kind is Path or get_origin(kind) is os.PathLike:
                return Path
            if get_origin(kind) is Sequence:
                return GenericAlias(tuple, (*get_args(kind), ...))
        return str if str in self.types else self.types[0]

    @property
    def value_count(self) -> int:
        """How many values follow each flag of an option that is repeated, as two for a pair."""
        each = get_args(self.typed)[0] if get_origin(self.typed) is tuple else None
        return len(get_args(each)) or 1

    def checked(self, value: Any) -> Any:
        """Return a value in Python's own types, if it is among the choices or within the limits."""
        if value is None and NoneType in get_args(self.annotation):
            return None
        dimensions = getattr(value, "ndim", None)  # as of NumPy's and pandas' objects
        takes_several = any(get_origin(kind) is Sequence for kind in self.types)
        if dimensions == 0 or (dimensions == 1 and takes_several):
            value = value.tolist()
        if all(get_origin(kind) is Literal for kind in self.types):
            choices = [choice for kind in self.types for choice in get_args(kind)]
            if value not in choices:
                listed = ", ".join(map(str, choices))
                raise UndulaError(f"{flag(self.name)} is {value!r}; give one of {listed}.")
        elif self.types in ((int,), (float,)):
            self._check_number(value)
            return self.types[0](value)
        elif self.types == (bool,) and value not in (True, False):
            raise UndulaError(f"{flag(self.name)} is {value!r}; give True or False.")
        return value

    def _check_number(self, value: Any) -> None:
        if self.types == (int,) and not isinstance(value, Integral):
            raise UndulaError(f"{flag(self.name)} is {value!r}; give a whole number.")
        if not isinstance(value, Real):
            raise UndulaError(f"{flag(self.name)} is {value!r}; give a number.")
        number = float(value)
        is_allowed = (
            math.isfinite(number)
            and (self.low is None or number >= self.low)
            and (self.high is None or number <= self.high)
            and (self.above is None or number > self.above)
            and (self.below is None or number < self.below)
        )
        if not is_allowed:
            raise UndulaError(f"{flag(self.name)} is {number:.10g}; give {self._limits()}.")

    def _limits(self) -> str:
        if self.low is not None and self.high is not None:
            return f"{self.low:.10g} to {self.high:.10g}"
        phrases = {
            "{:.10g} or more": self.low,
            "more than {:.10g}": self.above,
            "at most {:.10g}": self.high,
            "less than {:.10g}": self.below,
        }
        limits = [phrase.format(limit) for phrase, limit in phrases.items() if limit is not None]
        return " and ".join(limits) or "a finite number"


def option(default: Any, help: str, **details: Any) -> Any:
    """Declare a field of an `Options` dataclass. `details` are the attributes of `Option`."""
    return field(default=default, metadata={"option": Option(help=help, **details)})


@dataclass(frozen=True)
class Options:
    """The base of declared options. A subclass checks combinations in its `__post_init__`."""

    def __post_init__(self) -> None:
        for declaration in declarations(type(self)):
            value = declaration.checked(getattr(self, declaration.name))
            object.__setattr__(self, declaration.name, value)

    def part(self, base: type[Declared]) -> Declared:
        """Return only the options that a base class declares."""
        return base(**{each.name: getattr(self, each.name) for each in fields(base)})


def declarations(options: Any) -> list[Option]:
    """Return the options of a class: the positional ones, its own, then those that it inherits."""
    names = [each.name for each in fields(options) if not each.kw_only]
    for base in options.__mro__:
        names += inspect.get_annotations(base)
    found = {
        each.name: replace(
            each.metadata.get("option", Option()),
            name=each.name,
            annotation=each.type,
            default=each.default,
        )
        for each in fields(options)
    }
    return [found[name] for name in dict.fromkeys(names) if name in found]


class UnknownOptionError(UndulaError, TypeError):
    """A function was called with a keyword that it does not have."""


def takes(
    options: Callable[Arguments, Declared],
) -> Callable[[Callable[[Declared], Returned]], Callable[Arguments, Returned]]:
    """Turn a function of one `Options` object into a public function of its fields.

    The docstring gains a Parameters section, and the class is kept as the attribute ``options``.
    """
    parameters = inspect.signature(options).parameters

    def decorate(function: Callable[[Declared], Returned]) -> Callable[Arguments, Returned]:
        @wraps(function)
        def public(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
            for name in kwargs.keys() - parameters.keys():
                raise UnknownOptionError(
                    f"{function.__name__}() has no option {name!r}. "
                    f"The nearest are {nearest(name, parameters)}."
                )
            return function(options(*args, **kwargs))

        signature = inspect.Signature(
            [parameters[declaration.name] for declaration in declarations(options)],
            return_annotation=inspect.signature(function).return_annotation,
        )
        vars(public).update(__signature__=signature, options=options)
        public.__doc__ = _with_parameters(inspect.getdoc(function) or "", declarations(options))
        return public

    return decorate


def _with_parameters(docstring: str, options: list[Option]) -> str:
    lines = ["Parameters", "----------"]
    for declaration in options:
        help = with_keywords(declaration.help)
        lines += [declaration.name, textwrap.indent(textwrap.fill(help, 92), "    ")]
    description, *sections = re.split(r"\n\n(?=\w+\n---)", docstring)
    return "\n\n".join([description, "\n".join(lines), *sections])
