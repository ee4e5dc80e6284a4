"""What `undula embed` says of its result: findings, doubts and methods."""

from collections.abc import Mapping, Sequence
from typing import Any

from undula.analyses.embed.clips import MAX_GAP_S
from undula.analyses.embed.stages import Model
from undula.analyses.embed.umap import MIN_DIST, NEIGHBOURS
from undula.model.errors import InputError
from undula.model.wording import counted, some_of

Abouts = Mapping[str, Mapping[str, Any]]
"""The summary of each recording's vectors, with its ``fps``."""

_FEWEST_DIMENSIONS = 2


def images(drawn: bool) -> str:
    """Say what the networks were shown."""
    return "worms drawn on their midlines" if drawn else "the videos' pixels"


def name_of(model: Model) -> str:
    """Name the weights so that two studies can tell whether they used the same."""
    return f"the {model.preset.name} model with weights {model.mark[:8]}"


def _clip(model: Model, clip_s: float) -> str:
    return "12 frames, five apart" if model.preset.name == "paper" else f"{clip_s:g} s"


def summary(abouts: Abouts, model: Model, *, drawn: bool, clip_s: float) -> list[str]:
    """Say what was embedded, by what, and how well a newly trained model did."""
    poses, clips = (sum(each[kind] for each in abouts.values()) for kind in ("frames", "clips"))
    sentences = [
        f"{counted(poses, 'pose')} and {counted(clips, 'clip')} of {_clip(model, clip_s)} in "
        f"{counted(len(abouts), 'recording')} were embedded from {images(drawn)}, by "
        f"{name_of(model)} ({model.about.get('origin', 'of unknown origin')})."
    ]
    check = model.about.get("check", {})
    if "held_out" in model.about and check.get("pose_mse_repeating"):
        sentences.append(
            f"On what was left out of training ({model.about['held_out']}), the error of its "
            f"imputed poses is {check['pose_mse'] / check['pose_mse_repeating']:.0%} of that of "
            f"repeating the last one seen. Its rotation errs by {check['rotation_rms_deg']:.1f}°, "
            f"against {check['rotation_rms_deg_repeating']:.1f}° for predicting no change."
        )
    return sentences


def doubts(abouts: Abouts, model: Model, *, drawn: bool, clip_s: float) -> list[str]:
    """Give the reasons not to trust the vectors, or why there are none."""
    found, is_compact = [], model.preset.name == "compact"
    by_cause: dict[str, list[str]] = {}
    for id, about in abouts.items():
        if not about["frames"]:
            cause = "no worm has a midline to draw it on" if drawn else "no whole worm lies clear"
            cause += ", so there are no vectors"
        elif not about["clips"] and is_compact and not about["fps"]:
            cause = "the frame rate is unknown, so there are poses but no clips. Give --fps"
        elif not about["clips"] and is_compact and about["fps"] * MAX_GAP_S < 1:
            cause = "clips need 2.5 frames a second or more, so there are only poses"
        elif not about["clips"]:
            cause = f"no worm was seen for {_clip(model, clip_s)} on end, so there are only poses"
        elif is_compact and about["head_up"] < about["frames"] / 2:
            cause = "the head is mostly unknown, so the end that leads the way was taken for it"
        else:
            continue
        by_cause.setdefault(cause, []).append(id)
    found += [f"{some_of(ids)}: {cause}." for cause, ids in by_cause.items()]
    moving = {
        id: each["placed"] > each["frames"] / 2 for id, each in abouts.items() if each["clips"]
    }
    if is_compact and len({*moving.values()}) > 1:
        found.append(
            f"In {some_of([id for id, placed in moving.items() if not placed])} the worm's place "
            "on the plate is unknown, and in the others it is known. That alone shifts behaviour "
            "vectors a little."
        )
    if drawn:
        found.append(
            "The worms were drawn on their midlines, so frames without one have no vector. "
            "Compare these vectors only with others that were drawn."
        )
    if not is_compact and len({round(each["fps"] or 0) for each in abouts.values()}) > 1:
        found.append(
            "The paper's model steps by frames, so unlike frame rates look like phenotypes."
        )
    check = model.about.get("check", {})
    if check.get("pose_dimensions", _FEWEST_DIMENSIONS) < _FEWEST_DIMENSIONS:
        found.append(
            f"The model nearly collapsed: its poses spread along {check['pose_dimensions']:.1f} "
            "axes. Train for longer or on more varied recordings."
        )
    if check.get("pose_mse", -1) >= check.get("pose_mse_repeating", 0):
        found.append(
            "The model imputes no better than repeating the last pose, so it has learned little "
            "of behaviour. Train for longer or on more recordings, or use the built-in weights."
        )
    return found


def left_out(failures: Sequence[InputError]) -> list[str]:
    """Say in the report which recordings have no row."""
    return [f"Left out: {some_of(list(map(str, failures)), 3)}"] if failures else []


def methods(model: Model, *, drawn: bool, clip_s: float) -> str:
    """Return sentences for a paper."""
    source = "drawn on its midline" if drawn else "cut from its background"
    if model.preset.name == "paper":
        networks = (
            "with its principal axis upright, and encoded by a ResNet-18 trained with VICReg. "
            "Clips of 12 frames were embedded by a Transformer trained to impute their last five "
            "(Deserno and Bozek 2025)."
        )
    else:
        networks = (
            "head up, and encoded by a small convolutional network. Clips of "
            f"{clip_s:g} s, with rotation and displacement, were embedded by a recurrent network "
            "trained to forecast them, and averaged with their mirror images (after Deserno and "
            "Bozek 2025)."
        )
    return (
        f"Each worm was {source} in a picture of {model.preset.size_px} pixels a side, {networks} "
        f"The weights ({model.mark[:8]}) were {model.about.get('origin', 'of unknown origin')}. "
        f"Samples were laid out in three dimensions by UMAP with {NEIGHBOURS} neighbours and a "
        f"minimum distance of {MIN_DIST} (McInnes et al. 2018)."
    )
