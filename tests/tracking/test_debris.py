"""Worms among things that a body can be fitted to."""

from tests.tracking.filming import compared, tracked
from undula.simulate import encounter


def test_a_fibre_that_two_worms_crawl_over_gets_no_track():
    recording = encounter(2106)
    comparison = compared(recording, tracked(recording))
    tracks = comparison.ours.track
    assert len(set(tracks)) >= 2
    assert set(tracks[comparison.claimed.error < 0.02]) == set(tracks)
    assert all(comparison.false[tracks == track].mean() < 0.7 for track in set(tracks))
