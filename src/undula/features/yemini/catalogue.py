"""The time series behind the 702 measures, and their summaries: means, dwelling and events."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from undula.features.batch import Batch
from undula.features.bouts import bouts_starting_in, find_bouts
from undula.features.declaration import (
    ANGLE,
    ANGULAR_SPEED,
    CURVATURE,
    FREQUENCY,
    LENGTH,
    NUMBER,
    SECONDS,
    SPEED,
    Form,
    Quantity,
    Unit,
    label_quantity,
    part_in_words,
    quantity_table,
    result_of,
)
from undula.features.pool import Pool
from undula.features.quantities import QUANTITIES
from undula.features.rows import nan_unless, sums
from undula.features.statistics import SIDE_NEEDED, Group, Summary, Values, state_in_words
from undula.features.yemini import locomotion, posture
from undula.model.series import Resolved

PREFIX = "yemini_"
DWELLING_PARTS = ("worm", "head", "midbody", "tail")

_BOTH_SIGNS = Form.STATE_MEANS | Form.ABS

_plain = partial(Quantity, forms=Form.STATE_MEANS)
_sided = partial(Quantity, forms=_BOTH_SIGNS, signed=True)


def _morphology() -> Iterator[Quantity]:
    for part in ("head", "midbody", "tail"):
        formula = partial(posture.width, part=part)
        yield _plain(f"{part}_width", LENGTH, f"width along {part_in_words(part)}", formula)
    meaning = "ratio of the area to the length"
    yield _plain("area_length_ratio", LENGTH, meaning, partial(_per_length, name="area"))
    formula = partial(_per_length, name=f"{PREFIX}midbody_width")
    meaning = "ratio of the midbody's width to the length"
    yield _plain("width_length_ratio", NUMBER, meaning, formula)


def _per_length(batch: Batch, name: str) -> np.ndarray:
    return batch[name] / batch["length"]


def _posture() -> Iterator[Quantity]:
    angle = "the angle between twelfths of the body"
    for kind, words, step in [
        ("mean", "average", posture.bend_mean),
        ("sd", "standard deviation (with the sign of the average)", posture.bend_sd),
    ]:
        for part in ("head", "neck", "midbody", "hips", "tail"):
            meaning = f"{words} along {part_in_words(part)} of {angle}"
            yield _sided(f"{part}_bend_{kind}", ANGLE, meaning, partial(step, part=part))
    axis = "the body's major axis"
    for name, unit, meaning in [
        ("max_amplitude", LENGTH, f"extent of the midline across {axis}"),
        (
            "amplitude_ratio",
            NUMBER,
            f"ratio of the smaller to the larger extent on either side of {axis}",
        ),
        ("primary_wavelength", LENGTH, f"length of the strongest wave along {axis}"),
        ("secondary_wavelength", LENGTH, "length of a second wave, if it is over half as strong"),
        ("track_length", LENGTH, f"extent of the midline along {axis}"),
        ("eccentricity", NUMBER, "eccentricity of the ellipse with the moments of the body"),
    ]:
        yield _plain(name, unit, meaning, result_of(posture.along_axis, name))
    yield _plain("bend_count", NUMBER, "number of bends along the body", posture.bend_count)
    for name, start, end in [
        ("tail_to_head", "tail", "head"),
        ("head", "head_base", "head_tip"),
        ("tail", "tail_base", "tail_tip"),
    ]:
        meaning = f"direction on the plate from {part_in_words(start)} to {part_in_words(end)}"
        formula = partial(posture.orientation, start=start, end=end)
        yield Quantity(f"{name}_orientation", ANGLE, meaning, formula, _BOTH_SIGNS)


def _locomotion() -> Iterator[Quantity]:
    for part in ("head_tip", "head", "midbody", "tail", "tail_tip"):
        span = "half a second" if "tip" in part else "a second"
        meaning = f"speed of {part_in_words(part)} over {span} (negative when tail first)"
        formula = result_of(locomotion.velocity, "speed", part)
        yield Quantity(f"{part}_speed", SPEED, meaning, formula, _BOTH_SIGNS, needs_position=True)
        words = part_in_words(part)
        meaning = f"angle between the body and the displacement of {words} in {span}, per second"
        formula = result_of(locomotion.velocity, "direction", part)
        yield _sided(
            f"{part}_motion_direction", ANGULAR_SPEED, meaning, formula, needs_position=True
        )
    for key, unit, meaning in [
        ("amplitude", ANGLE, "largest bend of the nose before it next straightens"),
        ("speed", ANGULAR_SPEED, "rate at which the nose bends"),
    ]:
        formula = result_of(locomotion.foraging, key)
        yield _sided(f"foraging_{key}", unit, meaning, formula, needs_fps=True)
    for key, unit in [("amplitude", ANGLE), ("frequency", FREQUENCY)]:
        for part in ("head", "midbody", "tail"):
            meaning = f"{key} of the crawling wave at the {part} (with the sign of its bend)"
            formula = result_of(locomotion.crawling, key, part)
            yield _sided(
                f"{part}_crawling_{key}",
                unit,
                meaning,
                formula,
                needs_fps=True,
                needs_position=True,
                needs_resolved=Resolved.WAVE,
            )


def _path() -> Iterator[Quantity]:
    meaning = "distance of the midbody from the centre of its whole path"
    yield _plain("path_range", LENGTH, meaning, locomotion.path_range, needs_position=True)
    meaning, formula = "curvature of the body's path", locomotion.path_curvature
    yield _sided("path_curvature", CURVATURE, meaning, formula, needs_fps=True, needs_position=True)
    for part in DWELLING_PARTS:
        for name, key, unit, meaning in [
            ("cells", "cells", NUMBER, "number of grid cells"),
            ("dwelling", "time", SECONDS, "harmonic mean of the total time spent in the cells"),
        ]:
            formula = result_of(locomotion.dwelling, key, part)
            meaning = f"{meaning} under {part_in_words(part)}"
            yield Quantity(
                f"{part}_{name}", unit, meaning, formula, needs_fps=True, needs_position=True
            )


def _labels() -> Iterator[Quantity]:
    yield label_quantity(
        "motion_mode",
        meaning="direction of travel that lasts over half a second",
        formula=locomotion.motion_mode,
        states={1: "forward", 0: "paused", -1: "backward", locomotion.UNCLASSIFIED: "unclassified"},
        needs_position=True,
    )
    for kind, degrees in [("omega", 30), ("upsilon", 15)]:
        yield label_quantity(
            f"{kind}_turn",
            meaning=f"{kind} turn (a bend of {degrees} degrees that runs from head to tail)",
            formula=result_of(locomotion.turns, kind),
            states={1: "dorsal", -1: "ventral"},
            signed=True,
        )
    meaning = "coil that lasts over a fifth of a second"
    yield label_quantity("coil", meaning=meaning, formula=locomotion.coil, states={1: "coiled"})


_DECLARED = quantity_table(
    ("states", _labels()),
    ("morphology", _morphology()),
    ("posture", _posture()),
    ("velocity", _locomotion()),
    ("path", _path()),
)
YEMINI = {PREFIX + name: replace(each, name=PREFIX + name) for name, each in _DECLARED.items()}


_ALSO_IN_TIERPSY = ("length", "area", *(f"eigen_projection_{mode}" for mode in range(1, 7)))
_MODE, _SPEED = f"{PREFIX}motion_mode", f"{PREFIX}midbody_speed"
_STATES = {"forward": 1, "paused": 0, "backward": -1}
_SIGNS = {"": "", "_abs": "absolute ", "_neg": "negative ", "_pos": "positive "}


def _mean_entries(
    stem: str, unit: Unit, meaning: str, *, both_signs: bool, signed: bool
) -> Iterator[Summary]:
    for suffix, word in _SIGNS.items() if both_signs else [("", "")]:
        caveat = SIDE_NEEDED if signed and suffix != "_abs" else ""
        yield Summary(f"{PREFIX}{stem}{suffix}_mean", unit, f"mean of the {word}{meaning}{caveat}")


def _means(
    pool: Pool, values: np.ndarray, at: np.ndarray, *, both_signs: bool, signed: bool
) -> Values:
    """Return the means of `values`, which belong to the rows `at`, in the order of `_SIGNS`."""
    if not both_signs:
        return [pool.mean(values, at)]
    below, above = (pool.total(each(values, 0), at) for each in (np.fmin, np.fmax))
    known, sided = pool.total(~np.isnan(values), at), pool.if_sides_known if signed else 1
    return [
        (above + below) / known * sided,
        (above - below) / known,
        below / pool.total(values < 0, at) * sided,
        above / pool.total(values > 0, at) * sided,
    ]


def _means_by_state(pool: Pool, quantity: Quantity, states: list[str]) -> Values:
    values = pool[quantity.name]
    means = partial(_means, pool, both_signs=Form.ABS in quantity.forms, signed=quantity.signed)
    chosen = [pool.rows.index, *(np.flatnonzero(pool[_MODE] == _STATES[each]) for each in states)]
    return [mean for at in chosen for mean in means(values[at], at)]


def _by_state(quantity: Quantity) -> Group:
    # A paused worm has no crawling wave.
    states = ["forward", "backward"] if quantity.needs_resolved == Resolved.WAVE else list(_STATES)
    variants = {"": "", **{f"_{state}": f", while {state_in_words(state)}" for state in states}}
    entries = [
        entry
        for suffix, words in variants.items()
        for entry in _mean_entries(
            quantity.name.removeprefix(PREFIX) + suffix,
            quantity.unit,
            quantity.meaning + words,
            both_signs=Form.ABS in quantity.forms,
            signed=quantity.signed,
        )
    ]
    compute = partial(_means_by_state, quantity=quantity, states=states)
    return Group(compute, (quantity.name, _MODE), entries)


def _dwelling(pool: Pool, part: str) -> Values:
    cells = pool[f"{PREFIX}{part}_cells"].astype(float)
    return [pool.total(cells) / pool.total(cells / pool[f"{PREFIX}{part}_dwelling"])]


def _event_values(pool: Pool, label: str, states: tuple[int, ...]) -> Values:
    bouts, started = find_bouts(pool, label), bouts_starting_in(pool, label)
    chosen, signed = np.isin(bouts.value, states), len(states) > 1
    first, last = bouts.first[chosen], bouts.last[chosen]
    side = bouts.value[chosen] if signed else np.ones(len(first))
    known, fps = ~np.isnan(pool[label]), pool.fps
    steps = pool.rows.interpolate(np.abs(pool[_SPEED], dtype=float)) / fps

    def distance(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return nan_unless(~np.isnan(steps[start]), sums(steps, start, end))

    # The intervals between consecutive events of one track.
    pair = np.flatnonzero(pool.continuous.track[last[:-1]] == pool.continuous.track[first[1:]])
    start, end = last[pair] + 1, first[pair + 1] - 1
    time_s, covered = (last - first + 1) / fps, distance(first, last)
    means = partial(_means, pool, both_signs=signed, signed=signed)
    observed_s = pool.total(known) / fps
    return [
        *means(time_s * side, first),
        *(means(covered, first) if label == _MODE else []),
        *means((end - start + 1) / fps * side[pair], start),
        *means(distance(start, end) * side[pair], start),
        pool.total(started.began & np.isin(started.value, states), started.first) / observed_s,
        pool.total(time_s, first) / observed_s,
        *([pool.total(covered, first) / pool.total(steps * known)] if label == _MODE else []),
    ]


def _events(label: str, states: tuple[int, ...], stems: tuple[str, str, str], events: str) -> Group:
    """Return the summaries of one kind of event, whose name has three `stems` in the database."""
    singular, between, plural = stems
    signed = len(states) > 1
    sign = " (negative if ventral)" if signed else ""
    means = partial(_mean_entries, both_signs=signed, signed=signed)
    entries = list(means(f"{singular}_time", SECONDS, f"duration of {events}{sign}"))
    if label == _MODE:
        entries += means(f"{singular}_distance", LENGTH, f"distance covered in {events}{sign}")
    entries += [
        *means(f"inter_{between}_time", SECONDS, f"time between {events}{sign}"),
        *means(f"inter_{between}_distance", LENGTH, f"distance covered between {events}{sign}"),
        Summary(f"{PREFIX}{plural}_frequency", FREQUENCY, f"rate at which {events} begin"),
        Summary(f"{PREFIX}{plural}_time_ratio", NUMBER, f"fraction of the time spent in {events}"),
    ]
    if label == _MODE:
        meaning = f"fraction of the distance covered in {events}"
        entries.append(Summary(f"{PREFIX}{plural}_distance_ratio", NUMBER, meaning))
    return Group(partial(_event_values, label=label, states=states), (label, _SPEED), entries)


def yemini_groups() -> Iterator[Group]:
    """Yield what computes the 702 measures."""
    yield from (_by_state(QUANTITIES[name]) for name in _ALSO_IN_TIERPSY)
    yield from (_by_state(each) for each in YEMINI.values() if Form.STATE_MEANS in each.forms)
    for part in DWELLING_PARTS:
        meaning = f"mean time that {part_in_words(part)} spends in a cell one body width across"
        needs = f"{PREFIX}{part}_cells", f"{PREFIX}{part}_dwelling"
        entry = Summary(f"{PREFIX}{part}_dwelling_mean", SECONDS, meaning)
        yield Group(partial(_dwelling, part=part), needs, [entry])
    yield _events(f"{PREFIX}coil", (1,), ("coil", "coil", "coils"), "coils")
    for kind in ("omega", "upsilon"):
        stems = f"{kind}_turn", kind, f"{kind}_turns"
        yield _events(f"{PREFIX}{kind}_turn", (1, -1), stems, f"{kind} turns")
    for state, value in _STATES.items():
        stems = state, state, f"{state}_motion"
        yield _events(_MODE, (value,), stems, f"{state} bouts")
