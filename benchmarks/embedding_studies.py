"""Whole simulated studies: five real strains replayed, an ageing series, and changed rigs."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import h5py
import numpy as np
import pandas as pd

import undula
from benchmarks.clips import DATA
from benchmarks.embedding_samples import FIRST_TEST_SEED, Sample
from benchmarks.simulated_crops import Runner, simulated_crops
from undula.analyses.embed.cropping import Block
from undula.analyses.embed.networks.base import Network, embed_crops
from undula.analyses.embed.presets import COMPACT, STEP_S
from undula.analyses.embed.profiles import profile, squared_distances
from undula.simulate import STEADY, WILD_TYPE, simulate
from undula.simulate.scenarios import Sampler
from undula.simulate.variety import Irregular, Replay, aged, any_worm, close_up, midlines_from
from undula.stats.classifiers.validation import cross_validate

FPS = 6
DAYS = (1, 4, 8, 12, 16, 20)
FIVE_STRAINS = DATA / "tracks" / "five_strains"
# The standard deviation of each trait's logarithm between strains. Within one, it is 0.7 of this.
_MUTATIONS = {
    "frequency_hz": 0.2,
    "wavelength": 0.06,
    "amplitude_rad": 0.08,
    "reversals_per_min": 0.4,
    "omegas_per_min": 0.4,
    "pauses_per_min": 0.3,
    "pause_s": 0.3,
    "foraging_rad": 0.25,
    "unsteadiness": 0.2,
}


def profile_of(network: Network, rows: np.ndarray, images: np.ndarray) -> np.ndarray:
    return profile(rows, *embed_crops(network, rows, [images], clip_s=2))


def _replayed(task: tuple[int, dict], minutes: float, drawn: bool) -> Block:
    seed, row = task
    with h5py.File(FIVE_STRAINS / "amplitudes.h5") as file:
        amplitudes, eigenworms = file["amplitudes"][row["recording"]][()], file["eigenworms"][()]
    at = np.arange(round(minutes * 60 * FPS)) / FPS * float(row["fps"])
    amplitudes = [np.interp(at, range(len(each)), each) for each in amplitudes.T]
    # The body and the rig follow from the row's number alone.
    body = replace(any_worm(seed, fps=FPS, duration_s=1).roles[0].strain, gait="paralysed")
    body = STEADY if drawn else body
    rig = replace(close_up(body, fps=FPS, seed=seed), camera="fixed")
    midline = midlines_from(np.transpose(amplitudes) @ eigenworms + seed)
    return simulated_crops(
        Replay(midline, body, rig, seed=0 if drawn else seed), COMPACT, drawn=drawn
    )


def _mutant(task: tuple[int, int]) -> Block:
    """One animal of a slow strain that differs a little from the others, on a rig of its own."""
    number, animal = task
    seed = 3 * FIRST_TEST_SEED + 100 * number + animal
    shared, own = np.random.default_rng([5, number]), np.random.default_rng(seed)
    strain = replace(WILD_TYPE, frequency_hz=0.25, pauses_per_min=6, pause_s=6, reversals_per_min=5)
    traits = {
        name: getattr(strain, name)
        * np.exp(size * np.clip([shared.normal(), own.normal()], -2, 2) @ [1, 0.7])
        for name, size in _MUTATIONS.items()
    }
    width_um = strain.length_um * Sampler(seed, 1).log_uniform(0.045, 0.135)
    strain = replace(strain, width_um=width_um, variation=0, **traits)
    rig, stray = (
        close_up(strain, fps=FPS, seed=seed),
        0.12 * np.exp(0.3 * shared.normal() + 0.2 * own.normal()),
    )
    worm = Irregular(strain, rig, meander_rad=stray, flex_rad=stray / 3, duration_s=150, seed=seed)
    return simulated_crops(worm, COMPACT)


def _profiles(networks: dict[str, Network], recordings: Iterable[Block]) -> dict[str, np.ndarray]:
    """Profile each recording by each network, as if the worms' places were unknown."""
    profiles: dict[str, list] = {name: [] for name in networks}
    for rows, images in recordings:
        rows["x"] = rows["y"] = np.nan
        for name, network in networks.items():
            profiles[name].append(profile_of(network, rows, images))
    return {name: np.array(values) for name, values in profiles.items()}


def five_strains(
    networks: dict[str, Network], *, minutes: float, drawn: bool, runner: Runner
) -> None:
    """The recordings hold postures only, so the worms wriggle on the spot.

    If `drawn`, all have one body and no camera, which shows what appearance costs.
    """
    with (FIVE_STRAINS / "study.csv").open() as file:
        study = list(csv.DictReader(file))
    replay, strains = (
        partial(_replayed, minutes=minutes, drawn=drawn),
        [row["strain"] for row in study],
    )
    recordings = runner.map(replay, enumerate(study, FIRST_TEST_SEED))
    print(f"five_strains, {'drawn' if drawn else 'filmed'}, {minutes:g} minutes of each")
    for name, values in _profiles(networks, recordings).items():
        scores = [cross_validate(values, strains, seed=seed).score() for seed in range(20)]
        accuracy, low, high = np.transpose([(x.accuracy, x.low, x.high) for x in scores])
        alone = cross_validate(values, strains, folds=range(len(study))).accuracy
        print(
            f"  {name:10} five-fold {accuracy.mean():.1%} (95 % interval {low.mean():.0%} to "
            f"{high.mean():.0%}; 20 splits: {accuracy.min():.0%} to {accuracy.max():.0%}); "
            f"leaving one out {alone:.1%}"
        )
        table = pd.DataFrame(values).add_prefix("embedding_").assign(strain=strains)
        print(f"  {'':10}", undula.network(table, by="strain", progress=False).findings[0])


def simulated_strains(networks: dict[str, Network], *, strains: int, runner: Runner) -> None:
    """Designs are chosen on these, and not on the real strains."""
    recordings = runner.map(_mutant, np.ndindex(strains, 7))
    print(f"Simulated studies of 5 among {strains} strains, with 7 animals of each")
    for name, values in _profiles(networks, recordings).items():
        random, values = np.random.default_rng(0), values.reshape(strains, 7, -1)
        studies = (np.concatenate(random.permutation(values)[:5]) for _ in range(50))
        scores = [cross_validate(each, np.repeat(range(5), 7)).accuracy for each in studies]
        print(f"  {name:10} five-fold {np.mean(scores):.1%}")


def ageing(network: Network, *, animals: int, duration_s: float = 120) -> None:
    """Every recording has a rig of its own."""
    values = np.empty((animals, len(DAYS), 2))
    for animal, day in np.ndindex(animals, len(DAYS)):
        seed = FIRST_TEST_SEED + animal * len(DAYS) + day
        strain = aged(WILD_TYPE.individual(np.random.default_rng(animal)), DAYS[day])
        rig = close_up(strain, fps=FPS, seed=seed)
        simulation = simulate(strain, rig, duration_s=duration_s, seed=seed)
        values[animal, day] = profile_of(network, *simulated_crops(simulation, COMPACT))[:2]
    print(f"Ageing, {animals} animals, on days {DAYS}")
    for name, own in zip(("breadth", "spread"), np.moveaxis(values, 2, 0), strict=True):
        print(f"  {name}: mean", own.mean(axis=0).round(2), "sd", own.std(axis=0).round(2), end="")
        print(f"; lower on the last day than on the first in {(own[:, -1] < own[:, 0]).sum()}")


def twins(networks: dict[str, Network], real: Sequence[Sample], changed: Sequence[Sample]) -> None:
    """Compare each recording with its `changed` twin, and with the other recordings' worms."""
    originals = [each for twin in changed for each in real if each.name == twin.name]
    print("Distance to the turned and dimmed twin, over that to another worm:", end=" ")
    print(", ".join(each.name for each in changed), "and their mean")
    for name, network in networks.items():
        by_clip, by_profile = [], []
        own, other = ([_described(network, each) for each in some] for some in (originals, changed))
        # As in a classifier, every column of the profiles has the same weight.
        scale = np.std([values for *_, values in own], axis=0)
        for index, (starts, vectors, values) in enumerate(own):
            twin_starts, twin_vectors, twin_values = other[index]
            _, strangers, their_values = zip(*own[:index], *own[index + 1 :], strict=True)
            _, first, second = np.intersect1d(starts, twin_starts, return_indices=True)
            near = np.linalg.norm(vectors[first] - twin_vectors[second], axis=1).mean()
            far = np.sqrt(squared_distances(vectors, np.concatenate(strangers))).mean()
            by_clip.append(near / far)
            differences = (np.array([twin_values, *their_values]) - values) / scale
            apart = np.nansum(differences**2, axis=1) ** 0.5
            by_profile.append(apart[0] / apart[1:].mean())
        for title, ratios in (("clips", by_clip), ("profiles", by_profile)):
            print(f"  {name:10} {title:9} {np.round(ratios, 3)} {np.mean(ratios):.3f}")


def _described(network: Network, sample: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the clips' first steps, their vectors, and the profile."""
    pose, clips, behaviour = embed_crops(network, sample.rows, [sample.images], clip_s=2)
    starts = np.rint(clips["start_s"] / STEP_S)
    return starts, behaviour, profile(sample.rows, pose, clips, behaviour)


def invariance(networks: dict[str, Network], *, animals: int) -> None:
    changes = {
        "dim and uneven": {"background": 0.35, "contrast": 0.12, "uneven_light": 0.3},
        "dark field": {"polarity": "bright", "background": 0.08, "contrast": 0.5, "halo": 0.0},
        "10 fps": {"fps": 10},
        "25 fps": {"fps": 25},
    }
    usual = {"polarity": "dark", "background": 0.75, "contrast": 0.45, "noise": 0.01}
    vectors: dict[tuple[str, str], list] = {}
    for seed in range(FIRST_TEST_SEED, FIRST_TEST_SEED + animals):
        strain = any_worm(seed, fps=30, duration_s=1).roles[0].strain
        rig = replace(close_up(strain, fps=30, seed=seed), **usual)
        for change, settings in ({"": {}} | changes).items():
            simulation = simulate(strain, replace(rig, **settings), duration_s=12.5, seed=seed)
            rows, images = simulated_crops(simulation, COMPACT)
            for name, network in networks.items():
                _, clips, behaviour = embed_crops(network, rows, [images], clip_s=2)
                keys = [(seed, round(start, 0)) for start in clips["start_s"]]
                vectors.setdefault((name, change), []).extend(zip(keys, behaviour, strict=True))
    print("The same clip, against bright field at 30 fps: its distance over that between two")
    print("clips of one animal, and how often it is the nearest of all clips")
    for (name, change), pairs in sorted(vectors.items()):
        before, after = dict(vectors[name, ""]), dict(pairs)
        keys = sorted(before.keys() & after.keys())
        distance = (
            squared_distances(*(np.array([each[key] for key in keys]) for each in (after, before)))
            ** 0.5
        )
        animal, start = np.transpose(keys)
        own = (animal[:, None] == animal) & (abs(start[:, None] - start) > 1)
        found = (distance.argmin(axis=1) == np.arange(len(keys))).mean()
        if change:
            ratio = distance.diagonal().mean() / distance[own].mean()
            print(f"  {name:10} {change:20} {ratio:.2f}  {found:.0%} of {len(keys)}")
