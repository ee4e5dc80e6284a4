"""`undula embed`: vectors for every frame and clip of a study, and a profile per replicate."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from undula.analyses import embed
from undula.analyses.embed import findings as words
from undula.analyses.embed.embedded import Embeddings, similar_clips
from undula.analyses.embed.files import read_embeddings
from undula.analyses.embed.maps import Replicate, check_colours, cloud_of
from undula.analyses.embed.presets import CLIP_LENGTHS_S, COMPACT, PRESETS, Preset
from undula.analyses.embed.profiles import MEANINGS
from undula.analyses.embed.section import age_of, embedding_section
from undula.analyses.embed.stages import Model, animal_of, crops_mark, process, vectors_mark
from undula.io.foreign.formats import holds_tracks
from undula.io.stored.hdf5 import read_about
from undula.io.stored.results_folder import Entry
from undula.io.tabular.profiles import write_profiles
from undula.model.errors import InputError, UndulaError
from undula.model.options import PathLike
from undula.model.wording import some_of
from undula.study.batch import Batch
from undula.study.execution.executor import execute
from undula.study.execution.jobs import Job, Outcome
from undula.study.journal import command
from undula.study.labelling import labels_in_table, replicate_labels
from undula.study.profiles.labelled import read_for_figures
from undula.study.progress import Progress
from undula.study.results import Results
from undula.study.stages import about_if_whole, about_tracks, calibration_of
from undula.study.stored_analyses import publish
from undula.study.study_tables import label_columns

__all__ = ["embed_recordings", "similar_clips"]

_FINE_TUNING_RATE = 0.1
_FINE_TUNING_STEPS = 1000
# A worker takes seconds to load PyTorch and the tracker, as long as this many frames take.
_FRAMES_THAT_REPAY_WORKERS = 10_000


@command("embed")
def embed_recordings(
    results: PathLike | Results,
    *,
    weights: PathLike | None = None,
    train: bool = False,
    fine_tune: bool = False,
    preset: str | None = None,
    clip_s: float = 2,
    draw: bool = False,
    colour_by: Sequence[str] = (),
    pose_steps: int | None = None,
    behaviour_steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    sheet: PathLike | None = None,
    fps: float | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Embeddings:
    """Embed the poses and the behaviour of the worms in a results folder, from their pixels.

    Parameters
    ----------
    weights
        A safetensors file from an earlier training, in place of the built-in one.
    train, fine_tune
        First train a new model on these recordings, or go on training the weights on them.
        Neither needs midlines or labels. An interrupted run resumes from its last checkpoint.
    preset
        ``compact``, or ``paper`` for the model of Deserno and Bozek, which must be trained.
    clip_s
        2, 4 or 8 seconds.
    draw
        Draw every worm from its midline, in place of reading the videos.
    colour_by
        Further features by which the report's maps can be coloured.
    pose_steps, behaviour_steps, seed
        The length of each stage of training, and its seed.
    device
        ``cpu``, ``cuda`` or ``mps``. By default, a GPU if there is one.

    Examples
    --------
    >>> embeddings = undula.embed_recordings("results")  # doctest: +SKIP
    >>> embeddings.clips("N2_1")  # doctest: +SKIP
    """
    embed.require_extra()
    colours = [colour_by] if isinstance(colour_by, str) else list(colour_by)
    check_colours(colours)
    model, kind = _starting_point(weights, preset, train=train, fine_tune=fine_tune)
    _check_course(pose_steps, behaviour_steps, seed, train=train, fine_tune=fine_tune)
    if clip_s not in (CLIP_LENGTHS_S if kind is COMPACT else CLIP_LENGTHS_S[:1]):
        choice = "give 2, 4 or 8" if kind is COMPACT else "the paper's clips are always 12 frames"
        raise UndulaError(f"--clip-s is {clip_s:g}; {choice}.")
    if device != "auto":
        from undula.analyses.embed.networks.base import choose_device

        choose_device(device)
    path = results.path if isinstance(results, Results) else results
    batch = Batch(path, sheet, jobs=jobs, progress=progress)
    batch.label(fps=fps)
    # Colours come from the features, so any that exist must be those of the present tracks.
    measured = colours or any(batch.folder.series(entry.id).exists() for entry in batch.finished)
    batch.work(["check", "measure"] if measured else ["check"])
    work = _Work(batch, kind, draw=draw, clip_s=clip_s, device=device, jobs=jobs)
    if weights is not None and model is not None:
        model.load("cpu")  # a misfit is told once, and not for every recording
    if model is None or fine_tune:
        from undula.analyses.embed.networks.training import TrainingConfig
        from undula.analyses.embed.study_training import trained_model

        work.do("Cutting out worms", None)
        usual = _FINE_TUNING_STEPS if fine_tune and kind is COMPACT else None
        config = TrainingConfig(
            seed=seed,
            pose_steps=usual if pose_steps is None else pose_steps,
            behaviour_steps=usual if behaviour_steps is None else behaviour_steps,
            rate_factor=_FINE_TUNING_RATE if fine_tune else 1.0,
        )
        model = trained_model(
            batch, work.entries, kind, config, start=model, device=device, jobs=jobs
        )
    work.do("Embedding", model)
    return _publish(batch, work, model, colours)


def _starting_point(
    weights: PathLike | None, preset: str | None, *, train: bool, fine_tune: bool
) -> tuple[Model | None, Preset]:
    """Return the weights to use or to fine-tune, if any, and the kind of model."""
    if preset is not None and preset not in PRESETS:
        raise UndulaError(f"--preset is {preset!r}; give {' or '.join(PRESETS)}.")
    if train:
        if fine_tune or weights is not None:
            raise UndulaError(
                "--train starts from nothing. To go on from weights, give --fine-tune."
            )
        return None, PRESETS[preset or COMPACT.name]
    model = Model.open(embed.BUILT_IN_WEIGHTS if weights is None else Path(weights).expanduser())
    if preset not in (None, model.preset.name):
        raise UndulaError(
            f"The {'built-in' if weights is None else 'given'} weights are of the "
            f"{model.preset.name} model. For --preset {preset}, give --train or its own --weights."
        )
    return model, model.preset


def _check_course(
    pose_steps: int | None, behaviour_steps: int | None, seed: int, *, train: bool, fine_tune: bool
) -> None:
    if seed < 0:
        raise UndulaError(f"--seed is {seed}; give 0 or more.")
    for option, steps in (("--pose-steps", pose_steps), ("--behaviour-steps", behaviour_steps)):
        if steps is not None and not (train or fine_tune):
            raise UndulaError(f"{option} is for training. Give --train or --fine-tune with it.")
        # The behaviour model must always learn the pose vectors anew; the pose model may rest.
        if steps is not None and steps < (least := int(train or option != "--pose-steps")):
            raise UndulaError(f"{option} is {steps}; give {least} or more.")


class _Work:
    """The recordings that have not failed, and the stages that are due for each."""

    def __init__(
        self,
        batch: Batch,
        preset: Preset,
        *,
        draw: bool,
        clip_s: float,
        device: str,
        jobs: int | None,
    ) -> None:
        self._batch, self._preset, self._device, self._jobs = batch, preset, device, jobs
        self.entries, self.clip_s = batch.finished, clip_s
        self.tracks = {entry.id: about_tracks(batch.folder, entry) for entry in self.entries}
        self.drawn = draw or all(map(self._came_as_tracks, self.entries))

    def _came_as_tracks(self, entry: Entry) -> bool:
        if entry.source.exists():
            return holds_tracks(entry.source)
        return about_if_whole(self._batch.folder.crops(entry.id), "crops").get("imported", False)

    def _uses_gpu(self) -> bool:
        from undula.analyses.embed.networks.base import choose_device

        return choose_device(self._device).type != "cpu"

    def do(self, activity: str, model: Model | None) -> None:
        """Cut the crops that are due, and embed them if there is a model."""
        folder, due, failed = self._batch.folder, [], set()
        for entry in self.entries:
            about = self.tracks[entry.id]
            crops = crops_mark(entry, about, self._preset.name, drawn=self.drawn)
            must_cut = about_if_whole(folder.crops(entry.id), "crops").get("fingerprint") != crops
            stored = about_if_whole(folder.embeddings(entry.id), "embeddings").get("fingerprint")
            if must_cut or (model and stored != vectors_mark(crops, model, self.clip_s)):
                arguments = {"results": str(folder.path), "id": entry.id, "must_cut": must_cut}
                arguments |= {"preset": self._preset.name, "drawn": self.drawn}
                arguments |= {"weights": model and str(model.path), "clip_s": self.clip_s}
                arguments |= {"device": self._device}
                weight = about["frames"] * must_cut + about["rows"] / 5 + 1
                task = f"{process.__module__}:process"
                due.append(Job(entry.id, str(entry.source), task, arguments, weight))

        def on_outcome(job: Job, outcome: Outcome) -> None:
            if outcome.error:
                failed.add(job.name)
                self._batch.failures.append(InputError(*outcome.error))
                self._batch.progress.failure(self._batch.failures[-1])

        is_small = sum(job.weight for job in due) < _FRAMES_THAT_REPAY_WORKERS
        jobs = self._jobs or (1 if is_small else None)
        if model and jobs != 1 and len(due) > 1 and self._uses_gpu():
            # Many processes may cut, but each would take its own share of the GPU's memory.
            self.do("Cutting out worms", None)
            left, jobs = {entry.id for entry in self.entries}, 1
            due = [
                replace(job, arguments=job.arguments | {"must_cut": False})
                for job in due
                if job.name in left
            ]
        execute(due, on_outcome, activity=activity, jobs=jobs, progress=self._batch.progress)
        self.entries = [entry for entry in self.entries if entry.id not in failed]
        if not self.entries:
            raise UndulaError("No recording could be embedded.")


def _publish(batch: Batch, work: _Work, model: Model, colours: list[str]) -> Embeddings:
    """Write the table and the report's section."""
    folder, replicates = batch.folder, []
    abouts: dict[str, dict[str, Any]] = {}
    for entry in work.entries:
        about = abouts[entry.id] = read_about(folder.embeddings(entry.id), "embeddings")
        calibration = calibration_of(entry, work.tracks[entry.id])
        about["fps"] = calibration.fps
        in_um = calibration.um_per_px or work.tracks[entry.id].get("in_um")
        (profiles,) = read_embeddings(folder.embeddings(entry.id), "profiles")
        for (well, tracks), values in zip(about["replicates"].items(), profiles, strict=True):
            labels = labels_in_table(entry.id, replicate_labels(entry, well), reserved=MEANINGS)
            labels["length_unit"] = "um" if in_um else "px"
            replicates.append(Replicate(labels, tracks, values))
    rows, table = [each.labels for each in replicates], folder.table("embeddings")
    origin = f" From {words.images(work.drawn)}, by {words.name_of(model)}."
    write_profiles(
        table,
        rows,
        (each.values for each in replicates),
        label_meanings=label_columns(rows, "features"),
        measurements={name: ("", meaning + origin) for name, meaning in MEANINGS.items()},
    )
    poses, clips = (
        cloud_of(
            folder,
            replicates,
            kind,
            counts={id: about[kind] for id, about in abouts.items()},
            colours=colours,
            paths=_lives(replicates) if kind == "clips" else {},
        )
        for kind in ("frames", "clips")
    )
    doubts = words.doubts(abouts, model, drawn=work.drawn, clip_s=work.clip_s)
    shown = {each.name for each in poses.colourings} if poses else {*colours}
    if absent := [name for name in colours if name not in shown]:
        doubts.append(f"The maps cannot be coloured by {some_of(absent)}: no value was measured.")
    for text in doubts:
        batch.progress.doubt(text)
    values = np.array([each.values for each in replicates], float)
    usable, conditions, told = read_for_figures(rows, values, "strain", batch.progress)
    doubts += told.doubts
    section = embedding_section(
        rows,
        np.where(usable, values[:, 0], np.nan),
        conditions=conditions,
        notes=told.notes,
        poses=poses,
        clips=clips,
        summary=words.summary(abouts, model, drawn=work.drawn, clip_s=work.clip_s),
        doubts=[*doubts, *words.left_out(batch.failures)],
        methods=words.methods(model, drawn=work.drawn, clip_s=work.clip_s),
    )
    publish(folder, section, recordings=True)
    written = {"Embeddings": table, "Report": folder.report}
    if model.path != embed.BUILT_IN_WEIGHTS.resolve():
        written["Weights"] = model.path
    return Embeddings(
        folder.path, model.path, list(abouts), section.findings, doubts, written, batch.failures
    )


def _lives(replicates: Sequence[Replicate]) -> dict[str, list[int]]:
    """Return a replicate for each age of each animal that has several, the longest lives first."""
    lives: dict[str, dict[float, int]] = defaultdict(dict)
    for place, each in enumerate(replicates):
        if np.isfinite(age := age_of(each.labels)) and np.isfinite(each.values[1]):
            lives[animal_of(each.recording, each.labels)].setdefault(age, place)
    return {
        name: [lives[name][age] for age in sorted(lives[name])]
        for name in sorted(lives, key=lambda name: -len(lives[name]))
        if len(lives[name]) > 1
    }
