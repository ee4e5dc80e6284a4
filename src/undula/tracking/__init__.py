"""From frames to tracks. `pipeline.track_frames` runs these stages:

1. `detection`: calibrate on sampled frames, then segment each frame into blobs and trace them.
2. `chunks`, `linking`: link the blobs of successive frames, allowing for camera movement.
3. `assembly`: classify blobs as worms, fit body models to coils and contacts (`fitting`), build
   tracklets, close gaps, find the heads and correct the widths for blur.
4. `drift`, `audit`, `plate`: check the camera's movement, count missed worms and assign wells.

`follower` tracks a single worm live, with the same detector. `mending` fits an episode again from
a midline that a person drew.
"""

import lazy_loader

# Lazily, so that a process that only hands out jobs does not load the tracker.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
