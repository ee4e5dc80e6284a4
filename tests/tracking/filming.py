"""Short recordings for the tracker's tests, and what every result must satisfy."""

from dataclasses import dataclass

import numpy as np

from benchmarks.accuracy_simulated import Comparison
from benchmarks.scoring import Rows, match
from undula.model.frames import Frame
from undula.model.track import Flag
from undula.model.tracking import Overrides
from undula.simulate import WILD_TYPE, Rig, simulate
from undula.tracking import track_frames

CRAWLER = WILD_TYPE.without_events()


@dataclass
class Film:
    """Images in memory, as a source of frames."""

    images: list
    fps: float | None = 10.0

    @property
    def expected_count(self):
        return len(self.images)

    def __iter__(self):
        for index, image in enumerate(self.images):
            yield Frame(index, index / self.fps if self.fps else np.nan, image)

    def sample(self, count):
        indices = np.linspace(0, len(self.images) - 1, min(count, len(self.images)))
        return [self.images[round(index)] for index in indices]


def plate(strain=CRAWLER, *, worms=2, duration_s=3, seed=1, script=(), **rig):
    """Simulate worms of 70 px at 10 frames a second, unless `rig` says otherwise."""
    rig = Rig(**{"size_px": (320, 240), "um_per_px": 15.0, "fps": 10.0, **rig})
    return simulate(strain, rig, worms=worms, duration_s=duration_s, seed=seed, script=script)


def images_of(recording):
    return [frame.image for frame in recording]


def tracked(frames, **overrides):
    """Track, and check the promises that `Track` and `Tracking` make."""
    tracking = track_frames(frames, overrides=Overrides(**overrides))
    assert tracking.tracks or tracking.notes
    assert all(step.kept >= 0 and step.lost >= 0 for step in tracking.steps)
    assert [track.id for track in tracking.tracks] == list(range(1, len(tracking.tracks) + 1))
    for track in tracking.tracks:
        has = track.has_midline
        assert (np.diff(track.frame) == 1).all()
        np.testing.assert_array_equal(track.time_s, tracking.time_s[track.frame])
        assert track.flags[~has].all()
        assert np.isnan(track.midline[~has]).all()
        assert np.isfinite(track.midline[has]).all()
        assert np.isfinite(track.centroid[has]).all()
        assert (track.width[has] >= 0).all() or any("too thin" in note for note in tracking.notes)
        assert ((track.quality[has] >= 0) & (track.quality[has] <= 1)).all()
        assert ((track.head_confidence[has] >= 0.5) & (track.head_confidence[has] <= 1)).all()
        assert not has[track.flags & Flag.NOT_SEEN > 0].any()
    return tracking


def compared(recording, tracking):
    truth, ours = Rows.of(recording.truth.tracks), Rows.of(tracking.tracks)
    return Comparison(truth, ours, match(truth, ours), match(ours, truth))


def assert_found(recording, tracking, *, flags=0, fraction=0.9):
    """Check the true rows that have exactly `flags`, and that next to nothing is made up."""
    comparison = compared(recording, tracking)
    wanted = comparison.truth.flags == flags
    assert wanted.sum() >= 5
    assert comparison.right[wanted].mean() >= fraction
    assert comparison.false.mean() < 0.03
    return comparison


def head_fraction(comparison):
    return comparison.found.same_head[comparison.right].mean()
