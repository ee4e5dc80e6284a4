"""Accuracy and speed of `undula embed`.

python -m benchmarks.embeddings [PART]... [--full]

The parts are speed, probes, twins, mutants, strains, ageing, invariance and preset.
With no part named it runs `speed`, or with `--full` all but `preset`. That trains the paper's
model and the compact one on the same simulated animals, each to the end of its schedule, which
takes the paper's minutes on a GPU and many hours on a processor.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from undula.study.execution.process import tune_process

tune_process()

import numpy as np  # noqa: E402
import torch  # noqa: E402

from benchmarks import embedding_probes as probes  # noqa: E402
from benchmarks import embedding_samples as samples  # noqa: E402
from benchmarks import embedding_studies as studies  # noqa: E402
from benchmarks.simulated_crops import Runner, simulated_animals, training_set  # noqa: E402
from undula.analyses.embed.files import BUILT_IN_WEIGHTS, Model  # noqa: E402
from undula.analyses.embed.networks import build  # noqa: E402
from undula.analyses.embed.networks.base import Network, choose_device  # noqa: E402
from undula.analyses.embed.networks.training import TrainingConfig, train  # noqa: E402
from undula.analyses.embed.presets import COMPACT, PAPER, Preset  # noqa: E402

PARTS = ("speed", "probes", "twins", "mutants", "strains", "ageing", "invariance", "preset")


def speed(device: torch.device) -> None:
    """Time the pose networks, from crops in the processor's memory to vectors there."""
    rates, on_cpu = {}, device.type == "cpu"
    for preset, count in ((COMPACT, 10_000), (PAPER, 200)):
        network, size = build(preset.name, device=device), preset.size_px
        images = np.random.default_rng(0).integers(
            0, 255, (count if on_cpu else 40_000, size, size), "u1"
        )
        network.poses(images[: 120 if on_cpu else None])
        clock = time.process_time if on_cpu else time.perf_counter
        start = clock()
        network.poses(images)
        rates[preset.name] = len(images) / (clock() - start)
    ratio = rates["compact"] / rates["paper"]
    print(f"Crops embedded per second on {device}: {rates['compact']:.0f} against", end=" ")
    print(f"the paper's {rates['paper']:.0f}, {ratio:.0f} times as many")


def probed_sets(preset: Preset, given: argparse.Namespace) -> dict[str, list[samples.Sample]]:
    return {
        "simulated": samples.simulated_samples(preset, 120 if given.full else 30, given.runner),
        "real": samples.real_samples(given.work, preset),
    }


def compare(networks: dict[str, Network], sets: dict[str, Sequence[samples.Sample]]) -> None:
    for title, some in sets.items():
        print(f"{title}: {len(some)} recordings, {sum(len(each.rows) for each in some)} crops")
        for name, network in networks.items():
            probes.show(name, network, some, sets["simulated"] if title == "real" else None)


def probe(networks: dict[str, Network], given: argparse.Namespace) -> None:
    sets = probed_sets(COMPACT, given)
    everything = np.concatenate([each.images[::20] for some in sets.values() for each in some])
    compare(networks | {"pixel PCA": probes.PixelComponents(everything)}, sets)
    print("real, cropped without midlines:")
    blind = samples.real_samples(given.work, COMPACT, midlines=False)
    probes.show("built-in", networks["built-in"], blind)
    print("crawl, against its published midlines, by a probe fitted on the other real clips:")
    print("  R²", probes.against_reference(networks["built-in"], sets["real"]).round(3))


def trained(preset: Preset, device: torch.device, given: argparse.Namespace) -> Network:
    """Train from pixels alone. The clock starts once the device's libraries are loaded."""
    animals = simulated_animals(range(given.animals), preset, duration_s=30, runner=given.runner)
    data = replace(training_set(animals), midline=None)
    train(build(preset.name, device=device), data, TrainingConfig(pose_steps=1, behaviour_steps=1))
    network, start = build(preset.name, device=device), time.perf_counter()
    state = train(
        network, data, TrainingConfig(pose_steps=given.steps, behaviour_steps=given.steps)
    )
    print(f"{preset.name}: {time.perf_counter() - start:.1f} s by the clock on {device},", end=" ")
    print(f"{(~data.held_out).sum()} crops, {state}")
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=1, help="processes that simulate")
    parser.add_argument("--weights", type=Path, default=BUILT_IN_WEIGHTS)
    parser.add_argument("--work", type=Path, help="a folder in which to keep the crops")
    parser.add_argument("--animals", type=int, default=200, help="to train on, for `preset`")
    parser.add_argument("--steps", type=int, help="of each stage, in place of its schedule")
    given = parser.parse_args()
    full, device = given.full, choose_device(given.device)
    parts = given.parts or (PARTS[:-1] if full else PARTS[:1])
    if not {*parts} <= {*PARTS}:
        parser.error(f"the parts are {', '.join(PARTS)}")
    np.set_printoptions(suppress=True, linewidth=140)
    with tempfile.TemporaryDirectory() as folder:
        given.runner = runner = Runner(given.jobs, given.work)
        given.work = given.work or Path(folder)
        if "speed" in parts:
            speed(device)
        if "preset" in parts:
            for network in [trained(preset, device, given) for preset in (COMPACT, PAPER)]:
                compare({network.preset.name: network}, probed_sets(network.preset, given))
        if {*parts} <= {"speed", "preset"}:
            return
        built_in = Model.open(given.weights).load(given.device)
        networks = {"built-in": built_in, "untrained": build("compact", device=device)}
        if "probes" in parts:
            probe(networks, given)
        if "twins" in parts:
            real = samples.real_samples(given.work, COMPACT)
            studies.twins(networks, real, samples.twin_samples(given.work, COMPACT))
        if "mutants" in parts:
            studies.simulated_strains(networks, strains=20 if full else 5, runner=runner)
        if "strains" in parts:
            for drawn in (False, True):
                studies.five_strains(
                    networks, minutes=15 if full else 2, drawn=drawn, runner=runner
                )
        if "ageing" in parts:
            studies.ageing(built_in, animals=8 if full else 2)
        if "invariance" in parts:
            studies.invariance(networks, animals=16 if full else 4)


if __name__ == "__main__":
    main()
