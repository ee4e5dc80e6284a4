"""Embed every frame and clip of a study, and summarise each replicate."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from undula.analyses.base import Result, analysis
from undula.analyses.embed import files
from undula.analyses.embed.clips import CLIP_COLUMNS
from undula.analyses.embed.cropping import CropStep, was_imported
from undula.analyses.embed.embed_step import EmbedStep
from undula.analyses.embed.files import BUILT_IN_WEIGHTS, Model
from undula.analyses.embed.maps import map_blocks
from undula.analyses.embed.options import EmbedOptions
from undula.analyses.embed.presets import COMPACT, PRESETS, Preset
from undula.analyses.embed.profiles import MEANINGS
from undula.analyses.embed.search import similar_clips
from undula.analyses.embed.section import Description, embedding_section
from undula.analyses.recordings import Recordings, row_labels
from undula.io.stored.results_folder import ResultsFolder
from undula.model.errors import InputError, UndulaError
from undula.model.profiles import Profiles
from undula.model.wording import some_of
from undula.report.sections import Section
from undula.study.labelled_rows import listed
from undula.study.steps import Step

LOOKUP = similar_clips
"""What the command does in place of embedding, if it is given any option of this function."""


class Embeddings(Result):
    """Vectors for the poses and the behaviour of a study. They are read when they are asked for.

    Attributes
    ----------
    profiles
        A row per replicate.
    path, recordings
        The results folder, and the ids of the recordings that were embedded.
    weights
        The file of the model that was used.
    """

    def __init__(
        self, profiles: Profiles, section: Section, folder: ResultsFolder, weights: Path
    ) -> None:
        super().__init__({"embeddings": profiles}, section)
        self.profiles, self.path, self.weights = profiles, folder.path, weights
        self.recordings, self._folder = list(profiles.labels["recording"].unique()), folder
        if weights != BUILT_IN_WEIGHTS:
            self.paths["weights"] = weights

    def frames(self, recording: str | None = None) -> pd.DataFrame:
        """Return a row per worm and frame: where its crop lies, then ``pose_00`` to ``pose_63``."""
        path = self._folder.embeddings(self._id(recording))
        rows, pose = files.read_embeddings(path, "frames", "pose")
        return pd.DataFrame(rows).join(pd.DataFrame(pose).rename(columns="pose_{:02}".format))

    def clips(self, recording: str | None = None) -> pd.DataFrame:
        """Return a row per clip: its track and times, then ``behaviour_000`` and so on."""
        path = self._folder.embeddings(self._id(recording))
        clips, behaviour = files.read_embeddings(path, "clips", "behaviour")
        vectors = pd.DataFrame(behaviour).rename(columns="behaviour_{:03}".format)
        return pd.DataFrame(clips[CLIP_COLUMNS]).join(vectors)

    def crops(self, rows: Sequence[int], recording: str | None = None) -> np.ndarray:
        """Return the images (n, size, size) of these rows of `frames`."""
        path = self._folder.crops(self._id(recording))
        indices = np.arange(len(files.read_crop_rows(path)))
        return files.read_images(path, indices[np.asarray(rows)])

    def _id(self, recording: str | None) -> str:
        if recording is None and len(self.recordings) == 1:
            return self.recordings[0]
        if recording not in self.recordings:
            remedy = f"Give one of {some_of(self.recordings)}"
            raise InputError(self.path, f"it has no embedded recording {recording!r}", remedy)
        return str(recording)


@analysis(EmbedOptions, order=60)
def embed_recordings(source: Recordings, options: EmbedOptions) -> Embeddings:
    """Embed the poses and the behaviour of the worms in a results folder, from their pixels.

    Returns
    -------
    Embeddings
        With ``profiles``, a row per replicate, and the vectors of ``frames`` and ``clips``.

    Examples
    --------
    >>> embeddings = undula.embed_recordings("results")
    >>> embeddings.profiles.values.shape
    (6, 594)
    >>> embeddings.clips("plate_1")[["start_s", "coiled"]].head(2)
       start_s  coiled
    0      0.0   False
    1      1.0   False
    """
    folder, colours = source.folder, listed(options.colour_by)
    assert folder
    model, preset = _starting_model(options)
    # The maps are coloured by features, so any that exist must be those of the present tracks.
    if colours:
        source.load("measure", "summarise")
    elif any(folder.series(each.id).exists() for each in source.study.recordings):
        source.load("measure")
    else:
        source.load()
    drawn = options.draw or all(map(was_imported, source.recordings))
    _run(source, CropStep(preset, drawn))
    if model is None or options.fine_tune:
        from undula.analyses.embed.study_training import train_on_study

        model = train_on_study(source, options, preset, start=model)
    step = EmbedStep(model, options.clip_s, options.device)
    # Each process would take its own part of a GPU's memory.
    is_on_gpu = sum(map(step.is_due, source.recordings)) > 1 and step.uses_gpu()
    _run(source, step, jobs=1 if is_on_gpu else None)

    metadata, rows, tracks, values = {}, [], [], []
    for stored in source.recordings:
        metadata[stored.id] = files.embeddings_metadata(step.path(stored))
        values += files.read_embeddings(step.path(stored), "profiles")
        for well, ids in metadata[stored.id].replicates.items():
            rows.append(row_labels(stored, well, reserved=MEANINGS))
            tracks.append(ids)
    description = Description(model, drawn, options.clip_s)
    rates = {stored.id: stored.calibration.fps for stored in source.recordings}
    source.warn(*description.warnings(metadata, rates))
    source.set_rows(rows)
    origin = f"From {description.images}, by {description.model_name}."
    measurements = {name: ("", f"{meaning} {origin}") for name, meaning in MEANINGS.items()}
    profiles = source.profiles(np.concatenate(values), measurements)
    maps = map_blocks(source, metadata, tracks, profiles, colours)
    section = embedding_section(source, description, metadata, profiles, maps)
    return Embeddings(profiles, section, folder, model.path)


def _starting_model(options: EmbedOptions) -> tuple[Model | None, Preset]:
    """Return the weights to use or to fine-tune, if any, and the kind of model."""
    model, preset = None, PRESETS[options.preset or COMPACT.name]
    if not options.train:
        model = Model.open(Path(options.weights or BUILT_IN_WEIGHTS).expanduser())
        preset = model.preset
        if options.preset not in (None, preset.name):
            raise UndulaError(
                f"The {'given' if options.weights else 'built-in'} weights are of the "
                f"{preset.name} model. For --preset {options.preset}, give --train or --weights."
            )
        if options.weights or options.device != "auto":
            model.load(options.device)  # so that a mistake is reported once, not per recording
    if preset is not COMPACT and options.clip_s != 2:
        raise UndulaError("The paper's clips are always 12 frames. Leave out --clip-s.")
    return model, preset


def _run(source: Recordings, step: Step, jobs: int | None = None) -> None:
    source.run_steps([step], jobs=jobs)
    if not source.recordings:
        raise UndulaError("No recording could be embedded.")
