"""The detection parameters of a recording, and the sizes that follow from them."""

import math
from dataclasses import dataclass
from functools import cached_property

from undula.model.tracking import Foreground, Polarity, Scene
from undula.tracking.detection.lettering import Box

EDGE_FRACTION = 0.33
"""The fraction of a blob's own contrast at which its outline is drawn.

Lower than a half because a round body fades towards its sides, and its ends are pale.
"""

PATCH_WIDTH = 6.0
"""The width of a worm, in pixels, in the patches that are kept for body fitting."""

SHORTEST_MIDLINE_PX = 12
"""Worms shorter than this get a centroid only."""

# The minimum worm width for the network, a lower one for large images, and their size in pixels.
_NARROWEST, _NARROWEST_IF_LARGE, _LARGE_PIXELS = 3.0, 1.8, 400_000


def network_reduction(width: float, pixels: int = 0) -> int:
    """Return the reduction at which the network sees worms of this width best for its cost."""
    reduction = 2 ** max(0, math.floor(math.log2(width / _NARROWEST)))
    is_costly = pixels / reduction**2 > _LARGE_PIXELS
    if is_costly and width / (2 * reduction) > _NARROWEST_IF_LARGE:
        return 2 * reduction
    return reduction


@dataclass(frozen=True, kw_only=True)
class DetectionParams:
    """How worms appear in a recording. Lengths are in pixels of the frame, brightness in levels.

    Live runs store these fields by name.

    Attributes
    ----------
    foreground
        The segmentation method. `contrast`, `floor` and `noise` are in its units.
    floor
        The detection threshold: the minimum contrast of a blob's pixels.
    light
        The background's brightness where the worms are. Dark worms absorb a fraction of the light,
        so their contrast is scaled to what it would be at this brightness.
    body_level
        The grey level of a worm there.
    exposure
        The mean grey level of the brightest sampled frame.
    blanked
        Whether the background has been set to zero, except around the worms.
    shapeless
        Whether no body was seen, so that the parameters describe moving spots.
    confidence, features
        The network's confidence in the typical worms, and their `classifier.appearance`.
    reduction, coarse_reduction
        Fixed values for `fine` and `coarse`; 0 derives them from the width.
    lettering
        Where captions hide the plate.
    """

    polarity: Polarity
    light: float
    foreground: Foreground = "local contrast"
    body_level: float = 0.0
    exposure: float = 1.0
    length: float = 0.0
    width: float = 0.0
    contrast: float = 0.0
    floor: float = 0.0
    noise: float = 0.0
    blanked: bool = False
    shapeless: bool = False
    confidence: float = 1.0
    features: tuple[float, ...] = ()
    reduction: int = 0
    coarse_reduction: int = 0
    lettering: tuple[Box, ...] = ()

    @property
    def area(self) -> float:
        """The area of a typical worm, which tapers."""
        return 0.8 * self.length * self.width

    @property
    def has_midlines(self) -> bool:
        """Whether the worms show bodies that are long enough for a midline."""
        return not self.shapeless and self.length >= SHORTEST_MIDLINE_PX

    @property
    def redraws_worms(self) -> bool:
        """Whether the segmentation redraws the worms, and so loses their shading."""
        return self.foreground in ("network", "level and width")

    @cached_property
    def coarse(self) -> int:
        """The reduction at which worms are found: there they are 2 to 4 pixels wide."""
        by_width = 2 ** max(0, math.floor(math.log2(self.width / 2)))
        return max(self.coarse_reduction or by_width, self.reduction)

    @cached_property
    def fine(self) -> int:
        """The reduction at which worms are measured: none until they are 16 pixels wide."""
        return self.reduction or max(1, self.coarse // 4)

    @property
    def patch_step(self) -> float:
        """The size of a patch's pixel, in pixels of the frame."""
        return max(float(self.fine), self.width / PATCH_WIDTH)

    def scene(self, *, camera_moves: bool, position_known: bool) -> Scene:
        """Return the summary of these parameters that is stored and reported."""
        return Scene(
            polarity=self.polarity,
            foreground=self.foreground,
            worm_length_px=self.length,
            worm_width_px=self.width,
            contrast=self.contrast,
            noise=self.noise,
            threshold=self.floor / self.contrast,
            camera_moves=camera_moves,
            position_known=position_known,
        )
