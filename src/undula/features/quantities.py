"""Every time series, declared once: its name, unit, meaning, formula and the forms it takes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from functools import partial
from itertools import chain

import numpy as np

from undula.features import behaviour, motion, places, shape, sinusoid, states, waves
from undula.features.batch import Batch
from undula.features.units import (
    ANGLE,
    ANGULAR_SPEED,
    AREA,
    CURVATURE,
    FREQUENCY,
    LENGTH,
    NUMBER,
    SPEED,
    Unit,
)
from undula.model.series import Resolved
from undula.posture.eigenworms import MODES


class Form(Flag):
    """The ways in which a quantity is expanded into summaries."""

    NONE = 0
    PLAIN = auto()
    BY_MOTION = auto()
    BY_FOOD = auto()
    BY_GAIT = auto()
    NORM = auto()
    ABS = auto()
    DERIVATIVE = auto()
    MEAN = auto()
    USUAL = PLAIN | BY_MOTION | DERIVATIVE


@dataclass(frozen=True, eq=False)
class Quantity:
    """One time series.

    Attributes
    ----------
    signed
        Whether it changes sign in a mirror, so that its sign needs the ventral side.
    timed
        Whether it needs a frame rate although its unit has no time in it.
    placed
        Whether it needs the worm's place on the plate, and not only its posture.
    states
        For a label, the name of each value.
    derived_from
        For a derivative, the quantity that it is taken of.
    """

    name: str
    unit: Unit
    meaning: str
    formula: Callable[[Batch], np.ndarray]
    forms: Form = Form.NONE
    signed: bool = False
    timed: bool = False
    placed: bool = False
    states: Mapping[int, str] = field(default_factory=dict)
    derived_from: str | None = None

    @property
    def needs_resolved(self) -> Resolved:
        """How much of the movement the frames must show."""
        if self.name in _NEEDS_RESOLVED:
            return _NEEDS_RESOLVED[self.name]
        if self.name.startswith(_OF_THE_WAVE) or "_crawling_" in self.name:
            return Resolved.WAVE
        changes = self.timed or self.unit.time or "path_curvature" in self.name
        return Resolved.RATES if changes else Resolved.POSTURE

    def compute(self, batch: Batch) -> np.ndarray:
        untimed = batch.setting.clock is None and (self.timed or self.unit.time)
        unplaced = self.placed and not batch.setting.position_known
        if untimed or unplaced or batch.resolved < self.needs_resolved:
            return batch.rows.unknown()
        return self.formula(batch)


PATH_PARTS = ("body", "tail", "midbody", "head")
REGION_PREFIX = "in_region_"
YEMINI_PREFIX = "yemini_"
_PLACED = (
    *("speed", "coord_", "path_", "centroid_speed", "travel_speed", "sliding_speed"),
    *("moving_speed", "sinusoidal_amplitude"),
    *("motion_mode", "reversal", "pirouette", "immobile", "roaming"),
    *("orientation_food", "dist_from_food", "food_region"),
)
_OF_THE_WAVE = (
    *("bend_frequency", "bend_amplitude", "body_bend", "wave", "gait", "travel_speed"),
    *("sliding_speed", "reversal", "omega_turn", "pirouette"),
)
_NEEDS_RESOLVED = {
    **dict.fromkeys(("immobile", "head_movement", "food_region"), Resolved.IDENTITY),
    **dict.fromkeys(("speed", "centroid_speed", "moving_speed", "motion_mode"), Resolved.PATH),
    **dict.fromkeys(("roaming", "sinusoidal_amplitude"), Resolved.PATH),
}
_SCALED = Form.USUAL | Form.NORM
_MOVING_PARTS = (
    "body",
    "neck",
    "head_base",
    "hips",
    "tail_base",
    "midbody",
    "head_tip",
    "tail_tip",
)
_PAIRS = (
    *(("body", part) for part in ("head_tip", "neck", "hips", "tail_tip")),
    ("neck", "head_tip"),
    ("head_base", "head_tip"),
    ("hips", "tail_tip"),
    ("tail_base", "tail_tip"),
)


def spoken(part: str) -> str:
    """Return a body part's name as it stands in a sentence."""
    return "the " + part.replace("_", " ")


def _signed(name: str, unit: Unit, meaning: str, formula: Callable) -> Quantity:
    forms = (_SCALED if unit.length else Form.USUAL) | Form.ABS
    return Quantity(name, unit, meaning, formula, forms, signed=True)


def _label(name: str, meaning: str, formula: Callable, states: Mapping[int, str]) -> Quantity:
    return Quantity(name, NUMBER, meaning, formula, timed=True, states=states)


def pick(step: Callable[..., Mapping[str, np.ndarray]], key: str, *arguments: str) -> Callable:
    """Return the formula for one of the results of a `shared` step."""
    return lambda batch: step(batch, *arguments)[key]


def _velocities() -> Iterator[Quantity]:
    for part in _MOVING_PARTS:
        suffix, words = "" if part == "body" else f"_{part}", spoken(part)
        meaning = f"speed of {words} (negative when tail first)"
        yield Quantity(f"speed{suffix}", SPEED, meaning, partial(motion.speed, part=part), _SCALED)
        yield _signed(
            f"angular_velocity{suffix}",
            ANGULAR_SPEED,
            f"rate at which the axis of {words} rotates",
            partial(motion.angular_velocity, part=part),
        )
    yield _signed(
        "relative_to_body_speed_midbody",
        SPEED,
        "sideways speed of the midbody across the axis of the body",
        motion.sideways_speed,
    )
    for reference, part in _PAIRS:
        yield Quantity(
            f"relative_to_{reference}_radial_velocity_{part}",
            SPEED,
            f"speed at which {spoken(part)} moves away from {spoken(reference)}",
            partial(motion.relative_radial_velocity, reference=reference, part=part),
            _SCALED,
        )
        yield _signed(
            f"relative_to_{reference}_angular_velocity_{part}",
            ANGULAR_SPEED,
            f"rate at which {spoken(part)} swings around {spoken(reference)}",
            partial(motion.relative_angular_velocity, reference=reference, part=part),
        )


def _morphology() -> Iterator[Quantity]:
    yield Quantity("length", LENGTH, "length of the midline", shape.length, _SCALED)
    yield Quantity("area", AREA, "area inside the body's outline", shape.area, _SCALED)
    for part in ("head_base", "midbody", "tail_base"):
        formula = partial(shape.width, part=part)
        yield Quantity(f"width_{part}", LENGTH, f"width of {spoken(part)}", formula, _SCALED)


def _posture() -> Iterator[Quantity]:
    box = "the smallest rectangle around the midline"
    meaning = f"elongation of {box} (0 for a square, 1 for a line)"
    yield Quantity("quirkiness", NUMBER, meaning, shape.quirkiness, Form.USUAL)
    for side, (name, words) in enumerate([("major_axis", "longer"), ("minor_axis", "shorter")]):
        formula = partial(shape.axis, side=side)
        yield Quantity(name, LENGTH, f"{words} side of {box}", formula, _SCALED)
    meaning = "distance from the tip of the head to the tip of the tail"
    yield Quantity("head_tail_distance", LENGTH, meaning, shape.head_tail_distance, Form.NORM)
    for mode in range(MODES):
        yield _signed(
            f"eigen_projection_{mode + 1}",
            ANGLE,
            f"amplitude of eigenworm {mode + 1} in the posture",
            partial(shape.eigen_projection, mode=mode),
        )
    for part in shape.CURVATURE_POINTS:
        words, formula = spoken(part), partial(shape.curvature, part=part)
        point, mean, std = (partial(formula, kind=kind) for kind in ("point", "mean", "std"))
        yield _signed(f"curvature_{part}", CURVATURE, f"curvature of {words}", point)
        yield _signed(f"curvature_mean_{part}", CURVATURE, f"mean curvature along {words}", mean)
        # A spread has no sign, but Tierpsy's names include its absolute forms.
        meaning = f"standard deviation of curvature along {words}"
        yield Quantity(f"curvature_std_{part}", CURVATURE, meaning, std, _SCALED | Form.ABS)


def _position(part: str) -> Iterator[Quantity]:
    for axis in "xy":
        formula = partial(motion.coordinate, part=part, axis=axis)
        yield Quantity(f"coord_{axis}_{part}", LENGTH, f"{axis} of {spoken(part)}", formula)


def _path() -> Iterator[Quantity]:
    for part in PATH_PARTS:
        yield from _position(part)
        yield _signed(
            f"path_curvature_{part}",
            CURVATURE,
            f"curvature of the path of {spoken(part)}",
            partial(motion.path_curvature, part=part),
        )


def _food() -> Iterator[Quantity]:
    yield Quantity(
        "orientation_food_edge",
        ANGLE,
        "angle between the body and the nearest edge of the lawn (positive when facing outwards)",
        pick(places.food, "orientation"),
        Form.BY_FOOD | Form.BY_MOTION | Form.DERIVATIVE,
    )
    meaning = "distance from the body to the edge of the lawn (negative off the lawn)"
    yield Quantity("dist_from_food_edge", LENGTH, meaning, pick(places.food, "distance"), _SCALED)


def _tierpsy_labels() -> Iterator[Quantity]:
    yield _label(
        "motion_mode",
        "direction of travel",
        lambda batch: states.motion_mode(batch, batch["speed"]),
        {1: "forward", 0: "paused", -1: "backward"},
    )
    places_by_value = {1: "inside", 0: "edge", -1: "outside"}
    yield _label("food_region", "place on the lawn", states.food_region, places_by_value)
    meaning = "whether the worm is turning (inter) or not (intra)"
    yield _label("turn", meaning, states.turn, {1: "inter", 0: "intra"})


def _blobs() -> Iterator[Quantity]:
    box = "the smallest rectangle around"
    for measure, unit, words in [
        ("area", AREA, "area of"),
        ("perimeter", LENGTH, "perimeter of"),
        ("box_length", LENGTH, f"longer side of {box}"),
        ("box_width", LENGTH, f"shorter side of {box}"),
        ("quirkiness", NUMBER, f"elongation of {box}"),
        ("compactness", NUMBER, "roundness (1 for a disc) of"),
        ("solidity", NUMBER, "share of its convex hull that is filled by"),
        *((f"hu{order}", NUMBER, f"Hu moment invariant {order + 1} of") for order in range(7)),
    ]:
        formula = partial(shape.blob, measure=measure)
        yield Quantity(f"blob_{measure}", unit, f"{words} the silhouette", formula, Form.USUAL)


def _centroid() -> Iterator[Quantity]:
    yield from _position("centroid")
    yield Quantity("seen", NUMBER, "presence of the worm (1 when in view, else 0)", motion.seen)
    meaning = "speed of the centroid (in any direction; needs no midline)"
    yield Quantity("centroid_speed", SPEED, meaning, motion.centroid_speed, Form.PLAIN | Form.NORM)
    yield Quantity(
        "path_curvature_centroid",
        CURVATURE,
        "curvature of the path of the centroid",
        partial(motion.path_curvature, part="centroid"),
        Form.PLAIN | Form.ABS,
        signed=True,
    )


def _waves() -> Iterator[Quantity]:
    meaning = "angle between the sixths of the body on either side of its middle"
    yield Quantity("bend_angle", ANGLE, meaning, waves.bend_angle, signed=True)
    meaning = "passage of the midbody to its other side (1 on that frame, else 0)"
    yield Quantity("body_bend", NUMBER, meaning, waves.body_bend, timed=True)
    for name, key, unit, meaning in [
        ("bend_frequency", "frequency", FREQUENCY, "frequency of full bending cycles"),
        ("bend_amplitude", "swing", ANGLE, "amplitude of the midbody's bend angle"),
        ("wavelength", "wavelength", LENGTH, "length of the bending wave along the body"),
        ("wave_amplitude", "amplitude", LENGTH, "distance from the wave's axis to its crests"),
        ("travel_speed", "travel", SPEED, "net speed of the centroid over a full bending cycle"),
    ]:
        forms = Form.PLAIN | Form.BY_GAIT | (Form.NORM if unit.length else Form.NONE)
        yield Quantity(name, unit, meaning, pick(waves.cycles, key), forms, timed=True)
    yield _label(
        "wave_direction",
        "direction of the bending wave",
        pick(waves.cycles, "direction"),
        {1: "head_to_tail", -1: "tail_to_head"},
    )
    meaning = "gait (swimming when the wave is longer than the body)"
    yield _label("gait", meaning, pick(waves.cycles, "gait"), {0: "crawling", 1: "swimming"})


def _behaviour() -> Iterator[Quantity]:
    meaning = "speed at which the body slides along itself (negative when tail first)"
    forms = Form.PLAIN | Form.NORM
    yield Quantity("sliding_speed", SPEED, meaning, behaviour.sliding_speed, forms)
    for name, meaning in [
        ("reversal", "reversal (backing by a twentieth of the body length or more)"),
        ("omega_turn", "omega turn (a deep bend that brings the head close to the tail)"),
        ("pirouette", "pirouette (two or more reversals or omega turns at most 6 s apart)"),
        ("immobile", "stillness (the body behind the head neither moves nor bends in 10 s)"),
    ]:
        yield _label(name, meaning, getattr(behaviour, name), {1: name})
    meaning = "movement of the head (the standard deviation, over 10 s, of its angle to the neck)"
    yield Quantity("head_movement", ANGLE, meaning, behaviour.head_movement, Form.PLAIN, timed=True)
    meaning = "progress (roaming when over half a body length in 10 s)"
    yield _label("roaming", meaning, behaviour.roaming, {1: "roaming", 0: "dwelling"})
    meaning = "coil (the body touches or crosses itself)"
    yield Quantity("coiled", NUMBER, meaning, behaviour.coiled, states={1: "coiled"})


def _sinusoid() -> Iterator[Quantity]:
    forms = Form.PLAIN | Form.NORM
    meaning = (
        "speed of the centroid when over 30 um/s (without a scale, 0.03 body lengths a second)"
    )
    yield Quantity("moving_speed", SPEED, meaning, sinusoid.moving_speed, forms)
    meaning = "width of the smallest rectangle around the midline, when it moves and is a sine"
    yield Quantity("sinusoidal_amplitude", LENGTH, meaning, sinusoid.amplitude, forms, timed=True)


def region_quantity(region: str) -> Quantity:
    """Return the time series that says whether the worm is in a user's region."""
    meaning = f"presence in the region '{region}' (1 inside, 0 outside)"
    formula = partial(places.in_region, name=region)
    return Quantity(REGION_PREFIX + region, NUMBER, meaning, formula, placed=True)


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
        derived_from=base.name,
    )


def _table(*groups: Iterator[Quantity]) -> dict[str, Quantity]:
    table = {}
    for base in chain(*groups):
        base = replace(base, placed=base.name.startswith(_PLACED))
        table[base.name] = base
        if Form.DERIVATIVE in base.forms:
            table[f"d_{base.name}"] = _derivative(base)
    return table


TIERPSY = _table(_morphology(), _posture(), _velocities(), _path(), _food(), _tierpsy_labels())
"""Tierpsy's 150 time series."""

BLOBS = _table(_blobs())
"""The silhouette's measures. Their derivatives are taken in a summary, and are not stored."""

FURTHER = _table(_centroid(), _waves(), _behaviour(), _sinusoid())
"""What Undula adds."""

QUANTITIES = TIERPSY | BLOBS | FURTHER
