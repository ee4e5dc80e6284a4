"""What the name of a label column suggests about it."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Literal

Kind = Literal["remark", "batch", "condition", "part", "unknown"]
"""A remark says nothing of the design, and a part is a place or an animal within a replicate."""

# The first kind that has one of a name's words is its kind.
_KINDS: dict[Kind, str] = {
    "remark": """comment comments note notes remark remarks count counts total frame frames skel
        skels skeleton skeletons midlines tracks worms animals nframes nworms ntracks nskeletons
        fps framerate px pixel pixels scale magnification exposure duration fraction flag qc good
        bad valid version length unnamed stimuli ventral include exclude excluded""",
    "batch": """batch replicate replicates rep repeat biorep techrep experiment exp expt trial run
        session block cohort set round series file folder source plate dish day date operator
        experimenter rig instrument machine tracker microscope incubator lab site culture
        population prep sample video movie assay lot chip start end timestamp datetime""",
    "condition": """time timepoint timepoints t phase period epoch stage visit week min mins minute
        minutes h hr hrs hour hours sec seconds light bluelight stimulus stim tap condition sex food
        diet medium rnai bacteria temp temperature odour odor odorant attractant repellent
        dilution""",
    "part": """camera cam channel serial row col column field fov position quadrant well roi arena
        worm animal individual track trajectory object index idx""",
}
# How the camera saw a plate, and the notes that tierpsytools keeps of how it was filled.
_PLATE_REMARK = re.compile(
    r"rotation|well_in_picture|mark_position|which_first|recording_time|.*_concentration_units"
    r"|(start|end|source|destination|source_plate|imaging_plate)_(well|row|column)"
    r"|.*wormsorter.*_time|.*_robotslot|destination_slot|robot_runlog_.*|cave_.*"
)
_KIND_WORDS = {kind: frozenset(words.split()) for kind, words in _KINDS.items()}
_DESCRIPTIVE = frozenset(
    """strain gene genes allele genotype mutation mutant transgene species background line family
    chromosome description desc alias label group class category type phenotype origin drug compound
    treatment dose concentration moa target pathway control solvent vehicle colour color
    unit units plasmid rnai construct reporter promoter variant isolate smiles name nickname
    abbreviation code stock marker balancer outcrossed backcrossed ortholog orthologue homolog
    function reference supplier vendor""".split()  # noqa: SIM905
)
# These say what form a label has, and not of what it is the label, as in "batch name".
_GENERIC_NOUNS = frozenset({"alias", "label", "name", "code"})
_COUNTING = frozenset({"n", "of", "per", "in", "on", "for", "good", "bad", "valid", "start", "end"})
_SEPARATE_ANIMALS = frozenset(
    "batch experiment exp expt bio biorep biological cohort culture population".split()  # noqa: SIM905
)
# tierpsytools has a column for each reason, such as is_bad_well_from_gui.
_FLAG_NAME = re.compile(
    r"(is )?((?P<bad>bad|exclude|excluded|discard|omit|reject)|good|include|included|keep|use)"
    r"( wells?)?|(?P<reason>is bad well .+)"
)
# A spreadsheet saves TRUE and FALSE in the language of its user.
_YES = re.compile(
    r"1([.,]0*)?|true|t|yes|y|x|✓|✔|wahr|vrai|verdadero|vero|verdadeiro|waar|sant|sann|sand|tosi"
    r"|prawda|pravda|igaz|истина|ja|j|oui|s[iíì]|sim"
)
_NO = re.compile(
    r"0([.,]0*)?|false|f|no|n|falsch|faux|falso|onwaar|falskt?|usann|epätosi|fałsz|nepravda|hamis"
    r"|ложь|nein|non|nee|nej|nei|não"
)
_GOOD = re.compile(r"good|ok|okay|fine|pass(ed)?|keep|included?")
_BAD = re.compile(r"bad|fail(ed)?|excluded?|discard(ed)?|omit(ted)?|reject(ed)?")
_BLANK = re.compile(r"\W*|#?n/?a|nan|none|null")
_TIME_OF_DAY = re.compile(r"(?i)(0?[6-9]|1\d|2[0-3]):\d\d(:\d\d)?|\d\d?(:\d\d)? ?[ap]m")
_AMOUNT = re.compile(r"\d+([.,]\d+)?")
_USUAL_CONTROL = re.compile(
    r"(?i)n2|wt|wild[- _]?type|control|ctrl|vehicle|untreated|mock|dmso|water|none|baseline|before"
    r"|0(\.0*)?( ?\D+)?"
)
_NARROW_RANGE = 0.15
_WORD = re.compile(r"[^\W_]+")
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")


def words_of(name: str) -> list[str]:
    """Return the words of a column's name, in lower case."""
    return _WORD.findall(_CAMEL_CASE_BREAK.sub(" ", name).casefold().replace("μ", "u"))


def usual_control(labels: Iterable[str]) -> str | None:
    """Return the first label that is a usual name for a control, such as N2 or vehicle."""
    return next(filter(_USUAL_CONTROL.fullmatch, labels), None)


def kind_of(name: str) -> Kind:
    """Return what a column is likely to be.

    Examples
    --------
    >>> [kind_of(name) for name in ("bio_rep", "Time (min)", "n_worms", "shelf")]
    ['batch', 'condition', 'remark', 'unknown']
    """
    words = words_of(name)
    if _PLATE_REMARK.fullmatch(name) or can_flag(name):
        return "remark"
    # "QC batch" is a batch, though "worms per batch" is a count.
    if _KIND_WORDS["batch"].intersection(words[-1:]) and _COUNTING.isdisjoint(words):
        return "batch"
    return next((kind for kind, own in _KIND_WORDS.items() if own.intersection(words)), "unknown")


def describes_groups(name: str) -> bool:
    """Return whether a column is named like a property of a strain or a treatment."""
    descriptive = _DESCRIPTIVE - _GENERIC_NOUNS if kind_of(name) == "batch" else _DESCRIPTIVE
    return not descriptive.isdisjoint(words_of(name))


def holds_own_animals(name: str) -> bool:
    """Return whether a column is named like batches that never share an animal, as trials may."""
    return not _SEPARATE_ANIMALS.isdisjoint(words_of(name))


def may_be_timing(name: str) -> bool:
    """Return whether a remark could also be the length of a treatment, as an exposure can."""
    return not {"exposure", "duration"}.isdisjoint(words_of(name))


@lru_cache(maxsize=1024)
def _flag_name(name: str) -> re.Match[str] | None:
    return _FLAG_NAME.fullmatch(" ".join(words_of(name)))


def can_flag(name: str) -> bool:
    """Return whether a column says which rows are bad, as `is_bad_well` and `include` do."""
    return bool(_flag_name(name))


def marks_as_bad(name: str, cell: str) -> bool | None:
    """Return whether a column's cell marks its row as bad; None if that cannot be told.

    Examples
    --------
    >>> [marks_as_bad("exclude", cell) for cell in ("WAHR", "0,0", "bubble", "ok", "", "2")]
    [True, False, True, False, False, None]
    """
    if not (header := _flag_name(name)):
        return False
    asks_if_bad, text = bool(header["bad"] or header["reason"]), cell.strip().casefold()
    if _YES.fullmatch(text):
        return asks_if_bad
    if _NO.fullmatch(text):
        return not asks_if_bad
    if _GOOD.fullmatch(text) or _BLANK.fullmatch(text):
        return False
    # Other words under `exclude` give the reason.
    return True if _BAD.fullmatch(text) or (asks_if_bad and text[0].isalpha()) else None


def is_flagged(labels: Mapping[str, str]) -> bool:
    """Return whether the labels of one well or recording mark it as bad."""
    return any(marks_as_bad(name, cell) for name, cell in labels.items())


def are_readings(labels: Iterable[str]) -> bool:
    """Return whether labels were read off a clock or a thermometer, and not set as conditions.

    Examples
    --------
    >>> are_readings(["9:30", "14:00"]), are_readings(["19.5", "21"]), are_readings(["20", "25"])
    (True, True, False)
    """
    labels = {*labels} - {""}
    if not labels or not all(map(_AMOUNT.fullmatch, labels)):
        return all(map(_TIME_OF_DAY.fullmatch, labels))
    numbers = [float(label.replace(",", ".")) for label in labels]
    return max(numbers) - min(numbers) < _NARROW_RANGE * max(numbers)
