"""The options of `embed_recordings`."""

from dataclasses import KW_ONLY, dataclass
from importlib.util import find_spec
from typing import Literal

from undula.analyses.embed.presets import CLIP_LENGTHS_S, PresetName
from undula.analyses.recordings import RecordingOptions
from undula.features import describe
from undula.model.errors import UndulaError
from undula.model.options import REQUIRED, Names, PathLike, option
from undula.model.wording import flag
from undula.study.labelled_rows import listed
from undula.study.options import ClusterOptions, SeedOptions
from undula.study.results import Results

_TRAINING = "Training on these recordings"


@dataclass(frozen=True)
class EmbedOptions(RecordingOptions, SeedOptions, ClusterOptions):
    """Which model to use or to train, and on which images."""

    source: PathLike | Results = option(REQUIRED, "A results folder.", argument="DIR")
    _: KW_ONLY
    weights: PathLike | None = option(
        None, "A .safetensors file from an earlier training, in place of the built-in weights."
    )
    clip_s: float = option(2, "The length of a clip in seconds: 2, 4 or 8.")
    draw: bool = option(False, "Draw every worm on its midline, in place of reading the videos.")
    colour_by: Names = option(
        (), "Further features by which the report's maps can be coloured.", several=True
    )
    device: Literal["auto", "cpu", "cuda", "mps"] = option(
        "auto", "Where the networks run. By default, a GPU if there is one."
    )
    train: bool = option(
        False,
        "Train a new model first, without labels. An interrupted run resumes.",
        group=_TRAINING,
    )
    fine_tune: bool = option(False, "Continue to train the weights first.", group=_TRAINING)
    preset: PresetName | None = option(
        None, "The compact model, or the paper's, which takes days without a GPU.", group=_TRAINING
    )
    pose_steps: int | None = option(
        None, "Batches for the pose network, in place of the preset's.", low=0, group=_TRAINING
    )
    behaviour_steps: int | None = option(
        None, "Batches for the behaviour network, in place of the preset's.", low=1, group=_TRAINING
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if missing := [name for name in ("torch", "safetensors") if find_spec(name) is None]:
            remedy = 'In Undula\'s folder, run `pip install ".[embed]"`'
            raise UndulaError(f"Embeddings need {' and '.join(missing)}. {remedy}.")
        if not self.is_of_folder:
            raise UndulaError("Embeddings are stored with the recordings. Give a results folder.")
        if self.clip_s not in CLIP_LENGTHS_S:
            raise UndulaError(f"--clip-s is {self.clip_s:g}; give 2, 4 or 8.")
        if self.train and (self.fine_tune or self.weights is not None):
            raise UndulaError("--train starts from nothing. To continue, give only --fine-tune.")
        if self.train and self.pose_steps == 0:
            raise UndulaError("--pose-steps is 0; give 1 or more, or keep weights by --fine-tune.")
        for name in ("pose_steps", "behaviour_steps"):
            if getattr(self, name) is not None and not (self.train or self.fine_tune):
                raise UndulaError(f"{flag(name)} is for training. Add --train or --fine-tune.")
        for name in listed(self.colour_by):
            describe(name)  # which refuses an unknown name
