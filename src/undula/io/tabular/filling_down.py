"""Labels that are typed only on the first row of their block, or in merged cells."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from undula.io.tabular.column_roles import columns_meaning
from undula.model.wording import some_of


def filled_down(columns: Mapping[str, Sequence[str]]) -> tuple[dict[str, list[str]], list[str]]:
    """Return the columns whose blanks repeat the label above, filled; and a doubt if there are any.

    Examples
    --------
    >>> filled_down({"day": ["A", "", "B", ""], "treatment": ["", "drug", "", "drug"]})[0]
    {'day': ['A', 'A', 'B', 'B']}
    """
    starts = {name: own for name, cells in columns.items() if (own := _block_starts(cells))}
    # One label twice in a row shows that blanks mean something else, unless another column
    # starts its blocks on the very same rows.
    changing = [
        own
        for name, own in starts.items()
        if all(columns[name][a] != columns[name][b] for a, b in pairwise(own))
    ]
    treatment = next(iter(columns_meaning("treatment", columns)), "")
    treatments = columns.get(treatment, [])
    # Between the doses of one drug, a blank row is a control.
    if len({*treatments} - {""}) == 1:
        changing = [own for own in changing if own != starts.get(treatment)]
    filled = {name: [*columns[name]] for name, own in starts.items() if own in changing}
    # A control has no dose, though the drug above it has.
    treated_anew = {
        row
        for row, (above, own) in enumerate(pairwise(filled.get(treatment, treatments)), 1)
        if own not in ("", above)
    }
    for name, cells in filled.items():
        stops = treated_anew if columns_meaning("dose", [name]) else set()
        for row in range(1, len(cells)):
            if not cells[row] and row not in stops:
                cells[row] = cells[row - 1]
    doubt = (
        f"Blank cells of {some_of([f'`{name}`' for name in filled])} were filled down, as the "
        "label is typed once per block. If a blank means none, write that."
    )
    return filled, [doubt] if filled else []


def _block_starts(cells: Sequence[str]) -> list[int]:
    """Return the rows with a label, if the first has one and most have blank rows below."""
    if all(cells):
        return []
    typed = [row for row, cell in enumerate(cells) if cell]
    longer = sum(end - start > 1 for start, end in pairwise([*typed, len(cells)]))
    return typed if longer >= 2 and 2 * longer > len(typed) and typed[0] == 0 else []
