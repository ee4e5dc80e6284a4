from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.stats import ttest_1samp

from benchmarks.stimulus import CONTROL, KINDS, PULSES, plates, study
from undula.analyses.groups import find_groups
from undula.analyses.stimulus.alignment import BINS, Measure, align, bin_edges_s
from undula.analyses.stimulus.divergence import distance_matrix, histograms, permutation_test
from undula.analyses.stimulus.responses import analyse
from undula.model.series import TimeSeries
from undula.model.study import Control
from undula.stats.design import find_design
from undula.stats.multiple import benjamini_hochberg

TIME_S = np.arange(0, 125, 0.1)
IS_LIT = np.any([(on - 0.01 < TIME_S) & (off - 0.01 > TIME_S) for on, off in PULSES], axis=0)
X, SIZE = Measure(name="x", series="x"), Measure(name="x", series="x", is_relative=True)


def series(values, rows=slice(None)):
    columns = {"x": np.float32(values[rows])}
    return TimeSeries(track=0, tick=TIME_S[rows], time_s=TIME_S[rows], columns=columns, unit="px")


def responses(effects, labels, seed=0, offsets=0):
    noise = np.random.default_rng(seed).normal(size=(len(effects), len(TIME_S)))
    values = 5 + noise + np.outer(effects, IS_LIT) + np.reshape(offsets, (-1, 1))
    return study([(plates([*map(series, values)], [X]), slice(None))], labels, [X])


def test_alignment_agrees_with_a_plain_loop():
    values = np.random.default_rng(0).normal(size=(3, len(TIME_S))).astype(np.float32)
    values[values > 1.5] = np.nan
    aligned = align([*map(series, values)], {None: 0}, PULSES, KINDS, [X])
    edges = bin_edges_s(KINDS[0])
    for place in range(BINS):
        since = TIME_S + 1e-6 - np.array(PULSES)[:, :1]
        own = values[:, ((since >= edges[place]) & (since < edges[place + 1])).any(axis=0)]
        assert aligned.curves[0, 0, 0, place] == pytest.approx(np.nanmean(own), abs=1e-5)
        expected = np.nanquantile(own, (np.arange(32) + 0.5) / 32, method="inverted_cdf")
        np.testing.assert_allclose(aligned.quantiles[0, 0, 0, place], expected, atol=0.45)
    assert aligned.phases[0, 0, 0, 1] == pytest.approx(np.nanmean(values[:, IS_LIT]), abs=0.01)


def test_a_size_is_compared_with_the_same_worms_even_if_another_leaves():
    large, small = np.where(IS_LIT, 900, 1000), np.where(IS_LIT, 450, 500)
    tracks = [series(large), series(small, slice(100))]
    before, during, after = align(tracks, {None: 0}, PULSES[:1], KINDS, [SIZE]).phases[0, 0, 0]
    assert (before, during / before, after / before) == pytest.approx((750, 0.9, 1))


def test_a_track_that_breaks_at_the_flash_keeps_its_baseline():
    length = np.where(IS_LIT, 900, 1000)
    tracks = [series(length, slice(100)), series(length, slice(105, None))]
    phases = align(tracks, {None: 0}, PULSES[:1], KINDS, [SIZE]).phases
    assert phases[0, 0, 0] == pytest.approx([1000, 900, 1000])


def test_histograms_are_numpys_with_open_ends():
    values = np.random.default_rng(0).normal(size=(2, 1, 1, 3, 32)).astype(np.float32)
    values[1, 0, 0, 2] = np.nan
    counts = histograms(values, np.array([[-1.0, 1.0]]))
    expected = np.histogram(values[1, 0, 0, 1].clip(-1, 1), 16, (-1, 1))[0]
    assert counts[1, 0, 0, 1].tolist() == expected.tolist()
    assert not counts[1, 0, 0, 2].any()


def naive(first, second):
    return (jensenshannon(first, second, base=2, axis=-1) ** 2).mean(axis=-1)


def test_divergence_and_p_agree_with_scipy_over_every_arrangement():
    random = np.random.default_rng(0)
    shares = random.dirichlet(np.ones(16), (9, 4, 5))
    shares[:4, 0] = random.dirichlet(np.arange(1, 17) ** 2, (4, 5))
    arrangement = find_design({"group": list("aaaabbbbb")}, "group").arrange()
    observed, p = permutation_test(shares, arrangement, shuffles=9999, random=random)
    every = [
        naive(shares[list(rows)].mean(axis=0), np.delete(shares, rows, 0).mean(axis=0))
        for rows in combinations(range(9), 4)
    ]
    np.testing.assert_allclose(observed, every[0], atol=1e-5)
    np.testing.assert_allclose(p, np.mean(np.array(every) >= every[0], axis=0), rtol=0.4)
    matrix = distance_matrix(shares)
    assert matrix[2, 7] == matrix[7, 2] == pytest.approx(np.median(naive(shares[2], shares[7])))


def test_each_strain_is_tested_against_its_own_control_and_corrected_alone():
    labels = {
        "strain": np.repeat(["a", "b", "c"], [18, 12, 2]),
        "treatment": np.repeat(["control", "x", "y", "control", "x", "x"], [6, 6, 6, 6, 6, 2]),
    }
    effects = np.repeat([0, 1, 0, 1, 1, 0], [6, 6, 6, 6, 6, 2])
    found = analyse(responses(effects, labels), control=CONTROL)
    pairs = [(each.group.name, each.control.name, each.q.item() < 0.05) for each in found.contrasts]
    assert pairs == [
        ("a / x", "a / control", True),
        ("a / y", "a / control", False),
        ("b / x", "b / control", False),
    ]
    p, q = np.array([(each.p.item(), each.q.item()) for each in found.contrasts]).T
    np.testing.assert_allclose(q, [*benjamini_hochberg(p[:2]), p[2]])
    assert "no control (control) of their own: c / x" in found.warnings[0]
    again = analyse(responses(effects, labels), control=CONTROL, jobs=3)
    assert [each.p.item() for each in again.contrasts] == p.tolist()
    by_strain = analyse(responses(effects, labels), control=Control("strain", "a"))
    assert [each.control.name for each in by_strain.contrasts] == ["a / control", "a / x", "a / x"]


def test_doses_are_ordered_by_value():
    found = analyse(responses(np.zeros(6), {"dose": np.repeat(["100", "2", "10"], 2)}))
    assert [group.name for group in found.groups] == ["dose 2", "dose 10", "dose 100"]


def test_a_control_of_another_age_is_none():
    labels = {"strain": np.repeat(["N2", "x", "x"], 2), "age": np.repeat([1, 1, 5], 2)}
    found = analyse(responses(np.zeros(6), labels), control=Control("strain", "N2"))
    assert [each.group.name for each in found.contrasts] == ["x / age 1"]


def test_plates_that_are_numbered_anew_in_each_group_count_once_unless_a_unit_is_named():
    labels = {"treatment": np.repeat(["control", "x"], 24), "plate": np.arange(48) // 4 % 6}
    labels["recording"] = np.arange(48)
    given = responses(
        np.zeros(48), labels, offsets=np.random.default_rng(0).normal(size=12).repeat(4)
    )
    assert analyse(given, control=CONTROL).contrasts[0].units.tolist() == [[6, 6]]
    design = find_design(given.labels, CONTROL.column, unit="recording")
    assert (
        analyse(given, grouping=find_groups(given.labels, [CONTROL.column], CONTROL, design))
        .contrasts[0]
        .units.min()
        == 24
    )


def test_wells_of_one_plate_count_once():
    labels = {"treatment": np.repeat(["control", "x"], 12), "plate": np.arange(24) // 6}
    labels["well"] = np.arange(24) % 6
    found = analyse(responses(np.repeat([0, 2], 12), labels), control=CONTROL)
    (contrast,) = found.contrasts
    assert (contrast.unit_name, contrast.units.tolist()) == ("plate", [[2, 2]])
    assert contrast.p.item() >= 0.33
    assert "Too few" in found.warnings[0]


def test_days_that_differ_give_no_false_hits():
    labels = {
        "treatment": np.repeat(["control", "x"] * 2, [8, 2, 2, 8]),
        "day": np.arange(20) // 10,
    }
    studies = (responses(labels["day"], labels, seed) for seed in range(30))
    p = [analyse(each, control=CONTROL, shuffles=199).contrasts[0].p.item() for each in studies]
    assert np.mean(np.array(p) <= 0.05) <= 0.15 < np.mean(p)


def test_a_difference_that_was_there_before_is_pointed_out():
    labels = {"treatment": np.repeat(["control", "x"], 8)}
    found = analyse(responses(np.zeros(16), labels, offsets=np.repeat([0, 1], 8)), control=CONTROL)
    assert "before the pulse too" in found.warnings[0]


def test_without_labels_the_change_has_a_t_test():
    given = responses(np.full(6, 0.1), {})
    (group,) = analyse(given).groups
    expected = ttest_1samp(np.diff(given.phases[:, 0, 0, :2].astype(float))[:, 0], 0)
    assert group.p.item() == pytest.approx(expected.pvalue)
    assert (group.change + group.margin).item() == pytest.approx(
        expected.confidence_interval().high
    )
