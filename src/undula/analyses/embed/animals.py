"""Which rows show the same animal, and at what age."""

import math
import re
from collections.abc import Mapping


def animal_of(recording: str, labels: Mapping[str, str]) -> str:
    """Return a name that is the same wherever the labels say that the same worms were recorded."""
    # A worm may be moved to fresh plates as it ages, so its own label counts most.
    if labels.get("worm"):
        parts = [f"worm {labels['worm']}"]
    elif labels.get("plate"):
        parts = [f"{name} {labels[name]}" for name in ("plate", "well") if labels.get(name)]
    else:
        return f"{recording} {labels.get('well', '')}".strip()
    return " ".join(filter(None, [labels.get("strain"), labels.get("treatment"), *parts]))


def age_of(labels: Mapping[str, str]) -> float:
    """Return the one number in a replicate's age, as in ``3``, ``2,5`` or ``day 3``; else NaN."""
    text = labels.get("age", "")
    numbers = re.findall(r"\d+(?:[.,]\d+)?", text)
    is_larval = re.fullmatch(r"\s*[Ll][1-4]\s*", text)
    return float(numbers[0].replace(",", ".")) if len(numbers) == 1 and not is_larval else math.nan
