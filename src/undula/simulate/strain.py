"""What a kind of worm looks like and how it behaves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal, get_args

import numpy as np

from undula.model.checks import require_one_of, require_within
from undula.model.errors import UndulaError

Gait = Literal["crawl", "swim", "paralysed"]

Limits = dict[str, tuple[float, float]]
Pulses = Sequence[tuple[float, float]]

_LIMITS: Limits = {
    "length_um": (100, 3000),
    "head_taper": (0.1, 0.45),
    "tail_taper": (0.1, 0.45),
    "whip": (0, 0.12),
    "frequency_hz": (0.01, 5),
    "wavelength": (0.3, 3),
    "amplitude_rad": (0, 1.5),
    "slip": (0, 0.999),
    "reversals_per_min": (0, 60),
    "omegas_per_min": (0, 60),
    "deltas_per_min": (0, 60),
    "coils_per_min": (0, 60),
    "pauses_per_min": (0, 60),
    "reversal_s": (0.2, 600),
    "pause_s": (0.2, 600),
    "coil_s": (0.2, 600),
    "foraging_rad": (0, 1.5),
    "wander": (0, 5),
    "unsteadiness": (0, 0.4),
    "variation": (0, 0.3),
}


@dataclass(frozen=True, kw_only=True)
class LightResponse:
    """What a pulse of light does to a worm.

    Parameters
    ----------
    length, pace
        The factors by which the body's length, and the speed of its behaviour, change in light.
    reverses
        The chance that a crawler reverses when the light comes on.
    lag_s
        The time constant with which length and pace follow the light, on and off.
    """

    length: float = 1.0
    pace: float = 1.0
    reverses: float = 0.0
    lag_s: float = 0.3

    def __post_init__(self) -> None:
        limits = {"length": (0.7, 1.3), "pace": (0.02, 4), "reverses": (0, 1), "lag_s": (0.01, 600)}
        for name, (low, high) in limits.items():
            require_within(name, getattr(self, name), low, high)

    def activation(self, time_s: np.ndarray, pulses: Pulses) -> np.ndarray:
        """Return how far the response has developed at each time, from 0 to 1."""
        level = np.zeros(len(time_s))
        for start_s, end_s in pulses:
            level += np.exp(-np.maximum(time_s - end_s, 0) / self.lag_s)
            level -= np.exp(-np.maximum(time_s - start_s, 0) / self.lag_s)
        return level.clip(0, 1)


@dataclass(frozen=True, kw_only=True)
class Strain:
    """The mean body and behaviour of a strain. The defaults are a wild-type young adult.

    Parameters
    ----------
    width_um
        At the widest point.
    head_taper, tail_taper
        The fractions of the length over which the body narrows to a blunt nose and to a point.
    whip
        The fraction of the length by which a thin thread of tail extends beyond that point.
    backward
        Whether the worm's runs are tail first.
    frequency_hz, wavelength, amplitude_rad
        The wave of tangent angles that passes along the body. The wavelength is in body lengths,
        measured along the body.
    slip
        The fraction of the wave's advance that is lost. With the wave, it fixes `speed_um_s`.
    reversals_per_min, omegas_per_min, deltas_per_min, coils_per_min, pauses_per_min
        Events per minute spent in runs. Only crawlers have events.
    reversal_s, pause_s, coil_s
        How long a reversal, a pause and the rest within a coil last, on average.
    foraging_rad
        How far the nose swings.
    wander
        The typical curvature of a run's path, in radians per body length.
    unsteadiness
        The relative standard deviation of one worm's pace and amplitude over time.
    variation
        The relative standard deviation between individuals: of frequency, and half as much of
        length, width, wavelength and amplitude.
    light
        How it responds to pulses of light; by default not at all.
    """

    name: str = "wild type"
    length_um: float = 1050.0
    width_um: float = 78.0
    head_taper: float = 0.3
    tail_taper: float = 0.31
    whip: float = 0.0
    gait: Gait = "crawl"
    backward: bool = False
    frequency_hz: float = 0.4
    wavelength: float = 0.65
    amplitude_rad: float = 0.75
    slip: float = 0.06
    reversals_per_min: float = 3.0
    omegas_per_min: float = 1.0
    deltas_per_min: float = 0.3
    coils_per_min: float = 0.0
    pauses_per_min: float = 1.5
    reversal_s: float = 2.5
    pause_s: float = 3.0
    coil_s: float = 4.0
    starts_coiled: bool = False
    foraging_rad: float = 0.45
    wander: float = 0.5
    unsteadiness: float = 0.15
    variation: float = 0.08
    light: LightResponse | None = None

    def __post_init__(self) -> None:
        for name, limits in _LIMITS.items():
            require_within(name, getattr(self, name), *limits)
        require_within("width_um", self.width_um, 0.02 * self.length_um, 0.16 * self.length_um)
        require_one_of("gait", self.gait, get_args(Gait))

    @property
    def speed_um_s(self) -> float:
        """The speed of the centroid in a straight run."""
        if self.gait == "paralysed":
            return 0.0
        angles = self.amplitude_rad * np.sin(np.linspace(0, 2 * math.pi, 32, endpoint=False))
        straightness = float(np.cos(angles).mean()) if self.gait == "crawl" else 1.0
        wave_speed = self.frequency_hz * self.wavelength * self.length_um
        return wave_speed * straightness * (1 - self.slip)

    def with_speed(self, speed_um_s: float) -> "Strain":
        """Return the strain with the frequency that gives this speed."""
        if self.gait == "paralysed":
            raise UndulaError("A paralysed strain has no speed; change its gait first.")
        return replace(self, frequency_hz=self.frequency_hz * speed_um_s / self.speed_um_s)

    def without_events(self) -> "Strain":
        """Return the strain with no spontaneous reversal, turn, coil or pause."""
        rates: dict = {each.name: 0.0 for each in fields(self) if each.name.endswith("_per_min")}
        return replace(self, starts_coiled=False, **rates)

    def individual(self, random: np.random.Generator) -> "Strain":
        """Draw one animal: the strain with that animal's own values, and no variation left."""
        spreads = {"length_um": 0.5, "wavelength": 0.5, "amplitude_rad": 0.5, "frequency_hz": 1.0}
        deviations = self.variation * np.clip(random.normal(size=len(spreads) + 1), -2.5, 2.5)
        factors = 1 + deviations * (*spreads.values(), 0.5)
        own: dict = {
            name: float(np.clip(getattr(self, name) * factor, *_LIMITS[name]))
            for name, factor in zip(spreads, factors, strict=False)
        }
        length = own["length_um"]
        width = float(np.clip(self.width_um * factors[-1], 0.02 * length, 0.16 * length))
        return replace(self, width_um=width, variation=0.0, **own)


WILD_TYPE = Strain()
STEADY = replace(
    WILD_TYPE.without_events(), name="steady", wander=0.0, unsteadiness=0.0, variation=0.0
)
DUMPY = Strain(name="dumpy", length_um=720, width_um=92, frequency_hz=0.25, wavelength=0.85)
LOOPY = Strain(
    name="loopy", frequency_hz=0.6, wavelength=0.75, amplitude_rad=1.15, reversals_per_min=9
)
COILER = Strain(
    name="coiler", amplitude_rad=0.95, frequency_hz=0.3, coils_per_min=25, starts_coiled=True
)
BACKER = replace(WILD_TYPE.without_events(), name="backer", backward=True, frequency_hz=0.3)
PARALYSED = Strain(name="paralysed", gait="paralysed", amplitude_rad=0.4, wavelength=0.9)
SWIMMER = Strain(
    name="swimmer", gait="swim", frequency_hz=2.0, wavelength=1.8, amplitude_rad=1.25, slip=0.97
)

STRAINS = {
    strain.name: strain
    for strain in (WILD_TYPE, STEADY, DUMPY, LOOPY, COILER, BACKER, PARALYSED, SWIMMER)
}
"""The named strains. They are exaggerated, have known values, and model no real allele."""
