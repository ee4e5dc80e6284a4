"""The two kinds of model: their crops and their training schedules."""

from dataclasses import dataclass
from typing import Literal

PresetName = Literal["compact", "paper"]

POSE_SIZE, BEHAVIOUR_SIZE = 64, 128
STEPS, SEEN = 12, 7
"""The steps of the shortest clip, and how many of them are seen when the rest is imputed."""

STEP_S = 1 / 6
PAPER_STRIDE = 5
CLIP_LENGTHS_S = (2, 4, 8)


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """AdamW with a linear warm-up and cosine decay, for some `epochs` or else some `steps`."""

    rate: float
    batch: int
    warm_up: int
    epochs: int = 0
    steps: int = 0

    def steps_for(self, examples: int) -> int:
        """Return the number of steps, given how many examples there are."""
        return self.steps or self.epochs * max(examples // self.batch, 1)


@dataclass(frozen=True, kw_only=True)
class Preset:
    """One kind of model.

    Attributes
    ----------
    head_up
        Whether crops have the head at the top where it is known, or only the long axis upright.
    pose_stride
        The pose network trains on frames whose number is a multiple of this.
    """

    name: PresetName
    size_px: int
    head_up: bool
    pose_stride: int
    pose: Schedule
    behaviour: Schedule


COMPACT = Preset(
    name="compact",
    size_px=48,
    head_up=True,
    pose_stride=1,
    pose=Schedule(rate=4e-3, batch=128, warm_up=60, steps=3000),
    behaviour=Schedule(rate=3e-3, batch=64, warm_up=60, steps=2000),
)
PAPER = Preset(
    name="paper",
    size_px=128,
    head_up=False,
    pose_stride=10,
    pose=Schedule(rate=1e-3, batch=512, warm_up=0, epochs=80),
    behaviour=Schedule(rate=5e-4, batch=64, warm_up=100, epochs=250),
)
PRESETS: dict[str, Preset] = {preset.name: preset for preset in (COMPACT, PAPER)}
