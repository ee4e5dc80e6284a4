"""What `classify` returns: its tables, and a fitted classifier for new replicates."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from undula.analyses.base import Result
from undula.analyses.classify.fits import Fits
from undula.features.catalogue import find_summary
from undula.model.amounts import in_order, with_ordered_amounts
from undula.model.errors import InputError
from undula.model.figures import pretty_unit
from undula.model.options import Names, PathLike
from undula.model.profiles import Profiles
from undula.model.wording import counted, some_of
from undula.report.sections import Section
from undula.stats.classifiers.elimination import Elimination
from undula.stats.classifiers.model import FittedClassifier, fit_classifier
from undula.study.profiles.chosen_features import FEATURE_SET, SELECTED
from undula.study.profiles.source import Source, open_source
from undula.study.results import Results


class Classification(Result):
    """How well the groups can be told apart, and by which features."""

    pinned = (f"{SELECTED}.csv", f"{FEATURE_SET}.csv")

    def __init__(self, fits: Fits, section: Section) -> None:
        super().__init__(_tables(fits), section)
        self._data = fits.data

    @property
    def accuracy(self) -> float:
        """The fraction of the `predictions` that are correct."""
        return float(self.table("accuracy")["accuracy"][0])

    @property
    def predictions(self) -> pd.DataFrame:
        """A row per replicate, with its ``truth`` and the cross-validated ``predicted``."""
        return self.table("predictions")

    @property
    def selected(self) -> list[str]:
        """The selected features, the most important first."""
        return self.table(SELECTED)["feature"].tolist() if SELECTED in self.tables else []

    def _shown_table(self) -> pd.DataFrame:
        return self.table("accuracy")

    @cached_property
    def _classifier(self) -> FittedClassifier:
        data = self._data
        return fit_classifier(
            data.values,
            data.truth,
            units=data.units,
            classifier=data.options.classifier,
            max_missing=data.max_missing,
            seed=data.options.seed,
        )

    def predict(
        self, source: PathLike | Results | Profiles | pd.DataFrame, *, tables: Names = ()
    ) -> pd.DataFrame:
        """Label new replicates with the classifier whose `accuracy` was measured.

        It is fitted on all the rows that were cross-validated. It always names one of their groups,
        even for a worm that belongs to none.

        Parameters
        ----------
        source, tables
            As for `undula.classify`. The features must have the same names and units.

        Returns
        -------
        pandas.DataFrame
            A row per replicate: ``recording``, ``predicted``, its ``confidence``, a
            ``probability_<group>`` for each group, and the labels. A row that lacks most of the
            features gets no prediction.
        """
        classifier, features = self._classifier, self._data.features
        used = [features[index] for index in classifier.columns]
        new = open_source(source, tables=tables, refresh=False, writes=False)
        self._check_features(new, used)
        values = pd.DataFrame(new.values, columns=new.features).reindex(columns=features)
        probabilities = pd.DataFrame(classifier.predict_proba(values), columns=classifier.classes)
        columns = {
            "predicted": probabilities.idxmax(axis=1),
            "confidence": probabilities.max(axis=1),
        }
        for group in in_order(classifier.classes.tolist()):
            columns[f"probability_{group}"] = probabilities[group]
        is_sparse = np.isfinite(values[used]).mean(axis=1) < 0.5
        if is_sparse.any():
            names = some_of(new.labels["recording"][is_sparse].tolist())
            new.warn(f"Most features are missing in {names}, so there is no prediction.")
        return _with_labels(dict(pd.DataFrame(columns).mask(is_sparse, axis=0)), new.labels)

    def _check_features(self, new: Source, used: list[str]) -> None:
        if missing := [name for name in used if name not in new.units]:
            cause = f"it lacks {counted(len(missing), 'feature')} of the classifier"
            remedy = "Measure both studies alike, or classify with a --feature-set that both have"
            raise InputError(new.name, f"{cause}: {some_of(missing)}", remedy)
        units = {name: (new.units[name], self._data.source.units[name]) for name in used}
        scales = [set(each.labels.get("length_unit", ())) - {""} for each in (new, self._data)]
        for name, (unit, trained) in units.items():
            # Without a stated unit, only the unit of the recordings' lengths can be compared.
            if not (unit and trained) or "length" in unit + trained:
                unit, trained = (" and ".join(sorted(scale)) for scale in scales)
            if unit and trained and pretty_unit(unit) != pretty_unit(trained):
                cause = f"{name} is in {unit}, but the classifier was fitted in {trained}"
                raise InputError(new.name, cause, "Give both studies a scale with --um-per-px")


def _tables(fits: Fits) -> dict[str, pd.DataFrame]:
    options = fits.data.options
    accuracy = fits.scores().assign(classifier=options.classifier, seed=options.seed)
    if fits.shuffled:
        accuracy.loc[0, ["shuffled", "p"]] = np.mean(fits.shuffled), fits.p
    tables = {
        "predictions": _predictions(fits),
        "accuracy": accuracy,
        "confusion": fits.confusion().reset_index(allow_duplicates=True),
    }
    if fits.selection:
        tables["elimination"] = _curve(fits.selection.curve)
        tables[SELECTED] = fits.selection.features
        if measurable := list(filter(find_summary, fits.selection.features["feature"])):
            tables[FEATURE_SET] = pd.DataFrame({"feature": measurable})
    if fits.curves:
        tables["elimination_curves"] = _curves("curve", fits.curves)
    if len(fits.omissions):
        tables["feature_classes"] = fits.omissions
    if fits.transfer:
        curves = {"other groups": fits.transfer.borrowed, "same groups": fits.transfer.own}
        tables["transfer"] = _curves("selected_on", curves)
    return tables


def _predictions(fits: Fits) -> pd.DataFrame:
    main = fits.main
    columns = {
        "truth": main.truth,
        "predicted": main.predicted,
        "confidence": main.confidence.round(4),
        "fold": main.folds + 1,
        "testable": main.testable,
    }
    if fits.data.options.hold_out:
        columns["predicted_random_split"] = fits.random.predicted
    elif fits.held_out:
        columns["predicted_day_held_out"] = fits.held_out.predicted
    # Ordered labels, such as doses, can be compared only if their categories are the same.
    table = with_ordered_amounts(_with_labels(columns, fits.data.labels))
    predicted = [name for name in columns if name.startswith("predicted")]
    return table.astype(dict.fromkeys(predicted, table["truth"].dtype))


def _with_labels(columns: dict[str, Any], labels: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Return a table of the recording, these columns, and the other labels."""
    others = {f"label_{name}" if name in columns else name: labels[name] for name in labels}
    return pd.DataFrame({"recording": labels["recording"]} | columns | others)


def _curve(curve: Elimination) -> pd.DataFrame:
    columns = {"features": curve.sizes, "accuracy": curve.mean, "sd": curve.spread}
    return pd.DataFrame(columns).assign(repeats=len(curve.accuracy))


def _curves(column: str, curves: Mapping[str, Elimination]) -> pd.DataFrame:
    table = pd.concat({name: _curve(curve) for name, curve in curves.items()}, names=[column])
    return table.reset_index(column).reset_index(drop=True)
