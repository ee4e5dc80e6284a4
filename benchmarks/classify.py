"""Accuracy and speed of `undula classify`, beside scikit-learn.

python -m benchmarks.classify [accuracy] [chance] [speed] [--full]

Everything runs on one thread. `--full` adds more tables and peers, and the paper's size.
"""

import argparse
import time
import warnings

from undula.study.execution.process import tune_process

tune_process()

import numpy as np  # noqa: E402

from benchmarks.class_tables import FAMILIES, general_tables, simulate, worm_tables  # noqa: E402
from benchmarks.clips import DATA  # noqa: E402
from undula.stats.classifiers.elimination import eliminate, random_splits, sizes_from  # noqa: E402
from undula.stats.classifiers.folds import make_folds  # noqa: E402
from undula.stats.classifiers.validation import cross_validate  # noqa: E402
from undula.stats.cleaning import fit_cleaning  # noqa: E402

# The default classifier was chosen on tables of smaller seeds.
FIRST_SEED = 100


def peers(full):
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import RidgeClassifierCV
    from sklearn.svm import SVC

    chosen = {"ridge": RidgeClassifierCV(alphas=np.logspace(-1, 4, 11)), "SVM": SVC(C=10)}
    return chosen | ({"forest": RandomForestClassifier(random_state=0)} if full else {})


def peer_accuracy(model, values, truth, folds):
    right = 0
    for fold in np.unique(folds):
        held = folds == fold
        cleaning = fit_cleaning(values[~held], max_missing=0.5)
        model.fit(cleaning.apply(values[~held]), truth[~held])
        right += np.sum(model.predict(cleaning.apply(values[held])) == truth[held])
    return right / len(truth)


def real_tables(data):
    return general_tables() | (worm_tables(data) if data.exists() else {})


def accuracy(data, full):
    """Print five-fold accuracy in per cent, over several tables or splits."""
    seeds = range(FIRST_SEED, FIRST_SEED + (5 if full else 2))
    tables = {name: [simulate(s, **family) for s in seeds] for name, family in FAMILIES.items()}
    tables |= {name: [table] * len(seeds) for name, table in real_tables(data).items()}
    others = peers(full)
    print(f"{'':26}" + "".join(f"{name:>10}" for name in ("default", "logistic", *others)))
    means = []
    for name, cases in tables.items():
        scores = []
        for seed, (values, truth) in zip(seeds, cases, strict=True):
            folds = make_folds(truth, seed=seed)
            ours = [
                cross_validate(values, truth, folds=folds, classifier=classifier).accuracy
                for classifier in ("discriminant", "logistic")
            ]
            scores.append(ours + [peer_accuracy(m, values, truth, folds) for m in others.values()])
        means.append(100 * np.mean(scores, axis=0))
        print(f"{name:26}" + "".join(f"{mean:10.1f}" for mean in means[-1]), flush=True)
    print(f"{'mean':26}" + "".join(f"{mean:10.1f}" for mean in np.mean(means, axis=0)))


def chance(data, full):
    """Print the accuracy with shuffled labels, and how often it is called better than chance."""
    random = np.random.default_rng(0)
    runs = 100 if full else 20
    cases = {"two classes of six": (*simulate(0, classes=2, replicates=6), None, 5 * runs)}
    if data.exists():
        tables = worm_tables(data)
        cases["three_strains"] = (*tables["three_strains"], None, runs)
        cases["wild_isolates"] = (*tables["wild_isolates"], None, runs // 4)
    # Each simulated class stands for a plate, with tracks that resemble each other.
    values, plates = simulate(0, classes=12, replicates=6, features=50, effect=1.5)
    cases["12 plates of six tracks"] = (values, plates % 2, plates, runs)
    for name, (values, truth, units, count) in cases.items():
        scores = []
        for seed in range(count):
            shuffled = random.permutation(truth if units is None else np.arange(12) % 2)
            shuffled = shuffled if units is None else shuffled[units]
            scores.append(cross_validate(values, shuffled, units=units, seed=seed).score())
        print(
            f"{name}, shuffled: {np.mean([score.accuracy for score in scores]):.1%}, with"
            f" {scores[0].classes} classes and the largest {scores[0].chance:.1%}; above chance in"
            f" {sum(score.beats_chance for score in scores)} of {count}"
        )


def timed(work, *arguments, **options):
    start = time.process_time()
    result = work(*arguments, **options)
    return time.process_time() - start, result


# Ten components hold about 70 % of the variance in samples of real tables, and 55 % in the first.
REDUNDANCY = {
    "redundant, like real features": {"noise": 0.3, "decay": 1.2, "effect": 0.3, "specific": 0.008},
    "hardly redundant": {"effect": 0.4, "specific": 0.06},
}


def paper_table(classes, features, redundancy):
    values, truth = simulate(
        0, classes=classes, replicates=32, features=features, factors=200, **redundancy
    )
    rows = np.sort(np.random.default_rng(0).permutation(len(truth))[:11406])
    return values[rows], truth[rows]


def recursive_elimination(values, truth, held):
    """Return the accuracies of scikit-learn's RFE down the powers of two, and its least time.

    RFE takes steps of one size, so it is called once for each, and would fit every size twice.
    Here the second fit is handed the result of the first.
    """
    from sklearn.feature_selection import RFE
    from sklearn.linear_model import LogisticRegression

    fits = {}

    class Remembering(LogisticRegression):
        def fit(self, features, classes):
            if features.shape not in fits:
                fits[features.shape] = vars(super().fit(features, classes))
            vars(self).update(fits[features.shape])
            return self

    cleaning = fit_cleaning(values[~held])
    known, asked = cleaning.apply(values[~held]), cleaning.apply(values[held])
    scores = []
    for size in sizes_from(values.shape[1]):
        step = RFE(Remembering(), n_features_to_select=size, step=known.shape[1])
        scores.append(step.fit(known, truth[~held]).score(asked, truth[held]))
        known, asked = known[:, step.support_], asked[:, step.support_]
    return np.array(scores)


def speed(data, full):
    """Print the time of one elimination as a ratio to RFE's, and at the paper's size."""
    import sklearn.feature_selection  # noqa: F401  (loading it is not timed)

    for name, redundancy in REDUNDANCY.items():
        values, truth = paper_table(120, 1400, redundancy)
        splits = random_splits(truth, repeats=1)
        with warnings.catch_warnings(action="ignore"):
            theirs_s, theirs = timed(recursive_elimination, values, truth, splits[0])
        print(f"{values.shape}, {name}; accuracy from all features down to one")
        print(f"  RFE: {theirs_s:.1f} s", theirs.round(2))
        for classifier in ("discriminant", "logistic"):
            seconds, ours = timed(eliminate, values, truth, splits, classifier=classifier)
            print(f"  {classifier}: {theirs_s / seconds:.1f} times as fast", ours.mean.round(2))
    if full:
        values, truth = paper_table(358, 4083, next(iter(REDUNDANCY.values())))
        seconds, ours = timed(eliminate, values, truth, random_splits(truth, repeats=1))
        print(f"{values.shape}: one elimination {seconds:.0f} s", ours.mean.round(2), flush=True)
        seconds, result = timed(cross_validate, values, truth)
        print(f"Five folds of the default classifier: {seconds:.0f} s; {result.accuracy:.1%}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, chance, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--full", action="store_true")
    arguments = parser.parse_args()
    np.set_printoptions(linewidth=120)
    for name in arguments.parts:
        parts[name](DATA, arguments.full)
