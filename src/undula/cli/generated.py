"""Commands whose options follow from the declarations of a public function."""

import inspect
from collections.abc import Callable, Collection
from functools import wraps
from typing import Annotated, Any

from cyclopts import Group, Parameter

from undula.model.options import REQUIRED, Option, declarations
from undula.model.wording import flag

Command = Callable[..., int]


def with_options(*classes: Any, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command the options that these `Options` classes declare.

    The command receives those that the user gave as keywords. Its own named parameters are further
    options, and replace declared ones of the same name.
    """

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters.values()
        parameters = {each.name: each for each in own if each.kind != each.VAR_KEYWORD}
        groups: dict[str, Group] = {}
        declared: dict[str, inspect.Parameter] = {}
        for option in (option for options in classes for option in declarations(options)):
            if not option.python_only and option.name not in without:
                declared.setdefault(option.name, _parameter(option, groups))
        in_order = sorted((declared | parameters).values(), key=lambda parameter: parameter.kind)
        signature = inspect.Signature(in_order)

        @wraps(command)
        def call(*args: Any, **kwargs: Any) -> int:
            return command(**signature.bind(*args, **kwargs).arguments)

        vars(call)["__signature__"] = signature
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in in_order}
        return call

    return decorate


def _parameter(option: Option, groups: dict[str, Group]) -> inspect.Parameter:
    names = ["--output", "-o"] if option.name == "output" else option.argument or flag(option.name)
    details: dict[str, Any] = {"name": names, "help": option.help}
    if option.group:
        details["group"] = groups.setdefault(
            option.group, Group(option.group, sort_key=len(groups))
        )
    kind: Any = inspect.Parameter.KEYWORD_ONLY
    annotation = option.typed
    default = inspect.Parameter.empty if option.default is REQUIRED else option.default
    if option.argument and option.several:
        kind, default = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.empty
    elif option.argument:
        kind = inspect.Parameter.POSITIONAL_ONLY
    elif option.several:
        details["consume_multiple"] = True
    if option.value_count > 1:  # --flag=VALUE cannot protect a second value
        details["allow_leading_hyphen"] = True
    if default in ((), ""):
        details["show_default"] = False
    if default is None:
        annotation = annotation | None
    return inspect.Parameter(
        option.name, kind, default=default, annotation=Annotated[annotation, Parameter(**details)]
    )
