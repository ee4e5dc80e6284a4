import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undula.stats.classifiers import discriminant, validation
from undula.stats.classifiers.discriminant import Scatter
from undula.stats.classifiers.folds import learnable, make_folds
from undula.stats.classifiers.logistic import fit_logistic, fit_logistic_sgd, softmax
from undula.stats.classifiers.model import fit_classifier
from undula.stats.classifiers.validation import Validation, cross_validate

CLASSIFIERS = pytest.mark.parametrize("classifier", ["discriminant", "logistic"])


def table(classes=3, replicates=10, features=40, effect=0.6, seed=0):
    random = np.random.default_rng(seed)
    truth = np.repeat(np.arange(classes), replicates)
    shifts = effect * random.normal(size=(classes, features))
    return shifts[truth] + random.normal(size=(len(truth), features)), truth


@given(st.lists(st.integers(0, 5), min_size=1, max_size=60), st.integers(2, 7))
def test_folds_are_stratified_and_even(truth, count):
    folds, truth = make_folds(truth, count=count), np.array(truth)
    for rows in (slice(None), *(truth == each for each in set(truth))):
        assert np.ptp(np.bincount(folds[rows], minlength=count)) <= 1


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), min_size=2, max_size=60))
def test_folds_keep_units_whole_and_none_is_empty(rows):
    truth, units = np.transpose(rows)
    folds = make_folds(truth, units=units)
    assert len(set(zip(units, folds, strict=True))) == len(set(units))
    assert set(folds) == set(range(min(5, len(set(units)))))


def test_the_plates_of_a_class_go_to_different_folds():
    plates = np.repeat(np.arange(30), np.random.default_rng(0).integers(2, 20, 30))
    folds = make_folds(plates // 3, units=plates)
    assert len(set(zip(plates // 3, folds, strict=True))) == 30
    assert learnable(list("aabb"), [0, 1, 1, 1]).tolist() == [True, True, False, False]


@pytest.mark.parametrize("shape", [(10, 200), (60, 5)])
def test_logistic_regression_is_scikit_learns(shape):
    from sklearn.linear_model import LogisticRegression

    values, truth = table(4, *shape)
    values += values[:, :1]
    theirs = LogisticRegression(tol=1e-8, max_iter=2000).fit(values, truth).predict_proba(values)
    np.testing.assert_allclose(
        softmax(fit_logistic(values, truth).logits(values))[0], theirs, atol=0.01
    )


@pytest.mark.parametrize("classes", [2, 20])
def test_stochastic_descent_predicts_about_as_well_as_the_optimum(classes):
    values, truth = table(classes, 2000 // classes, 100, effect=0.2)
    values = (values + values[:, :1]).astype("f4")
    exact, quick = (
        np.mean(fit(values[::2], truth[::2]).logits(values[1::2]).argmax(axis=1) == truth[1::2])
        for fit in (fit_logistic, fit_logistic_sgd)
    )
    assert quick > exact - 0.03 > 1.5 / classes


@pytest.mark.parametrize("features", [12, 90])
@pytest.mark.parametrize("largest", [0, 400])
def test_discriminants_match_their_definition_on_every_path(features, largest, monkeypatch):
    monkeypatch.setattr(discriminant, "_MAX_DIAGONALISED", largest)
    values, truth = (part[4:] for part in table(features=features))
    known, some = Scatter(values.astype("f4"), truth), np.arange(len(truth)) % 5 > 0
    part = Scatter(known.scores[some], truth[some])
    assert part.products.shape == (features, features)
    known.reuse_products(part, some)
    family = discriminant._Family(known, np.ones(features, "f4"))
    weights, offsets = family.discriminants(np.array([0.3]))

    sizes, df = np.bincount(truth), len(truth) - 3
    means = np.array([values[truth == each].mean(axis=0) for each in range(3)])
    covariance = (values - means[truth]).T @ (values - means[truth]) / df
    inverse = np.linalg.inv(covariance + 0.3 * covariance.diagonal().mean() * np.eye(features))
    leverage = np.trace(inverse @ covariance) / df
    noise = df * leverage / (1 - leverage) * (1 / sizes - np.mean(1 / sizes))
    np.testing.assert_allclose(weights[0], inverse @ means.T, atol=1e-3)
    expected = (noise - np.diag(means @ inverse @ means.T)) / 2
    np.testing.assert_allclose(
        offsets[0], expected, atol=0.1 * noise.max() if not largest else 0.01
    )


def test_searching_the_shrinkages_gives_what_trying_all_does(monkeypatch):
    values, truth = table(4, 60, 30, effect=0.3)
    values += values[:, :1]
    every = discriminant.fit_discriminant(values.astype("f4"), truth).logits(values)
    monkeypatch.setattr(discriminant, "_MAX_DIAGONALISED", 0)
    searched = discriminant.fit_discriminant(values.astype("f4"), truth).logits(values)
    np.testing.assert_allclose(softmax(searched)[0], softmax(every)[0], atol=0.02)


@CLASSIFIERS
def test_a_prediction_depends_on_no_label_or_other_row_of_its_fold(classifier):
    values, truth = table()
    folds = make_folds(truth)
    before = cross_validate(values, truth, folds=folds, classifier=classifier)
    first, *others = np.flatnonzero(folds == 0)
    values[others, :20], values[others, 20:] = np.nan, 1e40
    truth[folds == 0] = 0
    after = cross_validate(values, truth, folds=folds, classifier=classifier)
    assert after.confidence[first] == pytest.approx(before.confidence[first], abs=1e-6)


@CLASSIFIERS
def test_units_of_measurement_and_jobs_change_nothing(classifier, monkeypatch):
    monkeypatch.setattr(validation, "_CELLS_WORTH_THREADS", 0)
    values, truth = table()
    plain = cross_validate(values, truth, classifier=classifier)
    other = cross_validate((values + 50) * np.logspace(-30, 30, 40), truth, classifier=classifier)
    np.testing.assert_allclose(other.confidence, plain.confidence, atol=0.01)
    threads = cross_validate(values, truth, classifier=classifier, jobs=3)
    assert np.array_equal(threads.confidence, plain.confidence)


def test_the_default_finds_few_features_among_many_and_curved_boundaries():
    values, truth = table(3, 20, 600, effect=0)
    values[:, :3] += 3 * np.eye(3)[truth]
    assert cross_validate(values, truth).accuracy > 0.85
    assert cross_validate(values, truth, classifier="logistic").accuracy < 0.75
    values, truth = table(2, 50, 20, effect=0)
    assert cross_validate(values * (1 + truth[:, None]), truth).accuracy > 0.85


@CLASSIFIERS
@pytest.mark.parametrize("replicates", [2, 3])
def test_very_few_replicates_suffice(classifier, replicates):
    values, truth = table(4, replicates, 300, effect=1.5)
    assert cross_validate(values, truth, classifier=classifier).accuracy == 1


@CLASSIFIERS
@given(
    st.lists(
        st.lists(st.sampled_from([0, 1, np.nan]), min_size=3, max_size=3), min_size=2, max_size=9
    )
)
def test_degenerate_tables_give_probabilities(classifier, rows):
    result = cross_validate(rows, np.arange(len(rows)) % 3, classifier=classifier)
    assert ((result.confidence > 0.3) & (result.confidence <= 1)).all()


def test_plates_are_recognised_unless_they_are_kept_whole():
    values, plates = table(24, 4, effect=2)
    assert cross_validate(values, plates % 2).accuracy > 0.95
    labellings = (np.random.default_rng(seed).permutation(24)[plates] % 2 for seed in range(8))
    whole = [cross_validate(values, each, units=plates).accuracy for each in labellings]
    assert np.mean(whole) < 0.6


def test_the_interval_is_wilsons_and_widens_for_related_rows():
    from scipy.stats import binomtest

    truth, rows = np.arange(400) % 2, np.arange(400)
    predicted = np.where(rows < 100, 1 - truth, truth)
    alone, together = (
        Validation(truth, predicted, rows, rows, units, rows).score()
        for units in (rows, rows // 20)
    )
    exact = binomtest(300, 400).proportion_ci(method="wilson")
    assert (alone.low, alone.high) == pytest.approx(exact, abs=0.001)
    assert together.high - together.low > 3 * (alone.high - alone.low)


@pytest.mark.parametrize(
    ("name", "by", "first", "least"),
    [("wild_isolates", "strain", 8, 0.75), ("three_strains", "worm_strain", 1, 0.85)],
)
def test_real_strains_are_told_apart_and_shuffled_ones_are_not(data, name, by, first, least):
    frame = pd.read_csv(data / "tables" / f"{name}.csv")
    values, truth = frame.iloc[:, first:], frame[by].to_numpy(str)
    assert cross_validate(values, truth).accuracy >= least
    shuffled = cross_validate(values, np.random.default_rng(0).permutation(truth)).score()
    assert shuffled.low < 1 / shuffled.classes + 0.02


@CLASSIFIERS
def test_a_fitted_classifier_labels_new_rows_as_a_fold_does(classifier):
    values, truth = table()
    values[::7, 3], names = np.nan, np.array(["unc", "N2", "dpy"])[truth]
    result = cross_validate(values, names, classifier=classifier)
    new = result.folds == 0
    fitted = fit_classifier(values[~new], names[~new], classifier=classifier)
    fitted = pickle.loads(pickle.dumps(fitted))
    assert fitted.classes.tolist() == ["N2", "dpy", "unc"]
    assert fitted.predict(values[new]).tolist() == result.predicted[new].tolist()
    np.testing.assert_array_equal(fitted.predict_proba(values[new]).max(1), result.confidence[new])
    with pytest.raises(ValueError, match=r"\(rows, 40\)"):
        fitted.predict(values[:, 1:])
