"""The tables of `classify`."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from undula.analyses.classify.outcome import Outcome, confusion
from undula.analyses.classify.problem import Problem
from undula.features.catalogue import find_summary
from undula.io.tabular.column_tables import Table, repeated
from undula.stats.classifiers.elimination import Elimination
from undula.study.profiles.chosen_features import FEATURE_SET, SELECTED

FIRST_COLUMNS = {
    "predictions": "recording", "accuracy": "split", "confusion": "truth",
    "elimination": "features", "elimination_curves": "curve", SELECTED: "feature",
    FEATURE_SET: "feature", "feature_classes": "without", "transfer": "selected_on",
}  # fmt: skip


def tables_of(problem: Problem, outcome: Outcome) -> dict[str, Table]:
    """Return those of `FIRST_COLUMNS` for which there are results."""
    groups, counts = confusion(outcome.main)
    tables: dict[str, Table] = {
        "predictions": _predictions(problem, outcome),
        "accuracy": _accuracy(outcome),
        "confusion": {"truth": groups, tuple(groups.tolist()): counts},
    }
    if selection := outcome.selection:
        names = [outcome.names[place] for place in selection.chosen]
        tables["elimination"] = _curve(selection.curve)
        tables[SELECTED] = {
            "feature": names,
            "rank": np.arange(len(names)) + 1,
            "kept_share": selection.kept_share,
            "meaning": [problem.source.meanings.get(name, "") for name in names],
        }
        if measurable := list(filter(find_summary, names)):
            tables[FEATURE_SET] = {"feature": measurable}
    if outcome.curves:
        tables["elimination_curves"] = _curves("curve", outcome.curves)
    if omissions := outcome.omissions:
        tables["feature_classes"] = {
            "without": [each.name for each in omissions],
            "features": [each.features for each in omissions],
            "accuracy": [each.validation.accuracy for each in omissions],
            ("change", "change_low", "change_high"): [
                each.validation.gain_over(outcome.main) for each in omissions
            ],
        }
    if transfer := outcome.transfer:
        curves = {"other groups": transfer.borrowed, "same groups": transfer.own}
        tables["transfer"] = _curves("selected_on", curves)
    return tables


def _predictions(problem: Problem, outcome: Outcome) -> Table:
    main = outcome.main
    own = {
        "truth": main.truth,
        "predicted": main.predicted,
        "confidence": main.confidence.round(4),
        "fold": main.folds + 1,
        "testable": main.testable,
    }
    if outcome.is_held_out:
        own["predicted_random_split"] = outcome.random.predicted
    elif outcome.held_out:
        own["predicted_day_held_out"] = outcome.held_out.predicted
    labels = {f"label_{n}" if n in own else n: cells for n, cells in problem.labels.items()}
    return {"recording": labels["recording"]} | own | labels


def _accuracy(outcome: Outcome) -> Table:
    settings = {"classifier": outcome.classifier, "seed": outcome.seed}
    rows = [
        {"split": split, "scored": scored} | asdict(score) | settings
        for split, scored, score in outcome.scores()
    ]
    if outcome.shuffled:
        rows[0] |= {"shuffled": np.mean(outcome.shuffled), "p": outcome.p}
    return {name: [row.get(name, np.nan) for row in rows] for name in rows[0]}


def _curve(curve: Elimination) -> Table:
    columns = {"features": curve.sizes, "accuracy": curve.mean, "sd": curve.spread}
    return columns | {"repeats": np.full(len(curve.sizes), len(curve.accuracy))}


def _curves(column: str, curves: Mapping[str, Elimination]) -> Table:
    parts = [*map(_curve, curves.values())]
    names = repeated([*curves], [len(curve.sizes) for curve in curves.values()])
    return {column: names} | {key: np.concatenate([own[key] for own in parts]) for key in parts[0]}
