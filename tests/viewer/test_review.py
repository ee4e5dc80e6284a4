import numpy as np

import undula
from benchmarks.viewer import circling_worms
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.tracks import write_tracks
from undula.model.track import Flag
from undula.viewer import review
from undula.viewer.session import Session


def test_tracks_that_are_reviewed_together_give_what_each_does_alone(tmp_path, monkeypatch):
    tracking, random = circling_worms(4, 180, pieces=3), np.random.default_rng(0)
    for track in tracking.tracks:
        jumping, unsure, turned, touching, untraced = random.random((5, len(track))) < 0.04
        track.quality[:] = random.random(len(track)) ** 0.3
        track.centroid[jumping] += 200
        track.head_confidence[unsure] = 0.6
        track.midline[turned] = track.midline[turned, ::-1]
        track.flags[touching] = Flag.TOUCHING
        track.midline[untraced], track.flags[untraced] = np.nan, Flag.POOR_FIT
    write_tracks(tmp_path / "worms.h5", tracking)
    folder = ResultsFolder(undula.track(tmp_path / "worms.h5", tmp_path / "out", fps=25).path)
    together = review.review(Session(folder).open("worms"))
    monkeypatch.setattr(review, "_BATCH_ROWS", 1)
    assert review.review(Session(folder).open("worms")) == together
    kinds = {item.kind for item in together["items"]}
    assert kinds >= {"head", "turn", "contact", "untraced", "fit", "jump"}
