"""Small upright pictures of single worms, and what is known of each."""

import numpy as np

BACKGROUND = 127
"""The grey level around the worm in a crop."""

CONTRAST = 90
"""How much darker than that the core of a worm is, whatever the rig's polarity and light."""

CROP = np.dtype(
    [
        ("track", np.int32),
        ("frame", np.int32),
        ("time_s", np.float64),
        # The crop's centre on the plate; NaN where the picture followed the worm unmeasured.
        ("x", np.float32),
        ("y", np.float32),
        # The direction in the frame that points up in the crop, in radians from +x towards +y.
        ("angle", np.float32),
        # The crop's side and the animal's usual length. All lengths are in the tracks' own unit.
        ("side", np.float32),
        ("length", np.float32),
        # Whether a midline said where the head is. If not, `angle` is along the principal axis.
        ("head_up", np.bool_),
        ("coiled", np.bool_),
    ]
)
"""One worm in one frame."""

CLIP = np.dtype(
    [
        ("track", np.int32),
        ("start_frame", np.int32),
        ("end_frame", np.int32),
        ("start_s", np.float64),
        ("end_s", np.float64),
        ("coiled", np.bool_),
        # The places of its first, middle and last crop among the recording's.
        ("crops", np.int32, 3),
    ]
)
"""One worm over a few seconds. It is `coiled` if it is so at any step."""


def turn_over(pictures: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Turn the `chosen` of `pictures` by half a circle, in place, and return them all."""
    pictures[chosen] = pictures[chosen, ::-1, ::-1]
    return pictures
