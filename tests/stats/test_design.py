import numpy as np
import pytest
from scipy.stats import false_discovery_control

from undula.stats.design import find_design
from undula.stats.grouping import linked, means_by
from undula.stats.multiple import benjamini_hochberg


def design(by="strain", *, options=None, **labels):
    return find_design({name: list(text) for name, text in labels.items()}, by, **options or {})


def test_q_values_are_scipys_and_skip_what_was_not_tested():
    p = np.random.default_rng(0).random((5, 40)) ** 4
    p[2, ::3] = np.nan
    q = benjamini_hochberg(p)
    np.testing.assert_allclose(q[~np.isnan(p)], false_discovery_control(p[~np.isnan(p)]))
    assert np.isnan(q[2, ::3]).all()
    assert benjamini_hochberg(np.array([0.01]), untested=3).tolist() == [0.04]
    assert benjamini_hochberg(np.array([0.01])).tolist() == [0.01]
    assert np.isnan(benjamini_hochberg(np.array([np.nan]))).all()


def test_links_are_followed_through_a_chain():
    first, second = np.array([0, 0, 1, 1, 2, 2, 3]), np.array([0, 1, 1, 2, 2, 3, 4])
    assert linked(first, second).tolist() == [0, 0, 0, 0, 0, 0, 1]


def test_means_skip_missing_values_and_leave_their_input_alone():
    values = np.array([[1, np.nan], [5, np.nan], [3, 4]])
    np.testing.assert_array_equal(means_by(values, np.array([1, 0, 1])), [[5, np.nan], [2, 4]])
    assert np.isnan(values).sum() == 2


def test_shuffles_stay_within_days_and_a_day_without_controls_is_left_out():
    arranged = design(strain="aaabbb" * 2 + "bb", day="111111222222" + "33").arrange()
    assert (arranged.block_name, arranged.rows.tolist()) == ("day", list(range(12)))
    dealt = arranged.permutations(5000, seed=1)
    assert (dealt[:, :6].sum(axis=1) == 3).all()
    assert len(np.unique(dealt, axis=0)) == round(np.exp(arranged.log_count)) == 400


def test_days_are_the_units_where_groups_share_none():
    arranged = design(strain="aaaabbbb", day="11223344").arrange()
    assert (arranged.unit_name, arranged.unit_of_row.tolist()) == ("day", [0, 0, 1, 1, 2, 2, 3, 3])


@pytest.mark.parametrize(
    ("labels", "units"),
    [
        ({"day": "11122333"}, 8),
        ({"day": "11122333", "plate": "11234556"}, 6),
        ({"day": "12121212"}, None),  # all days are shared
        ({"day": "11223344"}, None),  # none is
        ({"day": "11122333", "worm": "12311456"}, None),  # an animal spans days
    ],
)
def test_days_are_compared_with_each_other_where_only_some_are_shared(labels, units):
    own = design(strain="aaaabbbb", **labels)
    across = own.across_days(np.arange(8), own.groups)
    assert (across and len(across.group)) == units


def test_a_plate_is_a_unit_with_one_group_and_a_block_with_several():
    pure = design(strain="aaaabbbb", plate="11223344")
    assert (pure.arrange().unit_name, len(pure.arrange().group), pure.units.max()) == (
        "plate",
        4,
        3,
    )
    mixed = design(strain="aabbaabb", plate="11112222", well="ABCDABCD").arrange()
    assert (mixed.block_name, len(mixed.group)) == ("plate", 8)


def test_tracks_of_a_recording_count_once():
    assert len(design(strain="aaaabbbb", recording="11223344").arrange().group) == 4


def test_an_animal_counts_once_even_if_numbers_start_anew_in_each_strain():
    arranged = design(strain="aaaabbbb", worm="12121212", day="11221122").arrange()
    assert (arranged.unit_name, arranged.group.tolist()) == ("animal", [0, 0, 1, 1])
    day_effect = np.array([0, 0, 9, 9, 0, 0, 9, 9.0])[:, None]
    assert np.ptp(arranged.means(day_effect)) == 0


def test_an_animal_in_both_groups_is_its_own_control():
    arranged = design("treatment", treatment="aaabbb", worm="123123").arrange()
    assert (arranged.block_name, round(np.exp(arranged.log_count))) == ("animal", 8)


@pytest.mark.parametrize(
    ("options", "units", "blocks"),
    [
        ({"block": ["none"]}, 8, 1),
        ({"block": ["rig"]}, 8, 2),
        ({"block": ["none"], "unit": "rig"}, 4, 1),
    ],
)
def test_the_user_can_name_blocks_and_units(options, units, blocks):
    arranged = design(options=options, strain="aaaabbbb", day="11112222", rig="xyxyxyxy").arrange()
    assert (len(arranged.group), arranged.block.max() + 1) == (units, blocks)
