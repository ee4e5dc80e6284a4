"""What to call a feature in a sentence, and which features a biologist looks for first."""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from undula.features.catalogue import describe, feature_classes, find_summary
from undula.io.tabular.column_roles import without_window
from undula.model.label_names import words_of


class Headline(NamedTuple):
    """A summary that papers report. `comparatives` describe a worm with less of it, and more."""

    trait: str
    words: str
    comparatives: tuple[str, str] | None = None


HEADLINES = {
    "centroid_speed_50th": Headline("speed", "speed", ("slower", "faster")),
    "speed_w_forward_50th": Headline("speed", "forward speed"),
    "speed_50th": Headline("speed", "signed speed"),
    "length_50th": Headline("size", "length", ("shorter", "longer")),
    "area_50th": Headline("size", "body area"),
    "width_midbody_50th": Headline("size", "midbody width", ("thinner", "wider")),
    "bend_amplitude_50th": Headline("bend depth", "bend amplitude"),
    "wave_amplitude_50th": Headline("bend depth", "amplitude of the body wave"),
    "curvature_midbody_abs_50th": Headline("bend depth", "midbody curvature"),
    "body_bend_rate": Headline("bend rate", "rate of body bends"),
    "bend_frequency_50th": Headline("bend rate", "bending frequency"),
    "reversal_frequency": Headline("reversals", "rate of reversals"),
    "motion_mode_backward_frequency": Headline("reversals", "rate of backward movements"),
    "omega_turn_frequency": Headline("turns", "rate of omega turns"),
    "motion_mode_paused_fraction": Headline("pausing", "fraction of time paused"),
    "paralysed_fraction": Headline("pausing", "fraction of worms paralysed"),
    "chemotaxis_index": Headline("chemotaxis", "chemotaxis index"),
}
"""Within a trait, the summary that describes it best comes first."""

# The trait of any other name is that of the first pattern that matches its words.
_TRAITS = {
    "reversals": r"\breversals?\b|\bbackward\b.*\b(frequency|rate)\b",
    "turns": r"\bomega\b.*\b(frequency|rate)\b",
    "bend rate": r"\bthrash\w*|\bbends\b|\b(bend\w*|crawling|swimming) (frequency|rate)\b",
    "bend depth": r"\b(amplitude|curvature|bend|bending)\b",
    "speed": r"\b(speed|velocity)\b",
    "size": r"\b(length|area|width|size|volume)\b",
}
_ABSTRACT = re.compile(
    r"\b(hu|eigen\w*|moments?|quirkiness|eccentricity|solidity|compactness|orientation|direction|"
    r"pca?|umap|embedding|motif) ?\d*\b"
)
_NORMALISED = re.compile(r"\b(norm|normali[sz]ed|zscore)\b")
_DERIVED = re.compile(r"^d\b|\b(ratio|relative|sd|std|var|iqr|neg|pos|inter|angular)\b")
_OTHER_SUBJECT = re.compile(r"\b(path|track|foraging|axis)\b")
_NEUTRAL_WORDS = {"abs", "average", "body", "mean", "median", "midbody", "motion", "worm", "50th"}


class Tier(IntEnum):
    """How readily a biologist can picture a feature."""

    HEADLINE = 0
    PLAIN = 1
    DERIVED = 2
    ABSTRACT = 3


class Prominence(NamedTuple):
    """A feature's rank. Among those of one `trait` and tier, a lower `order` comes first."""

    tier: Tier
    order: int
    trait: str


@lru_cache(maxsize=65_536)
def prominence(name: str) -> Prominence:
    """Rank a feature by what the catalogue declares, or else by the words of its name.

    Examples
    --------
    >>> prominence("Speed (um/s)").trait, prominence("blob_hu1_50th").tier.name
    ('speed', 'ABSTRACT')
    """
    name = without_window(name)
    if name in HEADLINES:
        return Prominence(Tier.HEADLINE, list(HEADLINES).index(name), HEADLINES[name].trait)
    words = words_of(re.sub(r"\(.*?\)|\[.*?\]", "", name)) or [name]
    text, classes = " ".join(words), feature_classes(name)
    trait = next((each for each, pattern in _TRAITS.items() if re.search(pattern, text)), "")
    declared = classes or set()
    if declared & {"blob", "eigenworms"} or _ABSTRACT.search(text):
        tier = Tier.ABSTRACT
    elif declared & {"derivatives", "normalised"} or any(
        pattern.search(text) for pattern in (_NORMALISED, _DERIVED)
    ):
        tier = Tier.DERIVED
    elif classes is None and trait and not _OTHER_SUBJECT.search(text):
        tier = Tier.HEADLINE
    else:
        tier = Tier.PLAIN
    qualifiers = sum(word not in _NEUTRAL_WORDS for word in re.findall(r"50th|[^\W\d]+", text))
    subject = text.removeprefix("d ").split()[0] if text.strip() else name
    return Prominence(tier, len(HEADLINES) + qualifiers, trait or subject)


def by_prominence(names: Iterable[str]) -> list[str]:
    """Sort features so that speed, size, bending and reversals lead, and abstract ones are last."""
    return sorted(names, key=lambda name: prominence(name).tier)


def main_features(names: Iterable[str]) -> list[str]:
    """Return the best headline feature of each trait that `names` cover."""
    best: dict[str, str] = {}
    for name in sorted(names, key=prominence):
        if prominence(name).tier == Tier.HEADLINE:
            best.setdefault(prominence(name).trait, name)
    return list(best.values())


def plain_name(name: str) -> str:
    """Return a feature in words. A name that is not in the catalogue stays as it is.

    Examples
    --------
    >>> plain_name("reversal_frequency"), plain_name("pumping")
    ('rate of reversals', 'pumping')
    >>> plain_name("length_norm_90th")
    '90th percentile of the length of the midline, normalised to body length'
    """
    bare = without_window(name)
    if bare in HEADLINES:
        words = HEADLINES[bare].words
    elif find_summary(bare):
        meaning = re.sub(r" \(.*?\)|(;|:|\.( |$)).*", "", describe(bare).meaning)
        meaning = re.sub(", with lengths in units of .*", ", normalised to body length", meaning)
        words = meaning[0].lower() + meaning[1:]
    else:
        is_normalised = re.search(r"\bnorm\b", " ".join(words_of(name)))
        return f"{name} (a normalised value)" if is_normalised else name
    return words if bare == name else f"{words} in {name.removeprefix(bare + '_')}"
