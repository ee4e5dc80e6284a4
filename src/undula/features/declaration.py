"""What a declaration of a time series consists of: `Quantity`, its `Unit` and its `Form`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from functools import cache, partial

import numpy as np

from undula.features.batch import Batch
from undula.model.series import Resolved


@dataclass(frozen=True)
class Unit:
    """Powers of length and time, and whether an angle is involved.

    If `relative`, lengths are in body lengths, which are written ``L``.
    """

    length: int = 0
    time: int = 0
    angle: bool = False
    relative: bool = False

    def per_second(self) -> "Unit":
        return replace(self, time=self.time - 1)

    @cache  # noqa: B019 (there are a few dozen units, and thousands of names)
    def text(self, length_unit: str) -> str:
        """Return the unit as plain text, such as ``um/s^2``; ``1`` for a pure number."""
        length = "L" if self.relative else length_unit
        powers = {"rad": int(self.angle), length: self.length, "s": self.time}

        def written(sign: int) -> list[str]:
            return [
                symbol if abs(power) == 1 else f"{symbol}^{abs(power)}"
                for symbol, power in powers.items()
                if power * sign > 0
            ]

        return "/".join(["*".join(written(1)) or "1", *written(-1)])


NUMBER = Unit()
LENGTH = Unit(length=1)
AREA = Unit(length=2)
CURVATURE = Unit(length=-1)
ANGLE = Unit(angle=True)
SECONDS = Unit(time=1)
FREQUENCY = NUMBER.per_second()
SPEED = LENGTH.per_second()
ANGULAR_SPEED = ANGLE.per_second()


class Form(Flag):
    """The summaries that are made of a time series."""

    NONE = 0
    PLAIN = auto()  # Percentiles over all frames.
    BY_MOTION = auto()  # Percentiles in each state of `motion_mode`.
    BY_FOOD = auto()  # Percentiles in each state of `food_region`.
    BY_GAIT = auto()  # Percentiles in each state of `gait`.
    NORM = auto()  # Percentiles with lengths in body lengths.
    ABS = auto()  # Each other form again, of the absolute value.
    DERIVATIVE = auto()  # The time series `d_NAME`, with summaries of its own.
    MEAN = auto()  # The mean, and the mean divided by the worm's area.
    BOUTS = auto()  # For a label: the duration, fraction of time and frequency of each state.
    FRACTIONS = auto()  # For a label: only the fraction of time in each state.
    STATE_MEANS = auto()  # The means of Yemini et al., by motion state.
    USUAL = PLAIN | BY_MOTION | DERIVATIVE


@dataclass(frozen=True, eq=False)
class Quantity:
    """The declaration of one time series. Nothing about it is inferred from its name.

    Attributes
    ----------
    signed
        Whether its sign flips in a mirror image, so that the sign needs the ventral side.
    needs_fps
        Whether it needs a frame rate. One whose unit includes time always does.
    needs_position
        Whether it needs the worm's position on the plate, and not only its posture.
    needs_resolved
        How much of the movement the frames must show. By default that is rates of change if it
        needs a frame rate, and otherwise single postures.
    is_size
        Whether it is a size of the body, whose changes are best given relative to a baseline.
    ignores_magnification
        Whether it is known to be the same at any magnification.
    states
        For a label, the name of each value.
    has_brief_bouts
        For a label, whether a bout can fall between frames that are far apart.
    family
        The group that it is declared in, such as ``posture``. `quantity_table` sets it.
    derived_from
        For a derivative, the name of the original quantity.
    """

    name: str
    unit: Unit
    meaning: str
    formula: Callable[[Batch], np.ndarray]
    forms: Form = Form.NONE
    signed: bool = False
    needs_fps: bool = False
    needs_position: bool = False
    needs_resolved: Resolved | None = None
    is_size: bool = False
    ignores_magnification: bool = False
    states: Mapping[int, str] = field(default_factory=dict)
    has_brief_bouts: bool = False
    family: str = ""
    derived_from: str | None = None

    @property
    def is_timed(self) -> bool:
        """Whether it is empty without a frame rate."""
        return self.needs_fps or self.unit.time != 0

    @property
    def required_level(self) -> Resolved:
        """`needs_resolved`, or its default."""
        if self.needs_resolved is not None:
            return self.needs_resolved
        return Resolved.RATES if self.is_timed else Resolved.POSTURE

    def compute(self, batch: Batch) -> np.ndarray:
        """Return a value for each row of `batch`, or NaN if the recording cannot give it."""
        lacks_fps = self.is_timed and batch.context.clock is None
        lacks_position = self.needs_position and not batch.context.position_known
        if lacks_fps or lacks_position or batch.resolved < self.required_level:
            return batch.rows.all_nan()
        return self.formula(batch)


signed_quantity = partial(Quantity, signed=True)
label_quantity = partial(Quantity, unit=NUMBER, needs_fps=True)


def part_in_words(part: str) -> str:
    """Return the name of a body part as it is written in a sentence."""
    return "the " + part.replace("_", " ")


def result_of(step: Callable[..., Mapping[str, np.ndarray]], key: str, *arguments: str) -> Callable:
    """Return the formula that takes one of the results of a `cached_step` step."""
    return lambda batch: step(batch, *arguments)[key]


def _derivative(base: Quantity) -> Quantity:
    forms = base.forms & ~(Form.DERIVATIVE | Form.BY_FOOD) | Form.PLAIN
    return replace(
        base,
        name=f"d_{base.name}",
        unit=base.unit.per_second(),
        meaning=f"rate of change of the {base.meaning}",
        formula=lambda batch: batch.rate(batch[base.name]),
        # Tierpsy does not normalise accelerations.
        forms=forms & ~Form.NORM if base.unit.time else forms,
        needs_resolved=max(base.required_level, Resolved.RATES),
        is_size=False,
        ignores_magnification=False,
        derived_from=base.name,
    )


def quantity_table(*families: tuple[str, Iterator[Quantity]]) -> dict[str, Quantity]:
    """Return the quantities of each family by name, each followed by its derivative if any."""
    table = {}
    for family, quantities in families:
        for quantity in quantities:
            table[quantity.name] = replace(quantity, family=family)
            if Form.DERIVATIVE in quantity.forms:
                table[f"d_{quantity.name}"] = _derivative(table[quantity.name])
    return table
