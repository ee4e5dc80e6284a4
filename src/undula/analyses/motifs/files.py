"""A recording's postures, a dictionary of motifs, and the fingerprints that are known already."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from undula.io.foreign.hdf5_input import Hdf5Input
from undula.io.stored.field_types import checked
from undula.io.stored.hdf5 import read_split, reading, writing
from undula.io.stored.versions import NewerFormatError
from undula.model.errors import InputError
from undula.motifs.types import CHANNELS, STEP_S, Dictionary, Motif, Postures, PostureSummary
from undula.posture.eigenworms import SEGMENTS

_PER_MOTIF = ("lag", "distance", "variance", "track", "start_s")


def write_postures(
    path: Path, wells: Mapping[str, tuple[Postures, PostureSummary]], about: dict[str, Any]
) -> None:
    """Write the replicates of a recording by well; a recording without wells has one, ``""``."""
    described = [[well, each.hash, each.filled_s] for well, (_, each) in wells.items()]
    with writing(path, "motifs", about | {"step_s": STEP_S, "replicates": described}) as file:
        for place, (postures, survey) in enumerate(wells.values()):
            group = file.create_group(str(place))
            group.update(angles=postures.angles, track=postures.track, time_s=postures.time_s)
            group.update(moments=survey.moments, runs=survey.runs)


def read_surveys(path: Path) -> tuple[dict[str, PostureSummary], dict[str, Any]]:
    """Read the survey of each well, and the file's summary."""
    with reading(path, "motifs") as file:
        about = json.loads(file["about"][()])
        return {
            well: PostureSummary(
                file[f"{place}/moments"][()], file[f"{place}/runs"][()], mark, filled_s
            )
            for place, (well, mark, filled_s) in enumerate(about["replicates"])
        }, about


def read_postures(path: Path, place: int) -> Postures:
    """Read one replicate's postures, by its place among the surveys."""
    with reading(path, "motifs") as file:
        return Postures(*(file[f"{place}/{name}"][()] for name in ("angles", "track", "time_s")))


def write_dictionary(path: Path, dictionary: Dictionary, *, made_from: str = "") -> None:
    """Write a dictionary. `made_from` is a mark of its inputs, which the summary keeps."""
    about = {name: getattr(dictionary, name) for name in ("origin", "sided", "spans", "is_random")}
    motifs = dictionary.motifs
    about |= {"sources": [motif.source for motif in motifs], "step_s": STEP_S}
    with writing(path, "motif dictionary", about | {"made_from": made_from}) as file:
        file["eigenworms"] = dictionary.eigenworms
        file["amplitudes"] = np.concatenate([motif.amplitudes for motif in motifs])
        file["length"] = [len(motif) for motif in motifs]
        file.update({name: [getattr(motif, name) for motif in motifs] for name in _PER_MOTIF})


def read_dictionary(path: Path) -> Dictionary:
    """Read what `write_dictionary` wrote."""
    try:
        with reading(path, "motif dictionary") as file:
            Hdf5Input(path, file).check_all()
            about, basis = json.loads(file["about"][()]), file["eigenworms"][()]
            columns = {name: file[name][()].tolist() for name in _PER_MOTIF}
            lengths = file["length"][()].astype(np.int64, casting="same_kind")
            columns["amplitudes"] = read_split(file["amplitudes"], lengths)
            columns["source"] = about["sources"]
            rows = zip(*columns.values(), strict=True)
            motifs = [Motif(**dict(zip(columns, row, strict=True))) for row in rows]
            spans = {int(length): span for length, span in about["spans"].items()}
            return _whole(
                Dictionary(
                    motifs, basis, about["origin"], about["sided"], spans, about["is_random"]
                )
            )
    except NewerFormatError:
        raise
    except (InputError, TypeError, AttributeError, OverflowError) as error:
        cause = error.cause if isinstance(error, InputError) else "it is damaged"
        remedy = "Name the models/motif_dictionary.h5 that `undula motifs` wrote, or its folder"
        raise InputError(path, cause, remedy) from None


def _whole(dictionary: Dictionary) -> Dictionary:
    """Raise ValueError unless a dictionary can be used. It may come from another laboratory."""
    arrays = [checked(dictionary).eigenworms, *(motif.amplitudes for motif in dictionary.motifs)]
    if len(arrays[0]) != SEGMENTS or not all(
        each.shape[1:] == (CHANNELS,) and len(each) and np.isfinite(each).all() for each in arrays
    ):
        raise ValueError
    if min([0, *dictionary.spans.values(), *(motif.lag for motif in dictionary.motifs)]) < 0:
        raise ValueError
    return dictionary


def write_fingerprints(path: Path, marks: list[str], values: np.ndarray, *, made_from: str) -> None:
    """Write a row of values for each mark of a replicate's postures."""
    with writing(path, "motifs", {"made_from": made_from, "marks": marks}) as file:
        file["values"] = values


def read_fingerprints(path: Path) -> dict[str, np.ndarray]:
    """Read the rows of `write_fingerprints`, by mark."""
    with reading(path, "motifs") as file:
        return dict(zip(json.loads(file["about"][()])["marks"], file["values"][()], strict=True))
