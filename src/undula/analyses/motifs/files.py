"""The files of a recording's postures, of a dictionary of motifs, and of its matches."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from undula.io.stored.field_types import checked
from undula.io.stored.hdf5 import read_split, reading, writing
from undula.io.stored.versions import NewerFormatError
from undula.io.trackers.hdf5_input import Hdf5Input
from undula.model.errors import InputError
from undula.motifs.sampling import summarise
from undula.motifs.types import CHANNELS, STEP_S, Dictionary, Motif, Postures, PostureSummary
from undula.posture.eigenworms import SEGMENTS

DICTIONARY, MATCHES = "motif_dictionary.h5", "motif_fingerprints.h5"
_PER_MOTIF = ("lag", "distance", "variance", "track", "start_s")


def write_postures(path: Path, wells: Mapping[str, Postures], metadata: dict[str, Any]) -> None:
    """Write the replicates of a recording by well; a recording without wells has one, ``""``."""
    summaries = {well: summarise(postures) for well, postures in wells.items()}
    replicates = [[well, summary.hash, summary.filled_s] for well, summary in summaries.items()]
    with writing(path, "motifs", metadata | {"step_s": STEP_S, "replicates": replicates}) as file:
        for index, (well, postures) in enumerate(wells.items()):
            group = file.create_group(str(index))
            group.update(angles=postures.angles, track=postures.track, time_s=postures.time_s)
            group.update(moments=summaries[well].moments, runs=summaries[well].runs)


def read_summaries(path: Path) -> tuple[dict[str, PostureSummary], bool]:
    """Return the summary of each well, and whether the head is unknown in most midlines."""
    with reading(path, "motifs") as file:
        metadata, summaries = json.loads(file["about"][()]), {}
        for index, (well, digest, filled_s) in enumerate(metadata["replicates"]):
            moments, runs = file[f"{index}/moments"][()], file[f"{index}/runs"][()]
            summaries[well] = PostureSummary(moments, runs, digest, filled_s)
        return summaries, metadata["head_unknown"]


def read_postures(path: Path, index: int) -> Postures:
    """Read one replicate's postures, by its index in `read_summaries`, which checked the file."""
    with reading(path, "motifs", arrays=False) as file:
        return Postures(*(file[f"{index}/{name}"][()] for name in ("angles", "track", "time_s")))


def write_dictionary(path: Path, dictionary: Dictionary, *, made_from: str = "") -> None:
    """Write a dictionary. `made_from` is the fingerprint of its inputs."""
    metadata = {
        name: getattr(dictionary, name) for name in ("origin", "sided", "spans", "is_random")
    }
    motifs = dictionary.motifs
    metadata |= {"sources": [motif.source for motif in motifs], "step_s": STEP_S}
    with writing(path, "motif dictionary", metadata | {"made_from": made_from}) as file:
        file["eigenworms"] = dictionary.eigenworms
        file["amplitudes"] = np.concatenate([motif.amplitudes for motif in motifs])
        file["length"] = [len(motif) for motif in motifs]
        file.update({name: [getattr(motif, name) for motif in motifs] for name in _PER_MOTIF})


def read_dictionary(path: Path) -> Dictionary:
    """Read what `write_dictionary` wrote."""
    try:
        with reading(path, "motif dictionary") as file:
            Hdf5Input(path, file).check_all()
            metadata, basis = json.loads(file["about"][()]), file["eigenworms"][()]
            columns = {name: file[name][()].tolist() for name in _PER_MOTIF}
            lengths = file["length"][()].astype(np.int64, casting="same_kind")
            columns["amplitudes"] = read_split(file["amplitudes"], lengths)
            columns["source"] = metadata["sources"]
            rows = zip(*columns.values(), strict=True)
            motifs = [Motif(**dict(zip(columns, row, strict=True))) for row in rows]
            spans = {int(length): span for length, span in metadata["spans"].items()}
            origin, sided = metadata["origin"], metadata["sided"]
            dictionary = Dictionary(motifs, basis, origin, sided, spans, metadata["is_random"])
            return _validated(dictionary)
    except NewerFormatError:
        raise
    except (InputError, TypeError, AttributeError, OverflowError) as error:
        cause = error.cause if isinstance(error, InputError) else "it is damaged"
        remedy = "Name the models/motif_dictionary.h5 that `undula motifs` wrote, or its folder"
        raise InputError(path, cause, remedy) from None


def _validated(dictionary: Dictionary) -> Dictionary:
    """Raise ValueError unless a dictionary can be used. It may come from another laboratory."""
    arrays = [checked(dictionary).eigenworms, *(motif.amplitudes for motif in dictionary.motifs)]
    if len(arrays[0]) != SEGMENTS or not all(
        each.shape[1:] == (CHANNELS,) and len(each) and np.isfinite(each).all() for each in arrays
    ):
        raise ValueError
    if min([0, *dictionary.spans.values(), *(motif.lag for motif in dictionary.motifs)]) < 0:
        raise ValueError
    return dictionary


def write_matches(path: Path, hashes: list[str], values: np.ndarray, *, made_from: str) -> None:
    """Write a row of values for each hash of a replicate's postures."""
    with writing(path, "motifs", {"made_from": made_from, "marks": hashes}) as file:
        file["values"] = values


def read_matches(path: Path) -> dict[str, np.ndarray]:
    """Read the rows of `write_matches`, by hash."""
    with reading(path, "motifs") as file:
        return dict(zip(json.loads(file["about"][()])["marks"], file["values"][()], strict=True))
