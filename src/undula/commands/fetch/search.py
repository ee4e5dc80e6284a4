"""Which recordings of the Open Worm Movement Database a search means."""

import hashlib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from undula.io.database.connection import Connection
from undula.io.database.listing import Listing, any_of, list_records
from undula.io.database.records import Record
from undula.model.errors import UndulaError
from undula.model.options import Names, option, takes
from undula.model.wording import counted, nearest, some_of
from undula.study.options import ProgressOptions, SeedOptions
from undula.study.progress import Progress

_IS_FOLLOWED = any_of("description", ["days_of_adulthood", "worm_id"])
_CONDITIONS = ("sex", "stage", "food", "media")
_MIN_DAYS_FOLLOWED = 15


def _standard(records: list[Record]) -> list[Record]:
    """Keep adult hermaphrodites that crawl on food and are not of the ageing study."""
    return [
        record
        for record in records
        if not (record.swims or record.worm)
        and record.facts.get("sex", "hermaphrodite").casefold() == "hermaphrodite"
        and "adult" in record.facts.get("stage", "adult").casefold()
        and not re.match(r"(?i)no(ne)?\b", record.facts.get("food", ""))
    ]


def _long_followed(records: list[Record]) -> list[Record]:
    days = Counter(worm for worm, _ in {(each.worm, each.age) for each in records if each.worm})
    return [record for record in records if days[record.worm] >= _MIN_DAYS_FOLLOWED]


@dataclass(frozen=True)
class _Preset:
    strains: tuple[str, ...] = ()
    keep: Callable[[list[Record]], list[Record]] = list
    per_strain: int | None = None


PRESETS = {
    "strains": _Preset(
        ("N2", "AQ2932", "AQ2934", "TQ225", "DG1856", "DA609", "VC731", "CB1141"), _standard, 21
    ),
    "ageing": _Preset(("AQ2947", "OW940", "OW956"), _long_followed),
    "all": _Preset(),
}


def size_text(size_bytes: float) -> str:
    """Return ``1.2 GB``."""
    power = min(int(math.log10(max(size_bytes, 1000)) // 3), 4)
    return f"{size_bytes / 1000**power:.1f} {' kMGT'[power]}B"


def sheet_labels(record: Record) -> dict[str, str]:
    """Return a record's labels under the names that a study sheet gives them."""
    age = "" if record.age is None else f"{record.age:g}"
    labels = {"strain": record.strain, "age": age, "day": record.day, "worm": record.worm}
    labels["genotype"] = record.facts.get("strain_description", "")
    for name in ("gene", "allele", *_CONDITIONS, "timestamp", "base_name"):
        labels[name] = record.facts.get(name, "")
    return labels | {"doi": record.doi}


@dataclass(frozen=True, repr=False)
class Selection:
    """Recordings of the database, none of them downloaded yet. Index it to keep only some."""

    records: list[Record]
    server: str

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, rows: slice | Sequence[bool]) -> "Selection":
        if isinstance(rows, slice):
            return Selection(self.records[rows], self.server)
        kept = [record for record, keep in zip(self.records, rows, strict=True) if keep]
        return Selection(kept, self.server)

    def __repr__(self) -> str:
        return f"<Selection: {self.summary()}>"

    def size_bytes(self, *, tracks_only: bool = False) -> int:
        """Return the size of all the videos, or of all the tracks."""
        files = (record.file(tracks_only=tracks_only) for record in self.records)
        return sum(file.size for file in files if file)

    def by_strain(self) -> dict[str, "Selection"]:
        """Return each strain's recordings, the most numerous first."""
        groups = defaultdict(list)
        for record in self.records:
            groups[record.strain].append(record)
        ordered = sorted(groups.items(), key=lambda item: -len(item[1]))
        return {strain: Selection(records, self.server) for strain, records in ordered}

    def summary(self) -> str:
        """Return the count and the sizes in words."""
        videos, tracks = (size_text(self.size_bytes(tracks_only=only)) for only in (False, True))
        return f"{counted(len(self), 'recording')}, {videos} as videos or {tracks} as tracks"

    @property
    def table(self) -> pd.DataFrame:
        """A row per recording, with its labels and the bytes of its video and its tracks."""
        return pd.DataFrame(
            {"record": record.id}
            | sheet_labels(record)
            | {"video_bytes": record.video.size if record.video else 0}
            | {"tracks_bytes": record.tracks.size if record.tracks else 0}
            for record in self.records
        )


@dataclass(frozen=True, kw_only=True)
class SearchOptions(SeedOptions, ProgressOptions):
    """The options of `search_database`."""

    strains: Names = option(
        (),
        "Strains, as N2 DA609. A recording needs to have only one of the strains, genes and "
        "alleles, so a control can be asked for together with mutants.",
        several=True,
    )
    genes: Names = option((), "Genes, as unc-63.", several=True)
    alleles: Names = option((), "Alleles, as ok1075.", several=True)
    age: str | int | None = option(None, "Days of adulthood, as 5 or 1-10.")
    sex: str | None = option(None, "As hermaphrodite.")
    stage: str | None = option(None, "As adult or L4.")
    food: str | None = option(None, "As OP50.")
    swimming: bool | None = option(None, "True for worms in liquid, False for those on agar.")
    text: str | None = option(None, "A phrase in the description.")
    preset: str | None = option(None, "strains or ageing, the sets of the embedding paper; or all.")
    per_strain: int | None = option(
        None, "Draw at most this many animals of each strain, if possible from shared days.", low=1
    )
    refresh: bool = option(False, "Ask the server even if it answered this search within a day.")
    server: str | None = option(None, "Another address than Zenodo's.")
    token: str | None = option(None, "An access token, which speeds up listing.", python_only=True)


@takes(SearchOptions)
def search_database(options: SearchOptions) -> Selection:
    """Search the Open Worm Movement Database on Zenodo. No recording is downloaded.

    Returns
    -------
    Selection
        The recordings that match, to pass to `fetch`. Its ``table`` has their labels and sizes.

    Examples
    --------
    >>> undula.search_database(strains="N2", genes="unc-63", per_strain=10)  # doctest: +SKIP
    """
    progress, preset = options.progress or Progress(), _preset(options.preset)
    genotypes = {
        "strain": [*preset.strains, *_names(options.strains)],
        "gene": _names(options.genes),
        "allele": _names(options.alleles),
    }
    conditions = {key: _names(getattr(options, key)) for key in ("sex", "stage", "food")}
    ages = None if options.age is None else _ages(str(options.age))
    # Zenodo has no such fields, so its text search only narrows down what is checked below.
    alternatives = " OR ".join(
        any_of("title" if key == "strain" else "description", names)
        for key, names in genotypes.items()
        if names
    )
    terms = [f"({alternatives})"] if alternatives else []
    terms += [any_of("description", names) for names in conditions.values() if names]
    if options.text:
        terms.append(any_of("description", [options.text]))
    if options.swimming:
        terms.append(any_of("description", ["liquid"]))
    if ages:
        terms.append(_IS_FOLLOWED)
    if not terms and not options.preset:
        raise UndulaError("Say what to search for, as --strain N2, or give --preset all.")
    connection = Connection(options.server, token=options.token, on_wait=progress.note)
    with connection.session:
        listing = _listing(connection, " AND ".join(terms), options.refresh, progress)
    records = [
        record
        for record in preset.keep(listing.records)
        if (not alternatives or any(_has(record, *each) for each in genotypes.items()))
        and all(_has(record, key, names) for key, names in conditions.items() if names)
        and options.swimming in (None, record.swims)
        and (not ages or (record.age is not None and ages[0] <= record.age <= ages[1]))
    ]
    for warning in _unmatched(genotypes | conditions, records, listing.records):
        progress.warn(warning)
    if limit := options.per_strain or preset.per_strain:
        records = _draw(records, limit, options.seed)
    for name in _CONDITIONS:
        used = Counter(record.facts.get(name, "not stated") for record in records)
        if len(used) > 1:
            counts = some_of([f"{value} ({count})" for value, count in used.most_common()])
            progress.warn(f"The recordings differ in {name}: {counts}.")
    return Selection(records, connection.server)


def _preset(name: str | None) -> _Preset:
    key = (name or "all").casefold().replace("aging", "ageing")
    if key not in PRESETS:
        raise UndulaError(f"--preset is {name!r}; give one of {', '.join(PRESETS)}.")
    return PRESETS[key]


def _names(given: Names | None) -> list[str]:
    texts = [given] if isinstance(given, str) else given or ()
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def _ages(text: str) -> tuple[int, int]:
    span = re.fullmatch(r"\s*(\d{1,3})\s*(?:[-–]\s*(\d{1,3})\s*)?", text)
    if not span or int(span[1]) > int(span[2] or span[1]):
        raise UndulaError(f"--age is {text!r}; give days of adulthood, as 5 or 1-10.")
    return int(span[1]), int(span[2] or span[1])


def _entries(record: Record, key: str) -> list[str]:
    value = record.facts.get(key, "")
    return [entry.strip() for entry in (value, *value.split(";")) if entry.strip()]


def _has(record: Record, key: str, names: Sequence[str]) -> bool:
    return not {*map(str.casefold, names)}.isdisjoint(map(str.casefold, _entries(record, key)))


def _listing(connection: Connection, query: str, refresh: bool, progress: Progress) -> Listing:
    has_started = False

    def on_page(found: int, total: int) -> None:
        nonlocal has_started
        if not has_started and found < total:
            has_started = True
            progress.start(f"Reading {counted(total, 'description')}", {"search": 1})
        if has_started:
            progress.advance("search", min(found / total, 1))

    try:
        listing = list_records(connection, query, refresh=refresh, on_page=on_page)
    finally:
        progress.finish()
    if listing.others:
        others = counted(listing.others, "record")
        progress.note(f"Skipped {others} with something other than one worm's recording.")
    if listing.missing:
        missing = counted(listing.missing, "record")
        progress.warn(f"The server counted {missing} that it did not list. Search again.")
    return listing


def _unmatched(asked: dict[str, list[str]], kept: list[Record], seen: list[Record]) -> list[str]:
    warnings = []
    for key, names in asked.items():
        found = {entry.casefold() for record in kept for entry in _entries(record, key)}
        known = [entry for record in seen for entry in _entries(record, key)]
        for name in names:
            if name.casefold() not in found:
                hint = f"; the nearest are {nearest(name, known)}" if known else ""
                if name.casefold() in map(str.casefold, known):
                    hint = " that meets the other conditions"
                warnings.append(f"There is no recording with the {key} {name!r}{hint}.")
    return warnings


def _draw(records: list[Record], limit: int, seed: int) -> list[Record]:
    """Keep all recordings of some animals. A larger limit keeps those of a smaller one."""
    strains_on = Counter(day for day, _ in {(each.day, each.strain) for each in records} if day)
    ranks: dict[str, dict[str, tuple[bool, bytes]]] = defaultdict(dict)
    for record in records:
        animal = record.worm or str(record.id)
        random_key = hashlib.sha256(f"{seed} {animal}".encode()).digest()
        ranks[record.strain].setdefault(animal, (strains_on[record.day] < 2, random_key))
    drawn = {each for own in ranks.values() for each in sorted(own, key=own.__getitem__)[:limit]}
    return [record for record in records if (record.worm or str(record.id)) in drawn]
