"""Write docs/reference/ from the code: ``python scripts/write_references.py``."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from cyclopts import Argument

from undula.cli.commands import app_for
from undula.features import catalogue
from undula.features.declaration import Form, Quantity
from undula.features.quantities import QUANTITIES

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "reference"

_ORIGIN = "`python scripts/write_references.py` writes this page from the code."
_FAMILY_STARTS = {
    "length": "Size",
    "quirkiness": "Posture",
    "speed": "Velocity",
    "coord_x_body": "Path",
    "orientation_food_edge": "Food",
    "motion_mode": "States",
    "blob_area": "Silhouette",
    "coord_x_centroid": "Centroid (added)",
    "bend_angle": "Waves (added)",
    "sliding_speed": "Behaviour (added)",
}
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
    has_default = isinstance(default, str | int | float | Path) and not argument.is_flag()
    shown = "required" if argument.required else f"`{default}`" * (has_default and default != "")
    return [", ".join(f"`{name}`" for name in names), shown, meaning.strip()]


def commands() -> str:
    """Return the page of every command, with its options."""
    app = app_for([])
    names = [name for name in app if not name.startswith("-")]
    parts = [
        "# Command reference",
        "Every setting is an option of a command, and `undula COMMAND --help` prints the same.\n"
        f"[Commands](../commands.md) has what they share.\n{_ORIGIN}",
        " · ".join(f"[{name}](#{name})" for name in names),
    ]
    for name in names:
        app = app_for([name])
        arguments = app[name].assemble_argument_collection(parse_docstring=True)
        rows = [_option_row(argument) for argument in arguments if argument.show]
        summary = app[name].help.partition("\n\n")[0]
        parts += [f"## {name}", summary, _table(["option", "default", "meaning"], rows)]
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
    families, family = defaultdict(list), ""
    for name, quantity in QUANTITIES.items():
        family = _FAMILY_STARTS.get(name, family)
        if quantity.derived_from is None:
            families[family].append(name)
    summaries = catalogue.summaries()
    parts = [
        "# Feature reference",
        f"The {len(summaries):,} summaries, by the time series that they come from. Families that "
        "are not marked\nas added are Tierpsy's. `undula explain NAME` explains any one name.\n"
        + _ORIGIN,
        "*Also for* lists what can stand in place of the body part or number in the name. Each "
        "form has\nthe summaries `_10th`, `_50th`, `_90th` and `_IQR`; *motion*, *food* and *gait* "
        "are the\n[splits by state](../features.md#reading-a-name). A signed quantity has values "
        "without `_abs`\nonly if the ventral side is known. Without a scale, `um` becomes `px`.",
    ]
    header = ["name", "also for", "unit", "meaning"]
    for family, names in families.items():
        rows = [[*row, _forms(QUANTITIES[row[0].strip("`")])] for row in _alike(names)]
        parts += [f"## {family}", _table([*header, "forms"], rows)]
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


PAGES = {"commands.md": commands, "features.md": features}

if __name__ == "__main__":
    for file, page in PAGES.items():
        (FOLDER / file).write_text(page(), encoding="utf-8", newline="\n")
