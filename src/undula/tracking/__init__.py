"""From frames to tracks. `pipeline.track_frames` runs these stages:

1. `detection`: calibrate on sampled frames, then segment each frame into blobs and trace them.
2. `chunks`, `linking`: link the blobs of successive frames, allowing for camera movement.
3. `assembly`: classify blobs as worms, fit body models to coils and contacts (`fitting`), build
   tracklets, close gaps, find the heads and correct the widths for blur.
4. `drift`, `audit`, `plate`: check the camera's movement, count missed worms and assign wells.

`follower` tracks a single worm live, with the same detector.
"""

from undula.model.tracking import Example
from undula.tracking.notes import calibration_warnings
from undula.tracking.pipeline import prepare, track_frames

__all__ = ["Example", "calibration_warnings", "prepare", "track_frames"]
