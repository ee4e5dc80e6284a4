"""How well the wells and the lawn are found in simulated pictures.

Run ``python -m benchmarks.wells [FIRST_SEED [COUNT]] [--hard]``. Seeds below 3000 served for
development.
"""

import argparse
from collections import Counter
from dataclasses import dataclass, replace

import cv2
import numpy as np

from undula.model.plates import well_name
from undula.model.tracking import Region
from undula.posture.angles import as_points
from undula.simulate import WILD_TYPE, random_rig, simulate
from undula.tracking.plate.arenas import count_arenas, find_enclosures
from undula.tracking.plate.lawn import find_lawn
from undula.tracking.plate.wells import find_wells, well_of

FORMATS = [(1, 2), (2, 2), (2, 3), (3, 4), (4, 4), (4, 6), (6, 8), (8, 12), (16, 24)]


@dataclass(frozen=True)
class Case:
    """Sampled frames and the truth about them."""

    images: list[np.ndarray]
    worm_length_px: float
    wells: list[Region]
    lawn: np.ndarray | None
    polarity: str = "dark"
    paths: tuple[np.ndarray, ...] = ()


def filmed(recording, frames=3):
    truth = recording.truth
    images, polarity = recording.sample(frames), recording.rig.polarity
    paths = tuple(track.centroid for track in truth.tracks)
    return Case(images, recording.worm_length_px, truth.wells, truth.lawn, polarity, paths)


def turned(case, degrees, zoom=1.0, shift=(0, 0)):
    """Return the case as a camera that is turned, nearer and off centre would see it."""
    height, width = case.images[0].shape
    move = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, zoom)
    move[:, 2] += shift
    edge = {"borderMode": cv2.BORDER_REPLICATE}
    return Case(
        [cv2.warpAffine(image, move, (width, height), **edge) for image in case.images],
        case.worm_length_px * zoom,
        [Region(well.name, well.outline @ move[:, :2].T + move[:, 2]) for well in case.wells],
        None if case.lawn is None else case.lawn @ move[:, :2].T + move[:, 2],
        case.polarity,
    )


def _rig(seed, length_px, **changes):
    """Return the light, noise and litter of a random rig, with a still camera."""
    rig = random_rig(seed, worms=0).rig
    scale = WILD_TYPE.length_um / length_px
    plain = {"camera": "fixed", "border": 0, "lawn": 0, "wells": (1, 1), "fps": 0.5}
    return replace(rig, um_per_px=scale, blur_px=min(rig.blur_px, 1.2), **plain | changes)


def multiwell(seed):
    """Draw a plate of 2 to 384 wells. Half are turned, and a third are cut by the frame."""
    random = np.random.default_rng([seed, 1])
    rows, columns = FORMATS[seed % len(FORMATS)]
    pitch = random.uniform(700, 1100) / max(columns, 3)
    square, frames = random.random() < 0.5, random.choice((1, 3))
    tiled = square and random.random() < 0.5
    rig = _rig(
        seed,
        np.clip(pitch / random.uniform(3.5, 9), 10, 60),
        size_px=(int(pitch * columns), int(pitch * rows * (1 if tiled else 1.1))),
        arena="square" if square else "round",
        wells=(rows, columns),
        well_width=random.uniform(0.9, 0.97) if tiled else random.uniform(0.68, 0.92),
        well_corner=random.uniform(0.02, 0.15 if tiled else 0.5),
    )
    worms = min(int(rows * columns * random.uniform(0.5, 3)), 60)
    case = filmed(simulate(rig=rig, worms=worms, duration_s=6, seed=seed), frames)
    degrees = random.uniform(-6, 6) * (random.random() < 0.5)
    if random.random() < 1 / 3 and rows > 2:
        return turned(case, degrees, random.uniform(1.1, 1.4), random.uniform(-0.2, 0.2, 2) * pitch)
    if degrees:
        # A margin gives the corners of the plate room to turn.
        margin = int(0.06 * rig.size_px[0])
        level = int(np.median(case.images[0][0]))
        case = replace(
            case,
            images=[np.pad(image, margin, constant_values=level) for image in case.images],
            wells=[Region(well.name, well.outline + margin) for well in case.wells],
        )
    return turned(case, degrees)


def with_bright_rims(seed):
    """Draw 6 to 384 wells whose rims glow: thin or thick, smooth or grainy, and unevenly lit."""
    random = np.random.default_rng([seed, 3])
    rows, columns = FORMATS[2:][seed % len(FORMATS[2:])]
    pitch = random.uniform(800, 1400) / columns
    size = int(pitch * (columns + random.uniform(0, 1))), int(pitch * (rows + random.uniform(0, 1)))
    polarity = str(random.choice(("dark", "bright")))
    length = np.clip(pitch / random.uniform(3.5, 9), 10, 60)
    rig = _rig(seed, length, size_px=size, arena="frame", polarity=polarity, bits=8)
    case = filmed(simulate(rig=rig, worms=min(rows * columns, 30), duration_s=6, seed=seed))

    inner = pitch / 2 * random.uniform(0.62, 0.9)
    thickness = max(random.uniform(0.15, 1) * (pitch / 2 - inner), 1.5)
    power = random.choice((2, 2, 6))  # a circle, or a square with round corners
    origin = (np.array(size) - pitch * np.array([columns - 1, rows - 1])) / 2
    y, x = np.indices(size[::-1], np.float32) - origin[::-1, None, None].astype(np.float32)
    x -= pitch * np.round(x / pitch).clip(0, columns - 1)
    y -= pitch * np.round(y / pitch).clip(0, rows - 1)
    outside = (abs(x) ** power + abs(y) ** power) ** (1 / power) - inner
    rim = np.clip(np.minimum(outside, thickness - outside) + 0.5, 0, 1)
    side = np.cos(np.arctan2(y, x) - random.uniform(0, 2 * np.pi))
    rim *= 1 - random.uniform(0, 0.7) * (1 + side) / 2
    rim *= 1 + random.uniform(0, 0.3) * random.standard_normal(rim.shape)
    glow = random.uniform(0.5, 1.5) * (0.5 * np.median(case.images[0]) + 40) * rim
    glow = cv2.GaussianBlur(glow, (0, 0), random.uniform(0.5, 0.5 + 0.01 * pitch))
    # The light is turned down, so that the rims of a bright field are not lost in white.
    images = [np.clip(0.7 * image + glow, 0, 255).astype(np.uint8) for image in case.images]

    rays = np.exp(2j * np.pi * np.arange(64) / 64)
    edge = as_points(inner * rays / np.linalg.norm(as_points(rays), power, axis=1))
    wells = [
        Region(well_name(row, column), edge + origin + pitch * np.array([column, row]))
        for row, column in np.ndindex(rows, columns)
    ]
    return Case(images, case.worm_length_px, wells, None, polarity)


def troughs(seed):
    """Draw 2 to 384 oblong arenas, which form no square lattice, with a worm in each in view."""
    case, stretch = multiwell(seed), np.random.default_rng([seed, 4]).uniform(1.3, 2.2)
    wells = [Region(well.name, well.outline * (stretch, 1)) for well in case.wells]
    images = [cv2.resize(image, None, fx=stretch, fy=1) for image in case.images]
    centres = [well.outline.mean(axis=0, keepdims=True) for well in wells]
    paths = tuple(each for each in centres if (abs(each / images[0].shape[::-1] - 0.5) < 0.5).all())
    return replace(case, images=images, wells=wells, paths=paths)


def is_warned_of(case):
    """Return whether the worms seem to be in several arenas."""
    enclosures = find_enclosures(case.images, worm_length_px=case.worm_length_px)
    return count_arenas(case.paths, enclosures) > 1


def fed(seed):
    """Draw a plate with a lawn of 8 to 30 % of a worm's contrast, with or without a rim."""
    random = np.random.default_rng([seed, 2])
    rig = _rig(
        seed,
        random.uniform(25, 90),
        size_px=(int(random.uniform(600, 900)), 600),
        arena=str(random.choice(("frame", "frame", "round", "square"))),
        lawn=np.exp(random.uniform(np.log(0.08), np.log(0.3))),
    )
    return filmed(simulate(rig=rig, worms=int(random.integers(1, 9)), duration_s=6, seed=seed))


def outline_error(found, true):
    """Return the mean distance, in pixels, from the corners of one outline to another outline."""
    polygon = true.astype(np.float32)
    return np.mean([abs(cv2.pointPolygonTest(polygon, at, True)) for at in found.tolist()])


def well_errors(found, case):
    """Return each outline's error in well widths, or None if the grid is not the true one.

    Every well whose centre is in view must be found, every well found must be a true one, and
    names must be the true ones but for whole rows and columns that are out of view.
    """
    true = {well.name: well.outline for well in case.wells}
    names = [well_of(well.outline.mean(axis=0)[None], case.wells) for well in found]
    size = case.images[0].shape[::-1]
    due = {name for name, edge in true.items() if (abs(edge.mean(axis=0) / size - 0.5) < 0.5).all()}
    if None in names or len(set(names)) < len(names) or due - set(names):
        return None
    pairs = list(zip(found, names, strict=True))
    shifts = {(ord(w.name[0]) - ord(name[0]), int(w.name[1:]) - int(name[1:])) for w, name in pairs}
    if len(shifts) > 1:
        return None
    width = np.ptp(case.wells[0].outline, axis=0).mean()
    return [outline_error(well.outline[::4], true[name]) / width for well, name in pairs]


def lawn_error(found, case):
    """Return the outline's error as a share of the lawn's diameter."""
    return outline_error(found, case.lawn) / np.ptp(case.lawn, axis=0).mean()


def _report(what, errors, wrong, missed, unit):
    print(f"{what}: {len(errors)} right, {len(wrong)} wrong {wrong}, {len(missed)} missed {missed}")
    median, high = 100 * np.percentile(errors, (50, 95))
    print(f"  outline error: median {median:.2f} %, 95th percentile {high:.2f} % of {unit}")


def report_hard_cases(seeds):
    rims, oblong, alarms = Counter(), Counter(), []
    for seed in seeds:
        case = with_bright_rims(seed)
        found = find_wells(case.images, worm_length_px=case.worm_length_px)
        if errors := found and well_errors(found, case):
            rims["right" if max(errors) < 0.1 else "right grid, outlines off"] += 1
        else:
            rims["wrong" if found else "missed"] += 1
        case = troughs(seed)
        if found := find_wells(case.images, worm_length_px=case.worm_length_px):
            oblong["found" if well_errors(found, case) else f"wrong grid (seed {seed})"] += 1
        else:
            oblong["warned of" if is_warned_of(case) else f"pooled silently (seed {seed})"] += 1
        singles = [fed(seed), filmed(random_rig(seed, duration_s=0.3), 1)]
        alarms += [is_warned_of(each) for each in singles if not each.wells]
    print(f"plates with bright rims: {dict(rims)}")
    print(f"oblong arenas: {dict(oblong)}")
    print(f"several arenas seen in {sum(alarms)} of {len(alarms)} pictures of one")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_seed", type=int, nargs="?", default=3000)
    parser.add_argument("count", type=int, nargs="?", default=360)
    parser.add_argument("--hard", action="store_true", help="bright rims, and irregular arenas")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.count)
    if options.hard:
        report_hard_cases(seeds)
        return
    wells, lawns = ([], [], []), ([], [], [])
    false = {"wells": [], "lawn": []}
    chances = dict.fromkeys(false, 0)
    for seed in seeds:
        for draw in (multiwell, fed, lambda seed: filmed(random_rig(seed, duration_s=0.3), 1)):
            case = draw(seed)
            # Half the time nothing is known of the worms, as when none was found.
            length, polarity = (case.worm_length_px, case.polarity) if seed % 2 else (None, None)
            found = find_wells(case.images, worm_length_px=length)
            lawn = find_lawn(case.images, worm_length_px=length, polarity=polarity)
            if draw is multiwell:
                errors = found and well_errors(found, case)
                right = errors and max(errors) < 0.1
                wells[0 if right else 1 if found else 2].append(np.mean(errors) if right else seed)
            if draw is fed:
                right = lawn is not None and (error := lawn_error(lawn, case)) < 0.03
                lawns[0 if right else 2 if lawn is None else 1].append(error if right else seed)
            for kind, absent, seen in (
                ("wells", not case.wells, bool(found)),
                ("lawn", case.lawn is None, lawn is not None),
            ):
                chances[kind] += absent
                false[kind] += [seed] * (absent and seen)
    _report("plates of wells", *wells, "a well's width")
    _report("lawns", *lawns, "the diameter")
    for kind, alarms in false.items():
        print(f"{kind} found in {len(alarms)} of {chances[kind]} pictures with none {alarms}")


if __name__ == "__main__":
    main()
