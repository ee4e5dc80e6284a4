"""What to tell the user about a result that is empty or doubtful."""

import numpy as np

from undula.model.track import Track
from undula.model.tracking import Scene, Step
from undula.tracking.untangling.anchors import SHORTEST_MIDLINE_PX

_ADVICE = (
    "If you can see worms in the recording, give their true length with --worm-length-px and "
    "their shade with --polarity, or check the values that you gave. Otherwise check the focus "
    "and the light."
)
_CROPPED = "The images differ in size, so they are taken to be cut out around the worm"
_UNMEASURED = (
    "The camera seems to follow the worm, and the plate shows too little to measure that to a "
    "tenth of the worm's speed, as happens with bare agar, strong compression or dust on the lens"
)
WELLS_MOVED = (
    "The plate kept moving under the camera, so its wells could not be outlined, and all the "
    "worms are pooled as one replicate. Fix the plate in place, or film one well at a time."
)


def nothing_calibrated(objects: int) -> str:
    """Explain that no sampled frame showed a worm."""
    found = "nothing stood out from the background"
    if objects:
        found = (
            f"{objects:,} candidates stood out from the background, but none was shaped like a "
            "worm or moved like one"
        )
    return f"No worm was found: in the sampled frames, {found}. {_ADVICE}"


def about(tracks: list[Track], steps: list[Step], scene: Scene, *, cropped: bool) -> list[str]:
    """Return a sentence for each thing that limits what the tracks can be used for."""
    if not tracks:
        emptied = next(step for step in steps if not step.kept)
        reason = (
            f"the last {emptied.lost:,} objects were {emptied.why_lost}"
            if emptied.lost
            else "there were none"
        )
        return [f"No worm was found: at the step “{emptied.name}”, {reason}. {_ADVICE}"]
    notes, separated, traced = [], steps[-2], steps[-1]
    if not scene.position_known:
        cause = _CROPPED if cropped else _UNMEASURED
        notes.append(
            f"{cause}. Its place on the plate is unknown: posture is measured, and speed, path "
            "and reversals are left empty."
        )
    if separated.lost > 0.05 * separated.kept:
        notes.append(
            f"About {separated.lost / (separated.lost + separated.kept):.0%} of the worms lay in "
            "groups that could not be separated, and are not measured while they do. Fewer worms "
            "on the plate would help."
        )
    if scene.worm_length_px < SHORTEST_MIDLINE_PX:
        notes.append(
            f"The worms are about {scene.worm_length_px:.0f} px long, too few for a midline, so "
            "only their paths and speeds are measured. Posture needs 20 px or more."
        )
    elif traced.lost > traced.kept:
        notes.append(
            f"Only {traced.kept / (traced.kept + traced.lost):.0%} of the worms in all frames "
            "have a midline. The flags in the report give the causes."
        )
    if traced.kept and all(np.isnan(track.width).all() for track in tracks):
        notes.append(
            "The worms are too thin or too blurred to tell their width from the blur, so width "
            "and area are left empty. They need a body at least 2 px wide, in focus."
        )
    return notes
