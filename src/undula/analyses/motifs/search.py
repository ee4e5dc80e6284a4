"""Find a study's dictionary and match its replicates. A results folder keeps both results."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from undula import motifs
from undula.analyses.motifs import files
from undula.analyses.motifs.options import MotifOptions
from undula.analyses.motifs.replicates import Replicate
from undula.analyses.recordings import Recordings
from undula.model.errors import UndulaError
from undula.motifs.dictionary import MAX_SEARCHED, SPAN_S, stretches_per_replicate
from undula.motifs.types import CHANNELS, STEP_S, Dictionary, Motif
from undula.posture.eigenworms import Eigenworms
from undula.study.execution.executor import run_jobs
from undula.study.execution.jobs import Job
from undula.study.fingerprints import fingerprint_of, stored_fingerprint

_CODE = ("undula.motifs", __name__)
# A replicate takes less time than sending it the dictionary, so large studies go in batches.
_JOBS_PER_STUDY, _MAX_REPLICATES_PER_JOB = 32, 16
_SEARCH_S_PER_SAMPLE, _MATCH_S_PER_SAMPLE_AND_MOTIF = 1e-5, 1e-8


def find_dictionary(
    source: Recordings, replicates: list[Replicate], eigenworms: Eigenworms, options: MotifOptions
) -> tuple[Dictionary, str]:
    """Return the study's own dictionary, and the fingerprint of what it is made from."""
    vectors, lengths = np.ascontiguousarray(eigenworms.vectors[:, :CHANNELS]), options.lengths
    postures = [(each.name, each.summary.hash, each.sided) for each in replicates]
    settings = repr(
        (lengths, options.stretches, options.span_s, options.random_clips, options.seed)
    )
    made_from = fingerprint_of((postures, eigenworms.origin, vectors.tolist(), settings), _CODE)
    path = source.folder and source.folder.models / files.DICTIONARY
    if path and stored_fingerprint(path, "motif dictionary") == made_from:
        return files.read_dictionary(path), made_from

    distinct = {each.summary.hash: each for each in replicates if each.summary.windows(lengths[0])}
    ordered = sorted(distinct.values(), key=lambda each: each.summary.sort_key)
    chosen = np.random.default_rng(options.seed).permutation(len(ordered))[:MAX_SEARCHED]
    search = partial(
        _find_candidates,
        eigenworms=vectors,
        lengths=lengths,
        stretches=options.stretches or stretches_per_replicate(max(len(chosen), 1)),
        seed=options.seed if options.random_clips else None,
    )
    searched = [ordered[index] for index in chosen]
    found = _in_jobs(source, "Finding motifs", search, searched, _SEARCH_S_PER_SAMPLE)
    if not found:
        raise UndulaError(
            f"No recording has two stretches of {lengths[0] * STEP_S:g} s with a midline "
            "throughout, so no motif can be found. Check the tracks in the report, and the frame "
            "rate; or use a --dictionary from longer recordings."
        )
    kept = motifs.prune(found, at_random=options.random_clips, seed=options.seed)
    sided = _all_sided(replicates)
    dictionary = Dictionary(kept, vectors, eigenworms.origin, sided, is_random=options.random_clips)
    return _with_spans(dictionary, replicates, options.span_s), made_from


def _find_candidates(
    numbered: dict[int, Replicate], *, eigenworms: np.ndarray, seed: int | None, **search: Any
) -> list[Motif]:
    """Return the replicates' candidate motifs; or random clips, if there is a `seed`."""
    candidates = []
    for number, replicate in numbered.items():
        postures = replicate.postures()
        series = motifs.amplitudes_of(postures, eigenworms)
        if seed is None:
            found = motifs.candidates(series, **search)
        else:
            found = motifs.random_clips(series, seed=[seed, number], **search)
        for start, motif in found:
            track, start_s = int(postures.track[start]), float(postures.time_s[start])
            candidates.append(replace(motif, source=replicate.name, track=track, start_s=start_s))
    return candidates


def adapt_dictionary(
    source: Recordings, replicates: list[Replicate], dictionary: Dictionary, span_s: float | None
) -> Dictionary:
    """Return another study's dictionary, changed only if these replicates cannot use it."""
    shortest = dictionary.lengths[0]
    counts = list(filter(None, (each.summary.windows(shortest) for each in replicates)))
    if span_s is not None:
        dictionary = _with_spans(dictionary, replicates, span_s)
    elif counts and np.median(counts) < dictionary.spans.get(shortest, 0):
        dictionary = _with_spans(dictionary, replicates, None)
        source.warn(
            "These recordings are shorter than the dictionary's spans, so shorter ones are used. "
            "The distances are higher than in the other study."
        )
    if dictionary.sided and not _all_sided(replicates):
        dictionary = replace(dictionary, sided=False)
        source.warn(
            "The dictionary was made with known ventral sides, and some are unknown here. Mirror "
            "images count as matches, so the distances are lower than in the other study."
        )
    return dictionary


def _all_sided(replicates: Sequence[Replicate]) -> bool:
    return all(each.sided for each in replicates if each.summary.samples)


def _with_spans(
    dictionary: Dictionary, replicates: Sequence[Replicate], span_s: float | None
) -> Dictionary:
    """Return the dictionary with spans that suit these replicates."""
    if span_s == 0:
        return replace(dictionary, spans={})
    summaries = [each.summary for each in replicates]
    spans = motifs.common_spans(summaries, dictionary.lengths, span_s=span_s or SPAN_S)
    return replace(dictionary, spans=spans)


def match_replicates(
    source: Recordings, replicates: list[Replicate], dictionary: Dictionary
) -> np.ndarray:
    """Return a row of distances and then rates for each replicate, matching only new postures."""
    path = source.folder and source.folder.models / files.MATCHES
    made_from, known = fingerprint_of(dictionary.hash, _CODE), {}
    if path and stored_fingerprint(path, "motifs") == made_from:
        known = files.read_matches(path)
    hashes = [each.summary.hash for each in replicates]
    new = {each.summary.hash: each for each in replicates if each.summary.hash not in known}
    match = partial(_match, dictionary=dictionary)
    cost_s = _MATCH_S_PER_SAMPLE_AND_MOTIF * len(dictionary)
    matched = _in_jobs(source, "Matching motifs", match, list(new.values()), cost_s)
    rows = known | dict(zip(new, matched, strict=True))
    values = np.array([rows[each] for each in hashes])
    if path and hashes != list(known):
        files.write_matches(path, hashes, values, made_from=made_from)
    return values


def _match(numbered: dict[int, Replicate], dictionary: Dictionary) -> list[np.ndarray]:
    matcher = motifs.Matcher(dictionary.motifs, spans=dictionary.spans, mirror=not dictionary.sided)
    rows = []
    for replicate in numbered.values():
        found = matcher(motifs.amplitudes_of(replicate.postures(), dictionary.eigenworms))
        rows.append(np.concatenate([found.distance, found.rate], dtype=np.float32))
    return rows


def _in_jobs(
    source: Recordings, activity: str, work: Callable, replicates: list[Replicate], cost_s: float
) -> list:
    """Call `work` on batches of replicates, and join its lists. `cost_s` is its time per sample."""
    size = int(np.clip(math.ceil(len(replicates) / _JOBS_PER_STUDY), 1, _MAX_REPLICATES_PER_JOB))
    batch = []
    for start in range(0, len(replicates), size):
        numbered = dict(enumerate(replicates[start : start + size], start))
        seconds = cost_s * sum(each.summary.samples + 1 for each in numbered.values())
        batch.append(Job(str(start), replicates[start].name, work, {"numbered": numbered}, seconds))
    values, errors = run_jobs(batch, activity=activity, jobs=source.jobs, progress=source.progress)
    if errors:
        raise next(iter(errors.values()))
    return [item for items in values.values() for item in items]
