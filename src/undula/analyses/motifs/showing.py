"""Choose the motifs and groups that the report shows, and find their mean matches."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from undula import motifs
from undula.analyses.motifs.result import MotifStudy
from undula.analyses.motifs.section import ShownMotif, Summary, motif_section, with_pairs
from undula.analyses.network.result import PhenotypeNetwork
from undula.motifs.types import Motif
from undula.report.sections import Section, reading_blocks
from undula.stats.cleaning import clean

_MOTIFS, _GROUPS, _MATCHES, _PAIRS = 9, 6, 20, 4


def section_of(study: MotifStudy, *, seed: int) -> Section:
    """Return the report's section on a motif study."""
    dictionary, everyone = study.dictionary, study.replicates
    filled = [row for row, each in enumerate(everyone) if each.survey.samples]
    groups = study.groups or {everyone[row].name: [row] for row in filled}
    telling = [*map(dictionary.names.index, study.most_telling)]
    distances = study.values[:, : len(dictionary)]
    # Without groups to tell apart, the liveliest motif of each length is shown.
    firsts = np.unique([len(motif) for motif in dictionary.motifs], return_index=True)[1]
    places = telling or firsts[:_MOTIFS].tolist()
    scores = np.full(distances.shape, np.nan, np.float32)
    cleaned, columns = clean(distances, max_missing=1)
    scores[:, columns] = np.where(np.isnan(distances[:, columns]), np.nan, cleaned)
    oddness = {
        name: np.square(np.nan_to_num(scores[np.ix_(rows, places)]).mean(axis=0)).sum()
        for name, rows in groups.items()
    }
    ranked = sorted(groups, key=lambda name: (name != study.control, -oddness[name]))
    drawn = {name: groups[name] for name in groups if name in ranked[:_GROUPS]}
    captured, error = study.fit
    summary = Summary(
        dictionary=dictionary,
        groups={name: groups[name] for name in ranked},
        drawn=list(drawn),
        column=study.by if study.groups else None,
        control=study.control,
        distances=distances,
        scores=scores,
        captured=captured,
        error=error,
        own_eigenworms={name: each.vectors for name, each in study.own_eigenworms.items()},
        shown=_shown(study, places, drawn),
        is_telling=bool(telling),
        seed=seed,
    )
    section = motif_section(summary, study.doubts)
    return replace(section, blocks=[*section.blocks, *reading_blocks(study.notes)])


def with_distinguishing_motifs(study: MotifStudy, network: PhenotypeNetwork) -> Section:
    """Return the study's section, with the motifs that tell the network's first pairs apart."""
    names, pairs = study.dictionary.names, {}
    for pair in network.pairs.head(_PAIRS).to_dict("records"):
        both = pair["group_a"], pair["group_b"]
        chosen = dict.fromkeys(pair[f"measurement_{n}"].rpartition("_")[0] for n in (1, 2))
        groups = {name: study.rows_of(name) for name in both}
        pairs[both] = _shown(study, [*map(names.index, chosen)], groups)
    return with_pairs(study.section, study.dictionary, pairs, study.control)


def _shown(
    study: MotifStudy, places: Sequence[int], groups: Mapping[str, list[int]]
) -> list[ShownMotif]:
    chosen = [study.dictionary.motifs[place] for place in places]
    matches = {name: _mean_matches(study, rows, chosen) for name, rows in groups.items()}
    return [
        ShownMotif(place, {name: own[at] for name, own in matches.items() if own[at] is not None})
        for at, place in enumerate(places)
    ]


def _mean_matches(study: MotifStudy, rows: list[int], chosen: list[Motif]) -> list:
    """Return the mean of some replicates' best matches to each motif; None where none fits."""
    dictionary = study.dictionary
    matcher = motifs.Matcher(chosen, mirror=not dictionary.sided)
    members = sorted((study.replicates[row] for row in rows), key=lambda each: each.survey.sort_key)
    found: list[list[np.ndarray]] = [[] for _ in chosen]
    for replicate in members[:_MATCHES]:
        series = motifs.amplitudes_of(replicate.postures(), dictionary.eigenworms)
        for own, motif, start in zip(found, chosen, matcher(series).start, strict=True):
            if start >= 0:
                match = series[start : start + len(motif)]
                is_mirrored = not dictionary.sided and np.vdot(match, motif.amplitudes) < 0
                own.append(-match if is_mirrored else match.copy())
    return [np.mean(own, axis=0) if own else None for own in found]
