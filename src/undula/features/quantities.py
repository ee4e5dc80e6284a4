"""Every time series, declared once. Its summaries, units and glossary entries follow from that.

To add one, yield a `Quantity` in one of the families of `ADDED`, and write its formula: a function
that takes a `Batch` and returns one value per row.
"""

from collections.abc import Callable, Iterator
from functools import partial

from undula.features import behaviour, motion, regions, shape, sinusoid, waves
from undula.features.declaration import (
    ANGLE,
    ANGULAR_SPEED,
    AREA,
    CURVATURE,
    FREQUENCY,
    LENGTH,
    NUMBER,
    SPEED,
    Form,
    Quantity,
    Unit,
    label_quantity,
    part_in_words,
    quantity_table,
    result_of,
    signed_quantity,
)
from undula.model.series import Resolved
from undula.posture.eigenworms import MODES

PATH_PARTS = ("body", "tail", "midbody", "head")
REGION_PREFIX = "in_region_"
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


_size = partial(Quantity, forms=_SCALED, is_size=True)


def _signed(name: str, unit: Unit, meaning: str, formula: Callable) -> Quantity:
    forms = _SCALED if unit.length else Form.USUAL
    return Quantity(name, unit, meaning, formula, forms | Form.ABS, signed=True)


def _morphology() -> Iterator[Quantity]:
    yield _size("length", LENGTH, "length of the midline", shape.length)
    yield _size("area", AREA, "area inside the body's outline", shape.area)
    for part in ("head_base", "midbody", "tail_base"):
        formula = partial(shape.width, part=part)
        yield _size(f"width_{part}", LENGTH, f"width of {part_in_words(part)}", formula)


def _posture() -> Iterator[Quantity]:
    box = "the smallest rectangle around the midline"
    meaning = f"elongation of {box} (0 for a square, 1 for a line)"
    yield Quantity("quirkiness", NUMBER, meaning, shape.quirkiness, Form.USUAL)
    yield Quantity("major_axis", LENGTH, f"longer side of {box}", shape.major_axis, _SCALED)
    yield Quantity("minor_axis", LENGTH, f"shorter side of {box}", shape.minor_axis, _SCALED)
    meaning = "distance from the tip of the head to the tip of the tail"
    yield Quantity("head_tail_distance", LENGTH, meaning, shape.head_tail_distance, Form.NORM)


def _eigenworms() -> Iterator[Quantity]:
    for mode in range(MODES):
        meaning = f"amplitude of eigenworm {mode + 1} in the posture"
        formula = partial(shape.eigen_projection, mode=mode)
        yield _signed(f"eigen_projection_{mode + 1}", ANGLE, meaning, formula)


def _curvature() -> Iterator[Quantity]:
    for part in shape.CURVATURE_POINTS:
        words, formula = part_in_words(part), partial(shape.curvature, part=part)
        point, mean, std = (partial(formula, kind=kind) for kind in ("point", "mean", "std"))
        yield _signed(f"curvature_{part}", CURVATURE, f"curvature of {words}", point)
        yield _signed(f"curvature_mean_{part}", CURVATURE, f"mean curvature along {words}", mean)
        # A standard deviation has no sign, but Tierpsy's names include its absolute forms.
        meaning = f"standard deviation of curvature along {words}"
        yield Quantity(f"curvature_std_{part}", CURVATURE, meaning, std, _SCALED | Form.ABS)


def _velocities() -> Iterator[Quantity]:
    for part in _MOVING_PARTS:
        suffix = "" if part == "body" else f"_{part}"
        yield Quantity(
            f"speed{suffix}",
            SPEED,
            f"speed of {part_in_words(part)} (negative when tail first)",
            partial(motion.speed, part=part),
            _SCALED,
            needs_position=True,
            needs_resolved=Resolved.PATH if part == "body" else Resolved.RATES,
            ignores_magnification=part in ("body", "midbody"),
        )
        meaning = f"rate at which the axis of {part_in_words(part)} rotates"
        formula = partial(motion.angular_velocity, part=part)
        yield _signed(f"angular_velocity{suffix}", ANGULAR_SPEED, meaning, formula)
    meaning = "sideways speed of the midbody across the axis of the body"
    yield _signed("relative_to_body_speed_midbody", SPEED, meaning, motion.sideways_speed)
    for reference, part in _PAIRS:
        stem = f"relative_to_{reference}"
        meaning = f"speed at which {part_in_words(part)} moves away from {part_in_words(reference)}"
        formula = partial(motion.relative_radial_velocity, reference=reference, part=part)
        yield Quantity(f"{stem}_radial_velocity_{part}", SPEED, meaning, formula, _SCALED)
        meaning = f"rate at which {part_in_words(part)} swings around {part_in_words(reference)}"
        formula = partial(motion.relative_angular_velocity, reference=reference, part=part)
        yield _signed(f"{stem}_angular_velocity_{part}", ANGULAR_SPEED, meaning, formula)


def _coordinates(part: str) -> Iterator[Quantity]:
    for axis in "xy":
        meaning = f"{axis} coordinate of {part_in_words(part)}"
        formula = partial(motion.coordinate, part=part, axis=axis)
        yield Quantity(f"coord_{axis}_{part}", LENGTH, meaning, formula, needs_position=True)


def _path_curvature(part: str, forms: Form) -> Quantity:
    return signed_quantity(
        f"path_curvature_{part}",
        CURVATURE,
        f"curvature of the path of {part_in_words(part)}",
        partial(motion.path_curvature, part=part),
        forms | Form.ABS,
        needs_position=True,
        needs_resolved=Resolved.RATES,
    )


def _path() -> Iterator[Quantity]:
    for part in PATH_PARTS:
        yield from _coordinates(part)
        yield _path_curvature(part, _SCALED)


def _food() -> Iterator[Quantity]:
    yield Quantity(
        "orientation_food_edge",
        ANGLE,
        "angle between the body and the nearest edge of the lawn (positive when facing outwards)",
        result_of(regions.food, "orientation"),
        Form.BY_FOOD | Form.BY_MOTION | Form.DERIVATIVE,
        needs_position=True,
    )
    meaning = "distance from the body to the edge of the lawn (negative off the lawn)"
    formula = result_of(regions.food, "distance")
    yield Quantity("dist_from_food_edge", LENGTH, meaning, formula, _SCALED, needs_position=True)


def _tierpsy_labels() -> Iterator[Quantity]:
    yield label_quantity(
        "motion_mode",
        meaning="direction of travel",
        formula=lambda batch: behaviour.motion_mode(batch, batch["speed"]),
        states={1: "forward", 0: "paused", -1: "backward"},
        needs_position=True,
        needs_resolved=Resolved.PATH,
        ignores_magnification=True,
        has_brief_bouts=True,
    )
    yield label_quantity(
        "food_region",
        meaning="position relative to the lawn",
        formula=behaviour.food_region,
        states={1: "inside", 0: "edge", -1: "outside"},
        needs_position=True,
        needs_resolved=Resolved.IDENTITY,
    )
    meaning = "whether the worm is turning (inter) or not (intra)"
    states = {1: "inter", 0: "intra"}
    yield label_quantity("turn", meaning=meaning, formula=behaviour.turn, states=states)


def _blobs() -> Iterator[Quantity]:
    box = "the smallest rectangle around"
    for measure, unit, words in [
        ("area", AREA, "area of"),
        ("perimeter", LENGTH, "perimeter of"),
        ("box_length", LENGTH, f"longer side of {box}"),
        ("box_width", LENGTH, f"shorter side of {box}"),
        ("quirkiness", NUMBER, f"elongation of {box}"),
        ("compactness", NUMBER, "roundness (1 for a disc) of"),
        ("solidity", NUMBER, "fraction of its convex hull that is filled by"),
        *((f"hu{order}", NUMBER, f"Hu moment invariant {order + 1} of") for order in range(7)),
    ]:
        meaning, formula = f"{words} the silhouette", partial(shape.blob, measure=measure)
        is_size = measure in ("area", "perimeter")
        yield Quantity(f"blob_{measure}", unit, meaning, formula, Form.USUAL, is_size=is_size)


_added_speed = partial(Quantity, unit=SPEED, needs_position=True, ignores_magnification=True)


def _centroid() -> Iterator[Quantity]:
    yield from _coordinates("centroid")
    yield Quantity("seen", NUMBER, "presence of the worm (1 when in view, else 0)", motion.seen)
    yield _added_speed(
        "centroid_speed",
        meaning="speed of the centroid (in any direction; needs no midline)",
        formula=motion.centroid_speed,
        forms=Form.PLAIN | Form.NORM,
        needs_resolved=Resolved.PATH,
    )
    yield _path_curvature("centroid", Form.PLAIN)


def _waves() -> Iterator[Quantity]:
    wave = partial(Quantity, needs_fps=True, needs_resolved=Resolved.WAVE)
    meaning = "bend angle of the midbody (between the sixths of the body on either side of it)"
    yield signed_quantity("bend_angle", ANGLE, meaning, waves.bend_angle)
    meaning = "body bend (1 in a frame in which the midbody bends to its other side, else 0)"
    yield wave("body_bend", NUMBER, meaning, waves.body_bend)

    forms = Form.PLAIN | Form.BY_GAIT
    meaning, formula = "frequency of full bending cycles", result_of(waves.cycles, "frequency")
    yield wave("bend_frequency", FREQUENCY, meaning, formula, forms, ignores_magnification=True)
    meaning = "amplitude of the midbody's bend angle"
    yield wave("bend_amplitude", ANGLE, meaning, result_of(waves.cycles, "swing"), forms)
    forms |= Form.NORM
    meaning = "length of the bending wave along the body"
    yield wave("wavelength", LENGTH, meaning, result_of(waves.cycles, "wavelength"), forms)
    meaning = "distance from the wave's axis to its crests"
    yield wave("wave_amplitude", LENGTH, meaning, result_of(waves.cycles, "amplitude"), forms)
    yield _added_speed(
        "travel_speed",
        meaning="net speed of the centroid over a full bending cycle",
        formula=result_of(waves.cycles, "travel"),
        forms=forms,
        needs_resolved=Resolved.WAVE,
    )
    meaning, formula = "direction of the bending wave", result_of(waves.cycles, "direction")
    states = {1: "head_to_tail", -1: "tail_to_head"}
    yield wave("wave_direction", NUMBER, meaning, formula, Form.FRACTIONS, states=states)
    meaning = "gait (swimming when the wave is longer than the body)"
    states = {0: "crawling", 1: "swimming"}
    yield wave(
        "gait", NUMBER, meaning, result_of(waves.cycles, "gait"), Form.FRACTIONS, states=states
    )


def _event(name: str, meaning: str, formula: Callable, *, needs_position: bool) -> Quantity:
    return label_quantity(
        name,
        meaning=meaning,
        formula=formula,
        forms=Form.BOUTS,
        states={1: name},
        needs_position=needs_position,
        needs_resolved=Resolved.WAVE,
        ignores_magnification=True,
    )


def _behaviour() -> Iterator[Quantity]:
    yield _added_speed(
        "sliding_speed",
        meaning="speed at which the body slides along itself (negative when tail first)",
        formula=behaviour.sliding_speed,
        forms=Form.PLAIN | Form.NORM,
        needs_resolved=Resolved.WAVE,
    )
    meaning = "reversal (moving backwards by a twentieth of the body length or more)"
    yield _event("reversal", meaning, behaviour.reversal, needs_position=True)
    meaning = "omega turn (a deep bend that brings the head close to the tail)"
    yield _event("omega_turn", meaning, behaviour.omega_turn, needs_position=False)
    meaning = "pirouette (two or more reversals or omega turns at most 6 s apart)"
    yield _event("pirouette", meaning, behaviour.pirouette, needs_position=True)
    yield label_quantity(
        "immobile",
        meaning="immobility (the body behind the head neither moves nor bends in 10 s)",
        formula=behaviour.immobile,
        states={1: "immobile"},
        needs_position=True,
        needs_resolved=Resolved.IDENTITY,
    )
    yield Quantity(
        "head_movement",
        ANGLE,
        "movement of the head (the standard deviation, over 10 s, of its angle to the neck)",
        behaviour.head_movement,
        Form.PLAIN,
        needs_fps=True,
        needs_resolved=Resolved.IDENTITY,
    )
    yield label_quantity(
        "roaming",
        meaning="roaming or dwelling (roaming is moving over half a body length in 10 s)",
        formula=behaviour.roaming,
        forms=Form.BOUTS,
        states={1: "roaming", 0: "dwelling"},
        needs_position=True,
        needs_resolved=Resolved.PATH,
        ignores_magnification=True,
    )
    yield Quantity(
        "coiled",
        NUMBER,
        "coil (the body touches or crosses itself)",
        behaviour.coiled,
        Form.BOUTS,
        states={1: "coiled"},
        has_brief_bouts=True,
    )
    forms = Form.PLAIN | Form.NORM | Form.MEAN
    yield _added_speed(
        "moving_speed",
        meaning="speed of the centroid when over 30 um/s (without a scale, 0.03 body lengths/s)",
        formula=sinusoid.moving_speed,
        forms=forms,
        needs_resolved=Resolved.PATH,
    )
    yield Quantity(
        "sinusoidal_amplitude",
        LENGTH,
        "width of the smallest rectangle around the midline, when it is moving and sinusoidal",
        sinusoid.amplitude,
        forms,
        needs_fps=True,
        needs_position=True,
        needs_resolved=Resolved.PATH,
    )


def region_quantity(region: str) -> Quantity:
    """Return the time series that says whether the worm is in a user's region."""
    meaning = f"presence in the region '{region}' (1 inside, 0 outside)"
    formula = partial(regions.in_region, name=region)
    name = REGION_PREFIX + region
    return Quantity(name, NUMBER, meaning, formula, needs_position=True, family="regions")


TIERPSY = quantity_table(
    ("morphology", _morphology()),
    ("posture", _posture()),
    ("eigenworms", _eigenworms()),
    ("posture", _curvature()),
    ("velocity", _velocities()),
    ("path", _path()),
    ("food", _food()),
    ("states", _tierpsy_labels()),
)
"""Tierpsy's 150 time series."""

BLOBS = quantity_table(("blob", _blobs()))
"""Measures of the silhouette. Their derivatives are not stored, but computed when needed."""

ADDED = quantity_table(("centroid", _centroid()), ("waves", _waves()), ("behaviour", _behaviour()))
"""The time series that Tierpsy lacks. A new one belongs in one of these families."""

QUANTITIES = TIERPSY | BLOBS | ADDED
