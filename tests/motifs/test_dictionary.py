import numpy as np

from tests.motifs.twins import crawling
from undula.motifs import Motif, PostureSummary, candidates, common_spans, prune, random_clips


def test_pruning_leaves_the_papers_2223_of_13878():
    random = np.random.default_rng(0)
    found = [
        Motif(np.zeros((length, 4)), distance=rank, variance=random.random())
        for length in range(1, 10)
        for rank in range(1542)
    ]
    kept = prune(found)
    assert len(kept) == len(prune(found, at_random=True)) == 2223
    liveliest = sorted((motif.variance for motif in found[:1234]), reverse=True)[:247]
    assert [motif.variance for motif in kept[:247]] == liveliest
    assert [len(prune(found[:count])) for count in (1, 4, 20)] == [1, 4, 5]


def test_candidates_are_the_second_occurrences_in_stretches_of_two_minutes_or_more():
    series = crawling(0, 1600)
    found = candidates(series, stretches=5, lengths=[10])
    assert [start // 800 for start, _ in found] == [0, 1]
    for start, motif in found:
        first = series[start - motif.lag :][:10]
        np.testing.assert_array_equal(motif.amplitudes, series[start : start + 10])
        assert np.isclose(motif.distance, np.sqrt(np.mean((first - motif.amplitudes) ** 2)))


def test_random_clips_avoid_gaps_and_follow_the_seed():
    series = crawling(0, 3000)
    series[::30] = np.nan
    clips = [random_clips(series, stretches=4, seed=seed) for seed in (0, 0, 1)]
    assert [len(clip) for _, clip in clips[0]] == [10, 15, 25] * 4
    assert all(np.isfinite(clip.amplitudes).all() for _, clip in clips[0])
    first, again, other = ([start for start, _ in each] for each in clips)
    assert first == again != other


def test_spans_suit_the_shortest_replicate_unless_it_is_a_stray():
    def spans(*samples):
        return common_spans(
            [PostureSummary(np.eye(48), np.array([n]), "") for n in samples], [10, 200]
        )

    assert spans(5000, 5000, 0) == {10: 375, 200: 375}
    assert spans(5000, 5000, 209) == {10: 100, 200: 375}
    assert spans(25, 25, 29)[10] == 8
    assert spans(62, 62)[10] == 53 - 2 * 19
