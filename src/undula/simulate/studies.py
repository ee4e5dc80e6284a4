"""Small studies with known effects, for the demo and the guides."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from undula.simulate import layout
from undula.simulate.rig import Rig
from undula.simulate.simulation import Simulation, simulate
from undula.simulate.strain import DUMPY, LOOPY, SWIMMER, WILD_TYPE, LightResponse, Strain

_ONE_WORM = Rig(size_px=(192, 160), um_per_px=20, fps=8, noise=0.005)


class Plate(NamedTuple):
    """A recording of a study, with its rows of the sheet: one, or one for each well."""

    name: str
    rows: list[dict[str, str]]
    simulation: Simulation


def _slowed(strain: Strain, pace: float) -> Strain:
    return replace(strain, frequency_hz=strain.frequency_hz * pace)


def mutants() -> list[Plate]:
    """Return three strains on two days, with three plates of each a day. The demo runs it."""
    rig = Rig(
        size_px=(480, 360),
        um_per_px=14,
        fps=15,
        noise=0.005,
        vignetting=0.2,
        tracks=0.1,
        old_tracks=4,
        debris=8,
        eggs=5,
    )
    return [
        Plate(
            f"{strain.name.replace(' ', '_')}_{day}{plate}",
            [{"strain": strain.name, "day": day}],
            simulate(strain, rig, worms=3, duration_s=10, seed=seed),
        )
        for seed, (strain, day, plate) in enumerate(product((WILD_TYPE, DUMPY, LOOPY), "12", "abc"))
    ]


def wells() -> list[Plate]:
    """Return four plates of twelve wells: a vehicle, a drug at three doses, and an inert one."""
    rig = Rig(size_px=(480, 360), um_per_px=25, fps=8, noise=0.005, arena="square", wells=(3, 4))
    treatments = [("DMSO", "", 1.0), ("sedative", "1 uM", 0.8), ("sedative", "3 uM", 0.55)]
    treatments += [("DMSO", "", 1.0), ("sedative", "10 uM", 0.3), ("placebo", "10 uM", 1.0)]
    plates = []
    for number in range(1, 5):
        # The map shifts from plate to plate, so that no treatment stays in one well.
        contents = [treatments[(well_index + number) % len(treatments)] for well_index in range(12)]
        rows = [
            {"plate": str(number), "well": well, "treatment": treatment, "dose": dose}
            for well, (treatment, dose, _) in zip(layout.dishes(rig), contents, strict=True)
        ]
        worms = [_slowed(WILD_TYPE, pace) for *_, pace in contents]
        recording = simulate(worms, rig, worms=12, duration_s=12, seed=number)
        plates.append(Plate(f"plate_{number}", rows, recording))
    return plates


def light() -> list[Plate]:
    """Return twelve worms under two pulses of light. The six on retinal contract and slow."""
    responsive = replace(WILD_TYPE, light=LightResponse(length=0.93, pace=0.3))
    groups = [("no ATR", WILD_TYPE), ("ATR", responsive)]
    return [
        Plate(
            f"{treatment.replace(' ', '_')}_{worm}",
            [{"treatment": treatment}],
            simulate(strain, _ONE_WORM, duration_s=30, pulses=[(5, 10), (20, 25)], seed=seed),
        )
        for seed, ((treatment, strain), worm) in enumerate(product(groups, range(1, 7)))
    ]


def swimming() -> list[Plate]:
    """Return ten drops with two swimmers each: the wild type at 2 Hz, and a mutant at 1.2 Hz."""
    rig = Rig(size_px=(224, 224), um_per_px=22, fps=20, noise=0.005, arena="round")
    groups = [("wild type", SWIMMER), ("sluggish", _slowed(SWIMMER, 0.6))]
    return [
        Plate(
            f"{name.replace(' ', '_')}_{drop}",
            [{"strain": name}],
            simulate(strain, rig, worms=2, duration_s=5, seed=seed),
        )
        for seed, ((name, strain), drop) in enumerate(product(groups, range(1, 6)))
    ]


def ageing() -> list[Plate]:
    """Return six animals on days 1, 5 and 9 of adulthood, which slow down with age."""
    ages = [("1", 1.0), ("5", 0.7), ("9", 0.4)]
    return [
        Plate(
            f"worm_{worm}_age_{age}",
            [{"worm": str(worm), "age": age}],
            simulate(_slowed(WILD_TYPE, pace), _ONE_WORM, duration_s=8, seed=seed),
        )
        for seed, (worm, (age, pace)) in enumerate(product(range(1, 7), ages))
    ]


STUDIES: dict[str, Callable[[], list[Plate]]] = {
    study.__name__: study for study in (mutants, wells, light, swimming, ageing)
}
"""Each study by name."""
