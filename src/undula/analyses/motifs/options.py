"""The options of `find_motifs`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from undula.analyses.network.options import NetworkMethodOptions
from undula.analyses.recordings import RecordingOptions, Recordings
from undula.model.errors import UndulaError
from undula.model.options import PathLike, declarations, option
from undula.model.study import Study
from undula.model.wording import flag
from undula.motifs.types import LENGTHS, STEP_S, Dictionary
from undula.posture.eigenworms import Eigenworms
from undula.study.in_memory import holds_trackings
from undula.study.options import ClusterOptions, ControlOptions
from undula.study.progress import Progress

_MIN_LENGTH_S, _MAX_LENGTH_S, _MAX_LENGTHS = 2 * STEP_S, 300, 50


@dataclass(frozen=True, kw_only=True)
class MotifOptions(RecordingOptions, ControlOptions, NetworkMethodOptions, ClusterOptions):
    """How the dictionary is made, and whether a network of the groups follows."""

    by: str | None = option(None, "The label whose groups to relate in a network, such as strain.")
    dictionary: PathLike | Dictionary | None = option(
        None,
        "Use another study's motifs: its results folder, or its motif_dictionary.h5.",
        group="Dictionary",
    )
    eigenworms: PathLike | np.ndarray | Eigenworms | None = option(
        None,
        "built-in, or a file. By default they are fitted on the controls, or else on all.",
        typed_as=str,
        group="Dictionary",
    )
    lengths_s: Sequence[float] = option(
        (),
        "The motifs' lengths in seconds. By default nine, from 1.6 to 32.",
        several=True,
        group="Dictionary",
    )
    stretches: int | None = option(
        None,
        "How many parts of each replicate to search. The paper has 1; small studies get more.",
        low=1,
        high=1000,
        group="Dictionary",
    )
    span_s: float | None = option(
        None,
        "The seconds from which one best match is chosen; by default 60. 0 is the whole recording, "
        "as in the paper, which makes longer recordings seem closer to every motif.",
        low=0,
        high=3600,
        group="Dictionary",
    )
    random_clips: bool = option(
        False, "Use random clips in place of motifs, as a baseline.", group="Dictionary"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        in_range = all(_MIN_LENGTH_S <= length <= _MAX_LENGTH_S for length in self.lengths_s)
        if not in_range or len(self.lengths_s) > _MAX_LENGTHS:
            limits = f"{_MAX_LENGTHS} values from {_MIN_LENGTH_S} to {_MAX_LENGTH_S}"
            raise UndulaError(f"Give --lengths-s up to {limits}.")
        if self.span_s and self.span_s < 1:
            raise UndulaError(f"--span-s is {self.span_s:g}; give 1 or more, or 0 for no limit.")
        if self.dictionary is not None:
            if len(self.lengths_s) or self.stretches or self.random_clips:
                remedy = "Leave out --lengths-s, --stretches and --random-clips"
                raise UndulaError(f"A --dictionary is used as it is. {remedy}.")
            if self.eigenworms is not None and not self.is_of_arrays:
                raise UndulaError("A --dictionary has its own eigenworms. Leave out --eigenworms.")
        for_network = [
            flag(each.name)
            for each in declarations(NetworkMethodOptions)
            if each.name != "seed" and getattr(self, each.name) not in (each.default, [])
        ]
        if for_network and self.by is None:
            raise UndulaError(f"Only a network takes {', '.join(for_network)}. Give --by for one.")

    @property
    def lengths(self) -> list[int]:
        """The motifs' lengths in samples."""
        return sorted({round(length_s / STEP_S) for length_s in self.lengths_s} or LENGTHS)

    @property
    def is_of_arrays(self) -> bool:
        """Whether the source is a dict of arrays."""
        return isinstance(self.source, Mapping) and not holds_trackings(self.source)

    def open(self, progress: Progress) -> Recordings:
        """Read the recordings' labels. Arrays are read later, once the eigenworms are known."""
        if self.is_of_arrays:
            return self.in_memory("the arrays", Study([]), progress)
        return super().open(progress)
