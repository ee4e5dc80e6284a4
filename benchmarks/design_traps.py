"""Tables as labs really keep them, under names and layouts that are drawn at random.

Each function takes a random generator and an `effect`, and returns a table of strains 0 and 1.
Strain 1 differs in a tenth of the features, by `effect` standard deviations of a true replicate.
"""

import string

import numpy as np
import pandas as pd

FEATURES = 100
BATCH_NAMES = ("batch", "replicate", "experiment", "trial", "bio_rep", "source_file")
CONDITION_NAMES = ("timepoint", "phase", "time_min", "bluelight", "session")


def noise(random, count):
    """Return (count, features) of unit variance, in correlated tens, as real features are."""
    common = random.normal(size=(count, FEATURES // 10)).repeat(10, axis=1)
    return 0.6 * common + 0.8 * random.normal(size=(count, FEATURES))


def name_among(random, usual):
    """Return a usual name, or a third of the time one that means nothing."""
    made_up = "".join(random.choice(list("bcdfgjkqvwxz"), 6))
    return made_up if random.random() < 1 / 3 else str(random.choice(usual))


def spelled(random, numbers):
    """Return numbers from 0 as numbers from 1, as letters, or as the names of files."""
    letters = np.array([a + b for a in ("", "A") for b in string.ascii_uppercase])
    return (numbers + 1, letters[numbers], [f"x{n}.csv" for n in numbers])[random.integers(3)]


def layout(**sizes):
    """Return every combination of the two strains and of these numbered factors."""
    levels = {"strain": range(2)} | {name: range(size) for name, size in sizes.items()}
    return pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)


def offsets(random, labels, *columns):
    """Return an effect that the rows of each combination of these columns share."""
    code = labels.groupby([*columns]).ngroup().to_numpy()
    return noise(random, code.max() + 1)[code]


def table(random, labels, values, shift, *, shuffles=True):
    """Return labels and values as one table, with strain 1 shifted, perhaps in a random order."""
    values[labels["strain"] == 1, ::10] += shift
    whole = labels.join(pd.DataFrame(values).add_prefix("f"))
    return whole.sample(frac=1, random_state=random) if shuffles and random.integers(2) else whole


def nested_unit(random, effect, *, anew=False, shuffles=True):
    units, rows, unit_sd = random.integers(3, 9), random.integers(4, 13), random.uniform(0.4, 1.5)
    labels = layout(unit=units, row=rows)
    values = noise(random, len(labels)) + unit_sd * offsets(random, labels, "strain", "unit")
    numbers = (labels["unit"] + (not anew) * units * labels["strain"]).to_numpy()
    labels = labels[["strain"]].assign(
        **{name_among(random, BATCH_NAMES): spelled(random, numbers)}
    )
    shift = effect * np.sqrt(unit_sd**2 + 1 / rows)
    return table(random, labels, values, shift, shuffles=shuffles)


def renumbered_unit(random, effect):
    return nested_unit(random, effect, anew=True)


def shared_batches(random, effect):
    batches = random.integers(2, 5)
    cells = layout(batch=batches)
    labels = cells.loc[cells.index.repeat(random.integers(2, 9, len(cells)))].reset_index(drop=True)
    values = noise(random, len(labels)) + 2 * offsets(random, labels, "batch")
    numbers = labels.pop("batch").to_numpy()
    labels[name_among(random, BATCH_NAMES)] = spelled(random, numbers)
    return table(random, labels, values, effect)


def batch_for_each_strain(random, effect):
    labels = layout(row=random.integers(4, 13))[["strain"]]
    values = noise(random, len(labels)) + offsets(random, labels, "strain")
    labels[name_among(random, BATCH_NAMES)] = spelled(random, labels["strain"].to_numpy())
    return table(random, labels, values, effect)


def refilmed_plates(random, effect):
    plates, days = random.integers(4, 9), random.integers(2, 5)
    labels = layout(plate=plates, day=days)
    values = noise(random, len(labels)) + offsets(random, labels, "strain", "plate")
    values += offsets(random, labels, "day")
    labels["plate"] += random.integers(2) * plates * labels["strain"]
    return table(random, labels, values, effect * np.sqrt(1 + 1 / days))


def refilmed_wells(random, effect):
    wells, days = random.integers(3, 7), random.integers(2, 5)
    labels = layout(plate=random.integers(1, 3), well=wells, day=days)
    labels["well"] = [f"A{number + 1}" for number in labels["well"] + wells * labels["strain"]]
    values = noise(random, len(labels)) + offsets(random, labels, "plate", "well")
    values += offsets(random, labels, "plate", "day")
    return table(random, labels, values, effect * np.sqrt(1 + 1 / days))


def duplicated_rows(random, effect):
    labels = layout(row=random.integers(4, 13))[["strain"]]
    once = table(random, labels, noise(random, len(labels)), effect)
    repeated = once.iloc[np.arange(len(once)).repeat(random.integers(1, 5, len(once)))]
    names = [f"video{number}.avi" for number in range(len(repeated))]
    return repeated.assign(file=names) if random.integers(2) else repeated


def label_on_first_row(random, effect):
    found = nested_unit(random, effect, anew=bool(random.integers(2)), shuffles=False)
    name = found.columns[1]
    found[name] = found[name].where(found[name] != found[name].shift())
    return found


def worms_numbered_in_each_video(random, effect):
    worms = random.integers(4, 11)
    labels = layout(video=random.integers(4, 9), worm_id=worms)
    labels["video"] = [f"v{n}.avi" for n in labels.groupby(["strain", "video"]).ngroup()]
    values = noise(random, len(labels)) + offsets(random, labels, "video")
    return table(random, labels, values, effect * np.sqrt(1 + 1 / worms))


def wells_under_cameras(random, effect):
    labels = layout(camera=random.integers(2, 5), well=random.integers(2, 5))
    labels["well"] = [
        f"A{n}" for n in 2 * labels["well"] + (labels["strain"] + labels["camera"]) % 2
    ]
    values = noise(random, len(labels)) + offsets(random, labels, "camera")
    labels = labels.assign(plate="P1", file=[f"v{n}.mp4" for n in labels["camera"]])
    name = name_among(random, ("camera", "camera_serial", "channel"))
    labels[name] = spelled(random, labels.pop("camera").to_numpy())
    return table(random, labels, values, effect)


def time_points(random, effect):
    plates = random.integers(4, 9)
    labels = layout(plate=plates, time=random.integers(2, 5))
    values = noise(random, len(labels)) + offsets(random, labels, "strain", "plate")
    values += 2 * offsets(random, labels, "time")
    labels["plate"] += random.integers(2) * plates * labels["strain"]
    labels[name_among(random, CONDITION_NAMES)] = spelled(random, labels.pop("time").to_numpy())
    return table(random, labels, values, effect * np.sqrt(2))


def unequal_filming(random, effect):
    """Strain 1 is filmed otherwise, which biases the features that are known to suffer from it."""
    column, settings, biased = [
        ("um_per_px", (12, 24), ["area_50th", "width_midbody_90th"]),
        ("Frame rate (fps)", (25, 5), ["d_speed_IQR", "bend_frequency_50th"]),
        ("duration_s", (300, 100), ["path_coverage_body", "length_IQR"]),
        ("found_fraction", (0.95, 0.6), ["speed_50th", "length_50th"]),
    ][random.integers(4)]
    others = [name for name in ("speed_50th", "length_50th", "area_50th") if name not in biased]
    labels = layout(row=random.integers(4, 13))[["strain"]]
    labels[column] = np.take(settings, labels["strain"])
    values = noise(random, len(labels))
    values[labels["strain"] == 1, 1:3] += 5
    names = {f"f{place}": name for place, name in enumerate([*biased, *others], 1)}
    return table(random, labels, values, effect).rename(columns=names)


def unequal_spread(random, effect, *, sizes=None):
    sizes = sizes or (random.choice([6, 12, 30, 60]), random.integers(3, 9))
    labels = pd.DataFrame({"strain": np.repeat([0, 1], sizes)})
    values = noise(random, len(labels))
    values[labels["strain"] == 1] *= 3
    return table(random, labels, values, 3 * effect)


TRAPS = {
    "a unit under any name": nested_unit,
    "the same, numbered anew in each strain": renumbered_unit,
    "unbalanced batches under any name": shared_batches,
    "one batch for each strain": batch_for_each_strain,
    "plates filmed on several days": refilmed_plates,
    "wells filmed on several days": refilmed_wells,
    "duplicated rows": duplicated_rows,
    "a label on the first row of its block": label_on_first_row,
    "worms numbered in each video": worms_numbered_in_each_video,
    "wells of one name under several cameras": wells_under_cameras,
    "time points under any name": time_points,
    "unequal filming": unequal_filming,
    "thrice the spread, 6 against 60": lambda *given: unequal_spread(*given, sizes=(60, 6)),
    "the same, 3 to 8 against 6 to 60": unequal_spread,
}
UNTESTABLE = ("one batch for each strain", "unequal filming")
"""The traps in which a planted effect must not be found either."""
