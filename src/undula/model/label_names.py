"""What the name of a label column suggests about it."""

import re
from typing import Literal

Kind = Literal["remark", "batch", "condition", "part", "unknown"]
"""A remark says nothing of the design, and a part is a place or an animal within a replicate."""

# The first kind that has one of a name's words is its kind.
_KINDS: dict[Kind, str] = {
    "remark": """comment comments note notes remark remarks count counts total frame frames skel
        skels skeleton skeletons midlines tracks worms animals nframes nworms ntracks nskeletons
        fps framerate px pixel pixels scale magnification exposure duration fraction flag qc good
        bad valid version length unnamed stimuli ventral""",
    "batch": """batch replicate replicates rep repeat biorep techrep experiment exp expt trial run
        session block cohort set round series file folder source plate dish day date operator
        experimenter rig instrument machine tracker microscope incubator lab site culture
        population prep sample video movie assay lot chip start end timestamp datetime""",
    "condition": """time timepoint timepoints t phase period epoch stage visit week min mins minute
        minutes h hr hrs hour hours sec seconds light bluelight stimulus stim tap condition sex food
        diet medium""",
    "part": """camera cam channel serial row col column field fov position quadrant well roi arena
        worm animal individual track trajectory object index idx""",
}
_KIND_WORDS = {kind: frozenset(words.split()) for kind, words in _KINDS.items()}
_DESCRIPTIVE = frozenset(
    """strain gene genes allele genotype mutation mutant transgene species background line family
    chromosome description desc alias label group class category type phenotype origin drug compound
    treatment dose concentration moa target pathway control solvent vehicle colour color
    unit units plasmid rnai construct reporter promoter variant isolate smiles""".split()  # noqa: SIM905
)
_WORD = re.compile(r"[^\W_]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def words_of(name: str) -> list[str]:
    """Return the words of a column's name, in lower case."""
    return _WORD.findall(_HUMP.sub(" ", name).casefold().replace("μ", "u"))


def kind_of(name: str) -> Kind:
    """Return what a column is likely to be.

    Examples
    --------
    >>> [kind_of(name) for name in ("bio_rep", "Time (min)", "n_worms", "shelf")]
    ['batch', 'condition', 'remark', 'unknown']
    """
    words = words_of(name)
    return next((kind for kind, own in _KIND_WORDS.items() if own.intersection(words)), "unknown")


def describes_groups(name: str) -> bool:
    """Return whether a column is named like a property of a strain or a treatment."""
    return not _DESCRIPTIVE.isdisjoint(words_of(name))
