"""The two passes over a study's postures: one finds the motifs, and the other matches them.

Both take a fraction of a second for each replicate and free the GIL, so they run in threads,
unless there is a cluster.
"""

import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from undula import motifs
from undula.analyses.motifs.files import read_dictionary, read_postures, write_dictionary
from undula.analyses.motifs.replicates import Replicate
from undula.model.errors import InputError
from undula.motifs.types import Dictionary, Motif, Postures
from undula.posture.kernel import when_compiling
from undula.study.execution.cluster import remote_in_use
from undula.study.execution.executor import execute
from undula.study.execution.jobs import Job, Outcome
from undula.study.execution.process import usable_cores
from undula.study.progress import Progress

_ACTIVITIES = {"find": "Finding motifs", "match": "Matching motifs"}
# One replicate takes less time than reading the dictionary.
_REPLICATES_PER_JOB = 16


@dataclass(frozen=True)
class Passes:
    """Works through replicates, telling the user how far it is."""

    jobs: int | None
    progress: Progress

    def find(self, replicates: Sequence[Replicate], **how: Any) -> list[list[Motif]]:
        """Return the candidates of each replicate. `how` has the options of `_find_in`."""
        if not _is_spread(replicates):
            numbers = {each: number for number, each in enumerate(replicates)}
            return self._here(
                "find", replicates, lambda each: _find_in(each.postures(), numbers[each], **how)
            )
        return [
            [Motif(**own | {"amplitudes": np.array(own["amplitudes"], "f4")}) for own in found]
            for found in self._remotely("find", replicates, how)
        ]

    def match(self, replicates: Sequence[Replicate], dictionary: Dictionary) -> list[np.ndarray]:
        """Return the distances, and then the rates, of each replicate."""
        if not _is_spread(replicates):
            matched = _matching(dictionary)
            return self._here("match", replicates, lambda each: matched(each.postures()))
        assert replicates[0].stored
        # Under such a name, the next command clears it away if this one is killed.
        name = f".{secrets.token_hex(6)}.part.dictionary.h5"
        write_dictionary(path := Path(replicates[0].stored[0]).with_name(name), dictionary)
        try:
            rows = self._remotely("match", replicates, {"dictionary": str(path)})
        finally:
            path.unlink(missing_ok=True)
        return [np.frombuffer(bytes.fromhex(row), "<f4") for row in rows]

    def _here(self, task: str, replicates: Sequence[Replicate], work: Callable) -> list:
        if not replicates:
            return []
        names = [str(place) for place in range(len(replicates))]
        self.progress.start(_ACTIVITIES[task], dict.fromkeys(names, 1))
        pool, results = ThreadPoolExecutor(self.jobs or usable_cores()), []
        try:
            with threadpool_limits(1):
                # The longest is sure to need the kernels, and compiles them on this thread.
                longest = max(replicates, key=lambda each: each.survey.runs.max(initial=0))
                with when_compiling(self.progress.compiling):
                    first = work(longest)
                done = pool.map(lambda each: first if each is longest else work(each), replicates)
                for name, result in zip(names, done, strict=True):
                    self.progress.advance(name, 1.0)
                    results.append(result)
        finally:
            pool.shutdown(cancel_futures=True)
            self.progress.finish()
        return results

    def _remotely(self, task: str, replicates: Sequence[Replicate], how: dict[str, Any]) -> list:
        places = [(*each.stored, number) for number, each in enumerate(replicates) if each.stored]
        batch, values = [], {}
        for at in range(0, len(places), _REPLICATES_PER_JOB):
            own = places[at : at + _REPLICATES_PER_JOB]
            batch.append(Job(str(at), own[0][0], f"{__name__}:{task}", {"places": own} | how))

        def keep(job: Job, outcome: Outcome) -> None:
            if outcome.error:
                raise InputError(*outcome.error)
            values[job.name] = outcome.value

        execute(batch, keep, activity=_ACTIVITIES[task], jobs=None, progress=self.progress)
        return [value for job in batch for value in values[job.name]]


def _find_in(
    postures: Postures,
    number: int,
    *,
    vectors: list[list[float]],
    lengths: list[int],
    stretches: int,
    random_clips: bool,
    seed: int,
) -> list[Motif]:
    """Return the candidates of the replicate that is searched as this `number`."""
    series = motifs.amplitudes_of(postures, np.array(vectors))
    found = (
        motifs.random_clips(series, stretches=stretches, lengths=lengths, seed=[seed, number])
        if random_clips
        else motifs.candidates(series, stretches=stretches, lengths=lengths)
    )
    return [
        replace(motif, track=int(postures.track[at]), start_s=float(postures.time_s[at]))
        for at, motif in found
    ]


def _matching(dictionary: Dictionary) -> Callable[[Postures], np.ndarray]:
    matcher = motifs.Matcher(dictionary.motifs, spans=dictionary.spans, mirror=not dictionary.sided)

    def match(postures: Postures) -> np.ndarray:
        found = matcher(motifs.amplitudes_of(postures, dictionary.eigenworms))
        return np.concatenate([found.distance, found.rate], dtype=np.float32)

    return match


def _is_spread(replicates: Sequence[Replicate]) -> bool:
    """Return whether there is a cluster, and it can read these replicates."""
    return bool(remote_in_use() and replicates and all(each.stored for each in replicates))


def find(*, places: list, on_share: Callable, **how: Any) -> list[list[dict[str, Any]]]:
    """Do a cluster's job of `Passes.find`."""
    return [
        [
            {name: np.asarray(value).tolist() for name, value in vars(motif).items()}
            for motif in _find_in(read_postures(Path(path), place), number, **how)
        ]
        for path, place, number in places
    ]


def match(*, places: list, dictionary: str, on_share: Callable) -> list[str]:
    """Do a cluster's job of `Passes.match`."""
    matched = _matching(read_dictionary(Path(dictionary)))
    rows = (matched(read_postures(Path(path), place)) for path, place, _ in places)
    return [row.astype("<f4").tobytes().hex() for row in rows]
