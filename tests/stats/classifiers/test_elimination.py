import numpy as np
import pytest

from undula.analyses.classify.feature_classes import CLASS_NAMES, members_of
from undula.features import feature_names
from undula.features.catalogue import summaries
from undula.stats.classifiers import elimination
from undula.stats.classifiers.elimination import eliminate, random_splits, rank_features, sizes_from
from undula.stats.classifiers.logistic import fit_logistic


def planted(effect, features=200):
    truth = np.repeat(np.arange(4), 20)
    values = np.random.default_rng(0).normal(size=(80, features))
    values[:, 10:14] += effect * np.eye(4)[truth]
    values[:, 0] = np.nan
    return values, truth


def test_sizes_fall_through_the_powers_of_two():
    assert sizes_from(3000)[:3].tolist() == [3000, 2048, 1024]
    assert sizes_from(8, keep=5).tolist() == [8, 5, 4, 2, 1]
    assert sizes_from(1, keep=5).tolist() == [1]


@pytest.mark.parametrize(("most_terms", "tolerance"), [(10**9, 1e-3), (0, 0.15)])
def test_the_rise_in_loss_matches_taking_each_feature_out(most_terms, tolerance, monkeypatch):
    from sklearn.metrics import log_loss

    monkeypatch.setattr(elimination, "_MAX_EXACT_TERMS", most_terms)
    values, truth = planted(0.5)
    scores = values[:, 1:].astype("f4")
    model = fit_logistic(scores, truth)

    def loss(kept):
        odds = np.exp(model.logits(scores * kept).astype(float))
        return log_loss(truth, odds / odds.sum(axis=1, keepdims=True), normalize=False)

    expected = np.array([loss(1 - one) for one in np.eye(199)[:40]]) - loss(1)
    found = elimination.loss_without_each(model, scores, truth)[:40]
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=1e-4)


@pytest.mark.parametrize("classifier", ["discriminant", "logistic"])
def test_planted_features_are_the_last_to_go(classifier):
    values, truth = planted(4)
    order = rank_features(values, truth, classifier=classifier)
    assert set(order[:4]) == {10, 11, 12, 13}
    assert sorted(order) == list(range(1, 200))
    curve = eliminate(values, truth, random_splits(truth), classifier=classifier)
    assert curve.mean[curve.sizes == 4] > 0.93
    assert curve.enough <= 16
    assert curve.kept_share(np.array([10, 0]), 4).tolist() == [1, 0]


def test_selecting_among_noise_gains_nothing_unless_it_saw_the_scored_rows():
    values, truth = planted(0, features=2000)
    splits = random_splits(truth, repeats=5)
    assert eliminate(values, truth, splits).mean.max() < 0.4
    assert eliminate(values, truth, splits, order=rank_features(values, truth)).mean.max() > 0.9


def test_classes_of_features_agree_with_the_catalogue():
    names = feature_names("tierpsy_all")
    found = {name: members_of(name, names) for name in CLASS_NAMES}
    owners = [summaries()[name][0] for name in names]
    with_state = [(getattr(owner, "state", None) or "x")[0] == "motion_mode" for owner in owners]
    assert found["motion-states"].tolist() == with_state
    signed = np.array([getattr(owner, "needs_ventral_side", False) for owner in owners])
    assert found["signed"][signed].all()
    assert np.any(list(found.values()), axis=0).all()
    dropped = found["eigenworms"] | found["normalised"] | found["signed"]
    assert not set(np.array(names)[dropped]) & set(feature_names("tierpsy_2k"))
