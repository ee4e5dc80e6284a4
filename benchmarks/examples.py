"""Whether three clicks recover a kind of worm that the detector misses.

Run ``python -m benchmarks.examples [RIGS]``. Each kind has that many simulated rigs, on which the
detector misses at least half of that kind. A click lies anywhere along a missed worm, from its
midline to 3 px outside its body.
"""

import math
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, count, islice

import numpy as np

from benchmarks.accuracy_real import show
from undula.model.examples import Example
from undula.model.track import Flag
from undula.model.tracking import Overrides, Tracking
from undula.posture.angles import as_complex
from undula.posture.polyline import lengths
from undula.simulate import Simulation
from undula.simulate.hard_scenes import hard_optics
from undula.simulate.motion import Role
from undula.simulate.scenarios import Sampler, random_crawler, random_optics
from undula.tracking import prepare, track_frames
from undula.tracking.classification import Evidence, default_classifier
from undula.tracking.detection.calibration import SAMPLES, Setup
from undula.tracking.detection.segmentation import NO_BACKGROUND
from undula.tracking.detection.size_search import Samples
from undula.tracking.examples.describing import describe_worm
from undula.tracking.examples.kinds import kinds_of
from undula.tracking.examples.merging import body_points
from undula.tracking.examples.rejecting import are_rejected, describe_track
from undula.tracking.pipeline import Prepared

KINDS = ("rejected", "faint", "small", "large", "polarity", "background", "none found")
# The method was developed on seeds below 100.
FIRST_SEED, RIGS, FRAMES, FPS, CLICKS = 7000, 8, 30, 4.0, 3
BACKGROUNDS = (
    {"ripples": 0.7, "lawn": 0.2, "tracks": 0.3},
    {"pillars": 0.9},
    {"tracks": 0.8, "track_depth": 1.0, "track_width": 0.7, "old_tracks": 100},
)


class Plate(Simulation):
    """A simulation whose last worms are the `wanted` ones, with `gain` times the contrast."""

    wanted, gain = 0, 1.0

    @cached_property
    def _skins(self) -> list[np.ndarray]:
        skins, first = super()._skins, len(self.roles) - self.wanted
        return [skin * (self.gain if row >= first else 1) for row, skin in enumerate(skins)]

    @cached_property
    def _images(self) -> list[np.ndarray]:
        return [Simulation.render(self, index) for index in range(self.expected_count)]

    def render(self, index: int) -> np.ndarray:
        return self._images[index]


@dataclass
class Case:
    """A plate, and the arguments of `track_frames` with which its wanted worms are missed."""

    plate: Plate
    arguments: dict

    def track(self, examples=()) -> Tracking:
        return track_frames(self.plate, examples=examples, **self.arguments)


def rejecting_stout_worms(evidence: Evidence) -> np.ndarray:
    odds = default_classifier(evidence)
    return np.where(evidence.measures["slenderness"] > math.log(9), odds, np.minimum(odds, -4))


def case_of(kind: str, seed: int, *, plate_number: int = 0) -> Case:
    """Draw a rig and a plate on it. The plates of one rig differ in their worms and debris."""
    draw = Sampler(seed, 40 + KINDS.index(kind))
    usual = replace(random_crawler(draw), variation=0.08)
    length_um = 500 if kind == "large" else usual.length_um
    usual = replace(usual, length_um=length_um, width_um=length_um * draw.uniform(0.06, 0.08))
    length_px, across, others, wanted, gain = draw.log_uniform(40, 80), 6.0, 3, 5, 1.0
    length = width = 1.0
    if kind == "rejected":
        length, width = 0.75, 1.45
    elif kind == "small":
        length_px, across, others = draw.uniform(120, 160), 3.5, 2
        length = width = draw.uniform(0.19, 0.26)
    elif kind == "large":
        length_px, across, others, wanted = draw.uniform(26, 34), 18.0, 8, 4
        length = width = draw.uniform(3.5, 5)
    elif kind in ("background", "none found"):
        others, wanted = 0, 6
    odd = replace(usual, length_um=usual.length_um * length, width_um=usual.width_um * width)
    side = 2 * round(across * length_px / 2)
    optics = hard_optics if kind == "none found" else random_optics
    rig = replace(optics(draw, usual, length_px, (side, side)), fps=FPS)
    if kind in ("faint", "polarity", "small"):
        gain = {"faint": draw.uniform(0.1, 0.17), "polarity": -0.45, "small": 0.6}[kind]
        # The wanted worms must remain as visible to a person as those of other rigs.
        marks = {name: getattr(rig, name) * abs(gain) for name in ("noise", "agar_texture")}
        rig = replace(rig, **marks, tracks=rig.tracks * abs(gain), jpeg_quality=None)
    if kind == "polarity":
        rig = replace(rig, background=0.5, contrast=min(rig.contrast, 0.4))

    def plate_on(rig) -> Plate:
        roles = [Role(strain=usual)] * others + [Role(strain=odd)] * wanted
        plate = Plate(roles, rig, duration_s=FRAMES / FPS, seed=seed + 10**6 * plate_number)
        plate.wanted, plate.gain, plate.worm_length_px = wanted, gain, length_px
        return plate

    # Calibration sees the usual worms alone, a clean plate, or nothing.
    plate = plate_on(replace(rig, **BACKGROUNDS[seed % 3]) if kind == "background" else rig)
    if kind == "none found":
        return Case(plate, {"prepared": Prepared(Setup(None, 0), [], None, [], side**2)})
    if kind == "background":
        return Case(plate, {"prepared": prepare(plate_on(rig), Overrides())})
    overrides = Overrides(polarity=rig.polarity, worm_length_px=length_px)
    arguments = {"classifier": rejecting_stout_worms} if kind == "rejected" else {}
    return Case(plate, {"prepared": prepare(plate, overrides), **arguments})


def is_found(plate: Plate, tracking: Tracking) -> tuple[np.ndarray, np.ndarray, int]:
    """Return (worms, frames) which have a track and which a right midline, and the false tracks.

    A track's row belongs to a worm if their centroids are within 0.2 lengths. A midline is right
    if it also has the worm's length to within 25 %. A track is false if most of its rows are
    farther than 0.3 lengths from every worm's body.
    """
    true = np.array([track.midline for track in plate.truth.tracks])
    centres = as_complex(np.array([track.centroid for track in plate.truth.tracks]))
    size = lengths(true)
    found, right, false = np.zeros(size.shape, bool), np.zeros(size.shape, bool), 0
    for track in tracking.tracks:
        own, sizes = as_complex(track.centroid), size[:, track.frame]
        is_near = abs(centres[:, track.frame] - own) < 0.2 * sizes
        found[:, track.frame] |= is_near
        right[:, track.frame] |= is_near & (abs(lengths(track.midline) / sizes - 1) < 0.25)
        gaps = abs(as_complex(true[:, track.frame]) - own[:, None]).min(axis=2) / sizes
        false += np.mean(gaps.min(axis=0)[np.isfinite(own)] > 0.3) > 0.5
    return found, right, int(false)


def is_clear(plate: Plate) -> np.ndarray:
    """Return (worms, frames) which are wholly in view, and touch no other."""
    hidden = Flag.AT_EDGE | Flag.TOUCHING
    return np.array([track.flags & hidden == 0 for track in plate.truth.tracks])


def clicks(plate: Plate, tracking: Tracking, seed: int) -> list[Example]:
    """Point at three different wanted worms, each in a frame in which it has no midline."""
    random, examples = np.random.default_rng([seed, 50]), []
    missed = is_clear(plate) & ~is_found(plate, tracking)[1]
    missed[: -plate.wanted] = False
    for worm in random.permutation(np.flatnonzero(missed.any(axis=1)))[:CLICKS]:
        track = plate.truth.tracks[worm]
        frame, point = int(random.choice(np.flatnonzero(missed[worm]))), random.integers(4, 45)
        line = as_complex(track.midline[frame])
        across = 1j * (line[point + 1] - line[point - 1])
        offset = random.uniform(-1, 1) * (track.width[frame, point] / 2 + 3)
        position = line[point] + offset * across / abs(across)
        examples.append(Example(frame, float(position.real), float(position.imag)))
    return examples


def learnt(plate: Plate, examples: list[Example]) -> tuple[list[Example], float]:
    """Describe the examples as the viewer does, and time the first result in seconds of CPU."""
    started, seconds, described = time.process_time(), math.nan, []
    samples = Samples(plate.sample(SAMPLES))
    for example in examples:
        image = plate.render(example.frame)
        if sighting := describe_worm(image, (example.x_px, example.y_px), samples):
            described.append(Example(example.frame, *sighting.position, True, sighting.appearance))
        if len(described) == 1 and sighting:
            kinds_of(described)[0].midlines_in(image, samples)
            seconds = time.process_time() - started
    return described, seconds


def counts(plate: Plate, before: Tracking, after: Tracking) -> Counter:
    """Count the worm-frames and the false tracks, without and with the examples."""
    clear = is_clear(plate)
    wanted = clear & (np.arange(len(clear)) >= len(clear) - plate.wanted)[:, None]
    (was, was_right, was_false), (now, right, false) = (is_found(plate, t) for t in (before, after))
    masks = {
        "wanted": wanted,
        "before": wanted & was,
        "after": wanted & now,
        "midline before": wanted & was_right,
        "midline after": wanted & right,
        "found": clear & was,
        "lost": clear & was & ~now,
    }
    sums = {name: int(mask.sum()) for name, mask in masks.items()}
    return Counter(sums | {"false before": was_false, "false after": false})


def summary(total: Counter) -> dict[str, float]:
    fractions = ("before", "after", "midline before", "midline after")
    missed = total["wanted"] - total["before"]
    return {name: total[name] / total["wanted"] for name in fractions} | {
        "of the missed": (total["after"] - total["before"]) / max(missed, 1),
        "of the found, lost": total["lost"] / max(total["found"], 1),
        "false tracks before": total["false before"],
        "false tracks after": total["false after"],
    }


def missing(kind: str, first_seed: int) -> Iterator[tuple[int, Case, Tracking]]:
    """Yield the seeds, with their cases and tracks, in which most wanted worms lack a midline."""
    for seed in count(first_seed):
        case = case_of(kind, seed)
        own = counts(case.plate, tracking := case.track(), tracking)
        if own["midline before"] < 0.5 * own["wanted"]:
            yield seed, case, tracking


def recovery(kind: str, rigs: int, first_seed: int) -> None:
    own, carried, seconds, refused, accepted = Counter(), Counter(), [], 0, 0
    for seed, case, before in islice(missing(kind, first_seed), rigs):
        pointed = clicks(case.plate, before, seed)
        examples, first_s = learnt(case.plate, pointed)
        own += counts(case.plate, before, case.track(examples))
        other = case_of(kind, seed, plate_number=1)
        given = [replace(each, frame=None) for each in examples]
        carried += counts(other.plate, after := other.track(given), after)
        seconds.append(first_s)
        refused += len(pointed) - len(examples)
        accepted += len(learnt(case.plate, [click_on_agar(case.plate, seed)])[0])
    clicked = {"clicks refused": refused, "clicks beside worms accepted": accepted}
    show(kind, summary(own) | clicked | {"slowest first result, s": np.nanmax(seconds)})
    names = ("after", "midline after", "false tracks after")
    show("  other plate", {name: summary(carried)[name] for name in names})


def click_on_agar(plate: Plate, seed: int) -> Example:
    """Point anywhere that is well clear of the worms. Debris or a trail may lie there."""
    random = np.random.default_rng([seed, 51])
    points = as_complex(np.array([track.midline[0] for track in plate.truth.tracks]))
    margins = np.array([2 * track.width.max() + 10 for track in plate.truth.tracks])
    positions = as_complex(random.uniform(0, plate.rig.size_px[0] - 1, (200, 2)))
    free = positions[(abs(points[..., None] - positions).min(axis=1) > margins[:, None]).all(0)]
    return Example(0, float(free[0].real), float(free[0].imag))


def removal(rigs: int, first_seed: int) -> None:
    """Mark up to three false tracks as no worms, where the classifier lets fibres through."""
    total = Counter()
    for seed in range(first_seed, first_seed + rigs):
        draw = Sampler(seed, 39)
        crawler, length_px = random_crawler(draw), draw.log_uniform(40, 80)
        rig = random_optics(draw, crawler, length_px, (2 * round(3.5 * length_px),) * 2)
        rig = replace(rig, fps=FPS, fibres=6, lint=3)
        strains = [crawler, crawler, replace(crawler, gait="paralysed", amplitude_rad=0.5)]
        roles = [Role(strain=strain) for strain in 2 * strains]
        plate = Plate(roles, rig, duration_s=FRAMES / FPS, seed=seed)
        setup = (prepared := prepare(plate, Overrides())).setup
        prepared = prepared._replace(setup=replace(setup, static=NO_BACKGROUND))
        lenient = {"classifier": lambda evidence: default_classifier(evidence) + 6}
        case = Case(plate, {"prepared": prepared, **lenient})
        before, examples = case.track(), []
        after = before
        for _ in range(CLICKS):
            false = [t for t in after.tracks if is_found(plate, replace(after, tracks=[t]))[2]]
            if false:
                track = max(false, key=len)
                points = body_points(track, np.array([0]))[0]
                position = points[len(points) // 2].tolist()
                examples.append(
                    Example(int(track.frame[0]), *position, False, describe_track(track))
                )
                kept = compress(before.tracks, ~are_rejected(before.tracks, examples))
                after = replace(before, tracks=list(kept))
        total += counts(plate, before, after) + Counter(clicks=len(examples))
    names = ("clicks", "false before", "false after", "found", "lost")
    show("no worm", {name: total[name] for name in names})


def main(rigs: int = RIGS, first_seed: int = FIRST_SEED) -> None:
    for kind in KINDS:
        recovery(kind, rigs, first_seed)
    removal(rigs, first_seed)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
