import inspect
import json
from dataclasses import astuple, dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pytest

import undula
from undula.cli import main
from undula.model.options import Names, Options, option, takes


@dataclass(frozen=True, kw_only=True)
class SomeOptions(Options):
    count: int = option(3, "How many, with --link-share.", low=1)
    link_share: float | None = option(None, "A fraction.", above=0, high=1)
    kind: Literal["a", "b"] = option("a", "Which.")
    names: Names = option((), "Some columns.")
    flip: bool = option(False, "Whether to flip.")


@takes(SomeOptions)
def echo(options: SomeOptions) -> SomeOptions:
    """Return the options."""
    return options


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"count": 0}, "`count` is 0; give 1 or more."),
        ({"count": 1.5}, "`count` is 1.5; give a whole number."),
        ({"count": None}, "`count` is None; give a whole number."),
        ({"link_share": "half"}, "`link_share` is 'half'; give a number."),
        ({"link_share": float("nan")}, "`link_share` is nan; give more than 0 and at most 1."),
        ({"kind": "c"}, "`kind` is 'c'; give one of a, b."),
        ({"flip": "no"}, "`flip` is 'no'; give True or False."),
        ({"cuont": 1}, "echo() has no option 'cuont'. The nearest are 'count'"),
    ],
)
def test_a_wrong_option_is_named_by_its_keyword(given, message):
    with pytest.raises(undula.UndulaError) as caught:
        echo(**given)
    assert message in str(caught.value)


def test_the_signature_and_the_docstring_follow_from_the_declaration():
    assert list(inspect.signature(echo).parameters) == [
        "count",
        "link_share",
        "kind",
        "names",
        "flip",
    ]
    assert "count\n    How many, with `link_share`." in echo.__doc__
    assert echo(link_share=1) == SomeOptions(count=3, link_share=1, kind="a")


def test_the_command_line_names_the_flag(tmp_path, capsys):
    with pytest.raises(SystemExit, match="1"):
        main(["run", "a.avi", "-o", str(tmp_path), "--um-per-px", "0"])
    assert "--um-per-px is 0; give" in capsys.readouterr().err


@pytest.mark.parametrize("name", undula.__all__)
def test_a_public_function_shows_its_options_and_says_what_it_returns(name):
    function = getattr(undula, name)
    if inspect.isfunction(function):
        kinds = {each.kind for each in inspect.signature(function).parameters.values()}
        assert inspect.Parameter.VAR_KEYWORD not in kinds
        assert "Returns\n" in function.__doc__ or "Yields\n" in function.__doc__


def test_numbers_and_names_from_numpy_and_pandas_become_plain_values():
    options = echo(count=np.int64(2), link_share=np.float32(0.5), names=pd.Index(["a", "b"]))
    assert json.dumps(astuple(options)) == '[2, 0.5, "a", ["a", "b"], false]'


def test_equal_options_are_stored_alike():
    assert repr(echo(link_share=1)) == repr(echo(link_share=1.0))
