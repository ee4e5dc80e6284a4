"""Train on a study's own crops: sample them, hold out animals, and keep checkpoints."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

import numpy as np

from undula.analyses.embed import files
from undula.analyses.embed.animals import animal_of
from undula.analyses.embed.embed_step import EmbedStep
from undula.analyses.embed.files import Model, read_weights, write_weights
from undula.analyses.embed.networks import build, weights_of
from undula.analyses.embed.networks.base import TrainingSet, choose_device, threads
from undula.analyses.embed.networks.training import Moments, State, TrainingConfig, train, validate
from undula.analyses.embed.options import EmbedOptions
from undula.analyses.embed.presets import COMPACT, PAPER_STRIDE, Preset
from undula.analyses.recordings import Recordings
from undula.model.errors import UndulaError
from undula.model.folders import can_write_in
from undula.model.label_names import is_flagged
from undula.model.wording import counted
from undula.study.execution.process import usable_cores
from undula.study.fingerprints import code_hash, hash_of
from undula.study.labelling import labels_of

CHECKPOINT_INTERVAL_S = 30.0
# A larger study is trained on random stretches that add up to about this many crops.
_MAX_CROPS, _STRETCH_CROPS = 200_000, 256
_HELD_OUT_FRACTION = 0.14
_ENOUGH_FPS = 12
_FINE_TUNING_RATE_FACTOR, _FINE_TUNING_STEPS = 0.1, 1000
_MOMENT = "optimiser."


def train_on_study(
    source: Recordings, options: EmbedOptions, preset: Preset, *, start: Model | None
) -> Model:
    """Return a model trained on these recordings' crops, from nothing or from `start`.

    The file's name has a hash of all that it was made from, so no model replaces another.
    """
    assert source.folder
    folder, progress, device = source.folder, source.progress, choose_device(options.device)
    steps = _FINE_TUNING_STEPS if start and preset == COMPACT else None
    config = TrainingConfig(
        seed=int(options.seed),
        pose_steps=steps if options.pose_steps is None else options.pose_steps,
        behaviour_steps=options.behaviour_steps or steps,
        rate_factor=_FINE_TUNING_RATE_FACTOR if start else 1.0,
    )
    inputs, animals = [], {}
    for stored in source.recordings:
        crops = files.crops_metadata(folder.crops(stored.id))
        animal_of_track = animals[folder.crops(stored.id)] = {
            track: animal_of(stored.id, labels_of(stored.recording, well))
            for well, tracks in crops.replicates.items()
            if not is_flagged(labels_of(stored.recording, well))
            for track in tracks
        }
        inputs.append((crops.fingerprint, list(animal_of_track.values())))
    key = hash_of(inputs, config, start and start.hash, code_hash((__name__, *EmbedStep.code)))[:8]
    path = folder.models / f"embedding_{preset.name}_{key}.safetensors"
    if path.exists():
        progress.note(f"{path.name} was trained on the same crops, and is used again.")
        return Model.open(path)

    checkpoint = path.with_name(f"checkpoint_{key}.safetensors")
    state, moments = State(), {}
    weights = read_weights(start.path)[0] if start else None
    if checkpoint.exists():
        weights, saved = read_weights(checkpoint)
        for name in [name for name in weights if name.startswith(_MOMENT)]:
            moments[name.removeprefix(_MOMENT)] = weights.pop(name)
        state = State(**saved["state"])
        progress.note(f"Training resumes after {counted(sum(state.done.values()), 'step')}.")
    network = build(preset.name, device=device, weights=weights, seed=config.seed)
    metadata: dict[str, Any] = {"preset": preset.name, "training": asdict(config)}
    saved_s, shown_stage = time.monotonic(), ""

    def on_step(stage: str, state: State, moments: Callable[[], Moments]) -> None:
        nonlocal saved_s, shown_stage
        done, total = state.done[stage], state.total[stage]
        if stage != shown_stage:
            progress.finish()
            activity = f"Training for {stage} on {device.type}, {counted(total, 'step')}"
            progress.start(activity, {stage: 1})
            shown_stage = stage
        if done == total or time.monotonic() - saved_s >= CHECKPOINT_INTERVAL_S:
            optimiser = {_MOMENT + name: array for name, array in moments().items()}
            arrays = weights_of(network) | optimiser
            write_weights(checkpoint, arrays, metadata | {"state": asdict(state)})
            saved_s = time.monotonic()
        progress.advance(stage, done / total)

    folder.models.mkdir(exist_ok=True)
    # The study's disk has room for the crops, which the system's temporary folder may lack.
    scratch = folder.models if can_write_in(folder.models) else None
    with tempfile.TemporaryFile(dir=scratch) as file, threads(options.jobs or usable_cores()):
        data, held_out = _training_set(file, animals, preset, config.seed)
        teacher = start.load(options.device) if start else None
        try:
            train(
                network, data, config, start=teacher, state=state, moments=moments, on_step=on_step
            )
        finally:
            progress.finish()
        metadata |= {"state": asdict(state), "check": validate(network, data), "held_out": held_out}
    size = f"{counted(int((~data.held_out).sum()), 'crop')} of {counted(len(animals), 'recording')}"
    metadata["origin"] = f"{'fine-tuned' if start else 'trained'} on {size}, without labels"
    write_weights(path, weights_of(network), metadata)
    checkpoint.unlink(missing_ok=True)
    return Model.open(path)


def _training_set(
    file: IO[bytes], animals: dict[Path, dict[int, str]], preset: Preset, seed: int
) -> tuple[TrainingSet, str]:
    """Copy a sample of the crops to `file`. Return them, and a phrase for what is held out.

    `animals` has the animal of each track, for each file of crops. Other tracks are left out.
    """
    random = np.random.default_rng(seed)
    total = sum(len(_subsample(files.read_crop_rows(path), preset)) for path in animals)
    if not total or not any(animals.values()):
        raise UndulaError("There are no crops to train on. Check the tracks in the report.")
    names: list[str] = []
    parts, is_late = [], []
    for path, animal_of_track in animals.items():
        rows = files.read_crop_rows(path)
        chosen = _subsample(rows, preset)
        chosen = chosen[np.isin(rows["track"][chosen], list(animal_of_track))]
        period = np.unique(rows["frame"][chosen], return_inverse=True)[1] // _STRETCH_CROPS
        stretch = rows["track"][chosen].astype(np.int64) << 32 | period
        stretch = np.unique(stretch, return_inverse=True)[1]
        chosen = chosen[(random.random(len(chosen)) < _MAX_CROPS / total)[stretch]]
        for block in files.stream_images(path, chosen):
            file.write(block.data)
        rows, last_frame = rows[chosen], rows["frame"].max(initial=0)
        ids, rows["track"] = np.unique(rows["track"], return_inverse=True)
        rows["track"] += len(names)
        names += [animal_of_track[track] for track in ids.tolist()]
        parts.append(rows)
        is_late.append(rows["frame"] > (1 - _HELD_OUT_FRACTION) * last_frame)
    file.flush()
    rows = np.concatenate(parts)
    images = np.memmap(file, np.uint8, "c", shape=(len(rows), preset.size_px, preset.size_px))
    animal = np.unique(names, return_inverse=True)[1][rows["track"]]
    sizes = np.bincount(animal)
    if len(sizes) == 1:
        held_out = "the end of each recording, of the same animals"
        return TrainingSet(rows, images, np.concatenate(is_late)), held_out
    # An animal with most of the crops is never held out.
    count = max(round(_HELD_OUT_FRACTION * len(sizes)), 1)
    held = random.choice(np.flatnonzero(sizes <= len(animal) / 2), count, replace=False)
    held_out = f"{count} of {len(sizes)} animals, plates or recordings"
    return TrainingSet(rows, images, np.isin(animal, held)), held_out


def _subsample(rows: np.ndarray, preset: Preset) -> np.ndarray:
    """Return the indices of the crops in every nth frame, since adjacent frames add little."""
    stride = PAPER_STRIDE
    if preset == COMPACT:
        span_s = np.ptp(rows["time_s"]) if len(rows) else 0
        stride = max(int(np.ptp(rows["frame"]) / span_s / _ENOUGH_FPS), 1) if span_s > 0 else 1
    return np.flatnonzero(rows["frame"] % stride == 0)
