"""What the columns of someone else's table are: labels, bookkeeping or measurements."""

import re
from collections.abc import Iterable

from undula.model.label_names import can_flag, words_of

MEANINGS = {
    "recording": "recording recordingid recordingname basename video videoid videoname movie "
    "imgstorename imgstore filename file files filepath featuresfilename path fileid",
    "day": "day date dateyyyymmdd imagingdate imagingdateyyyymmdd imagingday recordingdate "
    "recordingday daterecorded dateofrecording experimentdate experimentday dateofexperiment "
    "expdate expday assaydate assayday trackingdate acquisitiondate rundate testdate testday "
    "dayid datum fecha jour datetime timestamp",
    "plate": "plate imagingplateid imagingplate plateid platename platenumber plateno platenum "
    "platebarcode assayplate dish dishid",
    "well": "well wellname wellid wellnumber wellposition wellpos welllocation",
    "worm": "worm wormid wormnumber wormno wormname animal animalid individual individualid "
    "subject subjectid",
    "track": "track trackid trackindex tracknumber wormindex wormindexjoined trajectory "
    "trajectoryid",
    "strain": "strain wormstrain strainname genotype wormgene",
    "treatment": "treatment drug drugtype drugname compound compoundname",
    "dose": "dose concentration conc drugconcentration imagingplatedrugconcentration "
    "drugdose drugconc",
    "age": "age wormage agedays ageindays dayofadulthood adultday",
    "length_unit": "lengthunit",
}  # fmt: skip
"""The usual names of the columns that have a meaning, the most specific first, as `letters`."""

# A name made only of these words describes the experiment or the file, not the worms.
_BOOKKEEPING = frozenset(
    """n nb no nr num number numbers of count counts total valid good bad is has per first last
    start end stop min max mean median 50th frame frames skel skels skeleton skeletons skeletonised
    skeletonized midline midlines track tracks tracked trajectory trajectories traj worm worms
    animal animals well wells plate plates row col column index idx i fold unnamed level file video
    recording experiment exp run batch block replicate rep repeat trial session set sample group
    class label condition cohort camera channel rig instrument serial tracker machine operator
    imaging source window time s sec seconds duration day days hour hours week month year age
    stage generation sex fps rate hz um px pixel pixels micron microns scale magnification zoom
    exposure temperature temp humidity room c version seed order flag qc ventral side stimuli
    biological technical bio tech in view used missing dropped timepoint phase minute minutes
    biorep techrep expt h hr hrs mins stimulus stim tap epoch visit""".split()  # noqa: SIM905
)
# One of these words is enough.
_DECISIVE = frozenset(
    """id ids uuid barcode date yyyymmdd yymmdd timestamp datetime fps framerate dose dosage
    concentration conc strain genotype treatment comment comments note notes filename unnamed
    nframes nworms ntracks nskeletons""".split()  # noqa: SIM905
)
# These need another word beside them: alone, or with each other, they may be a phenotype.
_VAGUE = frozenset({"min", "max", "mean", "median", "50th", "rate", "s", "um", "px", "hz", "c"})
_DOSE_UNIT = re.compile(r"(in)?([pnum]m|[num]?(g|mol)(per)?[um]?l|ppm)$")


def is_bookkeeping(name: str) -> bool:
    """Return whether a column's name says that it describes the experiment, not the worms."""
    words = words_of(name)
    if _DECISIVE.intersection(words) or "".join(words) in _NAMES or can_flag(name):
        return True
    return _BOOKKEEPING.issuperset(words) and not (words and _VAGUE.issuperset(words))


def without_window(name: str) -> str:
    """Return a feature's name without the time window that Tierpsy's tools append to it."""
    return re.sub(r"_(prestim|bluelight|poststim|window_\d+)$", "", name)


def columns_meaning(meaning: str, names: Iterable[str]) -> list[str]:
    """Return those of `names` that usually have this meaning, the most specific first."""
    folded = {name: "".join(words_of(name)) for name in names}
    if meaning == "dose":
        folded = {name: _DOSE_UNIT.sub("", own) for name, own in folded.items()}
    spellings = MEANINGS[meaning].split()
    found = [name for name, own in folded.items() if own in spellings]
    return sorted(found, key=lambda name: (name != meaning, spellings.index(folded[name])))


def unit_column(column: str, names: Iterable[str]) -> str | None:
    """Return the one of `names` that gives the unit of each of a column's amounts, if any.

    Examples
    --------
    >>> unit_column("dose", ["length_unit", "imaging_plate_drug_concentration_units"])
    'imaging_plate_drug_concentration_units'
    """
    for name in names:
        *subject, last = words_of(name) or [""]
        are_doses = all(columns_meaning("dose", [each]) for each in (column, " ".join(subject)))
        if last in ("unit", "units") and (are_doses or {*subject} <= {*words_of(column)}):
            return name
    return None


_NAMES = frozenset(" ".join(MEANINGS.values()).split())
