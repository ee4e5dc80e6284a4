"""Training on a study's own crops: the sample, the split by animal, checkpoints and the result."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np

from undula.analyses import embed
from undula.analyses.embed.files import read_crop_rows, read_weights, stream_images, write_weights
from undula.analyses.embed.networks import build, weights_of
from undula.analyses.embed.networks.base import TrainingSet, choose_device, threads
from undula.analyses.embed.networks.training import Moments, State, TrainingConfig, train, validate
from undula.analyses.embed.presets import PAPER_STRIDE, Preset
from undula.analyses.embed.stages import Model, animal_of
from undula.io.stored.hdf5 import read_about
from undula.io.stored.results_folder import Entry, ResultsFolder
from undula.model.errors import UndulaError
from undula.model.wording import counted
from undula.study.batch import Batch
from undula.study.execution.process import usable_cores
from undula.study.fingerprints import hash_of as fingerprint
from undula.study.labelling import labels_of

MOST_CROPS = 200_000
"""A larger study is trained on random stretches that add up to about this many crops."""

HELD_OUT_SHARE = 0.14
CHECKPOINT_INTERVAL_S = 30.0
_STRETCH_CROPS = 256
_ENOUGH_FPS = 12
_MOMENT = "optimiser."


def trained_model(
    batch: Batch,
    entries: Sequence[Entry],
    preset: Preset,
    config: TrainingConfig,
    *,
    start: Model | None,
    device: str,
    jobs: int | None,
) -> Model:
    """Return a model trained on these recordings' crops, going on from any checkpoint of it.

    The file's name holds a mark of all that it was made from, so no model replaces another.
    """
    folder, progress = batch.folder, batch.progress
    abouts = [read_about(folder.crops(entry.id), "crops") for entry in entries]
    animals = [_animals(entry, about) for entry, about in zip(entries, abouts, strict=True)]
    inputs = [about["fingerprint"] for about in abouts], [list(each.values()) for each in animals]
    mark = fingerprint(inputs, asdict(config), start and start.mark, embed.ALGORITHM_VERSION)
    path = folder.models / f"embedding_{preset.name}_{mark[:8]}.safetensors"
    if path.exists():
        progress.note(f"{path.name} was trained on these very crops, and is used again.")
        return Model.open(path)
    checkpoint = path.with_name(f"checkpoint_{mark[:8]}.safetensors")
    state, moments = State(), {}
    if checkpoint.exists():
        arrays, saved = read_weights(checkpoint)
        keys = [key for key in arrays if key.startswith(_MOMENT)]
        moments = {key.removeprefix(_MOMENT): arrays.pop(key) for key in keys}
        network = build(preset.name, device=choose_device(device), weights=arrays)
        state = State(**saved["state"])
        progress.note(f"Training resumes after {counted(sum(state.done.values()), 'step')}.")
    elif start is not None:
        network = start.load(device)
    else:
        network = build(preset.name, device=choose_device(device), seed=config.seed)
    about: dict[str, Any] = {"preset": preset.name, "config": asdict(config)}
    saved_s, shown = time.monotonic(), ""

    def on_step(stage: str, state: State, memory: Callable[[], Moments]) -> None:
        nonlocal saved_s, shown
        if stage != shown:
            progress.finish()
            steps = counted(state.total[stage], "step")
            progress.start(f"Training for {stage} on {network.device.type}, {steps}", {stage: 1})
            shown = stage
        if (
            time.monotonic() - saved_s >= CHECKPOINT_INTERVAL_S
            or state.done[stage] == state.total[stage]
        ):
            arrays = weights_of(network) | {_MOMENT + key: each for key, each in memory().items()}
            write_weights(checkpoint, arrays, about | {"state": asdict(state)})
            saved_s = time.monotonic()
        progress.advance(stage, state.done[stage] / state.total[stage])

    with (
        _footage(folder, entries, animals, preset, config.seed) as (data, held_out),
        threads(jobs or usable_cores()),
    ):
        try:
            state = train(
                network,
                data,
                config,
                start=start.load(device) if start else None,
                state=state,
                moments=moments,
                on_step=on_step,
            )
        finally:
            progress.finish()
        about |= {"state": asdict(state), "check": validate(network, data), "held_out": held_out}
    crops = (
        f"{counted(int((~data.held_out).sum()), 'crop')} of {counted(len(entries), 'recording')}"
    )
    about["origin"] = f"{'fine-tuned' if start else 'trained'} on {crops}, without labels"
    write_weights(path, weights_of(network), about)
    checkpoint.unlink(missing_ok=True)
    return Model.open(path)


def _animals(entry: Entry, about: dict[str, Any]) -> dict[int, str]:
    return {
        track: animal_of(entry.id, labels_of(entry.recording, well))
        for well, tracks in about["replicates"].items()
        for track in tracks
    }


@contextmanager
def _footage(
    folder: ResultsFolder,
    entries: Sequence[Entry],
    animals: Sequence[dict[int, str]],
    preset: Preset,
    seed: int,
) -> Iterator[tuple[TrainingSet, str]]:
    """Copy a sample of the crops to one temporary file. Also say what is held out."""
    random = np.random.default_rng(seed)
    total = sum(len(_thinned(read_crop_rows(folder.crops(each.id)), preset)) for each in entries)
    if not total:
        raise UndulaError("There are no crops to train on. Check the tracks in the report.")
    parts, names, late, tracks = [], [], [], 0
    folder.models.mkdir(exist_ok=True)
    with tempfile.TemporaryFile(dir=folder.models) as file:
        for entry, own in zip(entries, animals, strict=True):
            rows = read_crop_rows(folder.crops(entry.id))
            chosen = _thinned(rows, preset)
            moment = np.unique(rows["frame"][chosen], return_inverse=True)[1] // _STRETCH_CROPS
            stretch = rows["track"][chosen].astype(np.int64) << 32 | moment
            stretch = np.unique(stretch, return_inverse=True)[1]
            chosen = chosen[(random.random(len(chosen)) < MOST_CROPS / total)[stretch]]
            for block in stream_images(folder.crops(entry.id), chosen):
                file.write(block.data)
            rows, last = rows[chosen], rows["frame"].max(initial=0)
            ids, rows["track"] = np.unique(rows["track"], return_inverse=True)
            rows["track"] += tracks
            names += [own.get(track, entry.id) for track in ids.tolist()]
            parts.append(rows)
            late.append(rows["frame"] > (1 - HELD_OUT_SHARE) * last)
            tracks += len(ids)
        file.flush()
        rows = np.concatenate(parts)
        animal = np.unique(names, return_inverse=True)[1][rows["track"]]
        held_out, words = _split(animal, np.concatenate(late), random)
        images = np.memmap(file, np.uint8, "c", shape=(len(rows), preset.size_px, preset.size_px))
        yield TrainingSet(rows, images, held_out), words


def _split(
    animal: np.ndarray, late: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, str]:
    """Hold out whole animals, never one with most of the crops; of a lone one, the `late` crops."""
    sizes = np.bincount(animal)
    if len(sizes) == 1:
        return late, "the end of each recording, of the same animals"
    count = max(round(HELD_OUT_SHARE * len(sizes)), 1)
    held = random.choice(np.flatnonzero(sizes <= len(animal) / 2), count, replace=False)
    return np.isin(animal, held), f"{count} of {len(sizes)} animals, plates or recordings"


def _thinned(rows: np.ndarray, preset: Preset) -> np.ndarray:
    """Return the places of the crops in every so-manieth frame: neighbours teach nothing new."""
    stride = PAPER_STRIDE
    if preset.name != "paper":
        span_s = np.ptp(rows["time_s"]) if len(rows) else 0
        stride = max(int(np.ptp(rows["frame"]) / span_s / _ENOUGH_FPS), 1) if span_s > 0 else 1
    return np.flatnonzero(rows["frame"] % stride == 0)
