"""Write docs/reference/ from the code: ``python scripts/write_references.py``."""

import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from cyclopts import Argument

import undula
from undula.cli.commands import app_for, command_names
from undula.features import catalogue
from undula.features.declaration import Form, Quantity
from undula.features.quantities import ADDED, QUANTITIES

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "reference"

_ORIGIN = "`python scripts/write_references.py` writes this page from the code."
_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\S.*)\n((?: .*\n?)*)", re.MULTILINE)
_FORMS = {
    Form.PLAIN: "plain",
    Form.DERIVATIVE: "`d_`",
    Form.BY_MOTION: "motion",
    Form.BY_FOOD: "food",
    Form.BY_GAIT: "gait",
    Form.NORM: "`_norm`",
    Form.ABS: "`_abs`",
}
# What differs between names that share a row: a part of the body, or a number.
_VARIANT = re.compile(
    r"(?<=_)(?:(?:head|tail)(?:_tip|_base)?|neck|midbody|hips|body|centroid)(?=_|$)|\d$"
)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cell.replace('|', r'&#124;') for cell in row)} |" for row in rows]
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines])


def _option_row(argument: Argument) -> list[str]:
    names = [name for name in argument.names if name not in argument.negatives]
    choices, default = argument.get_choices(), argument.field_info.default
    meaning = " ".join((argument.parameter.help or "").split())
    if choices:
        meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
    has_default = isinstance(default, str | int | float | Path) and default != ""
    if argument.required:
        shown = "required"
    else:
        shown = f"`{default}`" if has_default and not argument.is_flag() else ""
    return [", ".join(f"`{name}`" for name in names), shown, meaning.strip()]


def commands() -> str:
    """Return the page of every command, with its options."""
    overview, sections = [], []
    for name in command_names():
        command = app_for([name])[name]
        arguments = command.assemble_argument_collection(parse_docstring=True)
        rows = [_option_row(argument) for argument in arguments if argument.show]
        summary = command.help.partition("\n\n")[0]
        overview.append([f"[`{name}`](#{name})", summary])
        sections += [f"## {name}", summary, _table(["Option", "Default", "Meaning"], rows)]
    parts = [
        "# Command reference",
        "`undula COMMAND --help` prints the same options. [Commands](../commands.md) describes "
        f"what all commands\nhave in common. {_ORIGIN}",
        _table(["Command", "Purpose"], overview),
        *sections,
    ]
    return "\n\n".join(parts) + "\n"


def _alike(names: Iterable[str]) -> list[list[str]]:
    """Return a row for the first of each set of names that differ only in a part or a number."""
    sets = defaultdict(list)
    for name in names:
        quantity = QUANTITIES.get(name)
        sets[_VARIANT.sub("*", name), quantity and quantity.forms].append(name)
    rows = []
    for first, *others in sets.values():
        described = catalogue.describe(first)
        variants = ", ".join(" and ".join(_VARIANT.findall(name)) for name in others)
        rows.append([f"`{first}`", variants, described.unit, described.meaning])
    return rows


def _forms(quantity: Quantity) -> str:
    return ", ".join(word for form, word in _FORMS.items() if form in quantity.forms)


def features() -> str:
    """Return the page of every time series by family, and of the other summaries."""
    families = defaultdict(list)
    for name, quantity in QUANTITIES.items():
        if quantity.derived_from is None:
            added = " (added)" if name in ADDED else ""
            families[quantity.family.capitalize() + added].append(name)
    summaries = catalogue.summaries()
    parts = [
        "# Feature reference",
        f"The {len(summaries):,} summaries, by the time series that they come from. Families that "
        "are not marked\nas added are Tierpsy's. `undula explain NAME` explains any one name.\n"
        + _ORIGIN,
        "*Also for* lists what can stand in place of the body part or number in the name. Each "
        "form has\nthe summaries `_10th`, `_50th`, `_90th` and `_IQR`; *motion*, *food* and *gait* "
        "are the\n[splits by state](../features.md#reading-a-name). A signed quantity has values "
        "without `_abs`\nonly if the ventral side is known. Without a scale, `um` becomes `px`. "
        "`L` is the worm's median length,\nand `1` is a pure number.",
    ]
    header = ["Name", "Also for", "Unit", "Meaning"]
    for family, names in families.items():
        rows = [[*row, _forms(QUANTITIES[row[0].strip("`")])] for row in _alike(names)]
        parts += [f"## {family}", _table([*header, "Forms"], rows)]
    others = [name for name, (owner, _) in summaries.items() if isinstance(owner, catalogue.Group)]
    endings = ("_duration_50th", "_fraction", "_frequency")
    bouts = [name.removesuffix(endings[0]) for name in others if name.endswith(endings[0])]
    of_bouts = {stem + ending for stem in bouts for ending in endings}
    parts += [
        "## Bouts",
        "Each of these has `_duration_50th` (s), `_fraction` of the time, and `_frequency` (1/s):",
        ", ".join(f"`{stem}`" for stem in bouts) + ".",
        "## Other summaries",
        _table(header, _alike(name for name in others if name not in of_bouts)),
    ]
    return "\n\n".join(parts) + "\n"


def _docstring(documented: Any) -> list[str]:
    """Return a docstring in NumPy's style as paragraphs of Markdown."""
    description, *sections = _SECTION.split(inspect.getdoc(documented) or "")
    parts = [description.strip()]
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        parts.append(f"**{title}**")
        if title == "Examples":
            parts.append(f"```pycon\n{text.strip()}\n```")
        elif title in ("Parameters", "Attributes", "Returns", "Yields", "Raises"):
            entries = _ENTRY.findall(text + "\n")
            items = [f"- `{name}`: {' '.join(meaning.split())}" for name, meaning in entries]
            parts.append("\n".join(item.removesuffix(": ") for item in items))
        else:
            parts.append(text.strip())
    return parts


def _call(name: str, function: Any) -> str:
    """Return a signature without annotations."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    # An object's address would differ from run to run.
    return re.sub(r"=<.*? at 0x\w+>", "=...", f"{name}{inspect.Signature(parameters)}")


def _members(owner: type) -> list[str]:
    """Return a line for each documented public method and property that Undula defines."""
    lines = {}
    for base in owner.__mro__:
        if not base.__module__.startswith("undula"):
            continue
        for name in vars(base):
            member = getattr(owner, name, None)
            is_property = inspect.isdatadescriptor(member) or inspect.ismethoddescriptor(member)
            if name.startswith("_") or not (is_property or inspect.isroutine(member)):
                continue
            summary = " ".join((inspect.getdoc(member) or "").partition("\n\n")[0].split())
            if summary:
                lines[name] = f"- `{name if is_property else _call(name, member)}`: {summary}"
    return [lines[name] for name in sorted(lines)]


def api() -> str:
    """Return the page of the public functions, and of the classes that they return."""
    public = {name: getattr(undula, name) for name in sorted(undula.__all__)}
    functions = {name: each for name, each in public.items() if inspect.isfunction(each)}
    classes = {name: each for name, each in public.items() if inspect.isclass(each)}
    parts = [
        "# Python API",
        f"[Python and notebooks](../python.md) is the introduction.\n{_ORIGIN}",
        "## Functions",
    ]
    for name, function in functions.items():
        call = textwrap.fill(_call(f"undula.{name}", function), 88, subsequent_indent="    ")
        parts += [f"### {name}", f"```text\n{call}\n```", *_docstring(function)]
        returned = inspect.signature(function).return_annotation
        if inspect.isclass(returned) and returned.__module__.startswith("undula"):
            classes[returned.__name__] = returned
    parts.append("## Classes")
    for name, owner in sorted(classes.items()):
        parts += [f"### {name}", *_docstring(owner)]
        if members := _members(owner):
            parts += ["**Methods and properties**", "\n".join(members)]
    return "\n\n".join(parts) + "\n"


PAGES = {"commands.md": commands, "features.md": features, "api.md": api}

if __name__ == "__main__":
    for file, page in PAGES.items():
        (FOLDER / file).write_text(page(), encoding="utf-8", newline="\n")
