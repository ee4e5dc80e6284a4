"""A study's dictionary and fingerprints. In a results folder, only what has changed is redone."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from undula import motifs
from undula.analyses.motifs import files as motif_files
from undula.analyses.motifs.jobs import Passes
from undula.analyses.motifs.replicates import Replicate
from undula.io.stored.results_folder import ResultsFolder
from undula.model.errors import UndulaError
from undula.motifs.dictionary import MAX_SEARCHED, SPAN_S, stretches_per_replicate
from undula.motifs.types import CHANNELS, LENGTHS, STEP_S, Dictionary
from undula.posture.eigenworms import Eigenworms
from undula.study.fingerprints import hash_of as fingerprint
from undula.study.stages import about_if_whole

DICTIONARY = "motif_dictionary.h5"
_FINGERPRINTS = "motif_fingerprints.h5"
_LONGEST_S, _MOST_LENGTHS, _MOST_STRETCHES = 300, 50, 1000


@dataclass(frozen=True, kw_only=True)
class Search:
    """How a dictionary is made. `undula.find_motifs` describes the fields."""

    lengths_s: Sequence[float] = ()
    stretches: int | None = None
    span_s: float | None = None
    random_clips: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        usable = all(2 * STEP_S <= each <= _LONGEST_S for each in self.lengths_s)
        if not usable or len(self.lengths_s) > _MOST_LENGTHS:
            raise UndulaError(
                f"Give --lengths-s up to {_MOST_LENGTHS} values from {2 * STEP_S} to {_LONGEST_S}."
            )
        if self.stretches is not None and not 1 <= self.stretches <= _MOST_STRETCHES:
            raise UndulaError(f"--stretches is {self.stretches}; give 1 to {_MOST_STRETCHES}.")
        if self.span_s and not 1 <= self.span_s <= 3600:
            raise UndulaError(f"--span-s is {self.span_s:g}; give 1 to 3600, or 0 for no limit.")
        if self.seed < 0:
            raise UndulaError(f"--seed is {self.seed}; give 0 or more.")

    @property
    def lengths(self) -> list[int]:
        """The lengths in samples."""
        return sorted({round(each / STEP_S) for each in self.lengths_s} or LENGTHS)


def own_dictionary(
    replicates: Sequence[Replicate],
    basis: Eigenworms,
    search: Search,
    passes: Passes,
    folder: ResultsFolder | None,
) -> tuple[Dictionary, str]:
    """Return the study's own dictionary, which may be stored already, and a mark of its inputs."""
    made_from = fingerprint(
        [(each.name, each.survey.hash, each.sided) for each in replicates],
        [basis.origin, hashlib.sha256(basis.vectors.tobytes()).hexdigest()],
        [repr(asdict(search)), motifs.ALGORITHM_VERSION],
    )
    path = folder and folder.models / DICTIONARY
    if path and about_if_whole(path, "motif dictionary").get("made_from") == made_from:
        return motif_files.read_dictionary(path), made_from
    return _built(replicates, basis, search, passes), made_from


def _built(
    replicates: Sequence[Replicate], basis: Eigenworms, search: Search, passes: Passes
) -> Dictionary:
    """Find motifs in the replicates, or in a sample of them if they are very many, and prune."""
    vectors, lengths = np.ascontiguousarray(basis.vectors[:, :CHANNELS]), search.lengths
    distinct = {each.survey.hash: each for each in replicates if each.survey.windows(lengths[0])}
    searched = sorted(distinct.values(), key=lambda each: each.survey.sort_key)
    chosen = np.random.default_rng(search.seed).permutation(len(searched))[:MAX_SEARCHED]
    searched = [searched[place] for place in chosen]
    each_own = passes.find(
        searched,
        vectors=vectors.tolist(),
        lengths=lengths,
        stretches=search.stretches or stretches_per_replicate(max(len(searched), 1)),
        random_clips=search.random_clips,
        seed=search.seed,
    )
    found = [
        replace(motif, source=replicate.name)
        for replicate, own in zip(searched, each_own, strict=True)
        for motif in own
    ]
    if not found:
        raise UndulaError(
            f"No recording has two stretches of {lengths[0] * STEP_S:g} s with a midline "
            "throughout, so no motif can be found. Check the tracks in the report, and the frame "
            "rate; or use a --dictionary from longer recordings."
        )
    kept = motifs.prune(found, at_random=search.random_clips, seed=search.seed)
    sided = _sided(replicates)
    dictionary = Dictionary(kept, vectors, basis.origin, sided, is_random=search.random_clips)
    return _with_spans(dictionary, replicates, search.span_s)


def suited(
    dictionary: Dictionary,
    replicates: Sequence[Replicate],
    span_s: float | None,
    doubt: Callable[[str], None],
) -> Dictionary:
    """Return another study's dictionary, changed only if these replicates cannot use it."""
    shortest = dictionary.lengths[0]
    counts = [count for each in replicates if (count := each.survey.windows(shortest))]
    if span_s is not None:
        dictionary = _with_spans(dictionary, replicates, span_s)
    elif counts and np.median(counts) < dictionary.spans.get(shortest, 0):
        dictionary = _with_spans(dictionary, replicates, None)
        doubt(
            "These recordings are shorter than the dictionary's spans, so shorter ones are used. "
            "The distances are higher than in the other study."
        )
    if dictionary.sided and not _sided(replicates):
        dictionary = replace(dictionary, sided=False)
        doubt(
            "The dictionary was made with known ventral sides, and some are unknown here. Mirror "
            "images count as matches, so the distances are lower than in the other study."
        )
    return dictionary


def _sided(replicates: Sequence[Replicate]) -> bool:
    return all(each.sided for each in replicates if each.survey.samples)


def _with_spans(
    dictionary: Dictionary, replicates: Sequence[Replicate], span_s: float | None
) -> Dictionary:
    """Return the dictionary with spans that suit these replicates."""
    if span_s == 0:
        return replace(dictionary, spans={})
    surveys = [each.survey for each in replicates]
    spans = motifs.common_spans(surveys, dictionary.lengths, span_s=span_s or SPAN_S)
    return replace(dictionary, spans=spans)


def fingerprints(
    replicates: Sequence[Replicate],
    dictionary: Dictionary,
    passes: Passes,
    folder: ResultsFolder | None,
) -> np.ndarray:
    """Return a row of distances and then rates for each replicate, matching only new postures."""
    path = folder and folder.models / _FINGERPRINTS
    made_from, known = fingerprint(dictionary.hash, motifs.ALGORITHM_VERSION), {}
    if path and about_if_whole(path, "motifs").get("made_from") == made_from:
        known = motif_files.read_fingerprints(path)
    marks = [each.survey.hash for each in replicates]
    due = {mark: each for mark, each in zip(marks, replicates, strict=True) if mark not in known}
    rows = known | dict(zip(due, passes.match([*due.values()], dictionary), strict=True))
    values = np.array([rows[mark] for mark in marks])
    if path and marks != list(known):
        motif_files.write_fingerprints(path, marks, values, made_from=made_from)
    return values
