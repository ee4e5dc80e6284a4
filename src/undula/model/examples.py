"""A user's examples of worms and of other objects, and what the tracker learns from them."""

from dataclasses import dataclass

from undula.model.tracking import Foreground, Polarity


@dataclass(frozen=True, kw_only=True)
class Appearance:
    """What was learnt from one example. It has no position, so it suits any recording of the rig.

    Something that is no worm has only `measures`. The other fields are the settings that segment
    a worm, with brightness in grey levels.

    Attributes
    ----------
    measures
        The object's shape, and its shading or movement.
    contrast, noise, threshold
        As in a `Scene`.
    light, body_level, exposure
        The grey level beside the worm and in it, and the mean of its frame.
    reduction
        The factor by which frames are reduced for the method "network".
    background_changes
        Whether the method "change" compares each frame with those near it in time.
    blanked
        Whether the video's background has been set to zero.
    has_moved
        Whether the worm is absent from the recording's median image.
    """

    measures: dict[str, float]
    polarity: Polarity = "dark"
    foreground: Foreground = "local contrast"
    length_px: float = 0.0
    width_px: float = 0.0
    contrast: float = 0.0
    noise: float = 0.0
    threshold: float = 0.0
    light: float = 0.0
    body_level: float = 0.0
    exposure: float = 0.0
    reduction: int = 0
    background_changes: bool = False
    blanked: bool = False
    has_moved: bool = False


@dataclass(frozen=True)
class Example:
    """A position in one frame that a user has labelled as a worm, or as not a worm.

    Attributes
    ----------
    frame
        None for an example from another recording, of which only the `appearance` is used.
    appearance
        What was learnt from it. By default, the tracker learns that from the position.
    """

    frame: int | None
    x_px: float
    y_px: float
    is_worm: bool = True
    appearance: Appearance | None = None
